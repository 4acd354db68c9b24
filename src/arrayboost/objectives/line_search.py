"""Line search from gradients alone, and with it the intercept of a loss that has no closed form.

Only integer sums and basic arithmetic are used, so the result is the same on every backend.
"""

import math
from collections.abc import Callable

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.model.ensemble import initialize_raw_predictions
from arrayboost.objectives.base import Loss

_MAX_STEP, _MAX_BRACKET_UPDATES, _MAX_NEWTON_ITERATIONS = 2.0**400, 100, 50
_SLOPE_TOLERANCE, _CONVERGENCE_TOLERANCE = 1e-6, 1e-12


def find_step_size(compute_slope: Callable[[float], float], tolerance: float) -> float:
    """Return a step at which the slope's magnitude is at most `tolerance` times that at 0.

    Return 0 if the slope at 0 is not negative.
    """
    lower, lower_slope = 0.0, compute_slope(0.0)
    if lower_slope >= 0:
        return 0.0
    upper, max_slope = 1.0, -tolerance * lower_slope
    while (upper_slope := compute_slope(upper)) < -max_slope:
        lower, lower_slope, upper = upper, upper_slope, 2 * upper
        if upper > _MAX_STEP:
            raise ValueError("The loss decreases without bound. Check the sign of its gradient.")
    step, slope = upper, upper_slope
    for update in range(_MAX_BRACKET_UPDATES):
        if abs(slope) <= max_slope or upper - lower <= _CONVERGENCE_TOLERANCE * upper:
            break
        # Secant steps, which are fast on a smooth loss, alternate with bisection, which is safe.
        fraction = 0.5 if update % 2 else lower_slope / (lower_slope - upper_slope)
        step = lower + (upper - lower) * fraction
        if (slope := compute_slope(step)) < 0:
            lower, lower_slope = step, slope
        else:
            upper, upper_slope = step, slope
    return step


def optimize_intercept(loss: Loss, initial_intercept: HostArray) -> HostArray:
    """Return the best constants to add to the offsets, by Newton's method with a line search.

    `initial_intercept` is an estimate for rows without offsets.
    """
    intercept, max_gradient = initial_intercept, None
    if loss.offsets is not None:
        mean_offsets = [loss.weights.mean(loss.offsets[k, :]) for k in range(len(intercept))]
        intercept = intercept - mean_offsets
    for _ in range(_MAX_NEWTON_ITERATIONS):
        hessians, gradients = compute_mean_derivatives(loss, intercept)
        max_gradient = max_gradient or _CONVERGENCE_TOLERANCE * np.abs(gradients).max()
        if np.abs(gradients).max() <= max_gradient:
            break
        step = _search_direction(loss, intercept, -gradients / np.where(hessians > 0, hessians, 1))
        intercept = intercept + step
        if np.abs(step).max() <= _CONVERGENCE_TOLERANCE * np.abs(intercept).max():
            break
    return intercept


def _search_direction(loss: Loss, intercept: HostArray, newton_step: HostArray) -> HostArray:
    """Return the multiple of `newton_step` that minimizes the loss."""
    # Far from the minimum, the full Newton step could overflow an exponential.
    direction = newton_step / max(np.abs(newton_step).max(), 1)

    def compute_slope(step_size: float) -> float:
        _, gradients = compute_mean_derivatives(loss, intercept + step_size * direction)
        return math.fsum(gradients * direction)

    return find_step_size(compute_slope, _SLOPE_TOLERANCE) * direction


def compute_mean_derivatives(loss: Loss, intercept: HostArray) -> HostArray:
    """Return the (2, output) mean hessians and gradients at `intercept` plus any offsets."""
    device, mean, n_rows = loss.backend.device, loss.weights.mean, loss.y.shape[-1]
    buffer, means = device.empty((2, n_rows), device.xp.float64), np.empty((2, len(intercept)))
    raw_predictions = initialize_raw_predictions(device, intercept, n_rows, loss.offsets)
    for output, stats in enumerate(loss.iterate_gradients(raw_predictions, buffer)):
        means[:, output] = mean(stats[0, :]), mean(stats[1, :])
    return means
