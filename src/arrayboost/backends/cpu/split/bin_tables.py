"""The sums of one node's rows by bin, for a few features at a time, from which batches are built.

A row's `stats` are two int64 values: its hessian and its only gradient. With several classes, the
gradient of the row's class equals its hessian, so the second value is the index of that class. Each
operation has a version for *pairs* and one for *classes*. Classes that are absent from a node add
exactly 0 to a score, and are omitted from its prefix sums.

A *table* holds one feature's sums: (bin, 2) for pairs, and (class, bin) for classes. Tables and
their occupancy flags are zero between uses. Reading clears only the occupied bins, so a node's cost
follows its row count.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint8, uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.loss_functions import absolute
from arrayboost.backends.common.primitives import to_int, where
from arrayboost.backends.common.split_math import (
    compute_category_sort_key,
    compute_gradient_deviation,
)
from arrayboost.backends.cpu.decorators import jit_inline, jit_specialization
from arrayboost.backends.cpu.numba_internals import trailing_zeros
from arrayboost.backends.cpu.simd.alignment import allocate_aligned_zeros
from arrayboost.backends.cpu.simd.intrinsics import allocate_on_stack
from arrayboost.backends.cpu.simd.vectors import (
    accumulate_vector,
    broadcast_scalar,
    count_set_bits,
    get_nonzero_bitmask,
    load_vector,
    store_vector,
)
from arrayboost.backends.records import N_BIN_VALUES

N_TABLES = 4
"""Consecutive rows often share a bin, and additions to several tables overlap that latency."""
_CLASS_STRIDE = N_BIN_VALUES + 8
"""Not a power of 2, so that one bin of every class does not map to one cache set."""
_PAIR_TABLE_SIZE = 2 * _CLASS_STRIDE
INDEX_PADDING = 2
"""This many valid row indices must follow those of a node."""

type _Quadruple = tuple[int, int, int, int]


class StridedBins(NamedTuple):
    """Dense bins in either order: `values[feature * feature_stride + row * row_stride]`."""

    values: HostArray
    feature_stride: int
    row_stride: int


class NodeRows(NamedTuple):
    """A node has `indices[start:stop]`, and twice that range of `stats`."""

    indices: HostArray
    stats: HostArray
    start: int
    stop: int


class BinTables(NamedTuple):
    sums: HostArray
    """Flat: (table, bin, 2) for pairs, and (class, table, bin) for classes."""
    is_occupied: HostArray
    """(table, bin) uint8, flat."""
    totals: HostArray
    """The node's hessian, then its gradient or the weight of each class that it has."""
    classes: HostArray
    """The indices of those classes."""


def allocate_bin_tables(n_gradients: int) -> BinTables:
    return BinTables(
        allocate_aligned_zeros(((1 + n_gradients) * N_TABLES * _CLASS_STRIDE,), np.int64),
        allocate_aligned_zeros((N_TABLES * N_BIN_VALUES,), np.uint8),
        *allocate_aligned_zeros((2, 1 + n_gradients), np.int64),
    )


@jit_inline
def get_strided_bin(bins: StridedBins, feature: int, row: int) -> int:
    return to_int(bins.values[uint64(feature * bins.feature_stride + row * bins.row_stride)])


@jit_inline
def list_occupied_bins(
    tables: BinTables, table: int, n_feature_bins: int, out: HostArray, offset: int
) -> int:
    """Write the table's occupied bins from `out[offset]`, clear their flags, and count them.

    Bins are written four at a time, and the excess is overwritten. So in a small node each word of
    the mask takes one iteration, and no branch is mispredicted.
    """
    stop = offset
    for first_bin in range(0, n_feature_bins, 64):
        flags_index = table * N_BIN_VALUES + first_bin
        mask = get_nonzero_bitmask(load_vector(tables.is_occupied, flags_index, 64))
        store_vector(tables.is_occupied, flags_index, broadcast_scalar(64, uint8(0)))
        index, stop = stop, stop + count_set_bits(mask)
        while True:
            for i in range(4):
                out[uint64(index + i)] = first_bin + trailing_zeros(mask)
                mask &= mask - 1
            index += 4
            if not mask:
                break
    return stop - offset


