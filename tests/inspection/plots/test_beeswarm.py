"""`plot.shap_summary` draws the model's SHAP values, colored by the input values."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from scipy import sparse

from arrayboost import plot
from arrayboost.inspection.plots.common import BLUE, RED
from tests.helpers import make_dataset, make_frame, make_labels, make_target
from tests.inspection.helpers import ESTIMATOR_NAMES, make_small_estimator
from tests.inspection.plots.helpers import get_legends, get_points, get_row_labels
from tests.multiple_encoders import fit_native_and_target_encoded, fit_with_warm_start


@pytest.mark.parametrize("name", [name for name in ESTIMATOR_NAMES if name != "AdaBoostRegressor"])
def test_points_are_the_shap_values(name):
    X, signal = make_frame()
    model = make_small_estimator(name)
    values = model.fit(X, make_target(model, signal)).shap_values(X[:60])
    values = (values if values.ndim == 2 else values[:, 1])[:, :-1]
    ax = pyplot.subplots()[1]
    assert plot.shap_summary(model, X[:60], max_columns=3, ax=ax) is ax
    order = np.argsort(-np.abs(values).mean(axis=0), kind="stable")[:3]
    assert get_row_labels(ax) == list(X.columns[order])
    for row, column in enumerate(order):
        np.testing.assert_array_equal(get_points(ax, row)[0], np.sort(values[:, column]))


@pytest.mark.parametrize(
    "values", [[0, 0, np.inf, np.nan], pd.to_datetime(["2020", "2020", "2021", None]).as_unit("ns")]
)
def test_numbers_and_dates_are_colored_by_rank(values):
    X = pd.DataFrame({"c": values})
    ax = plot.shap_summary(make_small_estimator("DecisionTreeRegressor").fit(X, [1, 1, 2, 3]), X)
    assert get_points(ax, 0)[1].tolist() == [BLUE, BLUE, RED, get_legends(ax)[-1]["missing"]]


def test_most_important_categories_have_distinct_colors():
    X = pd.DataFrame({"c": [*"abcde", None]})
    ax = plot.shap_summary(
        make_small_estimator("DecisionTreeRegressor").fit(X, [-9, -8, 0, 1, 7, 9]), X
    )
    category_legend, shared_legend = get_legends(ax)
    assert list(shared_legend) == ["other categories", "missing"]
    names = "a", "b", "other categories", "d", "e", "missing"
    assert sorted(get_points(ax, 0)[1]) == sorted(
        (category_legend | shared_legend)[name] for name in names
    )
    assert get_points(ax, 0)[1][0] == category_legend["a"]


def test_multiclass_model_shows_all_classes_or_the_selected_one():
    X, signal = make_dataset(90)
    labels = np.array(["ant", "bee", "cow"])
    model = make_small_estimator("GradientBoostingClassifier").fit(
        X, labels[make_labels(signal, 3)]
    )
    values, ax = model.shap_values(X), plot.shap_summary(model, X)
    row = get_row_labels(ax).index("x0 → cow")
    np.testing.assert_array_equal(get_points(ax, row)[0], np.sort(values[:, 2, 0]))
    ax = plot.shap_summary(model, X, output="bee")
    np.testing.assert_array_equal(
        get_points(ax, get_row_labels(ax).index("x0"))[0], np.sort(values[:, 1, 0])
    )
    assert ax.get_xlabel().endswith("score of bee")


@pytest.mark.parametrize("name", ["GradientBoostingClassifier", "RandomForestClassifier"])
def test_first_of_two_classes_negates_the_second(name):
    X, signal = make_dataset(60)
    model = make_small_estimator(name).fit(X, signal > 0)
    first, second = (get_points(plot.shap_summary(model, X, output=k), 0)[0] for k in (False, None))
    np.testing.assert_allclose(first, -second[::-1], atol=1e-12)


def test_every_input_type_gives_the_same_sample(to_reference, to_cuda):
    X, signal = make_dataset(80, missing=0.1)
    model = make_small_estimator("GradientBoostingRegressor").fit(X, signal)
    expected = get_points(plot.shap_summary(model, X, max_rows=30), 0)
    assert len(expected[0]) == 30
    for convert in (np.ndarray.tolist, sparse.coo_array, pd.DataFrame, to_reference, to_cuda):
        np.testing.assert_equal(
            get_points(plot.shap_summary(model, convert(X), max_rows=30), 0), expected
        )
    frame = pl.DataFrame(X, list("abcde"))
    ax = plot.shap_summary(model.fit(frame, signal), frame, max_rows=30)
    np.testing.assert_equal(get_points(ax, 0), expected)


def test_categories_of_an_earlier_fit_are_not_drawn_as_missing():
    model, X = fit_with_warm_start("only new categories")
    assert list(get_legends(plot.shap_summary(model, X))[-1]) == ["other categories"]


def test_identifier_column_has_zero_shap_values():
    model, X = fit_native_and_target_encoded()
    ax = plot.shap_summary(model, X, max_rows=len(X))
    assert get_row_labels(ax)[-1] == "id"
    assert not get_points(ax, 2)[0].any()
    positions, _ = get_points(ax, get_row_labels(ax).index("x"))
    np.testing.assert_array_equal(positions, np.sort(model.shap_values(X)[:, 2]))
