"""Calibration of quantile predictions on held-out rows.

A model's quantiles have the nominal coverage `alpha` on its training rows, and too narrow a range
on new rows. Each output is shifted by the `alpha` quantile of its held-out residuals, which is also
the constant that minimizes the held-out pinball loss.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from arrayboost.arrays import Array, HostArray
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.folds.assignment import N_FOLDS
from arrayboost.data.folds.entities import Entities
from arrayboost.data.order_statistics import compute_quantiles
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.model.ensemble import TreeEnsemble
from arrayboost.training.callbacks.base import TrainingCallback
from arrayboost.training.gradient_boosting.algorithm import GradientBoosting
from arrayboost.training.gradient_boosting.tuning.sample_size import (
    MIN_EFFECTIVE_SIZE,
    compute_effective_size,
    get_observations,
)
from arrayboost.training.gradient_boosting.tuning.splits import Split, SplitBoosting, split_rows
from arrayboost.training.loop import train

_TEST_SIZE, _MIN_VALIDATION_SIZE = 6000, 500
_MAX_RATE_MULTIPLIER, _MAX_LEARNING_RATE, _MIN_ITERATIONS = 3, 0.1, 50
"""The folds' models reach the same total shrinkage in fewer iterations, within these limits."""
_N_SORTED_PASSES = 2
"""`predict` sorts each row's quantiles, so the shifts are refined on sorted predictions."""


class HeldOutPredictions(NamedTuple):
    raw: RawDataset
    raw_predictions: Array
    quantized_weights: Array
    """0 for the rows that were not held out."""
    overfitting_fraction: float = 1.0
    """The overfitting of the final model, relative to that of the models that predicted."""


class Calibrator:
    """Predicts rows that were held out from training."""

    def __init__(
        self,
        algorithm: GradientBoosting,
        callbacks: Sequence[TrainingCallback],
        validation_data: BinnedDataset | None,
    ) -> None:
        """Small `validation_data` is not used.

        Construct it before training, during which a cluster releases the raw data.
        """
        self.algorithm, self.callbacks = algorithm, callbacks
        backend, raw, self.validation_data = algorithm.backend, algorithm.data.raw, None
        if validation_data is not None:
            self.observations = Entities(validation_data.shard)
            weights = validation_data.raw.weights.quantized_weights
            if compute_effective_size(backend, self.observations, weights) >= _MIN_VALIDATION_SIZE:
                self.validation_data = validation_data
                return
        self.observations, weights = get_observations(raw), raw.weights.quantized_weights
        self.splits = []
        if compute_effective_size(backend, self.observations, weights) >= MIN_EFFECTIVE_SIZE:
            test_fraction = _TEST_SIZE / compute_effective_size(backend, raw.entities, weights)
            self.splits = split_rows(backend, raw, test_fraction)

    def predict_held_out(self, model: TreeEnsemble) -> HeldOutPredictions | None:
        """`algorithm` must have trained `model`. Return None if there are too few rows."""
        if (data := self.validation_data) is not None:
            evaluator = self.algorithm.create_loss_evaluator(data)
            evaluator.update(model)
            weights = data.raw.weights.quantized_weights
            return HeldOutPredictions(data.raw, evaluator.raw_predictions, weights)
        if not self.splits:
            return None
        raw = self.algorithm.data.raw
        held_out = predict_out_of_fold(
            self.algorithm, self.splits, model.n_iterations, self.callbacks
        )
        # Overfitting is in inverse proportion to the training rows.
        fraction = 1 - 1 / (raw.fold_count or N_FOLDS) if raw.splits is None else 1.0
        return HeldOutPredictions(raw, *held_out, fraction)


class QuantileCalibrator(Calibrator):
    def __init__(
        self,
        algorithm: GradientBoosting,
        alphas: HostArray,
        callbacks: Sequence[TrainingCallback],
        validation_data: BinnedDataset | None,
    ) -> None:
        """`alphas` has one quantile for each output."""
        super().__init__(algorithm, callbacks, validation_data)
        self.alphas = alphas

    def compute_shifts(self, model: TreeEnsemble) -> HostArray:
        """Return the constant to add to each output of `model`, which `algorithm` trained."""
        if (held_out := self.predict_held_out(model)) is None:
            return np.zeros(len(self.alphas))
        raw, raw_predictions, quantized_weights, overfitting_fraction = held_out
        return self._fit_shifts(raw, raw_predictions, quantized_weights) * overfitting_fraction

    def _fit_shifts(
        self, raw: RawDataset, raw_predictions: Array, quantized_weights: Array
    ) -> HostArray:
        backend = self.algorithm.backend
        size = compute_effective_size(backend, self.observations, quantized_weights)
        xp, shifts = backend.device.xp, np.zeros(len(self.alphas))
        # The k-th of n residuals exceeds a new one with probability k / (n + 1).
        quantiles = np.clip(self.alphas + (self.alphas - 0.5) / size, 1e-9, 1 - 1e-9)
        is_sorted = raw.y.ndim == 1 and len(quantiles) > 1
        for pass_index in range(1 + _N_SORTED_PASSES * is_sorted):
            predictions = raw_predictions + backend.device.to_device(shifts[:, None])
            if pass_index:
                predictions = xp.sort(predictions, axis=0, stable=False)
            for output, quantile in enumerate(quantiles.tolist()):
                y = raw.y if raw.y.ndim == 1 else raw.y[output, :]
                residuals = y - predictions[output, :]
                lower, upper = compute_quantiles(
                    backend, raw.shard, residuals, None, quantized_weights, 1, quantile
                )
                shifts[output] += min(max(lower[0], 0), upper[0])
        return shifts


def predict_out_of_fold(
    algorithm: GradientBoosting,
    splits: Sequence[Split],
    n_model_iterations: int,
    callbacks: Sequence[TrainingCallback],
) -> tuple[Array, Array]:
    """Return (output, row) raw predictions, and quantized weights that are 0 if not tested."""
    raw, xp = algorithm.data.raw, algorithm.backend.device.xp
    shrinkage = algorithm.learning_rate * n_model_iterations
    rate = min(_MAX_RATE_MULTIPLIER * algorithm.learning_rate, _MAX_LEARNING_RATE)
    n_iterations = min(max(math.ceil(shrinkage / rate), _MIN_ITERATIONS), n_model_iterations)
    predictions = algorithm.train_evaluator.raw_predictions
    weights = xp.zeros_like(raw.weights.quantized_weights)
    for index, split in enumerate(splits):
        fold = SplitBoosting(algorithm.clone_for_rows(split.train), split, index)
        fold.boosting.learning_rate = shrinkage / n_iterations
        label = f"Calibrating fold {index + 1}"
        train(fold, range(n_iterations), raw.seed, callbacks, label)
        is_tested = split.test.frequency_weights > 0
        predictions = xp.where(is_tested, fold.test_evaluator.raw_predictions, predictions)
        weights = xp.maximum(weights, split.test.sampled_quantized_weights)
    return predictions, weights
