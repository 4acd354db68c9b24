"""Adding the leaf values of many trees to the raw predictions.

Each raw prediction receives its trees in order, so the floating-point result does not depend on
the batch size, the thread count or the kernel. `traversal` describes how leaves are found.

`values` has shape (outputs_per_tree, node), and `raw_predictions` has shape (output, row). A tree
adds to consecutive outputs, and an iteration's trees cover all outputs once.
"""

import numpy as np
from numba import float64, int64, uint16, uint32, uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.cpu.decorators import jit_inline, jit_kernel
from arrayboost.backends.cpu.predict.traversal import (
    BLOCK_ROWS,
    CURSOR_NODE,
    CURSOR_OUTPUT,
    CURSOR_ROOT,
    CURSOR_ROW,
    CURSORS_SIZE,
    INSTRUCTION_SIZE,
    MAX_CURSORS,
    MAX_SLOTS,
    PROGRAM_SIZE,
    compile_program,
    find_slots,
    get_slot_node,
    traverse_cursors,
)
from arrayboost.backends.cpu.simd.intrinsics import allocate_on_stack, hide_from_optimizer
from arrayboost.backends.cpu.threading.pool import ThreadPool
from arrayboost.backends.records import CompiledTrees, FlatTrees, HostBins

_TREES_PER_PASS = 4
_MIN_VECTORIZED_ROWS, _SPLITS_PER_EXTRA_ROW = 12, 6
_MAX_ITEM_ROWS = 8192 - BLOCK_ROWS
"""Not a power of two, which would map the buffers of the four trees to the same cache sets."""
_ROW_BUFFER_SIZE, _SLOT_BUFFER_SIZE = _TREES_PER_PASS * _MAX_ITEM_ROWS, _TREES_PER_PASS * MAX_SLOTS
_PROGRAM_BUFFER_SIZE = _TREES_PER_PASS * PROGRAM_SIZE
_BIN_CACHE_BYTES = 1 << 18
_NO_PROGRAMS = np.empty(0, np.uint16)


def _get_programs(trees: CompiledTrees) -> HostArray:
    """The programs are cached, since compiling one takes longer than evaluating one block."""
    if trees.programs is None:
        programs = np.empty(_get_program_start(trees.offsets, len(trees.offsets) - 1), np.uint16)
        _compile_programs(trees.nodes, trees.offsets, programs)
        trees.programs = programs
    return trees.programs


@jit_inline
def _get_program_start(offsets: HostArray, tree: int) -> int:
    """Each earlier tree has one instruction for each of its leaves."""
    return INSTRUCTION_SIZE * ((offsets[tree] + tree) >> 1)


@jit_kernel
def _compile_programs(nodes: HostArray, offsets: HostArray, programs: HostArray) -> None:
    for tree in range(len(offsets) - 1):
        compile_program(
            nodes[offsets[tree] : offsets[tree + 1]], programs[_get_program_start(offsets, tree) :]
        )


