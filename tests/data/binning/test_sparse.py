"""A sparse matrix gives the model of its dense copy, at a cost proportional to its entries."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import sparse

from arrayboost import GradientBoostingClassifier, GradientBoostingRegressor
from arrayboost.data import matrix
from arrayboost.data.binning import thresholds
from tests.helpers import assert_same_model, fit_clone, predict_scores
from tests.integration.test_reproducibility import problems


@pytest.fixture
def force_sparse_storage(monkeypatch):
    monkeypatch.setattr(matrix, "MAX_SPARSE_STORAGE_DENSITY", 1)
    monkeypatch.setattr(thresholds, "SAMPLE_ROWS", 3000)


@settings(max_examples=120)
@given(problems(sizes=(33, 257, 700, 4100)), st.sampled_from([0, 0.5, 0.95]), st.integers(1, 3))
def test_sparse_input_gives_the_same_model_as_dense(
    force_sparse_storage, disable_thread_limits, problem, zero_fraction, n_jobs
):
    model, X, y, weights = problem
    assume(hasattr(model, "max_features") or zero_fraction < 0.9)
    X = np.where(np.random.default_rng(0).random(X.shape) < zero_fraction, 0, X)
    model.set_params(categorical_features=None, n_jobs=n_jobs)
    from_sparse, from_dense = (
        fit_clone(model, X_input, y, weights) for X_input in (sparse.csr_array(X), X)
    )
    assert_same_model(from_sparse, from_dense)
    np.testing.assert_array_equal(
        predict_scores(from_dense, sparse.csc_array(X)), predict_scores(from_dense, X)
    )


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_noncanonical_csr_matches_dense_and_is_not_modified(
    force_sparse_storage, rng, dtype, device
):
    entries = rng.integers(0, 3, 600).astype(dtype), rng.integers(0, 9, 600), np.arange(0, 601, 3)
    X, y = sparse.csr_array(entries, (200, 12)), rng.normal(size=200)
    original_indices = X.indices.copy()
    model = GradientBoostingRegressor(n_estimators=2, device=device)
    weights = np.arange(200) % 3
    assert_same_model(fit_clone(model, X, y, weights), fit_clone(model, X.toarray(), y, weights))
    np.testing.assert_array_equal(X.indices, original_indices)


def test_memory_is_far_below_that_of_the_dense_matrix(rng):
    """Over 2**32 elements, with the signal in the last row's last column."""
    n_rows, n_columns = 50_000, 100_000
    y = np.arange(n_rows) >= n_rows - 500
    columns = np.where(y, n_columns - 1, rng.integers(0, 1000, n_rows))
    X = sparse.csr_array((np.ones(n_rows), columns, np.arange(n_rows + 1)), (n_rows, n_columns))
    model = GradientBoostingClassifier(n_estimators=3, learning_rate=1.0)
    fit_clone(model, X[-1000:], y[-1000:]).predict(X[:1])
    tracemalloc.start()
    try:
        accuracy = model.fit(X, y).score(X, y)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert accuracy == 1
    assert peak < n_rows * n_columns / 10
