"""The nodes of all of a Treelite model's trees, as flat arrays in arrayboost's order.

Each tree is breadth-first, so its kth split has the nodes 2k + 1 and 2k + 2 as children. Nodes
that pruning left unreachable are dropped.
"""

from typing import Any, NamedTuple

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.io.treelite.importer.source import get_header_field

_LEAF, _CATEGORICAL_TEST = 0, 2
"""Values of Treelite's `node_type`."""
_EQUAL, _LESS, _LESS_EQUAL, _GREATER, _GREATER_EQUAL = range(1, 6)
"""Values of Treelite's `cmp`."""


class NodeTable(NamedTuple):
    """Each array has one entry per node. A row that passes a node's test goes left."""

    left_children: HostArray
    """Relative to the tree's root, and 0 for a leaf."""
    features: HostArray
    thresholds: HostArray
    """A numerical test is `value <= threshold`."""
    missing_go_right: HostArray
    is_categorical: HostArray
    category_lists: HostArray
    """Objects: the codes that pass a categorical test."""
    values: HostArray
    """(node, output of the tree) leaf values, and 0 for a split."""
    gains: HostArray
    covers: HostArray


def read_tree(treelite_model: Any, index: int) -> NodeTable:
    get_field = treelite_model.get_tree_accessor(index).get_field
    node_types, operators = get_field("node_type"), get_field("cmp")
    is_split, is_categorical = node_types != _LEAF, node_types == _CATEGORICAL_TEST
    is_numerical = is_split & ~is_categorical
    thresholds = np.where(is_numerical, get_field("threshold").astype(np.float64), 0)
    if np.any(is_numerical & (operators == _EQUAL)) or np.isnan(thresholds).any():
        raise ValueError(f"tree {index} tests a number for equality, or has a NaN threshold")

    # `value > t` is the negation of `value <= t`, and `value >= t` is that of `value < t`.
    is_negated = np.where(
        is_categorical, get_field("category_list_right_child"), operators >= _GREATER
    ).astype(bool)
    is_strict = is_numerical & ((operators == _LESS) | (operators == _GREATER_EQUAL))
    with np.errstate(over="ignore", under="ignore"):
        thresholds = np.where(is_strict, np.nextafter(thresholds, -np.inf), thresholds)
    missing_go_right = (get_field("default_left") != 0) == is_negated
    children = np.column_stack([get_field("cleft"), get_field("cright")])
    children = np.where(is_negated[:, None], children[:, ::-1], children)

    order = _order_breadth_first(children, is_split)
    table = NodeTable(
        np.zeros(len(is_split), np.int64),
        np.where(is_split, get_field("split_index"), 0).astype(np.int64),
        thresholds,
        missing_go_right,
        is_categorical,
        _read_category_lists(get_field, is_categorical),
        _read_leaf_values(treelite_model, get_field, ~is_split),
        np.fmax(_read_statistic(get_field, "gain", len(is_split)), 0) * is_split,
        _read_covers(get_field, len(is_split)),
    )
    table, is_split = NodeTable(*(array[order] for array in table)), is_split[order]
    table = table._replace(left_children=(2 * np.cumsum(is_split) - 1) * is_split)
    return table if table.covers[0] else table._replace(covers=_halve_covers(table.left_children))


def _order_breadth_first(children: HostArray, is_split: HostArray) -> HostArray:
    levels, n_nodes = [np.zeros(1, np.int64)], 1
    while len(splits := levels[-1][is_split[levels[-1]]]):
        levels.append(children[splits].ravel())
        if (n_nodes := n_nodes + len(levels[-1])) > len(is_split):
            raise ValueError("its nodes do not form a tree")
    return np.concatenate(levels)


def _read_category_lists(get_field: Any, is_categorical: HostArray) -> HostArray:
    lists = np.empty(len(is_categorical), object)
    if is_categorical.any():
        codes = get_field("category_list").astype(np.int64)
        starts, stops = get_field("category_list_begin"), get_field("category_list_end")
        for node in np.flatnonzero(is_categorical):
            lists[node] = codes[starts[node] : stops[node]]
    return lists


def _read_leaf_values(treelite_model: Any, get_field: Any, is_leaf: HostArray) -> HostArray:
    if not len(vectors := get_field("leaf_vector")):
        return np.where(is_leaf, get_field("leaf_value").astype(np.float64), 0)[:, None]
    width = int(get_header_field(treelite_model, "leaf_vector_shape").prod())
    starts = get_field("leaf_vector_begin").astype(np.int64)[is_leaf]
    values = np.zeros((len(is_leaf), width))
    values[is_leaf] = vectors[starts[:, None] + np.arange(width)]
    return values


def _read_statistic(get_field: Any, name: str, n_nodes: int) -> HostArray:
    """An optional statistic is 0 where it is absent."""
    if not len(values := get_field(name)):
        return np.zeros(n_nodes)
    return np.where(get_field(f"{name}_present"), values, 0.0)


def _read_covers(get_field: Any, n_nodes: int) -> HostArray:
    """Use the statistic that the original's own SHAP values use."""
    for name in ("sum_hess", "data_count"):
        if (weights := _read_statistic(get_field, name, n_nodes))[0] > 0:
            return np.clip(weights / weights[0], 0, 1)
    return np.zeros(n_nodes)


def _halve_covers(left_children: HostArray) -> HostArray:
    """Without training statistics, each split is taken to divide its weight equally."""
    covers = np.ones(len(left_children))
    for node in np.flatnonzero(left_children):
        covers[left_children[node] : left_children[node] + 2] = covers[node] / 2
    return covers
