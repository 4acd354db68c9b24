"""A fast path reads a column of a common dtype directly from pandas, Polars or Arrow.

narwhals can read any column of any frame, but its overhead per column exceeds the time to predict
a row. A fast path returns a column equivalent to narwhals', or None if it does not apply.
"""

from typing import Any

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.data.columns import NUMBER, TEXT, Column
from arrayboost.data.frames.conversions import (
    convert_array,
    convert_factorized,
    convert_strings,
    convert_utc_times,
)
from arrayboost.data.frames.dtypes import get_pandas_array, is_instance
from arrayboost.data.frames.pandas_internals import get_distinct_dtypes, get_masked_buffers


class FastPathReader:
    """The base class has no fast paths, and serves all other data frame libraries."""

    max_listed_strings = 4096
    """Up to this many rows, converting every string is faster than factorizing in the library."""

    def get_labels(self, frame: Any) -> list[Any]:
        return list(frame.columns)

    def try_read_column(self, frame: Any, index: int) -> Column | None:
        return None

    def try_read_numbers(self, frame: Any) -> HostArray | None:
        """Return a C-contiguous copy of the frame, if all columns are numeric and it is exact."""
        return None


class _PandasReader(FastPathReader):
    max_listed_strings = 200

    def get_labels(self, frame: Any) -> list[Any]:
        return _convert_pandas_to_list(frame.columns)

    def try_read_column(self, frame: Any, index: int) -> Column | None:
        values = get_pandas_array(frame, index)
        dtype = values.dtype
        if isinstance(dtype, np.dtype) and dtype.kind != "O":
            return convert_array(np.asarray(values))
        if isinstance(dtype, np.dtype) or dtype.type is str:
            if len(values) <= self.max_listed_strings:
                return convert_strings(_convert_pandas_to_list(values))
            return _factorize_strings(values)
        if hasattr(values, "categories"):
            return self._convert_categorical(values.codes, values.categories)
        if dtype.type.__name__ in ("Period", "Interval"):
            indices, uniques = values.factorize()
            return convert_factorized(indices, np.asarray(uniques), is_declared=False)
        if buffers := get_masked_buffers(values):
            return _convert_masked(*buffers)
        if hasattr(values, "tz"):
            return convert_utc_times(np.asarray(values.tz_convert(None)))
        return None

    def try_read_numbers(self, frame: Any) -> HostArray | None:
        kinds = {isinstance(dtype, np.dtype) and dtype.kind for dtype in get_distinct_dtypes(frame)}
        if not kinds <= set("biuf"):
            return None
        # By default, pandas converts a mixture of booleans and numbers to objects.
        return _copy_if_exact(frame.to_numpy(np.float64 if "b" in kinds else None))

    def _convert_categorical(self, codes: HostArray, categories: Any) -> Column:
        is_mostly_unused = len(categories) > max(len(codes), self.max_listed_strings)
        if not is_mostly_unused and (column := _convert_unique_strings(codes, categories)):
            return column
        indices, used = _drop_unused_categories(codes, len(categories))
        uniques = np.asarray(categories[used]) if is_mostly_unused else np.asarray(categories)[used]
        return convert_factorized(indices, uniques, is_declared=True)


class _PolarsReader(FastPathReader):
    _FLOATS = frozenset(["Float32", "Float64"])
    _INTEGERS = frozenset(["Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32"])

    def try_read_column(self, frame: Any, index: int) -> Column | None:
        series = frame.to_series(index)
        dtype = series.dtype
        dtype_name = type(dtype).__name__
        if dtype_name in ("String", "Categorical", "Enum"):
            is_short = len(series) <= self.max_listed_strings
            return convert_strings(series.to_list()) if is_short else None
        if dtype_name in self._INTEGERS or dtype_name == "Boolean":
            return _convert_nullable_integers(series.to_numpy())
        if dtype_name in self._FLOATS or dtype_name in ("Date", "Datetime", "Duration"):
            convert = convert_utc_times if getattr(dtype, "time_zone", None) else convert_array
            return convert(series.to_numpy())
        return None

    def try_read_numbers(self, frame: Any) -> HostArray | None:
        dtype_names = {type(dtype).__name__ for dtype in frame.dtypes}
        is_numeric = dtype_names <= self._FLOATS | self._INTEGERS
        return _copy_if_exact(frame.to_numpy()) if is_numeric else None


