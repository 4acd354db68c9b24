"""The SHAP summary is a beeswarm plot: one swarm per column, with one point per row of X."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from scipy import sparse

from arrayboost.arrays import HostArray, convert_to_array, to_host
from arrayboost.data.frames.adapters import convert_to_narwhals
from arrayboost.data.named_columns import drop_named_columns
from arrayboost.data.validation import check_matrix, is_device_array, take_rows
from arrayboost.inspection.columns import get_column_names
from arrayboost.inspection.plots.common import (
    BLUE,
    GRAY,
    RED,
    check_count,
    format_class_label,
    get_axes,
    get_fitted_model,
    get_output_names,
    set_row_labels,
)
from arrayboost.inspection.plots.fonts import get_text_properties, sanitize_label
from arrayboost.inspection.plots.point_colors import (
    MISSING_COLOR,
    OTHER_CATEGORIES_COLOR,
    PointColors,
    compute_point_colors,
)
from arrayboost.inspection.summary import get_class_labels
from arrayboost.model.model import Model

_N_JITTER_BINS, _MAX_JITTER, _MAX_POINT_SPACING = 100, 0.38, 0.07


def shap_summary(
    model: Any,
    X: Any,
    *,
    output: Any = None,
    max_columns: int = 12,
    max_rows: int = 1000,
    ax: Axes | None = None,
) -> Axes:
    """Plot each column's SHAP values as a swarm of points, colored by the column's value.

    Columns are sorted by their mean absolute SHAP value. Numbers and dates are colored by rank.
    The four categories with the largest effect have distinct colors. Missing values and unseen
    categories are drawn as crosses.

    Parameters
    ----------
    model : estimator
        A fitted arrayboost estimator that supports ``shap_values``.
    X : array-like or data frame of shape (n_samples, n_features)
        The rows to explain.
    output : label or int, default=None
        The class label or output index to explain. None selects the second class of a binary
        classifier, and otherwise the most important pairs of column and output.
    max_columns : int, default=12
        The maximum number of swarms.
    max_rows : int, default=1000
        The maximum number of rows. A larger X is sampled with a fixed seed.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.
    """
    fitted_model = get_fitted_model(model)
    check_count("max_columns", max_columns)
    check_count("max_rows", max_rows)
    X = drop_named_columns(X, fitted_model.inputs.named_columns)
    output_indices, X = _select_outputs(fitted_model, output), _sample_rows(X, max_rows)
    # An offset changes only the expected value, in the last column, which is not drawn.
    values = to_host(model.shap_values(X, **{"offset": 0} if fitted_model.requires_offset else {}))
    values = values.reshape(len(values), -1, values.shape[-1])[:, output_indices, :-1]
    if _is_negative_class(fitted_model, output):
        values = -values
    order = np.argsort(-np.abs(values).mean(axis=0), axis=None, kind="stable")[:max_columns]
    pairs = [divmod(int(flat_index), values.shape[2]) for flat_index in order]
    swarms = [values[:, output_index, column] for output_index, column in pairs]
    bin_mapper = fitted_model.ensemble.bin_mapper
    matrix = check_matrix(X, by_column=not bin_mapper.is_passthrough)
    swarm_colors = [
        compute_point_colors(bin_mapper, matrix, column, swarm)
        for (_, column), swarm in zip(pairs, swarms, strict=True)
    ]
    row_labels = _make_row_labels(fitted_model, pairs, len(output_indices) > 1)
    axis_label = _make_axis_label(fitted_model, output_indices, output)

    ax = get_axes(ax, *_compute_figure_size(row_labels, swarm_colors))
    ax.axvline(0, color=GRAY, linewidth=0.8, zorder=0)
    value_range = np.ptp(swarms) or 1.0
    for row, (swarm, colors) in enumerate(zip(swarms, swarm_colors, strict=True)):
        _draw_swarm(ax, row, swarm, row + _compute_jitter(swarm / value_range), colors)
    set_row_labels(ax, row_labels)
    ax.set_xlabel(axis_label, **get_text_properties(axis_label))
    _draw_shared_legend(ax, swarm_colors)
    return ax


def _select_outputs(model: Model, output: Any) -> list[int]:
    n_outputs, classes = model.n_raw_outputs, get_class_labels(model)
    if output is None:
        # With two classes, the SHAP values of the first are those of the second, negated.
        return [n_outputs - 1] if len(classes) == 2 else list(range(n_outputs))
    choices = classes or list(range(n_outputs))
    if output not in choices:
        raise ValueError(f"output must be one of {choices[:20]}; got {output!r}.")
    return [min(choices.index(output), n_outputs - 1)]


def _is_negative_class(model: Model, output: Any) -> bool:
    """Whether `output` is the first of two classes that share one raw output."""
    classes = get_class_labels(model)
    return len(classes) > model.n_raw_outputs and classes[0] == output


def _sample_rows(X: Any, max_rows: int) -> Any:
    frame = convert_to_narwhals(X)
    X = X if frame is not None else convert_to_array(X)
    shape = X.shape if hasattr(X, "shape") else (len(X),)
    if not shape or shape[0] <= max_rows:
        return X
    rows = np.sort(np.random.default_rng(0).choice(shape[0], max_rows, replace=False))
    if frame is not None:
        return frame[rows].to_native()
    if is_device_array(X):
        return take_rows(X, rows)
    if sparse.issparse(X):
        return X.tocsr()[rows]
    return X[rows] if isinstance(X, np.ndarray) else [X[row] for row in rows]


def _compute_jitter(positions: HostArray) -> HostArray:
    """Return y offsets that stack overlapping points alternately above and below their row."""
    bins = np.round(positions * _N_JITTER_BINS)
    order = np.lexsort([np.random.default_rng(0).random(len(bins)), bins])
    ranks_in_bin = np.empty(len(bins), int)
    ranks_in_bin[order] = np.arange(len(bins)) - np.searchsorted(bins[order], bins[order])
    heights = (ranks_in_bin + 1) // 2
    spacing = min(_MAX_POINT_SPACING, _MAX_JITTER / max(heights.max(), 1))
    return heights * (-1.0) ** ranks_in_bin * spacing


def _draw_swarm(ax: Axes, row: int, x: HostArray, y: HostArray, colors: PointColors) -> None:
    # One shuffled collection, so that no color is systematically drawn over another.
    order = np.random.default_rng(0).permutation(len(x))
    is_missing = colors.is_missing[order]
    rgba = np.where(is_missing[:, None], to_rgba_array(MISSING_COLOR), colors.colors[order])
    points = ax.scatter(x[order], y[order], s=9, c=rgba, linewidths=(0.6 * is_missing).tolist())
    circle, cross = (
        marker.get_path().transformed(marker.get_transform()) for marker in map(MarkerStyle, "ox")
    )
    points.set_paths([cross if missing else circle for missing in is_missing])
    if entries := colors.legend_entries:
        anchor = {"bbox_to_anchor": (1, row), "bbox_transform": ax.get_yaxis_transform()}
        _add_legend(ax, entries, loc="center left", ncols=(len(entries) + 1) // 2, **anchor)


def _draw_shared_legend(ax: Axes, swarm_colors: list[PointColors]) -> None:
    entries = []
    if any(not colors.legend_entries and not colors.is_missing.all() for colors in swarm_colors):
        entries += [("low value", BLUE), ("high value", RED)]
    if any(colors.has_other_categories for colors in swarm_colors):
        entries.append(("other categories", OTHER_CATEGORIES_COLOR))
    if any(colors.is_missing.any() for colors in swarm_colors):
        entries.append(("missing", MISSING_COLOR))
    if entries:
        _add_legend(ax, entries, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=len(entries))


def _add_legend(ax: Axes, entries: list[tuple[str, str]], **layout: Any) -> None:
    handles = [
        Line2D([], [], color=color, ls="", marker="x" if color == MISSING_COLOR else "o", ms=4.5)
        for _, color in entries
    ]
    layout |= {"handlelength": 1, "handletextpad": 0.2, "columnspacing": 0.8, "labelspacing": 0.2}
    # Labels are set afterwards, since `Legend` may drop one that starts with an underscore.
    legend = Legend(ax, handles, [" "] * len(entries), fontsize=8, frameon=False, **layout)
    for text, (label, _) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, **get_text_properties(label))
    ax.add_artist(legend).set_clip_on(False)


def _make_row_labels(model: Model, pairs: list[tuple[int, int]], shows_outputs: bool) -> list[str]:
    """`pairs` holds the output index and column index of each swarm."""
    columns, outputs = get_column_names(model), get_output_names(model)
    if not shows_outputs:
        return [sanitize_label(columns[column]) for _, column in pairs]
    return [
        f"{sanitize_label(columns[column], 22)} → {sanitize_label(outputs[output], 14)}"
        for output, column in pairs
    ]


def _make_axis_label(model: Model, output_indices: list[int], output: Any) -> str:
    has_classes = bool(get_class_labels(model))
    quantity = "probability" if has_classes else "prediction"
    label = f"SHAP value: effect on the {'raw score' if model.is_boosted else quantity}"
    if len(output_indices) > 1 or (model.n_raw_outputs == 1 and not has_classes):
        return label
    if has_classes and output is not None:
        return f"{label} of {sanitize_label(format_class_label(output), 20)}"
    return f"{label} of {sanitize_label(get_output_names(model)[output_indices[0]], 20)}"


def _compute_figure_size(labels: list[str], swarm_colors: list[PointColors]) -> tuple[float, float]:
    """Return inches such that the swarms' width does not depend on the labels and legends."""
    lengths = (len(name) for colors in swarm_colors for name, _ in colors.legend_entries)
    width = 6 + 0.08 * max(map(len, labels)) + 0.14 * max(lengths, default=0)
    return width, 1.2 + 0.42 * len(labels)
