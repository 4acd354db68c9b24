"""A loss's results depend only on the arguments of each call."""

from functools import partial

import numpy as np
import pytest

from arrayboost import GradientBoostingClassifier, GradientBoostingRanker, GradientBoostingRegressor
from arrayboost.backends.cpu.backend import CpuBackend
from arrayboost.training.gradient_boosting.algorithm import GradientBoosting
from tests.helpers import assert_same_model, fit_clone, make_dataset, make_labels
from tests.objectives.test_custom_losses import Absolute, CrossEntropy

X, SIGNAL = make_dataset(200)
PARAMS = {"n_estimators": 3, "learning_rate": 0.3, "max_depth": 2, "n_jobs": 1, "random_state": 0}
create_regressor = partial(GradientBoostingRegressor, **PARAMS)
create_classifier = partial(GradientBoostingClassifier, **PARAMS)
CASES = {
    "squared_error": (create_regressor(), SIGNAL),
    "huber": (create_regressor(loss="huber"), SIGNAL),
    "quantiles": (create_regressor(loss="quantile", alpha=[0.1, 0.9]), SIGNAL),
    "line_search": (create_regressor(loss=Absolute()), SIGNAL),
    "exponential": (create_classifier(loss="exponential"), make_labels(SIGNAL)),
    "softmax": (create_classifier(), make_labels(SIGNAL, 3)),
    "custom_softmax": (create_classifier(loss=CrossEntropy()), make_labels(SIGNAL, 3)),
    "lambdarank": (GradientBoostingRanker(**PARAMS), make_labels(SIGNAL, 4)),
}


@pytest.mark.parametrize(("model", "y"), CASES.values(), ids=CASES)
def test_unrelated_calls_between_gradients_and_leaf_values_change_nothing(monkeypatch, model, y):
    expected, compute_leaf_values = fit_clone(model, X, y), GradientBoosting._compute_leaf_values
    call_count = 0

    def call_loss_then_compute(self, gradients, tree, sample):
        nonlocal call_count
        call_count += 1
        other_predictions = self.train_evaluator.raw_predictions * 5 + np.sin(np.arange(len(X)))
        list(self.loss.iterate_gradients(other_predictions, np.empty((2, len(X)))))
        self.loss.compute_mean_losses(self.loss.prepare_input(other_predictions), sample)
        return compute_leaf_values(self, gradients, tree, sample)

    monkeypatch.setattr(CpuBackend, "create_booster", lambda backend, plan: None)
    monkeypatch.setattr(GradientBoosting, "_compute_leaf_values", call_loss_then_compute)
    assert_same_model(fit_clone(model, X, y), expected)
    assert call_count >= PARAMS["n_estimators"]
