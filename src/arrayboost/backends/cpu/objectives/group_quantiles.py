"""Weighted quantiles of groups of values, such as the residuals in each leaf.

A parallel counting sort makes each group contiguous, and quickselect then finds its quantile in
linear expected time. Weights are integers, so a rank is an exact cumulative weight. A quantile has
a lower and an upper value, which differ if it falls exactly between two values.
"""

import math

import numpy as np
from numba import uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.fixed_point import compute_lower_rank, compute_upper_rank
from arrayboost.backends.common.hashing import hash_random
from arrayboost.backends.common.primitives import to_int
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.threading.chunks import CHUNK_ROWS
from arrayboost.backends.cpu.threading.pool import ThreadPool

_COUNTER_PADDING = 8
"""Elements between the counters of two threads, to avoid false sharing."""
_N_PIVOT_CANDIDATES, _MIN_VALUES_TO_SAMPLE = 15, 256


def compute_quantiles(
    thread_pool: ThreadPool,
    values: HostArray,
    groups: HostArray,
    weights: HostArray,
    n_groups: int,
    quantile: float,
    scratch: HostArray | None,
) -> HostArray:
    """Return the (2, group) lower and upper quantiles. `scratch`, like `values`, is overwritten."""
    bounds, out = np.zeros(n_groups + 1, np.int64), np.zeros((2, n_groups))
    grouped = np.empty_like(values) if scratch is None else scratch, np.empty_like(weights)
    if n_groups == 1:
        grouped[0][:], grouped[1][:], bounds[1] = values, weights, len(values)
    else:
        n_parts = max(1, min(thread_pool.n_threads, len(values) // max(CHUNK_ROWS, n_groups)))
        counts = np.zeros((n_parts, n_groups + _COUNTER_PADDING), np.int64)
        thread_pool.parallel_for(_count_groups, n_parts, groups, counts)
        cursors = (counts.T.cumsum().reshape(-1, n_parts) - counts.T).T.copy()
        bounds[:] = cursors[0, : n_groups + 1]
        thread_pool.parallel_for(
            _scatter_groups, n_parts, values, groups, weights, cursors, *grouped
        )
    thread_pool.parallel_for(_select_quantile, n_groups, *grouped, bounds, quantile, out)
    return out


@jit_inline
def _get_part_slice(part: int, n_parts: int, n_rows: int) -> slice:
    return slice(n_rows * part // n_parts, n_rows * (part + 1) // n_parts)


@jit_inline
def _count_groups(
    part: int, thread_index: int, all_groups: HostArray, all_counts: HostArray
) -> None:
    groups = all_groups[_get_part_slice(part, len(all_counts), len(all_groups))]
    counts = all_counts[part]
    for i in range(len(groups)):
        counts[uint64(groups[i])] += 1


@jit_inline
def _scatter_groups(
    part: int,
    thread_index: int,
    all_values: HostArray,
    all_groups: HostArray,
    all_weights: HostArray,
    all_cursors: HostArray,
    out_values: HostArray,
    out_weights: HostArray,
) -> None:
    rows, cursors = _get_part_slice(part, len(all_cursors), len(all_groups)), all_cursors[part]
    values, groups, weights = all_values[rows], all_groups[rows], all_weights[rows]
    for i in range(len(groups)):
        group, value, weight = uint64(groups[i]), values[i], weights[i]
        position = uint64(cursors[group])
        out_values[position], out_weights[position] = value, weight
        cursors[group] = position + uint64(1)


@jit_inline
def _select_quantile(
    group: int,
    thread_index: int,
    all_values: HostArray,
    all_weights: HostArray,
    bounds: HostArray,
    quantile: float,
    out: HostArray,
) -> None:
    """Write one group's quantile to `out[:, group]`, and overwrite its values and weights.

    Each step sums the weights below the pivot, and compacts the side that contains the lower rank.
    Neither pass branches on the data.
    """
    rows = slice(bounds[group], bounds[group + 1])
    values, weights, total = all_values[rows], all_weights[rows], 0
    for i in range(len(weights)):
        total += weights[i]
    if total == 0:
        return
    lower_rank = min(compute_lower_rank(total, quantile), total)
    upper_rank = min(compute_upper_rank(total, quantile), total)
    min_discarded_above = math.inf
    while True:
        pivot = _select_pivot(lower_rank / total, values, hash_random(group, len(values)))
        weight_below = weight_through = 0
        for i in range(len(values)):
            weight_below += weights[i] * to_int(values[i] < pivot)
            weight_through += weights[i] * to_int(values[i] <= pivot)
        if weight_below < lower_rank <= weight_through:
            break
        if lower_rank <= weight_below:
            # The upper value can be discarded here only if the lower is the largest one kept.
            if upper_rank > weight_below:
                min_discarded_above = min(
                    min_discarded_above, _find_min_at_least(pivot, values, weights)
                )
            total, n_kept = weight_below, _compact_side(values, weights, pivot, -1.0)
        else:
            lower_rank = lower_rank - weight_through
            upper_rank = upper_rank - weight_through
            total = total - weight_through
            n_kept = _compact_side(values, weights, pivot, 1.0)
        values, weights = values[:n_kept], weights[:n_kept]
    upper_value = pivot
    if upper_rank > weight_through:
        n_kept = _compact_side(values, weights, pivot, 1.0)
        upper_value = min(min_discarded_above, _find_min_at_least(pivot, values[:n_kept], weights))
    # Adding 0.0 converts -0.0 to 0.0, so the result does not depend on the pivots.
    out[0, group], out[1, group] = pivot + 0.0, upper_value + 0.0


@jit_inline
def _select_pivot(fraction: float, values: HostArray, random_bits: int) -> float:
    """Return a value near the quantile `fraction`, estimated from a sample.

    It is biased toward the median, so that the quantile is usually on the smaller side.
    """
    if len(values) < _MIN_VALUES_TO_SAMPLE:
        return values[random_bits % len(values)]
    step = len(values) // _N_PIVOT_CANDIDATES
    candidates = values[random_bits % step :: step][:_N_PIVOT_CANDIDATES]
    target_rank = to_int(fraction * _N_PIVOT_CANDIDATES + (1.0 if fraction < 0.5 else -1.0))
    for pivot in candidates:
        n_below = n_through = 0
        for other in candidates:
            n_below, n_through = n_below + to_int(other < pivot), n_through + to_int(other <= pivot)
        if n_below <= target_rank < n_through:
            return pivot
    return candidates[0]


@jit_inline
def _compact_side(values: HostArray, weights: HostArray, pivot: float, sign: float) -> int:
    """Move the values above `pivot` (below, if `sign` is -1) to the front. Return their count."""
    n_kept = uint64(0)
    for i in range(len(values)):
        value = values[i]
        values[n_kept], weights[n_kept] = value, weights[i]
        n_kept += uint64(value * sign > pivot * sign)
    return to_int(n_kept)


@jit_inline
def _find_min_at_least(pivot: float, values: HostArray, weights: HostArray) -> float:
    """Return the smallest value that is at least `pivot` and has a nonzero weight."""
    minimum = math.inf
    for i in range(len(values)):
        if weights[i] and pivot <= values[i] < minimum:
            minimum = values[i]
    return minimum
