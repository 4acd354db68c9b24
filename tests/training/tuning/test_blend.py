"""A default fit starts from a weighted sum of the trials that are nearly as good as the best."""

import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.metrics import mean_squared_error

from arrayboost import GradientBoostingRegressor
from arrayboost.training.gradient_boosting.tuning import blend, cross_validation, tuner
from arrayboost.training.gradient_boosting.tuning.cross_validation import CVResult, MetricResult
from arrayboost.training.gradient_boosting.tuning.trials import (
    Candidate,
    Trial,
    run_diverse_trials,
)
from tests.helpers import assert_same_model

X, Y = make_friedman1(300, n_features=6, noise=1.0, random_state=0)
X_TEST, Y_TEST = make_friedman1(2000, n_features=6, noise=1.0, random_state=1)


def compute_weights(losses, initial_loss=1.0, metrics=None):
    """Return the weight of each member by its trial's index, with the best trial first."""
    trials = [
        Trial(
            Candidate({"index": index}),
            CVResult(loss, 10, initial_loss, metrics and metrics[index]),
        )
        for index, loss in enumerate(losses)
    ]
    members = blend.compute_member_weights(trials, relative_noise=0.01)
    return {trial.candidate.params["index"]: weight for trial, weight in members}


def test_weights_decrease_with_the_loss_and_omit_distant_trials():
    weights = compute_weights([0.92, 0.9, 0.99, 0.91])
    assert list(weights) == [1, 0, 3]
    assert weights[1] > weights[3] > weights[0]
    assert sum(weights.values()) == pytest.approx(1)


def test_same_relative_gap_is_blended_if_the_loss_is_far_below_the_initial_loss():
    assert len(compute_weights([0.8, 0.9])) == 1
    assert len(compute_weights([0.008, 0.009])) == 2


@pytest.mark.parametrize("initial_loss", [0.0, 1.0])
def test_zero_loss_selects_one_trial(initial_loss):
    assert compute_weights([0.0, 0.0], initial_loss) == {0: 1.0}


def test_trial_with_a_clearly_worse_metric_is_omitted_despite_its_loss():
    metrics = [MetricResult(1 - error, error, 0.01) for error in (0.3, 0.1)]
    assert compute_weights([0.9, 0.91], metrics=metrics) == {1: 1.0}


def test_deeper_trees_are_tried_while_they_improve_the_best_trial():
    def run_trial(candidate):
        loss = 1 / candidate.params["max_depth"] + (candidate.params["max_features"] < 5)
        return Trial(candidate, CVResult(loss, 10, 1.0))

    trials = run_diverse_trials(run_trial, {"max_depth": 6, "max_features": 5}, 0.01)
    assert trials[-1].candidate == Candidate({"max_depth": 11, "max_features": 5})


def override_noise(monkeypatch, relative_noise):
    """0 selects one trial, and a large value blends all of them equally."""
    monkeypatch.setattr(
        tuner,
        "compute_member_weights",
        lambda trials, _: blend.compute_member_weights(trials, relative_noise),
    )


def test_blend_matches_its_validation_score_and_the_scale_of_one_model(monkeypatch):
    override_noise(monkeypatch, 10.0)
    model = GradientBoostingRegressor().fit(X, Y, X_val=X_TEST, y_val=Y_TEST)
    constant = GradientBoostingRegressor(init="constant").fit(X, Y, X_val=X_TEST, y_val=Y_TEST)
    assert model.model_.ensemble.n_initial_trees > X.shape[1]
    assert model.model_.ensemble.n_trees < 2 * constant.model_.ensemble.n_trees
    error = mean_squared_error(Y_TEST, model.predict(X_TEST))
    assert error < mean_squared_error(Y_TEST, constant.predict(X_TEST))
    assert model.cv_score_ == pytest.approx(error, rel=0.1)
    assert model.train_score_[-1] == pytest.approx(mean_squared_error(Y, model.predict(X)))
    np.testing.assert_allclose(model.feature_importances_, constant.feature_importances_, atol=0.08)


def test_single_member_starts_from_the_additive_model_only(monkeypatch):
    override_noise(monkeypatch, 0.0)
    monkeypatch.setattr(cross_validation, "MAX_ITERATIONS", 2)
    assert GradientBoostingRegressor().fit(X, Y).model_.ensemble.n_initial_trees == X.shape[1]


@pytest.mark.exhaustive
def test_backends_agree_on_a_blend_with_validation_rows(to_device_backend, monkeypatch):
    override_noise(monkeypatch, 10.0)
    monkeypatch.setattr(cross_validation, "MAX_ITERATIONS", 2)
    monkeypatch.setattr(tuner, "MAX_ITERATIONS", 2)
    expected, actual = (
        GradientBoostingRegressor().fit(
            convert(X[:120, :2].copy()), Y[:120], X_val=convert(X[200:, :2].copy()), y_val=Y[200:]
        )
        for convert in (np.asarray, to_device_backend)
    )
    assert_same_model(actual, expected)
    assert actual.cv_score_ == expected.cv_score_
