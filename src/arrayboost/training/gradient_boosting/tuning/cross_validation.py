"""Cross-validation of gradient boosting. A trial cross-validates one set of parameters.

All splits advance in lockstep through the ordinary training loop, so that a callback can stop
them together when their mean test loss, and any metric that they follow, stop improving.
"""

import math
import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from arrayboost.arrays import Array
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.folds.entities import Entities
from arrayboost.model.history import History
from arrayboost.training.algorithm import BaseEstimators, TrainingAlgorithm
from arrayboost.training.callbacks.base import TrainingCallback
from arrayboost.training.evaluator import Evaluator
from arrayboost.training.gradient_boosting.algorithm import GradientBoosting
from arrayboost.training.gradient_boosting.evaluators import LossEvaluator
from arrayboost.training.gradient_boosting.tuning.sample_size import compute_effective_size
from arrayboost.training.gradient_boosting.tuning.splits import (
    MetricRows,
    Split,
    SplitBoosting,
    draw_row_mask,
    mask_weights,
    select_metric_rows,
    split_rows,
    sum_weights,
)
from arrayboost.training.gradient_boosting.tuning.trial_metric import (
    TrialMetric,
    estimate_noise,
    select_index,
)
from arrayboost.training.loop import train
from arrayboost.training.state import TrainingState
from arrayboost.user_warnings import warn_user

MAX_ITERATIONS = 400
"""The limit for a trial. `tuner.MAX_ITERATIONS` is that of the final model."""
MAX_ROWS = 200_000
"""A trial on more rows than this trains on a sample of them."""
MAX_TEST_SIZE, MAX_TEST_ELEMENTS = 6000, 500_000
"""Folds are used until they cover this effective size, or this many rows · features · outputs."""
_EVALUATION_PERIOD, _MIN_N_ITER_NO_CHANGE, _TOL = 2, 10, 1e-4
_NOISE_FACTOR = 0.15
_MIN_METRIC_ROWS = 3
"""With fewer test rows in the mean split, as in leave-one-out, most metrics are undefined."""

type StartPredictor = Callable[[int, LossEvaluator], Array]
"""Returns what the split at an index adds to the baseline, on the rows of a new evaluator."""


class MetricResult(NamedTuple):
    score: float
    loss: float
    """`score` as a distance from a perfect one."""
    noise: float


class CVResult(NamedTuple):
    loss: float
    """The lowest mean test loss."""
    n_iterations: int
    """The number of iterations at which `loss` was reached, unless the metric prefers another."""
    initial_loss: float
    """The mean test loss before the first iteration."""
    metric: MetricResult | None = None

    @property
    def score(self) -> float:
        return self.metric.score if self.metric else self.loss

    def improves_on(self, other: "CVResult", min_fraction: float) -> bool:
        """The metric decides if it differs by more than its noise, and otherwise the loss does."""
        if self.metric is not None and other.metric is not None:
            gain, noise = (
                other.metric.loss - self.metric.loss,
                max(self.metric.noise, other.metric.noise),
            )
            if abs(gain) > noise + abs(other.metric.loss) * min_fraction:
                return gain > 0
        return other.loss - self.loss > abs(other.loss) * min_fraction


class LockstepBoosting(TrainingAlgorithm):
    """Each iteration runs one iteration on every split."""

    def __init__(self, split_algorithms: list[SplitBoosting], split_weights: list[float]) -> None:
        self.split_algorithms, self.split_weights = split_algorithms, split_weights
        self.metric_evaluators: dict[int, Evaluator] = {}
        """By split index, for the splits on which the metric is defined."""
        self._has_scored = False

    def add_metric(self, metric: TrialMetric, rows: Sequence[MetricRows]) -> None:
        self.metric_evaluators = _omit_failures(
            lambda index: self.split_algorithms[index].add_metric(metric, rows[index]),
            range(len(rows)),
        )

    def schedule(self, seeds: Iterable[int]) -> None:
        all_seeds = list(seeds)
        for algorithm in self.split_algorithms:
            algorithm.schedule(all_seeds)

    def run_iteration(self, seed: int, history: History) -> BaseEstimators:
        for algorithm in self.split_algorithms:
            algorithm.request_iteration()
        for algorithm in self.split_algorithms:
            algorithm.run_iteration(seed, history)
        return []

    def compute_mean_test_loss(self) -> float:
        pairs = zip(self.split_algorithms, self.split_weights, strict=True)
        return math.fsum(algorithm.compute_test_loss() * weight for algorithm, weight in pairs)

    def compute_mean_test_score(self) -> float:
        """A split on which the first call fails, as for lack of a class, is omitted from all."""

        def compute_score(index: int) -> float:
            return self.split_algorithms[index].compute_test_score()

        if self._has_scored:
            scores = {index: compute_score(index) for index in self.metric_evaluators}
        else:
            scores, self._has_scored = _omit_failures(compute_score, self.metric_evaluators), True
            self.metric_evaluators = {index: self.metric_evaluators[index] for index in scores}
        weights = [self.split_weights[index] for index in scores]
        return math.fsum(map(operator.mul, scores.values(), weights)) / math.fsum(weights)

    def convert_to_loss(self, score: float) -> float:
        return next(iter(self.metric_evaluators.values())).convert_to_loss(score)


