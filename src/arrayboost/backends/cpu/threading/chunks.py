"""Chunks: the ranges of rows that are the work items of a pass over all rows."""

from arrayboost.backends.cpu.decorators import jit_inline

CHUNK_ROWS = 2048
"""A float64 array has 16 KiB in a chunk, so a kernel's second pass over it hits the L1 cache."""


def count_chunks(n_rows: int) -> int:
    return -(-n_rows // CHUNK_ROWS)


@jit_inline
def get_chunk_slice(chunk_index: int) -> slice:
    return slice(chunk_index * CHUNK_ROWS, (chunk_index + 1) * CHUNK_ROWS)
