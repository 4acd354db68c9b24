"""Growth of a forest's tree on one thread, in compiled code.

Nodes are split depth first, so a subtree's rows stay in the cache until it is finished. Each row's
statistics move with its index, so a node reads them sequentially.

A node's features are sampled from its position in its level. Left children are visited first, so
each level's nodes are created from left to right, and a counter per level gives that position. The
tree therefore equals that of depthwise growth, once its nodes are renumbered to level order.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.growth_rules import derive_level_params, derive_level_sampler
from arrayboost.backends.common.node_format import (
    CATEGORICAL_SPLIT,
    get_bin_threshold,
    get_bitset_index,
    get_feature,
    get_left_child,
    pack_node,
    select_child,
)
from arrayboost.backends.common.primitives import to_int, where
from arrayboost.backends.common.split_search import accept_candidate
from arrayboost.backends.cpu.decorators import jit_inline, jit_kernel
from arrayboost.backends.cpu.records import NONE, Records
from arrayboost.backends.cpu.simd.vectors import load_vector, store_vector
from arrayboost.backends.cpu.split.batched_search import (
    BatchScratch,
    allocate_batch_scratch,
    make_node_search,
)
from arrayboost.backends.cpu.split.bin_tables import (
    INDEX_PADDING,
    NodeRows,
    StridedBins,
    get_strided_bin,
)
from arrayboost.backends.cpu.tree.histogram_driver import allocate_candidates
from arrayboost.backends.fused_growth import ForestTree, TreeGrowthConfig
from arrayboost.backends.records import (
    ZERO_GAIN_IF_IMPURE,
    FeatureInfo,
    FeatureSampler,
    HistogramLayout,
    HostBins,
    SparseBins,
    SplitCandidates,
    SplitParams,
)

_MAX_COLUMN_MAJOR_SPACING = 16
"""A node with at least one in this many rows reads bins by column. A smaller one would use too
little of each cache line, whereas by row its descendants reuse the same lines."""
_MAX_IDLE_THREADS, _MIN_ROWS_FOR_DEPTHWISE_GROWTH = 2, 10_000
"""With more threads for one tree, and enough rows, depthwise growth is faster: it uses them all."""
_BIN_BUDGET = 1 << 26
"""The kernel returns to Python after reading about this many bins, so that Ctrl-C is handled."""

_NODE = np.dtype(
    [
        # The split, packed with the left child's position in its level, or NONE for a leaf.
        ("split", np.int64),
        ("depth", np.int32),
        ("position", np.int32),
        # The node's range in `rows[depth % 2]`.
        ("start", np.int32),
        ("stop", np.int32),
    ]
)

_search_node: Any = None
"""A placeholder that `_make_growth_kernel` replaces in each specialization of `_split_nodes`."""


class _GrowthState(NamedTuple):
    rows: HostArray
    """(2, n_rows + INDEX_PADDING) uint32. Partitioning reads one buffer and writes the other."""
    stats: HostArray
    """(2, 2 * n_rows): the two values that `bin_tables` defines, for each of `rows`."""
    nodes: Records
    """In order of creation."""
    bitsets: HostArray
    level_widths: HostArray
    stack: HostArray
    """The nodes that have yet to be searched."""
    constant_stops: HostArray


def should_grow_depth_first(
    X_binned: HostBins, layout: HistogramLayout, config: TreeGrowthConfig, n_threads: int
) -> bool:
    """It needs dense bins, and Gini or the squared error of one output, with no extra statistic."""
    params = config.split_params
    has_classes = params.zero_gain_policy == ZERO_GAIN_IF_IMPURE
    return (
        not isinstance(X_binned, SparseBins)
        and layout.n_stats == 1 + (layout.n_gradients if has_classes else 1)
        and not (params.use_entropy or params.l1 or config.max_leaves or config.random_thresholds)
        and (n_threads <= _MAX_IDLE_THREADS + 1 or layout.n_rows < _MIN_ROWS_FOR_DEPTHWISE_GROWTH)
    )


class DepthFirstGrower:
    def __init__(self, X_binned: HostArray, layout: HistogramLayout, features: FeatureInfo) -> None:
        self.layout, self.is_categorical = layout, features.is_categorical
        self.has_bitsets = bool(features.is_categorical.any())
        n_features, n_rows = X_binned.shape
        self.bins = (
            StridedBins(X_binned.ravel(), n_rows, 1),
            StridedBins(X_binned.ravel("F"), 1, n_features),
        )
        self.state = _GrowthState(
            np.zeros((2, n_rows + INDEX_PADDING), np.uint32),
            np.empty((2, 2 * n_rows), np.int64),
            np.empty(layout.max_nodes, _NODE),
            np.empty(4 * layout.max_nodes if self.has_bitsets else 4, np.int64),
            np.empty(layout.max_depth + 1, np.int32),
            np.empty(layout.max_depth + 1, np.int32),
            np.empty(n_features, np.int32),
        )
        self.scratch = allocate_batch_scratch(layout.n_gradients, features.n_bins)
        self.candidate = allocate_candidates(1, True)

    def grow_tree(
        self,
        config: TreeGrowthConfig,
        quantized_gradients: HostArray,
        frequency_weights: HostArray,
        quantized_weights: HostArray,
        leaves: HostArray,
    ) -> ForestTree | None:
        """Return None, with `leaves` unchanged, if a sampled row's quantized hessian is 0."""
        layout, state = self.layout, self.state
        if not _create_root(layout, quantized_gradients, frequency_weights, state):
            return None
        split_nodes, n_nodes, stack_size = _make_growth_kernel(layout.n_gradients > 1), 1, 1
        params = config.split_params, derive_level_params(config.split_params, 1, 0, 0.0)
        while stack_size:
            n_nodes, stack_size = split_nodes(
                n_nodes,
                stack_size,
                _BIN_BUDGET // config.sampler.n_sampled,
                *self.bins,
                self.is_categorical,
                layout,
                *params,
                config.sampler,
                state,
                self.scratch,
                self.candidate,
            )
        tree = ForestTree(
            np.empty(n_nodes, np.int64),
            np.zeros((n_nodes if self.has_bitsets else 0, 4), np.int64),
            np.zeros((1 + layout.n_stats, n_nodes), np.int64),
        )
        _write_tree(state, quantized_weights, tree, leaves)
        return tree


