"""With `max_bins` above 255, a column gives one feature for each range of its thresholds."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from scipy import sparse

from arrayboost import (
    AdaBoostRegressor,
    DecisionTreeRegressor,
    GradientBoostingRegressor,
    RandomForestRegressor,
    load,
)
from arrayboost.backends.common.node_format import get_feature
from arrayboost.data.binning import thresholds
from arrayboost.data.fitting import sparsification
from tests.distributed.helpers import assert_distributed_fit_matches
from tests.helpers import assert_same_model, fit_clone, make_dataset, make_frame

BOOSTER = GradientBoostingRegressor(
    n_estimators=3, learning_rate=0.5, max_depth=3, max_bins=600, random_state=0
)
X, SIGNAL = make_dataset(800, 3, missing=0.1)


def get_column_thresholds(model, column):
    bin_mapper = model.model_.bin_mapper
    features = np.flatnonzero(bin_mapper.feature_to_column == column)
    return np.concatenate([bin_mapper.bin_thresholds[feature] for feature in features])


@pytest.mark.parametrize("max_bins", [256, 509, 4095])
def test_bins_have_equal_weight(rng, max_bins):
    x, weights = rng.lognormal(0, 3, 60_000), rng.integers(1, 3, 60_000)
    model = DecisionTreeRegressor(max_depth=1, max_bins=max_bins).fit(x[:, None], x, weights)
    totals = np.bincount(np.searchsorted(get_column_thresholds(model, 0), x), weights)
    np.testing.assert_allclose(totals, np.full(max_bins, weights.sum() / max_bins), rtol=0.2)


def test_max_bins_is_bounded():
    with pytest.raises(ValueError, match="max_bins"):
        fit_clone(BOOSTER, X, SIGNAL, max_bins=4096)


def test_bin_for_each_value_gives_xgboost_model():
    rows = X.astype(np.float32)
    params = {"n_estimators": 5, "learning_rate": 0.5, "max_depth": 3}
    original = xgboost.XGBRegressor(**params, max_bin=4095, n_jobs=1).fit(rows, SIGNAL)
    actual = GradientBoostingRegressor(**params, max_bins=4095).fit(rows, SIGNAL).predict(rows)
    np.testing.assert_allclose(actual, original.predict(rows), atol=1e-5)


def test_more_bins_reduce_error_as_in_xgboost(rng):
    x = rng.random((20_000, 1))
    y, params = (x[:, 0] > 0.9937) + 2.0 * (x[:, 0] > 0.3021), {"max_depth": 2, "n_estimators": 20}
    errors = {}
    for max_bins in (255, 4095):
        models = (
            GradientBoostingRegressor(**params, learning_rate=0.5, max_bins=max_bins),
            xgboost.XGBRegressor(**params, learning_rate=0.5, max_bin=max_bins, n_jobs=1),
        )
        errors[max_bins] = np.array([1 - model.fit(x, y).score(x, y) for model in models])
    assert np.all(errors[4095] < errors[255] / 4)


@pytest.mark.parametrize(
    "params", [{}, {"colsample_bytree": 0.7}, {"colsample_bytree": 0.7, "max_features": 0.5}]
)
def test_backends_give_the_same_model(to_device_backend, params):
    models = [
        fit_clone(BOOSTER, convert(X), convert(SIGNAL), n_estimators=2, **params)
        for convert in (np.asarray, to_device_backend)
    ]
    assert_same_model(*models)


@pytest.mark.parametrize(
    "model", [BOOSTER, RandomForestRegressor(2, max_features=1, max_bins=600, random_state=0)]
)
def test_workers_give_the_same_model(model, rng, monkeypatch):
    monkeypatch.setattr(thresholds, "SAMPLE_ROWS", 700)
    assert_distributed_fit_matches(model, X, SIGNAL, sample_weight=rng.integers(1, 4, len(X)))
    assert_distributed_fit_matches(model, *make_frame(800))


@pytest.mark.parametrize("n_empty_columns", [0, 80])
def test_sparse_and_frame_input_give_the_same_model(n_empty_columns, monkeypatch):
    rows = np.pad(X * (np.arange(len(X))[:, None] % 2), [(0, 0), (n_empty_columns, 0)])
    expected = fit_clone(BOOSTER, rows, SIGNAL)
    monkeypatch.setattr(sparsification, "_MIN_ELEMENTS", 1)
    for inputs in (sparse.csr_array(rows), pd.DataFrame(rows), rows):
        model = fit_clone(BOOSTER, inputs, SIGNAL)
        assert_same_model(model, expected)
        np.testing.assert_array_equal(model.predict(inputs), expected.predict(rows))


def test_lazy_frame_gives_the_same_model():
    frame = pl.DataFrame(X)
    assert_same_model(fit_clone(BOOSTER, frame.lazy(), SIGNAL), fit_clone(BOOSTER, frame, SIGNAL))


def test_large_integers_are_separated():
    offsets = np.arange(1000)
    rows, y = (2**60 + offsets)[:, None], (offsets > 700).astype(float)
    model = DecisionTreeRegressor(max_depth=1, max_bins=1000).fit(rows, y)
    np.testing.assert_array_equal(model.predict(rows), y)


def test_constraints_apply_to_whole_columns(rng):
    y = SIGNAL + np.sin(9 * np.nan_to_num(X[:, 0]))
    model = fit_clone(BOOSTER, X, y, monotonic_cst=[1, 0, 0], n_estimators=10, max_depth=6)
    grid = np.sort(X[:, 0])[:700]
    for row in X[:10]:
        rows = np.column_stack([grid, np.tile(row[1:], (len(grid), 1))])
        assert np.diff(model.predict(rows)).min() >= 0
    model = fit_clone(BOOSTER, X, y, interaction_cst="no_interactions", max_features=2)
    for [tree] in model.estimators_:
        assert len(set(tree.tree_.feature) - {-2}) == 1


@pytest.mark.parametrize("max_leaf_nodes", [None, 2])
def test_max_features_samples_whole_columns(rng, max_leaf_nodes):
    rows = rng.random((2000, 4))
    y, params = rows[:, 0] > 0.8, {"n_estimators": 60, "learning_rate": 0.01, "max_depth": 1}
    model = fit_clone(BOOSTER, rows, y, max_features=1, max_leaf_nodes=max_leaf_nodes, **params)
    assert model.max_features_ == 1
    roots = [tree.tree_ for [tree] in model.estimators_ if tree.tree_.feature[0] == 0]
    assert 5 < len(roots) < 25
    np.testing.assert_allclose([root.threshold[0] for root in roots], 0.8, atol=0.01)


def test_adaboost_passes_max_bins_to_its_trees():
    for model in (
        AdaBoostRegressor(n_estimators=1, max_bins=400),
        AdaBoostRegressor(DecisionTreeRegressor(max_depth=1, max_bins=400), n_estimators=1),
    ):
        assert 390 < len(get_column_thresholds(model.fit(X, SIGNAL), 0)) < 400


def test_results_are_in_the_users_columns(tmp_path):
    frame, y = make_frame(800)
    model = fit_clone(BOOSTER, frame, y)
    ensemble, expected = model.model_.ensemble, model.predict(frame)
    assert get_feature(ensemble.trees.nodes).max() >= ensemble.bin_mapper.n_base_features
    assert model.feature_importances_.shape == (frame.shape[1],)
    np.testing.assert_allclose(model.shap_values(frame).sum(axis=1), expected, atol=1e-9)
    model.save(tmp_path / "model.abm")
    restored = load(tmp_path / "model.abm").set_params(warm_start=True, n_estimators=4)
    restored.fit(frame[:500], y[:500])
    np.testing.assert_allclose(list(restored.staged_predict(frame))[2], expected, rtol=1e-12)
    helpers = pytest.importorskip("tests.io.onnx.helpers")
    helpers.assert_onnx_agrees(model, frame)
    helpers.assert_onnx_agrees(fit_clone(BOOSTER, X, SIGNAL), X)
