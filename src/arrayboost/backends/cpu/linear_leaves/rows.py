"""The passes over rows of linear leaves. A row's path values are one SIMD vector."""

import numpy as np
from numba import float64, uint32, uint64

from arrayboost.arrays import HostArray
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
)
from arrayboost.backends.common.primitives import Value, to_int
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.predict.traversal import find_leaves
from arrayboost.backends.cpu.simd.alignment import allocate_aligned_zeros
from arrayboost.backends.cpu.simd.intrinsics import (
    allocate_on_stack,
    hide_from_optimizer,
)
from arrayboost.backends.cpu.simd.vectors import (
    accumulate_vector,
    blend_vectors,
    broadcast_scalar,
    gather_vector,
    load_vector,
    round_vector_to_int,
    store_vector,
)
from arrayboost.backends.cpu.threading.chunks import CHUNK_ROWS, count_chunks, get_chunk_slice
from arrayboost.backends.cpu.threading.pool import ThreadPool
from arrayboost.backends.records import (
    FlatTrees,
    HostBins,
    LinearTerms,
    PathRows,
    QuantizationScales,
)

_HALF_SLOTS = N_SLOTS // 2


def gather_path_values(
    thread_pool: ThreadPool,
    feature_values: HostArray,
    path_features: HostArray,
    inlier_ranges: HostArray,
    rows: PathRows,
) -> HostArray:
    ranges = allocate_aligned_zeros((2, thread_pool.n_threads, *path_features.shape), np.float64)
    minima, maxima = ranges
    minima[...], maxima[...] = np.inf, -np.inf
    arguments = feature_values, path_features, *inlier_ranges, *rows, minima, maxima
    thread_pool.parallel_for(_gather_chunk, count_chunks(len(rows.leaves)), *arguments)
    if thread_pool.n_threads == 1:
        return ranges[:, 0]
    return np.array([np.minimum.reduce(minima), np.maximum.reduce(maxima)])


@jit_inline
def _gather_chunk(
    chunk_index: int,
    thread_index: int,
    feature_values: HostArray,
    path_features: HostArray,
    min_inliers: HostArray,
    max_inliers: HostArray,
    path_values: HostArray,
    leaves: HostArray,
    frequency_weights: HostArray,
    minima: HostArray,
    maxima: HostArray,
) -> None:
    rows = get_chunk_slice(chunk_index)
    sources, targets, counts = feature_values[rows], path_values[rows], frequency_weights[rows]
    chunk_leaves, lows, highs = leaves[rows], minima[thread_index], maxima[thread_index]
    for i in range(len(chunk_leaves)):
        index = to_int(chunk_leaves[i]) * N_SLOTS
        values = gather_vector(sources, i * sources.shape[1], path_features, index, 1.0, N_SLOTS)
        is_not_below = values >= load_vector(min_inliers, index, N_SLOTS)
        is_inlier = is_not_below & (values <= load_vector(max_inliers, index, N_SLOTS))
        values = blend_vectors(is_inlier, values, broadcast_scalar(N_SLOTS, np.nan))
        store_vector(targets, i * N_SLOTS, values)
        if counts[i]:
            low, high = load_vector(lows, index, N_SLOTS), load_vector(highs, index, N_SLOTS)
            store_vector(lows, index, blend_vectors(values < low, values, low))
            store_vector(highs, index, blend_vectors(high < values, values, high))


def sum_leaf_moments(
    thread_pool: ThreadPool,
    rows: PathRows,
    gradient_stats: HostArray,
    standardization: HostArray,
    scales: QuantizationScales,
) -> HostArray:
    centers, factors = standardization
    shape = thread_pool.n_threads, len(centers), N_MOMENTS, N_SLOTS
    sums = allocate_aligned_zeros(shape, np.int64)
    arguments = *rows, gradient_stats, centers, factors, scales.hessian, scales.gradient, sums
    thread_pool.parallel_for(_sum_chunk, count_chunks(len(rows.leaves)), *arguments)
    return sums[0] if len(sums) == 1 else np.add.reduce(sums)


@jit_inline
def _sum_chunk(
    chunk_index: int,
    thread_index: int,
    path_values: HostArray,
    leaves: HostArray,
    frequency_weights: HostArray,
    gradient_stats: HostArray,
    centers: HostArray,
    factors: HostArray,
    hessian_scale: float,
    gradient_scale: float,
    sums: HostArray,
) -> None:
    """A row adds to the moments in vectors of half its slots, of which some are undefined."""
    rows = get_chunk_slice(chunk_index)
    chunk_values, chunk_leaves, counts = path_values[rows], leaves[rows], frequency_weights[rows]
    hessians, gradients = gradient_stats[0, rows], gradient_stats[1, rows]
    weighted, thread_sums = allocate_on_stack(float64, N_SLOTS), sums[thread_index]
    tables = chunk_values, centers, factors, weighted, thread_sums
    for i in range(len(chunk_leaves)):
        count, leaf = to_int(counts[i]), to_int(chunk_leaves[i])
        stats = hessians[i] * hessian_scale, gradients[i] * gradient_scale
        # The literal 1 removes the integer multiplications, for which AVX2 has no instruction.
        if count == 1:
            _add_moments(tables, i, leaf, stats, 1, 0)
            _add_moments(tables, i, leaf, stats, 1, _HALF_SLOTS)
        elif count > 1:
            _add_moments(tables, i, leaf, stats, count, 0)
            _add_moments(tables, i, leaf, stats, count, _HALF_SLOTS)


