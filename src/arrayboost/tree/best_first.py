"""Best-first (leaf-wise) growth on a tree builder that splits a whole level at a time.

After each level, best-first growth is simulated on the gains known so far. Gains found later can
only delay a node's selection, so a node that the simulation omits is never needed and is not split.
A node that was split can still be displaced by later ones, and `prune_tree` undoes its split.
"""

import heapq

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.growth_rules import get_leaf_priority, is_leaf_splittable
from arrayboost.backends.common.node_format import get_left_child, pack_node


class BestFirstSelector:
    """Selects the splits of one tree. Nodes are indexed in level order."""

    def __init__(self, max_leaves: int) -> None:
        self.max_splits = max_leaves - 1
        self.depth = self.n_nodes = 0
        self.priorities: dict[int, tuple[float, int, int]] = {}
        """The priority of each splittable node, whose last element is the node's index."""
        self.left_children: dict[int, int] = {}
        self.selected: list[int] = []

    def select_nodes(self, gains: HostArray) -> HostArray:
        """Return a mask of the nodes to split, given the gains of the next level's nodes."""
        start = self.n_nodes
        for node, gain in enumerate(gains.tolist(), start):
            if is_leaf_splittable(gain):
                self.priorities[node] = get_leaf_priority(gain, self.depth, node)
        self.depth, self.n_nodes = self.depth + 1, start + len(gains)
        self.selected = self._simulate_growth()
        split_mask = np.zeros(len(gains), bool)
        for rank, node in enumerate(sorted(node for node in self.selected if node >= start)):
            self.left_children[node], split_mask[node - start] = self.n_nodes + 2 * rank, True
        return split_mask

    def _simulate_growth(self) -> list[int]:
        selected: list[int] = []
        heap = [self.priorities[0]] if 0 in self.priorities else []
        while heap and len(selected) < self.max_splits:
            node = heapq.heappop(heap)[-1]
            selected.append(node)
            if left := self.left_children.get(node):
                for child in (left, left + 1):
                    if priority := self.priorities.get(child):
                        heapq.heappush(heap, priority)
        return selected

    def prune_tree(self, nodes: HostArray) -> tuple[HostArray, HostArray]:
        """Return the tree of the selected splits, and each old node's index in it.

        A removed node maps to the leaf that replaces it.
        """
        parents = np.sort(np.array(self.selected, np.int64))
        left_children = get_left_child(nodes[parents])
        new_indices = np.zeros(len(nodes), np.int64)
        new_indices[left_children] = 1 + 2 * np.arange(len(parents))
        new_indices[left_children + 1] = new_indices[left_children] + 1
        for node in sorted(self.left_children.keys() - set(self.selected)):
            left = self.left_children[node]
            new_indices[left : left + 2] = new_indices[node]
        pruned = np.zeros(1 + 2 * len(parents), np.int64)
        pruned[new_indices[parents]] = pack_node(nodes[parents], new_indices[left_children])
        return pruned, new_indices
