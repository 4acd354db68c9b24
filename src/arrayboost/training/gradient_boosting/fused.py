"""Gradient boosting whose iterations run in the backend, a batch at a time."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

from arrayboost.backends.fused_boosting import (
    BoostingIteration,
    BoostingPlan,
    FusedBooster,
    SupportsFusedBoosting,
    ValidationPlan,
    ValidationSums,
)
from arrayboost.data.weights import Weights
from arrayboost.model.ensemble import Tree, TreeEnsemble
from arrayboost.model.history import History
from arrayboost.training.algorithm import EnsembleAlgorithm
from arrayboost.training.evaluator import EvaluationSet, Evaluator, Evaluators
from arrayboost.training.gradient_boosting.algorithm import GradientBoosting
from arrayboost.training.gradient_boosting.evaluators import LossEvaluator, TrainingRowTracker
from arrayboost.training.metric_evaluators import BuiltinMetricEvaluator, NdcgEvaluator
from arrayboost.training.prefetch import IterationPrefetcher
from arrayboost.tree.sampling import compute_sampling_cutoff


class FusedGradientBoosting(EnsembleAlgorithm):
    """It produces the trees and the history that `boosting` would."""

    def __init__(
        self,
        boosting: GradientBoosting,
        booster: FusedBooster[BoostingIteration],
        evaluation_sets: Sequence[EvaluationSet],
        may_stop_early: bool,
    ) -> None:
        self.boosting, self.booster, self.evaluation_sets = boosting, booster, evaluation_sets
        self.may_stop_early = may_stop_early

    def schedule(self, seeds: Iterable[int]) -> None:
        overlaps_host = self.booster.is_host_bound or not self.may_stop_early
        self._iterations = IterationPrefetcher(self.booster, seeds, overlaps_host)

    def run_iteration(self, seed: int, history: History) -> list[Tree]:
        boosting, result = self.boosting, self._iterations.get_next()
        decode_losses, before = boosting.loss.decode_mean_losses, None
        if result.initial_loss_sums is not None:
            before = decode_losses(result.initial_loss_sums)
        boosting.record_losses(history, before, decode_losses(result.loss_sums))
        record_scores(self.evaluation_sets, result)
        topologies = map(boosting.grower.build_recorded_topology, result.trees, count())
        return list(map(Tree, topologies, result.leaf_values))

    def resume(self, ensemble: Any, history: History) -> None:
        self.boosting.resume(ensemble, history)

    def build_ensemble(self, estimators: list[Tree]) -> TreeEnsemble:
        return self.boosting.build_ensemble(estimators)


def fuse_boosting(boosting: GradientBoosting, evaluators: Evaluators | None) -> EnsembleAlgorithm:
    """Return the fused equivalent of `boosting`, or `boosting` if there is none.

    An evaluation set that the booster cannot take over keeps adding each iteration's trees itself.
    """
    fusable_sets = [*filter(is_fusable, evaluators.sets)] if evaluators else []
    for sets in [fusable_sets, []] if fusable_sets else [[]]:
        if (booster := create_booster(boosting, sets)) is not None:
            return FusedGradientBoosting(boosting, booster, sets, evaluators is not None)
    return boosting


def create_booster(
    boosting: GradientBoosting,
    evaluation_sets: Sequence[EvaluationSet],
    test_weights: Weights | None = None,
    concurrent_index: int | None = None,
) -> FusedBooster[BoostingIteration] | None:
    """The booster takes over the raw predictions of `boosting` and of `evaluation_sets`.

    The in-bag loss that it records is that of the training rows in `test_weights`, if given.
    """
    backend = boosting.backend
    if not isinstance(backend, SupportsFusedBoosting) or boosting.leaf_regressor is not None:
        return None
    trees, objective = boosting.grower.create_plan(), boosting.loss.describe_objective()
    if trees is None or objective is None:
        return None
    validation_plans = []
    for evaluation_set in evaluation_sets:
        if (validation_plan := _create_validation_plan(boosting, evaluation_set)) is None:
            return None
        validation_plans.append(validation_plan)
    plan = BoostingPlan(
        trees,
        objective,
        boosting.train_evaluator.raw_predictions,
        boosting.weights.to_row_weights(),
        boosting.weights.bounds,
        None if boosting.subsample == 1 else compute_sampling_cutoff(boosting.subsample),
        boosting.get_leaf_params(),
        boosting.has_vector_leaves,
        test_weights.to_row_weights() if test_weights else None,
        validation_plans,
        concurrent_index,
    )
    return backend.create_booster(plan)


def is_fusable(evaluation_set: EvaluationSet) -> bool:
    """Whether none of its metrics needs each iteration's predictions outside the booster."""
    return all(map(_is_evaluator_fusable, evaluation_set.evaluators.values()))


def record_scores(evaluation_sets: Sequence[EvaluationSet], result: BoostingIteration) -> None:
    """`evaluation_sets` are those that the booster was created with."""
    for evaluation_set, sums in zip(evaluation_sets, result.validation_sums, strict=True):
        evaluation_set.recorded_scores = _decode_scores(evaluation_set, sums)


def _is_evaluator_fusable(evaluator: Evaluator) -> bool:
    if isinstance(evaluator, BuiltinMetricEvaluator):
        return evaluator.inverse_link is not None
    return isinstance(evaluator, LossEvaluator | NdcgEvaluator)


def _create_validation_plan(
    boosting: GradientBoosting, evaluation_set: EvaluationSet
) -> ValidationPlan | None:
    tracker, objectives, metrics = evaluation_set.tracker, [], []
    loss_weights = metric_weights = tracker.raw.weights
    for evaluator in evaluation_set.evaluators.values():
        if isinstance(evaluator, LossEvaluator | NdcgEvaluator):
            if (objective := evaluator.loss.describe_objective()) is None:
                return None
            objectives.append(objective)
        elif isinstance(evaluator, BuiltinMetricEvaluator) and evaluator.inverse_link is not None:
            metrics.append(evaluator.metric.create_plan(evaluator.inverse_link))
            metric_weights = evaluator.metric.weights
        else:
            return None
    X_binned = training_rows = None
    if isinstance(tracker, TrainingRowTracker):
        training_rows = tracker.row_indices
    else:
        assert isinstance(tracker, LossEvaluator)
        X_binned = tracker.data.get_bins(boosting.backend, boosting.data.bin_mapper)
    return ValidationPlan(
        objectives,
        metrics,
        tracker.get_raw_predictions(),
        loss_weights.to_row_weights(),
        metric_weights.to_row_weights(),
        X_binned,
        training_rows,
    )


def _decode_scores(evaluation_set: EvaluationSet, sums: ValidationSums) -> dict[str, float]:
    scores, objective_sums, metric_sums = {}, iter(sums.objectives), iter(sums.metrics)
    for name, evaluator in evaluation_set.evaluators.items():
        if isinstance(evaluator, BuiltinMetricEvaluator):
            scores[name] = evaluator.metric.decode_score(next(metric_sums))
        else:
            assert isinstance(evaluator, LossEvaluator | NdcgEvaluator)
            scores[name] = evaluator.decode_score(next(objective_sums))
    return scores
