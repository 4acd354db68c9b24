"""Selection of bin thresholds from the runs of a sorted sample, by one thread block per column.

The candidates are those of `common.sorting.find_candidate_thresholds`, and the rules are in
`common.threshold_rules`. A candidate is the index of the run below it. Every thread of the block
must call each helper except `_count_below`.
"""

from cupyx import jit

from arrayboost.backends.common.primitives import Value
from arrayboost.backends.common.sorting import N_QUANTILE_CANDIDATES
from arrayboost.backends.common.threshold_rules import (
    MAX_WEIGHT,
    compute_quantile_weight,
    is_light_weight,
    is_next_candidate_closer,
)
from arrayboost.backends.cuda.kernel_params import SampleShape
from arrayboost.backends.cuda.kernels.dialect import Float64Ptr, Int32Ptr, Int64Ptr, int32, int64
from arrayboost.backends.cuda.kernels.float_bits import decode_sort_key
from arrayboost.backends.cuda.kernels.threads import (
    WARPS_PER_BLOCK,
    get_block_index,
    get_thread_index,
    reduce_block_max,
    reduce_block_sum,
    scan_block_sum,
    sum_warp_results,
)
from arrayboost.backends.cuda.launch_config import THREADS_PER_BLOCK

_MAX_CANDIDATES = 3 * N_QUANTILE_CANDIDATES


def select_brackets(
    shape: SampleShape,
    max_bins: int,
    tail_refinement: float,
    run_keys: Int64Ptr,
    run_weights: Int64Ptr,
    run_counts: Int64Ptr,
    scratch: Int64Ptr,
    brackets: Float64Ptr,
) -> None:
    """Write the (column, max_bins, 2) `brackets`. A column's first pair holds their number.

    The three `run_*` arrays come from `find_runs`, and `scratch` is (column, row).
    """
    warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
    candidates = jit.shared_memory(int32, _MAX_CANDIDATES)
    buffer = jit.shared_memory(int32, _MAX_CANDIDATES)
    start = get_block_index() * shape.n_rows
    n_runs = run_counts[get_block_index()]
    out = brackets + get_block_index() * max_bins * 2
    n_candidates = int64(0)
    if n_runs > 1:
        grid_size = min(shape.n_rows, N_QUANTILE_CANDIDATES)
        _list_candidates(run_weights + start, n_runs, grid_size, candidates)
        _merge_candidates(candidates, grid_size, buffer)
        n_candidates = _drop_duplicates(
            buffer, 3 * grid_size, run_weights + start, candidates, warp_results
        )
    for index in range(get_thread_index(), n_candidates, THREADS_PER_BLOCK):
        buffer[index] = int32(n_candidates < max_bins)
    if n_candidates >= max_bins:
        weights = scratch + start
        _compute_weights(run_weights + start, n_runs, candidates, n_candidates, weights)
        max_light_weight = _find_max_light_weight(
            weights, n_candidates + 1, run_weights[start + n_runs - 1], max_bins, warp_results
        )
        n_steps = max_bins - 1
        n_steps -= _select_heavy(weights, n_candidates, max_light_weight, buffer, warp_results)
        _accumulate_light_weights(weights, n_candidates + 1, max_light_weight, warp_results)
        _select_quantiles(weights, n_candidates, n_steps, tail_refinement, buffer)
    n_selected = int64(0)
    for tile in range(0, n_candidates, THREADS_PER_BLOCK):
        candidate = tile + get_thread_index()
        is_selected = int64(candidate < n_candidates and buffer[candidate] != 0)
        pair = n_selected + scan_block_sum(is_selected, warp_results)
        n_selected += sum_warp_results(warp_results, WARPS_PER_BLOCK)
        for side in range(2 * is_selected):
            key = run_keys[start + candidates[candidate] + side]
            out[2 * pair + side] = decode_sort_key(key, shape.is_float32)
    if get_thread_index() == 0:
        out[0] = n_selected


