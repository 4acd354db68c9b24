"""Depth-first growth of a forest's trees gives the same model as depthwise growth."""

import numpy as np
import pandas as pd
import pytest

from arrayboost import RandomForestClassifier, RandomForestRegressor
from arrayboost.backends.cpu.tree import builder, depth_first
from tests.helpers import assert_same_model, fit_clone


@pytest.fixture
def grown_trees(monkeypatch):
    """The result of every call to `DepthFirstGrower.grow_tree`."""
    trees, grow_tree = [], depth_first.DepthFirstGrower.grow_tree

    def record_tree(*arguments):
        trees.append(grow_tree(*arguments))
        return trees[-1]

    monkeypatch.setattr(depth_first.DepthFirstGrower, "grow_tree", record_tree)
    return trees


@pytest.fixture
def assert_matches_depthwise(monkeypatch):
    def assert_same_fit(model, X, y, weights=None):
        actual = fit_clone(model, X, y, weights)
        with monkeypatch.context() as patch:
            patch.setattr(builder, "should_grow_depth_first", lambda *arguments: False)
            assert_same_model(actual, fit_clone(model, X, y, weights))

    return assert_same_fit


def make_mixed_table(rng, n_rows):
    """Return X and a signal. Columns have ties, duplicates, missing values and penalized splits."""
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    X["rounded"], X["duplicate"], X["constant"] = X["a"].round(), X["a"].round(), 1.0
    signal = X["a"] + X["b"] * X["c"] + rng.normal(size=n_rows) / 2
    X["b"] = X["b"].mask(rng.random(n_rows) < 0.2)
    X["only_missing"] = np.where(rng.random(n_rows) < 0.3, np.nan, 1.0)
    for n_categories in (2, 4, 30, 150):
        codes = (rng.random(n_rows) ** 3 * n_categories).astype(int)
        signal += rng.normal(size=n_categories)[codes]
        codes[rng.random(n_rows) < 0.1 * (n_categories > 2)] = -1
        names = [f"category {chr(0x100 + code)}" for code in range(n_categories)]
        X[f"categorical_{n_categories}"] = pd.Categorical.from_codes(codes, names)
    return X, signal.to_numpy()


def make_forest(signal, n_classes, **params):
    if not n_classes:
        return RandomForestRegressor(3, random_state=0, n_jobs=1, **params), signal.round(1)
    y = pd.qcut(signal, n_classes, labels=False)
    return RandomForestClassifier(3, random_state=0, n_jobs=1, **params), y


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(
    "params",
    [
        {"max_features": 1},
        {"max_features": None, "bootstrap": False},
        {"max_features": 6, "max_depth": 4},
        {"max_features": "sqrt", "min_impurity_decrease": 0.002},
    ],
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_mixed_table_matches_depthwise_growth(
    assert_matches_depthwise, grown_trees, rng, n_classes, params, is_weighted
):
    X, signal = make_mixed_table(rng, 700)
    model, y = make_forest(signal, n_classes, **params)
    assert_matches_depthwise(model, X, y, rng.lognormal(size=700) if is_weighted else None)
    assert len(grown_trees) == 3
    assert all(grown_trees)


def test_growth_resumes_after_exhausting_its_budget(assert_matches_depthwise, monkeypatch, rng):
    monkeypatch.setattr(depth_first, "_BIN_BUDGET", 500)
    X, signal = make_mixed_table(rng, 300)
    model, y = make_forest(signal, 0, criterion="absolute_error")
    assert_matches_depthwise(model, X, y)


def test_weight_that_quantizes_to_zero_selects_depthwise_growth(
    assert_matches_depthwise, grown_trees, rng
):
    X, signal = make_mixed_table(rng, 300)
    model, y = make_forest(signal, 0)
    assert_matches_depthwise(model, X, y, np.where(rng.random(300) < 0.2, 1e-30, 1.5))
    assert grown_trees == [None] * 3
