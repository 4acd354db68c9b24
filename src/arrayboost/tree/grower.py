"""The tree grower, used by every estimator: one tree from binned data and gradient statistics.

`gradient_stats` holds each row's hessian and one or more gradients (see `backends.interface`). A
split's score is the sum of G²/(H + l2) over its children. With a row's weight as its hessian and
its class weights as gradients, the gain is the decrease in Gini impurity.

Splits are found on coarsely quantized statistics where that is accurate enough. Leaf sums are then
computed at full precision.
"""

from typing import NamedTuple

import numpy as np

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.common.histogram_batches import HistogramPool
from arrayboost.backends.common.node_format import CATEGORICAL_SPLIT, get_bin_threshold
from arrayboost.backends.common.quantization import FINE_BITS, compute_scales, select_split_bits
from arrayboost.backends.common.tree_rules import MAX_SUM, build_split_params, compute_gain_scale
from arrayboost.backends.fused_boosting import RecordedTree, TreePlan
from arrayboost.backends.fused_growth import (
    InteractionConstraints,
    SupportsForestGrowth,
    SupportsFusedGrowth,
    TreeGrowthConfig,
)
from arrayboost.backends.host import finalize_topology
from arrayboost.backends.interface import Backend
from arrayboost.backends.records import (
    N_BIN_VALUES,
    NO_BITSETS,
    FeatureSampler,
    GradientRange,
    GradientScales,
    HistogramBatch,
    QuantizationScales,
    SplitLimits,
    SplitParams,
    TreeTopology,
)
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.weights import Weights
from arrayboost.tree.best_first import BestFirstSelector
from arrayboost.tree.column_sampling import create_column_sampler, sample_columns
from arrayboost.tree.dispersion import DispersionEstimator
from arrayboost.tree.distributed_builder import DistributedTreeBuilder
from arrayboost.tree.histogram_pool import compute_layout
from arrayboost.tree.interactions import InteractionTracker, RangeSampling
from arrayboost.tree.params import TreeParams
from arrayboost.tree.sampling import find_next_prime

CATEGORY_PENALTY = 1.25
"""The gain per category, in units of the dispersion, required to split a secondary feature.

The best subset of k categories gains about 0.64 k from noise alone. `BinMapper` defines secondary
features.
"""


class GrownTree(NamedTuple):
    """A topology, and the sums from which its leaf values follow. They are 0 in internal nodes."""

    topology: TreeTopology
    hessian: HostArray
    """(n_nodes,) sums of hessians."""
    gradients: HostArray
    """(n_gradients, n_nodes) sums of gradients."""
    scales: QuantizationScales
    """Those at which the sums were computed."""


