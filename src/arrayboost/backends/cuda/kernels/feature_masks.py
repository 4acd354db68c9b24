"""The (node, feature) masks of the features that a level's nodes may split on.

They equal those of `cpu.tree.feature_masks`, which walks each node's path. Here a node derives its
state from its parent's, so the cost does not grow with the depth.
"""

from arrayboost.backends.common.feature_sampling import count_kept_features
from arrayboost.backends.common.hashing import get_permutation_start, get_permutation_stride
from arrayboost.backends.common.node_format import LOW_32_BITS, get_feature
from arrayboost.backends.common.primitives import Value
from arrayboost.backends.cuda.kernels.arguments import FeatureGroups, PathStates
from arrayboost.backends.cuda.kernels.dialect import (
    BoolPtr,
    FeatureSamplerPtr,
    Int32Ptr,
    Int64Ptr,
    ballot_sync,
    int32,
    int64,
    is_null,
    popc,
    uint32,
)
from arrayboost.backends.cuda.kernels.threads import (
    FULL_MASK,
    get_global_thread_index,
    get_lane_index,
    reduce_warp_sum,
)
from arrayboost.backends.cuda.launch_config import WARP_SIZE
from arrayboost.backends.records import FeatureSampler


def sample_features(
    sampler: FeatureSamplerPtr, first_node: int, n_nodes: int, n_features: int, mask: BoolPtr
) -> None:
    """Write `mask` for `n_nodes` of a level, with one warp per node."""
    index = get_global_thread_index() >> 5
    if index < n_nodes:
        node_mask = mask + index * n_features
        n_kept = sampler[0].n_sampled
        _keep_first_features(sampler[0], first_node + index, n_kept, False, n_features, node_mask)


def sample_path_features(
    depth: int,
    n_sampled: int,
    n_features: int,
    is_constrained: int,
    sampler: FeatureSamplerPtr,
    level_offsets: Int32Ptr,
    node_parents: Int32Ptr,
    path_ids: Int64Ptr,
    mask: BoolPtr,
) -> None:
    """Write a level's `mask`, with one warp per node. If `is_constrained`, subsample it in place.

    Unless `path_ids` is null, a node's entry is written, and selects its sample instead of its
    position in the level. `n_sampled` replaces the sampler's.
    """
    position = get_global_thread_index() >> 5
    node = level_offsets[depth] + position
    if node >= level_offsets[depth + 1]:
        return
    stream = position
    if not is_null(path_ids):
        if depth > 0:
            stream = (2 * path_ids[node_parents[node]] + (~node & 1)) & LOW_32_BITS
        if get_lane_index() == 0:
            path_ids[node] = stream
    node_mask = mask + position * n_features
    n_kept = n_sampled
    if is_constrained != 0:
        n_allowed = _count_allowed_features(sampler[0], stream, n_features, node_mask)
        n_kept = count_kept_features(n_allowed, n_sampled, n_features)
    _keep_first_features(sampler[0], stream, n_kept, is_constrained != 0, n_features, node_mask)


def _get_lane_feature(sampler: FeatureSampler, stream: int) -> Value:
    """Return this lane's element of the first 32 in a permutation of range(sampler.prime)."""
    start = get_permutation_start(sampler.seed, stream, sampler.prime)
    stride = get_permutation_stride(sampler.seed, stream, sampler.prime)
    return int32((start + (get_lane_index() + 1) * stride) % sampler.prime)


def _get_warp_stride(sampler: FeatureSampler, stream: int) -> Value:
    stride = get_permutation_stride(sampler.seed, stream, sampler.prime)
    return int32(WARP_SIZE * stride % sampler.prime)


