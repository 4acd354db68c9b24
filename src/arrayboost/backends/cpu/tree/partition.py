"""Row partitioning: moving each split node's rows into contiguous ranges for its children.

The package docstring defines `row_indices`, shards and `node_ranges`. A work item is one shard.
The order of rows within a node is not preserved, which exact integer sums make harmless.
"""

from typing import NamedTuple

from numba import uint8, uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.node_format import (
    CATEGORICAL_SPLIT,
    get_bin_threshold,
    get_feature,
    get_left_child,
    get_missing_go_right,
    goes_left,
    is_in_bitset,
)
from arrayboost.backends.common.primitives import to_int
from arrayboost.backends.cpu.binning.sparse import CscEntries
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.growth_state import TreeState
from arrayboost.backends.cpu.histogram.bin_storage import dispatch_on_storage, get_bin
from arrayboost.backends.cpu.objectives.row_weights import load_weight
from arrayboost.backends.cpu.records import Records
from arrayboost.backends.cpu.simd.intrinsics import allocate_on_stack, hide_from_optimizer
from arrayboost.backends.cpu.simd.lookups import lookup_bitset
from arrayboost.backends.cpu.simd.vectors import (
    broadcast_scalar,
    convert_to_bitmask,
    count_set_bits,
    has_compress_instruction,
    load_vector,
    store_compressed,
)
from arrayboost.backends.records import SparseBins

_ROWS_PER_BLOCK = 512
# Costs, relative to scattering one entry into a dense column.
_BINARY_SEARCH_COST, _BYTES_FILLED_PER_ENTRY = 32, 64

type _ColumnReference = tuple[HostArray, int]
"""A 2D array and an index into it, since a kernel cannot return a view."""


class SparsePartitionBins(NamedTuple):
    """Sparse bins in both orientations, which stand in for `X_binned` in this module."""

    by_row: SparseBins
    by_column: CscEntries
    scratch: HostArray
    """(thread, row) uint8, for one densified column."""


@jit_inline
def list_root_rows(
    shard: int,
    thread_index: int,
    n_rows: int,
    frequency_weights: HostArray | None,
    row_indices: HostArray,
    node_ranges: HostArray,
) -> None:
    """List the shard's rows whose frequency weight is positive."""
    n_shards = node_ranges.shape[1]
    start, stop = n_rows * shard // n_shards, n_rows * (shard + 1) // n_shards
    rows = row_indices[start:stop]
    # This loop vectorizes, and is enough if every row is sampled.
    n_sampled = 0
    for i in range(len(rows)):
        rows[i] = start + i
        n_sampled += to_int(load_weight(frequency_weights, start + i) > 0)
    if n_sampled < len(rows):
        target = uint64(0)
        for i in range(len(rows)):
            rows[target] = start + i
            target += uint64(load_weight(frequency_weights, start + i) > 0)
    node_ranges[0, shard, 0], node_ranges[0, shard, 1] = start, start + n_sampled


@jit_inline
def partition_shard(
    shard: int,
    _a: int,
    _b: int,
    thread_index: int,
    steps: Records,
    tree: TreeState,
    X_binned: HostArray | SparsePartitionBins,
    row_indices: HostArray,
) -> None:
    """Fill the row ranges of the step's nodes from those of their parents."""
    step, ranges = steps[0], tree.node_ranges
    source, target = row_indices[1 - step.depth % 2], row_indices[step.depth % 2]
    for left in range(step.start, step.stop, 2):
        parent = tree.node_info[left].parent
        start, stop = ranges[parent, shard, 0], ranges[parent, shard, 1]
        split, bitset, rows = tree.nodes[parent], tree.bitsets[4 * parent :], source[start:stop]
        columns, index = _get_column(X_binned, get_feature(split), rows, thread_index)
        middle = start + _partition_rows(columns[index], split, bitset, rows, target[start:stop])
        ranges[left, shard, 0], ranges[left, shard, 1] = start, middle
        ranges[left + 1, shard, 0], ranges[left + 1, shard, 1] = middle, stop


@jit_inline
def _partition_rows(
    column: HostArray, split: int, bitset: HostArray, rows: HostArray, target: HostArray
) -> int:
    """Write left rows from the start of `target` and right rows from its end. Count the left ones.

    With AVX-512, all but a remainder are moved 16 at a time. The scalar loop writes each row to
    both ends and advances only one, which avoids an unpredictable branch.
    """
    n_vectorized, last = len(rows) // 64 * 64 * has_compress_instruction(), len(rows) - 1
    n_left = _partition_vectorized(column, split, bitset, rows[:n_vectorized], target)
    for i in range(uint64(n_vectorized), uint64(len(rows))):
        row = rows[i]
        is_left = _is_left(split, bitset, to_int(column[row]))
        target[uint64(n_left)] = target[uint64(last + n_left) - i] = row
        n_left += is_left
    return n_left


