"""The search for a node's best threshold, compiled by both Numba and CUDA.

`histogram` is a flat int64 array with one feature's prefix sums for one node: the element at
`stat_index * stat_stride + bin_index * bin_stride` sums that statistic over all bins up to and
including `bin_index`. `last_offset` is the offset of the last bin, which therefore holds the node's
totals. So scoring a threshold takes constant time, and the strides let each backend choose its
memory layout. A compact histogram omits empty bins other than bin 0, and `bin_indices`, with the
same `bin_stride`, lists the bins that it has.

Split candidates are stored in flat arrays. Candidate i consists of:

    scores[2 * i]               its score
    scores[2 * i + 1]           its gain
    splits[i]                   its packed split
    bitsets[4 * i : 4 * i + 4]  the categories that go left, if it is categorical

`feature_tag` is a packed split with only the feature and its rank set. No function allocates.
"""

from arrayboost.backends.common.node_format import (
    CATEGORICAL_SPLIT,
    get_bin_threshold,
    get_missing_go_right,
    pack_split,
)
from arrayboost.backends.common.primitives import Value, to_float, to_int
from arrayboost.backends.common.split_math import (
    MAX_SCORE,
    NO_SPLIT,
    add_min_gain,
    center_threshold,
    compute_entropy_score,
    compute_entropy_term,
    compute_node_score,
    compute_split_score,
    contains_quantile,
    equalize_left_gradient,
    get_comparison_score,
    get_monotonic_sign,
    is_better_split,
    is_impure,
    satisfies_min_child,
    send_missing_to_heavier_child,
    square,
    square_thresholded,
    violates_monotonicity,
)
from arrayboost.backends.records import (
    ZERO_GAIN_IF_IMPURE,
    ZERO_GAIN_NEVER,
    HistogramLayout,
    SplitParams,
)

NO_IMPROVEMENT, CANNOT_SPLIT = -1, -2


def compute_required_score(
    histogram: Value,
    last_offset: int,
    stat_stride: int,
    layout: HistogramLayout,
    params: SplitParams,
) -> Value:
    """Return the score that a split of this node must exceed; `MAX_SCORE` if none is allowed."""
    hessian = histogram[last_offset]
    terms = to_float(0)
    has_impurity = False
    for stat_index in range(1, layout.n_gradients + 1):
        gradient = histogram[last_offset + stat_index * stat_stride]
        terms += _compute_score_term(gradient, hessian, params)
        has_impurity = has_impurity or is_impure(gradient, hessian, layout.n_gradients)
    node_score = terms if params.use_entropy != 0 else compute_node_score(terms, hessian, params.l2)
    can_split = histogram[last_offset + params.count_stat * stat_stride] >= params.min_split_count
    can_split = can_split and (has_impurity or params.zero_gain_policy != ZERO_GAIN_IF_IMPURE)
    return add_min_gain(
        node_score, can_split, params.zero_gain_policy != ZERO_GAIN_NEVER, params.min_gain
    )


def score_bin(
    histogram: Value,
    offset: int,
    missing_go_right: int,
    bin_stride: int,
    last_offset: int,
    stat_stride: int,
    monotonic_sign: int,
    layout: HistogramLayout,
    params: SplitParams,
) -> Value:
    """Return the score of the split after the bin at `offset`, or `NO_SPLIT` if it is invalid.

    A gradient that violates `monotonic_sign` contributes no gain, and the split is invalid if all
    gradients violate it.
    """
    if (
        params.n_thresholds > 0
        and offset > 0
        and not contains_quantile(
            histogram[offset - bin_stride],
            histogram[offset],
            histogram[last_offset],
            params.n_thresholds,
            params.phase,
        )
    ):
        return to_float(NO_SPLIT)
    left_hessian = _get_left_sum(histogram, 0, offset, missing_go_right)
    left_terms = to_float(0)
    right_terms = to_float(0)
    n_violations = to_int(0)
    for stat_index in range(1, layout.n_gradients + 1):
        left_gradient = _get_left_sum(histogram, stat_index * stat_stride, offset, missing_go_right)
        gradient = histogram[stat_index * stat_stride + last_offset]
        if monotonic_sign != 0:
            sign = get_monotonic_sign(
                monotonic_sign, histogram[0], histogram[offset], histogram[last_offset]
            )
            if violates_monotonicity(
                left_gradient,
                gradient,
                left_hessian,
                histogram[last_offset],
                sign,
                params.l1,
                params.l2,
            ):
                left_gradient = equalize_left_gradient(
                    gradient, left_hessian, histogram[last_offset], params.l2
                )
                n_violations += 1
        left_terms += _compute_score_term(left_gradient, left_hessian, params)
        right_terms += _compute_score_term(
            gradient - left_gradient, histogram[last_offset] - left_hessian, params
        )
    allowed = satisfies_min_child(left_hessian, histogram[last_offset], params.min_hessian)
    allowed &= n_violations < layout.n_gradients
    count_offset = params.count_stat * stat_stride
    allowed &= satisfies_min_child(
        _get_left_sum(histogram, count_offset, offset, missing_go_right),
        histogram[count_offset + last_offset],
        params.min_leaf_count,
    )
    if params.weight_stat > 0:
        weight_offset = params.weight_stat * stat_stride
        left_weight = _get_left_sum(histogram, weight_offset, offset, missing_go_right)
        allowed &= satisfies_min_child(
            left_weight, histogram[weight_offset + last_offset], params.min_weight
        )
    if params.use_entropy != 0:
        return compute_entropy_score(left_terms, right_terms, allowed)
    return compute_split_score(
        left_terms, right_terms, left_hessian, histogram[last_offset], allowed, params.l2
    )


