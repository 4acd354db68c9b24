"""The mean of one loss for each output: the columns of y, its labels, or several quantiles."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.fused_boosting import MultiOutputObjective
from arrayboost.backends.interface import Backend
from arrayboost.backends.records import GradientScales
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.encoding.target_encoding import EncodingTarget
from arrayboost.data.weights import Weights
from arrayboost.model.ensemble import initialize_raw_predictions
from arrayboost.objectives.base import Gradients, Loss, LossInput, MeanLosses
from arrayboost.objectives.elementwise import ElementwiseLoss
from arrayboost.tree.grower import GrownTree, TreeGrower

type LossFactory = Callable[[Backend, BinnedDataset], Loss]

_MIN_DIVISOR = 1e-280


class OutputScales(NamedTuple):
    """The factors applied to one output's hessians, gradients and loss."""

    hessian: float
    gradient: float
    loss: float = 1.0


class MultiOutputLoss(Loss):
    """Its `LossInput` is a list with that of each output's loss."""

    def __init__(
        self,
        backend: Backend,
        data: BinnedDataset,
        loss_factories: list[LossFactory],
        standardize: bool,
    ) -> None:
        """With `standardize`, outputs in different units count equally at the intercept."""
        self.backend = backend
        super()._bind_data(data)
        self.losses = [
            create_loss(backend, _select_output(data, output))
            for output, create_loss in enumerate(loss_factories)
        ]
        self.intercept = np.hstack([loss.fit_intercept_only() for loss in self.losses])
        self.scales = [
            _compute_standardizing_scales(loss, self.intercept[output : output + 1])
            if standardize
            else OutputScales(1 / loss.hessian_scale, 1 / loss.hessian_scale)
            for output, loss in enumerate(self.losses)
        ]
        first = self.losses[0]
        self.link_name, self.is_robust = first.link_name, first.is_robust
        self.has_unit_hessian, self.min_hessian = first.has_unit_hessian, first.min_hessian
        self.max_delta_step, self.supports_l1 = first.max_delta_step, first.supports_l1

    def _bind_data(self, data: BinnedDataset) -> None:
        super()._bind_data(data)
        self.losses = [
            loss.with_data(_select_output(data, output)) for output, loss in enumerate(self.losses)
        ]

    def fit_intercept_only(self) -> HostArray:
        return self.intercept

    def prepare_input(self, raw_predictions: Array) -> list[LossInput]:
        return [
            loss.prepare_input(raw_predictions[output : output + 1, :])
            for output, loss in enumerate(self.losses)
        ]

    def precompute_gradients(self, loss_input: list[LossInput]) -> list[LossInput]:
        pairs = zip(self.losses, loss_input, strict=True)
        return [loss.precompute_gradients(output_input) for loss, output_input in pairs]

    def compute_gradients(
        self, loss_input: list[LossInput], output: int, sample: Weights, out: Array
    ) -> Gradients:
        gradients = self.losses[output].compute_gradients(loss_input[output], 0, sample, out)
        scales = self.scales[output]
        for stat_index, scale in enumerate((scales.hessian, scales.gradient)):
            if scale != 1:
                out[stat_index, :] *= scale
        return gradients._replace(output=output)

    def compute_mean_losses(self, loss_input: list[LossInput], sample: Weights) -> MeanLosses:
        pairs = zip(self.losses, loss_input, strict=True)
        means = [loss.compute_mean_losses(output_input, sample) for loss, output_input in pairs]
        return self._average_losses(means)

    def get_penalty_scales(self, output: int) -> GradientScales:
        return GradientScales(self.scales[output].hessian, self.scales[output].gradient)

    def describe_objective(self) -> MultiOutputObjective | None:
        losses = [loss for loss in self.losses if isinstance(loss, ElementwiseLoss)]
        if len(losses) < len(self.losses):
            return None
        return MultiOutputObjective(
            [loss.describe_output() for loss in losses],
            [GradientScales(scales.hessian, scales.gradient) for scales in self.scales],
        )

    def decode_mean_losses(self, sums: HostArray) -> MeanLosses:
        pairs = zip(self.losses, sums.reshape(len(self.losses), -1), strict=True)
        return self._average_losses([loss.decode_mean_losses(each) for loss, each in pairs])

    def _average_losses(self, means: list[MeanLosses]) -> MeanLosses:
        output_weights = np.array([scales.loss / len(self.losses) for scales in self.scales])
        in_bag, out_of_bag = np.array(means).T * output_weights
        return MeanLosses(math.fsum(in_bag), math.fsum(out_of_bag))

    def compute_leaf_values(
        self,
        raw_predictions: Array,
        gradients: Gradients,
        grower: TreeGrower,
        tree: GrownTree,
        sample: Weights,
    ) -> HostArray:
        output, scales = gradients.output, self.scales[gradients.output]
        # With both sums on the same scale, their ratio is in the output's units.
        tree = tree._replace(gradients=tree.gradients * (scales.hessian / scales.gradient))
        return self.losses[output].compute_leaf_values(
            raw_predictions[output : output + 1, :],
            gradients._replace(output=0),
            grower,
            tree,
            sample,
        )

    def remove_offsets(self) -> Iterator[EncodingTarget]:
        for loss in self.losses:
            yield from loss.remove_offsets()


def _select_output(data: BinnedDataset, output: int) -> BinnedDataset:
    """Return `data` with one output's y and offsets. Several quantiles share a 1-D y."""
    y, offsets = data.raw.y, data.raw.offsets
    raw = replace(
        data.raw,
        y=y if y.ndim == 1 else y[output, :],
        offsets=None if offsets is None else offsets[output : output + 1, :],
    )
    # Share the cached property, which each output would otherwise compute and store again.
    vars(raw)["weights"] = data.raw.weights
    return replace(data, raw=raw)


def _compute_standardizing_scales(loss: Loss, intercept: HostArray) -> OutputScales:
    """Return the scales that make the loss and the RMS gradient 1 at `intercept`."""
    device, weights, n_rows = loss.backend.device, loss.weights, loss.y.shape[0]
    hessian_factor = 1 / loss.hessian_scale
    if loss.offsets is None and weights.shard.is_constant(loss.y):
        # A constant target's residuals are rounding error, which must not be amplified.
        return OutputScales(hessian_factor, hessian_factor, 0.0)
    stats = device.empty((2, n_rows), device.xp.float64)
    raw_predictions = initialize_raw_predictions(device, intercept, n_rows, loss.offsets)
    loss_input = loss.prepare_input(raw_predictions)
    loss.compute_gradients(loss_input, 0, weights, stats)
    mean_square = weights.mean(stats[1, :] * stats[1, :])
    mean_loss = abs(loss.compute_mean_losses(loss_input, weights).in_bag)
    return OutputScales(
        hessian_factor,
        1 / math.sqrt(mean_square) if mean_square > _MIN_DIVISOR else hessian_factor,
        1 / mean_loss if mean_loss > _MIN_DIVISOR else 0.0,
    )
