"""Compact histograms, which hold prefix sums for only the non-empty bins of one feature.

A caller adds rows to `scratch[BIN_SUMS]` and sets `is_occupied[bin]`, a uint8 flag. Compacting and
searching then cost in proportion to the occupied bins. Each row of the int64 `scratch` is laid out
as (bin, bin_stride), where `bin_stride` is at least the number of statistics.
"""

from collections.abc import Callable
from functools import cache

from numba import int64, uint8, uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.categorical_search import search_categorical_histogram
from arrayboost.backends.common.node_format import get_feature
from arrayboost.backends.common.split_search import search_compact_histogram
from arrayboost.backends.cpu.decorators import jit_inline, jit_specialization
from arrayboost.backends.cpu.numba_internals import trailing_zeros
from arrayboost.backends.cpu.simd.vectors import (
    broadcast_scalar,
    get_nonzero_bitmask,
    load_vector,
    store_vector,
)
from arrayboost.backends.records import N_BIN_VALUES, HistogramLayout, SplitCandidates, SplitParams

BIN_SUMS, PREFIX_SUMS, BIN_INDICES, _SORTED_SUMS, _SORT_KEYS, N_SCRATCH_ROWS = range(6)
"""The rows of `scratch`. `PREFIX_SUMS` starts with one bin of zeros, before the histogram."""


@cache
def make_compaction_kernel(stat_width: int) -> Callable[..., int]:
    @jit_specialization(stat_width)
    def compact_histogram(scratch: HostArray, is_occupied: HostArray, bin_stride: int) -> int:
        """Fill `PREFIX_SUMS` and `BIN_INDICES`, and return the number of bins kept.

        Bin 0, for missing values, is always kept. `BIN_SUMS` and `is_occupied` are left zeroed.
        """
        bin_sums, prefix_sums = scratch[BIN_SUMS], scratch[PREFIX_SUMS]
        bin_indices = scratch[BIN_INDICES]
        is_occupied[0], index = 1, 0
        for start in range(0, N_BIN_VALUES, 64):
            mask = get_nonzero_bitmask(load_vector(is_occupied, start, 64))
            while mask:
                bin_index = start + trailing_zeros(mask)
                mask &= mask - 1
                for stat in range(0, bin_stride, stat_width):
                    source = bin_index * bin_stride + stat
                    previous = load_vector(prefix_sums, index + stat, stat_width)
                    sums = previous + load_vector(bin_sums, source, stat_width)
                    store_vector(prefix_sums, index + bin_stride + stat, sums)
                    store_vector(bin_sums, source, broadcast_scalar(stat_width, int64(0)))
                bin_indices[uint64(index)] = bin_index
                index += bin_stride
        store_vector(is_occupied, 0, broadcast_scalar(N_BIN_VALUES, uint8(0)))
        return index // bin_stride

    return compact_histogram


@jit_inline
def search_compacted_feature(
    scratch: HostArray,
    n_bins: int,
    bin_stride: int,
    feature_tag: int,
    is_categorical: HostArray | None,
    monotonic_cst: HostArray | None,
    layout: HistogramLayout,
    params: SplitParams,
    candidates: SplitCandidates,
    candidate: int,
) -> bool:
    """Update `candidate` from the compact histogram in `scratch`.

    `feature_tag` is from `pack_feature_tag`. Returns False if no feature can split the node.
    """
    histogram, bin_indices = scratch[PREFIX_SUMS, bin_stride:], scratch[BIN_INDICES]
    feature = get_feature(feature_tag)
    if is_categorical is not None and is_categorical[feature]:
        return search_categorical_histogram(
            histogram,
            bin_indices,
            n_bins,
            True,
            bin_stride,
            1,
            scratch[_SORTED_SUMS],
            scratch[_SORT_KEYS],
            feature_tag,
            layout,
            params,
            candidates.scores,
            candidates.splits,
            candidates.bitsets,
            candidate,
        )
    monotonic_sign = 0 if monotonic_cst is None else int(monotonic_cst[feature])
    return search_compact_histogram(
        histogram,
        bin_indices,
        n_bins,
        bin_stride,
        1,
        feature_tag,
        monotonic_sign,
        layout,
        params,
        candidates.scores,
        candidates.splits,
        candidate,
    )
