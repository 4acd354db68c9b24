"""Raw predictions of a fitted ensemble, by one kernel for many rows and one for few.

Both add the trees of each row and output in order, so the sum rounds as on the other backends. The
first term comes from `initial`, which is the baseline or `raw_predictions` itself.
"""

from cupyx import jit

from arrayboost.backends.common.node_format import is_in_bitset
from arrayboost.backends.common.primitives import Value
from arrayboost.backends.cuda.kernel_params import PredictionShape
from arrayboost.backends.cuda.kernels.arguments import FlatTrees
from arrayboost.backends.cuda.kernels.dialect import (
    Float64Ptr,
    Int32Ptr,
    Int64Ptr,
    UInt8Ptr,
    float64,
    int32,
    int64,
    uint8,
)
from arrayboost.backends.cuda.kernels.prediction import find_leaf
from arrayboost.backends.cuda.kernels.threads import (
    get_block_index,
    get_lane_index,
    get_thread_index,
    get_warp_index,
)
from arrayboost.backends.cuda.launch_config import THREADS_PER_BLOCK, WARP_SIZE


def predict_few_rows(
    shape: PredictionShape,
    trees: FlatTrees,
    X_binned: UInt8Ptr,
    initial: Float64Ptr,
    raw_predictions: Float64Ptr,
) -> None:
    """A thread block takes one row and output. Each thread traverses a tree, and the first adds."""
    terms = jit.shared_memory(float64, THREADS_PER_BLOCK)
    output = get_block_index() % shape.n_outputs
    row = get_block_index() // shape.n_outputs
    leaf_values = trees.values + output % shape.outputs_per_tree * shape.n_nodes
    tree_step = shape.n_outputs // shape.outputs_per_tree
    first_tree = shape.first_tree + output // shape.outputs_per_tree
    total = _load_initial(shape, initial, output, row) if get_thread_index() == 0 else 0.0
    for first in range(0, shape.n_iterations, THREADS_PER_BLOCK):
        if first + get_thread_index() < shape.n_iterations:
            root = trees.offsets[first_tree + (first + get_thread_index()) * tree_step]
            leaf = find_leaf(trees.nodes, trees.bitsets, root, X_binned + row, shape.n_rows)
            terms[get_thread_index()] = leaf_values[root + leaf]
        jit.syncthreads()
        if get_thread_index() == 0:
            for term in range(int32(min(shape.n_iterations - first, THREADS_PER_BLOCK))):
                total += terms[term]
        jit.syncthreads()
    if get_thread_index() == 0:
        raw_predictions[output * shape.n_rows + row] = total


def predict_many_rows(
    shape: PredictionShape,
    n_cached_features: int,
    feature_bits: int,
    has_bitsets: int,
    nodes: Int32Ptr,
    trees: FlatTrees,
    X_binned: UInt8Ptr,
    initial: Float64Ptr,
    raw_predictions: Float64Ptr,
) -> None:
    """A thread takes one row and output. `nodes` has the format of `narrow_nodes`.

    The grid is (group of rows, output). Unless `n_cached_features` is 0, a thread first copies its
    row to shared memory, in the layout that `add_trees` describes. The branches below make
    `_sum_trees` be compiled with constant arguments.
    """
    shared_bins = jit.shared_memory(uint8, None)
    output = get_block_index() % shape.n_outputs
    row = get_block_index() // shape.n_outputs * THREADS_PER_BLOCK + get_thread_index()
    if row >= shape.n_rows:
        return
    bins = shared_bins + (
        4 * get_lane_index() + (get_warp_index() & 3) + (get_warp_index() >> 2) * 4 * WARP_SIZE
    )
    for feature in range(int32(n_cached_features)):
        bins[feature * THREADS_PER_BLOCK] = X_binned[feature * shape.n_rows + row]
    total = _load_initial(shape, initial, output, row)
    width = int32(feature_bits)
    if n_cached_features == 0:
        total = _sum_trees(
            shape, output, total, nodes, trees, width, X_binned + row, shape.n_rows, True
        )
    elif has_bitsets != 0:
        total = _sum_trees(shape, output, total, nodes, trees, width, bins, THREADS_PER_BLOCK, True)
    else:
        total = _sum_trees(
            shape, output, total, nodes, trees, width, bins, THREADS_PER_BLOCK, False
        )
    raw_predictions[output * shape.n_rows + row] = total


def _load_initial(shape: PredictionShape, initial: Float64Ptr, output: int, row: int) -> Value:
    return initial[output if shape.starts_from_baseline != 0 else output * shape.n_rows + row]


def _sum_trees(
    shape: PredictionShape,
    output: int,
    total: float,
    nodes: Int32Ptr,
    trees: FlatTrees,
    feature_bits: int,
    bins: UInt8Ptr,
    stride: int,
    has_bitsets: bool,
) -> Value:
    """Descend four trees together, so that the latencies of their loads overlap."""
    leaf_values = trees.values + output % shape.outputs_per_tree * shape.n_nodes
    step = shape.n_outputs // shape.outputs_per_tree
    roots = trees.offsets + (shape.first_tree + output // shape.outputs_per_tree)
    n_grouped = shape.n_iterations - shape.n_iterations % 4
    for iteration in range(0, n_grouped, 4):
        index0 = int32(roots[iteration * step])
        index1 = int32(roots[(iteration + 1) * step])
        index2 = int32(roots[(iteration + 2) * step])
        index3 = int32(roots[(iteration + 3) * step])
        node0 = nodes[index0]
        node1 = nodes[index1]
        node2 = nodes[index2]
        node3 = nodes[index3]
        while (node0 | node1 | node2 | node3) != 0:
            index0 = _descend(index0, node0, feature_bits, bins, stride, has_bitsets, trees.bitsets)
            index1 = _descend(index1, node1, feature_bits, bins, stride, has_bitsets, trees.bitsets)
            index2 = _descend(index2, node2, feature_bits, bins, stride, has_bitsets, trees.bitsets)
            index3 = _descend(index3, node3, feature_bits, bins, stride, has_bitsets, trees.bitsets)
            node0 = nodes[index0]
            node1 = nodes[index1]
            node2 = nodes[index2]
            node3 = nodes[index3]
        total = total + leaf_values[index0] + leaf_values[index1]
        total = total + leaf_values[index2] + leaf_values[index3]
    for iteration in range(n_grouped, shape.n_iterations):
        index = int32(roots[iteration * step])
        node = nodes[index]
        while node != 0:
            index = _descend(index, node, feature_bits, bins, stride, has_bitsets, trees.bitsets)
            node = nodes[index]
        total += leaf_values[index]
    return total


def _descend(
    index: int,
    node: int,
    feature_bits: int,
    bins: UInt8Ptr,
    stride: int,
    has_bitsets: bool,
    bitsets: Int64Ptr,
) -> Value:
    """Return the index of the child for the bins bins[::stride], or `index` if it is a leaf."""
    bin_index = int32(bins[((node >> 8) & ((1 << feature_bits) - 1)) * stride])
    left_child = index + ((node & 0x7FFFFFFF) >> (8 + feature_bits))
    if has_bitsets and (node & 255) == 0 and node != 0:
        word = bitsets[4 * int64(index) + (bin_index >> 6)]
        return left_child + 1 - int32(is_in_bitset(bin_index, word))
    return left_child + ((((bin_index + (node >> 31)) & 255) + (node & 255)) >> 8)
