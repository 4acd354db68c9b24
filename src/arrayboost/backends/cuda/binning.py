"""The launches that convert dense or sparse values to bin indices, and that scan those."""

from arrayboost.arrays import Array, ArrayDevice, HostArray, to_host
from arrayboost.backends.cuda import launch_config
from arrayboost.backends.cuda.kernel_params import BinningShape
from arrayboost.backends.cuda.launch_config import THREADS_PER_BLOCK, WARP_SIZE, count_blocks
from arrayboost.backends.cuda.launcher import Launcher
from arrayboost.backends.sparse_binning import SparseBinTables

_SCANNED_BINS_PER_THREAD = 64


def flatten_to_bits(block: Array) -> tuple[Array, int, int]:
    """Return a 2-D float array as 1-D integers, with its row and column strides in elements.

    It is copied only if it is contiguous in neither order.
    """
    (n_rows, n_columns), int_dtype = block.shape, f"i{block.dtype.itemsize}"
    if block.flags.f_contiguous:
        return block.T.ravel().view(int_dtype), 1, n_rows
    return block.ravel().view(int_dtype), n_columns, 1


def bin_values(
    launch: Launcher,
    block: Array,
    features: Array,
    bin_thresholds: Array,
    X_binned: Array,
    first_row: int,
) -> None:
    bits, row_stride, column_stride = flatten_to_bits(block)
    n_features, n_rows = X_binned.shape
    shape = BinningShape(len(block), row_stride, column_stride, n_features, n_rows, first_row)
    n_feature_groups = count_blocks(n_features, launch_config.BINNING_FEATURES_PER_THREAD)
    arrays = bits, features, bin_thresholds.view(bits.dtype), X_binned
    launch(f"bin_values_{block.dtype}", count_blocks(len(block)) * n_feature_groups, shape, *arrays)


def bin_sparse_rows(
    launch: Launcher,
    entries: tuple[Array, Array, Array],
    tables: SparseBinTables,
    X_binned: Array,
    first_row: int,
) -> None:
    n_block_rows, (n_features, n_rows) = len(entries[0]) - 1, X_binned.shape
    sizes = n_block_rows, n_rows, first_row
    n_blocks = launch.count_grid_stride_blocks(n_features * n_block_rows)
    launch("fill_default_bins", n_blocks, n_features, *sizes, tables.default_bins, X_binned)
    arrays = *entries, tables.positions, tables.threshold_starts, tables.thresholds, X_binned
    launch("bin_stored_entries", count_blocks(n_block_rows * WARP_SIZE), *sizes, *arrays)


def find_features_with_bins(
    launch: Launcher, X_binned: Array, bit_mask: int, masked_value: int
) -> HostArray:
    xp, (n_features, n_rows) = ArrayDevice.from_array(X_binned).xp, X_binned.shape
    counts = xp.zeros(n_features, dtype=xp.int32)
    n_parts = count_blocks(n_rows, THREADS_PER_BLOCK * _SCANNED_BINS_PER_THREAD)
    arguments = n_rows, n_parts, bit_mask, masked_value, X_binned, counts
    launch("find_features_with_bins", n_features * n_parts, *arguments)
    return to_host(counts) > 0
