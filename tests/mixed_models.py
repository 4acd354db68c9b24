"""Fitted models that together have every kind of column and encoder."""

from functools import cache

import numpy as np
import pandas as pd

from tests.helpers import make_dataset, make_frame
from tests.multiple_encoders import (
    WARM_START_COLUMNS,
    fit_native_and_target_encoded,
    fit_with_warm_start,
    make_booster,
)

MIXED_MODEL_NAMES = [
    "frame",
    "ordered and parsed",
    "missing and infinite",
    "native and target-encoded",
    *(name for name in WARM_START_COLUMNS if "wide" not in name),
]


@cache
def fit_mixed_model(name):
    """Return the estimator, and a frame to predict."""
    if name in WARM_START_COLUMNS:
        return fit_with_warm_start(name)
    if name == "native and target-encoded":
        return fit_native_and_target_encoded()
    if name == "frame":
        X, y = make_frame()
        y = y + X["grade"].cat.codes + X["count"].isna()
        return make_booster().fit(X, y), make_frame(700, seed=1)[0]
    if name == "missing and infinite":
        X, y = make_dataset(missing=0.2)
        X[:20, 0], X[20:40, 0], X[40:50, 1] = np.inf, -np.inf, -np.inf
        X = pd.DataFrame(X, columns=list("abcde"))
        return make_booster().fit(X, y + 5 * X["b"].isna()), X
    codes = np.random.default_rng(0).integers(0, 4, (5, 400))
    X = pd.DataFrame(
        {
            "size": pd.Categorical.from_codes(codes[0] - 1, ["S", "M", "L"], ordered=True),
            "rating": pd.Categorical.from_codes(codes[1] - 1, [30, 10, 20], ordered=True),
            "price": [f"${code}.{index % 90 + 10}" for index, code in enumerate(codes[2])],
            "zoned": pd.to_datetime(codes[3], unit="D", utc=True).as_unit("us"),
            "elapsed": pd.to_timedelta(np.where(codes[4], codes[4], np.nan), unit="h"),
        }
    )
    return make_booster().fit(X, codes.sum(axis=0)), X
