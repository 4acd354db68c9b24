"""Losses whose targets are class indices. Two classes have one output; more have one each."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.common import loss_functions
from arrayboost.backends.common.loss_functions import LossParams
from arrayboost.backends.common.primitives import to_int
from arrayboost.backends.common.split_math import soft_threshold
from arrayboost.backends.interface import Backend
from arrayboost.backends.records import GradientScales
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.encoding.target_encoding import EncodingTarget, list_targets
from arrayboost.data.weights import Weights
from arrayboost.objectives.base import Gradients, LinkName, LossInput, MeanLosses
from arrayboost.objectives.elementwise import ElementwiseLoss
from arrayboost.objectives.line_search import optimize_intercept
from arrayboost.objectives.scalar_math import log
from arrayboost.tree.grower import GrownTree, TreeGrower

_MIN_PROBABILITY = 1e-7
"""An `init` estimator may predict a probability of 0, whose logit is infinite."""
_MAX_INITIAL_INTERCEPT = 30.0
"""Beyond this, as for a class with no rows, the loss is too flat for a line search."""


class LogLoss(ElementwiseLoss):
    """-ln(probability of the true class), for two classes. The raw prediction is the log-odds."""

    functions = loss_functions.LOG_LOSS
    link_name: LinkName = "logit"
    reporting_factor = 2.0
    n_classes = 2
    # Newton's step diverges where the model is confidently wrong, since the hessian vanishes.
    min_hessian = 1e-3
    max_delta_step = 5.0

    @staticmethod
    def link(predictions: HostArray) -> HostArray:
        logs = np.log(np.maximum(predictions, _MIN_PROBABILITY))
        return np.diff(logs, axis=0) if len(logs) == 2 else logs

    @staticmethod
    def inverse_link(backend: Backend, raw_predictions: Array) -> Array:
        """Convert raw predictions to (class, row) probabilities."""
        if raw_predictions.shape[0] == 1:
            return backend.compute_sigmoid(raw_predictions)
        return backend.compute_softmax(raw_predictions)

    def fit_intercept_only(self) -> HostArray:
        intercept = self._fit_intercept_without_offsets()
        if self.offsets is None:
            return intercept
        limit = _MAX_INITIAL_INTERCEPT
        return optimize_intercept(self, np.clip(intercept, -limit, limit))

    def remove_offsets(self) -> Iterator[EncodingTarget]:
        """Yield class indicators, weighted by |indicator - probability at the offsets|.

        Their mean gives the Mantel-Haenszel estimate of the odds ratio to the offsets.
        """
        probabilities = self.inverse_link(self.backend, self.offsets)
        for output, (indicator, _) in enumerate(list_targets(self.y, self.n_classes)):
            class_index = output + (self.n_classes == 2)
            yield EncodingTarget(indicator, abs(indicator - probabilities[class_index, :]))

    def _fit_intercept_without_offsets(self) -> HostArray:
        return np.diff(self._compute_log_priors())

    def _compute_log_priors(self) -> HostArray:
        xp = self.backend.device.xp
        indicators = (xp.astype(self.y == k, xp.float64) for k in range(self.n_classes))
        return np.array([log(max(prior, 1e-300)) for prior in map(self.weights.mean, indicators)])


class SoftmaxInput(NamedTuple):
    probabilities: Array
    """(class, row)."""
    true_class_probabilities: Array


class SoftmaxLoss(LogLoss):
    """The multinomial log loss, with an output for each class."""

    functions = loss_functions.SOFTMAX
    reporting_factor = 1.0

    def __init__(self, backend: Backend, data: BinnedDataset, n_classes: int) -> None:
        self.n_classes = n_classes
        super().__init__(backend, data)

    def _bind_data(self, data: BinnedDataset) -> None:
        super()._bind_data(data)
        device, xp = self.backend.device, self.backend.device.xp
        indices = to_int(data.raw.y) * data.n_rows + device.arange(data.n_rows)
        fits_int32 = self.n_classes * data.n_rows < 2**31
        self.true_class_indices = xp.astype(indices, xp.int32) if fits_int32 else indices
        """For each row, the index of its true class in the flattened (class, row) array."""

    def prepare_input(self, raw_predictions: Array) -> SoftmaxInput:
        probabilities = self.inverse_link(self.backend, raw_predictions)
        flattened = self.backend.device.xp.reshape(probabilities, (-1,))
        return SoftmaxInput(probabilities, self.backend.take(flattened, self.true_class_indices))

    def compute_gradients(
        self, loss_input: SoftmaxInput, output: int, sample: Weights, out: Array
    ) -> Gradients:
        probabilities, params = loss_input.probabilities[output, :], LossParams(float(output))
        self.backend.compute_gradients(self.functions, self.y, probabilities, params, out)
        return Gradients(out, output)

    def get_penalty_scales(self, output: int) -> GradientScales:
        """The hessian is p(1 - p). XGBoost's is |y - p|, whose expected value is twice that."""
        return GradientScales(hessian=0.5)

    def compute_mean_losses(self, loss_input: SoftmaxInput, sample: Weights) -> MeanLosses:
        return super().compute_mean_losses(loss_input.true_class_probabilities, sample)

    def _fit_intercept_without_offsets(self) -> HostArray:
        return self._compute_log_priors()


class ExponentialLoss(LogLoss):
    """AdaBoost's loss, exp(-y·F) with y = ±1. The raw prediction F is half the log-odds.

    As in Friedman's algorithm, splits fit the gradients by least squares, which predicts better
    than Newton's method with this loss. Only the leaf values use the true hessians.
    """

    functions = loss_functions.EXPONENTIAL
    link_name = "half_logit"
    reporting_factor = 1.0
    has_unit_hessian = True

    @staticmethod
    def link(predictions: HostArray) -> HostArray:
        return LogLoss.link(predictions) / 2

    @staticmethod
    def inverse_link(backend: Backend, raw_predictions: Array) -> Array:
        return LogLoss.inverse_link(backend, raw_predictions * 2)

    def compute_gradients(
        self, loss_input: LossInput, output: int, sample: Weights, out: Array
    ) -> Gradients:
        gradients = super().compute_gradients(loss_input, output, sample, out)
        out[0, :] = 1.0
        return gradients

    def compute_leaf_values(
        self,
        raw_predictions: Array,
        gradients: Gradients,
        grower: TreeGrower,
        tree: GrownTree,
        sample: Weights,
    ) -> HostArray:
        # A row's true hessian is the absolute value of its gradient.
        stats = gradients.stats
        stats[0, :] = self.backend.device.xp.abs(stats[1, :])
        tree = grower.recompute_leaf_sums(stats, sample)
        if grower.tree_params.l1:
            tree = tree._replace(gradients=soft_threshold(tree.gradients, grower.tree_params.l1))
        return super().compute_leaf_values(raw_predictions, gradients, grower, tree, sample)

    def _fit_intercept_without_offsets(self) -> HostArray:
        return super()._fit_intercept_without_offsets() / 2
