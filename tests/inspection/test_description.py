"""`describe()` agrees with the fitted attributes, and escapes the user's strings."""

import re
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.tree import ExtraTreeClassifier

import arrayboost
from arrayboost import (
    AdaBoostClassifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    GradientBoostingRegressor,
    RandomForestRegressor,
)
from arrayboost.inspection.summary import describe_model
from arrayboost.inspection.text import get_display_width, sanitize_text
from tests.helpers import make_dataset, make_frame, make_target
from tests.inspection.helpers import (
    ESTIMATOR_NAMES,
    SPECIAL_STRINGS,
    make_small_estimator,
    make_special_frame,
)
from tests.multiple_encoders import fit_native_and_target_encoded, fit_with_warm_start


class ParsedHtml(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_description_matches_the_fitted_attributes(name, tmp_path):
    X, signal = make_frame()
    model = make_small_estimator(name)
    description = model.fit(X, make_target(model, signal, 3)).describe()
    trees = np.array(getattr(model, "estimators_", [model]), object).ravel()
    leaves, depths = zip(*((tree.get_n_leaves(), tree.get_depth()) for tree in trees), strict=True)
    assert description.trees == (len(trees), sum(leaves), max(depths))
    assert description.classes == ((0, 1, 2) if is_classifier(model) else ())
    assert description.task[:4] == {"fier": "clas", "ssor": "regr", "nker": "rank"}[name[-4:]]
    assert [
        column.importance for column in description.columns
    ] == model.feature_importances_.tolist()
    assert description.get_top_columns(1)[0].name == X.columns[model.feature_importances_.argmax()]
    for text in (str(description), ParsedHtml(description._repr_html_()).text):
        assert all(word in text for word in [name, f"{sum(leaves)} leaves", *X.columns])
    model.save(tmp_path / "model")
    assert arrayboost.load(tmp_path / "model").describe() == description


def test_each_column_reports_its_encoding():
    X, signal = make_frame()
    X = X.assign(wait=X["when"] - X["when"][0], utc=X["when"].dt.tz_localize("CET"), none=None)
    description = make_small_estimator("DecisionTreeRegressor").fit(X, signal).describe()
    n_shops = X["shop"].nunique()
    expected = {
        **dict.fromkeys(["size", "count", "is_new"], ("numbers", None, "numeric")),
        "colour": ("levels", 6, "6 categories"),
        "grade": ("levels", 3, "3 categories"),
        "shop": ("target means", n_shops, f"{n_shops} categories, target-encoded"),
        "when": ("dates", None, "datetime"),
        "wait": ("durations", None, "duration"),
        "utc": ("dates in UTC", None, "UTC datetime"),
        "none": ("all missing", None, "all missing"),
    }
    assert [column.name for column in description.columns] == list(X.columns)
    for column in description.columns:
        read_as, n_categories, label = expected[column.name]
        assert (column.read_as, column.n_levels) == (read_as, n_categories)
        assert re.search(f"\n  {column.name} +{label}  ", str(description))


def test_final_losses_are_those_of_the_best_iteration():
    model = GradientBoostingRegressor(
        n_estimators=200, learning_rate=0.8, n_iter_no_change=5, n_jobs=1, random_state=0
    ).fit(*make_dataset())
    description = model.set_params(loss="huber").describe()
    assert description.n_rounds == model.n_estimators_ < len(model.curves_["train"])
    assert description.losses == {
        "train": model.train_score_[-1],
        "validation": model.validation_score_[-1],
    }
    assert description.loss == "mean squared error"
    assert model.stop_reason_ in " ".join(str(description).split())


def test_unrecorded_loss_is_omitted_but_zero_loss_is_shown():
    X, y = make_dataset()
    model = make_small_estimator("GradientBoostingRegressor", warm_start=True).fit(
        X, y, X_val=X, y_val=y
    )
    assert list(model.set_params(n_estimators=5).fit(X, y).describe().losses) == ["train"]
    perfect = AdaBoostClassifier(n_jobs=1).fit([[0], [1]], [0, 1], X_val=[[0]], y_val=[0])
    assert perfect.describe().losses == {"train": 0, "validation": 0}


def test_chosen_parameters_are_shown():
    model = make_small_estimator("GradientBoostingRegressor").fit(*make_dataset())
    chosen = {"learning_rate": 0.0312345, "max_depth": None}
    description = describe_model(model.model_, replace(model.fit_result_, chosen_params=chosen), "")
    for text in (str(description), description._repr_html_()):
        assert "learning_rate=0.03123, max_depth=None" in text


def test_multi_output_forest_shows_its_outputs_and_oob_score():
    X, y = make_dataset()
    model = RandomForestRegressor(30, oob_score=True, n_jobs=1, random_state=0).fit(X, np.c_[y, y])
    assert "regression, 2 outputs" in str(model.describe())
    assert f"score {model.oob_score_:.4g}" in str(model.describe())


@pytest.mark.parametrize("learner", [LogisticRegression(), ExtraTreeClassifier(max_depth=2)])
def test_external_estimator_is_named_and_has_no_tree_sizes(learner):
    X, y = make_dataset()
    model = AdaBoostClassifier(learner, n_estimators=2, random_state=0)
    description = model.fit(pd.DataFrame(X, columns=list("abcde")), y > 0).describe()
    assert (description.learner, description.trees) == (type(learner).__name__, None)
    assert [column.name for column in description.columns] == list("abcde")
    for text in (str(description), description._repr_html_()):
        assert ("Importance" in text) == hasattr(model, "feature_importances_")


def test_description_is_the_same_on_every_device(to_device_backend):
    X, signal = make_dataset(80)
    model = make_small_estimator("GradientBoostingClassifier", n_estimators=1)
    expected = model.fit(X, signal > 0).describe()
    assert model.fit(to_device_backend(X), to_device_backend(signal > 0)).describe() == expected


def test_version_1_model_file_reports_its_training_loss():
    model = arrayboost.load(Path(__file__).parents[1] / "models" / "v1-boosting.abm")
    assert model.describe().losses["train"] == model.train_score_[-1]


def test_many_columns_and_classes_are_truncated():
    X, _ = make_dataset(200, 700)
    description = (
        DecisionTreeClassifier(max_depth=2, n_jobs=1).fit(X, np.arange(200) % 90).describe()
    )
    assert len(description.columns) == 700
    assert len(str(description).splitlines()) < 25
    assert "and 685 more" in str(description)
    assert "and 185 more" in description._repr_html_()


def test_unfitted_estimator_raises():
    with pytest.raises(NotFittedError):
        DecisionTreeRegressor().describe()


def test_special_characters_are_escaped_in_text_and_html():
    description = (
        make_small_estimator("DecisionTreeClassifier").fit(*make_special_frame()).describe()
    )
    assert [column.name for column in description.columns] == SPECIAL_STRINGS
    lines = str(description).split("\n")
    assert all(line.isprintable() and get_display_width(line) <= 80 for line in lines)
    assert len({get_display_width(line) for line in lines[-len(SPECIAL_STRINGS) - 1 :]}) == 1
    html = description._repr_html_()
    assert ParsedHtml(html).tags == {"div", "strong", "table", "tr", "th", "td", "span"}
    assert html.count("$") == html.count("<span>$</span>")
    for text in (str(description), ParsedHtml(html).text):
        for name in (*SPECIAL_STRINGS[:2], r"two\nlines\t\x00\x1b[31m", "long end", "日本語の列"):
            assert name in text


@given(st.text(st.characters(), max_size=300), st.integers(12, 40))
def test_sanitized_text_is_one_printable_line_within_the_width(text, width):
    line = sanitize_text(text, width)
    assert line.isprintable()
    assert line.strip()
    assert get_display_width(line) <= width


def test_categories_of_every_warm_start_are_counted():
    model, _ = fit_with_warm_start("only new categories")
    assert model.describe().columns == (("x", "levels", 8, 1.0),)


def test_column_with_several_encoders_or_no_features_is_listed_once():
    model, _ = fit_native_and_target_encoded()
    description = model.describe()
    assert [column[:3] for column in description.columns] == [
        ("id", "identifier", 2000),
        ("shop", "target means", 65),
        ("x", "numbers", None),
    ]
    assert re.search("id +unused identifier +0.0%", str(description))
