"""Conversion of feature values to bin indices, and of those to the layout for histograms."""

from cupyx import jit

from arrayboost.backends.common.primitives import Value
from arrayboost.backends.cuda.kernel_params import BinningShape
from arrayboost.backends.cuda.kernels.dialect import (
    Int32Ptr,
    Int64Ptr,
    UInt8Ptr,
    UInt32Ptr,
    ballot_sync,
    int32,
    int64,
    is_null,
    uint32,
)
from arrayboost.backends.cuda.kernels.float_bits import (
    INFINITY_BITS_32,
    INFINITY_BITS_64,
    MAGNITUDE_MASK_32,
    MAGNITUDE_MASK_64,
    to_sort_key,
)
from arrayboost.backends.cuda.kernels.threads import (
    FULL_MASK,
    get_block_index,
    get_global_thread_index,
    get_lane_index,
    get_thread_index,
)
from arrayboost.backends.cuda.launch_config import BINNING_FEATURES_PER_THREAD, THREADS_PER_BLOCK
from arrayboost.backends.records import THRESHOLDS_PER_FEATURE, HistogramLayout


def bin_values_float32(
    shape: BinningShape,
    X_bits: Int32Ptr,
    column_indices: Int64Ptr,
    thresholds: Int32Ptr,
    X_binned: UInt8Ptr,
) -> None:
    _bin_values(
        shape, X_bits, column_indices, thresholds, X_binned, MAGNITUDE_MASK_32, INFINITY_BITS_32
    )


def bin_values_float64(
    shape: BinningShape,
    X_bits: Int64Ptr,
    column_indices: Int64Ptr,
    thresholds: Int64Ptr,
    X_binned: UInt8Ptr,
) -> None:
    _bin_values(
        shape, X_bits, column_indices, thresholds, X_binned, MAGNITUDE_MASK_64, INFINITY_BITS_64
    )


def _bin_values(
    shape: BinningShape,
    X_bits: Value,
    column_indices: Int64Ptr,
    thresholds: Value,
    X_binned: UInt8Ptr,
    magnitude_mask: int,
    infinity_bits: int,
) -> None:
    """Write each value's bin: 0 for NaN, otherwise 1 + the number of thresholds below it.

    `X_bits` is (row, column), `thresholds` is (feature, THRESHOLDS_PER_FEATURE), sorted and padded
    with infinity, and `X_binned` is (feature, row). Floats are passed and compared as integers; see
    `float_bits`.

    A thread bins a few features of one row, so the lanes of a warp search the same thresholds and
    write adjacent bytes. The binary search has a fixed length and no branches.
    """
    n_groups = (shape.n_features + BINNING_FEATURES_PER_THREAD - 1) // BINNING_FEATURES_PER_THREAD
    first_feature = get_block_index() % n_groups * BINNING_FEATURES_PER_THREAD
    row = get_block_index() // n_groups * THREADS_PER_BLOCK + get_thread_index()
    if row >= shape.n_input_rows:
        return
    for feature in range(
        first_feature, min(first_feature + BINNING_FEATURES_PER_THREAD, shape.n_features)
    ):
        bits = X_bits[row * shape.row_stride + column_indices[feature] * shape.column_stride]
        feature_thresholds = thresholds + feature * THRESHOLDS_PER_FEATURE
        n_below = 0
        for step in jit.range(8, unroll=True):
            stride = (THRESHOLDS_PER_FEATURE // 2) >> step
            threshold = to_sort_key(feature_thresholds[n_below + stride - 1], magnitude_mask)
            n_below += stride if threshold < to_sort_key(bits, magnitude_mask) else 0
        X_binned[feature * shape.n_rows + shape.first_row + row] = (
            n_below + 1 if (bits & magnitude_mask) <= infinity_bits else 0
        )


def find_features_with_bins(
    n_rows: int,
    n_parts: int,
    bit_mask: int,
    masked_value: int,
    X_binned: UInt8Ptr,
    counts: Int32Ptr,
) -> None:
    """Make `counts[feature]` positive if any of its bins has `bin & bit_mask == masked_value`.

    The grid is (feature, part of the rows).
    """
    feature = get_block_index() // n_parts
    first_row = get_block_index() % n_parts * THREADS_PER_BLOCK + get_thread_index()
    is_found = False
    for row in range(first_row, n_rows, n_parts * THREADS_PER_BLOCK):
        is_found |= (X_binned[feature * n_rows + row] & int32(bit_mask)) == int32(masked_value)
    if ballot_sync(FULL_MASK, is_found) != 0 and get_lane_index() == 0:
        jit.atomic_add(counts, feature, 1)


def pack_feature_blocks(
    layout: HistogramLayout,
    X_binned: UInt8Ptr,
    block_features: Int32Ptr,
    log2_row_words: int,
    packed_bins: UInt32Ptr,
) -> None:
    """Copy the (feature, row) bins to `packed_bins`: (feature block, row, 2**log2_row_words).

    A word holds the bins of four adjacent features, and padding is 0. A row of a feature block
    lies within one 32-byte memory sector, so `build_histograms` gathers it in one transaction.
    Unless `block_features` is null, only the features that it lists are copied.
    """
    index = get_global_thread_index()
    word_index = index & ((1 << log2_row_words) - 1)
    feature_block = (index >> log2_row_words) // layout.n_rows
    row = (index >> log2_row_words) - feature_block * layout.n_rows
    if feature_block >= layout.n_feature_blocks:
        return
    word = uint32(0)
    for byte in jit.range(4, unroll=True):
        feature = feature_block * layout.feature_block_width + 4 * word_index + byte
        is_in_block = 4 * word_index < layout.feature_block_width
        if is_in_block and not is_null(block_features):
            feature = int64(block_features[feature])
        if is_in_block and feature < layout.n_features:
            word |= uint32(X_binned[feature * layout.n_rows + row]) << (8 * byte)
    packed_bins[index] = word
