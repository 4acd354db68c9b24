"""The pairs of leaves whose values a monotonic constraint orders. This runs for every backend.

Two leaves are *adjacent* if a row can pass from one to the other by moving up one bin of a
constrained feature. Sets of bins are bitsets of four int64 words.
"""

from arrayboost.arrays import HostArray
from arrayboost.backends.common.node_format import (
    get_bin_threshold,
    get_feature,
    get_left_child,
    is_in_bitset,
)
from arrayboost.backends.cpu.decorators import jit_inline, jit_kernel


@jit_inline
def _update_leaf_bins(
    node: int,
    nodes: HostArray,
    parents: HostArray,
    branch_bins: HostArray,
    leaf_bins: HostArray,
    restrict: bool,
) -> None:
    """If `restrict`, keep only the bins that reach `node`. Otherwise undo that."""
    while node:
        bins = leaf_bins[get_feature(nodes[parents[node]])]
        for word in range(4):
            bins[word] = bins[word] & branch_bins[node, word] if restrict else -1
        node = parents[node]


@jit_inline
def _list_pairs_across_split(
    leaf: int,
    split: int,
    monotonic_sign: int,
    nodes: HostArray,
    branch_bins: HostArray,
    leaf_bins: HostArray,
    stack: HostArray,
    pairs: HostArray,
    n_pairs: int,
) -> int:
    """Search the right subtree of `split` for leaves adjacent to `leaf`. Return the new count."""
    next_bin, stack[0], stack_size = get_bin_threshold(split) + 1, get_left_child(split) + 1, 1
    while stack_size:
        stack_size -= 1
        node = stack[stack_size]
        if not nodes[node]:
            if n_pairs < len(pairs):
                pairs[n_pairs, int(monotonic_sign < 0)] = leaf
                pairs[n_pairs, int(monotonic_sign > 0)] = node
            n_pairs += 1
            continue
        feature, left = get_feature(nodes[node]), get_left_child(nodes[node])
        for child in range(left, left + 2):
            stack[stack_size] = child
            if feature == get_feature(split):
                stack_size += is_in_bitset(next_bin, branch_bins[child, next_bin >> 6])
            else:
                stack_size += _has_common_bin(branch_bins[child], leaf_bins[feature])
    return n_pairs


@jit_inline
def _has_common_bin(first: HostArray, second: HostArray) -> bool:
    intersection = 0
    for word in range(4):
        intersection |= first[word] & second[word]
    return intersection != 0


@jit_kernel
def list_adjacent_leaves(
    nodes: HostArray,
    parents: HostArray,
    branch_bins: HostArray,
    monotonic_cst: HostArray,
    leaf_bins: HostArray,
    stack: HostArray,
    pairs: HostArray,
) -> int:
    """Count the adjacent leaves, and write as many (lower value, higher value) `pairs` as fit.

    `branch_bins[node]` is the set of bins that lead to the node from its parent. `leaf_bins` is
    (feature, word) scratch whose bits are all set before and after. `stack` is scratch.
    """
    n_pairs = 0
    for leaf in range(len(nodes)):
        if nodes[leaf]:
            continue
        _update_leaf_bins(leaf, nodes, parents, branch_bins, leaf_bins, True)
        node = leaf
        while node:
            split, is_left, node = nodes[parents[node]], node & 1, parents[node]
            feature, threshold = get_feature(split), get_bin_threshold(split)
            monotonic_sign = int(monotonic_cst[feature])
            is_constrained = is_left and monotonic_sign and threshold
            if is_constrained and is_in_bitset(threshold, leaf_bins[feature, threshold >> 6]):
                n_pairs = _list_pairs_across_split(
                    leaf,
                    split,
                    monotonic_sign,
                    nodes,
                    branch_bins,
                    leaf_bins,
                    stack,
                    pairs,
                    n_pairs,
                )
        _update_leaf_bins(leaf, nodes, parents, branch_bins, leaf_bins, False)
    return n_pairs
