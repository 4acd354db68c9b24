"""Floats represented by their bits.

CuPy compiles with -ftz=true, which flushes float32 subnormals to 0. Kernels therefore read float32
values as integers.
"""

from arrayboost.backends.common.primitives import Value
from arrayboost.backends.cuda.kernels.dialect import float64, int64, longlong_as_double

INFINITY_BITS_32, INFINITY_BITS_64 = 0xFF << 23, 0x7FF << 52
MAGNITUDE_MASK_32, MAGNITUDE_MASK_64 = (1 << 31) - 1, (1 << 63) - 1
_MIN_NORMAL_BITS_32, _MIN_SUBNORMAL_32 = 1 << 23, 2.0**-149
_EXPONENT_BIAS_DIFFERENCE = (1023 - 127) << 52


def to_sort_key(bits: int, magnitude_mask: int) -> int:
    """Return an integer that is ordered like the float with these `bits`. Both zeros give 0."""
    return -(bits & magnitude_mask) if bits < 0 else bits


def decode_sort_key(key: int, is_float32: int) -> Value:
    """Return the float64 with the value that `to_sort_key` converted to `key`."""
    bits = int64(max(key, -key))
    magnitude = decode_float32_magnitude(bits) if is_float32 != 0 else longlong_as_double(bits)
    return -magnitude if key < 0 else magnitude


def decode_float32_magnitude(bits: int) -> Value:
    """Return the float64 that equals the float32 with these `bits`, whose sign bit is 0."""
    if bits < _MIN_NORMAL_BITS_32:
        return float64(bits) * _MIN_SUBNORMAL_32
    if bits >= INFINITY_BITS_32:
        return longlong_as_double((int64(bits) << 29) | INFINITY_BITS_64)
    return longlong_as_double((int64(bits) << 29) + _EXPONENT_BIAS_DIFFERENCE)
