"""The rules of the robust losses: their adaptive widths and their leaf values.

They run on the host or in a kernel. `lower` and `upper` are the two values of a quantile.
"""

from arrayboost.backends.common.portable_math import exp
from arrayboost.backends.common.primitives import Value, power_of_two, to_float
from arrayboost.backends.common.scalar_primitives import maximum, minimum


def compute_smoothing_width(
    min_width: float, log_sum: Value, weight: Value, scale_exponent: Value
) -> Value:
    """Return the pinball gradient's width from the fixed-point sum of `log_scaled_residual`.

    It is close to the residuals' geometric mean, which neither outliers nor zeros shift far.
    """
    mean = to_float(log_sum) / to_float(maximum(weight, 1)) / power_of_two(scale_exponent)
    return min_width * exp(mean)


def compute_midpoint(lower: Value, upper: Value) -> Value:
    return (lower + upper) * 0.5


def select_quantile_step(lower: Value, upper: Value) -> Value:
    """Every value from `lower` to `upper` is optimal. The one nearest 0 resists outliers best."""
    return minimum(maximum(lower, 0.0), upper)


def compute_damped_newton_step(gradient: Value, hessian: Value, weight: Value) -> Value:
    """The hessian never exceeds `weight`, so a divisor of at least half that cannot overshoot."""
    return -gradient / maximum(maximum(hessian, weight * 0.5), 1e-300)


def limit_huber_step(step: Value, delta: float, weight: Value) -> Value:
    """Limit a step to delta · (1 + (weight / 8)⁴), which binds only in small leaves.

    A leaf that isolates a few outliers would otherwise take their whole residual.
    """
    size = minimum(weight * 0.125, 1e9)
    limit = delta * (1.0 + size * size * size * size)
    return minimum(maximum(step, -limit), limit)
