"""The metric that trials follow beside the loss, and the test of whether it has improved.

A metric such as accuracy is noisy, or flat over many iterations, and its best value is then at an
arbitrary one. So the metric overrules the loss only where it differs by more than its own noise.
That is estimated from the second differences of its curve, which are near 0 along a smooth trend,
and for accuracy count the rows whose prediction changed, as McNemar's test does.
"""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from arrayboost.model.links import Link
from arrayboost.objectives.ranking import Ndcg
from arrayboost.training.metric_evaluators import Metrics, PredictionMetric

_MIN_STANDARD_ERRORS = 2.0
_MIN_NOISE_WINDOW = 8


class TrialMetric(NamedTuple):
    name: str
    metric: PredictionMetric
    link: Link


def select_trial_metric(metrics: Metrics, link: Link) -> TrialMetric | None:
    """Return the first of `metrics`, or None if that is the loss."""
    name, metric = next(iter(metrics.items()))
    assert not isinstance(metric, Ndcg)
    return None if metric is None else TrialMetric(name, metric, link)


def select_index(curve: Sequence[float], default_index: int, relative_noise: float) -> int:
    """Return the index at which `curve` is most clearly lower than at `default_index`, if any."""
    cumulative_variances = [0.0, *accumulate(_estimate_step_variances(curve))]

    def compute_upper_bound(index: int) -> float:
        if index == default_index:
            return curve[index] - abs(curve[index]) * relative_noise
        variance = abs(cumulative_variances[index] - cumulative_variances[default_index])
        return curve[index] + _MIN_STANDARD_ERRORS * math.sqrt(variance)

    return min([default_index, *range(len(curve))], key=compute_upper_bound)


def estimate_noise(curve: Sequence[float]) -> float:
    """Return the difference from another trial's metric that chance could explain."""
    window = max(len(curve) // 2, _MIN_NOISE_WINDOW)
    variance = math.fsum(_estimate_step_variances(curve)[-window:])
    resolution = min((abs(b - a) for a, b in pairwise(curve) if a != b), default=0.0)
    return _MIN_STANDARD_ERRORS * max(math.sqrt(variance), resolution)


def _estimate_step_variances(curve: Sequence[float]) -> list[float]:
    """For each step of `curve`, return its squared deviation from the mean of its neighbors."""
    steps = [after - before for before, after in pairwise(curve)]
    if len(steps) < 2:
        return [step * step for step in steps]
    padded = [steps[1], *steps, steps[-2]]
    # For independent steps, the deviation has 1.5 times the variance of a step.
    deviations = (
        step - (padded[index] + padded[index + 2]) / 2 for index, step in enumerate(steps)
    )
    return [deviation * deviation / 1.5 for deviation in deviations]
