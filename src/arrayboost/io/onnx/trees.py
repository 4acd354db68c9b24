"""The trees as ONNX's TreeEnsemble operator, from the feature matrix to raw predictions.

The operator indexes branches (its term for split nodes) and leaves separately, and gives each leaf
one weight for one target. Leaf values are summed in the same order as in `predict`, so that
rounding breaks ties in the same way.
"""

from typing import Any

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.node_format import (
    CATEGORICAL_SPLIT,
    get_bin_threshold,
    get_feature,
    get_left_child,
    get_missing_go_right,
)
from arrayboost.backends.records import FlatTrees
from arrayboost.io.onnx.features import CODE_OFFSET, FeatureMatrix
from arrayboost.io.onnx.graph import ROWS, GraphBuilder, Tensor
from arrayboost.io.onnx.linear_leaves import add_term_sums
from arrayboost.model.ensemble import TreeEnsemble

_BRANCH_LEQ, _BRANCH_MEMBER = 0, 6
_N_CODES = 256
_N_PADDING_LEAVES = 2
"""ONNX Runtime 1.23 misreads a root whose children have equal indices, even if one is a leaf and
the other a branch. These unreachable leaves put a tree's leaf indices above its second branch's.
"""


def add_trees(graph: GraphBuilder, features: FeatureMatrix, ensemble: TreeEnsemble) -> Tensor:
    """Return the (row, output) raw predictions, including the baseline."""
    trees, baseline = ensemble.trees, ensemble.baseline
    is_leaf = trees.nodes == 0
    tree_indices = np.repeat(np.arange(ensemble.n_trees), np.diff(trees.offsets))[is_leaf]
    values = trees.values[:, is_leaf]
    if len(values) == 1 and ensemble.terms is None:
        targets, is_first_iteration = tree_indices % len(baseline), tree_indices < len(baseline)
        weights = np.where(is_first_iteration, baseline[targets] + values[0], values[0])
        return _add_tree_operator(graph, features, trees, targets, weights)
    # For vector leaves, looking up the leaf index is faster and smaller than a tree per output.
    leaf_ids = np.arange(len(tree_indices), dtype=float)
    leaf_indices = _add_tree_operator(graph, features, trees, tree_indices, leaf_ids)
    return _sum_leaf_vectors(graph, features, leaf_indices, values.T, ensemble)


def _sum_leaf_vectors(
    graph: GraphBuilder,
    features: FeatureMatrix,
    leaf_indices: Tensor,
    leaf_vectors: HostArray,
    ensemble: TreeEnsemble,
) -> Tensor:
    """Scan over the iterations, so that only one iteration's vectors are in memory per row."""
    n_outputs, trees_per_iteration = len(ensemble.baseline), ensemble.trees_per_iteration
    n_iterations = ensemble.n_trees // trees_per_iteration
    graph.begin_subgraph()
    totals = graph.add_input(None, np.float64, (ROWS, n_outputs))
    indices = graph.add_input(None, np.float64, (ROWS, trees_per_iteration))
    indices = graph.add_cast(indices, np.int64)
    vectors = graph.add_node("Gather", leaf_vectors, indices)
    if ensemble.terms is not None:
        term_sums = add_term_sums(graph, features, ensemble, ensemble.terms, indices)
        vectors = graph.add_node("Add", vectors, term_sums)
    updated = graph.add_node("Add", totals, graph.add_node("Flatten", vectors))
    graph.add_output(None, updated, np.float64, (ROWS, n_outputs))
    body = graph.end_subgraph()

    initial = graph.broadcast_row(ensemble.baseline, leaf_indices)
    reshaped = graph.add_node("Reshape", leaf_indices, [0, n_iterations, trees_per_iteration])
    by_iteration = graph.add_node("Transpose", reshaped, perm=[1, 0, 2])
    return graph.add_node("Scan", initial, by_iteration, body=body, num_scan_inputs=1)


def _add_tree_operator(
    graph: GraphBuilder,
    features: FeatureMatrix,
    trees: FlatTrees,
    leaf_targets: HostArray,
    leaf_weights: HostArray,
) -> Tensor:
    return graph.add_node(
        "TreeEnsemble",
        features.tensor,
        n_targets=int(leaf_targets.max()) + 1,
        leaf_targetids=np.pad(leaf_targets, (_N_PADDING_LEAVES, 0)).tolist(),
        leaf_weights=np.pad(leaf_weights, (_N_PADDING_LEAVES, 0)),
        **_make_branch_attributes(features, trees),
    )


