"""The launches of one gradient boosting iteration."""

from typing import Any

import numpy as np

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.common import loss_functions, normal_functions
from arrayboost.backends.cuda.derivatives import LeafUpdate
from arrayboost.backends.cuda.device_tree import DeviceTree
from arrayboost.backends.cuda.launch_config import count_blocks
from arrayboost.backends.cuda.loop import elementwise, normal, per_output, robust
from arrayboost.backends.cuda.loop.batches import CudaBooster
from arrayboost.backends.cuda.loop.objectives import DeviceObjective, ExtraLeafSums, Training
from arrayboost.backends.cuda.loop.ranking import RankingDeviceObjective
from arrayboost.backends.cuda.loop.trees import IterationTrees
from arrayboost.backends.cuda.loop.validation import ValidationSet
from arrayboost.backends.cuda.row_state import GradientSource
from arrayboost.backends.fused_boosting import (
    FIRST_TREE_STREAM,
    BoostingIteration,
    BoostingPlan,
    MultiOutputObjective,
    Objective,
    RankingObjective,
    ValidationPlan,
)
from arrayboost.backends.interface import Backend

_OBJECTIVE_TYPES = {
    loss_functions.EXPONENTIAL: elementwise.ExponentialDeviceObjective,
    loss_functions.SOFTMAX: elementwise.SoftmaxDeviceObjective,
}
_PER_OUTPUT_TYPES = {
    loss_functions.EXPONENTIAL: per_output.PerOutputExponentialDeviceObjective,
    loss_functions.PINBALL: robust.PinballDeviceObjective,
    loss_functions.HUBER: robust.HuberDeviceObjective,
    normal_functions.NORMAL_MEAN: normal.NormalDeviceObjective,
}


class CudaGradientBooster(CudaBooster[BoostingIteration]):
    def __init__(self, backend: Backend, tree: DeviceTree, plan: BoostingPlan) -> None:
        n_outputs, self.n_rows = plan.raw_predictions.shape
        n_trees = 1 if plan.has_vector_leaves else n_outputs
        super().__init__(tree, n_trees)
        self.plan = plan
        is_traversed = any(validation.X_binned is not None for validation in plan.validation_sets)
        self.is_subsampled, self.sample = plan.subsample_cutoff is not None, plan.weights
        if self.is_subsampled:
            self.sample = self.sample._replace(frequency=self.device.empty(self.n_rows, np.int32))
        self.trees = IterationTrees(
            tree, plan.trees, plan.bounds, self.record, n_trees, is_traversed
        )
        self.leaf_values = self.record.add_field(n_outputs, self.trees.n_nodes, dtype=np.float64)
        training = Training(self.trees, self.sample, plan.leaf_params)
        self.objective = self._create_objective(plan.objective, plan.raw_predictions, training)
        self.loss_sum = self.objective.create_loss_sum(plan.test_weights or self.sample)
        self.initial_loss_sum = None
        if self.is_subsampled:
            self.initial_loss_sum = self.objective.create_loss_sum(self.sample)
        self.validation_sets = [
            self._create_validation_set(backend, validation) for validation in plan.validation_sets
        ]
        if plan.has_vector_leaves:
            self.sketch = self.device.empty((self.trees.n_float_stats, self.n_rows), np.float64)
            self.sketch_order = self.device.empty(n_outputs, np.int64)
            self.output_sums = ExtraLeafSums(self.trees, n_outputs)

    def _create_validation_set(self, backend: Backend, plan: ValidationPlan) -> ValidationSet:
        objectives = [
            self._create_objective(objective, plan.raw_predictions, None)
            for objective in plan.objectives
        ]
        return ValidationSet(backend, self.launch, self.record, plan, objectives)

    def _create_objective(
        self, objective: Objective, raw_predictions: Array, training: Training | None
    ) -> DeviceObjective[Any]:
        if isinstance(objective, MultiOutputObjective):
            functions = objective.outputs[0].functions
            output_type = _PER_OUTPUT_TYPES.get(functions, per_output.PerOutputDeviceObjective)
            return output_type(objective, self.launch, self.record, raw_predictions, training)
        if isinstance(objective, RankingObjective):
            return RankingDeviceObjective(
                objective, self.launch, self.record, raw_predictions, training
            )
        default_type = elementwise.ElementwiseDeviceObjective
        objective_type = _OBJECTIVE_TYPES.get(objective.functions, default_type)
        return objective_type(objective, self.launch, self.record, raw_predictions, training)

    def launch_initialization(self) -> None:
        if not self.is_subsampled:
            self.objective.launch_evaluation(LeafUpdate(), None, prepares_gradients=True)

    def launch_iteration(self) -> None:
        plan, objective, leaf_values = self.plan, self.objective, self.record[self.leaf_values]
        if self.is_subsampled:
            arrays = plan.weights.frequency, self.seed, plan.subsample_cutoff, self.sample.frequency
            self.launch("sample_iteration_rows", count_blocks(self.n_rows), self.n_rows, *arrays)
            objective.launch_evaluation(LeafUpdate(), self.initial_loss_sum, True)
        if plan.has_vector_leaves:
            self._launch_vector_tree(leaf_values)
        else:
            self._launch_scalar_trees(leaf_values)
        self.trees.launch_discard(leaf_values)
        update = LeafUpdate(self.trees.leaves, leaf_values)
        objective.launch_evaluation(update, self.loss_sum, not self.is_subsampled)
        for validation in self.validation_sets:
            if validation.plan.X_binned is None:
                validation.launch_gather(plan.raw_predictions)
            else:
                trees = self.trees.get_flat_trees(self.leaf_values)
                validation.launch_tree_update(trees, self.trees.n_trees)
            validation.launch_evaluation()

    def _launch_scalar_trees(self, leaf_values: Array) -> None:
        for output in range(len(leaf_values)):
            source, stream = self.objective.launch_gradients(output), FIRST_TREE_STREAM + output
            leaf_sums = self.trees.launch_tree(output, source, self.sample, self.seed, stream)
            self.objective.launch_leaf_values(output, output, leaf_sums, leaf_values[output])

    def _launch_vector_tree(self, leaf_values: Array) -> None:
        trees, gradients = self.trees, self.objective.launch_all_gradients()
        sizes = len(leaf_values), trees.n_float_stats - 1
        self.launch(
            "order_sketch_outputs", count_blocks(sizes[0]), *sizes, self.seed, self.sketch_order
        )
        arguments = self.n_rows, *sizes, self.sketch_order, *gradients, self.sketch
        self.launch("compute_sketch", count_blocks(self.n_rows), *arguments)
        sketch = GradientSource.from_stats(self.sketch)
        trees.launch_range(sketch, trees.n_float_stats, self.sample)
        trees.launch_tree(0, sketch, self.sample, self.seed, FIRST_TREE_STREAM)
        for output in range(len(leaf_values)):
            source = gradients.select_output(output)
            leaf_sums = self.output_sums.launch_sums(output, 0, source, self.sample)
            self.objective.launch_leaf_values(output, 0, leaf_sums, leaf_values[output])

    def decode_record(self, words: HostArray) -> BoostingIteration:
        trees = self.trees.decode_trees(words)
        values = self.leaf_values.view(words).reshape(len(trees), -1, self.trees.n_nodes)
        return BoostingIteration(
            trees,
            [values[index, :, : len(tree.nodes)].copy() for index, tree in enumerate(trees)],
            self.initial_loss_sum and self.initial_loss_sum.decode(words),
            self.loss_sum.decode(words),
            [validation.decode(words) for validation in self.validation_sets],
        )
