"""Split finding directly from a node's rows, one feature at a time, for dense input.

The cost follows the node's row count and the number of sampled features. No histogram is stored.
"""

import math
from collections.abc import Callable
from functools import cache

from numba import uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.feature_sampling import (
    get_next_feature,
    is_search_finished,
    pack_feature_tag,
)
from arrayboost.backends.common.hashing import get_permutation_start, get_permutation_stride
from arrayboost.backends.common.primitives import where
from arrayboost.backends.common.split_math import NO_SPLIT
from arrayboost.backends.common.split_search import reset_candidate
from arrayboost.backends.cpu.decorators import jit_inline, jit_specialization
from arrayboost.backends.cpu.growth_state import count_node_rows
from arrayboost.backends.cpu.simd.vectors import accumulate_vector, load_vector
from arrayboost.backends.cpu.split.compact_histograms import (
    BIN_INDICES,
    BIN_SUMS,
    PREFIX_SUMS,
    make_compaction_kernel,
    search_compacted_feature,
)
from arrayboost.backends.cpu.split.gain_bounds import can_reach_score
from arrayboost.backends.cpu.split.small_node_screening import (
    MAX_SCREENED_ROWS,
    ScreeningScratch,
    reduce_to_best_gini_split,
    score_all_features,
)
from arrayboost.backends.records import (
    FeatureSampler,
    HistogramLayout,
    SplitCandidates,
    SplitParams,
)

_MIN_BINS_FOR_BOUND = 25
_MIN_BINS_FOR_GINI_REDUCTION = 6


@jit_inline
def _can_improve_score(
    score: float, histogram: HostArray, n_bins: int, params: SplitParams
) -> bool:
    """Apply `can_reach_score` to a compact histogram of one hessian and one gradient."""
    has_missing_rows = histogram[0] != 0 or histogram[1] != 0
    if score < 0 or has_missing_rows:
        return True
    return can_reach_score(score, histogram, histogram[1:], n_bins, 2, 0, params)


