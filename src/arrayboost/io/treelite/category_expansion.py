"""Expansion of categorical tests into numerical ones, for categories that a consumer cannot list.

Treelite lists only non-negative integers, and shap only those up to 52. The other members of a set
become intervals, and the test becomes a binary search among them. Each interval leads to a copy of
a child's subtree, in which tests on the same input keep only the intervals that can be reached.

The copies share their original's cover, and no child is ever removed. So a row reaches each
original leaf with the same probability when an input is left out, and SHAP values do not change.
"""

from bisect import bisect_left, bisect_right
from math import inf, nextafter
from typing import Any, NamedTuple

import numpy as np

from arrayboost.io.treelite.export_nodes import CategorySet, NodeTable


class _Interval(NamedTuple):
    """The values above the previous interval's `upper`, up to this one's."""

    upper: float
    goes_left: bool
    goes_right: bool
    codes: CategorySet | None = None
    """If values go both ways, those that go left."""


class _PendingNode(NamedTuple):
    source: int
    """The index of the original node."""
    bounds: dict[int, tuple[float, float]]
    """By input: the exclusive lower and inclusive upper bound of the values that arrive."""
    fraction: float
    """This copy's fraction of the original's cover."""
    intervals: list[_Interval] | None = None
    """Inside a binary search, the intervals that remain."""
    child_fractions: tuple[float, float] = (0, 0)
    """Inside a binary search, the `fraction` of each copy of the left and the right child."""


def expand_categories(tree: NodeTable, max_code: int, max_nodes: int) -> NodeTable | None:
    """Return a tree that lists only integers from 0 to `max_code`, or None beyond `max_nodes`.

    `max_nodes` bounds the number of nodes that are added.
    """
    intervals = {
        index: _list_intervals(category_set, max_code)
        for index, category_set in enumerate(tree.category_sets.tolist())
        if category_set is not None and not _has_only_codes(category_set, max_code)
    }
    if not intervals:
        return tree
    expander, rows = _Expander(tree, intervals), []
    for node in expander.queue:
        rows.append(expander.expand_node(node))
        if len(expander.queue) > len(tree.left) + max_nodes:
            return None
    sources, left, thresholds, category_sets, default_left, gains, covers = zip(*rows, strict=True)
    indices, left_children = np.array(sources), np.array(left)
    return NodeTable(
        left_children,
        np.where(left_children < 0, -1, left_children + 1),
        tree.input_indices[indices],
        np.array(thresholds),
        np.array(default_left),
        np.fromiter(category_sets, object, len(rows)),
        tree.values[indices],
        np.array(gains),
        np.array(covers),
    )


def _has_only_codes(category_set: CategorySet, max_code: int) -> bool:
    members, has_integer_categories, needs_range_check = category_set
    return has_integer_categories and not needs_range_check and members[-1] <= max_code


def _list_intervals(category_set: CategorySet, max_code: int) -> list[_Interval]:
    """Return intervals of which no two adjacent ones go the same way."""
    members, are_integers, needs_range_check = category_set
    is_code = are_integers & (members >= 0) & (members <= max_code)
    intervals: list[_Interval] = []
    for member in members[~is_code].tolist():
        lower = member - 0.5 if are_integers else nextafter(member, -inf)
        upper = member + 0.5 if are_integers else member
        if intervals and intervals[-1].upper == lower:
            intervals.pop()
        elif member > -inf:
            intervals.append(_Interval(lower, False, True))
        intervals.append(_Interval(upper, True, False))
    intervals.append(_Interval(inf, False, True))
    if is_code.any():
        index = bisect_left(intervals, 0.0, key=_get_upper)
        gap, codes = intervals[index], CategorySet(members[is_code], True)
        parts = [_Interval(gap.upper, True, True, codes)]
        if needs_range_check and gap.upper > max_code + 0.5:
            parts = [parts[0]._replace(upper=max_code + 0.5), gap]
        if needs_range_check and (index == 0 or intervals[index - 1].upper < -0.5):
            parts.insert(0, gap._replace(upper=-0.5))
        intervals[index : index + 1] = parts
    return intervals


