"""The fused kernel that builds histograms, subtracts them and searches them.

A *node group* is one node, or two siblings whose parent's histogram is stored. Only the sibling
with fewer rows is accumulated, and the other's histogram is the parent's minus that one.

A work item is one feature group of one node group. After accumulating the rows, it flushes,
subtracts and searches one segment at a time, while the segment is in the L1 cache. A histogram is
stored in a *slot* only if its node is large enough for subtraction to repay the memory traffic.
Otherwise each segment overwrites the previous one in the thread's scratch. In the smallest nodes,
`histogram.small_nodes` builds each feature separately, without its empty bins.

Near the root there are too few work items for the threads, so a large node is *sharded*: each shard
of its rows is a work item. They add to the node's slot under a lock, and the last one searches.
"""

from typing import NamedTuple

from numba import int64, uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.node_format import get_bin_threshold
from arrayboost.backends.common.primitives import to_int
from arrayboost.backends.common.split_math import center_threshold
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.histogram.constants import (
    BINS_PER_VECTOR,
    MAX_ACCUMULATED_ROWS,
    MAX_SEGMENT_BINS,
)
from arrayboost.backends.cpu.histogram.feature_groups import FeatureGroups, count_segment_bins
from arrayboost.backends.cpu.histogram.small_nodes import N_KEPT_BINS
from arrayboost.backends.cpu.records import NONE, Record, Records, load_tuple
from arrayboost.backends.cpu.simd.intrinsics import atomic_or, atomic_swap
from arrayboost.backends.cpu.simd.vectors import (
    broadcast_scalar,
    count_lanes_less,
    load_vector,
    store_vector,
)
from arrayboost.backends.cpu.split.numerical import search_thresholds
from arrayboost.backends.cpu.threading.dispatch import (
    ACCUMULATE_DENSE_ROWS,
    ACCUMULATE_SPARSE_ROWS,
    BUILD_SMALL_HISTOGRAM,
    COMPLETE_SPARSE_GROUP,
    FLUSH_BLOCK_SEGMENT,
    FLUSH_FEATURE,
    SEARCH_BLOCK_SEGMENT,
    SEARCH_CATEGORIES,
    UNPACK_FEATURES,
    call_kernel,
)
from arrayboost.backends.records import HistogramLayout, SplitCandidates, SplitParams

# A lock word is _LOCKED | _WRITTEN | _SHARD_DONE * (number of finished shards).
_LOCKED, _WRITTEN, _SHARD_DONE = 1, 2, 4


class HistogramStorage(NamedTuple):
    histograms: HostArray
    """Flat int64: scratch for each thread, and then the slots."""
    locks: HostArray
    """(slot, feature group) lock words, which are 0 between steps."""
    scratch_size: int
    slots_offset: int
    slot_size: int


class SearchContext(NamedTuple):
    """The constraints on a step's splits, and where its results go."""

    layout: HistogramLayout
    params_buffer: HostArray
    """Holds the `SplitParams`."""
    feature_mask: HostArray
    """(node, feature), from the step's `first_masked_node`."""
    is_categorical: HostArray
    kept_bins: HostArray
    """One row per thread; see `histogram.small_nodes`."""
    candidates: SplitCandidates
    """Indexed by (node of the step, thread)."""


