"""`CustomLoss`, which the user writes in Array API code, and its adapter to `Loss`."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import is_array_api_obj

from arrayboost.arrays import Array, ArrayDevice, HostArray, make_read_only
from arrayboost.backends.common.primitives import to_float
from arrayboost.backends.interface import Backend
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.weights import Weights
from arrayboost.objectives.base import Gradients, Loss, MeanLosses
from arrayboost.objectives.classification import LogLoss
from arrayboost.objectives.line_search import (
    compute_mean_derivatives,
    find_step_size,
    optimize_intercept,
)
from arrayboost.tree.grower import GrownTree, TreeGrower

_LINE_SEARCH_TOLERANCE = 0.1


class CustomLoss(ABC):
    """Base class for a user-defined loss. Pass an instance as gradient boosting's ``loss``.

    A subclass defines ``value`` and ``gradient``, and optionally ``hessian`` and ``link``. Their
    arguments are float64 arrays on the training device, and must not be modified. ``scores`` are
    the raw predictions: the sum of the trees, before ``link``. The estimator applies sample weights
    to the results.

    For regression and binary classification, ``y`` and ``scores`` have shape (n_samples,), and
    binary targets are 0 or 1. Multiple outputs or labels are passed one at a time. For more than
    two classes, both have shape (n_samples, n_classes), and ``y`` is one-hot encoded.

    Attributes
    ----------
    max_step : float, default=inf
        The maximum change that one tree can make to a score. Classifiers limit it to 5.

    Examples
    --------
    >>> from arrayboost import CustomLoss, GradientBoostingRegressor
    >>> class SquaredError(CustomLoss):
    ...     def value(self, y, scores):
    ...         return (scores - y) ** 2 / 2
    ...
    ...     def gradient(self, y, scores):
    ...         return scores - y
    >>> model = GradientBoostingRegressor(loss=SquaredError())
    """

    max_step = math.inf

    @abstractmethod
    def value(self, y: Array, scores: Array) -> Array:
        """Compute the loss of each sample.

        Parameters
        ----------
        y : array of shape (n_samples,) or (n_samples, n_classes)
            The targets.
        scores : array of the same shape as y
            The raw predictions.

        Returns
        -------
        array of shape (n_samples,)
            The losses. Tolerances such as ``tol`` are relative to their mean, so the loss of a
            perfect prediction should be 0.
        """

    @abstractmethod
    def gradient(self, y: Array, scores: Array) -> Array:
        """Compute the derivative of ``value`` with respect to each score.

        Parameters
        ----------
        y : array of shape (n_samples,) or (n_samples, n_classes)
            The targets.
        scores : array of the same shape as y
            The raw predictions.

        Returns
        -------
        array of the same shape as scores
            The gradients.
        """

    def hessian(self, y: Array, scores: Array) -> Array:
        """Compute the second derivative of ``value`` with respect to each score.

        If this is not overridden, each tree fits the gradients by least squares, and a line search
        scales its leaf values.

        Parameters
        ----------
        y : array of shape (n_samples,) or (n_samples, n_classes)
            The targets.
        scores : array of the same shape as y
            The raw predictions.

        Returns
        -------
        array of the same shape as scores
            The second derivatives, which must not be negative.
        """
        return scores * 0.0 + 1.0

    def link(self, scores: Array) -> Array:
        """Convert scores to predictions. This is the inverse link of a generalized linear model.

        If this is not overridden, a regressor predicts the scores, and a classifier their sigmoid
        or softmax.

        Parameters
        ----------
        scores : array of shape (n_samples,) or (n_samples, n_classes)
            The raw predictions.

        Returns
        -------
        array of the same shape as scores
            The predictions or class probabilities. For two classes, the probability of the second.
        """
        return scores


def is_overridden(custom_loss: CustomLoss, method_name: str) -> bool:
    function = getattr(getattr(custom_loss, method_name), "__func__", None)
    return function is not getattr(CustomLoss, method_name)


class CustomLossInput(NamedTuple):
    """All are (output, row). `precompute_gradients` fills in the derivatives."""

    raw_predictions: Array
    hessians: Array | None = None
    gradients: Array | None = None


class CustomLossAdapter(Loss):
    min_hessian = LogLoss.min_hessian

    def __init__(
        self, backend: Backend, data: BinnedDataset, custom_loss: CustomLoss, n_classes: int = 0
    ) -> None:
        """`n_classes` is 0 for regression."""
        if not custom_loss.max_step > 0:
            raise ValueError(f"A loss's max_step must be positive; got {custom_loss.max_step!r}.")
        self.custom_loss, self.n_outputs = custom_loss, n_classes if n_classes > 2 else 1
        self.link_name = "logit" if n_classes else "identity"
        self.has_unit_hessian = not is_overridden(custom_loss, "hessian")
        self.supports_l1 = not self.has_unit_hessian
        max_delta_step = LogLoss.max_delta_step if n_classes else math.inf
        self.max_delta_step = min(custom_loss.max_step, max_delta_step)
        super().__init__(backend, data)
        self.intercept = optimize_intercept(self, np.zeros(self.n_outputs))
        if not (mean_hessian := float(compute_mean_derivatives(self, self.intercept)[0].max())):
            raise ValueError(
                f"{type(custom_loss).__name__}.hessian is 0 for every row. Remove the method, so "
                "that a line search is used instead."
            )
        if not n_classes and not self.has_unit_hessian:
            # So that the effect of `l2_regularization` does not depend on the units of y.
            self.hessian_scale = mean_hessian

    def _bind_data(self, data: BinnedDataset) -> None:
        super()._bind_data(data)
        xp = self.backend.device.xp
        self.targets = xp.astype(self.y, xp.float64, copy=False)
        """y in the form that `CustomLoss` documents."""
        if self.n_outputs > 1:
            classes = to_float(self.backend.device.arange(self.n_outputs))
            self.targets = to_float(self.targets[None, :] == classes[:, None]).T

    def fit_intercept_only(self) -> HostArray:
        return self.intercept

    def prepare_input(self, raw_predictions: Array) -> CustomLossInput:
        return CustomLossInput(raw_predictions)

    def precompute_gradients(self, loss_input: CustomLossInput) -> CustomLossInput:
        """One call of the user's method returns the derivatives of all outputs."""
        if loss_input.gradients is not None:
            return loss_input
        raw_predictions, hessians = loss_input.raw_predictions, None
        if not self.has_unit_hessian:
            hessians = self._call_method("hessian", raw_predictions, min_value=0)
        gradients = self._call_method("gradient", raw_predictions)
        return CustomLossInput(raw_predictions, hessians, gradients)

    def compute_gradients(
        self, loss_input: CustomLossInput, output: int, sample: Weights, out: Array
    ) -> Gradients:
        _, hessians, gradients = self.precompute_gradients(loss_input)
        assert gradients is not None
        out[0, :] = 1.0 if hessians is None else hessians[output, :]
        out[1, :] = gradients[output, :]
        return Gradients(out, output)

    def compute_mean_losses(self, loss_input: CustomLossInput, sample: Weights) -> MeanLosses:
        values, weights = self._call_method("value", loss_input.raw_predictions)[0, :], self.weights
        if not sample.is_sample:
            return MeanLosses(sample.mean(values), 0.0)
        complement = weights.replace_frequencies(
            weights.frequency_weights - sample.frequency_weights
        )
        real_weights = weights.get_real_weights_or_ones()
        in_bag, out_of_bag = (
            subset.sum_with_frequencies(values * real_weights)
            / (subset.sum_with_frequencies(real_weights) or 1)
            for subset in (sample, complement)
        )
        return MeanLosses(in_bag, out_of_bag)

    def compute_leaf_values(
        self,
        raw_predictions: Array,
        gradients: Gradients,
        grower: TreeGrower,
        tree: GrownTree,
        sample: Weights,
    ) -> HostArray:
        """Without hessians, scale the least-squares values by Friedman's line search."""
        leaf_values = super().compute_leaf_values(raw_predictions, gradients, grower, tree, sample)
        if not self.has_unit_hessian:
            return leaf_values
        device, output = self.backend.device, gradients.output
        direction = device.xp.take(device.to_device(leaf_values[0]), grower.leaves)
        weighted_direction = (
            direction if sample.real_weights is None else direction * sample.real_weights
        )
        candidate = device.xp.asarray(raw_predictions, copy=True)

        def compute_slope(step_size: float) -> float:
            candidate[output, :] = raw_predictions[output, :] + direction * step_size
            slopes = self._call_method("gradient", candidate)[output, :]
            return sample.sum_with_frequencies(slopes * weighted_direction)

        return leaf_values * find_step_size(compute_slope, _LINE_SEARCH_TOLERANCE)

    def _call_method(
        self, method_name: str, raw_predictions: Array, min_value: float = -math.inf
    ) -> Array:
        scores = _convert_to_scores(raw_predictions)
        result = getattr(self.custom_loss, method_name)(make_read_only(self.targets), scores)
        expected_shape = scores.shape[:1] if method_name == "value" else scores.shape
        name = f"{type(self.custom_loss).__name__}.{method_name}"
        return _validate_result(self.backend.device, result, name, expected_shape, min_value)


