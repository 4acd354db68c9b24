"""Fitted models in which a column has several encoders, or an encoder without features."""

import numpy as np
import pandas as pd

from arrayboost import GradientBoostingRegressor

STEPS = np.arange(800)
WARM_START_COLUMNS = {
    "new categories": [f"c{step // 100}" for step in STEPS],
    "only new categories": [f"c{step // 100}" for step in STEPS],
    "target-encoded categories": [f"c{step // 20}" for step in STEPS],
    "dates": pd.date_range("2020", periods=800),
    "hours": pd.date_range("2020", periods=800, freq="h"),
    "nanoseconds": pd.to_datetime(2**60 + STEPS, unit="ns"),
    "wide integers": 2**60 + STEPS,
    "small then wide integers": np.where(STEPS < 400, STEPS, 2**60 + STEPS),
    "only wide then small integers": np.where(STEPS < 400, 2**60 + STEPS, STEPS),
    "floats": STEPS / 8,
    "missing then categories": [f"c{step // 100}" if step >= 400 else None for step in STEPS],
}
"""The first fit gets rows 0 to 369. The warm start gets all rows or, for "only", rows from 400."""


def make_booster(**parameters):
    defaults = {"n_estimators": 8, "learning_rate": 0.3, "max_depth": 4, "min_samples_leaf": 1}
    return GradientBoostingRegressor(n_jobs=1, random_state=0, **defaults | parameters)


def fit_in_two_steps(first, second, **second_parameters):
    """Each argument is the (X, y) of one fit."""
    model = make_booster(warm_start=True, max_bins=32).fit(*first)
    return model.set_params(n_estimators=16, **second_parameters).fit(*second)


def fit_with_warm_start(name):
    """Return the estimator, and a frame of all rows."""
    X, y = pd.DataFrame({"x": WARM_START_COLUMNS[name]}), (STEPS // 100 % 3) * 10.0
    start = 400 if name.startswith("only") else 0
    model = fit_in_two_steps((X[:370], y[:370]), (X[start:], y[start:]))
    assert model.model_.bin_mapper.secondary_columns or name.startswith("missing")
    return model, X


def fit_native_and_target_encoded():
    """Column "id" gives no feature. "shop" has target encodings and two native features.

    Its rare categories are in neither of the native ones.
    """
    rng = np.random.default_rng(0)
    shops = np.append(rng.integers(0, 40, 1900), 40 + np.arange(100) // 4)
    X = pd.DataFrame(
        {
            "id": [f"row {index}-{index % 7}" for index in range(len(shops))],
            "shop": [f"{'ab'[shop % 2]}{chr(0x100 + shop)}" for shop in shops],
            "x": rng.integers(-8, 9, len(shops)),
        }
    )
    model = make_booster(max_bins=32, categorical_features=["id", "shop"])
    model.fit(X, X["x"] * (-1.0) ** shops + 2 * (shops % 3))
    bin_mapper = model.model_.bin_mapper
    assert (len(bin_mapper.get_features(0)), bin_mapper.secondary_columns) == (0, (1, 1))
    return model, X
