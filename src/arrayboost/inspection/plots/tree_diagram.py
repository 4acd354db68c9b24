"""The layout and drawing of a tree diagram, from left to right so that long labels add no height.

Data coordinates are points at the diagram's natural size, and text scales with the axes.
"""

from itertools import accumulate
from numbers import Integral
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyBboxPatch
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from arrayboost.inspection.plots.common import GRAY, check_count, get_axes, get_fitted_model
from arrayboost.inspection.plots.fonts import get_text_properties
from arrayboost.inspection.plots.tree_nodes import NodeBox, TreeFormatter

_TITLE_FONT_SIZE, _FONT_SIZE, _SMALL_FONT_SIZE = 11.0, 9.5, 8.0
_LINE_HEIGHT, _PADDING, _ROW_SPACING, _HEADER_HEIGHT, _MARGIN = 12.0, 5.0, 7.0, 38.0, 4.0
_PARENT_EDGE_LENGTH, _CHILD_EDGE_LENGTH = 9.0, 54.0
"""An edge's horizontal segments, before and after it forks."""
_TEXT_COLOR, _FOOTNOTE_COLOR = "#1a1a1a", "#555555"
_BOX_STYLE = "round,pad=0,rounding_size=3"
_POINTS_PER_INCH, _MAX_FIGURE_INCHES = 72, 100


class BoxBounds(NamedTuple):
    left: float
    center_y: float
    width: float
    height: float


class ScaledText(Text):
    """Text whose font size is in data units, so that it fits its box in axes of any size."""

    size_in_data_units: float

    def draw(self, renderer: Any) -> None:
        x0, x1 = self.get_transform().transform([(0, 0), (1, 0)])[:, 0]
        size = max(1.0, self.size_in_data_units * (x1 - x0) * _POINTS_PER_INCH / self.figure.dpi)
        if size != self.get_fontsize():
            self.set_fontsize(size)
        super().draw(renderer)


def tree(
    model: Any, index: int = 0, *, max_depth: int | None = 3, root: int = 0, ax: Axes | None = None
) -> Axes:
    """Draw one tree, with its splits in terms of the input columns and categories.

    "or missing" marks the branch that missing values and unseen categories take. A dashed box
    stands for a subtree below ``max_depth``; pass its node index as ``root`` to draw it.

    Parameters
    ----------
    model : estimator
        A fitted arrayboost estimator that has trees.
    index : int, default=0
        The index of the tree. If an iteration has one tree per class, those trees are consecutive.
    max_depth : int or None, default=3
        The maximum number of splits to show below ``root``. None shows them all. A diagram is
        limited to 511 nodes.
    root : int, default=0
        The index of the node to start from.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a figure that fits the diagram.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the diagram.
    """
    fitted_model = get_fitted_model(model)
    if fitted_model.bin_mapper is None:
        raise ValueError(
            f"This model boosts {fitted_model.external_estimator_name}, not arrayboost's trees."
        )
    if max_depth is not None:
        check_count("max_depth", max_depth, 0)
    index = _check_index("index", index, fitted_model.ensemble.without_initial_trees.n_trees)
    formatter = TreeFormatter(fitted_model, index)
    boxes = formatter.make_boxes(_check_index("root", root, len(formatter.nodes)), max_depth)
    bounds, caption = _compute_layout(boxes), formatter.make_caption(boxes)
    title = formatter.title + (f", below node {root}" if root else "")
    width = max(
        *(box.left + box.width for box in bounds.values()),
        _measure_text(caption, _SMALL_FONT_SIZE),
        _measure_text(title, _TITLE_FONT_SIZE),
    )
    ax = _prepare_axes(ax, width, max(box.center_y + box.height / 2 for box in bounds.values()))
    _draw_text(ax, 0, _TITLE_FONT_SIZE / 2 + 2, title, _TITLE_FONT_SIZE)
    _draw_text(ax, 0, _TITLE_FONT_SIZE + _LINE_HEIGHT, caption, _SMALL_FONT_SIZE, alpha=0.75)
    for box in boxes:
        _draw_box(ax, box, bounds[box.node])
        for child in box.children:
            _draw_edge(ax, child, bounds[box.node], bounds[child.node])
    return ax


def _check_index(name: str, index: Any, length: int) -> int:
    if not isinstance(index, Integral) or not -length <= int(index) < length:
        raise ValueError(f"{name} must be an integer from 0 to {length - 1}; got {index!r}.")
    return int(index) % length


