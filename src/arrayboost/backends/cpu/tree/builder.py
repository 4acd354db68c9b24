"""The CPU implementation of `TreeBuilder`, which holds the arrays that trees are grown in."""

from functools import cached_property

import numpy as np

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.allreduce import Allreduce, SparseHistograms, SupportsAllreduce
from arrayboost.backends.cpu.growth_state import NODE_INFO, STEP, TreeState
from arrayboost.backends.cpu.histogram.constants import PREFETCH_DISTANCE
from arrayboost.backends.cpu.histogram.small_nodes import supports_small_nodes
from arrayboost.backends.cpu.objectives.quantization import make_quantize_kernel
from arrayboost.backends.cpu.records import NONE
from arrayboost.backends.cpu.simd.alignment import allocate_aligned_zeros
from arrayboost.backends.cpu.threading.chunks import count_chunks
from arrayboost.backends.cpu.threading.dispatch import (
    ACCUMULATE_DENSE_ROWS,
    ACCUMULATE_SPARSE_ROWS,
    ASSIGN_LEAVES,
    BUILD_SMALL_HISTOGRAM,
    PARTITION_ROWS,
    KernelTable,
)
from arrayboost.backends.cpu.threading.pool import ThreadPool
from arrayboost.backends.cpu.tree.depth_first import DepthFirstGrower, should_grow_depth_first
from arrayboost.backends.cpu.tree.feature_masks import sample_feature_masks
from arrayboost.backends.cpu.tree.growth import run_growth, split_level
from arrayboost.backends.cpu.tree.histogram_driver import (
    MAX_MASK_BYTES,
    HistogramDriver,
    allocate_candidates,
)
from arrayboost.backends.cpu.tree.leaf_sums import LeafAggregator
from arrayboost.backends.cpu.tree.partition import (
    assign_leaves_from_ranges,
    list_root_rows,
    partition_shard,
)
from arrayboost.backends.cpu.tree.row_driver import LevelRows, RowSearchDriver
from arrayboost.backends.fused_growth import (
    ForestTree,
    InteractionConstraints,
    SupportsForestGrowth,
    SupportsFusedGrowth,
    TreeGrowthConfig,
)
from arrayboost.backends.interface import TreeBuilder
from arrayboost.backends.records import (
    N_BIN_VALUES,
    FeatureInfo,
    FeatureSampler,
    HistogramBatch,
    HistogramLayout,
    HostBins,
    QuantizationScales,
    SplitCandidates,
    SplitParams,
)

_MIN_ROWS_PER_SHARD = 1024
_MAX_FUSED_BEST_FIRST_LEAVES = 8192
"""Fused best-first growth scans all nodes for each split, which takes quadratic time."""
_FUSED_HISTOGRAM_SPEEDUP = 32
"""Histograms that need not be stored pay off for nodes that are this many times smaller."""
_SPLIT_ALL_NODES = np.ones(1, bool)


