"""Comparisons of rounded values, restated as comparisons of the float64 values themselves."""

import numpy as np

from arrayboost.arrays import HostArray


def widen_float32_thresholds(thresholds: HostArray) -> HostArray:
    """Return, for each threshold, the largest float64 whose float32 rounding is at most it."""
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        below = thresholds.astype(np.float32)
        below = np.where(below > thresholds, np.nextafter(below, np.float32(-np.inf)), below)
        above = np.nextafter(below, np.float32(np.inf))
        # Rounding treats infinity as the next power of two after the largest float32.
        sides = np.clip(np.stack([below, above], dtype=np.float64), -(2.0**128), 2.0**128)
        midpoints = sides.mean(axis=0)
        rounds_down = midpoints.astype(np.float32) == below
    widened = np.where(rounds_down, midpoints, np.nextafter(midpoints, -np.inf))
    return np.where(below == np.inf, np.inf, widened)


def find_float32_interval(value: float) -> tuple[float, float]:
    """Return the least and greatest float64 that round to the same float32 as `value`."""
    rounded = float(np.float32(value))
    negated_low, high = widen_float32_thresholds(np.array([-rounded, rounded])).tolist()
    return -negated_low, high


def exclude_zero_interval(thresholds: HostArray, tolerance: float) -> HostArray:
    """Move `thresholds` so that every magnitude up to `tolerance` goes the same way as 0."""
    moved = np.where(thresholds < 0, np.nextafter(-tolerance, -np.inf), tolerance)
    return np.where(np.abs(thresholds) <= tolerance, moved, thresholds)
