"""Adjusting a grown tree's leaf values so that it is exactly monotonic.

Two leaves are adjacent if a row can move from one to the other by changing a constrained feature by
one bin. A tree is monotonic if the values of all adjacent leaves are in order. Leaves that are out
of order are pooled into blocks with one value, as in isotonic regression. Bounding a whole subtree
by its parent's midpoint would be simpler, but would also constrain leaves that are not adjacent.
"""

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.node_format import (
    CATEGORICAL_SPLIT,
    get_bin_threshold,
    get_left_child,
    get_missing_go_right,
)
from arrayboost.backends.host import list_adjacent_leaves
from arrayboost.tree.grower import GrownTree
from arrayboost.tree.params import TreeParams

_THRESHOLD_BITSETS = np.packbits(np.tri(256, dtype=bool), axis=1, bitorder="little").view("<i8")
"""(256, 4): row t is the bitset of the bins from 0 to t."""
_INITIAL_PAIRS_PER_NODE = 16


def enforce_monotonicity(
    leaf_values: HostArray, grown_tree: GrownTree, tree_params: TreeParams, is_robust: bool
) -> HostArray:
    """Return (n_outputs, n_nodes) values close to `leaf_values` that satisfy `monotonic_cst`.

    A block takes the hessian-weighted mean of its leaves or, if `is_robust`, the value of its
    heavier part, which an outlier cannot shift.
    """
    if tree_params.monotonic_cst is None:
        return leaf_values
    pairs = _find_adjacent_leaves(
        grown_tree.topology.nodes, grown_tree.topology.bitsets, tree_params.monotonic_cst
    )
    weights = np.maximum(grown_tree.hessian + tree_params.l2, 1e-300)
    return np.stack(
        [
            _LeafBlocks(output_values, weights, is_robust).resolve_violations(pairs)
            for output_values in leaf_values
        ]
    )


def _find_adjacent_leaves(
    nodes: HostArray, bitsets: HostArray, monotonic_cst: HostArray
) -> HostArray:
    """Return (n_pairs, 2) leaf indices. The first leaf's value must not exceed the second's."""
    (splits,) = np.nonzero(nodes)
    lefts, bin_thresholds = get_left_child(nodes[splits]), get_bin_threshold(nodes[splits])
    left_bitsets = _THRESHOLD_BITSETS[bin_thresholds]
    left_bitsets[:, 0] ^= get_missing_go_right(nodes[splits])
    if len(bitsets):
        left_bitsets = np.where(
            bin_thresholds[:, None] == CATEGORICAL_SPLIT, bitsets[splits], left_bitsets
        )
    parents, branch_bins = np.zeros_like(nodes), np.zeros((len(nodes), 4), np.int64)
    parents[lefts] = parents[lefts + 1] = splits
    branch_bins[lefts], branch_bins[lefts + 1] = left_bitsets, ~left_bitsets
    scratch = np.full((len(monotonic_cst), 4), -1, np.int64), np.empty_like(nodes)
    n_pairs, pairs = _INITIAL_PAIRS_PER_NODE * len(nodes), np.empty((0, 2), np.int64)
    while n_pairs > len(pairs):
        pairs = np.empty((n_pairs, 2), np.int64)
        n_pairs = list_adjacent_leaves(nodes, parents, branch_bins, monotonic_cst, *scratch, pairs)
    return pairs[:n_pairs]


class _LeafBlocks:
    """Disjoint sets of leaves with one value each, stored with its weight at a representative."""

    def __init__(self, leaf_values: HostArray, weights: HostArray, is_robust: bool) -> None:
        self.values = leaf_values.tolist()
        self.weights = weights.tolist()
        self.is_robust = is_robust
        self.representatives = list(range(len(leaf_values)))
        self.members = [[node] for node in range(len(leaf_values))]

    def resolve_violations(self, pairs: HostArray) -> HostArray:
        """Return values that satisfy all `pairs`. The largest violations are merged first."""
        while True:
            leaf_values = np.array(self.values)[self.representatives]
            differences = leaf_values[pairs[:, 1]] - leaf_values[pairs[:, 0]]
            (violations,) = np.nonzero(differences < 0)
            if not len(violations):
                return leaf_values
            for lower, upper in pairs[
                violations[np.argsort(differences[violations], stable=True)]
            ].tolist():
                if (
                    self.values[self.representatives[lower]]
                    > self.values[self.representatives[upper]]
                ):
                    self._merge_blocks(self.representatives[lower], self.representatives[upper])

    def _merge_blocks(self, representative: int, other: int) -> None:
        if self.weights[representative] < self.weights[other]:
            representative, other = other, representative
        self.weights[representative] += self.weights[other]
        if not self.is_robust:
            fraction = self.weights[other] / self.weights[representative]
            self.values[representative] += fraction * (
                self.values[other] - self.values[representative]
            )
        for leaf in self.members[other]:
            self.representatives[leaf] = representative
        self.members[representative] += self.members[other]
