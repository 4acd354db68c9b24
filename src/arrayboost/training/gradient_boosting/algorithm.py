"""Gradient boosting: each iteration fits one tree per output to the gradients of the loss."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.common.hashing import hash_random
from arrayboost.backends.common.split_math import soft_threshold
from arrayboost.backends.common.tree_rules import clip_leaf_value, shrink_step
from arrayboost.backends.fused_boosting import FIRST_TREE_STREAM, SAMPLE_STREAM
from arrayboost.backends.records import GradientScales, LeafValueParams, TreeTopology
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.weights import Weights
from arrayboost.model.ensemble import Tree, TreeEnsemble
from arrayboost.model.history import History
from arrayboost.objectives.base import Gradients, Loss, LossInput, MeanLosses
from arrayboost.training.algorithm import EnsembleAlgorithm
from arrayboost.training.gradient_boosting.evaluators import LossEvaluator
from arrayboost.tree.grower import GrownTree, TreeGrower
from arrayboost.tree.linear_leaves import (
    LeafPaths,
    LeafRegressor,
    build_terms,
    estimate_step_ratio,
)
from arrayboost.tree.monotonic import enforce_monotonicity
from arrayboost.tree.params import TreeParams
from arrayboost.tree.sampling import subsample_rows


class GradientBoosting(EnsembleAlgorithm):
    has_vector_leaves = False

    def __init__(
        self,
        data: BinnedDataset,
        loss: Loss,
        baseline: HostArray,
        tree_params: TreeParams,
        learning_rate: float,
        subsample: float,
    ) -> None:
        """`loss` must be bound to `data`. `baseline` has each output's initial raw prediction."""
        self.backend, self.data, self.loss, self.baseline = loss.backend, data, loss, baseline
        self.learning_rate, self.subsample = learning_rate, subsample
        self.weights = data.raw.weights
        if tree_params.l1 and not loss.supports_l1:
            raise ValueError(
                f"l1_regularization is {tree_params.l1}, but it must be 0 with absolute error, "
                "quantile or Huber loss, or a custom loss with no hessian: their leaf values are "
                "not Newton steps."
            )
        if tree_params.has_linear_leaves and tree_params.monotonic_cst is not None:
            raise ValueError(
                "linear_tree=True cannot be combined with monotonic_cst: a leaf's slopes can cross "
                "the values of its neighbors. Set linear_tree=False or monotonic_cst=None."
            )
        tree_params = replace(
            tree_params,
            l2=tree_params.l2 * loss.hessian_scale,
            min_hessian=loss.min_hessian * loss.hessian_scale,
            penalty_scales=self._list_penalty_scales(),
            hessian_counts_rows=loss.has_unit_hessian and data.raw.weights.is_uniform,
        )
        self.grower = TreeGrower(self.backend, data, tree_params)
        self.train_evaluator = LossEvaluator(data, loss, baseline)
        """Holds the training rows' raw predictions."""
        self.leaf_regressor: LeafRegressor | None = None
        if tree_params.has_linear_leaves:
            l2 = tree_params.l2 + loss.hessian_scale
            self.leaf_regressor = LeafRegressor(self.backend, data, l2)

    def _list_penalty_scales(self) -> tuple[GradientScales, ...]:
        """Return `TreeParams.penalty_scales`."""
        return tuple(map(self.loss.get_penalty_scales, range(len(self.baseline))))

    @cached_property
    def gradient_buffer(self) -> Array:
        device = self.backend.device
        return device.empty((2, self.data.n_rows), device.xp.float64)

    def run_iteration(self, seed: int, history: History) -> list[Tree]:
        sample, evaluator = self.sample_rows(seed), self.train_evaluator
        before = evaluator.compute_mean_losses(sample) if sample.is_sample else None
        trees = self.add_trees(sample, seed)
        self.record_losses(history, before, evaluator.compute_mean_losses(sample))
        return trees

    def record_losses(self, history: History, before: MeanLosses | None, after: MeanLosses) -> None:
        """`before` is the loss at the start of an iteration that has out-of-bag rows."""
        if before is not None:
            history.oob_score.append(after.out_of_bag)
            history.oob_improvement.append(before.out_of_bag - after.out_of_bag)
        history.train_score.append(after.in_bag)
        history.learning_rate.append(self.learning_rate)

    def sample_rows(self, seed: int) -> Weights:
        sample_seed = hash_random(seed, SAMPLE_STREAM)
        return subsample_rows(self.backend, self.weights, self.subsample, sample_seed)

    def add_trees(self, sample: Weights, seed: int) -> list[Tree]:
        """Grow one iteration's trees on `sample`, and add them to all rows' raw predictions."""
        loss_input = self.loss.precompute_gradients(self.train_evaluator.loss_input)
        trees = []
        for output in range(len(self.baseline)):
            gradients = self._compute_gradients(loss_input, output, sample)
            tree_seed = hash_random(seed, FIRST_TREE_STREAM + output)
            tree = self.grower.grow_tree(gradients.stats, sample, tree_seed, output)
            paths = self._gather_paths(tree.topology, sample)
            trees.append(self._fit_leaves(gradients, tree, sample, paths))
        return trees

    def get_leaf_params(self) -> LeafValueParams:
        params = self.grower.tree_params
        limits = float(params.l1), float(params.l2), float(params.min_hessian)
        return LeafValueParams(*limits, self.learning_rate, self.loss.max_delta_step)

    def _compute_gradients(self, loss_input: LossInput, output: int, sample: Weights) -> Gradients:
        """Return the weighted gradients, which the next call overwrites."""
        gradients = self.loss.compute_gradients(loss_input, output, sample, self.gradient_buffer)
        if sample.real_weights is not None:
            self.backend.apply_weights(gradients.stats, sample.real_weights, gradients.stats)
        return gradients

    def _gather_paths(self, topology: TreeTopology, sample: Weights) -> LeafPaths | None:
        """Return None if the leaves of the latest tree are constant."""
        if self.leaf_regressor is None:
            return None
        return self.leaf_regressor.gather_paths(topology.nodes, self.grower.leaves, sample)

    def _fit_leaves(
        self, gradients: Gradients, tree: GrownTree, sample: Weights, paths: LeafPaths | None
    ) -> Tree:
        """Complete the tree for one output, and add it to that output's raw predictions."""
        regressor, evaluator = self.leaf_regressor, self.train_evaluator
        if regressor is None or paths is None:
            values, _ = self._compute_leaf_values(gradients, tree, sample)
            evaluator.add_leaf_values(values[0], self.grower.leaves, gradients.output)
            return Tree(tree.topology, values)
        # The slopes come first, because computing the values may overwrite the gradients.
        slopes = regressor.fit_slopes(paths, tree, gradients.stats)
        values, steps = self._compute_leaf_values(gradients, tree, sample)
        params = self.get_leaf_params()
        factor = params.learning_rate * estimate_step_ratio(tree, steps, params)
        table, terms = build_terms(paths, slopes, factor, values[0], params.max_delta_step)
        evaluator.add_path_terms(paths.rows, table, gradients.output)
        return Tree(tree.topology, values, terms)

    def _compute_leaf_values(
        self, gradients: Gradients, tree: GrownTree, sample: Weights
    ) -> tuple[HostArray, HostArray]:
        """Return one output's (1, node) leaf values, and the loss's steps that they shrink."""
        loss, grower, evaluator = self.loss, self.grower, self.train_evaluator
        params = self.get_leaf_params()
        if params.l1:
            l1 = params.l1 * loss.get_penalty_scales(gradients.output).gradient
            tree = tree._replace(gradients=soft_threshold(tree.gradients, l1))
        steps = loss.compute_leaf_values(evaluator.raw_predictions, gradients, grower, tree, sample)
        values = shrink_step(steps, params)
        if gradients.output not in loss.unconstrained_outputs:
            values = enforce_monotonicity(values, tree, grower.tree_params, loss.is_robust)
        return clip_leaf_value(values, params), steps

    def clone_for_rows(self, sample: Weights) -> Self:
        """Return an algorithm that starts from the baseline and trains on `sample` only.

        It shares the grower, the leaf regressor and the gradient buffer.
        """
        clone = copy(self)
        clone.gradient_buffer = self.gradient_buffer
        clone.train_evaluator = self.create_loss_evaluator(self.data)
        clone.weights, clone.loss = sample, clone.train_evaluator.loss
        return clone

    def resume(self, ensemble: Any, history: History) -> None:
        self.train_evaluator.update(ensemble)

    def build_ensemble(self, estimators: list[Tree]) -> TreeEnsemble:
        return TreeEnsemble.from_trees(self.data.bin_mapper, self.baseline, estimators)

    def create_loss_evaluator(self, data: BinnedDataset) -> LossEvaluator:
        if self.leaf_regressor is not None:
            data.get_feature_values(self.backend)
        return LossEvaluator(data, self.loss.with_data(data), self.baseline)
