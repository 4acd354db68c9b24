"""Integer sample weights are equivalent to repeating rows, and invalid weights raise."""

import numpy as np
import pytest

from tests.helpers import (
    BOOSTING_ESTIMATORS,
    assert_same_model,
    fit_clone,
    make_dataset,
    make_target,
    predict_scores,
)

pytestmark = pytest.mark.parametrize("model", BOOSTING_ESTIMATORS)


@pytest.mark.parametrize("n_rows", [60, 5000])
def test_integer_weights_match_repeated_and_dropped_rows(rng, model, n_rows):
    X, signal = make_dataset(n_rows, missing=0.1)
    y, weights = make_target(model, signal, 3), rng.integers(0, 4, n_rows)
    repeated = fit_clone(model, X.repeat(weights, axis=0), y.repeat(weights))
    assert_same_model(fit_clone(model, X, y, weights), repeated)


@pytest.mark.parametrize("weight", [1e-8, 1 / 300, 1.0])
def test_small_equal_weights_give_the_unweighted_model(model, weight):
    X, signal = make_dataset()
    y = make_target(model, signal)
    assert_same_model(fit_clone(model, X, y, np.full(300, weight)), fit_clone(model, X, y))


def test_nearly_integer_weights_give_nearly_the_same_model(rng, model):
    X, signal = make_dataset(200)
    y, weights = make_target(model, signal), rng.integers(1, 50, 200)
    integer_model, perturbed_model = (
        fit_clone(model, X, y, weights),
        fit_clone(model, X, y, weights * (1 + 1e-9)),
    )
    np.testing.assert_allclose(
        predict_scores(perturbed_model, X), predict_scores(integer_model, X), atol=1e-6
    )


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1, 1, 1], "Negative"),
        ([0, 0, 0, 0], "zero"),
        ([1, np.nan, 1, 1], "sample_weight contains NaN"),
        ([1, np.inf, 1, 1], "sample_weight contains infinity"),
        ([1, 1], "inconsistent numbers"),
        (["a"] * 4, "must hold numbers"),
    ],
)
def test_invalid_weights_raise(model, weights, message):
    with pytest.raises(ValueError, match=message):
        fit_clone(model, np.eye(4), [0, 1, 0, 1], weights)
