"""Finding candidate bin thresholds in a sample of rows.

A candidate lies between two adjacent distinct values of a column. A column with few distinct
values gets all such candidates. Any other gets at most `3 * N_QUANTILE_CANDIDATES`: some spaced
evenly over its distinct values, and those on both sides of each weighted quantile. The result
equals that of `common.sorting.find_candidate_thresholds`.

Columns are radix-sorted as int64 keys. That is several times as fast as a comparison sort, and
needs few passes for float32 values or small integers, whose low key bits are all 0.
"""

import numpy as np
from numba import uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.primitives import to_float, to_int, where
from arrayboost.backends.common.sorting import N_QUANTILE_CANDIDATES, CandidateThresholds
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.numba_internals import leading_zeros, trailing_zeros
from arrayboost.backends.cpu.simd.intrinsics import bitcast_to_float, bitcast_to_int
from arrayboost.backends.cpu.threading.pool import ThreadPool

_ROWS_PER_ITEM = 256
_MAX_DIGIT_BITS = 12
_NAN_KEY = 2**63 - 1


def find_candidate_thresholds(
    thread_pool: ThreadPool, sample: HostArray, quantized_weights: HostArray | None
) -> CandidateThresholds:
    """Return the candidates of each column of `sample`, a (row, column) array of floats."""
    n_rows, n_columns = sample.shape
    keys = np.empty((n_columns, n_rows), np.int64)
    candidates = allocate_candidates(n_columns, n_rows)
    thread_pool.parallel_for(_transpose_to_keys, -(-n_rows // _ROWS_PER_ITEM), sample, keys)
    weights = convert_weights(quantized_weights)
    scratch = allocate_sort_scratch(thread_pool, n_rows)
    thread_pool.parallel_for(_find_candidates, n_columns, keys, weights, *scratch, candidates)
    return candidates


def convert_weights(quantized_weights: HostArray | None) -> HostArray:
    """Return int64 weights, or an empty array if every row has weight 1."""
    return (
        np.empty(0, np.int64) if quantized_weights is None else quantized_weights.astype(np.int64)
    )


def allocate_candidates(n_columns: int, n_rows: int) -> CandidateThresholds:
    shape = n_columns, min(3 * N_QUANTILE_CANDIDATES, n_rows)
    totals, n_candidates = np.empty((2, n_columns), np.int64)
    return CandidateThresholds(
        np.empty(shape), np.empty(shape), np.empty(shape, np.int64), totals, n_candidates
    )


def allocate_sort_scratch(thread_pool: ThreadPool, n_rows: int) -> tuple[HostArray, HostArray]:
    """Return each thread's three column buffers and its digit counts."""
    shapes = (3, n_rows), (1 << _MAX_DIGIT_BITS,)
    buffers, digit_counts = (
        np.empty((thread_pool.n_threads, *shape), np.int64) for shape in shapes
    )
    return buffers, digit_counts


@jit_inline
def _transpose_to_keys(
    work_index: int, thread_index: int, sample: HostArray, keys: HostArray
) -> None:
    rows = slice(work_index * _ROWS_PER_ITEM, (work_index + 1) * _ROWS_PER_ITEM)
    for column in range(len(keys)):
        write_sort_keys(sample[rows, column], keys[column, rows])


@jit_inline
def write_sort_keys(values: HostArray, keys: HostArray) -> None:
    """Write int64 keys that are ordered like `values`, and keep the mantissa's trailing zeros."""
    for i in range(len(values)):
        value = to_float(values[i])
        magnitude_bits = bitcast_to_int(abs(value))
        keys[i] = where(value != value, _NAN_KEY, where(value < 0, -magnitude_bits, magnitude_bits))


@jit_inline
def _decode_key(key: int) -> float:
    return where(key < 0, -1.0, 1.0) * bitcast_to_float(abs(key))


@jit_inline
def _find_candidates(
    column: int,
    thread_index: int,
    all_keys: HostArray,
    weights: HostArray,
    scratch: HostArray,
    digit_counts: HostArray,
    candidates: CandidateThresholds,
) -> None:
    find_column_candidates(
        all_keys[column],
        weights,
        0,
        scratch[thread_index],
        digit_counts[thread_index],
        candidates,
        column,
    )


@jit_inline
def find_column_candidates(
    keys: HostArray,
    weights: HostArray,
    zero_weight: int,
    scratch: HostArray,
    digit_counts: HostArray,
    candidates: CandidateThresholds,
    column: int,
) -> None:
    """Sort one column's `keys`, which are overwritten, and fill row `column` of `candidates`.

    Empty `weights` mean 1 for each key. `zero_weight` is the weight of further zeros that have no
    key. If it is positive, the last key must be 0.
    """
    key_weights, is_weighted = scratch[0], len(weights) > 0
    # Drop missing values. Zeros are often most of a column, so they are merged into one key.
    n_present = n_zeros = 0
    for i in range(len(keys)):
        keys[uint64(n_present)] = key = keys[i]
        if is_weighted:
            key_weights[uint64(n_present)] = weights[i]
            zero_weight += weights[i] * to_int(key == 0)
        n_present += to_int((key != _NAN_KEY) & (key != 0))
        n_zeros += to_int(key == 0)
    zero_weight += 0 if is_weighted else n_zeros
    if n_zeros:
        keys[n_present], key_weights[n_present], n_present = 0, zero_weight, n_present + 1
    keys, key_weights = _radix_sort(
        keys[:n_present], key_weights, is_weighted, scratch[1], scratch[2], digit_counts
    )
    # Compact each run of equal keys, in place, to its key and the cumulative weight at its end.
    run = total = 0
    for i in range(n_present):
        key = keys[i]
        run += to_int(key != keys[uint64(run)])
        total += key_weights[i] if is_weighted else where(key == 0, zero_weight, 1)
        keys[uint64(run)], key_weights[uint64(run)] = key, total
    candidates.total_weight[column] = total
    candidates.n_candidates[column] = _write_candidates(
        keys, key_weights, run, total, candidates, column
    )


@jit_inline
def _write_candidates(
    keys: HostArray,
    cumulative_weights: HostArray,
    last_run: int,
    total: int,
    candidates: CandidateThresholds,
    column: int,
) -> int:
    """Write a column's candidates in ascending order, and return their count.

    Candidate k separates runs k and k + 1. This merges two ascending sequences: evenly spaced
    runs, and the candidates on both sides of each run that contains a weighted quantile.
    """
    count, previous, quantile_run, quantile, even_step = 0, -1, 0, 0, 0
    while previous < last_run - 1:
        current = previous + 1
        if last_run >= N_QUANTILE_CANDIDATES:
            while (
                even_step < N_QUANTILE_CANDIDATES
                and (last_run + 1) * even_step // N_QUANTILE_CANDIDATES <= previous
            ):
                even_step += 1
            while quantile < N_QUANTILE_CANDIDATES:
                while (
                    quantile_run < last_run
                    and cumulative_weights[uint64(quantile_run)]
                    <= total * quantile // N_QUANTILE_CANDIDATES
                ):
                    quantile_run += 1
                if quantile_run > previous:
                    break
                quantile += 1
            if even_step == quantile == N_QUANTILE_CANDIDATES:
                break
            near_quantile = (
                max(quantile_run - 1, current) if quantile < N_QUANTILE_CANDIDATES else last_run
            )
            current = min(
                near_quantile, (last_run + 1) * even_step // N_QUANTILE_CANDIDATES, last_run - 1
            )
        candidates.below[column, count] = _decode_key(keys[current])
        candidates.above[column, count] = _decode_key(keys[current + 1])
        candidates.weight_below[column, count] = cumulative_weights[current]
        count, previous = count + 1, current
    return count


@jit_inline
def _radix_sort(
    keys: HostArray,
    weights: HostArray,
    is_weighted: bool,
    key_buffer: HostArray,
    weight_buffer: HostArray,
    digit_counts: HostArray,
) -> tuple[HostArray, HostArray]:
    """Sort by key, least significant digit first. The result is in the inputs or in the buffers.

    Only the bits in which keys differ are sorted. A short column uses narrower digits, so that
    clearing the counts does not dominate.
    """
    min_key, max_key, set_bits = _NAN_KEY, -_NAN_KEY, 0
    for i in range(len(keys)):
        min_key = min(min_key, keys[i])
        max_key = max(max_key, keys[i])
        set_bits = set_bits | keys[i]
    if min_key >= max_key:
        return keys, weights
    first_bit, stop_bit = trailing_zeros(set_bits), 64 - leading_zeros(max_key - min_key)
    max_width = min(_MAX_DIGIT_BITS, 65 - leading_zeros(len(keys)))
    n_passes = (stop_bit - first_bit + max_width - 1) // max_width
    width = (stop_bit - first_bit + n_passes - 1) // n_passes
    key_buffer, mask = key_buffer[: len(keys)], uint64((1 << width) - 1)
    for shift in range(first_bit, stop_bit, width):
        for digit in range(1 << width):
            digit_counts[digit] = 0
        for i in range(len(keys)):
            digit_counts[uint64(keys[i] - min_key) >> uint64(shift) & mask] += 1
        start = 0
        for digit in range(1 << width):
            digit_counts[digit], start = start, start + digit_counts[digit]
        for i in range(len(keys)):
            key_digit = uint64(keys[i] - min_key) >> uint64(shift) & mask
            position = digit_counts[key_digit]
            key_buffer[uint64(position)], digit_counts[key_digit] = keys[i], position + 1
            if is_weighted:
                weight_buffer[uint64(position)] = weights[i]
        keys, key_buffer = key_buffer, keys
        weights, weight_buffer = weight_buffer, weights
    return keys, weights
