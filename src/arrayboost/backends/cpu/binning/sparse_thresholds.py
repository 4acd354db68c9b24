"""Selecting the bin thresholds of a sparse matrix, in time proportional to its stored entries."""

from typing import NamedTuple

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.primitives import to_int
from arrayboost.backends.common.sorting import CandidateThresholds
from arrayboost.backends.cpu.binning.sparse import CscEntries
from arrayboost.backends.cpu.binning.threshold_selection import select_column_thresholds
from arrayboost.backends.cpu.binning.thresholds import (
    allocate_candidates,
    allocate_sort_scratch,
    convert_weights,
    find_column_candidates,
    write_sort_keys,
)
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.threading.pool import ThreadPool

_COLUMNS_PER_ITEM = 16


class ThresholdIntervals(NamedTuple):
    """The adjacent distinct values `below` and `above` each threshold.

    Column j has `counts[j]` thresholds, from index `starts[j]`.
    """

    starts: HostArray
    counts: HostArray
    below: HostArray
    above: HostArray


def find_sparse_thresholds(
    thread_pool: ThreadPool,
    columns: CscEntries,
    n_rows: int,
    quantized_weights: HostArray | None,
    spacing: tuple[int, float],
) -> ThresholdIntervals:
    """Return the thresholds that the equivalent dense matrix would get.

    `spacing` is (max_bins, tail_refinement). With weights, `columns` must have row indices.
    """
    lengths = np.diff(columns.starts)
    starts = np.cumulative_sum(np.minimum(lengths, spacing[0] - 1), include_initial=True)
    intervals = ThresholdIntervals(
        starts, np.empty(len(lengths), np.int64), *np.empty((2, starts[-1]))
    )
    max_length, n_threads = int(lengths.max()) + 1, thread_pool.n_threads
    weights = convert_weights(quantized_weights)
    totals = n_rows, n_rows if quantized_weights is None else int(weights.sum())
    buffers = (
        np.empty((n_threads, 2, max_length), np.int64),
        np.zeros((n_threads, max_length), bool),
    )
    scratch = (
        *allocate_sort_scratch(thread_pool, max_length),
        *buffers,
        allocate_candidates(n_threads, max_length),
    )
    n_items = -(-len(lengths) // _COLUMNS_PER_ITEM)
    thread_pool.parallel_for(
        _find_column_thresholds, n_items, columns, weights, totals, spacing, *scratch, intervals
    )
    is_used = np.arange(starts[-1]) < np.repeat(starts[:-1] + intervals.counts, np.diff(starts))
    starts = np.cumulative_sum(intervals.counts, include_initial=True)
    return ThresholdIntervals(
        starts, intervals.counts, intervals.below[is_used], intervals.above[is_used]
    )


@jit_inline
def _find_column_thresholds(
    work_index: int,
    thread_index: int,
    columns: CscEntries,
    quantized_weights: HostArray,
    totals: tuple[int, int],
    spacing: tuple[int, float],
    sort_buffers: HostArray,
    digit_counts: HostArray,
    buffers: HostArray,
    selection_masks: HostArray,
    candidates: CandidateThresholds,
    intervals: ThresholdIntervals,
) -> None:
    """Find and select the candidates of a few columns. The scratch arrays are indexed by thread."""
    first = work_index * _COLUMNS_PER_ITEM
    n_rows, total_weight = totals
    is_selected = selection_masks[thread_index]
    for column in range(first, min(first + _COLUMNS_PER_ITEM, len(intervals.counts))):
        start, length = columns.starts[column], columns.starts[column + 1] - columns.starts[column]
        keys, weights = buffers[thread_index, 0], buffers[thread_index, 1]
        write_sort_keys(columns.values[start : start + length], keys)
        # One extra zero key represents all the rows that have no entry.
        keys[length], weights[length], n_keys = 0, 0, length + to_int(length < n_rows)
        zero_weight = total_weight if len(quantized_weights) else n_rows - n_keys
        for i in range(length if len(quantized_weights) else 0):
            weights[i] = quantized_weights[columns.rows[start + i]]
            zero_weight -= weights[i]
        keys, weights = keys[:n_keys], weights[: n_keys if len(quantized_weights) else 0]
        find_column_candidates(
            keys,
            weights,
            zero_weight,
            sort_buffers[thread_index],
            digit_counts[thread_index],
            candidates,
            thread_index,
        )
        weight_below = candidates.weight_below[
            thread_index, : candidates.n_candidates[thread_index]
        ]
        total, position = candidates.total_weight[thread_index], intervals.starts[column]
        select_column_thresholds(
            weight_below, total, spacing[0], spacing[1], buffers[thread_index], is_selected
        )
        for candidate in range(len(weight_below)):
            if is_selected[candidate]:
                intervals.below[position] = candidates.below[thread_index, candidate]
                intervals.above[position] = candidates.above[thread_index, candidate]
                is_selected[candidate], position = False, position + 1
        intervals.counts[column] = position - intervals.starts[column]
