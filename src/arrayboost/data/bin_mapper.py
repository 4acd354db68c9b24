"""A bin mapper is the fitted preprocessing of a model: column encoders and bin thresholds.

Three index spaces are involved. Each *column* of X has one primary *encoder* and possibly some
secondary ones, for example a parsed number and a category. Each encoder outputs one *feature*,
or one per target encoding. Trees split on features.

A feature has at most 254 thresholds, so that its bins fit in a byte. One that needs more keeps the
lowest as a *base feature*, and each further range of them goes to a *range feature*: the output of
a secondary copy of its encoder. A value outside a range is in that range's first or last bin, and a
missing value is missing in all of them, so a split on any range is an ordinary split of the column.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray
from arrayboost.backends.records import MAX_THRESHOLDS
from arrayboost.data.binning.sparse_binner import SparseBinner
from arrayboost.data.columns import NUMBER, TEXT, Column, ColumnarMatrix, ColumnError
from arrayboost.data.encoding.column_encoder import ColumnEncoder
from arrayboost.data.encoding.target_encoding import OutOfFoldEncodings
from arrayboost.data.matrix import InputMatrix, convert_to_floats, exceeds_float_precision, is_int64

_PASSTHROUGH_ENCODER = ColumnEncoder(NUMBER)


@dataclass(frozen=True, eq=False)
class BinMapper:
    encoders: list[ColumnEncoder]
    """The primary encoder of each column, followed by all secondary encoders."""
    bin_thresholds: list[HostArray]
    """The sorted thresholds of each feature."""
    names: list[str] | None = None
    """The column names, if X was a data frame."""
    secondary_columns: tuple[int, ...] = ()
    """The column index of each secondary encoder."""

    @staticmethod
    def create_numeric(n_columns: int) -> "BinMapper":
        """Return a mapper of numeric columns that has no thresholds yet."""
        return BinMapper([_PASSTHROUGH_ENCODER] * n_columns, [])

    @property
    def n_columns(self) -> int:
        return len(self.encoders) - len(self.secondary_columns)

    @cached_property
    def encoder_to_column(self) -> list[int]:
        return [*range(self.n_columns), *self.secondary_columns]

    @cached_property
    def feature_to_encoder(self) -> HostArray:
        feature_counts = [encoder.n_features for encoder in self.encoders]
        return np.repeat(np.arange(len(self.encoders)), feature_counts)

    @cached_property
    def feature_to_column(self) -> HostArray:
        return np.array(self.encoder_to_column)[self.feature_to_encoder]

    @cached_property
    def feature_sources(self) -> list[tuple[int, int]]:
        """For each feature, its encoder's index and its index among that encoder's outputs."""
        return [
            (encoder_index, output_index)
            for encoder_index, encoder in enumerate(self.encoders)
            for output_index in range(encoder.n_features)
        ]

    def divide_into_ranges(self) -> "BinMapper":
        """Return a mapper in which range features, appended in order, hold excess thresholds."""
        if max(map(len, self.bin_thresholds), default=0) <= MAX_THRESHOLDS:
            return self
        ranges = [
            (self.feature_to_encoder[feature], thresholds[start : start + MAX_THRESHOLDS])
            for feature, thresholds in enumerate(self.bin_thresholds)
            for start in range(MAX_THRESHOLDS, len(thresholds), MAX_THRESHOLDS)
        ]
        base_thresholds = [thresholds[:MAX_THRESHOLDS] for thresholds in self.bin_thresholds]
        return BinMapper(
            self.encoders + [self.encoders[index] for index, _ in ranges],
            base_thresholds + [thresholds for _, thresholds in ranges],
            self.names,
            self.secondary_columns + tuple(self.encoder_to_column[index] for index, _ in ranges),
        )

    @cached_property
    def feature_to_base(self) -> HostArray:
        """After `divide_into_ranges`: for each feature, its own index or its base feature's."""
        if not self.secondary_columns:
            return np.arange(len(self.feature_to_encoder))
        base_features: dict[tuple[int, ColumnEncoder, int], int] = {}
        keys = (
            (self.encoder_to_column[index], self.encoders[index], output_index)
            for index, output_index in self.feature_sources
        )
        return np.array([base_features.setdefault(key, index) for index, key in enumerate(keys)])

    @cached_property
    def n_base_features(self) -> int:
        """The number of features other than range features, which is what `max_features` counts."""
        return int(self.feature_to_base.max()) + 1

    def get_features(self, encoder_index: int) -> range:
        """Return the indices of the features that an encoder outputs."""
        return range(*np.searchsorted(self.feature_to_encoder, [encoder_index, encoder_index + 1]))

    @cached_property
    def is_categorical(self) -> HostArray:
        """For each feature, whether its bins are category codes, which trees split by bitset."""
        is_native = [encoder.has_native_splits for encoder in self.encoders]
        return np.array(is_native)[self.feature_to_encoder]

    @cached_property
    def has_categorical_splits(self) -> bool:
        """Whether any feature is categorical, so that tree nodes need bitsets."""
        return bool(self.is_categorical.any())

    @cached_property
    def is_passthrough(self) -> bool:
        """Whether every feature is a numeric column, unchanged."""
        return all(encoder.is_passthrough for encoder in self.encoders)

    @cached_property
    def sparse_binner(self) -> SparseBinner:
        return SparseBinner(self.bin_thresholds)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        # Omits the cached properties.
        return BinMapper, (self.encoders, self.bin_thresholds, self.names, self.secondary_columns)

    def encode_matrix(
        self, matrix: InputMatrix, out_of_fold: dict[int, OutOfFoldEncodings] | None = None
    ) -> InputMatrix:
        """Return a lazy matrix of features. Pass `out_of_fold` if `matrix` is the training data."""
        if isinstance(matrix, ColumnarMatrix):
            return EncodedMatrix(matrix, None, self, out_of_fold or {})
        return matrix.take_columns(self.feature_to_column) if self.secondary_columns else matrix


