"""One pass of a stable, least-significant-digit radix sort of each segment of an array.

A segment is cut into chunks, one for each thread block. `count_digits` counts each chunk's digits.
`scatter_by_digit` sums those counts itself, by groups of chunks, so that a pass needs no launch for
a scan, and no thread block waits for another. Keys are compared as unsigned integers.
"""

from cupyx import jit

from arrayboost.backends.common.primitives import Value
from arrayboost.backends.cuda.kernel_params import RADIX_BITS
from arrayboost.backends.cuda.kernels.arguments import SortChunks
from arrayboost.backends.cuda.kernels.dialect import (
    Int32Ptr,
    Int64Ptr,
    ballot_sync,
    int32,
    int64,
    is_null,
    popc,
    shfl_sync,
    uint32,
)
from arrayboost.backends.cuda.kernels.threads import (
    FULL_MASK,
    WARPS_PER_BLOCK,
    get_block_index,
    get_lane_index,
    get_thread_index,
    get_warp_index,
    scan_block_sum,
)
from arrayboost.backends.cuda.launch_config import (
    SORT_CHUNKS_PER_GROUP,
    SORT_KEYS_PER_THREAD,
    THREADS_PER_BLOCK,
    WARP_SIZE,
)

N_DIGITS = 1 << RADIX_BITS
KEYS_PER_WARP = SORT_KEYS_PER_THREAD * WARP_SIZE
KEYS_PER_TILE = SORT_KEYS_PER_THREAD * THREADS_PER_BLOCK


def count_digits(shift: int, chunks: SortChunks, keys: Int64Ptr) -> None:
    """Write `chunks.counts`, and add them to `chunks.group_counts`, which must start as zeros."""
    counts = jit.shared_memory(int32, N_DIGITS)
    chunk = get_block_index()
    thread = get_thread_index()
    counts[thread] = 0
    jit.syncthreads()
    for index in range(chunks.starts[chunk] + thread, chunks.stops[chunk], THREADS_PER_BLOCK):
        jit.atomic_add(counts, _get_digit(keys[index], shift), 1)
    jit.syncthreads()
    chunks.counts[chunk * N_DIGITS + thread] = counts[thread]
    group = chunk // SORT_CHUNKS_PER_GROUP
    jit.atomic_add(chunks.group_counts, group * N_DIGITS + thread, counts[thread])