@jit_inline
def _partition_vectorized(
    column: HostArray, split: int, bitset: HostArray, rows: HostArray, target: HostArray
) -> int:
    """Gather a block's bins with scalar loads, then test 64 and compress-store 16 at a time."""
    gathered, left, right = allocate_on_stack(uint8, _ROWS_PER_BLOCK), 0, len(target)
    min_bin = broadcast_scalar(64, uint8(get_missing_go_right(split)))
    max_bin = broadcast_scalar(64, uint8(get_bin_threshold(split)))
    for block_start in range(0, len(rows), _ROWS_PER_BLOCK):
        block = rows[block_start : block_start + _ROWS_PER_BLOCK]
        for start in range(0, len(block), 8):
            for i in range(8):
                index = uint64(start + i)
                gathered[index] = hide_from_optimizer(to_int(column[block[index]]))
        for start in range(0, len(block), 64):
            bins = load_vector(gathered, start, 64)
            if get_bin_threshold(split) == CATEGORICAL_SPLIT:
                bits = lookup_bitset(bitset, 0, bins)
                left_mask = convert_to_bitmask(bits >= broadcast_scalar(64, uint8(1)))
            else:
                left_mask = convert_to_bitmask(goes_left(bins, min_bin, max_bin))
            for i in range(0, 64, 16):
                vector, mask = load_vector(block, start + i, 16), left_mask >> i & 0xFFFF
                store_compressed(target, left, vector, mask)
                left, right = left + count_set_bits(mask), right - 16 + count_set_bits(mask)
                store_compressed(target, right, vector, ~mask)
    return left


def _get_dense_column(
    X_binned: HostArray, feature: int, rows: HostArray, thread_index: int
) -> _ColumnReference:
    return X_binned, feature


def _densify_column(
    bins: SparsePartitionBins, feature: int, rows: HostArray, thread_index: int
) -> _ColumnReference:
    """Fill the thread's scratch for at least `rows`: by binary search if they are few."""
    column, entries = bins.scratch[thread_index], bins.by_column
    start, stop = entries.starts[feature], entries.starts[feature + 1]
    if len(rows) * _BINARY_SEARCH_COST < stop - start + len(column) // _BYTES_FILLED_PER_ENTRY:
        for row in rows:
            column[row] = get_bin(bins.by_row, feature, row)
        return bins.scratch, thread_index
    default_bin = bins.by_row.default_bins[feature]
    for i in range(len(column)):
        column[i] = default_bin
    for entry in range(uint64(start), uint64(stop)):
        column[entries.rows[entry]] = entries.values[entry]
    return bins.scratch, thread_index


_get_column = dispatch_on_storage(_get_dense_column, _densify_column)


@jit_inline
def _is_left(split: int, bitset: HostArray, bin_index: int) -> int:
    """The kind of split is loop-invariant, so the compiler makes a loop for each kind."""
    if get_bin_threshold(split) == CATEGORICAL_SPLIT:
        return is_in_bitset(bin_index, bitset[uint64(bin_index) >> uint64(6)])
    # If missing values go right, bin 0 wraps around in the unsigned comparison.
    min_bin = get_missing_go_right(split)
    return to_int(uint64(bin_index - min_bin) < uint64(get_bin_threshold(split) + 1 - min_bin))


@jit_inline
def assign_leaves_from_ranges(
    shard: int,
    _a: int,
    _b: int,
    thread_index: int,
    steps: Records,
    tree: TreeState,
    X_binned: HostArray | SparsePartitionBins,
    row_indices: HostArray,
    leaves: HostArray,
) -> None:
    """Write each sampled row's leaf, as a level-order index, after fused growth.

    The deepest node with a row range is either a leaf, or a parent of two leaves.
    """
    node_info, ranges = tree.node_info, tree.node_ranges
    for node in range(steps[0].stop):
        split, info, bitset = tree.nodes[node], node_info[node], tree.bitsets[4 * node :]
        if not info.has_rows or (split and node_info[get_left_child(split)].has_rows):
            continue
        rows = row_indices[info.depth % 2, ranges[node, shard, 0] : ranges[node, shard, 1]]
        right_leaf = node_info[get_left_child(split) + 1 if split else node].level_order_index
        tested_rows = rows if split else rows[:0]
        columns, index = _get_column(X_binned, get_feature(split), tested_rows, thread_index)
        column = columns[index]
        for i in range(len(rows)):
            row = rows[i]
            is_left = _is_left(split, bitset, to_int(column[row])) if split else 0
            leaves[row] = right_leaf - is_left


@jit_inline
def assign_leaves_by_partition(
    shard: int,
    thread_index: int,
    nodes: HostArray,
    bitsets: HostArray,
    bins: SparsePartitionBins,
    row_indices: HostArray,
    range_scratch: HostArray,
    leaves: HostArray,
) -> None:
    """Write the leaf of every row, sampled or not, by partitioning from the root again.

    `range_scratch` is (shard, node, 3): a start, a stop, and which of the `row_indices` to read.
    """
    ranges, n_shards = range_scratch[shard], len(range_scratch)
    start, stop = len(leaves) * shard // n_shards, len(leaves) * (shard + 1) // n_shards
    ranges[0, 0], ranges[0, 1], ranges[0, 2] = start, stop, 0
    for i in range(start, stop):
        row_indices[0, i] = i
    for node in range(len(nodes)):
        split, start, stop, parity = nodes[node], ranges[node, 0], ranges[node, 1], ranges[node, 2]
        rows, target = row_indices[parity, start:stop], row_indices[1 - parity, start:stop]
        if not split:
            for row in rows:
                leaves[row] = node
            continue
        columns, index = _get_column(bins, get_feature(split), rows, thread_index)
        middle = start + _partition_rows(columns[index], split, bitsets[4 * node :], rows, target)
        left = get_left_child(split)
        ranges[left, 0], ranges[left, 1], ranges[left, 2] = start, middle, 1 - parity
        ranges[left + 1, 0], ranges[left + 1, 1], ranges[left + 1, 2] = middle, stop, 1 - parity
