"""The vectorized form of `common.categorical_search`, for a (statistic, bin) histogram.

The non-empty categories are sorted by mean gradient. The best subset is a prefix of that order, so
`search_thresholds` finds it in the reordered histogram.
"""

from numba import int64, uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.categorical_search import (
    compute_sorted_prefix_sums,
    select_sort_stat,
    write_category_bitset,
)
from arrayboost.backends.common.node_format import pack_split
from arrayboost.backends.common.primitives import to_float, to_int
from arrayboost.backends.common.split_math import (
    compute_category_penalty,
    compute_category_sort_key,
    compute_gradient_deviation,
    square,
)
from arrayboost.backends.common.split_search import compute_required_score
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.histogram.constants import BINS_PER_VECTOR
from arrayboost.backends.cpu.records import load_tuple
from arrayboost.backends.cpu.simd.intrinsics import allocate_on_stack
from arrayboost.backends.cpu.simd.vectors import (
    broadcast_scalar,
    count_lanes_less,
    load_vector,
    store_vector,
)
from arrayboost.backends.cpu.split.gain_bounds import BOUND_TOLERANCE
from arrayboost.backends.cpu.split.numerical import search_thresholds
from arrayboost.backends.records import N_BIN_VALUES, HistogramLayout, SplitCandidates, SplitParams

_KEYS_PER_VECTOR = 16
KEY_BUFFER_SIZE = N_BIN_VALUES + _KEYS_PER_VECTOR
MAX_KEY = 2**63 - 1


@jit_inline
def search_categories(
    feature: int,
    offset: int,
    candidate: int,
    thread_index: int,
    layout: HistogramLayout,
    params_buffer: HostArray,
    histogram_offsets: HostArray,
    histograms: HostArray,
    sorted_histograms: HostArray,
    candidates: SplitCandidates,
) -> None:
    """Store the best subset of a feature's categories at index `candidate`, if it is better.

    The feature's prefix sums start at `histograms[offset]`. `sorted_histograms` is scratch, with
    one row per thread. An upper bound can reject the feature before the sort.
    """
    histogram, params = histograms[offset:], load_tuple(params_buffer, SplitParams)
    n_bins = histogram_offsets[feature + 1] - histogram_offsets[feature]
    required = compute_required_score(histogram, n_bins - 1, n_bins, layout, params)
    max_score = _compute_score_bound(histogram, n_bins, layout, params) * (1.0 + BOUND_TOLERANCE)
    if max_score < max(required, candidates.scores[2 * candidate]):
        return

    keys = allocate_on_stack(int64, KEY_BUFFER_SIZE)
    sorted_keys = allocate_on_stack(int64, KEY_BUFFER_SIZE)
    n_categories = _list_sort_keys(histogram, n_bins, layout, sorted_keys, keys)
    penalty = compute_category_penalty(
        feature, n_categories, params.first_penalized_feature, params.category_penalty
    )
    if max_score < required + penalty:
        return
    sort_by_rank(keys, n_categories, sorted_keys)

    # Pad with the totals to whole vectors, so that loops over the bins have no scalar remainder.
    reordered = sorted_histograms[thread_index]
    n_padded = (n_categories + BINS_PER_VECTOR) // BINS_PER_VECTOR * BINS_PER_VECTOR
    for stat in range(1, layout.n_stats + 1):
        totals = broadcast_scalar(BINS_PER_VECTOR, histogram[stat * n_bins - 1])
        store_vector(reordered, stat * n_padded - BINS_PER_VECTOR, totals)
    compute_sorted_prefix_sums(
        histogram, sorted_keys, n_categories, 1, n_bins, reordered, n_padded, layout
    )
    if search_thresholds(
        reordered, n_padded, feature, None, penalty, layout, params, candidates, candidate
    ):
        sorted_split, feature_tag = candidates.splits[candidate], pack_split(feature, 0, 0)
        candidates.splits[candidate] = write_category_bitset(
            feature_tag,
            sorted_split,
            sorted_keys,
            n_categories,
            sorted_keys,
            False,
            1,
            candidates.bitsets,
            candidate,
        )


@jit_inline
def _compute_score_bound(
    histogram: HostArray, n_bins: int, layout: HistogramLayout, params: SplitParams
) -> float:
    """Bound every subset's score by that of one leaf per category.

    No child is shrunk by `l2` less than the whole node is, so that factor is applied to all.
    """
    hessian, score = to_float(histogram[n_bins - 1]), 0.0
    for start in range(n_bins, (1 + layout.n_gradients) * n_bins, n_bins):
        gradients, previous_gradient, previous_hessian = histogram[start:], 0, 0
        for i in range(n_bins):
            bin_hessian = to_float(histogram[i] - previous_hessian) + 1e-100
            score += square(gradients[i] - previous_gradient) / bin_hessian
            previous_gradient, previous_hessian = gradients[i], histogram[i]
    return score * hessian / (hessian + params.l2)


@jit_inline
def _list_sort_keys(
    histogram: HostArray,
    n_bins: int,
    layout: HistogramLayout,
    occupancy: HostArray,
    keys: HostArray,
) -> int:
    """Write a distinct key for each non-empty category to `keys`, and return their count.

    `occupancy` is scratch. All keys are computed first, which vectorizes, and filtered afterwards.
    """
    last, one = n_bins - 1, uint64(1)
    gradients = histogram[select_sort_stat(histogram, last, 1, n_bins, layout) * n_bins :]
    total_gradient, total_hessian = gradients[last], histogram[last]
    for i in range(uint64(last)):
        hessian, gradient = histogram[i + one] - histogram[i], gradients[i + one] - gradients[i]
        deviation = compute_gradient_deviation(gradient, hessian, total_gradient, total_hessian)
        keys[i] = compute_category_sort_key(deviation, hessian, to_int(i) + 1)
        occupancy[i] = hessian
    for stat in range(1, layout.n_stats):
        sums = histogram[stat * n_bins :]
        for i in range(uint64(last)):
            occupancy[i] |= sums[i + one] - sums[i]
    n_categories = 0
    for i in range(uint64(last)):
        keys[uint64(n_categories)] = keys[i]
        n_categories += to_int(occupancy[i] != 0)
    return n_categories


@jit_inline
def sort_by_rank(keys: HostArray, n_keys: int, out: HostArray) -> None:
    """Write each key at the index that counts the smaller keys.

    For at most 255 keys, comparing all pairs in vectors is faster than any sort that branches.
    """
    store_vector(keys, n_keys, broadcast_scalar(_KEYS_PER_VECTOR, int64(MAX_KEY)))
    for i in range(n_keys):
        key, rank = broadcast_scalar(_KEYS_PER_VECTOR, keys[i]), 0
        for start in range(0, n_keys, _KEYS_PER_VECTOR):
            rank += count_lanes_less(load_vector(keys, start, _KEYS_PER_VECTOR), key)
        out[uint64(rank)] = keys[i]
