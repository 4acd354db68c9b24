"""AdaBoost regression, and the weak learners that `estimator` can specify."""

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
import sklearn.tree
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from arrayboost import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
)
from tests.helpers import assert_same_model, fit_clone, make_dataset, make_labels

LOSSES = {"linear": lambda e: e, "square": np.square, "exponential": lambda e: 1 - np.exp(-e)}


@pytest.mark.parametrize("loss", LOSSES)
def test_regressor_matches_druckers_algorithm(loss):
    X, y = make_dataset()
    model = AdaBoostRegressor(n_estimators=6, loss=loss, learning_rate=0.7).fit(X, y)
    all_predictions, weights = (
        np.array([tree.predict(X) for tree in model.estimators_]),
        np.ones(300) / 300,
    )
    for predictions, alpha in zip(all_predictions, model.estimator_weights_, strict=True):
        sample_errors = LOSSES[loss](np.abs(predictions - y) / np.abs(predictions - y).max())
        beta = (sample_errors @ weights) / (1 - sample_errors @ weights)
        assert alpha == pytest.approx(0.7 * np.log(1 / beta))
        weights = weights * beta ** (0.7 * (1 - sample_errors))
        weights /= weights.sum()
    medians = np.quantile(
        all_predictions, 0.5, 0, weights=model.estimator_weights_, method="inverted_cdf"
    )
    np.testing.assert_array_equal(model.predict(X), medians)
    np.testing.assert_array_equal(list(model.staged_predict(X))[-1], medians)


@pytest.mark.parametrize("depth", [3, None])
def test_regressor_is_as_accurate_as_scikit_learn(depth):
    X, y = make_dataset(3000)
    learner = sklearn.tree.DecisionTreeRegressor(max_depth=depth)
    actual, expected = (
        estimator_type(learner, n_estimators=20, random_state=0)
        .fit(X[:1000], y[:1000])
        .score(X[1000:], y[1000:])
        for estimator_type in (AdaBoostRegressor, sklearn.ensemble.AdaBoostRegressor)
    )
    assert actual > expected - 0.04


def test_perfect_regressor_stops_training():
    model = AdaBoostRegressor().fit([[0], [1], [2]], [0.1, 0.7, 0.3])
    assert (model.n_estimators_, model.stop_reason_) == (1, "the last estimator made no errors")


@pytest.mark.parametrize(
    "estimator_type", [DecisionTreeClassifier, sklearn.tree.DecisionTreeClassifier]
)
def test_decision_tree_estimator_is_grown_by_the_builtin_grower(estimator_type):
    X, signal = make_dataset()
    model = AdaBoostClassifier(estimator_type(max_depth=2), n_estimators=5).fit(X, signal > 0)
    assert_same_model(model, AdaBoostClassifier(max_depth=2, n_estimators=5).fit(X, signal > 0))
    model.set_params(estimator__max_depth=None, estimator__max_leaf_nodes=3).fit(X, signal > 0)
    assert [tree.get_n_leaves() for tree in model.estimators_] == [3] * 5


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "learner",
    [
        RidgeClassifier(alpha=1e-3),
        sklearn.tree.DecisionTreeClassifier(max_depth=2, ccp_alpha=0.001),
        sklearn.tree.DecisionTreeClassifier(max_depth=2, class_weight="balanced"),
    ],
)
def test_external_classifier_matches_scikit_learn_adaboost(learner, n_classes):
    X, signal = make_dataset()
    y = np.array(list("abc"))[make_labels(signal, n_classes)]
    actual, expected = (
        estimator_type(learner, n_estimators=4, random_state=0).fit(X, y)
        for estimator_type in (AdaBoostClassifier, sklearn.ensemble.AdaBoostClassifier)
    )
    assert type(actual.estimators_[0]) is type(learner)
    np.testing.assert_allclose(
        actual.estimator_weights_, expected.estimator_weights_[: actual.n_estimators_] / 2
    )
    np.testing.assert_array_equal(actual.predict(X), expected.predict(X))


def test_pipeline_estimator_supports_data_frames_and_early_stopping(rng):
    frame = pd.DataFrame({"kind": rng.choice(list("abc"), 300), "x": rng.normal(size=300)})
    y = frame.x + 3 * (frame.kind == "a") + rng.normal(size=300) / 10
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = AdaBoostRegressor(make_pipeline(encoder, LinearRegression()), n_iter_no_change=2)
    assert model.fit(frame, y, np.arange(300) % 3).score(frame, y) > 0.99
    assert len(model.validation_score_) == len(model.estimators_)


def test_external_estimator_gives_the_same_model_on_device_arrays(to_device_backend):
    X, y = make_dataset()
    model = AdaBoostRegressor(LinearRegression(), n_estimators=3, random_state=0)
    on_device = fit_clone(model, to_device_backend(X), to_device_backend(y))
    np.testing.assert_array_equal(on_device.predict(X), fit_clone(model, X, y).predict(X))


def test_conflicting_parameters_raise():
    X, y = make_dataset()
    with pytest.raises(ValueError, match="either estimator or max_depth"):
        AdaBoostRegressor(DecisionTreeRegressor(), max_depth=5).fit(X, y)
    with pytest.raises(ValueError, match="cannot boost"):
        AdaBoostClassifier(LinearRegression()).fit(X, y > 0)
    with pytest.raises(ValueError, match="max_depth"):
        AdaBoostRegressor(sklearn.tree.DecisionTreeRegressor(max_depth=-1)).fit(X, y)
