"""Synthetic right-censored data."""

import numpy as np

from arrayboost import GradientBoostingSurvival

PARAMS = {"n_estimators": 4, "learning_rate": 0.3, "max_depth": 3, "n_jobs": 1, "random_state": 0}


def make_structured(events, times, names=("event", "time")):
    y = np.empty(len(times), [(names[0], bool), (names[1], float)])
    y[names[0]], y[names[1]] = events, times
    return y


def make_outcomes(risks, resolution=0.0, seed=0):
    """Return exponential times at hazards exp(`risks`), rounded down to any `resolution`."""
    rng = np.random.default_rng(seed + 1000)
    times, limits = rng.exponential(np.exp(-risks)), rng.exponential(2.0, len(risks))
    if resolution:
        times, limits = times // resolution * resolution, limits // resolution * resolution
    return make_structured(times <= limits, np.minimum(times, limits))


def make_survival_dataset(n_rows=200, resolution=0.1, seed=0):
    """By default the times have ties and zeros. The true risk is the first column."""
    X = np.random.default_rng(seed).normal(size=(n_rows, 3))
    return X, make_outcomes(X[:, 0], resolution, seed)


def convert_to_columns(y):
    return np.column_stack([y["event"], y["time"]])


def create_model(loss, **parameters):
    return GradientBoostingSurvival(loss=loss, **PARAMS | parameters)
