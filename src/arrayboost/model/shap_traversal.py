"""Building the `ShapTraversal`: the inputs of TreeSHAP that do not depend on the rows.

All trees are processed together, one depth at a time.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre

from arrayboost.arrays import HostArray
from arrayboost.backends.common.node_format import get_left_child
from arrayboost.backends.common.tree_shap import ROOT, get_left_slot
from arrayboost.backends.records import FlatTrees, ShapTraversal

_CONTRIBUTION_BITS = 60


class _Level(NamedTuple):
    """The internal nodes at one depth of all the trees, and their children."""

    splits: HostArray
    lefts: HostArray
    rights: HostArray


def build_traversal(
    trees: FlatTrees, covers: HostArray, column_indices: HostArray, n_outputs: int
) -> tuple[ShapTraversal, HostArray]:
    """Return the traversal and the trees' expected value for each output.

    `covers` and `column_indices` have one entry per node.
    """
    levels, roots = _list_levels(trees), trees.offsets[:-1]
    parents, slots = np.full(len(covers), -1), np.full(len(covers), ROOT, np.int32)
    left_fractions, reach = np.zeros(len(covers)), np.ones(len(covers))
    for splits, lefts, rights in levels:
        parents[lefts] = parents[rights] = splits
        slots[lefts] = get_left_slot(slots[splits])
        slots[rights] = slots[lefts] + 1
        total_covers = covers[lefts] + covers[rights]
        left_fractions[splits] = np.divide(
            covers[lefts], total_covers, np.full(len(total_covers), 0.5), where=total_covers > 0
        )
        reach[lefts] = reach[splits] * left_fractions[splits]
        reach[rights] = reach[splits] - reach[lefts]
    previous_nodes, path_probabilities, n_path_columns = _analyze_repeated_columns(
        levels, parents, column_indices, left_fractions
    )
    n_points = np.maximum(1, (np.maximum.reduceat(n_path_columns, roots) + 1) // 2)
    traversal = ShapTraversal(
        _compute_visit_order(trees, levels),
        slots,
        np.where(previous_nodes < 0, ROOT, slots[previous_nodes]),
        column_indices.astype(np.int32),
        left_fractions,
        path_probabilities,
        n_points,
        *_build_quadrature_rules(n_points),
        _compute_scales(trees, n_outputs),
        n_slots=2 * len(levels) + 2,
        max_points=int(n_points.max()),
    )
    means = np.add.reduceat(trees.values * (reach * (trees.nodes == 0)), roots, axis=1)
    return traversal, _sum_by_output(means, n_outputs)


def _list_levels(trees: FlatTrees) -> list[_Level]:
    levels, nodes = [], trees.offsets[:-1]
    roots = nodes
    while (is_split := trees.nodes[nodes] != 0).any():
        splits, roots = nodes[is_split], roots[is_split]
        lefts = roots + get_left_child(trees.nodes[splits])
        levels.append(_Level(splits, lefts, lefts + 1))
        nodes, roots = np.column_stack([lefts, lefts + 1]).ravel(), np.repeat(roots, 2)
    return levels


def _analyze_repeated_columns(
    levels: list[_Level], parents: HostArray, column_indices: HostArray, left_fractions: HostArray
) -> tuple[HostArray, HostArray, HostArray]:
    """Return three (n_nodes,) arrays.

    They are the result of `_find_previous_on_column`, `ShapTraversal.path_probabilities`, and the
    number of distinct columns split above each node.
    """
    previous_nodes = _find_previous_on_column(
        parents, column_indices, [level.splits for level in levels]
    )
    path_probabilities, child_probabilities = np.ones(len(parents)), np.ones(len(parents))
    n_path_columns = np.zeros(len(parents), np.int64)
    for splits, lefts, rights in levels:
        is_first = previous_nodes[splits] < 0
        path_probabilities[splits] = np.where(
            is_first, 1.0, child_probabilities[previous_nodes[splits]]
        )
        child_probabilities[lefts] = path_probabilities[splits] * left_fractions[splits]
        child_probabilities[rights] = path_probabilities[splits] - child_probabilities[lefts]
        n_path_columns[lefts] = n_path_columns[rights] = n_path_columns[splits] + is_first
    return previous_nodes, path_probabilities, n_path_columns


def _find_previous_on_column(
    parents: HostArray, column_indices: HostArray, splits_by_level: list[HostArray]
) -> HostArray:
    """For each split, find its nearest ancestor on the same column.

    Return that ancestor's child on the path to the split, or -1 if there is no such ancestor.
    """
    previous_nodes = np.full(len(parents), -1)
    pending = descendants = np.concatenate([previous_nodes[:0], *splits_by_level[1:]])
    while len(pending):
        ancestors = parents[descendants]
        is_same = column_indices[ancestors] == column_indices[pending]
        previous_nodes[pending[is_same]] = descendants[is_same]
        is_pending = ~is_same & (parents[ancestors] >= 0)
        pending, descendants = pending[is_pending], ancestors[is_pending]
    return previous_nodes


def _compute_visit_order(trees: FlatTrees, levels: list[_Level]) -> HostArray:
    lengths, starts = np.zeros((2, len(trees.nodes)), np.int64)
    for splits, lefts, rights in reversed(levels):
        lengths[splits] = 2 + lengths[lefts] + lengths[rights]
    roots, steps = trees.offsets[:-1], np.zeros(len(lengths), np.int32)
    node_indices = np.arange(len(lengths)) - np.repeat(roots, np.diff(trees.offsets))
    starts[roots] = roots
    for splits, lefts, rights in levels:
        starts[lefts] = starts[splits] + 1
        starts[rights] = starts[lefts] + lengths[lefts]
        steps[starts[splits]] = node_indices[splits]
        steps[starts[rights] + lengths[rights]] = ~node_indices[splits]
    return steps


def _build_quadrature_rules(n_points: HostArray) -> tuple[HostArray, HostArray]:
    sizes, rule_indices = np.unique(n_points, return_inverse=True)
    starts = 2 * (np.cumsum(sizes) - sizes)
    return starts[rule_indices], np.concatenate(
        [_compute_gauss_legendre(size) for size in sizes.tolist()]
    )


@cache
def _compute_gauss_legendre(n_points: int) -> HostArray:
    points, weights = roots_legendre(n_points)
    return np.column_stack([points + 1, weights]).ravel() / 2


def _compute_scales(trees: FlatTrees, n_outputs: int) -> HostArray:
    """No contribution from a tree can exceed the range of its leaf values, so those bound a sum."""
    leaves, roots = np.where(trees.nodes == 0, trees.values, np.nan), trees.offsets[:-1]
    ranges = np.fmax.reduceat(leaves, roots, axis=1) - np.fmin.reduceat(leaves, roots, axis=1)
    exponents = np.frexp(_sum_by_output(ranges, n_outputs))[1]
    return np.ldexp(1.0, np.minimum(_CONTRIBUTION_BITS - exponents, 1000))


def _sum_by_output(tree_values: HostArray, n_outputs: int) -> HostArray:
    """Sum an (outputs_per_tree, n_trees) array over the iterations."""
    return tree_values.T.reshape(-1, n_outputs).sum(axis=0)
