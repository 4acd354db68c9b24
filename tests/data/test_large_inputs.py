"""Inputs that are memory-mapped, or so large that memory and 32-bit offsets matter."""

import tracemalloc

import numpy as np
import pytest

from arrayboost import DecisionTreeRegressor, GradientBoostingClassifier, GradientBoostingRegressor
from tests.helpers import ENSEMBLES, assert_same_model, fit_clone, make_dataset, make_target


def measure_peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_uint8_input_is_not_converted_to_floats_at_once(rng):
    X, y = rng.integers(0, 256, (60_000, 1000), np.uint8), rng.random(60_000)
    model = GradientBoostingRegressor(n_estimators=1, learning_rate=1, max_depth=2, n_jobs=2)
    model.fit(X[:5000], y[:5000])
    peak = measure_peak_bytes(lambda: model.fit(X, y).predict(X))
    assert peak < 2.5 * X.size + 48 * len(X)


@pytest.mark.parametrize("loss", ["log_loss", "squared_error", "absolute_error", "huber"])
def test_tall_input_stays_within_the_documented_memory(loss):
    X, signal = make_dataset(600_000, 32)
    estimator_class = (
        GradientBoostingClassifier if loss == "log_loss" else GradientBoostingRegressor
    )
    model = estimator_class(loss=loss, n_estimators=2, learning_rate=0.1, max_depth=3, n_jobs=2)
    y = make_target(model, signal)
    model.fit(X[:9000], y[:9000])
    assert measure_peak_bytes(lambda: model.fit(X, y)) < 2.5 * X.size + 48 * len(X)


@pytest.mark.parametrize("model", ENSEMBLES)
@pytest.mark.parametrize("mode", ["r", "r+"])
def test_mapped_input_gives_the_same_model_and_is_unchanged(tmp_path, model, mode):
    X, signal = make_dataset(missing=0.1)
    arrays, mapped = [X, make_target(model, signal).astype(float), np.arange(len(X)) % 3 + 0.5], []
    for index, array in enumerate(arrays):
        np.save(path := tmp_path / f"{index}.npy", array)
        mapped.append(np.load(path, mmap_mode=mode))
    assert_same_model(fit_clone(model, *arrays), fit_clone(model, *mapped))
    for array, mapped_array in zip(arrays, mapped, strict=True):
        np.testing.assert_array_equal(mapped_array, array)


@pytest.mark.exhaustive
def test_signal_is_found_at_offsets_above_two_to_the_31():
    psutil = pytest.importorskip("psutil")
    if psutil.virtual_memory().available < 6e9:
        pytest.skip("the bins need 4.4 GB")
    n_rows, n_features = 8_400_000, 256
    # Row i is buffer[i:i + 256], so X takes almost no memory, and only its last column equals y.
    buffer, y = np.zeros(n_rows + n_features - 1, np.uint8), np.zeros(n_rows)
    buffer[-n_rows // 1000 :], y[-n_rows // 1000 :] = 1, 1
    X = np.lib.stride_tricks.sliding_window_view(buffer, n_features)
    assert X.size > 2**31
    tree = DecisionTreeRegressor(max_depth=1).fit(X, y)
    assert tree.tree_.feature[0] == n_features - 1
    np.testing.assert_array_equal(tree.predict(X), y)
