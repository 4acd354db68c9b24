"""Predicting a few numeric rows in one compiled call: comparison, traversal, sum and link.

For one row, binning every feature costs more than the traversal. So these trees compare values with
thresholds, both as *keys*: int64 values that are ordered like the floats. A row's keys are:

    [0]                  `_LOWEST_KEY`, which every split sends left
    [1 + column]         the column's key, or `_LOWEST_KEY` if it is missing
    [1 + n + column]     the same, or `_HIGHEST_KEY` if it is missing; n is the number of columns

A node is two words. The first is the key of its threshold. The second has the index of the row's
key to compare in its low half, and the word index of its left child in its high half. The key index
thus also gives the direction of missing values. A leaf reads key 0 and is its own left child, so a
step needs no branch and no test for a leaf.
"""

import numpy as np
from numba import int64, uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.node_format import (
    LOW_32_BITS,
    get_bin_threshold,
    get_feature,
    get_left_child,
    get_missing_go_right,
    pack_node,
)
from arrayboost.backends.common.primitives import Value, to_float, to_int, where
from arrayboost.backends.cpu.decorators import jit_inline, jit_kernel
from arrayboost.backends.cpu.objectives.links import compute_exp, compute_sigmoid, compute_softmax
from arrayboost.backends.cpu.simd.intrinsics import (
    allocate_on_stack,
    bitcast_to_int,
    hide_from_optimizer,
)
from arrayboost.backends.records import (
    EXP_LINK,
    MAX_ROW_COLUMNS,
    MAX_ROW_COUNT,
    SIGMOID_LINK,
    SOFTMAX_LINK,
    FlatTrees,
    RowTrees,
)

_LOWEST_KEY, _HIGHEST_KEY = -(2**63), 2**63 - 1
_KEYS_SIZE = 1 + 2 * MAX_ROW_COLUMNS
_TREES_PER_PASS = 8
"""The current nodes of this many trees stay in registers."""
_PASS_DEPTH, _PASS_N_TREES, _PASS_SIZE = range(_TREES_PER_PASS, _TREES_PER_PASS + 3)
"""The fields of a pass, which follow the word indices of its roots."""


def build_row_trees(
    trees: FlatTrees,
    bin_thresholds: list[HostArray],
    feature_to_column: HostArray,
    n_columns: int,
    trees_per_iteration: int,
) -> RowTrees:
    """Convert `trees`, which must have no categorical split and only float `bin_thresholds`."""
    packed, offsets = trees.nodes, trees.offsets
    is_split, features = packed != 0, get_feature(packed)
    # A split at bin 0 sends only missing values left.
    starts = np.cumsum([0, *(1 + len(thresholds) for thresholds in bin_thresholds[:-1])])
    floats = np.concatenate([part for values in bin_thresholds for part in ([0.0], values)])
    keys = _convert_to_key(floats.astype(np.float64).view(np.int64))
    keys[starts] = _LOWEST_KEY
    key_indices = 1 + feature_to_column[features] + n_columns * get_missing_go_right(packed)
    children = get_left_child(packed) + np.repeat(offsets[:-1], np.diff(offsets))
    children = np.where(is_split, children, np.arange(len(packed)))
    nodes = np.empty((len(packed), 2), np.int64)
    nodes[:, 0] = keys[starts[features] + get_bin_threshold(packed)]
    nodes[:, 1] = pack_node(key_indices * is_split, 2 * children)

    # The last pass is padded with the first tree, whose leaf values it then ignores.
    depths = _compute_depths(is_split, offsets)
    by_group = np.stack([2 * offsets[:-1], depths]).reshape(2, -1, trees_per_iteration).mT
    n_iterations = by_group.shape[2]
    padded = np.pad(by_group, [(0, 0), (0, 0), (0, -n_iterations % _TREES_PER_PASS)])
    roots, pass_depths = padded.reshape(2, trees_per_iteration, -1, _TREES_PER_PASS)
    passes = np.empty((*roots.shape[:2], _PASS_SIZE), np.int64)
    passes[:, :, :_TREES_PER_PASS], passes[:, :, _PASS_DEPTH] = roots, pass_depths.max(axis=2)
    n_remaining = np.arange(n_iterations, 0, -_TREES_PER_PASS)
    passes[:, :, _PASS_N_TREES] = np.minimum(n_remaining, _TREES_PER_PASS)
    n_steps = _TREES_PER_PASS * int(passes[:, :, _PASS_DEPTH].sum())
    values = np.require(trees.values, np.float64, ["C", "ALIGNED", "WRITEABLE"])
    return RowTrees(nodes.ravel(), passes, values, n_steps)


