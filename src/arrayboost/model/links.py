"""A link maps an ensemble's raw predictions to predicted values or probabilities.

Links are data, so an exporter can match on their types. `apply` is what statistics calls the
inverse link. It takes (output, row) raw predictions, and returns (output, row) values or
(class, row) probabilities.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.fused_metrics import InverseLink
from arrayboost.backends.interface import Backend
from arrayboost.model.survival import SurvivalCurves
from arrayboost.model.weighted_median import compute_weighted_median


@dataclass(frozen=True)
class IdentityLink:
    def apply(self, backend: Backend, raw_predictions: Array) -> Array:
        return raw_predictions


@dataclass(frozen=True)
class LogLink:
    """The raw prediction is the logarithm of the mean."""

    def apply(self, backend: Backend, raw_predictions: Array) -> Array:
        return backend.exp(raw_predictions)


@dataclass(frozen=True)
class LogitLink:
    """The sigmoid of one output, as two classes' probabilities, or the softmax of several."""

    scale: int = 1
    """Multiplies the raw predictions first. It is 2 for the exponential loss and AdaBoost."""

    def apply(self, backend: Backend, raw_predictions: Array) -> Array:
        logits = raw_predictions if self.scale == 1 else raw_predictions * self.scale
        if logits.shape[0] == 1:
            return backend.compute_sigmoid(logits)
        return backend.compute_softmax(logits)


@dataclass(frozen=True)
class MeanLink:
    """The mean of the trees of a forest."""

    n_trees: int

    def apply(self, backend: Backend, raw_predictions: Array) -> Array:
        # An array, since a library may divide by a Python number through its reciprocal.
        return raw_predictions / backend.device.full(1, self.n_trees, raw_predictions.dtype)


@dataclass(frozen=True, eq=False)
class WeightedMedianLink:
    """AdaBoost.R2's weighted median. It takes one raw output for each estimator."""

    weights: HostArray

    def apply(self, backend: Backend, raw_predictions: Array) -> Array:
        """Staged prediction passes the outputs of the first estimators only."""
        weights = self.weights[: raw_predictions.shape[0]]
        return compute_weighted_median(backend, raw_predictions, weights)[None, :]


@dataclass(frozen=True, eq=False)
class SortedQuantilesLink:
    """Sorts each row's outputs, which never increases their total pinball loss."""

    quantiles: HostArray

    def apply(self, backend: Backend, raw_predictions: Array) -> Array:
        return backend.device.xp.sort(raw_predictions.T, axis=1, stable=False).T


@dataclass(frozen=True)
class NormalLink:
    """The raw predictions are the mean and the log standard deviation before calibration.

    The calibrated log standard deviation is `intercept + slope * raw`.
    """

    intercept: float = 0.0
    slope: float = 1.0

    def apply(self, backend: Backend, raw_predictions: Array) -> Array:
        """Return the mean, which is the only output."""
        return raw_predictions[:1, :]

    def compute_stds(self, backend: Backend, raw_predictions: Array) -> Array:
        return backend.exp(raw_predictions[1, :] * self.slope + self.intercept)


@dataclass(frozen=True)
class PerOutputLink:
    """Applies `link` to each output separately. For a label, it keeps the positive probability."""

    link: "Link"

    def apply(self, backend: Backend, raw_predictions: Array) -> Array:
        outputs = (raw_predictions[k : k + 1, :] for k in range(raw_predictions.shape[0]))
        return backend.device.xp.stack([self.link.apply(backend, raw)[-1, :] for raw in outputs])


@dataclass(frozen=True, eq=False)
class CustomLink:
    """The `link` method of the user's `CustomLoss`."""

    loss: Any
    call_link: Callable[[Any, Backend, Array], Array]
    """Calls `loss.link` and validates the result."""

    def apply(self, backend: Backend, raw_predictions: Array) -> Array:
        return self.call_link(self.loss, backend, raw_predictions)


@dataclass(frozen=True, eq=False)
class SurvivalLink:
    """Maps a risk to the survival probability at each of `times`. No stored model has this link."""

    curves: SurvivalCurves
    times: HostArray

    def apply(self, backend: Backend, raw_predictions: Array) -> Array:
        return self.curves.compute_probabilities(backend, raw_predictions[0, :], self.times)


type Link = (
    IdentityLink
    | LogLink
    | LogitLink
    | MeanLink
    | WeightedMedianLink
    | SortedQuantilesLink
    | NormalLink
    | PerOutputLink
    | CustomLink
    | SurvivalLink
)


def get_base_link(link: Link) -> Link:
    """Return the link of a single output."""
    return link.link if isinstance(link, PerOutputLink) else link


def count_outputs(link: Link, n_raw_outputs: int) -> int:
    """Return the number of raw outputs, without a standard deviation."""
    return 1 if isinstance(link, NormalLink) else n_raw_outputs


def describe_link(link: Link, n_outputs: int) -> InverseLink | None:
    """Describe `link` to a fused booster. Return None if only `apply` defines it."""
    match link:
        case PerOutputLink():
            return describe_link(link.link, 1)
        case IdentityLink():
            return InverseLink("identity")
        case LogLink():
            return InverseLink("exp")
        case LogitLink() if n_outputs == 1:
            return InverseLink("sigmoid", float(link.scale))
        case LogitLink(scale=1):
            return InverseLink("softmax")
    return None
