"""Split finding for one node of a forest's tree, which scores its sampled features as one batch.

Most nodes of a fully grown tree have a few rows, so a loop over one feature's thresholds would be
too short to vectorize. Here each feature appends a *segment* to a batch, with the left sums of its
thresholds, and one vectorized loop scores the batch. Thresholds are appended in the order that
breaks ties, so the first maximum is the split that `common.split_search` selects.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import float64, int64, uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.categorical_search import write_category_bitset
from arrayboost.backends.common.feature_sampling import (
    get_next_feature,
    is_search_finished,
    pack_feature_tag,
)
from arrayboost.backends.common.hashing import get_permutation_start, get_permutation_stride
from arrayboost.backends.common.node_format import get_feature, pack_split
from arrayboost.backends.common.primitives import to_int, where
from arrayboost.backends.common.split_math import (
    MAX_SCORE,
    NO_SPLIT,
    center_threshold,
    compute_category_penalty,
    compute_split_score,
    satisfies_min_child,
    send_missing_to_heavier_child,
    square,
)
from arrayboost.backends.common.split_search import (
    compute_required_score,
    improves_candidate,
    reset_candidate,
    store_candidate,
)
from arrayboost.backends.cpu.decorators import jit_inline, jit_specialization
from arrayboost.backends.cpu.numba_internals import trailing_zeros
from arrayboost.backends.cpu.records import Record, Records, make_record_dtype
from arrayboost.backends.cpu.simd.alignment import allocate_aligned_zeros
from arrayboost.backends.cpu.simd.intrinsics import (
    allocate_on_stack,
    bitcast_to_float,
    bitcast_to_int,
)
from arrayboost.backends.cpu.simd.vectors import (
    broadcast_scalar,
    convert_to_bitmask,
    load_vector,
    store_vector,
)
from arrayboost.backends.cpu.split.bin_tables import (
    CLASS_OPERATIONS,
    N_TABLES,
    PAIR_OPERATIONS,
    BinTables,
    NodeRows,
    StridedBins,
    allocate_bin_tables,
    list_occupied_bins,
)
from arrayboost.backends.cpu.split.categorical import KEY_BUFFER_SIZE, MAX_KEY, sort_by_rank
from arrayboost.backends.records import (
    N_BIN_VALUES,
    FeatureSampler,
    HistogramLayout,
    SplitCandidates,
    SplitParams,
)

_MIN_FULL_BATCH = 128
"""A batch is scored once it has this many thresholds, which keeps it in the L1 cache."""
_BATCH_SIZE = _MIN_FULL_BATCH + 2 * N_BIN_VALUES + 24
"""Includes padding for whole vectors."""
_N_LANES = 4

_SEGMENT = make_record_dtype(np.int64, "tag start first_bin n_bins has_missing")
"""A feature's thresholds begin at `start` in the batch, and its bins at `first_bin`. If it
`has_missing` values, each threshold occurs twice: with those on the left, then on the right."""


class BatchScratch(NamedTuple):
    tables: BinTables
    left_sums: HostArray
    """(statistic, _BATCH_SIZE), flat, with the statistics of `tables.totals`."""
    bin_indices: HostArray
    """Each segment's non-empty bins or, for categories, their sorted keys."""
    segments: Records
    n_feature_bins: HostArray


def allocate_batch_scratch(n_gradients: int, n_feature_bins: HostArray) -> BatchScratch:
    return BatchScratch(
        allocate_bin_tables(n_gradients),
        allocate_aligned_zeros(((1 + n_gradients) * _BATCH_SIZE,), np.int64),
        allocate_aligned_zeros((_BATCH_SIZE,), np.int64),
        np.zeros(_MIN_FULL_BATCH + 1, _SEGMENT),
        n_feature_bins.astype(np.int32),
    )


