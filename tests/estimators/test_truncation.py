"""A truncated model equals a shorter fit, and can be saved and continued."""

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

import arrayboost
from tests.helpers import (
    ENSEMBLES,
    assert_same_model,
    fit_clone,
    make_dataset,
    make_frame,
    make_labels,
    make_target,
    predict_scores,
)
from tests.mixed_models import fit_mixed_model
from tests.multiple_encoders import make_booster

X, SIGNAL = make_dataset(100)


@pytest.mark.parametrize("estimator", ENSEMBLES)
def test_truncated_model_equals_a_shorter_fit(estimator, tmp_path):
    X, signal = make_frame(150)
    y = make_target(estimator, signal, 3)
    model, expected = (fit_clone(estimator, X, y, n_estimators=n, random_state=0) for n in (4, 2))
    original_scores = predict_scores(model, X)
    truncated = model.truncate(2)
    assert truncated.get_params() == expected.get_params()
    truncated.save(tmp_path / "model")
    for copy in (truncated, arrayboost.load(tmp_path / "model")):
        assert_same_model(copy, expected)
        assert len(copy.estimators_) == 2
        np.testing.assert_array_equal(predict_scores(copy, X), predict_scores(expected, X))
    truncated.set_params(warm_start=True, n_estimators=4).fit(X, y)
    for full_model in (truncated, model):
        np.testing.assert_array_equal(predict_scores(full_model, X), original_scores)


def test_truncation_of_a_warm_start_matches_each_stage():
    model, X = fit_mixed_model("new categories")
    for n_estimators, expected in enumerate(model.staged_predict(X), 1):
        np.testing.assert_array_equal(model.truncate(n_estimators).predict(X), expected)


def test_external_estimators_are_truncated():
    model = arrayboost.AdaBoostClassifier(GaussianNB(), n_estimators=3).fit(X, make_labels(SIGNAL))
    expected = next(model.staged_decision_function(X))
    np.testing.assert_array_equal(model.truncate(1).decision_function(X), expected)


def test_scores_of_the_whole_model_are_dropped():
    forest = arrayboost.RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, SIGNAL)
    assert not hasattr(forest.truncate(2), "oob_score_")
    assert forest.truncate(30).oob_score_ == forest.oob_score_
    assert not hasattr(make_booster(cv=2).fit(X, SIGNAL).truncate(2), "cv_score_")


@pytest.mark.parametrize("n_estimators", [0, -1, 9, 2.0, True, None])
def test_invalid_count_raises(n_estimators):
    with pytest.raises(ValueError, match="from 1 to 8"):
        make_booster().fit(X, SIGNAL).truncate(n_estimators)