class CpuTreeBuilder(TreeBuilder, SupportsAllreduce, SupportsFusedGrowth, SupportsForestGrowth):
    min_rows_for_histograms = 64
    max_nodes_for_traversal = 255
    """In a larger tree, the row ranges give each row's leaf faster than traversing the tree."""

    def __init__(
        self,
        thread_pool: ThreadPool,
        X_binned: HostBins,
        layout: HistogramLayout,
        features: FeatureInfo,
    ) -> None:
        self.thread_pool = thread_pool
        self.X_binned: Array = X_binned
        self.layout, self.features = layout, features
        n_rows, n_nodes, self.n_threads = layout.n_rows, layout.max_nodes, thread_pool.n_threads
        self.n_chunks = count_chunks(n_rows)
        self.n_shards = max(1, min(self.n_threads, n_rows // _MIN_ROWS_PER_SHARD))
        # `node_ranges` grows with the shard count, and must stay proportional to the row count.
        self.n_shards = min(self.n_shards, max(2, 8 * n_rows // n_nodes))
        self.stat_width = 2 if layout.n_stats == 2 else 4
        self.n_stat_blocks = -(-layout.n_stats // self.stat_width)
        self.has_categorical = bool(features.is_categorical.any())
        # Numba does not compile the branches that a None argument rules out.
        self.is_categorical = features.is_categorical if self.has_categorical else None
        self.monotonic_cst = features.monotonic_cst if features.monotonic_cst.any() else None
        self.tree_feature_mask: HostArray | None = None

        self.quantized_gradients: HostArray = np.empty(0)
        self.row_indices = np.zeros((2, n_rows + PREFETCH_DISTANCE), np.uint32)
        self.node_ranges = np.zeros((n_nodes, self.n_shards, 2), np.int32)
        bitsets = np.zeros(4 * n_nodes if self.has_categorical else 4, np.int64)
        self.tree = TreeState(
            np.zeros(n_nodes, np.int64), bitsets, np.zeros(n_nodes, NODE_INFO), self.node_ranges
        )
        self.steps = np.zeros(1, STEP)
        self.step = self.steps[0]
        self.row_search_candidates = allocate_candidates(0, self.has_categorical)
        self.leaf_aggregator = LeafAggregator(thread_pool, X_binned)
        self.kernels = KernelTable(thread_pool)
        self.partition_arguments = self.steps, self.tree, self._partition_bins, self.row_indices
        self.kernels.register_kernel(PARTITION_ROWS, partition_shard, *self.partition_arguments)

    @cached_property
    def _partition_bins(self) -> Array:
        return self.X_binned

    @cached_property
    def _row_driver(self) -> RowSearchDriver:
        feature_info = self.is_categorical, self.monotonic_cst
        return RowSearchDriver(
            self.thread_pool, self.X_binned, self.layout, self.stat_width, *feature_info
        )

    @cached_property
    def _depth_first_grower(self) -> DepthFirstGrower:
        return DepthFirstGrower(self.X_binned, self.layout, self.features)

    @cached_property
    def _histogram_driver(self) -> HistogramDriver:
        driver = HistogramDriver(
            self.kernels,
            self.X_binned,
            self.layout,
            self.features,
            self.tree,
            self.steps,
            self.row_indices,
            self.n_stat_blocks,
        )
        driver.set_gradient_buffer(self.quantized_gradients, self.stat_width)
        return driver

    @cached_property
    def gradient_stats(self) -> HostArray:
        """(2, row) float64 scratch, which the fused boosters that use this builder share."""
        return np.empty((2, self.layout.n_rows))

    def allocate_gradient_buffer(self, max_value: int) -> None:
        """Give `quantized_gradients` the narrowest integer type that holds `max_value`."""
        dtype = np.int16 if max_value < 1 << 15 else np.int32 if max_value < 1 << 31 else np.int64
        if self.quantized_gradients.dtype == dtype:
            return
        # Release the old buffer first, to keep the peak memory down.
        self.quantized_gradients = self.leaves = np.empty(0)
        self.kernels.unregister_kernels(
            ACCUMULATE_DENSE_ROWS, ACCUMULATE_SPARSE_ROWS, ASSIGN_LEAVES, BUILD_SMALL_HISTOGRAM
        )
        shape = self.n_stat_blocks, self.layout.n_rows * self.stat_width
        self.quantized_gradients = allocate_aligned_zeros(shape, dtype)
        # Leaves are assigned after the last search, so they can overwrite the gradients.
        self.leaves = self.quantized_gradients.ravel().view(np.int32)[: self.layout.n_rows]
        if "_histogram_driver" in vars(self):
            self._histogram_driver.set_gradient_buffer(self.quantized_gradients, self.stat_width)

    def initialize_root(
        self, gradient_stats: HostArray, frequency_weights: HostArray, scales: QuantizationScales
    ) -> None:
        self.allocate_gradient_buffer(scales.max_row_value)
        self.thread_pool.parallel_for(
            make_quantize_kernel(self.stat_width),
            self.n_chunks,
            gradient_stats,
            frequency_weights,
            scales,
            self.layout.n_stats,
            self.quantized_gradients,
        )
        self.thread_pool.parallel_for(
            list_root_rows,
            self.n_shards,
            self.layout.n_rows,
            frequency_weights,
            self.row_indices[0],
            self.node_ranges,
        )
        self.tree.nodes[0], self.tree.node_info[0]["slot"] = 0, NONE
        self.level_starts, self.has_leaves = [0, 1], False
        self.fused_tree: tuple[HostArray, HostArray] | None = None
        """The nodes and bitsets in level order, if fused growth made the tree."""
        self._select_level(0)

    def select_features(self, feature_mask: HostArray) -> None:
        self.tree_feature_mask = feature_mask
        self._histogram_driver.select_features(feature_mask)

    def _select_level(self, depth: int) -> None:
        step = self.step
        step["depth"], (step["start"], step["stop"]) = depth, self.level_starts[depth : depth + 2]

    def grow_tree(
        self, config: TreeGrowthConfig, interactions: InteractionConstraints | None
    ) -> bool:
        if not self.can_fuse_growth(config, interactions):
            return False
        if interactions and self.tree_feature_mask is not None:
            interactions = interactions.restrict_features(self.tree_feature_mask)
        driver = self.prepare_fused_growth(interactions)
        driver.config_buffer[0], driver.params_buffer[0] = config, config.split_params
        nodes, bitsets = self._level_order_tree
        growth = self.kernels.table, self.steps, self.tree
        n_nodes = self.thread_pool.run_with_workers(run_growth, *growth, nodes, bitsets)
        self.fused_tree = nodes[:n_nodes].copy(), bitsets
        if n_nodes > self.max_nodes_for_traversal and self._has_every_row():
            if not self.kernels.has_kernel(ASSIGN_LEAVES):
                arguments = *self.partition_arguments, self.leaves
                self.kernels.register_kernel(ASSIGN_LEAVES, assign_leaves_from_ranges, *arguments)
            self.kernels.parallel_for(ASSIGN_LEAVES, self.n_shards)
            self.has_leaves = True
        return True

    @cached_property
    def _level_order_tree(self) -> tuple[HostArray, HostArray]:
        return np.empty_like(self.tree.nodes), np.zeros(len(self.tree.bitsets), np.int64)

    def can_fuse_growth(
        self, config: TreeGrowthConfig, interactions: InteractionConstraints | None
    ) -> bool:
        needs_row_search = config.sampler.shuffle_features or config.split_params.use_entropy
        return not needs_row_search and self._should_fuse_growth(config, interactions is not None)

    def prepare_fused_growth(self, interactions: InteractionConstraints | None) -> HistogramDriver:
        """Register the kernels of `grow_from_root`, which reads the driver's tuple buffers."""
        self._histogram_driver.prepare_fused_growth(interactions)
        return self._histogram_driver

    def _has_every_row(self) -> bool:
        n_root_rows = sum(stop - start for start, stop in self.node_ranges[0].tolist())
        return n_root_rows == self.layout.n_rows

    def _should_fuse_growth(self, config: TreeGrowthConfig, needs_masks: bool) -> bool:
        """Fused growth builds histograms of all features, which is wasteful for small nodes."""
        layout, fraction = self.layout, config.sampler.n_sampled / self.layout.n_features
        n_widest = config.max_leaves or layout.max_nodes // 4 + 1
        mask_bytes = 2 * (1 if config.max_leaves else n_widest) * layout.n_features
        if (fraction < 1 or needs_masks) and mask_bytes > MAX_MASK_BYTES:
            return False
        if config.max_leaves > _MAX_FUSED_BEST_FIRST_LEAVES:
            return False
        if supports_small_nodes(layout, self.X_binned):
            fraction = 1  # Small nodes skip the features that they do not sample.
        return layout.n_rows * fraction * fraction >= self._min_rows_per_fused_node * n_widest

    @cached_property
    def _min_rows_per_fused_node(self) -> float:
        bin_fraction = float(self.features.n_bins.mean()) / N_BIN_VALUES
        return self.min_rows_for_histograms * bin_fraction / _FUSED_HISTOGRAM_SPEEDUP

    def get_level_width(self, depth: int) -> int:
        return self.level_starts[depth + 1] - self.level_starts[depth]

    def partition_rows(self, depth: int) -> None:
        self._select_level(depth)
        self.kernels.parallel_for(PARTITION_ROWS, self.n_shards)

    def build_histograms(self, batch: HistogramBatch) -> None:
        # A slot holds every feature block, so the first block's batch does all the work.
        if batch.first_feature_block == 0:
            self._histogram_driver.build_batch(batch, self.count_rows(batch.depth))

    def build_distributed_histograms(
        self, batch: HistogramBatch, node_sizes: HostArray, allreduce: Allreduce
    ) -> None:
        if batch.first_feature_block == 0:
            driver = self._histogram_driver
            histograms = driver.build_batch(batch, node_sizes)
            if self.tree_feature_mask is None:
                histograms[...] = allreduce(histograms)
            else:
                driver.allreduce_features(histograms, self.tree_feature_mask, allreduce)

    def sample_features(self, batch: HistogramBatch, sampler: FeatureSampler) -> HostArray:
        feature_mask = np.zeros((batch.n_nodes, self.layout.n_features), bool)
        sample_feature_masks(sampler, batch.first_node, feature_mask)
        return feature_mask

    def find_splits_from_histograms(
        self,
        batch: HistogramBatch,
        n_level_nodes: int,
        split_params: SplitParams,
        feature_mask: HostArray | None,
    ) -> None:
        if batch.first_feature_block == 0:
            self._histogram_driver.search_batch(batch, split_params, feature_mask)
            self.candidates = self._histogram_driver.candidates
            self.candidates_per_node = self.n_threads

    def find_splits_from_rows(
        self,
        depth: int,
        n_level_nodes: int,
        split_params: SplitParams,
        sampler: FeatureSampler,
        feature_mask: HostArray | None,
    ) -> None:
        driver, nodes = self._row_driver, range(*self.level_starts[depth : depth + 2])
        self._reserve_candidates(n_level_nodes, driver.count_candidates(n_level_nodes, sampler))
        rows = self._get_level_rows(depth)
        driver.search_level(nodes, rows, split_params, sampler, feature_mask, self.candidates)

    def _get_level_rows(self, depth: int) -> LevelRows:
        return self.quantized_gradients, self.row_indices[depth % 2], self.node_ranges

    def grow_forest_tree(
        self, config: TreeGrowthConfig, frequency_weights: HostArray, quantized_weights: HostArray
    ) -> ForestTree | None:
        if not should_grow_depth_first(self.X_binned, self.layout, config, self.n_threads):
            return None
        weights = frequency_weights, quantized_weights
        return self._depth_first_grower.grow_tree(
            config, self.quantized_gradients, *weights, self.leaves
        )

    def _reserve_candidates(self, n_level_nodes: int, candidates_per_node: int) -> None:
        n_candidates = n_level_nodes * candidates_per_node
        if len(self.row_search_candidates.splits) < n_candidates:
            self.row_search_candidates = allocate_candidates(n_candidates, self.has_categorical)
        self.candidates, self.candidates_per_node = self.row_search_candidates, candidates_per_node

    def set_split_candidates(self, candidates: SplitCandidates) -> None:
        self.candidates, self.candidates_per_node = candidates, 1

    def apply_splits(self, depth: int, split_mask: HostArray | None = None) -> None:
        start, stop = self.level_starts[depth : depth + 2]
        split_mask = _SPLIT_ALL_NODES if split_mask is None else split_mask
        n_nodes = split_level(
            self.tree, start, stop, self.candidates, self.candidates_per_node, split_mask
        )
        self.level_starts[depth + 2 :] = [n_nodes]

    def read_level(self, depth: int) -> HostArray:
        return self.tree.nodes[self.level_starts[depth] : self.level_starts[depth + 1]]

    def read_bitsets(self, n_nodes: int) -> HostArray:
        bitsets = self.fused_tree[1] if self.fused_tree else self.tree.bitsets
        return bitsets[: 4 * n_nodes].reshape(-1, 4)

    def read_gains(self, n_level_nodes: int) -> HostArray:
        return self.tree.node_info["gain"][self.level_starts[-3] : self.level_starts[-2]]

    def compute_leaf_sums(
        self,
        depth: int,
        gradient_stats: HostArray,
        frequency_weights: HostArray,
        quantized_weights: HostArray,
        scales: QuantizationScales,
    ) -> tuple[HostArray, HostArray]:
        nodes, bitsets = self.fused_tree or (
            self.tree.nodes[: self.level_starts[-1]].copy(),
            self.tree.bitsets,
        )
        if not self.has_leaves:
            self.leaf_aggregator.assign_leaves(nodes, bitsets, self.leaves)
            self.has_leaves = True
        return nodes, self.leaf_aggregator.compute_sums(
            len(nodes), self.leaves, gradient_stats, frequency_weights, quantized_weights, scales
        )

    def count_rows(self, depth: int) -> HostArray:
        ranges = self.node_ranges[self.level_starts[depth] : self.level_starts[depth + 1]]
        return (ranges[:, :, 1] - ranges[:, :, 0]).sum(axis=1)

    def build_sparse_histograms(
        self, depth: int, positions: HostArray, features: HostArray
    ) -> SparseHistograms:
        nodes, node_sizes = positions + self.level_starts[depth], self.count_rows(depth)[positions]
        rows = self._get_level_rows(depth)
        return self._row_driver.build_sparse_histograms(nodes, node_sizes, features, rows)
