"""The CPU backend's optimizations for forests do not change the trees."""

import array_api_strict
import numpy as np
import pytest

from arrayboost import RandomForestClassifier, RandomForestRegressor
from arrayboost.training import bagging
from arrayboost.tree.fitters import TreeFitter
from tests.helpers import assert_same_model, fit_clone, make_dataset

X, SIGNAL = make_dataset(400, 5, missing=0.01)
CLASSES = np.digitize(SIGNAL, np.quantile(SIGNAL, np.arange(1, 6) / 6))


@pytest.mark.parametrize(
    ("params", "weight_sigma"),
    [({}, 0), ({"min_samples_leaf": 4}, 0), ({"min_samples_leaf": 2}, 20)],
)
def test_many_class_forest_matches_the_reference_backend(params, weight_sigma):
    """With the largest sigma, some weights quantize to 0 and only their rows are counted."""
    weights = np.random.default_rng(0).lognormal(0, weight_sigma, len(X))
    model = RandomForestClassifier(1, max_depth=7, random_state=0, **params)
    reference = fit_clone(model, array_api_strict.asarray(X), CLASSES, weights)
    assert_same_model(reference, fit_clone(model, X, CLASSES, weights))


@pytest.mark.parametrize(
    "pool_bytes", [150_000, 1 << 30], ids=["two thread pools", "one thread per tree"]
)
def test_concurrently_grown_trees_match_sequential_ones(
    disable_thread_limits, monkeypatch, pool_bytes
):
    monkeypatch.setattr(bagging, "POOL_BYTES", pool_bytes)
    model = RandomForestRegressor(12, random_state=0, warm_start=True)
    concurrent = fit_clone(model, X, SIGNAL, n_jobs=5, n_estimators=5)
    concurrent.set_params(n_estimators=12).fit(X, SIGNAL)
    assert_same_model(fit_clone(model, X, SIGNAL, n_jobs=1), concurrent)


def test_error_in_a_worker_thread_propagates_and_leaves_the_model_unfitted(
    disable_thread_limits, monkeypatch
):
    def raise_memory_error(*_):
        raise MemoryError("allocation failed")

    monkeypatch.setattr(TreeFitter, "fit", raise_memory_error)
    model = RandomForestRegressor(8, n_jobs=4)
    with pytest.raises(MemoryError, match="allocation failed"):
        model.fit(X, SIGNAL)
    assert not hasattr(model, "n_features_in_")
