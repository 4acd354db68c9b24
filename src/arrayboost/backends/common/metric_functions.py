"""The per-row terms of the built-in metrics, written once for the host's arrays and for kernels.

A metric is a function of the weighted means of its terms. A term function takes a target and a
prediction after the inverse link. It has no branches and calls only `primitives`.
"""

from collections.abc import Callable

from arrayboost.backends.common.loss_functions import absolute
from arrayboost.backends.common.portable_math import clip, log
from arrayboost.backends.common.primitives import Value, to_float, where

type TermFunction = Callable[[Value, Value], Value]

EPSILON = 2.0**-52
MAX_DEVIANCE, UNDEFINED_DEVIANCE = 1e150, -1e250
"""The second is the term of a prediction that is not positive. It makes the mean negative."""


def compute_squared_error(y: Value, prediction: Value) -> Value:
    return (y - prediction) * (y - prediction)


def compute_absolute_error(y: Value, prediction: Value) -> Value:
    return absolute(y - prediction)


def compute_relative_error(y: Value, prediction: Value) -> Value:
    return absolute(y - prediction) / where(absolute(y) < EPSILON, EPSILON, absolute(y))


def compute_log_likelihood(y: Value, probability: Value) -> Value:
    """`probability` is that of `y` being 1."""
    return log(clip(where(y == 1.0, probability, 1.0 - probability), EPSILON, 1.0 - EPSILON))


def compute_poisson_deviance(y: Value, prediction: Value) -> Value:
    return _bound_deviance(y * log(_divide_by_mean(y, prediction)) - y + prediction, prediction)


def compute_gamma_deviance(y: Value, prediction: Value) -> Value:
    ratio = _divide_by_mean(y, prediction)
    return _bound_deviance(ratio - 1.0 - log(ratio), prediction)


def _divide_by_mean(y: Value, prediction: Value) -> Value:
    return y / where(prediction < 1.0 / MAX_DEVIANCE, 1.0 / MAX_DEVIANCE, prediction)


def _bound_deviance(half_deviance: Value, prediction: Value) -> Value:
    return where(prediction > 0.0, clip(2.0 * half_deviance, 0.0, MAX_DEVIANCE), UNDEFINED_DEVIANCE)


ALL_TERM_FUNCTIONS = (
    compute_squared_error,
    compute_absolute_error,
    compute_relative_error,
    compute_log_likelihood,
    compute_poisson_deviance,
    compute_gamma_deviance,
)
"""Each has a CUDA kernel."""


def is_label_correct(y: Value, probability: Value) -> Value:
    return (probability > 0.5) == (y == 1.0)


def compute_auc_term(y: Value, doubled_weight_above: Value, positive_weight: float) -> Value:
    """Return the fraction of the positive rows that outrank a negative row; 0 for a positive row.

    `doubled_weight_above` counts the positive rows of higher probability twice, and ties once.
    """
    return to_float(doubled_weight_above) * (0.5 / positive_weight) * (1.0 - y)


def compute_precision_term(y: Value, positive_weight: Value, total_weight: Value) -> Value:
    """Return the precision at a positive row's score; 0 for a negative row.

    The weights are those of the rows whose score is at least as high.
    """
    return y * to_float(positive_weight) / where(total_weight > 0, to_float(total_weight), 1.0)
