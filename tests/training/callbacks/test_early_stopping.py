"""Early stopping, its validation data, and its interaction with warm starts."""

import pickle

import numpy as np
import pytest
from sklearn.metrics import mean_squared_error

from arrayboost import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
)
from arrayboost.backends.cpu.backend import CpuBackend
from arrayboost.data.matrix import InputMatrix
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.training.callbacks import early_stopping
from arrayboost.training.holdout import split_holdout
from arrayboost.training.state import EarlyStoppingState
from tests.helpers import assert_same_model, fit_clone, make_dataset, make_target, predict_scores

BOOSTERS = [
    GradientBoostingRegressor(learning_rate=0.5),
    GradientBoostingClassifier(learning_rate=0.5),
    GradientBoostingRanker(learning_rate=0.5),
    AdaBoostClassifier(max_depth=2),
    AdaBoostRegressor(),
]


@pytest.mark.parametrize("model", BOOSTERS)
def test_model_is_truncated_to_its_best_iteration(model):
    X, signal = make_dataset(600)
    y = make_target(model, signal, 3)
    stopped = type(model)(
        **model.get_params() | {"n_estimators": 900, "n_iter_no_change": 4, "tol": 0}
    )
    stopped = pickle.loads(
        pickle.dumps(stopped.fit(X[:400], y[:400], X_val=X[400:], y_val=y[400:]))
    )
    best = stopped.n_estimators_
    assert best == np.argmin(stopped.curves_["validation"]) + 1
    assert len(stopped.curves_["train"]) == len(stopped.curves_["validation"]) == best + 4
    assert len(stopped.train_score_) == len(stopped.validation_score_) == best
    assert len(stopped.estimators_) == len(list(stopped.staged_predict(X))) == best
    assert f"truncated to its best iteration, {best}" in stopped.stop_reason_
    expected = fit_clone(model, X[:400], y[:400], n_estimators=best)
    np.testing.assert_array_equal(predict_scores(stopped, X), predict_scores(expected, X))
    np.testing.assert_array_equal(stopped.feature_importances_, expected.feature_importances_)


@pytest.mark.parametrize("model", [GradientBoostingRegressor(), AdaBoostRegressor()])
def test_validation_score_is_the_loss_of_staged_predictions(model):
    (X, y), (X_val, y_val) = make_dataset(), make_dataset(missing=0.2, seed=1)
    weights = np.arange(300) % 3
    model.set_params(n_estimators=6).fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=weights)
    losses = [
        mean_squared_error(y_val, p, sample_weight=weights) for p in model.staged_predict(X_val)
    ]
    np.testing.assert_allclose(model.validation_score_, losses)
    assert model.n_estimators_ == 6


def test_tol_does_not_depend_on_the_scale_or_shift_of_y():
    X, y = make_dataset(2000)
    model = GradientBoostingRegressor(
        n_estimators=900, n_iter_no_change=3, tol=0.01, random_state=0
    )
    iteration_counts = [
        fit_clone(model, X, target).n_estimators_ for target in (y, y * 1e-9, y + 1e9)
    ]
    assert (
        iteration_counts[0]
        == iteration_counts[1]
        == iteration_counts[2]
        < fit_clone(model, X, y, tol=0.0).n_estimators_
    )


@pytest.mark.parametrize("scale", [1, 1e4])
def test_early_stopping_continues_while_the_loss_falls(rng, scale):
    X = rng.random((1500, 2))
    y = scale * (X[:, 0] > 0.5) + np.sin(6 * X[:, 1]) + rng.normal(0, 0.1, 1500)
    X[:, 0] = X[:, 0] > 0.5
    model = GradientBoostingRegressor(
        n_estimators=1000, learning_rate=0.1, max_depth=2, n_iter_no_change=5, random_state=0
    )
    assert model.fit(X, y).validation_score_[-1] < 0.015


