"""A bin mapper with the imported trees' thresholds and categories, and the nodes that use it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.node_format import CATEGORICAL_SPLIT, pack_node, pack_split
from arrayboost.backends.records import MAX_THRESHOLDS
from arrayboost.data.bin_mapper import BinMapper
from arrayboost.data.binning.thresholds import split_at
from arrayboost.data.columns import EMPTY, NUMBER
from arrayboost.data.encoding.column_encoder import ColumnEncoder
from arrayboost.io.treelite.importer.categories import convert_labels, encode_categorical_splits
from arrayboost.io.treelite.importer.nodes import NodeTable
from arrayboost.io.treelite.importer.rounding import exclude_zero_interval, widen_float32_thresholds
from arrayboost.io.treelite.importer.source import Source


def encode_nodes(source: Source, table: NodeTable) -> tuple[BinMapper, HostArray, HostArray]:
    """Return the bin mapper, and the `nodes` and `sets` of `FlatTrees`."""
    builder, n_columns = _FeatureBuilder(source, table), source.treelite_model.num_feature
    splits = np.flatnonzero(table.left_children)
    columns = table.features[splits]
    if np.any((columns < 0) | (columns >= n_columns)):
        raise ValueError(f"a split uses a feature outside its {n_columns} features")
    if source.feature_to_column is not None:
        columns = source.feature_to_column[columns]
    order = np.argsort(columns, stable=True)
    bounds = np.searchsorted(columns[order], np.arange(n_columns + 1))
    secondary = {}
    for column, nodes in enumerate(split_at(splits[order], bounds)):
        is_categorical = table.is_categorical[nodes]
        if is_categorical.any() or column in source.categorical_columns:
            builder.add_categorical(column, nodes[is_categorical])
            if not is_categorical.all():
                secondary[column] = nodes[~is_categorical]
        else:
            builder.add_numerical(column, nodes)
    for column, nodes in secondary.items():
        builder.add_numerical(column, nodes)
    return builder.build(tuple(secondary))


class _FeatureBuilder:
    """Appends encoders, and records the base feature and threshold index of the nodes of each."""

    def __init__(self, source: Source, table: NodeTable) -> None:
        self.source, self.table, self.values = source, table, table.thresholds
        if source.zero_tolerance:
            self.values = exclude_zero_interval(self.values, source.zero_tolerance)
        if source.rounds_to_float32:
            self.values = widen_float32_thresholds(self.values)
        self.encoders: list[ColumnEncoder] = []
        self.bin_thresholds: list[HostArray] = []
        self.base_features, self.threshold_indices = np.zeros((2, len(self.values)), np.int64)
        self.bitsets: HostArray | None = None

    def add_numerical(self, column: int, nodes: HostArray) -> None:
        values, missing_range = self.values[nodes], self.source.missing_ranges.get(column)
        encoder = ColumnEncoder(NUMBER, missing_range=missing_range)
        if (labels := self.source.category_labels.get(column)) is not None:
            encoder, values = _create_ordinal_encoder(labels, missing_range, values)
        thresholds, self.threshold_indices[nodes] = np.unique(values, return_inverse=True)
        self.base_features[nodes] = len(self.bin_thresholds)
        self.encoders.append(encoder)
        self.bin_thresholds.append(thresholds)

    def add_categorical(self, column: int, nodes: HostArray) -> None:
        encoder, output_indices, bitsets = encode_categorical_splits(
            self.table.category_lists[nodes],
            self.table.missing_go_right[nodes],
            self.source.category_labels.get(column),
            self.source.missing_ranges.get(column),
        )
        if self.bitsets is None:
            self.bitsets = np.zeros((len(self.values), 4), np.int64)
        self.bitsets[nodes] = bitsets
        self.base_features[nodes] = len(self.bin_thresholds) + output_indices
        self.encoders.append(encoder)
        self.bin_thresholds += map(encoder.compute_native_thresholds, range(encoder.n_features))

    def build(self, secondary_columns: tuple[int, ...]) -> tuple[BinMapper, HostArray, HostArray]:
        table = self.table
        undivided = BinMapper(
            self.encoders, self.bin_thresholds, self.source.names, secondary_columns
        )
        bin_mapper = undivided.divide_into_ranges()
        # In this order, each base feature is followed by its range features.
        order = np.argsort(bin_mapper.feature_to_base, stable=True)
        range_indices, indices_in_range = np.divmod(self.threshold_indices, MAX_THRESHOLDS)
        features = order[np.argsort(order)[self.base_features] + range_indices]
        bins = np.where(table.is_categorical, CATEGORICAL_SPLIT, indices_in_range + 1)
        nodes = pack_node(pack_split(features, bins, table.missing_go_right), table.left_children)
        bitsets = np.zeros(4, np.int64) if self.bitsets is None else self.bitsets.ravel()
        return bin_mapper, np.where(table.left_children > 0, nodes, 0), bitsets


def _create_ordinal_encoder(
    labels: Sequence[Any], missing_range: tuple[float, float] | None, thresholds: HostArray
) -> tuple[ColumnEncoder, HostArray]:
    """Return an encoder that ranks `labels`, and `thresholds` converted from codes to its ranks."""
    kind, values = convert_labels(labels)
    codes = np.arange(len(values))
    if missing_range is not None:
        codes = codes[(codes < missing_range[0]) | (codes > missing_range[1])]
    if not len(codes):
        return ColumnEncoder(EMPTY), thresholds
    ranks = np.searchsorted(codes, thresholds, side="right") - 0.5
    return ColumnEncoder(kind, ordered_categories=values[codes]), ranks
