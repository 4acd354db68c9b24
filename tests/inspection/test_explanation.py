"""`explain` returns an additive `shap.Explanation` in the user's columns, for every model."""

import sys

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import shap
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.naive_bayes import GaussianNB

from arrayboost import AdaBoostClassifier, AdaBoostRegressor, RandomForestClassifier
from tests.helpers import ENSEMBLES, fit_clone, make_dataset, make_target, predict_scores
from tests.mixed_models import fit_mixed_model
from tests.multiple_encoders import make_booster

X, SIGNAL = make_dataset(60, 3)


def assert_additive(explanation, expected):
    totals = explanation.values.sum(axis=1) + explanation.base_values
    np.testing.assert_allclose(totals, expected, atol=1e-9)


@pytest.mark.parametrize(
    "estimator", [*ENSEMBLES, AdaBoostClassifier(GaussianNB(), n_estimators=2)]
)
def test_values_add_up_to_the_prediction(estimator):
    model = fit_clone(estimator, X, make_target(estimator, SIGNAL, 3))
    explanation = model.explain(X[:4])
    assert explanation.shape == ((4, 3, 3) if is_classifier(model) else (4, 3))
    assert explanation.feature_names == ["x0", "x1", "x2"]
    np.testing.assert_array_equal(explanation.data, X[:4])
    assert_additive(explanation, predict_scores(model, X[:4]))


@pytest.mark.parametrize("name", ["frame", "ordered and parsed", "missing then categories"])
def test_columns_keep_their_names_and_missing_values(name):
    model, X = fit_mixed_model(name)
    explanation = model.explain(X)
    assert explanation.feature_names == list(X.columns)
    np.testing.assert_array_equal(explanation.values, model.shap_values(X)[:, :-1])
    np.testing.assert_array_equal(np.isnan(explanation.data), X.isna())


def test_plots_show_category_names():
    matplotlib.use("agg")
    model, X = fit_mixed_model("frame")
    explanation = model.explain(X[:30].replace("日本", "red"))
    ax = shap.plots.scatter(explanation[:, "colour"], hist=False, show=False)
    assert "grün" in [label.get_text() for label in ax.get_xticklabels()]
    plt.close("all")
    assert explanation[0].display_data[3] == X["shop"][0]
    shap.plots.beeswarm(explanation, show=False)
    plt.close("all")


def test_outputs_are_named_by_class():
    model = RandomForestClassifier(2, random_state=0).fit(X, np.where(SIGNAL > 0, "up", "down"))
    assert_additive(model.explain(X)[:, :, "up"], model.predict_proba(X)[:, 1])


def test_offset_is_part_of_the_base_value():
    model = make_booster().fit(X, SIGNAL, offset=X[:, 0])
    assert_additive(model.explain(X, offset=X[:, 0]), model.predict(X, offset=X[:, 0]))


def test_sparse_and_device_input_give_host_data(to_cuda):
    model = make_booster().fit(X, SIGNAL)
    for container in (sparse.csr_array, to_cuda):
        explanation = model.explain(container(X[:3]))
        np.testing.assert_array_equal(explanation.data, X[:3])
        assert_additive(explanation, model.predict(X[:3]))


@pytest.mark.parametrize("create_frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_estimated_values_ignore_an_unused_column(create_frame):
    X = create_frame({"text": ["a", "b", "c"] * 4, "unused": np.arange(12) // 3})
    model = AdaBoostRegressor(n_estimators=2, max_depth=2, random_state=0).fit(X, [0, 5, 9] * 4)
    explanation = model.explain(X)
    assert_additive(explanation, model.predict(X))
    np.testing.assert_allclose(explanation.values[:, 1], 0, atol=1e-12)
    with pytest.raises(ValueError, match="representative sample"):
        model.explain(X[:1])


def test_missing_package_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "shap", None)
    with pytest.raises(ImportError, match=r"arrayboost\[shap\]"):
        make_booster().fit(X, SIGNAL).explain(X)
