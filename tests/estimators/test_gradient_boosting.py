"""Gradient boosting matches scikit-learn, and handles sampling, outliers and missing values."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import ensemble

from arrayboost import GradientBoostingClassifier, GradientBoostingRegressor
from tests.helpers import fit_clone, make_dataset, make_labels

SINGLE_TREE_PARAMS = {"n_estimators": 1, "learning_rate": 1.0, "l2_regularization": 0.0}


@pytest.mark.parametrize(
    "limits", [{}, {"min_samples_leaf": 30}, {"min_samples_split": 200}, {"min_samples_leaf": 0.1}]
)
@pytest.mark.parametrize("weighted", [False, True])
def test_regressor_equals_sklearn_when_binning_is_lossless(rng, limits, weighted):
    X, y = make_dataset(1000)
    X, weights = np.round(X * 16), rng.uniform(1, 3, 1000) if weighted else None
    params = {"n_estimators": 15, "learning_rate": 0.1, "max_depth": 3, **limits}
    model = GradientBoostingRegressor(l2_regularization=0, **params).fit(X, y, weights)
    sklearn_model = ensemble.GradientBoostingRegressor(**params).fit(X, y, weights)
    np.testing.assert_allclose(model.predict(X), sklearn_model.predict(X), atol=1e-9)
    np.testing.assert_allclose(
        model.feature_importances_, sklearn_model.feature_importances_, atol=1e-3
    )


@pytest.mark.parametrize("n_classes", [2, 4])
def test_classifier_equals_sklearn_hist_gradient_boosting(n_classes):
    X, signal = make_dataset(2000, missing=0.05)
    X, y = np.round(X * 16), make_labels(signal, n_classes)
    params = {
        "learning_rate": 0.1,
        "max_depth": 3,
        "l2_regularization": 2.0,
        "min_samples_leaf": 20,
    }
    model = GradientBoostingClassifier(n_estimators=10, **params).fit(X, y)
    sklearn_model = ensemble.HistGradientBoostingClassifier(max_iter=10, **params).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), sklearn_model.predict_proba(X), atol=1e-5)


def test_probabilities_are_the_softmax_of_the_decision_function():
    X, signal = make_dataset()
    model = GradientBoostingClassifier(n_estimators=5).fit(X, make_labels(signal, 3))
    np.testing.assert_allclose(model.predict_proba(X), softmax(model.decision_function(X), axis=1))


def test_exact_xor_is_learned():
    X, y = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (10, 1)), np.tile([0, 1, 1, 0], 10)
    assert GradientBoostingClassifier(n_estimators=5).fit(X, y).score(X, y) == 1


def test_subsample_selects_that_fraction_of_rows():
    X = np.arange(250.0)[:, None]
    model = GradientBoostingRegressor(
        subsample=0.4, max_depth=None, random_state=0, **SINGLE_TREE_PARAMS
    )
    assert 80 < len(np.unique(model.fit(X, X[:, 0]).predict(X))) < 120


@pytest.mark.parametrize("sampling", [{"subsample": 0.5}, {"max_features": 1}])
def test_sampling_is_determined_by_random_state(sampling):
    X, y = make_dataset()
    model = GradientBoostingRegressor(n_estimators=3, **sampling)
    first, repeated, other = (
        fit_clone(model, X, y, random_state=seed).predict(X) for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, repeated)
    assert not np.array_equal(first, other)


def test_max_features_causes_splits_on_weak_features():
    X, _ = make_dataset()
    model = GradientBoostingRegressor(
        n_estimators=30, learning_rate=0.1, max_depth=1, random_state=0
    )
    assert fit_clone(model, X, X[:, 2]).feature_importances_[2] == 1
    assert (fit_clone(model, X, X[:, 2], max_features=1).feature_importances_ > 0).all()


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e30, 0), (1, 1e9)])
def test_predictions_scale_and_shift_with_y(scale, shift):
    X, y = make_dataset()
    y, model = np.round(y * 1024) / 1024, GradientBoostingRegressor(n_estimators=10, max_depth=3)
    transformed = fit_clone(model, X, y * scale + shift).predict(X)
    np.testing.assert_allclose(
        (transformed - shift) / scale, fit_clone(model, X, y).predict(X), atol=1e-5
    )


@pytest.mark.parametrize("n_rows", [500, 20_000])
def test_one_huge_weight_does_not_hide_the_other_rows(rng, n_rows):
    X, weights = rng.random((n_rows, 1)), np.r_[1e6, np.ones(n_rows - 1)]
    y = np.sin(6 * X[:, 0])
    assert GradientBoostingRegressor().fit(X, y, weights).score(X[1:], y[1:]) > 0.99


@pytest.mark.parametrize("params", [{}, {"learning_rate": 0.5, "l2_regularization": 0}])
def test_one_huge_target_does_not_hide_the_other_rows(rng, params):
    X = np.r_[[[1.0, 0.0]], np.c_[np.zeros(9999), rng.random(9999)]]
    y = np.r_[1e9, np.sin(6 * X[1:, 1])]
    model = GradientBoostingRegressor(**params).fit(X, y)
    assert model.score(X[1:], y[1:]) > 0.99
    assert model.cv_score_ > 0


def test_raw_predictions_stay_bounded_with_tiny_classes():
    X, _ = make_dataset(200)
    model = GradientBoostingClassifier(learning_rate=0.5, n_estimators=30, l2_regularization=0)
    y = np.r_[np.arange(20) // 2, np.full(180, 10)]
    assert np.abs(model.fit(X, y).decision_function(X)).max() < 50
    assert model.score(X, y) == 1


def test_constant_y_or_x_predicts_the_mean():
    X, y = make_dataset()
    model = GradientBoostingRegressor(n_estimators=3)
    np.testing.assert_array_equal(fit_clone(model, X, np.full(300, 0.1)).predict(X), 0.1)
    np.testing.assert_allclose(fit_clone(model, X * 0, y).predict(X), y.mean())


@pytest.mark.parametrize("equivalent_value", [0.0, 9.0])
def test_missing_values_go_to_the_child_with_lower_loss(equivalent_value):
    x = np.r_[np.arange(10.0), np.full(3, np.nan)]
    y = np.nan_to_num(x, nan=equivalent_value) > 6
    model = GradientBoostingRegressor(max_depth=1, **SINGLE_TREE_PARAMS).fit(x[:, None], y)
    np.testing.assert_allclose(model.predict(x[:, None]), y, atol=1e-9)


@pytest.mark.parametrize(("threshold", "expected"), [(2, 1), (7, 0)])
def test_values_missing_only_in_prediction_go_to_the_heavier_child(threshold, expected):
    x = np.arange(10.0)
    model = GradientBoostingRegressor(max_depth=1, **SINGLE_TREE_PARAMS).fit(
        x[:, None], x > threshold
    )
    assert model.predict([[np.nan]]) == pytest.approx([expected], abs=1e-9)
