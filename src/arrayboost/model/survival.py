"""Survival curves as a function of the predicted risk, which is a survival model's raw output."""

from dataclasses import dataclass

import numpy as np

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.common.portable_math import LOG2_E, log
from arrayboost.backends.interface import Backend


@dataclass(frozen=True, eq=False)
class SurvivalCurves:
    """S(t) = exp(-H), where the cumulative hazard H is a step function of t.

    With proportional hazards, log H = `log_hazards`[t] + `slope` * risk. With accelerated failure
    times, log H = `log_hazards`[log t + `slope` * risk], and that index is the residual.
    """

    event_times: HostArray
    """The increasing times at which the curves step."""
    log_hazards: HostArray
    """The log cumulative hazard from each of `residuals` or, if None, of `event_times` onward."""
    slope: float
    residuals: HostArray | None = None
    """Increasing. None for proportional hazards."""

    def compute_probabilities(self, backend: Backend, risks: Array, times: HostArray) -> Array:
        """Return the (time, row) probabilities of no event up to and including `times`."""
        to_device, xp = backend.device.to_device, backend.device.xp
        shifts = self.slope * risks[None, :]
        log_hazards = np.concatenate([[-np.inf], self.log_hazards])
        steps = np.searchsorted(self.event_times, times, side="right")
        if self.residuals is None:
            return backend.exp(-backend.exp(to_device(log_hazards[steps][:, None]) + shifts))
        residuals = to_device(self._compute_log_times(times, steps)[:, None]) + shifts
        flat_residuals = xp.reshape(residuals, (-1,))
        indices = xp.searchsorted(to_device(self.residuals), flat_residuals, side="right")
        row_log_hazards = xp.reshape(xp.take(to_device(log_hazards), indices), residuals.shape)
        excess = xp.clip(residuals - float(self.residuals[-1]), min=0.0)
        return backend.exp(-backend.exp(row_log_hazards + excess * self._compute_tail_shape()))

    def _compute_log_times(self, times: HostArray, steps: HostArray) -> HostArray:
        """Return the midpoint of the adjacent event times, or a later time after the last.

        A tied time stands for the interval around it, all of whose events have happened by then.
        """
        knots = log(np.maximum(self.event_times, compute_min_time(self.event_times)))
        last_gap = knots[-1] - knots[max(len(knots) - 2, 0)]
        midpoints = [[-np.inf], (knots[:-1] + knots[1:]) / 2, [knots[-1] + last_gap / 2]]
        log_times = np.concatenate(midpoints)[steps]
        return np.where(steps == len(knots), np.maximum(log_times, log(times)), log_times)

    def _compute_tail_shape(self) -> float:
        """Return the shape of the Weibull tail that continues the last doubling of the hazard."""
        assert self.residuals is not None
        index = np.searchsorted(self.log_hazards, self.log_hazards[-1] - 1 / LOG2_E)
        distance = float(self.residuals[-1] - self.residuals[max(index - 1, 0)])
        return 1 / (LOG2_E * distance) if distance > 0 else 1.0


def compute_min_time(times: HostArray) -> float:
    """Return what a time of 0 counts as on the log scale: half the smallest positive time."""
    min_positive = float(np.min(times, where=times > 0, initial=np.inf))
    return min_positive / 2 if min_positive < np.inf else 1.0