@jit_inline
def _create_node(
    nodes: Records, index: int, depth: int, position: int, start: int, stop: int
) -> None:
    node = nodes[uint64(index)]
    node.split, node.depth, node.position = NONE, depth, position
    node.start, node.stop = start, stop


@jit_kernel
def _create_root(
    layout: HistogramLayout,
    quantized_gradients: HostArray,
    frequency_weights: HostArray,
    state: _GrowthState,
) -> bool:
    """Reset `state` to a root with the sampled rows. Return whether all have positive hessians.

    `quantized_gradients` is (stat block, row * stat_width).
    """
    rows, stats, n_sampled, n_positive = state.rows[0], state.stats[0], 0, 0
    stat_width = quantized_gradients.shape[1] // layout.n_rows
    for row in range(layout.n_rows):
        rows[uint64(n_sampled)] = row
        n_sampled += to_int(frequency_weights[row] > 0)
    for i in range(n_sampled):
        offset = rows[i] * stat_width
        hessian, second = quantized_gradients[0, offset], quantized_gradients[0, offset + 1]
        for stat in range(1, layout.n_stats if layout.n_gradients > 1 else 0):
            has_class = quantized_gradients[stat >> 2, uint64(offset + (stat & 3))] != 0
            second = where(has_class, stat - 1, second)
        stats[2 * i], stats[2 * i + 1] = hessian, second
        n_positive += to_int(hessian > 0)
    _create_node(state.nodes, 0, 0, 0, 0, n_sampled)
    for depth in range(len(state.level_widths)):
        state.level_widths[depth] = depth == 0
    for feature in range(layout.n_features):
        state.constant_stops[feature] = 0
    state.stack[0] = 0
    return n_positive == n_sampled


@cache
def _make_growth_kernel(is_multiclass: bool) -> Any:
    return jit_kernel(_split_nodes, _search_node=make_node_search(is_multiclass))


