"""A keyword of another boosting library raises an error that names arrayboost's parameter."""

import re
from pathlib import Path

import pytest
from sklearn.base import clone

from arrayboost import GradientBoostingClassifier, GradientBoostingRanker, RandomForestRegressor
from arrayboost.estimators.peer_keywords import EQUIVALENTS


@pytest.mark.parametrize(
    ("keyword", "expected"),
    [
        ("num_leaves", "pass max_leaf_nodes to the constructor"),
        ("reg_lambda", "pass l2_regularization to the constructor"),
        ("l2_leaf_reg", "pass l2_regularization to the constructor"),
        ("early_stopping_rounds", "pass n_iter_no_change to the constructor"),
        ("base_margin", "pass offset to fit"),
        ("reg_alpha", "l1_regularization"),
        ("tree_method", "arrayboost has no tree_method"),
    ],
)
def test_every_entry_point_names_the_equivalent(keyword, expected):
    model, pattern = GradientBoostingClassifier(), f"'{keyword}'.*{expected}"
    with pytest.raises(TypeError, match=pattern):
        GradientBoostingClassifier(**{keyword: 1})
    with pytest.raises(ValueError, match=pattern):
        model.set_params(max_depth=2, **{keyword: 1})
    with pytest.raises(TypeError, match=pattern):
        model.fit([[0], [1]], [0, 1], **{keyword: 1})
    assert model.max_depth == "auto"


def test_one_error_translates_every_keyword():
    with pytest.raises(TypeError, match=r"(?s)learning_rate.*max_bins"):
        GradientBoostingRanker(eta=0.1, max_bin=63)


def test_parameter_of_another_method_or_estimator_is_identified():
    with pytest.raises(TypeError, match="Pass verbose to the constructor"):
        GradientBoostingClassifier().fit([[0], [1]], [0, 1], verbose=False)
    with pytest.raises(TypeError, match="which RandomForestRegressor does not take"):
        RandomForestRegressor(reg_lambda=1)


def test_subclass_may_define_a_peer_keyword():
    class Subclass(GradientBoostingClassifier):
        def __init__(self, num_leaves=31):
            super().__init__(max_leaf_nodes=num_leaves)
            self.num_leaves = num_leaves

    assert clone(Subclass().set_params(num_leaves=7)).max_leaf_nodes == 7


def test_parameter_map_agrees_with_the_errors():
    names = {keyword: item.name for item in EQUIVALENTS for keyword in item.peer_keywords.split()}
    page = (Path(__file__).parents[2] / "docs" / "xgboost-lightgbm.md").read_text("utf-8")
    section = page.partition("## Parameters")[2].partition("## Objectives")[0]
    rows = re.findall(r"(?m)^\|([^|]*\|[^|]*)\| `(\w+)` \|", section)
    assert rows
    for peer_cells, name in rows:
        for keyword in re.findall(r"`(\w+)`", peer_cells):
            assert names.get(keyword, keyword) == name