def _compute_depths(is_split: HostArray, offsets: HostArray) -> HostArray:
    """In breadth-first order, a level's children follow it, two for each of its splits."""
    n_earlier_splits = np.append(0, np.cumsum(is_split))
    roots, depths = offsets[:-1], np.zeros(len(offsets) - 1, np.int64)
    level_stops = roots + 1
    while (is_deeper := level_stops < offsets[1:]).any():
        depths += is_deeper
        level_stops = roots + 1 + 2 * (n_earlier_splits[level_stops] - n_earlier_splits[roots])
    return depths


@jit_inline
def _convert_to_key(bits: Value) -> Value:
    """Convert a float64's sign and magnitude to two's complement, in which -0.0 equals 0.0."""
    return where(bits < 0, -(bits & _HIGHEST_KEY), bits)


@jit_kernel
def predict_rows(
    X: HostArray,
    out: HostArray,
    nodes: HostArray,
    passes: HostArray,
    values: HostArray,
    constants: HostArray,
) -> None:
    """Write the inverse link of `raw * multiplier / divisor` to `out`, of shape (output, row).

    `X` is (row, column), at most `MAX_ROW_COUNT` by `MAX_ROW_COLUMNS`. The next arrays are those of
    a `RowTrees`. `constants` holds the link, the multiplier, the divisor and then the baseline,
    because each argument adds to the time of the call. For `SIGMOID_LINK`, `out` has two outputs.

    The trees of a pass descend one level at a time, so the loads of different trees overlap. Their
    leaf values are added in order, as on every other path.
    """
    link, multiplier, divisor = constants[0], constants[1], constants[2]
    keys, n_columns = allocate_on_stack(int64, _KEYS_SIZE), X.shape[1]
    cursors = allocate_on_stack(int64, _TREES_PER_PASS)
    first_raw, outputs_per_tree = to_int(link == SIGMOID_LINK), len(values)
    keys[0] = _LOWEST_KEY
    for row in range(len(X)):
        for column in range(n_columns):
            value = to_float(X[uint64(row), uint64(column)])
            key = _convert_to_key(bitcast_to_int(value))
            keys[uint64(1 + column)] = where(value == value, key, _LOWEST_KEY)
            keys[uint64(1 + n_columns + column)] = where(value == value, key, _HIGHEST_KEY)
        for output in range(first_raw, len(out)):
            out[hide_from_optimizer(output), row] = constants[3 + output - first_raw]
        for group in range(len(passes)):
            for index in range(passes.shape[1]):
                for j in range(_TREES_PER_PASS):
                    cursors[j] = passes[group, index, j]
                for _ in range(passes[group, index, _PASS_DEPTH]):
                    for j in range(_TREES_PER_PASS):
                        word = nodes[uint64(cursors[j] + 1)]
                        is_right = keys[word & LOW_32_BITS] > nodes[uint64(cursors[j])]
                        cursors[j] = get_left_child(word) + 2 * to_int(is_right)
                for k in range(outputs_per_tree):
                    raw_index = uint64(first_raw + group * outputs_per_tree + k)
                    total = out[raw_index, row]
                    for j in range(_TREES_PER_PASS):
                        if j < passes[group, index, _PASS_N_TREES]:
                            total += values[k, uint64(cursors[j] >> 1)]
                    out[raw_index, row] = total
        for output in range(first_raw, len(out)):
            out[hide_from_optimizer(output), row] = out[output, row] * multiplier / divisor
    # Each function reads an element before it writes the same one, so it may run in place.
    if link == SIGMOID_LINK:
        compute_sigmoid(0, 0, out[1], out)
    elif link == SOFTMAX_LINK:
        scratch_by_thread: Value = (allocate_on_stack(out.dtype, MAX_ROW_COUNT),)
        compute_softmax(0, 0, out, scratch_by_thread, out)
    elif link == EXP_LINK:
        for output in range(len(out)):
            compute_exp(0, 0, out[output], out[output])
