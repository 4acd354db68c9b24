"""Calibration of the normal loss's standard deviations on held-out rows.

Training residuals are smaller than those of new rows, and part of the variation in the boosted
standard deviation is noise. Both are corrected by a linear function of the log standard deviation,
which maximizes the held-out likelihood and becomes the model's `NormalLink`.
"""

from typing import NamedTuple

from arrayboost.arrays import Array
from arrayboost.model.ensemble import TreeEnsemble
from arrayboost.model.links import NormalLink
from arrayboost.objectives.normal import NormalLoss
from arrayboost.objectives.outliers import find_outliers
from arrayboost.objectives.scalar_math import exp, log
from arrayboost.training.gradient_boosting.tuning.calibration import Calibrator, HeldOutPredictions
from arrayboost.training.gradient_boosting.tuning.sample_size import (
    MIN_EFFECTIVE_SIZE,
    compute_effective_size,
)
from arrayboost.training.gradient_boosting.tuning.splits import mask_weights

_SLOPE_STEPS = 0.5, 0.25, 0.125, 0.0625
"""A bisection from 1, so the slope is between 0 and 2."""
_PRIOR_SLOPE, _PRIOR_SLOPE_VARIANCE = 0.75, 0.25


class SlopeFit(NamedTuple):
    """Ordered by `loss`."""

    loss: float
    slope: float
    log_scale: float


class StdCalibrator(Calibrator):
    def fit_link(self, model: TreeEnsemble) -> NormalLink:
        """Return the link for `model`, which `algorithm` trained."""
        loss, backend = self.algorithm.loss, self.algorithm.backend
        assert isinstance(loss, NormalLoss)
        if (held_out := self.predict_held_out(model)) is None:
            # With few rows, only the standard deviation of y is a safe estimate.
            has_few_rows = self.observations.count < MIN_EFFECTIVE_SIZE
            return NormalLink(log(loss.std), 0.0) if has_few_rows else NormalLink()
        size = compute_effective_size(backend, self.observations, held_out.quantized_weights)
        residuals = _HeldOutResiduals(held_out, loss, size)
        best = residuals.fit_scale(1.0)
        for step in _SLOPE_STEPS:
            best = min(best, *map(residuals.fit_scale, [best.slope - step, best.slope + step]))
        center = residuals.mean_log_std
        if self.validation_data is None:
            # The folds' models have fewer rows, so they overfit to a lower standard deviation than
            # `model` does. Its mean log standard deviation must map to their calibrated one.
            evaluator = self.algorithm.create_loss_evaluator(self.algorithm.data)
            evaluator.update(model)
            center = residuals.compute_mean(evaluator.raw_predictions[1, :])
        return NormalLink(residuals.mean_log_std + best.log_scale - best.slope * center, best.slope)


class _HeldOutResiduals:
    def __init__(self, held_out: HeldOutPredictions, loss: NormalLoss, size: float) -> None:
        """`size` is the effective number of held-out rows."""
        self.backend, self.size = loss.backend, size
        xp, raw, is_tested = loss.backend.device.xp, held_out.raw, held_out.quantized_weights > 0
        means, log_stds = held_out.raw_predictions[0, :], held_out.raw_predictions[1, :]
        self.weights = mask_weights(self.backend, raw.weights, is_tested)
        self.weight_fraction = self.weights.mean(xp.ones_like(means))
        self.mean_log_std = self.compute_mean(log_stds)
        self.centered_log_stds = log_stds - self.mean_log_std
        # Rows are excluded by zeroing them, since the largest term sets the precision of a sum.
        self.residuals = xp.clip(xp.abs(raw.y - means), min=loss.min_std) * exp(-self.mean_log_std)
        self.residuals *= xp.astype(is_tested, xp.float64)
        is_outlier = self._find_outliers(0.0) & self._find_outliers(1.0)
        self.residuals *= xp.astype(~is_outlier, xp.float64)
        squares = self._compute_squared_z_scores(1.0)
        squares *= 1 / self.compute_mean(squares)
        self.dispersion = max((self.compute_mean(squares * squares) - 1) / 2, 1.0)
        """1 for normal residuals. Heavier tails make the likelihood noisier by this factor."""

    def compute_mean(self, values: Array) -> float:
        """Return the weighted mean over the held-out rows."""
        return self.weights.mean(values) / self.weight_fraction

    def fit_scale(self, slope: float) -> SlopeFit:
        """Find the factor for the standard deviations that maximizes the likelihood."""
        log_scale = log(self.compute_mean(self._compute_squared_z_scores(slope))) / 2
        deviation = slope - _PRIOR_SLOPE
        penalty = deviation * deviation / (2 * _PRIOR_SLOPE_VARIANCE) * self.dispersion / self.size
        return SlopeFit(log_scale + penalty, slope, log_scale)

    def _find_outliers(self, slope: float) -> Array:
        return find_outliers(self._compute_squared_z_scores(slope), self.compute_mean, self.size)

    def _compute_squared_z_scores(self, slope: float) -> Array:
        xp = self.backend.device.xp
        factors = self.backend.exp(xp.clip(self.centered_log_stds * -slope, -100.0, 100.0))
        z_scores = xp.clip(self.residuals * factors, max=1e100)
        return z_scores * z_scores
