"""The search for a node's best categorical split, compiled by both Numba and CUDA.

With the categories sorted by mean gradient, the best subset is a prefix of that order. So sorting
the histogram reduces the search to `find_best_threshold`. `split_search` describes the layout of
the histograms and candidates.
"""

from arrayboost.backends.common.loss_functions import absolute
from arrayboost.backends.common.node_format import (
    CATEGORICAL_SPLIT,
    get_bin_threshold,
    get_feature,
    get_missing_go_right,
    pack_split,
)
from arrayboost.backends.common.primitives import Value, to_float, to_int
from arrayboost.backends.common.split_math import (
    compute_category_penalty,
    compute_category_sort_key,
    compute_gradient_deviation,
)
from arrayboost.backends.common.split_search import CANNOT_SPLIT, find_best_threshold
from arrayboost.backends.records import HistogramLayout, SplitParams


def search_categorical_histogram(
    histogram: Value,
    bin_indices: Value,
    n_bins: int,
    is_compact: bool,
    bin_stride: int,
    stat_stride: int,
    sorted_histogram: Value,
    keys: Value,
    feature_tag: int,
    layout: HistogramLayout,
    params: SplitParams,
    scores: Value,
    splits: Value,
    bitsets: Value,
    candidate_index: int,
) -> bool:
    """Update the candidate with the best subset. Return False if the node cannot be split.

    `sorted_histogram` and `keys` are scratch arrays with the layouts of `histogram` and
    `bin_indices`. `bin_indices` is read only if `is_compact`.
    """
    n_categories = _list_category_keys(histogram, n_bins, bin_stride, stat_stride, keys, layout)
    _sort_keys(keys, n_categories, bin_stride)
    compute_sorted_prefix_sums(
        histogram,
        keys,
        n_categories,
        bin_stride,
        stat_stride,
        sorted_histogram,
        stat_stride,
        layout,
    )
    best_split = find_best_threshold(
        sorted_histogram,
        n_categories + 1,
        bin_stride,
        stat_stride,
        feature_tag,
        to_int(0),
        compute_category_penalty(
            get_feature(feature_tag),
            n_categories,
            params.first_penalized_feature,
            params.category_penalty,
        ),
        layout,
        params,
        scores,
        splits,
        candidate_index,
    )
    if best_split >= 0:
        splits[candidate_index] = write_category_bitset(
            feature_tag,
            best_split,
            keys,
            n_categories,
            bin_indices,
            is_compact,
            bin_stride,
            bitsets,
            candidate_index,
        )
    return best_split != CANNOT_SPLIT


def compute_sorted_prefix_sums(
    histogram: Value,
    keys: Value,
    n_categories: int,
    bin_stride: int,
    stat_stride: int,
    sorted_histogram: Value,
    sorted_stat_stride: int,
    layout: HistogramLayout,
) -> None:
    """Fill `sorted_histogram`: missing values first, then categories in the order of `keys`."""
    for stat_index in range(layout.n_stats):
        prefix_sum = histogram[stat_index * stat_stride]
        sorted_histogram[stat_index * sorted_stat_stride] = prefix_sum
        for rank in range(n_categories):
            prefix_sum += get_bin_sum(
                histogram,
                stat_index * stat_stride + (keys[rank * bin_stride] & 255) * bin_stride,
                bin_stride,
            )
            sorted_histogram[stat_index * sorted_stat_stride + (rank + 1) * bin_stride] = prefix_sum


def write_category_bitset(
    feature_tag: int,
    best_split: int,
    keys: Value,
    n_categories: int,
    bin_indices: Value,
    is_compact: bool,
    bin_stride: int,
    bitsets: Value,
    candidate_index: int,
) -> Value:
    """Write the bitset for a threshold in the sorted order, and return the packed split."""
    # Categories that are absent from the node go to the same side as missing values.
    for word in range(4):
        bitsets[4 * candidate_index + word] = get_missing_go_right(best_split) - 1
    for rank in range(n_categories):
        if (rank < get_bin_threshold(best_split)) == (get_missing_go_right(best_split) == 1):
            position = keys[rank * bin_stride] & 255
            bin_index = bin_indices[position * bin_stride] if is_compact else position
            bitsets[4 * candidate_index + (bin_index >> 6)] ^= to_int(1) << (bin_index & 63)
    return feature_tag | pack_split(0, CATEGORICAL_SPLIT, get_missing_go_right(best_split))


def get_bin_sum(histogram: Value, offset: int, bin_stride: int) -> Value:
    return histogram[offset] - histogram[offset - bin_stride]


def compute_bin_deviation(
    histogram: Value, offset: int, bin_stride: int, last_offset: int, stat_offset: int
) -> Value:
    bin_gradient = get_bin_sum(histogram, stat_offset + offset, bin_stride)
    return compute_gradient_deviation(
        bin_gradient,
        get_bin_sum(histogram, offset, bin_stride),
        histogram[stat_offset + last_offset],
        histogram[last_offset],
    )


def _list_category_keys(
    histogram: Value,
    n_bins: int,
    bin_stride: int,
    stat_stride: int,
    keys: Value,
    layout: HistogramLayout,
) -> Value:
    """Write a sort key for each nonempty bin except bin 0, and return their number."""
    last_offset = (n_bins - 1) * bin_stride
    stat_offset = (
        select_sort_stat(histogram, last_offset, bin_stride, stat_stride, layout) * stat_stride
    )
    n_categories = to_int(0)
    for position in range(1, n_bins):
        offset = position * bin_stride
        is_nonempty = False
        for stat_index in range(layout.n_stats):
            is_nonempty = (
                is_nonempty
                or get_bin_sum(histogram, stat_index * stat_stride + offset, bin_stride) != 0
            )
        if is_nonempty:
            deviation = compute_bin_deviation(
                histogram, offset, bin_stride, last_offset, stat_offset
            )
            keys[n_categories * bin_stride] = compute_category_sort_key(
                deviation, get_bin_sum(histogram, offset, bin_stride), position
            )
            n_categories += 1
    return n_categories


def select_sort_stat(
    histogram: Value, last_offset: int, bin_stride: int, stat_stride: int, layout: HistogramLayout
) -> Value:
    """Return the index of the gradient in which some category deviates most from the mean."""
    best_stat = to_int(1)
    max_deviation = to_float(0)
    for stat_index in range(1, layout.n_gradients + 1 if layout.n_gradients > 1 else 0):
        for offset in range(bin_stride, last_offset + 1, bin_stride):
            deviation = absolute(
                compute_bin_deviation(
                    histogram, offset, bin_stride, last_offset, stat_index * stat_stride
                )
            )
            if deviation > max_deviation:
                max_deviation = deviation
                best_stat = stat_index
    return best_stat


def _sort_keys(keys: Value, count: int, bin_stride: int) -> None:
    """Sort in place with Shellsort, which needs neither recursion nor extra memory."""
    gap = to_int(1)
    while gap < count // 3:
        gap = 3 * gap + 1
    while gap > 0:
        for i in range(gap, count):
            key = keys[i * bin_stride]
            hole = i
            while hole >= gap and keys[(hole - gap) * bin_stride] > key:
                keys[hole * bin_stride] = keys[(hole - gap) * bin_stride]
                hole -= gap
            keys[hole * bin_stride] = key
        gap = gap // 3
