"""Detection of the few rows whose residuals would dominate a variance."""

from collections.abc import Callable

from arrayboost.arrays import Array, ArrayDevice

_OUTLIER_RATIO = 200.0**2
"""An outlier's squared residual exceeds this multiple of the winsorized variance.

It is high because heavy-tailed targets, such as claim amounts, have most variance in a few rows.
"""
_MAX_ROW_FRACTION, _MIN_WINSORIZING_RATIO = 0.1, 9.0
"""A row's maximum share of the winsorized variance, and the ratio to it that is never clipped.

So ten or more large residuals are part of the distribution, however rare they are.
"""
_MAX_PASSES, _TOLERANCE = 100, 0.01


def find_outliers(squares: Array, compute_mean: Callable[[Array], float], size: float) -> Array:
    """Return a mask of the squared residuals, which `compute_mean` averages over `size` rows."""
    xp, variance = ArrayDevice.from_array(squares).xp, compute_mean(squares)
    max_ratio = max(_MAX_ROW_FRACTION * size, _MIN_WINSORIZING_RATIO)
    for _ in range(_MAX_PASSES):
        previous, variance = variance, compute_mean(xp.clip(squares, max=max_ratio * variance))
        if variance >= previous * (1 - _TOLERANCE):
            break
    return squares > _OUTLIER_RATIO * variance