@jit_inline
def build_and_search_histograms(
    work_index: int,
    _a: int,
    _b: int,
    thread_index: int,
    kernels: HostArray,
    steps: Records,
    node_groups: Records,
    node_ranges: HostArray,
    row_buffer_size: int,
    groups: FeatureGroups,
    storage: HistogramStorage,
    context: SearchContext,
    monotonic_cst: HostArray | None,
) -> None:
    """Process one work item. `work_index` is a flat index into (shard, feature group, node group).

    With shards outermost, a thread that starts on its range of work items reads the rows that it
    partitioned. The step's flags can disable either the building or the search.
    """
    step, n_groups, n_shards = steps[0], len(groups.starts) - 1, node_ranges.shape[1]
    n_pairs = step.n_node_groups * n_groups
    shard, pair = divmod(work_index, n_pairs)
    group, node_group_index = divmod(pair, step.n_node_groups)
    node_group, layout = node_groups[node_group_index], context.layout
    row_offset = step.depth % 2 * row_buffer_size
    # One work item does all of an unsharded node. Such items are spread evenly over the shards.
    if not node_group.is_sharded and shard != pair * step.items_per_pair // n_pairs:
        return
    first_shard, stop_shard = (shard, shard + 1) if node_group.is_sharded else (0, n_shards)
    ranges = node_ranges[node_group.node, first_shard:stop_shard]
    lock = node_group.slot * n_groups + group
    is_small = node_group.is_small > 0 and group < groups.n_dense

    state, row_batch, is_last_batch = 0, 0, False
    while not is_last_batch:
        is_last_batch = is_complete = (
            not step.builds_histograms
            or is_small
            or _accumulate_row_batch(
                kernels, group, groups.n_dense, ranges, row_offset, row_batch, thread_index
            )
        )
        if node_group.is_sharded:
            state = _acquire_lock(storage.locks, lock) + _SHARD_DONE * is_last_batch
            is_complete = state // _SHARD_DONE == n_shards
        must_persist = row_batch > 0 or not is_last_batch
        params = load_tuple(context.params_buffer, SplitParams)
        for segment in groups.segments[groups.starts[group] : groups.starts[group + 1]]:
            offset = _get_segment_offset(
                segment, node_group.slot, must_persist, groups, storage, layout, thread_index
            )
            n_bins = count_segment_bins(groups, segment)
            if is_small:
                if not is_feature_allowed(step, context, node_group.node, segment):
                    continue
                call_kernel(
                    kernels, BUILD_SMALL_HISTOGRAM, segment, offset, node_group.node, thread_index
                )
                n_bins = to_int(context.kept_bins[thread_index, N_KEPT_BINS])
            elif step.builds_histograms:
                is_feature = segment < layout.n_features
                flush = FLUSH_FEATURE if is_feature else FLUSH_BLOCK_SEGMENT
                call_kernel(kernels, flush, segment, offset, state & _WRITTEN, thread_index)
            if step.searches_splits and is_complete:
                _search_segment(
                    kernels,
                    segment,
                    offset,
                    n_bins,
                    is_small,
                    step,
                    node_group,
                    groups,
                    storage,
                    context,
                    params,
                    monotonic_cst,
                    thread_index,
                )
        state, row_batch = state | _WRITTEN, row_batch + 1
        if node_group.is_sharded:
            atomic_swap(storage.locks, lock, 0 if is_complete else state)


@jit_inline
def _accumulate_row_batch(
    kernels: HostArray,
    group: int,
    n_dense: int,
    ranges: HostArray,
    row_offset: int,
    row_batch: int,
    thread_index: int,
) -> bool:
    """Accumulate batch `row_batch` of the rows in `ranges`, and return whether it is the last.

    A batch is `MAX_ACCUMULATED_ROWS` consecutive rows of the concatenated ranges.
    """
    accumulate, complete, index_in_kind = ACCUMULATE_DENSE_ROWS, UNPACK_FEATURES, group
    if group >= n_dense:
        accumulate = ACCUMULATE_SPARSE_ROWS
        complete = COMPLETE_SPARSE_GROUP
        index_in_kind = group - n_dense
    batch_start = row_batch * MAX_ACCUMULATED_ROWS  # Relative to the current range.
    for shard in range(len(ranges)):
        range_start, n_rows = row_offset + ranges[shard, 0], ranges[shard, 1] - ranges[shard, 0]
        start = range_start + max(batch_start, 0)
        stop = range_start + min(batch_start + MAX_ACCUMULATED_ROWS, n_rows)
        if stop > start:
            call_kernel(kernels, accumulate, index_in_kind, start, stop, thread_index)
        batch_start -= n_rows
    # UNPACK_FEATURES is registered only if there are packed features.
    if kernels[complete, 0]:
        call_kernel(kernels, complete, group, 0, 0, thread_index)
    return batch_start + MAX_ACCUMULATED_ROWS >= 0


@jit_inline
def _acquire_lock(locks: HostArray, lock: int) -> int:
    """Spin until the lock is free, take it, and return its word without `_LOCKED`."""
    state = _LOCKED
    while state & _LOCKED:
        state = atomic_or(locks, lock, _LOCKED)
    return state


