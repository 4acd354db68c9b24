"""The losses for right-censored times. `y` is (2, row): the event indicator, then the time.

Under both, a larger raw prediction means an earlier event.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray, to_host
from arrayboost.backends.common import loss_functions, portable_math
from arrayboost.backends.common.loss_functions import LOG_TIME_SHIFT, LossParams
from arrayboost.backends.common.primitives import to_int
from arrayboost.backends.common.risk_sets import RiskRows
from arrayboost.backends.host import scan_risk_sets
from arrayboost.backends.interface import Backend
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.encoding.target_encoding import EncodingTarget
from arrayboost.data.folds.assignment import N_FOLDS
from arrayboost.data.order_statistics import sum_weights_by_key
from arrayboost.data.shard import RowShard
from arrayboost.data.weights import Weights
from arrayboost.model.ensemble import initialize_raw_predictions
from arrayboost.model.survival import compute_min_time
from arrayboost.objectives.base import Gradients, Loss, MeanLosses
from arrayboost.objectives.elementwise import ElementwiseLoss

MAX_EVENT_TIMES = 2048
"""More distinct event times than this are merged with their neighbors, and count as ties."""
MAX_OFFSET_RANGE = 40.0
"""The fixed-point risks of `common.risk_sets` span about 1.5 times this range of log risks."""
MIN_AFT_SCALE, MAX_AFT_SCALE = 1e-9, 1e9
_N_LOG_TIME_BINS, _MAX_NEWTON_STEPS, _NEWTON_TOLERANCE = 1024, 50, 1e-6
_MAX_INVERSE_SCALE = 20.0
"""In standard deviations of the log times. It binds if all events have the last time."""


def select_event_times(device: ArrayDevice, shard: RowShard, event_times: Array) -> HostArray:
    """Return all workers' distinct `event_times` in order, thinned to `MAX_EVENT_TIMES`.

    The selection depends only on their ranks, not on units, weights or copies of rows.
    """
    distinct = to_host(device.xp.sort(device.xp.unique_values(event_times), stable=False))
    if not shard.is_single_process:
        distinct = np.unique(np.concatenate(shard.communicator.allgather(distinct)))
    if len(distinct) <= MAX_EVENT_TIMES:
        return distinct
    return distinct[np.arange(MAX_EVENT_TIMES) * len(distinct) // MAX_EVENT_TIMES]


class SurvivalLoss(Loss):
    min_hessian = 1e-3

    def with_data(self, data: BinnedDataset) -> Self:
        """Every fold of every trial asks for the training rows, which are slow to bind."""
        return self if data.raw is self._raw else super().with_data(data)

    def _bind_data(self, data: BinnedDataset) -> None:
        super()._bind_data(data)
        self._raw = data.raw

    @abstractmethod
    def list_fold_targets(self, data: BinnedDataset, folds: Array) -> Iterator[EncodingTarget]:
        """Yield the target for the target encoding of each fold's rows, and then of new rows.

        The loss must be bound to `data`. A target reflects the censoring, and does not depend on
        the rows of its fold.
        """


class _RiskSets(NamedTuple):
    sums: HostArray
    """(time code, stat), over all workers."""
    cumulative_hazards: HostArray
    mean_loss: float


@dataclass
class CoxInput:
    rows: RiskRows
    all_rows: _RiskSets | None = field(default=None, init=False)
    """Computed on first use, since the loss and the next gradients both need it."""


class CoxLoss(SurvivalLoss):
    """Cox's negative log partial likelihood, with Breslow's rule for ties.

    The raw prediction is the log hazard ratio. The reported loss is per event, minus that of a
    constant risk, so that it does not grow with the number of rows. A sample's risk sets hold only
    its own rows, so a fold's test rows do not affect its training.
    """

    def fit_intercept_only(self) -> HostArray:
        """A constant does not affect the loss. This one centers the raw predictions."""
        return np.array([0.0 if self.offsets is None else -self.weights.mean(self.offsets[0, :])])

    def prepare_input(self, raw_predictions: Array) -> CoxInput:
        log_risks = raw_predictions[0, :] - self.weights.shard.max(raw_predictions)
        risks = self.backend.exp(log_risks)
        return CoxInput(RiskRows(self._time_codes, log_risks, risks, self._relative_weights))

    def compute_gradients(
        self, loss_input: CoxInput, output: int, sample: Weights, out: Array
    ) -> Gradients:
        hazards = self._get_risk_sets(loss_input, sample).cumulative_hazards
        self.backend.compute_cox_gradients(loss_input.rows, sample.frequency_weights, hazards, out)
        return Gradients(out, output)

    def compute_mean_losses(self, loss_input: CoxInput, sample: Weights) -> MeanLosses:
        in_bag = self._get_risk_sets(loss_input, sample)
        if not sample.is_sample:
            return MeanLosses(in_bag.mean_loss, 0.0)
        out_of_bag_sums = self._get_risk_sets(loss_input, self.weights).sums - in_bag.sums
        return MeanLosses(in_bag.mean_loss, self._scan_sums(out_of_bag_sums).mean_loss)

    def list_fold_targets(self, data: BinnedDataset, folds: Array) -> Iterator[EncodingTarget]:
        """The targets are Newton's working responses, whose sums are log-rank statistics."""
        device, xp, n_rows = self.backend.device, self.backend.device.xp, self.y.shape[1]
        initial = initialize_raw_predictions(device, np.zeros(1), n_rows, self.offsets)
        loss_input, stats = self.prepare_input(initial), device.empty((2, n_rows), xp.float64)
        for fold in range(N_FOLDS + 1):
            is_outside = xp.astype(folds != fold, xp.int32)
            sample = self.weights.replace_frequencies(self.weights.frequency_weights * is_outside)
            self.compute_gradients(loss_input, 0, sample, stats)
            hessians = xp.clip(stats[0, :], min=1e-30)
            yield EncodingTarget(-stats[1, :] / hessians, hessians)

    def _bind_data(self, data: BinnedDataset) -> None:
        super()._bind_data(data)
        device, xp, shard = self.backend.device, self.backend.device.xp, data.shard
        if self.offsets is not None:
            _check_offset_range(*shard.compute_min_max(self.offsets))
        has_event, times = self.y[0, :] > 0, self.y[1, :]
        event_times = select_event_times(device, shard, times[has_event])
        if not len(event_times):
            raise ValueError(
                "The validation rows have no event, so Cox's loss is not defined on them. Pass "
                "rows with events as X_val or in eval_set, or raise validation_fraction."
            )
        time_bins = xp.searchsorted(device.to_device(event_times), times, side="right")
        self._time_codes = xp.astype(2 * to_int(time_bins) + to_int(has_event), xp.int32)
        self._n_time_bins = len(event_times) + 1
        real_weights = self.weights.get_real_weights_or_ones()
        self._relative_weights = real_weights * (1 / shard.max(real_weights))
        self._scale = 2.0**self.weights.headroom_bits

    def _get_risk_sets(self, loss_input: CoxInput, sample: Weights) -> _RiskSets:
        if not sample.is_sample and loss_input.all_rows is not None:
            return loss_input.all_rows
        local_sums = self.backend.sum_risk_stats(
            loss_input.rows, sample.frequency_weights, self._scale, 2 * self._n_time_bins
        )
        risk_sets = self._scan_sums(sample.shard.communicator.allreduce_sum(local_sums))
        if not sample.is_sample:
            loss_input.all_rows = risk_sets
        return risk_sets

    def _scan_sums(self, sums: HostArray) -> _RiskSets:
        cumulative_hazards = np.empty(self._n_time_bins)
        mean_loss = scan_risk_sets(sums, self._scale, cumulative_hazards)
        return _RiskSets(sums, cumulative_hazards, mean_loss)