@cache
def make_row_search_kernel(stat_width: int, n_stat_blocks: int) -> Callable[..., None]:
    """Specialize `search_rows`. If `n_stat_blocks` is 0, it is read at run time."""
    tag, compact_histogram = f"{stat_width}_{n_stat_blocks}", make_compaction_kernel(stat_width)

    @jit_specialization(tag)
    def accumulate_feature(
        rows: HostArray,
        bins: HostArray,
        quantized_gradients: HostArray,
        bin_sums: HostArray,
        is_occupied: HostArray,
    ) -> None:
        n_blocks = n_stat_blocks or len(quantized_gradients)
        for i in range(len(rows)):
            row = uint64(rows[i])
            bin_index = uint64(bins[row])
            is_occupied[bin_index] = 1
            for stat_block in range(n_blocks):
                values = load_vector(
                    quantized_gradients[stat_block], row * uint64(stat_width), stat_width
                )
                index = (bin_index * uint64(n_blocks) + uint64(stat_block)) * uint64(stat_width)
                accumulate_vector(bin_sums, index, values)

    @jit_specialization(tag)
    def search_rows(
        work_index: int,
        thread_index: int,
        work_shape: tuple[int, int, int, int],
        layout: HistogramLayout,
        params: SplitParams,
        sampler: FeatureSampler,
        use_screening: bool,
        feature_mask: HostArray,
        is_categorical: HostArray | None,
        monotonic_cst: HostArray | None,
        feature_blocks: HostArray,
        quantized_gradients: HostArray,
        row_indices: HostArray,
        node_ranges: HostArray,
        compaction_scratch: HostArray,
        occupancy_scratch: HostArray,
        screening_scratch: ScreeningScratch,
        scores: HostArray,
        splits: HostArray,
        bitsets: HostArray,
    ) -> None:
        """Search `nodes_per_item` nodes of a level, over every `n_parts`-th sampled feature.

        `feature_blocks` is (block, row, lane) uint8. `feature_mask` is (node, feature), or one row
        for all nodes. The scratch arguments have one row per thread. `scores`, `splits` and
        `bitsets` are the fields of `SplitCandidates`, indexed by (node, part).
        """
        level_start, n_level_nodes, nodes_per_item, n_parts = work_shape
        node_batch, part = divmod(work_index, n_parts)
        scratch, is_occupied = compaction_scratch[thread_index], occupancy_scratch[thread_index]
        bin_sums, prefix_sums = scratch[BIN_SUMS], scratch[PREFIX_SUMS]
        bin_stride = (n_stat_blocks or len(quantized_gradients)) * stat_width
        first = node_batch * nodes_per_item
        for position in range(first, min(first + nodes_per_item, n_level_nodes)):
            node, candidate = level_start + position, position * n_parts + part
            reset_candidate(scores, splits, candidate)
            n_rows = count_node_rows(node_ranges, node)
            if n_rows < 2:
                continue

            feature_scores, max_score = screening_scratch.feature_scores[thread_index], NO_SPLIT
            has_scores = stat_width == 2 and use_screening and n_rows <= MAX_SCREENED_ROWS
            # Repeating the test of the constant removes this branch from the other specialization.
            if stat_width == 2 and has_scores:
                score_all_features(
                    row_indices,
                    node_ranges[node],
                    feature_blocks,
                    quantized_gradients[0],
                    layout,
                    params,
                    screening_scratch,
                    thread_index,
                )
                for k in range(layout.n_features):
                    if is_categorical is not None and is_categorical[k]:
                        feature_scores[k] = math.inf
                    score = feature_scores[k]
                    max_score = where((score > max_score) & (score < math.inf), score, max_score)

            feature = get_permutation_start(sampler.seed, position, sampler.prime)
            stride = get_permutation_stride(sampler.seed, position, sampler.prime)
            next_rank = part
            for rank in range(layout.n_features):
                if is_search_finished(rank, scores[2 * candidate], sampler):
                    break
                feature = get_next_feature(feature, stride, layout.n_features, sampler)
                if rank < next_rank:
                    continue
                next_rank += n_parts
                if not feature_mask[min(position, len(feature_mask) - 1), feature]:
                    continue
                # With shuffled features, a later feature loses a tie.
                tie_score = scores[2 * candidate] if sampler.shuffle_features else NO_SPLIT
                if has_scores and (
                    feature_scores[feature] < max_score or feature_scores[feature] <= tie_score
                ):
                    continue

                block, lane = divmod(uint64(feature), uint64(layout.feature_block_width))
                for shard in range(node_ranges.shape[1]):
                    rows = row_indices[node_ranges[node, shard, 0] : node_ranges[node, shard, 1]]
                    bins = feature_blocks[block, :, lane]
                    accumulate_feature(rows, bins, quantized_gradients, bin_sums, is_occupied)
                n_bins = compact_histogram(scratch, is_occupied, bin_stride)

                is_numerical = not (is_categorical is not None and is_categorical[feature])
                use_bound = (
                    stat_width == 2
                    and use_screening
                    and n_bins >= _MIN_BINS_FOR_BOUND
                    and is_numerical
                )
                if use_bound and not _can_improve_score(
                    scores[2 * candidate], prefix_sums[bin_stride:], n_bins, params
                ):
                    continue
                if stat_width > 2 and n_bins >= _MIN_BINS_FOR_GINI_REDUCTION and is_numerical:
                    histogram, bin_indices = prefix_sums[bin_stride:], scratch[BIN_INDICES]
                    n_bins = reduce_to_best_gini_split(
                        histogram, bin_indices, n_bins, bin_stride, layout, params
                    )
                if not search_compacted_feature(
                    scratch,
                    n_bins,
                    bin_stride,
                    pack_feature_tag(feature, rank, sampler),
                    is_categorical,
                    monotonic_cst,
                    layout,
                    params,
                    SplitCandidates(scores, splits, bitsets),
                    candidate,
                ):
                    break

    return search_rows
