"""The negative log likelihood of a normal distribution with a boosted mean and standard deviation.

The raw predictions are the mean and the log standard deviation.
"""

import math
from collections.abc import Iterator
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.common.loss_functions import LossParams
from arrayboost.backends.common.normal_functions import (
    LOG_STD_GRADIENT_SCALE,
    LOG_STD_HESSIAN_SCALE,
    LOG_STD_SHIFT,
    NORMAL_FUNCTIONS,
    NORMAL_MEAN,
)
from arrayboost.backends.fused_boosting import MultiOutputObjective
from arrayboost.backends.interface import Backend
from arrayboost.backends.records import GradientScales
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.encoding.target_encoding import EncodingTarget
from arrayboost.data.weights import Weights
from arrayboost.objectives.base import Gradients, MeanLosses
from arrayboost.objectives.elementwise import ElementwiseLoss
from arrayboost.objectives.outliers import find_outliers
from arrayboost.objectives.scalar_math import exp, log
from arrayboost.tree.grower import GrownTree, TreeGrower

_LOG_2_PI = 1.8378770664093453
_MIN_STD, _MIN_RELATIVE_STD, _ROUNDING_ERROR = 1e-120, 2.0**-40, 2.0**-50
_MAX_EXPONENT, _MAX_OUTLIER_PASSES = 690.0, 4


class NormalInput(NamedTuple):
    residuals: Array
    log_stds: Array


class NormalLoss(ElementwiseLoss):
    """See `backends.common.normal_functions` for the formulas."""

    link_name = "normal"
    functions = NORMAL_MEAN
    unconstrained_outputs = (1,)
    is_for_trials = False

    def __init__(self, backend: Backend, data: BinnedDataset) -> None:
        super().__init__(backend, data)
        y = self._subtract_offsets()
        mean = self.weights.mean(y)
        self.mean = mean + self.weights.mean(y - mean)
        std = self._compute_root_mean_square(y - self.mean)
        self.min_std = max(_MIN_STD, _MIN_RELATIVE_STD * std, _ROUNDING_ERROR * abs(self.mean))
        self.std = max(std, self.min_std)
        self.params = LossParams(self.std, self.min_std)
        self.step_scales = self.std, LOG_STD_HESSIAN_SCALE / LOG_STD_GRADIENT_SCALE
        """For each output, converts the ratio of its statistics to a step in its own units."""

    def fit_intercept_only(self) -> HostArray:
        """Omit outliers, since all other rows would take many iterations to recover from them."""
        xp, weights, y = self.backend.device.xp, self.weights, self._subtract_offsets()
        mean, std, residuals = self.mean, self.std, y - self.mean
        inliers = xp.ones_like(y)
        for _ in range(_MAX_OUTLIER_PASSES):
            is_outlier = find_outliers(residuals * residuals, weights.mean, weights.total)
            if not weights.shard.any(is_outlier):
                break
            inliers *= xp.astype(~is_outlier, xp.float64)
            if not (fraction := weights.mean(inliers)):
                break
            mean += weights.mean((y - mean) * inliers) / fraction
            residuals = (y - mean) * inliers
            std = self._compute_root_mean_square(residuals) / math.sqrt(fraction)
        if std <= self.min_std:  # The outliers are all the variation that y has.
            mean, std = self.mean, self.std
        return np.array([mean, log(std)])

    def get_zero_baseline(self) -> HostArray:
        """Only the mean starts from 0. A log standard deviation of 0 would depend on y's units."""
        std = self._compute_root_mean_square(self._subtract_offsets())
        return np.array([0.0, log(max(std, self.min_std))])

    def prepare_input(self, raw_predictions: Array) -> NormalInput:
        return NormalInput(self.y - raw_predictions[0, :], raw_predictions[1, :])

    def compute_gradients(
        self, loss_input: NormalInput, output: int, sample: Weights, out: Array
    ) -> Gradients:
        self.backend.compute_gradients(NORMAL_FUNCTIONS[output], *loss_input, self.params, out)
        return Gradients(out, output)

    def compute_leaf_values(
        self,
        raw_predictions: Array,
        gradients: Gradients,
        grower: TreeGrower,
        tree: GrownTree,
        sample: Weights,
    ) -> HostArray:
        tree = tree._replace(gradients=tree.gradients * self.step_scales[gradients.output])
        return super().compute_leaf_values(raw_predictions, gradients, grower, tree, sample)

    def compute_mean_losses(self, loss_input: NormalInput, sample: Weights) -> MeanLosses:
        residuals, log_stds = loss_input
        sums = [self._sum_terms(f.loss, log_stds, sample, residuals) for f in NORMAL_FUNCTIONS]
        return self._combine_terms(*(self._divide_sums(*term_sums) for term_sums in sums))

    def describe_objective(self) -> MultiOutputObjective:
        return MultiOutputObjective(
            [self.describe_output()._replace(functions=each) for each in NORMAL_FUNCTIONS],
            [GradientScales(hessian=scale) for scale in self.step_scales],
        )

    def decode_mean_losses(self, sums: HostArray) -> MeanLosses:
        return self._combine_terms(*map(super().decode_mean_losses, sums.reshape(2, -1)))

    def convert_to_magnitude(self, mean_loss: float) -> float:
        """Return the variance of the normal distribution whose entropy is `mean_loss`."""
        return exp(min(2 * mean_loss - _LOG_2_PI - 1, _MAX_EXPONENT))

    def create_trial_loss(self) -> Self:
        """Trials measure the loss after the best rescaling of the standard deviations.

        Calibration corrects their scale, and without this the trials would stop as soon as the
        training residuals became smaller than the held-out ones, long before the mean has
        converged. It is reported as a magnitude, since trials compare relative differences.
        """
        trial_loss = copy(self)
        trial_loss.is_for_trials = True
        return trial_loss

    def convert_trial_score(self, trial_score: float) -> float:
        return (log(max(trial_score, _MIN_STD**2)) + _LOG_2_PI + 1) / 2

    def remove_offsets(self) -> Iterator[EncodingTarget]:
        yield EncodingTarget(self._subtract_offsets())

    def _combine_terms(self, squared_z_scores: MeanLosses, log_stds: MeanLosses) -> MeanLosses:
        def combine(squared_z_score: float, shifted_log_std: float) -> float:
            log_variance = 2 * (shifted_log_std - LOG_STD_SHIFT)
            if self.is_for_trials:
                return exp(min(log_variance + log(squared_z_score), _MAX_EXPONENT))
            # The sums over no rows are 0.
            return (squared_z_score + log_variance + _LOG_2_PI) / 2 if shifted_log_std else 0.0

        return MeanLosses(*map(combine, squared_z_scores, log_stds))

    def _compute_root_mean_square(self, values: Array) -> float:
        return math.sqrt(self.weights.mean(values * values))
