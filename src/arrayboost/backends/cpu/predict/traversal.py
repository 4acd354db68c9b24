"""Finding the leaf of each row in one tree, by two methods.

Vectorized evaluation applies each split in turn to a block of rows. It keeps one byte for each row,
its slot, which identifies the row's current node. All rows start in slot 0. Split k moves its rows
that go left to slot k + 1, and those that go right keep their slot, so 255 splits fit. Every split
is tested on every row, but one instruction tests 32 or 64 rows, with no gather and no branch. The
splits are first decoded into a program, which has one instruction for each slot.

Traversal moves cursors down from node to node. A cursor is one row in one tree. It is used below
the first 255 splits, for sparse bins, and for too few rows to fill a block.

`nodes` holds a tree's packed nodes (`common.node_format`) in breadth-first order. `bitsets` has
four words for each node, or only four in all if there is no categorical split. `X_binned` is
(feature, row) uint8, or `SparseBins`.
"""

from numba import int64, uint8, uint16, uint32, uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.node_format import (
    CATEGORICAL_SPLIT,
    get_bin_threshold,
    get_bitset_index,
    get_feature,
    get_left_child,
    get_missing_go_right,
    goes_left,
    pack_split,
    select_child,
)
from arrayboost.backends.common.primitives import Value, to_int, where
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.histogram.bin_storage import dispatch_on_storage, get_bin
from arrayboost.backends.cpu.numba_internals import has_cpu_feature
from arrayboost.backends.cpu.simd.intrinsics import allocate_on_stack, hide_from_optimizer
from arrayboost.backends.cpu.simd.lookups import lookup_bitset
from arrayboost.backends.cpu.simd.vectors import (
    blend_vectors,
    broadcast_scalar,
    load_vector,
    store_vector,
)
from arrayboost.backends.records import HostBins

BLOCK_ROWS = 256 if has_cpu_feature("avx512bw") else 128
"""The rows that are evaluated together. Their slots and one feature's bins fit in registers."""
MAX_SLOTS = 256
# The uint16 fields of instruction k. The rows in `_TESTED_SLOT` go left if their bin is from
# `_LOW_BIN` to `_LOW_BIN + _BIN_SPAN`. If `_BITSET` is not 0, the bin is first replaced by its bit
# in the bitset of node `_BITSET - 1`. The feature index is stored in two halves.
_TESTED_SLOT, _LOW_BIN, _BIN_SPAN, _BITSET, _FEATURE_LOW, _FEATURE_HIGH = range(6)
# `_SPLIT_SLOT` is the slot of split k's rows, and `_FINAL_NODE` is the node that slot k ends in.
_SPLIT_SLOT, _FINAL_NODE, INSTRUCTION_SIZE = range(6, 9)
PROGRAM_SIZE = INSTRUCTION_SIZE * MAX_SLOTS
_NONZERO_BINS_LEFT = pack_split(0, 255, 1)
"""The bits that make a node send every bin but 0 left."""

MAX_CURSORS = 256
"""Cursors are stored field by field in one uint32 array: field f of cursor i is at [f + i]."""
CURSOR_NODE, CURSOR_ROOT, CURSOR_ROW, CURSOR_OUTPUT, CURSORS_SIZE = range(
    0, 5 * MAX_CURSORS, MAX_CURSORS
)


@jit_inline
def find_leaves(
    nodes: HostArray, bitsets: HostArray, X_binned: HostBins, start: int, leaves: HostArray
) -> None:
    """Write the leaf index of rows `start` to `start + len(leaves)` to `leaves`."""
    program = allocate_on_stack(uint16, PROGRAM_SIZE)
    compile_program(nodes, program)
    if find_slots(nodes, bitsets, program, X_binned, start, leaves):
        _convert_slots_to_nodes(leaves, program)


@jit_inline
def find_slots(
    nodes: HostArray,
    bitsets: HostArray,
    program: HostArray,
    X_binned: HostBins,
    start: int,
    out: HostArray,
) -> int:
    """Write each row's slot to `out` and return the number of slots, if the program suffices.

    Otherwise finish by traversal, write each row's leaf index, and return 0.
    """
    n_splits = _count_program_splits(nodes)
    if not _evaluate_program(X_binned, program, n_splits, bitsets, start, out):
        for i in range(len(out)):
            out[i] = 0
    elif n_splits == len(nodes) >> 1:
        return n_splits + 1
    else:
        _convert_slots_to_nodes(out, program)
    cursors, last_split = allocate_on_stack(uint32, CURSORS_SIZE), _find_last_split(nodes)
    for first in range(0, len(out), MAX_CURSORS):
        batch = out[first : first + MAX_CURSORS]
        for i in range(len(batch)):
            cursors[CURSOR_NODE + i], cursors[uint64(CURSOR_ROOT + i)] = batch[i], 0
            cursors[uint64(CURSOR_ROW + i)] = start + first + i
            cursors[uint64(CURSOR_OUTPUT + i)] = i
        traverse_cursors(nodes, last_split, bitsets, X_binned, cursors, len(batch), batch)
    return 0


