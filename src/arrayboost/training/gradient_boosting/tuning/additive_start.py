"""Cross-validation of the additive model, which gives trials and the final fit a starting point."""

import math
import operator
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from arrayboost.arrays import Array, HostArray
from arrayboost.model.ensemble import TreeEnsemble
from arrayboost.training.gradient_boosting.additive.basis import Term, compute_design
from arrayboost.training.gradient_boosting.additive.ridge_path import (
    apply_coefficients,
    iterate_ridge_path,
    round_coefficients,
)
from arrayboost.training.gradient_boosting.additive.trees import build_term_trees
from arrayboost.training.gradient_boosting.algorithm import GradientBoosting
from arrayboost.training.gradient_boosting.evaluators import LossEvaluator
from arrayboost.training.gradient_boosting.tuning.splits import Split


class AdditiveStart:
    """An additive model for each split, all with the penalty that has the lowest test loss."""

    def __init__(
        self,
        boosting: GradientBoosting,
        terms: list[Term],
        splits: list[Split],
        split_weights: list[float],
    ) -> None:
        """`boosting` must be untrained. Only its data and its loss are kept."""
        self.terms, self.data, self.baseline = terms, boosting.data, boosting.baseline
        self.training = self.test = boosting.create_loss_evaluator(boosting.data)
        self.design = self.test_design = compute_design(boosting.backend, boosting.data, terms)
        if (validation_data := splits[0].validation_data) is not None:
            self.test = boosting.create_loss_evaluator(validation_data)
            self.test_design = compute_design(boosting.backend, validation_data, terms)
        loss, initial_predictions = self.training.loss, self.training.raw_predictions
        paths = [
            iterate_ridge_path(loss, initial_predictions, self.design, split.train)
            for split in splits
        ]
        self.test_loss, self._n_steps, self._coefficients = math.inf, 0, list[HostArray]()
        for coefficients in zip(*paths, strict=True):
            losses = map(self._compute_test_loss, coefficients, splits)
            test_loss = math.fsum(map(operator.mul, losses, split_weights))
            if self._n_steps and not test_loss < self.test_loss:
                break
            self.test_loss, self._coefficients = test_loss, list(coefficients)
            self._n_steps += 1

    def _compute_test_loss(self, coefficients: HostArray, split: Split) -> float:
        predictions = self.test.raw_predictions + apply_coefficients(coefficients, self.test_design)
        loss = self.test.loss
        return loss.compute_mean_losses(loss.prepare_input(predictions), split.test).in_bag

    def predict_split(self, weight: float, split_index: int, evaluator: LossEvaluator) -> Array:
        """Return `weight` times a split's model, on the rows of `evaluator`."""
        design = self.design if evaluator.data is self.data else self.test_design
        return apply_coefficients(self._coefficients[split_index], design) * weight

    @cached_property
    def _final_coefficients(self) -> HostArray:
        """Those fitted on all the rows."""
        loss, predictions = self.training.loss, self.training.raw_predictions
        path = iterate_ridge_path(loss, predictions, self.design, self.data.raw.weights)
        return next(islice(path, self._n_steps - 1, None))

    def build_ensemble(
        self, weight: float, learning_rate: float, has_vector_leaves: bool
    ) -> TreeEnsemble:
        """Return `weight` times the model of all the rows, as an ensemble with no iterations."""
        loss, predictions = self.training.loss, self.training.raw_predictions
        weights, device = self.data.raw.weights, loss.backend.device
        coefficients = round_coefficients(self._final_coefficients * weight)
        buffer = device.empty((2, self.data.n_rows), device.xp.float64)
        hessians = [
            weights.mean(stats[0, :]) for stats in loss.iterate_gradients(predictions, buffer)
        ]
        # A boosted tree's gain is that of a full step, of which it realizes this fraction.
        gain_scales = np.array(hessians) * (weights.total / (learning_rate * (2 - learning_rate)))
        mapper = self.data.bin_mapper
        trees = build_term_trees(self.terms, coefficients, mapper, gain_scales, has_vector_leaves)
        ensemble = TreeEnsemble.from_trees(mapper, self.baseline, trees)
        return replace(ensemble, n_initial_trees=len(trees))