@dataclass(frozen=True)
class EncodedMatrix(InputMatrix):
    """The features that a bin mapper's encoders compute from a columnar matrix, on demand."""

    values: ColumnarMatrix
    bin_mapper: Any = None
    out_of_fold: dict[int, OutOfFoldEncodings] = field(default_factory=dict)
    """By encoder index: target encodings that replace the encoder's, for training rows."""
    _last_codes: dict[int, Array] = field(default_factory=dict, init=False)
    """By encoder index: the latest category codes of an encoder with several features."""

    input_device = property(lambda self: self.values.input_device)
    n_rows = property(lambda self: self.values.n_rows)
    n_features = property(lambda self: len(self.bin_mapper.feature_to_column))
    is_columnar = property(lambda self: True)

    def slice_rows(self, start: int, stop: int) -> "EncodedMatrix":
        """Return a range of rows. For a proper subrange, `values.row_indices` must be None."""
        if (start, stop) == (0, self.n_rows):
            return self
        return replace(self, values=ColumnarMatrix(self.values.values.slice_rows(start, stop)))

    def read_block(self, device: ArrayDevice, rows: Array | None, features: range) -> Array:
        """Read a range of one feature. The dtype is floating-point unless that merges integers."""
        [values] = self.encode_features([features.start])
        source = ArrayDevice.from_array(values)
        with source.activate():
            if not (is_int64(source.xp, values.dtype) and exceeds_float_precision(values)):
                values = convert_to_floats(source.xp, values)
            values = values if rows is None else values[source.to_device(rows)]
        return device.to_device(values[:, None])

    def encode_features(self, features: list[int]) -> list[Array]:
        """Return a 1-D array for each feature. Their dtypes and devices may differ."""
        encoded = []
        with self.input_device.activate():
            for feature in features:
                encoder_index, output_index = self.bin_mapper.feature_sources[feature]
                encoder = self.bin_mapper.encoders[encoder_index]
                if encoder_index in self.out_of_fold:
                    encoded.append(self.out_of_fold[encoder_index].get_feature(output_index))
                elif encoder.categories is None:
                    encoded.append(encoder.encode_numeric(self.read_checked_column(encoder_index)))
                else:
                    if (codes := self._last_codes.get(encoder_index)) is None:
                        codes = encoder.compute_codes(self.read_checked_column(encoder_index))
                    self._last_codes.clear()
                    if output_index + 1 < encoder.n_features:
                        self._last_codes[encoder_index] = codes
                    encoded.append(encoder.encode_codes(codes, output_index))
        return encoded

    def read_checked_column(self, encoder_index: int) -> Column:
        """Return an encoder's column, converted to its kind. Raise ValueError if that fails."""
        encoder = self.bin_mapper.encoders[encoder_index]
        column_index = self.bin_mapper.encoder_to_column[encoder_index]
        try:
            column = self.values.read_column(column_index)
            # A secondary encoder may have only a subset of the text categories, so the primary
            # encoder decides whether values of another kind can match them.
            is_subset = encoder_index != column_index and encoder.kind == TEXT != column.kind
            if is_subset:
                self.bin_mapper.encoders[column_index].convert_column(column)
            return encoder.convert_column(column, is_subset)
        except ColumnError as error:
            name = self.values.values.format_column_name(column_index)
            raise ValueError(f"Column {name} {error}") from None
