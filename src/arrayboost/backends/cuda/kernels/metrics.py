"""The terms of the built-in metrics, and their sums in fixed point.

The scale of a sum depends on the largest term. So one kernel stores the terms and finds their
maximum, and `sum_metric_terms` reads them again, which is cheaper than recomputing them in float64.
In both, the grid is (group of rows, term), and each term has its own grid-stride loop.
"""

from collections.abc import Callable

from cupyx import jit

from arrayboost.backends.common.fixed_point import quantize
from arrayboost.backends.common.metric_functions import (
    TermFunction,
    compute_auc_term,
    compute_precision_term,
    is_label_correct,
)
from arrayboost.backends.common.primitives import Value, power_of_two, to_float
from arrayboost.backends.common.quantization import select_sum_shift
from arrayboost.backends.cuda.kernels.arguments import MetricRows
from arrayboost.backends.cuda.kernels.dialect import (
    Float64Ptr,
    Int32Ptr,
    Int64Ptr,
    double_as_longlong,
    fabs,
    float64,
    int32,
    int64,
    is_null,
    longlong_as_double,
)
from arrayboost.backends.cuda.kernels.row_state import load_weight
from arrayboost.backends.cuda.kernels.threads import (
    WARPS_PER_BLOCK,
    accumulate_max,
    accumulate_sum,
    get_block_index,
    get_global_thread_count,
    get_global_thread_index,
    get_thread_index,
    reduce_block_sum,
    scan_block_sum,
    sum_warp_results,
)
from arrayboost.backends.cuda.launch_config import THREADS_PER_BLOCK

_MAGNITUDE_MASK = 2**63 - 1


