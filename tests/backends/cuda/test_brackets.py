"""Threshold selection on the device: agreement with the CPU, and its number of calls."""

import numpy as np
import pytest

from arrayboost.arrays import ArrayDevice
from arrayboost.backends.cpu.backend import CpuBackend
from arrayboost.backends.cuda import brackets
from arrayboost.backends.cuda.backend import CudaBackend
from arrayboost.data.binning import thresholds
from arrayboost.data.matrix import InputMatrix
from tests.emulator.host_calls import count_binning_calls
from tests.helpers import BOOSTING_ESTIMATORS, assert_same_model, fit_clone, make_dataset


def make_columns(rng, n_rows, dtype):
    normal, limits = rng.normal(size=n_rows), np.finfo(dtype)
    extremes = [np.inf, limits.max, limits.tiny, limits.smallest_subnormal, 0.0, np.nan]
    columns = [
        normal,
        np.sort(normal),
        np.full(n_rows, 3.0),
        np.full(n_rows, np.nan),
        np.where(normal > 0, np.nan, 1.0),
        np.where(rng.random(n_rows) < 0.3, -np.nan, normal),
        np.where(rng.random(n_rows) < 0.8, 0.0, normal),
        np.where(rng.random(n_rows) < 0.7, np.round(normal * 20), normal),
        rng.zipf(1.2, n_rows).clip(max=1e9),
        *(np.arange(n_rows) % n_values for n_values in (2, 254, 255, 256, 1025)),
        rng.choice(extremes, n_rows) * rng.choice([-1, 1], n_rows),
        rng.integers(-900, 900, n_rows) * float(limits.smallest_subnormal),
    ]
    return np.column_stack(columns).astype(dtype)


def assert_brackets_match_cpu(cupy, X, rows, weights, spacing):
    features, on_device = np.arange(X.shape[1]), cupy.asarray(X)
    expected = thresholds.find_threshold_brackets(
        CpuBackend(1), InputMatrix(X), rows, weights, spacing, features
    )
    backend = CudaBackend(ArrayDevice.from_array(on_device))
    rows, weights = (None if array is None else cupy.asarray(array) for array in (rows, weights))
    actual = thresholds.find_threshold_brackets(
        backend, InputMatrix(on_device), rows, weights, spacing, features
    )
    for feature, pair in enumerate(zip(actual, expected, strict=True)):
        np.testing.assert_array_equal(*pair, strict=True, err_msg=f"feature {feature}")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("n_rows", "max_bins", "tail_refinement"),
    [(1, 255, 0), (2, 2, 0), (700, 3, 0.9), (2048, 255, 0), (4500, 16, 0), (9000, 255, 0.9)],
)
def test_brackets_match_cpu(cupy, rng, dtype, is_weighted, n_rows, max_bins, tail_refinement):
    weights = np.ceil(2**30 * rng.random(n_rows) ** 8).astype(np.int32) if is_weighted else None
    spacing = thresholds.BinSpacing(max_bins, tail_refinement)
    assert_brackets_match_cpu(cupy, make_columns(rng, n_rows, dtype), None, weights, spacing)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", ["C", "F"])
def test_batches_of_sampled_rows_match_cpu(cupy, rng, monkeypatch, dtype, order):
    monkeypatch.setattr(brackets, "_MAX_SORTED_ELEMENTS", 3000)
    X, rows = np.asarray(make_columns(rng, 3000, dtype), order=order), np.arange(1, 3000, 3)
    assert_brackets_match_cpu(cupy, X, rows, None, thresholds.BinSpacing(63))


@pytest.mark.parametrize("order", ["C", "F"])
def test_fit_with_row_sample_and_rare_value_matches_cpu(cupy, monkeypatch, order):
    monkeypatch.setattr(thresholds, "SAMPLE_ROWS", 100)
    X, y = make_dataset(2000, missing=0.1)
    X[:, 1], X[7, 1], y[7] = 0, 1, 100
    X, model = np.asarray(X, order=order), BOOSTING_ESTIMATORS[0]
    assert_same_model(fit_clone(model, cupy.asarray(X), y), fit_clone(model, X, y))


@pytest.mark.parametrize("n_features", [3, 40])
@pytest.mark.parametrize(("dtype", "n_sorts"), [(np.float32, 1), (np.float64, 2)])
def test_binning_calls_are_few(cupy, device_log, monkeypatch, n_features, dtype, n_sorts):
    monkeypatch.setattr(thresholds, "SAMPLE_ROWS", 400)
    counts = count_binning_calls(cupy.asarray(make_dataset(1000, n_features)[0], dtype))
    assert counts.synchronizations == 2
    assert counts.launches <= 5 + n_sorts
    assert counts.array_operations <= 2 + n_sorts
    assert counts.bytes_downloaded <= 4100 * n_features
