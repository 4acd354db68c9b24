"""The division of a tree's levels into batches that fit in the histogram pool.

`backends.interface` defines the pool, its slots, feature blocks and node groups.
"""

from collections.abc import Iterator

from arrayboost.backends.records import HistogramBatch, HistogramLayout


class HistogramPool:
    """Allocates the slots of the pool during one tree."""

    def __init__(self, layout: HistogramLayout, max_level_nodes: float) -> None:
        """From the first level with more than `max_level_nodes`, splits are found from rows."""
        self.layout, self.max_level_nodes = layout, max_level_nodes
        self.n_slots_used = 0

    def allocate_level(self, depth: int, n_level_nodes: int) -> list[HistogramBatch]:
        """Return the batches of the next level, or none if it is to be searched from its rows."""
        if n_level_nodes > self.max_level_nodes:
            self.max_level_nodes = 0
            return []
        return list(self._iter_batches(depth, n_level_nodes))

    def _iter_batches(self, depth: int, n_level_nodes: int) -> Iterator[HistogramBatch]:
        """Yield the batches of a level.

        While the histograms of the whole level fit, there is one batch, and it uses subtraction.
        From then on, every node is built from its rows, as many at a time as fit.
        """
        n_feature_blocks = self.layout.n_feature_blocks
        n_histogram_blocks = self.layout.n_histogram_blocks
        n_slots, subtract = n_histogram_blocks // n_feature_blocks, int(depth > 0)
        slot, n_node_groups = self.n_slots_used, n_level_nodes >> subtract
        self.n_slots_used += n_node_groups
        if self.n_slots_used <= n_slots:
            yield HistogramBatch(depth, 0, n_node_groups, 0, n_feature_blocks, slot, subtract)
            return
        for first in range(0, n_level_nodes, max(n_slots, 1)):
            n_node_groups = min(max(n_slots, 1), n_level_nodes - first)
            for first_block in range(0, n_feature_blocks, n_histogram_blocks):
                n_blocks = min(n_histogram_blocks, n_feature_blocks - first_block)
                yield HistogramBatch(
                    depth, first, n_node_groups, first_block, n_blocks, slot=0, subtract=0
                )
