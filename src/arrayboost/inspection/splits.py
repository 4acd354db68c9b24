"""A split condition states a split in terms of an input column, not of features and bins."""

import sys
from typing import NamedTuple

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.node_format import (
    get_bin_threshold,
    get_feature,
    get_left_child,
    get_missing_go_right,
)
from arrayboost.data.encoding.column_encoder import ColumnEncoder
from arrayboost.inspection.columns import collect_categories
from arrayboost.inspection.values import format_threshold, format_value
from arrayboost.model.decoded_splits import FeatureSplits
from arrayboost.model.ensemble import TreeEnsemble


class SplitCondition(NamedTuple):
    column: int
    predicate: str
    """Such as "≤ 2.5", "is missing", or "is one of", which `categories` completes."""
    true_child: int
    false_child: int
    missing_child: int | None
    """The child for missing values and unseen categories; None if `predicate` is "is missing"."""
    categories: tuple[str, ...] = ()


def get_split_condition(tree: TreeEnsemble, node: int) -> SplitCondition:
    """`tree` must hold a single tree, in which `node` is not a leaf."""
    split, bin_mapper = int(tree.trees.nodes[node]), tree.bin_mapper
    feature, left = get_feature(split), get_left_child(split)
    column = int(bin_mapper.feature_to_column[feature])
    encoder_index = bin_mapper.feature_to_encoder[feature]
    encoder = bin_mapper.encoders[encoder_index]
    if encoder.categories is not None:
        return _get_categorical_condition(tree, node, column, encoder, encoder.categories)
    if get_bin_threshold(split) == 0:
        return SplitCondition(column, "is missing", left, left + 1, None)
    thresholds, index = bin_mapper.bin_thresholds[feature], get_bin_threshold(split) - 1
    if thresholds[index] == sys.float_info.max:
        predicate = "< inf"
    else:
        # A second numeric encoder may hold only the thresholds that earlier trees use.
        is_pruned = encoder_index != column and bin_mapper.encoders[column].categories is None
        predicate = f"≤ {format_threshold(encoder, thresholds, index, is_pruned)}"
    return SplitCondition(column, predicate, left, left + 1, left + get_missing_go_right(split))


def _get_categorical_condition(
    tree: TreeEnsemble, node: int, column: int, encoder: ColumnEncoder, categories: HostArray
) -> SplitCondition:
    """The condition lists the side with fewer categories, if both sides can be listed."""
    children = _route_codes(tree, node)
    missing_child, left = int(children[0]), int(get_left_child(tree.trees.nodes[node]))
    other_child = 2 * left + 1 - missing_child
    n_other = np.count_nonzero(children[1:] == other_child)
    if n_other == 0:
        # Training uses out-of-fold encodings, which can separate rows that the final ones do not.
        return SplitCondition(column, "is anything", missing_child, other_child, missing_child)
    # Values that only the column's other encoders know go the way of missing values. That side
    # then has no complete list, so the condition must describe the other side.
    all_categories = collect_categories(tree.bin_mapper, column)
    is_complete = all_categories is not None and len(all_categories) == len(categories)
    if n_other == len(categories) and is_complete:
        return SplitCondition(column, "is missing", missing_child, other_child, None)
    lists_other = 2 * n_other <= len(categories) or not is_complete
    true_child = other_child if lists_other else missing_child
    listed = categories[children[1:] == true_child].tolist()
    names = tuple(format_value(category, encoder.kind) for category in listed)
    predicate, false_child = "is" if len(names) == 1 else "is one of", 2 * left + 1 - true_child
    return SplitCondition(column, predicate, true_child, false_child, missing_child, names)


def _route_codes(tree: TreeEnsemble, node: int) -> HostArray:
    """Return the child that each category code goes to. Code 0 is the missing value."""
    split = int(tree.trees.nodes[node])
    splits = FeatureSplits(tree, get_feature(split), np.array([node]))
    [(_, missing_goes_left, goes_left)] = splits.route_categories()
    return get_left_child(split) + ~np.append(missing_goes_left, goes_left)
