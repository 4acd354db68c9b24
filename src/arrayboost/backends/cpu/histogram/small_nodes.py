"""The histogram of one feature in a small node, without its empty bins.

A node with fewer rows than bins would spend its time on prefix sums and bounds of empty bins. This
kernel's cost follows the row count instead, and a feature that the node does not sample is free.
"""

from collections.abc import Callable
from functools import cache

from numba import int16, int64, uint8, uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.primitives import to_int
from arrayboost.backends.cpu.decorators import jit_specialization
from arrayboost.backends.cpu.histogram.constants import BINS_PER_VECTOR
from arrayboost.backends.cpu.numba_internals import trailing_zeros
from arrayboost.backends.cpu.records import Records
from arrayboost.backends.cpu.simd.intrinsics import allocate_on_stack, hide_from_optimizer
from arrayboost.backends.cpu.simd.vectors import (
    accumulate_bin,
    broadcast_scalar,
    count_set_bits,
    get_nonzero_bitmask,
    load_vector,
    store_vector,
)
from arrayboost.backends.records import N_BIN_VALUES, HistogramLayout, HostBins, SparseBins

N_KEPT_BINS = N_BIN_VALUES + BINS_PER_VECTOR
"""The index, in a thread's `kept_bins`, of the padded bin count of its latest histogram."""
_N_WORDS = N_BIN_VALUES // 64
_MAX_STATS, _MAX_CACHED_ELEMENTS = 4, 1 << 22


def supports_small_nodes(layout: HistogramLayout, X_binned: HostBins) -> bool:
    """The kernel reads one stat block, and dense columns at random, which must be in the cache."""
    is_cached = layout.n_rows * layout.n_features <= _MAX_CACHED_ELEMENTS
    return is_cached and layout.n_stats <= _MAX_STATS and not isinstance(X_binned, SparseBins)


@cache
def make_small_node_kernel(stat_width: int) -> Callable[..., None]:
    @jit_specialization(stat_width)
    def build_small_histogram(
        feature: int,
        destination: int,
        node: int,
        thread_index: int,
        steps: Records,
        node_ranges: HostArray,
        row_indices: HostArray,
        X_binned: HostArray,
        n_required_bins: HostArray,
        quantized_gradients: HostArray,
        accumulator_rows: HostArray,
        kept_bins: HostArray,
        histograms: HostArray,
    ) -> None:
        """Write (statistic, kept bin) prefix sums to `histograms[destination:]`.

        The first `n_required_bins[feature]` bins and the non-empty ones are kept, and are listed in
        `kept_bins[thread_index]`. Totals pad the sums to whole vectors. There is one stat block.
        """
        column = X_binned[feature]
        stats = quantized_gradients[0]
        rows = row_indices[steps[0].depth % 2]
        accumulator, bins = accumulator_rows[thread_index], kept_bins[thread_index]
        is_used, n_required = allocate_on_stack(uint8, N_BIN_VALUES), n_required_bins[feature]
        store_vector(is_used, 0, broadcast_scalar(N_BIN_VALUES, uint8(0)))
        for i in range(n_required):
            is_used[uint64(i)] = 1
        for shard in range(node_ranges.shape[1]):
            for i in range(
                uint64(node_ranges[node, shard, 0]), uint64(node_ranges[node, shard, 1])
            ):
                row = rows[i]
                bin_index = column[row]
                values = load_vector(stats, int64(row) * stat_width, stat_width)
                accumulate_bin(accumulator, int64(bin_index) * stat_width, values)
                is_used[bin_index] = 1

        masks, n_used = allocate_on_stack(int64, _N_WORDS), 0
        for word in range(_N_WORDS):
            masks[word] = get_nonzero_bitmask(load_vector(is_used, 64 * word, 64))
            n_used += count_set_bits(masks[word])
        n_padded = (n_used + BINS_PER_VECTOR - 1) // BINS_PER_VECTOR * BINS_PER_VECTOR
        sums, count = allocate_on_stack(int64, stat_width), 0
        for stat in range(stat_width):
            sums[stat] = 0
        for word in range(_N_WORDS):
            mask = masks[word]
            while mask:
                kept_bin, mask, nonzero_bits = 64 * word + trailing_zeros(mask), mask & mask - 1, 0
                for stat in range(stat_width):
                    value = int64(accumulator[uint64(kept_bin * stat_width + stat)])
                    sums[stat], nonzero_bits = sums[stat] + value, nonzero_bits | value
                    histograms[uint64(destination + stat * n_padded + count)] = sums[stat]
                store_vector(
                    accumulator, kept_bin * stat_width, broadcast_scalar(stat_width, int16(0))
                )
                # A bin whose rows were all quantized to 0 is empty.
                bins[uint64(count)] = kept_bin
                count += to_int((nonzero_bits != 0) | (kept_bin < n_required))
        for stat in range(stat_width):
            for i in range(count, n_padded):
                histograms[uint64(destination + stat * n_padded + i)] = hide_from_optimizer(
                    sums[stat]
                )
        bins[N_KEPT_BINS] = n_padded

    return build_small_histogram