@jit_inline
def get_slot_node(programs: HostArray, start: int, slot: int) -> int:
    return to_int(programs[uint64(start + INSTRUCTION_SIZE * slot + _FINAL_NODE)])


@jit_inline
def _convert_slots_to_nodes(slots: HostArray, program: HostArray) -> None:
    for i in range(len(slots)):
        slots[i] = get_slot_node(program, 0, hide_from_optimizer(slots[i]))


@jit_inline
def _count_program_splits(nodes: HostArray) -> int:
    return min(len(nodes) >> 1, MAX_SLOTS - 1)


@jit_inline
def _find_last_split(nodes: HostArray) -> int:
    """Return the index of the last node that has children."""
    last = 0
    while get_left_child(nodes[last]) + 2 < len(nodes):
        last = get_left_child(nodes[last]) + 1
        while not nodes[last]:
            last -= 1
    return last


@jit_inline
def compile_program(nodes: HostArray, program: HostArray) -> None:
    """Decode the first 255 splits of a tree into `program`."""
    n_splits, split_nodes = _count_program_splits(nodes), allocate_on_stack(uint64, MAX_SLOTS)
    k = node_index = uint64(0)
    while k < uint64(n_splits):
        split_nodes[k] = node_index
        k, node_index = k + uint64(nodes[node_index] != 0), node_index + uint64(1)
    program[_FINAL_NODE] = 0
    for j in range(n_splits):
        node = nodes[split_nodes[j]]
        split_index = to_int(split_nodes[j])
        instruction = program[INSTRUCTION_SIZE * j :]
        # The children of split k are 2k + 1, in a new slot, and 2k + 2, in the split's slot.
        parent = max((split_index >> 1) - 1, 0)
        parent_slot = to_int(program[uint64(INSTRUCTION_SIZE * parent + _SPLIT_SLOT)])
        has_new_slot = split_index & 1 > 0 or split_index == 0
        slot = instruction[_SPLIT_SLOT] = where(has_new_slot, (split_index + 1) >> 1, parent_slot)
        program[uint64(INSTRUCTION_SIZE * slot + _FINAL_NODE)] = 2 * j + 2
        instruction[INSTRUCTION_SIZE + _FINAL_NODE] = 2 * j + 1
        is_categorical = get_bin_threshold(node) == CATEGORICAL_SPLIT
        low = where(is_categorical, 1, get_missing_go_right(node))
        bin_span = get_bin_threshold(node) - low
        # If no bin goes left, test a slot that is still empty, so that no row moves.
        instruction[_TESTED_SLOT] = where(bin_span < 0, j + 1, slot)
        instruction[_LOW_BIN], instruction[_BIN_SPAN] = low, bin_span
        instruction[_BITSET] = where(is_categorical, split_index + 1, 0)
        instruction[_FEATURE_LOW] = get_feature(node)
        instruction[_FEATURE_HIGH] = get_feature(node) >> 16


def _evaluate_dense(
    X_binned: HostArray,
    program: HostArray,
    n_splits: int,
    bitsets: HostArray,
    start: int,
    slots: HostArray,
) -> bool:
    """Write the slots of the rows from `start`. Return False if there is no whole block of rows."""
    n_rows, tail_slots = X_binned.shape[1], allocate_on_stack(uint8, BLOCK_ROWS)
    if n_rows < BLOCK_ROWS:
        return False
    for first in range(0, len(slots), BLOCK_ROWS):
        # The last block of the matrix overlaps the previous one, to stay in bounds.
        row = min(start + first, n_rows - BLOCK_ROWS)
        block_slots = _evaluate_block(X_binned, row, bitsets, n_splits, program)
        if first + BLOCK_ROWS <= len(slots):
            store_vector(slots, first, block_slots)
        else:
            store_vector(tail_slots, 0, block_slots)
            for i in range(len(slots) - first):
                slot = tail_slots[uint64(start + first - row + i)]
                slots[uint64(hide_from_optimizer(first + i))] = slot
    return True


_evaluate_program = dispatch_on_storage(
    _evaluate_dense, lambda bins, program, n_splits, bitsets, start, slots: False
)


