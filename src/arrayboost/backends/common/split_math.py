"""The scalar formulas for split scores, constraints and tie-breaking.

G and H are sums of quantized gradients and hessians. `gradient` and `hessian` are a node's totals
unless stated otherwise. No function branches on data, so each also runs on whole arrays.
"""

from arrayboost.backends.common.node_format import get_bin_threshold
from arrayboost.backends.common.portable_math import log
from arrayboost.backends.common.primitives import Value, round_to_even, to_float, to_int, where

NO_SPLIT = -1.0
"""The score of an invalid split. Valid scores are non-negative."""
SCORE_EPSILON = 2.0**-48
"""Relative differences between scores that are smaller than this are rounding error."""
MAX_SCORE = 1e300
"""The required score of a node that must not be split."""
FALLBACK_FEATURE = 1 << 62
"""Flags a split on an unsampled feature, searched because no sampled one had a valid split."""


def compute_gradient_deviation(
    gradient: Value, hessian: Value, node_gradient: Value, node_hessian: Value
) -> Value:
    """Return a category's gradient sum minus its expected value under the node's mean G/H."""
    mean = to_float(node_gradient) / where(node_hessian > 0, to_float(node_hessian), 1.0)
    return to_float(gradient) - mean * to_float(hessian)


def compute_category_sort_key(deviation: Value, hessian: Value, position: Value) -> Value:
    """Return an int64 key that orders categories by mean gradient, then by `position`.

    The low 8 bits hold `position`. The mean is mapped monotonically into (-1, 1) and scaled by
    2**52 to fill the bits above.
    """
    mean = deviation / (to_float(hessian) + 1.0)
    bounded = mean / (1.0 + where(mean < 0.0, -mean, mean))
    return to_int(round_to_even(bounded * 4503599627370496.0)) * 256 + position


def square(total: Value) -> Value:
    return to_float(total) * to_float(total)


def soft_threshold(gradient: Value, l1: float) -> Value:
    """Move a float sum of gradients towards 0 by `l1`, which applies an L1 penalty to its leaf."""
    return gradient - where(gradient > l1, l1, where(gradient < -l1, -l1, gradient))


def square_thresholded(total: Value, l1: float) -> Value:
    """Return what replaces G² in a score under an L1 penalty. It never exceeds `square`."""
    thresholded = soft_threshold(to_float(total), l1)
    return thresholded * thresholded


def compute_entropy_term(gradient: Value, hessian: Value) -> Value:
    """Return G ln(G/H) + 64 G. The second term keeps it positive, and cancels in a gain."""
    ratio = to_float(gradient) / where(hessian > 0, to_float(hessian), 1.0)
    return to_float(gradient) * (log(ratio) + 64.0)


def compute_node_score(squared_gradients: Value, hessian: Value, l2: float) -> Value:
    """Return G²/(H + l2) for an unsplit node, given G² summed over the gradients."""
    return squared_gradients / where(hessian > 0, to_float(hessian) + l2, 1.0)


def is_impure(gradient: Value, hessian: Value, n_gradients: int) -> Value:
    """Whether a class has some, but not all, of a node's weight.

    If `n_gradients` is 1, `gradient` is the difference between the weights of two classes.
    """
    return (gradient != hessian) & (gradient != (-hessian if n_gradients == 1 else 0))


def add_min_gain(
    node_score: Value, can_split: Value, allows_zero_gain: Value, min_gain: float
) -> Value:
    """Return the score that a split must exceed, allowing for rounding error in `node_score`."""
    required_score = where(
        allows_zero_gain,
        node_score * (1.0 - SCORE_EPSILON) - 0.5,
        node_score * (1.0 + SCORE_EPSILON),
    )
    return where(can_split, required_score + min_gain, MAX_SCORE)


def compute_category_penalty(
    feature: Value, n_categories: Value, first_penalized_feature: int, penalty: float
) -> Value:
    """The extra gain required of a split that chose among all subsets of `n_categories`."""
    return where(feature >= first_penalized_feature, to_float(n_categories) * penalty, 0.0)


def satisfies_min_child(left: Value, total: Value, minimum: int) -> Value:
    return (left >= minimum) & (total - left >= minimum)


def compute_quantile_scale(hessian: Value, n_quantiles: float) -> Value:
    return n_quantiles / where(hessian > 0, to_float(hessian), 1.0)


