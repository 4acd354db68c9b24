"""Row weights that may be None, for which a kernel is compiled without their arithmetic."""

from typing import Any

from numba import types, uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.primitives import to_int
from arrayboost.backends.cpu.numba_internals import register_overload


def load_weight(weights: HostArray | None, row: int) -> int:
    """Return the integer `weights[row]`, or 1 if `weights` is None. Only kernels can call this."""
    raise NotImplementedError


def _load_element(weights: HostArray, row: int) -> int:
    return to_int(weights[uint64(row)])


def _load_one(weights: None, row: int) -> int:
    return 1


def _select_implementation(weights_type: Any, row_type: Any) -> Any:
    return _load_one if weights_type is types.none else _load_element


register_overload(load_weight, _select_implementation)
