"""Losses that are evaluated one output at a time: an elementwise loss for each output.

Each output's gradients take a pass of their own, just before they are needed, so that scalar trees
share one gradient array and a loss can first adapt its parameters to the residuals.
"""

from typing import NamedTuple

import numpy as np

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.cuda import kernel_params
from arrayboost.backends.cuda.derivatives import GradientOutput, LeafUpdate, RowEvaluation
from arrayboost.backends.cuda.launcher import Launcher
from arrayboost.backends.cuda.loop.elementwise import ENCODINGS
from arrayboost.backends.cuda.loop.loss_sums import LossSum
from arrayboost.backends.cuda.loop.objectives import DeviceObjective, ExtraLeafSums, Training
from arrayboost.backends.cuda.loop.record import Record
from arrayboost.backends.cuda.loop.trees import LeafSums
from arrayboost.backends.cuda.row_state import GradientSource, Targets
from arrayboost.backends.fused_boosting import MultiOutputObjective
from arrayboost.backends.records import RowWeights


class OutputLossSums(NamedTuple):
    outputs: list[LossSum]

    def decode(self, words: HostArray) -> HostArray:
        return np.concat([loss_sum.decode(words) for loss_sum in self.outputs])


class PerOutputDeviceObjective(DeviceObjective[OutputLossSums]):
    """The parameters are fixed, and leaves take Newton's step."""

    encoding: int | None = None
    """The gradients' encoding, if it is not the one for the loss's own hessians."""

    def __init__(
        self,
        objective: MultiOutputObjective,
        launch: Launcher,
        record: Record,
        raw_predictions: Array,
        training: Training | None,
    ) -> None:
        super().__init__(launch, record, raw_predictions, training)
        self.outputs, self.scales = objective
        self.evaluations = [
            RowEvaluation(
                loss.functions.loss,
                loss.params,
                Targets.from_y(loss.y, loss.n_classes),
                raw_predictions[output],
            )
            for output, loss in enumerate(self.outputs)
        ]
        if training is not None:
            self.allocate_training_state()

    def allocate_training_state(self) -> None:
        trees, sample, _ = self.training
        encoding = self.encoding
        if encoding is None:
            encoding = ENCODINGS.get(self.outputs[0].functions, kernel_params.STORED_HESSIANS)
        self.has_vector_leaves = trees.n_trees < self.n_outputs
        shape = self.n_outputs if self.has_vector_leaves else 1, self.n_rows
        has_hessians = encoding == kernel_params.STORED_HESSIANS
        self.source = GradientSource(
            self.device.empty(shape, np.float64),
            self.device.empty(shape, np.float64) if has_hessians else None,
            sample.real,
            encoding,
        )

    def create_loss_sum(self, sample: RowWeights) -> OutputLossSums:
        return OutputLossSums(
            [
                LossSum(self.record, sample, loss.frequency_weights, loss.headroom_bits)
                for loss in self.outputs
            ]
        )

    def launch_evaluation(
        self, update: LeafUpdate, loss_sum: OutputLossSums | None, prepares_gradients: bool
    ) -> None:
        (leaves, values), launch = update, self.launch
        for output, evaluation in enumerate(self.evaluations):
            first, second = loss_sum.outputs[output].get_passes() if loss_sum else (None, None)
            if leaves is not None and values is not None:
                output_update = LeafUpdate(leaves[output % len(leaves)], values[output])
                evaluation.launch_pass(launch, output_update, first)
            elif first is not None:
                evaluation.launch_pass(launch, summation=first)
            if second is not None:
                evaluation.launch_pass(launch, summation=second)

    def launch_gradients(self, output: int) -> GradientSource:
        self._launch_gradient_pass(output, self.training.trees.ranges)
        return self.get_source(output)

    def launch_all_gradients(self) -> GradientSource:
        for output in range(self.n_outputs):
            self._launch_gradient_pass(output, None)
        return self.source

    def launch_leaf_values(
        self, output: int, tree_index: int, leaf_sums: LeafSums, leaf_values: Array
    ) -> None:
        self.launch_newton_values(leaf_sums, leaf_values, self.scales[output])

    def launch_width(self, output: int) -> Array | None:
        """Return the gradients' (1,) `LossParams.width`, or None if it is fixed."""
        return None

    def get_source(self, output: int) -> GradientSource:
        return self.source.select_output(output if self.has_vector_leaves else 0)

    def _launch_gradient_pass(self, output: int, ranges: Array | None) -> None:
        frequencies, width = self.training.sample.frequency, self.launch_width(output)
        source, scales = self.get_source(output), self.scales[output]
        gradients = GradientOutput(source, frequencies, ranges, width, scales)
        self.evaluations[output].launch_pass(self.launch, gradients=gradients)


class PerOutputExponentialDeviceObjective(PerOutputDeviceObjective):
    """Splits use unit hessians, and leaf values the true ones."""

    def allocate_training_state(self) -> None:
        super().allocate_training_state()
        self.true_sums = ExtraLeafSums(self.training.trees, self.n_outputs)

    def launch_leaf_values(
        self, output: int, tree_index: int, leaf_sums: LeafSums, leaf_values: Array
    ) -> None:
        source = self.get_source(output)._replace(encoding=kernel_params.ABSOLUTE_HESSIANS)
        leaf_sums = self.true_sums.launch_sums(output, tree_index, source, self.training.sample)
        self.launch_newton_values(leaf_sums, leaf_values)
