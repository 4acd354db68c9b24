"""The normal loss, whose row functions take the residuals and the log standard deviations."""

import numpy as np

from arrayboost.arrays import Array
from arrayboost.backends.cuda.derivatives import LeafUpdate
from arrayboost.backends.cuda.launch_config import count_blocks
from arrayboost.backends.cuda.launcher import Launcher
from arrayboost.backends.cuda.loop.objectives import Training
from arrayboost.backends.cuda.loop.per_output import OutputLossSums, PerOutputDeviceObjective
from arrayboost.backends.cuda.loop.record import Record
from arrayboost.backends.cuda.loop.trees import LeafSums
from arrayboost.backends.cuda.row_state import Targets, unpack_node_indices
from arrayboost.backends.fused_boosting import MultiOutputObjective
from arrayboost.backends.records import GradientScales


class NormalDeviceObjective(PerOutputDeviceObjective):
    def __init__(
        self,
        objective: MultiOutputObjective,
        launch: Launcher,
        record: Record,
        raw_predictions: Array,
        training: Training | None,
    ) -> None:
        super().__init__(objective, launch, record, raw_predictions, training)
        # The row functions have already applied the objective's scales to the statistics.
        self.step_scales, self.scales = self.scales, [GradientScales()] * self.n_outputs
        self.y = self.evaluations[0].targets.values
        self.residuals = self.device.empty(self.n_rows, np.float64)
        self.evaluations = [
            evaluation._replace(targets=Targets(self.residuals), predictions=raw_predictions[1])
            for evaluation in self.evaluations
        ]

    def launch_evaluation(
        self, update: LeafUpdate, loss_sum: OutputLossSums | None, prepares_gradients: bool
    ) -> None:
        leaves, values = update
        self.launch(
            "update_normal_predictions",
            count_blocks(self.n_rows),
            *(self.n_rows, self.y, self.raw_predictions, *unpack_node_indices(leaves)),
            self.n_rows if leaves is not None and len(leaves) > 1 else 0,
            *(values, 0 if values is None else values.shape[1], self.residuals),
        )
        super().launch_evaluation(LeafUpdate(), loss_sum, prepares_gradients)

    def launch_leaf_values(
        self, output: int, tree_index: int, leaf_sums: LeafSums, leaf_values: Array
    ) -> None:
        self.launch_newton_values(leaf_sums, leaf_values, self.step_scales[output])
