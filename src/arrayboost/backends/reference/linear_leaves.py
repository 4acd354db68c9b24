"""The passes over rows of linear leaves, on whole arrays."""

import math

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray, to_host
from arrayboost.backends.common.fixed_point import quantize
from arrayboost.backends.common.linear_terms import (
    N_COEFFICIENTS,
    N_SLOTS,
    compute_term,
    is_present,
    replace_outlier,
    standardize_value,
)
from arrayboost.backends.common.primitives import to_float, to_int
from arrayboost.backends.common.sorting import argsort_by_keys, sum_by_key
from arrayboost.backends.records import FlatTrees, LinearTerms, PathRows, QuantizationScales
from arrayboost.backends.reference.tree_builder import find_leaves


def gather_path_values(
    device: ArrayDevice,
    feature_values: Array,
    path_features: HostArray,
    inlier_ranges: HostArray,
    rows: PathRows,
) -> HostArray:
    xp, n_nodes, leaves = device.xp, len(path_features), to_int(rows.leaves)
    features = xp.take(device.to_device(path_features), leaves, axis=0)
    bounds = (xp.take(device.to_device(bound), leaves, axis=0) for bound in inlier_ranges)
    values = xp.take_along_axis(feature_values, features, axis=1)
    rows.values[...] = replace_outlier(values, next(bounds), next(bounds), math.nan)
    rows.values[:, 0] = 1.0
    # Each node gets one infinite value, so that none is empty.
    nodes, padding = device.arange(n_nodes), device.full(n_nodes, math.inf, xp.float64)
    keys, ranges = xp.concat([leaves, nodes]), np.empty((2, n_nodes, N_SLOTS))
    starts = xp.searchsorted(xp.sort(keys), nodes)
    for side, slot in np.ndindex(2, N_SLOTS):
        sign, values = 1.0 - 2 * side, rows.values[:, slot]
        is_counted = is_present(values) & (rows.frequency_weights > 0)
        values = xp.concat([xp.where(is_counted, values * sign, math.inf), padding])
        minima = values[argsort_by_keys(device, keys, values)[starts]]
        ranges[side, :, slot] = to_host(minima) * sign
    return ranges


def sum_leaf_moments(
    device: ArrayDevice,
    rows: PathRows,
    gradient_stats: Array,
    standardization: HostArray,
    scales: QuantizationScales,
) -> HostArray:
    xp, n_nodes = device.xp, standardization.shape[1]
    (sampled,) = xp.nonzero(rows.frequency_weights)
    leaves, values = to_int(rows.leaves[sampled]), xp.take(rows.values, sampled, axis=0).T
    centers, factors = (xp.take(device.to_device(a), leaves, axis=0).T for a in standardization)
    z = standardize_value(values, centers, factors)
    hessians = gradient_stats[0, :][sampled] * scales.hessian
    gradients = gradient_stats[1, :][sampled] * scales.gradient
    products = [(hessians * z[slot, :]) * z for slot in range(N_SLOTS)]
    products += [gradients * z, hessians * to_float(is_present(values))]
    integers = quantize(xp.concat(products), 1.0, rows.frequency_weights[sampled])
    return to_host(sum_by_key(device, leaves, integers, n_nodes)).T.reshape(n_nodes, -1, N_SLOTS)


def add_path_terms(
    device: ArrayDevice, rows: PathRows, table: HostArray, raw_predictions: Array, output: int
) -> None:
    coefficients = device.xp.take(device.to_device(table), rows.leaves, axis=0)
    terms = compute_term(rows.values, *(coefficients[:, i, :] for i in range(N_COEFFICIENTS)))
    totals = sum((terms[:, slot] for slot in range(1, N_SLOTS)), terms[:, 0])
    raw_predictions[output, :] = raw_predictions[output, :] + totals


def add_linear_trees(
    device: ArrayDevice,
    trees: FlatTrees,
    terms: LinearTerms,
    tree_range: range,
    X_binned: Array,
    feature_values: Array,
    out: Array,
    by_feature: bool,
) -> None:
    xp, outputs_per_tree = device.xp, trees.values.shape[0]
    n_rows, n_features = feature_values.shape
    n_outputs = out.shape[0] // (n_features if by_feature else 1)
    for tree_index in tree_range if n_rows else ():
        leaves = find_leaves(device, trees, range(tree_index, tree_index + 1), X_binned)[0, :]
        starts, stops = terms.starts[leaves], terms.starts[leaves + 1]
        for k in range(outputs_per_tree):
            output = (tree_index * outputs_per_tree + k) % n_outputs
            totals = trees.values[k, :][leaves]
            for position in range(int(xp.max(stops - starts))):
                has_term = starts + position < stops
                indices = xp.where(has_term, starts + position, 0)
                features = terms.features[indices]
                coefficients = (terms.coefficients[k, :, i][indices] for i in range(N_COEFFICIENTS))
                term = compute_term(feature_values[device.arange(n_rows), features], *coefficients)
                totals = xp.where(has_term, totals + term, totals)
                if by_feature:
                    is_added = has_term & (features == device.arange(n_features)[:, None])
                    span = slice(output * n_features, (output + 1) * n_features)
                    out[span, :] = out[span, :] + xp.where(is_added, term, 0.0)
            if not by_feature:
                out[output, :] = out[output, :] + totals
