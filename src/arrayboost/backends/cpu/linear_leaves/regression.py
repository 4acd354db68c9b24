"""The ridge regressions of one tree's linear leaves, from their moments.

Every node gets a regression of the Newton step on its path's features, which is penalized towards
its parent's slopes rather than towards 0. A narrow leaf at the edge of the data thus extrapolates
the trend of the rows around it, and not its own noise. A node's statistics are merged from its
children's, so the internal nodes cost no pass over rows.

Only arithmetic in a fixed order is used, so the result is the same on every machine. Features are
in units of their spread, and slot 0 of every array is unused.
"""

from typing import NamedTuple

import numpy as np
from numba import float64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.linear_terms import GRADIENT_MOMENT, N_SLOTS, PRESENT_MOMENT
from arrayboost.backends.common.node_format import get_left_child
from arrayboost.backends.cpu.decorators import jit_inline, jit_kernel
from arrayboost.backends.cpu.simd.intrinsics import allocate_on_stack

_MATRIX_SIZE = N_SLOTS * N_SLOTS
_RELATIVE_PENALTY = 1e-9
"""Times a feature's variance. It exceeds the rounding errors of collinear features."""


class _NodeStats(NamedTuple):
    hessians: HostArray
    gradients: HostArray
    means: HostArray
    """(node, slot) hessian-weighted means, or NaN if every value is missing."""
    covariances: HostArray
    """(node, slot, slot) hessian-weighted sums of products of deviations from the means."""
    products: HostArray
    """(node, slot) sums of gradients times deviations from the means."""


def solve_leaf_slopes(
    nodes: HostArray,
    is_used: HostArray,
    moments: HostArray,
    scales: tuple[float, float],
    standardization: HostArray,
    spreads: HostArray,
    penalty: float,
) -> HostArray:
    """Return the (node, slot) slopes of the Newton step, per unit of the features.

    `moments` were summed with `standardization`, and with the hessian and gradient `scales`.
    `penalty` multiplies the squared change from a parent's slopes, per unit of `spreads`.
    """
    shape, slopes = spreads.shape, np.zeros(spreads.shape)
    sums = np.empty(len(nodes)), np.empty(len(nodes))
    stats = _NodeStats(*sums, np.empty(shape), np.empty((*shape, N_SLOTS)), np.empty(shape))
    centers, radii = standardization[::2] / spreads
    _solve_tree(nodes, is_used, moments, *scales, centers, radii, spreads, penalty, stats, slopes)
    return slopes


@jit_inline
def _count_slots(is_used: HostArray) -> int:
    count = 1
    for slot in range(1, N_SLOTS):
        count += is_used[slot]
    return count


@jit_inline
def _decode_moments(
    stats: _NodeStats,
    leaf: int,
    moments: HostArray,
    scales: tuple[float, float],
    centers: HostArray,
    radii: HostArray,
) -> None:
    hessian_scale, gradient_scale = scales
    hessian, gradient = max(float(moments[0, 0]), 1.0), float(moments[GRADIENT_MOMENT, 0])
    stats.hessians[leaf], stats.gradients[leaf] = hessian / hessian_scale, gradient / gradient_scale
    for i in range(1, N_SLOTS):
        mean = moments[0, i] / hessian
        is_present = moments[PRESENT_MOMENT, i] > 0
        stats.means[leaf, i] = centers[i] + mean * radii[i] if is_present else np.nan
        product = moments[GRADIENT_MOMENT, i] - mean * gradient
        stats.products[leaf, i] = product / gradient_scale * radii[i]
        for j in range(1, i + 1):
            covariance = (moments[j, i] - mean * moments[0, j]) / hessian_scale
            stats.covariances[leaf, i, j] = covariance * radii[i] * radii[j]


@jit_inline
def _merge_children(stats: _NodeStats, node: int, left: int, n_slots: int) -> None:
    """Add the children's statistics and the part that is due to the difference of their means."""
    hessians, gradients, means, covariances, products = stats
    right, differences = left + 1, allocate_on_stack(float64, N_SLOTS)
    hessians[node] = hessians[left] + hessians[right]
    gradients[node] = gradients[left] + gradients[right]
    left_share, right_share = hessians[left] / hessians[node], hessians[right] / hessians[node]
    gradient_difference = gradients[right] * left_share - gradients[left] * right_share
    for i in range(1, n_slots):
        left_mean = means[right, i] if np.isnan(means[left, i]) else means[left, i]
        difference = differences[i] = (
            0.0 if np.isnan(means[right, i]) else means[right, i] - left_mean
        )
        means[node, i] = left_mean + difference * right_share
        products[node, i] = (
            products[left, i] + products[right, i] + difference * gradient_difference
        )
        for j in range(1, i + 1):
            between = hessians[left] * right_share * difference * differences[j]
            covariances[node, i, j] = covariances[left, i, j] + covariances[right, i, j] + between


@jit_inline
def _update_slopes(
    stats: _NodeStats, node: int, n_slots: int, penalty: float, slopes: HostArray
) -> None:
    """Replace the parent's `slopes` with the node's, by symmetric Gaussian elimination.

    A feature whose pivot is lost to rounding keeps its parent's slope.
    """
    covariances = stats.covariances[node]
    matrix, steps = allocate_on_stack(float64, _MATRIX_SIZE), allocate_on_stack(float64, N_SLOTS)
    for i in range(1, n_slots):
        steps[i] = -stats.products[node, i]
        for j in range(1, n_slots):
            matrix[i * N_SLOTS + j] = covariances[max(i, j), min(i, j)]
            steps[i] -= matrix[i * N_SLOTS + j] * slopes[j]
        matrix[i * N_SLOTS + i] += penalty + _RELATIVE_PENALTY * abs(covariances[i, i])
    for i in range(1, n_slots):
        if not matrix[i * N_SLOTS + i] > penalty / 2:
            matrix[i * N_SLOTS + i] = np.inf
        for j in range(i + 1, n_slots):
            multiplier = matrix[j * N_SLOTS + i] / matrix[i * N_SLOTS + i]
            steps[j] -= multiplier * steps[i]
            for k in range(i + 1, j + 1):
                matrix[j * N_SLOTS + k] -= multiplier * matrix[k * N_SLOTS + i]
    for i in range(n_slots - 1, 0, -1):
        for j in range(i + 1, n_slots):
            steps[i] -= matrix[j * N_SLOTS + i] * steps[j]
        steps[i] /= matrix[i * N_SLOTS + i]
        slopes[i] += steps[i]


@jit_kernel
def _solve_tree(
    nodes: HostArray,
    is_used: HostArray,
    moments: HostArray,
    hessian_scale: float,
    gradient_scale: float,
    centers: HostArray,
    radii: HostArray,
    spreads: HostArray,
    penalty: float,
    stats: _NodeStats,
    slopes: HostArray,
) -> None:
    for node in range(len(nodes) - 1, -1, -1):
        if nodes[node] == 0:
            scales = hessian_scale, gradient_scale
            _decode_moments(stats, node, moments[node], scales, centers[node], radii[node])
        else:
            _merge_children(stats, node, get_left_child(nodes[node]), _count_slots(is_used[node]))
    for node in range(len(nodes)):
        _update_slopes(stats, node, _count_slots(is_used[node]), penalty, slopes[node])
        left = get_left_child(nodes[node])
        for slot in range(N_SLOTS):
            if nodes[node] != 0:
                slopes[left, slot] = slopes[left + 1, slot] = slopes[node, slot]
            slopes[node, slot] /= spreads[node, slot]
