"""Best-first growth, a level at a time: the kernels for `tree.best_first`.

The *split order* lists the nodes that best-first growth would split, given the gains found so far,
in the order in which it would split them. It has `max_splits` entries; unused ones have a gain of
0. A node's *rank* is its index in that order, and it is selected while that is below `max_splits`.

A new level's nodes have no children yet, so they do not reorder the earlier nodes, and two parallel
steps merge them into the order without simulating a heap:

1. `find_insertion_points`. A node enters the heap when its parent is split, and leaves it just
   before the first later entry that has a lower priority.
2. `merge_split_order`. Nodes with the same insertion point are in the heap together, and leave it
   by priority.

The priority is that of `get_leaf_priority`. Nodes are indexed in level order, so equal gains go to
the lower index. Gains are kept as their bits, which are ordered like positive floats.

A warp takes one node, and reads at most `max_splits + 1` integers for it. The host bounds that by
`MAX_BEST_FIRST_LEAVES`, so it stays below the cost of searching the node's histogram.
"""

from cupyx import jit

from arrayboost.backends.common.growth_rules import is_leaf_splittable
from arrayboost.backends.common.node_format import pack_node
from arrayboost.backends.common.primitives import Value
from arrayboost.backends.common.split_search import accept_candidate
from arrayboost.backends.cuda.kernels.arguments import SplitCandidates, SplitOrder
from arrayboost.backends.cuda.kernels.dialect import (
    BoolPtr,
    Float64Ptr,
    Int32Ptr,
    Int64Ptr,
    ballot_sync,
    double_as_longlong,
    int32,
    int64,
    is_null,
    popc,
)
from arrayboost.backends.cuda.kernels.split_selection import reduce_candidates
from arrayboost.backends.cuda.kernels.threads import (
    FULL_MASK,
    WARPS_PER_BLOCK,
    get_global_thread_count,
    get_global_thread_index,
    get_lane_index,
    get_thread_index,
    reduce_warp_sum,
    scan_block_sum,
    sum_warp_results,
)
from arrayboost.backends.cuda.launch_config import THREADS_PER_BLOCK, WARP_SIZE


def find_insertion_points(
    depth: int,
    max_splits: int,
    candidates_per_node: int,
    candidates: SplitCandidates,
    level_offsets: Int32Ptr,
    node_parents: Int32Ptr,
    ranks: Int32Ptr,
    order: SplitOrder,
    best_candidates: SplitCandidates,
    insertion_points: Int32Ptr,
) -> None:
    """Write each node's best candidate, and the number of entries of `order` that precede it.

    Both are indexed by position in the level. A node that cannot be split gets `max_splits`. At the
    root this also clears `order`.
    """
    n_cleared = max_splits if depth == 0 else 0
    for index in range(get_global_thread_index(), n_cleared, get_global_thread_count()):
        order.gains[index] = 0
    position = get_global_thread_index() >> 5
    node = level_offsets[depth] + position
    if node >= level_offsets[depth + 1]:
        return
    best = reduce_candidates(candidates, position * candidates_per_node, candidates_per_node, 5)
    gain = candidates.scores[2 * best + 1]
    point = max_splits
    if is_leaf_splittable(gain):
        point = int64(0)
        if depth > 0:
            start = ranks[node_parents[node]] + 1
            point = _find_lower_gain(order.gains, start, max_splits, double_as_longlong(gain))
    if get_lane_index() == 0:
        insertion_points[position] = point
        best_candidates.scores[2 * position] = candidates.scores[2 * best]
        best_candidates.scores[2 * position + 1] = gain
        best_candidates.splits[position] = -1
        if candidates.splits[best] >= 0:
            best_candidates.splits[position] = accept_candidate(
                candidates.splits, candidates.bitsets, best, best_candidates.bitsets, position
            )


def _find_lower_gain(gains: Int64Ptr, start: int, stop: int, gain: int) -> Value:
    """Return the first index in range(start, stop) that has less than `gain`, or else `stop`."""
    for first_index in range(int64(start), stop, WARP_SIZE):
        index = first_index + get_lane_index()
        lanes = ballot_sync(FULL_MASK, index < stop and gains[index] < gain)
        if lanes != 0:
            return first_index + popc(~lanes & (lanes - 1))  # The trailing zeros.
    return stop


