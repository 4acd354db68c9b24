"""The device arrays of the tree being grown, and the kernel launches that update them.

Nothing here reads from the device or keeps host state between calls, so a graph can replay the
methods. For the same reason the parameters are in `DeviceTreeParams`. A kernel's parameter of a
type from `kernels.arguments` is passed as that type's fields, in order.
"""

from typing import NamedTuple

import numpy as np

from arrayboost.arrays import Array, ArrayDevice
from arrayboost.backends.cuda import launch_config
from arrayboost.backends.cuda.graph_capture import DeviceBufferCache
from arrayboost.backends.cuda.kernel_params import LimbLayout, RowSearchParams
from arrayboost.backends.cuda.launch_config import THREADS_PER_BLOCK, WARP_SIZE, count_blocks
from arrayboost.backends.cuda.launcher import Launcher
from arrayboost.backends.cuda.row_state import (
    GradientSource,
    select_node_index_dtype,
    unpack_node_indices,
)
from arrayboost.backends.cuda.sampled_features import SampledFeatures
from arrayboost.backends.cuda.tree_params import DeviceTreeParams
from arrayboost.backends.records import (
    FeatureInfo,
    HistogramBatch,
    HistogramLayout,
    RowWeights,
)


class CandidateShape(NamedTuple):
    """The shape of a level's split candidates. `n_nodes` is an upper bound."""

    n_nodes: int
    per_node: int
    name: str = "all"
    """Candidates with different names have separate buffers."""


