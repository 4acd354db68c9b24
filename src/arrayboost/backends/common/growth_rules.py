"""The rules that every driver of tree growth must follow to grow the same tree.

They are scalar functions, so that Python and the compiled growth loop call the same code.
"""

from typing import NamedTuple

from arrayboost.backends.common.hashing import hash_random
from arrayboost.backends.records import (
    ZERO_GAIN_ALWAYS,
    ZERO_GAIN_NEVER,
    FeatureSampler,
    SplitParams,
)

N_RANDOM_THRESHOLDS = 8.0
"""How many quantiles of each feature a level with random thresholds tries."""
_PHASE_STREAM = 2**32 - 1
"""The random stream of the phase. The streams from 0 belong to the level's nodes."""


class RandomThresholds(NamedTuple):
    n_thresholds: float
    phase: float


def derive_level_sampler(tree_sampler: FeatureSampler, depth: int) -> FeatureSampler:
    """Return the tree's sampler with an independent seed for the level at `depth`."""
    return FeatureSampler(
        hash_random(tree_sampler.seed, depth),
        tree_sampler.n_sampled,
        tree_sampler.prime,
        tree_sampler.shuffle_features,
    )


def derive_level_params(
    root_params: SplitParams, depth: int, level_seed: int, random_thresholds: float
) -> SplitParams:
    thresholds = sample_threshold_params(level_seed, random_thresholds)
    return root_params._replace(
        zero_gain_policy=get_level_zero_gain_policy(root_params.zero_gain_policy, depth),
        n_thresholds=thresholds.n_thresholds,
        phase=thresholds.phase,
    )


def get_level_zero_gain_policy(root_policy: int, depth: int) -> int:
    """`ZERO_GAIN_ALWAYS`, which accepts a split with zero gain, applies to the root only."""
    return ZERO_GAIN_NEVER if depth > 0 and root_policy == ZERO_GAIN_ALWAYS else root_policy


def sample_threshold_params(level_seed: int, probability: float) -> RandomThresholds:
    """Return a level's `SplitParams.n_thresholds` and `phase`.

    With that `probability` the level tries a few quantiles, at a uniformly random phase.
    Otherwise both values are 0, and it tries every threshold.
    """
    if probability > 0:
        phase = hash_random(level_seed, _PHASE_STREAM) * 2.0**-32 / probability
        if phase < 1:
            return RandomThresholds(N_RANDOM_THRESHOLDS, phase)
    return RandomThresholds(0.0, 0.0)


def is_leaf_splittable(gain: float) -> bool:
    """A leaf with no valid split has a negative gain, and any other has a positive one."""
    return gain > 0


def get_leaf_priority(gain: float, depth: int, position: int) -> tuple[float, int, int]:
    """Return a leaf's sort key. Best-first growth splits the leaf with the smallest key next.

    The largest gain comes first. Ties go to the shallower leaf, and then to the one further left:
    `position` is any index that increases from left to right within a level.
    """
    return -gain, depth, position


def count_max_level_nodes(max_leaves: int, depth: int) -> int:
    """Return a bound on a level's width. Its nodes are all leaves when it is created."""
    return min(1 << min(depth, 32), max_leaves & ~1)


def count_max_nodes(max_leaves: int, max_depth: int) -> int:
    """Return the sum of those bounds, which also counts the nodes that best-first growth prunes."""
    n_full_levels = min(max_leaves.bit_length(), max_depth + 1)
    return (1 << n_full_levels) - 1 + (max_depth + 1 - n_full_levels) * (max_leaves & ~1)
