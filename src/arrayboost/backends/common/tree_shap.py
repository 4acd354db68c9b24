"""Exact TreeSHAP in one traversal of each tree, compiled by both Numba and CUDA.

Let each column be known with probability t. A row follows a split on a known column, and otherwise
divides between the children in proportion to the training weight. A column's Shapley value is the
integral over t of the derivative of the expected prediction with respect to that column's
probability. On a path with d columns the derivative is a polynomial of degree d - 1, so
Gauss-Legendre quadrature with d/2 points is exact.

The downward pass computes the probability of reaching each node, and the upward pass its expected
prediction. Both use only convex combinations, so the error does not grow with depth.

`scratch` has a slot for each node on the current path and for its sibling. A slot consists of
lines. A line is one float64 in a CUDA thread, and a SIMD vector with one lane per row on the CPU.
`quadrature_rule` holds `n_points` points, each followed by its weight.
"""

from typing import NamedTuple

from arrayboost.backends.common.primitives import Value

ROOT = 0
PATH_MATCHES, LEFT_SHIFT, FIRST_POINT = range(3)
"""The lines of a slot.

- `PATH_MATCHES`: 1 if the row follows every split on the parent's column down to this node.
- `LEFT_SHIFT`: the result of `compute_left_shift` at this node.
- `FIRST_POINT` onwards, one per quadrature point: the probability of reaching the node, which the
  upward pass replaces with its expected prediction.
"""


class ScratchStrides(NamedTuple):
    """The distances in `scratch` between consecutive lines and between consecutive slots."""

    line: int
    slot: int


def read_scratch(scratch: Value, index: int) -> Value:
    return scratch[index]


def write_scratch(scratch: Value, index: int, value: Value) -> None:
    scratch[index] = value


def get_left_slot(slot: Value) -> Value:
    return (slot | 1) + 1


def compute_left_shift(path_matches: Value, is_left: Value, left_fraction: Value) -> Value:
    """Return the increase in the probability of going left if the column is known."""
    return path_matches * (is_left - left_fraction)


def compute_left_probability(
    t: Value, left_fraction: Value, path_probability: Value, left_shift: Value
) -> Value:
    """Return the probability of going left, given the earlier splits on the same column.

    Having followed those splits raises the probability that the column is known above t.
    """
    return left_fraction + t * _invert_path_probability(t, path_probability) * left_shift


def compute_weighted_slope(t: Value, weight: Value, path_probability: Value) -> Value:
    """Return the derivative of `compute_left_probability` per unit shift, times `weight`."""
    return (
        weight
        * path_probability
        * _invert_path_probability(t, path_probability)
        * _invert_path_probability(t, path_probability)
    )


def _invert_path_probability(t: Value, path_probability: Value) -> Value:
    return 1.0 / (path_probability * (1.0 - t) + t)


def _get_scratch_index(slot: int, line: int, strides: ScratchStrides) -> Value:
    return slot * strides.slot + line * strides.line


def initialize_root_slot(n_points: int, scratch: Value, strides: ScratchStrides) -> None:
    write_scratch(scratch, _get_scratch_index(ROOT, PATH_MATCHES, strides), 1.0)
    fill_points(ROOT, 1.0, n_points, scratch, strides)


def fill_points(
    slot: int, value: float, n_points: int, scratch: Value, strides: ScratchStrides
) -> None:
    for point in range(n_points):
        write_scratch(scratch, _get_scratch_index(slot, FIRST_POINT + point, strides), value)


def record_split_decision(
    slot: int,
    previous_slot: int,
    left_fraction: float,
    is_left: Value,
    scratch: Value,
    strides: ScratchStrides,
) -> None:
    path_matches = read_scratch(scratch, _get_scratch_index(previous_slot, PATH_MATCHES, strides))
    write_scratch(
        scratch,
        _get_scratch_index(slot, LEFT_SHIFT, strides),
        compute_left_shift(path_matches, is_left, left_fraction),
    )
    write_scratch(
        scratch,
        _get_scratch_index(get_left_slot(slot), PATH_MATCHES, strides),
        path_matches * is_left,
    )
    write_scratch(
        scratch,
        _get_scratch_index(get_left_slot(slot) + 1, PATH_MATCHES, strides),
        path_matches * (1.0 - is_left),
    )


def propagate_down(
    slot: int,
    left_fraction: float,
    path_probability: float,
    quadrature_rule: Value,
    n_points: int,
    scratch: Value,
    strides: ScratchStrides,
) -> None:
    """Divide the probability of reaching a node between its children."""
    left_shift = read_scratch(scratch, _get_scratch_index(slot, LEFT_SHIFT, strides))
    for point in range(n_points):
        left_index = _get_scratch_index(get_left_slot(slot), FIRST_POINT + point, strides)
        reach = read_scratch(scratch, _get_scratch_index(slot, FIRST_POINT + point, strides))
        reach_left = reach * compute_left_probability(
            quadrature_rule[2 * point], left_fraction, path_probability, left_shift
        )
        write_scratch(scratch, left_index, reach_left)
        write_scratch(scratch, left_index + strides.slot, reach - reach_left)


def propagate_up(
    slot: int,
    left_fraction: float,
    path_probability: float,
    quadrature_rule: Value,
    n_points: int,
    scratch: Value,
    strides: ScratchStrides,
) -> Value:
    """Compute a node's expected prediction, and return its contribution to its column."""
    left_shift = read_scratch(scratch, _get_scratch_index(slot, LEFT_SHIFT, strides))
    contribution = left_shift * 0.0
    for point in range(n_points):
        node_index = _get_scratch_index(slot, FIRST_POINT + point, strides)
        left_index = _get_scratch_index(get_left_slot(slot), FIRST_POINT + point, strides)
        right_value = read_scratch(scratch, left_index + strides.slot)
        difference = read_scratch(scratch, left_index) - right_value
        slope = compute_weighted_slope(
            quadrature_rule[2 * point], quadrature_rule[2 * point + 1], path_probability
        )
        contribution = contribution + slope * read_scratch(scratch, node_index) * difference
        write_scratch(
            scratch,
            node_index,
            right_value
            + difference
            * compute_left_probability(
                quadrature_rule[2 * point], left_fraction, path_probability, left_shift
            ),
        )
    return contribution * left_shift
