"""Weighted quantiles of groups of rows, by radix selection.

A value's key is an unsigned integer with the order of the floats. Each pass fixes one digit of
every group's result, the most significant first: `accumulate_digit_weights` builds a histogram of
the rows that match the digits so far, and `select_digits` finds the bin that contains the rank.

A quantile's upper rank exceeds its lower rank by at most 1. So if the two fall in different bins,
the upper value is the smallest one in its bin, and the next pass finds it with an atomic maximum
of the complemented keys.

`histograms` is (group, digit % bins_per_lane, digit // bins_per_lane), so that each lane of a warp
reads consecutive digits with coalesced loads. It is zero between passes.
"""

from typing import Annotated, Any

from cupyx import jit

from arrayboost.backends.common.fixed_point import compute_lower_rank, compute_upper_rank
from arrayboost.backends.common.primitives import Value
from arrayboost.backends.cuda.kernel_params import GroupSelection, SelectionPass
from arrayboost.backends.cuda.kernels.arguments import NodeIndices, RowWeights
from arrayboost.backends.cuda.kernels.dialect import (
    AtomicInt64Ptr,
    Float64Ptr,
    Int32Ptr,
    Int64Ptr,
    UInt32Ptr,
    double_as_longlong,
    fabs,
    int32,
    int64,
    is_null,
    longlong_as_double,
    shfl_sync,
    uint32,
    uint64,
)
from arrayboost.backends.cuda.kernels.row_state import (
    has_node_indices,
    load_node_index,
    load_weight,
)
from arrayboost.backends.cuda.kernels.threads import (
    FULL_MASK,
    add_shared_uint64,
    get_global_thread_count,
    get_global_thread_index,
    get_lane_index,
    get_thread_index,
    load_shared_uint64,
    reduce_warp_sum,
    scan_warp_sum,
)
from arrayboost.backends.cuda.launch_config import THREADS_PER_BLOCK, WARP_SIZE

type GroupSelectionPtr = Annotated[Any, GroupSelection]

_MAX_INT64 = int64(2**63 - 1)
_CACHE_BITS = 11
_CACHE_SLOTS, _CACHE_WORDS = 1 << _CACHE_BITS, 2 << _CACHE_BITS
_CACHE_PROBES = 2
_HASH_MULTIPLIER = uint32(0x9E3779B1)


def accumulate_digit_weights(
    n_rows: int,
    step: SelectionPass,
    values: Float64Ptr,
    subtrahends: Float64Ptr,
    groups: NodeIndices,
    sample: RowWeights,
    selections: GroupSelectionPtr,
    upper_complements: AtomicInt64Ptr,
    candidates: Int32Ptr,
    candidate_stops: Int64Ptr,
    histograms: AtomicInt64Ptr,
) -> None:
    """Add the weights of the matching rows of `values - subtrahends` to `histograms`.

    `subtrahends` may be null, and so may `groups` if there is one group.

    Each thread compacts its matching rows in place, to the elements of `candidates` that its
    grid-stride loop visits before its `candidate_stops`. That needs no atomics or barriers, but
    every pass must have the same grid.

    Exponents and ties concentrate the rows in a few bins. So a thread block accumulates in a hash
    table in shared memory, which frequent bins enter first, and only the others use global atomics.
    """
    tags = jit.shared_memory(int32, _CACHE_SLOTS)
    cached_sums = jit.shared_memory(uint32, _CACHE_WORDS)
    for slot in range(get_thread_index(), _CACHE_SLOTS, THREADS_PER_BLOCK):
        tags[slot] = -1
        cached_sums[slot] = 0
        cached_sums[_CACHE_SLOTS + slot] = 0
    jit.syncthreads()
    thread = get_global_thread_index()
    stop = candidate_stops[thread] if step.reads_candidates else n_rows
    next_stop = thread
    last_upper_group = int64(-1)
    last_upper_key = int64(0)
    for index in range(thread, stop, get_global_thread_count()):
        row = int64(candidates[index]) if step.reads_candidates else index
        value = values[row] - (0.0 if is_null(subtrahends) else subtrahends[row])
        group = int64(load_node_index(groups, row) if has_node_indices(groups) else 0)
        weight = load_weight(sample.quantized, row) * int32(load_weight(sample.frequency, row) > 0)
        key = _encode_key(value, step.is_scale)
        prefix = key & step.prefix_mask
        if weight > 0 and (step.prefix_mask == 0 or prefix == selections[group].lower_prefix):
            _add_weight(_get_bin_index(step, group, key), weight, tags, cached_sums, histograms)
            if step.writes_candidates:
                candidates[next_stop] = int32(row)
                next_stop += get_global_thread_count()
        elif weight > 0 and prefix == selections[group].upper_prefix:
            # Skipping these keeps a bin of many ties from contending for one address.
            is_redundant = group == last_upper_group and key >= last_upper_key
            if not is_redundant:
                last_upper_group = group
                last_upper_key = key
                jit.atomic_max(upper_complements, group, uint64(~key))
    if step.writes_candidates:
        candidate_stops[thread] = next_stop
    jit.syncthreads()
    for slot in range(get_thread_index(), _CACHE_SLOTS, THREADS_PER_BLOCK):
        bin_index = tags[slot]
        if bin_index >= 0:
            total = load_shared_uint64(cached_sums + slot, _CACHE_SLOTS)
            jit.atomic_add(histograms, bin_index, total)


