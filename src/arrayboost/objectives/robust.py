"""Robust losses: quantile, absolute error and Huber, whose hessians are 0 for all or many rows.

Splits fit a smoothed gradient by least squares. Each leaf then gets the value that minimizes the
loss of its rows, starting from a weighted quantile of their residuals.
"""

from collections.abc import Iterator

import numpy as np

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.common import loss_functions
from arrayboost.backends.common.loss_functions import LossParams, RowFunction
from arrayboost.backends.common.robust_rules import (
    compute_damped_newton_step,
    compute_midpoint,
    compute_smoothing_width,
    limit_huber_step,
    select_quantile_step,
)
from arrayboost.backends.fused_boosting import MultiOutputObjective
from arrayboost.backends.interface import Backend
from arrayboost.backends.records import GradientScales
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.encoding.target_encoding import EncodingTarget
from arrayboost.data.order_statistics import compute_quantiles
from arrayboost.data.weights import Weights
from arrayboost.objectives.base import Gradients
from arrayboost.objectives.elementwise import ElementwiseLoss
from arrayboost.tree.grower import GrownTree, TreeGrower

_MAX_INTERCEPT_ITERATIONS = 12
_MIN_SMOOTHING_WIDTH = 1e-150


class RobustLoss(ElementwiseLoss):
    has_unit_hessian = True
    is_robust = True
    supports_l1 = False

    def __init__(self, backend: Backend, data: BinnedDataset, quantile: float) -> None:
        super().__init__(backend, data)
        self.quantile = quantile
        self.target_quantile = compute_midpoint(
            *self._compute_bounds(
                self._subtract_offsets(), self.weights.quantized_weights, quantile
            )
        )

    def fit_intercept_only(self) -> HostArray:
        return np.array([self.target_quantile])

    def describe_objective(self) -> MultiOutputObjective:
        return MultiOutputObjective([self.describe_output()], [GradientScales()])

    def compute_leaf_values(
        self,
        raw_predictions: Array,
        gradients: Gradients,
        grower: TreeGrower,
        tree: GrownTree,
        sample: Weights,
    ) -> HostArray:
        """Return the `quantile` of each leaf's residuals."""
        scratch = gradients.stats
        lower, upper = compute_quantiles(
            self.backend,
            sample.shard,
            self._apply_row_function(loss_functions.residual, raw_predictions[0, :], scratch),
            grower.leaves,
            sample.sampled_quantized_weights,
            len(tree.hessian),
            self.quantile,
            scratch[1, :],
        )
        return np.stack([select_quantile_step(lower, upper)])

    def remove_offsets(self) -> Iterator[EncodingTarget]:
        yield EncodingTarget(self._subtract_offsets())

    def _apply_row_function(self, function: RowFunction, values: Array, out: Array) -> Array:
        """Write `function(y, values)` to row 0 of `out`, and return that row."""
        self.backend.apply_row_function(function, self.y, values, self.params, out, 0)
        return out[0, :]

    def _compute_bounds(
        self, values: Array, quantized_weights: Array, quantile: float, scratch: Array = None
    ) -> tuple[float, float]:
        (lower,), (upper,) = compute_quantiles(
            self.backend, self.weights.shard, values, None, quantized_weights, 1, quantile, scratch
        ).tolist()
        return lower, upper

    def _compute_residual_scale(
        self, abs_residuals: Array, quantized_weights: Array, quantile: float, scratch: Array = None
    ) -> float:
        """Return a quantile of `abs_residuals` or, if that is 0, of the positive ones."""
        xp = self.backend.device.xp
        lower, upper = self._compute_bounds(abs_residuals, quantized_weights, quantile, scratch)
        if upper == 0:
            positive_weights = quantized_weights * xp.astype(abs_residuals > 0, xp.int32)
            lower, upper = self._compute_bounds(abs_residuals, positive_weights, quantile, scratch)
        return float(compute_midpoint(lower, upper))

    def _compute_initial_scale(self, quantile: float) -> float:
        abs_residuals = abs(self._subtract_offsets() - self.target_quantile)
        return self._compute_residual_scale(abs_residuals, self.weights.quantized_weights, quantile)


