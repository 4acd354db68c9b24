"""`trees_to_dataframe` holds all that is needed to predict from the user's own values."""

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

from arrayboost import AdaBoostClassifier, GradientBoostingClassifier, RandomForestClassifier
from tests.helpers import make_dataset, make_labels
from tests.mixed_models import MIXED_MODEL_NAMES, fit_mixed_model
from tests.multiple_encoders import fit_with_warm_start, make_booster

X, SIGNAL = make_dataset(100)
LABELS = np.array(["low", "mid", "top"])[make_labels(SIGNAL, 3)]


def find_leaf(nodes, row, known_categories):
    node = nodes[0]
    while not pd.isna(node["left"]):
        value = row[node["column"]]
        if pd.isna(value):
            side = "missing"
        elif node["categories"] is None:
            value = float(value.removeprefix("$")) if isinstance(value, str) else value
            is_left = not pd.isna(node["threshold"]) and value <= node["threshold"]
            side = "left" if is_left else "right"
        elif value in node["categories"]:
            side = "left"
        else:
            side = "right" if value in known_categories[node["column"]] else "missing"
        node = nodes[node[side]]
    return node


@pytest.mark.parametrize("name", [*MIXED_MODEL_NAMES, "wide integers"])
def test_following_the_rows_reproduces_predictions(name):
    model, X = fit_with_warm_start(name) if name == "wide integers" else fit_mixed_model(name)
    bin_mapper = model.model_.bin_mapper
    known_categories = {column: set() for column in X}
    for encoder, column in zip(bin_mapper.encoders, bin_mapper.encoder_to_column, strict=True):
        for categories in (encoder.categories, encoder.ordered_categories):
            known_categories[X.columns[column]].update(() if categories is None else categories)
    X = X[:: len(X) // 100]
    trees = [tree.to_dict("records") for _, tree in model.trees_to_dataframe().groupby("tree")]
    leaves = [
        [find_leaf(tree, row, known_categories) for tree in trees] for row in X.to_dict("records")
    ]
    totals = [model.baseline_[0] + sum(leaf["value"] for leaf in row) for row in leaves]
    np.testing.assert_allclose(totals, model.predict(X), atol=1e-12)


def test_structure_gains_and_covers_are_consistent():
    model = GradientBoostingClassifier(n_estimators=2, learning_rate=0.3).fit(X, LABELS)
    nodes = model.trees_to_dataframe()
    roots = nodes[nodes["parent"].isna()]
    assert roots["output"].tolist() == ["low", "mid", "top"] * 2
    assert roots["iteration"].tolist() == [0, 0, 0, 1, 1, 1]
    pairs = nodes.merge(nodes, left_on=["tree", "parent"], right_on=["tree", "node"])
    assert len(pairs) == len(nodes) - len(roots)
    assert (pairs["depth_x"] == pairs["depth_y"] + 1).all()
    assert ((pairs["node_x"] == pairs["left_y"]) | (pairs["node_x"] == pairs["right_y"])).all()
    np.testing.assert_allclose(nodes[nodes["left"].isna()].groupby("tree")["cover"].sum(), 1)
    gains = nodes.groupby("column")["gain"].sum()
    np.testing.assert_allclose(gains / gains.sum(), model.feature_importances_)


def test_vector_leaves_have_a_column_for_each_output():
    forest = RandomForestClassifier(1, random_state=0).fit(X, LABELS)
    values = forest.trees_to_dataframe()[["value_low", "value_mid", "value_top"]].to_numpy()
    np.testing.assert_allclose(values[forest.apply(X)[:, 0]], forest.predict_proba(X))


def test_trees_without_splits_have_one_row():
    nodes = make_booster(n_estimators=2).fit(X, np.ones(len(X))).trees_to_dataframe()
    assert nodes["column"].isna().tolist() == [True, True]


def test_external_estimators_raise():
    with pytest.raises(ValueError, match="GaussianNB"):
        AdaBoostClassifier(GaussianNB(), n_estimators=1).fit(X, LABELS).trees_to_dataframe()