def merge_split_order(
    depth: int,
    max_splits: int,
    level_offsets: Int32Ptr,
    best_scores: Float64Ptr,
    insertion_points: Int32Ptr,
    has_overflowed: BoolPtr,
    order: SplitOrder,
    merged_order: SplitOrder,
    ranks: Int32Ptr,
    split_mask: BoolPtr,
) -> None:
    """Write `merged_order`, the `ranks` of its nodes and of those it drops, and `split_mask`.

    The grid has a warp for each entry of `order`, and then one for each node of the level. If the
    flag `has_overflowed` is set, the tree will be discarded, and no node is split.
    """
    n_level_nodes = level_offsets[depth + 1] - level_offsets[depth]
    entry = get_global_thread_index() >> 5
    position = entry - max_splits
    if n_level_nodes == 0 or position >= n_level_nodes:
        return
    point = entry
    node = level_offsets[depth] + position
    gain = int64(0)
    if position >= 0:
        point = insertion_points[position]
        gain = double_as_longlong(best_scores[2 * position + 1])
    elif order.gains[entry] > 0:
        node = order.nodes[entry]
        gain = order.gains[entry]
    n_earlier = int32(0)
    for other in range(get_lane_index(), n_level_nodes, WARP_SIZE):
        is_earlier = insertion_points[other] <= point
        if position >= 0 and insertion_points[other] == point:
            other_gain = double_as_longlong(best_scores[2 * other + 1])
            is_earlier = other_gain > gain or (other_gain == gain and other < position)
        n_earlier += int32(is_earlier)
    rank = point + reduce_warp_sum(n_earlier)
    if get_lane_index() == 0:
        if gain != 0:
            ranks[node] = rank
        if rank < max_splits:
            merged_order.nodes[rank] = node
            merged_order.gains[rank] = gain
        if position >= 0:
            split_mask[position] = rank < max_splits and not has_overflowed[0]


def prune_tree(
    n_levels: int,
    max_depth: int,
    max_splits: int,
    node_parents: Int32Ptr,
    ranks: Int32Ptr,
    split_counts: Int32Ptr,
    level_offsets: Int32Ptr,
    nodes: Int64Ptr,
    bitsets: Int64Ptr,
    node_map: Int32Ptr,
    has_overflowed: BoolPtr,
    n_required_levels: Int64Ptr,
) -> None:
    """Undo the splits that are no longer selected, in place, with one thread block.

    `node_map` receives each node's new index; a removed node maps to the leaf that replaces it.
    `bitsets` may be null. `split_counts` is scratch: the selected splits before each node.

    `n_required_levels` receives the number of levels that have nodes to search. If that exceeds
    `n_levels`, the tree is incomplete, and the flag `has_overflowed` is set.
    """
    warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
    n_nodes = level_offsets[n_levels + 1]
    n_splits = int64(0)
    for first_node in range(0, n_nodes + 1, THREADS_PER_BLOCK):
        node = first_node + get_thread_index()
        is_selected = node < n_nodes and nodes[node] != 0 and ranks[node] < max_splits
        n_earlier = n_splits + scan_block_sum(int64(is_selected), warp_results) - int64(is_selected)
        n_splits += sum_warp_results(warp_results, WARPS_PER_BLOCK)
        if node <= n_nodes:
            split_counts[node] = n_earlier
    jit.syncthreads()

    # No node moves to a higher index, so one barrier between loads and stores is enough.
    for first_node in range(0, n_nodes, THREADS_PER_BLOCK):
        node = first_node + get_thread_index()
        new_index = int32(-1)
        new_node = int64(0)
        if node < n_nodes:
            kept = _find_kept_ancestor(node, node_parents, ranks, max_splits)
            # Left children have odd indices.
            new_index = 2 * split_counts[node_parents[kept]] + 2 - (kept & 1) if kept > 0 else 0
            node_map[node] = new_index
            if kept != node:
                new_index = -1
            if split_counts[node + 1] > split_counts[node]:
                new_node = pack_node(nodes[node], int64(2 * split_counts[node] + 1))
        jit.syncthreads()
        if new_index >= 0:
            nodes[new_index] = new_node
        for word in range(0 if is_null(bitsets) else 4):
            bits = bitsets[4 * node + word] if new_node != 0 else int64(0)
            jit.syncthreads()
            if new_node != 0:
                bitsets[4 * new_index + word] = bits

    n_searched = int64(0)
    for depth in range(int64(get_thread_index()), min(n_levels + 1, max_depth), THREADS_PER_BLOCK):
        n_searched += int64(level_offsets[depth] < n_nodes)
    scan_block_sum(n_searched, warp_results)
    if get_thread_index() == 0:
        n_required_levels[0] = sum_warp_results(warp_results, WARPS_PER_BLOCK)
        if n_required_levels[0] > n_levels:
            has_overflowed[0] = True
    # A level ends after the children of the splits above it.
    for first_depth in range(n_levels + 1, 1, -THREADS_PER_BLOCK):
        depth = first_depth - get_thread_index()
        offset = 2 * split_counts[level_offsets[depth - 1]] + 1 if depth > 1 else 0
        jit.syncthreads()
        if depth > 1:
            level_offsets[depth] = offset


def _find_kept_ancestor(
    node: int, node_parents: Int32Ptr, ranks: Int32Ptr, max_splits: int
) -> Value:
    """Return `node` if it stays in the tree, and otherwise the leaf that replaces it."""
    while node > 0 and ranks[node_parents[node]] >= max_splits:
        node = node_parents[node]
    return node


def discard_leaf_values(size: int, has_overflowed: BoolPtr, leaf_values: Float64Ptr) -> None:
    """If the flag is set, store -0.0: unlike 0.0, adding it preserves the sign of a zero."""
    index = get_global_thread_index()
    if index < size and has_overflowed[0]:
        leaf_values[index] = -0.0
