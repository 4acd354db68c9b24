"""Growth of a whole tree by launches that never wait for the device, and so fit in a graph.

The host does not know the tree's shape. It launches enough thread blocks for full levels, and those
without a node return immediately.

A best-first tree may have as many levels as leaves, but usually has far fewer. So `n_levels` is an
estimate, and a tree that needs more *overflows*: it is valid but incomplete. The caller discards
it, calls `adapt_levels`, and grows it again with a new graph.
"""

from collections.abc import Iterator

import numpy as np

from arrayboost.arrays import Array
from arrayboost.backends.common.growth_rules import count_max_level_nodes, count_max_nodes
from arrayboost.backends.common.histogram_batches import HistogramPool
from arrayboost.backends.cuda import launch_config
from arrayboost.backends.cuda.best_first import BestFirstSelection
from arrayboost.backends.cuda.device_tree import DeviceTree
from arrayboost.backends.cuda.path_masks import PathMasks
from arrayboost.backends.fused_growth import InteractionConstraints
from arrayboost.backends.records import FeatureSampler, HistogramBatch

_MIN_SPARE_LEVELS = 2


class TreeGrowth:
    def __init__(
        self,
        tree: DeviceTree,
        sampler: FeatureSampler,
        max_pooled_nodes: float,
        max_leaves: int,
        interactions: InteractionConstraints | None,
    ) -> None:
        device, layout = tree.device, tree.layout
        self.tree, self.max_pooled_nodes = tree, max_pooled_nodes
        self.max_leaves = (layout.max_nodes + 1) // 2
        self.n_levels = layout.max_depth
        """The number of levels that may be split."""
        self.has_overflowed = device.full(1, False, np.bool)
        """Set by a tree that overflows. Later trees have no splits until `adapt_levels`."""
        has_paths = max_leaves or interactions is not None
        self.node_parents = device.empty(layout.max_nodes, np.int32) if has_paths else None
        self.selection = self.path_masks = self.node_map = None
        if max_leaves:
            self.max_leaves = min(self.max_leaves, max_leaves)
            n_levels = launch_config.INITIAL_LEVELS_PER_DOUBLING * self.max_leaves.bit_length()
            self.n_levels = min(layout.max_depth, max(1, n_levels))
            self.selection = BestFirstSelection(
                tree, self.max_leaves, self.node_parents, self.has_overflowed
            )
            self.node_map = self.selection.node_map
        tree.params.reserve_levels(layout.max_depth)
        self.n_searched = sampler.n_sampled
        """`n_sampled` for the samplers in `tree.params`."""
        if interactions is not None:
            max_width = count_max_level_nodes(self.max_leaves, layout.max_depth - 1)
            self.path_masks = PathMasks(
                tree, interactions, self.n_searched, max_leaves > 0, max_width, self.node_parents
            )
            self.n_searched = layout.n_features

    @staticmethod
    def is_supported(tree: DeviceTree, max_leaves: int) -> bool:
        is_shallow = tree.layout.max_depth <= launch_config.MAX_ASYNC_DEPTH
        return max_leaves <= launch_config.MAX_BEST_FIRST_LEAVES and (is_shallow or max_leaves > 0)

    @property
    def may_overflow(self) -> bool:
        return self.n_levels < self.tree.layout.max_depth

    def adapt_levels(self, n_required_levels: int) -> bool:
        """Add levels if the deepest recent tree left too few spare. Return whether it did."""
        if not self.may_overflow or n_required_levels + _MIN_SPARE_LEVELS <= self.n_levels:
            return False
        # The depth of a tree that overflowed is unknown, so it gets a wider margin.
        margin = n_required_levels // (2 if n_required_levels > self.n_levels else 8)
        self.n_levels = min(
            self.tree.layout.max_depth, n_required_levels + margin + _MIN_SPARE_LEVELS
        )
        self.has_overflowed.fill(False)
        return True

    def narrow_row_nodes(self) -> None:
        self.tree.narrow_row_nodes(count_max_nodes(self.max_leaves, self.n_levels))

    def launch_levels(self, n_required_levels: Array) -> None:
        """Follow `initialize_root`, with the parameters of every level in `tree.params`.

        Afterwards `tree.get_parents(n_levels)`, through any `node_map`, gives each row's leaf or
        its parent. Best-first growth writes the one-element `n_required_levels`.
        """
        tree, n_features = self.tree, self.tree.layout.n_features
        self.narrow_row_nodes()
        for depth, (n_nodes, batches, sibling_slot) in enumerate(self._iter_levels()):
            balances = None
            if batches and batches[0].subtract:
                balances = tree.estimate_balances(depth, n_nodes)
            if depth:
                tree.partition_rows(depth, balances)
            level_mask = self.path_masks.launch_level(depth, n_nodes) if self.path_masks else None
            for batch in batches:
                tree.accumulate_histograms(batch, balances, sibling_slot)
                tree.compute_prefix_sums(batch)
                mask = None if level_mask is None else level_mask[batch.first_node * n_features :]
                if self.n_searched < n_features:
                    mask = tree.sample_features(batch)
                shape = tree.find_splits_from_histograms(batch, n_nodes, mask)
            if not batches:
                shape = tree.find_splits_from_rows(depth, n_nodes, self.n_searched, level_mask)
            if self.selection:
                self.selection.launch_selection(depth, shape)
            else:
                tree.apply_splits(depth, shape, None, self.node_parents)
        if self.selection:
            self.selection.launch_pruning(self.n_levels, n_required_levels)

    def _iter_levels(self) -> Iterator[tuple[int, list[HistogramBatch], int]]:
        """Yield each level's maximum width, its batches, and the `sibling_slot` for them.

        `HistogramPool` never frees a slot, which wastes none if each level is twice as wide as the
        last. Best-first levels are not, so if two of them fit, they alternate between two regions.
        """
        layout = self.tree.layout
        pool, n_blocks = HistogramPool(layout, self.max_pooled_nodes), layout.n_feature_blocks
        max_width = count_max_level_nodes(self.max_leaves, self.n_levels - 1)
        has_two_regions = self.selection and 2 * max_width * n_blocks <= layout.n_histogram_blocks
        for depth in range(self.n_levels):
            n_nodes = count_max_level_nodes(self.max_leaves, depth)
            if has_two_regions and n_nodes <= self.max_pooled_nodes:
                slot, subtract = depth % 2 * max_width, int(depth > 0)
                batch = HistogramBatch(depth, 0, n_nodes >> subtract, 0, n_blocks, slot, subtract)
                yield n_nodes, [batch], slot + batch.n_node_groups
            else:
                yield n_nodes, pool.allocate_level(depth, n_nodes), -1
