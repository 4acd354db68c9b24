"""Losses whose minimizer is the conditional mean of a numeric target."""

from collections.abc import Iterator

import numpy as np

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.common import loss_functions
from arrayboost.backends.common.loss_functions import LossParams, bounded_exp
from arrayboost.backends.interface import Backend
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.encoding.target_encoding import EncodingTarget
from arrayboost.objectives.elementwise import ElementwiseLoss
from arrayboost.objectives.scalar_math import exp, log

_FUNCTIONS_BY_POWER = {1.0: loss_functions.POISSON, 2.0: loss_functions.GAMMA}


class SquaredError(ElementwiseLoss):
    """½ (y - raw prediction)²."""

    functions = loss_functions.SQUARED_ERROR
    reporting_factor = 2.0
    has_unit_hessian = True

    def fit_intercept_only(self) -> HostArray:
        y = self._subtract_offsets()
        mean = self.weights.mean(y)
        # The second pass recovers the precision that the first loses if y is far from 0.
        return np.array([mean + self.weights.mean(y - mean)])


class TweedieLoss(ElementwiseLoss):
    """Half the deviance of a target with variance proportional to mean**power, with a log link.

    A `power` of 1 gives the Poisson loss, and 2 the gamma loss.
    """

    link_name = "log"
    reporting_factor = 2.0
    min_hessian = 1e-3
    max_delta_step = 5.0

    def __init__(self, backend: Backend, data: BinnedDataset, power: float) -> None:
        self.power, self.params = power, LossParams(power)
        self.functions = _FUNCTIONS_BY_POWER.get(power, loss_functions.TWEEDIE)
        super().__init__(backend, data)
        mean = self.weights.mean(self.y)
        if mean <= 0:
            raise ValueError(
                f"Every y is 0, but the {self.functions.name} loss needs at least one positive y."
            )
        self.log_mean = log(mean)
        # Regularize as if y had a mean of 10, so that its units do not matter.
        self.hessian_scale = exp((2 - power) * (self.log_mean - log(10.0)))

    def _bind_data(self, data: BinnedDataset) -> None:
        super()._bind_data(data)
        min_y, is_gamma = data.shard.compute_min_max(self.y)[0], self.power == 2
        if min_y < 0 or (min_y == 0 and is_gamma):
            requirement = "positive" if is_gamma else "0 or more"
            raise ValueError(
                f"The {self.functions.name} loss needs y to be {requirement}, but its minimum is "
                f"{min_y}."
            )

    @staticmethod
    def link(predictions: HostArray) -> HostArray:
        if not np.all(predictions > 0):
            raise ValueError("With this loss, the predictions of `init` must all be positive.")
        return np.log(predictions)

    def fit_intercept_only(self) -> HostArray:
        if self.offsets is None:
            return np.array([self.log_mean])
        mean = self.weights.mean
        mean_offset = mean(self.offsets[0, :])
        centered = self.offsets[0, :] - mean_offset
        observed = mean(self.y * bounded_exp(centered, 1 - self.power))
        expected = mean(bounded_exp(centered, 2 - self.power))
        return np.array([log(observed) - log(expected) - mean_offset])

    def remove_offsets(self) -> Iterator[EncodingTarget]:
        """Yield the rate y / exposure, weighted by exposure ** (2 - power)."""
        offsets: Array = self.offsets
        centered = offsets[0, :] - self.weights.mean(offsets[0, :])
        rates = self.y * bounded_exp(centered, -1.0)
        yield EncodingTarget(rates, bounded_exp(centered, 2 - self.power))
