"""Upper bounds on the score of each threshold of one feature, in single precision.

Let G and H be the node's totals and S = H + 2·l2. If the left child's sums are G/2 + v and
H/2 + u·S, the score is G²/S + (v - u·G)² / (S/4 - S·u²), summed over the gradients. The second
term has no cancellation against the first, so float32 resolves it, eight thresholds at a time.

Each bound is loosened by more than its rounding error, so screening never rejects a threshold that
would win or tie. An L1 penalty only lowers a score, and is ignored.
"""

from typing import NamedTuple

from numba import float32, float64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.primitives import power_of_two, to_float
from arrayboost.backends.common.split_math import square
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.histogram.constants import BINS_PER_VECTOR
from arrayboost.backends.cpu.numba_internals import leading_zeros, trailing_zeros
from arrayboost.backends.cpu.simd.float32_vectors import (
    compute_lane_maxima,
    narrow_to_float32,
    reduce_to_maximum,
)
from arrayboost.backends.cpu.simd.vectors import (
    broadcast_scalar,
    convert_to_bitmask,
    get_nonzero_bitmask,
    load_vector,
    store_vector,
)
from arrayboost.backends.cpu.split.gain_bounds import BOUND_TOLERANCE
from arrayboost.backends.records import HistogramLayout, SplitParams

_NARROW_BITS = 30
"""Sums are shifted right to at most this many bits, and a sign."""
_DENOMINATOR_ERROR = 2.0**-21
"""Bounds the absolute error of 1/4 - u²."""
_RELATIVE_SLACK, _NUMERATOR_SLACK = 2.0**-10, 2.0**-28
"""If M bounds the prefix sums, d = v - u·G has an error under M / 2**20. The true d² is therefore
under (1 + 2**-11) · (d² + M² / 2**28). The rest of the relative slack covers later roundings.
"""


class ScoreBounds(NamedTuple):
    """The bins that were screened. A bin's score is at most `offset + bound * unit`."""

    start: int
    stop: int
    max_bound: float
    offset: float
    unit: float


@jit_inline
def compute_score_bounds(
    histogram: HostArray,
    n_bins: int,
    start: int,
    stop: int,
    missing_go_right: int,
    layout: HistogramLayout,
    params: SplitParams,
    bounds: HostArray,
) -> ScoreBounds:
    """Write float32 `bounds` for at least a vector of bins, which all satisfy `min_hessian`.

    `bounds[i]` belongs to bin `start + i`, except that the last vector is moved back to end at
    `stop`.
    """
    hessian = histogram[n_bins - 1]
    gradients = histogram[n_bins : (1 + layout.n_gradients) * n_bins]
    total = to_float(hessian) + 2.0 * params.l2
    hessian_shift = max(64 - leading_zeros(hessian) - _NARROW_BITS, 0)
    significant_bits = 1
    for i in range(len(gradients)):
        significant_bits |= gradients[i] ^ (gradients[i] << 1)
    gradient_bits = 63 - leading_zeros(significant_bits)
    gradient_shift = max(gradient_bits - _NARROW_BITS, 0)
    gradient_scale = power_of_two(-gradient_shift)

    hessian_scale = _broadcast_float32(power_of_two(hessian_shift) / total)
    mid_hessian = _broadcast_float32((0.5 * hessian + histogram[0] * missing_go_right) / total)
    slack = _broadcast_float32(
        power_of_two(2 * (gradient_bits - gradient_shift)) * _NUMERATOR_SLACK
    )
    max_denominator = _broadcast_float32(0.25 - _DENOMINATOR_ERROR)
    min_denominator = _broadcast_float32(0.5 * (params.min_hessian + params.l2) / total)
    maxima, squared_totals = _broadcast_float32(0.0), 0.0
    for stat_start in range(0, len(gradients), n_bins):
        gradient, skipped = gradients[stat_start + n_bins - 1], gradients[stat_start]
        mid_gradient = _broadcast_float32(
            (0.5 * gradient + skipped * missing_go_right) * gradient_scale
        )
        total_gradient = _broadcast_float32(gradient * gradient_scale)
        squared_totals += square(gradient)
        for i in range(0, stop - start, BINS_PER_VECTOR):
            first_bin = min(start + i, stop - BINS_PER_VECTOR)
            hessians = load_vector(histogram, first_bin, BINS_PER_VECTOR)
            sums = load_vector(gradients, stat_start + first_bin, BINS_PER_VECTOR)
            u = narrow_to_float32(hessians, hessian_shift) * hessian_scale - mid_hessian
            deviation = narrow_to_float32(sums, gradient_shift) - mid_gradient - u * total_gradient
            denominator = compute_lane_maxima(max_denominator - u * u, min_denominator)
            terms = (deviation * deviation + slack) / denominator
            if stat_start:
                terms = terms + load_vector(bounds, i, BINS_PER_VECTOR)
            store_vector(bounds, i, terms)
            maxima = compute_lane_maxima(maxima, terms)
    unit = power_of_two(2 * gradient_shift) * (1.0 + _RELATIVE_SLACK) / total
    max_bound = float64(reduce_to_maximum(maxima))
    return ScoreBounds(start, stop, max_bound, squared_totals / total, unit)


@jit_inline
def _broadcast_float32(value: float) -> HostArray:
    return broadcast_scalar(BINS_PER_VECTOR, float32(value))


@jit_inline
def convert_to_bound(score: float, screened: ScoreBounds) -> float:
    """Return the least bound of a bin whose score is at least `score`."""
    return (score * (1.0 - BOUND_TOLERANCE) - screened.offset) / screened.unit


@jit_inline
def list_passing_bins(
    histogram: HostArray,
    n_bins: int,
    n_stats: int,
    screened: ScoreBounds,
    bounds: HostArray,
    min_bound: float,
    out: HostArray,
) -> int:
    """Write the bins whose bound is at least `min_bound` to `out`, and return their count.

    An empty bin is omitted, since it ties with its predecessor and loses. `start` is at least 1.
    """
    min_bounds, count = _broadcast_float32(min_bound), 0
    for i in range(0, screened.stop - screened.start, BINS_PER_VECTOR):
        mask = convert_to_bitmask(load_vector(bounds, i, BINS_PER_VECTOR) >= min_bounds)
        if not mask:
            continue
        first_bin, nonempty_mask = min(screened.start + i, screened.stop - BINS_PER_VECTOR), 0
        for index in range(first_bin, n_stats * n_bins, n_bins):
            previous = load_vector(histogram, index - 1, BINS_PER_VECTOR)
            sums = load_vector(histogram, index, BINS_PER_VECTOR)
            nonempty_mask |= get_nonzero_bitmask(sums - previous)
        mask &= nonempty_mask
        while mask:
            out[count] = first_bin + trailing_zeros(mask)
            mask, count = mask & mask - 1, count + 1
    return count
