"""The pinball and Huber losses, with any number of outputs. `objectives.robust` specifies them."""

import numpy as np

from arrayboost.arrays import Array
from arrayboost.backends.common.loss_functions import log_scaled_residual
from arrayboost.backends.cuda import kernel_params
from arrayboost.backends.cuda.launch_config import count_blocks
from arrayboost.backends.cuda.loop.objectives import ExtraLeafSums
from arrayboost.backends.cuda.loop.per_output import PerOutputDeviceObjective
from arrayboost.backends.cuda.loop.trees import LeafSums
from arrayboost.backends.cuda.quantiles import QuantileSelector
from arrayboost.backends.cuda.row_state import unpack_node_indices


class RobustDeviceObjective(PerOutputDeviceObjective):
    encoding = kernel_params.UNIT_HESSIANS

    def allocate_training_state(self) -> None:
        super().allocate_training_state()
        n_nodes = self.training.trees.n_nodes
        self.selector = QuantileSelector(self.device, self.launch, self.n_rows, n_nodes)
        self.widths = self.device.empty((self.n_outputs, 1), np.float64)

    def launch_leaf_quantiles(self, output: int, tree_index: int, quantile: float) -> Array:
        """Return the (2, node) lower and upper `quantile` of each leaf's residuals."""
        trees, sample, _ = self.training
        rows = self.outputs[output].y, self.raw_predictions[output], trees.leaves[tree_index]
        return self.selector.launch_quantiles(*rows, sample, quantile)


class PinballDeviceObjective(RobustDeviceObjective):
    def allocate_training_state(self) -> None:
        super().allocate_training_state()
        self.log_sums = self.create_loss_sum(self.training.sample)

    def launch_width(self, output: int) -> Array:
        loss, passes = self.outputs[output], self.log_sums.outputs[output].get_passes()
        evaluation = self.evaluations[output]._replace(function=log_scaled_residual)
        for summation in passes:
            evaluation.launch_pass(self.launch, summation=summation)
        inputs = loss.params.width, loss.headroom_bits, *(each.totals for each in passes)
        self.launch("compute_pinball_width", 1, *inputs, self.widths[output])
        return self.widths[output]

    def launch_leaf_values(
        self, output: int, tree_index: int, leaf_sums: LeafSums, leaf_values: Array
    ) -> None:
        quantile = self.outputs[output].params.parameter
        bounds = self.launch_leaf_quantiles(output, tree_index, quantile)
        arguments = leaf_values.size, self.training.leaf_params, bounds, leaf_values
        self.launch("compute_quantile_values", count_blocks(leaf_values.size), *arguments)


class HuberDeviceObjective(RobustDeviceObjective):
    def allocate_training_state(self) -> None:
        super().allocate_training_state()
        self.hessians = self.device.empty(self.n_rows, np.float64)
        self.median_sums = ExtraLeafSums(self.training.trees, self.n_outputs)

    def launch_width(self, output: int) -> Array:
        loss, predictions = self.outputs[output], self.raw_predictions[output]
        alpha = loss.params.parameter
        bounds = self.selector.launch_scale(loss.y, predictions, self.training.sample, alpha)
        self.launch("compute_huber_delta", 1, bounds, self.widths[output])
        return self.widths[output]

    def launch_leaf_values(
        self, output: int, tree_index: int, leaf_sums: LeafSums, leaf_values: Array
    ) -> None:
        """This overwrites the gradients of `output`."""
        (trees, sample, params), n_nodes = self.training, leaf_values.size
        bounds = self.launch_leaf_quantiles(output, tree_index, 0.5)
        source = self.get_source(output)._replace(
            hessians=self.hessians, encoding=kernel_params.STORED_HESSIANS
        )
        self.launch(
            "compute_huber_gradients_at_medians",
            count_blocks(self.n_rows),
            *(self.n_rows, n_nodes, self.outputs[output].y, self.raw_predictions[output]),
            *unpack_node_indices(trees.leaves[tree_index]),
            *(bounds, self.widths[output], source.values, source.hessians),
        )
        median_sums = self.median_sums.launch_sums(output, tree_index, source, sample)
        delta = self.widths[output]
        arguments = n_nodes, params, bounds, delta, *leaf_sums, *median_sums, leaf_values
        self.launch("compute_huber_values", count_blocks(n_nodes), *arguments)
