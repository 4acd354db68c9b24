"""Sizes that the histogram layout and the kernels that read it must agree on."""

from arrayboost.backends.records import N_BIN_VALUES

BINS_PER_VECTOR = 8
"""Histograms are processed this many bins at a time, and are padded to a multiple of it."""
MAX_SEGMENT_BINS = BINS_PER_VECTOR * N_BIN_VALUES
COLUMN_STRIDE = N_BIN_VALUES + 24
"""Accumulator bins from one byte column of a dense group to the next.

A power of two would map the first bins of every column to the same cache sets.
"""
ENTRY_UNROLL = 4
"""Each row's entries in a sparse group are padded to a multiple of this."""
TOTAL_BIN = ENTRY_UNROLL
"""The bin that sums all rows, within the `BINS_PER_VECTOR` header bins of a sparse group.

The bins before it absorb the padding entries, and hold meaningless sums.
"""
MAX_ACCUMULATED_ROWS = 1 << 16
"""An int32 accumulator cannot overflow within this many int16 statistics."""
PREFETCH_DISTANCE = 32
"""In rows. Arrays of row indices are padded by this much, since kernels read that far ahead."""
