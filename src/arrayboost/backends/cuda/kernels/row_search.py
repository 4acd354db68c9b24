"""Split search directly from a node's rows, one feature at a time.

Pooled histograms cost bins * features per node, however few rows it has or features it samples.
This search costs rows * sampled features, which is less in deep levels and in forests.

`candidates` is (node in the level, part). Each node visits the features in its own random
permutation, and part p searches those whose rank in it is p modulo `search.n_parts`. A part stops
when `is_search_finished` says so, or when the node cannot be split at all. `find_small_node_splits`
uses one thread per candidate, and `find_large_node_splits` one thread block.
"""

from cupyx import jit

from arrayboost.backends.common.categorical_search import search_categorical_histogram
from arrayboost.backends.common.feature_sampling import (
    get_next_feature,
    is_search_finished,
    pack_feature_tag,
)
from arrayboost.backends.common.hashing import get_permutation_start, get_permutation_stride
from arrayboost.backends.common.node_format import pack_split
from arrayboost.backends.common.split_math import MAX_SCORE, NO_SPLIT
from arrayboost.backends.common.split_search import (
    compute_required_score,
    finalize_split,
    has_missing,
    improves_candidate,
    reset_candidate,
    score_bin,
    search_compact_histogram,
    store_candidate,
)
from arrayboost.backends.cuda.kernel_params import RowSearchParams
from arrayboost.backends.cuda.kernels.arguments import (
    FeatureConstraints,
    NodeRanges,
    RowData,
    SplitCandidates,
)
from arrayboost.backends.cuda.kernels.category_search import search_categories
from arrayboost.backends.cuda.kernels.dialect import (
    FeatureSamplerPtr,
    Int64Ptr,
    SplitParamsPtr,
    float64,
    int64,
    uint32,
)
from arrayboost.backends.cuda.kernels.node_histograms import (
    MAX_BINS,
    build_feature_histogram,
    merge_chunk_histograms,
)
from arrayboost.backends.cuda.kernels.partitioning import count_node_rows
from arrayboost.backends.cuda.kernels.quantization import load_quantized_stat
from arrayboost.backends.cuda.kernels.threads import (
    SPLIT_SENTINEL,
    WARPS_PER_BLOCK,
    get_block_index,
    get_global_thread_count,
    get_global_thread_index,
    get_lane_index,
    get_thread_index,
    reduce_block_score,
    reduce_block_split,
    scan_block_sum,
)
from arrayboost.backends.cuda.launch_config import MAX_SMALL_NODE_ROWS, WARP_SIZE
from arrayboost.backends.records import HistogramLayout

_COMPACT_STAT_STRIDE = (MAX_SMALL_NODE_ROWS + 1) * WARP_SIZE


def find_small_node_splits(
    search: RowSearchParams,
    layout: HistogramLayout,
    sampler_ptr: FeatureSamplerPtr,
    ranges: NodeRanges,
    rows: RowData,
    params: SplitParamsPtr,
    features: FeatureConstraints,
    scratch: Int64Ptr,
    candidates: SplitCandidates,
) -> None:
    """Reset every candidate, and search the nodes with at most MAX_SMALL_NODE_ROWS rows.

    `scratch` is (warp, 2, n_stats + 1, entry, lane), with the lane last so that accesses coalesce.
    The first half is a compact histogram followed by its entries' bin indices; the second is its
    sorted copy and the sort keys, for a categorical feature.
    """
    sampler = sampler_ptr[0]
    half_size = (layout.n_stats + 1) * _COMPACT_STAT_STRIDE
    histogram = scratch + ((get_global_thread_index() >> 5) * 2 * half_size + get_lane_index())
    bin_indices = histogram + layout.n_stats * _COMPACT_STAT_STRIDE
    n_candidates = (
        ranges.level_offsets[search.depth + 1] - ranges.level_offsets[search.depth]
    ) * search.n_parts
    for candidate in range(get_global_thread_index(), n_candidates, get_global_thread_count()):
        position = candidate // search.n_parts
        node = ranges.level_offsets[search.depth] + position
        row_count = count_node_rows(ranges, node)
        reset_candidate(candidates.scores, candidates.splits, candidate)
        feature = get_permutation_start(sampler.seed, position, sampler.prime)
        stride = get_permutation_stride(sampler.seed, position, sampler.prime)
        is_active = row_count > 1 and row_count <= MAX_SMALL_NODE_ROWS
        rank = int64(0)
        while is_active and rank < layout.n_features:
            feature = get_next_feature(feature, stride, layout.n_features, sampler)
            is_in_part = rank % search.n_parts == candidate % search.n_parts
            if is_in_part and features.mask[position * features.mask_stride + feature]:
                _build_compact_histogram(
                    rows, ranges.starts[node], row_count, feature, layout, histogram
                )
                feature_tag = pack_feature_tag(feature, rank, sampler)
                if features.is_categorical[feature]:
                    is_active = search_categorical_histogram(
                        histogram,
                        bin_indices,
                        row_count + 1,
                        True,
                        WARP_SIZE,
                        _COMPACT_STAT_STRIDE,
                        histogram + half_size,
                        bin_indices + half_size,
                        feature_tag,
                        layout,
                        params[0],
                        candidates.scores,
                        candidates.splits,
                        candidates.bitsets,
                        candidate,
                    )
                else:
                    is_active = search_compact_histogram(
                        histogram,
                        bin_indices,
                        row_count + 1,
                        WARP_SIZE,
                        _COMPACT_STAT_STRIDE,
                        feature_tag,
                        features.monotonic_cst[feature],
                        layout,
                        params[0],
                        candidates.scores,
                        candidates.splits,
                        candidate,
                    )
            rank += 1
            is_active = is_active and not is_search_finished(
                rank, candidates.scores[2 * candidate], sampler
            )