@jit_inline
def _add_moments(
    tables: Value, row: int, leaf: int, stats: tuple[float, float], count: int, first_slot: int
) -> None:
    """Add to the columns of `_HALF_SLOTS` slots. Those before `first_slot` must be complete."""
    path_values, centers, factors, weighted, sums = tables
    index, zeros = leaf * N_SLOTS + first_slot, broadcast_scalar(_HALF_SLOTS, 0.0)
    values = load_vector(path_values, row * N_SLOTS + first_slot, _HALF_SLOTS)
    centered, is_present = values - load_vector(centers, index, _HALF_SLOTS), values == values
    z = blend_vectors(is_present, centered * load_vector(factors, index, _HALF_SLOTS), zeros)
    hessian = broadcast_scalar(_HALF_SLOTS, stats[0])
    store_vector(weighted, first_slot, hessian * z)
    start = leaf * N_MOMENTS * N_SLOTS + first_slot
    counts = broadcast_scalar(_HALF_SLOTS, to_int(count))
    for slot in range(first_slot + _HALF_SLOTS):
        moment = round_vector_to_int(broadcast_scalar(_HALF_SLOTS, weighted[slot]) * z)
        accumulate_vector(sums, start + slot * N_SLOTS, moment * counts)
    moment = round_vector_to_int(broadcast_scalar(_HALF_SLOTS, stats[1]) * z)
    accumulate_vector(sums, start + GRADIENT_MOMENT * N_SLOTS, moment * counts)
    moment = round_vector_to_int(blend_vectors(is_present, hessian, zeros))
    accumulate_vector(sums, start + PRESENT_MOMENT * N_SLOTS, moment * counts)


def add_path_terms(
    thread_pool: ThreadPool,
    rows: PathRows,
    table: HostArray,
    raw_predictions: HostArray,
    output: int,
) -> None:
    arguments = rows.values, rows.leaves, table, raw_predictions[output]
    thread_pool.parallel_for(_add_path_chunk, count_chunks(len(rows.leaves)), *arguments)


@jit_inline
def _add_path_chunk(
    chunk_index: int,
    thread_index: int,
    path_values: HostArray,
    leaves: HostArray,
    table: HostArray,
    raw_predictions: HostArray,
) -> None:
    """This is `compute_term` for a vector whose outliers are already NaN."""
    rows, terms = get_chunk_slice(chunk_index), allocate_on_stack(float64, N_SLOTS)
    chunk_values, chunk_leaves, predictions = path_values[rows], leaves[rows], raw_predictions[rows]
    for i in range(len(chunk_leaves)):
        start = to_int(chunk_leaves[i]) * N_COEFFICIENTS * N_SLOTS
        lower = load_vector(table, start + LOWER * N_SLOTS, N_SLOTS)
        center = load_vector(table, start + CENTER * N_SLOTS, N_SLOTS)
        upper = load_vector(table, start + UPPER * N_SLOTS, N_SLOTS)
        values = load_vector(chunk_values, i * N_SLOTS, N_SLOTS)
        values = blend_vectors(values == values, values, center)
        values = blend_vectors(lower < values, values, lower)
        values = blend_vectors(values < upper, values, upper) - center
        store_vector(terms, 0, load_vector(table, start + SLOPE * N_SLOTS, N_SLOTS) * values)
        total = terms[0]
        for slot in range(1, N_SLOTS):
            total += terms[slot]
        predictions[i] += total


def add_linear_trees(
    thread_pool: ThreadPool,
    trees: FlatTrees,
    terms: LinearTerms,
    tree_range: range,
    X_binned: HostBins,
    feature_values: HostArray,
    out: HostArray,
    by_feature: bool,
) -> None:
    tree_arguments = *trees, *terms, tree_range.start, tree_range.stop
    arguments = *tree_arguments, X_binned, feature_values, out, by_feature
    thread_pool.parallel_for(_add_chunk, count_chunks(len(feature_values)), *arguments)


@jit_inline
def _add_chunk(
    chunk_index: int,
    thread_index: int,
    nodes: HostArray,
    values: HostArray,
    offsets: HostArray,
    bitsets: HostArray,
    starts: HostArray,
    features: HostArray,
    coefficients: HostArray,
    first_tree: int,
    stop_tree: int,
    X_binned: HostBins,
    feature_values: HostArray,
    out: HostArray,
    by_feature: bool,
) -> None:
    rows = get_chunk_slice(chunk_index)
    chunk_values, stride = feature_values[rows], feature_values.shape[1] if by_feature else 1
    leaves = allocate_on_stack(uint32, CHUNK_ROWS)[: len(chunk_values)]
    for tree in range(first_tree, stop_tree):
        root = offsets[tree]
        tree_bitsets = bitsets[4 * root * (len(bitsets) > 4) :]
        find_leaves(nodes[root : offsets[tree + 1]], tree_bitsets, X_binned, rows.start, leaves)
        for k in range(len(values)):
            first_output = (tree * len(values) + k) * stride % len(out)
            table, constants, predictions = coefficients[k], values[k], out[first_output, rows]
            for i in range(len(leaves)):
                leaf = uint64(root + leaves[i])
                total = constants[leaf]
                for index in range(uint64(starts[leaf]), uint64(starts[leaf + uint64(1)])):
                    feature = features[index]
                    term = compute_term(
                        chunk_values[i, uint64(hide_from_optimizer(feature))],
                        table[index, LOWER],
                        table[index, CENTER],
                        table[index, UPPER],
                        table[index, SLOPE],
                        table[index, MIN_INLIER],
                        table[index, MAX_INLIER],
                    )
                    total += term
                    if by_feature:
                        out[first_output + feature, rows.start + i] += term
                if not by_feature:
                    predictions[i] += total
