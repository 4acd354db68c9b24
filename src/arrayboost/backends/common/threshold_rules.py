"""The rules for selecting a column's bin thresholds, compiled by both Numba and CUDA.

Thresholds are weighted quantiles, except that a heavy value, which would fill a bin by itself,
gets a threshold on each side.
"""

from arrayboost.backends.common.primitives import Value, to_float

MAX_WEIGHT = 2**63 - 1


def is_light_weight(weight: int, remaining_weight: int, max_bins: int, n_heavy: int) -> Value:
    """Return whether the heaviest value after `n_heavy` heavy ones is not heavy.

    A value is heavy if its weight exceeds the mean weight per bin that remains after each heavier
    value has taken one bin. A heavy value needs up to two thresholds, which limits their number.
    """
    mean_weight = to_float(remaining_weight) / to_float(max_bins - n_heavy)
    return n_heavy == (max_bins - 1) // 2 or to_float(weight) <= mean_weight


def compute_quantile_weight(step: int, n_steps: int, total: int, tail_refinement: float) -> Value:
    """Return the cumulative weight for threshold `step`, from 1 to `n_steps`. It increases.

    `tail_refinement` blends the level with a smoothstep, which narrows the bins in both tails.
    """
    fraction = to_float(step) / to_float(n_steps + 1)
    smoothstep = fraction * fraction * (3.0 - 2.0 * fraction)
    return to_float(total) * (fraction + tail_refinement * (smoothstep - fraction))


def is_next_candidate_closer(weight: int, next_weight: int, quantile_weight: float) -> Value:
    """The first two arguments are the cumulative weights of consecutive candidates."""
    return to_float(weight + next_weight) / 2.0 < quantile_weight
