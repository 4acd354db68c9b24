"""An exported model predicts in Treelite, and explains in shap, as the original does."""

import numpy as np
import pandas as pd
import pytest
import shap
import treelite
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.dummy import DummyRegressor
from sklearn.naive_bayes import GaussianNB

from arrayboost import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    DecisionTreeClassifier,
    GradientBoostingClassifier,
    GradientBoostingRanker,
    RandomForestClassifier,
    RandomForestRegressor,
)
from arrayboost.io.treelite import exporter
from tests.helpers import make_dataset, make_labels
from tests.mixed_models import MIXED_MODEL_NAMES, fit_mixed_model
from tests.multiple_encoders import fit_with_warm_start, make_booster

X, SIGNAL = make_dataset(200, missing=0.1)
TWO_CLASSES, THREE_CLASSES = make_labels(SIGNAL), make_labels(SIGNAL, 3)
TWO_TARGETS = np.column_stack([SIGNAL, SIGNAL**2])


def make_classifier(**parameters):
    return GradientBoostingClassifier(n_estimators=4, learning_rate=0.3, max_depth=3, **parameters)


CASES = {
    "squared error": (make_booster(), SIGNAL),
    "constant": (make_booster(), np.ones(len(X))),
    "poisson": (make_booster(loss="poisson"), np.exp(SIGNAL)),
    "vector leaves": (make_booster(loss="gamma"), np.exp(TWO_TARGETS / 9)),
    "tree per target": (make_booster(multi_strategy="one_output_per_tree"), TWO_TARGETS),
    "binary": (make_classifier(), TWO_CLASSES),
    "exponential": (make_classifier(loss="exponential"), TWO_CLASSES),
    "tree per class": (make_classifier(), THREE_CLASSES),
    "class vectors": (make_classifier(multi_strategy="multi_output_tree"), THREE_CLASSES),
    "multilabel": (make_classifier(), (TWO_TARGETS > 0.5).astype(int)),
    "ranker": (GradientBoostingRanker(n_estimators=3, max_depth=3), THREE_CLASSES),
    "binary adaboost": (AdaBoostClassifier(n_estimators=4), TWO_CLASSES),
    "multiclass adaboost": (AdaBoostClassifier(n_estimators=4, max_depth=2), THREE_CLASSES),
    "forest classifier": (RandomForestClassifier(3, random_state=0), TWO_CLASSES),
    "forest regressor": (RandomForestRegressor(3, random_state=0), TWO_TARGETS),
    "tree": (DecisionTreeClassifier(max_depth=4), THREE_CLASSES),
}


def assert_same_results(model, X, inputs=None, margin_scale=1, **options):
    """Compare the predictions and the SHAP values, and return the exported model."""
    exported = treelite.Model.deserialize_bytes(model.to_treelite(**options).serialize_bytes())
    inputs = model.encode_for_treelite(X) if inputs is None else inputs
    actual = treelite.gtil.predict(exported, inputs, nthread=1).reshape(len(inputs), -1)
    expected = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    expected = expected.reshape(len(inputs), -1)[:, -actual.shape[1] :]
    np.testing.assert_allclose(actual, expected, rtol=1e-6 if is_classifier(model) else 1e-12)
    if exported.num_feature == X.shape[1]:
        explanation, expected = shap.TreeExplainer(exported)(inputs[::5]), model.explain(X[::5])
        for name in ("values", "base_values"):
            np.testing.assert_allclose(
                getattr(explanation, name), margin_scale * getattr(expected, name), atol=1e-9
            )
    return exported


def count_nodes(exported):
    trees = map(exported.get_tree_accessor, range(exported.num_tree))
    return sum(int(tree.get_field("num_nodes")[0]) for tree in trees)


def fit_categorical(categories):
    """Return a model of two columns with these categories and a numeric one, and its X."""
    rng = np.random.default_rng(0)
    codes = rng.integers(0, len(categories) + 1, (1500, 2))
    X = np.column_stack([np.append(categories, np.nan)[codes], rng.normal(size=len(codes))])
    y = rng.normal(size=len(categories) + 1)[codes] @ [1.0, 0.5] * (1 + (X[:, 2] > 0))
    return make_booster(n_estimators=2, max_depth=3, categorical_features=[0, 1]).fit(X, y), X


