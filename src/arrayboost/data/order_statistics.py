"""Weighted quantiles and ranks over the rows of all workers."""

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray, to_host
from arrayboost.backends.common.fixed_point import compute_lower_rank, compute_upper_rank
from arrayboost.backends.common.primitives import to_int
from arrayboost.backends.interface import Backend
from arrayboost.data.shard import RowShard

_SIGN_BIT = -(2**63)
_HISTOGRAM_BITS, _MIN_DIGIT_BITS = 15, 4
"""A pass of `radix_select` sums about 2**15 counters, however many groups there are."""


def compute_quantiles(
    backend: Backend,
    shard: RowShard,
    values: Array,
    groups: Array,
    quantized_weights: Array,
    n_groups: int,
    quantile: float,
    scratch: Array = None,
) -> HostArray:
    """Return each group's lower and upper weighted quantile, as a (2, group) array.

    This is `Backend.compute_quantiles` over all workers. They exchange histograms, not rows.
    """
    if shard.is_single_process:
        return backend.compute_quantiles(
            values, groups, quantized_weights, n_groups, quantile, scratch
        )
    device, xp, weights = backend.device, backend.device.xp, to_int(quantized_weights)
    groups = xp.zeros_like(weights) if groups is None else to_int(groups)
    # Unsigned keys with the order of the floats. Adding zero converts -0.0 to 0.0.
    bits = (values + 0.0).view(xp.int64)
    keys = bits ^ ((bits >> 63) | _SIGN_BIT)
    totals = sum_weights_by_key(backend, shard, groups, weights, n_groups)
    lower_ranks = np.minimum(compute_lower_rank(totals, quantile), totals)
    upper_ranks = np.minimum(compute_upper_rank(totals, quantile), totals)
    lower_keys, excess = radix_select(backend, shard, keys, 64, groups, weights, lower_ranks)
    upper_keys, has_higher_key = lower_keys, upper_ranks - lower_ranks > excess
    if has_higher_key.any():
        (rows,) = xp.nonzero(device.to_device(has_higher_key)[groups])
        higher_keys, _ = radix_select(
            backend, shard, keys[rows], 64, groups[rows], weights[rows], upper_ranks
        )
        upper_keys = np.where(has_higher_key, higher_keys, lower_keys)
    selected = np.stack([lower_keys, upper_keys])
    quantiles = (selected ^ ((~selected >> 63) | _SIGN_BIT)).view(np.float64)
    return np.where(totals > 0, quantiles, 0.0)


def sum_weights_by_key(
    backend: Backend, shard: RowShard, keys: Array, quantized_weights: Array, n_keys: int
) -> HostArray:
    """Return the total weight of each key in range(n_keys), over all workers."""
    local_sums = to_host(backend.sum_by_key(keys, quantized_weights[None, :], n_keys))[0]
    return shard.communicator.allreduce_sum(local_sums)


def radix_select(
    backend: Backend,
    shard: RowShard,
    keys: Array,
    n_bits: int,
    groups: Array,
    quantized_weights: Array,
    ranks: HostArray,
) -> tuple[HostArray, HostArray]:
    """Return each group's smallest key whose cumulative weight reaches its rank, and the excess.

    `keys` are compared as unsigned integers of `n_bits` bits. Each pass fixes one digit of the
    result, the most significant first, and discards the rows that have another digit.
    """
    device, n_groups, weights = backend.device, len(ranks), quantized_weights
    selected_keys, group_indices = np.zeros(n_groups, np.int64), np.arange(n_groups)
    while n_bits:
        width = min(n_bits, max(_HISTOGRAM_BITS - (n_groups - 1).bit_length(), _MIN_DIGIT_BITS))
        n_bits -= width
        buckets = (groups << width) | ((keys >> n_bits) & ((1 << width) - 1))
        histograms = sum_weights_by_key(backend, shard, buckets, weights, n_groups << width)
        histograms = histograms.reshape(n_groups, -1)
        prefix_sums = np.cumulative_sum(histograms, axis=1, include_initial=True)
        digits = np.count_nonzero(prefix_sums[:, 1:-1] < ranks[:, None], axis=1)
        selected_keys = (selected_keys << width) | digits
        ranks = ranks - prefix_sums[group_indices, digits]
        selected_buckets = device.to_device((group_indices << width) | digits)
        (rows,) = device.xp.nonzero(buckets == selected_buckets[groups])
        keys, groups, weights = keys[rows], groups[rows], weights[rows]
    return selected_keys, histograms[group_indices, digits] - ranks


class SortedValues:
    """All workers' values in sorted order, and the run of ties that each local value is in."""

    def __init__(self, shard: RowShard, values: Array) -> None:
        device, all_values = ArrayDevice.from_array(values), shard.allgather_rows(values)
        self.shard, self.xp, xp = shard, device.xp, device.xp
        self.order = xp.argsort(all_values, stable=False)
        sorted_values = xp.take(all_values, self.order)
        is_new = sorted_values[1:] != sorted_values[:-1]
        is_bound = xp.concat([is_first := device.full(1, True, xp.bool), is_new, is_first])
        (self.run_bounds,) = xp.nonzero(is_bound)
        if device.is_host and shard.is_single_process:
            # A scatter, which the Array API lacks, is several times as fast as a binary search.
            self.runs = np.empty(len(values), np.int64)
            self.runs[self.order] = np.cumulative_sum(is_new, include_initial=True)
        else:
            self.runs = xp.searchsorted(xp.take(sorted_values, self.run_bounds[:-1]), values)

    def sum_weights_before_runs(self, quantized_weights: Array) -> Array:
        """Return the total weight before each run, followed by the total of all."""
        xp = self.xp
        sorted_weights = xp.take(self.shard.allgather_rows(quantized_weights), self.order)
        prefix_sums = xp.cumulative_sum(sorted_weights, dtype=xp.int64, include_initial=True)
        return xp.take(prefix_sums, self.run_bounds)

    def sum_weights_at_or_above(self, quantized_weights: Array) -> Array:
        """Return, for each local value, the total weight of the values that are not smaller."""
        sums = self.sum_weights_before_runs(quantized_weights)
        return sums[-1] - self.xp.take(sums, self.runs)


def compute_doubled_ranks(
    shard: RowShard, values: Array, quantized_weights: Array
) -> tuple[Array, int]:
    """Return twice the weighted mid-rank of each local value, and the total weight.

    The mid-rank is the weight of all smaller values plus half that of the equal ones.
    """
    sorted_values = SortedValues(shard, values)
    sums = sorted_values.sum_weights_before_runs(quantized_weights)
    return sorted_values.xp.take(sums[:-1] + sums[1:], sorted_values.runs), int(sums[-1])
