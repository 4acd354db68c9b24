"""The precision at which gradient statistics and losses are quantized. It depends only on the data.

These are scalar rules, which run on the host or in a kernel.
"""

from arrayboost.backends.common.scalar_primitives import get_exponent, ldexp
from arrayboost.backends.records import GradientRange, QuantizationScales, WeightBounds

# With its sign, a value fits in one, two or three 16-bit limbs, which the kernels sum fastest.
COARSE_BITS, MEDIUM_BITS, FINE_BITS = 15, 30, 46
MIN_ROWS_FOR_LOW_PRECISION = 4096
"""With fewer rows, rounding errors do not average out."""
MIN_TYPICAL_COARSE_BITS, MIN_TYPICAL_MEDIUM_BITS = 5, 10
"""The bits that a typical row must retain for coarse and for medium precision to be used."""
INITIAL_LOSS_EXPONENT = 7
"""The first guess at `select_loss_exponent`."""
_MAX_SCALE, _MIN_LOSS_EXPONENT = 1e280, -901


def select_split_bits(
    hessian_range: GradientRange, gradient_range: GradientRange, bounds: WeightBounds
) -> int:
    """Return the fewest bits that are accurate enough for split finding."""
    dynamic_range = max(
        _compute_dynamic_range(hessian_range), _compute_dynamic_range(gradient_range)
    )
    if bounds.total_frequency >= MIN_ROWS_FOR_LOW_PRECISION:
        if COARSE_BITS - dynamic_range >= MIN_TYPICAL_COARSE_BITS:
            return COARSE_BITS
        if MEDIUM_BITS - dynamic_range >= MIN_TYPICAL_MEDIUM_BITS:
            return MEDIUM_BITS
    return FINE_BITS


def compute_scales(
    bits: int, max_hessian: float, max_gradient: float, bounds: WeightBounds
) -> QuantizationScales:
    """Scale the largest value to `bits` bits, so the integers do not depend on the units of y."""
    max_integer = (1 << min(bits, bounds.headroom_bits)) - 1
    return QuantizationScales(
        max_integer / max(max_hessian, max_integer / _MAX_SCALE),
        max_integer / max(max_gradient, max_integer / _MAX_SCALE),
        max_integer * bounds.max_frequency,
    )


def select_loss_exponent(max_loss_bits: int) -> int:
    """Return an exponent of 2 that bounds the losses, given the float64 bits of the largest.

    It is rounded up to 3 modulo 4, so that it seldom changes between iterations.
    """
    return max(((max_loss_bits >> 52) - 1022) | 3, _MIN_LOSS_EXPONENT)


def select_sum_shift(max_abs: float, headroom_bits: int) -> int:
    """Return the exponent of the scale at which values up to `max_abs` are summed over rows."""
    return min(headroom_bits - get_exponent(max_abs), 1000)


def _compute_dynamic_range(gradient_range: GradientRange) -> float:
    """Approximate log2(maximum / geometric mean) without log, which varies between platforms."""
    if gradient_range.n_nonzero == 0:
        return 0.0
    exponent = get_exponent(gradient_range.max_abs)
    fraction = ldexp(gradient_range.max_abs, -exponent)
    mean_exponent = float(gradient_range.exponent_sum) / float(gradient_range.n_nonzero) - 1022.5
    return exponent + 2 * float(fraction) - 2 - mean_exponent
