"""The Python side of the histogram-based search: its buffers, and the kernels bound to them."""

import math

import numpy as np
from numpy.typing import DTypeLike

from arrayboost.arrays import HostArray
from arrayboost.backends.allreduce import Allreduce
from arrayboost.backends.common.split_math import NO_SPLIT
from arrayboost.backends.cpu.growth_state import NODE_GROUP, TreeState
from arrayboost.backends.cpu.histogram.accumulation import make_histogram_kernels
from arrayboost.backends.cpu.histogram.constants import BINS_PER_VECTOR, MAX_SEGMENT_BINS
from arrayboost.backends.cpu.histogram.feature_groups import FeatureGroupLayout
from arrayboost.backends.cpu.histogram.sampled_features import SpareColumns
from arrayboost.backends.cpu.histogram.small_nodes import (
    N_KEPT_BINS,
    make_small_node_kernel,
    supports_small_nodes,
)
from arrayboost.backends.cpu.records import NONE, allocate_tuple_buffer
from arrayboost.backends.cpu.simd.alignment import allocate_aligned_zeros
from arrayboost.backends.cpu.split.categorical import search_categories
from arrayboost.backends.cpu.split.histogram_search import (
    HistogramStorage,
    SearchContext,
    build_and_search_histograms,
)
from arrayboost.backends.cpu.split.sparse_blocks import BlockScratch, search_block_segment
from arrayboost.backends.cpu.threading.dispatch import (
    ACCUMULATE_DENSE_ROWS,
    ACCUMULATE_SPARSE_ROWS,
    ADVANCE_TREE,
    BUILD_SMALL_HISTOGRAM,
    COMPLETE_SPARSE_GROUP,
    COMPUTE_STEP_MASKS,
    FIND_SPLITS,
    FLUSH_BLOCK_SEGMENT,
    FLUSH_FEATURE,
    SEARCH_BLOCK_SEGMENT,
    SEARCH_CATEGORIES,
    UNPACK_FEATURES,
    KernelTable,
)
from arrayboost.backends.cpu.tree.feature_masks import compute_step_masks
from arrayboost.backends.cpu.tree.growth import GrowthSizes, advance_tree
from arrayboost.backends.fused_growth import InteractionConstraints, TreeGrowthConfig
from arrayboost.backends.records import (
    N_BIN_VALUES,
    FeatureInfo,
    HistogramBatch,
    HistogramLayout,
    HostBins,
    SplitCandidates,
    SplitParams,
)

MAX_MASK_BYTES = 1 << 24
"""The limit on the (node, feature) mask of one step."""
_MIN_ROWS_PER_SHARD_ITEM = 512
_SMALL_NODE_ROWS_PER_BIN = 0.4


def allocate_candidates(n_candidates: int, has_categorical: bool) -> SplitCandidates:
    bitsets = np.empty(4 * n_candidates if has_categorical else 0, np.int64)
    return SplitCandidates(np.empty(2 * n_candidates), np.empty(n_candidates, np.int64), bitsets)


