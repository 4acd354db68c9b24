"""The search of a block segment, whose layout `histogram.block_layout` defines.

An upper bound is tested for the eight features of a block at once. The few features that pass are
expanded to ordinary histograms, which `search_thresholds` scores exactly.

Let G and H be the node's totals and S = H + 2·l2. If either child has the gradient sum g, and a is
its hessian sum plus l2, the split scores G²/S + S·(g - a·G/S)² / (a·(S - a)). Summed over the
gradients, that reaches `min_score` if

    Σ (g - a·G/S)² >= excess·a·(S - a),  where excess = min_score/S - Σ (G/S)².
"""

import math
from typing import NamedTuple

from numba import int64, uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.primitives import to_float, to_int
from arrayboost.backends.common.split_math import MAX_SCORE
from arrayboost.backends.common.split_search import compute_required_score
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.histogram.constants import BINS_PER_VECTOR, TOTAL_BIN
from arrayboost.backends.cpu.numba_internals import trailing_zeros
from arrayboost.backends.cpu.records import NONE, Record, Records, load_tuple
from arrayboost.backends.cpu.simd.vectors import (
    blend_vectors,
    broadcast_scalar,
    convert_to_bitmask,
    convert_vector_to_float,
    count_nonzero_lanes,
    load_vector,
    store_vector,
)
from arrayboost.backends.cpu.split.gain_bounds import BOUND_TOLERANCE
from arrayboost.backends.cpu.split.histogram_search import (
    SearchContext,
    get_candidate_index,
    is_feature_allowed,
)
from arrayboost.backends.cpu.split.numerical import search_thresholds
from arrayboost.backends.records import HistogramLayout, SplitParams

_N_LANES = BINS_PER_VECTOR
_MIN_BINS_FOR_EMPTY_CHECK = 9 * _N_LANES
"""For a smaller block, testing the bound is faster than branching on whether it is empty."""

type _Bound = tuple[float, float, float]
"""The `excess`, an absolute tolerance, and S."""


class BlockScratch(NamedTuple):
    """Each array has one row per thread."""

    means: HostArray
    """G/S, indexed by statistic."""
    variant_offsets: HostArray
    """(statistic, lane): what the current variant adds to each prefix sum."""
    histograms: HostArray
    """One expanded feature."""


@jit_inline
def search_block_segment(
    segment_index: int,
    offset: int,
    node: int,
    thread_index: int,
    steps: Records,
    block_segments: Records,
    block_features: Records,
    histograms: HostArray,
    scratch: BlockScratch,
    context: SearchContext,
    monotonic_cst: HostArray | None,
) -> None:
    """Update the node's candidate from the (statistic, bin) segment at `histograms[offset:]`."""
    segment, layout = block_segments[segment_index], context.layout
    params = load_tuple(context.params_buffer, SplitParams)
    histogram, stat_stride = histograms[offset:], segment.n_bins
    candidate = get_candidate_index(steps[0], context, node, thread_index)
    required = compute_required_score(histogram, TOTAL_BIN, stat_stride, layout, params)
    if required >= MAX_SCORE or histogram[TOTAL_BIN] < 2 * params.min_hessian:
        return
    means, variant_offsets = scratch.means[thread_index], scratch.variant_offsets[thread_index]
    expanded = scratch.histograms[thread_index]
    total, squared_means = _compute_means(histogram, stat_stride, layout, params, means)
    # With several constrained outputs, `equalize_left_gradient` can round to above the bound.
    is_bounded = monotonic_cst is None or layout.n_gradients == 1
    block = 0
    while True:
        # The best score only rises, so the scan resumes with a tighter bound after each block.
        min_score = max(required, context.candidates.scores[2 * candidate], 0.0) * is_bounded
        bound = min_score / total - squared_means, min_score * total * BOUND_TOLERANCE, total
        block, lane_mask = _find_passing_block(
            histogram, segment, block, bound, means, variant_offsets, layout, params
        )
        if not lane_mask:
            return
        while lane_mask:
            lane, lane_mask = trailing_zeros(lane_mask), lane_mask & lane_mask - 1
            record = block_features[segment.first_feature + block * _N_LANES + lane]
            if is_feature_allowed(steps[0], context, node, record.feature):
                lane_start = _N_LANES * (1 + block * segment.height) + lane
                n_bins = _expand_feature(histogram, lane_start, segment, record, layout, expanded)
                search_thresholds(
                    expanded,
                    n_bins,
                    to_int(record.feature),
                    monotonic_cst,
                    0.0,
                    layout,
                    params,
                    context.candidates,
                    candidate,
                )
        block += 1


@jit_inline
def _compute_means(
    histogram: HostArray,
    stat_stride: int,
    layout: HistogramLayout,
    params: SplitParams,
    means: HostArray,
) -> tuple[float, float]:
    """Write each gradient's G/S to `means`. Return S and the sum of the squared means."""
    total, squared_means = to_float(histogram[TOTAL_BIN]) + 2.0 * params.l2, 0.0
    for stat in range(1, layout.n_gradients + 1):
        means[stat] = mean = to_float(histogram[stat * stat_stride + TOTAL_BIN]) / total
        squared_means += mean * mean
    return total, squared_means


