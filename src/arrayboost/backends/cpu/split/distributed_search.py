"""Split finding for small nodes whose rows are spread over several workers.

Each worker lists the non-empty bins of its local rows as `SparseHistograms`. One worker then merges
all the lists for a node, feature by feature, and searches them as `row_search` does.
"""

import numpy as np
from numba import uint8, uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.allreduce import SparseHistograms
from arrayboost.backends.common.feature_sampling import (
    get_next_feature,
    is_search_finished,
    pack_feature_tag,
)
from arrayboost.backends.common.hashing import get_permutation_start, get_permutation_stride
from arrayboost.backends.common.split_search import reset_candidate
from arrayboost.backends.cpu.decorators import jit_inline, jit_kernel
from arrayboost.backends.cpu.histogram.accumulation import get_quantized_stat
from arrayboost.backends.cpu.numba_internals import trailing_zeros
from arrayboost.backends.cpu.simd.vectors import (
    broadcast_scalar,
    get_nonzero_bitmask,
    load_vector,
    store_vector,
)
from arrayboost.backends.cpu.split.compact_histograms import (
    BIN_SUMS,
    N_SCRATCH_ROWS,
    make_compaction_kernel,
    search_compacted_feature,
)
from arrayboost.backends.records import (
    N_BIN_VALUES,
    FeatureInfo,
    FeatureSampler,
    HistogramLayout,
    SplitCandidates,
    SplitParams,
)

_compact_histogram = make_compaction_kernel(1)


@jit_kernel
def list_sampled_features(
    sampler: FeatureSampler, n_features: int, positions: HostArray, first_rank: int, out: HostArray
) -> None:
    """Fill `out[i]` with node `positions[i]`'s features, in sampling order from `first_rank`."""
    for i, position in enumerate(positions):
        feature = get_permutation_start(sampler.seed, position, sampler.prime)
        stride = get_permutation_stride(sampler.seed, position, sampler.prime)
        for rank in range(first_rank + out.shape[1]):
            feature = get_next_feature(feature, stride, n_features, sampler)
            out[i, max(rank - first_rank, 0)] = feature


@jit_inline
def build_sparse_histogram(
    work_index: int,
    thread_index: int,
    nodes: HostArray,
    features: HostArray,
    output_offsets: HostArray,
    layout: HistogramLayout,
    feature_blocks: HostArray,
    quantized_gradients: HostArray,
    row_indices: HostArray,
    node_ranges: HostArray,
    sum_scratch: HostArray,
    occupancy_scratch: HostArray,
    histograms: SparseHistograms,
) -> None:
    """List one node's non-empty bins for `features[work_index]`, from `output_offsets[work_index]`.

    `sum_scratch` is (thread, bin, statistic) and `occupancy_scratch` is (thread, bin). Both are
    zero before and after.
    """
    bin_sums, is_occupied = sum_scratch[thread_index], occupancy_scratch[thread_index]
    offset = output_offsets[work_index]
    for i, feature in enumerate(features[work_index]):
        bins = feature_blocks[
            feature // layout.feature_block_width, :, feature % layout.feature_block_width
        ]
        for row_range in node_ranges[nodes[work_index]]:
            for row in row_indices[row_range[0] : row_range[1]]:
                bin_index = uint64(bins[row])
                is_occupied[bin_index] = 1
                for stat in range(layout.n_stats):
                    value = get_quantized_stat(quantized_gradients, row, stat, layout)
                    bin_sums[bin_index, stat] += value
        n_bins = _extract_occupied_bins(
            bin_sums, is_occupied, histograms.bin_indices[offset:], histograms.sums[offset:]
        )
        histograms.counts[work_index, i] = n_bins
        offset += n_bins


@jit_inline
def _extract_occupied_bins(
    bin_sums: HostArray, is_occupied: HostArray, out_indices: HostArray, out_sums: HostArray
) -> int:
    n_bins = 0
    for start in range(0, N_BIN_VALUES, 64):
        mask = get_nonzero_bitmask(load_vector(is_occupied, start, 64))
        while mask:
            bin_index = start + trailing_zeros(mask)
            mask &= mask - 1
            for stat in range(bin_sums.shape[1]):
                out_sums[n_bins, stat], bin_sums[bin_index, stat] = bin_sums[bin_index, stat], 0
            out_indices[n_bins] = bin_index
            n_bins += 1
    store_vector(is_occupied, 0, broadcast_scalar(N_BIN_VALUES, uint8(0)))
    return n_bins


def search_sparse_histograms(
    parts: list[SparseHistograms],
    features: HostArray,
    is_allowed: HostArray,
    first_rank: int,
    feature_info: FeatureInfo,
    settings: tuple[HistogramLayout, SplitParams, FeatureSampler],
) -> tuple[SplitCandidates, HostArray]:
    """Return each node's best split, and a mask that is False where no feature can split it.

    `parts` has one element per worker. `features` is from `list_sampled_features`, and `is_allowed`
    has the same shape.
    """
    n_nodes, n_stats = len(features), settings[0].n_stats
    counts, bin_indices, sums = map(np.concatenate, zip(*parts, strict=True))
    offsets = np.cumulative_sum(counts.ravel(), dtype=np.int64, include_initial=True)
    candidates = SplitCandidates(
        np.empty(2 * n_nodes), np.empty(n_nodes, np.int64), np.zeros(4 * n_nodes, np.int64)
    )
    can_split = np.ones(n_nodes, bool)
    _merge_and_search(
        len(parts),
        offsets,
        bin_indices,
        sums,
        features,
        is_allowed,
        first_rank,
        feature_info.is_categorical,
        feature_info.monotonic_cst,
        *settings,
        np.zeros((N_SCRATCH_ROWS, (N_BIN_VALUES + 1) * n_stats), np.int64),
        np.zeros(N_BIN_VALUES, np.uint8),
        candidates,
        can_split,
    )
    return candidates, can_split


@jit_kernel
def _merge_and_search(
    n_parts: int,
    offsets: HostArray,
    bin_indices: HostArray,
    sums: HostArray,
    features: HostArray,
    is_allowed: HostArray,
    first_rank: int,
    is_categorical: HostArray,
    monotonic_cst: HostArray,
    layout: HistogramLayout,
    params: SplitParams,
    sampler: FeatureSampler,
    scratch: HostArray,
    is_occupied: HostArray,
    candidates: SplitCandidates,
    can_split: HostArray,
) -> None:
    """`offsets` locates each (part, node, feature) list within `bin_indices` and `sums`."""
    bin_sums, n_stats = scratch[BIN_SUMS], layout.n_stats
    for node in range(len(features)):
        reset_candidate(candidates.scores, candidates.splits, node)
        for i, feature in enumerate(features[node]):
            if is_search_finished(first_rank + i, candidates.scores[2 * node], sampler):
                break
            if not is_allowed[node, i]:
                continue
            for part in range(n_parts):
                list_index = part * features.size + node * features.shape[1] + i
                for entry in range(offsets[list_index], offsets[list_index + 1]):
                    is_occupied[bin_indices[entry]] = 1
                    for stat in range(n_stats):
                        bin_sums[bin_indices[entry] * n_stats + stat] += sums[entry, stat]
            n_bins = _compact_histogram(scratch, is_occupied, n_stats)
            feature_tag = pack_feature_tag(feature, first_rank + i, sampler)
            can_split[node] = search_compacted_feature(
                scratch,
                n_bins,
                n_stats,
                feature_tag,
                is_categorical,
                monotonic_cst,
                layout,
                params,
                candidates,
                node,
            )
            if not can_split[node]:
                break
