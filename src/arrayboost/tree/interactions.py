"""Interaction constraints for depthwise growth: a node's path determines its allowed features."""

from typing import NamedTuple

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.node_format import LOW_32_BITS, get_feature
from arrayboost.backends.fused_growth import InteractionConstraints
from arrayboost.backends.host import compute_level_masks
from arrayboost.backends.records import FeatureSampler


class RangeSampling(NamedTuple):
    """Feature sampling that draws base features, each together with its range features."""

    feature_to_base: HostArray
    n_sampled: int
    prime: int
    """`n_sampled` and `prime` replace those of the `FeatureSampler`."""


class InteractionTracker:
    """The paths from the root to the nodes of a growing tree's deepest level.

    `paths` is (n_level_nodes, depth): the feature of each ancestor. `path_ids` holds each path's
    last 32 left/right decisions. Best-first growth samples features by path ID rather than by
    position in the level, so that the order of splitting does not matter.
    """

    def __init__(
        self,
        interactions: InteractionConstraints,
        is_best_first: bool,
        range_sampling: RangeSampling | None = None,
    ) -> None:
        if range_sampling:
            base = slice(range_sampling.feature_to_base.max() + 1)
            interactions = interactions._replace(
                feature_to_column=interactions.feature_to_column[base],
                group_masks=np.ascontiguousarray(interactions.group_masks[:, base]),
            )
        self.range_sampling = range_sampling
        self.interactions, self.is_best_first = interactions, is_best_first
        self.paths, self.path_ids = np.empty((1, 0), np.int64), np.zeros(1, np.int64)

    def sample_features(self, sampler: FeatureSampler) -> HostArray:
        """Return the (n_level_nodes, n_features) mask of features sampled from those allowed."""
        feature_mask = np.empty((len(self.paths), len(self.interactions.feature_to_column)), bool)
        streams = self.path_ids if self.is_best_first else np.arange(len(self.paths))
        if self.range_sampling is None:
            compute_level_masks(self.paths, streams, self.interactions, sampler, feature_mask)
            return feature_mask
        feature_to_base, n_sampled, prime = self.range_sampling
        paths = feature_to_base.take(self.paths)
        sampler = sampler._replace(n_sampled=n_sampled, prime=prime)
        compute_level_masks(paths, streams, self.interactions, sampler, feature_mask)
        return feature_mask.take(feature_to_base, axis=1)

    def advance_to_children(self, level: HostArray) -> None:
        """Move to the next level, given the packed nodes of the current one."""
        self.paths = np.column_stack([self.paths, get_feature(level)])[level != 0].repeat(2, axis=0)
        self.path_ids = np.add.outer(2 * self.path_ids[level != 0], [0, 1]).ravel() & LOW_32_BITS
