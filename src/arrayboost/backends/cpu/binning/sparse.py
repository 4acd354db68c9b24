"""Transposing, binning and densifying the stored entries of a sparse matrix."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.primitives import to_int
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.simd.intrinsics import allocate_on_stack, hide_from_optimizer
from arrayboost.backends.cpu.threading.chunks import CHUNK_ROWS, count_chunks, get_chunk_slice
from arrayboost.backends.cpu.threading.pool import ThreadPool
from arrayboost.backends.records import CsrEntries, SparseBins

_ENTRIES_PER_ITEM = 1 << 14
_INTERLEAVED_SEARCHES = 128


class CscEntries(NamedTuple):
    """A CSC matrix: SciPy's `indptr`, `indices` and `data`. `rows` may be empty if it is unused."""

    starts: HostArray
    rows: HostArray
    values: HostArray


def convert_to_csc(
    thread_pool: ThreadPool, entries: CsrEntries, n_features: int, with_rows: bool
) -> CscEntries:
    """Transpose by a parallel counting sort. Each column's entries stay in row order.

    Each part of the rows has a separate range in every column, so threads need no atomics.
    """
    n_entries = len(entries.values)
    n_parts = max(1, min(thread_pool.n_threads, n_entries // max(n_features, _ENTRIES_PER_ITEM)))
    counts = np.zeros((n_parts, n_features), np.int64)
    thread_pool.parallel_for(_count_entries, n_parts, entries.starts, entries.features, counts)
    cursors = counts.T.cumsum().reshape(-1, n_parts).T - counts
    rows, values = np.empty(n_entries * with_rows, np.uint32), np.empty_like(entries.values)
    out = CscEntries(np.append(cursors[0], n_entries), rows, values)
    thread_pool.parallel_for(_scatter_entries, n_parts, entries, np.ascontiguousarray(cursors), out)
    return out


@jit_inline
def _get_row_range(part: int, n_parts: int, starts: HostArray) -> tuple[int, int]:
    return (len(starts) - 1) * part // n_parts, (len(starts) - 1) * (part + 1) // n_parts


@jit_inline
def _count_entries(
    part: int, thread_index: int, starts: HostArray, features: HostArray, counts: HostArray
) -> None:
    (first, stop), part_counts = _get_row_range(part, len(counts), starts), counts[part]
    for entry in range(uint64(starts[first]), uint64(starts[stop])):
        part_counts[uint64(features[entry])] += 1


@jit_inline
def _scatter_entries(
    part: int, thread_index: int, entries: CsrEntries, cursors: HostArray, out: CscEntries
) -> None:
    (first, stop), part_cursors = _get_row_range(part, len(cursors), entries.starts), cursors[part]
    for row in range(first, stop):
        for entry in range(uint64(entries.starts[row]), uint64(entries.starts[row + 1])):
            feature = uint64(entries.features[entry])
            position = part_cursors[feature]
            value = entries.values[entry]
            part_cursors[feature], out.values[uint64(position)] = position + 1, value
            if len(out.rows):
                out.rows[uint64(position)] = row


def bin_sparse_values(
    thread_pool: ThreadPool,
    values: HostArray,
    features: HostArray,
    threshold_starts: HostArray,
    thresholds: HostArray,
) -> HostArray:
    """Return the uint8 bin of each value: 0 for NaN, else 1 + the number of thresholds below it.

    Feature j has `thresholds[threshold_starts[j] : threshold_starts[j + 1]]`. One element of
    padding must follow the last feature's.
    """
    bin_indices, n_items = np.empty(len(values), np.uint8), -(-len(values) // _ENTRIES_PER_ITEM)
    thread_pool.parallel_for(
        _bin_entries, n_items, values, features, threshold_starts, thresholds, bin_indices
    )
    return bin_indices


@jit_inline
def _bin_entries(
    work_index: int,
    thread_index: int,
    values: HostArray,
    features: HostArray,
    threshold_starts: HostArray,
    thresholds: HostArray,
    bin_indices: HostArray,
) -> None:
    """Run many branch-free binary searches in lockstep, so that their cache misses overlap.

    Search i has `counts[i]` thresholds left, from index `lows[i]`.
    """
    lows = allocate_on_stack(int64, _INTERLEAVED_SEARCHES)
    counts = allocate_on_stack(int64, _INTERLEAVED_SEARCHES)
    for start in range(
        work_index * _ENTRIES_PER_ITEM, (work_index + 1) * _ENTRIES_PER_ITEM, _INTERLEAVED_SEARCHES
    ):
        batch = values[start : start + _INTERLEAVED_SEARCHES]
        batch_features = features[start:]
        max_count = 0
        for i in range(len(batch)):
            feature = uint64(batch_features[i])
            low, high = threshold_starts[feature], threshold_starts[feature + uint64(1)]
            lows[i], counts[i] = low, high - low
            max_count = max(max_count, counts[i])
        while max_count > 1:
            max_count -= max_count >> 1
            for i in range(len(batch)):
                half = hide_from_optimizer(counts[i] >> 1)
                is_above = to_int(thresholds[uint64(lows[i] + half)] < batch[i])
                lows[i], counts[i] = lows[i] + half * is_above, counts[i] - half
        for i in range(len(batch)):
            is_above = counts[i] & to_int(thresholds[uint64(lows[i])] < batch[i])
            n_below = (
                hide_from_optimizer(lows[i])
                - threshold_starts[uint64(batch_features[i])]
                + is_above
            )
            bin_indices[uint64(start + i)] = n_below + (batch[i] == batch[i])


def densify_bins(thread_pool: ThreadPool, bins: SparseBins, features: HostArray) -> HostArray:
    """Return the dense (feature, row) bin indices of `features`."""
    # Entries of all other features go to one extra output row, which avoids a branch.
    output_indices = np.full(len(bins.default_bins), len(features), np.int32)
    output_indices[features] = np.arange(len(features))
    X_binned = np.empty((len(features) + 1, bins.shape[1]), np.uint8)
    thread_pool.parallel_for(
        _densify_chunk,
        count_chunks(bins.shape[1]),
        bins,
        bins.default_bins[features],
        output_indices,
        X_binned,
    )
    return X_binned[:-1]


@jit_inline
def _densify_chunk(
    chunk_index: int,
    thread_index: int,
    bins: SparseBins,
    default_bins: HostArray,
    output_indices: HostArray,
    X_binned: HostArray,
) -> None:
    for output_index in range(len(default_bins)):
        chunk_bins = X_binned[output_index, get_chunk_slice(chunk_index)]
        default_bin = default_bins[output_index]
        for i in range(len(chunk_bins)):
            chunk_bins[i] = default_bin
    for row in range(
        chunk_index * CHUNK_ROWS, min((chunk_index + 1) * CHUNK_ROWS, X_binned.shape[1])
    ):
        for entry in range(uint64(bins.starts[row]), uint64(bins.starts[row + 1])):
            output_index = output_indices[uint64(bins.features[entry])]
            X_binned[uint64(output_index), row] = bins.bin_indices[entry]
