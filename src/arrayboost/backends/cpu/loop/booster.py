"""The program of one gradient boosting iteration, and the batches that run it."""

from collections.abc import Sequence
from itertools import batched, repeat

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.hashing import hash_random
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.loop import sketch, tree_record
from arrayboost.backends.cpu.loop.loss_sums import LossSums
from arrayboost.backends.cpu.loop.objective import BoundObjective, is_supported_objective
from arrayboost.backends.cpu.loop.statistics import Statistics
from arrayboost.backends.cpu.loop.tree_growth import TreeGrowth, create_growth_config
from arrayboost.backends.cpu.loop.tree_record import TreeRecord
from arrayboost.backends.cpu.objectives.sampling import subsample_rows
from arrayboost.backends.cpu.records import Records
from arrayboost.backends.cpu.threading.program import CURSOR, Program
from arrayboost.backends.cpu.tree.builder import CpuTreeBuilder
from arrayboost.backends.fused_boosting import (
    SAMPLE_STREAM,
    BoostingIteration,
    BoostingPlan,
    FusedBooster,
    ValidationPlan,
    ValidationSums,
)
from arrayboost.backends.records import LeafValueParams, RowWeights, SparseBins

_MAX_BATCH_ITERATIONS, _MAX_TRIAL_BATCH_ITERATIONS = 16, 4
"""A cross-validation trial stops early, which wastes the rest of a batch."""
_MAX_BATCH_ELEMENTS = 1 << 22
"""Rows times features times trees. It bounds the wait for an interrupt or a progress bar."""
_MAX_RECORD_VALUES = 1 << 23


def is_supported_plan(plan: BoostingPlan) -> bool:
    trees, builder, validation_sets = plan.trees, plan.trees.builder, plan.validation_sets
    assert isinstance(builder, CpuTreeBuilder)
    is_sampled = plan.subsample_cutoff is not None or plan.weights.frequency is not None
    return (
        is_supported_objective(plan.objective)
        and all(each.X_binned is not None and not each.metrics for each in validation_sets)
        and all(each.objectives for each in validation_sets)
        and builder.features.column_sampler is None
        and not (is_sampled and isinstance(builder.X_binned, SparseBins))
        and builder.layout.max_nodes * len(plan.raw_predictions) <= _MAX_RECORD_VALUES
        and builder.can_fuse_growth(create_growth_config(trees), trees.interactions)
    )


