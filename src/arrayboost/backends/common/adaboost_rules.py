"""The formulas of SAMME and AdaBoost.R2, and of their trees' leaves, for the host and for kernels.

A function with a `Value` takes whole arrays on the host. The others take scalars.
"""

from arrayboost.backends.common.portable_math import exp, log
from arrayboost.backends.common.primitives import Value, round_to_even, where
from arrayboost.backends.common.scalar_primitives import ldexp

MIN_WEIGHT = 1e-200
"""No weight underflows to 0, so a weighted error of 0 means that every row's error is 0."""
LINEAR_ERROR, SQUARE_ERROR, EXPONENTIAL_ERROR = range(3)
"""AdaBoost.R2's functions of a row's relative residual."""


def is_boostable(error: float, max_error: float) -> bool:
    """Whether an estimator with this weighted error updates the boosting weights."""
    return error > 0 and error < max_error


def compute_samme_alpha(error: float, n_classes: int) -> float:
    return log((1 - error) / error * (n_classes - 1)) / 2


def compute_samme_factor(is_misclassified: bool, alpha: float, error: float) -> float:
    """Return the factor for a row's weight, which includes the normalization."""
    # exp(-alpha·y·h) divided by exp(alpha), which normalization cancels, cannot overflow.
    correct_factor = max(exp(-2 * alpha), 1e-280)
    # The new total follows from the error. Any drift from 1 shrinks at each iteration.
    total = error + (1 - error) * correct_factor
    return (1.0 if is_misclassified else correct_factor) / total


def compute_r2_alpha(error: float) -> float:
    return log((1 - error) / error)


def compute_residual_scale(max_residual: float, tolerance: float) -> float:
    """If no residual exceeds `tolerance`, they are all rounding error and the fit is perfect."""
    return 1 / max_residual if max_residual > tolerance else 0.0


def compute_leaf_mean(gradient: Value, hessian: Value) -> Value:
    return gradient / where(hessian > 0, hessian, 1.0)


def compute_class_fraction(signed_mean: Value) -> Value:
    """Convert a leaf's mean of ±1 to the fraction of its weight that is +1."""
    return (1 + signed_mean) / 2


def round_leaf_mean(mean: Value, center: Value, shift: int) -> Value:
    """Round off the quantization error, so that a pure leaf reproduces a low-precision y."""
    return center + ldexp(round_to_even(ldexp(mean, shift)), -shift)