def test_trials_continue_while_the_loss_falls(rng):
    X = np.column_stack([rng.integers(0, 2, 1500), rng.random(1500)])
    y = 1e4 * X[:, 0] + np.sin(6 * X[:, 1]) + rng.normal(0, 0.1, 1500)
    model = GradientBoostingRegressor(learning_rate=0.15, max_depth=2, max_features=None)
    assert model.fit(X, y).cv_score_ < 0.015


def test_checkpoint_with_absolute_threshold_resumes_as_an_uninterrupted_fit(monkeypatch):
    """Release 0.3.0 stored a threshold that was relative to the starting loss."""
    X, y = make_dataset(600)
    model = GradientBoostingRegressor(
        n_estimators=200, learning_rate=0.1, n_iter_no_change=4, tol=0.02, random_state=0
    )
    checkpoints = []

    def create_state_with_absolute_threshold(best_loss, *_):
        return EarlyStoppingState(best_loss, best_loss - 0.02 * y.var(), 1)

    with monkeypatch.context() as patch:
        patch.setattr(early_stopping, "EarlyStoppingState", create_state_with_absolute_threshold)
        model.fit(X, y, callbacks=[lambda fit: checkpoints.append(fit.model())])
    for checkpoint in checkpoints[::3]:
        assert_same_model(checkpoint.set_params(warm_start=True).fit(X, y), model)


def test_holdout_is_stratified_and_trains_on_every_class():
    y = np.repeat([0, 1, 2, 3], [800, 197, 2, 1])
    training, validation = split_holdout(
        CpuBackend(1), RawDataset(InputMatrix(y[:, None]), y), 0.5, y, 5
    )
    assert np.bincount(validation.y, minlength=4).tolist() == [400, 99, 1, 0]
    assert sorted([*training.matrix.row_indices, *validation.matrix.row_indices]) == list(
        range(1000)
    )


def test_holdout_does_not_split_queries(rng):
    queries = rng.integers(0, 50, 1000)
    training, validation = split_holdout(
        CpuBackend(1),
        RawDataset(InputMatrix(queries[:, None]), queries, None, queries),
        0.2,
        None,
        5,
    )
    assert len(set(validation.queries)) == 10
    assert not set(validation.queries) & set(training.queries)


def test_invalid_validation_data_raises():
    X, y = make_dataset()
    model = GradientBoostingClassifier(n_iter_no_change=2)
    with pytest.raises(ValueError, match="both X_val and y_val"):
        model.fit(X, y > 0, X_val=X)
    with pytest.raises(ValueError, match=r"not first fitted on: \[2\]"):
        model.fit(X, (y > 0) * 1, X_val=X, y_val=(y > 0) * 2)
    with pytest.raises(ValueError, match="features"):
        model.fit(X, y > 0, X_val=X[:, 1:], y_val=y > 0)
    with pytest.raises(ValueError, match="too few rows"):
        model.fit(X[:2], [0, 1])
    assert not hasattr(model, "classes_")


def test_warm_start_on_new_data_keeps_earlier_trees():
    (X, y), (X_new, y_new) = make_dataset(), make_dataset(seed=1)
    model = GradientBoostingRegressor(n_estimators=5, warm_start=True).fit(X, y)
    before = model.predict(X_new * 3)
    model.set_params(n_estimators=9).fit(X_new * 3, y_new)
    np.testing.assert_array_equal(list(model.staged_predict(X_new * 3))[4], before)
    assert model.train_score_[-1] == pytest.approx(
        mean_squared_error(y_new, model.predict(X_new * 3))
    )
    with pytest.raises(ValueError, match="cannot change to a loss"):
        model.set_params(loss="poisson").fit(X, y**2)


def test_warm_start_without_improvement_adds_no_trees():
    X, y = make_dataset()
    model = GradientBoostingRegressor(learning_rate=0.5, n_iter_no_change=5, warm_start=True)
    before = model.fit(X, y).predict(X)
    np.testing.assert_array_equal(model.fit(X, y).predict(X), before)