class QuantileLoss(RobustLoss):
    """The pinball loss. Its gradient is smoothed to 0 within a width that each iteration adapts."""

    functions = loss_functions.PINBALL

    def __init__(self, backend: Backend, data: BinnedDataset, quantile: float) -> None:
        super().__init__(backend, data, quantile)
        min_width = max(self._compute_initial_scale(0.5) / 100, _MIN_SMOOTHING_WIDTH)
        self.params = LossParams(quantile, min_width)

    def compute_gradients(
        self, loss_input: Array, output: int, sample: Weights, out: Array
    ) -> Gradients:
        sums, exponent = self._sum_terms(loss_functions.log_scaled_residual, loss_input, sample)
        # The rule's primitives take arrays: of the in-bag sum, its weight and its scale's exponent.
        operands = np.array([*sums[2:], self.weights.headroom_bits - exponent])[:, None]
        width = compute_smoothing_width(self.params.width, *operands).item()
        params = self.params._replace(width=width)
        self.backend.compute_gradients(self.functions, self.y, loss_input, params, out)
        return Gradients(out, output, params)


class AbsoluteError(QuantileLoss):
    reporting_factor = 2.0

    def __init__(self, backend: Backend, data: BinnedDataset) -> None:
        super().__init__(backend, data, 0.5)


class HuberLoss(RobustLoss):
    """Squared error for residuals up to delta, and absolute error beyond it.

    Each iteration's delta is the `alpha` quantile of the absolute residuals. Reported losses all
    use the initial delta, so that they can be compared.
    """

    functions = loss_functions.HUBER

    def __init__(self, backend: Backend, data: BinnedDataset, alpha: float) -> None:
        super().__init__(backend, data, 0.5)
        self.alpha = alpha
        self.params = LossParams(alpha, self._compute_initial_scale(alpha))

    def fit_intercept_only(self) -> HostArray:
        intercept, y = self.target_quantile, self._subtract_offsets()
        for _ in range(_MAX_INTERCEPT_ITERATIONS):
            hessian, gradient = (
                self.weights.mean(derivative(y, intercept, self.params))
                for derivative in (self.functions.hessian, self.functions.gradient)
            )
            intercept += float(compute_damped_newton_step(gradient, hessian, 1.0))
            if abs(gradient) <= 1e-9 * self.params.width:
                break
        return np.array([intercept])

    def compute_gradients(
        self, loss_input: Array, output: int, sample: Weights, out: Array
    ) -> Gradients:
        abs_residuals = self._apply_row_function(loss_functions.absolute_residual, loss_input, out)
        delta = self._compute_residual_scale(
            abs_residuals, sample.sampled_quantized_weights, self.alpha, out[1, :]
        )
        params = LossParams(width=delta)
        self.backend.compute_gradients(self.functions, self.y, loss_input, params, out)
        self._apply_row_function(loss_functions.unit_hessian, loss_input, out)
        return Gradients(out, output, params)

    def compute_leaf_values(
        self,
        raw_predictions: Array,
        gradients: Gradients,
        grower: TreeGrower,
        tree: GrownTree,
        sample: Weights,
    ) -> HostArray:
        """Return each leaf's median plus Newton's step, within the limit for its weight."""
        backend, device, stats = self.backend, self.backend.device, gradients.stats
        medians = super().compute_leaf_values(raw_predictions, gradients, grower, tree, sample)
        at_medians = device.xp.asarray(raw_predictions, copy=True)
        backend.add_leaf_values(device.to_device(medians[0]), grower.leaves, at_medians, 0)
        backend.compute_gradients(self.functions, self.y, at_medians[0, :], gradients.params, stats)
        if sample.real_weights is not None:
            backend.apply_weights(stats, sample.real_weights, stats)
        sums = grower.recompute_leaf_sums(stats, sample)
        # `tree` was grown on unit hessians, so its hessian sums are the leaves' weights.
        steps = medians + compute_damped_newton_step(sums.gradients, sums.hessian, tree.hessian)
        return limit_huber_step(steps, gradients.params.width, tree.hessian)
