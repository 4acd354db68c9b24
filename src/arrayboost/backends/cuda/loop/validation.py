"""The launches for a validation set: its raw predictions, its losses and its metrics."""

from collections.abc import Sequence
from typing import Any

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.cuda.derivatives import LeafUpdate
from arrayboost.backends.cuda.launch_config import count_blocks
from arrayboost.backends.cuda.launcher import Launcher
from arrayboost.backends.cuda.loop.metrics import DeviceMetric, LinkedPredictions
from arrayboost.backends.cuda.loop.objectives import DeviceObjective
from arrayboost.backends.cuda.loop.record import Record
from arrayboost.backends.fused_boosting import ValidationPlan, ValidationSums
from arrayboost.backends.interface import Backend
from arrayboost.backends.records import FlatTrees


class ValidationSet:
    def __init__(
        self,
        backend: Backend,
        launch: Launcher,
        record: Record,
        plan: ValidationPlan,
        objectives: Sequence[DeviceObjective[Any]],
    ) -> None:
        """`objectives` implement `plan.objectives`."""
        self.backend, self.launch, self.plan, self.objectives = backend, launch, plan, objectives
        self.loss_sums = [objective.create_loss_sum(plan.loss_weights) for objective in objectives]
        self.predictions = {
            link: LinkedPredictions(record.device, launch, link, plan.raw_predictions)
            for link in dict.fromkeys(metric.link for metric in plan.metrics)
        }
        weights = plan.metric_weights
        self.metrics = [
            DeviceMetric(metric, launch, record, self.predictions[metric.link].values, weights)
            for metric in plan.metrics
        ]

    def launch_tree_update(self, trees: FlatTrees, n_trees: int) -> None:
        """Add one iteration's `trees` to the raw predictions."""
        self.backend.add_trees(trees, range(n_trees), self.plan.X_binned, self.plan.raw_predictions)

    def launch_gather(self, training_predictions: Array) -> None:
        """Copy the raw predictions of `plan.training_rows`."""
        out, rows = self.plan.raw_predictions, self.plan.training_rows
        arguments = *out.shape, training_predictions.shape[1], rows, training_predictions, out
        self.launch("gather_raw_predictions", count_blocks(out.size), *arguments)

    def launch_evaluation(self) -> None:
        """Record the sums for the current raw predictions."""
        for objective, loss_sum in zip(self.objectives, self.loss_sums, strict=True):
            objective.launch_evaluation(LeafUpdate(), loss_sum, prepares_gradients=False)
        for predictions in self.predictions.values():
            predictions.launch_link()
        for metric in self.metrics:
            metric.launch_sums()

    def decode(self, words: HostArray) -> ValidationSums:
        return ValidationSums(
            [loss_sum.decode(words) for loss_sum in self.loss_sums],
            [metric.decode(words) for metric in self.metrics],
        )
