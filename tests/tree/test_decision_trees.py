"""Decision trees and forests, compared with scikit-learn on data for which binning is lossless."""

import numpy as np
import pytest
import sklearn.tree
from sklearn.metrics import f1_score

import arrayboost
from arrayboost import (
    AdaBoostRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    GradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from arrayboost.arrays import HOST
from arrayboost.backends.common.sorting import compute_feature_ranks
from tests.helpers import (
    FORESTS,
    assert_same_model,
    fit_clone,
    make_dataset,
    make_labels,
    make_target,
    predict_scores,
)


@pytest.mark.parametrize(
    "tree_params",
    [
        {"max_depth": 4},
        {"max_leaf_nodes": 13},
        {"max_leaf_nodes": 9, "max_depth": 4},
        {"min_weight_fraction_leaf": 0.07},
        {"min_impurity_decrease": 0.01},
        {"min_samples_leaf": 30, "min_samples_split": 90},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("criterion", "n_classes"),
    [
        ("gini", 2),
        ("gini", 4),
        ("entropy", 2),
        ("entropy", 3),
        ("squared_error", 0),
        ("poisson", 0),
    ],
)
def test_tree_matches_scikit_learn(rng, vary_split_search, criterion, n_classes, tree_params):
    X, signal = make_dataset(1500)
    X, weights = np.round(X * 8), rng.uniform(1, 3, 1500)
    y = make_labels(signal, n_classes) if n_classes else np.exp(signal / 3)
    name = "DecisionTreeClassifier" if n_classes else "DecisionTreeRegressor"
    actual, expected = (
        getattr(library, name)(criterion=criterion, random_state=0, **tree_params).fit(
            X, y, weights
        )
        for library in (arrayboost, sklearn.tree)
    )
    np.testing.assert_allclose(predict_scores(actual, X), predict_scores(expected, X), atol=1e-9)
    # Rounding error occasionally makes scikit-learn split a pure node.
    assert expected.get_n_leaves() - actual.get_n_leaves() in (0, 1)
    assert actual.get_depth() == expected.get_depth()
    if actual.get_n_leaves() == expected.get_n_leaves():
        assert actual.decision_path(X).nnz == expected.decision_path(X).nnz
    assert actual.tree_.threshold[0] == expected.tree_.threshold[0]
    np.testing.assert_allclose(
        actual.feature_importances_, expected.feature_importances_, atol=0.02
    )


def test_fully_grown_tree_reproduces_its_targets(rng):
    X, y = rng.permutation(200)[:, None], rng.integers(0, 9, 200) * 1.25
    np.testing.assert_array_equal(DecisionTreeRegressor().fit(X, y).predict(X), y)
    np.testing.assert_array_equal(DecisionTreeRegressor().fit(X, y + 1e9).predict(X), y + 1e9)


def test_threshold_is_centered_in_empty_bins(vary_split_search):
    X = np.c_[np.r_[np.zeros(2), np.ones(9)], np.r_[0, 10, 1:10]]
    model = DecisionTreeRegressor().fit(X, np.r_[0, 1, np.full(9, 50)])
    assert model.predict([[0, 4], [0, 6]]).tolist() == [0, 1]


def test_absolute_error_ignores_outliers():
    X, y = make_dataset(2000)
    corrupted = np.where(np.arange(2000) % 20, y, 1e6)
    model = DecisionTreeRegressor(criterion="absolute_error", min_samples_leaf=15).fit(X, corrupted)
    assert model.score(X, y) > 0.7


def test_node_samples_features_until_one_has_a_valid_split():
    assert DecisionTreeClassifier(max_features=1).fit(np.eye(20), range(20)).get_n_leaves() == 20


def test_features_are_sampled_uniformly():
    is_sampled = compute_feature_ranks(HOST, 3, 11, np.arange(40_000), 9) < 3
    np.testing.assert_allclose(is_sampled.mean(axis=0), 1 / 3, rtol=0.03)
    pair_frequencies = (is_sampled.T * 1.0 @ is_sampled / 40_000)[np.triu_indices(9, 1)]
    np.testing.assert_allclose(pair_frequencies, 1 / 12, rtol=0.25)


def test_forest_divides_importance_between_duplicate_columns():
    X, y = make_dataset(200, 1)
    forest = RandomForestRegressor(200, random_state=0).fit(np.c_[X, X], y)
    np.testing.assert_allclose(forest.feature_importances_, 0.5, atol=0.06)


@pytest.mark.parametrize("model", FORESTS)
def test_forest_predicts_the_mean_of_its_trees(model):
    X, signal = make_dataset()
    forest = fit_clone(model, X, make_target(model, signal, 3))
    tree_predictions = [predict_scores(tree, X) for tree in forest]
    np.testing.assert_allclose(
        predict_scores(forest, X), np.mean(tree_predictions, axis=0), atol=1e-12
    )
    assert not np.array_equal(tree_predictions[0], tree_predictions[1])


@pytest.mark.parametrize("model", FORESTS)
def test_oob_score_estimates_the_test_score(model):
    X, signal = make_dataset(4000)
    y, weights = make_target(model, signal, 3), np.arange(2000) % 10 > 0
    forest = fit_clone(model, X[:2000], y[:2000], weights, n_estimators=60, oob_score=True)
    assert forest.oob_score_ == pytest.approx(forest.score(X[2000:], y[2000:]), abs=0.03)
    out_of_bag = getattr(
        forest, "oob_decision_function_" if hasattr(forest, "classes_") else "oob_prediction_"
    )
    np.testing.assert_array_equal(out_of_bag[::10], predict_scores(forest, X[:2000:10]))
    assert not hasattr(forest.set_params(oob_score=False).fit(X, y), "oob_score_")


def test_max_samples_limits_each_tree():
    forest = RandomForestRegressor(5, max_samples=7, random_state=0).fit(*make_dataset())
    assert max(tree.get_n_leaves() for tree in forest) == 7


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample", {1: 19}])
def test_class_weight_balances_forest_probabilities(class_weight):
    X, y = np.zeros((1000, 1)), np.arange(1000) < 50
    forest = RandomForestClassifier(30, class_weight=class_weight, random_state=0).fit(X, y)
    np.testing.assert_allclose(forest.predict_proba(X[:1]), 0.5, atol=0.01)


def test_class_weight_equals_sample_weight():
    X, signal = make_dataset()
    y, model = np.where(signal > 1, "rare", "usual"), GradientBoostingClassifier(n_estimators=5)
    weighted = fit_clone(model, X, y, 1 + 3 * (y == "rare"))
    assert_same_model(fit_clone(model, X, y, class_weight={"rare": 4}), weighted)
    with pytest.raises(ValueError, match="Rare"):
        fit_clone(model, X, y, class_weight={"Rare": 4})


def test_oob_score_accepts_a_metric_function():
    X, signal = make_dataset()
    forest = RandomForestClassifier(oob_score=f1_score, random_state=0).fit(X, signal > 1)
    assert forest.oob_score_ == f1_score(signal > 1, forest.oob_decision_function_[:, 1] > 0.5)


def test_tree_reproduces_multi_output_targets(to_backend):
    X, signal = make_dataset(60)
    y = np.c_[signal, X[:, 1]]
    model = DecisionTreeRegressor().fit(to_backend(X), to_backend(y))
    np.testing.assert_allclose(model.predict(X), y, atol=1e-9)
    assert model.score(X, y) == pytest.approx(1)


def test_gradient_boosting_respects_min_weight_fraction_leaf(rng):
    X, signal = make_dataset(5000)
    weights = rng.exponential(size=5000)
    model = GradientBoostingClassifier(n_estimators=5, min_weight_fraction_leaf=0.05)
    for leaves in model.fit(X, signal > 0, weights).apply(X)[:, :, 0].T:
        fractions = np.bincount(leaves, weights)[np.unique(leaves)] / weights.sum()
        assert 0.05 <= fractions.min() < 0.06


@pytest.mark.parametrize(
    "model", [RandomForestRegressor(10), AdaBoostRegressor(max_depth=6, n_estimators=5)]
)
def test_one_heavy_row_does_not_exclude_others_from_the_bootstrap(model):
    X, y = make_dataset()
    assert fit_clone(model, X, y, np.r_[1e6, np.ones(299)], random_state=0).score(X, y) > 0.7