def gather_raw_predictions(
    n_outputs: int,
    n_rows: int,
    n_source_rows: int,
    source_rows: Int32Ptr,
    source: Float64Ptr,
    out: Float64Ptr,
) -> None:
    """Copy `source[:, source_rows]` to the (output, row) array `out`."""
    index = get_global_thread_index()
    if index < n_outputs * n_rows:
        out[index] = source[index // n_rows * n_source_rows + source_rows[index % n_rows]]


def make_term_kernel(compute_term: TermFunction) -> Callable[..., None]:
    def compute_terms(rows: MetricRows, selects_true_class: int) -> None:
        """Compute `TrueClassTerms` if `selects_true_class`, and otherwise `ElementwiseTerms`."""
        warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
        max_bits = int64(0)
        for row in range(_get_first_row(rows), rows.n_rows, _get_row_stride(rows)):
            output = int64(rows.y[row]) if selects_true_class != 0 else _get_term_index(rows)
            prediction = rows.predictions[output * rows.n_rows + row]
            term = compute_term(_load_target(rows, output, row), prediction)
            max_bits = _store_term(rows, row, term, max_bits)
        accumulate_max(rows.sums, 2 * _get_term_index(rows), max_bits, warp_results)

    return compute_terms


def compute_accuracy_terms(rows: MetricRows) -> None:
    warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
    max_bits = int64(0)
    for row in range(_get_first_row(rows), rows.n_rows, _get_row_stride(rows)):
        max_bits = _store_term(rows, row, to_float(_is_row_correct(rows, row)), max_bits)
    accumulate_max(rows.sums, 0, max_bits, warp_results)


def _is_row_correct(rows: MetricRows, row: int) -> Value:
    """Of classes with equal probabilities, the first is predicted."""
    best_class = int64(0)
    best_probability = float64(-1.0)
    n_correct = int64(0)
    for output in range(rows.n_outputs):
        probability = rows.predictions[output * rows.n_rows + row]
        if rows.is_multiclass == 0:
            n_correct += int64(is_label_correct(_load_target(rows, output, row), probability))
        elif probability > best_probability:
            best_class = output
            best_probability = probability
    if rows.is_multiclass == 0:
        return n_correct == rows.n_outputs
    return best_class == int64(rows.y[row])


def compute_confusion_terms(rows: MetricRows) -> None:
    warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
    label = _get_term_index(rows) >> 1
    max_bits = int64(0)
    for row in range(_get_first_row(rows), rows.n_rows, _get_row_stride(rows)):
        term = to_float(_is_label_predicted(rows, label, row))
        if _get_term_index(rows) & 1 != 0:
            if rows.n_outputs == 1:
                term *= to_float(rows.y[row] == to_float(label))
            else:
                term *= _load_target(rows, label, row)
        max_bits = _store_term(rows, row, term, max_bits)
    accumulate_max(rows.sums, 2 * _get_term_index(rows), max_bits, warp_results)


def _is_label_predicted(rows: MetricRows, label: int, row: int) -> Value:
    """Of classes with equal probabilities, the first is predicted."""
    if rows.n_outputs == 1:
        return (rows.predictions[row] > 0.5) == (label == 1)
    probability = rows.predictions[label * rows.n_rows + row]
    if rows.is_multiclass == 0:
        return probability > 0.5
    for output in range(rows.n_outputs):
        other = rows.predictions[output * rows.n_rows + row]
        if other > probability or (other == probability and output < label):
            return False
    return True


def gather_sort_keys(
    rows: MetricRows,
    bounds: Int64Ptr,
    segment_rows: Int32Ptr,
    segment_weights: Int32Ptr,
    keys: Int64Ptr,
    values: Int32Ptr,
) -> None:
    """Write the input of the sort of a `RowSegments`."""
    output = _get_term_index(rows)
    first_index = bounds[output] + _get_first_row(rows)
    for index in range(first_index, bounds[output + 1], _get_row_stride(rows)):
        keys[index] = _flip_sign_bit(_load_key(rows, output, int64(segment_rows[index])))
        if not is_null(segment_weights):
            values[index] = segment_weights[index]


def _load_key(rows: MetricRows, output: int, row: int) -> Value:
    """Return a signed integer that is ordered like the prediction. -0.0 equals 0.0."""
    bits = double_as_longlong(rows.predictions[output * rows.n_rows + row])
    return -(bits & _MAGNITUDE_MASK) if bits < 0 else bits


def _flip_sign_bit(key: int) -> Value:
    """Convert between signed keys and those of the radix sort, which are unsigned."""
    return ~(key ^ _MAGNITUDE_MASK)


def sum_weight_chunks(size: int, chunk_size: int, weights: Int32Ptr, chunk_sums: Int64Ptr) -> None:
    """The first half of a prefix sum, with one thread block for each chunk."""
    warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
    start = get_block_index() * chunk_size
    total = int64(0)
    for index in range(
        start + get_thread_index(), min(start + chunk_size, size), THREADS_PER_BLOCK
    ):
        total += weights[index]
    total = reduce_block_sum(total, warp_results)
    if get_thread_index() == 0:
        chunk_sums[get_block_index()] = total


def scan_weight_chunks(
    size: int, chunk_size: int, weights: Int32Ptr, chunk_sums: Int64Ptr, prefix_sums: Int64Ptr
) -> None:
    """Write the inclusive prefix sums to `prefix_sums[1:]`."""
    warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
    start = get_block_index() * chunk_size
    total = int64(0)
    for chunk in range(int64(get_thread_index()), get_block_index(), THREADS_PER_BLOCK):
        total += chunk_sums[chunk]
    total = reduce_block_sum(total, warp_results)
    stop = min(start + chunk_size, size)
    for first_index in range(start, stop, THREADS_PER_BLOCK):
        index = first_index + get_thread_index()
        prefix_sum = scan_block_sum(int64(weights[index] if index < stop else 0), warp_results)
        if index < stop:
            prefix_sums[index + 1] = total + prefix_sum
        total += sum_warp_results(warp_results, WARPS_PER_BLOCK)


def compute_auc_terms(
    rows: MetricRows, bounds: Int64Ptr, sorted_keys: Int64Ptr, prefix_sums: Int64Ptr
) -> None:
    """Rank each negative row among its output's positive rows, by binary search.

    `prefix_sums` holds the weight before each of `sorted_keys`, or is null if weights are all ones.
    """
    warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
    output = _get_term_index(rows)
    max_bits = int64(0)
    start = bounds[output]
    stop = bounds[output + 1]
    positive_weight = to_float(max(_sum_weights(prefix_sums, start, stop), 1))
    for row in range(_get_first_row(rows), rows.n_rows, _get_row_stride(rows)):
        target = _load_target(rows, output, row)
        doubled_weight = int64(0)
        if target == 0.0:
            key = _load_key(rows, output, row)
            first_equal = _find_lower_bound(sorted_keys, start, stop, key)
            first_above = first_equal
            if first_equal < stop and _flip_sign_bit(sorted_keys[first_equal]) == key:
                first_above = _find_lower_bound(sorted_keys, first_equal, stop, key + 1)
            doubled_weight = _sum_weights(prefix_sums, first_equal, stop)
            doubled_weight += _sum_weights(prefix_sums, first_above, stop)
        term = compute_auc_term(target, doubled_weight, positive_weight)
        max_bits = _store_term(rows, row, term, max_bits)
    accumulate_max(rows.sums, 2 * output, max_bits, warp_results)


def compute_precision_terms(
    rows: MetricRows,
    positive_bounds: Int64Ptr,
    positive_keys: Int64Ptr,
    positive_prefix_sums: Int64Ptr,
    bounds: Int64Ptr,
    sorted_keys: Int64Ptr,
    prefix_sums: Int64Ptr,
) -> None:
    """Rank each positive row among its output's positive rows, and among all rows.

    Each triple of arguments is as in `compute_auc_terms`.
    """
    warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
    output = _get_term_index(rows)
    max_bits = int64(0)
    for row in range(_get_first_row(rows), rows.n_rows, _get_row_stride(rows)):
        target = _load_target(rows, output, row)
        term = float64(0.0)
        if target != 0.0:
            key = _load_key(rows, output, row)
            term = compute_precision_term(
                target,
                _sum_weights_from(
                    positive_bounds, positive_keys, positive_prefix_sums, output, key
                ),
                _sum_weights_from(bounds, sorted_keys, prefix_sums, output, key),
            )
        max_bits = _store_term(rows, row, term, max_bits)
    accumulate_max(rows.sums, 2 * output, max_bits, warp_results)


def _sum_weights_from(
    bounds: Int64Ptr, sorted_keys: Int64Ptr, prefix_sums: Int64Ptr, output: int, key: int
) -> Value:
    """Return the weight of `output`'s keys that are at least `key`."""
    stop = bounds[output + 1]
    return _sum_weights(
        prefix_sums, _find_lower_bound(sorted_keys, bounds[output], stop, key), stop
    )


def _find_lower_bound(sorted_keys: Int64Ptr, start: int, stop: int, key: int) -> Value:
    while start < stop:
        middle = (start + stop) >> 1
        if _flip_sign_bit(sorted_keys[middle]) < key:
            start = middle + 1
        else:
            stop = middle
    return start


def _sum_weights(prefix_sums: Int64Ptr, start: int, stop: int) -> Value:
    return stop - start if is_null(prefix_sums) else prefix_sums[stop] - prefix_sums[start]


def sum_metric_terms(rows: MetricRows, frequency_weights: Int32Ptr, headroom_bits: int) -> None:
    """Sum each term as `Weights.sum_with_frequencies` does."""
    warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
    term_index = _get_term_index(rows)
    total = int64(0)
    max_magnitude = longlong_as_double(int64(rows.sums[2 * term_index]))
    scale = power_of_two(select_sum_shift(max_magnitude, headroom_bits))
    for row in range(_get_first_row(rows), rows.n_rows, _get_row_stride(rows)):
        term = rows.terms[term_index * rows.n_rows + row]
        total += quantize(term, scale, load_weight(frequency_weights, row))
    accumulate_sum(rows.sums, 2 * term_index + 1, total, warp_results)


def _get_term_index(rows: MetricRows) -> Value:
    return int64(int32(get_block_index()) % int32(rows.n_terms))


def _get_first_row(rows: MetricRows) -> Value:
    return get_block_index() // rows.n_terms * THREADS_PER_BLOCK + get_thread_index()


def _get_row_stride(rows: MetricRows) -> Value:
    return get_global_thread_count() // rows.n_terms


def _load_target(rows: MetricRows, output: int, row: int) -> Value:
    if rows.is_multiclass != 0:
        return to_float(rows.y[row] == to_float(output))
    return rows.y[output * rows.n_rows + row]


def _store_term(rows: MetricRows, row: int, term: float, max_bits: int) -> Value:
    """Return `max_bits`, updated with the bits of the weighted term's magnitude."""
    weighted_term = term if is_null(rows.real_weights) else term * rows.real_weights[row]
    rows.terms[_get_term_index(rows) * rows.n_rows + row] = weighted_term
    return max(max_bits, double_as_longlong(fabs(weighted_term)))