def count_quantiles(hessian_prefix: Value, scale: Value, phase: float) -> Value:
    """Return a float that increases by 1 at each quantile."""
    return round_to_even(to_float(hessian_prefix) * scale + phase)


def contains_quantile(
    hessian_before: Value, hessian_through: Value, hessian: Value, n_quantiles: float, phase: float
) -> Value:
    """Whether a bin contains one of the node's `n_quantiles` hessian-weighted quantiles.

    `hessian_before` and `hessian_through` are the prefix sums without and with the bin.
    """
    scale = compute_quantile_scale(hessian, n_quantiles)
    count_before = count_quantiles(hessian_before, scale, phase)
    return count_before != count_quantiles(hessian_through, scale, phase)


def get_monotonic_sign(
    monotonic_sign: Value, missing_hessian: Value, hessian_through: Value, hessian: Value
) -> Value:
    """Return the constraint on a split, which is 0 if it only isolates the missing values."""
    return monotonic_sign * to_int(
        (hessian_through > missing_hessian) & (hessian_through < hessian)
    )


def violates_monotonicity(
    left_gradient: Value,
    gradient: Value,
    left_hessian: Value,
    hessian: Value,
    monotonic_sign: Value,
    l1: float,
    l2: float,
) -> Value:
    """Whether the children's values, -G/(H + l2), are ordered against `monotonic_sign`."""
    left = to_float(left_gradient)
    right = to_float(gradient - left_gradient)
    if l1 > 0:
        left = soft_threshold(left, l1)
        right = soft_threshold(right, l1)
    left_term = left * (to_float(hessian - left_hessian) + l2)
    right_term = right * (to_float(left_hessian) + l2)
    return to_float(monotonic_sign) * (left_term - right_term) < 0.0


def equalize_left_gradient(
    gradient: Value, left_hessian: Value, hessian: Value, l2: float
) -> Value:
    """Return the left gradient sum that gives both children the same value, and so no gain."""
    left_fraction = (to_float(left_hessian) + l2) / (to_float(hessian) + 2.0 * l2 + 1.0)
    return to_int(to_float(gradient) * left_fraction)


def compute_split_score(
    left_squares: Value,
    right_squares: Value,
    left_hessian: Value,
    hessian: Value,
    allowed: Value,
    l2: float,
) -> Value:
    """Return G²/(H + l2) summed over both children, using one division.

    If the gradients are class weights, this is the Gini criterion.
    """
    left = to_float(left_hessian) + l2
    right = to_float(hessian - left_hessian) + l2
    score = (left_squares * right + right_squares * left) / where(allowed, left * right, 1.0)
    return where(allowed, score, NO_SPLIT)


def compute_entropy_score(left_terms: Value, right_terms: Value, allowed: Value) -> Value:
    """Return the entropy score or, with one gradient, Poisson's. No child's G may be 0."""
    is_valid = allowed & (left_terms > 0.0) & (right_terms > 0.0)
    return where(is_valid, left_terms + right_terms, NO_SPLIT)


def is_better_split(score: Value, split: Value, other_score: Value, other_split: Value) -> Value:
    return (score > other_score) | ((score == other_score) & (split < other_split))


def get_comparison_score(score: Value, split: Value) -> Value:
    """Return the score used to compare candidates. Fallbacks all tie, so the first one wins."""
    return where(split >= FALLBACK_FEATURE, 0.0, score)


def pack_feature_rank(split: Value, rank: Value, n_sampled: int) -> Value:
    """Store the feature's permutation `rank` in `split`, and flag it if it was not sampled."""
    return split | (rank << 32) | (to_int(rank >= n_sampled) << 62)


def center_threshold(split: Value, bin_threshold: Value, next_nonempty_bin: Value) -> Value:
    """Move the threshold to the middle of the empty bins above it.

    A split that only isolates the missing values, with a `bin_threshold` of 0, does not move.
    """
    middle = where(bin_threshold > 0, (bin_threshold + next_nonempty_bin - 1) >> 1, bin_threshold)
    return split + ((middle - get_bin_threshold(split)) << 1)


def send_missing_to_heavier_child(split: Value, left_hessian: Value, hessian: Value) -> Value:
    """Set `missing_go_right` in `split` if the right child has the larger hessian."""
    return split | to_int(left_hessian < hessian - left_hessian)
