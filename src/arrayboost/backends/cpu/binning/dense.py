"""Converting a dense block of feature values to bin indices."""

from numba import uint8, uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.simd.intrinsics import (
    allocate_on_stack,
    hide_from_optimizer,
    prefetch_element,
)
from arrayboost.backends.cpu.simd.lookups import load_strided, search_bins
from arrayboost.backends.cpu.simd.vectors import load_vector, store_vector
from arrayboost.backends.records import THRESHOLDS_PER_FEATURE

ROWS_PER_ITEM = 256
_ROWS_PER_VECTOR = 64


@jit_inline
def bin_values(
    work_index: int,
    thread_index: int,
    block: HostArray,
    features: HostArray,
    search_trees: HostArray,
    X_binned: HostArray,
    start: int,
) -> None:
    """Write the bins of `block[:, features[j]]` to `X_binned[j, start:]`, for one range of rows.

    `block` is (row, column) floats with any strides. `search_trees` is (feature, 256), in the same
    dtype and in the layout of `simd.lookups`. `X_binned` is (feature, row) uint8.

    A vector of 64 rows is searched at once, in registers. All features are binned before the next
    64 rows, so each cache line of row-major input is read from memory once. A last, partial vector
    goes through stack buffers.
    """
    tail_values = allocate_on_stack(block.dtype, _ROWS_PER_VECTOR)
    tail_bins = allocate_on_stack(uint8, _ROWS_PER_VECTOR)
    for i in range(_ROWS_PER_VECTOR):
        tail_values[i] = 0
    row_stride, line_length = block.strides[0] // block.itemsize, 64 // block.itemsize
    # In column-major input each feature prefetches its next rows. In row-major input the features
    # divide the cache lines of the next rows among themselves.
    n_columns = len(features) if row_stride == 1 else block.shape[1]
    n_lines = _ROWS_PER_VECTOR * n_columns // (line_length * len(features)) + 1
    column_stride = block.strides[1] // block.itemsize
    for row in range(
        work_index * ROWS_PER_ITEM,
        min((work_index + 1) * ROWS_PER_ITEM, len(block)),
        _ROWS_PER_VECTOR,
    ):
        next_rows = (row + _ROWS_PER_VECTOR) * row_stride
        for j in range(len(features)):
            column = block[row : row + _ROWS_PER_VECTOR, features[j]]
            is_full_vector = len(column) == _ROWS_PER_VECTOR
            if is_full_vector:
                # The hardware prefetcher cannot follow this many interleaved columns.
                offset = (
                    features[j] * column_stride if row_stride == 1 else j * n_lines * line_length
                )
                for line in range(n_lines):
                    prefetch_element(
                        block, next_rows + offset + hide_from_optimizer(line) * line_length
                    )
                values = load_strided(column, _ROWS_PER_VECTOR)
            else:
                for i in range(len(column)):
                    tail_values[uint64(hide_from_optimizer(i))] = column[i]
                values = load_vector(tail_values, 0, _ROWS_PER_VECTOR)
            bin_indices = search_bins(search_trees, j * THRESHOLDS_PER_FEATURE, values)
            if is_full_vector:
                store_vector(X_binned, j * X_binned.shape[1] + start + row, bin_indices)
            else:
                store_vector(tail_bins, 0, bin_indices)
                for i in range(len(column)):
                    X_binned[j, uint64(hide_from_optimizer(start + row + i))] = tail_bins[i]
