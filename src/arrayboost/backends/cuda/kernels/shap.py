"""SHAP values, by the algorithm in `common.tree_shap`."""

from cupyx import jit

from arrayboost.backends.common.node_format import (
    CATEGORICAL_SPLIT,
    get_bin_threshold,
    get_bitset_index,
    get_feature,
    get_left_child,
    select_child,
)
from arrayboost.backends.common.primitives import Value
from arrayboost.backends.common.tree_shap import (
    ScratchStrides,
    fill_points,
    get_left_slot,
    initialize_root_slot,
    propagate_down,
    propagate_up,
    record_split_decision,
)
from arrayboost.backends.cuda.kernel_params import ShapShape
from arrayboost.backends.cuda.kernels.arguments import FlatTrees, ShapTraversal
from arrayboost.backends.cuda.kernels.dialect import (
    AtomicInt64Ptr,
    Float64Ptr,
    Int64Ptr,
    UInt8Ptr,
    float64,
    int64,
    round_to_even,
    uint64,
)
from arrayboost.backends.cuda.kernels.threads import get_global_thread_index


def add_shap(
    shape: ShapShape,
    strides: ScratchStrides,
    trees: FlatTrees,
    traversal: ShapTraversal,
    X_binned: UInt8Ptr,
    scratch: Float64Ptr,
    totals: AtomicInt64Ptr,
) -> None:
    """Add fixed-point SHAP values to the (output, column, row) `totals`.

    Threads stride over tasks, which are (tree, output of the tree, row). The order in which a task
    visits the nodes does not depend on its row, so lanes on the same tree do not diverge. `scratch`
    is (slot, line, thread), so their accesses coalesce; `strides.line` is the number of threads.
    """
    if get_global_thread_index() >= strides.line:
        return
    thread_scratch = scratch + get_global_thread_index()
    for task in range(get_global_thread_index(), shape.n_tasks, strides.line):
        row = task % shape.n_rows
        tree_output = shape.first_tree * shape.outputs_per_tree + task // shape.n_rows
        tree = tree_output // shape.outputs_per_tree
        output = tree_output % shape.n_outputs
        leaf_values = trees.values + tree_output % shape.outputs_per_tree * shape.n_nodes
        row_totals = totals + (output * shape.n_columns * shape.n_rows + row)
        root = trees.offsets[tree]
        quadrature = traversal.quadrature_rules + traversal.quadrature_offsets[tree]
        n_points = traversal.n_points[tree]
        initialize_root_slot(n_points, thread_scratch, strides)
        for step in range(root, trees.offsets[tree + 1] - 1):
            # An entry is a node's index when entering it, and the bitwise complement when leaving.
            index = root + max(traversal.visit_order[step], ~traversal.visit_order[step])
            node = trees.nodes[index]
            slot = int64(traversal.slots[index])
            if traversal.visit_order[step] >= 0:
                bin_index = int64(X_binned[get_feature(node) * shape.n_rows + row])
                is_left = _compute_left_indicator(node, index, trees.bitsets, bin_index)
                record_split_decision(
                    slot,
                    traversal.previous_slots[index],
                    traversal.left_fractions[index],
                    is_left,
                    thread_scratch,
                    strides,
                )
                propagate_down(
                    slot,
                    traversal.left_fractions[index],
                    traversal.path_probabilities[index],
                    quadrature,
                    n_points,
                    thread_scratch,
                    strides,
                )
            else:
                for side in range(2):
                    child = root + get_left_child(node) + side
                    if trees.nodes[child] == 0:
                        fill_points(
                            get_left_slot(slot) + side,
                            leaf_values[child],
                            n_points,
                            thread_scratch,
                            strides,
                        )
                contribution = propagate_up(
                    slot,
                    traversal.left_fractions[index],
                    traversal.path_probabilities[index],
                    quadrature,
                    n_points,
                    thread_scratch,
                    strides,
                )
                quantized = int64(round_to_even(contribution * traversal.scales[output]))
                jit.atomic_add(
                    row_totals, traversal.column_indices[index] * shape.n_rows, uint64(quantized)
                )


def _compute_left_indicator(node: int, index: int, bitsets: Int64Ptr, bin_index: int) -> Value:
    """Return 1.0 if `bin_index` goes to the left child, and 0.0 otherwise."""
    word = (
        bitsets[get_bitset_index(node, index, bin_index)]
        if get_bin_threshold(node) == CATEGORICAL_SPLIT
        else 0
    )
    return float64(select_child(node, bin_index, word) == get_left_child(node))