def _make_branch_attributes(features: FeatureMatrix, trees: FlatTrees) -> dict[str, Any]:
    is_leaf, roots = trees.nodes == 0, trees.offsets[:-1]
    # A tree of one leaf is written as a branch whose condition is always true.
    branches = np.union1d(np.flatnonzero(~is_leaf), roots)
    nodes, is_split = trees.nodes[branches], ~is_leaf[branches]
    left = get_left_child(nodes) + roots[np.searchsorted(roots, branches, side="right") - 1]
    conditions, true_goes_right = _make_condition_attributes(features, trees, branches)
    true_child = left + (is_split & true_goes_right)
    false_child = left + (is_split & ~true_goes_right)
    # Each node's index among the operator's leaves or among its branches.
    onnx_ids = np.cumsum(is_leaf) - 1 + _N_PADDING_LEAVES
    onnx_ids[branches[is_split]] = np.flatnonzero(is_split)
    return conditions | {
        "tree_roots": np.searchsorted(branches, roots).tolist(),
        "nodes_featureids": (features.feature_indices[get_feature(nodes)] * is_split).tolist(),
        "nodes_truenodeids": onnx_ids[true_child].tolist(),
        "nodes_trueleafs": is_leaf[true_child].astype(int).tolist(),
        "nodes_falsenodeids": (onnx_ids[false_child] * is_split).tolist(),
        "nodes_falseleafs": is_leaf[false_child].astype(int).tolist(),
    }


def _make_condition_attributes(
    features: FeatureMatrix, trees: FlatTrees, branches: HostArray
) -> tuple[dict[str, Any], HostArray]:
    """Return the branches' conditions, and whether each sends matching rows to the right child."""
    nodes = trees.nodes[branches]
    split_features, bins = get_feature(nodes), get_bin_threshold(nodes)
    is_categorical = bins == CATEGORICAL_SPLIT
    # A split at bin 0 sends only missing values left. Its condition is "at most infinity".
    true_goes_right = bins == 0
    missing_goes_left = get_missing_go_right(nodes) == 0
    missing_is_true = (missing_goes_left != true_goes_right) & ~is_categorical | (nodes == 0)
    attributes = {
        "nodes_modes": np.where(is_categorical, _BRANCH_MEMBER, _BRANCH_LEQ).astype(np.uint8),
        "nodes_splits": _get_thresholds(features, split_features, bins * ~is_categorical),
        "nodes_missing_value_tracks_true": missing_is_true.astype(int).tolist(),
    }
    if is_categorical.any():
        bitsets = trees.sets.reshape(-1, 4)[branches[is_categorical]]
        n_codes = np.array([len(thresholds) + 2 for thresholds in features.thresholds])
        attributes["membership_values"], true_goes_right[is_categorical] = _list_members(
            bitsets, n_codes[split_features[is_categorical]]
        )
    return attributes, true_goes_right


def _get_thresholds(
    features: FeatureMatrix, split_features: HostArray, bins: HostArray
) -> HostArray:
    """Return the upper threshold of each bin, or infinity for bin 0."""
    offsets = np.cumsum([0, *map(len, features.thresholds)])
    thresholds = np.concatenate([[np.inf], *features.thresholds], dtype=np.float64)
    return thresholds[np.where(bins > 0, offsets[split_features] + bins, 0)]


def _list_members(bitsets: HostArray, n_codes: HostArray) -> tuple[HostArray, HostArray]:
    """Return the NaN-terminated codes of each split's smaller side, and if that is the right."""
    bitset_bytes = np.ascontiguousarray(bitsets, "<i8").view(np.uint8)
    goes_left = np.unpackbits(bitset_bytes, axis=1, bitorder="little").view(bool)
    is_valid = np.arange(_N_CODES) < n_codes[:, None]
    n_left = np.count_nonzero(goes_left & is_valid, axis=1)
    lists_right = (2 * n_left > n_codes) & (n_left < n_codes) | (n_left == 0)
    is_listed = (goes_left != lists_right[:, None]) & is_valid
    _, codes = np.nonzero(np.hstack([is_listed, np.ones((len(bitsets), 1), bool)]))
    return np.where(codes == _N_CODES, np.nan, codes + CODE_OFFSET), lists_right
