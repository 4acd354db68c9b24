"""The device arrays and launches of best-first growth. `kernels.best_first` has the algorithm."""

import numpy as np

from arrayboost.arrays import Array
from arrayboost.backends.cuda.device_tree import CandidateShape, DeviceTree
from arrayboost.backends.cuda.launch_config import WARP_SIZE, count_blocks


class BestFirstSelection:
    def __init__(
        self, tree: DeviceTree, max_leaves: int, node_parents: Array, has_overflowed: Array
    ) -> None:
        device, max_nodes = tree.device, tree.layout.max_nodes
        self.tree, self.node_parents, self.has_overflowed = tree, node_parents, has_overflowed
        self.max_splits = max_splits = max_leaves - 1
        self.orders = [
            (device.empty(max_splits, np.int32), device.empty(max_splits, np.int64))
            for _ in range(2)
        ]
        """Two `SplitOrder`s, which alternate between levels."""
        self.ranks, self.node_map = (device.empty(max_nodes, np.int32) for _ in range(2))
        self.split_counts = device.empty(max_nodes + 1, np.int32)
        # No level has more nodes than the tree has leaves.
        self.insertion_points = device.empty(max_leaves, np.int32)
        self.split_mask = device.empty(max_leaves, np.bool)

    def launch_selection(self, depth: int, shape: CandidateShape) -> None:
        """Split those nodes at `depth` that best-first growth selects, given their candidates."""
        tree, sizes = self.tree, (depth, self.max_splits)
        best_shape = CandidateShape(shape.n_nodes, 1, "best")
        best_candidates = tree.get_candidates(best_shape)
        order, merged_order = self.orders[depth % 2], self.orders[1 - depth % 2]
        tree.launch(
            "find_insertion_points",
            count_blocks(shape.n_nodes * WARP_SIZE),
            *(*sizes, shape.per_node, *tree.get_candidates(shape)),
            *(tree.level_offsets, self.node_parents, self.ranks, *order),
            *(*best_candidates, self.insertion_points),
        )
        tree.launch(
            "merge_split_order",
            count_blocks((self.max_splits + shape.n_nodes) * WARP_SIZE),
            *(*sizes, tree.level_offsets, best_candidates[0], self.insertion_points),
            *(self.has_overflowed, *order, *merged_order, self.ranks, self.split_mask),
        )
        tree.apply_splits(depth, best_shape, self.split_mask, self.node_parents)

    def launch_pruning(self, n_levels: int, n_required_levels: Array) -> None:
        tree = self.tree
        tree.launch(
            "prune_tree",
            1,
            *(n_levels, tree.layout.max_depth, self.max_splits),
            *(self.node_parents, self.ranks, self.split_counts, tree.level_offsets, tree.nodes),
            tree.bitsets if tree.has_categorical else None,
            *(self.node_map, self.has_overflowed, n_required_levels),
        )
