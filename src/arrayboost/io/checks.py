"""Predicates for validating a model file. The kernels trust whatever passes them."""

from typing import Any

import numpy as np

from arrayboost.arrays import HostArray


def require_valid(condition: Any, part_name: str) -> None:
    if not condition:
        raise ValueError(f"its {part_name} are not consistent")


def is_array(value: Any, dtypes: str, *shape: int | None) -> bool:
    """`dtypes` is a space-separated list. None in `shape` allows any length."""
    if not isinstance(value, np.ndarray) or value.ndim != len(shape):
        return False
    lengths = zip(shape, value.shape, strict=True)
    has_shape = all(expected in (None, actual) for expected, actual in lengths)
    return has_shape and value.dtype in map(np.dtype, dtypes.split())


def is_sorted(values: HostArray) -> bool:
    """Whether `values` is non-decreasing and has no NaN."""
    return bool(np.all(values == values) and np.all(values[:-1] <= values[1:]))
