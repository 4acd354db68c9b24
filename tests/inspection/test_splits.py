"""Following the text of the split conditions leads each row to the leaf that `apply` finds."""

import numpy as np
import pandas as pd
import pytest

from arrayboost.inspection.splits import get_split_condition
from tests.helpers import make_frame, make_target
from tests.inspection.helpers import make_small_estimator
from tests.multiple_encoders import (
    WARM_START_COLUMNS,
    fit_native_and_target_encoded,
    fit_with_warm_start,
)


def parse_threshold(text, value):
    if isinstance(value, pd.Timestamp):
        return pd.Timestamp(text)
    return int(text) if text.isdigit() else float(text)


def follow_condition(condition, value):
    """Return the child that the text of `condition` selects for `value`."""
    if condition.predicate == "is missing":
        return condition.true_child if pd.isna(value) else condition.false_child
    if pd.isna(value):
        return condition.missing_child
    if condition.predicate.startswith("≤"):
        bound = parse_threshold(condition.predicate[2:], value)
        return condition.true_child if value <= bound else condition.false_child
    is_true = str(value) in condition.categories or condition.predicate == "is anything"
    return condition.true_child if is_true else condition.false_child


def assert_conditions_lead_to_leaves(model, X):
    """Return the indices of the columns that the conditions use."""
    rows, split_columns = X.to_numpy(object), set()
    for index, leaves in enumerate(model.apply(X).reshape(len(X), -1).T):
        tree = model.model_.ensemble.get_tree(index)
        nodes = np.flatnonzero(tree.trees.nodes)
        conditions = {node: get_split_condition(tree, node) for node in nodes}
        split_columns |= {condition.column for condition in conditions.values()}
        for row, leaf in zip(rows, leaves, strict=True):
            node = 0
            while condition := conditions.get(node):
                node = follow_condition(condition, row[condition.column])
            assert node == leaf
    return split_columns


@pytest.mark.parametrize("name", ["RandomForestClassifier", "GradientBoostingRegressor"])
def test_conditions_on_every_column_type_lead_to_the_leaf(name):
    X, signal = make_frame()
    X["size"] = X["size"].round(1)
    model = make_small_estimator(name, max_depth=7)
    model.fit(X, make_target(model, signal + 3 * X["count"].isna().to_numpy(), 3))
    X.loc[::7, ["size", "when", "shop", "grade"]] = None
    assert assert_conditions_lead_to_leaves(model, X) == set(range(X.shape[1]))


@pytest.mark.parametrize("name", WARM_START_COLUMNS)
def test_conditions_lead_to_the_leaf_after_a_warm_start(name):
    model, X = fit_with_warm_start(name)
    assert assert_conditions_lead_to_leaves(model, X) == {0}


def test_conditions_lead_to_the_leaf_with_native_and_target_encoded_categories():
    model, X = fit_native_and_target_encoded()
    assert assert_conditions_lead_to_leaves(model, X) == {1, 2}
