"""Small models and datasets that exercise the CPU backend's fast paths."""

import numpy as np
from sklearn.base import clone

from arrayboost import AdaBoostClassifier, GradientBoostingRegressor

BOOSTER = GradientBoostingRegressor(n_estimators=2, learning_rate=0.5, max_depth=3, random_state=0)
MODELS = [
    BOOSTER,
    clone(BOOSTER).set_params(min_samples_leaf=30, subsample=0.7, max_features=0.8),
    AdaBoostClassifier(n_estimators=2, max_depth=2),
]


def make_sparse_features(rng, n_rows, n_features):
    """Return mostly-zero signed and unsigned counts, and a function of them.

    Some features have a few missing values, and some have missing values instead of zeros.
    """
    kinds = np.arange(n_features) % 5
    X = rng.integers(1, 2 + np.arange(n_features) % 7, (n_rows, n_features)) * 1.0
    X *= np.where(kinds % 2, rng.choice([-1, 1], X.shape), 1) * (rng.random(X.shape) < 0.05)
    X[(rng.random(X.shape) < 0.02) & (kinds >= 2) | (X == 0) & (kinds == 4)] = np.nan
    value_indices = np.nan_to_num(X, nan=9).astype(int) + 7
    effects = rng.normal(size=(n_features, 17))[np.arange(n_features), value_indices]
    return X, effects.sum(axis=1)
