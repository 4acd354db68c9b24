"""Split finding directly from the entries of a node's rows, for `SparseBins`.

One pass over the entries accumulates every feature that occurs in the node. No other feature can
split it, so the cost follows the entry count and not the feature count. A feature's default bin is
the node's total minus its other bins.
"""

from typing import NamedTuple

from numba import uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.feature_sampling import pack_feature_tag
from arrayboost.backends.common.hashing import get_permutation_start, get_permutation_stride
from arrayboost.backends.common.primitives import to_int
from arrayboost.backends.common.split_math import MAX_SCORE, NO_SPLIT
from arrayboost.backends.common.split_search import (
    compute_required_score,
    reset_candidate,
    search_compact_histogram,
)
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.growth_state import count_node_rows
from arrayboost.backends.cpu.histogram.accumulation import get_quantized_stat
from arrayboost.backends.cpu.histogram.bin_storage import find_first_entry
from arrayboost.backends.cpu.numba_internals import trailing_zeros
from arrayboost.backends.records import FeatureSampler, HistogramLayout, SparseBins, SplitParams

CANDIDATES_PER_PART = 2
"""The best split on a sampled feature, and a fallback split on another feature."""


class SparseSearchScratch(NamedTuple):
    """int64 arrays with one row per thread. `bin_sums` and `occupancy` are zero between nodes."""

    bin_sums: HostArray
    """(bin, statistic) for all features, each from its `bin_offsets` element."""
    occupancy: HostArray
    """Four words per feature, with a bit for each non-empty bin."""
    present_features: HostArray
    """The features that occur in the node."""
    histograms: HostArray
    """One feature's compact histogram."""
    bin_indices: HostArray
    stats: HostArray
    """(2, statistic): the current row's statistics, and the node's totals."""


@jit_inline
def search_sparse_rows(
    work_index: int,
    thread_index: int,
    work_shape: tuple[int, int, int],
    part_bounds: HostArray,
    layout: HistogramLayout,
    params: SplitParams,
    sampler: FeatureSampler,
    feature_mask: HostArray,
    monotonic_cst: HostArray | None,
    X_binned: SparseBins,
    bin_offsets: HostArray,
    quantized_gradients: HostArray,
    row_indices: HostArray,
    node_ranges: HostArray,
    scratch: SparseSearchScratch,
    scores: HostArray,
    splits: HostArray,
) -> None:
    """Search `nodes_per_item` nodes of a level, over one range of features from `part_bounds`.

    `feature_mask` is (node, feature), or one row for all nodes. `scores` and `splits` are fields of
    `SplitCandidates`, indexed by (node, part, CANDIDATES_PER_PART).
    """
    level_start, n_level_nodes, nodes_per_item = work_shape
    n_parts, n_stats = len(part_bounds) - 1, layout.n_stats
    node_batch, part = divmod(work_index, n_parts)
    totals = scratch.stats[thread_index, 1]
    histogram, bin_indices = scratch.histograms[thread_index], scratch.bin_indices[thread_index]
    first = node_batch * nodes_per_item
    for position in range(first, min(first + nodes_per_item, n_level_nodes)):
        node = level_start + position
        primary = (position * n_parts + part) * CANDIDATES_PER_PART
        reset_candidate(scores, splits, primary)
        reset_candidate(scores, splits, primary + 1)
        _compute_totals(row_indices, node_ranges[node], quantized_gradients, layout, totals)
        if (
            count_node_rows(node_ranges, node) < 2
            or compute_required_score(totals, 0, 1, layout, params) >= MAX_SCORE
        ):
            continue
        feature_range = part_bounds[part], part_bounds[part + 1]
        n_present = _accumulate_entries(
            row_indices,
            node_ranges[node],
            feature_range,
            X_binned,
            bin_offsets,
            quantized_gradients,
            layout,
            scratch,
            thread_index,
        )
        start = get_permutation_start(sampler.seed, position, sampler.prime)
        stride = get_permutation_stride(sampler.seed, position, sampler.prime)
        inverse_stride = _compute_modular_inverse(stride, sampler.prime)
        for feature in scratch.present_features[thread_index, :n_present]:
            # This also zeroes the feature's scratch, so it must precede every `continue`.
            n_bins = _compact_feature(
                feature, X_binned.default_bins[feature], bin_offsets, n_stats, scratch, thread_index
            )
            if not feature_mask[min(position, len(feature_mask) - 1), feature]:
                continue
            rank = _compute_feature_rank(feature, start, inverse_stride, layout, sampler)
            feature_tag, candidate = pack_feature_tag(to_int(feature), rank, sampler), primary
            if rank >= sampler.n_sampled:
                candidate += 1
                if (
                    not sampler.shuffle_features
                    or splits[primary] >= 0
                    or 0 <= splits[candidate] < feature_tag
                ):
                    continue
            # Among fallback features the lowest rank wins, whatever its score.
            previous_score = scores[2 * candidate]
            scores[2 * candidate] = previous_score if candidate == primary else NO_SPLIT
            monotonic_sign = 0 if monotonic_cst is None else monotonic_cst[feature]
            search_compact_histogram(
                histogram,
                bin_indices,
                n_bins,
                n_stats,
                1,
                feature_tag,
                monotonic_sign,
                layout,
                params,
                scores,
                splits,
                candidate,
            )
            if scores[2 * candidate] < 0:
                scores[2 * candidate] = previous_score


