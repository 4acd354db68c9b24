"""Validation of `loss`, including what a warm start may not change about it."""

from copy import deepcopy

from arrayboost.estimators.fitting.targets import Targets
from arrayboost.model.fit_result import CUSTOM
from arrayboost.model.links import CustomLink, Link, NormalLink, get_base_link
from arrayboost.objectives.custom import CustomLoss, is_overridden
from arrayboost.objectives.registry import create_link, get_loss_type
from arrayboost.training.run import FitStart


def resolve_link(
    loss: str | CustomLoss, start: FitStart, targets: Targets, has_init_estimator: bool
) -> tuple[str, Link]:
    """Return the loss name to record and the model's link. A warm start keeps the first fit's."""
    if loss == CUSTOM:
        raise ValueError(
            "A model file does not keep a CustomLoss, and convert keeps only a loss that "
            "arrayboost has. To fit again, pass one: set_params(loss=...)."
        )
    name, task = loss if isinstance(loss, str) else CUSTOM, targets.task
    link_loss = loss if isinstance(loss, CustomLoss) and is_overridden(loss, "link") else None
    if start.model is None:
        # Predictions must not change if the user later modifies the loss object.
        link_loss = deepcopy(link_loss)
    else:
        first_name, first_link = str(start.result.loss_name), get_base_link(start.model.link)
        first_loss = first_link.loss if isinstance(first_link, CustomLink) else None
        link_names = {get_loss_type(each, task).link_name for each in (name, first_name)}
        if len(link_names) > 1 or type(first_loss) is not type(link_loss):
            raise ValueError("warm_start cannot change to a loss with another link.")
        if isinstance(first_link, NormalLink):
            return first_name, first_link
        name, link_loss = first_name, first_loss
    if link_loss is not None and has_init_estimator:
        raise ValueError(
            "init cannot be an estimator if the loss defines link. Pass the initial raw "
            "predictions as offset."
        )
    return name, create_link(name, task, targets.n_outputs, targets.quantiles, link_loss)