def _compute_score_term(gradient: int, hessian: int, params: SplitParams) -> Value:
    if params.use_entropy != 0:
        return compute_entropy_term(gradient, hessian)
    if params.l1 > 0:
        return square_thresholded(gradient, params.l1)
    return square(gradient)


def _get_left_sum(histogram: Value, stat_offset: int, offset: int, missing_go_right: int) -> Value:
    return histogram[stat_offset + offset] - histogram[stat_offset] * missing_go_right


def has_missing(histogram: Value, stat_stride: int, layout: HistogramLayout) -> bool:
    found = False
    for stat_index in range(layout.n_stats):
        found = found or histogram[stat_index * stat_stride] != 0
    return found


def find_next_nonempty_bin(
    histogram: Value,
    bin_threshold: int,
    bin_stride: int,
    last_offset: int,
    stat_stride: int,
    layout: HistogramLayout,
) -> Value:
    """Return the first nonempty bin above `bin_threshold`."""
    next_bin = bin_threshold + 1
    while next_bin * bin_stride < last_offset:
        for stat_index in range(layout.n_stats):
            if (
                histogram[stat_index * stat_stride + next_bin * bin_stride]
                != histogram[stat_index * stat_stride + bin_threshold * bin_stride]
            ):
                return next_bin
        next_bin += 1
    return next_bin


def finalize_split(
    histogram: Value,
    bin_stride: int,
    last_offset: int,
    stat_stride: int,
    layout: HistogramLayout,
    split: Value,
) -> Value:
    """Assign the bins that are empty in this node, including that of missing values, to a side."""
    next_bin = find_next_nonempty_bin(
        histogram, get_bin_threshold(split), bin_stride, last_offset, stat_stride, layout
    )
    return center_threshold(
        assign_missing_direction(histogram, bin_stride, last_offset, stat_stride, layout, split),
        get_bin_threshold(split),
        next_bin,
    )


def assign_missing_direction(
    histogram: Value,
    bin_stride: int,
    last_offset: int,
    stat_stride: int,
    layout: HistogramLayout,
    split: Value,
) -> Value:
    if has_missing(histogram, stat_stride, layout):
        return split
    return send_missing_to_heavier_child(
        split, histogram[get_bin_threshold(split) * bin_stride], histogram[last_offset]
    )


def search_compact_histogram(
    histogram: Value,
    bin_indices: Value,
    n_bins: int,
    bin_stride: int,
    stat_stride: int,
    feature_tag: int,
    monotonic_sign: int,
    layout: HistogramLayout,
    params: SplitParams,
    scores: Value,
    splits: Value,
    candidate_index: int,
) -> bool:
    """Update the candidate from a compact histogram. Return False if the node cannot be split."""
    best_split = find_best_threshold(
        histogram,
        n_bins,
        bin_stride,
        stat_stride,
        feature_tag,
        monotonic_sign,
        to_float(0),
        layout,
        params,
        scores,
        splits,
        candidate_index,
    )
    if best_split >= 0:
        next_bin = find_next_nonempty_bin(
            histogram,
            get_bin_threshold(best_split),
            bin_stride,
            (n_bins - 1) * bin_stride,
            stat_stride,
            layout,
        )
        bin_threshold = bin_indices[get_bin_threshold(best_split) * bin_stride]
        splits[candidate_index] = center_threshold(
            feature_tag | get_missing_go_right(best_split),
            bin_threshold,
            bin_indices[next_bin * bin_stride],
        )
    return best_split != CANNOT_SPLIT


