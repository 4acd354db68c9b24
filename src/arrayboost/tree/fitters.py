"""Decision trees whose leaves predict the target itself, for forests and AdaBoost.

A row's hessian is its weight and its gradients are its weighted targets, so G/H in a leaf is the
weighted mean of the targets.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property

import numpy as np

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.common.adaboost_rules import (
    compute_class_fraction,
    compute_leaf_mean,
    round_leaf_mean,
)
from arrayboost.backends.common.primitives import to_float
from arrayboost.backends.common.quantization import FINE_BITS
from arrayboost.backends.interface import Backend
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.order_statistics import compute_doubled_ranks, compute_quantiles
from arrayboost.data.weights import Weights
from arrayboost.model.ensemble import Tree
from arrayboost.tree.grower import GrownTree, TreeGrower
from arrayboost.tree.params import TreeParams

LN_2 = 0.6931471805599453


class TreeFitter(ABC):
    def __init__(
        self, backend: Backend, dataset: BinnedDataset, tree_params: TreeParams, targets: Array
    ) -> None:
        """`targets` is (n_gradients, n_rows): each row's gradients at a weight of 1."""
        self.backend, self.dataset, self.targets = backend, dataset, targets
        tree_params = replace(tree_params, n_gradients=targets.shape[0], is_plain_tree=True)
        self.grower = TreeGrower(backend, dataset, tree_params)

    @cached_property
    def gradient_stats(self) -> Array:
        device = self.backend.device
        return device.empty((1 + self.targets.shape[0], self.dataset.n_rows), device.xp.float64)

    def fit(self, real_weights: Array | None, sample: Weights, seed: int) -> Tree:
        """Fit one tree. A row's weight is `sample.frequency_weights` times `real_weights`."""
        if real_weights is None:
            self.gradient_stats[0, :], self.gradient_stats[1:, :] = 1.0, self.targets
        else:
            self.backend.apply_weights(self.targets, real_weights, self.gradient_stats)
        grown_tree = self.grower.grow_tree(self.gradient_stats, sample, seed)
        means = compute_leaf_mean(grown_tree.gradients, grown_tree.hessian)
        return Tree(
            grown_tree.topology, self._compute_leaf_values(means, grown_tree, real_weights, sample)
        )

    @abstractmethod
    def _compute_leaf_values(
        self, means: HostArray, grown_tree: GrownTree, real_weights: Array | None, sample: Weights
    ) -> HostArray: ...


class ClassificationTreeFitter(TreeFitter):
    """Leaves hold each class's fraction of their weight."""

    def __init__(
        self,
        backend: Backend,
        dataset: BinnedDataset,
        tree_params: TreeParams,
        criterion: str,
        n_classes: int,
    ) -> None:
        use_entropy = criterion != "gini"
        # Two classes need only one gradient, their difference, which doubles the Gini gain.
        self.is_signed = n_classes == 2 and not use_entropy
        class_codes = np.array([[-1.0, 1.0]]) if self.is_signed else np.eye(n_classes)
        gain_scale = LN_2 if use_entropy else 1 + self.is_signed
        tree_params = replace(
            tree_params,
            has_classes=True,
            use_entropy=use_entropy,
            min_decrease=tree_params.min_decrease * gain_scale,
        )
        class_codes = class_codes.astype(
            np.int8 if backend.supports_integer_targets else np.float32
        )
        targets = backend.device.xp.take(
            backend.device.to_device(class_codes), dataset.raw.y, axis=1
        )
        super().__init__(backend, dataset, tree_params, targets)

    def _compute_leaf_values(
        self, means: HostArray, grown_tree: GrownTree, real_weights: Array | None, sample: Weights
    ) -> HostArray:
        return compute_class_fraction(np.vstack([-means, means])) if self.is_signed else means


class RegressionTreeFitter(TreeFitter):
    """Leaves hold the mean of each target or, for absolute error, the median."""

    def __init__(
        self, backend: Backend, dataset: BinnedDataset, tree_params: TreeParams, criterion: str
    ) -> None:
        device, xp, weights = backend.device, backend.device.xp, dataset.raw.weights
        self.y = y = dataset.raw.y[None, :] if dataset.raw.y.ndim == 1 else dataset.raw.y
        self.shard = dataset.shard
        self.criterion, outputs = criterion, range(y.shape[0])
        # Centering on the median avoids losing precision to a large offset in y.
        self.centers = self._compute_medians(backend, None, weights.quantized_weights, 1) * (
            criterion != "poisson"
        )
        targets = y - device.to_device(self.centers)
        self.exponent = math.frexp(max(map(abs, self.shard.compute_min_max(targets))))[1]
        if criterion == "absolute_error":
            targets = xp.stack([_compute_centered_ranks(y[k, :], weights) for k in outputs])
        min_decrease = tree_params.min_decrease * len(outputs)
        tree_params = replace(
            tree_params, use_entropy=criterion == "poisson", min_decrease=min_decrease
        )
        super().__init__(backend, dataset, tree_params, targets)

    def _compute_medians(
        self, backend: Backend, groups: Array, quantized_weights: Array, n_groups: int
    ) -> HostArray:
        outputs = (self.y[k, :] for k in range(self.y.shape[0]))
        return np.stack(
            [
                compute_quantiles(
                    backend, self.shard, y, groups, quantized_weights, n_groups, 0.5
                ).mean(0)
                for y in outputs
            ]
        )

    def _compute_leaf_values(
        self, means: HostArray, grown_tree: GrownTree, real_weights: Array | None, sample: Weights
    ) -> HostArray:
        if self.criterion == "absolute_error":
            quantized_weights = (
                sample.sampled_quantized_weights
                if real_weights is None
                else sample.quantize_products(real_weights)
            )
            return self._compute_medians(
                self.backend, self.grower.leaves, quantized_weights, len(grown_tree.hessian)
            )
        return round_leaf_mean(means, self.centers, self.get_leaf_shift(sample))

    def get_leaf_shift(self, sample: Weights) -> int:
        """Return how many fractional bits of a leaf's mean are free of quantization error."""
        return min(FINE_BITS, sample.headroom_bits) - 2 - self.exponent


def _compute_centered_ranks(y: Array, weights: Weights) -> Array:
    """Return the fraction of the weight below each value, plus half that of its ties, minus ½."""
    doubled_ranks, total_weight = compute_doubled_ranks(weights.shard, y, weights.quantized_weights)
    return to_float(doubled_ranks - total_weight) * (0.5 / total_weight)