def _check_offset_range(min_offset: float, max_offset: float) -> None:
    if max_offset - min_offset > MAX_OFFSET_RANGE:
        raise ValueError(
            f"With loss='cox', offsets are log hazard ratios and may span {MAX_OFFSET_RANGE:g} at "
            f"most, but they range from {min_offset:g} to {max_offset:g}."
        )


class AftLoss(SurvivalLoss, ElementwiseLoss):
    """The accelerated failure time model: log time = -raw prediction + scale * logistic noise.

    The reported loss is the negative log likelihood of the standardized log times.
    """

    functions = loss_functions.AFT

    def __init__(self, backend: Backend, data: BinnedDataset, scale: float | None = None) -> None:
        """The baseline is that of the best constant model, and so is a `scale` of None."""
        xp, times = backend.device.xp, data.raw.y[1, :]
        min_positive, _ = data.shard.compute_min_max(xp.where(times > 0, times, math.inf))
        self.min_time = compute_min_time(np.array([min_positive]))
        super().__init__(backend, data)
        self.location, constant_scale = self.fit_residuals(
            self.offsets, self.weights.quantized_weights
        )
        self.has_auto_scale = scale is None
        self._set_scale(scale or constant_scale)

    def with_scale(self, scale: float) -> Self:
        other = copy(self)
        other._set_scale(scale)
        return other

    def fit_intercept_only(self) -> HostArray:
        return np.array([-self.location])

    def fit_residuals(
        self, raw_predictions: Array | None, quantized_weights: Array
    ) -> tuple[float, float]:
        """Return the location and the scale of the residuals, from a histogram of them."""
        xp, shard = self.backend.device.xp, self.weights.shard
        residuals = self._compute_residuals(raw_predictions)
        minimum, maximum = shard.compute_min_max(residuals)
        if maximum - minimum < 1e-9:
            return minimum, 1.0
        width = (maximum - minimum) / (_N_LOG_TIME_BINS - 1)
        keys = 2 * to_int(xp.round((residuals - minimum) * (1 / width))) + to_int(self.y > 0)
        weights = to_int(quantized_weights)
        counts = sum_weights_by_key(self.backend, shard, keys, weights, 2 * _N_LOG_TIME_BINS)
        (keys,) = np.nonzero(counts)
        location, scale = _fit_logistic(keys // 2, keys % 2, counts[keys] / counts.sum())
        # Few digits suffice, and are easier to read in `chosen_`.
        scale = float(f"{scale * width:.3g}")
        return minimum + location * width, min(max(scale, MIN_AFT_SCALE), MAX_AFT_SCALE)

    def list_fold_targets(self, data: BinnedDataset, folds: Array) -> Iterator[EncodingTarget]:
        """Those of Cox's loss, which unlike this one has no parameter that all rows determine."""
        y = self.backend.device.xp.stack([data.raw.y[0, :], self._compute_residuals(self.offsets)])
        data = replace(data, raw=replace(data.raw, y=y, offsets=None))
        return CoxLoss(self.backend, data).list_fold_targets(data, folds)

    def _bind_data(self, data: BinnedDataset) -> None:
        super()._bind_data(data)
        xp = self.backend.device.xp
        shifted = portable_math.log(xp.clip(self.y[1, :], min=self.min_time)) + LOG_TIME_SHIFT
        self.y = xp.where(self.y[0, :] > 0, shifted, -shifted)

    def _set_scale(self, scale: float) -> None:
        self.scale, self.params = scale, LossParams(1 / scale)
        self.hessian_scale = 1 / (scale * scale)

    def _compute_residuals(self, raw_predictions: Array | None) -> Array:
        log_times = self.backend.device.xp.abs(self.y) - LOG_TIME_SHIFT
        return log_times if raw_predictions is None else log_times + raw_predictions[0, :]


def _fit_logistic(values: HostArray, events: HostArray, weights: HostArray) -> tuple[float, float]:
    """Return the maximum likelihood location and scale of censored `values`. `weights` sum to 1.

    The log likelihood is concave in the intercept and the slope of the standardized values.
    """

    def compute_mean(terms: HostArray) -> float:
        return float(np.sum(terms * weights))

    center = compute_mean(values)
    deviation = math.sqrt(compute_mean((values - center) ** 2)) or 1.0
    x, event_fraction = (values - center) / deviation, compute_mean(events)
    intercept, slope = 0.0, 1.0
    for _ in range(_MAX_NEWTON_STEPS):
        probabilities = 1 / (1 + portable_math.exp(-intercept - slope * x))
        scores = events - (1 + events) * probabilities
        curvatures = (1 + events) * probabilities * (1 - probabilities) + 1e-12
        g0, g1 = compute_mean(scores), compute_mean(scores * x) + event_fraction / slope
        h00, h01 = compute_mean(curvatures), compute_mean(curvatures * x)
        h11 = compute_mean(curvatures * x * x) + event_fraction / (slope * slope)
        determinant = h00 * h11 - h01 * h01
        step0, step1 = (h11 * g0 - h01 * g1) / determinant, (h00 * g1 - h01 * g0) / determinant
        length = abs(step0) + 2 * abs(step1) / slope
        intercept, slope = intercept + step0 / max(length, 1), slope + step1 / max(length, 1)
        if length < _NEWTON_TOLERANCE or slope > _MAX_INVERSE_SCALE:
            break
    return center - intercept / slope * deviation, deviation / slope
