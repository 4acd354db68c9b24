"""The basis functions of the additive model, and their values on binned rows.

The values are integers held in float64. Products with other integers are then exact while they stay
below 2**53, so a matrix product has the same result in any order of summation, on any device.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from arrayboost.arrays import Array, HostArray, to_host
from arrayboost.backends.host import densify_bins
from arrayboost.backends.interface import Backend
from arrayboost.backends.records import SparseBins
from arrayboost.data.dataset import BinnedDataset

BASIS_BITS = 10
"""No value exceeds 2**BASIS_BITS in magnitude."""
BASIS_UNIT = 256
"""The integer that represents 1, which is the standard deviation of a feature's linear term."""
MAX_TOTAL_FREQUENCY = 50_000
"""With more rows, trees have little variance to remove."""
_MAX_FUNCTIONS, _MAX_GRAM_PRODUCTS, _MAX_SOLVE_PRODUCTS = 400, 6e8, 1e8
_MAX_KNOTS, _KNOT_SCALE, _RANK_SCALE = 6, 0.25, 0.5
"""The ridge penalty restrains a function more if its scale is smaller."""
_MAX_STEPS = 48
_TAIL_FRACTION = 0.005
"""Values are clipped at this quantile and its complement."""


class Term(NamedTuple):
    """One feature's part of the model. A *step* is a set of bins that share a value."""

    feature: int
    bin_to_step: HostArray
    """For a numerical feature it is sorted, apart from bin 0 if no training value is missing."""
    step_weights: HostArray
    """The positive quantized weight of each step's training rows."""
    functions: HostArray
    """(function, step), centered on the training rows."""


class _FeatureSteps(NamedTuple):
    bin_to_step: HostArray
    weights: HostArray
    scores: HostArray | None
    """(2, step): the standardized value and rank, with NaN if missing. None for categories."""


def create_terms(backend: Backend, data: BinnedDataset, n_outputs: int) -> list[Term]:
    """Use as many knots as the cost allows. Return no terms if even none are too costly."""
    total, mapper = data.raw.weights.total_frequency, data.bin_mapper
    max_functions = min(
        _MAX_FUNCTIONS,
        (_MAX_GRAM_PRODUCTS / (total * n_outputs)) ** (1 / 2),
        (_MAX_SOLVE_PRODUCTS / n_outputs) ** (1 / 3),
    )
    # A secondary categorical feature stands beside a target encoding, which is used instead.
    is_secondary = mapper.feature_to_encoder >= mapper.n_columns
    features = np.flatnonzero(~(mapper.is_categorical & is_secondary)).tolist()
    if total > MAX_TOTAL_FREQUENCY or len(features) > max_functions:
        return []
    steps = {
        feature: _find_steps(backend, data, feature, bins)
        for feature, bins in zip(features, _iterate_bins(backend, data, features), strict=True)
    }
    for n_knots in range(_MAX_KNOTS, -1, -1):
        terms = [
            Term(feature, each.bin_to_step, each.weights, _compute_functions(each, n_knots))
            for feature, each in steps.items()
            if len(each.weights) > 1
        ]
        if sum(len(term.functions) for term in terms) <= max_functions:
            return terms
    return []


def compute_design(backend: Backend, data: BinnedDataset, terms: list[Term]) -> Array:
    """Return the (function, row) values. The first function is the constant of the intercept."""
    device, xp = backend.device, backend.device.xp
    parts = [device.full((1, data.n_rows), BASIS_UNIT, xp.float64)]
    all_bins = _iterate_bins(backend, data, [term.feature for term in terms])
    for term, bins in zip(terms, all_bins, strict=True):
        table = device.to_device(np.ascontiguousarray(term.functions[:, term.bin_to_step]))
        parts.append(xp.take(table, bins, axis=1))
    return xp.concat(parts)


def _iterate_bins(backend: Backend, data: BinnedDataset, features: list[int]) -> Iterator[Array]:
    X_binned, xp = data.X_binned, backend.device.xp
    if isinstance(X_binned, SparseBins):
        X_binned = densify_bins(backend, X_binned, np.array(features, np.int64))
        features = [*range(len(features))]
    return (xp.astype(X_binned[feature, :], xp.int64) for feature in features)


