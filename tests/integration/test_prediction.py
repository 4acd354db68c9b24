"""A row's prediction does not depend on its batch, or on the input's container type."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from arrayboost import (
    AdaBoostRegressor,
    DecisionTreeRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
)
from arrayboost.arrays import to_host
from arrayboost.data.binning import binner
from tests.helpers import make_dataset, make_frame

PARAMS = {"n_estimators": 6, "learning_rate": 0.3, "random_state": 0}
BATCH_SIZES = 1, 2, 12, 30, 64, 255, 256, 257, 700
CONVERTERS = np.asarray, np.asfortranarray, np.ndarray.tolist, pd.DataFrame
CONVERTERS += sparse.csr_matrix, sparse.csc_array


@pytest.mark.parametrize(
    "model",
    [
        GradientBoostingClassifier(**PARAMS),
        RandomForestClassifier(3, random_state=0),
        AdaBoostRegressor(n_estimators=5, random_state=0),
    ],
)
def test_predictions_are_identical_for_any_batch_size_and_container(model, to_reference):
    X, signal = make_dataset(700, missing=0.05)
    X[np.random.default_rng(0).random(X.shape) < 0.92] = 0
    model.fit(X, np.digitize(signal, [-0.5, 0.5]))
    predict = getattr(model, "predict_proba", model.predict)
    expected = to_host(predict(to_reference(X)))
    for n_rows in BATCH_SIZES:
        for convert in CONVERTERS:
            np.testing.assert_array_equal(predict(convert(X[:n_rows])), expected[:n_rows])


@pytest.mark.parametrize("library_name", ["pandas", "polars"])
def test_single_row_frame_keeps_large_integers_and_is_validated(library_name):
    library = pytest.importorskip(library_name)
    columns = {"id": 2**60 + np.arange(50), "x": np.ones(50)}
    model = DecisionTreeRegressor().fit(frame := library.DataFrame(columns), np.arange(50))
    assert [model.predict(frame[k : k + 1])[0] for k in range(50)] == list(range(50))
    for columns, message in [
        ({"x": [1.0], "id": [1]}, "same order"),
        ({"id": [1], "y": [1.0]}, "unseen at fit"),
        ({"id": [1]}, "now missing"),
        ({"id": [1], "x": ["a"]}, "holds 'a', which cannot be read"),
        ({"id": [1], "x": np.array([1], "M8[ms]")}, "holds datetime"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(library.DataFrame(columns))
    with pytest.warns(UserWarning, match="valid feature names"):
        model.predict(np.ones((1, 2)))


@pytest.mark.parametrize("n_rows", [1, 100, 3000])
def test_binning_columns_in_blocks_matches_binning_one_at_a_time(n_rows, monkeypatch):
    X, y = make_frame(3000)
    X["large"] = pd.array(2**60 + (y > 0), "Int64")
    X.loc[::7, "large"] = None
    model = GradientBoostingRegressor(n_estimators=20, random_state=0).fit(X, y)
    expected = model.predict(X[:n_rows])
    monkeypatch.setattr(binner, "_MAX_STACKED_ELEMENTS", 1)
    np.testing.assert_array_equal(model.predict(X[:n_rows]), expected)


def test_frame_with_integer_column_names_skips_validate_data(monkeypatch):
    X = pd.DataFrame(np.eye(3))
    model = DecisionTreeRegressor().fit(X, [0, 1, 2])
    with pytest.warns(UserWarning, match="fitted without feature names"):
        model.predict(X.rename(columns=str))
    monkeypatch.setattr("arrayboost.estimators.inputs.validate_data", None)
    assert model.predict(X).tolist() == [0, 1, 2]


def test_duplicate_sparse_entries_are_summed_without_changing_the_input():
    model = DecisionTreeRegressor().fit(np.arange(3.0)[:, None] * np.eye(1, 50), [0, 1, 2])
    row = sparse.csr_matrix(([1.0, 1.0], [0, 0], [0, 2]), (1, 50))
    assert model.predict(row) == 2
    assert row.nnz == 2


def test_concurrent_predictions_use_the_latest_fit():
    X, y = make_dataset(200)
    model = GradientBoostingRegressor(warm_start=True, **PARAMS)
    for n_iterations in (6, 12):
        model.set_params(n_estimators=n_iterations).fit(X, y)
        with ThreadPoolExecutor(4) as executor:
            predictions = np.hstack(list(executor.map(model.predict, X[:, None])))
        np.testing.assert_array_equal(predictions, pickle.loads(pickle.dumps(model)).predict(X))
    with pytest.raises(ValueError, match="device must be"):
        model.set_params(device="gpu").predict(X[:1])