def _omit_failures[T](function: Callable[[int], T], indices: Collection[int]) -> dict[int, T]:
    """Call `function` for each split. If it raises ValueError for all of them, so does this."""
    results, last_index = {}, max(indices)
    for index in indices:
        try:
            results[index] = function(index)
        except ValueError:
            if index == last_index and not results:
                raise
    return results


class CVEarlyStopping(TrainingCallback):
    """Tracks a trial's best result. The later that is, the longer it waits for a better one."""

    best: CVResult

    def __init__(self) -> None:
        self.scores: list[float] = []
        """The metric at each evaluation, if there is one."""
        self._best_metric_loss, self._last_improvement = math.inf, 0

    def before_training(self, state: TrainingState[LockstepBoosting]) -> None:
        loss = state.algorithm.compute_mean_test_loss()
        self.best = CVResult(loss, 0, loss)

    def after_iteration(self, state: TrainingState[LockstepBoosting]) -> None:
        if state.n_completed % _EVALUATION_PERIOD:
            return
        algorithm, loss = state.algorithm, state.algorithm.compute_mean_test_loss()
        if loss < self.best.loss - _TOL * abs(self.best.loss):
            self.best = CVResult(loss, state.n_completed, self.best.initial_loss)
            self._last_improvement = state.n_completed
        if algorithm.metric_evaluators:
            self.scores.append(algorithm.compute_mean_test_score())
            metric_loss = algorithm.convert_to_loss(self.scores[-1])
            if metric_loss + _TOL * abs(metric_loss) < self._best_metric_loss:
                self._best_metric_loss, self._last_improvement = metric_loss, state.n_completed
        n_iter_no_change = _MIN_N_ITER_NO_CHANGE + self._last_improvement // 8
        if state.n_completed - self._last_improvement >= n_iter_no_change:
            state.early_stop_reason = "the cross-validation loss stopped improving"


