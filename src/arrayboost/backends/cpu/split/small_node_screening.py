"""Shortcuts for the many tiny nodes of a fully grown tree.

They compute exact scores in vectors, only to select what the scalar search must then look at.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import float64, int64, uint8, uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.primitives import to_int, where
from arrayboost.backends.common.split_math import (
    NO_SPLIT,
    compute_split_score,
    satisfies_min_child,
    square,
)
from arrayboost.backends.common.split_search import has_missing
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.simd.alignment import allocate_aligned_zeros
from arrayboost.backends.cpu.simd.intrinsics import allocate_on_stack
from arrayboost.backends.cpu.simd.vectors import (
    blend_vectors,
    broadcast_scalar,
    load_vector,
    store_vector,
)
from arrayboost.backends.records import (
    MAX_FEATURE_BLOCK_WIDTH,
    N_BIN_VALUES,
    ZERO_GAIN_IF_IMPURE,
    FeatureSampler,
    HistogramLayout,
    SplitParams,
)

MAX_SCREENED_ROWS = 24
"""`score_all_features` is quadratic in the row count, and pays up to this many."""
_MIN_SCREENED_FEATURES = 3
_N_LANES = MAX_FEATURE_BLOCK_WIDTH


class ScreeningScratch(NamedTuple):
    """Each array has one row per thread."""

    bins: HostArray
    """(row, lane): the node's bins for one feature block."""
    integers: HostArray
    """Each row's index, hessian and gradient; then each lane's left hessian and gradient sums."""
    feature_scores: HostArray


def allocate_screening_scratch(n_threads: int, layout: HistogramLayout) -> ScreeningScratch:
    return ScreeningScratch(
        allocate_aligned_zeros((n_threads, MAX_SCREENED_ROWS, _N_LANES), np.uint8),
        allocate_aligned_zeros((n_threads, 5, _N_LANES), np.int64),
        allocate_aligned_zeros((n_threads, (layout.n_feature_blocks + 1) * _N_LANES), np.float64),
    )


def can_screen_features(
    layout: HistogramLayout,
    params: SplitParams,
    sampler: FeatureSampler,
    monotonic_cst: HostArray | None,
) -> bool:
    """Return whether `score_all_features` gives the same scores as the exhaustive search."""
    is_plain_score = not (params.use_entropy or params.l1)
    is_unconstrained = is_plain_score and not params.n_thresholds and monotonic_cst is None
    uses_all_features = sampler.n_sampled == layout.n_features >= _MIN_SCREENED_FEATURES
    return is_unconstrained and uses_all_features and layout.n_stats == 2


@jit_inline
def score_all_features(
    row_indices: HostArray,
    ranges: HostArray,
    feature_blocks: HostArray,
    stats: HostArray,
    layout: HistogramLayout,
    params: SplitParams,
    scratch: ScreeningScratch,
    thread_index: int,
) -> None:
    """Write each feature's best score to the thread's `feature_scores`, with no histogram.

    `ranges` is (shard, 2) and covers at most `MAX_SCREENED_ROWS` rows. `feature_blocks` is (block,
    row, lane) uint8, and `stats` interleaves each row's hessian and gradient. A feature with a
    missing value in the node gets infinity, so that it is always searched.

    Each row supplies one threshold for each of the 32 features of a block. Comparing every row with
    it gives all 32 left sums by masked vector additions.
    """
    bins, integers = scratch.bins[thread_index], scratch.integers[thread_index]
    rows, hessians, gradients = integers[0], integers[1], integers[2]
    left_hessians, left_gradients = integers[3], integers[4]
    n_rows = hessian = gradient = 0
    for shard in range(len(ranges)):
        for row in row_indices[ranges[shard, 0] : ranges[shard, 1]]:
            row_hessian, row_gradient = stats[2 * row], stats[2 * row + 1]
            rows[n_rows], hessians[n_rows], gradients[n_rows] = row, row_hessian, row_gradient
            hessian, gradient = hessian + hessians[n_rows], gradient + gradients[n_rows]
            n_rows += 1
    min_hessian = max(params.min_hessian, params.min_leaf_count)
    zeros = broadcast_scalar(_N_LANES, int64(0))
    for block in range(len(feature_blocks)):
        best_scores = scratch.feature_scores[thread_index, block * layout.feature_block_width :]
        for j in range(n_rows):
            source, target = feature_blocks[block, rows[j]], bins[j]
            for lane in range(len(source)):
                target[lane] = source[lane]
        for lane in range(_N_LANES):
            best_scores[lane] = NO_SPLIT
        for i in range(n_rows):
            thresholds = load_vector(bins, i * _N_LANES, _N_LANES)
            hessian_sums, gradient_sums = zeros, zeros
            for j in range(n_rows):
                is_left = load_vector(bins, j * _N_LANES, _N_LANES) <= thresholds
                with_row = hessian_sums + broadcast_scalar(_N_LANES, hessians[j])
                hessian_sums = blend_vectors(is_left, with_row, hessian_sums)
                with_row = gradient_sums + broadcast_scalar(_N_LANES, gradients[j])
                gradient_sums = blend_vectors(is_left, with_row, gradient_sums)
            store_vector(left_hessians, 0, hessian_sums)
            store_vector(left_gradients, 0, gradient_sums)
            row_bins = bins[i]
            for lane in range(len(row_bins)):
                left, left_hessian = left_gradients[lane], left_hessians[lane]
                is_valid = satisfies_min_child(left_hessian, hessian, min_hessian)
                left_term, right_term = square(left), square(gradient - left)
                score = compute_split_score(
                    left_term, right_term, left_hessian, hessian, is_valid, params.l2
                )
                score = where(row_bins[lane] == uint8(0), math.inf, score)
                best_scores[lane] = where(score > best_scores[lane], score, best_scores[lane])


