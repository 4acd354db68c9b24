"""A row sample, sorted within each column and reduced to its runs of equal values.

CuPy sorts along an axis by comparisons, but radix-sorts a one-dimensional array. All columns are
therefore sorted at once, as int64 *entries*. From its most significant bits, an entry has a column
index, a 32-bit key, and a row index of `shape.row_bits` bits. A float32's key is its sort key plus
2**31. A float64's key is its rank among the values of all columns, from a preceding sort.
"""

from cupyx import jit

from arrayboost.backends.common.hashing import sample_stratified_row
from arrayboost.backends.common.node_format import LOW_32_BITS
from arrayboost.backends.common.primitives import Value
from arrayboost.backends.cuda.kernel_params import SampleShape
from arrayboost.backends.cuda.kernels.dialect import Int32Ptr, Int64Ptr, int64
from arrayboost.backends.cuda.kernels.float_bits import (
    INFINITY_BITS_32,
    INFINITY_BITS_64,
    MAGNITUDE_MASK_32,
    MAGNITUDE_MASK_64,
    to_sort_key,
)
from arrayboost.backends.cuda.kernels.threads import (
    WARPS_PER_BLOCK,
    get_block_index,
    get_global_thread_index,
    get_thread_index,
    scan_block_sum,
    sum_warp_results,
)
from arrayboost.backends.cuda.launch_config import BINNING_FEATURES_PER_THREAD, THREADS_PER_BLOCK

_KEY_OFFSET = 1 << 31
_NAN_KEY = MAGNITUDE_MASK_64
_ENTRIES_PER_THREAD = 8


def sample_stratified_rows(n_rows: int, size: int, seed: int, row_indices: Int64Ptr) -> None:
    index = get_global_thread_index()
    if index < size:
        row_indices[index] = sample_stratified_row(index, n_rows, size, seed)


def gather_sample_float32(
    shape: SampleShape, X_bits: Int32Ptr, row_indices: Int64Ptr, entries: Int64Ptr
) -> None:
    """Write the unsorted (column, row) `entries`."""
    _gather_sample(shape, X_bits, row_indices, entries, MAGNITUDE_MASK_32, INFINITY_BITS_32)


def gather_sample_float64(
    shape: SampleShape, X_bits: Int64Ptr, row_indices: Int64Ptr, keys: Int64Ptr
) -> None:
    """Write the (column, row) sort `keys`."""
    _gather_sample(shape, X_bits, row_indices, keys, MAGNITUDE_MASK_64, INFINITY_BITS_64)


def _gather_sample(
    shape: SampleShape,
    X_bits: Value,
    row_indices: Int64Ptr,
    out: Int64Ptr,
    magnitude_mask: int,
    infinity_bits: int,
) -> None:
    """A thread reads a few adjacent columns of a row, and the lanes of a warp write adjacently."""
    n_groups = (shape.n_columns + BINNING_FEATURES_PER_THREAD - 1) // BINNING_FEATURES_PER_THREAD
    first = get_block_index() % n_groups * BINNING_FEATURES_PER_THREAD
    row = get_block_index() // n_groups * THREADS_PER_BLOCK + get_thread_index()
    if row >= shape.n_rows:
        return
    input_row = row_indices[row] if shape.has_row_indices != 0 else row
    for column in range(first, min(first + BINNING_FEATURES_PER_THREAD, shape.n_columns)):
        bits = X_bits[
            input_row * shape.row_stride + (shape.first_column + column) * shape.column_stride
        ]
        is_nan = (bits & magnitude_mask) > infinity_bits
        key = int64(magnitude_mask if is_nan else to_sort_key(bits, magnitude_mask))
        if shape.is_float32 != 0:
            key = _pack_entry(shape, column, key + _KEY_OFFSET, row)
        out[column * shape.n_rows + row] = key


def pack_ranked_entries(shape: SampleShape, order: Int64Ptr) -> None:
    """Replace `order`, the argsort of the flattened float64 keys, by unsorted entries."""
    rank = get_global_thread_index()
    if rank < shape.n_columns * shape.n_rows:
        index = order[rank]
        order[rank] = _pack_entry(shape, index // shape.n_rows, rank, index % shape.n_rows)


def _pack_entry(shape: SampleShape, column: int, key: int, row: int) -> Value:
    return (((column << 32) | key) << shape.row_bits) | row


def find_runs(
    shape: SampleShape,
    entries: Int64Ptr,
    keys: Int64Ptr,
    quantized_weights: Int32Ptr,
    run_keys: Int64Ptr,
    run_weights: Int64Ptr,
    run_counts: Int64Ptr,
) -> None:
    """Write the sort key and the cumulative weight of each distinct value other than NaN.

    A thread block scans one column of the sorted `entries`. `keys`, which only float64 input has,
    `run_keys` and `run_weights` are (column, row).
    """
    warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
    start = get_block_index() * shape.n_rows
    n_runs = int64(0)
    total_weight = int64(0)
    for tile in range(0, shape.n_rows, THREADS_PER_BLOCK * _ENTRIES_PER_THREAD):
        first = tile + get_thread_index() * _ENTRIES_PER_THREAD
        stop = min(first + _ENTRIES_PER_THREAD, shape.n_rows)
        n_ends = int64(0)
        weight = int64(0)
        key = _load_key(shape, entries + start, keys + start, first)
        for index in range(first, stop):
            next_key = _load_key(shape, entries + start, keys + start, index + 1)
            n_ends += int64(key != next_key)
            weight += _load_weight(shape, entries[start + index], quantized_weights)
            key = next_key
        run = n_runs + scan_block_sum(n_ends, warp_results) - n_ends
        n_runs += sum_warp_results(warp_results, WARPS_PER_BLOCK)
        weight = total_weight + scan_block_sum(weight, warp_results) - weight
        total_weight += sum_warp_results(warp_results, WARPS_PER_BLOCK)
        key = _load_key(shape, entries + start, keys + start, first)
        for index in range(first, stop):
            next_key = _load_key(shape, entries + start, keys + start, index + 1)
            weight += _load_weight(shape, entries[start + index], quantized_weights)
            if key != next_key:
                run_keys[start + run] = key
                run_weights[start + run] = weight
                run += 1
            key = next_key
    if get_thread_index() == 0:
        run_counts[get_block_index()] = n_runs


def _load_key(shape: SampleShape, entries: Int64Ptr, keys: Int64Ptr, index: int) -> Value:
    """NaN sorts last and also follows the last entry, so its own run never ends."""
    if index >= shape.n_rows:
        return int64(_NAN_KEY)
    if shape.is_float32 == 0:
        return keys[_get_row(shape, entries[index])]
    key = ((entries[index] >> shape.row_bits) & LOW_32_BITS) - _KEY_OFFSET
    return int64(_NAN_KEY) if key == MAGNITUDE_MASK_32 else key


def _load_weight(shape: SampleShape, entry: int, quantized_weights: Int32Ptr) -> Value:
    return int64(quantized_weights[_get_row(shape, entry)] if shape.has_weights != 0 else 1)


def _get_row(shape: SampleShape, entry: int) -> Value:
    return entry & ((int64(1) << shape.row_bits) - 1)
