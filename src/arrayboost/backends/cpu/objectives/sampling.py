"""Row subsampling and the bootstrap.

Random numbers are hashes of a seed and a counter, so a sample does not depend on the backend or on
the number of threads.
"""

from numba import int64, uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.hashing import hash_random, subsample_frequency_weight
from arrayboost.backends.common.primitives import to_int
from arrayboost.backends.cpu.decorators import jit_inline, jit_kernel
from arrayboost.backends.cpu.objectives.row_weights import load_weight
from arrayboost.backends.cpu.simd.intrinsics import allocate_on_stack, hide_from_optimizer
from arrayboost.backends.cpu.threading.chunks import CHUNK_ROWS, get_chunk_slice

_DRAWS_PER_BLOCK = 256


@jit_inline
def subsample_rows(
    chunk_index: int,
    thread_index: int,
    frequency_weights: HostArray | None,
    first_row: int,
    seed: int,
    cutoff: int,
    out: HostArray,
) -> None:
    """Copy the frequency weight of each row whose hash is below `cutoff`, and write 0 otherwise.

    `first_row` is the index of the first row in the whole dataset.
    """
    chunk_out = out[get_chunk_slice(chunk_index)]
    for i in range(len(chunk_out)):
        row = chunk_index * CHUNK_ROWS + i
        weight = load_weight(frequency_weights, row)
        chunk_out[i] = subsample_frequency_weight(weight, first_row + row, seed, cutoff)


@jit_kernel
def count_bootstrap_draws(
    bounds: HostArray, seed: int, n_draws: int, guide_table: HostArray, counts: HostArray
) -> None:
    """Add to `counts[row]` the number of 32-bit draws in `bounds[row] <= draw < bounds[row + 1]`.

    This is inversion sampling with a guide table. The range of the draws is divided into `n_rows`
    equal buckets, and `guide_table` gets the first row of each. A linear search from there takes
    constant expected time, where a binary search would miss the cache at every step.
    """
    n_rows, bucket = len(counts), 0
    for row in range(n_rows):
        while bucket < n_rows and bucket << 32 < bounds[row + 1] * n_rows:
            guide_table[bucket] = row
            bucket += 1
    drawn_rows = allocate_on_stack(int64, _DRAWS_PER_BLOCK)
    for first_draw in range(0, n_draws, _DRAWS_PER_BLOCK):
        block = drawn_rows[: n_draws - first_draw]
        for i in range(len(block)):
            draw = hash_random(seed, first_draw + i)
            row = to_int(guide_table[uint64(draw * n_rows >> 32)])
            # The first step is unpredictable, so it has no branch.
            row += hide_from_optimizer(to_int(bounds[uint64(row + 1)] <= draw))
            while bounds[uint64(row + 1)] <= draw:
                row += 1
            block[i] = row
        # In a separate loop, no search waits for the address of the previous draw's store.
        for i in range(len(block)):
            counts[uint64(block[i])] += 1