@jit_inline
def reduce_to_best_gini_split(
    histogram: HostArray,
    bin_indices: HostArray,
    n_bins: int,
    bin_stride: int,
    layout: HistogramLayout,
    params: SplitParams,
) -> int:
    """Shrink a compact multiclass histogram, in place, to the bins that its best split needs.

    Returns the new bin count. Any other kind of histogram is left unchanged. A small node lacks
    most classes, and this skips them, whereas the scalar search visits every class for every bin.
    """
    is_plain = not (params.use_entropy or params.weight_stat or has_missing(histogram, 1, layout))
    if not is_plain or params.zero_gain_policy != ZERO_GAIN_IF_IMPURE or layout.n_gradients == 1:
        return n_bins
    left_squares = allocate_on_stack(float64, N_BIN_VALUES)
    right_squares = allocate_on_stack(float64, N_BIN_VALUES)
    last, stride, n_thresholds = (n_bins - 1) * bin_stride, uint64(bin_stride), uint64(n_bins - 1)
    for i in range(n_thresholds):
        left_squares[i] = right_squares[i] = 0.0
    for stat in range(uint64(1), uint64(layout.n_gradients + 1)):
        total = histogram[uint64(last) + stat]
        for i in range(n_thresholds if total else uint64(0)):
            left = histogram[i * stride + stat]
            left_squares[i] += square(left)
            right_squares[i] += square(total - left)
    best_score, best, counts = NO_SPLIT, 1, histogram[params.count_stat :]
    for i in range(n_thresholds):
        left_hessian, hessian = histogram[i * stride], histogram[last]
        is_valid = satisfies_min_child(left_hessian, hessian, params.min_hessian)
        is_valid &= satisfies_min_child(counts[i * stride], counts[last], params.min_leaf_count)
        score = compute_split_score(
            left_squares[i], right_squares[i], left_hessian, hessian, is_valid, params.l2
        )
        best = where(score > best_score, to_int(i), best)
        best_score = where(score > best_score, score, best_score)
    return _drop_other_bins(best, histogram, bin_indices, bin_stride, last)


@jit_inline
def _drop_other_bins(
    best: int, histogram: HostArray, bin_indices: HostArray, bin_stride: int, last: int
) -> int:
    """Keep bin 0, bin `best`, the last bin, and the next non-empty one for `center_threshold`."""
    target, best_hessian = bin_stride, histogram[best * bin_stride]
    for source in range(best * bin_stride, last + 1, bin_stride):
        if (
            source == last
            or target == bin_stride
            or histogram[uint64(target - bin_stride)] == best_hessian
        ):
            for k in range(uint64(bin_stride)):
                histogram[uint64(target) + k] = histogram[uint64(source) + k]
            bin_indices[target], target = bin_indices[source], target + bin_stride
    return target // bin_stride
