"""Converting earlier trees to the `BinMapper` of a warm start, without changing predictions.

A warm start fits its own bin mapper, so that its trees can split on new categories and thresholds.
Each feature of the earlier trees is mapped to a feature with the same encoding and the required
thresholds. If there is none, it is appended as a secondary feature that no new tree uses.
"""

from collections import defaultdict
from dataclasses import fields, replace

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.node_format import (
    CATEGORICAL_SPLIT,
    get_bin_threshold,
    get_feature,
    pack_split,
)
from arrayboost.backends.records import MAX_THRESHOLDS, N_BIN_VALUES, LinearTerms
from arrayboost.data.bin_mapper import BinMapper
from arrayboost.data.encoding.column_encoder import ColumnEncoder


def align_nodes(
    nodes: HostArray, source: BinMapper, target: BinMapper
) -> tuple[HostArray, BinMapper]:
    """Return `nodes` reindexed for an extension of `target`, and that extension.

    The extension is `target` itself if no feature was appended.
    """
    is_split = nodes != 0
    features, split_bins = get_feature(nodes[is_split]), get_bin_threshold(nodes[is_split])
    used_splits, split_indices = np.unique(
        features * N_BIN_VALUES + split_bins, return_inverse=True
    )
    used_features, used_bins = np.divmod(used_splits, N_BIN_VALUES)
    builder, new_splits = _BinMapperBuilder(target), np.empty_like(used_splits)
    locations = {
        index: builder.find_or_append_encoder(source, index, used_features, used_bins)
        for index in np.unique(source.feature_to_encoder[used_features]).tolist()
    }
    bin_mapper = builder.build_bin_mapper()
    for feature in np.unique(used_features).tolist():
        index, position = source.feature_sources[feature]
        new_feature = bin_mapper.get_features(locations[index])[position]
        span = slice(*np.searchsorted(used_features, [feature, feature + 1]))
        new_bins = used_bins[span].copy()
        has_threshold = (new_bins > 0) & (new_bins != CATEGORICAL_SPLIT)
        thresholds = source.bin_thresholds[feature][new_bins[has_threshold] - 1]
        new_bins[has_threshold] = 1 + np.searchsorted(
            bin_mapper.bin_thresholds[new_feature], thresholds
        )
        new_splits[span] = pack_split(new_feature, new_bins, 0)
    aligned = nodes.copy()
    aligned[is_split] += new_splits[split_indices] - pack_split(features, split_bins, 0)
    return aligned, bin_mapper


def align_terms(terms: LinearTerms, nodes: HostArray, aligned_nodes: HostArray) -> LinearTerms:
    """Reindex `terms` as `align_nodes` did `nodes`. Each term's feature is that of some split."""
    is_split = nodes != 0
    new_features = np.zeros(get_feature(nodes).max() + 1, np.int64)
    new_features[get_feature(nodes[is_split])] = get_feature(aligned_nodes[is_split])
    return terms._replace(features=new_features[terms.features])


class _BinMapperBuilder:
    def __init__(self, target: BinMapper) -> None:
        self.target, self.encoders = target, list(target.encoders)
        self.columns = list(target.secondary_columns)
        self.appended_thresholds: dict[int, list[HostArray]] = {}
        self.encoders_by_column = defaultdict(list)
        for index, column in enumerate(target.encoder_to_column):
            self.encoders_by_column[column].append(index)

    def find_or_append_encoder(
        self, source: BinMapper, index: int, features: HostArray, split_bins: HostArray
    ) -> int:
        """Return the index of an encoder that can replace encoder `index` of `source`.

        `features` and `split_bins` list the splits in use, sorted by feature. If no existing
        encoder fits, one is appended.
        """
        encoder, column = source.encoders[index], source.encoder_to_column[index]
        required = [
            _get_used_thresholds(
                source,
                feature,
                split_bins[slice(*np.searchsorted(features, [feature, feature + 1]))],
            )
            for feature in source.get_features(index)
        ]
        for candidate in self.encoders_by_column[column]:
            if _is_same_encoder(self.encoders[candidate], encoder) and self._merge_thresholds(
                candidate, required
            ):
                return candidate
        appended = len(self.encoders)
        self.encoders.append(encoder)
        self.columns.append(column)
        self.encoders_by_column[column].append(appended)
        self.appended_thresholds[appended] = required
        return appended

    def _merge_thresholds(self, index: int, required: list[HostArray]) -> bool:
        """Return whether encoder `index` has the `required` thresholds, adding them if appended."""
        is_appended = index in self.appended_thresholds
        existing = self.appended_thresholds.get(index) or [
            self.target.bin_thresholds[feature] for feature in self.target.get_features(index)
        ]
        merged = []
        for bin_thresholds, additional in zip(existing, required, strict=True):
            if len(additional) and bin_thresholds.dtype != additional.dtype:
                return False
            merged.append(np.union1d(bin_thresholds, additional.astype(bin_thresholds.dtype)))
            if len(merged[-1]) > (MAX_THRESHOLDS if is_appended else len(bin_thresholds)):
                return False
        if is_appended:
            self.appended_thresholds[index] = merged
        return True

    def build_bin_mapper(self) -> BinMapper:
        if not self.appended_thresholds:
            return self.target
        bin_thresholds = self.target.bin_thresholds + [
            thresholds for group in self.appended_thresholds.values() for thresholds in group
        ]
        return replace(
            self.target,
            encoders=self.encoders,
            bin_thresholds=bin_thresholds,
            secondary_columns=tuple(self.columns),
        )


def _get_used_thresholds(bin_mapper: BinMapper, feature: int, split_bins: HostArray) -> HostArray:
    """A native categorical feature needs all of its thresholds, which separate the categories."""
    bin_thresholds = bin_mapper.bin_thresholds[feature]
    return (
        bin_thresholds
        if bin_mapper.is_categorical[feature]
        else bin_thresholds[split_bins[split_bins > 0] - 1]
    )


def _is_same_encoder(first: ColumnEncoder, second: ColumnEncoder) -> bool:
    pairs = ((getattr(first, field.name), getattr(second, field.name)) for field in fields(first))
    return first is second or all(np.array_equal(*pair) for pair in pairs)
