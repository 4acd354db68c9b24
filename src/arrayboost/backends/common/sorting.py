"""Grouped sums and order statistics by sorting, because the Array API has no scatter-add.

`ArrayApiBackend` specifies the public functions. They are also fast enough on a GPU.
"""

from typing import NamedTuple

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray, to_host
from arrayboost.backends.common import fixed_point, hashing

N_QUANTILE_CANDIDATES = 1024
_MAX_DRAWS_PER_BATCH = 1 << 22


class CandidateThresholds(NamedTuple):
    """For each column, pairs of adjacent distinct values that a bin threshold could separate.

    `below`, `above` and `weight_below` are (n_columns, max_candidates), sorted within each column
    and possibly with duplicates. The first two stay on the device, because few are selected.
    """

    below: Array
    above: Array
    weight_below: HostArray
    total_weight: HostArray
    """(n_columns,) the weight of the non-missing values."""
    n_candidates: HostArray
    """(n_columns,) the number of valid candidates."""


def sum_by_key(device: ArrayDevice, keys: Array, values: Array, n_keys: int) -> Array:
    """Sum (n_stats, n_rows) integers by key. Overflow in the prefix sums cancels out."""
    xp = device.xp
    order = xp.argsort(keys)
    prefix_sums = xp.cumulative_sum(xp.take(values, order, axis=1), axis=1, include_initial=True)
    bounds = xp.take(prefix_sums, xp.searchsorted(keys[order], device.arange(n_keys + 1)), axis=1)
    return bounds[:, 1:] - bounds[:, :-1]


def argsort_by_keys(device: ArrayDevice, major: Array, minor: Array) -> Array:
    order = device.xp.argsort(minor, stable=True)
    return order[device.xp.argsort(major[order], stable=True)]


def compute_quantiles(
    device: ArrayDevice,
    values: Array,
    groups: Array,
    quantized_weights: Array,
    n_groups: int,
    quantile: float,
) -> HostArray:
    xp = device.xp
    order = argsort_by_keys(device, groups, values)
    prefix_sums = xp.cumulative_sum(quantized_weights[order], dtype=xp.int64, include_initial=True)
    indices = xp.astype(device.arange(n_groups + 1), groups.dtype)
    bounds = prefix_sums[xp.searchsorted(groups[order], indices)]
    totals = bounds[1:] - bounds[:-1]

    def get_value_at_rank(rank: Array) -> Array:
        index = xp.searchsorted(prefix_sums, bounds[:-1] + xp.minimum(rank, totals)) - 1
        return xp.where(totals > 0, values[order[xp.where(index < 0, 0, index)]], 0.0)

    ranks = (
        fixed_point.compute_lower_rank(totals, quantile),
        fixed_point.compute_upper_rank(totals, quantile),
    )
    # Adding zero turns -0.0, which sorts either side of 0.0, into 0.0.
    return to_host(xp.stack([get_value_at_rank(rank) for rank in ranks]) + 0.0)


def compute_weighted_medians(
    device: ArrayDevice, predictions: Array, estimator_weights: Array, half_weight: int
) -> Array:
    xp = device.xp
    by_row = xp.reshape(xp.reshape(predictions.T, (-1,)), predictions.shape[::-1])
    order = xp.argsort(by_row, axis=1, stable=False)
    prefix_sums = xp.cumulative_sum(estimator_weights[order], axis=1)
    median_ranks = xp.count_nonzero(prefix_sums < half_weight, axis=1)
    rows = device.arange(by_row.shape[0])
    return by_row[rows, order[rows, median_ranks]]


def count_bootstrap_draws(device: ArrayDevice, bounds: Array, seed: int, n_draws: int) -> Array:
    xp, counts = device.xp, 0
    for first in range(0, n_draws, _MAX_DRAWS_PER_BATCH):
        indices = device.arange(min(_MAX_DRAWS_PER_BATCH, n_draws - first)) + first
        n_below = xp.searchsorted(xp.sort(hashing.hash_random(seed, indices), stable=False), bounds)
        counts = xp.astype(n_below[1:] - n_below[:-1], xp.int32) + counts
    return counts