class CrossValidator:
    """It uses the target encoding's folds, so test rows are encoded as new rows would be."""

    def __init__(
        self,
        boosting: GradientBoosting,
        callbacks: Sequence[TrainingCallback],
        validation_data: BinnedDataset | None = None,
        row_mask: Array | None = None,
        limits_rows: bool = True,
        metric: TrialMetric | None = None,
    ) -> None:
        """`validation_data` replaces the folds. Only the rows in `row_mask` are used.

        With `limits_rows`, a trial trains on about `MAX_ROWS` rows at most.
        """
        backend, raw = boosting.backend, boosting.data.raw
        self.seed, self.callbacks = raw.seed, callbacks
        self.train_fraction = min(1, MAX_ROWS / raw.shard.n_rows) if limits_rows else 1
        train_mask = draw_row_mask(backend, raw, self.train_fraction)
        if validation_data is None:
            weights = raw.weights
            size = compute_effective_size(
                backend, raw.entities, weights.quantized_weights, row_mask
            )
            elements_per_row = boosting.data.n_features * len(boosting.baseline)
            test_size = min(MAX_TEST_SIZE, MAX_TEST_ELEMENTS / elements_per_row)
            self.splits = split_rows(backend, raw, test_size / size, row_mask, train_mask)
            if not self.splits:
                raise ValueError(
                    "No cross-validation split has both training rows and test rows. Check cv and "
                    "groups, or set n_estimators to skip cross-validation."
                )
        else:
            weights, entities = validation_data.raw.weights, Entities(validation_data.raw.shard)
            size = compute_effective_size(backend, entities, weights.quantized_weights)
            train_weights = mask_weights(backend, boosting.weights, row_mask, train_mask)
            self.splits = [Split(train_weights, weights, validation_data)]
        test_weights = [sum_weights(split.test) for split in self.splits]
        self.split_weights = [test_weight / sum(test_weights) for test_weight in test_weights]
        test_fraction = min(sum(test_weights) / sum_weights(weights), 1)
        self.relative_noise = _NOISE_FACTOR / math.sqrt(size * test_fraction)
        """The approximate relative difference between two trials' losses that is due to chance."""
        self.metric = metric
        if metric is not None:
            self._metric_rows = [
                select_metric_rows(backend, raw, split, limits_rows) for split in self.splits
            ]
            n_test_rows = sum(rows.raw.shard.n_rows for rows in self._metric_rows)
            if n_test_rows < _MIN_METRIC_ROWS * len(self.splits):
                self.metric = None
                warn_user(
                    f"The cross-validation splits average under {_MIN_METRIC_ROWS} test rows, so "
                    f"cv_score_ and the automatic parameters use the loss, not {metric.name!r}."
                )

    def run(
        self,
        boosting: GradientBoosting,
        label: str,
        max_iterations: float,
        predict_start: StartPredictor | None = None,
    ) -> CVResult:
        """Run a trial until its mean test loss stops improving. `boosting` is consumed."""
        n_iterations = max(math.ceil(min(max_iterations, MAX_ITERATIONS)), _EVALUATION_PERIOD)
        algorithm, stopping = self._create_algorithm(boosting, predict_start), CVEarlyStopping()
        train(algorithm, range(1, n_iterations + 1), self.seed, [stopping, *self.callbacks], label)
        if self.metric is None:
            return stopping.best
        curve = [*map(algorithm.convert_to_loss, stopping.scores)]
        n_iterations = stopping.best.n_iterations
        default_index = max(n_iterations // _EVALUATION_PERIOD - 1, 0)
        if (index := select_index(curve, default_index, self.relative_noise)) != default_index:
            n_iterations = (index + 1) * _EVALUATION_PERIOD
        metric = MetricResult(stopping.scores[index], curve[index], estimate_noise(curve))
        return stopping.best._replace(n_iterations=n_iterations, metric=metric)

    def fit_splits(
        self, boosting: GradientBoosting, n_iterations: int, predict_start: StartPredictor
    ) -> StartPredictor:
        """Repeat a trial's first `n_iterations`, for another to start from. `boosting` is consumed.

        A trial's own predictions cannot be used: it stops late, and a fused booster runs ahead.
        """
        algorithm = self._create_algorithm(boosting, predict_start)
        train(algorithm, range(1, n_iterations + 1), self.seed, self.callbacks, "Blending")
        data = boosting.data
        evaluators = [
            (each.boosting.train_evaluator, each.test_evaluator)
            for each in algorithm.split_algorithms
        ]

        def predict_split(split_index: int, evaluator: LossEvaluator) -> Array:
            training, test = evaluators[split_index]
            fitted = training if evaluator.data is data else test
            return fitted.raw_predictions - evaluator.raw_predictions

        return predict_split

    def compute_score(self, boosting: GradientBoosting, n_iterations: int) -> float:
        """Return the mean metric or loss after exactly `n_iterations`. `boosting` is consumed."""
        algorithm = self._create_algorithm(boosting)
        train(algorithm, range(n_iterations), self.seed, self.callbacks, "Cross-validating")
        if self.metric is not None:
            return algorithm.compute_mean_test_score()
        return algorithm.compute_mean_test_loss()

    def _create_algorithm(
        self, boosting: GradientBoosting, predict_start: StartPredictor | None = None
    ) -> LockstepBoosting:
        # The first split takes over `boosting`, which saves one array of raw predictions.
        clones = [boosting, *(boosting.clone_for_rows(split.train) for split in self.splits[1:])]
        boosting.weights = self.splits[0].train
        split_algorithms = [
            SplitBoosting(clone, self.splits[index], index) for index, clone in enumerate(clones)
        ]
        for index, each in enumerate(split_algorithms):
            for evaluator in {each.boosting.train_evaluator, each.test_evaluator}:
                if predict_start is not None:
                    evaluator.add_raw_predictions(predict_start(index, evaluator))
        algorithm = LockstepBoosting(split_algorithms, self.split_weights)
        if self.metric is not None:
            algorithm.add_metric(self.metric, self._metric_rows)
        return algorithm
