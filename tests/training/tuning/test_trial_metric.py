"""The trials follow `scoring` wherever it differs by more than its own noise."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import get_scorer, log_loss
from sklearn.model_selection import KFold, cross_val_score

import arrayboost
from arrayboost import GradientBoostingClassifier, GradientBoostingRegressor, Metric
from arrayboost.training.gradient_boosting.tuning.trial_metric import select_index
from tests.helpers import make_dataset

X, SIGNAL = make_dataset(400)
CLASSIFIER = GradientBoostingClassifier(learning_rate=0.15, n_jobs=1)


def test_noise_and_ties_keep_the_default_index_but_a_trend_does_not():
    assert select_index([0.1] * 20, 9, 0.0) == 9
    assert select_index([0.09] + [0.1] * 19, 9, 0.0) == 9
    assert select_index([0.10, 0.12, 0.09, 0.12, 0.10, 0.11, 0.10], 5, 0.0) == 5
    assert select_index([(index - 15) ** 2 for index in range(20)], 5, 0.0) == 15


def test_trials_follow_a_metric_that_disagrees_with_the_loss():
    def compute_error_from_half(y, predictions, weights):
        return ((predictions - y / 2) ** 2).mean()

    model = GradientBoostingRegressor(learning_rate=0.15, max_depth=3, n_jobs=1)
    scoring = Metric(compute_error_from_half, greater_is_better=False)
    with_metric = clone(model).set_params(scoring=scoring).fit(X, SIGNAL)
    assert with_metric.n_estimators_ < model.fit(X, SIGNAL).n_estimators_ / 2
    assert (with_metric.cv_scoring_, model.cv_scoring_) == ("compute_error_from_half", "loss")


def test_flat_metric_gives_the_model_of_the_loss():
    scoring = Metric(lambda *arrays: 0.5, greater_is_better=True)
    model = clone(CLASSIFIER).set_params(scoring=scoring).fit(X, SIGNAL > 0)
    assert (model.chosen_, model.cv_score_) == (clone(CLASSIFIER).fit(X, SIGNAL > 0).chosen_, 0.5)


def test_accuracy_on_a_rare_class_gives_a_good_model_that_names_it(tmp_path):
    X_test, signal = make_dataset(2000, seed=1)
    models = [clone(CLASSIFIER).set_params(scoring=name) for name in ("loss", "accuracy")]
    expected, actual = (
        log_loss(signal > 2, model.fit(X, SIGNAL > 2).predict_proba(X_test)) for model in models
    )
    assert actual < 1.1 * expected
    models[1].save(tmp_path / "model")
    loaded = arrayboost.load(tmp_path / "model")
    assert f"cross-validation accuracy {models[1].cv_score_:.4g}" in str(loaded.describe())
    loaded.set_params(warm_start=True, n_estimators=loaded.n_estimators_ + 1).fit(X, SIGNAL > 2)
    assert loaded.cv_scoring_ == "accuracy"


@pytest.mark.parametrize("scoring", ["average_precision", get_scorer("f1")])
def test_cv_score_is_close_to_that_of_cross_val_score(scoring):
    model = clone(CLASSIFIER).set_params(n_estimators=10, max_depth=2, class_weight={0: 1, 1: 3})
    expected = cross_val_score(model, X, SIGNAL > 0, cv=KFold(3), scoring=scoring).mean()
    model.set_params(cv=KFold(3), scoring=scoring).fit(X, SIGNAL > 0)
    assert model.cv_score_ == pytest.approx(expected, abs=0.02)


def test_folds_on_which_the_metric_is_undefined_are_omitted():
    y, model = np.arange(400) % 50 == 0, clone(CLASSIFIER).set_params(n_estimators=2, cv=KFold(3))
    y[200:] = False
    for scoring in ("roc_auc", "d2_log_loss_score"):
        assert np.isfinite(model.set_params(scoring=scoring).fit(X, y).cv_score_)
    with pytest.raises(ValueError, match="cannot score"):
        model.set_params(scoring="f1_samples").fit(X, y)


def test_leave_one_out_warns_and_uses_the_loss():
    with pytest.warns(UserWarning, match="use the loss, not 'roc_auc'"):
        model = clone(CLASSIFIER).set_params(scoring="roc_auc").fit(X[:15], SIGNAL[:15] > 0)
    assert model.cv_scoring_ == "loss"