def compute_feature_ranks(
    device: ArrayDevice, seed: int, prime: int, positions: Array, n_features: int
) -> Array:
    """Return the (n_nodes, n_features) rank of each feature in each node's permutation."""
    xp, positions = device.xp, positions[:, None]
    strides = hashing.get_permutation_stride(seed, positions, prime) * (
        device.arange(prime)[None, :] + 1
    )
    order = (hashing.get_permutation_start(seed, positions, prime) + strides) % prime
    ranks = xp.cumulative_sum(xp.astype(order < n_features, xp.int64), axis=1) - 1
    return xp.take_along_axis(
        ranks, xp.argsort(order, axis=1, stable=False)[:, :n_features], axis=1
    )


def find_candidate_thresholds(
    device: ArrayDevice, sample: Array, quantized_weights: Array | None
) -> CandidateThresholds:
    xp = device.xp
    n_rows, n_columns = sample.shape
    columns, quantized_weights = _sort_columns(device, sample, quantized_weights)
    flat = xp.reshape(columns, (-1,))
    # A run is a maximal sequence of equal values. Runs are indexed across all columns.
    last_is_end = device.full((n_columns, 1), True, xp.bool)
    is_end = xp.concat([columns[:, 1:] != columns[:, :-1], last_is_end], axis=1)
    (run_ends,) = xp.nonzero(xp.reshape(is_end, (-1,)))
    starts = device.arange(n_columns)[:, None] * n_rows
    stops = starts + (n_rows - xp.count_nonzero(xp.isnan(columns), axis=1)[:, None])
    first_run = xp.searchsorted(run_ends, starts)
    n_runs = xp.searchsorted(run_ends, stops) - first_run

    grid = device.arange(min(N_QUANTILE_CANDIDATES, n_rows))[None, :]
    grid_size = grid.shape[1]
    if quantized_weights is None:
        positions = starts + (stops - starts) * grid // grid_size
    else:
        prefix_sums = xp.cumulative_sum(
            xp.reshape(quantized_weights, (-1,)), dtype=xp.int64, include_initial=True
        )
        quantiles = (
            prefix_sums[starts] + (prefix_sums[stops] - prefix_sums[starts]) * grid // grid_size
        )
        positions = xp.searchsorted(prefix_sums, quantiles, side="right") - 1
    quantile_runs = xp.searchsorted(run_ends, positions) - first_run
    runs = xp.concat([quantile_runs - 1, quantile_runs, n_runs * grid // grid_size], axis=1)
    runs = xp.where(runs > n_runs - 2, n_runs - 2, runs)
    ends = run_ends[first_run + xp.sort(xp.where(runs < 0, 0, runs), axis=1, stable=False)]

    def get_weight_before(stop: Array) -> Array:
        return (
            stop - starts if quantized_weights is None else prefix_sums[stop] - prefix_sums[starts]
        )

    next_starts = xp.where(n_runs > 1, ends + 1, ends)
    counts = xp.astype(n_runs[:, 0] > 1, xp.int64) * ends.shape[1]
    parts = get_weight_before(ends + 1), get_weight_before(stops)[:, 0], counts
    host_parts = (np.require(to_host(part), requirements=["C", "W"]) for part in parts)
    return CandidateThresholds(flat[ends], flat[next_starts], *host_parts)


def _sort_columns(
    device: ArrayDevice, sample: Array, quantized_weights: Array | None
) -> tuple[Array, Array | None]:
    """Return the sorted (n_columns, n_rows) sample, with NaN last, and the matching weights."""
    xp = device.xp
    # Flattening the transpose makes each column contiguous.
    columns = xp.reshape(xp.reshape(sample.T, (-1,)), sample.shape[::-1])
    if quantized_weights is None:
        return xp.sort(columns, axis=1, stable=False), None
    order = xp.argsort(columns, axis=1, stable=False)
    return xp.take_along_axis(columns, order, axis=1), quantized_weights[order]
