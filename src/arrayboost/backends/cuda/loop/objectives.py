"""The launches for a loss on one data set, whose raw predictions stay on the device.

An iteration makes these calls:

    for each output:
        source = objective.launch_gradients(output, sample, trees)
        leaf_sums = trees.launch_tree(output, source, ...)
        objective.launch_leaf_values(output, LeafStep(...), leaf_sums)
    objective.launch_evaluation(update, loss_sum, sample, trees)
"""

from abc import ABC, abstractmethod
from typing import NamedTuple, Protocol

import numpy as np

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.cuda.derivatives import LeafUpdate
from arrayboost.backends.cuda.launch_config import count_blocks
from arrayboost.backends.cuda.launcher import Launcher
from arrayboost.backends.cuda.loop.record import Record
from arrayboost.backends.cuda.loop.trees import IterationTrees, LeafSums
from arrayboost.backends.cuda.row_state import GradientSource
from arrayboost.backends.records import (
    GradientScales,
    LeafValueParams,
    QuantizationScales,
    RowWeights,
)


class RecordedSum(Protocol):
    def decode(self, words: HostArray) -> HostArray:
        """Return what `Loss.decode_mean_losses` takes."""


class Training(NamedTuple):
    """What an objective on the training rows works with."""

    trees: IterationTrees
    sample: RowWeights
    """The current iteration's rows. The arrays keep their addresses."""
    leaf_params: LeafValueParams


class DeviceObjective[Sum: RecordedSum](ABC):
    def __init__(
        self, launch: Launcher, record: Record, raw_predictions: Array, training: Training | None
    ) -> None:
        """`raw_predictions` is (output, row). `training` is None for validation rows."""
        self.launch, self.record, self.device = launch, record, record.device
        self.raw_predictions, self._training = raw_predictions, training
        self.n_outputs, self.n_rows = raw_predictions.shape

    @property
    def training(self) -> Training:
        assert self._training is not None
        return self._training

    @abstractmethod
    def create_loss_sum(self, sample: RowWeights) -> Sum:
        """Add the fields for one sum of the loss in each iteration. `sample` is in-bag."""

    @abstractmethod
    def launch_evaluation(
        self, update: LeafUpdate, loss_sum: Sum | None, prepares_gradients: bool
    ) -> None:
        """Add any `update` to the raw predictions, and then sum the loss into any `loss_sum`.

        If `prepares_gradients`, the next calls are to `launch_gradients`, on the present sample,
        and any of its work may be fused into this pass.
        """

    @abstractmethod
    def launch_gradients(self, output: int) -> GradientSource:
        """Return one output's gradients, with their range in `training.trees.ranges`."""

    def launch_all_gradients(self) -> GradientSource:
        """Return the (output, row) gradients, for the sketch of a tree with vector leaves."""
        raise NotImplementedError

    def launch_leaf_values(
        self, output: int, tree_index: int, leaf_sums: LeafSums, leaf_values: Array
    ) -> None:
        """Write the (n_nodes,) final values of the latest tree: by default, Newton's step.

        `leaf_sums` are those of `output`'s gradients.
        """
        self.launch_newton_values(leaf_sums, leaf_values)

    def launch_newton_values(
        self, leaf_sums: LeafSums, leaf_values: Array, output_scales: GradientScales | None = None
    ) -> None:
        """`output_scales` are any factors that were applied to the summed statistics."""
        (sums, scales), params, gradient_factor = leaf_sums, self.training.leaf_params, 1.0
        if output_scales:
            gradient_factor = output_scales.hessian / output_scales.gradient
            params = params._replace(l1=params.l1 * output_scales.gradient)
        arguments = leaf_values.size, params, gradient_factor, scales, sums, leaf_values
        self.launch("compute_newton_values", count_blocks(leaf_values.size), *arguments)


class ExtraLeafSums:
    """Record fields for `n_sets` of leaf sums besides those that the trees were grown with."""

    def __init__(self, trees: IterationTrees, n_sets: int) -> None:
        self.trees, self.field = trees, trees.record.add_field(n_sets, 3, trees.n_nodes)
        self.scales = trees.tree.device.empty(len(QuantizationScales._fields), np.int64)

    def launch_sums(
        self, set_index: int, tree_index: int, source: GradientSource, sample: RowWeights
    ) -> LeafSums:
        result = LeafSums(self.trees.record[self.field][set_index], self.scales)
        self.trees.launch_leaf_sums(tree_index, source, sample, result)
        return result
