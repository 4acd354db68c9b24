"""The search for one node's best threshold on one feature, from a (statistic, bin) histogram.

`common.split_search.score_bin` scores a threshold exactly, but one at a time. So this module lists
the few thresholds that can win: those that satisfy the limits on a child's size and then either are
sampled quantiles or pass `threshold_screening`.
"""

from numba import float32, int64, uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.growth_rules import N_RANDOM_THRESHOLDS
from arrayboost.backends.common.node_format import pack_split
from arrayboost.backends.common.primitives import to_int
from arrayboost.backends.common.split_math import MAX_SCORE, compute_quantile_scale, count_quantiles
from arrayboost.backends.common.split_search import (
    compute_required_score,
    finalize_split,
    has_missing,
    improves_candidate,
    score_bin,
    store_candidate,
)
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.histogram.constants import BINS_PER_VECTOR
from arrayboost.backends.cpu.simd.intrinsics import allocate_on_stack, hide_from_optimizer
from arrayboost.backends.cpu.split.threshold_screening import (
    ScoreBounds,
    compute_score_bounds,
    convert_to_bound,
    list_passing_bins,
)
from arrayboost.backends.records import N_BIN_VALUES, HistogramLayout, SplitCandidates, SplitParams

_BUFFER_SIZE = N_BIN_VALUES + 2 * BINS_PER_VECTOR
_MAX_QUANTILES = int(N_RANDOM_THRESHOLDS) + 1


@jit_inline
def search_thresholds(
    histogram: HostArray,
    n_bins: int,
    feature: int,
    monotonic_cst: HostArray | None,
    penalty: float,
    layout: HistogramLayout,
    params: SplitParams,
    candidates: SplitCandidates,
    candidate: int,
) -> bool:
    """Store the feature's best split at index `candidate` if it is better. Return whether it is.

    `histogram` starts with (n_stats, n_bins) prefix sums. `penalty` is added to the required score.
    """
    scores, splits, is_improved, last = candidates.scores, candidates.splits, False, n_bins - 1
    required = compute_required_score(histogram, last, n_bins, layout, params) + penalty
    if required >= MAX_SCORE:
        return False
    sign = 0 if monotonic_cst is None else to_int(monotonic_cst[feature])
    bins, bounds = allocate_on_stack(int64, _BUFFER_SIZE), allocate_on_stack(float32, _BUFFER_SIZE)
    # With several constrained outputs, `equalize_left_gradient` can round to above the bound.
    is_bounded = sign == 0 or layout.n_gradients == 1
    for missing_go_right in range(1 + has_missing(histogram, n_bins, layout)):
        first, stop = _find_valid_bins(histogram, n_bins, missing_go_right, params)
        # Bin 0 is listed whenever it is valid, so the lists below start from bin 1.
        start, bins[0], has_bin_0 = max(first, 1), 0, to_int(first == 0)
        is_long = stop - start >= BINS_PER_VECTOR
        is_screened = is_long and is_bounded and not params.n_thresholds
        screened = ScoreBounds(start, stop, 0.0, 0.0, 0.0)
        if is_screened:
            screened = compute_score_bounds(
                histogram, n_bins, start, stop, missing_go_right, layout, params, bounds
            )
        # The bin with the largest bound is scored first, since its score rules out most others.
        for is_second_pass in range(1 + is_screened):
            count, out = has_bin_0 * (1 - is_second_pass), bins[1:]
            if is_screened:
                min_bound = convert_to_bound(max(required, scores[2 * candidate]), screened)
                n_listed = 0
                if screened.max_bound >= min_bound:
                    min_bound = min_bound if is_second_pass else screened.max_bound
                    n_listed = list_passing_bins(
                        histogram, n_bins, layout.n_stats, screened, bounds, min_bound, out
                    )
            elif is_long and params.n_thresholds:
                n_listed = _list_quantile_bins(histogram, n_bins, params, out)
            else:
                n_listed = max(stop - start, 0)
                for i in range(n_listed):
                    out[uint64(i)] = hide_from_optimizer(start + i)
            for i in range(1 - count, 1 + n_listed):
                threshold = bins[uint64(i)]
                score = score_bin(
                    histogram, threshold, missing_go_right, 1, last, n_bins, sign, layout, params
                )
                split = pack_split(feature, threshold, missing_go_right)
                if improves_candidate(score, split, required, scores, splits, candidate):
                    store_candidate(score, split, required, scores, splits, candidate)
                    is_improved = True
    if is_improved:
        splits[candidate] = finalize_split(histogram, 1, last, n_bins, layout, splits[candidate])
    return is_improved


@jit_inline
def _find_valid_bins(
    histogram: HostArray, n_bins: int, missing_go_right: int, params: SplitParams
) -> tuple[int, int]:
    """Return the range of thresholds that leave each child enough hessian and enough rows.

    Those prefix sums never decrease, so two interleaved binary searches find each one's range.
    """
    start, stop = 0, n_bins
    for is_count in range(1 + (params.count_stat > 0)):
        sums = histogram[uint64(is_count * params.count_stat * n_bins) :]
        minimum = params.min_leaf_count if is_count else params.min_hessian
        if params.count_stat == 0:
            minimum = max(minimum, params.min_leaf_count)
        skipped, total = sums[0] * missing_go_right, sums[uint64(n_bins - 1)]
        if total - minimum < minimum:
            return n_bins, 0
        min_sum, max_sum = skipped + minimum, skipped + total - minimum
        low, high, length = 0, 0, n_bins
        while length > 1:
            half = length >> 1
            low += half * to_int(sums[uint64(low + half)] < min_sum)
            high += half * to_int(sums[uint64(high + half)] <= max_sum)
            low, high, length = hide_from_optimizer(low), hide_from_optimizer(high), length - half
        start = max(start, low + to_int(sums[uint64(low)] < min_sum))
        stop = min(stop, high + to_int(sums[uint64(high)] <= max_sum))
    return start, stop


@jit_inline
def _list_quantile_bins(
    hessians: HostArray, n_bins: int, params: SplitParams, out: HostArray
) -> int:
    """Write the bins from 1 that may contain a sampled quantile to `out`, and return their count.

    One binary search for each quantile finds the bin before it. The searches run side by side.
    """
    scale = compute_quantile_scale(hessians[uint64(n_bins - 1)], params.n_thresholds)
    bins_before, length = allocate_on_stack(int64, _MAX_QUANTILES), n_bins - 1
    for k in range(_MAX_QUANTILES):
        bins_before[k] = 0
    while length > 1:
        half = length >> 1
        for k in range(_MAX_QUANTILES):
            rank = count_quantiles(hessians[uint64(bins_before[k] + half)], scale, params.phase)
            bins_before[k] += hide_from_optimizer(-to_int(rank <= k)) & half
        length -= half
    count, previous = 0, -1
    for k in range(_MAX_QUANTILES):
        out[uint64(count)] = bins_before[k] + 1
        count, previous = count + to_int(bins_before[k] != previous), bins_before[k]
    return count
