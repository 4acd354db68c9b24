"""Histograms that list only non-empty bins, which a distributed fit exchanges for small nodes.

They are built with array operations: each (node, feature, bin) becomes an integer key, and the
rows' statistics are summed by key.
"""

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray, to_host
from arrayboost.backends.allreduce import SparseHistograms
from arrayboost.backends.common.fixed_point import quantize_stats
from arrayboost.backends.common.primitives import to_int
from arrayboost.backends.common.sorting import sum_by_key
from arrayboost.backends.records import QuantizationScales

_MAX_ELEMENTS_PER_PASS = 1 << 25


def build_sparse_histograms(
    X_binned: Array,
    row_indices: Array,
    starts: Array,
    stops: Array,
    features: HostArray,
    gradient_stats: Array,
    frequency_weights: Array,
    scales: QuantizationScales,
    n_stats: int,
) -> SparseHistograms:
    """Node i has the rows row_indices[starts[i]:stops[i]] and the features features[i, :]."""
    device = ArrayDevice.from_array(X_binned)
    xp, n_ranks, device_features = device.xp, features.shape[1], device.to_device(features)
    cumulative_sizes = xp.cumulative_sum(stops - starts, dtype=xp.int64)
    indices = device.arange(int(cumulative_sizes[-1]))
    row_nodes = xp.searchsorted(cumulative_sizes, indices, side="right")
    rows = row_indices[indices + (stops - cumulative_sizes)[row_nodes]]
    row_weights = frequency_weights[rows]
    stats = quantize_stats(xp.take(gradient_stats, rows, axis=1), row_weights, scales)
    quantized = xp.stack([*stats, to_int(row_weights > 0)][:n_stats])

    key_parts, sum_parts = [np.empty(0, np.int64)], [np.empty((0, n_stats), np.int64)]
    ranks_per_pass = max(1, _MAX_ELEMENTS_PER_PASS // max(quantized.size, 1))
    for first_rank in range(0, n_ranks if quantized.size else 0, ranks_per_pass):
        ranks = device.arange(min(ranks_per_pass, n_ranks - first_rank))[:, None] + first_rank
        bins = to_int(X_binned[device_features[row_nodes[None, :], ranks], rows[None, :]])
        keys = xp.reshape(((row_nodes[None, :] * n_ranks + ranks) << 8) | bins, (-1,))
        unique_keys = xp.sort(xp.unique_values(keys))
        values = xp.tile(quantized, (1, ranks.shape[0]))
        sums = sum_by_key(device, xp.searchsorted(unique_keys, keys), values, unique_keys.shape[0])
        key_parts.append(to_host(unique_keys))
        sum_parts.append(to_host(sums).T)
    keys = np.concatenate(key_parts)
    order = np.argsort(keys, stable=True)
    bin_counts = np.bincount(keys >> 8, minlength=features.size).reshape(features.shape)
    bin_indices = (keys[order] & 255).astype(np.uint8)
    return SparseHistograms(
        bin_counts.astype(np.int16), bin_indices, np.concatenate(sum_parts).take(order, axis=0)
    )
