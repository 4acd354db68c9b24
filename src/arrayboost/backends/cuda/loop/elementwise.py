"""The losses with fixed parameters whose leaves take Newton's step."""

import numpy as np

from arrayboost.arrays import Array
from arrayboost.backends.common import loss_functions
from arrayboost.backends.cuda import kernel_params
from arrayboost.backends.cuda.derivatives import (
    GradientOutput,
    LeafUpdate,
    RowEvaluation,
)
from arrayboost.backends.cuda.launch_config import count_blocks
from arrayboost.backends.cuda.launcher import Launcher
from arrayboost.backends.cuda.loop.loss_sums import LossSum
from arrayboost.backends.cuda.loop.objectives import DeviceObjective, ExtraLeafSums, Training
from arrayboost.backends.cuda.loop.record import Record
from arrayboost.backends.cuda.loop.trees import LeafSums
from arrayboost.backends.cuda.row_state import GradientSource, Targets, unpack_node_indices
from arrayboost.backends.fused_boosting import ElementwiseObjective
from arrayboost.backends.records import RowWeights

ENCODINGS = {
    loss_functions.SQUARED_ERROR: kernel_params.UNIT_HESSIANS,
    loss_functions.EXPONENTIAL: kernel_params.UNIT_HESSIANS,
    loss_functions.LOG_LOSS: kernel_params.BINOMIAL_HESSIANS,
    loss_functions.SOFTMAX: kernel_params.SIGNED_PROBABILITIES,
}
"""The losses whose hessians need not be stored."""


class ElementwiseDeviceObjective(DeviceObjective[LossSum]):
    """One pass updates the raw predictions, sums the loss and computes the next gradients."""

    def __init__(
        self,
        objective: ElementwiseObjective,
        launch: Launcher,
        record: Record,
        raw_predictions: Array,
        training: Training | None,
    ) -> None:
        super().__init__(launch, record, raw_predictions, training)
        self.objective, functions = objective, objective.functions
        targets = Targets.from_y(objective.y, objective.n_classes)
        self.evaluation = RowEvaluation(
            functions.loss, objective.params, targets, raw_predictions[0]
        )
        encoding = ENCODINGS.get(functions, kernel_params.STORED_HESSIANS)
        self.source = GradientSource(encoding=encoding)
        if training is not None:
            has_hessians = encoding == kernel_params.STORED_HESSIANS
            self.source = GradientSource(
                self.device.empty(raw_predictions.shape, np.float64),
                self.device.empty(raw_predictions.shape, np.float64) if has_hessians else None,
                training.sample.real,
                encoding,
            )

    def create_loss_sum(self, sample: RowWeights) -> LossSum:
        objective = self.objective
        return LossSum(self.record, sample, objective.frequency_weights, objective.headroom_bits)

    def launch_evaluation(
        self, update: LeafUpdate, loss_sum: LossSum | None, prepares_gradients: bool
    ) -> None:
        gradients = None
        if prepares_gradients:
            trees, sample, _ = self.training
            gradients = GradientOutput(self.source, sample.frequency, trees.ranges)
        first, second = loss_sum.get_passes() if loss_sum else (None, None)
        self.evaluation.launch_pass(self.launch, update, first, gradients)
        if second is not None:
            self.evaluation.launch_pass(self.launch, summation=second)

    def launch_gradients(self, output: int) -> GradientSource:
        return self.source


class ExponentialDeviceObjective(ElementwiseDeviceObjective):
    """Splits use unit hessians, and leaf values the true ones."""

    def __init__(
        self,
        objective: ElementwiseObjective,
        launch: Launcher,
        record: Record,
        raw_predictions: Array,
        training: Training | None,
    ) -> None:
        super().__init__(objective, launch, record, raw_predictions, training)
        if training is not None:
            self.true_sums = ExtraLeafSums(training.trees, 1)

    def launch_leaf_values(
        self, output: int, tree_index: int, leaf_sums: LeafSums, leaf_values: Array
    ) -> None:
        source = self.source._replace(encoding=kernel_params.ABSOLUTE_HESSIANS)
        leaf_sums = self.true_sums.launch_sums(0, tree_index, source, self.training.sample)
        super().launch_leaf_values(output, tree_index, leaf_sums, leaf_values)


class SoftmaxDeviceObjective(ElementwiseDeviceObjective):
    """The loss is evaluated on each row's probability of its true class."""

    def __init__(
        self,
        objective: ElementwiseObjective,
        launch: Launcher,
        record: Record,
        raw_predictions: Array,
        training: Training | None,
    ) -> None:
        super().__init__(objective, launch, record, raw_predictions, training)
        true_class_probabilities = self.device.empty(self.n_rows, np.float64)
        self.evaluation = self.evaluation._replace(predictions=true_class_probabilities)
        self.signed_probabilities = self.source.values
        if training is None:
            self.signed_probabilities = self.device.empty(raw_predictions.shape, np.float64)

    def launch_evaluation(
        self, update: LeafUpdate, loss_sum: LossSum | None, prepares_gradients: bool
    ) -> None:
        leaves, values = update
        self.launch(
            "compute_softmax",
            count_blocks(self.n_rows),
            *(self.n_rows, self.n_outputs, *self.evaluation.targets, self.raw_predictions),
            *unpack_node_indices(leaves),
            self.n_rows if leaves is not None and len(leaves) > 1 else 0,
            *(values, 0 if values is None else values.shape[1]),
            *(self.signed_probabilities, self.evaluation.predictions),
        )
        if loss_sum is not None:
            super().launch_evaluation(LeafUpdate(), loss_sum, prepares_gradients=False)

    def launch_gradients(self, output: int) -> GradientSource:
        source = self.source.select_output(output)
        self.training.trees.launch_range(source, 2, self.training.sample)
        return source

    def launch_all_gradients(self) -> GradientSource:
        return self.source
