"""Conversion of the additive model's terms to balanced trees, with a leaf for each step."""

import math

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.node_format import CATEGORICAL_SPLIT, pack_node, pack_split
from arrayboost.backends.records import TreeTopology
from arrayboost.data.bin_mapper import BinMapper
from arrayboost.model.ensemble import Tree
from arrayboost.training.gradient_boosting.additive.basis import BASIS_UNIT, Term


def build_term_trees(
    terms: list[Term],
    coefficients: HostArray,
    bin_mapper: BinMapper,
    gain_scales: HostArray,
    has_vector_leaves: bool,
) -> list[Tree]:
    """Return each term's tree, or its tree for each output. The first adds the intercept.

    A split's gain is the variance that it explains, times its output's entry of `gain_scales`.
    """
    trees, start, intercept = [], 1, coefficients[:, :1] * BASIS_UNIT
    outputs = np.arange(len(coefficients))
    for term in terms:
        stop = start + len(term.functions)
        values = coefficients[:, start:stop] @ term.functions + (intercept if start == 1 else 0.0)
        for group in [outputs] if has_vector_leaves else outputs[:, None]:
            trees.append(_build_tree(term, values[group], bin_mapper, gain_scales[group]))
        start = stop
    return trees


def _build_tree(
    term: Term, step_values: HostArray, bin_mapper: BinMapper, gain_scales: HostArray
) -> Tree:
    n_nodes = 2 * len(term.step_weights) - 1
    nodes, gains = np.zeros(n_nodes, np.int64), np.zeros(n_nodes)
    bitsets = np.zeros((n_nodes * bin_mapper.has_categorical_splits, 4), np.int64)
    values = np.zeros((len(step_values), n_nodes))
    fractions = term.step_weights / math.fsum(term.step_weights)
    sums = np.cumulative_sum(step_values * fractions, axis=1, include_initial=True)
    ranges = [(0, len(fractions))]
    for node, (low, high) in enumerate(ranges):
        if high - low == 1:
            values[:, node] = step_values[:, low]
            continue
        middle = (low + high) // 2
        left, right = (math.fsum(fractions[low:middle]), math.fsum(fractions[middle:high]))
        goes_left = term.bin_to_step < middle
        if bin_mapper.is_categorical[term.feature]:
            split = pack_split(term.feature, CATEGORICAL_SPLIT, int(not goes_left[0]))
            bits = np.pad(goes_left, (0, 256 - len(goes_left)))
            bitsets[node] = np.packbits(bits, bitorder="little").view("<i8")
        else:
            # If training had no missing value, those go to the heavier child, as in other trees.
            missing_go_right = term.bin_to_step[1] == 0 and left < right
            split = pack_split(term.feature, int(goes_left[1:].sum()), int(missing_go_right))
        nodes[node] = pack_node(split, len(ranges))
        ranges += [(low, middle), (middle, high)]
        difference = (sums[:, middle] - sums[:, low]) / left - (
            sums[:, high] - sums[:, middle]
        ) / right
        gains[node] = left * right / (left + right) * math.fsum(gain_scales * difference**2)
    covers = np.array([min(math.fsum(fractions[low:high]), 1.0) for low, high in ranges])
    return Tree(TreeTopology(nodes, bitsets, gains, covers), values)
