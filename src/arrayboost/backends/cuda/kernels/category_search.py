"""The search for the best subset of one feature's categories, by a whole thread block.

The result is that of `common.categorical_search`. Thread i takes bin i until the categories are
sorted, and then the threshold after the first i of them. The sort counts the smaller keys in shared
memory, where the lanes of a warp read one address; that needs one barrier, and at most 255 steps.
"""

from cupyx import jit

from arrayboost.backends.common.categorical_search import compute_bin_deviation, get_bin_sum
from arrayboost.backends.common.node_format import (
    CATEGORICAL_SPLIT,
    get_bin_threshold,
    get_feature,
    get_missing_go_right,
    pack_split,
)
from arrayboost.backends.common.primitives import Value
from arrayboost.backends.common.split_math import (
    MAX_SCORE,
    NO_SPLIT,
    compute_category_penalty,
    compute_category_sort_key,
)
from arrayboost.backends.common.split_search import (
    assign_missing_direction,
    compute_required_score,
    has_missing,
    improves_candidate,
    score_bin,
    store_candidate,
)
from arrayboost.backends.cuda.kernels.arguments import SplitCandidates
from arrayboost.backends.cuda.kernels.dialect import (
    Int64Ptr,
    SplitParamsPtr,
    ballot_sync,
    fabs,
    float64,
    int32,
    int64,
    uint64,
)
from arrayboost.backends.cuda.kernels.node_histograms import MAX_BINS
from arrayboost.backends.cuda.kernels.threads import (
    FULL_MASK,
    SPLIT_SENTINEL,
    WARPS_PER_BLOCK,
    get_thread_index,
    reduce_block_score,
    reduce_block_split,
    scan_block_sum,
    store_warp_result,
    sum_warp_results,
)
from arrayboost.backends.records import HistogramLayout


def search_categories(
    histogram: Int64Ptr,
    bin_stride: int,
    stat_stride: int,
    feature_tag: int,
    layout: HistogramLayout,
    params: SplitParamsPtr,
    sorted_histogram: Int64Ptr,
    keys: Int64Ptr,
    warp_results: Int64Ptr,
    candidates: SplitCandidates,
    candidate: int,
) -> None:
    """Update `candidate` from the cumulative `histogram`. Every thread must call this.

    `sorted_histogram` is (statistic, MAX_BINS) scratch, and `keys` is MAX_BINS of shared memory.
    """
    rank = _sort_categories(histogram, bin_stride, stat_stride, layout, keys, warp_results)
    n_categories = sum_warp_results(warp_results, WARPS_PER_BLOCK)
    index = int64(get_thread_index())
    for stat_index in range(layout.n_stats):
        # Missing values come first.
        bin_sum = histogram[stat_index * stat_stride] if index == 0 else int64(0)
        if index > 0 and index <= n_categories:
            offset = stat_index * stat_stride + (keys[index - 1] & 255) * bin_stride
            bin_sum = get_bin_sum(histogram, offset, bin_stride)
        prefix_sum = scan_block_sum(bin_sum, warp_results)
        sorted_histogram[stat_index * MAX_BINS + index] = prefix_sum
    jit.syncthreads()

    thread_score = float64(NO_SPLIT)
    split = int64(SPLIT_SENTINEL)
    n_sides = 1 + int64(has_missing(sorted_histogram, MAX_BINS, layout))
    for missing_go_right in range(n_sides if index < n_categories else 0):
        score = score_bin(
            sorted_histogram,
            index,
            missing_go_right,
            1,
            n_categories,
            MAX_BINS,
            0,
            layout,
            params[0],
        )
        if score > thread_score:
            thread_score = score
            split = pack_split(0, index, missing_go_right)
    best_score = reduce_block_score(thread_score, warp_results)
    split = reduce_block_split(split, thread_score == best_score, warp_results)
    required_score = compute_required_score(
        sorted_histogram, n_categories, MAX_BINS, layout, params[0]
    ) + compute_category_penalty(
        get_feature(feature_tag),
        n_categories,
        params[0].first_penalized_feature,
        params[0].category_penalty,
    )
    if required_score < MAX_SCORE and improves_candidate(
        best_score, feature_tag, required_score, candidates.scores, candidates.splits, candidate
    ):
        split = assign_missing_direction(sorted_histogram, 1, n_categories, MAX_BINS, layout, split)
        _store_bitset(rank, split, warp_results, candidates.bitsets + 4 * candidate)
        if index == 0:
            split = feature_tag | pack_split(0, CATEGORICAL_SPLIT, get_missing_go_right(split))
            store_candidate(
                best_score, split, required_score, candidates.scores, candidates.splits, candidate
            )


def _sort_categories(
    histogram: Int64Ptr,
    bin_stride: int,
    stat_stride: int,
    layout: HistogramLayout,
    keys: Int64Ptr,
    warp_results: Int64Ptr,
) -> Value:
    """Write the sorted `keys`, and return the index of this thread's, or -1 if it has none.

    Afterwards `sum_warp_results` gives the number of keys: one for each nonempty bin except bin 0.
    """
    offset = get_thread_index() * bin_stride
    is_nonempty = False
    if get_thread_index() > 0 and get_thread_index() < layout.n_bins:
        for stat_index in range(layout.n_stats):
            bin_sum = get_bin_sum(histogram, stat_index * stat_stride + offset, bin_stride)
            is_nonempty = is_nonempty or bin_sum != 0
    last_offset = (layout.n_bins - 1) * bin_stride
    sort_stat = int64(1)
    if layout.n_gradients > 1:
        max_deviation = float64(0.0)
        for stat_index in range(1, layout.n_gradients + 1 if is_nonempty else 0):
            deviation = compute_bin_deviation(
                histogram, offset, bin_stride, last_offset, stat_index * stat_stride
            )
            if fabs(deviation) > max_deviation:
                max_deviation = fabs(deviation)
                sort_stat = stat_index
        has_maximum = reduce_block_score(max_deviation, warp_results) == max_deviation
        sort_stat = reduce_block_split(sort_stat, has_maximum, warp_results)

    n_through = scan_block_sum(int64(is_nonempty), warp_results)
    key = int64(0)
    rank = int32(-1)
    if is_nonempty:
        deviation = compute_bin_deviation(
            histogram, offset, bin_stride, last_offset, sort_stat * stat_stride
        )
        hessian = get_bin_sum(histogram, offset, bin_stride)
        key = compute_category_sort_key(deviation, hessian, get_thread_index())
        keys[n_through - 1] = key
    jit.syncthreads()
    if is_nonempty:
        rank = 0
        for index in range(int32(sum_warp_results(warp_results, WARPS_PER_BLOCK))):
            rank += int32(keys[index] < key)
    jit.syncthreads()
    if is_nonempty:
        keys[rank] = key
    jit.syncthreads()
    return rank


def _store_bitset(rank: int, split: int, warp_results: Int64Ptr, bitset: Int64Ptr) -> None:
    """Bins without a `rank` go to the same side as missing values."""
    is_left = rank < get_bin_threshold(split) if rank >= 0 else get_missing_go_right(split) == 0
    store_warp_result(int64(ballot_sync(FULL_MASK, is_left)), warp_results)
    word = get_thread_index()
    if word < 4:
        high_bits = uint64(warp_results[2 * word + 1]) << uint64(32)
        bitset[word] = int64(high_bits) | warp_results[2 * word]
