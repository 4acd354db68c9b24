"""The weighted median of the estimators' predictions, which is AdaBoost.R2's prediction."""

from numba import float64, int64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.primitives import to_int, where
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.simd.intrinsics import allocate_on_stack

ROWS_PER_ITEM = 64


@jit_inline
def compute_weighted_medians(
    work_index: int,
    thread_index: int,
    predictions: HostArray,
    estimator_weights: HostArray,
    half_weight: int,
    out: HostArray,
) -> None:
    """Write each row's smallest prediction whose cumulative weight reaches `half_weight`.

    `predictions` has shape (estimator, row). The range [low, high] of each row is bisected, which,
    unlike sorting, vectorizes over rows. The new bound is the nearest prediction `below` or
    `above` the midpoint, so every pass eliminates at least one prediction.
    """
    rows = slice(work_index * ROWS_PER_ITEM, (work_index + 1) * ROWS_PER_ITEM)
    low, high = out[rows], allocate_on_stack(float64, ROWS_PER_ITEM)
    middle = allocate_on_stack(float64, ROWS_PER_ITEM)
    below = allocate_on_stack(float64, ROWS_PER_ITEM)
    above = allocate_on_stack(float64, ROWS_PER_ITEM)
    weight_below = allocate_on_stack(int64, ROWS_PER_ITEM)
    for estimator in range(len(estimator_weights)):
        values = predictions[estimator, rows]
        for i in range(len(values)):
            low[i] = where((estimator == 0) | (values[i] < low[i]), values[i], low[i])
            high[i] = where((estimator == 0) | (values[i] > high[i]), values[i], high[i])
    n_unresolved = len(low)
    while n_unresolved:
        for i in range(len(low)):
            mean = 0.5 * low[i] + 0.5 * high[i]
            middle[i] = where((low[i] < mean) & (mean < high[i]), mean, low[i])
            below[i], above[i], weight_below[i] = low[i], high[i], 0
        for estimator in range(len(estimator_weights)):
            values, weight = predictions[estimator, rows], estimator_weights[estimator]
            for i in range(len(values)):
                value, is_low = values[i], values[i] <= middle[i]
                weight_below[i] += where(is_low, weight, 0)
                below[i] = where(is_low & (value > below[i]), value, below[i])
                above[i] = where((value > middle[i]) & (value < above[i]), value, above[i])
        n_unresolved = 0
        for i in range(len(low)):
            is_reached = weight_below[i] >= half_weight
            low[i] = where(is_reached, low[i], above[i])
            high[i] = where(is_reached, below[i], high[i])
            n_unresolved += to_int(low[i] < high[i])
