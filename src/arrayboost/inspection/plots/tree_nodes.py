"""The content of a tree diagram: the text and color of each node's box, without any geometry."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb

from arrayboost.arrays import HostArray
from arrayboost.backends.common.node_format import get_left_child
from arrayboost.inspection.columns import get_column_names
from arrayboost.inspection.plots.common import BLUE, PALETTE, RED, get_output_names
from arrayboost.inspection.plots.fonts import sanitize_label
from arrayboost.inspection.splits import SplitCondition, get_split_condition
from arrayboost.inspection.summary import get_class_labels
from arrayboost.inspection.text import (
    format_list,
    format_percent,
    get_display_width,
    quote_list_item,
)
from arrayboost.inspection.values import format_float
from arrayboost.model.ensemble import TreeEnsemble
from arrayboost.model.links import WeightedMedianLink
from arrayboost.model.model import Model

_MAX_NODES = 511
_LINE_WIDTH, _LABEL_WIDTH, _MAX_VALUE_LINES = 24, 20, 4
_SPLIT_COLOR = "#f4f4f4"


@dataclass
class NodeBox:
    node: int
    depth: int
    """Relative to the diagram's root."""
    cover: float | None
    """The node's fraction of the training weight, if the model stores it."""
    lines: list[str] = field(default_factory=list)
    footnote: str = ""
    color: Any = _SPLIT_COLOR
    is_collapsed: bool = False
    """Whether the box stands for a subtree below `max_depth`."""
    children: list["NodeBox"] = field(default_factory=list)
    edge_label: str = ""
    receives_missing: bool = False


