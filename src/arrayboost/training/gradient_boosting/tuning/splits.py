"""Train/test splits for cross-validation, and gradient boosting on one split.

A split's sets are sample weights over the same binned data, so no rows are copied.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import repeat
from typing import NamedTuple

from arrayboost.arrays import Array, ArrayDevice, HostArray
from arrayboost.backends.common.hashing import hash_random
from arrayboost.backends.fused_boosting import BoostingIteration
from arrayboost.backends.interface import Backend
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.folds.assignment import N_FOLDS, TEST, TRAIN, assign_folds
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.data.weights import Weights
from arrayboost.model.history import History
from arrayboost.training.algorithm import BaseEstimators, TrainingAlgorithm
from arrayboost.training.evaluator import EvaluationSet, Evaluator, PredictionTracker
from arrayboost.training.gradient_boosting.algorithm import GradientBoosting
from arrayboost.training.gradient_boosting.evaluators import TrainingRowTracker
from arrayboost.training.gradient_boosting.fused import create_booster, record_scores
from arrayboost.training.gradient_boosting.tuning.sample_size import (
    MIN_EFFECTIVE_SIZE,
    get_observations,
)
from arrayboost.training.gradient_boosting.tuning.trial_metric import TrialMetric
from arrayboost.training.metric_evaluators import ScoredRows, create_metric_evaluator
from arrayboost.training.prefetch import IterationPrefetcher

_MIN_SAMPLED_ENTITIES = 1000
_MAX_METRIC_ROWS = 100_000
"""A metric may sort its rows, so a trial computes it on a sample of a larger test fold."""


class Split(NamedTuple):
    train: Weights
    test: Weights
    validation_data: BinnedDataset | None = None
    """The rows that `test` refers to, if they are not those of the training data."""


class MetricRows(NamedTuple):
    """The test rows of a split that a `TrialMetric` is computed on."""

    raw: RawDataset
    training_indices: Array | None
    """int32. None if the rows are those of `Split.validation_data`."""


class SplitBoosting(TrainingAlgorithm):
    """Boosting on a split's training rows. It keeps the test rows' raw predictions, not trees."""

    def __init__(self, boosting: GradientBoosting, split: Split, split_index: int) -> None:
        """`boosting` must be untrained, and its weights must be `split.train`."""
        self.boosting, self.split, self.split_index = boosting, split, split_index
        self.test_evaluator = boosting.train_evaluator
        if split.validation_data is not None:
            self.test_evaluator = boosting.create_loss_evaluator(split.validation_data)
        self._test_set: EvaluationSet | None = None
        if split.validation_data is not None:
            self._test_set = EvaluationSet(self.test_evaluator, {"loss": self.test_evaluator})
        self._iterations: IterationPrefetcher[BoostingIteration] | None = None
        self._test_loss_sums: HostArray | None = None
        """Those of a fold's latest iteration, if a fused booster runs the iterations."""

    def add_metric(self, metric: TrialMetric, rows: MetricRows) -> Evaluator:
        """Call this before training, to enable `compute_test_score`."""
        boosting, n_outputs = self.boosting, len(self.boosting.baseline)
        tracker: PredictionTracker = self.test_evaluator
        if rows.training_indices is not None:
            tracker = TrainingRowTracker(self.test_evaluator, rows.raw, rows.training_indices)
        scored_rows = ScoredRows(boosting.backend, tracker, rows.raw, metric.link, n_outputs)
        evaluator = create_metric_evaluator(scored_rows, metric.metric)
        self._test_set = self._test_set or EvaluationSet(tracker, {})
        self._test_set.evaluators["metric"] = evaluator
        return evaluator

    def schedule(self, seeds: Iterable[int]) -> None:
        test_weights = self.split.test if self.split.validation_data is None else None
        booster = create_booster(self.boosting, self._get_sets(), test_weights, self.split_index)
        if booster is not None:
            split_seeds = map(hash_random, seeds, repeat(self.split_index))
            self._iterations = IterationPrefetcher(booster, split_seeds, overlaps_host=False)

    def request_iteration(self) -> None:
        """Let a fused booster start the next iteration, beside those of the other splits."""
        if self._iterations is not None:
            self._iterations.request_next()

    def run_iteration(self, seed: int, history: History) -> BaseEstimators:
        if self._iterations is not None:
            result = self._iterations.get_next()
            record_scores(self._get_sets(), result)
            self._test_loss_sums = result.loss_sums
            return []
        boosting, split_seed = self.boosting, hash_random(seed, self.split_index)
        trees = boosting.add_trees(boosting.sample_rows(split_seed), split_seed)
        if self.split.validation_data is not None:
            self.test_evaluator.update(boosting.build_ensemble(trees))
        return []

    def compute_test_loss(self) -> float:
        if self.split.validation_data is not None:
            assert self._test_set is not None
            return self._test_set.compute_score("loss")
        if self._test_loss_sums is not None:
            return self.test_evaluator.loss.decode_mean_losses(self._test_loss_sums).in_bag
        return self.test_evaluator.compute_mean_losses(self.split.test).in_bag

    def compute_test_score(self) -> float:
        assert self._test_set is not None
        return self._test_set.compute_score("metric")

    def _get_sets(self) -> list[EvaluationSet]:
        return [] if self._test_set is None else [self._test_set]


