"""A column encoder is the fitted conversion of one column of X to numeric features.

It works in two steps. `convert_column` brings a column to the kind of value that it had in fit,
parsing or matching text if necessary. Then `encode_numeric` gives the feature of an ordered
column, or `compute_codes` and `encode_codes` give the features of a categorical one.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from itertools import chain, compress, repeat
from typing import Any

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray, promote_subnormals, to_host
from arrayboost.data.columns import EMPTY, NUMBER, TEXT, Column, ColumnError, find_missing
from arrayboost.data.matrix import (
    MISSING_INTEGER,
    convert_sorted_values,
    convert_to_floats,
    exceeds_float_precision,
    is_int64,
)
from arrayboost.data.text.parsing import (
    DEFAULT_FORMATS,
    IGNORE_ALL,
    IGNORE_PLACEHOLDERS,
    TextFormat,
    index_by_value,
    is_placeholder,
    match_spellings,
    parse_column,
    parse_literals,
)
from arrayboost.data.text.time_formats import TimeFormat


@dataclass(frozen=True, eq=False)
class ColumnEncoder:
    kind: str
    categories: HostArray | None = None
    """A categorical column's sorted values. A row's code is 1 + its category's index, or 0."""
    encodings: HostArray | None = None
    """(feature, code) target encodings. If None, a categorical column's feature is its code.
    If they are uint8, they are instead the bins, from 1, of features that are split by bitset."""
    text_format: TextFormat | None = None
    """How a column that was text in fit spells numbers or times. Without `categories`, `kind` is
    that of the parsed values."""
    ignored: str = IGNORE_PLACEHOLDERS
    """Which texts that cannot be parsed are missing values. Any other raises."""
    ordered_categories: HostArray | None = None
    """An ordered categorical's categories. A row's feature is its category's index here."""
    missing_range: tuple[float, float] | None = None
    """Numbers from the first to the second, inclusive, are missing values."""
    reads_codes: bool = False
    """Whether the column holds another library's category codes. They are rounded down, and any
    that is not in `categories` counts as the last one, rather than as missing."""

    @staticmethod
    def from_column(column: Column, is_categorical: bool) -> "ColumnEncoder":
        """Collect the categories of text, of a categorical dtype, or if `is_categorical`."""
        if column.texts is not None:
            counts = np.bincount(column.values + np.int64(1), minlength=len(column.texts) + 1)
            texts = sorted(set(compress(column.texts, counts[1:])))
            return ColumnEncoder(TEXT, np.array(texts, object))
        if column.kind == EMPTY or not (is_categorical or column.is_declared_categorical):
            return ColumnEncoder(column.kind)
        xp, values = ArrayDevice.from_array(column.values).xp, _upcast_to_64_bits(column.values)
        categories = to_host(xp.unique_values(values[~find_missing(column)]))
        # Adding zero converts -0.0 to 0.0.
        return ColumnEncoder(column.kind, np.sort(categories) + 0)

    @staticmethod
    def merge(parts: list["ColumnEncoder"], name: str) -> "ColumnEncoder":
        """Combine the results of `from_column` for the partitions of the column `name`.

        If their kinds differ, times take precedence over text, and text over numbers. The other
        partitions are converted to that kind, or raise, when they are binned.
        """
        preferred = max(parts, key=lambda part: _get_precedence(part.kind))
        compatible = [
            part for part in parts if _strip_unit(part.kind) == _strip_unit(preferred.kind)
        ]
        categories = [part.categories for part in compatible if part.categories is not None]
        if len(compatible) == 1 or not categories:
            return preferred
        has_other_unit = any(part.kind != preferred.kind for part in compatible)
        if len(categories) < len(compatible) or has_other_unit:
            raise ValueError(f"Column {name} has different types in different partitions.")
        return ColumnEncoder(preferred.kind, np.unique(np.concatenate(categories)))

    @property
    def n_features(self) -> int:
        return 1 if self.encodings is None else len(self.encodings)

    @property
    def has_native_splits(self) -> bool:
        """Whether trees split the features by bitset, and not by threshold."""
        is_target_encoded = self.encodings is not None and self.encodings.dtype != np.uint8
        return self.categories is not None and not is_target_encoded

    @property
    def is_passthrough(self) -> bool:
        """Whether the feature is a numeric column, unchanged."""
        has_categories = self.categories is not None or self.ordered_categories is not None
        is_transformed = has_categories or self.text_format or self.missing_range
        return self.kind == NUMBER and not is_transformed

    @property
    def reads_text(self) -> bool:
        """Whether the column was text in fit."""
        return self.kind == TEXT or self.text_format is not None

    def convert_column(self, column: Column, allow_no_match: bool = False) -> Column:
        """Return `column` as `encode_numeric` and `compute_codes` take it, or raise ColumnError.

        Unless `allow_no_match`, numbers or times need some text category that spells their kind.
        """
        if self.reads_codes and (column.is_declared_categorical or column.kind == TEXT):
            raise ColumnError(
                "must hold category codes, because the original model did not store its category "
                "labels. Pass the codes, or give convert an X with the training dtypes."
            )
        column = self._convert_kind(column, allow_no_match)
        if self.missing_range is None or column.kind != NUMBER:
            return column
        xp, (low, high) = ArrayDevice.from_array(column.values).xp, self.missing_range
        values = convert_to_floats(xp, column.values)
        return column._replace(values=xp.where((low <= values) & (values <= high), xp.nan, values))

    def _convert_kind(self, column: Column, allow_no_match: bool) -> Column:
        if (column.kind == self.kind and not self.text_format) or EMPTY in (self.kind, column.kind):
            return column
        if column.kind == TEXT:
            return column if self.kind == TEXT else self._parse_text(column)
        if self.kind == TEXT:
            if (matched := self._match_categories(column, allow_no_match)) is not None:
                return matched
        elif _strip_unit(column.kind) == _strip_unit(self.kind) and self._is_unambiguous(column):
            return column
        if ArrayDevice.from_array(column.values).xp.all(find_missing(column)):
            return column
        fitted_kind = TEXT if self.reads_text and self.kind in (TEXT, NUMBER) else self.kind
        raise ColumnError(
            f"holds {column.kind} values, which cannot be matched with the {fitted_kind} values "
            "that it held in fit."
        )

    def convert_time_unit(self, column: Column) -> Column:
        """Return times in this encoder's unit, and any other column unchanged."""
        if _strip_unit(column.kind) != _strip_unit(self.kind):
            return column
        return column._replace(kind=self.kind, values=self._rescale_times(column))

    def encode_numeric(self, column: Column) -> Array:
        """Return the feature in any numeric dtype. Missing values are NaN or `MISSING_INTEGER`."""
        if self.ordered_categories is not None:
            category_encoder, code_to_rank = self._rank_lookup
            return code_to_rank.take(to_host(category_encoder.compute_codes(column)))
        if column.kind == self.kind and column.missing is None:
            return column.values
        device = ArrayDevice.from_array(column.values)
        xp = device.xp
        if self.kind == EMPTY or column.kind in (EMPTY, TEXT):
            return device.full(column.values.shape, xp.nan, xp.float32)
        values, missing = self._rescale_times(column), column.missing
        if missing is None:
            return values
        if values.dtype == xp.int64 and exceeds_float_precision(values):
            return xp.where(missing, MISSING_INTEGER, values)
        return xp.where(missing, xp.nan, convert_to_floats(xp, values))

    def compute_codes(self, column: Column) -> Array:
        """Return each row's int32 category code. Missing values and unseen categories get 0."""
        if column.texts is not None and self.kind == TEXT:
            # The last entry is for the index -1 of missing values.
            codes = chain(map(self._text_to_code.get, column.texts, repeat(0)), [0])
            return np.fromiter(codes, np.int32, len(column.texts) + 1).take(column.values)
        device, categories = ArrayDevice.from_array(column.values), self.categories
        xp = device.xp
        if categories is None or not len(categories) or TEXT in (self.kind, column.kind):
            return device.full(column.values.shape, 0, xp.int32)
        values = _upcast_to_64_bits(self._rescale_times(column))
        if categories.dtype.kind == "f":
            values = xp.astype(values, xp.float64, copy=False)
        if self.reads_codes:
            values = xp.floor(values)
        n_below, categories = convert_sorted_values(categories, values)
        if not categories.shape[0]:
            return device.full(values.shape, 0, xp.int32)
        indices = xp.searchsorted(categories[: categories.shape[0] - 1], values)
        is_known = (categories[indices] == values) & ~find_missing(column)
        if self.reads_codes:
            indices = xp.where(is_known, indices, categories.shape[0] - 1)
            is_known = ~find_missing(column)
        return xp.astype(xp.where(is_known, indices + n_below + 1, 0), xp.int32)

    def encode_codes(self, codes: Array, output_index: int) -> Array:
        """Return one feature for these category `codes`: a target encoding, or the code itself."""
        lookup = self._code_to_float if self.encodings is None else self.encodings[output_index]
        if isinstance(codes, np.ndarray):
            return lookup.take(codes)
        device = ArrayDevice.from_array(codes)
        return device.xp.take(device.to_device(lookup), codes)

    def compute_native_thresholds(self, output_index: int) -> HostArray:
        """Return thresholds halfway between integers, so that a value's bin index equals it."""
        if self.encodings is None:
            return np.arange(1, len(self._code_to_float) - 1) + 0.5
        return np.arange(1, int(self.encodings[output_index].max())) + 0.5

    def _parse_text(self, column: Column) -> Column:
        if self.text_format is not None:
            return parse_column(column, self.text_format, self.ignored)
        # In a categorical column, a text that cannot be parsed is an unseen category.
        has_categories = self.categories is not None or self.ordered_categories is not None
        ignored = IGNORE_ALL if has_categories else self.ignored
        if self.kind == NUMBER:
            return parse_literals(column, ignored)
        return parse_column(column, DEFAULT_FORMATS[_strip_unit(self.kind)], ignored)

    def _is_unambiguous(self, column: Column) -> bool:
        """Whether the numbers in `column` have only one meaning in the fitted text format."""
        if self.text_format is None or isinstance(self.text_format, TimeFormat):
            return True
        values = to_host(column.values)[~to_host(find_missing(column))]
        return self.text_format.accepts_numbers(values)

    def _match_categories(self, column: Column, allow_no_match: bool) -> Column | None:
        """Replace values by the text categories that spell them. None if no category could."""
        kind = _strip_unit(column.kind)
        texts: Any = self.categories if self.ordered_categories is None else self.ordered_categories
        is_parsed = self.text_format is not None and _strip_unit(self.text_format.kind) == kind
        if is_parsed and not self._is_unambiguous(column):
            return None
        if kind not in self._spellings:
            text_format: Any = self.text_format if is_parsed else DEFAULT_FORMATS[kind]
            self._spellings[kind] = index_by_value(texts, text_format)
        can_match = allow_no_match or is_parsed or self._spellings[kind]
        if not (can_match or all(map(is_placeholder, texts))):
            return None
        if column.kind.endswith("[ns]"):
            column = column._replace(values=column.values // 1000)
        return match_spellings(column, self._spellings[kind])

    def _rescale_times(self, column: Column) -> Array:
        """Return the values, converted between microseconds and nanoseconds if the units differ."""
        if NUMBER in (self.kind, column.kind) or column.kind[-4:] == self.kind[-4:]:
            return column.values
        if self.kind.endswith("[us]"):
            return column.values // 1000
        max_microseconds = 2**63 // 1000 - 1
        return np.clip(column.values, -max_microseconds, max_microseconds) * 1000

    @cached_property
    def _rank_lookup(self) -> tuple["ColumnEncoder", HostArray]:
        """A categorical encoder of `ordered_categories`, and the rank for each of its codes."""
        categories: Any = self.ordered_categories
        ranks = np.argsort(categories)
        return ColumnEncoder(self.kind, categories[ranks]), np.append(np.nan, ranks)

    @cached_property
    def _spellings(self) -> dict[str, dict[Any, list[str]]]:
        """By kind of value, filled on first use: the text categories that spell each value."""
        return {}

    @cached_property
    def _text_to_code(self) -> dict[str, int]:
        texts = () if self.categories is None else self.categories
        return {text: code for code, text in enumerate(texts, 1)}

    @cached_property
    def _code_to_float(self) -> HostArray:
        n_categories = 0 if self.categories is None else len(self.categories)
        return np.array([np.nan, *range(1, n_categories + 1)], np.float32)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        # Omits the cached properties.
        return ColumnEncoder, tuple(getattr(self, field.name) for field in fields(self))


def _strip_unit(kind: str) -> str:
    return kind.split("[")[0]


def _get_precedence(kind: str) -> tuple[bool, ...]:
    return kind != EMPTY, kind != NUMBER, kind != TEXT, "ns" in kind


def _upcast_to_64_bits(values: Array) -> Array:
    xp = ArrayDevice.from_array(values).xp
    if is_int64(xp, values.dtype):
        return values
    is_float = xp.isdtype(values.dtype, "real floating")
    return xp.astype(promote_subnormals(values), xp.float64 if is_float else xp.int64, copy=False)
