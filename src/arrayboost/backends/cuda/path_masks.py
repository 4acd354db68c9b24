"""The device arrays and launches for features that depend on a node's path from the root."""

import numpy as np

from arrayboost.arrays import Array
from arrayboost.backends.cuda.device_tree import DeviceTree
from arrayboost.backends.cuda.launch_config import WARP_SIZE, count_blocks
from arrayboost.backends.fused_growth import InteractionConstraints


class PathMasks:
    """Computes the masks of `InteractionTracker`, for levels of up to `max_width` nodes."""

    def __init__(
        self,
        tree: DeviceTree,
        interactions: InteractionConstraints,
        n_sampled: int,
        is_best_first: bool,
        max_width: int,
        node_parents: Array,
    ) -> None:
        device, group_masks = tree.device, interactions.group_masks
        self.tree, self.n_sampled, self.node_parents = tree, n_sampled, node_parents
        self.n_groups, n_features = group_masks.shape
        self.mask = device.empty(max_width * n_features, np.bool)
        self.path_ids = device.empty(tree.layout.max_nodes, np.int64) if is_best_first else None
        self.is_constrained = (
            tree.sampled_features is not None
            or interactions.max_columns < n_features
            or not group_masks.all(1).any()
        )
        if self.is_constrained:
            group_offsets = np.cumulative_sum(group_masks.sum(0), include_initial=True)
            indices = interactions.feature_to_column, group_offsets, group_masks.T.nonzero()[1]
            self.groups = (
                self.n_groups,
                int(interactions.max_columns),
                device.to_device(group_masks.ravel()),
                *(device.to_device(array.astype(np.int64)) for array in indices),
            )
            """The fields of `kernels.arguments.FeatureGroups`."""
            self.states = [
                (
                    device.empty(max_width * n_features, np.bool),
                    device.empty(max_width * self.n_groups, np.bool),
                    device.empty(max_width, np.int32),
                )
                for _ in range(2)
            ]
            """Two `PathStates`, which alternate between levels."""

    def launch_level(self, depth: int, n_level_nodes: int) -> Array:
        """Return the level's flattened (node, feature) mask. Call this for each depth in turn."""
        tree, n_features = self.tree, self.tree.layout.n_features
        paths = tree.level_offsets, self.node_parents
        if self.is_constrained:
            states = *self.states[depth % 2], *self.states[1 - depth % 2]
            groups = *self.groups, tree.feature_indices
            arguments = depth, n_features, *groups, *paths, tree.nodes, *states, self.mask
            n_blocks = count_blocks(n_level_nodes * max(n_features, self.n_groups))
            tree.launch("mark_allowed_features", n_blocks, *arguments)
        if self.n_sampled < n_features or not self.is_constrained:
            sizes = depth, self.n_sampled, n_features, int(self.is_constrained)
            arrays = tree.params.get_level(depth)[1], *paths, self.path_ids, self.mask
            n_blocks = count_blocks(n_level_nodes * WARP_SIZE)
            tree.launch("sample_path_features", n_blocks, *sizes, *arrays)
        return self.mask
