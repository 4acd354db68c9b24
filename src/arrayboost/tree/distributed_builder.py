"""Data-parallel growth: each worker keeps its rows, and all workers make the same splits.

For large nodes, histograms are summed over all workers, and every worker searches them. Small nodes
would leave histograms nearly empty, so only their nonempty bins are sent, and only to the worker
that searches the node.

All workers must build the same one of two siblings, preferably the smaller. Near the root, node
sizes are estimated from a row sample that every worker holds, which saves one collective per level.
The tree does not depend on the choice.
"""

import operator
from itertools import pairwise
from typing import Any

import numpy as np

from arrayboost.arrays import HOST, Array, HostArray, to_host
from arrayboost.backends.allreduce import SparseHistograms
from arrayboost.backends.common.split_math import NO_SPLIT
from arrayboost.backends.host import (
    descend_one_level,
    list_sampled_features,
    search_sparse_histograms,
)
from arrayboost.backends.interface import TreeBuilder
from arrayboost.backends.records import (
    N_BIN_VALUES,
    FeatureInfo,
    FeatureSampler,
    HistogramBatch,
    HistogramLayout,
    QuantizationScales,
    SplitCandidates,
    SplitParams,
)
from arrayboost.data.dataset import BinnedDataset

_MAX_SUMS_PER_BATCH = 1 << 24
_N_SAMPLE_ROWS, _MAX_ESTIMATED_LEVEL_NODES = 2048, 32


