"""SAMME, the multiclass AdaBoost, which for two classes is the textbook algorithm.

Two classes share one raw prediction, F = Σ alpha·h with h = ±1. More classes have one each: the
sum of alpha over the estimators that predict the class.
"""

from typing import Any

import numpy as np

from arrayboost.arrays import Array
from arrayboost.backends.common.adaboost_rules import compute_samme_alpha, compute_samme_factor
from arrayboost.backends.fused_boosting import AdaBoostParams
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.model.ensemble import initialize_raw_predictions
from arrayboost.model.history import History
from arrayboost.model.links import LogitLink
from arrayboost.training.adaboost.base import ERROR_TOLERANCE, AdaBoost
from arrayboost.training.adaboost.learners import WeakLearner
from arrayboost.training.algorithm import Ensemble
from arrayboost.training.evaluator import TrackingEvaluator


class AdaBoostSamme(AdaBoost):
    rejection_reason = "the next estimator was no better than chance"
    link = LogitLink(scale=2)

    def __init__(self, learner: WeakLearner, n_classes: int, learning_rate: float) -> None:
        self.n_classes, self.max_error = n_classes, 1 - 1 / n_classes - ERROR_TOLERANCE
        self.class_codes = np.array([[-1.0, 1.0]]) if n_classes == 2 else np.eye(n_classes)
        """(output, class): the raw predictions of an estimator with alpha 1, for each class."""
        super().__init__(learner, np.zeros(len(self.class_codes)), learning_rate)

    def _create_loss_evaluator(self, raw: RawDataset) -> TrackingEvaluator:
        return ErrorRateEvaluator(self, raw, self.learner.prepare_input(raw))

    def _create_train_evaluator(self) -> TrackingEvaluator:
        return ErrorRateEvaluator(self, self.learner.raw, self.learner.training_input)

    def decode_predictions(self, raw_predictions: Array) -> Array:
        xp = self.device.xp
        if self.n_classes == 2:
            return xp.astype(raw_predictions[0, :] > 0, xp.int64)
        return xp.argmax(raw_predictions, axis=0)

    def _describe_rules(self, params: AdaBoostParams) -> AdaBoostParams:
        return params._replace(n_classes=self.n_classes)

    def _compute_sample_errors(self, predictions: Array) -> Array:
        return predictions != self.y

    def _compute_alpha(self, error: float) -> float:
        return compute_samme_alpha(error, self.n_classes)

    def _get_weak_first_alpha(self, error: float) -> float:
        raise ValueError(
            "The first estimator is no better than chance, or worse than random (weighted error "
            f"{error:.3g}), so there is nothing to boost. If the classes depend on interactions "
            "of features, as in XOR, increase max_depth."
        )

    def _get_perfect_fit_margin(self) -> float:
        return self._compute_alpha(ERROR_TOLERANCE)

    def _update_weights(self, sample_errors: Array, alpha: float, error: float) -> None:
        factors = self.device.to_device(
            np.array([compute_samme_factor(is_wrong, alpha, error) for is_wrong in (False, True)])
        )
        xp, take = self.device.xp, self.backend.take
        for block in self.blocks:
            self.weights[block] *= take(factors, xp.astype(sample_errors[block], xp.int32))
        self._clip_weights()

    def _apply_alpha(self, estimator: Any, alpha: float) -> Any:
        return self.learner.set_class_scores(estimator, alpha * self.class_codes)


class ErrorRateEvaluator(TrackingEvaluator):
    """The exponential loss would stop too early: it rises long before the error rate does."""

    def __init__(self, algorithm: AdaBoostSamme, raw: RawDataset, prepared_input: Any) -> None:
        self.algorithm, self.raw, self.prepared_input = algorithm, raw, prepared_input
        self.raw_predictions = initialize_raw_predictions(
            algorithm.device, algorithm.baseline, raw.matrix.n_rows
        )

    def update(self, ensemble: Ensemble, history: History) -> None:
        ensemble.add_predictions(self.algorithm.backend, self.prepared_input, self.raw_predictions)

    def get_raw_predictions(self) -> Array:
        return self.raw_predictions

    def compute_score(self) -> float:
        xp = self.algorithm.device.xp
        is_misclassified = self.algorithm.decode_predictions(self.raw_predictions) != self.raw.y
        return self.raw.weights.mean(xp.astype(is_misclassified, xp.float64))
