"""`plot.tree` shows each node's condition, value and cover."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import arrayboost
from arrayboost import plot
from arrayboost.inspection.plots.tree_nodes import TreeFormatter
from tests.helpers import make_dataset, make_frame
from tests.inspection.helpers import make_small_estimator
from tests.inspection.plots.helpers import assert_no_overlap, fit_stump, get_texts

ROOT = Path(__file__).parents[3]


def test_stump_shows_its_condition_edges_and_leaves():
    X = pd.DataFrame({"town": ["Ayr", "Bath", "Hull", None, "York"]})
    assert get_texts(plot.tree(fit_stump(X, [1, 7, 1, 1, 1])))[2:] == [
        *("town is Bath", "100%", "yes", "no", "or missing"),
        *("7", "20.0%", "1", "80.0%"),
    ]


@pytest.mark.parametrize(
    ("values", "condition"),
    [
        (pd.date_range("2020-02-28", periods=4), "c ≤ 2020-02-29"),
        (pd.date_range("1960", periods=4, freq="h"), "c ≤ 1960-01-01 01:30"),
        (pd.date_range("2020", periods=4, freq="2h", tz="CET"), "c ≤ 2020-01-01 02:00 UTC"),
        (pd.date_range("2020", periods=4, freq="2ns"), "c ≤ 2020-01-01 00:00:00.000000003"),
        (pd.to_timedelta([-90, -50, -1, 0], "h"), "c ≤ -1d 1:30:00"),
        (pd.to_timedelta([0, 100, 400, 900], "ms"), "c ≤ 0:00:00.25"),
        (np.arange(4) + 20180129, "c ≤ 20180130.5"),
        (np.arange(4) + 2**60, f"c ≤ {2**60 + 1}"),
        (np.arange(4) / 1000 + 1e6, "c ≤ 1000000.0015"),
        (np.float32([0.1, 0.1, 0.2, 0.2]), "c ≤ 0.15"),
        ([1, 2, np.inf, np.inf], "c < inf"),
        ([1, 2, None, None], "c is missing"),
        (["a", "b", None, None], "c is missing"),
        (pd.Categorical(pd.to_datetime(["2020", "2021", "2022", "2022"])), "c is 2022-01-01"),
    ],
)
def test_thresholds_are_formatted_in_the_columns_type(values, condition):
    shown = get_texts(plot.tree(fit_stump(pd.DataFrame({"c": values}), [0, 0, 1, 1])))
    assert " ".join(shown[2 : shown.index("100%")]) == condition


def test_collapsed_subtree_shows_its_mean_and_can_be_the_root():
    X, y = make_dataset()
    model = make_small_estimator("DecisionTreeRegressor", max_depth=6).fit(X, y)
    ax = plot.tree(model)
    assert len(ax.patches) == 15
    assert_no_overlap(ax)
    collapsed = re.findall(r"(.*)\n(.*)% · node (\d+), (\d+) leaves", "\n".join(get_texts(ax)))
    mean, percentage, node, n_leaves = collapsed[0]
    reaches_node = model.decision_path(X).toarray()[:, int(node)] == 1
    assert float(mean) == pytest.approx(y[reaches_node].mean(), rel=1e-3)
    assert float(percentage) == pytest.approx(100 * reaches_node.mean(), abs=0.05)
    assert len(plot.tree(model, root=int(node)).patches) == 2 * int(n_leaves) - 1


def test_diagram_scales_to_the_users_axes():
    model = make_small_estimator("GradientBoostingRegressor").fit(*make_frame())
    assert_no_overlap(plot.tree(model, ax=pyplot.subplots(figsize=(7, 3), dpi=200)[1]))


def test_single_leaf_shows_its_full_value():
    assert get_texts(plot.tree(fit_stump([[1], [1]], [1e9 + 1, 1e9 + 2])))[2:] == [
        "1000000001.5",
        "100%",
    ]


def test_leaves_show_their_class_labels():
    X, y = [[0], [1], [1], [1]], ["ant", "bee", "cow", "cow"]
    labels = get_texts(plot.tree(make_small_estimator("DecisionTreeClassifier").fit(X, y)))
    assert labels[-5:] == ["ant: 100%", "25.0%", "cow: 66.7%", "bee: 33.3%", "75.0%"]
    model = make_small_estimator("GradientBoostingClassifier").fit(X, y)
    title, caption, *_ = get_texts(plot.tree(model, 4))
    assert "iteration 2" in title
    assert "score of bee." in caption

    ensemble, leaf_vector = model.model_.ensemble, np.array([[0.5], [-2], [0.25]])
    trees = ensemble.trees._replace(values=np.tile(leaf_vector, len(ensemble.trees.nodes)))
    formatter = TreeFormatter(replace(model.model_, ensemble=replace(ensemble, trees=trees)), 4)
    assert formatter.make_boxes(0, None)[-1].lines == ["bee: -2", "ant: +0.5", "cow: +0.25"]


def test_version_1_model_file_shows_no_covers():
    model = arrayboost.load(ROOT / "tests" / "models" / "v1-boosting.abm")
    shown = "\n".join(get_texts(plot.tree(model, max_depth=1)))
    assert "node 1, 4 leaves" in shown
    assert not re.search("%|weight|nan", shown)
