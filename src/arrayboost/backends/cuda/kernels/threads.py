"""Thread indices, and reductions, scans and atomics that combine the values of several threads.

Every thread of the warp or thread block must call an `accumulate_*`, a reduction or a scan; each
gets the result of the last two. `warp_results` is shared memory with one element per warp.
"""

from cupyx import jit

from arrayboost.backends.common.primitives import Value
from arrayboost.backends.cuda.kernels.dialect import (
    AtomicInt64Ptr,
    Int64Ptr,
    UInt32Ptr,
    double_as_longlong,
    int32,
    int64,
    longlong_as_double,
    shfl_sync,
    uint32,
    uint64,
)
from arrayboost.backends.cuda.launch_config import THREADS_PER_BLOCK, WARP_SIZE

FULL_MASK = uint32(0xFFFFFFFF)
WARPS_PER_BLOCK = THREADS_PER_BLOCK // WARP_SIZE
SPLIT_SENTINEL = 1 << 32
"""Greater than any packed split, so it loses every tie."""


def get_thread_index() -> Value:
    return int32(jit.threadIdx.x)


def get_lane_index() -> Value:
    return get_thread_index() & (WARP_SIZE - 1)


def get_warp_index() -> Value:
    return get_thread_index() >> 5


def get_block_index() -> Value:
    return int64(jit.blockIdx.x)


def get_global_thread_index() -> Value:
    return get_block_index() * THREADS_PER_BLOCK + get_thread_index()


def get_global_thread_count() -> Value:
    return int64(jit.gridDim.x) * THREADS_PER_BLOCK


def reduce_warp_sum(value: Value) -> Value:
    for step in jit.range(5, unroll=True):
        value += shfl_sync(FULL_MASK, value, get_lane_index() ^ (1 << step))
    return value


def reduce_warp_max(value: Value) -> Value:
    for step in jit.range(5, unroll=True):
        other = shfl_sync(FULL_MASK, value, get_lane_index() ^ (1 << step))
        value = max(value, other)
    return value


def scan_warp_sum(value: Value, log2_stride: int) -> Value:
    """Inclusive prefix sum over the lanes that are congruent modulo 2**log2_stride."""
    for step in range(log2_stride, 5):
        lower_sum = shfl_sync(FULL_MASK, value, max(get_lane_index() - (1 << step), 0))
        if get_lane_index() >= 1 << step:
            value += lower_sum
    return value


def reduce_block_max(value: Value, warp_results: Int64Ptr) -> Value:
    store_warp_result(reduce_warp_max(value), warp_results)
    for warp in range(WARPS_PER_BLOCK):
        value = max(value, warp_results[warp])
    return value


def reduce_block_sum(value: Value, warp_results: Int64Ptr) -> Value:
    store_warp_result(reduce_warp_sum(value), warp_results)
    return sum_warp_results(warp_results, WARPS_PER_BLOCK)


def reduce_block_score(score: float, warp_results: Int64Ptr) -> Value:
    """Return the maximum. Valid scores are ordered like their bits, and `NO_SPLIT` is negative."""
    return longlong_as_double(reduce_block_max(double_as_longlong(score), warp_results))


def reduce_block_split(split: int, has_best_score: bool, warp_results: Int64Ptr) -> Value:
    """Return the minimum `split` among the threads that have the best score."""
    return -reduce_block_max(-split if has_best_score else -SPLIT_SENTINEL, warp_results)


def accumulate_max(totals: AtomicInt64Ptr, index: int, value: int, warp_results: Int64Ptr) -> None:
    """Update `totals[index]` with the thread block's maximum, which must not be negative."""
    block_max = reduce_block_max(value, warp_results)
    if get_thread_index() == 0:
        jit.atomic_max(totals, index, uint64(block_max))


def accumulate_sum(totals: AtomicInt64Ptr, index: int, value: int, warp_results: Int64Ptr) -> None:
    block_sum = reduce_block_sum(value, warp_results)
    if get_thread_index() == 0:
        jit.atomic_add(totals, index, uint64(block_sum))


def scan_block_sum(value: Value, warp_results: Int64Ptr) -> Value:
    """Inclusive prefix sum. Afterwards `sum_warp_results` gives the thread block's total."""
    value = scan_warp_sum(value, 0)
    store_warp_result(value, warp_results)
    return value + sum_warp_results(warp_results, get_warp_index())


def sum_warp_results(warp_results: Int64Ptr, n_warps: int) -> Value:
    total = int64(0)
    for warp in range(n_warps):
        total += warp_results[warp]
    return total


def store_warp_result(value: Value, warp_results: Int64Ptr) -> None:
    jit.syncthreads()  # Other threads may still be reading the previous results.
    if get_lane_index() == WARP_SIZE - 1:
        warp_results[get_warp_index()] = value
    jit.syncthreads()


def add_shared_uint64(words: UInt32Ptr, high_offset: int, addend: Value) -> None:
    """Atomically add to the integer whose low and high halves are words[0] and words[high_offset].

    A 64-bit atomic add in shared memory is a compare-and-swap loop. Two 32-bit adds and a carry
    never retry. The sum is consistent only after the next barrier.
    """
    low = uint32(addend)
    carry = jit.atomic_add(words, 0, low) + low < low
    jit.atomic_add(words, high_offset, uint32(addend >> 32) + uint32(carry))


def load_shared_uint64(words: UInt32Ptr, high_offset: int) -> Value:
    return (uint64(words[high_offset]) << 32) | words[0]
