"""The evaluators of the metrics in `scoring`, which serve any algorithm's raw predictions."""

from collections.abc import Mapping
from typing import NamedTuple

from arrayboost.arrays import Array, HostArray, to_host
from arrayboost.backends.common.primitives import to_float
from arrayboost.backends.interface import Backend
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.model.links import IdentityLink, Link, count_outputs, describe_link
from arrayboost.objectives.metrics import Metric, MetricFactory
from arrayboost.objectives.ranking import LambdaRank, Ndcg
from arrayboost.objectives.scorers import Scorer
from arrayboost.training.evaluator import (
    EvaluationSet,
    Evaluator,
    PredictionTracker,
    TrackingEvaluator,
)

type PredictionMetric = Metric | Scorer | MetricFactory
type Metrics = Mapping[str, PredictionMetric | Ndcg | None]
"""By name. None is the algorithm's own loss."""


class ScoredRows(NamedTuple):
    """What the metrics of one data set read."""

    backend: Backend
    tracker: PredictionTracker
    raw: RawDataset
    """That of `tracker`, with the weights for metrics."""
    link: Link
    n_outputs: int

    def compute_predictions(self) -> Array:
        """Return (output, row) predictions. Two classes have one output, the second class."""
        linked = self.link.apply(self.backend, self.tracker.get_raw_predictions())
        return linked[-1:, :] if self.n_outputs == 1 else linked


class CustomMetricEvaluator(Evaluator):
    def __init__(self, rows: ScoredRows, metric: Metric) -> None:
        self.rows, self.metric, self.greater_is_better = rows, metric, metric.greater_is_better
        y = to_float(rows.raw.y)
        self.y = y if y.ndim == 1 else y.T

    def compute_score(self) -> float:
        linked = self.rows.compute_predictions()
        predictions = linked[0, :] if linked.shape[0] == 1 else linked.T
        return self.metric(self.y, predictions, self.rows.raw.weights)


class BuiltinMetricEvaluator(Evaluator):
    greater_is_better = True

    def __init__(self, rows: ScoredRows, create_metric: MetricFactory) -> None:
        n_outputs = count_outputs(rows.link, rows.n_outputs)
        self.metric = create_metric(rows.raw.y, n_outputs, rows.raw.weights)
        self.rows = rows._replace(link=IdentityLink()) if self.metric.uses_raw_predictions else rows
        self.perfect_score = self.metric.perfect_score
        self.inverse_link = describe_link(self.rows.link, rows.n_outputs)
        """None if a fused booster cannot apply the link."""

    def compute_score(self) -> float:
        return self.metric.compute_score(self.rows.compute_predictions())


class ScorerEvaluator(Evaluator):
    """On a cluster, every worker gathers all rows and computes the same score."""

    greater_is_better = True

    def __init__(self, rows: ScoredRows, scorer: Scorer) -> None:
        self.rows, self.scorer, self.perfect_score = rows, scorer, scorer.perfect_score
        self.y, self.weights = self._gather_on_host(rows.raw.y), None
        if not rows.raw.weights.is_uniform:
            self.weights = self._gather_on_host(rows.raw.sample_weight)

    def compute_score(self) -> float:
        raw_predictions = self.rows.tracker.get_raw_predictions()
        linked = self.rows.link.apply(self.rows.backend, raw_predictions)
        raw_predictions, linked = map(self._gather_on_host, (raw_predictions, linked))
        return self.scorer.compute_score(self.y, raw_predictions, linked, self.weights)

    def _gather_on_host(self, values: Array) -> HostArray:
        """Convert local `values` with rows last to all workers' values with rows first."""
        return self.rows.raw.shard.allgather_rows(to_host(values).T)


class NdcgEvaluator(Evaluator):
    greater_is_better, perfect_score = True, 1.0

    def __init__(self, tracker: PredictionTracker, loss: LambdaRank) -> None:
        self.tracker, self.loss = tracker, loss

    def compute_score(self) -> float:
        loss_input = self.loss.prepare_input(self.tracker.get_raw_predictions())
        return 1 - self.loss.compute_mean_losses(loss_input, self.loss.weights).in_bag

    def decode_score(self, sums: HostArray) -> float:
        return 1 - self.loss.decode_mean_losses(sums).in_bag


def create_metric_evaluator(rows: ScoredRows, metric: PredictionMetric) -> Evaluator:
    if isinstance(metric, Metric):
        return CustomMetricEvaluator(rows, metric)
    if isinstance(metric, Scorer):
        return ScorerEvaluator(rows, metric)
    return BuiltinMetricEvaluator(rows, metric)


def create_evaluation_set(
    backend: Backend,
    loss_evaluator: TrackingEvaluator,
    link: Link,
    n_outputs: int,
    metrics: Metrics,
    data: BinnedDataset | None = None,
) -> EvaluationSet:
    """`data` holds the rows of `loss_evaluator`. Only NDCG needs it, to order tied rows."""
    raw = loss_evaluator.raw.remove_class_weights()
    rows = ScoredRows(backend, loss_evaluator, raw, link, n_outputs)

    def create_evaluator(metric: PredictionMetric | Ndcg | None) -> Evaluator:
        if isinstance(metric, Ndcg):
            assert data is not None
            return NdcgEvaluator(loss_evaluator, LambdaRank(backend, data, metric.cutoff))
        return loss_evaluator if metric is None else create_metric_evaluator(rows, metric)

    evaluators = {name: create_evaluator(metric) for name, metric in metrics.items()}
    return EvaluationSet(loss_evaluator, evaluators)
