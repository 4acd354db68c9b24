"""The feature matrix: the inputs as float64 values, which the trees split as they would split bins.

Numbers are not binned, since a value's bin is at most b exactly when the value is at most threshold
b. Categories become their codes or target encodings. Integers too wide for float64 become bins.
A column contributes the features of each of its encoders that some split uses.
"""

from typing import Any, NamedTuple

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.node_format import get_bin_threshold, get_feature
from arrayboost.data.bin_mapper import BinMapper
from arrayboost.data.columns import TEXT
from arrayboost.data.encoding.column_encoder import ColumnEncoder
from arrayboost.data.matrix import MISSING_INTEGER
from arrayboost.io.onnx.graph import GraphBuilder, Tensor
from arrayboost.io.onnx.inputs import InputSpec, has_matrix_input, has_wide_integers
from arrayboost.io.onnx.text import add_parser

CODE_OFFSET = 256.0
"""Added to codes. ONNX Runtime 1.23 takes exponential time to load nested sets of small numbers."""
_BINARY_SEARCH_STEPS = (128, 64, 32, 16, 8, 4, 2, 1)


class FeatureMatrix(NamedTuple):
    tensor: Tensor
    feature_indices: HostArray
    """The column of `tensor` that holds each feature. Only valid for features that trees use."""
    thresholds: list[HostArray]
    """Each feature's bin thresholds, in the units of `tensor`."""


def add_features(
    graph: GraphBuilder, bin_mapper: BinMapper, inputs: list[InputSpec], nodes: HostArray
) -> FeatureMatrix:
    splits = nodes[nodes != 0]
    used_encoders = np.unique(bin_mapper.feature_to_encoder[get_feature(splits)]).tolist()
    if has_matrix_input(bin_mapper):
        _check_float_precision(bin_mapper, splits)
        return _encode_matrix(graph, bin_mapper, inputs[0].name, used_encoders)
    return _encode_columns(graph, bin_mapper, inputs, used_encoders)


def _check_float_precision(bin_mapper: BinMapper, splits: HostArray) -> None:
    for feature in np.unique(get_feature(splits)).tolist():
        column = bin_mapper.feature_to_column[feature]
        split_values = bin_mapper.bin_thresholds[feature]
        encoder = bin_mapper.encoders[bin_mapper.feature_to_encoder[feature]]
        if encoder.categories is not None:
            split_values = encoder.categories
        elif has_wide_integers(split_values):
            bins = get_bin_threshold(splits[get_feature(splits) == feature])
            split_values = split_values[bins[bins > 0] - 1]
        if has_wide_integers(split_values):
            raise ValueError(
                f"Column {column} is split between integers beyond 2**53, which a float64 input "
                "cannot distinguish. Fit on a data frame, whose columns are exported with separate "
                "dtypes, or convert X to float64."
            )


def _encode_matrix(
    graph: GraphBuilder, bin_mapper: BinMapper, X: Tensor, used_encoders: list[int]
) -> FeatureMatrix:
    """Numeric features are read from X itself, and categorical features are appended to it."""
    blocks, width = [graph.add_cast(X, np.float64)], bin_mapper.n_columns
    feature_indices = bin_mapper.feature_to_column.copy()
    for index in used_encoders:
        if (encoder := bin_mapper.encoders[index]).categories is not None or encoder.missing_range:
            column = graph.add_node(
                "Gather", blocks[0], bin_mapper.encoder_to_column[index], axis=1
            )
            column = _mask_missing_range(graph, encoder, column, np.float64)
            if encoder.categories is None:
                blocks.append(_convert_to_floats(graph, column, column, np.float64))
            else:
                blocks.append(_encode_categories(graph, encoder, column, np.float64))
            feature_indices[bin_mapper.get_features(index)] = width + np.arange(encoder.n_features)
            width += encoder.n_features
    return FeatureMatrix(_concat_blocks(graph, blocks), feature_indices, bin_mapper.bin_thresholds)


def _encode_columns(
    graph: GraphBuilder, bin_mapper: BinMapper, inputs: list[InputSpec], used_encoders: list[int]
) -> FeatureMatrix:
    blocks, thresholds = [], list(bin_mapper.bin_thresholds)
    for index in used_encoders:
        encoder, feature = bin_mapper.encoders[index], bin_mapper.get_features(index).start
        column, dtype, *_ = inputs[bin_mapper.encoder_to_column[index]]
        column = _mask_missing_range(graph, encoder, column, dtype)
        # After a warm start, a column that was once parsed from text can have a numeric input.
        if encoder.categories is None and encoder.text_format is not None and dtype is object:
            column, dtype = add_parser(graph, encoder.text_format, column)
        if encoder.categories is not None:
            blocks.append(_encode_categories(graph, encoder, column, dtype))
        elif encoder.ordered_categories is not None:
            ranks = np.append(np.nan, np.arange(len(encoder.ordered_categories)))[:, None]
            codes = _look_up_codes(graph, encoder.ordered_categories, column, dtype)
            blocks.append(graph.add_node("Gather", ranks, codes))
        elif has_wide_integers(thresholds[feature]):
            bins = _search_sorted(graph, _cast_exactly(thresholds[feature], dtype), column)
            blocks.append(_convert_to_floats(graph, bins, column, dtype))
            thresholds[feature] = np.arange(len(thresholds[feature]))
        else:
            blocks.append(_convert_to_floats(graph, column, column, dtype))
    # Trees without splits still need a matrix, for its row count.
    blocks = blocks or [graph.broadcast_row(np.zeros(1), inputs[0].name)]
    feature_indices = np.cumsum(np.isin(bin_mapper.feature_to_encoder, used_encoders)) - 1
    return FeatureMatrix(_concat_blocks(graph, blocks), feature_indices, thresholds)