def _build_compact_histogram(
    rows: RowData,
    start: int,
    row_count: int,
    feature: int,
    layout: HistogramLayout,
    histogram: Int64Ptr,
) -> None:
    """Write a cumulative histogram with `row_count + 1` entries, by a rank sort of the rows.

    Entry 0 holds the missing values. Any other row goes to entry 1 + the number of rows in lower
    bins, so rows in the same bin share an entry and leave the following ones empty.
    """
    row_indices = rows.row_indices + start
    bins = rows.X_binned + feature * layout.n_rows
    for offset in range(0, (row_count + 1) * WARP_SIZE, WARP_SIZE):
        for stat_index in range(layout.n_stats + 1):
            histogram[stat_index * _COMPACT_STAT_STRIDE + offset] = 0
    for i in range(row_count):
        bin_index = bins[row_indices[i]]
        offset = int64(WARP_SIZE if bin_index > 0 else 0)
        for j in range(row_count):
            offset += WARP_SIZE if bins[row_indices[j]] < bin_index else 0
        histogram[layout.n_stats * _COMPACT_STAT_STRIDE + offset] = bin_index
        for stat_index in range(layout.n_stats):
            histogram[stat_index * _COMPACT_STAT_STRIDE + offset] += load_quantized_stat(
                rows, layout, stat_index, row_indices[i]
            )
    for offset in range(0, row_count * WARP_SIZE, WARP_SIZE):
        for stat_index in range(layout.n_stats):
            histogram[stat_index * _COMPACT_STAT_STRIDE + offset + WARP_SIZE] += histogram[
                stat_index * _COMPACT_STAT_STRIDE + offset
            ]