@jit_inline
def _find_passing_block(
    histogram: HostArray,
    segment: Record,
    first_block: int,
    bound: _Bound,
    means: HostArray,
    variant_offsets: HostArray,
    layout: HistogramLayout,
    params: SplitParams,
) -> tuple[int, int]:
    """Return the next block in which a lane passes the bound, and a bit mask of those lanes."""
    stat_stride, block_size = segment.n_bins, segment.height * _N_LANES
    # Without AVX-512, LLVM moves a boolean vector across a branch one lane at a time. So results
    # are carried as floats, and converted to bits once per block.
    zeros, ones = broadcast_scalar(_N_LANES, 0.0), broadcast_scalar(_N_LANES, 1.0)
    _compute_variant_offsets(histogram, 0, 0, stat_stride, 0, layout, variant_offsets)
    for block in range(first_block, segment.n_blocks):
        first, passed = _N_LANES + block * block_size, zeros
        last = first + block_size - _N_LANES
        if block_size >= _MIN_BINS_FOR_EMPTY_CHECK and not count_nonzero_lanes(
            load_vector(histogram, last, _N_LANES)
        ):
            continue
        for variant in range(segment.n_variants):
            if segment.n_variants > 1:
                _compute_variant_offsets(
                    histogram, first, last, stat_stride, variant, layout, variant_offsets
                )
            for index in range(first, first + block_size, _N_LANES):
                passes = _test_bound(
                    histogram, index, stat_stride, bound, means, variant_offsets, layout, params
                )
                passed = blend_vectors(passes, ones, passed)
        lane_mask = convert_to_bitmask(passed >= ones)
        if lane_mask:
            return block, lane_mask
    return NONE, 0


@jit_inline
def _test_bound(
    histogram: HostArray,
    index: int,
    stat_stride: int,
    bound: _Bound,
    means: HostArray,
    offsets: HostArray,
    layout: HistogramLayout,
    params: SplitParams,
) -> HostArray:
    """Evaluate the module docstring's inequality for the eight splits at `index`."""
    excess = broadcast_scalar(_N_LANES, bound[0])
    squares = broadcast_scalar(_N_LANES, bound[1])
    total = broadcast_scalar(_N_LANES, bound[2])
    hessians = _load_child_sums(histogram, index, stat_stride, offsets, 0)
    min_hessian = max(params.min_hessian, 0 if params.count_stat else params.min_leaf_count)
    regularized = convert_vector_to_float(hessians) + broadcast_scalar(_N_LANES, params.l2)
    gradients = convert_vector_to_float(_load_child_sums(histogram, index, stat_stride, offsets, 1))
    deviations = gradients - regularized * broadcast_scalar(_N_LANES, means[1])
    squares = squares + deviations * deviations
    squares = _mask_small_children(squares, hessians, histogram[TOTAL_BIN], min_hessian)
    if layout.n_stats > 2:
        for stat in range(2, layout.n_gradients + 1):
            gradients = convert_vector_to_float(
                _load_child_sums(histogram, index, stat_stride, offsets, stat)
            )
            deviations = gradients - regularized * broadcast_scalar(_N_LANES, means[stat])
            squares = squares + deviations * deviations
        counts = _load_child_sums(histogram, index, stat_stride, offsets, params.count_stat)
        total_count = histogram[params.count_stat * stat_stride + TOTAL_BIN]
        squares = _mask_small_children(squares, counts, total_count, params.min_leaf_count)
    return squares >= excess * regularized * (total - regularized)


@jit_inline
def _load_child_sums(
    histogram: HostArray, index: int, stat_stride: int, offsets: HostArray, stat: int
) -> HostArray:
    prefix_sums = load_vector(histogram, index + stat * stat_stride, _N_LANES)
    return prefix_sums + load_vector(offsets, stat * _N_LANES, _N_LANES)


@jit_inline
def _mask_small_children(values: HostArray, sums: HostArray, total: int, min_sum: int) -> HostArray:
    """Replace `values` by NaN, which fails every test, where either child is below `min_sum`."""
    # The comparison is unsigned, so a sum below `min_sum` wraps around.
    shifted = sums - broadcast_scalar(_N_LANES, min_sum)
    is_valid = shifted <= broadcast_scalar(_N_LANES, total - 2 * min_sum)
    return blend_vectors(is_valid, values, broadcast_scalar(_N_LANES, math.nan))


@jit_inline
def _compute_variant_offsets(
    histogram: HostArray,
    first: int,
    last: int,
    stat_stride: int,
    variant: int,
    layout: HistogramLayout,
    out: HostArray,
) -> None:
    """`first` and `last` locate the block's first and last vectors."""
    for stat in range(layout.n_stats):
        start, offsets = stat * stat_stride, broadcast_scalar(_N_LANES, int64(0))
        if variant & 1:  # Add the default bin.
            totals = broadcast_scalar(_N_LANES, histogram[uint64(start + TOTAL_BIN)])
            offsets = totals - load_vector(histogram, start + last, _N_LANES)
        if variant & 2:  # Remove the missing-value bin.
            offsets = offsets - load_vector(histogram, start + first, _N_LANES)
        store_vector(out, stat * _N_LANES, offsets)


@jit_inline
def _expand_feature(
    histogram: HostArray,
    lane_start: int,
    segment: Record,
    record: Record,
    layout: HistogramLayout,
    out: HostArray,
) -> int:
    """Write one lane as ordinary (statistic, bin) prefix sums, and return their bin count."""
    n_bins = (record.max_bin // BINS_PER_VECTOR + 1) * BINS_PER_VECTOR
    for stat in range(layout.n_stats):
        lane, prefix_sums = histogram[stat * segment.n_bins + lane_start :], out[stat * n_bins :]
        total = histogram[stat * segment.n_bins + TOTAL_BIN]
        missing, non_default = lane[0] * record.has_missing, lane[(segment.height - 1) * _N_LANES]
        for bin_index in range(n_bins):
            is_below_default = to_int(bin_index < record.default_bin)
            n_summed = record.has_missing + max(record.max_bin - bin_index, 0) - is_below_default
            above = (lane[uint64((n_summed - 1) * _N_LANES)] if n_summed else 0) - missing
            prefix_sums[bin_index] = total - above - (total - non_default) * is_below_default
    return n_bins