def compute_custom_predictions(
    custom_loss: CustomLoss, backend: Backend, raw_predictions: Array
) -> Array:
    """Return the (output, row) predictions of the user's `link`."""
    scores, name = _convert_to_scores(raw_predictions), f"{type(custom_loss).__name__}.link"
    return _validate_result(backend.device, custom_loss.link(scores), name, scores.shape)


def compute_custom_probabilities(
    custom_loss: CustomLoss, backend: Backend, raw_predictions: Array
) -> Array:
    """Return the (class, row) probabilities of the user's `link`."""
    scores, name = _convert_to_scores(raw_predictions), f"{type(custom_loss).__name__}.link"
    result = _validate_result(backend.device, custom_loss.link(scores), name, scores.shape, 0, 1)
    is_binary = raw_predictions.shape[0] == 1
    return backend.device.xp.concat([1 - result, result]) if is_binary else result


def _convert_to_scores(raw_predictions: Array) -> Array:
    """Convert (output, row) raw predictions to the layout that `CustomLoss` documents."""
    has_one_output = raw_predictions.shape[0] == 1
    return make_read_only(raw_predictions[0, :] if has_one_output else raw_predictions.T)


def _validate_result(
    device: ArrayDevice,
    result: Any,
    name: str,
    expected_shape: tuple[int, ...],
    min_value: float = -math.inf,
    max_value: float = math.inf,
) -> Array:
    """Check what the user's method `name` returned, and convert it to (output, row) float64."""
    if not is_array_api_obj(result) or tuple(result.shape) != expected_shape:
        actual = f"shape {result.shape}" if hasattr(result, "shape") else type(result).__name__
        raise ValueError(f"{name} must return an array of shape {expected_shape}, not {actual}.")
    xp = device.xp
    result = xp.astype(device.to_device(result), xp.float64, copy=False)
    actual_min, actual_max = (
        float(reduce(result)) if expected_shape[0] else 0.0 for reduce in (xp.min, xp.max)
    )
    if not (math.isfinite(actual_min) and math.isfinite(actual_max)):
        raise ValueError(
            f"{name} returned NaN or infinity. If the scores grew too large, lower learning_rate "
            "or set the loss's max_step."
        )
    if actual_min < min_value or actual_max > max_value:
        rule = "never be negative; clip it at 0" if max_value == math.inf else "lie from 0 to 1"
        raise ValueError(
            f"{name} returned values from {actual_min:.3g} to {actual_max:.3g}, but it must {rule}."
        )
    return result[None, :] if result.ndim == 1 else result.T