class _ArrowReader(FastPathReader):
    _MIN_ROWS_FOR_CAST = 5
    """Listing a dictionary array is slow per row, but casting it to strings has a fixed cost."""

    def get_labels(self, frame: Any) -> list[Any]:
        return frame.schema.names

    def try_read_column(self, frame: Any, index: int) -> Column | None:
        from pyarrow import types

        values = frame.column(index)
        dtype = values.type
        if types.is_integer(dtype) or types.is_boolean(dtype):
            return _convert_nullable_integers(values.to_numpy())
        if types.is_floating(dtype):
            return convert_array(values.to_numpy())
        value_dtype = dtype.value_type if types.is_dictionary(dtype) else dtype
        is_string = types.is_string(value_dtype) or types.is_large_string(value_dtype)
        if len(values) > self.max_listed_strings or not is_string:
            return None
        if len(values) >= self._MIN_ROWS_FOR_CAST and value_dtype != dtype:
            values = values.cast(value_dtype)
        return convert_strings(values.to_pylist())


_READERS = [
    ("pandas", "DataFrame", _PandasReader()),
    ("polars", "DataFrame", _PolarsReader()),
    ("pyarrow", "Table", _ArrowReader()),
]


def find_fast_path_reader(X: Any) -> FastPathReader | None:
    for module_name, class_name, reader in _READERS:
        if is_instance(X, module_name, class_name):
            return reader
    return None


def _convert_pandas_to_list(values: Any) -> list[Any]:
    """pandas' `tolist` is slow for Arrow-backed strings."""
    dtype = values.dtype
    if dtype.type is str and getattr(dtype, "storage", None) == "pyarrow":
        return getattr(values, "array", values).__arrow_array__().to_numpy().tolist()
    return values.tolist()


def _factorize_strings(values: Any) -> Column | None:
    from pandas import factorize

    try:
        return _convert_unique_strings(*factorize(values))
    except TypeError:  # A value is unhashable.
        return None


def _convert_unique_strings(indices: HostArray, uniques: Any) -> Column | None:
    """Return None unless all `uniques` are strings and some row is not missing."""
    if uniques.dtype.kind not in "OU" or (indices[0] < 0 and indices.max() < 0):
        return None
    texts = _convert_pandas_to_list(uniques)
    return Column(TEXT, indices, None, texts) if set(map(type, texts)) == {str} else None


def _drop_unused_categories(codes: HostArray, n_categories: int) -> tuple[HostArray, HostArray]:
    """Return each row's index among the categories that occur (or -1), and their codes."""
    codes, is_used = codes.astype(np.intp), np.zeros(n_categories + 1, bool)
    is_used[codes] = True
    used_codes = is_used[:-1].nonzero()[0]
    code_to_index = np.full(n_categories + 1, -1)
    code_to_index[used_codes] = np.arange(len(used_codes))
    return code_to_index.take(codes), used_codes


def _convert_masked(values: HostArray, missing: HostArray) -> Column:
    if not np.count_nonzero(missing):
        return Column(NUMBER, values)
    if values.dtype.kind == "f":
        return Column(NUMBER, np.where(missing, np.nan, values))
    return Column(NUMBER, values * ~missing, missing)


def _convert_nullable_integers(values: HostArray) -> Column | None:
    """With nulls, `to_numpy` gives floats or objects. Return None if those may be rounded."""
    if values.dtype.kind in "biu":
        return Column(NUMBER, values)
    floats = _copy_if_exact(values.astype(np.float64, copy=False))
    if floats is None:
        return None
    missing = np.isnan(floats)
    return Column(NUMBER, np.where(missing, 0, floats).astype(np.int64), missing)


def _copy_if_exact(values: HostArray) -> HostArray | None:
    """Return a C-contiguous copy, or None if a value is large enough to be a rounded integer."""
    if values.itemsize > 4 and np.count_nonzero(np.abs(values, dtype=np.float64) >= 2.0**53):
        return None
    return np.array(values, order="C")
