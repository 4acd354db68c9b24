"""AdaBoost iterations that run in the backend, a batch at a time."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from arrayboost.arrays import Array
from arrayboost.backends.fused_boosting import (
    AdaBoostIteration,
    AdaBoostParams,
    AdaBoostPlan,
    SupportsFusedBoosting,
)
from arrayboost.model.ensemble import Tree
from arrayboost.training.adaboost.learners import TreeLearner, WeakLearner
from arrayboost.training.prefetch import IterationPrefetcher
from arrayboost.tree.fitters import RegressionTreeFitter
from arrayboost.tree.grower import TreeGrower


@dataclass(frozen=True)
class FusedIterations:
    prefetcher: IterationPrefetcher[AdaBoostIteration]
    grower: TreeGrower
    has_classes: bool

    def get_next(self) -> tuple[Tree, float]:
        """Return the tree that `TreeLearner.fit` would, and its weighted error."""
        tree, leaf_values, error = self.prefetcher.get_next()
        values = leaf_values.astype(np.int64) if self.has_classes else leaf_values
        return Tree(self.grower.build_recorded_topology(tree), values[None, :]), error


def create_fused_iterations(
    learner: WeakLearner, params: AdaBoostParams, boosting_weights: Array, seeds: Iterable[int]
) -> FusedIterations | None:
    """Return None if the backend cannot run them. Otherwise they take over `boosting_weights`."""
    backend, weights = learner.backend, learner.raw.weights
    if not (isinstance(backend, SupportsFusedBoosting) and isinstance(learner, TreeLearner)):
        return None
    fitter = learner.fitter
    if (trees := fitter.grower.create_plan()) is None:
        return None
    if isinstance(fitter, RegressionTreeFitter):
        if fitter.criterion == "absolute_error":
            return None
        center, leaf_shift = fitter.centers.item(), fitter.get_leaf_shift(weights)
        params = params._replace(center=center, leaf_shift=leaf_shift)
    rows = learner.raw.y, fitter.targets, boosting_weights, weights.to_row_weights(), weights.bounds
    if (booster := backend.create_adabooster(AdaBoostPlan(trees, params, *rows))) is None:
        return None
    prefetcher = IterationPrefetcher(booster, seeds, overlaps_host=booster.is_host_bound)
    return FusedIterations(prefetcher, fitter.grower, params.n_classes > 0)