class CpuBooster(FusedBooster[BoostingIteration]):
    """`collect` does all the work, so a batch that is never collected costs nothing."""

    is_host_bound = False

    def __init__(self, plan: BoostingPlan) -> None:
        builder = plan.trees.builder
        assert isinstance(builder, CpuTreeBuilder)
        self.plan, self.builder, layout = plan, builder, builder.layout
        self.n_outputs, self.n_rows = plan.raw_predictions.shape
        self.max_nodes = min(layout.max_nodes, 2 * (plan.trees.max_leaves or layout.max_nodes) - 1)
        self.n_trees = 1 if plan.has_vector_leaves else self.n_outputs
        limits = (
            _MAX_BATCH_ITERATIONS if plan.concurrent_index is None else _MAX_TRIAL_BATCH_ITERATIONS,
            _MAX_BATCH_ELEMENTS // (self.n_rows * layout.n_features * self.n_trees),
            _MAX_RECORD_VALUES // (self.max_nodes * self.n_outputs),
        )
        self.batch_size = max(1, min(limits))
        self.cursors, self.seeds = np.zeros(1, CURSOR), np.zeros(self.batch_size, np.int64)
        self.output_order, self.signs = np.arange(self.n_outputs), np.ones(self.n_outputs)
        self.record = TreeRecord.allocate(
            self.batch_size * self.n_trees,
            self.max_nodes,
            self.n_outputs // self.n_trees,
            builder.has_categorical,
        )
        self.sample = plan.weights
        if plan.subsample_cutoff is not None:
            self.sample = self.sample._replace(frequency=np.empty(self.n_rows, np.int32))
        self.gradients = tree_statistics = self._create_statistics(builder.gradient_stats)
        if plan.has_vector_leaves:
            tree_statistics = self._create_statistics(
                np.empty((1 + layout.n_gradients, self.n_rows))
            )
        self.growth = TreeGrowth(plan.trees, tree_statistics, self.record)
        self.objective = BoundObjective(plan.objective, plan.raw_predictions)
        self.losses = self._create_loss_sums(self.objective, plan.test_weights or self.sample)
        self.initial_losses = self._create_loss_sums(self.objective, self.sample)
        self.validation_losses = [*map(self._create_validation_losses, plan.validation_sets)]
        self._validation_leaves = [
            np.empty(each.raw_predictions.shape[1], np.int32) for each in plan.validation_sets
        ]
        self._program: Program | None = None
        self._bound_buffer: HostArray | None = None
        """The builder's quantized gradients in `_program`. Other boosters may replace them."""

    def _create_statistics(self, gradient_stats: HostArray) -> Statistics:
        aggregator = self.builder.leaf_aggregator
        return Statistics(gradient_stats, self.sample, self.plan.bounds, aggregator, self.max_nodes)

    def _create_loss_sums(self, bound: BoundObjective, sample: RowWeights) -> LossSums:
        n_threads = self.builder.n_threads
        return LossSums(bound.objective, bound.loss_input, sample, n_threads, self.batch_size)

    def _create_validation_losses(
        self, plan: ValidationPlan
    ) -> list[tuple[BoundObjective, LossSums]]:
        objectives = [BoundObjective(each, plan.raw_predictions) for each in plan.objectives]
        return [(each, self._create_loss_sums(each, plan.loss_weights)) for each in objectives]

    def submit(self, seeds: Sequence[int]) -> None:
        self.seeds[: len(seeds)], self._n_submitted = seeds, len(seeds)

    def collect(self) -> list[BoostingIteration]:
        self.cursors["iteration"] = 0
        while not self._get_program().run(self._n_submitted):
            # Release the old buffer first, to keep the peak memory down.
            self._program = self._bound_buffer = None
            self.growth.replace_gradient_buffer()
        return self._copy_iterations(self._n_submitted)

    def _get_program(self) -> Program:
        if self._program is None or self._bound_buffer is not self.builder.quantized_gradients:
            self._program = self._build_program()
            self._bound_buffer = self.builder.quantized_gradients
        return self._program

    def _build_program(self) -> Program:
        plan, program = self.plan, Program(self.builder.thread_pool, self.cursors)
        self.objective.append_inputs(program)
        program.start_loop()
        if plan.subsample_cutoff is not None:
            sampling = plan.weights.frequency, plan.subsample_cutoff, self.sample.frequency
            kernel = program.add_kernel(_sample_rows, self.cursors, self.seeds, *sampling)
            program.append_pass(self.n_rows, kernel)
            self.initial_losses.append_sums(program)
        self._append_trees(program)
        self.objective.append_inputs(program)
        self.losses.append_sums(program)
        for validation_losses in self.validation_losses:
            for objective, losses in validation_losses:
                objective.append_inputs(program)
                losses.append_sums(program)
        return program

    def _append_trees(self, program: Program) -> None:
        """Grow one iteration's trees, and add them to all raw predictions."""
        add, plan, growth, record = program.add_kernel, self.plan, self.growth, self.record
        gradients, order, leaves = self.gradients, self.output_order, self.builder.leaves
        self.objective.add_gradient_kernels(program, order, self.sample.real, gradients.values)
        growth.add_kernels(program, self.seeds)
        for statistics in dict.fromkeys([gradients, growth.statistics]):
            statistics.add_kernels(program, leaves, record.latest)
        params = LeafValueParams(*map(float, plan.leaf_params))
        arguments = order, gradients.ranges, gradients.sums, params, record
        compute_values = add(tree_record.compute_leaf_values, *arguments)
        tree_sums = growth.statistics.ranges, growth.statistics.sums
        tree_inputs = growth.limits, plan.trees.has_no_missing, *tree_sums, record
        finalize = add(tree_record.finalize_latest_tree, *tree_inputs)
        add_values = add(tree_record.add_latest_values, order, record, leaves, plan.raw_predictions)
        validation_kernels = [
            (
                len(set_leaves),
                add(tree_record.traverse_latest_tree, record, each.X_binned, set_leaves),
                add(tree_record.add_latest_values, order, record, set_leaves, each.raw_predictions),
            )
            for each, set_leaves in zip(plan.validation_sets, self._validation_leaves, strict=True)
        ]

        if plan.has_vector_leaves:
            self._append_sketch(program)
            growth.append_tree(program, 0)
        for position in range(self.n_outputs):
            self.objective.append_gradients(program, position)
            if plan.has_vector_leaves:
                gradients.append_ranges(program)
                gradients.append_sums(program)
            else:
                growth.append_tree(program, position)
            program.append_call(compute_values, position)
            if is_new_tree := position < self.n_trees:
                program.append_call(finalize, position)
            for n_rows, traverse, add_validation_values in validation_kernels:
                if is_new_tree:
                    program.append_pass(n_rows, traverse)
                program.append_pass(n_rows, add_validation_values, position)
            program.append_pass(self.n_rows, add_values, position)

    def _append_sketch(self, program: Program) -> None:
        add, sums = program.add_kernel, self.growth.statistics.values
        order = add(sketch.order_outputs, self.cursors, self.seeds, self.output_order, self.signs)
        add_to_sketch = add(sketch.add_to_sketch, self.signs, self.gradients.values, sums)
        program.append_call(order, len(sums) - 1)
        for position in range(self.n_outputs):
            self.objective.append_gradients(program, position)
            program.append_pass(self.n_rows, add_to_sketch, position)

    def _copy_iterations(self, count: int) -> list[BoostingIteration]:
        topologies, values = self.record.copy_trees(count * self.n_trees)
        is_subsampled = self.plan.subsample_cutoff is not None
        validation_sums = [
            [
                ValidationSums([losses.sums[index].copy() for _, losses in pairs], [])
                for pairs in self.validation_losses
            ]
            for index in range(count)
        ]
        return list(
            map(
                BoostingIteration,
                batched(topologies, self.n_trees, strict=True),
                batched(values, self.n_trees, strict=True),
                self.initial_losses.sums.copy() if is_subsampled else repeat(None),
                self.losses.sums.copy(),
                validation_sums,
            )
        )


@jit_inline
def _sample_rows(
    chunk_index: int,
    _b: int,
    _c: int,
    thread_index: int,
    cursors: Records,
    seeds: HostArray,
    frequency_weights: HostArray | None,
    cutoff: int,
    out: HostArray,
) -> None:
    seed = hash_random(seeds[cursors[0].iteration], SAMPLE_STREAM)
    subsample_rows(chunk_index, thread_index, frequency_weights, 0, seed, cutoff, out)
