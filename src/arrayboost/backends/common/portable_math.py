"""exp and log from basic arithmetic, because math libraries differ in the last bit."""

from arrayboost.backends.common.primitives import (
    Value,
    get_biased_exponent,
    power_of_two,
    round_to_even,
    to_float,
    to_int,
    where,
)

LOG2_E = 1.4426950408889634
SQRT_2 = 1.4142135623730951
# ln 2 in two parts. The first has few enough bits that its multiples are exact.
LN2_HEAD = 0.693145751953125
LN2_TAIL = 1.4286068203094173e-06


def clip(x: Value, lower: Value, upper: Value) -> Value:
    return where(x < lower, lower, where(x > upper, upper, x))


def exp(x: Value) -> Value:
    """Return e**x, with x clipped to [-700, 700]."""
    bounded = clip(x, -700.0, 700.0)
    exponent = round_to_even(bounded * LOG2_E)
    r = bounded - exponent * LN2_HEAD - exponent * LN2_TAIL
    # The [6/6] Padé approximant, which is exact to rounding for |r| <= ln(2) / 2.
    r2 = r * r
    even = 665280.0 + r2 * (75600.0 + r2 * (840.0 + r2))
    odd = r * (332640.0 + r2 * (10080.0 + r2 * 42.0))
    return (even + odd) / (even - odd) * power_of_two(to_int(exponent))


def log(x: Value) -> Value:
    """Return ln x, with x clipped to [1e-300, 1e300] so that `0 * log(0)` is 0."""
    bounded = clip(x, 1e-300, 1e300)
    exponent = get_biased_exponent(bounded * SQRT_2) - 1023
    mantissa = bounded * power_of_two(-exponent)
    # The series for 2 artanh(s), in which |s| < 0.172.
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z = s * s
    tail = 2.0 / 11 + z * (2.0 / 13 + z * (2.0 / 15 + z * (2.0 / 17 + z * (2.0 / 19))))
    series = s * (2.0 + z * (2.0 / 3 + z * (2.0 / 5 + z * (2.0 / 7 + z * (2.0 / 9 + z * tail)))))
    return to_float(exponent) * LN2_HEAD + (to_float(exponent) * LN2_TAIL + series)