class DistributedTreeBuilder(TreeBuilder):
    min_rows_for_histograms = 64

    def __init__(
        self,
        local_builder: Any,
        dataset: BinnedDataset,
        layout: HistogramLayout,
        features: FeatureInfo,
    ) -> None:
        """`local_builder` is a `TreeBuilder` with `SupportsAllreduce`, for this worker's rows."""
        self.local_builder = local_builder
        self.shard = dataset.shard
        self.communicator = dataset.shard.communicator
        self.layout, self.features = layout, features
        self.min_rows_for_histograms *= self.communicator.world_size
        self.has_bitsets = dataset.bin_mapper.has_categorical_splits
        local_sample = to_host(dataset.X_binned[:, :: -(-self.shard.n_rows // _N_SAMPLE_ROWS)])
        self.sample_bins = np.hstack(self.communicator.allgather(local_sample))

    def initialize_root(
        self, gradient_stats: Array, frequency_weights: Array, scales: QuantizationScales
    ) -> None:
        self.local_builder.initialize_root(gradient_stats, frequency_weights, scales)
        self.levels: list[HostArray] = []
        self.node_sizes = np.array([self.shard.n_rows])
        self.sample_depth, self.sample_nodes = 0, np.zeros(self.sample_bins.shape[1], np.int64)

    def select_features(self, feature_mask: HostArray) -> None:
        self.local_builder.select_features(feature_mask)

    def get_level_width(self, depth: int) -> int:
        return int(self.local_builder.get_level_width(depth))

    def partition_rows(self, depth: int) -> None:
        self.local_builder.partition_rows(depth)

    def _count_node_sizes(self, depth: int) -> None:
        self.node_sizes = self.communicator.allreduce_sum(self.local_builder.count_rows(depth))

    def _estimate_node_sizes(self, depth: int) -> None:
        nodes = np.concatenate(self.levels)
        bitsets = (
            self.local_builder.read_bitsets(len(nodes)).ravel()
            if self.has_bitsets
            else np.zeros(4, np.int64)
        )
        self.sample_nodes = descend_one_level(
            HOST, nodes, bitsets, self.sample_bins, self.sample_nodes
        )
        counts = np.bincount(self.sample_nodes, minlength=len(nodes) + self.get_level_width(depth))
        self.sample_depth = depth
        self.node_sizes = counts[len(nodes) :] * self.shard.n_rows // len(self.sample_nodes)

    def build_histograms(self, batch: HistogramBatch) -> None:
        if batch.depth and not (batch.first_node or batch.first_feature_block):
            is_narrow = self.get_level_width(batch.depth) <= _MAX_ESTIMATED_LEVEL_NODES
            can_estimate = is_narrow and self.sample_depth == batch.depth - 1
            (self._estimate_node_sizes if can_estimate else self._count_node_sizes)(batch.depth)
        self.local_builder.build_distributed_histograms(
            batch, self.node_sizes, self.communicator.allreduce_sum
        )

    def sample_features(self, batch: HistogramBatch, sampler: FeatureSampler) -> Array:
        return self.local_builder.sample_features(batch, sampler)

    def find_splits_from_histograms(
        self,
        batch: HistogramBatch,
        n_level_nodes: int,
        split_params: SplitParams,
        feature_mask: Array | None,
    ) -> None:
        self.local_builder.find_splits_from_histograms(
            batch, n_level_nodes, split_params, feature_mask
        )

    def find_splits_from_rows(
        self,
        depth: int,
        n_level_nodes: int,
        split_params: SplitParams,
        sampler: FeatureSampler,
        feature_mask: Array | None,
    ) -> None:
        self._count_node_sizes(depth)
        scores, splits = np.full((n_level_nodes, 2), NO_SPLIT), np.full(n_level_nodes, -1)
        bitsets, can_split = np.zeros((n_level_nodes, 4), np.int64), self.node_sizes > 1
        mask = None if feature_mask is None else to_host(feature_mask)
        fallback_ranks = range(sampler.n_sampled, self.layout.n_features * sampler.shuffle_features)
        for ranks in filter(None, [range(sampler.n_sampled), fallback_ranks]):
            pending_nodes = np.flatnonzero(can_split & (splits < 0))
            n_sums = self._get_max_entries(pending_nodes) * len(ranks) * self.layout.n_stats
            batch_indices = np.cumsum(n_sums) // _MAX_SUMS_PER_BATCH
            for nodes in np.split(pending_nodes, np.flatnonzero(np.diff(batch_indices)) + 1):
                if len(nodes):
                    results = self._search_sparse_histograms(
                        depth, nodes, ranks, split_params, sampler, mask
                    )
                    for level_array, part in zip(
                        (scores, splits, bitsets, can_split), results, strict=True
                    ):
                        level_array[nodes] = part.reshape(-1, *level_array.shape[1:])
        self.local_builder.set_split_candidates(
            SplitCandidates(scores.ravel(), splits, bitsets.ravel())
        )

    def _get_max_entries(self, nodes: HostArray) -> HostArray:
        """Return a bound on each node's nonempty bins per feature, summed over the workers."""
        return np.minimum(self.node_sizes[nodes], N_BIN_VALUES * self.communicator.world_size)

    def _search_sparse_histograms(
        self,
        depth: int,
        nodes: HostArray,
        ranks: range,
        split_params: SplitParams,
        sampler: FeatureSampler,
        feature_mask: HostArray | None,
    ) -> list[HostArray]:
        """Search the features at permutation `ranks`, dividing `nodes` among the workers.

        Return the three arrays of `SplitCandidates`, and the mask of nodes that can be split.
        """
        communicator, features = self.communicator, np.empty((len(nodes), len(ranks)), np.int64)
        list_sampled_features(sampler, self.layout.n_features, nodes, ranks.start, features)
        work = np.cumulative_sum(self._get_max_entries(nodes), include_initial=True)
        bounds = np.searchsorted(
            work, work[-1] * np.arange(communicator.world_size + 1) // communicator.world_size
        )
        histograms_by_rank = _partition_histograms(
            self.local_builder.build_sparse_histograms(depth, nodes, features), bounds
        )
        local_nodes = slice(*bounds[communicator.rank : communicator.rank + 2])
        is_allowed = np.ones(features[local_nodes].shape, bool)
        if feature_mask is not None:
            is_allowed = feature_mask[nodes[local_nodes, None], features[local_nodes]]
        candidates, can_split = search_sparse_histograms(
            communicator.reduce_scatter([[part] for part in histograms_by_rank], operator.add),
            features[local_nodes],
            is_allowed,
            ranks.start,
            self.features,
            (self.layout, split_params, sampler),
        )
        return list(
            map(np.concatenate, zip(*communicator.allgather((*candidates, can_split)), strict=True))
        )

    def apply_splits(self, depth: int, split_mask: HostArray | None = None) -> None:
        self.local_builder.apply_splits(depth, split_mask)
        self.levels[depth:] = [self.local_builder.read_level(depth)]

    def read_level(self, depth: int) -> HostArray:
        return self.levels[depth]

    def read_bitsets(self, n_nodes: int) -> HostArray:
        return self.local_builder.read_bitsets(n_nodes)

    def read_gains(self, n_level_nodes: int) -> HostArray:
        return self.local_builder.read_gains(n_level_nodes)

    def compute_leaf_sums(
        self,
        depth: int,
        gradient_stats: Array,
        frequency_weights: Array,
        quantized_weights: Array,
        scales: QuantizationScales,
    ) -> tuple[HostArray, HostArray]:
        nodes, sums = self.local_builder.compute_leaf_sums(
            depth, gradient_stats, frequency_weights, quantized_weights, scales
        )
        self.leaves = self.local_builder.leaves
        return nodes, self.communicator.allreduce_sum(sums)


def _partition_histograms(
    histograms: SparseHistograms, bounds: HostArray
) -> list[SparseHistograms]:
    """Divide `histograms` into the node ranges between consecutive `bounds`."""
    entry_offsets = np.cumulative_sum(histograms.counts.sum(axis=1), include_initial=True)
    return [
        SparseHistograms(
            histograms.counts[start:stop],
            *(part[entry_offsets[start] : entry_offsets[stop]] for part in histograms[1:]),
        )
        for start, stop in pairwise(bounds)
    ]
