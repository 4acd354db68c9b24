"""The passes over rows of linear leaves. `common.linear_terms` defines the layouts.

To gather and to sum, a thread has one slot of one row, so a row's loads and atomics
coalesce. Thread blocks are spread over `n_copies` of the result, to reduce contention.
"""

from cupyx import jit

from arrayboost.backends.common.fixed_point import quantize
from arrayboost.backends.common.linear_terms import (
    CENTER,
    GRADIENT_MOMENT,
    LOWER,
    MAX_INLIER,
    MIN_INLIER,
    N_COEFFICIENTS,
    N_MOMENTS,
    N_SLOTS,
    PRESENT_MOMENT,
    SLOPE,
    UPPER,
    compute_term,
    is_present,
    replace_outlier,
    standardize_value,
)
from arrayboost.backends.cuda.kernels.arguments import FlatTrees, LinearTerms, PathRows
from arrayboost.backends.cuda.kernels.dialect import (
    AtomicInt64Ptr,
    Float64Ptr,
    Int64Ptr,
    UInt8Ptr,
    double_as_longlong,
    float64,
    int64,
    longlong_as_double,
    uint64,
)
from arrayboost.backends.cuda.kernels.float_bits import (
    INFINITY_BITS_64,
    MAGNITUDE_MASK_64,
    to_sort_key,
)
from arrayboost.backends.cuda.kernels.prediction import find_leaf
from arrayboost.backends.cuda.kernels.threads import (
    get_block_index,
    get_global_thread_index,
    get_thread_index,
)
from arrayboost.backends.cuda.launch_config import THREADS_PER_BLOCK

_NAN_BITS = 0xFFF << 51


def gather_path_values(
    n_rows: int,
    n_features: int,
    n_nodes: int,
    n_copies: int,
    feature_values: Float64Ptr,
    path_features: Int64Ptr,
    inlier_ranges: Float64Ptr,
    rows: PathRows,
    max_keys: AtomicInt64Ptr,
) -> None:
    """The zeroed `max_keys` is (copy, 2, node, slot), for the negated values and then the values.

    A key is a `to_sort_key` minus that of -infinity.
    """
    index = get_global_thread_index()
    row = index // N_SLOTS
    if row >= n_rows:
        return
    slot = index % N_SLOTS
    position = slot + rows.leaves[row] * N_SLOTS
    value = float64(1.0)
    if slot > 0:
        value = feature_values[row * n_features + path_features[position]]
        bounds = inlier_ranges + position
        missing = longlong_as_double(int64(_NAN_BITS))
        value = replace_outlier(value, bounds[0], bounds[n_nodes * N_SLOTS], missing)
    rows.values[index] = value
    if rows.frequency_weights[row] > 0 and is_present(value):
        key = to_sort_key(double_as_longlong(value), MAGNITUDE_MASK_64)
        keys = max_keys + get_block_index() % n_copies * 2 * n_nodes * N_SLOTS
        jit.atomic_max(keys, position, uint64(INFINITY_BITS_64) - uint64(key))
        jit.atomic_max(keys, n_nodes * N_SLOTS + position, uint64(INFINITY_BITS_64) + uint64(key))


def sum_leaf_moments(
    n_rows: int,
    n_nodes: int,
    n_copies: int,
    hessian_scale: float,
    gradient_scale: float,
    rows: PathRows,
    gradient_stats: Float64Ptr,
    standardization: Float64Ptr,
    sums: AtomicInt64Ptr,
) -> None:
    """Add to the zeroed `sums`, which is (copy, node, moment, slot)."""
    row = get_global_thread_index() // N_SLOTS
    if row >= n_rows:
        return
    frequency = rows.frequency_weights[row]
    if frequency == 0:
        return
    slot = get_thread_index() % N_SLOTS
    values = rows.values + row * N_SLOTS
    centers = standardization + rows.leaves[row] * N_SLOTS
    factors = centers + n_nodes * N_SLOTS
    node_index = get_block_index() % n_copies * n_nodes + rows.leaves[row]
    column = sums + (node_index * N_MOMENTS * N_SLOTS + slot)
    hessian = gradient_stats[row] * hessian_scale
    if is_present(values[slot]):
        jit.atomic_add(column, PRESENT_MOMENT * N_SLOTS, uint64(quantize(hessian, 1.0, frequency)))
    z = standardize_value(values[slot], centers[slot], factors[slot])
    if z == 0:
        return
    gradient = gradient_stats[n_rows + row] * gradient_scale
    jit.atomic_add(column, GRADIENT_MOMENT * N_SLOTS, uint64(quantize(gradient, z, frequency)))
    for other in range(slot + 1):
        weighted = hessian * standardize_value(values[other], centers[other], factors[other])
        jit.atomic_add(column, other * N_SLOTS, uint64(quantize(weighted, z, frequency)))


def add_path_terms(
    n_rows: int, rows: PathRows, table: Float64Ptr, raw_predictions: Float64Ptr
) -> None:
    """`table` is (node, coefficient, slot). The term of slot 0 equals its slope."""
    row = get_global_thread_index()
    if row >= n_rows:
        return
    leaf_table = table + int64(rows.leaves[row]) * N_COEFFICIENTS * N_SLOTS
    total = leaf_table[SLOPE * N_SLOTS]
    for slot in range(1, N_SLOTS):
        total += compute_term(
            rows.values[row * N_SLOTS + slot],
            leaf_table[LOWER * N_SLOTS + slot],
            leaf_table[CENTER * N_SLOTS + slot],
            leaf_table[UPPER * N_SLOTS + slot],
            leaf_table[SLOPE * N_SLOTS + slot],
            leaf_table[MIN_INLIER * N_SLOTS + slot],
            leaf_table[MAX_INLIER * N_SLOTS + slot],
        )
    raw_predictions[row] += total


def add_linear_trees(
    n_rows: int,
    n_features: int,
    n_outputs: int,
    outputs_per_tree: int,
    n_nodes: int,
    first_tree: int,
    stop_tree: int,
    by_feature: int,
    trees: FlatTrees,
    terms: LinearTerms,
    X_binned: UInt8Ptr,
    feature_values: Float64Ptr,
    out: Float64Ptr,
) -> None:
    """The grid is (group of rows, output). A thread adds its row's trees in order."""
    output = get_block_index() % n_outputs
    row = get_block_index() // n_outputs * THREADS_PER_BLOCK + get_thread_index()
    if row >= n_rows:
        return
    k = output % outputs_per_tree
    for tree in range(
        first_tree + output // outputs_per_tree, stop_tree, n_outputs // outputs_per_tree
    ):
        root = trees.offsets[tree]
        leaf = root + find_leaf(trees.nodes, trees.bitsets, root, X_binned + row, n_rows)
        total = trees.values[k * n_nodes + leaf]
        for index in range(terms.starts[leaf], terms.starts[leaf + 1]):
            feature = terms.features[index]
            table = terms.coefficients + (k * terms.starts[n_nodes] + index) * N_COEFFICIENTS
            value = feature_values[row * n_features + feature]
            term = compute_term(
                value,
                table[LOWER],
                table[CENTER],
                table[UPPER],
                table[SLOPE],
                table[MIN_INLIER],
                table[MAX_INLIER],
            )
            total += term
            if by_feature != 0:
                out[(output * n_features + feature) * n_rows + row] += term
        if by_feature == 0:
            out[output * n_rows + row] += total
