"""TreeSHAP, vectorized over rows.

`common.tree_shap` has the algorithm. It visits every node of a tree in an order that does not
depend on the row, so `VECTOR_ROWS` rows run it together, one in each SIMD lane. A work item is one
output for that many rows. Contributions are rounded and summed as integers.
"""

from typing import NamedTuple

import numpy as np
from numba import uint8

from arrayboost.arrays import HostArray
from arrayboost.backends.common import tree_shap
from arrayboost.backends.common.node_format import (
    CATEGORICAL_SPLIT,
    get_bin_threshold,
    get_feature,
    get_left_child,
    get_missing_go_right,
    goes_left,
    is_in_bitset,
)
from arrayboost.backends.common.primitives import Value, to_int
from arrayboost.backends.common.tree_shap import (
    FIRST_POINT,
    ScratchStrides,
    fill_points,
    get_left_slot,
    initialize_root_slot,
    propagate_down,
    propagate_up,
    record_split_decision,
)
from arrayboost.backends.cpu.decorators import (
    jit_inline,
    register_module_functions,
    register_scalar_function,
)
from arrayboost.backends.cpu.simd.alignment import allocate_aligned_zeros
from arrayboost.backends.cpu.simd.row_vectors import (
    VECTOR_ROWS,
    accumulate_rounded,
    convert_mask_to_floats,
    load_row_vector,
    store_row_vector,
)
from arrayboost.backends.cpu.simd.vectors import broadcast_scalar, load_vector
from arrayboost.backends.cpu.threading.pool import ThreadPool
from arrayboost.backends.records import FlatTrees, ShapTraversal

register_scalar_function(
    tree_shap.read_scratch, lambda scratch, index: load_row_vector(scratch, index)
)
register_scalar_function(
    tree_shap.write_scratch, lambda scratch, index, value: store_row_vector(scratch, index, value)
)
register_module_functions(tree_shap, excluded=(tree_shap.read_scratch, tree_shap.write_scratch))


class _Scratch(NamedTuple):
    """Scratch arrays whose last axis is the lane. Lanes past the last row are ignored."""

    slot_values: HostArray
    bin_indices: HostArray
    is_left: HostArray
    totals: HostArray


def add_shap(
    thread_pool: ThreadPool,
    trees: FlatTrees,
    traversal: ShapTraversal,
    tree_range: range,
    X_binned: HostArray,
    totals: HostArray,
) -> None:
    """Add SHAP values in fixed point to `totals`, of shape (output, column, row)."""
    (n_outputs, n_columns, n_rows), n_lines = totals.shape, FIRST_POINT + traversal.max_points
    n_threads = thread_pool.n_threads
    thread_scratch = _Scratch(
        allocate_aligned_zeros((n_threads, traversal.n_slots * n_lines * VECTOR_ROWS), np.float64),
        np.zeros((n_threads, len(X_binned), VECTOR_ROWS), np.uint8),
        allocate_aligned_zeros((n_threads, VECTOR_ROWS), np.float64),
        allocate_aligned_zeros((n_threads, n_columns, VECTOR_ROWS), np.int64),
    )
    tree_arguments = trees, traversal, tree_range.start, tree_range.stop
    arguments = *tree_arguments, X_binned, thread_scratch, totals
    thread_pool.parallel_for(_explain_rows, -(-n_rows // VECTOR_ROWS) * n_outputs, *arguments)


@jit_inline
def _explain_rows(
    work_index: int,
    thread_index: int,
    trees: FlatTrees,
    traversal: ShapTraversal,
    first_tree: int,
    stop_tree: int,
    X_binned: HostArray,
    thread_scratch: _Scratch,
    totals: HostArray,
) -> None:
    scratch = _Scratch(
        thread_scratch.slot_values[thread_index],
        thread_scratch.bin_indices[thread_index],
        thread_scratch.is_left[thread_index],
        thread_scratch.totals[thread_index],
    )
    outputs_per_tree = len(trees.values)
    output = work_index % len(totals)
    start = work_index // len(totals) * VECTOR_ROWS
    n_rows = min(VECTOR_ROWS, X_binned.shape[1] - start)
    for feature in range(len(X_binned)):
        for lane in range(n_rows):
            scratch.bin_indices[feature, lane] = X_binned[feature, start + lane]
    scratch.totals[:] = 0
    for tree in range(
        first_tree + output // outputs_per_tree, stop_tree, len(totals) // outputs_per_tree
    ):
        _explain_tree(
            trees,
            traversal,
            tree,
            trees.values[output % outputs_per_tree],
            traversal.scales[output],
            scratch,
        )
    for column in range(len(scratch.totals)):
        for lane in range(n_rows):
            totals[output, column, start + lane] += scratch.totals[column, lane]


@jit_inline
def _explain_tree(
    trees: FlatTrees,
    traversal: ShapTraversal,
    tree: int,
    values: HostArray,
    scale: float,
    scratch: _Scratch,
) -> None:
    """Visit the splits depth first. A step is a node index to enter, or its complement to leave."""
    root, n_points, slot_values = trees.offsets[tree], traversal.n_points[tree], scratch.slot_values
    quadrature = traversal.quadrature_rules[traversal.quadrature_offsets[tree] :]
    strides = ScratchStrides(VECTOR_ROWS, VECTOR_ROWS * (FIRST_POINT + n_points))
    initialize_root_slot(n_points, slot_values, strides)
    for step in traversal.visit_order[root : trees.offsets[tree + 1] - 1]:
        node_index = root + max(step, ~step)
        slot = to_int(traversal.slots[node_index])
        left_fraction = traversal.left_fractions[node_index]
        path_probability = traversal.path_probabilities[node_index]
        if step >= 0:
            is_left = _evaluate_split(trees, node_index, scratch)
            previous_slot = to_int(traversal.previous_slots[node_index])
            record_split_decision(slot, previous_slot, left_fraction, is_left, slot_values, strides)
            propagate_down(
                slot, left_fraction, path_probability, quadrature, n_points, slot_values, strides
            )
            continue
        for side in range(2):
            child = root + get_left_child(trees.nodes[node_index]) + side
            if trees.nodes[child] == 0:
                fill_points(
                    get_left_slot(slot) + side, values[child], n_points, slot_values, strides
                )
        contribution = propagate_up(
            slot, left_fraction, path_probability, quadrature, n_points, slot_values, strides
        )
        accumulate_rounded(
            scratch.totals, traversal.column_indices[node_index] * VECTOR_ROWS, contribution * scale
        )


@jit_inline
def _evaluate_split(trees: FlatTrees, node_index: int, scratch: _Scratch) -> Value:
    """Return 1.0 in the lanes whose rows go left, and 0.0 in the others."""
    node = trees.nodes[node_index]
    if get_bin_threshold(node) == CATEGORICAL_SPLIT:
        for lane in range(VECTOR_ROWS):
            bin_index = to_int(scratch.bin_indices[get_feature(node), lane])
            scratch.is_left[lane] = is_in_bitset(
                bin_index, trees.sets[4 * node_index + (bin_index >> 6)]
            )
        return load_row_vector(scratch.is_left, 0)
    low = broadcast_scalar(VECTOR_ROWS, uint8(get_missing_go_right(node)))
    high = broadcast_scalar(VECTOR_ROWS, uint8(get_bin_threshold(node)))
    bin_indices = load_vector(scratch.bin_indices, get_feature(node) * VECTOR_ROWS, VECTOR_ROWS)
    return convert_mask_to_floats(goes_left(bin_indices, low, high))
