"""The optional interface by which a tree builder grows a whole tree in one call.

This avoids several calls from Python per level, which would dominate the time of a small tree.
"""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.growth_rules import derive_level_params, derive_level_sampler
from arrayboost.backends.records import FeatureSampler, SplitParams


class TreeGrowthConfig(NamedTuple):
    """The inputs for one tree, from which `common.growth_rules` derives those of each level."""

    split_params: SplitParams
    """The parameters of the root."""
    sampler: FeatureSampler
    random_thresholds: float
    """The probability that a level tries only a few random thresholds."""
    max_leaves: int
    """If not 0, the tree grows best-first."""
    max_pooled_nodes: float
    """See `HistogramPool`. It affects speed, never a result."""

    def get_level_params(self, depth: int) -> tuple[SplitParams, FeatureSampler]:
        """Return the split parameters and the feature sampler of the level at `depth`."""
        sampler = derive_level_sampler(self.sampler, depth)
        params = derive_level_params(self.split_params, depth, sampler.seed, self.random_thresholds)
        return params, sampler


class InteractionConstraints(NamedTuple):
    """Each root-to-leaf path may use at most `max_columns` columns, all from one group."""

    feature_to_column: HostArray
    group_masks: HostArray
    """(group, feature) booleans."""
    max_columns: int

    @staticmethod
    def create_single_group(
        feature_to_column: HostArray, max_columns: int | None = None
    ) -> "InteractionConstraints":
        """Return constraints with a single group that holds every column."""
        n_features = len(feature_to_column)
        group_masks = np.ones((1, n_features), bool)
        return InteractionConstraints(feature_to_column, group_masks, max_columns or n_features)

    def restrict_features(self, feature_mask: HostArray) -> "InteractionConstraints":
        """Return constraints that also exclude the columns that are not in `feature_mask`."""
        return self._replace(group_masks=self.group_masks & feature_mask)


class SupportsFusedGrowth:
    @abstractmethod
    def grow_tree(
        self, config: TreeGrowthConfig, interactions: InteractionConstraints | None
    ) -> bool:
        """Grow the whole tree in one call, after `initialize_root`.

        The tree equals that of depthwise growth. Return False, with no state changed, if the
        builder does not support `config`.
        """


class ForestTree(NamedTuple):
    nodes: HostArray
    """Packed, in level order."""
    bitsets: HostArray
    """(n_nodes, 4), zero for all but categorical splits; (0, 4) if no feature is categorical."""
    sums: HostArray
    """Those that `TreeBuilder.compute_leaf_sums` returns, at the scales of `initialize_root`."""


class SupportsForestGrowth:
    @abstractmethod
    def grow_forest_tree(
        self, config: TreeGrowthConfig, frequency_weights: HostArray, quantized_weights: HostArray
    ) -> ForestTree | None:
        """Grow an unconstrained tree with shuffled features, after `initialize_root`.

        The tree equals that of depthwise growth, but `leaves` is 0 for rows outside the sample.
        Return None, with no state changed, if the builder does not support the tree.
        """
