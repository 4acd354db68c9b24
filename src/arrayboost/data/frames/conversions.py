"""Conversion of NumPy arrays and Python objects to a `Column`."""

import datetime
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.data.columns import EMPTY, NUMBER, TEXT, Column, ColumnError
from arrayboost.data.text.parsing import spell_value

_MISSING_TYPE_NAMES = ("NoneType", "NAType", "NaTType")
_ORDERED_TYPE_NAMES = frozenset(["Period", "Interval"])
"""pandas values that are read as their text, from which their order is parsed."""
_NUMERIC_KINDS = frozenset(["integer", "float"])


def convert_array(values: HostArray) -> Column:
    """Convert a 1-D NumPy array. Raise ColumnError for an unsupported dtype."""
    dtype_kind = values.dtype.kind
    if not len(values):
        return _create_empty_column(0)
    if dtype_kind in "biuf":
        return Column(NUMBER, values)
    if dtype_kind in "mM":
        # Microseconds can represent any year, so only nanosecond input keeps its unit.
        unit = "ns" if np.datetime_data(values.dtype)[0] == "ns" else "us"
        ticks, missing = values.astype(f"{dtype_kind}8[{unit}]").view(np.int64), np.isnat(values)
        kind = "datetime" if dtype_kind == "M" else "duration"
        return Column(f"{kind}[{unit}]", np.where(missing, 0, ticks), missing)
    if dtype_kind in "OUST":
        return _convert_objects(values.astype(object, copy=False))
    raise ColumnError(f"has the dtype {values.dtype}, whose values have no order.")


def convert_utc_times(times: HostArray) -> Column:
    """Convert the datetime64 values, in UTC, of a column that has a time zone."""
    column = convert_array(times)
    return column if column.kind == EMPTY else column._replace(kind=f"zoned {column.kind}")


def convert_strings(values: list[Any]) -> Column | None:
    """Return None unless every value is a string or missing.

    Each row gets a separate entry in `texts`, which for few rows is faster than factorizing.
    """
    indices = np.arange(len(values))
    if set(map(type, values)) != {str}:
        missing_rows = [row for row, value in enumerate(values) if type(value) is not str]
        if not all(_is_missing(values[row]) for row in missing_rows):
            return None
        if len(missing_rows) == len(values):
            return _create_empty_column(len(values))
        indices[missing_rows] = -1
    return Column(TEXT, indices, None, values)


def convert_factorized(indices: HostArray, uniques: HostArray, is_declared: bool) -> Column:
    """Convert `uniques[indices]`, where -1 is missing. `is_declared` marks a categorical dtype."""
    categories = convert_array(uniques)
    if categories.kind == EMPTY:
        return _create_empty_column(len(indices))
    if categories.kind == TEXT:
        text_indices = np.append(categories.values, -1)[indices]
        return categories._replace(values=text_indices, is_declared_categorical=is_declared)
    return Column(categories.kind, categories.values[indices], indices < 0, None, is_declared)


def _create_empty_column(n_rows: int) -> Column:
    return Column(EMPTY, np.full(n_rows, np.nan, np.float32))


def _convert_objects(values: HostArray) -> Column:
    types = set(map(type, values))
    if types == {str}:
        missing = np.zeros(len(values), bool)
    else:
        missing = np.array(list(map(_is_missing, values)))
    present = values[~missing]
    types = set(map(type, present)) if missing.any() else types
    kinds = set(map(_classify_type, types))
    if TEXT in kinds and len(kinds) > 1:
        # Spreadsheets, and CSV files that are read in chunks, give numbers among text.
        present, kinds = np.array(list(map(spell_value, present)), object), {TEXT}
    if len(kinds - _NUMERIC_KINDS) + bool(kinds & _NUMERIC_KINDS) > 1:
        examples = {_classify_type(type(value)): value for value in present}
        raise ColumnError(
            f"mixes types, such as {list(examples.values())}. Convert it to a single dtype."
        )
    if not kinds:
        return _create_empty_column(len(values))
    if kinds == {TEXT}:
        text_indices: dict[Any, int] = {}
        indices = np.array([text_indices.setdefault(value, len(text_indices)) for value in present])
        is_ordered = {value_type.__name__ for value_type in types} <= _ORDERED_TYPE_NAMES
        column = Column(TEXT, indices, None, list(map(str, text_indices)), is_ordered=is_ordered)
    else:
        column = _convert_scalars(present, "float" if len(kinds) > 1 else kinds.pop())
    filled = np.full(len(values), -1 if column.kind == TEXT else 0, column.values.dtype)
    filled[~missing] = column.values
    return column._replace(values=filled, missing=None if column.kind == TEXT else missing)


def _convert_scalars(values: HostArray, kind: str) -> Column:
    """Convert non-missing objects of one `kind`, as `_classify_type` names it."""
    if kind == "integer" and max(-min(map(int, values)), max(map(int, values))) < 2**63:
        return Column(NUMBER, values.astype(np.int64))
    if kind in _NUMERIC_KINDS:
        return Column(NUMBER, values.astype(np.float64))
    if kind == "time":
        since_midnight = [
            datetime.datetime.combine(datetime.date.min, time, None) - datetime.datetime.min
            for time in values
        ]
        return convert_array(np.array(since_midnight, "m8[us]"))
    if kind == "duration":
        return convert_array(values.astype("m8[us]"))
    has_zone = {getattr(value, "tzinfo", None) is not None for value in values}
    if has_zone == {True, False}:
        raise ColumnError("mixes timezone-aware and timezone-naive datetimes.")
    if has_zone == {False}:
        return convert_array(values.astype("M8[us]"))
    utc_times = [value.astimezone(datetime.UTC).replace(tzinfo=None) for value in values]
    return convert_utc_times(np.array(utc_times, "M8[us]"))


def _is_missing(value: Any) -> bool:
    if type(value).__name__ in _MISSING_TYPE_NAMES or value is np.ma.masked:
        return True
    return isinstance(value, float | Decimal | np.generic) and bool(value != value)


def _classify_type(value_type: type) -> str:
    """Return the kind of scalar. Any hashable type that is not a number or a time is text."""
    for kind, base_types in (
        ("duration", datetime.timedelta | np.timedelta64),
        ("integer", Integral | np.bool),
        ("float", Real | Decimal),
        ("datetime", datetime.date | np.datetime64),
        ("time", datetime.time),
    ):
        if issubclass(value_type, base_types):
            return kind
    if value_type.__hash__ is None or issubclass(value_type, complex):
        raise ColumnError(
            f"holds values of type {value_type.__name__}, which are neither numbers nor categories."
        )
    return TEXT