def select_metric_rows(
    backend: Backend, raw: RawDataset, split: Split, limits_rows: bool
) -> MetricRows:
    """`raw` is the training data."""
    if split.validation_data is not None:
        return MetricRows(split.validation_data.raw.remove_class_weights(), None)
    xp, mask = backend.device.xp, split.test.frequency_weights > 0
    n_rows = raw.shard.sum(xp.count_nonzero(mask))
    if limits_rows and n_rows > _MAX_METRIC_ROWS:
        mask &= draw_row_mask(backend, raw, _MAX_METRIC_ROWS / n_rows)
    indices = xp.astype(xp.nonzero(mask)[0], xp.int32)
    return MetricRows(raw.filter_rows(mask).remove_class_weights(), indices)


def split_rows(
    backend: Backend,
    raw: RawDataset,
    test_fraction: float,
    row_mask: Array | None = None,
    train_mask: Array | None = None,
) -> list[Split]:
    """Return the splits that `cv` specifies, or enough folds to test `test_fraction` of the rows.

    Rows outside `row_mask` are in no set, and those outside `train_mask` in no training set.
    Splits with an empty set are omitted.
    """
    device, weights = backend.device, raw.weights
    if raw.splits is not None:
        roles = (raw.splits[index, :] for index in range(raw.splits.shape[0]))
        masks = ((role == TRAIN, role == TEST) for role in roles)
    else:
        if raw.fold_count is None and get_observations(raw).count < MIN_EFFECTIVE_SIZE:
            # Leave-one-out does not depend on the order of the rows.
            folds, n_splits = device.to_device(raw.entities.indices), raw.entities.count
        elif raw.fold_count is None:
            folds, n_splits = raw.folds, min(N_FOLDS, math.ceil(test_fraction * N_FOLDS))
        else:
            folds = device.to_device(assign_folds(raw.entities, raw.seed, raw.fold_count))
            n_splits = raw.fold_count
        masks = ((folds != fold, folds == fold) for fold in range(n_splits))
    test_weights = weights
    if row_mask is not None:
        # Losses are summed on the scale of the largest weighted one. An excluded outlier would
        # round all the others to 0.
        row_weights = weights.quantized_weights * device.xp.astype(row_mask, device.xp.int32)
        test_weights = replace(weights, quantized_weights=row_weights)
    splits = [
        Split(
            mask_weights(backend, weights, is_train, row_mask, train_mask),
            mask_weights(backend, test_weights, is_test, row_mask),
        )
        for is_train, is_test in masks
    ]
    return [split for split in splits if sum_weights(split.train) and sum_weights(split.test)]


def mask_weights(backend: Backend, weights: Weights, *masks: Array | None) -> Weights:
    """Return the sample of the rows that are in every mask that is not None."""
    xp, frequency_weights = backend.device.xp, weights.frequency_weights
    for mask in masks:
        if mask is not None:
            frequency_weights = frequency_weights * xp.astype(mask, xp.int32)
    return weights.replace_frequencies(frequency_weights)


def draw_row_mask(backend: Backend, raw: RawDataset, fraction: float) -> Array | None:
    """Select `fraction` of the entities or, if those are few, of the rows. None selects all."""
    if fraction == 1:
        return None
    device, seed = backend.device, hash_random(raw.seed, raw.shard.n_rows)
    if raw.entities.count * fraction >= _MIN_SAMPLED_ENTITIES:
        indices = device.to_device(raw.entities.indices)
    else:
        indices = raw.shard.get_global_indices(device)
    return hash_random(seed, indices) < int(fraction * 2**32)


def sum_weights(weights: Weights) -> int:
    """Return the sum of the sampled rows' quantized weights, over all workers."""
    xp = ArrayDevice.from_array(weights.quantized_weights).xp
    return weights.shard.sum(xp.sum(weights.sampled_quantized_weights, dtype=xp.int64))