@pytest.mark.parametrize("name", CASES)
def test_every_link_and_leaf_shape_matches(name):
    model, y = CASES[name]
    margin_scale = 2 if name == "exponential" or "adaboost" in name else 1
    assert_same_results(model.fit(X, y), X, X, margin_scale)


@pytest.mark.parametrize("name", MIXED_MODEL_NAMES)
def test_every_kind_of_column_matches(name):
    model, X = fit_mixed_model(name)
    assert assert_same_results(model, X).num_feature == X.shape[1]


def test_text_that_is_parsed_and_categorical_gets_two_inputs():
    codes = np.random.default_rng(0).integers(0, 40, 1200)
    X = pd.DataFrame({"code": (1000 + 7 * codes).astype(str), "other": codes % 2})
    model = make_booster().fit(X[codes < 35], (codes % 3 + codes / 4)[codes < 35])
    inputs = assert_same_results(model, X).attributes["inputs"]
    assert [item["column"] for item in inputs] == ["code", "other", "code"]


def test_shap_distinguishes_values_that_are_equal_in_float32():
    X = 20180130 + np.arange(40.0)[:, None] / 4
    assert_same_results(make_booster().fit(X, np.arange(40) % 3), X, X)


@pytest.mark.parametrize(
    "categories",
    [
        np.arange(53),
        np.arange(80),
        np.arange(-3, 5),
        np.arange(-4, 5) / 2,
        [0, 52, 53, 2**24, 2**24 + 1, 2**40],
        [-np.inf, 0, 1, np.inf],
    ],
    ids=["53 codes", "80 codes", "negative", "fractional", "large", "infinite"],
)
def test_numeric_categories_are_passed_unchanged(categories):
    model, X = fit_categorical(categories)
    X[:40, 0] = np.resize([-7, 64, 65, 81, 1000, 2**32, 2**32 + 1], 40)
    exported = assert_same_results(model, X, X)
    interactions = shap.TreeExplainer(exported).shap_interaction_values(X[:9])
    np.testing.assert_allclose(
        interactions.sum(axis=2), model.shap_values(X[:9])[:, :-1], atol=1e-9
    )


def test_expansion_is_limited(monkeypatch):
    model, X = fit_categorical(np.arange(80))
    n_nodes = len(model.trees_to_dataframe())
    assert count_nodes(model.to_treelite(expand_categories=False)) == n_nodes
    monkeypatch.setattr(exporter, "MAX_AUTO_ADDED_NODES", 10)
    compact = model.to_treelite()
    assert count_nodes(compact) == n_nodes
    np.testing.assert_allclose(treelite.gtil.predict(compact, X).ravel(), model.predict(X))
    assert count_nodes(model.to_treelite(expand_categories=True)) > n_nodes
    monkeypatch.setattr(exporter, "MAX_ADDED_NODES", 10)
    with pytest.raises(ValueError, match="Use explain"):
        model.to_treelite(expand_categories=True)
    with pytest.raises(ValueError, match="expand_categories must be"):
        model.to_treelite(expand_categories="yes")


def test_attributes_list_the_codes_of_text_categories():
    model, X = fit_mixed_model("frame")
    categories = model.to_treelite().attributes["inputs"][1]["categories"]
    expected = X["colour"].map({category: code for code, category in enumerate(categories)})
    np.testing.assert_array_equal(model.encode_for_treelite(X)[:, 1], expected)


def test_unstored_entries_are_encoded_as_zeros():
    dense = np.where(X > 0.5, X, 0)
    model = make_booster().fit(dense, SIGNAL)
    np.testing.assert_array_equal(model.encode_for_treelite(sparse.csr_array(dense)), dense)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (AdaBoostRegressor(n_estimators=2), {}, "median"),
        (AdaBoostClassifier(GaussianNB(), n_estimators=1), {}, "GaussianNB"),
        (make_booster(loss="quantile", alpha=[0.2, 0.8]), {}, "quantiles"),
        (make_booster(init=DummyRegressor()), {}, "init"),
        (make_booster(), {"offset": SIGNAL}, "offset"),
    ],
)
def test_inexpressible_models_raise(model, options, message):
    model.fit(np.nan_to_num(X), TWO_CLASSES, **options)
    with pytest.raises(ValueError, match=message):
        model.to_treelite()


def test_wide_integers_raise():
    with pytest.raises(ValueError, match=r"beyond 2\*\*53"):
        fit_with_warm_start("wide integers")[0].to_treelite()