@cache
def make_node_search(is_multiclass: bool) -> Callable[..., None]:
    operations = CLASS_OPERATIONS if is_multiclass else PAIR_OPERATIONS
    sum_node, accumulate_rows, list_sort_keys, extract_prefix_sums = operations

    @jit_specialization(is_multiclass)
    def append_segment(
        segment: Record,
        table: int,
        is_categorical: HostArray,
        n_gradients: int,
        scratch: BatchScratch,
    ) -> int:
        """Complete `segment` from a table, and return its number of thresholds."""
        tables, start, first_bin = scratch.tables, segment.start, segment.first_bin
        has_missing = to_int(tables.is_occupied[uint64(table * N_BIN_VALUES)])
        n_feature_bins = scratch.n_feature_bins[uint64(get_feature(segment.tag))]
        n_bins = list_occupied_bins(tables, table, n_feature_bins, scratch.bin_indices, first_bin)
        segment.n_bins, segment.has_missing = n_bins, has_missing
        bin_indices = scratch.bin_indices[first_bin : first_bin + n_bins]
        if is_categorical[get_feature(segment.tag)] and n_bins > 1:
            categories, keys = bin_indices[has_missing:], allocate_on_stack(int64, KEY_BUFFER_SIZE)
            list_sort_keys(tables, table, categories, n_gradients, keys)
            _sort_keys(keys, categories)
        left_sums = scratch.left_sums
        extract_prefix_sums(tables, table, bin_indices, n_gradients, left_sums, start, _BATCH_SIZE)
        if has_missing:
            for stat in range(1 + n_gradients):
                _insert_missing_right(left_sums, stat * _BATCH_SIZE + start, n_bins - 1)
        return (n_bins - 1) << has_missing

    @jit_specialization(is_multiclass)
    def search_node(
        rows: NodeRows,
        position: int,
        bins: StridedBins,
        is_categorical: HostArray,
        constant_stops: HostArray,
        layout: HistogramLayout,
        params: SplitParams,
        sampler: FeatureSampler,
        scratch: BatchScratch,
        candidate: SplitCandidates,
    ) -> None:
        """Write the node's best split to `candidate`, which has one element.

        Every row's hessian must be positive. Nodes must be searched depth first, from the left. A
        feature that is constant in a node then gets the node's `stop` in `constant_stops`, and the
        node's descendants, which are the later nodes that start before that, skip it.
        """
        reset_candidate(candidate.scores, candidate.splits, 0)
        n_gradients = sum_node(rows, layout.n_gradients, scratch.tables)
        node_layout = _replace_gradient_count(layout, n_gradients)
        required_score = compute_required_score(scratch.tables.totals, 0, 1, node_layout, params)
        if required_score >= MAX_SCORE:
            return
        feature = get_permutation_start(sampler.seed, position, sampler.prime)
        stride = get_permutation_stride(sampler.seed, position, sampler.prime)
        features, tags = allocate_on_stack(int64, N_TABLES), allocate_on_stack(int64, N_TABLES)
        store_vector(features, 0, broadcast_scalar(N_TABLES, int64(0)))
        # Every split of two rows has the same score, so the first valid one wins.
        has_two_rows = rows.stop - rows.start == 2
        rank = table = n_tables = n_thresholds = n_segments = n_listed_bins = 0
        while True:
            if table == n_tables:
                table = n_tables = 0
                stop_rank = max(sampler.n_sampled, rank + 1)
                while rank < stop_rank and n_tables < (1 if has_two_rows else N_TABLES):
                    feature = get_next_feature(feature, stride, layout.n_features, sampler)
                    features[uint64(n_tables)] = feature
                    tags[uint64(n_tables)] = pack_feature_tag(feature, rank, sampler)
                    n_tables += to_int(constant_stops[uint64(feature)] <= rows.start)
                    rank += 1
                if n_tables:
                    accumulate_rows(rows, bins, features, n_tables, scratch.tables)

            penalty, is_isolated = 0.0, False
            if table < n_tables:
                segment, appended = scratch.segments[uint64(n_segments)], features[uint64(table)]
                # A penalty applies to a whole batch, so its feature is scored alone.
                is_isolated = (
                    is_categorical[appended] and appended >= params.first_penalized_feature
                )
                if not (is_isolated and n_segments):
                    segment.tag = tags[uint64(table)]
                    segment.start, segment.first_bin = n_thresholds, n_listed_bins
                    size = append_segment(segment, table, is_categorical, n_gradients, scratch)
                    n_listed_bins += segment.n_bins * to_int(size > 0)
                    n_thresholds, n_segments = n_thresholds + size, n_segments + to_int(size > 0)
                    constant_stops[uint64(appended)] = rows.stop * to_int(size == 0)
                    table += 1
                    if is_isolated:
                        penalty = _compute_penalty(segment, params)

            is_sample_complete = table == n_tables and rank >= sampler.n_sampled
            is_due = is_sample_complete or is_isolated or has_two_rows
            if n_thresholds >= (1 if is_due else _MIN_FULL_BATCH):
                scratch.segments[uint64(n_segments)].start = n_thresholds
                best, score = _find_best_threshold(n_thresholds, n_gradients, params, scratch)
                _store_split(
                    best, score, required_score + penalty, is_categorical, scratch, candidate
                )
                n_thresholds = n_segments = n_listed_bins = 0
            if has_two_rows and candidate.scores[0] >= 0:
                return
            if is_sample_complete and (
                rank == layout.n_features or is_search_finished(rank, candidate.scores[0], sampler)
            ):
                return

    return search_node


@jit_inline
def _replace_gradient_count(layout: HistogramLayout, n_gradients: int) -> HistogramLayout:
    return HistogramLayout(*(layout[:3] + (n_gradients, 1 + n_gradients) + layout[5:]))  # noqa: RUF005


