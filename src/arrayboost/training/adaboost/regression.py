"""Drucker's AdaBoost.R2, which predicts the weighted median of its estimators.

A row's error is its absolute residual divided by the largest one, passed through `loss`.
"""

from typing import Any

import numpy as np

from arrayboost.arrays import Array
from arrayboost.backends.common import adaboost_rules
from arrayboost.backends.common.hashing import hash_random
from arrayboost.backends.fused_boosting import AdaBoostParams
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.data.weights import Weights
from arrayboost.model.ensemble import initialize_raw_predictions
from arrayboost.model.history import History
from arrayboost.model.links import IdentityLink
from arrayboost.model.weighted_median import compute_weighted_median
from arrayboost.training.adaboost.base import ERROR_TOLERANCE, AdaBoost
from arrayboost.training.adaboost.learners import WeakLearner
from arrayboost.training.algorithm import Ensemble
from arrayboost.training.evaluator import TrackingEvaluator
from arrayboost.tree.sampling import Bootstrap

MAX_EVALUATED_TRAINING_ROWS = 4096
"""A median costs time in proportion to the iterations so far, so the training score is sampled."""
_ERROR_FUNCTIONS = {
    "linear": adaboost_rules.LINEAR_ERROR,
    "square": adaboost_rules.SQUARE_ERROR,
    "exponential": adaboost_rules.EXPONENTIAL_ERROR,
}


class AdaBoostR2(AdaBoost):
    max_error = 0.5 - ERROR_TOLERANCE
    rejection_reason = "the next estimator's mean loss was 0.5 or more"
    link = IdentityLink()

    def __init__(self, learner: WeakLearner, loss: str, learning_rate: float) -> None:
        super().__init__(learner, np.zeros(1), learning_rate)
        self.loss, self.shard = loss, self.user_weights.shard
        min_y, max_y = self.shard.compute_min_max(self.y)
        self.residual_tolerance = 1e-11 * (max_y - min_y)

    def _create_loss_evaluator(self, raw: RawDataset) -> TrackingEvaluator:
        return SquaredErrorEvaluator(self.learner, raw)

    def _create_train_evaluator(self) -> TrackingEvaluator:
        step = -(-self.shard.n_rows // MAX_EVALUATED_TRAINING_ROWS)
        raw_training = self.learner.raw.filter_rows(
            self.shard.get_global_indices(self.device) % step == 0
        )
        return SquaredErrorEvaluator(self.learner, raw_training)

    def decode_predictions(self, raw_predictions: Array) -> Array:
        return raw_predictions[0, :]

    def _describe_rules(self, params: AdaBoostParams) -> AdaBoostParams | None:
        if self.learner.needs_resampling:
            return None
        return params._replace(
            error_function=_ERROR_FUNCTIONS[self.loss], residual_tolerance=self.residual_tolerance
        )

    def _fit_estimator(self, seed: int) -> tuple[Any, Array]:
        if not self.learner.needs_resampling:
            return super()._fit_estimator(seed)
        if self.learner.supports_sample_weight:
            # The user's weights are passed on, not drawn, or one heavy row would fill the sample.
            sample_weight = self.learner.raw.sample_weight
            real_weights = self.user_weights.real_weights
            boosting_factors = self.weights if real_weights is None else self.weights / real_weights
            draw_weights = Weights.create_uniform(self.device, self.shard).quantize_products(
                boosting_factors
            )
        else:
            sample_weight, draw_weights = None, self.user_weights.quantize_products(self.weights)
        sample = (
            Bootstrap(self.backend, self.shard, draw_weights, self.shard.n_rows)
            .draw_sample(hash_random(seed, 0))
            .apply_real_weights(sample_weight)
        )
        return self.learner.fit(sample.real_weights, sample, hash_random(seed, 1))

    def _compute_sample_errors(self, predictions: Array) -> Array:
        errors = predictions
        for block in self.blocks:
            errors[block] = self.device.xp.abs(predictions[block] - self.y[block])
        max_residual = self.shard.max(errors)
        if not np.isfinite(max_residual):
            raise ValueError("The base estimator predicted NaN or infinity.")
        errors *= adaboost_rules.compute_residual_scale(max_residual, self.residual_tolerance)
        if self.loss == "exponential":
            for block in self.blocks:
                errors[block] = 1 - self.backend.exp(-errors[block])
        elif self.loss == "square":
            errors *= errors
        return errors

    def _compute_alpha(self, error: float) -> float:
        return adaboost_rules.compute_r2_alpha(error)

    def _get_weak_first_alpha(self, error: float) -> float:
        return 1.0

    def _get_perfect_fit_margin(self) -> float:
        return 1.0

    def _update_weights(self, sample_errors: Array, alpha: float, error: float) -> None:
        # beta**(1 - sample_error), divided by its maximum so that not every weight underflows.
        max_sample_error = self.shard.max(sample_errors)
        for block in self.blocks:
            sample_errors[block] -= max_sample_error
            sample_errors[block] *= alpha
            self.weights[block] *= self.backend.exp(sample_errors[block])
        self._normalize_weights()

    def _get_stop_reason(self, error: float) -> str | None:
        if error >= self.max_error:
            return "the first estimator's mean loss was 0.5 or more"
        return super()._get_stop_reason(error)


class SquaredErrorEvaluator(TrackingEvaluator):
    """The mean squared error of the weighted median. It keeps every estimator's predictions."""

    def __init__(self, learner: WeakLearner, raw: RawDataset) -> None:
        self.backend, self.raw = learner.backend, raw
        self.prepared_input = learner.prepare_input(raw)
        self.predictions: list[Array] = []
        self.estimator_weights: list[float] = []
        self._medians: Array | None = None

    def update(self, ensemble: Ensemble, history: History) -> None:
        predictions = initialize_raw_predictions(
            self.backend.device, np.zeros(ensemble.n_iterations), self.raw.matrix.n_rows
        )
        ensemble.add_predictions(self.backend, self.prepared_input, predictions)
        self.predictions.append(predictions)
        self.estimator_weights += history.estimator_weight[-ensemble.n_iterations :]
        self._medians = None

    def get_raw_predictions(self) -> Array:
        if self._medians is None:
            predictions = self.backend.device.xp.concat(self.predictions)
            weights = np.array(self.estimator_weights)
            self._medians = compute_weighted_median(self.backend, predictions, weights)[None, :]
        return self._medians

    def compute_score(self) -> float:
        residuals = self.raw.y - self.get_raw_predictions()[0, :]
        return self.raw.weights.mean(residuals * residuals)
