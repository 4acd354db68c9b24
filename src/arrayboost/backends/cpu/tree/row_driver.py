"""The buffers and the parallel loops of the searches from rows, for one level at a time."""

from functools import cached_property

import numpy as np

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.allreduce import SparseHistograms
from arrayboost.backends.cpu.histogram.row_major import pack_dense_groups
from arrayboost.backends.cpu.simd.alignment import allocate_aligned_zeros
from arrayboost.backends.cpu.split.compact_histograms import N_SCRATCH_ROWS
from arrayboost.backends.cpu.split.distributed_search import build_sparse_histogram
from arrayboost.backends.cpu.split.row_search import make_row_search_kernel
from arrayboost.backends.cpu.split.small_node_screening import (
    ScreeningScratch,
    allocate_screening_scratch,
    can_screen_features,
)
from arrayboost.backends.cpu.threading.pool import ThreadPool
from arrayboost.backends.records import (
    N_BIN_VALUES,
    FeatureSampler,
    HistogramLayout,
    SplitCandidates,
    SplitParams,
)

_WORK_ITEMS_PER_THREAD = 32

type LevelRows = tuple[HostArray, HostArray, HostArray]
"""The quantized gradients, the level's half of `row_indices`, and `node_ranges`."""


class RowSearchDriver:
    def __init__(
        self,
        thread_pool: ThreadPool,
        X_binned: Array,
        layout: HistogramLayout,
        stat_width: int,
        is_categorical: HostArray | None,
        monotonic_cst: HostArray | None,
    ) -> None:
        self.thread_pool, self.n_threads, self.layout = thread_pool, thread_pool.n_threads, layout
        self.stat_width, self.n_stat_blocks = stat_width, -(-layout.n_stats // stat_width)
        self.is_categorical, self.monotonic_cst = is_categorical, monotonic_cst
        self.target_items = _WORK_ITEMS_PER_THREAD * self.n_threads if self.n_threads > 1 else 1
        features, width = np.arange(layout.n_features), layout.feature_block_width
        min_bins, multipliers = np.zeros_like(features), np.ones_like(features)
        digits = np.stack([features, *divmod(features, width), min_bins, multipliers], axis=1)
        self.feature_blocks = pack_dense_groups(
            thread_pool, X_binned, digits, layout.n_feature_blocks, width
        )
        """(block, row, lane) bins with one feature per lane."""

    @cached_property
    def _scratch(self) -> tuple[HostArray, HostArray, ScreeningScratch]:
        row_size = (N_BIN_VALUES + 8) * self.n_stat_blocks * self.stat_width
        return (
            allocate_aligned_zeros((self.n_threads, N_SCRATCH_ROWS, row_size), np.int64),
            allocate_aligned_zeros((self.n_threads, N_BIN_VALUES), np.uint8),
            allocate_screening_scratch(self.n_threads, self.layout),
        )

    def count_candidates(self, n_level_nodes: int, sampler: FeatureSampler) -> int:
        """Return the candidates for each node. A narrow level is divided by feature."""
        return max(1, min(sampler.n_sampled, self.target_items // n_level_nodes))

    def search_level(
        self,
        nodes: range,
        rows: LevelRows,
        split_params: SplitParams,
        sampler: FeatureSampler,
        feature_mask: HostArray | None,
        candidates: SplitCandidates,
    ) -> None:
        """Write `count_candidates` candidates for each of `nodes`."""
        n_parts = self.count_candidates(len(nodes), sampler)
        nodes_per_item = max(1, len(nodes) // (4 * self.target_items))
        use_screening = feature_mask is None and can_screen_features(
            self.layout, split_params, sampler, self.monotonic_cst
        )
        self.thread_pool.parallel_for(
            make_row_search_kernel(self.stat_width, int(self.n_stat_blocks == 1)),
            -(-len(nodes) // nodes_per_item) * n_parts,
            (nodes.start, len(nodes), nodes_per_item, n_parts),
            self.layout,
            split_params,
            sampler,
            use_screening,
            np.ones((1, self.layout.n_features), bool) if feature_mask is None else feature_mask,
            self.is_categorical,
            self.monotonic_cst,
            self.feature_blocks,
            *rows,
            *self._scratch,
            *candidates,
        )

    def build_sparse_histograms(
        self, nodes: HostArray, node_sizes: HostArray, features: HostArray, rows: LevelRows
    ) -> SparseHistograms:
        # Each node writes to a range of worst-case size, whose unused part is then removed.
        n_stats = self.layout.n_stats
        capacities = np.minimum(node_sizes, N_BIN_VALUES) * features.shape[1]
        offsets = np.cumulative_sum(capacities, include_initial=True)
        counts, bin_indices = np.empty(features.shape, np.int16), np.empty(offsets[-1], np.uint8)
        sums = np.empty((offsets[-1], n_stats), np.int64)
        self.thread_pool.parallel_for(
            build_sparse_histogram,
            len(nodes),
            nodes,
            features,
            offsets,
            self.layout,
            self.feature_blocks,
            *rows,
            np.zeros((self.n_threads, N_BIN_VALUES, n_stats), np.int64),
            np.zeros((self.n_threads, N_BIN_VALUES), np.uint8),
            SparseHistograms(counts, bin_indices, sums),
        )
        is_used = np.arange(offsets[-1]) < np.repeat(offsets[:-1] + counts.sum(axis=1), capacities)
        return SparseHistograms(counts, bin_indices[is_used], sums.compress(is_used, axis=0))
