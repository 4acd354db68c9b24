"""The CUDA `TreeBuilder`, for trees that the host drives: it forwards each call to `DeviceTree`.

If the host needs to read no level, `grow_tree` runs all of them as one CUDA graph. A best-first
tree then costs one more synchronization, which reads its depth.
"""

from functools import partial

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray, to_host
from arrayboost.backends.allreduce import Allreduce, SparseHistograms, SupportsAllreduce
from arrayboost.backends.common.growth_rules import count_max_level_nodes
from arrayboost.backends.cuda import launch_config
from arrayboost.backends.cuda.device_tree import CandidateShape, DeviceTree
from arrayboost.backends.cuda.graph_capture import GraphCapture
from arrayboost.backends.cuda.kernel_params import create_limb_layout
from arrayboost.backends.cuda.launch_config import count_blocks
from arrayboost.backends.cuda.launcher import Launcher
from arrayboost.backends.cuda.row_state import GradientSource
from arrayboost.backends.cuda.sparse_histograms import build_sparse_histograms
from arrayboost.backends.cuda.tree_growth import TreeGrowth
from arrayboost.backends.fused_growth import (
    InteractionConstraints,
    SupportsFusedGrowth,
    TreeGrowthConfig,
)
from arrayboost.backends.interface import TreeBuilder
from arrayboost.backends.records import (
    FeatureInfo,
    FeatureSampler,
    HistogramBatch,
    HistogramLayout,
    QuantizationScales,
    RowWeights,
    SplitCandidates,
    SplitParams,
)