@jit_inline
def _load_bins(bins: StridedBins, features: _Quadruple, row: int) -> _Quadruple:
    return (
        get_strided_bin(bins, features[0], row),
        get_strided_bin(bins, features[1], row),
        get_strided_bin(bins, features[2], row),
        get_strided_bin(bins, features[3], row),
    )


def _make_accumulator(
    load_stats: Callable[..., Any], add_row: Callable[..., None]
) -> Callable[..., None]:
    @jit_specialization(add_row.__name__)
    def accumulate_rows(
        rows: NodeRows, bins: StridedBins, features: HostArray, n_tables: int, tables: BinTables
    ) -> None:
        """Each row's index and bins are loaded before the stores of the rows that precede it.

        Otherwise, on a CPU that does not speculate past stores to unknown addresses, the loads of
        all rows form one dependency chain.
        """
        selected = features[0], features[1], features[2], features[3]
        next_bins = _load_bins(bins, selected, rows.indices[uint64(rows.start)])
        next_row = rows.indices[uint64(rows.start + 1)]
        for i in range(rows.start, rows.stop):
            row_bins, next_bins = next_bins, _load_bins(bins, selected, next_row)
            next_row = rows.indices[uint64(i + 2)]
            stats = load_stats(rows.stats, i)
            add_row(tables, 0, row_bins[0], stats)
            if n_tables > 1:
                add_row(tables, 1, row_bins[1], stats)
            if n_tables > 2:
                add_row(tables, 2, row_bins[2], stats)
            if n_tables > 3:
                add_row(tables, 3, row_bins[3], stats)

    return accumulate_rows


@jit_inline
def _sum_pairs(rows: NodeRows, n_gradients: int, tables: BinTables) -> int:
    totals = broadcast_scalar(2, int64(0))
    for i in range(rows.start, rows.stop):
        totals = totals + load_vector(rows.stats, 2 * i, 2)
    store_vector(tables.totals, 0, totals)
    return 1


@jit_inline
def _load_pair(stats: HostArray, index: int) -> Any:
    return load_vector(stats, 2 * index, 2)


@jit_inline
def _add_pair(tables: BinTables, table: int, bin_index: int, pair: Any) -> None:
    tables.is_occupied[uint64(table * N_BIN_VALUES + bin_index)] = 1
    accumulate_vector(tables.sums, table * _PAIR_TABLE_SIZE + 2 * bin_index, pair)


@jit_inline
def _list_pair_keys(
    tables: BinTables, table: int, bin_indices: HostArray, n_gradients: int, keys: HostArray
) -> None:
    for i in range(len(bin_indices)):
        index = table * _PAIR_TABLE_SIZE + 2 * bin_indices[i]
        hessian, gradient = tables.sums[uint64(index)], tables.sums[uint64(index + 1)]
        deviation = compute_gradient_deviation(
            gradient, hessian, tables.totals[1], tables.totals[0]
        )
        keys[i] = compute_category_sort_key(deviation, hessian, bin_indices[i])


@jit_inline
def _extract_pairs(
    tables: BinTables,
    table: int,
    bin_indices: HostArray,
    n_gradients: int,
    out: HostArray,
    offset: int,
    stat_stride: int,
) -> None:
    hessian = gradient = 0
    for i in range(len(bin_indices)):
        index = table * _PAIR_TABLE_SIZE + 2 * (bin_indices[i] & 255)
        hessian += tables.sums[uint64(index)]
        gradient += tables.sums[uint64(index + 1)]
        store_vector(tables.sums, index, broadcast_scalar(2, int64(0)))
        out[uint64(offset + i)], out[uint64(stat_stride + offset + i)] = hessian, gradient


@jit_inline
def _get_class_offset(class_index: int, table: int) -> int:
    return (class_index * N_TABLES + table) * _CLASS_STRIDE