def _list_candidates(run_weights: Int64Ptr, n_runs: int, grid_size: int, lists: Int32Ptr) -> None:
    """Write three sorted lists: below and above each quantile, and evenly spaced among the runs."""
    for index in range(get_thread_index(), grid_size, THREADS_PER_BLOCK):
        quantile = run_weights[n_runs - 1] * index // grid_size
        run = _count_below(run_weights, n_runs, quantile + 1)
        lists[index] = int32(min(max(run - 1, 0), n_runs - 2))
        lists[grid_size + index] = int32(min(run, n_runs - 2))
        lists[2 * grid_size + index] = int32(min(n_runs * index // grid_size, n_runs - 2))
    jit.syncthreads()


def _merge_candidates(lists: Int32Ptr, grid_size: int, merged: Int32Ptr) -> None:
    """An element's index in `merged` is the number that precede it; earlier lists win ties."""
    for index in range(get_thread_index(), 3 * grid_size, THREADS_PER_BLOCK):
        rank = index % grid_size
        for other in range(3):
            if other != index // grid_size:
                bound = lists[index] + int64(other < index // grid_size)
                rank += _count_below(lists + other * grid_size, grid_size, bound)
        merged[rank] = lists[index]
    jit.syncthreads()


def _count_below(sorted_values: Value, size: int, bound: int) -> Value:
    low = int64(0)
    high = int64(size)
    while low < high:
        middle = (low + high) >> 1
        if sorted_values[middle] < bound:
            low = middle + 1
        else:
            high = middle
    return low


def _drop_duplicates(
    merged: Int32Ptr, size: int, run_weights: Int64Ptr, distinct: Int32Ptr, warp_results: Int64Ptr
) -> Value:
    """Keep the first candidate with each cumulative weight, and return their number."""
    n_distinct = int64(0)
    for tile in range(0, size, THREADS_PER_BLOCK):
        index = tile + get_thread_index()
        is_first = index < size and (
            index == 0 or run_weights[merged[index]] != run_weights[merged[index - 1]]
        )
        rank = n_distinct + scan_block_sum(int64(is_first), warp_results)
        n_distinct += sum_warp_results(warp_results, WARPS_PER_BLOCK)
        if is_first:
            distinct[rank - 1] = merged[index]
    jit.syncthreads()
    return n_distinct


def _compute_weights(
    run_weights: Int64Ptr, n_runs: int, candidates: Int32Ptr, n_candidates: int, weights: Int64Ptr
) -> None:
    """Write the weight of each of the `n_candidates + 1` intervals that the candidates separate."""
    for index in range(get_thread_index(), n_candidates + 1, THREADS_PER_BLOCK):
        weight = run_weights[int64(candidates[index]) if index < n_candidates else n_runs - 1]
        weights[index] = weight - (run_weights[candidates[index - 1]] if index > 0 else 0)
    jit.syncthreads()


def _find_max_light_weight(
    weights: Int64Ptr, size: int, total: int, max_bins: int, warp_results: Int64Ptr
) -> Value:
    n_heavy = int64(0)
    ceiling = int64(MAX_WEIGHT)
    while True:
        heaviest = int64(0)
        n_tied = int64(0)
        for index in range(get_thread_index(), size, THREADS_PER_BLOCK):
            heaviest = max(heaviest, weights[index] if weights[index] < ceiling else 0)
        heaviest = reduce_block_max(heaviest, warp_results)
        for index in range(get_thread_index(), size, THREADS_PER_BLOCK):
            n_tied += int64(weights[index] == heaviest)
        n_tied = reduce_block_sum(n_tied, warp_results)
        for _ in range(max(n_tied, 1)):
            if is_light_weight(heaviest, total, max_bins, n_heavy):
                return heaviest
            n_heavy += 1
            total -= heaviest
        ceiling = heaviest


def _select_heavy(
    weights: Int64Ptr,
    n_candidates: int,
    max_light_weight: int,
    is_selected: Int32Ptr,
    warp_results: Int64Ptr,
) -> Value:
    """Select the candidates on both sides of each heavy value, and return their number."""
    n_selected = int64(0)
    for index in range(get_thread_index(), n_candidates, THREADS_PER_BLOCK):
        if max(weights[index], weights[index + 1]) > max_light_weight:
            is_selected[index] = 1
            n_selected += 1
    return reduce_block_sum(n_selected, warp_results)


def _accumulate_light_weights(
    weights: Int64Ptr, size: int, max_light_weight: int, warp_results: Int64Ptr
) -> None:
    """Replace `weights` by their prefix sums, in which a heavy value counts as 0."""
    total = int64(0)
    for tile in range(0, size, THREADS_PER_BLOCK):
        index = tile + get_thread_index()
        weight = weights[index] if index < size and weights[index] <= max_light_weight else 0
        prefix_sum = total + scan_block_sum(weight, warp_results)
        total += sum_warp_results(warp_results, WARPS_PER_BLOCK)
        if index < size:
            weights[index] = prefix_sum
    jit.syncthreads()


def _select_quantiles(
    prefix_sums: Int64Ptr,
    n_candidates: int,
    n_steps: int,
    tail_refinement: float,
    is_selected: Int32Ptr,
) -> None:
    """Select the candidate that is closest to each quantile. Several may have the same one."""
    for step in range(get_thread_index() + 1, n_steps + 1, THREADS_PER_BLOCK):
        target = compute_quantile_weight(step, n_steps, prefix_sums[n_candidates], tail_refinement)
        low = int64(0)
        high = n_candidates - 1
        while low < high:
            middle = (low + high) >> 1
            if is_next_candidate_closer(prefix_sums[middle], prefix_sums[middle + 1], target):
                low = middle + 1
            else:
                high = middle
        jit.atomic_add(is_selected, low, 1)
    jit.syncthreads()