def find_large_node_splits(
    search: RowSearchParams,
    layout: HistogramLayout,
    sampler_ptr: FeatureSamplerPtr,
    ranges: NodeRanges,
    rows: RowData,
    params: SplitParamsPtr,
    features: FeatureConstraints,
    scratch: Int64Ptr,
    candidates: SplitCandidates,
    chunk_histograms: Int64Ptr,
) -> None:
    """Search the nodes with more than MAX_SMALL_NODE_ROWS rows, with one thread per bin.

    It must follow `build_chunk_histograms`, and `find_small_node_splits`, which resets the
    candidates. `scratch` is (thread block, 2, n_stats, MAX_BINS): a histogram and, for a
    categorical feature, its sorted copy. The loop conditions are the same for all threads of a
    thread block, as its barriers require.
    """
    warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
    shared_sums = jit.shared_memory(uint32, 2 * MAX_BINS)
    sort_keys = jit.shared_memory(int64, MAX_BINS)
    sampler = sampler_ptr[0]
    histogram_size = layout.n_stats * MAX_BINS
    histogram = scratch + get_block_index() * 2 * histogram_size
    n_candidates = (
        ranges.level_offsets[search.depth + 1] - ranges.level_offsets[search.depth]
    ) * search.n_parts
    for candidate in range(get_block_index(), n_candidates, int64(jit.gridDim.x)):
        position = candidate // search.n_parts
        node = ranges.level_offsets[search.depth] + position
        row_count = count_node_rows(ranges, node)
        feature = get_permutation_start(sampler.seed, position, sampler.prime)
        stride = get_permutation_stride(sampler.seed, position, sampler.prime)
        is_active = row_count > MAX_SMALL_NODE_ROWS
        rank = int64(0)
        best_score = float64(NO_SPLIT)
        while is_active and rank < layout.n_features:
            feature = get_next_feature(feature, stride, layout.n_features, sampler)
            is_in_part = rank % search.n_parts == candidate % search.n_parts
            if is_in_part and features.mask[position * features.mask_stride + feature]:
                start = int64(ranges.starts[node])
                if row_count > search.rows_per_chunk and rank < sampler.n_sampled:
                    stop = start + row_count
                    merge_chunk_histograms(
                        start, stop, rank, search, layout, sampler, chunk_histograms, histogram
                    )
                else:
                    build_feature_histogram(
                        rows, start, row_count, feature, layout, shared_sums, histogram
                    )
                _scan_histogram(histogram, layout, warp_results)
                feature_tag = pack_feature_tag(feature, rank, sampler)
                is_active = (
                    compute_required_score(histogram, MAX_BINS - 1, MAX_BINS, layout, params[0])
                    < MAX_SCORE
                )
                if not features.is_categorical[feature]:
                    monotonic_sign = features.monotonic_cst[feature]
                    _search_numerical_histogram(
                        histogram,
                        feature_tag,
                        monotonic_sign,
                        layout,
                        params,
                        warp_results,
                        candidates,
                        candidate,
                    )
                else:
                    search_categories(
                        histogram,
                        1,
                        MAX_BINS,
                        feature_tag,
                        layout,
                        params,
                        histogram + histogram_size,
                        sort_keys,
                        warp_results,
                        candidates,
                        candidate,
                    )
                jit.syncthreads()
                best_score = candidates.scores[2 * candidate]
            rank += 1
            is_active = is_active and not is_search_finished(rank, best_score, sampler)


def _scan_histogram(histogram: Int64Ptr, layout: HistogramLayout, warp_results: Int64Ptr) -> None:
    for stat_index in range(layout.n_stats):
        index = stat_index * MAX_BINS + get_thread_index()
        prefix_sum = scan_block_sum(histogram[index], warp_results)
        histogram[index] = prefix_sum
    jit.syncthreads()


def _search_numerical_histogram(
    histogram: Int64Ptr,
    feature_tag: int,
    monotonic_sign: int,
    layout: HistogramLayout,
    params: SplitParamsPtr,
    warp_results: Int64Ptr,
    candidates: SplitCandidates,
    candidate: int,
) -> None:
    """Score one threshold per thread, and store the best if it improves on `candidate`."""
    bin_threshold = int64(get_thread_index())
    thread_score = float64(NO_SPLIT)
    split = int64(SPLIT_SENTINEL)
    for missing_go_right in range(1 + int64(has_missing(histogram, MAX_BINS, layout))):
        score = score_bin(
            histogram,
            bin_threshold,
            missing_go_right,
            1,
            MAX_BINS - 1,
            MAX_BINS,
            monotonic_sign,
            layout,
            params[0],
        )
        if score > thread_score:
            thread_score = score
            split = pack_split(0, bin_threshold, missing_go_right)
    best_score = reduce_block_score(thread_score, warp_results)
    split = reduce_block_split(split, thread_score == best_score, warp_results)
    required_score = compute_required_score(histogram, MAX_BINS - 1, MAX_BINS, layout, params[0])
    if get_thread_index() == 0 and improves_candidate(
        best_score, feature_tag, required_score, candidates.scores, candidates.splits, candidate
    ):
        split = finalize_split(histogram, 1, layout.n_bins - 1, MAX_BINS, layout, split)
        store_candidate(
            best_score,
            feature_tag | split,
            required_score,
            candidates.scores,
            candidates.splits,
            candidate,
        )
