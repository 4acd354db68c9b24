"""What a model's raw outputs stand for."""

from typing import Any

from arrayboost.inspection.summary import get_class_labels
from arrayboost.model.links import NormalLink, SortedQuantilesLink
from arrayboost.model.model import Model


def get_output_labels(model: Model) -> list[Any]:
    """Return each raw output's class, its quantile, its name, or else its column index in y."""
    if isinstance(model.link, NormalLink):
        return ["mean", "log_std"]
    if isinstance(model.link, SortedQuantilesLink):
        return model.link.quantiles.tolist()
    return get_class_labels(model)[-model.n_raw_outputs :] or list(range(model.n_raw_outputs))
