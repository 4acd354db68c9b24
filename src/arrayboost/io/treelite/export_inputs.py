"""The input matrix of an exported model. Treelite reads only floats, with NaN for missing values.

Input `i` is the user's column `i`, so that SHAP values refer to the user's columns. A column of
numbers is passed unchanged, even if it is categorical. If the trees read a column in two ways that
one float cannot express, such as a category and a parsed number, the second follows the columns.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from arrayboost.arrays import HOST, HostArray, to_host
from arrayboost.data.bin_mapper import BinMapper, EncodedMatrix
from arrayboost.data.columns import EMPTY, NUMBER, ColumnarMatrix
from arrayboost.data.encoding.column_encoder import ColumnEncoder
from arrayboost.data.matrix import MISSING_INTEGER, InputMatrix
from arrayboost.data.text.parsing import IGNORE_ALL
from arrayboost.model.decoded_splits import FeatureSplits, floor_times


@dataclass(frozen=True, eq=False)
class TreeliteInput:
    column: int
    encoder: ColumnEncoder
    """Converts the column. With categories, the input is the index of a row's category."""
    thresholds: HostArray | None = None
    """For nanoseconds, which float64 cannot hold: the input counts the thresholds below a value."""

    def describe(self, names: list[str] | None) -> dict[str, Any]:
        """Return, as JSON data, what a program without arrayboost needs to compute the input."""
        encoder = self.encoder
        description = {"column": names[self.column] if names else self.column, "kind": encoder.kind}
        arrays = {
            "categories": (
                encoder.ordered_categories if encoder.categories is None else encoder.categories
            ),
            "thresholds": self.thresholds,
            "missing_range": encoder.missing_range and np.array(encoder.missing_range),
        }
        return description | {key: a.tolist() for key, a in arrays.items() if a is not None}


class TreeliteInputs:
    """The inputs for `splits`, and the index of the input that each encoder's splits test."""

    def __init__(self, bin_mapper: BinMapper, splits: list[FeatureSplits]) -> None:
        self.bin_mapper = bin_mapper
        self.inputs = [
            TreeliteInput(column, _create_input_encoder(encoder))
            for column, encoder in enumerate(bin_mapper.encoders[: bin_mapper.n_columns])
        ]
        self.encoder_to_input: dict[int, int] = {}
        for feature_splits in splits:
            self._add_feature(feature_splits)

    def encode_matrix(self, matrix: InputMatrix) -> HostArray:
        """Return the dense (row, input) float64 matrix for the rows of `matrix`."""
        if not isinstance(matrix, ColumnarMatrix):
            values = matrix.read_block(HOST, None, range(matrix.n_features))
            return np.take(values, [item.column for item in self.inputs], axis=1).astype(np.float64)
        secondary_columns = tuple(item.column for item in self.inputs[self.bin_mapper.n_columns :])
        mapper = BinMapper([item.encoder for item in self.inputs], [], None, secondary_columns)
        features = EncodedMatrix(matrix, None, mapper)
        result = np.empty((matrix.n_rows, len(self.inputs)))
        for index, item in enumerate(self.inputs):
            values = to_host(features.encode_features([index])[0])
            is_missing = (values != values) | (
                values.dtype == np.int64 and values == MISSING_INTEGER
            )
            if item.encoder.categories is not None:
                values = values - 1
            elif item.thresholds is not None:
                values = np.searchsorted(item.thresholds, values)
            result[:, index] = np.where(is_missing, np.nan, values)
        return result

    def _add_feature(self, splits: FeatureSplits) -> None:
        column = self.bin_mapper.encoder_to_column[splits.encoder_index]
        encoder = _create_input_encoder(splits.encoder)
        if self.inputs[column].encoder.kind == EMPTY:
            self.inputs[column] = TreeliteInput(column, encoder)
        for index in (column, *range(self.bin_mapper.n_columns, len(self.inputs))):
            item = self.inputs[index]
            if item.column == column and _can_share_input(item.encoder, encoder):
                break
        else:
            index, item = len(self.inputs), TreeliteInput(column, encoder)
            self.inputs.append(item)
        if encoder.categories is not None:
            categories = _merge_sorted(item.encoder.categories, encoder.categories)
            item = replace(item, encoder=replace(item.encoder, categories=categories))
        elif splits.categories is None and encoder.kind.endswith("[ns]"):
            thresholds = splits.get_thresholds()[1]
            item = replace(item, thresholds=_merge_sorted(item.thresholds, floor_times(thresholds)))
        self.inputs[index], self.encoder_to_input[splits.encoder_index] = item, index


def _create_input_encoder(encoder: ColumnEncoder) -> ColumnEncoder:
    has_categories = encoder.categories is not None or encoder.ordered_categories is not None
    if encoder.kind == NUMBER and has_categories:
        return replace(
            encoder, categories=None, encodings=None, ordered_categories=None, ignored=IGNORE_ALL
        )
    return encoder if encoder.encodings is None else replace(encoder, encodings=None)


def _can_share_input(first: ColumnEncoder, second: ColumnEncoder) -> bool:
    if first.kind != second.kind or (first.categories is None) != (second.categories is None):
        return False
    if first.missing_range != second.missing_range:
        return False
    if first.categories is not None:
        return True
    orders = [np.asarray(encoder.ordered_categories).tolist() for encoder in (first, second)]
    return first.text_format == second.text_format and orders[0] == orders[1]


def _merge_sorted(first: HostArray | None, second: HostArray) -> HostArray:
    if first is second:
        return second
    return np.unique(second) if first is None else np.union1d(first, second)