@jit_inline
def _sum_classes(rows: NodeRows, n_classes: int, tables: BinTables) -> int:
    class_sums, hessian, n_present = tables.sums, 0, 0
    for i in range(rows.start, rows.stop):
        class_sums[uint64(rows.stats[uint64(2 * i + 1)])] += rows.stats[uint64(2 * i)]
    for class_index in range(uint64(n_classes)):
        weight, class_sums[class_index] = class_sums[class_index], 0
        tables.totals[uint64(1 + n_present)] = weight
        tables.classes[uint64(n_present)] = class_index
        hessian, n_present = hessian + weight, n_present + to_int(weight > 0)
    tables.totals[0] = hessian
    return n_present


@jit_inline
def _load_class(stats: HostArray, index: int) -> tuple[int, int]:
    return stats[uint64(2 * index)], stats[uint64(2 * index + 1)]


@jit_inline
def _add_class(tables: BinTables, table: int, bin_index: int, stats: tuple[int, int]) -> None:
    tables.is_occupied[uint64(table * N_BIN_VALUES + bin_index)] = 1
    tables.sums[uint64(_get_class_offset(stats[1], table) + bin_index)] += stats[0]


@jit_inline
def _list_class_keys(
    tables: BinTables, table: int, bin_indices: HostArray, n_classes: int, keys: HostArray
) -> None:
    """Order the categories by the class that `categorical_search.select_sort_stat` selects."""
    hessians, totals = allocate_on_stack(int64, N_BIN_VALUES), tables.totals
    for i in range(len(bin_indices)):
        hessians[i] = 0
        for k in range(n_classes):
            index = _get_class_offset(tables.classes[k], table) + bin_indices[i]
            hessians[i] += tables.sums[uint64(index)]
    best, max_deviation = 0, 0.0
    for k in range(n_classes):
        weights = tables.sums[_get_class_offset(tables.classes[k], table) :]
        for i in range(len(bin_indices)):
            weight = weights[uint64(bin_indices[i])]
            deviation = compute_gradient_deviation(weight, hessians[i], totals[k + 1], totals[0])
            best = where(absolute(deviation) > max_deviation, k, best)
            max_deviation = max(max_deviation, absolute(deviation))
    weights = tables.sums[_get_class_offset(tables.classes[best], table) :]
    for i in range(len(bin_indices)):
        weight = weights[uint64(bin_indices[i])]
        deviation = compute_gradient_deviation(weight, hessians[i], totals[best + 1], totals[0])
        keys[i] = compute_category_sort_key(deviation, hessians[i], bin_indices[i])


@jit_inline
def _extract_classes(
    tables: BinTables,
    table: int,
    bin_indices: HostArray,
    n_classes: int,
    out: HostArray,
    offset: int,
    stat_stride: int,
) -> None:
    for k in range(n_classes):
        source = _get_class_offset(tables.classes[k], table)
        target, weight, hessian_mask = (1 + k) * stat_stride + offset, 0, -to_int(k > 0)
        for i in range(len(bin_indices)):
            index = uint64(source + (bin_indices[i] & 255))
            weight, tables.sums[index] = weight + tables.sums[index], 0
            out[uint64(target + i)] = weight
            out[uint64(offset + i)] = (out[uint64(offset + i)] & hessian_mask) + weight


class TableOperations(NamedTuple):
    sum_node: Callable[..., int]
    """Fills `totals` and `classes`, and returns the node's number of gradients."""
    accumulate_rows: Callable[..., None]
    """Adds the node's rows to the first `n_tables` tables, one for each of `features`."""
    list_sort_keys: Callable[..., None]
    """Writes the `compute_category_sort_key` of each of `bin_indices`."""
    extract_prefix_sums: Callable[..., None]
    """Writes (statistic, bin) prefix sums from `out[offset]`, and clears the table. Only the low 8
    bits of `bin_indices` are read, so they may be sort keys."""


PAIR_OPERATIONS = TableOperations(
    _sum_pairs, _make_accumulator(_load_pair, _add_pair), _list_pair_keys, _extract_pairs
)
CLASS_OPERATIONS = TableOperations(
    _sum_classes, _make_accumulator(_load_class, _add_class), _list_class_keys, _extract_classes
)