class CudaTreeBuilder(TreeBuilder, SupportsAllreduce, SupportsFusedGrowth):
    min_rows_for_histograms = 16
    level_widths: list[int]
    """An upper bound on the number of nodes at each depth; exact if the host has read the tree."""

    def __init__(
        self,
        device: ArrayDevice,
        launch: Launcher,
        X_binned: Array,
        layout: HistogramLayout,
        features: FeatureInfo,
    ) -> None:
        self.device, self.layout = device, layout
        self.tree = DeviceTree(device, launch, X_binned, layout, features)
        self.capture = GraphCapture(self.tree.buffers)
        self.growth: TreeGrowth | None = None
        self.n_required_levels = device.empty(1, np.int64)
        self.leaves = self.tree.level_rows
        """Reuses that buffer once the tree is complete."""

    def initialize_root(
        self, gradient_stats: Array, frequency_weights: Array, scales: QuantizationScales
    ) -> None:
        tree, params = self.tree, self.tree.params
        # The previous tree ended with a synchronization, so its uploads are complete.
        params.pending_uploads = []
        limbs = create_limb_layout(scales.max_row_value, len(gradient_stats), self.layout.n_stats)
        params.upload(params.scales, [scales])
        params.upload(params.limb_layout, [limbs])
        tree.reserve_limbs(limbs)
        tree.initialize_root(GradientSource.from_stats(gradient_stats), frequency_weights)
        self.level_widths, self.root_inputs = [1], (gradient_stats, frequency_weights, scales)

    def select_features(self, feature_mask: HostArray) -> None:
        assert self.tree.sampled_features is not None
        self.tree.sampled_features.upload_mask(feature_mask)
        self.tree.pack_feature_blocks()

    def grow_tree(
        self, config: TreeGrowthConfig, interactions: InteractionConstraints | None
    ) -> bool:
        if not TreeGrowth.is_supported(self.tree, config.max_leaves):
            return False
        growth = self.growth = self.growth or TreeGrowth(
            self.tree, config.sampler, config.max_pooled_nodes, config.max_leaves, interactions
        )
        config = config._replace(sampler=config.sampler._replace(n_sampled=growth.n_searched))
        while not self._grow_levels(growth, config):
            pass
        return True

    def _grow_levels(self, growth: TreeGrowth, config: TreeGrowthConfig) -> bool:
        """Return False if the tree overflowed. `growth` then has more levels."""
        params, n_levels = self.tree.params, growth.n_levels
        split_params, samplers = zip(*map(config.get_level_params, range(n_levels)), strict=True)
        params.upload(params.split_params[:n_levels], split_params)
        params.upload(params.samplers[:n_levels], samplers)
        growth.narrow_row_nodes()  # A graph does not repeat the host's part of `launch_levels`.
        self.capture.run(partial(growth.launch_levels, self.n_required_levels))
        self.level_widths = [
            count_max_level_nodes(growth.max_leaves, depth) for depth in range(n_levels + 1)
        ]
        n_required = int(to_host(self.n_required_levels)[0]) if growth.may_overflow else 0
        if growth.adapt_levels(n_required):
            self.capture = GraphCapture(self.tree.buffers)
        return n_required <= n_levels

    def get_level_width(self, depth: int) -> int:
        if depth > launch_config.MAX_ASYNC_DEPTH:
            start, stop = to_host(self.tree.level_offsets[depth : depth + 2]).tolist()
            self.level_widths[depth] = stop - start
        return self.level_widths[depth]

    def partition_rows(self, depth: int) -> None:
        self.tree.partition_rows(depth, None)

    def build_histograms(self, batch: HistogramBatch) -> None:
        self.tree.accumulate_histograms(batch, None)
        self.tree.compute_prefix_sums(batch)

    def sample_features(self, batch: HistogramBatch, sampler: FeatureSampler) -> Array:
        params = self.tree.params
        params.upload(params.get_level(batch.depth)[1], [sampler])
        return self.tree.sample_features(batch)

    def find_splits_from_histograms(
        self,
        batch: HistogramBatch,
        n_level_nodes: int,
        split_params: SplitParams,
        feature_mask: Array | None,
    ) -> None:
        tree, params = self.tree, self.tree.params
        params.upload(params.get_level(batch.depth)[0], [split_params])
        self.candidate_shape = tree.find_splits_from_histograms(batch, n_level_nodes, feature_mask)

    def find_splits_from_rows(
        self,
        depth: int,
        n_level_nodes: int,
        split_params: SplitParams,
        sampler: FeatureSampler,
        feature_mask: Array | None,
    ) -> None:
        params = self.tree.params
        for target, struct in zip(params.get_level(depth), (split_params, sampler), strict=True):
            params.upload(target, [struct])
        self.candidate_shape = self.tree.find_splits_from_rows(
            depth, n_level_nodes, sampler.n_sampled, feature_mask
        )

    def apply_splits(self, depth: int, split_mask: HostArray | None = None) -> None:
        device_mask = None if split_mask is None else self.device.to_device(split_mask)
        self.tree.apply_splits(depth, self.candidate_shape, device_mask)
        n_parents = self.level_widths[depth] if split_mask is None else int(split_mask.sum())
        self.level_widths[depth + 1 :] = [self.tree.get_max_children(n_parents)]

    def _get_level_slice(self, depth: int) -> slice:
        """Valid only if `level_widths` is exact, that is, if every level above has been read."""
        return slice(sum(self.level_widths[:depth]), sum(self.level_widths[: depth + 1]))

    def read_level(self, depth: int) -> HostArray:
        nodes = to_host(self.tree.nodes[self._get_level_slice(depth)])
        self.level_widths[depth + 1] = 2 * int(np.count_nonzero(nodes))
        return nodes

    def read_bitsets(self, n_nodes: int) -> HostArray:
        return to_host(self.tree.bitsets[: 4 * n_nodes]).reshape(-1, 4)

    def read_gains(self, n_level_nodes: int) -> HostArray:
        return to_host(self.tree.get_gains(n_level_nodes))

    def compute_leaf_sums(
        self,
        depth: int,
        gradient_stats: Array,
        frequency_weights: Array,
        quantized_weights: Array,
        scales: QuantizationScales,
    ) -> tuple[HostArray, HostArray]:
        tree, params = self.tree, self.tree.params
        max_nodes = min(sum(self.level_widths), self.layout.max_nodes)
        if self.growth is not None:
            max_nodes = min(max_nodes, 2 * self.growth.max_leaves - 1)
        # The nodes and then their sums, for a single download.
        size = (2 + len(gradient_stats)) * max_nodes
        table = tree.buffers.get_buffer("tree_result", size, np.int64).reshape(-1, max_nodes)
        tree.launch(
            "initialize_tree_result", count_blocks(size), max_nodes, size, tree.nodes, table
        )
        params.upload(params.leaf_scales, [scales])
        tree.accumulate_leaf_sums(
            GradientSource.from_stats(gradient_stats),
            RowWeights(frequency_weights, None, quantized_weights),
            tree.get_parents(len(self.level_widths) - 1),
            self.leaves,
            table[1:],
            params.leaf_scales,
            self.growth and self.growth.node_map,
        )
        result = to_host(table)
        n_nodes = 1 + 2 * np.count_nonzero(result[0])  # Only split nodes are nonzero.
        result = result[:, :n_nodes].copy()
        return result[0], result[1:]

    def count_rows(self, depth: int) -> HostArray:
        tree, level = self.tree, self._get_level_slice(depth)
        return to_host(tree.stops[level] - tree.starts[level]).astype(np.int64)

    def build_distributed_histograms(
        self, batch: HistogramBatch, node_sizes: HostArray, allreduce: Allreduce
    ) -> None:
        tree = self.tree
        balances = None
        if batch.subtract:
            level = self._get_level_slice(batch.depth)
            is_left_larger = np.zeros(level.stop, np.int32)
            is_left_larger[level][::2] = node_sizes[::2] > node_sizes[1::2]
            balances = self.device.to_device(is_left_larger)
        tree.accumulate_histograms(batch, balances)
        tree.pool[batch.histogram_blocks] = self.device.to_device(
            allreduce(to_host(tree.pool[batch.histogram_blocks]))
        )
        tree.compute_prefix_sums(batch)

    def build_sparse_histograms(
        self, depth: int, positions: HostArray, features: HostArray
    ) -> SparseHistograms:
        tree = self.tree
        nodes = self.device.to_device(positions + self._get_level_slice(depth).start)
        rows = tree.get_row_indices(depth), tree.starts[nodes], tree.stops[nodes]
        return build_sparse_histograms(
            tree.X_binned, *rows, features, *self.root_inputs, self.layout.n_stats
        )

    def set_split_candidates(self, candidates: SplitCandidates) -> None:
        self.candidate_shape = CandidateShape(len(candidates.splits), 1)
        buffers = self.tree.get_candidates(self.candidate_shape)
        for buffer, values in zip(buffers, candidates, strict=True):
            buffer[:] = self.device.to_device(values[: buffer.size])
