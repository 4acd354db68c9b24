"""The histogram of one node and one feature, which `row_search` builds without using the pool.

It is (statistic, MAX_BINS), and thread i of a thread block owns bin i.

One thread block per node and feature would leave the device idle on the top levels of a forest. So
`row_indices` is cut into equal chunks, and a node that is larger than a chunk is summed in advance,
by one thread block per chunk and sampled feature. At most two such nodes overlap a chunk: side 0
contains its first row, and side 1 starts after it. `chunk_histograms` is (chunk, side, rank,
statistic, MAX_BINS), where rank is a feature's index in the node's random permutation.
"""

from cupyx import jit

from arrayboost.backends.common.feature_sampling import get_next_feature
from arrayboost.backends.common.hashing import get_permutation_start, get_permutation_stride
from arrayboost.backends.common.primitives import Value
from arrayboost.backends.cuda.kernel_params import RowSearchParams
from arrayboost.backends.cuda.kernels.arguments import NodeRanges, RowData
from arrayboost.backends.cuda.kernels.dialect import (
    FeatureSamplerPtr,
    Int64Ptr,
    UInt32Ptr,
    int64,
    uint32,
    uint64,
)
from arrayboost.backends.cuda.kernels.partitioning import count_node_rows, find_interval
from arrayboost.backends.cuda.kernels.quantization import load_quantized_stat
from arrayboost.backends.cuda.kernels.threads import (
    add_shared_uint64,
    get_block_index,
    get_thread_index,
    load_shared_uint64,
)
from arrayboost.backends.cuda.launch_config import THREADS_PER_BLOCK
from arrayboost.backends.records import FeatureSampler, HistogramLayout

MAX_BINS = THREADS_PER_BLOCK


def build_chunk_histograms(
    search: RowSearchParams,
    layout: HistogramLayout,
    sampler_ptr: FeatureSamplerPtr,
    ranges: NodeRanges,
    rows: RowData,
    chunk_histograms: Int64Ptr,
) -> None:
    """The grid is (chunk, rank). A side that has no large node is left unwritten."""
    shared_sums = jit.shared_memory(uint32, 2 * MAX_BINS)
    sampler = sampler_ptr[0]
    chunk = get_block_index() // sampler.n_sampled
    rank = get_block_index() % sampler.n_sampled
    chunk_start = chunk * search.rows_per_chunk
    chunk_stop = min(chunk_start + search.rows_per_chunk, layout.n_rows)
    first_node = int64(ranges.level_offsets[search.depth])
    stop_node = int64(ranges.level_offsets[search.depth + 1])
    for side in range(2 if first_node < stop_node else 0):
        boundary = chunk_stop - 1 if side == 1 else chunk_start
        node = find_interval(ranges.starts, first_node, stop_node, boundary)
        start = max(chunk_start, ranges.starts[node])
        row_count = min(chunk_stop, ranges.stops[node]) - start
        is_large = count_node_rows(ranges, node) > search.rows_per_chunk
        if is_large and row_count > 0 and int64(start > chunk_start) == side:
            feature = _get_sampled_feature(rank, node - first_node, layout, sampler)
            histogram = chunk_histograms + _get_chunk_offset(chunk, side, rank, layout, sampler)
            build_feature_histogram(rows, start, row_count, feature, layout, shared_sums, histogram)


def _get_sampled_feature(
    rank: int, position: int, layout: HistogramLayout, sampler: FeatureSampler
) -> Value:
    feature = get_permutation_start(sampler.seed, position, sampler.prime)
    stride = get_permutation_stride(sampler.seed, position, sampler.prime)
    for _step in range(rank + 1):
        feature = get_next_feature(feature, stride, layout.n_features, sampler)
    return feature


def _get_chunk_offset(
    chunk: int, side: int, rank: int, layout: HistogramLayout, sampler: FeatureSampler
) -> Value:
    return ((2 * chunk + side) * sampler.n_sampled + rank) * layout.n_stats * MAX_BINS


def build_feature_histogram(
    rows: RowData,
    start: int,
    row_count: int,
    feature: int,
    layout: HistogramLayout,
    shared_sums: UInt32Ptr,
    histogram: Int64Ptr,
) -> None:
    """Overwrite `histogram` from row_indices[start:start + row_count], using the thread block.

    `shared_sums` is (2, MAX_BINS): the low and high halves of one statistic's sums.
    """
    row_indices = rows.row_indices + start
    bins = rows.X_binned + feature * layout.n_rows
    for stat_index in range(layout.n_stats):
        shared_sums[get_thread_index()] = 0
        shared_sums[MAX_BINS + get_thread_index()] = 0
        jit.syncthreads()
        for i in range(get_thread_index(), row_count, THREADS_PER_BLOCK):
            value = load_quantized_stat(rows, layout, stat_index, row_indices[i])
            if value != 0:
                add_shared_uint64(shared_sums + bins[row_indices[i]], MAX_BINS, uint64(value))
        jit.syncthreads()
        histogram[stat_index * MAX_BINS + get_thread_index()] = int64(
            load_shared_uint64(shared_sums + get_thread_index(), MAX_BINS)
        )


def merge_chunk_histograms(
    start: int,
    stop: int,
    rank: int,
    search: RowSearchParams,
    layout: HistogramLayout,
    sampler: FeatureSampler,
    chunk_histograms: Int64Ptr,
    histogram: Int64Ptr,
) -> None:
    """Overwrite `histogram` with that of the large node whose rows are row_indices[start:stop]."""
    for stat_index in range(layout.n_stats):
        index = stat_index * MAX_BINS + get_thread_index()
        total = int64(0)
        for chunk in range(start // search.rows_per_chunk, (stop - 1) // search.rows_per_chunk + 1):
            side = int64(start > chunk * search.rows_per_chunk)
            total += chunk_histograms[_get_chunk_offset(chunk, side, rank, layout, sampler) + index]
        histogram[index] = total