def _encode_key(value: float, is_scale: int) -> Value:
    """For a scale, 0 has the key of -0.0, which separates it from positive values in one pass."""
    if is_scale != 0 and value == 0.0:
        return _MAX_INT64
    negative_key = double_as_longlong(fabs(value)) ^ _MAX_INT64
    return negative_key if value < 0.0 and is_scale == 0 else ~negative_key


def _decode_key(key: int) -> Value:
    return longlong_as_double(key & _MAX_INT64 if key < 0 else ~key) + 0.0


def _get_bin_index(step: SelectionPass, group: int, key: int) -> Value:
    lane_bits = step.digit_bits - 5
    digit = (key >> step.shift) & ((1 << step.digit_bits) - 1)
    offset = (digit & ((1 << lane_bits) - 1)) * WARP_SIZE + (digit >> lane_bits)
    return int32((group << step.digit_bits) + offset)


def _add_weight(
    bin_index: int, weight: int, tags: Int32Ptr, cached_sums: UInt32Ptr, histograms: AtomicInt64Ptr
) -> None:
    first_slot = int32((uint32(bin_index) * _HASH_MULTIPLIER) >> uint32(32 - _CACHE_BITS))
    for probe in range(_CACHE_PROBES):
        slot = first_slot ^ probe
        tag = jit.atomic_cas(tags, slot, -1, bin_index)
        if tag < 0 or tag == bin_index:
            add_shared_uint64(cached_sums + slot, _CACHE_SLOTS, uint64(weight))
            return
    jit.atomic_add(histograms, bin_index, uint64(weight))


def select_digits(
    n_groups: int,
    step: SelectionPass,
    quantile: float,
    selections: GroupSelectionPtr,
    next_selections: GroupSelectionPtr,
    upper_complements: Int64Ptr,
    histograms: Int64Ptr,
    bounds: Float64Ptr,
) -> None:
    """Fix the next digit, with a warp for each group. The last pass writes (2, group) `bounds`."""
    group = get_global_thread_index() >> 5
    if group >= n_groups:
        return
    is_first = step.prefix_mask == 0
    selection = GroupSelection(0, 0, 0, 0)
    if not is_first:
        selection = selections[group]
    if is_first or selection.lower_rank > 0:
        bins = histograms + ((group << step.digit_bits) + get_lane_index())
        lane_weight = int64(0)
        for offset in range(0, 1 << int32(step.digit_bits), WARP_SIZE):
            lane_weight += bins[offset]
        weight_through = scan_warp_sum(lane_weight, 0)
        if is_first:
            selection = _initialize_selection(weight_through, quantile, step.is_scale)
        selection = _advance_selection(selection, step, bins, weight_through - lane_weight)
    if get_lane_index() == 0:
        next_selections[group] = selection
        if is_first:
            upper_complements[group] = 0
        if step.shift == 0:
            complement = upper_complements[group]
            upper_key = ~complement if complement != 0 else selection.upper_prefix
            is_empty = selection.lower_rank == 0
            bounds[group] = 0.0 if is_empty else _decode_key(selection.lower_prefix)
            bounds[n_groups + group] = 0.0 if is_empty else _decode_key(upper_key)


def _initialize_selection(weight_through: int, quantile: float, is_scale: int) -> GroupSelection:
    """`weight_through` is the cumulative weight at the end of this lane's bins."""
    total = shfl_sync(FULL_MASK, weight_through, WARP_SIZE - 1)
    # For a scale, only zeros have keys in the lower half.
    zero_weight = shfl_sync(FULL_MASK, weight_through, WARP_SIZE // 2 - 1)
    skipped = int64(0)
    if is_scale != 0 and min(compute_upper_rank(total, quantile), total) <= zero_weight:
        skipped = zero_weight
    lower_rank = skipped + max(compute_lower_rank(total - skipped, quantile), 1)
    upper_rank = skipped + compute_upper_rank(total - skipped, quantile)
    return GroupSelection(0, 0, min(lower_rank, total), min(upper_rank, total))


def _advance_selection(
    selection: GroupSelection, step: SelectionPass, bins: Int64Ptr, cumulative_weight: int
) -> GroupSelection:
    """Read and zero this lane's `bins`. The bins of the lower lanes sum to `cumulative_weight`."""
    lower_digit = int32(0)
    upper_digit = int32(0)
    weight_below = int64(0)
    for offset in range(0, 1 << int32(step.digit_bits), WARP_SIZE):
        weight = bins[offset]
        if weight != 0:
            bins[offset] = 0
        cumulative_weight += weight
        upper_digit += int32(cumulative_weight < selection.upper_rank)
        if cumulative_weight < selection.lower_rank:
            lower_digit += 1
            weight_below += weight
    lower_digit = reduce_warp_sum(lower_digit)
    upper_digit = max(lower_digit, reduce_warp_sum(upper_digit))
    weight_below = reduce_warp_sum(weight_below)
    return GroupSelection(
        selection.lower_prefix | int64(uint64(lower_digit) << uint64(step.shift)),
        selection.lower_prefix | int64(uint64(upper_digit) << uint64(step.shift)),
        selection.lower_rank - weight_below,
        selection.upper_rank - weight_below if upper_digit == lower_digit else 0,
    )
