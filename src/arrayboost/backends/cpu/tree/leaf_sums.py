"""Each leaf's sums of weights and statistics, from which its value is computed.

The split search may use coarsely quantized gradients, so this pass quantizes them again, finely.
"""

from functools import cache

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.primitives import where
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.objectives.quantization import quantize_stat
from arrayboost.backends.cpu.objectives.row_weights import load_weight
from arrayboost.backends.cpu.predict.traversal import find_leaves
from arrayboost.backends.cpu.simd.alignment import allocate_aligned_zeros
from arrayboost.backends.cpu.simd.vectors import accumulate_vector, load_vector
from arrayboost.backends.cpu.threading.chunks import CHUNK_ROWS, count_chunks, get_chunk_slice
from arrayboost.backends.cpu.threading.pool import ThreadPool
from arrayboost.backends.records import HostBins, QuantizationScales

_ROWS_PER_BLOCK = 256
_N_REPLICAS = 4
"""Consecutive rows add to different replicas of the sums, so that they need not wait for each
other when they share a leaf."""
_MAX_REPLICATED_NODES = 63


class LeafAggregator:
    def __init__(self, thread_pool: ThreadPool, X_binned: HostBins) -> None:
        self.thread_pool, self.X_binned = thread_pool, X_binned
        self.n_chunks = count_chunks(X_binned.shape[1])
        self.scratch = allocate_aligned_zeros(
            (thread_pool.n_threads, 4 * _ROWS_PER_BLOCK), np.int64
        )

    def assign_leaves(self, nodes: HostArray, bitsets: HostArray, leaves: HostArray) -> None:
        """Write the leaf of every row, sampled or not, to `leaves`."""
        self.thread_pool.parallel_for(
            traverse_chunk, self.n_chunks, nodes, bitsets, self.X_binned, leaves
        )

    def allocate_partial_sums(self, n_nodes: int, n_stats: int) -> HostArray:
        """Return the zeroed `sums` of `sum_leaves`."""
        n_replicas = _N_REPLICAS if n_nodes <= _MAX_REPLICATED_NODES else 1
        shape = self.thread_pool.n_threads * n_replicas, n_nodes + 2, 4 * -(-n_stats // 2)
        return np.zeros(shape, np.int64)

    def compute_sums(
        self,
        n_nodes: int,
        leaves: HostArray,
        gradient_stats: HostArray,
        frequency_weights: HostArray,
        quantized_weights: HostArray,
        scales: QuantizationScales,
    ) -> HostArray:
        """Return (sum, node) int64: the quantized weight, then each of `gradient_stats`."""
        sums = self.allocate_partial_sums(n_nodes, len(gradient_stats))
        self.thread_pool.parallel_for(
            sum_leaves,
            self.n_chunks,
            leaves,
            gradient_stats,
            frequency_weights,
            quantized_weights,
            scales,
            self.scratch,
            sums,
        )
        return np.add.reduce(sums)[:n_nodes].T.take(list_sum_lanes(len(gradient_stats)), axis=0)


@cache
def list_sum_lanes(n_stats: int) -> HostArray:
    """Return the lanes in which `sum_leaves` stores the weight and each statistic."""
    return np.array([0, *(1 + stat // 2 * 4 + stat % 2 for stat in range(n_stats))])


@jit_inline
def traverse_chunk(
    chunk_index: int,
    thread_index: int,
    nodes: HostArray,
    bitsets: HostArray,
    X_binned: HostBins,
    leaves: HostArray,
) -> None:
    chunk_leaves = leaves[get_chunk_slice(chunk_index)]
    find_leaves(nodes, bitsets, X_binned, chunk_index * CHUNK_ROWS, chunk_leaves)


@jit_inline
def sum_leaves(
    chunk_index: int,
    thread_index: int,
    leaves: HostArray,
    gradient_stats: HostArray,
    frequency_weights: HostArray | None,
    quantized_weights: HostArray | None,
    scales: QuantizationScales,
    scratch: HostArray,
    sums: HostArray,
) -> None:
    """Add a chunk of rows to `sums`, which is (thread and replica, node, 4 * n_stat_pairs).

    For each pair of statistics, a first loop writes four lanes per row: the weight, the pair, and
    the row's offset in `sums`. That loop vectorizes. A second adds each row with one vector
    addition, so the fourth lane of `sums` is meaningless.
    """
    lanes, node_size, last_stat = scratch[thread_index], sums.shape[2], len(gradient_stats) - 1
    replica_size, n_replicas = node_size * sums.shape[1], len(sums) // len(scratch)
    chunk_stop = min((chunk_index + 1) * CHUNK_ROWS, len(leaves))
    for start in range(chunk_index * CHUNK_ROWS, chunk_stop, _ROWS_PER_BLOCK):
        rows = slice(start, start + _ROWS_PER_BLOCK)
        block_leaves = leaves[rows]
        for pair in range(node_size >> 2):
            first_stats = gradient_stats[2 * pair, rows]
            second_stats = gradient_stats[min(2 * pair + 1, last_stat), rows]
            first_scale = scales.gradient if pair else scales.hessian
            offset = thread_index * n_replicas * replica_size + 4 * pair
            for i in range(len(block_leaves)):
                count, leaf = load_weight(frequency_weights, start + i), block_leaves[i]
                first, second = first_stats[i], second_stats[i]
                lanes[4 * i] = where(count > 0, load_weight(quantized_weights, start + i), 0)
                lanes[4 * i + 1] = quantize_stat(first, first_scale, count)
                lanes[4 * i + 2] = quantize_stat(second, scales.gradient, count)
                lanes[4 * i + 3] = offset + (i & n_replicas - 1) * replica_size + leaf * node_size
            for i in range(len(block_leaves)):
                accumulate_vector(sums, lanes[4 * i + 3], load_vector(lanes, 4 * i, 4))
