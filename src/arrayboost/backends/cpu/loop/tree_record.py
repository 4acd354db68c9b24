"""The trees of a batch: their leaf values, their final form, and their predictions."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.split_math import soft_threshold
from arrayboost.backends.common.tree_rules import clip_leaf_value, compute_newton_step, shrink_step
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.loop.statistics import StatRanges
from arrayboost.backends.cpu.objectives.gradients import add_leaf_values
from arrayboost.backends.cpu.records import load_tuple
from arrayboost.backends.cpu.tree.leaf_sums import traverse_chunk
from arrayboost.backends.cpu.tree.topology import compute_gains_and_covers
from arrayboost.backends.records import (
    NO_BITSETS,
    HostBins,
    LeafValueParams,
    SplitLimits,
    TreeTopology,
)


class TreeRecord(NamedTuple):
    """Concatenated trees, in arrays sized for a batch of the largest possible ones."""

    nodes: HostArray
    bitsets: HostArray
    """(4 * n_nodes,), or (4,) if no feature is categorical."""
    gains: HostArray
    covers: HostArray
    values: HostArray
    """(outputs_per_tree, n_nodes)."""
    offsets: HostArray
    """Each tree's first node, and then the node count."""
    latest: HostArray
    """The latest tree's node count, and its first node."""

    @staticmethod
    def allocate(
        n_trees: int, max_nodes: int, outputs_per_tree: int, has_bitsets: bool
    ) -> "TreeRecord":
        size = n_trees * max_nodes
        return TreeRecord(
            np.empty(size, np.int64),
            np.zeros(4 * size if has_bitsets else 4, np.int64),
            np.empty(size),
            np.empty(size),
            np.empty((outputs_per_tree, size)),
            np.zeros(n_trees + 1, np.int64),
            np.zeros(2, np.int64),
        )

    def copy_trees(self, n_trees: int) -> tuple[list[TreeTopology], list[HostArray]]:
        """Return the topologies and the leaf values of the first `n_trees`."""
        offsets = self.offsets[: n_trees + 1].tolist()
        spans, size = [slice(*bounds) for bounds in pairwise(offsets)], offsets[-1]
        nodes, gains, covers, values = (
            array[..., :size].copy() for array in (self.nodes, self.gains, self.covers, self.values)
        )
        has_bitsets = len(self.bitsets) > 4
        bitsets = self.bitsets[: 4 * size].reshape(-1, 4).copy()
        topologies = [
            TreeTopology(
                nodes[span],
                bitsets[span] if has_bitsets else NO_BITSETS,
                gains[span],
                covers[span],
            )
            for span in spans
        ]
        return topologies, [values[:, span] for span in spans]


@jit_inline
def get_bitset_start(record: TreeRecord, first_node: int) -> int:
    return 4 * first_node if len(record.bitsets) > 4 else 0


@jit_inline
def traverse_latest_tree(
    chunk_index: int,
    _b: int,
    _c: int,
    thread_index: int,
    record: TreeRecord,
    X_binned: HostBins,
    leaves: HostArray,
) -> None:
    n_nodes, start = record.latest[0], record.latest[1]
    nodes = record.nodes[start : start + n_nodes]
    bitsets = record.bitsets[get_bitset_start(record, start) :]
    traverse_chunk(chunk_index, thread_index, nodes, bitsets, X_binned, leaves)


@jit_inline
def compute_leaf_values(
    _a: int,
    position: int,
    _c: int,
    thread_index: int,
    output_order: HostArray,
    ranges: HostArray,
    sums: HostArray,
    params: LeafValueParams,
    record: TreeRecord,
) -> None:
    """Write Newton's step for one output, from the (3, node) leaf `sums` of its statistics."""
    scales = load_tuple(ranges, StatRanges).fine_scales
    values = record.values[output_order[position] % len(record.values), record.latest[1] :]
    for node in range(record.latest[0]):
        gradient = soft_threshold(sums[2, node] / scales.gradient, params.l1)
        hessian = sums[1, node] / scales.hessian
        step = compute_newton_step(gradient, hessian, params.l2, params.min_hessian)
        values[node] = clip_leaf_value(shrink_step(step, params), params)


@jit_inline
def finalize_latest_tree(
    _a: int,
    tree_index: int,
    _c: int,
    thread_index: int,
    all_limits: HostArray,
    has_no_missing: HostArray,
    ranges: HostArray,
    sums: HostArray,
    record: TreeRecord,
) -> None:
    """Write the gains and covers. This overwrites the internal nodes' `sums`."""
    limits = load_tuple(all_limits[tree_index:], SplitLimits)
    fine_scales, start = load_tuple(ranges, StatRanges).fine_scales, record.latest[1]
    compute_gains_and_covers(
        record.nodes[start : start + record.latest[0]],
        sums,
        (fine_scales.hessian, fine_scales.gradient),
        limits.l1,
        limits.l2,
        None,
        has_no_missing,
        record.gains[start:],
        record.covers[start:],
    )


@jit_inline
def add_latest_values(
    chunk_index: int,
    position: int,
    _c: int,
    thread_index: int,
    output_order: HostArray,
    record: TreeRecord,
    leaves: HostArray,
    raw_predictions: HostArray,
) -> None:
    output = output_order[position]
    values = record.values[output % len(record.values), record.latest[1] :]
    add_leaf_values(chunk_index, thread_index, values, leaves, raw_predictions[output])
