"""Cross-fitted target encoding of categorical columns.

A category's encoding is its weighted mean target minus the overall mean, shrunk towards 0. Every
quantity in a training row's encoding (both means, the shrinkage and the row count) comes from the
other folds, so none depends on that row's target, weight or offset. New rows use all folds.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray, to_host
from arrayboost.backends.common.fixed_point import quantize
from arrayboost.backends.interface import Backend
from arrayboost.data.folds.assignment import N_FOLDS
from arrayboost.data.weights import Weights

MAX_DIGIT_BASE = 16
"""Up to this many outputs each get an encoding. More share them by the digits of their index."""
_MIN_ROWS_FOR_SHARED_COUNT = 30
_FIXED_PRIOR, _MIN_PRIOR, _MAX_PRIOR = 10.0, 1.0, 100.0


class EncodingTarget(NamedTuple):
    """One output's target, with any offset removed."""

    values: Array
    weight_factors: Array | None = None
    """Multiply the sample weights, as exposure does for a rate. None means 1."""


class OutOfFoldEncodings(NamedTuple):
    """The features of the training rows: `encodings[feature, fold_codes[row]]`."""

    encodings: HostArray
    fold_codes: Array
    """For each row, fold * code count + code."""

    def get_feature(self, index: int) -> Array:
        device = ArrayDevice.from_array(self.fold_codes)
        with device.activate():
            return device.xp.take(device.to_device(self.encodings[index]), self.fold_codes)


def list_targets(y: Array, n_classes: int) -> Iterator[EncodingTarget]:
    """Yield the target of each output of a fit without offsets. Two classes are one output."""
    xp = ArrayDevice.from_array(y).xp
    if n_classes:
        for label in range(n_classes) if n_classes > 2 else [1]:
            yield EncodingTarget(xp.astype(y == label, xp.float64))
    else:
        for values in [y] if y.ndim == 1 else xp.unstack(y):
            yield EncodingTarget(xp.astype(values, xp.float64, copy=False))


def count_rows(backend: Backend, weights: Weights, fold_codes: Array, n_codes: int) -> HostArray:
    """Return the (fold, code) row counts, over all workers."""
    ones = backend.device.full((1, fold_codes.shape[0]), 1, backend.device.xp.int64)
    counts = to_host(backend.sum_by_key(fold_codes, ones, N_FOLDS * n_codes))
    return weights.shard.communicator.allreduce_sum(counts).reshape(N_FOLDS, n_codes)


class TargetEncoder:
    """Holds the quantized targets of the training rows, and encodes any number of columns."""

    def __init__(
        self,
        backend: Backend,
        targets: Iterable[EncodingTarget],
        n_outputs: int,
        weights: Weights,
        folds: Array,
    ) -> None:
        self.backend, self.weights = backend, weights
        sample_weights = self._quantize(weights.get_real_weights_or_ones())
        self._target_stats, self._sums_of_squares = [], []
        for values, weight_factors in _merge_outputs(targets, n_outputs):
            real_weights = weights.get_real_weights_or_ones()
            if weight_factors is not None:
                real_weights = real_weights * weight_factors
            # Centering avoids losing precision to a large mean. It cancels in the encodings.
            total = weights.sum_with_frequencies(real_weights)
            centered = values - weights.sum_with_frequencies(values * real_weights) / (total or 1)
            row_weights = sample_weights if weight_factors is None else self._quantize(real_weights)
            self._target_stats.append((row_weights, self._quantize(centered * real_weights)))
            squares = self._quantize(centered * centered * real_weights)
            self._sums_of_squares.append(self._sum_outside_folds(squares, folds, 1)[:, 0])

    def encode_column(
        self, fold_codes: Array, row_counts: HostArray, use_auto_preprocessing: bool
    ) -> tuple[HostArray, OutOfFoldEncodings]:
        """Return the (feature, code) encodings for new rows, and those for the training rows.

        With `use_auto_preprocessing`, the shrinkage is estimated, and the category's row count is
        an additional feature.
        """
        counts, n_codes = _leave_out_folds(row_counts), row_counts.shape[1]
        features: list[Any] = []
        summed_weights = None
        outputs = zip(self._target_stats, self._sums_of_squares, strict=True)
        for (row_weights, weighted_targets), squares in outputs:
            if row_weights is not summed_weights:
                summed_weights = row_weights
                weight_sums = self._sum_outside_folds(row_weights, fold_codes, n_codes)
            target_sums = self._sum_outside_folds(weighted_targets, fold_codes, n_codes)
            statistics = zip(counts, weight_sums, target_sums, squares, strict=True)
            features.append(
                [_compute_encodings(*fold, use_auto_preprocessing) for fold in statistics]
            )
        features = self._select_features(features)
        if use_auto_preprocessing:
            features.append(_compute_count_feature(counts))
        encodings = np.array(features, np.float64)
        out_of_fold = OutOfFoldEncodings(encodings[:, :-1].reshape(len(encodings), -1), fold_codes)
        return encodings[:, -1].copy(), out_of_fold

    def _select_features(self, encodings: list[Any]) -> list[Any]:
        """`encodings` is indexed by target, fold and code. The last fold is that of new rows."""
        return encodings

    def _quantize(self, values: Array) -> tuple[Array, float]:
        """Return fixed-point `values` times the frequency weights, and their scale."""
        max_magnitude = self.weights.shard.max(self.backend.device.xp.abs(values))
        scale = 2.0 ** min(self.weights.headroom_bits - math.frexp(max_magnitude)[1], 1000)
        return quantize(values, scale, self.weights.frequency_weights), scale

    def _sum_outside_folds(
        self, quantized: tuple[Array, float], fold_codes: Array, n_codes: int
    ) -> HostArray:
        integers, scale = quantized
        sums = to_host(self.backend.sum_by_key(fold_codes, integers[None, :], N_FOLDS * n_codes))
        sums = self.weights.shard.communicator.allreduce_sum(sums).reshape(N_FOLDS, n_codes)
        return _leave_out_folds(sums) / scale


