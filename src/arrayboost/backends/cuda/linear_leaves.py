"""The launches of the kernels of linear leaves."""

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray, to_host
from arrayboost.backends.common.linear_terms import N_MOMENTS, N_SLOTS
from arrayboost.backends.cuda import launch_config
from arrayboost.backends.cuda.launch_config import count_blocks
from arrayboost.backends.cuda.launcher import Launcher
from arrayboost.backends.records import FlatTrees, LinearTerms, PathRows, QuantizationScales

_INFINITY_BITS = int(np.float64(np.inf).view(np.int64))


def gather_path_values(
    launch: Launcher,
    feature_values: Array,
    path_features: HostArray,
    inlier_ranges: HostArray,
    rows: PathRows,
) -> HostArray:
    device, n_nodes = ArrayDevice.from_array(feature_values), len(path_features)
    n_blocks = count_blocks(rows.values.size)
    n_copies = _count_copies(n_blocks, n_nodes)
    max_keys = device.full((n_copies, 2, n_nodes, N_SLOTS), 0, np.int64)
    sizes = *feature_values.shape, n_nodes, n_copies
    arrays = feature_values, *map(device.to_device, (path_features, inlier_ranges)), *rows, max_keys
    launch("gather_path_values", n_blocks, *sizes, *arrays)
    biased_keys = to_host(device.xp.max(max_keys.view(np.uint64), axis=0))
    keys = (biased_keys - np.uint64(_INFINITY_BITS)).view(np.int64)
    negated_minima, maxima = np.copysign(np.abs(keys).view(np.float64), keys)
    return np.array([-negated_minima, maxima])


def sum_leaf_moments(
    launch: Launcher,
    rows: PathRows,
    gradient_stats: Array,
    standardization: HostArray,
    scales: QuantizationScales,
) -> HostArray:
    device, n_nodes = ArrayDevice.from_array(gradient_stats), standardization.shape[1]
    n_blocks = count_blocks(rows.values.size)
    n_copies = _count_copies(n_blocks, n_nodes)
    sums = device.full((n_copies, n_nodes, N_MOMENTS, N_SLOTS), 0, np.int64)
    scalars = rows.leaves.size, n_nodes, n_copies, scales.hessian, scales.gradient
    arrays = *rows, gradient_stats, device.to_device(standardization), sums
    launch("sum_leaf_moments", n_blocks, *scalars, *arrays)
    return to_host(device.xp.sum(sums, axis=0))


def add_path_terms(
    launch: Launcher, rows: PathRows, table: HostArray, raw_predictions: Array, output: int
) -> None:
    device_table, n_rows = ArrayDevice.from_array(rows.values).to_device(table), rows.leaves.size
    arrays = *rows, device_table, raw_predictions[output]
    launch("add_path_terms", count_blocks(n_rows), n_rows, *arrays)


def add_linear_trees(
    launch: Launcher,
    trees: FlatTrees,
    terms: LinearTerms,
    tree_range: range,
    X_binned: Array,
    feature_values: Array,
    out: Array,
    by_feature: bool,
) -> None:
    n_rows, n_features = feature_values.shape
    n_outputs = len(out) // (n_features if by_feature else 1)
    sizes = n_rows, n_features, n_outputs, *trees.values.shape, tree_range.start, tree_range.stop
    arguments = *sizes, int(by_feature), *trees, *terms, X_binned, feature_values, out
    launch("add_linear_trees", count_blocks(n_rows) * n_outputs, *arguments)


def _count_copies(n_blocks: int, n_nodes: int) -> int:
    return max(1, min(n_blocks, launch_config.MAX_COPIED_MOMENT_NODES // n_nodes))
