"""The rows that a survival model's curves are estimated on.

A model separates its training rows better than new ones, so curves that are estimated on those are
too confident. An automatic fit uses held-out predictions instead, and also fits the slope.
"""

from collections.abc import Sequence

import numpy as np

from arrayboost.arrays import Array, to_host
from arrayboost.backends.common.hashing import hash_random
from arrayboost.backends.common.primitives import to_float
from arrayboost.backends.interface import Backend
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.folds.entities import Entities
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.model.ensemble import TreeEnsemble
from arrayboost.model.survival import SurvivalCurves
from arrayboost.objectives.survival import AftLoss
from arrayboost.objectives.survival_curves import (
    Outcomes,
    fit_accelerated_times,
    fit_proportional_hazards,
)
from arrayboost.training.callbacks.base import TrainingCallback
from arrayboost.training.gradient_boosting.algorithm import GradientBoosting
from arrayboost.training.gradient_boosting.tuning.calibration import predict_out_of_fold
from arrayboost.training.gradient_boosting.tuning.sample_size import (
    compute_effective_size,
    get_observations,
)
from arrayboost.training.gradient_boosting.tuning.splits import Split, split_rows
from arrayboost.tree.sampling import compute_sampling_cutoff

_MIN_EVENTS, _MIN_VALIDATION_EVENTS, _TEST_EVENTS = 10, 500, 3000
"""Effective numbers of events: to calibrate at all, to do so on `X_val`, and to test in folds."""
_SAMPLE_ROWS, _SAMPLE_EVENTS = 200_000, 10_000
"""The curves of a larger data set come from a sample with at least this many rows and events."""


class SurvivalCurveEstimator:
    def __init__(
        self,
        algorithm: GradientBoosting,
        callbacks: Sequence[TrainingCallback],
        is_calibrated: bool,
        validation_data: BinnedDataset | None,
    ) -> None:
        """`validation_data` replaces the folds, unless it has few events.

        Construct it before training, during which a cluster releases the raw data.
        """
        self.algorithm, self.callbacks = algorithm, callbacks
        self.validation_data: BinnedDataset | None = None
        self.splits: list[Split] = []
        backend, raw = algorithm.backend, algorithm.data.raw
        if validation_data is not None and (
            count_events(backend, validation_data.raw, Entities(validation_data.shard))
            >= _MIN_VALIDATION_EVENTS
        ):
            self.validation_data, raw = validation_data, validation_data.raw
        elif is_calibrated and count_events(backend, raw, get_observations(raw)) >= _MIN_EVENTS:
            test_fraction = _TEST_EVENTS / count_events(backend, raw, raw.entities)
            self.splits = split_rows(backend, raw, test_fraction)
        n_events = raw.shard.sum(backend.device.xp.count_nonzero(raw.y[0, :]))
        fraction = max(_SAMPLE_ROWS / raw.shard.n_rows, _SAMPLE_EVENTS / n_events)
        self.sample_mask: Array | None = None
        if fraction < 1:
            row_indices = raw.shard.get_global_indices(backend.device)
            self.sample_mask = hash_random(
                hash_random(raw.seed, n_events), row_indices
            ) < compute_sampling_cutoff(fraction)

    def estimate_curves(self, ensemble: TreeEnsemble, is_current: bool) -> SurvivalCurves:
        """`is_current` says that the algorithm's raw predictions are those of `ensemble`."""
        algorithm, data = self.algorithm, self.validation_data or self.algorithm.data
        is_aft = isinstance(algorithm.loss, AftLoss)
        fit_curves = fit_accelerated_times if is_aft else fit_proportional_hazards
        if self.splits:
            predictions, weights = predict_out_of_fold(
                algorithm, self.splits, ensemble.n_iterations, self.callbacks
            )
            outcomes = self._gather_outcomes(data.raw, predictions, weights > 0)
            # The user's splits may test few of the rows.
            if np.sum(outcomes.events * outcomes.weights) >= _MIN_EVENTS:
                return fit_curves(outcomes, True)
        evaluator = algorithm.train_evaluator
        if self.validation_data is not None or not is_current:
            evaluator = algorithm.create_loss_evaluator(data)
            evaluator.update(ensemble)
        outcomes = self._gather_outcomes(data.raw, evaluator.raw_predictions, None)
        return fit_curves(outcomes, self.validation_data is not None)

    def _gather_outcomes(self, raw: RawDataset, predictions: Array, mask: Array | None) -> Outcomes:
        """Return all workers' sampled rows in `mask`, in their global order."""
        xp, shard = self.algorithm.backend.device.xp, raw.shard
        weights = to_float(raw.weights.frequency_weights) * raw.weights.get_real_weights_or_ones()
        arrays = [raw.y[0, :], raw.y[1, :], predictions[0, :], weights]
        if self.sample_mask is not None:
            mask = self.sample_mask if mask is None else mask & self.sample_mask
        if mask is not None:
            (rows,) = xp.nonzero(mask)
            arrays, shard = [xp.take(array, rows) for array in arrays], shard.select_rows(rows)
        return Outcomes(*(shard.allgather_rows(to_host(array)) for array in arrays))


def count_events(backend: Backend, raw: RawDataset, entities: Entities) -> float:
    """Return the effective number of `entities` with an event."""
    return compute_effective_size(backend, entities, raw.weights.quantized_weights, raw.y[0, :] > 0)