def _split_nodes(
    n_nodes: int,
    stack_size: int,
    row_budget: int,
    column_major_bins: StridedBins,
    row_major_bins: StridedBins,
    is_categorical: HostArray,
    layout: HistogramLayout,
    root_params: SplitParams,
    descendant_params: SplitParams,
    tree_sampler: FeatureSampler,
    state: _GrowthState,
    scratch: BatchScratch,
    candidate: SplitCandidates,
) -> tuple[int, int]:
    """Split nodes until the stack is empty or they exceed `row_budget`. Return the new counts."""
    while stack_size and row_budget >= 0:
        stack_size -= 1
        index = to_int(state.stack[uint64(stack_size)])
        node = state.nodes[uint64(index)]
        depth, start, stop = to_int(node.depth), to_int(node.start), to_int(node.stop)
        row_budget -= stop - start
        is_large = (stop - start) * _MAX_COLUMN_MAJOR_SPACING >= layout.n_rows
        bins = column_major_bins if is_large else row_major_bins
        _search_node(
            NodeRows(state.rows[depth & 1], state.stats[depth & 1], start, stop),
            to_int(node.position),
            bins,
            is_categorical,
            state.constant_stops,
            layout,
            descendant_params if depth else root_params,
            derive_level_sampler(tree_sampler, depth),
            scratch,
            candidate,
        )
        if candidate.splits[0] < 0:
            continue
        split = accept_candidate(candidate.splits, candidate.bitsets, 0, state.bitsets, index)
        middle = _partition_node(state, index, pack_node(split, 0), bins)
        position = to_int(state.level_widths[uint64(depth + 1)])
        node.split, state.level_widths[uint64(depth + 1)] = pack_node(split, position), position + 2
        _create_node(state.nodes, n_nodes, depth + 1, position, start, middle)
        _create_node(state.nodes, n_nodes + 1, depth + 1, position + 1, middle, stop)
        if depth + 1 < layout.max_depth:
            state.stack[uint64(stack_size)] = n_nodes + 1
            stack_size += to_int(stop - middle > 1)
            state.stack[uint64(stack_size)] = n_nodes
            stack_size += to_int(middle - start > 1)
        n_nodes += 2
    return n_nodes, stack_size


@jit_inline
def _partition_node(state: _GrowthState, index: int, split: int, bins: StridedBins) -> int:
    """Move the node's rows to the other buffer, and return the start of the right child's.

    The sides of 64 rows are collected in a register first, so no store's address waits for a load.
    """
    node = state.nodes[uint64(index)]
    rows, stats = state.rows[node.depth & 1], state.stats[node.depth & 1]
    child_rows, child_stats = state.rows[~node.depth & 1], state.stats[~node.depth & 1]
    left, right, stop = to_int(node.start), node.stop - 1, to_int(node.stop)
    for block_start in range(left, stop, 64):
        block_stop, right_mask = min(block_start + 64, stop), 0
        for i in range(block_stop - 1, block_start - 1, -1):
            bin_index, word = get_strided_bin(bins, get_feature(split), rows[uint64(i)]), 0
            if get_bin_threshold(split) == CATEGORICAL_SPLIT:
                word = state.bitsets[uint64(get_bitset_index(split, index, bin_index))]
            right_mask = 2 * right_mask + select_child(split, bin_index, word)
        for i in range(block_start, block_stop):
            is_right, right_mask = right_mask & 1, right_mask >> 1
            target = left + (right - left & -is_right)
            child_rows[uint64(target)] = rows[uint64(i)]
            store_vector(child_stats, 2 * target, load_vector(stats, 2 * i, 2))
            left, right = left + 1 - is_right, right - is_right
    return left


@jit_kernel
def _write_tree(
    state: _GrowthState, quantized_weights: HostArray, tree: ForestTree, leaves: HostArray
) -> None:
    """Write the nodes in level order, and each leaf's sums. This consumes `level_widths`."""
    level_starts, n_nodes, sums = state.level_widths, 0, tree.sums
    for depth in range(len(level_starts)):
        level_starts[depth], n_nodes = n_nodes, n_nodes + level_starts[depth]
    for row in range(len(leaves)):
        leaves[row] = 0
    for source in range(n_nodes):
        node = state.nodes[source]
        index = uint64(level_starts[node.depth] + node.position)
        if node.split != NONE:
            if get_bin_threshold(node.split) == CATEGORICAL_SPLIT:
                store_vector(
                    tree.bitsets, 4 * to_int(index), load_vector(state.bitsets, 4 * source, 4)
                )
            left_child = level_starts[node.depth + 1] + get_left_child(node.split)
            tree.nodes[index] = pack_node(node.split, left_child)
            continue
        rows, stats, tree.nodes[index] = state.rows[node.depth & 1], state.stats[node.depth & 1], 0
        for i in range(uint64(node.start), uint64(node.stop)):
            hessian, second = stats[uint64(2) * i], stats[uint64(2) * i + uint64(1)]
            leaves[rows[i]] = index
            sums[0, index] += quantized_weights[rows[i]]
            sums[1, index] += hessian
            if len(sums) > 3:
                sums[uint64(2 + second), index] += hessian
            else:
                sums[2, index] += second
