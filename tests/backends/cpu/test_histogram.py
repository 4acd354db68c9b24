"""Every histogram layout gives the reference backend's model."""

import numpy as np
import pytest
from sklearn.base import clone

from arrayboost.backends.cpu.histogram import feature_groups
from arrayboost.tree import histogram_pool
from tests.backends.cpu.cases import BOOSTER, MODELS, make_sparse_features
from tests.distributed.helpers import assert_distributed_fit_matches
from tests.helpers import make_dataset, make_target


@pytest.mark.parametrize("model", MODELS)
def test_packed_features_match_reference(assert_matches_reference, group_layouts, rng, model):
    X = rng.integers(0, [2, 2, 3, 5, 1, 9, 2, 300, 4], (9000, 9)) * 1.0
    signal = X[:, :7] @ rng.normal(size=7) + rng.normal(size=9000)
    X[rng.random(9000) < 0.2, 2] = np.nan
    assert_matches_reference(model, X, make_target(model, signal, 6))
    assert all(layout.has_packed_features for layout in group_layouts)


@pytest.mark.parametrize("model", MODELS)
def test_several_sparse_groups_beside_dense_group_match_reference(
    assert_matches_reference, group_layouts, monkeypatch, rng, model
):
    monkeypatch.setattr(feature_groups, "_MAX_SPARSE_GROUP_BINS", 0)
    monkeypatch.setattr(feature_groups, "_DENSE_ROW_COST", 0)
    X, signal = make_dataset(5000, 70)
    is_default = rng.random(X.shape) < np.where(np.arange(70) < 3, 0, 0.95)
    X = np.where(is_default, np.resize([0, np.nan, -9], 70), X)
    assert_matches_reference(model, X, make_target(model, signal + np.nansum(X[:, 3:9], axis=1), 6))
    assert all(
        0 < layout.groups.n_dense < len(layout.group_segments) - 1 for layout in group_layouts
    )


@pytest.mark.parametrize("pool_bytes", [1, histogram_pool.POOL_BYTES])
def test_dense_nodes_above_accumulator_row_limit_match_reference(
    assert_matches_reference, monkeypatch, pool_bytes
):
    monkeypatch.setattr(histogram_pool, "POOL_BYTES", pool_bytes)
    X, y = make_dataset(300_000, 2, missing=0.01)
    assert_matches_reference(clone(BOOSTER).set_params(n_estimators=1), X, y)


def test_sparse_nodes_above_accumulator_row_limit_match_reference(
    monkeypatch, assert_matches_reference, group_layouts, rng
):
    monkeypatch.setattr(histogram_pool, "POOL_BYTES", 1)
    monkeypatch.setattr(feature_groups, "_SPARSE_ROW_COST", 0)
    assert_matches_reference(
        clone(BOOSTER).set_params(n_estimators=1), *make_sparse_features(rng, 140_000, 5)
    )
    assert [layout.groups.n_dense for layout in group_layouts] == [0, 0]


def test_workers_with_different_sparse_features_match_single_process(group_layouts, rng):
    X, y = make_sparse_features(rng, 6000, 75)
    X[:3000, :20] = rng.normal(size=(3000, 20))
    assert_distributed_fit_matches(BOOSTER, X, y, sizes=[3000], ranks=[1])
    assert all(layout.groups.n_dense < len(layout.group_segments) for layout in group_layouts)
