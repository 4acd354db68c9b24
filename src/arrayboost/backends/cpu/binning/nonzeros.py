"""Converting a dense matrix that is mostly zeros to CSR.

The first pass compares 64 elements at a time and stores a bitmask of the nonzeros. The second
visits only the set bits, so it reads a small part of the matrix.
"""

import numpy as np
from numba import uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.primitives import to_int
from arrayboost.backends.cpu.binning.sparse import CsrEntries
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.numba_internals import trailing_zeros
from arrayboost.backends.cpu.simd.vectors import count_set_bits, get_nonzero_bitmask, load_vector
from arrayboost.backends.cpu.threading.pool import ThreadPool

_WORDS_PER_ITEM = 1024


def extract_nonzeros(
    thread_pool: ThreadPool, matrix: HostArray, max_entries: float
) -> CsrEntries | None:
    """Return the nonzeros of a C-contiguous matrix, or None if there are over `max_entries`.

    Elements are compared as bits, so -0.0 is stored.
    """
    elements = matrix.reshape(-1).view(f"u{matrix.itemsize}")
    bitmasks = np.empty(-(-len(elements) // 64), np.int64)
    counts = np.empty(-(-len(bitmasks) // _WORDS_PER_ITEM), np.int64)
    thread_pool.parallel_for(_mark_nonzeros, len(counts), elements, bitmasks, counts)
    item_starts = np.cumulative_sum(counts, include_initial=True)
    if item_starts[-1] > max_entries:
        return None
    starts = np.full(len(matrix) + 1, item_starts[-1])
    entries = CsrEntries(
        starts, np.empty(item_starts[-1], np.int32), np.empty(item_starts[-1], elements.dtype)
    )
    thread_pool.parallel_for(
        _gather_nonzeros, len(counts), elements, matrix.shape[1], bitmasks, item_starts, entries
    )
    return entries._replace(values=entries.values.view(matrix.dtype))


@jit_inline
def _mark_nonzeros(
    work_index: int, thread_index: int, elements: HostArray, bitmasks: HostArray, counts: HostArray
) -> None:
    count = 0
    for word in range(
        work_index * _WORDS_PER_ITEM, min((work_index + 1) * _WORDS_PER_ITEM, len(bitmasks))
    ):
        bits, block = 0, elements[64 * word : 64 * word + 64]
        if len(block) == 64:
            bits = get_nonzero_bitmask(load_vector(block, 0, 64))
        else:
            for i in range(len(block)):
                bits |= to_int(block[i] != 0) << i
        bitmasks[word], count = bits, count + count_set_bits(bits)
    counts[work_index] = count


@jit_inline
def _gather_nonzeros(
    work_index: int,
    thread_index: int,
    elements: HostArray,
    n_columns: int,
    bitmasks: HostArray,
    item_starts: HostArray,
    entries: CsrEntries,
) -> None:
    """Write a work item's entries, and the starts of the rows that begin among its elements."""
    first = work_index * _WORDS_PER_ITEM
    stop = min((work_index + 1) * _WORDS_PER_ITEM, len(bitmasks))
    position, next_row = item_starts[work_index], -(-64 * first // n_columns)
    for word in range(first, stop):
        bits = bitmasks[word]
        while bits:
            index, bits = 64 * word + trailing_zeros(bits), bits & bits - 1
            while next_row * n_columns <= index:
                entries.starts[next_row], next_row = position, next_row + 1
            entries.features[uint64(position)] = index - (next_row - 1) * n_columns
            entries.values[uint64(position)], position = elements[uint64(index)], position + 1
    for row in range(next_row, min(-(-64 * stop // n_columns), len(entries.starts) - 1)):
        entries.starts[row] = position