def scatter_by_digit(
    shift: int,
    chunks: SortChunks,
    next_group_counts: Int32Ptr,
    keys: Int64Ptr,
    values: Int32Ptr,
    sorted_keys: Int64Ptr,
    sorted_values: Int32Ptr,
) -> None:
    """Sort each segment by the digit at bit `shift`, and zero `next_group_counts`.

    `values` may be null. A chunk is processed a tile at a time. The tile is first sorted in shared
    memory, so that the keys of one digit are written to global memory as one run. Thread d keeps
    the destination of the next key whose digit is d.
    """
    tile_keys = jit.shared_memory(int64, KEYS_PER_TILE)
    tile_values = jit.shared_memory(int32, KEYS_PER_TILE)
    warp_offsets = jit.shared_memory(int32, WARPS_PER_BLOCK * N_DIGITS)
    displacements = jit.shared_memory(int64, N_DIGITS + WARPS_PER_BLOCK)
    warp_results = displacements + N_DIGITS
    chunk = get_block_index()
    thread = get_thread_index()
    if chunk % SORT_CHUNKS_PER_GROUP == 0:
        next_group_counts[chunk // SORT_CHUNKS_PER_GROUP * N_DIGITS + thread] = 0
    n_before = _sum_counts(chunks, chunks.first_chunks[chunk], chunk)
    n_in_segment = n_before + _sum_counts(chunks, chunk, chunks.stop_chunks[chunk])
    destination = chunks.starts[chunks.first_chunks[chunk]] + n_before
    destination += scan_block_sum(n_in_segment, warp_results) - n_in_segment

    for start in range(chunks.starts[chunk], chunks.stops[chunk], KEYS_PER_TILE):
        size = int32(min(chunks.stops[chunk] - start, KEYS_PER_TILE))
        n_in_tile = _count_warp_digits(shift, size, keys + start, warp_offsets)
        offset = scan_block_sum(n_in_tile, warp_results) - n_in_tile
        displacements[thread] = destination - offset
        destination += n_in_tile
        for warp in range(WARPS_PER_BLOCK):
            count = warp_offsets[warp * N_DIGITS + thread]
            warp_offsets[warp * N_DIGITS + thread] = int32(offset)
            offset += count
        jit.syncthreads()
        warp_start = get_warp_index() * KEYS_PER_WARP
        for first in range(warp_start, min(warp_start + KEYS_PER_WARP, size), WARP_SIZE):
            index = first + get_lane_index()
            key = keys[start + min(index, size - 1)]
            rank = _reserve_rank(_get_digit(key, shift), index < size, warp_offsets)
            if index < size:
                tile_keys[rank] = key
                if not is_null(values):
                    tile_values[rank] = values[start + index]
        jit.syncthreads()
        for index in range(thread, size, THREADS_PER_BLOCK):
            sorted_index = displacements[_get_digit(tile_keys[index], shift)] + index
            sorted_keys[sorted_index] = tile_keys[index]
            if not is_null(values):
                sorted_values[sorted_index] = tile_values[index]


def _get_digit(key: int, shift: int) -> Value:
    return int32((key >> shift) & (N_DIGITS - 1))


def _sum_counts(chunks: SortChunks, first_chunk: int, stop_chunk: int) -> Value:
    """Return the count of this thread's digit in range(first_chunk, stop_chunk)."""
    first_group = (first_chunk + SORT_CHUNKS_PER_GROUP - 1) // SORT_CHUNKS_PER_GROUP
    stop_group = stop_chunk // SORT_CHUNKS_PER_GROUP
    if first_group >= stop_group:
        return _sum_column(chunks.counts, first_chunk, stop_chunk)
    return (
        _sum_column(chunks.counts, first_chunk, first_group * SORT_CHUNKS_PER_GROUP)
        + _sum_column(chunks.group_counts, first_group, stop_group)
        + _sum_column(chunks.counts, stop_group * SORT_CHUNKS_PER_GROUP, stop_chunk)
    )


def _sum_column(counts: Int32Ptr, start: int, stop: int) -> Value:
    total = int64(0)
    for index in range(start, stop):
        total += counts[index * N_DIGITS + get_thread_index()]
    return total


def _count_warp_digits(shift: int, size: int, keys: Int64Ptr, warp_counts: Int32Ptr) -> Value:
    """Write the tile's (warp, digit) counts, and return the total for this thread's digit."""
    for warp in range(WARPS_PER_BLOCK):
        warp_counts[warp * N_DIGITS + get_thread_index()] = 0
    jit.syncthreads()
    warp_start = get_warp_index() * KEYS_PER_WARP
    warp_stop = min(warp_start + KEYS_PER_WARP, size)
    for index in range(warp_start + get_lane_index(), warp_stop, WARP_SIZE):
        jit.atomic_add(warp_counts, get_warp_index() * N_DIGITS + _get_digit(keys[index], shift), 1)
    jit.syncthreads()
    return _sum_column(warp_counts, 0, WARPS_PER_BLOCK)


def _reserve_rank(digit: int, is_valid: bool, warp_offsets: Int32Ptr) -> Value:
    """Return consecutive ranks, in lane order, to the valid lanes that have the same `digit`."""
    peers = ballot_sync(FULL_MASK, is_valid)
    for bit in jit.range(RADIX_BITS, unroll=True):
        is_set = (digit >> bit) & 1 != 0
        lanes = ballot_sync(FULL_MASK, is_set)
        peers &= lanes if is_set else ~lanes
    n_lower_peers = popc(peers & ~(FULL_MASK << uint32(get_lane_index())))
    first_rank = 0
    if is_valid and n_lower_peers == 0:
        first_rank = jit.atomic_add(warp_offsets, get_warp_index() * N_DIGITS + digit, popc(peers))
    first_peer = popc(~peers & (peers - uint32(1))) & (WARP_SIZE - 1)
    return shfl_sync(FULL_MASK, first_rank, first_peer) + n_lower_peers
