"""The weighted median of several estimators' predictions, which AdaBoost.R2 predicts."""

import numpy as np

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.interface import Backend


def quantize_estimator_weights(estimator_weights: HostArray) -> tuple[HostArray, int]:
    """Return the weights as integers, whose sums are exact, and half their total, rounded up."""
    integers = np.ceil(estimator_weights / estimator_weights.max() * 2**32).astype(np.int64)
    return integers, (int(integers.sum()) + 1) // 2


def compute_weighted_median(
    backend: Backend, predictions: Array, estimator_weights: HostArray
) -> Array:
    """Return each row's median of the (estimator, row) `predictions`."""
    integers, half_total = quantize_estimator_weights(estimator_weights)
    return backend.compute_weighted_medians(
        predictions, backend.device.to_device(integers), half_total
    )