class HistogramDriver:
    """Runs `build_and_search_histograms`, for fused and for depthwise growth.

    Buffers are sized for the largest possible tree, and use memory only where they are written.
    Only the kernels that the data needs are registered, so no others are compiled.
    """

    def __init__(
        self,
        kernels: KernelTable,
        X_binned: HostBins,
        layout: HistogramLayout,
        features: FeatureInfo,
        tree: TreeState,
        steps: HostArray,
        row_indices: HostArray,
        n_stat_blocks: int,
    ) -> None:
        self.kernels = kernels
        self.X_binned = X_binned
        self.layout = layout
        self.features = features
        self.tree, self.steps, self.step, self.row_indices = tree, steps, steps[0], row_indices
        self.n_stat_blocks, self.n_threads = n_stat_blocks, kernels.thread_pool.n_threads
        self.max_level_nodes = layout.max_nodes // 2 + 1
        self.node_groups = np.empty(self.max_level_nodes, NODE_GROUP)
        self.config_buffer = allocate_tuple_buffer(TreeGrowthConfig)
        self.params_buffer = allocate_tuple_buffer(SplitParams)
        self.n_depthwise_slots = max(1, layout.n_histogram_blocks // layout.n_feature_blocks)
        n_masks = max(2 * self.n_depthwise_slots, MAX_MASK_BYTES // layout.n_features)
        self.feature_mask = np.empty((min(self.max_level_nodes, n_masks), layout.n_features), bool)
        self.has_categorical = bool(features.is_categorical.any())
        self.candidates = allocate_candidates(
            self.max_level_nodes * self.n_threads, self.has_categorical
        )
        self.kept_bins = self._allocate_per_thread(np.int32, N_KEPT_BINS + BINS_PER_VECTOR)
        self._pending_gradients: tuple[HostArray, int] | None = None
        self._pending_feature_mask: HostArray | None = None
        self._spare_columns: SpareColumns | None = None
        self._interactions: InteractionConstraints | None = None

    def set_gradient_buffer(self, quantized_gradients: HostArray, stat_width: int) -> None:
        """Accumulate from this array from now on."""
        self._pending_gradients = quantized_gradients, stat_width

    def select_features(self, feature_mask: HostArray) -> None:
        """From now on, the histograms of the features outside `feature_mask` are undefined."""
        self._pending_feature_mask = feature_mask

    def prepare_fused_growth(self, interactions: InteractionConstraints | None) -> None:
        self._prepare_kernels(allow_blocks=True)
        if interactions is not self._interactions:
            self._interactions = interactions
            self.kernels.register_kernel(
                COMPUTE_STEP_MASKS,
                compute_step_masks,
                self.steps,
                self.config_buffer,
                self.tree,
                interactions,
                np.empty(self.layout.max_depth, np.int64),
                self.feature_mask,
            )

    def build_batch(self, batch: HistogramBatch, row_counts: HostArray) -> HostArray:
        """Build the batch's histograms, and return a view of their slots for an allreduce.

        Of two siblings, the one with the smaller element of the level's `row_counts` is built.
        """
        self._prepare_kernels(allow_blocks=False)
        groups, slots = self.node_groups[: batch.n_node_groups], self.tree.node_info["slot"]
        positions = batch.first_node + (np.arange(batch.n_node_groups) << batch.subtract)
        groups["sibling"], groups["is_small"] = NONE, 0
        if batch.subtract:
            positions += row_counts[positions + 1] < row_counts[positions]
            groups["sibling"], groups["stores_sibling"] = self.step["start"] + (positions ^ 1), 1
            groups["parent_slot"] = slots[groups["sibling"]]
        groups["node"] = self.step["start"] + positions
        groups["slot"] = slots[groups["node"]] = batch.slot + np.arange(batch.n_node_groups)
        groups["is_sharded"] = row_counts[positions] >= self.sizes.min_rows_to_shard
        self._run_batch(batch, build=True)
        start = self.storage.slots_offset + batch.slot * self.storage.slot_size
        return self.storage.histograms[start : start + batch.n_node_groups * self.storage.slot_size]

    def allreduce_features(
        self, histograms: HostArray, feature_mask: HostArray, allreduce: Allreduce
    ) -> None:
        """Sum only the features in `feature_mask` of a result of `build_batch`, in place."""
        slots = histograms.reshape(-1, self.storage.slot_size)
        is_selected = feature_mask.repeat(self.group_layout.segment_sizes * self.layout.n_stats)
        selected = slots.compress(is_selected, axis=1)
        slots[:, is_selected] = allreduce(selected.ravel()).reshape(selected.shape)

    def search_batch(
        self, batch: HistogramBatch, params: SplitParams, feature_mask: HostArray | None
    ) -> None:
        """Subtract and search the histograms from `build_batch`, filling `candidates`."""
        self.params_buffer[0], self.step["first_masked_node"] = params, NONE
        if feature_mask is not None:
            self.feature_mask[: len(feature_mask)] = feature_mask
            self.step["first_masked_node"] = self.step["start"] + batch.first_node
        start = batch.first_node * self.n_threads
        stop = (batch.first_node + batch.n_nodes) * self.n_threads
        self.candidates.scores[2 * start : 2 * stop] = NO_SPLIT
        self.candidates.splits[start:stop] = NONE
        self.node_groups["is_sharded"][: batch.n_node_groups] = 0
        self._run_batch(batch, build=False)

    def _run_batch(self, batch: HistogramBatch, build: bool) -> None:
        step, items_per_pair = self.step, self.tree.node_ranges.shape[1] if build else 1
        step["n_node_groups"], step["items_per_pair"] = batch.n_node_groups, items_per_pair
        step["builds_histograms"], step["searches_splits"] = build, not build
        n_pairs = batch.n_node_groups * self.sizes.n_feature_groups
        self.kernels.parallel_for(FIND_SPLITS, items_per_pair * n_pairs)

    def _prepare_kernels(self, allow_blocks: bool) -> None:
        """The first call fixes the feature groups for the whole fit."""
        if not self.kernels.has_kernel(FIND_SPLITS):
            self.group_layout = FeatureGroupLayout(
                self.kernels.thread_pool,
                self.X_binned,
                self.layout,
                self.features,
                self.n_stat_blocks,
                allow_blocks,
            )
            self.groups = self.group_layout.groups
            slot_size = int(self.groups.histogram_offsets[-1]) * self.layout.n_stats
            self.sizes = self._compute_sizes(slot_size)
            self.storage = self._allocate_storage(slot_size)
            self._register_search_kernels()
            if len(self.group_layout.spare_columns):
                self._spare_columns = SpareColumns(self.group_layout)
        if self._spare_columns and self._pending_feature_mask is not None:
            self._spare_columns.load_features(self._pending_feature_mask)
            self._pending_feature_mask = None
        if self._pending_gradients:
            self._register_histogram_kernels(*self._pending_gradients)
            self._pending_gradients = None

    def _compute_sizes(self, slot_size: int) -> GrowthSizes:
        n_shards, n_groups = self.tree.node_ranges.shape[1], len(self.groups.starts) - 1
        min_rows_to_store = self.group_layout.min_rows_to_store
        # More feature groups give more work items, and so less need to shard a node.
        min_rows_per_item = max(_MIN_ROWS_PER_SHARD_ITEM, min_rows_to_store)
        min_rows_to_shard = min_rows_per_item * 2 * n_shards * n_groups
        n_slots_in_budget = math.prod(self.layout.pool_shape) // slot_size
        return GrowthSizes(
            max_depth=self.layout.max_depth,
            n_threads=self.n_threads,
            n_feature_groups=n_groups,
            n_slots=max(self.n_depthwise_slots, min(n_slots_in_budget, self.max_level_nodes)),
            min_rows_to_store=min_rows_to_store,
            min_rows_to_shard=min_rows_to_shard if n_shards > 1 else 2**62,
            max_small_node_rows=self._compute_max_small_node_rows(),
        )

    def _compute_max_small_node_rows(self) -> int:
        if not (self.groups.n_dense and supports_small_nodes(self.layout, self.X_binned)):
            return 0
        return int(_SMALL_NODE_ROWS_PER_BIN * self.features.n_bins.mean())

    def _allocate_storage(self, slot_size: int) -> HistogramStorage:
        n_scratch_bins = MAX_SEGMENT_BINS + self.group_layout.n_accumulator_bins
        scratch_size = n_scratch_bins * self.layout.n_stats
        slots_offset, n_slots = self.n_threads * scratch_size, self.sizes.n_slots
        histograms = allocate_aligned_zeros((slots_offset + n_slots * slot_size,), np.int64)
        locks = np.zeros((n_slots, self.sizes.n_feature_groups), np.int64)
        return HistogramStorage(histograms, locks, scratch_size, slots_offset, slot_size)

    def _allocate_per_thread(self, dtype: DTypeLike, *shape: int) -> HostArray:
        return allocate_aligned_zeros((self.n_threads, *shape), dtype)

    def _register_search_kernels(self) -> None:
        layout, features, register = self.layout, self.features, self.kernels.register_kernel
        context = SearchContext(
            layout,
            self.params_buffer,
            self.feature_mask,
            features.is_categorical,
            self.kept_bins,
            self.candidates,
        )
        monotonic_cst = features.monotonic_cst if features.monotonic_cst.any() else None
        register(
            FIND_SPLITS,
            build_and_search_histograms,
            self.kernels.table,
            self.steps,
            self.node_groups,
            self.tree.node_ranges,
            self.row_indices.shape[1],
            self.groups,
            self.storage,
            context,
            monotonic_cst,
        )
        register(
            ADVANCE_TREE,
            advance_tree,
            self.steps,
            self.config_buffer,
            self.params_buffer,
            self.sizes,
            self.tree,
            self.node_groups,
            self.feature_mask,
            self.candidates,
        )
        histogram_scratch = self._allocate_per_thread(np.int64, layout.n_stats * N_BIN_VALUES)
        if self.group_layout.has_blocks:
            means = self._allocate_per_thread(np.float64, layout.n_stats * BINS_PER_VECTOR)
            variant_offsets = self._allocate_per_thread(np.int64, layout.n_stats * BINS_PER_VECTOR)
            register(
                SEARCH_BLOCK_SEGMENT,
                search_block_segment,
                self.steps,
                self.group_layout.block_segments,
                self.group_layout.block_features,
                self.storage.histograms,
                BlockScratch(means, variant_offsets, histogram_scratch),
                context,
                monotonic_cst,
            )
        if self.has_categorical:
            register(
                SEARCH_CATEGORIES,
                search_categories,
                layout,
                self.params_buffer,
                self.groups.histogram_offsets,
                self.storage.histograms,
                histogram_scratch,
                self.candidates,
            )

    def _register_histogram_kernels(self, quantized_gradients: HostArray, stat_width: int) -> None:
        group_layout = self.group_layout
        groups = self.groups
        register = self.kernels.register_kernel
        kernels = make_histogram_kernels(stat_width)
        dtype = np.int32 if quantized_gradients.dtype == np.int16 else np.int64
        accumulators = self._allocate_per_thread(
            dtype, self.n_stat_blocks, group_layout.n_accumulator_bins * stat_width
        )
        row_arguments = self.row_indices.ravel(), quantized_gradients, accumulators
        flush_arguments = self.layout.n_stats, accumulators, self.storage.histograms
        if groups.n_dense:
            register(
                ACCUMULATE_DENSE_ROWS,
                kernels.accumulate_dense_rows,
                group_layout.dense,
                *row_arguments,
            )
        if self.sizes.max_small_node_rows:
            # The search of categories needs every bin.
            n_bins = group_layout.segment_sizes[: self.layout.n_features]
            register(
                BUILD_SMALL_HISTOGRAM,
                make_small_node_kernel(stat_width),
                self.steps,
                self.tree.node_ranges,
                self.row_indices,
                self.X_binned,
                np.where(self.features.is_categorical, n_bins, 1),
                quantized_gradients,
                accumulators.reshape(self.n_threads, -1),
                self.kept_bins,
                self.storage.histograms,
            )
        if group_layout.has_packed_features:
            register(UNPACK_FEATURES, kernels.unpack_features, group_layout.dense, accumulators)
        if groups.n_dense < self.sizes.n_feature_groups:
            sparse, default_bins = group_layout.sparse, group_layout.default_bins
            register(ACCUMULATE_SPARSE_ROWS, kernels.accumulate_sparse_rows, sparse, *row_arguments)
            if not group_layout.has_blocks:
                register(
                    COMPLETE_SPARSE_GROUP,
                    kernels.restore_default_bins,
                    groups,
                    default_bins,
                    accumulators,
                )
        if groups.n_dense or not group_layout.has_blocks:
            register(FLUSH_FEATURE, kernels.flush_feature, groups, *flush_arguments)
        if group_layout.has_blocks:
            register(COMPLETE_SPARSE_GROUP, kernels.broadcast_totals, groups, accumulators)
            register(
                FLUSH_BLOCK_SEGMENT,
                kernels.flush_block_segment,
                groups.accumulator_offsets,
                group_layout.block_segments,
                *flush_arguments,
            )
