"""Dispersion: the expected gain of a split on pure noise, per degree of freedom."""

import math

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray, to_host
from arrayboost.backends.common.tree_rules import (
    DISPERSION_SUM_WIDTH,
    compute_squared_residual,
    convert_to_dispersion,
)
from arrayboost.data.binning.thresholds import sample_rows
from arrayboost.data.shard import RowShard

_SAMPLE_ROWS = 4096


class DispersionEstimator:
    """Uses a fixed sample of rows, which does not depend on the number of workers."""

    def __init__(self, device: ArrayDevice, shard: RowShard) -> None:
        indices = sample_rows(device, shard.n_rows, 0, _SAMPLE_ROWS)
        self.row_indices = (
            device.arange(shard.n_local_rows)
            if indices is None
            else shard.find_local_indices(indices)
        )
        self.shard = shard.select_rows(self.row_indices)

    def estimate_dispersion(
        self, gradient_stats: Array, frequency_weights: Array, use_entropy: bool
    ) -> float:
        """Return Pearson's dispersion, Σ(g - h·G/H)² / H, summed over the gradients.

        A row with a frequency weight counts as one weighted observation, because its copies are not
        independent.
        """
        xp = ArrayDevice.from_array(frequency_weights).xp
        weights = xp.astype(xp.take(frequency_weights, self.row_indices), xp.float64)
        sample = to_host(xp.take(gradient_stats, self.row_indices, axis=1) * weights)
        hessians, *gradients = self.shard.allgather_rows(sample.T).T
        if not (total := _sum_in_order(hessians)) > 0:
            return math.inf
        dispersion = 0.0
        for gradient in gradients:
            mean = _sum_in_order(gradient) / total
            variance = _sum_in_order(compute_squared_residual(hessians, gradient, mean)) / total
            dispersion += convert_to_dispersion(variance, mean, use_entropy)
        return dispersion


def _sum_in_order(values: HostArray) -> float:
    """Sum in the order that a kernel does. That of `np.sum` depends on the processor."""
    padded = np.concatenate([values, np.zeros(-len(values) % DISPERSION_SUM_WIDTH)])
    partial_sums = np.cumsum(padded.reshape(-1, DISPERSION_SUM_WIDTH), axis=0)[-1]
    return float(np.cumsum(partial_sums)[-1])
