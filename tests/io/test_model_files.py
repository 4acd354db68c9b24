"""A saved model loads unchanged. A corrupt file raises ValueError and never crashes a kernel."""

import copy
import os
import pickle
import stat
import struct
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import is_classifier
from sklearn.linear_model import LinearRegression

import arrayboost
from arrayboost import AdaBoostClassifier, AdaBoostRegressor, GradientBoostingRegressor
from arrayboost.io.container import read_document, write_document
from tests.helpers import (
    ENSEMBLES,
    assert_same_model,
    fit_clone,
    make_frame,
    make_target,
    predict_scores,
)

X, SIGNAL = make_frame(200)
MODEL_DIRECTORY = Path(__file__).parents[1] / "models"


def fit_on_frame(model, **parameters):
    y = make_target(model, SIGNAL, 3)
    return fit_clone(
        model, X, np.array(["a", "ü", "<c>"])[y] if is_classifier(model) else y, **parameters
    )


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.abm"


@pytest.mark.parametrize(
    "model",
    [
        *ENSEMBLES,
        arrayboost.DecisionTreeClassifier(
            class_weight={"a": 2.5}, random_state=np.random.RandomState(0)
        ),
        GradientBoostingRegressor(loss="gamma", n_iter_no_change=2, subsample=0.8),
        AdaBoostClassifier(sklearn.tree.DecisionTreeClassifier(max_depth=2), n_estimators=3),
    ],
)
def test_loaded_model_equals_the_saved_model(path, model):
    model = fit_on_frame(model)
    model.save(path)
    for loaded in (arrayboost.load(path), pickle.loads(pickle.dumps(model))):
        assert type(loaded) is type(model)
        assert vars(loaded).keys() == vars(model).keys() - {"_output_device"}
        assert_same_model(loaded, model)
        np.testing.assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
        np.testing.assert_array_equal(loaded.feature_importances_, model.feature_importances_)


@pytest.mark.parametrize("model", ENSEMBLES)
def test_warm_start_of_a_loaded_model_equals_one_fit(path, model):
    y = make_target(model, SIGNAL, 3)
    fit_clone(model, X, y, n_estimators=2).save(path)
    continued = arrayboost.load(path).set_params(n_estimators=4, warm_start=True).fit(X, y)
    assert_same_model(continued, fit_clone(model, X, y, n_estimators=4))


@pytest.mark.parametrize("file", sorted(MODEL_DIRECTORY.glob("*.abm")), ids=lambda file: file.stem)
def test_files_of_every_format_version_give_the_recorded_predictions(file):
    frame = pd.read_json(MODEL_DIRECTORY / "rows.json", orient="table")
    expected = np.loadtxt(file.with_suffix(".txt"))
    np.testing.assert_array_equal(predict_scores(arrayboost.load(file), frame), expected)


def test_saving_a_third_party_estimator_raises_value_error(path):
    for model in (
        AdaBoostRegressor(LinearRegression()),
        GradientBoostingRegressor(init=LinearRegression()),
    ):
        with pytest.raises(ValueError, match="Use pickle"):
            model.fit(X[["size"]], SIGNAL).save(path)
    assert not list(path.parent.iterdir())


def test_failed_save_leaves_the_existing_file_unchanged(path, monkeypatch):
    fit_on_frame(ENSEMBLES[0]).save(path)
    original_bytes = path.read_bytes()
    monkeypatch.setattr(os, "fsync", lambda _: os.stat(path / "disk is full"))
    with pytest.raises(NotADirectoryError):
        fit_on_frame(ENSEMBLES[1]).save(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (original_bytes, [path])


@pytest.fixture
def umask_022():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666, 0o400], ids=oct)
def test_save_keeps_permissions_and_never_widens_them(path, monkeypatch, umask_022, mode):
    model, temporary_modes, open_file = fit_on_frame(ENSEMBLES[0]), [], os.open

    def record_mode(descriptor):
        temporary_modes.append(stat.S_IMODE(os.fstat(descriptor).st_mode))
        return descriptor

    model.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o644
    path.chmod(mode)
    os.utime(path, (0, 0))
    monkeypatch.setattr(os, "open", lambda *args, **kwargs: record_mode(open_file(*args, **kwargs)))
    monkeypatch.setattr(os, "fsync", record_mode)
    model.save(path)
    assert temporary_modes == [0o600, mode]
    assert stat.S_IMODE(path.stat().st_mode) == mode
    assert path.stat().st_mtime > 0


