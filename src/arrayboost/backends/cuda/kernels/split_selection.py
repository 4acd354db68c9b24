"""The end of a level: selection of each node's best candidate, and creation of its children."""

from cupyx import jit

from arrayboost.backends.common.node_format import pack_node
from arrayboost.backends.common.primitives import Value
from arrayboost.backends.common.split_math import get_comparison_score, is_better_split
from arrayboost.backends.common.split_search import accept_candidate, find_best_candidate
from arrayboost.backends.cuda.kernels.arguments import NodeRanges, SplitCandidates
from arrayboost.backends.cuda.kernels.dialect import (
    BoolPtr,
    Float64Ptr,
    Int32Ptr,
    Int64Ptr,
    int32,
    int64,
    is_null,
    shfl_sync,
)
from arrayboost.backends.cuda.kernels.threads import (
    FULL_MASK,
    WARPS_PER_BLOCK,
    get_lane_index,
    get_thread_index,
    scan_block_sum,
    sum_warp_results,
)
from arrayboost.backends.cuda.launch_config import THREADS_PER_BLOCK


def apply_splits(
    depth: int,
    candidates_per_node: int,
    log2_lanes_per_node: int,
    candidates: SplitCandidates,
    ranges: NodeRanges,
    nodes: Int64Ptr,
    bitsets: Int64Ptr,
    node_slots: Int32Ptr,
    balances: Int32Ptr,
    split_mask: BoolPtr,
    split_mask_stride: int,
    gains: Float64Ptr,
    node_parents: Int32Ptr,
) -> None:
    """Split each node at `depth` that has a valid candidate and is selected by `split_mask`.

    `candidates`, `split_mask` and the output `gains` are indexed by a node's position in its level.
    A `split_mask_stride` of 0 broadcasts one value. Launching again overwrites the previous result.
    `node_parents` may be null.

    The grid is one thread block, so that a prefix sum can index the children in order and write
    the end of the next level to `level_offsets`, without the host. Both children inherit the
    parent's histogram slot, and start as empty ranges at the two ends of the parent's rows.
    """
    warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
    start = int64(ranges.level_offsets[depth])
    stop = int64(ranges.level_offsets[depth + 1])
    n_nodes = stop
    for first_node in range(start, stop, THREADS_PER_BLOCK >> log2_lanes_per_node):
        node = first_node + (get_thread_index() >> log2_lanes_per_node)
        # Lanes beyond the level repeat its last node, because all must take part in the shuffles.
        best = reduce_candidates(
            candidates,
            (min(node, stop - 1) - start) * candidates_per_node,
            candidates_per_node,
            log2_lanes_per_node,
        )
        split = int64(-1)
        if node < stop and get_lane_index() & ((1 << log2_lanes_per_node) - 1) == 0:
            gains[node - start] = candidates.scores[2 * best + 1]
            nodes[node] = 0
            if candidates.splits[best] >= 0 and split_mask[(node - start) * split_mask_stride]:
                split = accept_candidate(candidates.splits, candidates.bitsets, best, bitsets, node)
        left_child = n_nodes + 2 * (scan_block_sum(int64(split >= 0), warp_results) - 1)
        n_nodes += 2 * sum_warp_results(warp_results, WARPS_PER_BLOCK)
        if split >= 0:
            nodes[node] = pack_node(split, left_child)
            balances[left_child] = 0
            for side in range(2):
                boundary = ranges.stops[node] if side == 1 else ranges.starts[node]
                ranges.starts[left_child + side] = boundary
                ranges.stops[left_child + side] = boundary
                node_slots[left_child + side] = node_slots[node]
                if not is_null(node_parents):
                    node_parents[left_child + side] = node
    if get_thread_index() == 0:
        ranges.level_offsets[depth + 2] = n_nodes


def reduce_candidates(
    candidates: SplitCandidates, start: int, n_candidates: int, log2_lanes: int
) -> Value:
    """Return the index of the best of `n_candidates`, to each of 2**log2_lanes adjacent lanes."""
    per_lane = ((n_candidates - 1) >> log2_lanes) + 1
    offset = min((get_lane_index() & ((1 << log2_lanes) - 1)) * per_lane, n_candidates - per_lane)
    best = find_best_candidate(candidates.scores, candidates.splits, start + offset, per_lane)
    split = candidates.splits[best]
    score = get_comparison_score(candidates.scores[2 * best], split)
    for step in range(int32(log2_lanes)):
        other_lane = get_lane_index() ^ (1 << step)
        other_best = shfl_sync(FULL_MASK, best, other_lane)
        other_split = shfl_sync(FULL_MASK, split, other_lane)
        other_score = shfl_sync(FULL_MASK, score, other_lane)
        if is_better_split(other_score, other_split, score, split):
            best = other_best
            split = other_split
            score = other_score
    return best