class FoldTargetEncoder(TargetEncoder):
    """For one output whose target depends on other rows, as a censored time's residual does."""

    def __init__(
        self, backend: Backend, targets: Iterable[EncodingTarget], weights: Weights, folds: Array
    ) -> None:
        """`targets` has one that is computed without each fold, and then one from all rows."""
        super().__init__(backend, targets, N_FOLDS + 1, weights, folds)

    def _select_features(self, encodings: list[Any]) -> list[Any]:
        return [[by_fold[fold] for fold, by_fold in enumerate(encodings)]]


def _leave_out_folds(sums: HostArray) -> HostArray:
    """Convert (fold, code) sums to the sums outside each fold, followed by the totals."""
    totals = sums.sum(axis=0)
    return np.vstack([totals - sums, totals])


def _compute_count_feature(counts: HostArray) -> HostArray:
    """`counts` is from `_leave_out_folds`. The total is scaled to the size of the other folds.

    A large category has the same value in every fold, so that a threshold can isolate it. A small
    one cannot: its total would tell a row how often it was oversampled, and so its class.
    """
    total = counts[-1] * ((N_FOLDS - 1) / N_FOLDS)
    is_large = counts.min(axis=0) >= _MIN_ROWS_FOR_SHARED_COUNT
    return np.vstack([np.where(is_large, total, counts[:-1]), total])


def _compute_encodings(
    counts: HostArray,
    weights: HostArray,
    sums: HostArray,
    sum_of_squares: float,
    use_auto_preprocessing: bool,
) -> HostArray:
    """Return each code's shrunk deviation from the overall mean. The weights' scale cancels."""
    n_rows, total_weight = int(counts.sum()), math.fsum(weights)
    if not total_weight > 0:
        return np.zeros(len(counts))
    mean, row_weight = math.fsum(sums) / total_weight, total_weight / n_rows
    deviations, sizes = (sums - mean * weights) / row_weight, weights / row_weight
    prior = _FIXED_PRIOR
    if use_auto_preprocessing:
        prior = _estimate_prior(sizes, deviations, sum_of_squares / total_weight - mean * mean)
    return deviations / (sizes + prior)


def _estimate_prior(sizes: HostArray, deviations: HostArray, variance: float) -> float:
    """Return the ratio of within-category to between-category variance, by one-way ANOVA."""
    sizes, deviations = sizes[sizes > 0], deviations[sizes > 0]
    explained = math.fsum(deviations / sizes * deviations) - (len(sizes) - 1) * variance
    between = explained / max(math.fsum(sizes) - len(sizes), 1)
    if between <= 0 or between * _MAX_PRIOR <= variance - between:
        return _MAX_PRIOR
    return max((variance - between) / between, _MIN_PRIOR)


def _merge_outputs(targets: Iterable[EncodingTarget], n_outputs: int) -> Iterable[EncodingTarget]:
    """Return one target for each value of each digit of the output's index.

    Any class is then identified by one split per digit: two for up to 256 classes.
    """
    if n_outputs <= MAX_DIGIT_BASE:
        return targets
    n_digits = next(n for n in range(2, 64) if MAX_DIGIT_BASE**n >= n_outputs)
    base = next(base for base in range(2, 64) if base**n_digits >= n_outputs)
    sums: dict[tuple[int, int], tuple[Array, Array]] = {}
    for output, (values, weight_factors) in enumerate(targets):
        real_weights = 1.0 if weight_factors is None else weight_factors
        for digit in range(n_digits):
            key = digit, output // base**digit % base
            weighted_targets, total = sums.get(key, (0.0, 0.0))
            sums[key] = weighted_targets + values * real_weights, total + real_weights
    return (
        EncodingTarget(weighted_targets)
        if isinstance(total, float)
        else EncodingTarget(
            weighted_targets / ArrayDevice.from_array(total).xp.clip(total, min=1e-300), total
        )
        for weighted_targets, total in sums.values()
    )
