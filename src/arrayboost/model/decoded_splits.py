"""The splits of an ensemble in terms of an encoder's values and categories, not of bins."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.node_format import (
    get_bin_threshold,
    get_bitset_index,
    get_feature,
    get_left_child,
    select_child,
)
from arrayboost.data.encoding.column_encoder import ColumnEncoder
from arrayboost.model.ensemble import TreeEnsemble


@dataclass(frozen=True, eq=False)
class FeatureSplits:
    """All the splits on one feature."""

    ensemble: TreeEnsemble
    feature: int
    node_indices: HostArray
    """Indices into the nodes of all the trees."""

    @property
    def encoder_index(self) -> int:
        return int(self.ensemble.bin_mapper.feature_to_encoder[self.feature])

    @property
    def encoder(self) -> ColumnEncoder:
        return self.ensemble.bin_mapper.encoders[self.encoder_index]

    @property
    def categories(self) -> HostArray | None:
        """The encoder's unordered or ordered categories, or None if it reads numbers or times."""
        encoder = self.encoder
        return encoder.ordered_categories if encoder.categories is None else encoder.categories

    def get_thresholds(self) -> tuple[HostArray, HostArray]:
        """Return the indices of the nodes that have a threshold, and those thresholds.

        A value goes left if it is at most the threshold. The other nodes send every value right,
        and only missing values left. The feature must not be split by bitset.
        """
        bins = get_bin_threshold(self.ensemble.trees.nodes[self.node_indices])
        thresholds = self.ensemble.bin_mapper.bin_thresholds[self.feature]
        return self.node_indices[bins > 0], thresholds[bins[bins > 0] - 1]

    def route_categories(self) -> Iterator[tuple[int, bool, HostArray]]:
        """Yield each node's index, whether missing values go left, and which `categories` do."""
        trees, bins = self.ensemble.trees, self._bin_categories()
        for index in self.node_indices.tolist():
            node = np.full(len(bins), trees.nodes[index])
            words = trees.sets[get_bitset_index(node, index, bins)]
            goes_left = select_child(node, bins, words) == get_left_child(node)
            yield index, bool(goes_left[0]), goes_left[1:]

    def _bin_categories(self) -> HostArray:
        """Return the bin of missing values, followed by the bin of each category."""
        bin_mapper, encoder = self.ensemble.bin_mapper, self.encoder
        if encoder.encodings is not None:
            values = encoder.encodings[bin_mapper.feature_sources[self.feature][1]]
            return 1 + np.searchsorted(bin_mapper.bin_thresholds[self.feature], values)
        if encoder.ordered_categories is not None:
            ranks = np.arange(len(encoder.ordered_categories))
            return np.append(0, 1 + np.searchsorted(bin_mapper.bin_thresholds[self.feature], ranks))
        assert encoder.categories is not None
        return np.arange(len(encoder.categories) + 1)


def group_splits_by_feature(ensemble: TreeEnsemble) -> list[FeatureSplits]:
    """Return an entry for each feature that some tree splits."""
    indices = np.flatnonzero(ensemble.trees.nodes)
    features = get_feature(ensemble.trees.nodes[indices])
    order = np.argsort(features, kind="stable")
    used_features, starts = np.unique(features[order], return_index=True)
    groups = zip(used_features.tolist(), np.split(indices[order], starts)[1:], strict=True)
    return [FeatureSplits(ensemble, feature, group) for feature, group in groups]


def floor_times(thresholds: HostArray) -> HostArray:
    """Return int64 thresholds that divide integers as `thresholds` do."""
    if thresholds.dtype.kind == "f":
        thresholds = np.floor(np.clip(thresholds, -(2.0**63), np.nextafter(2.0**63, 0)))
    return thresholds.astype(np.int64)
