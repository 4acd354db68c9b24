"""Fitting linear leaves: the slopes that a grown tree's leaves add to their constant values.

Each term is centered on its feature's hessian-weighted mean in the leaf. The constant is then
independent of the slopes, and keeps the value that the loss gives it. `common.linear_terms` defines
path values and moments, and `cpu.linear_leaves` the tables and the regression.
"""

import math
from typing import NamedTuple

import numpy as np

from arrayboost.arrays import Array, HostArray
from arrayboost.backends import host
from arrayboost.backends.common.linear_terms import N_SLOTS
from arrayboost.backends.common.tree_rules import compute_newton_step
from arrayboost.backends.interface import Backend
from arrayboost.backends.records import LeafValueParams, LinearTerms, PathRows
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.feature_values import compute_quartiles
from arrayboost.data.weights import Weights
from arrayboost.tree.grower import GrownTree

MAX_EXTRAPOLATION = 10.0
"""A term is constant from this many spreads beyond the values of its leaf's training rows."""
OUTLIER_DISTANCE = 100.0
"""A value over this many spreads beyond its feature's quartiles counts as missing."""
_L2_FRACTION, _NOISE_PENALTY = 0.01, 0.16


class LeafPaths(NamedTuple):
    """The features on the paths of one tree. The arrays end with the axes (node, slot)."""

    rows: PathRows
    features: HostArray
    spreads: HostArray
    is_used: HostArray
    has_term: HostArray
    ranges: HostArray
    inlier_ranges: HostArray


class LeafSlopes(NamedTuple):
    """The regressions of one output."""

    standardization: HostArray
    slopes: HostArray
    """Those of the Newton step, per unit of the features."""


class LeafRegressor:
    """Fits the linear leaves of one tree at a time, whose path values share a buffer."""

    def __init__(self, backend: Backend, data: BinnedDataset, l2: float) -> None:
        """`l2` must be positive, and in the units of the hessians."""
        self.backend, self.communicator, self.l2 = backend, data.shard.communicator, l2
        features, self.feature_values = data.get_feature_values(backend)
        lower, upper = compute_quartiles(data.bin_mapper)[:, features]
        self.spreads = upper - lower
        distances = OUTLIER_DISTANCE * self.spreads
        self.inlier_ranges = np.array([lower - distances, upper + distances])
        value_indices = np.full(data.n_features, -1)
        value_indices[features] = np.arange(len(features))
        self.value_indices = value_indices[data.bin_mapper.feature_to_base]
        self.path_values = backend.allocate_path_values(data.n_rows)

    def gather_paths(self, nodes: HostArray, leaves: Array, sample: Weights) -> LeafPaths | None:
        """Return None if no leaf has a term. The result is valid until the next call."""
        features = host.list_path_features(nodes, self.value_indices)
        if not (is_used := features >= 0).any():
            return None
        columns = self.value_indices[features] * is_used
        rows = PathRows(self.path_values, leaves, sample.frequency_weights)
        inlier_ranges = self.inlier_ranges.take(columns, axis=1)
        inlier_ranges[:, :, 0] = 1.0
        local_ranges = self.backend.gather_path_values(
            self.feature_values, columns, inlier_ranges, rows
        )
        ranges, *others = self.communicator.allgather(local_ranges)
        for minima, maxima in others:
            ranges = np.array([np.minimum(ranges[0], minima), np.maximum(ranges[1], maxima)])
        ranges = ranges + 0.0  # Backends differ in the sign of a zero.
        has_term = is_used & (ranges[0] <= ranges[1])
        if not has_term.any():
            return None
        return LeafPaths(
            rows, features, self.spreads[columns], is_used, has_term, ranges, inlier_ranges
        )

    def fit_slopes(self, paths: LeafPaths, tree: GrownTree, gradient_stats: Array) -> LeafSlopes:
        """`tree` has the leaf sums of the weighted `gradient_stats`."""

        def sum_moments(standardization: HostArray) -> HostArray:
            arguments = paths.rows, gradient_stats, standardization[:2], tree.scales
            return self.communicator.allreduce_sum(self.backend.sum_leaf_moments(*arguments))

        standardization = np.zeros((3, len(paths.features), N_SLOTS))
        host.center_on_midpoints(paths.has_term, paths.ranges, standardization)
        moments, centered = sum_moments(standardization), standardization.copy()
        if host.center_on_means(paths.has_term, paths.ranges, moments, centered):
            # Missing values are imputed with the centers, which must then be the means.
            moments, standardization = sum_moments(centered), centered
        penalty = _L2_FRACTION * self.l2 + _compute_noise_penalty(tree)
        arguments = moments, tree.scales[:2], standardization, paths.spreads, penalty
        slopes = host.solve_leaf_slopes(tree.topology.nodes, paths.is_used, *arguments)
        return LeafSlopes(centered, slopes)


def _compute_noise_penalty(tree: GrownTree) -> float:
    """Return a fraction of the mean leaf's hessian that grows as the tree fits more noise.

    The splits of a tree on noise have similar gains, whereas a signal gives a few most of the gain.
    """
    gains = np.sort(tree.topology.gains[tree.topology.nodes != 0]).tolist()
    mean_gain = math.fsum(gain / len(gains) for gain in gains)
    median = gains[len(gains) // 2]
    ratio = median / mean_gain if 0 <= median < mean_gain else 1.0
    return _NOISE_PENALTY * ratio * ratio * math.fsum(tree.hessian.tolist()) / (len(gains) + 1)


def estimate_step_ratio(tree: GrownTree, steps: HostArray, params: LeafValueParams) -> float:
    """Return the factor from Newton steps to the loss's (1, node) `steps`, for scaling slopes.

    It is 1 for most losses. Where it varies between leaves, as for quantiles, it is their median,
    weighted by the gradient sums.
    """
    gradients = tree.gradients[0]
    newton_steps = compute_newton_step(gradients, tree.hessian, params.l2, params.min_hessian)
    (leaves,) = newton_steps.nonzero()
    if not len(leaves):
        return 0.0
    ratios = steps[0][leaves] / newton_steps[leaves]
    order = ratios.argsort(kind="stable")
    weights = np.abs(gradients[leaves[order]]).cumsum()
    return max(float(ratios[order[weights.searchsorted(weights[-1] / 2)]]), 0.0)


def build_terms(
    paths: LeafPaths, fitted: LeafSlopes, factor: float, leaf_values: HostArray, max_value: float
) -> tuple[HostArray, LinearTerms]:
    """Multiply the slopes by `factor`. Return the table for `add_path_terms`, and the terms."""
    has_term, margins = paths.has_term, MAX_EXTRAPOLATION * paths.spreads
    arguments = fitted.standardization, fitted.slopes * factor, margins, leaf_values, max_value
    table = host.build_coefficients(has_term, paths.ranges, paths.inlier_ranges, *arguments)
    nodes, slots = has_term.nonzero()
    starts = nodes.searchsorted(np.arange(len(has_term) + 1))
    return table, LinearTerms(starts, paths.features[has_term], table[nodes, :, slots][None])
