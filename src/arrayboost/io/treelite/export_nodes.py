"""An ensemble's nodes as tests on the inputs of the exported model."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.node_format import get_left_child, get_missing_go_right
from arrayboost.data.columns import NUMBER
from arrayboost.io.treelite.export_inputs import TreeliteInput, TreeliteInputs
from arrayboost.model.decoded_splits import FeatureSplits, floor_times
from arrayboost.model.ensemble import TreeEnsemble


class CategorySet(NamedTuple):
    """The input values that go left. Any other value, known or not, goes right."""

    members: HostArray
    """Sorted float64 values; at least one."""
    has_integer_categories: bool
    """Whether all the column's categories are integers, and not only the members."""
    needs_range_check: bool = False
    """Whether the column has a category outside uint32, which nvForest casts to without a check."""


class NodeTable(NamedTuple):
    """Each array has an entry per node. Child indices count from the root, and are -1 in a leaf."""

    left: HostArray
    right: HostArray
    input_indices: HostArray
    thresholds: HostArray
    """In a numerical test, a value goes left if it is at most the threshold."""
    default_left: HostArray
    category_sets: HostArray
    """A `CategorySet` for a categorical test, and otherwise None."""
    values: HostArray
    """(node, output)"""
    gains: HostArray
    covers: HostArray


def iter_node_tables(
    ensemble: TreeEnsemble, splits: list[FeatureSplits], inputs: TreeliteInputs
) -> Iterator[NodeTable]:
    """Yield a table for each tree. Its nodes have the indices that `apply` returns."""
    nodes, values, offsets, _ = ensemble.trees
    is_split, n_nodes = nodes != 0, len(nodes)
    table = NodeTable(
        left=np.where(is_split, get_left_child(nodes), -1),
        right=np.where(is_split, get_left_child(nodes) + 1, -1),
        input_indices=np.full(n_nodes, -1),
        thresholds=np.where(is_split, np.inf, 0),
        default_left=is_split & (get_missing_go_right(nodes) == 0),
        category_sets=np.full(n_nodes, None),
        values=values.T,
        gains=ensemble.gains,
        covers=ensemble.covers,
    )
    for feature_splits in splits:
        input_index = inputs.encoder_to_input[feature_splits.encoder_index]
        table.input_indices[feature_splits.node_indices] = input_index
        item = inputs.inputs[input_index]
        if feature_splits.categories is None or item.encoder.ordered_categories is not None:
            _set_numerical_tests(table, feature_splits, item)
        else:
            _set_categorical_tests(table, feature_splits, feature_splits.categories, item)
    for start, stop in pairwise(offsets.tolist()):
        yield NodeTable(*(array[start:stop] for array in table))


def _set_numerical_tests(table: NodeTable, splits: FeatureSplits, item: TreeliteInput) -> None:
    indices, thresholds = splits.get_thresholds()
    if item.thresholds is not None:
        thresholds = np.searchsorted(item.thresholds, floor_times(thresholds))
    table.thresholds[indices] = _convert_to_floats(thresholds, item)
    # The other nodes send every value right. With swapped children, that is "at most infinity".
    _swap_children(table, np.setdiff1d(splits.node_indices, indices, assume_unique=True))


def _set_categorical_tests(
    table: NodeTable, splits: FeatureSplits, categories: HostArray, item: TreeliteInput
) -> None:
    """List the side that unseen categories do not take.

    They follow missing values or, if the encoder `reads_codes`, the last category.
    """
    if splits.encoder.kind == NUMBER:
        values = _convert_to_floats(categories, item)
    else:
        assert item.encoder.categories is not None
        values = np.searchsorted(item.encoder.categories, categories).astype(np.float64)
    are_integers = bool(np.all((values == np.floor(values)) & (np.abs(values) < 2**52)))
    needs_range_check = bool(np.any((values < 0) | (values >= 2**32)))
    is_swapped = np.zeros(len(splits.node_indices), bool)
    for position, (index, missing_goes_left, goes_left) in enumerate(splits.route_categories()):
        table.default_left[index] = missing_goes_left
        unseen_goes_left = goes_left[-1] if splits.encoder.reads_codes else missing_goes_left
        if len(members := np.sort(values[goes_left != unseen_goes_left])):
            table.category_sets[index] = CategorySet(members, are_integers, needs_range_check)
        # Without members, the test stays "at most infinity", and every value must go left.
        is_swapped[position] = unseen_goes_left == bool(len(members))
    _swap_children(table, splits.node_indices[is_swapped])


def _swap_children(table: NodeTable, indices: HostArray) -> None:
    table.left[indices], table.right[indices] = table.right[indices], table.left[indices]
    table.default_left[indices] = ~table.default_left[indices]


def _convert_to_floats(values: HostArray, item: TreeliteInput) -> HostArray:
    floats = values.astype(np.float64)
    if values.dtype.kind in "iu" and np.any(np.abs(floats) >= 2**53):
        raise ValueError(
            f"Column {item.column} is split between integers beyond 2**53, which Treelite's "
            "float64 input cannot distinguish. Convert the column to float64 and refit, or use "
            "to_onnx."
        )
    return floats
