"""AdaBoost: fit a weak learner to weighted rows, then increase the weights of rows with errors.

This module has the iteration and the boosting weights. A subclass defines a row's error, the
estimator's weight alpha, and the update of the boosting weights.
"""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

from arrayboost.arrays import Array, HostArray, is_any_true
from arrayboost.backends.common.adaboost_rules import MIN_WEIGHT, is_boostable
from arrayboost.backends.fused_boosting import AdaBoostParams
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.model.ensemble import initialize_raw_predictions
from arrayboost.model.history import History
from arrayboost.model.links import Link
from arrayboost.training.adaboost.fused import FusedIterations, create_fused_iterations
from arrayboost.training.adaboost.learners import WeakLearner
from arrayboost.training.algorithm import BaseEstimators, Ensemble, EnsembleAlgorithm
from arrayboost.training.evaluator import Evaluators, TrackingEvaluator
from arrayboost.training.metric_evaluators import Metrics, create_evaluation_set

ERROR_TOLERANCE = 1e-10
_ROWS_PER_BLOCK = 1 << 15


class AdaBoost(EnsembleAlgorithm):
    max_error: float
    """An estimator with at least this weighted error is too weak to boost."""
    rejection_reason: str
    link: Link
    """Converts the raw predictions of the evaluators to predictions."""

    def __init__(self, learner: WeakLearner, baseline: HostArray, learning_rate: float) -> None:
        self.learner, self.baseline, self.learning_rate = learner, baseline, float(learning_rate)
        self.backend, self.device = learner.backend, learner.backend.device
        self.y, self.user_weights = learner.raw.y, learner.raw.weights
        n_rows = self.y.shape[0]
        self.weights = self.device.full(n_rows, 1.0, self.device.xp.float64)
        """The boosting weights. Times the user's frequency weights, they sum to 1."""
        if self.user_weights.real_weights is not None:
            self.weights *= self.user_weights.real_weights
        step = _ROWS_PER_BLOCK if self.device.is_host else max(n_rows, 1)
        self.blocks = [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]
        """On a CPU, temporary arrays for one block of rows are small and stay in the cache."""
        self._normalize_weights()
        self.total_estimator_weight = 0.0
        self._fused_iterations: FusedIterations | None = None

    def schedule(self, seeds: Iterable[int]) -> None:
        params = self._describe_rules(
            AdaBoostParams(self.learning_rate, self.max_error, self.user_weights.headroom_bits)
        )
        if params is not None:
            self._fused_iterations = create_fused_iterations(
                self.learner, params, self.weights, seeds
            )

    def run_iteration(self, seed: int, history: History) -> BaseEstimators | None:
        fused = self._fused_iterations
        estimator, error = fused.get_next() if fused else self._fit_and_reweight(seed)
        if error >= self.max_error:
            if self.total_estimator_weight:
                self.stop_reason = self.rejection_reason
                return None
            alpha = self._get_weak_first_alpha(error)
        elif error == 0:
            # The textbook's alpha is infinite. This one also outweighs all earlier estimators.
            alpha = self.total_estimator_weight + self._get_perfect_fit_margin()
        else:
            alpha = self.learning_rate * self._compute_alpha(error)

        history.estimator_weight.append(alpha)
        history.estimator_error.append(error)
        self.total_estimator_weight += alpha
        self.stop_reason = self._get_stop_reason(error)
        return [self._apply_alpha(estimator, alpha)]

    def _fit_and_reweight(self, seed: int) -> tuple[Any, float]:
        """Return the next estimator and its weighted error, and update the boosting weights."""
        estimator, predictions = self._fit_estimator(seed)
        sample_errors = self._compute_sample_errors(predictions)
        error = self._compute_weighted_error(sample_errors)
        if is_boostable(error, self.max_error):
            alpha = self.learning_rate * self._compute_alpha(error)
            self._update_weights(sample_errors, alpha, error)
        return estimator, error

    def build_ensemble(self, estimators: BaseEstimators) -> Ensemble:
        return self.learner.build_ensemble(estimators, self.baseline)

    def resume(self, ensemble: Ensemble, history: History) -> None:
        for index, alpha in enumerate(history.estimator_weight):
            raw_predictions = initialize_raw_predictions(
                self.device, self.baseline, self.y.shape[0]
            )
            ensemble.get_tree(index).add_predictions(
                self.backend, self.learner.training_input, raw_predictions
            )
            sample_errors = self._compute_sample_errors(self.decode_predictions(raw_predictions))
            error = self._compute_weighted_error(sample_errors)
            self._update_weights(sample_errors, alpha, error)
            self.total_estimator_weight += alpha
        # A terminal stop holds only for data on which the last estimator has its recorded error.
        recorded_error = history.estimator_error[-1]
        is_reproduced = math.isclose(error, recorded_error)
        self.stop_reason = self._get_stop_reason(recorded_error) if is_reproduced else None

    def create_evaluators(self, datasets: Sequence[RawDataset], metrics: Metrics) -> Evaluators:
        n_outputs = len(self.baseline)
        sets = [
            create_evaluation_set(self.backend, evaluator, self.link, n_outputs, metrics)
            for evaluator in map(self._create_loss_evaluator, datasets)
        ]
        return Evaluators(sets, self._create_train_evaluator())

    @abstractmethod
    def _create_loss_evaluator(self, raw: RawDataset) -> TrackingEvaluator: ...

    @abstractmethod
    def _create_train_evaluator(self) -> TrackingEvaluator: ...

    @abstractmethod
    def decode_predictions(self, raw_predictions: Array) -> Array:
        """Convert (output, row) raw predictions to a class index or a value for each row."""

    @abstractmethod
    def _describe_rules(self, params: AdaBoostParams) -> AdaBoostParams | None:
        """Complete `params` for a fused booster, or return None if one cannot run this fit."""

    @abstractmethod
    def _compute_sample_errors(self, predictions: Array) -> Array:
        """Return each row's error, from 0 to 1. May overwrite `predictions`."""

    @abstractmethod
    def _compute_alpha(self, error: float) -> float:
        """Return the estimator's weight before the learning rate, for 0 < error < max_error."""

    @abstractmethod
    def _get_weak_first_alpha(self, error: float) -> float:
        """Return the weight of a first estimator that is too weak to boost, or raise."""

    @abstractmethod
    def _get_perfect_fit_margin(self) -> float:
        """Return how far an estimator with no error outweighs all earlier ones together."""

    @abstractmethod
    def _update_weights(self, sample_errors: Array, alpha: float, error: float) -> None:
        """The weights sum to 1 before and after. May overwrite `sample_errors`."""

    def _fit_estimator(self, seed: int) -> tuple[Any, Array]:
        return self.learner.fit(self.weights, self.user_weights, seed)

    def _apply_alpha(self, estimator: Any, alpha: float) -> Any:
        """Return `estimator` as the ensemble stores it."""
        return estimator

    def _get_stop_reason(self, error: float) -> str | None:
        """Return why no estimator can follow one that was kept with this `error`, or None."""
        return "the last estimator made no errors" if error == 0 else None

    def _compute_weighted_error(self, sample_errors: Array) -> float:
        xp, weighted_errors = self.device.xp, self.learner.scratch
        for block in self.blocks:
            weighted_errors[block] = xp.astype(sample_errors[block], xp.float64, copy=False)
            weighted_errors[block] *= self.weights[block]
        return self.user_weights.sum_with_frequencies(weighted_errors)

    def _normalize_weights(self) -> None:
        self.weights *= 1 / self.user_weights.sum_with_frequencies(self.weights)
        self._clip_weights()

    def _clip_weights(self) -> None:
        xp = self.device.xp
        for block in self.blocks:
            if is_any_true(is_too_small := self.weights[block] < MIN_WEIGHT):
                self.weights[block] = xp.where(is_too_small, MIN_WEIGHT, self.weights[block])
