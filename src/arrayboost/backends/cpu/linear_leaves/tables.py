"""The (node, slot) tables that the passes over rows take, when a tree's linear leaves are fitted.

`has_term` is true where a leaf has a feature with some value that is not missing. `ranges` holds
those values' minima and maxima. A *standardization* is (3, node, slot): centers, the factors that
scale the centered values to at most 1, and those factors' reciprocals, the radii.
"""

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.linear_terms import (
    CENTER,
    LOWER,
    MAX_INLIER,
    MIN_INLIER,
    N_COEFFICIENTS,
    N_SLOTS,
    PRESENT_MOMENT,
    SLOPE,
    UPPER,
)
from arrayboost.backends.common.node_format import get_feature, get_left_child
from arrayboost.backends.cpu.decorators import jit_inline, jit_kernel

_MIN_RADIUS = 1e-150


def list_path_features(nodes: HostArray, value_indices: HostArray) -> HostArray:
    """Return each slot's feature, or -1. An internal node has its children's features.

    `value_indices` has each feature's column of `feature_values`, or -1 if it takes no slope. Of
    the features that share a column, a path lists the first.
    """
    features = np.full((len(nodes), N_SLOTS), -1)
    _list_path_features(nodes, value_indices, features)
    return features


@jit_kernel
def _list_path_features(nodes: HostArray, value_indices: HostArray, features: HostArray) -> None:
    for node in range(len(nodes)):
        if nodes[node] == 0:
            continue
        feature, left = get_feature(nodes[node]), get_left_child(nodes[node])
        is_new = value_indices[feature] >= 0
        for slot in range(1, N_SLOTS):
            if is_new and features[node, slot] < 0:
                features[node, slot] = feature
            is_new = is_new and value_indices[features[node, slot]] != value_indices[feature]
            features[left, slot] = features[left + 1, slot] = features[node, slot]


@jit_inline
def _set_center(out: HostArray, ranges: HostArray, node: int, slot: int, center: float) -> None:
    minimum, maximum = ranges[0, node, slot], ranges[1, node, slot]
    # Adding zero converts -0.0, whose order among zeros depends on the backend, to 0.0.
    center = min(max(center, minimum), maximum) + 0.0
    radius = max(maximum - center, center - minimum) + 0.0
    out[0, node, slot], out[2, node, slot] = center, radius
    out[1, node, slot] = 1 / radius if radius > _MIN_RADIUS else 0.0


@jit_kernel
def center_on_midpoints(has_term: HostArray, ranges: HostArray, out: HostArray) -> None:
    """Write a standardization to the zeroed `out`."""
    for node in range(len(has_term)):
        out[1, node, 0] = 1.0
        for slot in range(1, N_SLOTS):
            if has_term[node, slot]:
                midpoint = (ranges[0, node, slot] + ranges[1, node, slot]) / 2
                _set_center(out, ranges, node, slot, midpoint)


@jit_kernel
def center_on_means(
    has_term: HostArray, ranges: HostArray, moments: HostArray, standardization: HostArray
) -> bool:
    """Update the `standardization` of `moments`. Return whether any term has missing values."""
    has_missing = False
    for node in range(len(has_term)):
        for slot in range(1, N_SLOTS):
            if has_term[node, slot]:
                present = moments[node, PRESENT_MOMENT, slot]
                has_missing |= present < moments[node, PRESENT_MOMENT, 0]
                shift = moments[node, 0, slot] / max(present, 1) * standardization[2, node, slot]
                _set_center(
                    standardization, ranges, node, slot, standardization[0, node, slot] + shift
                )
    return has_missing


def build_coefficients(
    has_term: HostArray,
    ranges: HostArray,
    inlier_ranges: HostArray,
    standardization: HostArray,
    slopes: HostArray,
    margins: HostArray,
    leaf_values: HostArray,
    max_value: float,
) -> HostArray:
    """Return the (node, coefficient, slot) table in which the term of slot 0 is the leaf's value.

    The bounds are `ranges` plus `margins`. Slopes are shrunk where a training row's total could
    exceed `max_value` in magnitude, and set to 0 where it could overflow.
    """
    table = np.zeros((len(has_term), N_COEFFICIENTS, N_SLOTS))
    table[:, MIN_INLIER], table[:, MAX_INLIER] = inlier_ranges
    arguments = has_term, ranges, standardization, slopes, margins, leaf_values, max_value
    _build_coefficients(*arguments, table)
    return table


@jit_kernel
def _build_coefficients(
    has_term: HostArray,
    ranges: HostArray,
    standardization: HostArray,
    slopes: HostArray,
    margins: HostArray,
    leaf_values: HostArray,
    max_value: float,
    table: HostArray,
) -> None:
    for node in range(len(has_term)):
        table[node, LOWER, 0] = table[node, UPPER, 0] = 1.0
        table[node, SLOPE, 0], extent = leaf_values[node], 0.0
        for slot in range(1, N_SLOTS):
            if has_term[node, slot]:
                extent += abs(slopes[node, slot]) * standardization[2, node, slot]
        max_extent = max_value - abs(leaf_values[node])
        factor = max_extent / extent if extent > max_extent else 1.0
        for slot in range(1, N_SLOTS):
            if has_term[node, slot]:
                table[node, LOWER, slot] = ranges[0, node, slot] - margins[node, slot]
                table[node, CENTER, slot] = standardization[0, node, slot]
                table[node, UPPER, slot] = ranges[1, node, slot] + margins[node, slot]
                table[node, SLOPE, slot] = slopes[node, slot] * factor if extent < np.inf else 0.0