def find_best_threshold(
    histogram: Value,
    n_bins: int,
    bin_stride: int,
    stat_stride: int,
    feature_tag: int,
    monotonic_sign: int,
    penalty: float,
    layout: HistogramLayout,
    params: SplitParams,
    scores: Value,
    splits: Value,
    candidate_index: int,
) -> Value:
    """Score every threshold, with missing values on each side, and update the candidate.

    Return `CANNOT_SPLIT`, `NO_IMPROVEMENT`, or a split whose threshold is a position in
    `histogram`. In the last case, the caller must write the final split to `splits`.
    """
    last_offset = (n_bins - 1) * bin_stride
    required_score = (
        compute_required_score(histogram, last_offset, stat_stride, layout, params) + penalty
    )
    if required_score >= MAX_SCORE:
        return to_int(CANNOT_SPLIT)
    score = to_float(NO_SPLIT)
    bin_score = score
    best_split = to_int(0)
    for missing_go_right in range(1 + to_int(has_missing(histogram, stat_stride, layout))):
        for position in range(n_bins - 1):
            offset = position * bin_stride
            # Passing a constant 0 compiles a loop without the monotonicity check.
            if monotonic_sign == 0:
                bin_score = score_bin(
                    histogram,
                    offset,
                    missing_go_right,
                    bin_stride,
                    last_offset,
                    stat_stride,
                    to_int(0),
                    layout,
                    params,
                )
            else:
                bin_score = score_bin(
                    histogram,
                    offset,
                    missing_go_right,
                    bin_stride,
                    last_offset,
                    stat_stride,
                    monotonic_sign,
                    layout,
                    params,
                )
            if is_better_split(
                bin_score, pack_split(0, position, missing_go_right), score, best_split
            ):
                score = bin_score
                best_split = pack_split(0, position, missing_go_right)
    if not improves_candidate(score, feature_tag, required_score, scores, splits, candidate_index):
        return to_int(NO_IMPROVEMENT)
    store_candidate(score, feature_tag, required_score, scores, splits, candidate_index)
    return assign_missing_direction(
        histogram, bin_stride, last_offset, stat_stride, layout, best_split
    )


def improves_candidate(
    score: float,
    split: int,
    required_score: float,
    scores: Value,
    splits: Value,
    candidate_index: int,
) -> bool:
    is_allowed = score >= 0 and score > required_score
    return is_allowed and is_better_split(
        score, split, scores[2 * candidate_index], splits[candidate_index]
    )


def store_candidate(
    score: float,
    split: int,
    required_score: float,
    scores: Value,
    splits: Value,
    candidate_index: int,
) -> None:
    scores[2 * candidate_index] = score
    scores[2 * candidate_index + 1] = score - required_score
    splits[candidate_index] = split


def reset_candidate(scores: Value, splits: Value, candidate_index: int) -> None:
    store_candidate(to_float(NO_SPLIT), to_int(-1), to_float(0), scores, splits, candidate_index)


def find_best_candidate(scores: Value, splits: Value, first: int, n_candidates: int) -> Value:
    """Return the index of a node's best candidate. Its score is negative if none is valid."""
    best = to_int(first)
    for candidate_index in range(first + 1, first + n_candidates):
        best_score = get_comparison_score(scores[2 * best], splits[best])
        if is_better_split(
            get_comparison_score(scores[2 * candidate_index], splits[candidate_index]),
            splits[candidate_index],
            best_score,
            splits[best],
        ):
            best = candidate_index
    return best


def accept_candidate(
    splits: Value, bitsets: Value, candidate_index: int, node_bitsets: Value, node: int
) -> Value:
    """Return the candidate's split and, if it is categorical, copy its bitset to `node`."""
    if get_bin_threshold(splits[candidate_index]) == CATEGORICAL_SPLIT:
        for word in range(4):
            node_bitsets[4 * node + word] = bitsets[4 * candidate_index + word]
    return splits[candidate_index]
