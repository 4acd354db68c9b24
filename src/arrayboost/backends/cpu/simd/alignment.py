"""Arrays that start on a cache line."""

import math

import numpy as np
from numpy.typing import DTypeLike

from arrayboost.arrays import HostArray

_CACHE_LINE_BYTES = 64


def allocate_aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> HostArray:
    """Return zeros that start on a cache line, which `np.zeros` does not guarantee.

    At least one cache line of padding follows them, so a vector load may overrun the end.
    """
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + 2 * _CACHE_LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE_BYTES
    return memory[start : start + n_bytes].view(dtype).reshape(shape)
