"""The functions, besides `min` and `max`, that the rules for a whole tree or iteration may call.

Those rules run once a tree: on Python or NumPy values on the host, or in one thread of a kernel.
The CUDA backend binds its own versions to these names. Each is exact.
"""

import math

import numpy as np

from arrayboost.backends.common.primitives import Value


def get_exponent(magnitude: float) -> int:
    """Return the e for which 2**(e - 1) <= magnitude < 2**e. `magnitude` must be normal."""
    return math.frexp(magnitude)[1]


def ldexp(x: Value, exponent: int) -> Value:
    return np.ldexp(x, exponent)


def maximum(a: Value, b: Value) -> Value:
    return np.maximum(a, b)


def minimum(a: Value, b: Value) -> Value:
    return np.minimum(a, b)