class TreeGrower:
    """Grows trees on one dataset, one at a time, reusing the buffers of one `TreeBuilder`."""

    leaves: Array
    """(n_rows,) each row's leaf in the latest tree. In a forest, only those of sampled rows."""
    _depth: int
    _selector: BestFirstSelector | None
    _topology: TreeTopology

    def __init__(self, backend: Backend, dataset: BinnedDataset, tree_params: TreeParams) -> None:
        self.backend, self.tree_params, self.shard = backend, tree_params, dataset.shard
        n_bins, bin_mapper = dataset.feature_info.n_bins, dataset.bin_mapper
        self.column_sampler = create_column_sampler(
            bin_mapper.feature_to_column, tree_params.column_fraction
        )
        n_block_features = dataset.n_features
        if self.column_sampler and backend.compacts_sampled_features:
            n_block_features = self.column_sampler.max_features
        self.layout = layout = compute_layout(
            dataset.shard, dataset.n_features, n_block_features, int(n_bins.max()), tree_params
        )
        features = dataset.feature_info._replace(column_sampler=self.column_sampler)
        if tree_params.monotonic_cst is not None:
            features = features._replace(monotonic_cst=tree_params.monotonic_cst)
        self.tree_builder = backend.create_tree_builder(dataset.X_binned, layout, features)
        if not self.shard.is_single_process:
            self.tree_builder = DistributedTreeBuilder(self.tree_builder, dataset, layout, features)
        self.has_bitsets = bin_mapper.has_categorical_splits
        first_secondary_feature = int(bin_mapper.get_features(bin_mapper.n_columns).start)
        self.limits = [
            _create_split_limits(tree_params, scales, first_secondary_feature)
            for scales in tree_params.penalty_scales
        ]
        """For each tree of an iteration."""
        has_penalty = bin_mapper.is_categorical[first_secondary_feature:].any()
        self.dispersion_estimator = (
            DispersionEstimator(backend.device, dataset.shard) if has_penalty else None
        )
        self.is_numerical_without_missing = ~(dataset.has_missing | bin_mapper.is_categorical)
        n_base_features = bin_mapper.n_base_features
        n_base_sampled = tree_params.max_features or n_base_features
        self.n_sampled = -(-n_base_sampled * layout.n_features // n_base_features)
        # A forest's search, which may continue beyond its sample, draws each range separately.
        self.range_sampling = None
        if n_base_sampled < n_base_features < layout.n_features and tree_params.uses_pool:
            prime = find_next_prime(n_base_features)
            self.range_sampling = RangeSampling(bin_mapper.feature_to_base, n_base_sampled, prime)
        self.interactions = tree_params.interactions
        is_best_first = tree_params.max_leaves and tree_params.uses_pool
        samples_by_path = is_best_first and self.n_sampled < layout.n_features
        if self.column_sampler or self.range_sampling or samples_by_path:
            # Nodes then sample among the features that they may use. In best-first growth they do
            # so by their path, independently of the order of splitting.
            self.interactions = (
                tree_params.interactions
                or InteractionConstraints.create_single_group(bin_mapper.feature_to_column)
            )
        # Histograms are built for unsampled features too, and their cost grows with the bins.
        relative_cost = float(n_bins.mean()) / N_BIN_VALUES * layout.n_features / self.n_sampled
        min_node_rows = self.tree_builder.min_rows_for_histograms * relative_cost
        self.max_pooled_nodes = self.shard.n_rows / max(min_node_rows, 1e-9) * tree_params.uses_pool
        self.sampler = FeatureSampler(
            0, self.n_sampled, find_next_prime(layout.n_features), int(tree_params.shuffle_features)
        )

    def create_plan(self) -> TreePlan | None:
        """Describe these trees to a fused booster. Return None if growing one needs the host."""
        params, estimator = self.tree_params, self.dispersion_estimator
        if (
            not self.shard.is_single_process
            or params.monotonic_cst is not None
            or self.range_sampling
            or params.min_decrease
            or params.min_weight_fraction
        ):
            return None
        return TreePlan(
            self.tree_builder,
            self.limits,
            self.sampler,
            params.random_thresholds,
            params.max_leaves or 0,
            self.max_pooled_nodes,
            self.interactions,
            estimator.row_indices if estimator else None,
            self.is_numerical_without_missing,
        )

    def build_recorded_topology(
        self, tree: RecordedTree | TreeTopology, tree_index: int = 0
    ) -> TreeTopology:
        """Complete a tree that a fused booster grew from `create_plan`."""
        if isinstance(tree, TreeTopology):
            return tree
        bitsets = NO_BITSETS if tree.bitsets is None else _mask_bitsets(tree.bitsets, tree.nodes)
        return self._build_topology(
            tree.nodes, bitsets, tree.sums, tree.scales, self.limits[tree_index]
        )

    def grow_tree(
        self, gradient_stats: Array, sample: Weights, seed: int, tree_index: int = 0
    ) -> GrownTree:
        """Grow one tree. Rows whose `sample.frequency_weights` is 0 are excluded.

        `seed` determines the tree's columns and the features sampled at each node. `tree_index`
        is its index in its iteration.
        """
        tree_builder, tree_params = self.tree_builder, self.tree_params
        gradient_range = self._compute_gradient_range(gradient_stats, sample)
        limits, feature_mask = self.limits[tree_index], None
        split_params = self._initialize_root(gradient_stats, sample, gradient_range, limits)
        if self.column_sampler:
            feature_mask = sample_columns(self.column_sampler, seed)
            tree_builder.select_features(feature_mask)
        config = TreeGrowthConfig(
            split_params,
            FeatureSampler(seed, *self.sampler[1:]),
            tree_params.random_thresholds,
            tree_params.max_leaves or 0,
            self.max_pooled_nodes,
        )
        if forest_tree := self._grow_forest_tree(config, sample, gradient_range):
            return forest_tree
        self._depth, self._selector = 0, None
        if self.range_sampling or not (
            isinstance(tree_builder, SupportsFusedGrowth)
            and tree_builder.grow_tree(config, self.interactions)
        ):
            self._grow_depthwise(config, feature_mask)
        scales = _compute_scales(FINE_BITS, gradient_range, sample)
        nodes, sums, node_map = self._compute_leaf_sums(gradient_stats, sample, scales)
        bitsets = self._read_bitsets(nodes, node_map)
        self._topology = self._build_topology(nodes, bitsets, sums, scales, limits)
        return _build_grown_tree(self._topology, sums, scales)

    def _grow_forest_tree(
        self,
        config: TreeGrowthConfig,
        sample: Weights,
        gradient_range: tuple[GradientRange, GradientRange],
    ) -> GrownTree | None:
        """Return the tree if the builder can grow it and sum its leaves in one call."""
        builder, params = self.tree_builder, self.tree_params
        is_unconstrained = not self.interactions and params.monotonic_cst is None
        if not (
            params.shuffle_features
            and params.is_plain_tree
            and is_unconstrained
            and isinstance(builder, SupportsForestGrowth)
        ):
            return None
        tree = builder.grow_forest_tree(config, sample.frequency_weights, sample.quantized_weights)
        if not tree:
            return None
        self.leaves, scales = builder.leaves, _compute_scales(FINE_BITS, gradient_range, sample)
        topology = self._build_topology(*tree, scales, self.limits[0])
        return _build_grown_tree(topology, tree.sums, scales)

    def _grow_depthwise(self, config: TreeGrowthConfig, feature_mask: HostArray | None) -> None:
        """Grow the tree one level at a time, through the methods of `TreeBuilder`."""
        tree_builder, tree_params = self.tree_builder, self.tree_params
        pool = HistogramPool(self.layout, config.max_pooled_nodes)
        self._selector = (
            BestFirstSelector(tree_params.max_leaves) if tree_params.max_leaves else None
        )
        interactions, tracker = self.interactions, None
        if interactions and feature_mask is not None:
            interactions = interactions.restrict_features(feature_mask)
        if interactions:
            tracker = InteractionTracker(interactions, bool(self._selector), self.range_sampling)
        while self._depth < self.layout.max_depth and (
            n_level_nodes := tree_builder.get_level_width(self._depth)
        ):
            if self._depth:
                tree_builder.partition_rows(self._depth)
            self._find_splits(pool, tracker, n_level_nodes, config)
            tree_builder.apply_splits(self._depth)
            if self._selector:
                tree_builder.apply_splits(
                    self._depth, self._selector.select_nodes(tree_builder.read_gains(n_level_nodes))
                )
            if tracker:
                tracker.advance_to_children(tree_builder.read_level(self._depth))
            self._depth += 1

    def recompute_leaf_sums(self, gradient_stats: Array, sample: Weights) -> GrownTree:
        """Return the latest tree with leaf sums computed from other `gradient_stats`."""
        gradient_range = self._compute_gradient_range(gradient_stats, sample)
        scales = _compute_scales(FINE_BITS, gradient_range, sample)
        _, sums, _ = self._compute_leaf_sums(gradient_stats, sample, scales)
        return _build_grown_tree(self._topology, sums, scales)

    def _compute_gradient_range(
        self, gradient_stats: Array, sample: Weights
    ) -> tuple[GradientRange, GradientRange]:
        local_range = self.backend.compute_gradient_range(gradient_stats, sample.frequency_weights)
        parts = self.shard.communicator.allgather(local_range)
        return parts[0] if len(parts) == 1 else (_merge_ranges(parts, 0), _merge_ranges(parts, 1))

    def _find_splits(
        self,
        pool: HistogramPool,
        tracker: InteractionTracker | None,
        n_level_nodes: int,
        config: TreeGrowthConfig,
    ) -> None:
        """Find the split candidates of the current level."""
        split_params, sampler = config.get_level_params(self._depth)
        level_mask = None
        if tracker:
            level_mask = self.backend.device.to_device(tracker.sample_features(sampler))
            sampler = sampler._replace(n_sampled=self.layout.n_features)
        if not (batches := pool.allocate_level(self._depth, n_level_nodes)):
            self.tree_builder.find_splits_from_rows(
                self._depth, n_level_nodes, split_params, sampler, level_mask
            )
            return
        for batch in batches:
            self.tree_builder.build_histograms(batch)
            self.tree_builder.find_splits_from_histograms(
                batch,
                n_level_nodes,
                split_params,
                self._get_feature_mask(batch, sampler, level_mask),
            )

    def _get_feature_mask(
        self, batch: HistogramBatch, sampler: FeatureSampler, level_mask: Array | None
    ) -> Array | None:
        """Return the (batch.n_nodes, n_features) mask of features to search, or None for all."""
        if level_mask is not None:
            return level_mask[batch.first_node : batch.first_node + batch.n_nodes, :]
        if sampler.n_sampled == self.layout.n_features:
            return None
        return self.tree_builder.sample_features(batch, sampler)

    def _initialize_root(
        self,
        gradient_stats: Array,
        sample: Weights,
        gradient_range: tuple[GradientRange, GradientRange],
        limits: SplitLimits,
    ) -> SplitParams:
        """Choose the quantization, create the root, and return `SplitParams` in quantized units."""
        tree_params = self.tree_params
        xp = self.backend.device.xp
        max_gradient, dispersion = gradient_range[1].max_abs, 0.0
        bits = FINE_BITS if limits.is_exact else select_split_bits(*gradient_range, sample.bounds)
        scales = _compute_scales(bits, gradient_range, sample)
        if self.dispersion_estimator:
            dispersion = self.dispersion_estimator.estimate_dispersion(
                gradient_stats, sample.frequency_weights, tree_params.use_entropy
            )
        split_params = build_split_params(limits, scales, max_gradient, dispersion)
        if tree_params.min_decrease or tree_params.min_weight_fraction:
            weights = (
                gradient_stats[0, :]
                if tree_params.is_plain_tree
                else sample.get_real_weights_or_ones()
            )
            total_weight = sample.sum_with_frequencies(weights)
            split_params = split_params._replace(
                min_gain=tree_params.min_decrease
                and tree_params.min_decrease * total_weight * compute_gain_scale(limits, scales)
            )
            if tree_params.min_weight_fraction:
                # The weights are an extra statistic, which shares the scale of the gradients.
                weight_scale = max_gradient / self.shard.max(weights)
                gradient_stats = xp.concat([gradient_stats, weights[None, :] * weight_scale])
                min_weight = (
                    tree_params.min_weight_fraction * total_weight * weight_scale * scales.gradient
                )
                split_params = split_params._replace(
                    weight_stat=1 + tree_params.n_gradients,
                    min_weight=int(min_weight * (1 - 1e-12)),
                )
        self.tree_builder.initialize_root(gradient_stats, sample.frequency_weights, scales)
        return split_params

    def _compute_leaf_sums(
        self, gradient_stats: Array, sample: Weights, scales: QuantizationScales
    ) -> tuple[HostArray, HostArray, HostArray | None]:
        """Set `leaves`, and return the packed nodes, their sums and a node map.

        The map gives the new index of each grown node if best-first selection pruned the tree, and
        is None otherwise.
        """
        row_arrays = gradient_stats, sample.frequency_weights, sample.quantized_weights
        nodes, sums = self.tree_builder.compute_leaf_sums(self._depth, *row_arrays, scales)
        self.leaves, node_map = self.tree_builder.leaves, None
        if self._selector and len(nodes) >= 2 * self._selector.max_splits + 2:
            device, (nodes, node_map) = self.backend.device, self._selector.prune_tree(nodes)
            sums, unmerged = np.zeros((len(sums), len(nodes)), np.int64), sums
            np.add.at(sums.T, node_map, unmerged.T)
            self.leaves = device.xp.take(device.to_device(node_map.astype(np.int32)), self.leaves)
        return nodes, sums, node_map

    def _build_topology(
        self,
        nodes: HostArray,
        bitsets: HostArray,
        sums: HostArray,
        scales: QuantizationScales,
        limits: SplitLimits,
    ) -> TreeTopology:
        """Compute gains and covers, and assign a side to missing values not seen in training."""
        topology = TreeTopology(nodes, bitsets, *np.empty((2, len(nodes))))
        score_args = (
            scales[:2],
            limits.l1,
            limits.l2,
            self.tree_params.use_entropy or None,
            self.is_numerical_without_missing,
        )
        finalize_topology(
            nodes, np.array(sums, order="C"), *score_args, topology.gains, topology.covers
        )
        return topology

    def _read_bitsets(self, nodes: HostArray, node_map: HostArray | None) -> HostArray:
        if not self.has_bitsets:
            return NO_BITSETS
        bitsets = self.tree_builder.read_bitsets(len(nodes if node_map is None else node_map))
        if node_map is not None:
            bitsets = bitsets[np.unique(node_map, return_index=True)[1]]
        return _mask_bitsets(bitsets, nodes)


def _create_split_limits(
    params: TreeParams, scales: GradientScales, first_secondary_feature: int
) -> SplitLimits:
    return SplitLimits(
        l1=float(params.l1 * scales.gradient),
        l2=float(params.l2),
        min_hessian=float(max(params.min_hessian, params.min_child_weight * scales.hessian)),
        min_samples_leaf=min(params.min_samples_leaf, MAX_SUM),
        min_samples_split=min(max(params.min_samples_split, 2 * params.min_samples_leaf), MAX_SUM),
        hessian_is_count=int(params.has_row_limits and not params.needs_count_stat),
        count_stat=params.n_stats - 1 if params.needs_count_stat else 0,
        use_entropy=int(params.use_entropy),
        has_classes=int(params.has_classes),
        is_exact=int(params.is_plain_tree or params.min_weight_fraction > 0),
        first_penalized_feature=first_secondary_feature,
        category_penalty=CATEGORY_PENALTY,
    )


def _compute_scales(
    bits: int, gradient_range: tuple[GradientRange, GradientRange], sample: Weights
) -> QuantizationScales:
    return compute_scales(bits, gradient_range[0].max_abs, gradient_range[1].max_abs, sample.bounds)


def _mask_bitsets(bitsets: HostArray, nodes: HostArray) -> HostArray:
    """Zero the bitsets of all but categorical splits, which a builder leaves undefined."""
    return bitsets * (get_bin_threshold(nodes) == CATEGORICAL_SPLIT)[:, None]


def _build_grown_tree(
    topology: TreeTopology, sums: HostArray, scales: QuantizationScales
) -> GrownTree:
    return GrownTree(topology, sums[1] / scales.hessian, sums[2:] / scales.gradient, scales)


def _merge_ranges(parts: list[tuple[GradientRange, GradientRange]], index: int) -> GradientRange:
    max_values, exponent_sums, counts = zip(*(part[index] for part in parts), strict=True)
    return GradientRange(max(max_values), sum(exponent_sums), sum(counts))
