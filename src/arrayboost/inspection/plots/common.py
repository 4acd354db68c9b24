"""What all plots use: argument checks, colors, output names and axes."""

from numbers import Integral
from typing import Any

from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from sklearn.utils.validation import check_is_fitted

from arrayboost.inspection.plots.fonts import get_text_properties
from arrayboost.inspection.summary import get_class_labels
from arrayboost.model.links import NormalLink, SortedQuantilesLink
from arrayboost.model.model import Model

BLUE, RED, GRAY = "#2b7bba", "#d6453d", "#9a9a9a"
VALUE_COLORMAP = LinearSegmentedColormap.from_list("low to high", [BLUE, "#a583bd", RED])
PALETTE = "#009e73", "#e69f00", "#56b4e9", "#cc79a7", "#8c613c", "#c5c12b", "#d55e00", "#6f63bb"


def get_fitted_model(estimator: Any) -> Model:
    # The estimators are in a higher layer, so they are recognized by their public methods.
    if not (hasattr(estimator, "describe") and hasattr(estimator, "shap_values")):
        raise TypeError(
            f"model must be an arrayboost estimator, not a {type(estimator).__name__}. For a "
            "pipeline, pass its last step; for a parameter search, its best_estimator_."
        )
    check_is_fitted(estimator)
    model: Model = estimator.model_
    return model


def check_count(name: str, value: Any, minimum: int = 1) -> None:
    if not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer, at least {minimum}; got {value!r}.")


def get_output_names(model: Model) -> list[str]:
    """Name each raw output. The single output of a binary classifier is the second class's."""
    if isinstance(model.link, NormalLink):
        return ["mean", "log std"]
    if isinstance(model.link, SortedQuantilesLink):
        return [f"quantile {quantile:g}" for quantile in model.link.quantiles]
    names = list(map(format_class_label, get_class_labels(model)[-model.n_raw_outputs :]))
    return names or [f"output {index}" for index in range(model.n_raw_outputs)]


def format_class_label(label: Any) -> str:
    return label if isinstance(label, str) else f"class {label}"


def get_axes(ax: Axes | None, width: float, height: float) -> Axes:
    """Return `ax` or, if it is None, the axes of a new figure of this size in inches."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def set_row_labels(ax: Axes, labels: list[str]) -> None:
    """Label the y coordinates 0, 1, 2 and so on, from the top."""
    ax.set_yticks(range(len(labels)), labels, **get_text_properties(*labels))
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines[["top", "right", "left"]].set_visible(False)
