"""The tree builder for `SparseBins`, whose cost follows the number of stored entries."""

from functools import cached_property

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.cpu.binning.sparse import CsrEntries, convert_to_csc
from arrayboost.backends.cpu.split.sparse_search import (
    CANDIDATES_PER_PART,
    SparseSearchScratch,
    search_sparse_rows,
)
from arrayboost.backends.cpu.threading.pool import ThreadPool
from arrayboost.backends.cpu.tree.builder import CpuTreeBuilder
from arrayboost.backends.cpu.tree.leaf_sums import LeafAggregator
from arrayboost.backends.cpu.tree.partition import SparsePartitionBins, assign_leaves_by_partition
from arrayboost.backends.fused_growth import TreeGrowthConfig
from arrayboost.backends.records import (
    N_BIN_VALUES,
    FeatureInfo,
    FeatureSampler,
    HistogramLayout,
    SparseBins,
    SplitParams,
)

_ENTRY_COST_IN_BINS = 8000
"""What one entry costs the search from rows over all depths, in histogram bins."""
_NODES_PER_THREAD = 64
"""Sparse splits are unbalanced, so one node holds most of the rows until a level is this wide."""


class _SparseLeafAggregator(LeafAggregator):
    """Partitioning by column is faster than a binary search in each row at each node."""

    def __init__(
        self,
        thread_pool: ThreadPool,
        bins: SparsePartitionBins,
        row_indices: HostArray,
        n_shards: int,
    ) -> None:
        super().__init__(thread_pool, bins.by_row)
        self.partition_bins, self.row_indices, self.n_shards = bins, row_indices, n_shards

    def assign_leaves(self, nodes: HostArray, bitsets: HostArray, leaves: HostArray) -> None:
        range_scratch = np.empty((self.n_shards, len(nodes), 3), np.int32)
        arguments = nodes, bitsets, self.partition_bins, self.row_indices, range_scratch, leaves
        self.thread_pool.parallel_for(assign_leaves_by_partition, self.n_shards, *arguments)


class SparseTreeBuilder(CpuTreeBuilder):
    min_rows_for_histograms = 2**62
    """Depthwise growth always searches from rows."""
    max_nodes_for_traversal = 0

    def __init__(
        self,
        thread_pool: ThreadPool,
        X_binned: SparseBins,
        layout: HistogramLayout,
        features: FeatureInfo,
    ) -> None:
        super().__init__(thread_pool, X_binned, layout, features)
        self.leaf_aggregator = _SparseLeafAggregator(
            thread_pool, self._partition_bins, self.row_indices, self.n_shards
        )

    @cached_property
    def _partition_bins(self) -> SparsePartitionBins:
        n_features, n_rows = self.X_binned.shape
        by_column = convert_to_csc(
            self.thread_pool, CsrEntries(*self.X_binned[:3]), n_features, True
        )
        scratch = np.empty((self.n_threads, n_rows), np.uint8)
        return SparsePartitionBins(self.X_binned, by_column, scratch)

    @cached_property
    def _bin_offsets(self) -> HostArray:
        return np.cumulative_sum(self.features.n_bins, dtype=np.int64, include_initial=True)

    @cached_property
    def _part_bounds(self) -> HostArray:
        """One range of features per thread, with similar entry counts."""
        column_starts = self._partition_bins.by_column.starts
        entry_bounds = column_starts[-1] * np.arange(1, self.n_threads) // self.n_threads
        inner_bounds = np.searchsorted(column_starts[1:], entry_bounds)
        return np.hstack([0, inner_bounds, self.layout.n_features])

    @cached_property
    def _search_scratch(self) -> SparseSearchScratch:
        n_threads, n_features, n_stats = self.n_threads, self.layout.n_features, self.layout.n_stats
        return SparseSearchScratch(
            bin_sums=np.zeros((n_threads, self._bin_offsets[-1] * n_stats), np.int64),
            occupancy=np.zeros((n_threads, 4 * n_features), np.int64),
            present_features=np.zeros((n_threads, n_features + 1), np.int64),
            histograms=np.zeros((n_threads, N_BIN_VALUES * n_stats), np.int64),
            bin_indices=np.zeros((n_threads, N_BIN_VALUES * n_stats), np.int64),
            # The padding keeps threads on separate cache lines.
            stats=np.zeros((n_threads, 2, n_stats + 16), np.int64),
        )

    def _should_fuse_growth(self, config: TreeGrowthConfig, needs_masks: bool) -> bool:
        """The search from rows reads every entry, so feature sampling does not make it cheaper."""
        is_sampled = config.sampler.n_sampled < self.layout.n_features
        unsampled = config._replace(
            sampler=config.sampler._replace(n_sampled=self.layout.n_features)
        )
        return super()._should_fuse_growth(unsampled, needs_masks or is_sampled)

    @cached_property
    def _min_rows_per_fused_node(self) -> float:
        n_bins = int(self.features.n_bins.sum()) - self.layout.n_features
        entries_per_row = (len(self.X_binned.features) + 1) / max(self.layout.n_rows, 1)
        return n_bins / (_ENTRY_COST_IN_BINS * entries_per_row)

    def find_splits_from_rows(
        self,
        depth: int,
        n_level_nodes: int,
        split_params: SplitParams,
        sampler: FeatureSampler,
        feature_mask: HostArray | None,
    ) -> None:
        # A narrow level is divided by feature, and a wide one into batches of nodes.
        target_items = _NODES_PER_THREAD * self.n_threads
        bounds = self._part_bounds[[0, -1]] if n_level_nodes >= target_items else self._part_bounds
        n_parts, nodes_per_item = len(bounds) - 1, max(1, n_level_nodes // target_items)
        self._reserve_candidates(n_level_nodes, CANDIDATES_PER_PART * n_parts)
        self.thread_pool.parallel_for(
            search_sparse_rows,
            -(-n_level_nodes // nodes_per_item) * n_parts,
            (self.level_starts[depth], n_level_nodes, nodes_per_item),
            bounds,
            self.layout,
            split_params,
            sampler,
            np.ones((1, self.layout.n_features), bool) if feature_mask is None else feature_mask,
            self.monotonic_cst,
            self.X_binned,
            self._bin_offsets,
            self.quantized_gradients,
            self.row_indices[depth % 2],
            self.node_ranges,
            self._search_scratch,
            self.candidates.scores,
            self.candidates.splits,
        )
