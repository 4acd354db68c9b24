"""The (node, feature) masks that combine interaction constraints with feature subsampling.

A node's *stream* selects its random sample. It is the node's position in its level or, in
best-first growth, its position in a complete level, which does not depend on which other nodes have
been split.
"""

from arrayboost.arrays import HostArray
from arrayboost.backends.common.feature_sampling import (
    count_kept_features,
    get_next_feature,
    mark_sampled_features,
)
from arrayboost.backends.common.growth_rules import derive_level_sampler
from arrayboost.backends.common.hashing import get_permutation_start, get_permutation_stride
from arrayboost.backends.common.node_format import LOW_32_BITS, get_feature
from arrayboost.backends.cpu.decorators import jit_inline, jit_kernel
from arrayboost.backends.cpu.growth_state import TreeState
from arrayboost.backends.cpu.records import Records, load_tuple
from arrayboost.backends.fused_growth import InteractionConstraints, TreeGrowthConfig
from arrayboost.backends.records import FeatureSampler


@jit_kernel
def sample_feature_masks(
    sampler: FeatureSampler, first_position: int, feature_mask: HostArray
) -> None:
    """Mark the sampled features of consecutive nodes, when there are no constraints."""
    for i in range(len(feature_mask)):
        mark_sampled_features(feature_mask[i], first_position + i, feature_mask.shape[1], sampler)


@jit_inline
def compute_step_masks(
    _a: int,
    _b: int,
    _c: int,
    thread_index: int,
    steps: Records,
    config_buffer: HostArray,
    tree: TreeState,
    interactions: InteractionConstraints,
    path: HostArray,
    feature_mask: HostArray,
) -> None:
    """Fill the masks of the step's nodes in fused growth. `path` is scratch."""
    step, config = steps[0], load_tuple(config_buffer, TreeGrowthConfig)
    step.first_masked_node, sampler = step.start, derive_level_sampler(config.sampler, step.depth)
    for position in range(step.stop - step.start):
        node, complete_position = step.start + position, 0
        for height in range(step.depth):
            # Right children have even indices.
            complete_position |= (~node & 1) << min(height, 32)
            node = tree.node_info[node].parent
            path[height] = get_feature(tree.nodes[node])
        _mark_allowed_features(path[: step.depth], interactions, feature_mask[position])
        stream = complete_position & LOW_32_BITS if config.max_leaves else position
        _subsample_allowed_features(sampler, stream, feature_mask[position])


@jit_inline
def _mark_allowed_features(
    path: HostArray, interactions: InteractionConstraints, mask: HostArray
) -> None:
    """Allow the columns on `path` and, below `max_columns`, each group that contains them all."""
    feature_to_column, group_masks = interactions.feature_to_column, interactions.group_masks
    for feature in range(len(mask)):
        mask[feature] = False
    n_columns = 0
    for used in path:
        n_columns += not mask[used]
        for feature in range(len(mask)):
            mask[feature] |= feature_to_column[feature] == feature_to_column[used]
    for group in range(len(group_masks) if n_columns < interactions.max_columns else 0):
        contains_path = True
        for used in path:
            contains_path &= group_masks[group, used]
        for feature in range(len(mask) if contains_path else 0):
            mask[feature] |= group_masks[group, feature]


@jit_inline
def _subsample_allowed_features(sampler: FeatureSampler, stream: int, mask: HostArray) -> None:
    """Keep the fraction `n_sampled / n_features` of the allowed features, rounded up."""
    n_features, n_allowed, n_visited = len(mask), 0, 0
    for feature in range(n_features):
        n_allowed += int(mask[feature])
    n_kept = count_kept_features(n_allowed, sampler.n_sampled, n_features)
    feature = get_permutation_start(sampler.seed, stream, sampler.prime)
    stride = get_permutation_stride(sampler.seed, stream, sampler.prime)
    for _rank in range(n_features if n_kept < n_allowed else 0):
        feature = get_next_feature(feature, stride, n_features, sampler)
        n_visited += int(mask[feature])
        mask[feature] &= n_visited <= n_kept


@jit_kernel
def compute_level_masks(
    paths: HostArray,
    streams: HostArray,
    interactions: InteractionConstraints,
    sampler: FeatureSampler,
    feature_mask: HostArray,
) -> None:
    """Fill the masks in depthwise growth. `paths[i]` lists the features of node i's ancestors."""
    for position in range(len(paths)):
        _mark_allowed_features(paths[position], interactions, feature_mask[position])
        _subsample_allowed_features(sampler, streams[position], feature_mask[position])
