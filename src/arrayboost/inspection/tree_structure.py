"""`TreeStructure` presents one tree with the attribute names of scikit-learn's `tree_`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from arrayboost.arrays import HostArray
from arrayboost.backends.common.node_format import (
    CATEGORICAL_SPLIT,
    get_bin_threshold,
    get_feature,
    get_left_child,
    get_missing_go_right,
)
from arrayboost.model.ensemble import TreeEnsemble
from arrayboost.model.model import Model

_TREE_LEAF, _TREE_UNDEFINED = -1, -2


class TreeStructure(NamedTuple):
    """The nodes of a fitted tree. Each array has one entry per node, and the root is node 0.

    Attributes
    ----------
    node_count : int
        The number of nodes.
    n_leaves : int
        The number of leaves.
    max_depth : int
        The maximum number of splits between the root and a leaf.
    children_left : ndarray
        The index of the left child, or -1 for a leaf.
    children_right : ndarray
        The index of the right child, or -1 for a leaf.
    feature : ndarray
        The index of the input column that the node splits, or -2 for a leaf.
    threshold : ndarray
        Rows whose value is at most the threshold go left. It is NaN for a split on categories,
        and -2 for a leaf.
    missing_go_to_left : ndarray
        Whether missing values go to the left child.
    apply : callable
        The estimator's ``apply`` method.
    """

    node_count: int
    n_leaves: int
    max_depth: int
    children_left: HostArray
    children_right: HostArray
    feature: HostArray
    threshold: HostArray
    missing_go_to_left: HostArray
    apply: Callable[[Any], Any]


def build_tree_structure(model: Model, apply: Callable[[Any], Any]) -> TreeStructure:
    """`model` must hold a single tree."""
    tree: TreeEnsemble = model.ensemble
    nodes, bin_mapper = tree.trees.nodes, tree.bin_mapper
    is_split, left_children = nodes != 0, get_left_child(nodes)
    features, bins = get_feature(nodes), get_bin_threshold(nodes)
    # A split at bin 0 separates the missing values from all others.
    all_thresholds = np.hstack(
        [part for values in bin_mapper.bin_thresholds for part in (-np.inf, values)]
    )
    offsets = np.cumsum([0] + [len(values) + 1 for values in bin_mapper.bin_thresholds])
    thresholds = all_thresholds[offsets[features] + np.where(bins == CATEGORICAL_SPLIT, 0, bins)]
    has_categories = np.array([encoder.categories is not None for encoder in bin_mapper.encoders])
    thresholds = np.where(
        has_categories[bin_mapper.feature_to_encoder[features]], np.nan, thresholds
    )
    return TreeStructure(
        node_count=len(nodes),
        n_leaves=len(nodes) // 2 + 1,
        max_depth=compute_max_depth(tree),
        children_left=np.where(is_split, left_children, _TREE_LEAF),
        children_right=np.where(is_split, left_children + 1, _TREE_LEAF),
        feature=np.where(is_split, bin_mapper.feature_to_column[features], _TREE_UNDEFINED),
        threshold=np.where(is_split, thresholds, _TREE_UNDEFINED),
        missing_go_to_left=is_split & (get_missing_go_right(nodes) == 0),
        apply=apply,
    )


def compute_max_depth(ensemble: TreeEnsemble) -> int:
    """Descend all trees at once, level by level. Child indices are relative to a tree's root."""
    nodes, roots = ensemble.trees.nodes, ensemble.trees.offsets[:-1]
    depth, level = 0, roots
    while (is_split := nodes[level] != 0).any():
        left_children = roots[is_split] + get_left_child(nodes[level[is_split]])
        roots, level = np.tile(roots[is_split], 2), np.hstack([left_children, left_children + 1])
        depth += 1
    return depth


def compute_decision_paths(tree: TreeStructure, leaves: HostArray) -> Any:
    """Return a (row, node) CSR array with 1 for each node between the root and the row's leaf."""
    # Children are stored in pairs, in the order of their parents.
    parents = np.flatnonzero(tree.children_left >= 0)
    rows, nodes = [np.arange(len(leaves))], [leaves]
    while (is_below_root := nodes[-1] > 0).any():
        rows.append(rows[-1][is_below_root])
        nodes.append(parents[(nodes[-1][is_below_root] - 1) // 2])
    coordinates = np.hstack(rows), np.hstack(nodes)
    ones = np.ones(len(coordinates[0]), np.int64)
    return sparse.csr_array((ones, coordinates), (len(leaves), tree.node_count))