def _mask_missing_range(
    graph: GraphBuilder, encoder: ColumnEncoder, column: Tensor, dtype: type
) -> Tensor:
    if encoder.missing_range is None:
        return column
    if dtype is not np.float64:
        raise ValueError(
            f"A column of {np.dtype(dtype)} cannot be exported with the original model's marker "
            "for missing values. Convert it to float64 before a warm start."
        )
    low, high = encoder.missing_range
    is_above_low = graph.add_node("GreaterOrEqual", column, low)
    is_missing = graph.add_node("And", is_above_low, graph.add_node("LessOrEqual", column, high))
    return graph.add_node("Where", is_missing, np.nan, column)


def _concat_blocks(graph: GraphBuilder, blocks: list[Tensor]) -> Tensor:
    return blocks[0] if len(blocks) == 1 else graph.add_node("Concat", *blocks, axis=1)


def _convert_to_floats(graph: GraphBuilder, values: Tensor, column: Tensor, dtype: type) -> Tensor:
    """Return `values` as (row, 1) floats, with NaN where `column`, of `dtype`, is missing."""
    floats = graph.add_cast(values, np.float64)
    if dtype is np.int64:
        is_missing = graph.add_node("Equal", column, MISSING_INTEGER)
        floats = graph.add_node("Where", is_missing, np.nan, floats)
    return graph.add_node("Unsqueeze", floats, [1])


def _search_sorted(graph: GraphBuilder, thresholds: HostArray, column: Tensor) -> Tensor:
    """Return the number of `thresholds` below each value, by an unrolled binary search."""
    dtype = thresholds.dtype
    padded = np.full(sum(_BINARY_SEARCH_STEPS) + 1, np.iinfo(dtype).max, dtype)
    padded[1 : len(thresholds) + 1] = thresholds
    table, count = graph.add_constant(padded), graph.add_constant(0)
    for step in _BINARY_SEARCH_STEPS:
        candidate = graph.add_node("Add", count, step)
        is_above = graph.add_node("Greater", column, graph.add_node("Gather", table, candidate))
        count = graph.add_node("Where", is_above, candidate, count)
    return count


def _encode_categories(
    graph: GraphBuilder, encoder: ColumnEncoder, column: Tensor, dtype: type
) -> Tensor:
    """Return (row, feature) codes or target encodings."""
    categories: Any = encoder.categories
    codes = np.arange(len(categories) + 1)
    table = codes[:, None] if encoder.encodings is None else encoder.encodings.T
    table = table + CODE_OFFSET if encoder.has_native_splits else table
    if encoder.kind == TEXT and dtype is not object:
        # The column held only placeholders, such as "?", until a warm start gave it values.
        return graph.broadcast_row(table[0], column)
    if not encoder.reads_codes:
        return graph.add_node("Gather", table, _look_up_codes(graph, categories, column, dtype))
    listed = _look_up_codes(graph, categories, graph.add_node("Floor", column), dtype)
    unlisted = graph.add_node("Where", graph.add_node("IsNaN", column), 0, len(categories))
    is_unlisted = graph.add_node("Equal", listed, 0)
    return graph.add_node("Gather", table, graph.add_node("Where", is_unlisted, unlisted, listed))


def _look_up_codes(
    graph: GraphBuilder, categories: HostArray, column: Tensor, dtype: type
) -> Tensor:
    """Return 1 plus each row's index in `categories`, or 0 for a missing or unseen value."""
    keys = _cast_exactly(categories, dtype)
    if dtype is np.uint64:
        # LabelEncoder has no unsigned keys, and the cast keeps every bit.
        column, keys = graph.add_cast(column, np.int64), keys.view(np.int64)
    codes = np.arange(len(keys) + 1)
    return graph.add_node(
        "LabelEncoder", column, keys_tensor=keys, values_tensor=codes[1:], default_tensor=codes[:1]
    )


def _cast_exactly(values: HostArray, dtype: type) -> HostArray:
    """Convert thresholds or categories to the dtype of their input, which warm starts can vary."""
    with np.errstate(invalid="ignore"):
        converted: HostArray = values.astype(dtype)
    if converted.tolist() != values.tolist():
        raise ValueError(
            f"A column was fitted as both {values.dtype} and {converted.dtype}, and one ONNX input "
            "cannot hold the values of both. Give the column the same dtype in every warm start."
        )
    return converted