def _compute_layout(boxes: list[NodeBox]) -> dict[int, BoxBounds]:
    """Give each subtree a separate horizontal band, and center a parent between its children."""
    sizes = {box.node: _measure_box(box) for box in boxes}
    level_widths = [0.0] * (boxes[-1].depth + 1)
    for box in boxes:
        # A leaf is alone in its band, so it may extend into the next level.
        if box.children:
            level_widths[box.depth] = max(level_widths[box.depth], sizes[box.node][0])
    edge_length = _PARENT_EDGE_LENGTH + _CHILD_EDGE_LENGTH
    level_lefts = [0.0, *accumulate(width + edge_length for width in level_widths)]
    bounds: dict[int, BoxBounds] = {}

    def position_subtree(box: NodeBox, top: float) -> float:
        """Return the top of the next band."""
        width, height = sizes[box.node]
        if box.children:
            upper, lower = box.children
            bottom = position_subtree(lower, position_subtree(upper, top))
            center_y = (bounds[upper.node].center_y + bounds[lower.node].center_y) / 2
            width = level_widths[box.depth]
        else:
            band_height = max(height, 2 * _LINE_HEIGHT)
            center_y, bottom = top + band_height / 2, top + band_height + _ROW_SPACING
        bounds[box.node] = BoxBounds(level_lefts[box.depth], center_y, width, height)
        return bottom

    position_subtree(boxes[0], _HEADER_HEIGHT)
    return bounds


def _get_styled_lines(box: NodeBox) -> list[tuple[str, float, str]]:
    """Return the text, font size and color of each line."""
    lines = [(line, _FONT_SIZE, _TEXT_COLOR) for line in box.lines]
    return [*lines, (box.footnote, _SMALL_FONT_SIZE, _FOOTNOTE_COLOR)] if box.footnote else lines


def _measure_box(box: NodeBox) -> tuple[float, float]:
    lines = _get_styled_lines(box)
    width = max(_measure_text(text, font_size) for text, font_size, _ in lines)
    return width + 2 * _PADDING, len(lines) * _LINE_HEIGHT + _PADDING


def _measure_text(text: str, font_size: float) -> float:
    font = FontProperties(family=get_text_properties(text)["fontfamily"], size=font_size)
    # Hinting can make rendered text slightly wider than its outlines.
    return 1.05 * text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]


def _prepare_axes(user_ax: Axes | None, width: float, height: float) -> Axes:
    width, height = width + 2 * _MARGIN, height + 2 * _MARGIN
    units_per_inch = max(_POINTS_PER_INCH, max(width, height) / _MAX_FIGURE_INCHES)
    ax = get_axes(user_ax, width / units_per_inch + 0.1, height / units_per_inch + 0.1)
    if user_ax is not None:
        # A small tree in large axes keeps its natural size.
        points_per_pixel = _POINTS_PER_INCH / ax.figure.dpi
        width = max(width, ax.bbox.width * points_per_pixel)
        height = max(height, ax.bbox.height * points_per_pixel)
    ax.set(xlim=(-_MARGIN, width - _MARGIN), ylim=(height - _MARGIN, -_MARGIN), aspect="equal")
    ax.set_axis_off()
    return ax


def _draw_text(ax: Axes, x: float, y: float, text: str, font_size: float, **style: Any) -> None:
    """`y` is the vertical center of the capital letters."""
    style |= get_text_properties(text)
    artist = ScaledText(x, y + 0.36 * font_size, text, fontsize=font_size, **style)
    artist.size_in_data_units = font_size
    artist.set_in_layout(False)
    ax.add_artist(artist)


def _draw_box(ax: Axes, box: NodeBox, bounds: BoxBounds) -> None:
    top = bounds.center_y - bounds.height / 2
    patch = FancyBboxPatch((bounds.left, top), bounds.width, bounds.height, _BOX_STYLE, zorder=2.5)
    patch.set(fc=box.color, ec=GRAY, linewidth=0.8, linestyle="--" if box.is_collapsed else "-")
    ax.add_patch(patch)
    for index, (text, font_size, color) in enumerate(_get_styled_lines(box)):
        y = top + _PADDING / 2 + (index + 0.5) * _LINE_HEIGHT
        _draw_text(ax, bounds.left + _PADDING, y, text, font_size, color=color)


def _draw_edge(ax: Axes, child: NodeBox, start: BoxBounds, end: BoxBounds) -> None:
    fork_x, label_x = end.left - _CHILD_EDGE_LENGTH, end.left - 4
    xs = [start.left + start.width, fork_x, fork_x, end.left]
    ys = [start.center_y, start.center_y, end.center_y, end.center_y]
    ax.plot(xs, ys, color=GRAY, linewidth=0.7 + 3 * (child.cover or 0), solid_capstyle="butt")
    _draw_text(ax, label_x, end.center_y - 7.5, child.edge_label, _SMALL_FONT_SIZE, ha="right")
    if child.receives_missing:
        y = end.center_y + 7
        _draw_text(ax, label_x, y, "or missing", _SMALL_FONT_SIZE, ha="right", alpha=0.75)
