"""Bagging: each iteration fits a tree to a bootstrap sample, independently of the others."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray
from arrayboost.backends.common.hashing import hash_random
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.weights import Weights
from arrayboost.model.ensemble import Tree, TreeEnsemble
from arrayboost.model.history import History
from arrayboost.training.algorithm import Ensemble, EnsembleAlgorithm
from arrayboost.tree.fitters import TreeFitter
from arrayboost.tree.histogram_pool import POOL_BYTES
from arrayboost.tree.sampling import Bootstrap

_BYTES_PER_ROW, _BYTES_PER_ROW_AND_OUTPUT = 120, 40
"""The approximate memory needed to grow one tree, besides its copy of the binned data."""


class Bagging(EnsembleAlgorithm):
    def __init__(
        self, fitter: TreeFitter, n_draws: int | None, n_balanced_classes: int = 0
    ) -> None:
        """If `n_draws` is None, every tree is fitted to all the rows.

        If `n_balanced_classes` is not 0, the classes get equal weight in each bootstrap sample.
        """
        self.fitter, self.raw = fitter, fitter.dataset.raw
        self.n_balanced_classes = n_balanced_classes
        # Rows are drawn uniformly. Drawn by weight, one heavy row could fill the sample.
        shard = fitter.dataset.shard
        uniform = Weights.create_uniform(fitter.backend.device, shard).quantized_weights
        self.bootstrap = Bootstrap(fitter.backend, shard, uniform, n_draws) if n_draws else None
        self._futures_by_seed: dict[int, Future[Tree]] = {}

    @contextmanager
    def grow_concurrently(
        self, fitters: list[TreeFitter], iterations: range, seed: int
    ) -> Iterator[None]:
        """Within the context, one thread per fitter grows the trees that `train` will request.

        `iterations` and `seed` must be those passed to `train`. Threads that each grow whole trees
        need no synchronization.
        """
        idle_fitters = list(fitters)

        def grow_tree(tree_seed: int) -> Tree:
            fitter = idle_fitters.pop()
            try:
                return self._grow_tree(fitter, tree_seed)
            finally:
                idle_fitters.append(fitter)

        with ExitStack() as stack:
            if len(fitters) > 1:
                for fitter in fitters:
                    stack.enter_context(fitter.backend)
                executor = ThreadPoolExecutor(len(fitters), "arrayboost")
                stack.callback(executor.shutdown, cancel_futures=True)
                tree_seeds = (hash_random(seed, iteration) for iteration in iterations)
                self._futures_by_seed = {
                    tree_seed: executor.submit(grow_tree, tree_seed) for tree_seed in tree_seeds
                }
            yield

    def run_iteration(self, seed: int, history: History) -> list[Tree]:
        if self._futures_by_seed:
            return [self._futures_by_seed.pop(seed).result()]
        return [self._grow_tree(self.fitter, seed)]

    def _grow_tree(self, fitter: TreeFitter, seed: int) -> Tree:
        device, y, sample = fitter.backend.device, self.raw.y, self.raw.weights
        if self.bootstrap:
            draws = self.bootstrap.draw_sample(hash_random(seed, 0))
            sample = draws.apply_real_weights(self.raw.sample_weight)
            if self.n_balanced_classes:
                class_weights = compute_balanced_class_weights(y, sample, self.n_balanced_classes)
                row_weights = device.xp.take(device.to_device(class_weights), y)
                sample = draws.apply_real_weights(row_weights * sample.get_real_weights_or_ones())
        return fitter.fit(sample.real_weights, sample, hash_random(seed, 1))

    def resume(self, ensemble: Ensemble, history: History) -> None:
        """No iteration depends on an earlier one, so there is no state to restore."""

    def build_ensemble(self, estimators: list[Tree]) -> TreeEnsemble:
        baseline = np.zeros(len(estimators[0].values))
        return TreeEnsemble.from_trees(self.fitter.dataset.bin_mapper, baseline, estimators)


def compute_max_concurrent_trees(data: BinnedDataset, n_outputs: int) -> int:
    """Return how many trees fit in the budget of the histogram pool, which forests do not use."""
    if not data.shard.is_single_process:
        return 1
    bytes_per_row = data.n_features + _BYTES_PER_ROW + _BYTES_PER_ROW_AND_OUTPUT * n_outputs
    return POOL_BYTES // (bytes_per_row * data.n_rows)


def compute_balanced_class_weights(y: Array, weights: Weights, n_classes: int) -> HostArray:
    """Return the factor for each class that gives all classes the same total weight."""
    xp = ArrayDevice.from_array(y).xp
    fractions = np.array([weights.mean(xp.astype(y == k, xp.float64)) for k in range(n_classes)])
    return 1 / (np.count_nonzero(fractions) * np.where(fractions > 0, fractions, 1))
