"""`AdaBoostClassifier` implements the textbook AdaBoost, and SAMME for more classes."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn import ensemble, tree

from arrayboost import AdaBoostClassifier
from tests.helpers import make_dataset, make_labels


@pytest.mark.parametrize(
    ("n_classes", "max_depth", "learning_rate"),
    [(2, 1, 1.0), (2, 2, 0.5), (4, 1, 1.0), (3, 2, 0.7)],
)
def test_matches_scikit_learn_when_binning_is_lossless(n_classes, max_depth, learning_rate):
    X, signal = make_dataset(1500)
    X, y = np.round(X * 16), make_labels(signal, n_classes)
    actual = AdaBoostClassifier(
        n_estimators=25, max_depth=max_depth, learning_rate=learning_rate
    ).fit(X, y)
    learner = tree.DecisionTreeClassifier(max_depth=max_depth)
    expected = ensemble.AdaBoostClassifier(
        learner, n_estimators=25, learning_rate=learning_rate, random_state=0
    ).fit(X, y)
    np.testing.assert_allclose(
        actual.estimator_weights_, expected.estimator_weights_ / 2, rtol=1e-8
    )
    np.testing.assert_allclose(actual.estimator_errors_, expected.estimator_errors_, rtol=1e-8)
    np.testing.assert_allclose(
        actual.feature_importances_, expected.feature_importances_, atol=1e-8
    )
    np.testing.assert_array_equal(actual.predict(X), expected.predict(X))


def test_each_iteration_matches_the_textbook_algorithm():
    X, signal = make_dataset()
    y = np.where(signal > 0, 1, -1)
    model = AdaBoostClassifier(n_estimators=10).fit(X, y)
    weights, previous_total = np.full(len(y), 1 / len(y)), 0
    for alpha, total in zip(
        model.estimator_weights_, model.staged_decision_function(X), strict=True
    ):
        predictions = np.sign(total - previous_total)
        error = weights[predictions != y].sum()
        assert alpha == pytest.approx(np.log((1 - error) / error) / 2)
        np.testing.assert_allclose(total - previous_total, alpha * predictions)
        weights = weights * np.exp(-alpha * y * predictions)
        weights, previous_total = weights / weights.sum(), total
    np.testing.assert_array_equal(model.predict(X), np.sign(total))
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], expit(2 * total))


@pytest.mark.parametrize(("learning_rate", "n_estimators"), [(23.0, 60), (1.0, 3000)])
def test_extreme_learning_rate_or_iteration_count_stays_finite(learning_rate, n_estimators):
    X, signal = make_dataset(100)
    model = AdaBoostClassifier(n_estimators=n_estimators, learning_rate=learning_rate).fit(
        X, make_labels(signal, 3)
    )
    for values in (model.estimator_weights_, model.feature_importances_, model.predict_proba(X)):
        assert np.isfinite(values).all()


def test_perfect_estimator_stops_training():
    X = np.arange(20.0)[:, None]
    model = AdaBoostClassifier().fit(X, X[:, 0] > 6)
    assert model.estimator_errors_.tolist() == [0]
    assert model.score(X, X[:, 0] > 6) == 1
    assert "no errors" in model.stop_reason_


def test_xor_raises_with_stumps_and_is_learned_at_depth_2():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    with pytest.raises(ValueError, match="max_depth"):
        AdaBoostClassifier().fit(X, y)
    assert AdaBoostClassifier(max_depth=2).fit(X, y).score(X, y) == 1


def test_later_chance_level_estimator_stops_training():
    model = AdaBoostClassifier().fit(np.zeros((5, 1)), [0, 0, 0, 1, 1])
    assert len(model.estimator_weights_) == 1
    assert "no better than chance" in model.stop_reason_
