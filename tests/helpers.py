"""Synthetic datasets, small estimators, and helpers that fit and compare models."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.base import clone, is_regressor
from sklearn.utils import get_tags

from arrayboost import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from arrayboost.arrays import to_host
from arrayboost.model.links import NormalLink

BOOSTING_ESTIMATORS = [
    GradientBoostingRegressor(n_estimators=5, learning_rate=0.1, max_depth=3),
    GradientBoostingClassifier(n_estimators=5, learning_rate=0.1, max_depth=3),
    AdaBoostClassifier(n_estimators=5, max_depth=2),
]
FORESTS = [RandomForestClassifier(3, random_state=0), RandomForestRegressor(3, random_state=0)]
ENSEMBLES = [
    *BOOSTING_ESTIMATORS,
    *FORESTS,
    AdaBoostRegressor(n_estimators=5),
    GradientBoostingRanker(n_estimators=5, max_depth=3),
]


def make_dataset(n_rows=300, n_features=5, missing=0.0, seed=0):
    """Return X, with a `missing` fraction of NaN, and a noisy nonlinear function of it."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    signal = X[:, 0] + X[:, -1] * X[:, n_features // 2] + 0.3 * rng.normal(size=n_rows)
    X[rng.random(X.shape) < missing] = np.nan
    return X, signal


def make_frame(n_rows=600, seed=0):
    """Return a DataFrame of mixed dtypes with missing values, and a function of its columns."""
    rng = np.random.default_rng(seed)
    colours, shops = rng.integers(0, 7, n_rows), rng.integers(0, n_rows // 5, n_rows)
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows),
            "colour": np.array(["red", "<b>", "grün", "", "a,b", "日本", None])[colours],
            "grade": pd.Categorical(rng.choice([10, 20, 30], n_rows)),
            "shop": [f"shop {index}" for index in shops],
            "count": pd.array(
                np.where(rng.random(n_rows) < 0.1, None, rng.integers(0, 9, n_rows)), "Int64"
            ),
            "is_new": rng.random(n_rows) < 0.5,
            "when": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n_rows), "D"),
        }
    )
    signal = frame["size"] + 2 * (colours % 2) + shops % 3 + (frame["when"].dt.year > 2020)
    return frame, signal.to_numpy() + 0.3 * rng.normal(size=n_rows)


def make_labels(signal, n_classes=2):
    """Return the index of each value's quantile interval, so that the classes are balanced."""
    return np.argsort(np.argsort(signal)) * n_classes // len(signal)


def make_target(model, signal, n_classes=2):
    """Convert `signal` to a y that is valid for `model`."""
    if not is_regressor(model):
        return make_labels(signal, n_classes)
    needs_positive = getattr(model, "criterion", "") == "poisson"
    return (
        np.exp(signal / 2)
        if needs_positive or get_tags(model).target_tags.positive_only
        else signal
    )


def predict_scores(model, X):
    """Return the result of the first prediction method that `model` has, as a NumPy array."""
    for method in ("decision_function", "predict_proba", "predict"):
        if hasattr(model, method):
            return to_host(getattr(model, method)(X))
    raise AssertionError(model)


def fit_clone(model, X, y, sample_weight=None, **parameters):
    """Fit a clone of `model` with `parameters` set. For the ranker, `sample_weight` is `qid`."""
    return clone(model).set_params(**parameters).fit(X, y, sample_weight)


def replace_ensemble(estimator, ensemble):
    estimator.model_ = replace(estimator.model_, ensemble=ensemble)


def assert_same_model(actual, expected):
    """Assert that the trees, bin thresholds and training histories are bitwise equal."""

    def list_arrays(model):
        ensemble = model.model_.ensemble
        history = model.fit_result_.history.to_dict()
        return [
            *ensemble.trees,
            *(ensemble.terms or ()),
            ensemble.baseline,
            ensemble.gains,
            ensemble.covers,
            *ensemble.bin_mapper.bin_thresholds,
            *history.values(),
        ]

    for arrays in zip(list_arrays(actual), list_arrays(expected), strict=True):
        np.testing.assert_array_equal(*arrays, strict=True)
    if isinstance(expected.model_.link, NormalLink):
        assert actual.model_.link == expected.model_.link
