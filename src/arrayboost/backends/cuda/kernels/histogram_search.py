"""Split search over the cumulative histograms in the pool (see `histograms` for their layout).

These kernels only distribute the work. Scores and limits are those of `common.split_search`, and
equal scores go to the smallest packed split, so the result does not depend on the distribution.

The output is `candidates`: (node in the level, candidates_per_node). A node has `n_parts` numerical
candidates for each feature block, and then one for each categorical feature. Every element is
written, and `apply_splits` selects the best.
"""

from cupyx import jit

from arrayboost.backends.common.node_format import get_feature, pack_split
from arrayboost.backends.common.primitives import Value
from arrayboost.backends.common.split_math import NO_SPLIT, is_better_split
from arrayboost.backends.common.split_search import (
    compute_required_score,
    finalize_split,
    has_missing,
    improves_candidate,
    reset_candidate,
    score_bin,
    store_candidate,
)
from arrayboost.backends.cuda.kernels.arguments import FeatureConstraints, SplitCandidates
from arrayboost.backends.cuda.kernels.category_search import search_categories
from arrayboost.backends.cuda.kernels.dialect import (
    Int32Ptr,
    Int64Ptr,
    SplitParamsPtr,
    float64,
    int32,
    int64,
    is_null,
)
from arrayboost.backends.cuda.kernels.node_histograms import MAX_BINS
from arrayboost.backends.cuda.kernels.threads import (
    WARPS_PER_BLOCK,
    get_block_index,
    get_lane_index,
    get_thread_index,
    get_warp_index,
    reduce_block_score,
    reduce_block_split,
)
from arrayboost.backends.records import HistogramBatch, HistogramLayout


def find_numerical_splits(
    batch: HistogramBatch,
    layout: HistogramLayout,
    params: SplitParamsPtr,
    n_parts: int,
    block_features: Int32Ptr,
    candidates_per_node: int,
    level_offsets: Int32Ptr,
    node_slots: Int32Ptr,
    features: FeatureConstraints,
    pool: Int64Ptr,
    candidates: SplitCandidates,
) -> None:
    """Write one candidate per thread block: the best threshold among the bins that it scores.

    The grid is (node in the batch, feature block, part). The bins are interleaved over the warps of
    the `n_parts` thread blocks; the host uses several parts if a level would not fill the device.
    A lane takes one feature. Features are the pool's last axis, so a warp's loads are coalesced.
    `block_features` is that of `SampledFeatures`, or null if the blocks hold every feature.
    """
    warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
    part = get_block_index() % n_parts
    feature_block = get_block_index() // n_parts % batch.n_feature_blocks
    index_in_batch = get_block_index() // n_parts // batch.n_feature_blocks
    node = level_offsets[batch.depth] + batch.first_node + index_in_batch
    if node >= level_offsets[batch.depth + 1]:
        return
    stat_stride = layout.n_bins * layout.feature_block_width
    histogram_block = (
        pool
        + (node_slots[node] * batch.n_feature_blocks + feature_block) * layout.n_stats * stat_stride
    )
    first_feature = int32((batch.first_feature_block + feature_block) * layout.feature_block_width)
    candidate = (batch.first_node + index_in_batch) * candidates_per_node
    candidate += (batch.first_feature_block + feature_block) * n_parts + part
    lane = int64(get_lane_index())
    # The last cumulative bin holds the node's totals.
    last_offset = stat_stride - layout.feature_block_width

    # Until it is stored, a split has the lane in its feature field, so that it fits in 32 bits.
    thread_score = float64(NO_SPLIT)
    thread_split = int32(0)
    feature = layout.n_features
    if lane < layout.feature_block_width:
        feature = _map_index(block_features, first_feature + lane)
    is_numerical = feature < layout.n_features and not features.is_categorical[feature]
    if is_numerical and features.mask[index_in_batch * features.mask_stride + feature]:
        histogram = histogram_block + lane
        monotonic_sign = features.monotonic_cst[feature]
        # The loop counters are 32-bit, to avoid register spills.
        first_bin = int32(part) * WARPS_PER_BLOCK + get_warp_index()
        for side in range(1 + int32(has_missing(histogram, stat_stride, layout))):
            for bin_index in range(
                first_bin, int32(layout.n_bins), int32(n_parts) * WARPS_PER_BLOCK
            ):
                missing_go_right = int64(side)
                bin_threshold = int64(bin_index)
                offset = bin_threshold * layout.feature_block_width
                score = score_bin(
                    histogram,
                    offset,
                    missing_go_right,
                    layout.feature_block_width,
                    last_offset,
                    stat_stride,
                    monotonic_sign,
                    layout,
                    params[0],
                )
                split = int32(pack_split(lane, bin_threshold, missing_go_right))
                if is_better_split(score, split, thread_score, thread_split):
                    thread_score = score
                    thread_split = split
    best_score = reduce_block_score(thread_score, warp_results)
    best_split = reduce_block_split(int64(thread_split), thread_score == best_score, warp_results)

    if get_thread_index() == 0:
        reset_candidate(candidates.scores, candidates.splits, candidate)
        required_score = compute_required_score(
            histogram_block, last_offset, stat_stride, layout, params[0]
        )
        if improves_candidate(
            best_score, best_split, required_score, candidates.scores, candidates.splits, candidate
        ):
            best_split = finalize_split(
                histogram_block + get_feature(best_split),
                layout.feature_block_width,
                last_offset,
                stat_stride,
                layout,
                best_split,
            )
            best_lane = get_feature(best_split)
            best_feature = _map_index(block_features, first_feature + best_lane)
            best_split += pack_split(best_feature - best_lane, 0, 0)
            store_candidate(
                best_score,
                best_split,
                required_score,
                candidates.scores,
                candidates.splits,
                candidate,
            )


