"""The algorithm of `common.tree_shap`, vectorized over rows, quadrature points and outputs."""

from arrayboost.arrays import Array, ArrayDevice, to_host
from arrayboost.backends.common import node_format, tree_shap
from arrayboost.backends.common.primitives import round_to_even, to_float, to_int
from arrayboost.backends.records import FlatTrees, ShapTraversal


def add_shap(
    trees: FlatTrees, traversal: ShapTraversal, tree_range: range, X_binned: Array, totals: Array
) -> None:
    nodes, offsets, steps = map(to_host, (trees.nodes, trees.offsets, traversal.visit_order))
    for tree_index in tree_range:
        root = int(offsets[tree_index])
        state = _TreeTraversal(trees, traversal, tree_index, X_binned, totals)
        for step in steps[root : offsets[tree_index + 1] - 1].tolist():
            node_index = root + max(step, ~step)
            left = root + node_format.get_left_child(int(nodes[node_index]))
            (state.propagate_down if step >= 0 else state.propagate_up)(node_index, left)


class _TreeTraversal:
    """The state of one tree's traversal.

    `reach` holds (n_points, n_rows) probabilities by slot. `expectations` holds (outputs_per_tree,
    n_points, n_rows) expected predictions by node.
    """

    def __init__(
        self,
        trees: FlatTrees,
        traversal: ShapTraversal,
        tree_index: int,
        X_binned: Array,
        totals: Array,
    ) -> None:
        self.trees, self.traversal, self.X_binned, self.totals = trees, traversal, X_binned, totals
        start = int(traversal.quadrature_offsets[tree_index])
        self.n_points = int(traversal.n_points[tree_index])
        rule = traversal.quadrature_rules[start : start + 2 * self.n_points]
        self.points, self.weights = rule[0::2, None], rule[1::2, None]
        outputs_per_tree = trees.values.shape[0]
        first_output = tree_index * outputs_per_tree % totals.shape[0]
        self.outputs = slice(first_output, first_output + outputs_per_tree)
        device = ArrayDevice.from_array(totals)
        ones = device.full((self.n_points, X_binned.shape[1]), 1.0, device.xp.float64)
        self.path_matches, self.reach = {tree_shap.ROOT: ones[0, :]}, {tree_shap.ROOT: ones}
        self.left_shifts: dict[int, Array] = {}
        self.expectations: dict[int, Array] = {}

    def propagate_down(self, node_index: int, left: int) -> None:
        slot, is_left = int(self.traversal.slots[node_index]), self._goes_left(node_index)
        path_matches = self.path_matches[int(self.traversal.previous_slots[node_index])]
        left_slot = tree_shap.get_left_slot(slot)
        self.left_shifts[node_index] = tree_shap.compute_left_shift(
            path_matches, is_left, self.traversal.left_fractions[node_index]
        )
        self.path_matches[left_slot] = path_matches * is_left
        self.path_matches[left_slot + 1] = path_matches * (1.0 - is_left)
        self.reach[left_slot] = self.reach[slot] * self._compute_left_probability(node_index)
        self.reach[left_slot + 1] = self.reach[slot] - self.reach[left_slot]

    def propagate_up(self, node_index: int, left: int) -> None:
        traversal, right_value = self.traversal, self._pop_expectation(left + 1)
        difference = self._pop_expectation(left) - right_value
        self.expectations[node_index] = right_value + difference * self._compute_left_probability(
            node_index
        )
        slopes = tree_shap.compute_weighted_slope(
            self.points, self.weights, traversal.path_probabilities[node_index]
        )
        terms = slopes * self.reach[int(traversal.slots[node_index])] * difference
        # xp.sum is avoided because its summation order depends on the library.
        total = sum(terms[:, point, :] for point in range(self.n_points))
        contributions = (
            total * self.left_shifts.pop(node_index) * traversal.scales[self.outputs, None]
        )
        self.totals[self.outputs, int(traversal.column_indices[node_index]), :] += to_int(
            round_to_even(contributions)
        )

    def _goes_left(self, node_index: int) -> Array:
        node = self.trees.nodes[node_index]
        bin_indices = to_int(self.X_binned[int(node_format.get_feature(node)), :])
        words = self.trees.sets[node_format.get_bitset_index(node, node_index, bin_indices)]
        return to_float(
            node_format.select_child(node, bin_indices, words) == node_format.get_left_child(node)
        )

    def _compute_left_probability(self, node_index: int) -> Array:
        left_fraction = self.traversal.left_fractions[node_index]
        path_probability = self.traversal.path_probabilities[node_index]
        return tree_shap.compute_left_probability(
            self.points, left_fraction, path_probability, self.left_shifts[node_index]
        )

    def _pop_expectation(self, node_index: int) -> Array:
        return self.expectations.pop(node_index, self.trees.values[:, node_index, None, None])
