"""The values of gradient boosting's `loss` parameter, with the `Loss` and the link of each.

To add a built-in loss:

1. If it has a formula for each row, write that in `backends.common.loss_functions`, list it in
   `ALL_LOSS_FUNCTIONS`, and run `ci/generate_cuda.py`.
2. Subclass `ElementwiseLoss` or else `Loss`, and add its name to one of the tables here. If its
   constructor takes a parameter, pass that in `_create_single_output_loss`.
3. Add the name to the estimator's `_LOSS` description and to `inspection.summary._LOSS_LABELS`.
"""

from functools import partial
from typing import Any

from arrayboost.arrays import HostArray
from arrayboost.backends.interface import Backend
from arrayboost.data.dataset import BinnedDataset
from arrayboost.model.fit_result import CUSTOM
from arrayboost.model.links import (
    CustomLink,
    IdentityLink,
    Link,
    LogitLink,
    LogLink,
    NormalLink,
    PerOutputLink,
    SortedQuantilesLink,
)
from arrayboost.model.model import Task
from arrayboost.objectives.base import LinkName, Loss
from arrayboost.objectives.classification import ExponentialLoss, LogLoss, SoftmaxLoss
from arrayboost.objectives.custom import (
    CustomLoss,
    CustomLossAdapter,
    compute_custom_predictions,
    compute_custom_probabilities,
)
from arrayboost.objectives.multi_output import LossFactory, MultiOutputLoss
from arrayboost.objectives.normal import NormalLoss
from arrayboost.objectives.regression import SquaredError, TweedieLoss
from arrayboost.objectives.robust import AbsoluteError, HuberLoss, QuantileLoss
from arrayboost.objectives.survival import AftLoss, CoxLoss

CLASSIFICATION_LOSSES: dict[str, Any] = {"log_loss": LogLoss, "exponential": ExponentialLoss}
REGRESSION_LOSSES: dict[str, Any] = {
    "squared_error": SquaredError,
    "ls": SquaredError,
    "absolute_error": AbsoluteError,
    "lad": AbsoluteError,
    "huber": HuberLoss,
    "quantile": QuantileLoss,
    "poisson": TweedieLoss,
    "gamma": TweedieLoss,
    "tweedie": TweedieLoss,
    "normal": NormalLoss,
}
SURVIVAL_LOSSES: dict[str, Any] = {"cox": CoxLoss, "aft": AftLoss}
_LINKS: dict[LinkName, Link] = {
    "identity": IdentityLink(),
    "log": LogLink(),
    "logit": LogitLink(),
    "half_logit": LogitLink(scale=2),
    "normal": NormalLink(),
}


def get_loss_type(loss_name: str, task: Task) -> type[Loss]:
    """For a custom loss, return the built-in loss whose link it has by default."""
    if task is Task.SURVIVAL:
        return SURVIVAL_LOSSES[loss_name]
    if task is Task.REGRESSION:
        return SquaredError if loss_name == CUSTOM else REGRESSION_LOSSES[loss_name]
    return LogLoss if loss_name == CUSTOM else CLASSIFICATION_LOSSES[loss_name]


def create_link(
    loss_name: str,
    task: Task,
    n_outputs: int,
    quantiles: HostArray | None = None,
    custom_loss: CustomLoss | None = None,
) -> Link:
    """Pass `quantiles` only if there are several, and `custom_loss` only if it defines `link`."""
    link = _LINKS[get_loss_type(loss_name, task).link_name]
    if quantiles is not None:
        return SortedQuantilesLink(quantiles)
    if custom_loss is not None and task is Task.REGRESSION:
        link = CustomLink(custom_loss, compute_custom_predictions)
    elif custom_loss is not None:
        link = CustomLink(custom_loss, compute_custom_probabilities)
    return link if n_outputs == 1 or isinstance(link, IdentityLink) else PerOutputLink(link)


def create_classification_loss(
    loss: str | CustomLoss, n_classes: int, n_outputs: int, backend: Backend, data: BinnedDataset
) -> Loss:
    """Several outputs are binary labels."""
    if n_outputs > 1:
        factory: LossFactory = partial(create_classification_loss, loss, 2, 1)
        return MultiOutputLoss(backend, data, [factory] * n_outputs, standardize=False)
    if isinstance(loss, CustomLoss):
        return CustomLossAdapter(backend, data, loss, n_classes)
    if n_classes == 2:
        return CLASSIFICATION_LOSSES[loss](backend, data)
    if loss != "log_loss":
        raise ValueError(
            f"loss={loss!r} is only suitable for a binary classification, and y has "
            f"{n_classes} classes. Use loss='log_loss', or AdaBoostClassifier."
        )
    return SoftmaxLoss(backend, data, n_classes)


def create_regression_loss(
    loss: str | CustomLoss,
    alphas: HostArray,
    power: float,
    n_outputs: int,
    backend: Backend,
    data: BinnedDataset,
) -> Loss:
    """The outputs are the quantiles if there are several `alphas`, or else the columns of y."""
    factories: list[LossFactory] = [
        partial(_create_single_output_loss, loss, alpha, power) for alpha in alphas.tolist()
    ]
    if len(factories) > 1:
        return MultiOutputLoss(backend, data, factories, standardize=False)
    if n_outputs > 1:
        return MultiOutputLoss(backend, data, factories * n_outputs, standardize=True)
    return factories[0](backend, data)


def _create_single_output_loss(
    loss: str | CustomLoss, alpha: float, power: float, backend: Backend, data: BinnedDataset
) -> Loss:
    if isinstance(loss, CustomLoss):
        return CustomLossAdapter(backend, data, loss)
    parameters = {"huber": alpha, "quantile": alpha, "poisson": 1, "gamma": 2, "tweedie": power}
    arguments = [float(parameters[loss])] if loss in parameters else []
    return REGRESSION_LOSSES[loss](backend, data, *arguments)
