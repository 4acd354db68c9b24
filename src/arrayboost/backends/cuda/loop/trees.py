"""The trees of one iteration: their launches, and their fields in the record."""

from typing import NamedTuple

import numpy as np

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.common.quantization import FINE_BITS, compute_scales
from arrayboost.backends.cuda.device_tree import DeviceTree
from arrayboost.backends.cuda.kernel_params import TreeSetup, create_limb_layout
from arrayboost.backends.cuda.launch_config import count_blocks
from arrayboost.backends.cuda.loop.record import Field, Record
from arrayboost.backends.cuda.row_state import GradientSource, select_node_index_dtype
from arrayboost.backends.cuda.tree_growth import TreeGrowth
from arrayboost.backends.fused_boosting import RecordedTree, TreePlan
from arrayboost.backends.records import FlatTrees, QuantizationScales, RowWeights, WeightBounds


class LeafSums(NamedTuple):
    """The device arrays of a tree's (statistic, node) sums, and of their `QuantizationScales`."""

    sums: Array
    scales: Array


class IterationTrees:
    """Grows `n_trees` in turn. Each one's nodes, sums and leaves last until the next iteration."""

    def __init__(
        self,
        tree: DeviceTree,
        plan: TreePlan,
        bounds: WeightBounds,
        record: Record,
        n_trees: int,
        is_traversed: bool,
    ) -> None:
        """If `is_traversed`, the recorded trees also route rows that they were not grown on."""
        device, layout = tree.device, tree.layout
        self.tree, self.plan, self.bounds, self.record = tree, plan, bounds, record
        self.n_float_stats = 1 + layout.n_gradients
        self.growth = TreeGrowth(
            tree, plan.sampler, plan.max_pooled_nodes, plan.max_leaves, plan.interactions
        )
        self.n_trees, self.n_nodes = n_trees, 2 * self.growth.max_leaves - 1
        self.has_overflowed = self.growth.has_overflowed
        """One device bool. If it is set after the iteration's trees, they must have no effect."""
        max_value = compute_scales(FINE_BITS, 1.0, 1.0, bounds).max_row_value
        tree.reserve_limbs(create_limb_layout(max_value, self.n_float_stats, layout.n_stats))

        self.ranges = device.full(6, 0, np.int64)
        """Accumulates the `GradientRange`s for the next tree or leaf sums, which zero it again."""
        self.leaves = tree.row_nodes[None, :]
        """(tree, row)."""
        if n_trees > 1 or plan.max_leaves:
            dtype = select_node_index_dtype(self.n_nodes)
            self.leaves = device.empty((n_trees, layout.n_rows), dtype)
        self.dispersion = None if plan.dispersion_rows is None else device.empty(1, np.float64)
        self.has_no_missing = device.to_device(plan.has_no_missing) if is_traversed else None
        self.tree_offsets = device.arange(n_trees + 1) * self.n_nodes if is_traversed else None

        self.nodes = record.add_field(n_trees, self.n_nodes)
        self.bitsets = record.add_field(n_trees, self.n_nodes * tree.has_categorical, 4)
        self.sums = record.add_field(n_trees, 1 + self.n_float_stats, self.n_nodes)
        self.scales = record.add_field(n_trees, len(QuantizationScales._fields))
        self.required_levels = record.add_field(n_trees, 1)

    def launch_range(self, source: GradientSource, n_float_stats: int, sample: RowWeights) -> None:
        launch, n_rows = self.tree.launch, self.tree.layout.n_rows
        arguments = n_rows, n_float_stats, *source, sample.frequency, self.ranges
        launch("compute_gradient_range", launch.count_grid_stride_blocks(n_rows), *arguments)

    def launch_tree(
        self, index: int, source: GradientSource, sample: RowWeights, seed: Array, seed_stream: int
    ) -> LeafSums:
        """Grow tree `index` from `source`, whose range must be in `ranges`."""
        tree, plan, record, launch = self.tree, self.plan, self.record, self.tree.launch
        layout, n_levels = tree.layout, self.growth.n_levels
        limits = plan.limits[index]
        if tree.sampled_features:
            tree.sampled_features.launch_sampling(seed, seed_stream)
            tree.pack_feature_blocks()
        if (rows := plan.dispersion_rows) is not None:
            sizes = layout.n_rows, self.n_float_stats, limits.use_entropy
            arrays = *source, sample.frequency, rows.size, rows, self.dispersion
            launch("estimate_dispersion", 1, *sizes, *arrays)
        result = LeafSums(record[self.sums][index], record[self.scales][index])
        setup = TreeSetup(
            n_levels, self.n_float_stats, layout.n_stats, seed_stream, plan.random_thresholds
        )
        sampler = plan.sampler._replace(n_sampled=self.growth.n_searched)
        inputs = setup, limits, self.bounds, sampler, seed, self.ranges, self.dispersion
        launch("prepare_tree", 1, *inputs, *tree.params.arrays, result.scales)
        tree.initialize_root(source, sample.frequency)
        self.growth.launch_levels(record[self.required_levels][index])
        parents = tree.get_parents(n_levels)
        tree.accumulate_leaf_sums(
            source, sample, parents, self.leaves[index], *result, self.growth.node_map
        )
        bitsets = record[self.bitsets][index] if tree.has_categorical else None
        splits = tree.level_offsets, tree.nodes, tree.bitsets, self.has_no_missing
        launch("record_tree", 1, n_levels, *splits, result.sums, record[self.nodes][index], bitsets)
        return result

    def launch_discard(self, leaf_values: Array) -> None:
        """Zero all trees' `leaf_values` if one has overflowed. Call this before the update."""
        if self.growth.may_overflow:
            arguments = leaf_values.size, self.has_overflowed, leaf_values
            self.tree.launch("discard_leaf_values", count_blocks(leaf_values.size), *arguments)

    def launch_leaf_sums(
        self, index: int, source: GradientSource, sample: RowWeights, result: LeafSums
    ) -> None:
        """Sum other statistics into the zeroed `result`, over the leaves of the latest tree."""
        self.launch_range(source, len(result.sums) - 1, sample)
        self.tree.launch("prepare_leaf_scales", 1, self.bounds, self.ranges, result.scales)
        self.tree.accumulate_leaf_sums(source, sample, self.leaves[index], None, *result)

    def get_flat_trees(self, leaf_values: Field) -> FlatTrees:
        """Return the recorded trees with the (output, node) `leaf_values`, for prediction."""
        record = self.record
        values = record[leaf_values].reshape(-1, self.n_trees * self.n_nodes)
        bitsets = record[self.bitsets].ravel() if self.tree.has_categorical else self.tree.bitsets
        return FlatTrees(record[self.nodes].ravel(), values, self.tree_offsets, bitsets)

    def decode_required_levels(self, words: HostArray) -> int:
        """A result above `growth.n_levels` means that a tree overflowed in this iteration."""
        return int(self.required_levels.view(words).max())

    def decode_trees(self, words: HostArray) -> list[RecordedTree]:
        """The results are copies, which do not keep the batch's records alive."""
        trees, fields = [], (self.nodes, self.bitsets, self.sums, self.scales)
        for nodes, bitsets, sums, scales in zip(*(f.view(words) for f in fields), strict=True):
            used = slice(1 + 2 * np.count_nonzero(nodes))  # Only split nodes are nonzero.
            hessian_scale, gradient_scale = scales[:2].view(np.float64).tolist()
            trees.append(
                RecordedTree(
                    nodes[used].copy(),
                    bitsets[used].copy() if len(bitsets) else None,
                    sums[:, used].copy(),
                    QuantizationScales(hessian_scale, gradient_scale, int(scales[2])),
                )
            )
        return trees