class DeviceTree:
    """Allocated once per fit. The package's docstring gives the layouts of the arrays."""

    def __init__(
        self,
        device: ArrayDevice,
        launch: Launcher,
        X_binned: Array,
        layout: HistogramLayout,
        features: FeatureInfo,
    ) -> None:
        self.launch, self.X_binned, self.layout, self.features = launch, X_binned, layout, features
        self.device, self.xp, self.buffers = device, device.xp, DeviceBufferCache(device)
        self.params = DeviceTreeParams(device, launch_config.MAX_ASYNC_DEPTH + 1)
        xp, n_rows = device.xp, layout.n_rows
        self.log2_row_words = (layout.feature_block_width // 4 - 1).bit_length()
        n_words = (layout.n_feature_blocks * n_rows) << self.log2_row_words
        self.packed_bins = device.empty(n_words, xp.uint32)
        self.sampled_features = self.block_features = self.feature_indices = None
        if features.column_sampler is None:
            self.pack_feature_blocks()
        else:
            self.sampled_features = SampledFeatures(device, launch, layout, features.column_sampler)
            self.block_features = self.sampled_features.block_features
            self.feature_indices = self.sampled_features.feature_indices

        self.root_rows = xp.arange(n_rows, dtype=xp.int32)
        self.level_rows = device.empty(n_rows, xp.int32)
        self.row_nodes = device.empty(n_rows, select_node_index_dtype(layout.max_nodes))
        self._row_node_storage, self.n_limb_pairs = self.row_nodes, 0
        self.nodes = device.empty(layout.max_nodes, xp.int64)
        self.is_categorical = device.to_device(features.is_categorical)
        self.has_categorical = bool(features.is_categorical.any())
        self.categorical_features = np.flatnonzero(features.is_categorical).astype(np.int32)
        self.device_categorical_features = device.to_device(self.categorical_features)
        self.monotonic_cst = device.to_device(features.monotonic_cst)
        self.bitsets = device.empty(4 * layout.max_nodes if self.has_categorical else 4, xp.int64)
        self.router = self.nodes, self.bitsets, X_binned, n_rows
        # The fill values are the root's entries, which no kernel overwrites.
        self.level_offsets = device.full(layout.max_depth + 2, 1, xp.int32)
        self.level_offsets[:1] = 0
        self.starts = device.full(layout.max_nodes, 0, xp.int32)
        self.stops = device.full(layout.max_nodes, n_rows, xp.int32)
        self.node_ranges = self.level_offsets, self.starts, self.stops
        self.balances = device.empty(layout.max_nodes, xp.int32)
        """At a left child's index, a number that is positive if it is the larger sibling."""
        self.node_slots = device.empty(layout.max_nodes, xp.int32)
        """The slot of each node's histogram in `pool`."""
        self.built_nodes = device.empty(layout.n_histogram_blocks, xp.int32)
        """For each node group of a batch, the node whose histogram is built from its rows."""
        self.parent_slots = device.empty(layout.n_histogram_blocks, xp.int32)
        self.work_offsets = device.full(layout.n_histogram_blocks + 1, 0, xp.int32)
        """The exclusive prefix sums of the built nodes' row counts."""
        self.pool = device.empty(layout.pool_shape, xp.int64)
        self.all_true = device.full(layout.n_features, True, xp.bool)
        """Passed with a stride of 0 where a mask is None."""

    def pack_feature_blocks(self) -> None:
        """Fill `packed_bins`: once or, if there are `sampled_features`, for each tree."""
        arguments = self.X_binned, self.block_features, self.log2_row_words, self.packed_bins
        self.launch(
            "pack_feature_blocks", count_blocks(self.packed_bins.size), self.layout, *arguments
        )

    def reserve_limbs(self, limb_layout: LimbLayout) -> None:
        self.n_limb_pairs = max(self.n_limb_pairs, limb_layout.n_pairs)
        self._get_limb_pairs()

    def narrow_row_nodes(self, max_nodes: int) -> None:
        """View `row_nodes` in the narrowest dtype for a tree of up to `max_nodes`."""
        dtype = select_node_index_dtype(min(max_nodes, self.layout.max_nodes))
        self.row_nodes = self._row_node_storage.view(dtype)[: self.layout.n_rows]

    def get_row_indices(self, depth: int) -> Array:
        return self.level_rows if depth else self.root_rows

    def get_parents(self, depth: int) -> Array | None:
        """Return each row's node before the rows move to `depth`; None stands for the root."""
        return self.row_nodes if depth > 1 else None

    def get_max_children(self, n_parents: int) -> int:
        return 2 * min(n_parents, (self.layout.max_nodes + 1) // 4)

    def initialize_root(self, source: GradientSource, frequency_weights: Array | None) -> None:
        layout, limbs = self.layout, self._get_limb_pairs().view(self.xp.int16)
        structs = layout, self.params.scales, self.params.limb_layout
        arrays = *source, frequency_weights, limbs, self.nodes
        n_blocks = count_blocks(max(layout.n_rows, layout.max_nodes))
        self.launch("initialize_root", n_blocks, *structs, *arrays)

    def estimate_balances(self, depth: int, n_level_nodes: int) -> Array:
        size = min(self.layout.n_rows, launch_config.SIZE_SAMPLE_ROWS_PER_NODE * n_level_nodes)
        arrays = *self.router, *unpack_node_indices(self.get_parents(depth)), self.balances
        self.launch("estimate_balances", count_blocks(size), size, *arrays)
        return self.balances

    def partition_rows(self, depth: int, balances: Array | None) -> None:
        """With `balances`, only the smaller of two siblings is listed."""
        n_rows, launch = self.layout.n_rows, self.launch
        rows_per_thread = min(
            count_blocks(n_rows) // launch.max_blocks + 1,
            launch_config.MAX_PARTITION_ROWS_PER_THREAD,
        )
        nodes = *unpack_node_indices(self.get_parents(depth)), *unpack_node_indices(self.row_nodes)
        arrays = *self.router, *nodes, balances, *self.node_ranges, self.level_rows
        n_blocks = count_blocks(n_rows, THREADS_PER_BLOCK * rows_per_thread)
        launch("partition_rows", n_blocks, depth, rows_per_thread, *arrays)

    def accumulate_histograms(
        self, batch: HistogramBatch, balances: Array | None, sibling_slot: int = -1
    ) -> None:
        """Of two siblings, build the smaller: by `balances` or, if None, by their listed rows."""
        layout, launch, histograms = self.layout, self.launch, self.pool[batch.histogram_blocks]
        ranges = *self.node_ranges, balances, sibling_slot
        groups = self.built_nodes, self.parent_slots, self.work_offsets
        slot_size = batch.n_feature_blocks * self.pool[0].size
        outputs = self.node_slots, *groups, slot_size, histograms
        launch(
            "prepare_histograms",
            launch.count_grid_stride_blocks(histograms.size),
            batch,
            *ranges,
            *outputs,
        )

        max_blocks = launch_config.HISTOGRAM_BLOCKS_PER_PROCESSOR * launch.n_processors
        # Rounding down keeps all the thread blocks in one wave.
        n_blocks = max(1, max_blocks // batch.n_feature_blocks) * batch.n_feature_blocks
        sizes = (
            batch,
            layout,
            self.params.limb_layout,
            self.log2_row_words,
            launch_config.MIN_ROWS_PER_HISTOGRAM_SEGMENT,
        )
        work = self.built_nodes, self.starts, self.work_offsets, self.get_row_indices(batch.depth)
        arrays = *work, self.packed_bins, self._get_limb_pairs(), self.pool
        shared_bytes = 2 * layout.n_bins * WARP_SIZE * 4
        launch("build_histograms", n_blocks, *sizes, *arrays, shared_bytes=shared_bytes)

    def compute_prefix_sums(self, batch: HistogramBatch) -> None:
        layout = self.layout
        n_blocks = (
            batch.n_node_groups
            * batch.n_feature_blocks
            * layout.n_stats
            * layout.feature_block_width
            // 4
        )
        arrays = self.level_offsets, self.built_nodes, self.parent_slots, self.node_slots, self.pool
        self.launch("compute_prefix_sums", n_blocks, batch, layout, *arrays)

    def sample_features(self, batch: HistogramBatch) -> Array:
        n_features, (_, sampler) = self.layout.n_features, self.params.get_level(batch.depth)
        mask = self.buffers.get_buffer("feature_mask", batch.n_nodes * n_features, self.xp.bool)
        sizes = batch.first_node, batch.n_nodes, n_features
        self.launch(
            "sample_features", count_blocks(batch.n_nodes * WARP_SIZE), sampler, *sizes, mask
        )
        return mask

    def find_splits_from_histograms(
        self,
        batch: HistogramBatch,
        n_level_nodes: int,
        feature_mask: Array | None,
    ) -> CandidateShape:
        layout, (params, _) = self.layout, self.params.get_level(batch.depth)
        min_blocks = launch_config.SEARCH_BLOCKS_PER_PROCESSOR * self.launch.n_processors
        n_parts = min_blocks // (n_level_nodes * layout.n_feature_blocks)
        n_parts = max(1, min(n_parts, launch_config.SEARCH_PARTS))
        n_numerical = layout.n_feature_blocks * n_parts
        shape = CandidateShape(n_level_nodes, n_numerical + len(self.categorical_features))
        structs, candidates = (batch, layout, params), self.get_candidates(shape)
        features = self._get_feature_constraints(feature_mask)
        inputs = shape.per_node, self.level_offsets, self.node_slots, *features, self.pool
        n_blocks = batch.n_nodes * batch.n_feature_blocks * n_parts
        self.launch(
            "find_numerical_splits",
            n_blocks,
            *structs,
            n_parts,
            self.block_features,
            *inputs,
            *candidates,
        )

        feature_blocks = batch.first_feature_block + np.array([0, batch.n_feature_blocks])
        bounds = feature_blocks * layout.feature_block_width
        start, stop = self.categorical_features.searchsorted(bounds).tolist()
        if self.sampled_features:  # Only the device knows which blocks hold them.
            start, stop = 0, len(self.categorical_features)
        if start < stop:
            max_blocks, scratch = self._get_scratch(THREADS_PER_BLOCK)
            self.launch(
                "find_categorical_splits",
                min(batch.n_nodes * (stop - start), max_blocks),
                *(*structs, stop - start, self.device_categorical_features[start:stop]),
                *(self.feature_indices, n_numerical + start, *inputs, scratch, *candidates),
            )
        return shape

    def find_splits_from_rows(
        self,
        depth: int,
        n_level_nodes: int,
        n_sampled: int,
        feature_mask: Array | None,
    ) -> CandidateShape:
        max_parts = min(WARP_SIZE, launch_config.MAX_CANDIDATES_PER_LEVEL // n_level_nodes)
        shape = CandidateShape(n_level_nodes, max(1, min(n_sampled, max_parts)))
        params, sampler = self.params.get_level(depth)
        layout, launch, xp, n_rows = self.layout, self.launch, self.xp, self.layout.n_rows
        chunk_size = 2 * n_sampled * layout.n_stats * THREADS_PER_BLOCK
        max_chunks = max(
            1, min(launch_config.MAX_CHUNKS, launch_config.MAX_SCRATCH_BYTES // (8 * chunk_size))
        )
        rows_per_chunk = max(launch_config.MIN_ROWS_PER_CHUNK, -(-n_rows // max_chunks))
        n_chunks = -(-n_rows // rows_per_chunk) if n_rows > rows_per_chunk else 0
        chunk_histograms = self.buffers.get_buffer("chunks", n_chunks * chunk_size, xp.int64)
        search = RowSearchParams(depth, shape.per_node, rows_per_chunk)
        limbs = self._get_limb_pairs().view(xp.int16)
        rows = self.get_row_indices(depth), self.X_binned, limbs, self.params.limb_layout
        inputs = search, layout, sampler, *self.node_ranges, *rows
        launch("build_chunk_histograms", n_chunks * n_sampled, *inputs, chunk_histograms)

        max_blocks, scratch = self._get_scratch(
            2 * THREADS_PER_BLOCK * (launch_config.MAX_SMALL_NODE_ROWS + 1)
        )
        features = self._get_feature_constraints(feature_mask)
        arguments = *inputs, params, *features, scratch, *self.get_candidates(shape)
        n_candidates = shape.n_nodes * shape.per_node
        launch("find_small_node_splits", min(count_blocks(n_candidates), max_blocks), *arguments)
        # A thread block of this kernel needs less than 1 / MAX_SMALL_NODE_ROWS as much scratch.
        n_blocks = min(
            n_candidates, launch.max_blocks, max_blocks * launch_config.MAX_SMALL_NODE_ROWS
        )
        launch("find_large_node_splits", n_blocks, *arguments, chunk_histograms)
        return shape

    def apply_splits(
        self,
        depth: int,
        shape: CandidateShape,
        split_mask: Array | None,
        node_parents: Array | None = None,
    ) -> None:
        tree = *self.node_ranges, self.nodes, self.bitsets, self.node_slots, self.balances
        mask = (self.all_true, 0) if split_mask is None else (split_mask, 1)
        arrays = (
            *self.get_candidates(shape),
            *tree,
            *mask,
            self.get_gains(shape.n_nodes),
            node_parents,
        )
        max_lanes = max(1, min(WARP_SIZE, shape.per_node, THREADS_PER_BLOCK // shape.n_nodes))
        self.launch("apply_splits", 1, depth, shape.per_node, max_lanes.bit_length() - 1, *arrays)

    def accumulate_leaf_sums(
        self,
        source: GradientSource,
        sample: RowWeights,
        parents: Array | None,
        leaves: Array | None,
        sums: Array,
        scales: Array,
        node_map: Array | None = None,
    ) -> None:
        """Add to the zeroed (statistic, node) `sums`. See the kernel `compute_leaf_sums`."""
        (n_sums, n_nodes), max_bytes = sums.shape, launch_config.MAX_LEAF_SUMS_SHARED_BYTES
        n_shared_nodes = min(n_nodes, max_bytes // (8 * n_sums))
        copy_bytes = 8 * n_sums * n_shared_nodes
        # The largest power of two that fits.
        n_copies = min(WARP_SIZE, 1 << (max_bytes // max(copy_bytes, 1)).bit_length() >> 1)
        self.launch(
            "compute_leaf_sums",
            self.launch.count_grid_stride_blocks(self.layout.n_rows),
            *(n_sums - 1, n_nodes, n_shared_nodes, n_copies, *self.router),
            *(*unpack_node_indices(parents), node_map, *unpack_node_indices(leaves)),
            *(*source, *sample, scales, sums),
            shared_bytes=n_copies * copy_bytes,
        )

    def get_candidates(self, shape: CandidateShape) -> tuple[Array, Array, Array]:
        size, xp = shape.n_nodes * shape.per_node, self.xp
        return (
            self.buffers.get_buffer(f"{shape.name}_scores", 2 * size, xp.float64),
            self.buffers.get_buffer(f"{shape.name}_splits", size, xp.int64),
            self.buffers.get_buffer(
                f"{shape.name}_bitsets", 4 * size * self.has_categorical, xp.int64
            ),
        )

    def get_gains(self, n_level_nodes: int) -> Array:
        return self.buffers.get_buffer("gains", n_level_nodes, self.xp.float64)

    def _get_limb_pairs(self) -> Array:
        size = self.n_limb_pairs * self.layout.n_rows
        return self.buffers.get_buffer("limbs", size, self.xp.int32)

    def _get_feature_constraints(self, mask: Array | None) -> tuple[Array, int, Array, Array]:
        strided_mask = (self.all_true, 0) if mask is None else (mask, self.layout.n_features)
        return *strided_mask, self.is_categorical, self.monotonic_cst

    def _get_scratch(self, size_per_stat: int) -> tuple[int, Array]:
        """Return a number of thread blocks, and (n_stats + 1, size_per_stat) scratch for each."""
        size = size_per_stat * (self.layout.n_stats + 1)
        n_blocks = max(
            1, min(self.launch.max_blocks, launch_config.MAX_SCRATCH_BYTES // (8 * size))
        )
        return n_blocks, self.buffers.get_buffer("scratch", n_blocks * size, self.xp.int64)