def _get_upper(interval: _Interval) -> float:
    return interval.upper


def _select_reachable(intervals: list[_Interval], lower: float, upper: float) -> list[_Interval]:
    """Return the intervals that overlap (lower, upper], with at least one for each side."""
    start = bisect_right(intervals, lower, key=_get_upper) if lower > -inf else 0
    stop = bisect_left(intervals, upper, key=_get_upper) + 1 if upper < inf else len(intervals)
    reachable = intervals[min(start, stop - 1) : stop]
    if len(reachable) > 1 or (only := reachable[0]).codes is not None:
        return reachable
    opposite = _Interval(lower, only.goes_right, only.goes_left)
    return [opposite, only] if upper == inf else [only._replace(upper=upper), opposite]


class _Expander:
    """Copies a tree in breadth-first order. A node's new index is its position in `queue`."""

    def __init__(self, tree: NodeTable, intervals: dict[int, list[_Interval]]) -> None:
        self.tree = NodeTable(*(array.tolist() for array in tree))
        self.intervals, self.queue = intervals, [_PendingNode(0, {}, 1.0)]

    def expand_node(self, node: _PendingNode) -> tuple[Any, ...]:
        """Enqueue the node's children.

        Return its source, left child, threshold, category set, `default_left`, gain and cover.
        """
        tree, left_child = self.tree, len(self.queue)
        if node.intervals is not None and len(node.intervals) == 1 and not node.intervals[0].codes:
            side = int(node.intervals[0].goes_right)
            node = self._copy_children(node, node.child_fractions)[side]
        source, fraction, default_left = node.source, node.fraction, tree.default_left[node.source]
        gain = tree.gains[source] * fraction if node.intervals is None else 0.0
        if source not in self.intervals:
            is_leaf = tree.left[source] < 0
            self.queue += () if is_leaf else self._copy_children(node, (fraction, fraction))
            test = tree.thresholds[source], tree.category_sets[source], default_left
            return (
                source,
                -1 if is_leaf else left_child,
                *test,
                gain,
                tree.covers[source] * fraction,
            )

        input_index = tree.input_indices[source]
        lower, upper = node.bounds.get(input_index, (-inf, inf))
        intervals = node.intervals or _select_reachable(self.intervals[source], lower, upper)
        n_left = sum(interval.goes_left for interval in intervals)
        n_right = sum(interval.goes_right for interval in intervals)
        if node.intervals is None:
            node = node._replace(child_fractions=(fraction / n_left, fraction / n_right))
        cover = n_left * node.child_fractions[0] * tree.covers[tree.left[source]]
        cover += n_right * node.child_fractions[1] * tree.covers[tree.right[source]]
        if len(intervals) == 1:
            self.queue += self._copy_children(node, node.child_fractions)
            return source, left_child, 0.0, intervals[0].codes, default_left, gain, cover
        middle = len(intervals) // 2
        threshold = intervals[middle - 1].upper
        halves = (intervals[:middle], (lower, threshold)), (intervals[middle:], (threshold, upper))
        for half, bounds in halves:
            self.queue.append(
                node._replace(intervals=half, bounds=node.bounds | {input_index: bounds})
            )
        # NaN goes to the last interval that leads to the original's default child.
        has_default_child = any(
            interval.goes_left if default_left else interval.goes_right
            for interval in intervals[middle:]
        )
        return source, left_child, threshold, None, not has_default_child, gain, cover

    def _copy_children(
        self, node: _PendingNode, fractions: tuple[float, float]
    ) -> tuple[_PendingNode, _PendingNode]:
        return (
            _PendingNode(self.tree.left[node.source], node.bounds, fractions[0]),
            _PendingNode(self.tree.right[node.source], node.bounds, fractions[1]),
        )
