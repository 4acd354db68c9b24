"""The histogram kernels: rows into a thread's accumulator, and from there into prefix sums.

The package docstring defines the arrays. The public kernels are entries of a `KernelTable`: the
first three arguments vary from call to call, and those after `thread_index` are bound once.

One instruction adds all the statistics of a stat block to a bin. Statistics that are quantized to
15 bits are int16 and their accumulator is int32, so a hessian and a gradient are added as a single
64-bit integer and twice as many bins fit in the cache. The caller must then flush the accumulator
at least every `MAX_ACCUMULATED_ROWS` rows. `python -m benchmarks.floor` compares the time of these
additions with the hardware's limit.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from numba import int16, int64, uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.primitives import to_int
from arrayboost.backends.cpu.decorators import jit_inline, jit_specialization
from arrayboost.backends.cpu.histogram.constants import (
    BINS_PER_VECTOR,
    COLUMN_STRIDE,
    ENTRY_UNROLL,
    PREFETCH_DISTANCE,
    TOTAL_BIN,
)
from arrayboost.backends.cpu.histogram.feature_groups import (
    DenseGroups,
    FeatureGroups,
    count_segment_bins,
)
from arrayboost.backends.cpu.histogram.row_major import SparseGroups
from arrayboost.backends.cpu.records import Records
from arrayboost.backends.cpu.simd.intrinsics import prefetch_element
from arrayboost.backends.cpu.simd.vectors import (
    accumulate_bin,
    accumulate_feature_bins,
    accumulate_vector,
    broadcast_scalar,
    broadcast_tail,
    compute_vector_prefix_sums,
    count_nonzero_lanes,
    extract_strided,
    load_vector,
    store_vector,
)
from arrayboost.backends.records import HistogramLayout

_COLUMNS_PER_PASS = 16
"""The accumulator bins of this many byte columns just fit in the L1 cache."""
_ROWS_PER_BLOCK = 512
"""Few enough that a block's rows are still cached for the passes over the remaining columns."""


class HistogramKernels(NamedTuple):
    accumulate_dense_rows: Callable[..., None]
    unpack_features: Callable[..., None]
    accumulate_sparse_rows: Callable[..., None]
    restore_default_bins: Callable[..., None]
    broadcast_totals: Callable[..., None]
    flush_feature: Callable[..., None]
    flush_block_segment: Callable[..., None]


