"""The ranking and quantile kernels give the reference backend's model."""

import numpy as np
from sklearn.base import clone

from arrayboost import (
    GradientBoostingRanker,
)
from tests.backends.cpu.cases import BOOSTER
from tests.helpers import make_dataset, make_target


def test_short_and_long_queries_match_reference(assert_matches_reference, rng):
    queries = np.repeat(np.arange(7), [1, 2, 9, 33, 2500, 40, 1700])
    X, signal = make_dataset(len(queries), 3)
    model = GradientBoostingRanker(n_estimators=2, max_depth=2)
    assert_matches_reference(model, X, make_target(model, signal), queries)


def test_quantiles_of_large_leaves_match_reference(assert_matches_reference, rng):
    X, y = make_dataset(9000, 3)
    model = clone(BOOSTER).set_params(loss="huber", max_depth=2)
    assert_matches_reference(model, X, np.round(y, 1), rng.integers(1, 5, 9000))