def _map_index(mapping: Int32Ptr, index: int) -> Value:
    """A null `mapping` is the identity."""
    return index if is_null(mapping) else int64(mapping[index])


def find_categorical_splits(
    batch: HistogramBatch,
    layout: HistogramLayout,
    params: SplitParamsPtr,
    n_categorical: int,
    categorical_features: Int32Ptr,
    feature_indices: Int32Ptr,
    first_candidate: int,
    candidates_per_node: int,
    level_offsets: Int32Ptr,
    node_slots: Int32Ptr,
    features: FeatureConstraints,
    pool: Int64Ptr,
    scratch: Int64Ptr,
    candidates: SplitCandidates,
) -> None:
    """Write each node's best subset of categories for each of the batch's `categorical_features`.

    Those are its candidates from `first_candidate` on. Thread blocks stride over (node in the
    batch, categorical feature). `scratch` is (thread block, statistic, MAX_BINS).

    Unless it is null, `feature_indices` is that of `SampledFeatures`. Every batch then gets all
    categorical features, and skips those that are not in its feature blocks.
    """
    warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
    sort_keys = jit.shared_memory(int64, MAX_BINS)
    stat_stride = layout.n_bins * layout.feature_block_width
    first_node = level_offsets[batch.depth] + batch.first_node
    n_nodes = min(
        batch.n_node_groups << batch.subtract, level_offsets[batch.depth + 1] - first_node
    )
    for task in range(get_block_index(), n_nodes * n_categorical, int64(jit.gridDim.x)):
        index_in_batch = task // n_categorical
        feature = int64(categorical_features[task % n_categorical])
        candidate = (batch.first_node + index_in_batch) * candidates_per_node
        candidate += first_candidate + task % n_categorical
        if get_thread_index() == 0 and (is_null(feature_indices) or batch.first_feature_block == 0):
            reset_candidate(candidates.scores, candidates.splits, candidate)
        index = _map_index(feature_indices, feature)
        index -= batch.first_feature_block * layout.feature_block_width
        is_in_batch = index >= 0 and index < batch.n_feature_blocks * layout.feature_block_width
        if is_in_batch and features.mask[index_in_batch * features.mask_stride + feature]:
            pool_index = node_slots[first_node + index_in_batch] * batch.n_feature_blocks
            pool_index += index // layout.feature_block_width
            offset = pool_index * layout.n_stats * stat_stride + index % layout.feature_block_width
            search_categories(
                pool + offset,
                layout.feature_block_width,
                stat_stride,
                pack_split(feature, 0, 0),
                layout,
                params,
                scratch + get_block_index() * layout.n_stats * MAX_BINS,
                sort_keys,
                warp_results,
                candidates,
                candidate,
            )
