"""Dense groups for per-tree column subsampling, which hold only the current tree's features.

A dense feature that is not packed with others has no byte column of its own. The groups end with
*spare columns* instead, into which each tree's sampled features are transposed. That costs a small
part of one histogram pass. Packed and sparse features are accumulated for every tree, and only
their search is skipped. Dense input uses them only where they are cheaper than spare columns.
"""

import numpy as np
from numba import uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.histogram.constants import COLUMN_STRIDE
from arrayboost.backends.cpu.histogram.feature_groups import FeatureGroupLayout
from arrayboost.backends.cpu.histogram.row_major import COLUMNS_PER_WORD
from arrayboost.backends.cpu.records import NONE
from arrayboost.backends.cpu.simd.intrinsics import allocate_on_stack
from arrayboost.backends.cpu.threading.chunks import CHUNK_ROWS, count_chunks

_TILE_ROWS = 512
"""A group's bytes for this many rows stay in the L1 cache while its words are written."""


class SpareColumns:
    """Updates the arrays of a `FeatureGroupLayout` in place, since kernels are bound to them."""

    def __init__(self, group_layout: FeatureGroupLayout) -> None:
        self.group_layout, groups = group_layout, group_layout.groups
        self.groups, self.columns = group_layout.spare_columns.T
        self.n_fixed_columns = group_layout.dense.n_columns.copy()
        self.fixed_segments = groups.segments[: groups.starts[-1]].copy()
        self.fixed_groups = np.repeat(np.arange(len(groups.starts) - 1), np.diff(groups.starts))

    def load_features(self, feature_mask: HostArray) -> None:
        """Fill the spare columns with the features of `feature_mask` that have no other column."""
        layout = self.group_layout
        features = layout.unassigned_features[feature_mask[layout.unassigned_features]]
        groups, columns = self.groups[: len(features)], self.columns[: len(features)]
        bins, n_columns = layout.dense.bins, layout.dense.n_columns
        n_columns[:] = self.n_fixed_columns + np.bincount(groups, minlength=len(bins))
        layout.groups.accumulator_offsets[features] = columns * COLUMN_STRIDE

        segment_groups = np.concatenate([self.fixed_groups, groups])
        order, starts = segment_groups.argsort(stable=True), layout.groups.starts
        layout.groups.segments[: len(order)] = np.concatenate([self.fixed_segments, features])[
            order
        ]
        starts[:] = segment_groups[order].searchsorted(np.arange(len(starts)))

        sources = np.full((len(bins), bins.shape[2]), NONE)
        sources[groups, columns] = features
        arguments = layout.X_binned, sources, bins.view(np.uint64)
        layout.thread_pool.parallel_for(
            _transpose_features, count_chunks(layout.n_rows), *arguments
        )


@jit_inline
def _transpose_features(
    chunk_index: int, thread_index: int, X_binned: HostArray, sources: HostArray, words: HostArray
) -> None:
    """Copy feature `sources[group, column]`, unless it is `NONE`, to that byte of each row.

    `words` is (group, row, word). Words are assembled in a contiguous tile, which vectorizes, so
    there is one strided store for eight bins.
    """
    tile = allocate_on_stack(uint64, _TILE_ROWS)
    stop = min((chunk_index + 1) * CHUNK_ROWS, X_binned.shape[1])
    for group in range(len(words)):
        for start in range(chunk_index * CHUNK_ROWS, stop, _TILE_ROWS):
            n_rows = min(stop - start, _TILE_ROWS)
            for word in range(words.shape[2]):
                features = sources[group, word * COLUMNS_PER_WORD :]
                mask = uint64(0)
                for byte in range(COLUMNS_PER_WORD):
                    mask |= uint64(255 * (features[byte] != NONE)) << uint64(8 * byte)
                if not mask:
                    continue
                _assemble_words(X_binned, features, start, n_rows, tile)
                target = words[group, start:, word]
                for i in range(uint64(n_rows)):
                    target[i] = target[i] & ~mask | tile[i] & mask


@jit_inline
def _assemble_words(
    X_binned: HostArray, features: HostArray, start: int, n_rows: int, tile: HostArray
) -> None:
    """Interleave the bins of eight `features`. `NONE` reads the last feature."""
    a, b = X_binned[features[0], start:], X_binned[features[1], start:]
    c, d = X_binned[features[2], start:], X_binned[features[3], start:]
    e, f = X_binned[features[4], start:], X_binned[features[5], start:]
    g, h = X_binned[features[6], start:], X_binned[features[7], start:]
    for i in range(uint64(n_rows)):
        low, high = _join_bytes(a[i], b[i], c[i], d[i]), _join_bytes(e[i], f[i], g[i], h[i])
        tile[i] = low | high << uint64(32)


@jit_inline
def _join_bytes(a: int, b: int, c: int, d: int) -> int:
    return uint64(a) | uint64(b) << uint64(8) | uint64(c) << uint64(16) | uint64(d) << uint64(24)