def add_trees(
    thread_pool: ThreadPool,
    trees: FlatTrees,
    tree_range: range,
    X_binned: HostBins,
    raw_predictions: HostArray,
) -> None:
    n_features, n_rows = X_binned.shape
    if not n_rows:
        return  # A distributed worker may have no validation rows.
    if _is_traversal_faster(trees, n_rows):
        _predict_by_traversal(*trees, tree_range.start, tree_range.stop, X_binned, raw_predictions)
        return
    programs = _get_programs(trees) if isinstance(trees, CompiledTrees) else _NO_PROGRAMS
    if n_rows < BLOCK_ROWS and isinstance(X_binned, np.ndarray):
        unpadded, X_binned = X_binned, np.zeros((n_features, BLOCK_ROWS), np.uint8)
        X_binned[:, :n_rows] = unpadded
    # Each thread gets the same number of work items. They are long, because each reads every tree.
    max_rows = min(max(_BIN_CACHE_BYTES // n_features, 4 * BLOCK_ROWS), _MAX_ITEM_ROWS)
    n_items = -(-n_rows // (max_rows * thread_pool.n_threads)) * thread_pool.n_threads
    item_rows = -(-n_rows // (n_items * BLOCK_ROWS)) * BLOCK_ROWS
    tree_arguments = *trees, programs, tree_range.start, tree_range.stop
    arguments = item_rows, *tree_arguments, X_binned, raw_predictions
    thread_pool.parallel_for(_predict_vectorized, -(-n_rows // item_rows), *arguments)


def _is_traversal_faster(trees: FlatTrees, n_rows: int) -> bool:
    """Vectorized evaluation takes as long for one row as for `BLOCK_ROWS`."""
    n_nodes = len(trees.nodes)
    n_splits = min(n_nodes // (2 * len(trees.offsets) - 2), MAX_SLOTS)
    # A cursor's node index has 32 bits.
    return n_rows < _MIN_VECTORIZED_ROWS + n_splits // _SPLITS_PER_EXTRA_ROW and n_nodes < 1 << 32


@jit_inline
def _predict_vectorized(
    work_index: int,
    thread_index: int,
    item_rows: int,
    nodes: HostArray,
    values: HostArray,
    offsets: HostArray,
    bitsets: HostArray,
    programs: HostArray,
    first_tree: int,
    stop_tree: int,
    X_binned: HostBins,
    raw_predictions: HostArray,
) -> None:
    """Add the trees to `item_rows` rows, whose bins stay in the cache from tree to tree.

    Four trees of one output are added in a pass, which saves three loads and stores of each raw
    prediction. If `programs` is empty, each tree is compiled when it is needed.
    """
    rows = slice(work_index * item_rows, (work_index + 1) * item_rows)
    outputs_per_tree = len(values)
    n_rows = len(raw_predictions[0, rows])
    trees_per_iteration = len(raw_predictions) // outputs_per_tree
    slots = allocate_on_stack(uint32, _ROW_BUFFER_SIZE)
    program_buffer = allocate_on_stack(uint16, _PROGRAM_BUFFER_SIZE)
    n_slots = allocate_on_stack(int64, _TREES_PER_PASS)
    program_starts = allocate_on_stack(int64, _TREES_PER_PASS)
    active_programs = programs if len(programs) else program_buffer
    for output_group in range(trees_per_iteration):
        for first_of_pass in range(
            first_tree + output_group, stop_tree, trees_per_iteration * _TREES_PER_PASS
        ):
            roots = offsets[first_of_pass:stop_tree:trees_per_iteration][:_TREES_PER_PASS]
            for j in range(len(roots)):
                tree = first_of_pass + j * trees_per_iteration
                program_starts[j] = (
                    _get_program_start(offsets, tree) if len(programs) else j * PROGRAM_SIZE
                )
                tree_nodes = nodes[roots[j] : offsets[tree + 1]]
                program = active_programs[program_starts[j] :]
                if not len(programs):
                    compile_program(tree_nodes, program)
                tree_bitsets = bitsets[4 * roots[j] * (len(bitsets) > 4) :]
                tree_slots = slots[j * _MAX_ITEM_ROWS :][:n_rows]
                n_slots[j] = find_slots(
                    tree_nodes, tree_bitsets, program, X_binned, rows.start, tree_slots
                )
            for k in range(outputs_per_tree):
                predictions = raw_predictions[output_group * outputs_per_tree + k, rows]
                _add_pass_values(
                    values[k], roots, slots, n_slots, active_programs, program_starts, predictions
                )


@jit_inline
def _add_pass_values(
    values: HostArray,
    roots: HostArray,
    slots: HostArray,
    n_slots: HostArray,
    programs: HostArray,
    program_starts: HostArray,
    raw_predictions: HostArray,
) -> None:
    """Add one pass's trees. Tree j's `slots` are leaf indices instead if `n_slots[j]` is 0."""
    slot_values = allocate_on_stack(float64, _SLOT_BUFFER_SIZE)
    for j in range(len(roots)):
        for slot in range(n_slots[j]):
            node = roots[j] + get_slot_node(programs, program_starts[j], slot)
            slot_values[uint64(j * MAX_SLOTS + slot)] = values[uint64(hide_from_optimizer(node))]
    if len(roots) < _TREES_PER_PASS:
        for j in range(len(roots)):
            lookup = slot_values[j * MAX_SLOTS :] if n_slots[j] else values[roots[j] :]
            for i in range(len(raw_predictions)):
                raw_predictions[i] += lookup[
                    uint64(hide_from_optimizer(slots[uint64(j * _MAX_ITEM_ROWS + i)]))
                ]
        return
    a = slot_values if n_slots[0] else values[roots[0] :]
    b = slot_values[MAX_SLOTS:] if n_slots[1] else values[roots[1] :]
    c = slot_values[2 * MAX_SLOTS :] if n_slots[2] else values[roots[2] :]
    d = slot_values[3 * MAX_SLOTS :] if n_slots[3] else values[roots[3] :]
    for i in range(len(raw_predictions)):
        total = (
            raw_predictions[i]
            + a[uint64(hide_from_optimizer(slots[i]))]
            + b[slots[_MAX_ITEM_ROWS + i]]
        )
        raw_predictions[i] = (
            total + c[slots[2 * _MAX_ITEM_ROWS + i]] + d[slots[3 * _MAX_ITEM_ROWS + i]]
        )


@jit_kernel
def _predict_by_traversal(
    nodes: HostArray,
    values: HostArray,
    offsets: HostArray,
    bitsets: HostArray,
    first_tree: int,
    stop_tree: int,
    X_binned: HostBins,
    raw_predictions: HostArray,
) -> None:
    """Traverse many trees at once, so that even one row has independent loads to overlap."""
    (n_outputs, n_rows), outputs_per_tree, output = raw_predictions.shape, len(values), 0
    cursors = allocate_on_stack(uint32, CURSORS_SIZE)
    leaves = allocate_on_stack(uint32, MAX_CURSORS)
    for tree in range(first_tree, stop_tree, MAX_CURSORS // n_rows):
        roots = offsets[tree : min(tree + MAX_CURSORS // n_rows, stop_tree)]
        for j in range(len(roots)):
            for row in range(n_rows):
                cursor = j * n_rows + row
                root = roots[j]
                cursors[uint64(CURSOR_NODE + cursor)] = cursors[uint64(CURSOR_ROOT + cursor)] = root
                cursors[uint64(CURSOR_ROW + cursor)] = row
                cursors[uint64(CURSOR_OUTPUT + cursor)] = cursor
        traverse_cursors(nodes, len(nodes), bitsets, X_binned, cursors, len(roots) * n_rows, leaves)
        for j in range(len(roots)):
            for k in range(outputs_per_tree):
                for row in range(n_rows):
                    leaf = uint64(hide_from_optimizer(roots[j] + leaves[uint64(j * n_rows + row)]))
                    raw_predictions[uint64(output + k), row] += values[k, leaf]
            output = 0 if output + outputs_per_tree == n_outputs else output + outputs_per_tree
