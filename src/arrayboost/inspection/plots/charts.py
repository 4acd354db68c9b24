"""The line chart of learning curves and the bar chart of feature importances."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from arrayboost.arrays import HostArray
from arrayboost.inspection.columns import compute_importances, get_column_names
from arrayboost.inspection.plots.common import (
    BLUE,
    GRAY,
    PALETTE,
    RED,
    check_count,
    get_axes,
    get_fitted_model,
    set_row_labels,
)
from arrayboost.inspection.plots.fonts import get_text_properties, sanitize_label
from arrayboost.inspection.summary import get_learning_curves, get_loss_label
from arrayboost.inspection.text import format_count, format_percent
from arrayboost.model.fit_result import FitResult

_TRAINING_COLORS = {"train": BLUE, "out of bag": PALETTE[0]}
_MAX_ITERATIONS_WITH_MARKERS = 30


def learning_curves(model: Any, *, metric: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot the training, validation and out-of-bag losses after each boosting iteration.

    The curves include the iterations that early stopping removed. A vertical line then marks the
    best iteration, and a horizontal line marks ``cv_score_`` if there is one. The first ``scoring``
    metric has a second y axis, and a curve for each evaluation set.

    Parameters
    ----------
    model : estimator
        A fitted gradient boosting estimator, or an AdaBoost estimator fitted with validation data.
    metric : str, default=None
        A metric in ``evals_result_``, to plot alone for every evaluation set.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the losses.
    """
    fitted_model, estimator_name = get_fitted_model(model), type(model).__name__
    if not fitted_model.is_boosted:
        raise ValueError(f"A {estimator_name} has no learning curves; only boosting records them.")
    fit_result = model.fit_result_
    if not (curves := get_learning_curves(fit_result)):
        raise ValueError(
            f"This {estimator_name} recorded no learning curves. Pass X_val and y_val to fit, or "
            "set n_iter_no_change."
        )
    label, cv_scoring = get_loss_label(fitted_model, fit_result), fit_result.cv_scoring_name
    if metric is not None:
        curves = _get_metric_curves(fit_result, metric)
        label = label if metric == "loss" else metric
    ax, n_recorded = get_axes(ax, 6.4, 3.6), max(map(len, curves.values()))
    validation_ax, scoring_name = ax, fit_result.scoring_name
    validation_names = [name for name in curves if name not in _TRAINING_COLORS]
    if metric is None and scoring_name != "loss" and (validation_names or cv_scoring != "loss"):
        validation_ax = _add_metric_axes(ax, sanitize_label(f"validation {scoring_name}", 50))
    colors = dict(zip(validation_names[::-1], cycle([RED, *PALETTE[1:]]))) | _TRAINING_COLORS
    marker = "." if n_recorded <= _MAX_ITERATIONS_WITH_MARKERS else None
    for name, curve in curves.items():
        curve_ax = ax if name in _TRAINING_COLORS else validation_ax
        iterations = np.arange(len(curve)) + 1
        curve_ax.plot(iterations, curve, color=colors[name], marker=marker, label=name)
    if (best := fitted_model.n_iterations) < n_recorded:
        ax.axvline(best, color=GRAY, linestyle="--", linewidth=1, label=f"best iteration: {best:,}")
    if (cv_score := fit_result.cv_score) is not None and metric in (None, cv_scoring):
        cv_ax = ax if cv_scoring == "loss" else validation_ax
        cv_ax.axhline(cv_score, color=RED, linestyle=":", label=f"cross-validation: {cv_score:.4g}")
    ax.xaxis.set_major_locator(
        MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
    )
    ax.set_xlabel("iteration")
    loss_label = sanitize_label(label)
    ax.set_ylabel(loss_label, **get_text_properties(loss_label))
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", alpha=0.25)
    if validation_ax is ax:
        ax.legend(loc="upper right" if metric in (None, "loss") else "center right")
    else:
        lines = [*ax.get_lines(), *validation_ax.get_lines()]
        ax.legend(
            lines, [sanitize_label(str(line.get_label()), 50) for line in lines], loc="center right"
        )
    return ax


def _get_metric_curves(fit_result: FitResult, metric: str) -> dict[str, HostArray]:
    sets = fit_result.history.get_evals_result()
    curves = {name: np.array(scores[metric]) for name, scores in sets.items() if metric in scores}
    if not curves:
        recorded = [*dict.fromkeys(name for scores in sets.values() for name in scores)]
        raise ValueError(f"metric must be one that the fit recorded, {recorded}; got {metric!r}.")
    return curves


def _add_metric_axes(ax: Axes, label: str) -> Any:
    metric_ax = ax.twinx()
    metric_ax.set_ylabel(label, color=RED, **get_text_properties(label))
    metric_ax.spines["top"].set_visible(False)
    return metric_ax


def importances(model: Any, *, max_columns: int = 15, ax: Axes | None = None) -> Axes:
    """Plot ``feature_importances_`` as horizontal bars, largest first.

    Parameters
    ----------
    model : estimator
        A fitted arrayboost estimator.
    max_columns : int, default=15
        The maximum number of columns to show. One more bar shows the sum of the others.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.
    """
    fitted_model = get_fitted_model(model)
    check_count("max_columns", max_columns)
    if (fractions := compute_importances(fitted_model)) is None:
        raise ValueError(
            f"This model boosts {fitted_model.external_estimator_name}, which has no "
            "feature_importances_. Use sklearn.inspection.permutation_importance."
        )
    names, order = get_column_names(fitted_model), np.argsort(-fractions, kind="stable")
    shown, omitted = order[:max_columns], order[max_columns:]
    bars = [(sanitize_label(names[column]), fractions[column], BLUE) for column in shown]
    if len(omitted):
        bars.append((format_count(len(omitted), "other column"), fractions[omitted].sum(), GRAY))
    labels, lengths, colors = map(list, zip(*bars, strict=True))

    ax = get_axes(ax, 6.4, 0.8 + 0.27 * len(bars))
    container = ax.barh(range(len(bars)), lengths, height=0.7, color=colors)
    percentages = list(map(format_percent, lengths))
    ax.bar_label(container, percentages, padding=3, fontsize="small", usetex=False)
    set_row_labels(ax, labels)
    ax.set_xlim(0, 1.15 * (max(lengths) or 1))
    ax.set_xticks([])
    ax.spines["bottom"].set_visible(False)
    ax.set_xlabel("fraction of the total split gain")
    return ax