def _count_allowed_features(
    sampler: FeatureSampler, stream: int, n_features: int, mask: BoolPtr
) -> Value:
    """Each lane reads the elements that it writes in `_keep_first_features`, so none is shared."""
    prime = int32(sampler.prime)
    feature = _get_lane_feature(sampler, stream)
    stride = _get_warp_stride(sampler, stream)
    n_allowed = int32(0)
    for _step in range(get_lane_index(), prime, WARP_SIZE):
        n_allowed += int32(feature < n_features and mask[feature])
        feature += stride if feature + stride < prime else stride - prime
    return int64(reduce_warp_sum(n_allowed))


def _keep_first_features(
    sampler: FeatureSampler,
    stream: int,
    n_kept: int,
    is_constrained: bool,
    n_features: int,
    mask: BoolPtr,
) -> None:
    """Mark the first `n_kept` allowed features of the permutation, and clear the others."""
    prime = int32(sampler.prime)
    feature = _get_lane_feature(sampler, stream)
    stride = _get_warp_stride(sampler, stream)
    lower_lanes = (uint32(1) << uint32(get_lane_index())) - uint32(1)
    n_visited = int32(0)
    for first_step in range(0, prime, WARP_SIZE):
        is_feature = first_step + get_lane_index() < prime and feature < n_features
        is_allowed = is_feature and (not is_constrained or mask[feature])
        lanes = ballot_sync(FULL_MASK, is_allowed)
        if is_feature:
            mask[feature] = is_allowed and n_visited + popc(lanes & lower_lanes) < n_kept
        n_visited += popc(lanes)
        feature += stride if feature + stride < prime else stride - prime


def mark_allowed_features(
    depth: int,
    n_features: int,
    groups: FeatureGroups,
    feature_indices: Int32Ptr,
    level_offsets: Int32Ptr,
    node_parents: Int32Ptr,
    nodes: Int64Ptr,
    parent_states: PathStates,
    states: PathStates,
    mask: BoolPtr,
) -> None:
    """Allow the columns on a node's path and, below `max_columns`, each group that has them all.

    The grid is (node in the level, max(n_features, n_groups)). Unless `feature_indices` is null, a
    feature whose element is negative is not in the tree's sample, and is never allowed.
    """
    width = max(n_features, groups.n_groups)
    position = get_global_thread_index() // width
    index = get_global_thread_index() % width
    node = level_offsets[depth] + position
    if node >= level_offsets[depth + 1]:
        return
    parent_position = int64(0)
    split_feature = int64(-1)
    n_columns = int32(0)
    if depth > 0:
        parent_position = node_parents[node] - level_offsets[depth - 1]
        split_feature = get_feature(nodes[node_parents[node]])
        is_repeated = parent_states.is_on_path[parent_position * n_features + split_feature]
        n_columns = parent_states.column_counts[parent_position] + int32(not is_repeated)
    parent_groups = parent_states.contains_path + parent_position * groups.n_groups
    if index == 0:
        states.column_counts[position] = n_columns
    if index < groups.n_groups:
        states.contains_path[position * groups.n_groups + index] = _contains_path(
            groups, index, parent_groups, split_feature, n_features
        )
    if index < n_features:
        is_allowed = depth > 0 and (
            parent_states.is_on_path[parent_position * n_features + index]
            or groups.feature_to_column[index] == groups.feature_to_column[split_feature]
        )
        states.is_on_path[position * n_features + index] = is_allowed
        for entry in range(groups.group_offsets[index], groups.group_offsets[index + 1]):
            if is_allowed or n_columns >= groups.max_columns:
                break
            group = groups.group_indices[entry]
            is_allowed = _contains_path(groups, group, parent_groups, split_feature, n_features)
        is_sampled = is_null(feature_indices) or feature_indices[index] >= 0
        mask[position * n_features + index] = is_allowed and is_sampled


def _contains_path(
    groups: FeatureGroups, group: int, parent_groups: BoolPtr, split_feature: int, n_features: int
) -> Value:
    """`split_feature` is the parent's, or -1 at the root."""
    return split_feature < 0 or (
        parent_groups[group] and groups.masks[group * n_features + split_feature]
    )