@jit_inline
def _compute_totals(
    row_indices: HostArray,
    ranges: HostArray,
    quantized_gradients: HostArray,
    layout: HistogramLayout,
    totals: HostArray,
) -> None:
    for stat in range(layout.n_stats):
        total = 0
        for shard in range(len(ranges)):
            for row in row_indices[ranges[shard, 0] : ranges[shard, 1]]:
                total += get_quantized_stat(quantized_gradients, row, stat, layout)
        totals[stat] = total


@jit_inline
def _accumulate_entries(
    row_indices: HostArray,
    ranges: HostArray,
    feature_range: tuple[int, int],
    X_binned: SparseBins,
    bin_offsets: HostArray,
    quantized_gradients: HostArray,
    layout: HistogramLayout,
    scratch: SparseSearchScratch,
    thread_index: int,
) -> int:
    """Fill the thread's `bin_sums` and `occupancy`, and return how many features are present."""
    bin_sums, occupancy = scratch.bin_sums[thread_index], scratch.occupancy[thread_index]
    row_stats, n_present, n_stats = scratch.stats[thread_index, 0], 0, layout.n_stats
    for shard in range(len(ranges)):
        for unsigned_row in row_indices[ranges[shard, 0] : ranges[shard, 1]]:
            row = to_int(unsigned_row)
            for stat in range(n_stats):
                row_stats[stat] = get_quantized_stat(quantized_gradients, row, stat, layout)
            first_entry = find_first_entry(X_binned, row, feature_range[0])
            for entry in range(first_entry, X_binned.starts[row + 1]):
                feature = to_int(X_binned.features[uint64(entry)])
                bin_index = to_int(X_binned.bin_indices[uint64(entry)])
                if feature >= feature_range[1]:
                    break
                # Bin 0 is always kept, so its bit doubles as the feature's "already listed" flag.
                scratch.present_features[thread_index, uint64(n_present)] = feature
                n_present += 1 - (occupancy[uint64(4 * feature)] & 1)
                occupancy[uint64(4 * feature)] |= 1
                occupancy[uint64(4 * feature + (bin_index >> 6))] |= 1 << (bin_index & 63)
                index = (bin_offsets[uint64(feature)] + bin_index) * n_stats
                for stat in range(n_stats):
                    bin_sums[uint64(index + stat)] += row_stats[stat]
    return n_present


@jit_inline
def _compact_feature(
    feature: int,
    default_bin: int,
    bin_offsets: HostArray,
    n_stats: int,
    scratch: SparseSearchScratch,
    thread_index: int,
) -> int:
    """Move a feature's `bin_sums` into the thread's compact histogram, and return its bin count."""
    bin_sums = scratch.bin_sums[thread_index, bin_offsets[feature] * n_stats :]
    occupancy, totals = (
        scratch.occupancy[thread_index, 4 * feature :],
        scratch.stats[thread_index, 1],
    )
    histogram, bin_indices = scratch.histograms[thread_index], scratch.bin_indices[thread_index]
    occupancy[to_int(default_bin) >> 6] |= 1 << (to_int(default_bin) & 63)
    index = default_index = 0
    for word in range(4):
        mask, occupancy[word] = occupancy[word], 0
        while mask:
            bin_index = 64 * word + trailing_zeros(mask)
            mask &= mask - 1
            for stat in range(n_stats):
                previous = histogram[index - n_stats + stat] if index else 0
                histogram[index + stat] = bin_sums[bin_index * n_stats + stat] + previous
                bin_sums[bin_index * n_stats + stat] = 0
            bin_indices[index] = bin_index
            default_index = index if bin_index == default_bin else default_index
            index += n_stats
    for stat in range(n_stats):
        default_sum = totals[stat] - histogram[index - n_stats + stat]
        for later in range(default_index, index, n_stats):
            histogram[later + stat] += default_sum
    return index // n_stats


@jit_inline
def _compute_modular_inverse(value: int, prime: int) -> int:
    """Return value ** (prime - 2) % prime, by Fermat's little theorem."""
    inverse, exponent = 1, prime - 2
    while exponent:
        inverse = inverse * value % prime if exponent & 1 else inverse
        value, exponent = value * value % prime, exponent >> 1
    return inverse


@jit_inline
def _compute_feature_rank(
    feature: int, start: int, inverse_stride: int, layout: HistogramLayout, sampler: FeatureSampler
) -> int:
    """Invert `get_next_feature`: count the features that the node samples before this one."""
    if sampler.n_sampled == layout.n_features and not sampler.shuffle_features:
        return 0
    rank = n_strides = ((feature - start) * inverse_stride - 1) % sampler.prime
    for skipped in range(layout.n_features, sampler.prime):
        rank -= to_int(((skipped - start) * inverse_stride - 1) % sampler.prime < n_strides)
    return rank