@jit_inline
def _sort_keys(keys: HostArray, out: HostArray) -> None:
    """Sort `keys[:len(out)]` into `out`. Up to four, as in most nodes, take a sorting network."""
    n_keys = len(out)
    if n_keys > 4:
        sort_by_rank(keys, n_keys, out)
        return
    a, b = keys[0], where(n_keys > 1, keys[1], MAX_KEY)
    c, d = where(n_keys > 2, keys[2], MAX_KEY), where(n_keys > 3, keys[3], MAX_KEY)
    a, b, c, d = min(a, b), max(a, b), min(c, d), max(c, d)
    a, c, b, d = min(a, c), max(a, c), min(b, d), max(b, d)
    # Writing in reverse order overwrites the padding that `min` moves into range.
    out[min(3, n_keys - 1)], out[min(2, n_keys - 1)] = d, max(b, c)
    out[min(1, n_keys - 1)], out[0] = min(b, c), a


@jit_inline
def _compute_penalty(segment: Record, params: SplitParams) -> float:
    return compute_category_penalty(
        get_feature(segment.tag),
        segment.n_bins - segment.has_missing,
        params.first_penalized_feature,
        params.category_penalty,
    )


@jit_inline
def _insert_missing_right(left_sums: HostArray, start: int, n_thresholds: int) -> None:
    """Follow each left sum from `start` by that sum without the first, of the missing values."""
    missing = left_sums[uint64(start)]
    for i in range(n_thresholds - 1, -1, -1):
        left = left_sums[uint64(start + i)]
        left_sums[uint64(start + 2 * i)] = left
        left_sums[uint64(start + 2 * i + 1)] = left - missing


@jit_inline
def _find_best_threshold(
    n_thresholds: int, n_gradients: int, params: SplitParams, scratch: BatchScratch
) -> tuple[int, float]:
    """Return the index in the batch of the first maximum score, and that score."""
    left_sums, totals = scratch.left_sums, scratch.tables.totals
    # The padding has no hessian, and so no valid split.
    n_padded = uint64((n_thresholds + _N_LANES - 1) & -_N_LANES)
    store_vector(left_sums, n_thresholds, broadcast_scalar(_N_LANES, int64(0)))
    left_squares = allocate_on_stack(float64, _BATCH_SIZE)
    right_squares = allocate_on_stack(float64, _BATCH_SIZE)
    for stat in range(1, n_gradients):
        offset, total = uint64(stat * _BATCH_SIZE), totals[uint64(stat)]
        for i in range(n_padded):
            left = left_sums[offset + i]
            left_squares[i] = where(stat > 1, left_squares[i], 0.0) + square(left)
            right_squares[i] = where(stat > 1, right_squares[i], 0.0) + square(total - left)

    # The last gradient is fused into the scoring loop. Scores are compared by their bits.
    offset, total = uint64(n_gradients * _BATCH_SIZE), totals[uint64(n_gradients)]
    hessian, min_hessian = totals[0], max(params.min_hessian, params.min_leaf_count)
    score_bits, max_bits = allocate_on_stack(int64, _BATCH_SIZE), bitcast_to_int(NO_SPLIT)
    for i in range(n_padded):
        left_hessian, left = left_sums[i], left_sums[offset + i]
        left_term, right_term = square(left), square(total - left)
        if n_gradients > 1:
            left_term, right_term = left_squares[i] + left_term, right_squares[i] + right_term
        is_valid = satisfies_min_child(left_hessian, hessian, min_hessian)
        score_bits[i] = bitcast_to_int(
            compute_split_score(left_term, right_term, left_hessian, hessian, is_valid, params.l2)
        )
        max_bits = max(max_bits, score_bits[i])

    stop = mask = 0
    while not mask:
        is_max = load_vector(score_bits, stop, 16) == broadcast_scalar(16, max_bits)
        stop, mask = stop + 16, convert_to_bitmask(is_max)
    return stop - 16 + trailing_zeros(mask), bitcast_to_float(max_bits)


@jit_inline
def _store_split(
    threshold: int,
    score: float,
    required_score: float,
    is_categorical: HostArray,
    scratch: BatchScratch,
    candidate: SplitCandidates,
) -> None:
    """Store the split at index `threshold` of the batch, if it improves `candidate`."""
    index = 0
    while scratch.segments[uint64(index + 1)].start <= threshold:
        index += 1
    segment, (scores, splits, bitsets) = scratch.segments[uint64(index)], candidate
    if not improves_candidate(score, segment.tag, required_score, scores, splits, 0):
        return
    has_missing, bin_indices = segment.has_missing, scratch.bin_indices[segment.first_bin :]
    position, missing_go_right = (
        (threshold - segment.start) >> has_missing,
        threshold - segment.start & 1,
    )
    if not has_missing:
        left_hessian = scratch.left_sums[uint64(threshold)]
        missing_go_right = send_missing_to_heavier_child(0, left_hessian, scratch.tables.totals[0])
    if is_categorical[get_feature(segment.tag)]:
        sorted_split = pack_split(0, position + 1 - has_missing, missing_go_right)
        keys, n_categories = bin_indices[has_missing:], segment.n_bins - has_missing
        split = write_category_bitset(
            segment.tag, sorted_split, keys, n_categories, keys, False, 1, bitsets, 0
        )
    else:
        split = center_threshold(
            segment.tag | missing_go_right, bin_indices[position], bin_indices[position + 1]
        )
    store_candidate(score, split, required_score, scores, splits, 0)
