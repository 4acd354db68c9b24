"""Uniform access to `X_binned`, which is either a (feature, row) array or `SparseBins`."""

from collections.abc import Callable
from typing import Any

from numba import types, uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.primitives import to_int
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.numba_internals import register_overload
from arrayboost.backends.records import SparseBins


def dispatch_on_storage(
    dense: Callable[..., Any], sparse: Callable[..., Any]
) -> Callable[..., Any]:
    """Return a function that is `dense` if its first argument is an array, and else `sparse`."""

    def call_for_storage(*arguments: Any) -> Any:
        raise TypeError("A function from dispatch_on_storage can only be called by compiled code.")

    register_overload(
        call_for_storage, lambda bins, *others: dense if isinstance(bins, types.Array) else sparse
    )
    return call_for_storage


@jit_inline
def find_first_entry(X_binned: SparseBins, row: int, min_feature: int) -> int:
    """Binary-search a row for its first entry whose feature is at least `min_feature`."""
    start, stop = X_binned.starts[uint64(row)], X_binned.starts[uint64(row + 1)]
    while start < stop:
        middle = (start + stop) >> 1
        if X_binned.features[uint64(middle)] < min_feature:
            start = middle + 1
        else:
            stop = middle
    return start


def _get_dense_bin(X_binned: HostArray, feature: int, row: int) -> int:
    return to_int(X_binned[uint64(feature), uint64(row)])


def _get_sparse_bin(X_binned: SparseBins, feature: int, row: int) -> int:
    entry = find_first_entry(X_binned, to_int(row), feature)
    if entry < X_binned.starts[to_int(row) + 1] and X_binned.features[entry] == feature:
        return to_int(X_binned.bin_indices[entry])
    return to_int(X_binned.default_bins[feature])


get_bin = dispatch_on_storage(_get_dense_bin, _get_sparse_bin)
"""get_bin(X_binned, feature, row)."""
