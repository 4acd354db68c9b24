"""Gradient boosting with one tree per iteration, whose leaves hold a value for every output.

Splits are found on a sketch of the gradients: the outputs' mean hessian, and their gradients or,
if there are many outputs, a few sums of them with random signs. Each output's leaf values then
come from its exact gradients.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.common.hashing import hash_random
from arrayboost.backends.fused_boosting import FIRST_TREE_STREAM, SKETCH_STREAM
from arrayboost.backends.records import GradientScales
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.weights import Weights
from arrayboost.model.ensemble import Tree
from arrayboost.model.linear_terms import stack_output_terms
from arrayboost.objectives.base import Loss, LossInput
from arrayboost.training.gradient_boosting.algorithm import GradientBoosting
from arrayboost.tree.params import TreeParams

MAX_SKETCH_GRADIENTS = 3
"""With the hessian, they fill the four statistics that a histogram kernel sums in one pass."""


class MultiOutputTreeBoosting(GradientBoosting):
    has_vector_leaves = True

    def __init__(
        self,
        data: BinnedDataset,
        loss: Loss,
        baseline: HostArray,
        tree_params: TreeParams,
        learning_rate: float,
        subsample: float,
    ) -> None:
        tree_params = replace(tree_params, n_gradients=min(len(baseline), MAX_SKETCH_GRADIENTS))
        super().__init__(data, loss, baseline, tree_params, learning_rate, subsample)

    def _list_penalty_scales(self) -> tuple[GradientScales, ...]:
        """The smallest factors, so that an output in small units blocks no other's splits."""
        hessian_scales, gradient_scales = zip(*super()._list_penalty_scales(), strict=True)
        return (GradientScales(min(hessian_scales), min(gradient_scales)),)

    def add_trees(self, sample: Weights, seed: int) -> list[Tree]:
        loss_input = self.loss.precompute_gradients(self.train_evaluator.loss_input)
        sketch = self._compute_sketch(loss_input, sample, hash_random(seed, SKETCH_STREAM))
        topology = self.grower.grow_tree(
            sketch, sample, hash_random(seed, FIRST_TREE_STREAM)
        ).topology
        paths, trees = self._gather_paths(topology, sample), []
        for output in range(len(self.baseline)):
            gradients = self._compute_gradients(loss_input, output, sample)
            tree = self.grower.recompute_leaf_sums(gradients.stats, sample)
            trees.append(self._fit_leaves(gradients, tree, sample, paths))
        _, values, terms = zip(*trees, strict=True)
        return [Tree(topology, np.vstack(values), stack_output_terms(terms))]

    def _compute_sketch(self, loss_input: LossInput, sample: Weights, seed: int) -> Array:
        """Return the (1 + n_gradients, row) statistics that the tree is grown on."""
        sketch, n_outputs = self._sketch_buffer, len(self.baseline)
        n_sums, hashes = sketch.shape[0] - 1, hash_random(seed, np.arange(n_outputs))
        order = np.argsort(hashes) if n_sums < n_outputs else np.arange(n_outputs)
        # A monotonic constraint is checked on the gradients' signs, so they cannot be flipped.
        keeps_signs = self.grower.tree_params.monotonic_cst is not None
        sketch[...] = 0.0
        for position, output in enumerate(order.tolist()):
            stats = self._compute_gradients(loss_input, output, sample).stats
            sketch[0, :] += stats[0, :]
            if keeps_signs or hashes[output] & 1:
                sketch[1 + position % n_sums, :] += stats[1, :]
            else:
                sketch[1 + position % n_sums, :] -= stats[1, :]
        sketch[0, :] *= 1 / n_outputs
        return sketch

    @cached_property
    def _sketch_buffer(self) -> Array:
        device, n_gradients = self.backend.device, self.grower.tree_params.n_gradients
        return device.empty((1 + n_gradients, self.data.n_rows), device.xp.float64)
