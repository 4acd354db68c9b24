"""Tree traversal, and accumulation of leaf values into raw predictions."""

from cupyx import jit

from arrayboost.backends.common.node_format import (
    CATEGORICAL_SPLIT,
    get_bin_threshold,
    get_bitset_index,
    get_feature,
    select_child,
)
from arrayboost.backends.common.primitives import Value
from arrayboost.backends.cuda.kernels.arguments import FlatTrees
from arrayboost.backends.cuda.kernels.dialect import (
    Float64Ptr,
    Int32Ptr,
    Int64Ptr,
    UInt8Ptr,
    int32,
    int64,
    uint8,
)
from arrayboost.backends.cuda.kernels.threads import (
    get_block_index,
    get_global_thread_index,
    get_lane_index,
    get_thread_index,
    get_warp_index,
)
from arrayboost.backends.cuda.launch_config import THREADS_PER_BLOCK, WARP_SIZE


def find_leaf(
    nodes: Int64Ptr, bitsets: Int64Ptr, root: int, row_bins: UInt8Ptr, feature_stride: int
) -> Value:
    """Return the index, relative to `root`, of the leaf for the bins row_bins[::feature_stride]."""
    index = int64(0)
    node = nodes[root]
    while node != 0:
        bin_index = int64(row_bins[get_feature(node) * feature_stride])
        word = (
            bitsets[get_bitset_index(node, root + index, bin_index)]
            if get_bin_threshold(node) == CATEGORICAL_SPLIT
            else 0
        )
        index = select_child(node, bin_index, word)
        node = nodes[root + index]
    return index


def add_leaf_values(
    n_rows: int, leaf_values: Float64Ptr, leaves: Int32Ptr, raw_predictions: Float64Ptr
) -> None:
    row = get_global_thread_index()
    if row < n_rows:
        raw_predictions[row] += leaf_values[leaves[row]]


def add_trees(
    n_rows: int,
    n_outputs: int,
    outputs_per_tree: int,
    n_nodes: int,
    first_tree: int,
    stop_tree: int,
    n_cached_features: int,
    trees: FlatTrees,
    X_binned: UInt8Ptr,
    raw_predictions: Float64Ptr,
) -> None:
    """Add the trees in range(first_tree, stop_tree) to the (output, row) `raw_predictions`.

    The grid is (group of rows, output). A thread adds the trees of one row and output in order, so
    the sum rounds as on the other backends.

    Below the root, the lanes of a warp read different features, and loads from the (feature, row)
    `X_binned` do not coalesce. Unless `n_cached_features` is 0, a thread first copies its row to
    shared memory, where each lane has its own bank; four warps share the bytes of a word.
    """
    shared_bins = jit.shared_memory(uint8, None)
    output = get_block_index() % n_outputs
    row = get_block_index() // n_outputs * THREADS_PER_BLOCK + get_thread_index()
    if row >= n_rows:
        return
    row_bins = shared_bins + (
        4 * get_lane_index() + (get_warp_index() & 3) + (get_warp_index() >> 2) * 4 * WARP_SIZE
    )
    for feature in range(int32(n_cached_features)):
        row_bins[feature * THREADS_PER_BLOCK] = X_binned[feature * n_rows + row]
    leaf_values = trees.values + output % outputs_per_tree * n_nodes
    total = raw_predictions[output * n_rows + row]
    for tree in range(
        first_tree + output // outputs_per_tree, stop_tree, n_outputs // outputs_per_tree
    ):
        root = trees.offsets[tree]
        if n_cached_features > 0:
            total += leaf_values[
                root + find_leaf(trees.nodes, trees.bitsets, root, row_bins, THREADS_PER_BLOCK)
            ]
        else:
            leaf = find_leaf(trees.nodes, trees.bitsets, root, X_binned + row, n_rows)
            total += leaf_values[root + leaf]
    raw_predictions[output * n_rows + row] = total
