"""An array of gradient statistics, with their range and their sums in each leaf."""

from typing import NamedTuple

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.quantization import FINE_BITS, compute_scales
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.objectives.quantization import RANGE_STRIDE, compute_gradient_range
from arrayboost.backends.cpu.records import allocate_tuple_buffer, load_tuple, store_tuple
from arrayboost.backends.cpu.simd.intrinsics import bitcast_to_float
from arrayboost.backends.cpu.threading.program import Program
from arrayboost.backends.cpu.tree.leaf_sums import LeafAggregator, list_sum_lanes, sum_leaves
from arrayboost.backends.records import (
    GradientRange,
    QuantizationScales,
    RowWeights,
    WeightBounds,
)


class StatRanges(NamedTuple):
    hessian: GradientRange
    gradient: GradientRange
    fine_scales: QuantizationScales
    """Those of the leaf sums."""


class Statistics:
    def __init__(
        self,
        gradient_stats: HostArray,
        sample: RowWeights,
        bounds: WeightBounds,
        aggregator: LeafAggregator,
        max_nodes: int,
    ) -> None:
        self.values, self.sample, self.bounds = gradient_stats, sample, bounds
        self.aggregator, (n_stats, self.n_rows) = aggregator, gradient_stats.shape
        self.max_nodes = max_nodes
        self.ranges = allocate_tuple_buffer(StatRanges)
        self.sums = np.empty((1 + n_stats, max_nodes), np.int64)
        """As from `LeafAggregator.compute_sums`."""
        n_threads = aggregator.thread_pool.n_threads
        self._partial_ranges = np.zeros((n_threads, 2, RANGE_STRIDE), np.int64)
        self._partial_sums = aggregator.allocate_partial_sums(max_nodes, n_stats)

    def add_kernels(self, program: Program, leaves: HostArray, n_nodes: HostArray) -> None:
        """`leaves` and `n_nodes[0]` describe the latest tree."""
        add, (frequency, _, quantized) = program.add_kernel, self.sample
        self._measure = add(_measure_ranges, self.values, frequency, self._partial_ranges)
        self._reduce_ranges = add(_reduce_ranges, self._partial_ranges, self.bounds, self.ranges)
        rows = leaves, self.values, frequency, quantized
        self._sum = add(_sum_chunk, *rows, self.ranges, self.aggregator.scratch, self._partial_sums)
        lanes = list_sum_lanes(len(self.values))
        self._reduce_sums = add(_reduce_sums, n_nodes, lanes, self._partial_sums, self.sums)

    def append_ranges(self, program: Program) -> None:
        program.append_pass(self.n_rows, self._measure)
        program.append_call(self._reduce_ranges)

    def append_sums(self, program: Program) -> None:
        program.append_pass(self.n_rows, self._sum)
        program.append_call(self._reduce_sums)


@jit_inline
def _measure_ranges(
    chunk_index: int,
    _b: int,
    _c: int,
    thread_index: int,
    gradient_stats: HostArray,
    frequency_weights: HostArray | None,
    partial_ranges: HostArray,
) -> None:
    compute_gradient_range(
        chunk_index, thread_index, gradient_stats, frequency_weights, partial_ranges
    )


@jit_inline
def _reduce_ranges(
    _a: int,
    _b: int,
    _c: int,
    thread_index: int,
    partial_ranges: HostArray,
    bounds: WeightBounds,
    ranges: HostArray,
) -> None:
    hessian, gradient = _pop_range(partial_ranges, 0), _pop_range(partial_ranges, 1)
    scales = compute_scales(FINE_BITS, hessian.max_abs, gradient.max_abs, bounds)
    store_tuple(ranges, StatRanges(hessian, gradient, scales))


@jit_inline
def _pop_range(partial_ranges: HostArray, index: int) -> GradientRange:
    """Merge the threads' ranges, and reset them."""
    max_bits = exponent_sum = n_nonzero = 0
    for thread in range(len(partial_ranges)):
        fields = partial_ranges[thread, index]
        max_bits = max(max_bits, fields[0])
        exponent_sum, n_nonzero = exponent_sum + fields[1], n_nonzero + fields[2]
        fields[0] = fields[1] = fields[2] = 0
    return GradientRange(bitcast_to_float(max_bits), exponent_sum, n_nonzero)


@jit_inline
def _sum_chunk(
    chunk_index: int,
    _b: int,
    _c: int,
    thread_index: int,
    leaves: HostArray,
    gradient_stats: HostArray,
    frequency_weights: HostArray | None,
    quantized_weights: HostArray | None,
    ranges: HostArray,
    scratch: HostArray,
    partial_sums: HostArray,
) -> None:
    sum_leaves(
        chunk_index,
        thread_index,
        leaves,
        gradient_stats,
        frequency_weights,
        quantized_weights,
        load_tuple(ranges, StatRanges).fine_scales,
        scratch,
        partial_sums,
    )


@jit_inline
def _reduce_sums(
    _a: int,
    _b: int,
    _c: int,
    thread_index: int,
    n_nodes: HostArray,
    lanes: HostArray,
    partial_sums: HostArray,
    sums: HostArray,
) -> None:
    """Add up the replicas in `partial_sums`, and reset them."""
    for replica in range(len(partial_sums)):
        for node in range(n_nodes[0]):
            for stat in range(len(lanes)):
                earlier = sums[stat, node] if replica else 0
                sums[stat, node] = earlier + partial_sums[replica, node, lanes[stat]]
                partial_sums[replica, node, lanes[stat]] = 0