def _find_steps(backend: Backend, data: BinnedDataset, feature: int, bins: Array) -> _FeatureSteps:
    xp, n_bins = backend.device.xp, int(data.feature_info.n_bins[feature])
    row_weights = xp.astype(data.raw.weights.quantized_weights, xp.int64)[None, :]
    local_weights = to_host(backend.sum_by_key(bins, row_weights, n_bins))
    weights = data.shard.communicator.allreduce_sum(local_weights)[0].astype(np.float64)
    is_used = weights > 0
    if data.bin_mapper.is_categorical[feature]:
        steps = np.cumsum(is_used) - 1
        steps[~is_used] = steps[0 if is_used[0] else weights.argmax()]
        return _FeatureSteps(steps, weights[is_used], None)
    if np.count_nonzero(is_used[1:]) < 2:
        return _FeatureSteps(np.minimum(np.arange(n_bins), 1), weights[is_used], None)
    bin_scores = _compute_bin_scores(data.bin_mapper.bin_thresholds[feature], weights[1:])
    levels = np.floor(np.minimum((bin_scores[0] + bin_scores[1]) / 2 * _MAX_STEPS, _MAX_STEPS - 1))
    steps = np.maximum(np.searchsorted(np.unique(levels[is_used[1:]]), levels, "right") - 1, 0)
    step_weights = np.bincount(steps, weights[1:])
    means = [np.bincount(steps, weights[1:] * each) / step_weights for each in bin_scores]
    scores = np.array([_standardize(each, step_weights) for each in means])
    if not is_used[0]:
        return _FeatureSteps(np.append(0, steps), step_weights, scores)
    scores = np.pad(scores, ((0, 0), (1, 0)), constant_values=np.nan)
    return _FeatureSteps(np.append(0, steps + 1), np.append(weights[0], step_weights), scores)


def _compute_bin_scores(thresholds: HostArray, weights: HostArray) -> HostArray:
    """Return the (2, bin) value and rank, each scaled to run from 0 to 1. Bin 0 is omitted."""
    cumulative = np.cumsum(weights)
    ranks = (cumulative - weights / 2) / cumulative[-1]
    values = np.array([0.0, 1.0])
    if len(thresholds) > 1:
        # Thresholds may be near the largest float. The outer bins are as wide as their neighbors.
        edges = np.pad(np.nan_to_num(thresholds / 8), 1, "reflect", reflect_type="odd")
        values = edges[:-1] + edges[1:]
    tails = cumulative[-1] * np.array([_TAIL_FRACTION, 1 - _TAIL_FRACTION])
    low, high = values[np.searchsorted(cumulative, tails)]
    if low == high:
        return np.array([ranks, ranks])
    return np.array([(np.clip(values, low, high) - low) / (high - low), ranks])


def _compute_functions(steps: _FeatureSteps, n_knots: int) -> HostArray:
    """Return indicators of categories, or else the value, a linear spline of the rank, and an
    indicator of missing values. The rank keeps the resolution that skew takes from the value.
    """
    weights, scores = steps.weights, steps.scores
    if scores is None:
        functions = list(np.eye(len(weights)))
    else:
        is_known = ~np.isnan(scores[0])
        values, ranks = np.where(is_known, scores, 0.0)
        cumulative = np.cumsum(weights[is_known])
        quantiles = (np.arange(n_knots) + 0.5) / max(n_knots, 1) * cumulative[-1]
        indices = np.unique(np.searchsorted(cumulative, quantiles))
        knots = ranks[is_known][indices[(indices > 0) & (indices < len(cumulative) - 1)]]
        functions = [values, *(_KNOT_SCALE * np.abs(ranks - knot) for knot in knots)]
        if len(knots):
            functions.append(_RANK_SCALE * ranks)
        if not is_known.all():
            functions.append(1.0 - is_known)
    centered = np.array([each - _compute_mean(each, weights) for each in functions])
    return np.clip(np.rint(centered * BASIS_UNIT), -(2**BASIS_BITS), 2**BASIS_BITS)


def _standardize(values: HostArray, weights: HostArray) -> HostArray:
    centered = values - _compute_mean(values, weights)
    return centered / (math.sqrt(_compute_mean(centered * centered, weights)) or 1)


def _compute_mean(values: HostArray, weights: HostArray) -> float:
    return math.fsum(values * weights) / math.fsum(weights)