@cache
def make_histogram_kernels(stat_width: int) -> HistogramKernels:
    """Specialize the kernels, since a vector's length must be a compile-time constant."""
    vector_length = BINS_PER_VECTOR * stat_width

    @jit_specialization(stat_width)
    def accumulate_dense_rows(
        group: int,
        start: int,
        stop: int,
        thread_index: int,
        dense: DenseGroups,
        row_indices: HostArray,
        quantized_gradients: HostArray,
        accumulators: HostArray,
    ) -> None:
        """Add the rows `row_indices[start:stop]` to the thread's accumulator for a dense group.

        A row whose byte in column c is b is added to accumulator bin c * COLUMN_STRIDE + b. Its
        statistics are loaded once for up to 16 columns, and its bytes are contiguous. Below the
        root a node's rows are scattered in memory, so both are prefetched.
        """
        bins, n_columns, row_stride = dense.bins[group], dense.n_columns[group], dense.bins.shape[2]
        n_passes = max((n_columns + _COLUMNS_PER_PASS - 1) // _COLUMNS_PER_PASS, 1)
        pass_width = max((n_columns + n_passes - 1) // n_passes, 1)
        for stat_block in range(len(quantized_gradients)):
            stats = quantized_gradients[stat_block]
            accumulator = accumulators[thread_index, stat_block]
            for block_start in range(start, stop, _ROWS_PER_BLOCK):
                for column in range(0, n_columns, pass_width):
                    count = min(n_columns - column, pass_width)
                    offset = column * COLUMN_STRIDE * stat_width
                    block_stop = min(block_start + _ROWS_PER_BLOCK, stop)
                    for i in range(uint64(block_start), uint64(block_stop)):
                        future_row = int64(row_indices[i + uint64(PREFETCH_DISTANCE)])
                        row = int64(row_indices[i])
                        # All 16 bytes are loaded, and they may span two cache lines.
                        future_byte = future_row * row_stride + column
                        prefetch_element(bins, future_byte)
                        prefetch_element(bins, future_byte + _COLUMNS_PER_PASS - 1)
                        prefetch_element(stats, future_row * stat_width)
                        values = load_vector(stats, row * stat_width, stat_width)
                        # With many classes, most of a row's stat blocks are zero.
                        if stat_width == 2 or count_nonzero_lanes(values):
                            first_byte = row * row_stride + column
                            accumulate_feature_bins(
                                accumulator, offset, values, COLUMN_STRIDE, bins, first_byte, count
                            )

    @jit_specialization(stat_width)
    def unpack_features(
        group: int, _a: int, _b: int, thread_index: int, dense: DenseGroups, accumulators: HostArray
    ) -> None:
        """Marginalize each joint histogram of packed features into one histogram per feature.

        The cost depends on the bin count only, whereas packing saves additions for every row.
        """
        moves = dense.unpack_moves[dense.move_offsets[group] : dense.move_offsets[group + 1]]
        for stat_block in range(accumulators.shape[1]):
            accumulator = accumulators[thread_index, stat_block]
            for k in range(len(moves)):
                source = moves[k, 0] * stat_width
                sums = load_vector(accumulator, source, stat_width)
                store_vector(accumulator, source, broadcast_scalar(stat_width, int16(0)))
                accumulate_bin(accumulator, moves[k, 1] * stat_width, sums)
                accumulate_bin(accumulator, moves[k, 2] * stat_width, sums)

    @jit_specialization(stat_width)
    def accumulate_sparse_rows(
        sparse_group: int,
        start: int,
        stop: int,
        thread_index: int,
        sparse: SparseGroups,
        row_indices: HostArray,
        quantized_gradients: HostArray,
        accumulators: HostArray,
    ) -> None:
        """Add the rows `row_indices[start:stop]` to the thread's accumulator for a sparse group.

        `sparse_group` counts from the first sparse group. An entry is already an accumulator bin.
        Padding lets the loop over a row's entries unroll, and makes its length more predictable.
        """
        entries = sparse.entries
        row_offsets = sparse.row_offsets[sparse_group * sparse.n_rows :]
        for stat_block in range(len(quantized_gradients)):
            stats = quantized_gradients[stat_block]
            accumulator = accumulators[thread_index, stat_block]
            for i in range(uint64(start), uint64(stop)):
                future_row = row_indices[i + uint64(PREFETCH_DISTANCE)]
                row = uint64(row_indices[i])
                prefetch_element(row_offsets, future_row)
                prefetch_element(stats, future_row * stat_width)
                # At half the distance, the row's offset has arrived and can locate its entries.
                nearer_row = row_indices[i + uint64(PREFETCH_DISTANCE // 2)]
                prefetch_element(entries, row_offsets[nearer_row])
                values = load_vector(stats, row * uint64(stat_width), stat_width)
                accumulate_bin(accumulator, TOTAL_BIN * stat_width, values)
                entry, end = uint64(row_offsets[row]), uint64(row_offsets[row + uint64(1)])
                while entry < end:
                    for k in range(ENTRY_UNROLL):
                        accumulate_bin(accumulator, entries[entry + uint64(k)] * stat_width, values)
                    entry += uint64(ENTRY_UNROLL)

    @jit_specialization(stat_width)
    def restore_default_bins(
        group: int,
        _a: int,
        _b: int,
        thread_index: int,
        groups: FeatureGroups,
        default_bins: HostArray,
        accumulators: HostArray,
    ) -> None:
        """Set each feature's default bin to the total minus its other bins, and zero the header.

        This completes a sparse group whose segments are single features.
        """
        for stat_block in range(accumulators.shape[1]):
            accumulator = accumulators[thread_index, stat_block]
            for feature in groups.segments[groups.starts[group] : groups.starts[group + 1]]:
                offset = groups.accumulator_offsets[feature]
                remainder = load_vector(accumulator, TOTAL_BIN * stat_width, stat_width)
                for i in range(count_segment_bins(groups, feature)):
                    sums = load_vector(accumulator, (offset + i) * stat_width, stat_width)
                    remainder = remainder - sums
                accumulate_vector(
                    accumulator, (offset + default_bins[feature]) * stat_width, remainder
                )
            store_vector(accumulator, 0, broadcast_scalar(vector_length, int16(0)))

    @jit_specialization(stat_width)
    def broadcast_totals(
        group: int,
        _a: int,
        _b: int,
        thread_index: int,
        groups: FeatureGroups,
        accumulators: HostArray,
    ) -> None:
        """Move the group's header, which holds `TOTAL_BIN`, to the start of each segment.

        This completes a sparse group of block segments, which do not store default bins.
        """
        for stat_block in range(accumulators.shape[1]):
            accumulator = accumulators[thread_index, stat_block]
            for segment in groups.segments[groups.starts[group] : groups.starts[group + 1]]:
                index = groups.accumulator_offsets[segment] * stat_width
                store_vector(accumulator, index, load_vector(accumulator, 0, vector_length))
            store_vector(accumulator, 0, broadcast_scalar(vector_length, int16(0)))

    @jit_specialization(stat_width)
    def store_deinterleaved(
        sums: HostArray, histograms: HostArray, index: int, n_bins: int, n_stats: int, add: int
    ) -> None:
        """Write a (bin, statistic) vector to `histograms`, whose statistics are `n_bins` apart."""
        for stat in range(stat_width):
            if stat_width == 2 or stat < n_stats:
                target = index + stat * n_bins
                if add:
                    accumulate_vector(histograms, target, extract_strided(sums, stat, stat_width))
                else:
                    store_vector(histograms, target, extract_strided(sums, stat, stat_width))

    @jit_specialization(stat_width)
    def flush_feature(
        feature: int,
        destination: int,
        add: int,
        thread_index: int,
        groups: FeatureGroups,
        n_stats: int,
        accumulators: HostArray,
        histograms: HostArray,
    ) -> None:
        """Write a feature's prefix sums to `histograms[destination:]`, as (statistic, bin) int64.

        If `add` is nonzero they are added to the sums of earlier rows that are already there. The
        same pass zeroes the feature's accumulator bins. Prefix sums within a vector do not depend
        on `carry`, so consecutive vectors overlap in the processor's pipeline.
        """
        source, n_bins = groups.accumulator_offsets[feature], count_segment_bins(groups, feature)
        for stat_block in range(accumulators.shape[1]):
            accumulator = accumulators[thread_index, stat_block]
            target = destination + stat_block * stat_width * n_bins
            n_remaining_stats = n_stats - stat_block * stat_width
            carry = load_vector(accumulator, 0, vector_length)
            carry = carry - carry  # Zeros of the accumulator's type.
            for i in range(0, n_bins, BINS_PER_VECTOR):
                index = (source + i) * stat_width
                bin_sums = load_vector(accumulator, index, vector_length)
                partial = compute_vector_prefix_sums(bin_sums, stat_width)
                sums, carry = carry + partial, carry + broadcast_tail(partial, stat_width)
                store_vector(accumulator, index, broadcast_scalar(vector_length, int16(0)))
                store_deinterleaved(sums, histograms, target + i, n_bins, n_remaining_stats, add)

    @jit_specialization(stat_width)
    def flush_block_segment(
        segment: int,
        destination: int,
        add: int,
        thread_index: int,
        accumulator_offsets: HostArray,
        block_segments: Records,
        n_stats: int,
        accumulators: HostArray,
        histograms: HostArray,
    ) -> None:
        """As `flush_feature`, for a block segment.

        A vector holds one bin of each of eight features, so prefix sums are plain vector additions.
        They restart after the header and after each block.
        """
        source = accumulator_offsets[segment]
        shape = block_segments[segment - len(accumulator_offsets) + len(block_segments)]
        n_bins, height = shape.n_bins, shape.height
        for stat_block in range(accumulators.shape[1]):
            accumulator = accumulators[thread_index, stat_block]
            target = destination + stat_block * stat_width * n_bins
            n_remaining_stats = n_stats - stat_block * stat_width
            # `broadcast_totals` has zeroed the group's header.
            sums, n_until_restart = load_vector(accumulator, 0, vector_length), 1
            for i in range(0, n_bins, BINS_PER_VECTOR):
                index = (source + i) * stat_width
                sums = sums + load_vector(accumulator, index, vector_length)
                store_vector(accumulator, index, broadcast_scalar(vector_length, int16(0)))
                store_deinterleaved(sums, histograms, target + i, n_bins, n_remaining_stats, add)
                n_until_restart -= 1
                if not n_until_restart:
                    sums, n_until_restart = sums - sums, height

    return HistogramKernels(
        accumulate_dense_rows,
        unpack_features,
        accumulate_sparse_rows,
        restore_default_bins,
        broadcast_totals,
        flush_feature,
        flush_block_segment,
    )


@jit_inline
def get_quantized_stat(
    quantized_gradients: HostArray, row: int, stat: int, layout: HistogramLayout
) -> int:
    """Read one statistic of one row, for kernels that are not specialized on `stat_width`."""
    log2_width = 1 if layout.n_stats == 2 else 2
    lane = stat & ((1 << log2_width) - 1)
    return to_int(quantized_gradients[stat >> log2_width, (to_int(row) << log2_width) + lane])
