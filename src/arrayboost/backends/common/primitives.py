"""The functions, besides operators, that shared scalar code may call.

These versions take Array API arrays or Python scalars. The CPU and CUDA backends bind their own to
the same names. Each is exact, so all three backends round identically.
"""

import math
from typing import Any

import numpy as np

from arrayboost.arrays import ArrayDevice

type Value = Any
"""A scalar or a pointer in a compiled kernel; a whole array in the reference backend."""

_PYTHON_SCALARS = bool, int, float
_NORMAL_POWERS_OF_TWO = np.ldexp(1.0, np.arange(-1022, 1024))


def where(condition: Value, if_true: Value, if_false: Value) -> Value:
    if type(condition) is bool:
        return if_true if condition else if_false
    return ArrayDevice.from_array(condition).xp.where(condition, if_true, if_false)


def round_to_even(x: Value) -> Value:
    """Round to the nearest integer, with ties to even, and return it as a float."""
    if type(x) in _PYTHON_SCALARS:
        return round(x, 0)
    return ArrayDevice.from_array(x).xp.round(x)


def to_int(x: Value) -> Value:
    if type(x) in _PYTHON_SCALARS:
        return int(x)
    xp = ArrayDevice.from_array(x).xp
    return xp.astype(x, xp.int64)


def to_float(x: Value) -> Value:
    if type(x) in _PYTHON_SCALARS:
        return float(x)
    xp = ArrayDevice.from_array(x).xp
    return xp.astype(x, xp.float64)


def power_of_two(n: Value) -> Value:
    """Return 2**n for integers from -1022 to 1023."""
    if type(n) in _PYTHON_SCALARS:
        return math.ldexp(1.0, n)
    device = ArrayDevice.from_array(n)
    return device.to_device(_NORMAL_POWERS_OF_TWO)[n + 1022]


def get_biased_exponent(magnitude: Value) -> Value:
    """Return the exponent field of a non-negative float64: 0 for 0.0, and 1023 for 1.0."""
    if type(magnitude) in _PYTHON_SCALARS:
        return max(math.frexp(magnitude)[1] + 1022, 0) if magnitude else 0
    device = ArrayDevice.from_array(magnitude)
    return device.xp.searchsorted(device.to_device(_NORMAL_POWERS_OF_TWO), magnitude, side="right")