@pytest.mark.parametrize("can_change_owner", [True, False])
def test_save_never_grants_access_to_another_group(path, monkeypatch, can_change_owner):
    def raise_permission_error(*arguments):
        raise PermissionError

    if os.geteuid():
        pytest.skip("only root can create a file for another user")
    path.touch()
    path.chmod(0o640)
    os.chown(path, 1234, 5678)
    if not can_change_owner:
        monkeypatch.setattr(os, "chown", raise_permission_error)
    fit_on_frame(ENSEMBLES[0]).save(path)
    status = path.stat()
    expected = (1234, 5678, 0o640) if can_change_owner else (0, os.getegid(), 0o600)
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == expected


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda data: b"", "does not start"),
        (lambda data: pickle.dumps(data), "does not start"),
        (lambda data: data[:-1], "header specifies"),
        (lambda data: data + b"0", "header specifies"),
        (lambda data: data[:-99] + bytes([data[-99] ^ 1]) + data[-98:], "checksum"),
        (lambda data: data[:8] + struct.pack("<Q", 99) + data[16:], "version 99"),
        (lambda data: data[:24] + struct.pack("<Q", 2**60) + data[32:], "at most"),
    ],
)
def test_corrupt_bytes_raise_value_error(path, corrupt, message):
    fit_on_frame(ENSEMBLES[0]).save(path)
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        arrayboost.load(path)


@pytest.fixture(scope="module")
def documents(tmp_path_factory):
    path, documents = tmp_path_factory.mktemp("models") / "model.abm", []
    for model in ENSEMBLES:
        fit_on_frame(model, max_depth=3).save(path)
        documents.append(read_document(path))
    return documents


@pytest.mark.parametrize("value", [None, -1, "x", [], {}, np.zeros(3)], ids=repr)
def test_invalid_feature_names_raise_value_error(path, documents, value):
    document = copy.deepcopy(documents[0])
    document["fitted"]["feature_names_in"] = value
    write_document(path, document)
    with pytest.raises(ValueError, match="cannot be opened"):
        arrayboost.load(path)


@settings(max_examples=400)
@given(st.data())
def test_mutated_file_raises_value_error_or_predicts(path, documents, data):
    """The checksum is valid, so only the validation of the content can reject the file."""
    document = container = copy.deepcopy(data.draw(st.sampled_from(documents)))
    key = data.draw(st.sampled_from(list(container)))
    while isinstance(container[key], dict | list) and container[key] and data.draw(st.booleans()):
        container = container[key]
        key = data.draw(
            st.sampled_from(
                list(container) if isinstance(container, dict) else range(len(container))
            )
        )
    value = container[key]
    if isinstance(value, np.ndarray) and value.size and value.dtype.kind in "if":
        flipped = value.copy()
        flipped.view(np.int64).flat[data.draw(st.integers(0, value.size - 1))] ^= np.int64(
            1
        ) << data.draw(st.integers(0, 63))
        container[key] = data.draw(
            st.sampled_from([flipped, flipped, value[1:], value.T, value > 0])
        )
    else:
        container[key] = data.draw(st.sampled_from([None, -1, 2**70, "x", [], {}, np.zeros(3)]))
    write_document(path, document)
    with warnings.catch_warnings(action="ignore"):
        try:
            predictions = arrayboost.load(path).predict(X)
        except ValueError as error:
            assert str(error)  # noqa: PT017
        else:
            assert len(predictions) == len(X)
