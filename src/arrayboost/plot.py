"""Plots of fitted models. Each function draws on ``ax`` or a new figure, and returns the Axes."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        "arrayboost.plot needs matplotlib. Install it, or arrayboost's 'plot' extra."
    ) from error

from arrayboost.inspection.plots.beeswarm import shap_summary
from arrayboost.inspection.plots.charts import importances, learning_curves
from arrayboost.inspection.plots.tree_diagram import tree

__all__ = ["importances", "learning_curves", "shap_summary", "tree"]
