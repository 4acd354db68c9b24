"""Prediction with a model that stays on the device: its kernels, calls, streams and lifetime."""

import copy
import gc
import pickle
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from arrayboost import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
)
from arrayboost.backends.common.node_format import pack_node, pack_split
from arrayboost.backends.cuda import prediction, resident
from arrayboost.backends.cuda.narrow_nodes import pack_narrow_nodes
from arrayboost.backends.records import FlatTrees
from tests.helpers import make_dataset, make_labels, predict_scores


@pytest.fixture(params=["predict_few_rows", "predict_many_rows", "add_trees"])
def kernel_name(request, monkeypatch):
    """Make prediction use this kernel."""
    is_few = request.param == "predict_few_rows"
    monkeypatch.setattr(prediction, "_FEW_ROWS_MIN_ITERATIONS", 0)
    monkeypatch.setattr(prediction, "_FEW_ROWS_BLOCKS_PER_PROCESSOR", 10**6 * is_few)
    if request.param == "add_trees":
        monkeypatch.setattr(prediction, "pack_narrow_nodes", lambda trees: None)
    return request.param


def fit_regressor(X, y, n_estimators=20, **parameters):
    model = GradientBoostingRegressor(n_estimators=n_estimators, learning_rate=0.1, **parameters)
    return model.fit(X, y)


@pytest.mark.parametrize("categorical_features", [None, [1]])
@pytest.mark.parametrize(
    ("model", "n_classes", "n_features"),
    [
        (GradientBoostingRegressor(n_estimators=263, learning_rate=0.1, max_depth=3), 0, 5),
        (GradientBoostingClassifier(n_estimators=9, learning_rate=0.1, max_leaf_nodes=20), 2, 5),
        (GradientBoostingClassifier(n_estimators=6, learning_rate=0.1), 3, 5),
        (RandomForestClassifier(5, random_state=0), 3, 70),
    ],
    ids=["many trees", "best-first", "three classes", "wide forest"],
)
def test_each_kernel_matches_cpu(
    cupy, kernel_name, model, n_classes, n_features, categorical_features
):
    X, signal = make_dataset(300, n_features, missing=0.1)
    X[:, 1] = np.argsort(np.argsort(signal)) // 40 * 3 % 8
    y = make_labels(signal, n_classes) if n_classes else signal
    model.set_params(categorical_features=categorical_features).fit(X, y)
    X = X[:40] if kernel_name == "predict_few_rows" else X
    np.testing.assert_array_equal(predict_scores(model, cupy.asarray(X)), predict_scores(model, X))
    np.testing.assert_array_equal(model.apply(cupy.asarray(X[:2])).get(), model.apply(X[:2]))


def test_offsets_and_stages_match_cpu(cupy, device_log, kernel_name):
    X, y = make_dataset(50)
    model = GradientBoostingRegressor(n_estimators=5, learning_rate=0.1).fit(X, y, offset=X[:, 0])
    for predict in (lambda *a, **k: [model.predict(*a, **k)], model.staged_predict):
        actual = [stage.get() for stage in predict(cupy.asarray(X), offset=X[:, 0])]
        np.testing.assert_array_equal(actual, list(predict(X, offset=X[:, 0])))
    assert kernel_name in {event.name for event in device_log}


@pytest.mark.parametrize(
    ("feature", "left_child", "split", "fits"),
    [
        (255, 2**15 - 1, (1, 1), True),
        (255, 2**15, (1, 1), False),
        (2**22 - 1, 1, (254, 0), True),
        (2**22, 1, (254, 0), False),
        (0, 1, (0, 0), True),
        (0, 1, (0, 1), False),
    ],
)
def test_only_nodes_that_fit_are_narrowed(feature, left_child, split, fits):
    nodes = np.zeros(left_child + 2, np.int64)
    nodes[0] = pack_node(pack_split(feature, *split), left_child)
    trees = FlatTrees(nodes, None, np.array([0, len(nodes)]), None)
    assert (pack_narrow_nodes(trees) is not None) == fits


@pytest.mark.parametrize(
    ("n_classes", "method", "expected"),
    [
        (0, "predict", {"launch": 2}),
        (2, "predict_proba", {"launch": 3}),
        (3, "predict_proba", {"launch": 3}),
        (2, "predict", {"launch": 3, "array": 2}),
        (0, "shap_values", {"launch": 2, "array": 8}),
    ],
)
def test_second_call_for_one_row_transfers_nothing(cupy, device_log, n_classes, method, expected):
    X, signal = make_dataset()
    model = GradientBoostingClassifier if n_classes else GradientBoostingRegressor
    y = make_labels(signal, n_classes) if n_classes else signal
    predict = getattr(model(n_estimators=20, learning_rate=0.1).fit(X, y), method)
    predict(row := cupy.asarray(X[:1]))
    device_log.clear()
    predict(row)
    assert Counter(event.kind for event in device_log) == expected


def test_pickles_and_copies_hold_no_device_arrays(cupy):
    X, y = make_dataset(50)
    model = fit_regressor(X, y)
    model.predict(X)
    expected = pickle.dumps(model)
    model.predict(cupy.asarray(X))
    model.shap_values(cupy.asarray(X[:1]))
    assert pickle.dumps(model) == expected
    assert not copy.deepcopy(model).model_.ensemble._predictor._resident


def test_each_device_and_dtype_has_its_own_copy(cupy, device_log):
    X, y = make_dataset(50)
    model = fit_regressor(X, y)
    for device_id, dtype in [(0, np.float32), (1, np.float32), (0, np.float64), (1, np.float32)]:
        with cupy.cuda.Device(device_id):
            on_device = cupy.asarray(X, dtype)
        expected = model.predict(X.astype(dtype))
        np.testing.assert_array_equal(model.predict(on_device).get(), expected)


def test_another_stream_waits_for_the_upload_and_keeps_the_arrays(cupy, device_log, monkeypatch):
    monkeypatch.setattr(resident, "_pending_uses", [])
    X, y = make_dataset(50)
    model, other_model, X = fit_regressor(X, y), fit_regressor(X, y), cupy.asarray(X)
    model.predict(X)
    assert not resident._pending_uses
    (entry,) = model.model_.ensemble._predictor._resident.values()
    nodes = weakref.ref(entry.value.nodes)
    device_log.clear()
    with cupy.cuda.Stream(non_blocking=True):
        model.predict(X)
    assert {event.kind for event in device_log} == {"stream_wait", "launch"}
    del model, entry
    gc.collect()
    other_model.predict(X)
    assert nodes() is not None
    resident._pending_uses[0][0].synchronize()
    other_model.predict(X)
    assert nodes() is None


def test_concurrent_first_predictions_match_cpu(cupy):
    def predict(_):
        with cupy.cuda.Stream(non_blocking=True):
            return model.predict(cupy.asarray(X)).get()

    X, y = make_dataset(100)
    model = fit_regressor(X, y)
    with ThreadPoolExecutor(4) as threads:
        np.testing.assert_array_equal(list(threads.map(predict, range(8))), [model.predict(X)] * 8)
