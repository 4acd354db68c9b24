"""Estimation of `SurvivalCurves` from rows' predicted risks and outcomes, on the host.

The baseline hazard is nonparametric. For a constant risk, the curve is Kaplan and Meier's.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from arrayboost.arrays import HOST, HostArray
from arrayboost.backends.common.loss_functions import bounded_exp
from arrayboost.backends.common.portable_math import log
from arrayboost.data.shard import RowShard
from arrayboost.model.survival import SurvivalCurves, compute_min_time
from arrayboost.objectives.survival import select_event_times

_MAX_SLOPE, _N_BISECTIONS = 8.0, 12
_MIN_SURVIVING_FRACTION = 1e-9
"""It keeps the hazard finite where a whole risk set has the event."""


class Outcomes(NamedTuple):
    """(row,) arrays, with at least one event."""

    events: HostArray
    """1.0 or 0.0."""
    times: HostArray
    risks: HostArray
    weights: HostArray


class _RiskSets:
    """Sums over the rows at each distinct event time."""

    def __init__(self, events: HostArray, times: HostArray) -> None:
        shard = RowShard.create_single_process(len(times))
        self.event_times = select_event_times(HOST, shard, times[events > 0])
        time_bins = np.searchsorted(self.event_times, times, side="right")
        self._time_codes = 2 * time_bins + (events > 0)

    def sum_rows(self, values: HostArray) -> tuple[HostArray, HostArray]:
        """Return the sums over the rows with an event at each time, and over its survivors."""
        sums = np.bincount(self._time_codes, values, 2 * len(self.event_times) + 2)
        censored, events = sums.reshape(-1, 2)[1:].T
        later = np.cumulative_sum((censored + events)[:0:-1], include_initial=True)[::-1]
        return events, censored + later


def fit_proportional_hazards(outcomes: Outcomes, fits_slope: bool) -> SurvivalCurves:
    """With `fits_slope`, the slope solves the partial likelihood's score equation; else it is 1."""
    risk_sets, max_risk = _RiskSets(outcomes.events, outcomes.times), float(outcomes.risks.max())
    outcomes = outcomes._replace(risks=outcomes.risks - max_risk)
    slope = _solve_slope(partial(_compute_score, risk_sets, outcomes)) if fits_slope else 1.0
    hazard_ratios = bounded_exp(outcomes.risks, slope)
    log_hazards = _compute_log_hazards(risk_sets, outcomes.weights, hazard_ratios)
    return SurvivalCurves(risk_sets.event_times, log_hazards - slope * max_risk, slope)


def fit_accelerated_times(outcomes: Outcomes, fits_slope: bool) -> SurvivalCurves:
    """With `fits_slope`, the slope makes the residuals independent of the risk; else it is 1."""
    events, times, risks, weights = outcomes
    shard = RowShard.create_single_process(len(times))
    event_times = select_event_times(HOST, shard, times[events > 0])
    log_times = log(np.maximum(times, compute_min_time(event_times)))

    def compute_log_rank_statistic(slope: float) -> float:
        return _compute_score(_RiskSets(events, log_times + slope * risks), outcomes, 0.0)

    slope = _solve_slope(compute_log_rank_statistic) if fits_slope else 1.0
    residuals = log_times + slope * risks
    risk_sets = _RiskSets(events, residuals)
    log_hazards = _compute_log_hazards(risk_sets, weights, 1.0)
    # The curve is flat up to the largest residual, and only then is extrapolated.
    knots = np.append(risk_sets.event_times, residuals.max())
    return SurvivalCurves(event_times, np.append(log_hazards, log_hazards[-1]), slope, knots)


def _compute_log_hazards(
    risk_sets: _RiskSets, weights: HostArray, hazard_ratios: HostArray | float
) -> HostArray:
    """Tied events leave the risk set one after another: Efron's rule, in its continuous limit."""
    event_weights, _ = risk_sets.sum_rows(weights)
    event_risks, survivor_risks = risk_sets.sum_rows(weights * hazard_ratios)
    total_risks = event_risks + survivor_risks
    decrease = -log(np.maximum(survivor_risks / total_risks, _MIN_SURVIVING_FRACTION))
    # The second form is the limit of the first, whose logarithm then has no precision left.
    hazards = event_weights * np.where(decrease > 1e-8, decrease / event_risks, 1 / total_risks)
    return np.maximum.accumulate(log(np.cumulative_sum(hazards)))


def _compute_score(risk_sets: _RiskSets, outcomes: Outcomes, slope: float) -> float:
    """Return the events' total excess of risk over their risk sets, at hazards exp(slope * risk).

    A risk set holds half of its own events, which approximates Efron's rule.
    """
    _, _, risks, weights = outcomes
    hazards = weights * bounded_exp(risks, slope) if slope else weights
    (event_hazards, survivor_hazards), (event_moments, survivor_moments) = map(
        risk_sets.sum_rows, (hazards, hazards * risks)
    )
    means = (survivor_moments + event_moments / 2) / (survivor_hazards + event_hazards / 2)
    event_weights, event_risks = (risk_sets.sum_rows(v)[0] for v in (weights, weights * risks))
    return float(np.sum(event_risks - event_weights * means))


def _solve_slope(compute_score: Callable[[float], float]) -> float:
    """Find the root of a decreasing score, under a standard normal prior around a slope of 1."""
    lower, upper = 0.0, _MAX_SLOPE
    for _ in range(_N_BISECTIONS):
        middle = (lower + upper) / 2
        lower, upper = (middle, upper) if compute_score(middle) > middle - 1 else (lower, middle)
    return (lower + upper) / 2
