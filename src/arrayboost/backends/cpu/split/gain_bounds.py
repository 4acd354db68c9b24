"""A division-free test that rejects a feature faster than its splits can be scored.

The test may accept a feature that then loses, but never rejects one that would win or tie. An L1
penalty only lowers a score, so the bounds here and in the other searches ignore it.
"""

from numba import uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.primitives import to_float, to_int
from arrayboost.backends.common.split_math import square
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.records import SplitParams

BOUND_TOLERANCE = 2.0**-40
"""Bounds are loosened by this fraction of the score, which far exceeds their rounding error."""


@jit_inline
def can_reach_score(
    min_score: float,
    hessians: HostArray,
    gradients: HostArray,
    n_bins: int,
    bin_stride: int,
    missing_go_right: int,
    params: SplitParams,
) -> bool:
    """Return whether a threshold might score at least `min_score`, for a single gradient.

    `hessians` and `gradients` are one feature's prefix sums, with bins `bin_stride` apart.

    Let G and H be the node's totals and S = H + 2·l2. If the left child's sums are H/2 + u and
    G/2 + v, the score is G²/S + S·(v - u·G/S)² / (S²/4 - u²). It reaches `min_score` if

        (v - u·G/S)² + excess·u² >= excess·S²/4,  where excess = min_score/S - (G/S)².

    The loop evaluates that with no division, branch or store, so it vectorizes well.
    """
    last = (n_bins - 1) * bin_stride
    hessian, gradient = hessians[last], gradients[last]
    skipped_hessian = hessians[0] * missing_go_right
    skipped_gradient = gradients[0] * missing_go_right
    if hessian < 2 * params.min_hessian:
        return False
    total = to_float(hessian) + 2.0 * params.l2
    mean = to_float(gradient) / total
    excess = min_score / total - mean * mean
    cutoff = (excess * total * 0.25 - min_score * BOUND_TOLERANCE) * total
    cutoff -= square(skipped_gradient) * BOUND_TOLERANCE
    mid_hessian, mid_gradient = 0.5 * hessian + skipped_hessian, 0.5 * gradient + skipped_gradient
    min_prefix = skipped_hessian + params.min_hessian
    valid_width = hessian - 2 * params.min_hessian
    n_passing = 0
    for i in range(n_bins):
        u = to_float(hessians[i * bin_stride]) - mid_hessian
        deviation = to_float(gradients[i * bin_stride]) - mid_gradient - mean * u
        # One unsigned comparison checks `min_hessian` for both children.
        is_valid = uint64(hessians[i * bin_stride] - min_prefix) <= uint64(valid_width)
        n_passing += to_int(is_valid & (deviation * deviation + excess * u * u >= cutoff))
    return n_passing > 0
