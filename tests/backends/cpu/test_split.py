"""The bounds and shortcuts of the split search never change the split that is found."""

import numpy as np
import pytest
from sklearn.base import clone

from arrayboost import (
    DecisionTreeRegressor,
    RandomForestRegressor,
)
from arrayboost.backends.cpu.histogram import block_layout
from tests.backends.cpu.cases import BOOSTER, MODELS, make_sparse_features
from tests.helpers import make_dataset, make_target


@pytest.mark.parametrize(
    "model",
    [
        *MODELS,
        clone(BOOSTER).set_params(max_depth=6, l2_regularization=0),
        clone(BOOSTER).set_params(max_depth=None, max_leaf_nodes=25, l2_regularization=50),
        clone(BOOSTER).set_params(max_depth=5, monotonic_cst=[1, -1, 0] * 25),
    ],
)
@pytest.mark.parametrize("n_rows", [600, 4500])
def test_sparse_block_bound_rejects_only_losing_features(
    assert_matches_reference, group_layouts, monkeypatch, rng, model, n_rows
):
    monkeypatch.setattr(block_layout, "_TARGET_SEGMENT_BINS", 32)
    X, signal = make_sparse_features(rng, n_rows, 75)
    assert_matches_reference(model, X, make_target(model, signal, 6))
    assert [set(layout.block_segments["n_variants"]) for layout in group_layouts] == [{1, 2, 4}] * 2


@pytest.mark.parametrize("monotonic_cst", [None, [1, -1, 0] * 25])
def test_multi_output_sparse_blocks_match_reference(
    assert_matches_reference, group_layouts, rng, monotonic_cst
):
    X, signal = make_sparse_features(rng, 1500, 75)
    y = np.stack([signal, np.nan_to_num(X) @ rng.normal(size=75), np.abs(signal)], axis=1)
    assert_matches_reference(
        clone(BOOSTER).set_params(max_depth=5, monotonic_cst=monotonic_cst), X, y
    )
    assert [layout.has_blocks for layout in group_layouts] == [True, True]


def test_skipping_empty_sparse_blocks_matches_reference(
    assert_matches_reference, group_layouts, rng
):
    """The features have many bins and some missing values, and most nodes have no entries."""
    X = rng.random((3000, 96)) * (rng.random((3000, 96)) < np.repeat([0.1, 0.02], [16, 80]))
    X[:, :16][rng.random((3000, 16)) < 0.03] = np.nan
    X[:, 16:] *= np.cumsum(X[:, 16:] > 0, axis=0) <= 10
    X[:, 16:24] = np.roll(X[:, 16:24], 1500, axis=0)
    y = (X > 0) @ (rng.normal(size=96) * np.repeat([1, 3], [16, 80]))
    assert_matches_reference(clone(BOOSTER).set_params(max_depth=8), X, y)
    assert [layout.has_blocks for layout in group_layouts] == [True, True]


def test_sparse_blocks_break_ties_by_lowest_feature(assert_matches_reference, group_layouts, rng):
    """The duplicates with higher indices have more bins, and so are searched first."""
    is_set = rng.random((2000, 20)) < 0.05
    X = np.hstack([is_set, is_set * rng.integers(1, 4, is_set.shape)]) * 1.0
    assert_matches_reference(
        clone(BOOSTER).set_params(max_depth=5), X, is_set @ rng.normal(size=20)
    )
    assert [layout.groups.n_dense for layout in group_layouts] == [0, 0]


@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(1, max_leaf_nodes=150, random_state=0),
        DecisionTreeRegressor(min_samples_leaf=2, categorical_features=[1], random_state=0),
    ],
)
@pytest.mark.parametrize("n_features", [4, 37])
def test_small_node_screening_matches_reference(assert_matches_reference, model, n_features):
    X, y = make_dataset(150, n_features, missing=0.01)
    X[:, 1] = np.abs(np.round(X[:, 1]))
    assert_matches_reference(model, X, y)


def test_empty_subsample_without_the_small_node_kernel(assert_matches_reference):
    """Constant features have too few bins for that kernel to be registered."""
    model = clone(BOOSTER).set_params(subsample=1e-6)
    assert_matches_reference(model, np.ones((5, 2)), np.arange(5.0))


@pytest.mark.parametrize("seed", range(12))
def test_threshold_screening_rejects_only_losing_thresholds(assert_matches_reference, seed):
    """Near ties, means far above the noise, and weights over many orders of magnitude."""
    rng = np.random.default_rng(seed)
    X, signal = make_dataset(rng.choice([150, 700]), 3, missing=rng.choice([0, 0.2]), seed=seed)
    X = np.hstack([X, -X + 1e-3 * rng.normal(size=X.shape)])
    y = signal * 10.0 ** -rng.integers(7) + (X[:, 0] > 0)
    model = clone(BOOSTER).set_params(
        max_depth=5,
        l2_regularization=rng.choice([0, 1, 1e6]),
        l1_regularization=rng.choice([0, 0.1]),
        min_samples_leaf=rng.choice([1, 7]),
        random_thresholds=rng.choice([0, 0.5]),
    )
    assert_matches_reference(model, X, y, np.exp(rng.normal(size=len(y)) * rng.choice([0.1, 6])))