@jit_inline
def _get_segment_offset(
    segment: int,
    slot: int,
    must_persist: bool,
    groups: FeatureGroups,
    storage: HistogramStorage,
    layout: HistogramLayout,
    thread_index: int,
) -> int:
    """Return a segment's offset in `storage.histograms`: in `slot`, or else in thread scratch.

    The scratch holds one sibling segment and then a whole feature group. Segments all reuse the
    start of the latter, unless they `must_persist` from one row batch to the next.
    """
    if slot != NONE:
        slot_offset = storage.slots_offset + slot * storage.slot_size
        return slot_offset + groups.histogram_offsets[segment] * layout.n_stats
    first_bin = MAX_SEGMENT_BINS + groups.accumulator_offsets[segment] * must_persist
    return thread_index * storage.scratch_size + first_bin * layout.n_stats


@jit_inline
def _search_segment(
    kernels: HostArray,
    segment: int,
    offset: int,
    n_bins: int,
    is_small: bool,
    step: Record,
    node_group: Record,
    groups: FeatureGroups,
    storage: HistogramStorage,
    context: SearchContext,
    params: SplitParams,
    monotonic_cst: HostArray | None,
    thread_index: int,
) -> None:
    """Search the built node's segment at `offset`, and then derive and search its sibling's."""
    layout, node = context.layout, node_group.node
    for is_sibling in range(1 + (node_group.sibling != NONE)):
        if is_sibling:
            parent = _get_segment_offset(
                segment, node_group.parent_slot, False, groups, storage, layout, thread_index
            )
            built = offset
            offset = parent if node_group.stores_sibling else thread_index * storage.scratch_size
            _subtract_histograms(storage.histograms, parent, built, offset, n_bins * layout.n_stats)
            node = node_group.sibling
        if segment >= layout.n_features:
            call_kernel(
                kernels,
                SEARCH_BLOCK_SEGMENT,
                segment - layout.n_features,
                offset,
                node,
                thread_index,
            )
            continue
        histogram = storage.histograms[uint64(offset) :]
        candidate = get_candidate_index(step, context, node, thread_index)
        if not is_feature_allowed(step, context, node, segment) or (
            n_bins == BINS_PER_VECTOR and _is_constant(histogram)
        ):
            continue
        if context.is_categorical[segment]:
            call_kernel(kernels, SEARCH_CATEGORIES, segment, offset, candidate, thread_index)
            continue
        is_improved = search_thresholds(
            histogram,
            n_bins,
            segment,
            monotonic_cst,
            0.0,
            layout,
            params,
            context.candidates,
            candidate,
        )
        if is_improved and is_small:
            split, kept_bins = context.candidates.splits[candidate], context.kept_bins[thread_index]
            index = get_bin_threshold(split)
            context.candidates.splits[candidate] = center_threshold(
                split, to_int(kept_bins[index]), to_int(kept_bins[index + 1])
            )


@jit_inline
def _subtract_histograms(
    histograms: HostArray, parent: int, child: int, out: int, size: int
) -> None:
    for i in range(0, size, BINS_PER_VECTOR):
        parent_sums = load_vector(histograms, parent + i, BINS_PER_VECTOR)
        child_sums = load_vector(histograms, child + i, BINS_PER_VECTOR)
        store_vector(histograms, out + i, parent_sums - child_sums)


@jit_inline
def is_feature_allowed(step: Record, context: SearchContext, node: int, feature: int) -> bool:
    first = step.first_masked_node
    return first == NONE or context.feature_mask[node - first, feature]


@jit_inline
def get_candidate_index(step: Record, context: SearchContext, node: int, thread_index: int) -> int:
    return (node - step.start) * len(context.kept_bins) + thread_index


@jit_inline
def _is_constant(histogram: HostArray) -> bool:
    """For a one-vector histogram: whether every hessian prefix sum is either 0 or the total."""
    hessians = load_vector(histogram, 0, BINS_PER_VECTOR)
    zeros = broadcast_scalar(BINS_PER_VECTOR, int64(0))
    totals = broadcast_scalar(BINS_PER_VECTOR, histogram[BINS_PER_VECTOR - 1])
    return count_lanes_less(zeros, hessians) + count_lanes_less(hessians, totals) <= BINS_PER_VECTOR