@jit_inline
def _evaluate_block(
    X_binned: HostArray, row: int, bitsets: HostArray, n_splits: int, program: HostArray
) -> Value:
    """Return the slots of `BLOCK_ROWS` rows. They stay in registers for the whole program."""
    slots = _broadcast_byte(0)
    for k in range(n_splits):
        offset = INSTRUCTION_SIZE * k
        feature = (
            to_int(program[offset + _FEATURE_LOW]) | to_int(program[offset + _FEATURE_HIGH]) << 16
        )
        bin_indices = load_vector(X_binned, feature * X_binned.shape[1] + row, BLOCK_ROWS)
        # The branch yields bytes: without AVX-512, LLVM would merge a boolean vector lane by lane.
        if program[offset + _BITSET]:
            bitset_start = 4 * to_int(program[offset + _BITSET]) - 4
            bin_indices = lookup_bitset(bitsets, bitset_start, bin_indices)
        # This is `goes_left` in one comparison: a bin below `_LOW_BIN` wraps around to 255.
        relative_bins = bin_indices - _broadcast_byte(program[offset + _LOW_BIN])
        is_left = relative_bins <= _broadcast_byte(program[offset + _BIN_SPAN])
        is_in_node = slots == _broadcast_byte(program[offset + _TESTED_SLOT])
        slots = blend_vectors(is_in_node & is_left, _broadcast_byte(k + 1), slots)
    return slots


@jit_inline
def _broadcast_byte(value: int) -> Value:
    return broadcast_scalar(BLOCK_ROWS, uint8(value))


@jit_inline
def traverse_cursors(
    nodes: HostArray,
    last_split: int,
    bitsets: HostArray,
    X_binned: HostBins,
    cursors: HostArray,
    count: int,
    leaves: HostArray,
) -> None:
    """Descend `count` cursors, and write each one's leaf, relative to its root, to `leaves`.

    All cursors descend one level at a time. Loads and decisions are separate loops, so that the
    cache misses of the first overlap and the second vectorizes. Finished cursors are removed when
    they exceed a third of the total. Every node after `last_split` must be a leaf.
    """
    current_nodes = allocate_on_stack(int64, MAX_CURSORS)
    bin_indices = allocate_on_stack(uint8, MAX_CURSORS)
    while count:
        # These loads stay scalar, because vector gathers are slower.
        for i in range(count):
            node = current_nodes[i] = nodes[uint64(hide_from_optimizer(cursors[CURSOR_NODE + i]))]
            bin_indices[i] = get_bin(X_binned, get_feature(node), cursors[uint64(CURSOR_ROW + i)])
        for i in range(count if len(bitsets) > 4 else 0):
            node, bin_index = current_nodes[i], to_int(bin_indices[i])
            word_index = get_bitset_index(node, to_int(cursors[CURSOR_NODE + i]), bin_index)
            word = bitsets[uint64(hide_from_optimizer(word_index))]
            # Rewrite the decision as a numerical split: bin 1 goes left and bin 0 goes right.
            bin_indices[i] = get_left_child(node) + 1 - select_child(node, bin_index, word)
            current_nodes[i] = node | _NONZERO_BINS_LEFT * to_int(node != 0)
        for i in range(count):
            node, node_index = current_nodes[i], to_int(cursors[CURSOR_NODE + i])
            is_left = goes_left(
                to_int(bin_indices[i]), get_missing_go_right(node), get_bin_threshold(node)
            )
            root = to_int(cursors[uint64(CURSOR_ROOT + i)])
            child = root + get_left_child(node) + 1 - to_int(is_left)
            # A cursor at a leaf stays. LLVM would compile a select to an unpredictable branch.
            cursors[CURSOR_NODE + i] = node_index + ((child - node_index) & (-node >> 63))
        n_active = 0
        for i in range(count):
            n_active += to_int(
                (current_nodes[i] != 0) & (to_int(cursors[CURSOR_NODE + i]) <= last_split)
            )
        if 3 * n_active < 2 * count:
            count = _remove_finished_cursors(cursors, count, n_active, current_nodes, leaves)


@jit_inline
def _remove_finished_cursors(
    cursors: HostArray, count: int, n_active: int, current_nodes: HostArray, leaves: HostArray
) -> int:
    """Write each cursor's node to `leaves`, compact the unfinished, and return their count."""
    for i in range(count):
        leaf = cursors[CURSOR_NODE + i] - cursors[uint64(CURSOR_ROOT + i)]
        leaves[uint64(hide_from_optimizer(cursors[uint64(CURSOR_OUTPUT + i)]))] = leaf
    n_kept = 0
    for i in range(count if n_active else 0):
        for field in range(0, CURSORS_SIZE, MAX_CURSORS):
            cursors[uint64(field + n_kept)] = cursors[uint64(field + i)]
        n_kept += to_int(current_nodes[i] != 0)
    return n_kept
