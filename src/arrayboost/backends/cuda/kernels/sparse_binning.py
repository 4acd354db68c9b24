"""Dense bins for a range of rows of a CSR matrix: first the default bins, then the entries'."""

from arrayboost.backends.cuda.kernels.dialect import (
    Float64Ptr,
    Int32Ptr,
    Int64Ptr,
    UInt8Ptr,
    int64,
)
from arrayboost.backends.cuda.kernels.threads import (
    get_global_thread_count,
    get_global_thread_index,
    get_lane_index,
)
from arrayboost.backends.cuda.launch_config import WARP_SIZE


def fill_default_bins(
    n_features: int,
    n_block_rows: int,
    n_rows: int,
    first_row: int,
    default_bins: UInt8Ptr,
    X_binned: UInt8Ptr,
) -> None:
    """Threads stride over (feature, row in the block), with no division inside the loop."""
    feature = get_global_thread_index() // n_block_rows
    row = get_global_thread_index() % n_block_rows
    feature_step = get_global_thread_count() // n_block_rows
    row_step = get_global_thread_count() % n_block_rows
    while feature < n_features:
        X_binned[feature * n_rows + first_row + row] = default_bins[feature]
        carry = int64(row + row_step >= n_block_rows)
        feature += feature_step + carry
        row += row_step - carry * n_block_rows


def bin_stored_entries(
    n_block_rows: int,
    n_rows: int,
    first_row: int,
    row_starts: Int64Ptr,
    column_indices: Int32Ptr,
    values: Float64Ptr,
    positions: Int32Ptr,
    threshold_starts: Int64Ptr,
    thresholds: Float64Ptr,
    X_binned: UInt8Ptr,
) -> None:
    """A warp bins one row's entries. See `SparseBinTables` for the arrays that follow `values`."""
    row = get_global_thread_index() // WARP_SIZE
    if row >= n_block_rows:
        return
    for entry in range(row_starts[row] + get_lane_index(), row_starts[row + 1], WARP_SIZE):
        column = column_indices[entry]
        if positions[column] >= 0:
            value = values[entry]
            low = threshold_starts[column]
            high = threshold_starts[column + 1]
            while low < high:
                middle = (low + high) >> 1
                if thresholds[middle] < value:
                    low = middle + 1
                else:
                    high = middle
            X_binned[positions[column] * n_rows + first_row + row] = (
                low - threshold_starts[column] + 1 if value == value else 0
            )
