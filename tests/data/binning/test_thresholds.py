"""Bin thresholds separate distinct values where they can, and otherwise follow the weights."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from arrayboost import GradientBoostingRegressor
from arrayboost.arrays import to_host
from arrayboost.backends.cpu.backend import CpuBackend
from arrayboost.data.binning import thresholds
from arrayboost.data.dataset import BinnedDataset, BinningConfig
from arrayboost.data.matrix import InputMatrix
from arrayboost.data.raw_dataset import RawDataset
from tests.helpers import assert_same_model, fit_clone, make_dataset

FULL_DEPTH_MODEL = GradientBoostingRegressor(n_estimators=1, learning_rate=1.0, l2_regularization=0)


def compute_bins(x, max_bins=255, weights=None):
    return BinnedDataset.build(
        CpuBackend(1), RawDataset(InputMatrix(x[:, None]), x, weights), BinningConfig(max_bins, 0)
    ).X_binned[0]


@given(arrays(st.sampled_from(["f4", "f8", "i8", "u8", "i4", "u1"]), st.integers(1, 60)))
def test_few_distinct_values_get_consecutive_bins(x):
    bins, present = compute_bins(x), x == x
    np.testing.assert_array_equal(bins[present], 1 + np.unique(x[present], return_inverse=True)[1])
    assert not bins[~present].any()


@pytest.mark.parametrize("max_bins", [2, 10, 255])
def test_many_distinct_values_get_equal_frequency_bins(rng, max_bins):
    counts = np.bincount(compute_bins(rng.lognormal(0, 3, 50_000), max_bins))[1:]
    np.testing.assert_allclose(counts, np.full(max_bins, 50_000 / max_bins), rtol=0.3)


def test_frequent_value_gets_one_bin_and_other_values_fill_the_rest(rng):
    x = np.r_[np.zeros(9000), rng.normal(size=1000)]
    bins = compute_bins(x, 20)
    assert np.count_nonzero(bins == bins[0]) == 9000
    assert len(np.unique(bins)) >= 18


def test_thresholds_are_weighted_quantiles():
    x = np.arange(2000.0)
    bins = compute_bins(x, 10, np.where(x < 200, 9.0, 1.0))
    assert bins[199] == 5


def test_row_sample_covers_sorted_input_evenly(monkeypatch):
    monkeypatch.setattr(thresholds, "SAMPLE_ROWS", 500)
    np.testing.assert_allclose(
        np.bincount(compute_bins(np.arange(20_000.0), 10))[1:], 2000, rtol=0.1
    )


@pytest.mark.parametrize(
    "values",
    [
        np.array([20180130, 20180131, 20180201], np.int32),
        1_700_000_000_000_000_000 + np.arange(3),
        np.array([1.0, np.nextafter(1.0, 2), 1 + 2**-51]),
        np.array([-np.inf, -1e308, 0, 1e308, np.inf, np.nan]),
        np.array([-np.inf, 0, 1e-45, np.inf, np.nan], np.float32),
    ],
)
def test_adjacent_and_extreme_values_get_separate_bins(to_backend, values):
    X, y = to_backend(values[:, None]), np.arange(len(values)) % 2
    np.testing.assert_allclose(to_host(fit_clone(FULL_DEPTH_MODEL, X, y).predict(X)), y, atol=1e-9)


def test_predictions_are_invariant_to_feature_scale():
    X, y = make_dataset(2000)
    scaled = fit_clone(FULL_DEPTH_MODEL, X * 1e-9, y).predict(X * 1e-9)
    np.testing.assert_array_equal(scaled, fit_clone(FULL_DEPTH_MODEL, X, y).predict(X))


def test_float32_and_float64_inputs_give_the_same_model():
    X, y = make_dataset(2000)
    X_float32 = X.astype(np.float32)
    model = fit_clone(FULL_DEPTH_MODEL, X, y)
    np.testing.assert_array_equal(
        model.predict(X_float32), model.predict(X_float32.astype(np.float64))
    )
    assert_same_model(
        fit_clone(FULL_DEPTH_MODEL, X_float32, y),
        fit_clone(FULL_DEPTH_MODEL, X_float32.astype(np.float64), y),
    )