class TreeFormatter:
    """Creates the title, caption and node boxes for the tree at `index`."""

    def __init__(self, model: Model, index: int) -> None:
        ensemble: TreeEnsemble = model.ensemble.without_initial_trees
        self.tree, self.column_names = ensemble.get_tree(index), get_column_names(model)
        self.nodes, self.values = self.tree.trees.nodes, self.tree.trees.values
        self.has_covers = bool(self.tree.covers.any())
        self.has_classes = bool(get_class_labels(model))
        self.is_additive = model.is_boosted and not isinstance(model.link, WeightedMedianLink)
        """Whether leaves hold increments of the raw score, and not predictions."""
        self.is_single_output = model.n_raw_outputs == 1 and not self.has_classes
        n_trees, n_values = ensemble.n_trees, len(self.values)
        iteration, index_in_iteration = divmod(index, n_trees // model.n_iterations)
        first_output = index_in_iteration * n_values
        self.output_names = get_output_names(model)[first_output : first_output + n_values]
        self.title = f"Tree {index:,} of {n_trees:,}" if n_trees > 1 else "The tree"
        self.title += f", from iteration {iteration + 1:,}" if n_trees > model.n_iterations else ""
        leaf_values = self.values[:, self.nodes == 0]
        self.min_values, self.max_values = leaf_values.min(axis=1), leaf_values.max(axis=1)

    def make_caption(self, boxes: list[NodeBox]) -> str:
        sentences = [f"Leaves show {self._describe_leaf_values()}."]
        if self.tree.terms is not None:
            sentences.append("Their slopes are not shown.")
        if self.has_covers:
            sentences.append("Gray: fraction of the training weight.")
            if any(box.is_collapsed for box in boxes):
                sentences.append("Dashed: mean of a collapsed subtree.")
        return " ".join(sentences)

    def make_boxes(self, root: int, max_depth: int | None) -> list[NodeBox]:
        """Return the boxes in breadth-first order."""
        boxes = [self._make_box(root, 0)]
        for box in boxes:
            if self.nodes[box.node] == 0:
                self._show_values(box, self.values[:, box.node])
            elif box.depth == max_depth:
                self._collapse_subtree(box)
            else:
                self._show_condition(box, get_split_condition(self.tree, box.node))
                boxes.extend(box.children)
            if len(boxes) > _MAX_NODES:
                raise ValueError(
                    f"The diagram would have more than {_MAX_NODES} nodes. Lower max_depth, and "
                    "set root to show a deeper subtree."
                )
        return boxes

    def _describe_leaf_values(self) -> str:
        if not self.is_additive:
            return "class probabilities" if self.has_classes else "predictions"
        if len(self.output_names) > 1:
            return "increments of the raw scores"
        if self.is_single_output:
            return "increments of the raw score"
        output_name = sanitize_label(self.output_names[0], _LABEL_WIDTH)
        return f"increments of the raw score of {output_name}"

    def _make_box(self, node: int, depth: int) -> NodeBox:
        cover = float(self.tree.covers[node]) if self.has_covers else None
        return NodeBox(node, depth, cover, footnote="" if cover is None else format_percent(cover))

    def _show_condition(self, box: NodeBox, condition: SplitCondition) -> None:
        column_name = sanitize_label(self.column_names[condition.column], _LINE_WIDTH)
        items = (sanitize_label(quote_list_item(c), _LABEL_WIDTH) for c in condition.categories)
        categories = format_list(items, len(condition.categories), _LABEL_WIDTH)
        box.lines = _wrap_phrases([column_name, condition.predicate, categories])
        for label, node in (("yes", condition.true_child), ("no", condition.false_child)):
            child = self._make_box(node, box.depth + 1)
            child.edge_label, child.receives_missing = label, node == condition.missing_child
            box.children.append(child)

    def _collapse_subtree(self, box: NodeBox) -> None:
        leaves, box.is_collapsed = self._find_leaves(box.node), True
        summary = f"node {box.node}, {len(leaves):,} leaves"
        if (weights := self.tree.covers[leaves]).any():
            self._show_values(box, self.values[:, leaves] @ (weights / weights.sum()))
            box.footnote += f" · {summary}"
        else:
            box.lines = [summary]

    def _find_leaves(self, root: int) -> HostArray:
        level, leaves = np.array([root]), []
        while len(level):
            is_leaf = self.nodes[level] == 0
            leaves.append(level[is_leaf])
            left_children = get_left_child(self.nodes[level[~is_leaf]])
            level = np.hstack([left_children, left_children + 1])
        return np.hstack(leaves)

    def _show_values(self, box: NodeBox, values: HostArray) -> None:
        if len(values) == 1 and (self.is_additive or not self.has_classes):
            box.lines, box.color = [self._format_output(values, 0)], self._get_color(values[0])
            return
        outputs = np.arange(len(values))
        if self.has_classes:
            outputs = np.argsort(-np.abs(values), kind="stable")[: np.count_nonzero(values) or 1]
            intensity = values.max() / (self.max_values.max() or 1)
            box.color = _lighten_color(PALETTE[values.argmax() % len(PALETTE)], intensity)
        n_shown = len(outputs) if len(outputs) <= _MAX_VALUE_LINES else _MAX_VALUE_LINES - 1
        for output in outputs[:n_shown]:
            name = sanitize_label(self.output_names[output], _LABEL_WIDTH)
            box.lines.append(f"{name}: {self._format_output(values, output)}")
        if n_shown < len(outputs):
            box.lines.append(f"and {len(outputs) - n_shown:,} more")

    def _format_output(self, values: HostArray, output: int) -> str:
        value = float(values[output])
        if self.is_additive:
            return "+" * (value > 0) + format_float(value, math.inf, 3)
        if self.has_classes:
            return format_percent(value)
        value_range = self.max_values[output] - self.min_values[output]
        return format_float(value, 0.005 * value_range or 1e-12 * abs(value))

    def _get_color(self, value: float) -> Any:
        """Map a scalar leaf value to a diverging color scale."""
        low, high = self.min_values[0], self.max_values[0]
        center = 0 if self.is_additive else low / 2 + high / 2
        radius = max(high - center, center - low)
        return _lighten_color(RED if value > center else BLUE, abs(value - center) / (radius or 1))


def _lighten_color(color: str, intensity: float) -> tuple[float, ...]:
    """Blend with white, so that dark text is legible even at `intensity` 1."""
    return tuple(1 - (1 - np.array(to_rgb(color))) * (0.06 + 0.44 * np.clip(intensity, 0, 1)))


def _wrap_phrases(phrases: list[str]) -> list[str]:
    lines = [phrases[0]]
    for phrase in filter(None, phrases[1:]):
        if get_display_width(joined := f"{lines[-1]} {phrase}") <= _LINE_WIDTH:
            lines[-1] = joined
        else:
            lines.append(phrase)
    return lines
