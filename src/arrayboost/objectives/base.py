"""A loss is the objective that gradient boosting minimizes, bound to one data set's targets.

An iteration calls these methods, and passes each result on explicitly:

    loss_input = loss.prepare_input(raw_predictions)
    loss_input = loss.precompute_gradients(loss_input)
    for each output:
        gradients = loss.compute_gradients(loss_input, output, sample, out)
        tree = grower.grow_tree(gradients.stats, sample, seed)
        leaf_values = loss.compute_leaf_values(raw_predictions, gradients, grower, tree, sample)

Raw predictions are (output, row) arrays of the ensemble's values before the inverse link. A loss
with a formula for each row subclasses `ElementwiseLoss`; any other subclasses `Loss`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import copy
from typing import Any, Literal, NamedTuple, Self

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.common.loss_functions import LossParams
from arrayboost.backends.common.tree_rules import compute_newton_step
from arrayboost.backends.fused_boosting import Objective
from arrayboost.backends.interface import Backend
from arrayboost.backends.records import GradientScales
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.encoding.target_encoding import EncodingTarget
from arrayboost.data.weights import Weights
from arrayboost.tree.grower import GrownTree, TreeGrower

type LinkName = Literal["identity", "log", "logit", "half_logit", "normal"]
"""For more than two classes, "logit" is the multinomial logit, whose inverse is the softmax."""
type LossInput = Any
"""What a loss computes its value and gradients from. Each loss defines its type."""

_MIN_WORKING_HESSIAN = 1e-30


class Gradients(NamedTuple):
    """The derivatives of the loss for one output, which one tree is fitted to."""

    stats: Array
    """(2, row): the hessians, then the gradients."""
    output: int
    params: LossParams = LossParams()
    """The parameters used, for a loss that adapts them at each iteration."""


class MeanLosses(NamedTuple):
    in_bag: float
    """The weighted mean over the rows in the sample."""
    out_of_bag: float
    """The weighted mean over the other rows, or 0 if there are none."""


class Loss(ABC):
    link_name: LinkName = "identity"
    has_unit_hessian = False
    hessian_scale = 1.0
    """The unit of `l2_regularization` and `min_hessian`, for hessians that scale with y."""
    min_hessian = 0.0
    """The minimum sum of hessians in a leaf."""
    max_delta_step = math.inf
    """The maximum absolute leaf value, after the learning rate."""
    is_robust = False
    """Whether a leaf's value is close to a quantile of its residuals, rather than their mean."""
    supports_l1 = True
    """Whether leaves take Newton's step, to which an L1 penalty applies."""
    unconstrained_outputs: tuple[int, ...] = ()
    """The outputs that need not satisfy `monotonic_cst`."""

    def __init__(self, backend: Backend, data: BinnedDataset) -> None:
        self.backend = backend
        self._bind_data(data)

    def with_data(self, data: BinnedDataset) -> Self:
        """Return this loss on other rows, with the parameters fitted to the training rows."""
        other = copy(self)
        other._bind_data(data)
        return other

    def _bind_data(self, data: BinnedDataset) -> None:
        xp = self.backend.device.xp
        self.y, self.weights, self.offsets = data.raw.y, data.raw.weights, data.raw.offsets
        if not self.backend.supports_integer_targets:
            self.y = xp.astype(self.y, xp.float64, copy=False)

    @staticmethod
    def link(predictions: HostArray) -> HostArray:
        """Convert an `init` estimator's predictions or probabilities to raw predictions.

        Both are (output or class, row). The inverse is the model's `Link`, named by `link_name`.
        """
        return predictions

    @abstractmethod
    def fit_intercept_only(self) -> HostArray:
        """Return the constant for each output that, added to any offsets, minimizes the loss."""

    def get_zero_baseline(self) -> HostArray:
        """Return the baseline if `init` is "zero" or an estimator."""
        return self.fit_intercept_only() * 0

    @abstractmethod
    def prepare_input(self, raw_predictions: Array) -> LossInput:
        """Do the work that the loss's value and its gradients share, such as a softmax.

        The result may be a view of `raw_predictions`. After an output's raw predictions change,
        it can still be used for the gradients of the other outputs, and for nothing else.
        """

    def precompute_gradients(self, loss_input: LossInput) -> LossInput:
        """Return `loss_input` extended with any work that the gradients of all outputs share."""
        return loss_input

    @abstractmethod
    def compute_gradients(
        self, loss_input: LossInput, output: int, sample: Weights, out: Array
    ) -> Gradients:
        """Write each row's unweighted hessian and gradient to the (2, row) array `out`."""

    @abstractmethod
    def compute_mean_losses(self, loss_input: LossInput, sample: Weights) -> MeanLosses: ...

    def convert_to_magnitude(self, mean_loss: float) -> float:
        """Return an increasing function of `mean_loss`, to which a relative tolerance applies."""
        return mean_loss

    def create_trial_loss(self) -> Self:
        """Return a loss with the same gradients, whose value cross-validation minimizes."""
        return self

    def convert_trial_score(self, trial_score: float) -> float:
        """Convert a mean loss of `create_trial_loss` to the units of this loss."""
        return trial_score

    def get_penalty_scales(self, output: int) -> GradientScales:
        """Return the factors that convert `min_child_weight` and `l1_regularization`, which have
        XGBoost's units, to those of this output's hessians and gradients.
        """
        return GradientScales()

    def describe_objective(self) -> Objective | None:
        """Describe this loss to a fused booster. Return None if only these methods define it."""
        return None

    def decode_mean_losses(self, sums: HostArray) -> MeanLosses:
        """Convert the sums that a fused booster recorded for `describe_objective`."""
        raise NotImplementedError

    def compute_leaf_values(
        self,
        raw_predictions: Array,
        gradients: Gradients,
        grower: TreeGrower,
        tree: GrownTree,
        sample: Weights,
    ) -> HostArray:
        """Return the (1, node) leaf values before the learning rate: by default, Newton's step.

        `tree` is the latest that `grower` grew, with the leaf sums of `gradients`.
        `gradients.stats` must have been weighted, and may be overwritten. Any L1 penalty has been
        applied to `tree.gradients`.
        """
        params = grower.tree_params
        return compute_newton_step(tree.gradients, tree.hessian, params.l2, params.min_hessian)

    def iterate_gradients(self, raw_predictions: Array, out: Array) -> Iterator[Array]:
        """For each output, write all rows' hessians and gradients to `out`, and yield it."""
        loss_input = self.precompute_gradients(self.prepare_input(raw_predictions))
        for output in range(raw_predictions.shape[0]):
            yield self.compute_gradients(loss_input, output, self.weights, out).stats

    def remove_offsets(self) -> Iterator[EncodingTarget]:
        """For each output, yield the target and weights of an equivalent problem without offsets.

        By default these are Newton's working response and the hessian, at the offsets.
        """
        device, xp = self.backend.device, self.backend.device.xp
        buffer = device.empty((2, self.y.shape[-1]), xp.float64)
        for stats in self.iterate_gradients(self.offsets, buffer):
            hessians = xp.clip(stats[0, :], min=_MIN_WORKING_HESSIAN)
            yield EncodingTarget(-stats[1, :] / hessians, hessians)
