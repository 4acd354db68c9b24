"""Row-major copies of the bin indices, from which the histogram kernels read one row at a time."""

from typing import NamedTuple

import numpy as np
from numba import uint8, uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.primitives import to_int, where
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.histogram.bin_storage import dispatch_on_storage
from arrayboost.backends.cpu.histogram.constants import ENTRY_UNROLL
from arrayboost.backends.cpu.numba_internals import trailing_zeros
from arrayboost.backends.cpu.records import Record, Records, make_record_dtype
from arrayboost.backends.cpu.simd.alignment import allocate_aligned_zeros
from arrayboost.backends.cpu.simd.intrinsics import hide_from_optimizer
from arrayboost.backends.cpu.simd.vectors import broadcast_scalar, convert_to_bitmask, load_vector
from arrayboost.backends.cpu.threading.chunks import CHUNK_ROWS, count_chunks, get_chunk_slice
from arrayboost.backends.cpu.threading.pool import ThreadPool
from arrayboost.backends.records import HostBins, SparseBins

COLUMNS_PER_WORD = 8
SPARSE_ADDRESS = make_record_dtype(np.int32, "group default_bin bin_0 base stride skipped_bin")
"""Maps a sparse feature's bins to the accumulator bins of its `group`, which is -1 if it is dense.

Bin 0 maps to `bin_0`, and bin b to `base + stride * b`. The bins below `skipped_bin` move one more
stride, so that it takes no space.
"""


class SparseGroups(NamedTuple):
    """The bins of all sparse groups, in CSR format with one CSR row per (group, row) pair."""

    entries: HostArray
    """uint16 accumulator bins. Each row is padded to a positive multiple of `ENTRY_UNROLL`."""
    row_offsets: HostArray
    n_rows: int


def pack_dense_groups(
    thread_pool: ThreadPool, X_binned: HostArray, digits: HostArray, n_groups: int, n_columns: int
) -> HostArray:
    """Transpose (feature, row) bins to (group, row, column) bytes.

    Each row of `digits` is (feature, group, column, min_bin, multiplier), and adds
    `(bin - min_bin) * multiplier` to that column's byte.
    """
    # Pad by up to a quarter if that keeps every row within one cache line.
    sizes = 8, 16, 32, 64
    row_stride = next((size for size in sizes if 0 <= size - n_columns <= size // 4), n_columns)
    bins = allocate_aligned_zeros((n_groups, X_binned.shape[1], row_stride), np.uint8)
    thread_pool.parallel_for(_pack_digits, count_chunks(X_binned.shape[1]), X_binned, digits, bins)
    return bins


@jit_inline
def _pack_digits(
    chunk_index: int, thread_index: int, X_binned: HostArray, digits: HostArray, out: HostArray
) -> None:
    for k in range(len(digits)):
        bins = X_binned[digits[k, 0], get_chunk_slice(chunk_index)]
        min_bin, multiplier = digits[k, 3], digits[k, 4]
        column = out[digits[k, 1], chunk_index * CHUNK_ROWS :, digits[k, 2]]
        for i in range(len(bins)):
            column[i] += (bins[i] - min_bin) * multiplier


def pack_sparse_groups(
    thread_pool: ThreadPool, X_binned: HostBins, addresses: Records
) -> SparseGroups:
    """List the non-default bins of dense or sparse `X_binned`, given each feature's address.

    A first pass counts each row's entries, and a second writes them.
    """
    n_rows = X_binned.shape[1]
    n_chunks = count_chunks(n_rows)
    cursors = np.zeros((addresses["group"].max() + 1, n_rows), np.int64)
    no_entries = np.empty(0, np.uint16)
    thread_pool.parallel_for(_list_entries, n_chunks, X_binned, addresses, cursors, no_entries)
    n_iterations = np.maximum(-(-cursors.ravel() // ENTRY_UNROLL), 1)
    row_offsets = np.cumulative_sum(n_iterations * ENTRY_UNROLL, include_initial=True)
    # Padding entries use different bins, so that their additions do not wait for each other.
    padding = np.arange(ENTRY_UNROLL, dtype=np.uint16).view(np.uint64)
    entries = np.full(n_iterations.sum(), padding).view(np.uint16)
    cursors.flat[:] = row_offsets[:-1]
    thread_pool.parallel_for(_list_entries, n_chunks, X_binned, addresses, cursors, entries)
    return SparseGroups(entries, row_offsets, n_rows)


@jit_inline
def _get_accumulator_bin(address: Record, bin_index: int) -> int:
    n_strides = bin_index + to_int(bin_index < address.skipped_bin)
    return where(bin_index == 0, address.bin_0, address.base + address.stride * n_strides)


def _list_entries_from_dense(
    X_binned: HostArray,
    chunk_index: int,
    addresses: Records,
    cursors: HostArray,
    entries: HostArray,
) -> None:
    """Compare 64 rows with the default bin at once, and visit only those that differ."""
    for feature in range(len(X_binned)):
        address = addresses[feature]
        if address.group < 0:
            continue
        bins = X_binned[feature, get_chunk_slice(chunk_index)]
        row_cursors = cursors[address.group, get_chunk_slice(chunk_index)]
        default_bin = uint8(address.default_bin)
        for start in range(0, len(bins), 64):
            mask, block = 0, bins[start : start + 64]
            if len(block) == 64:
                is_default = load_vector(block, 0, 64) == broadcast_scalar(64, default_bin)
                mask = ~convert_to_bitmask(is_default)
            else:
                for i in range(len(block)):
                    mask |= to_int(hide_from_optimizer(block[i]) != default_bin) << i
            while mask:
                row, mask = uint64(start + trailing_zeros(mask)), mask & mask - 1
                if len(entries):
                    entry = uint64(row_cursors[row])
                    entries[entry] = _get_accumulator_bin(address, to_int(bins[row]))
                row_cursors[row] += 1


def _list_entries_from_sparse(
    X_binned: SparseBins,
    chunk_index: int,
    addresses: Records,
    cursors: HostArray,
    entries: HostArray,
) -> None:
    start = chunk_index * CHUNK_ROWS
    for row in range(start, min(start + CHUNK_ROWS, cursors.shape[1])):
        for i in range(uint64(X_binned.starts[row]), uint64(X_binned.starts[row + 1])):
            address = addresses[uint64(X_binned.features[i])]
            bin_index = to_int(X_binned.bin_indices[i])
            if bin_index != address.default_bin:
                entry = cursors[uint64(address.group), uint64(row)]
                cursors[uint64(address.group), uint64(row)] = entry + 1
                if len(entries):
                    entries[uint64(entry)] = _get_accumulator_bin(address, bin_index)


_list_chunk_entries = dispatch_on_storage(_list_entries_from_dense, _list_entries_from_sparse)


@jit_inline
def _list_entries(
    chunk_index: int,
    thread_index: int,
    X_binned: HostBins,
    addresses: Records,
    cursors: HostArray,
    entries: HostArray,
) -> None:
    """Advance the (group, row) `cursors` by one per entry. Write `entries` unless it is empty."""
    _list_chunk_entries(X_binned, chunk_index, addresses, cursors, entries)
