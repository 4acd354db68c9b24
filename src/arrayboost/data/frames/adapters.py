"""An adapter reads the columns of a data frame, or of an array with categories, as `Column`s.

Data frames are read by a library's `FastPathReader` where it applies, and otherwise by narwhals.
"""

from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse

from arrayboost.arrays import HOST, Array, ArrayDevice, HostArray, is_dask
from arrayboost.data.columns import NUMBER, Column, ColumnError, ColumnSource
from arrayboost.data.frames.conversions import convert_array, convert_factorized, convert_utc_times
from arrayboost.data.frames.dtypes import annotate_categorical, is_instance, normalize_arrow
from arrayboost.data.frames.fast_paths import FastPathReader, find_fast_path_reader

_MAX_CACHED_ROWS = 1 << 15


class CachingAdapter(ColumnSource):
    """A fit reads each column three times, so this caches text columns and all short columns."""

    def __init__(
        self, shape: tuple[int, int], names: list[str] | None, input_device: ArrayDevice
    ) -> None:
        self.shape, self.names, self.input_device = shape, names, input_device
        self._is_short = shape[0] <= _MAX_CACHED_ROWS
        self._cache: dict[int, Column] = {}

    def read_column(self, index: int) -> Column:
        if index in self._cache:
            return self._cache[index]
        try:
            column = self._convert_column(index)
        except ColumnError as error:
            raise ValueError(f"Column {self.format_column_name(index)} {error}") from None
        if self._is_short:
            self._cache[index] = column
        elif column.texts is not None:
            smallest_dtype = np.min_scalar_type(-len(column.texts) - 1)
            column = column._replace(values=column.values.astype(smallest_dtype, copy=False))
            self._cache[index] = column
        return column

    def _convert_column(self, index: int) -> Column:
        raise NotImplementedError

    def clear_cache(self) -> None:
        if not self._is_short:
            self._cache.clear()


class ArrayAdapter(CachingAdapter):
    def __init__(self, array: Array) -> None:
        super().__init__(array.shape, None, ArrayDevice.from_array(array))
        self.array = array

    def _convert_column(self, index: int) -> Column:
        values = self.array[:, index]
        return convert_array(values) if self.input_device.is_host else Column(NUMBER, values)

    def slice_rows(self, start: int, stop: int) -> ColumnSource:
        return ArrayAdapter(self.array[start:stop, :])


class SparseAdapter(CachingAdapter):
    """Reads a SciPy matrix, in which an entry that is not stored is `fill_value`."""

    is_numeric = True

    def __init__(self, array: Any, fill_value: float) -> None:
        super().__init__(array.shape, None, HOST)
        self.array, self.fill_value = array, fill_value

    @cached_property
    def _csc_array(self) -> Any:
        return self.array.tocsc()

    def _convert_column(self, index: int) -> Column:
        columns = self._csc_array
        entries = slice(*columns.indptr[index : index + 2])
        values = np.full(self.shape[0], self.fill_value, np.result_type(columns.dtype, np.float32))
        values[columns.indices[entries]] = columns.data[entries]
        return Column(NUMBER, values)

    def slice_rows(self, start: int, stop: int) -> ColumnSource:
        return SparseAdapter(self.array[start:stop], self.fill_value)


class DataFrameAdapter(CachingAdapter):
    """`labels` are the frame's column labels, of any type, and `names` are those as strings."""

    def __init__(self, native: Any, labels: list[Any], n_rows: int, reader: FastPathReader) -> None:
        super().__init__((n_rows, len(labels)), list(map(str, labels)), HOST)
        self.native, self.labels, self._reader = native, labels, reader

    @cached_property
    def _narwhals_frame(self) -> Any:
        return nw.from_native(self.native)

    def to_numeric_array(self) -> HostArray | None:
        return self._reader.try_read_numbers(self.native)

    def _convert_column(self, index: int) -> Column:
        column = self._reader.try_read_column(self.native, index)
        column = column or _convert_series(self._narwhals_frame[:, index])
        return annotate_categorical(self.native, index, column)

    def slice_rows(self, start: int, stop: int) -> ColumnSource:
        rows = self._narwhals_frame[start:stop]
        return DataFrameAdapter(rows.to_native(), self.labels, len(rows), self._reader)


def create_frame_adapter(X: Any) -> DataFrameAdapter | None:
    """Return None if X is not a data frame."""
    if isinstance(X, (np.ndarray, list)) or issparse(X):
        return None
    if is_instance(X, "narwhals", "DataFrame"):
        X = X.to_native()
    X = normalize_arrow(X)
    if reader := find_fast_path_reader(X):
        labels = reader.get_labels(X)
        # For duplicate labels, narwhals raises the error below.
        if len(set(labels)) == len(labels):
            return DataFrameAdapter(X, labels, len(X), reader)
    if (frame := convert_to_narwhals(X)) is None:
        return None
    return DataFrameAdapter(X, frame.columns, len(frame), FastPathReader())


def convert_to_narwhals(X: Any) -> nw.DataFrame[Any] | None:
    """Return None if X is not a data frame, and raise if it is a lazy one."""
    if isinstance(X, np.ndarray) or is_dask(X):
        return None
    X = normalize_arrow(X)
    frame = X if isinstance(X, nw.DataFrame) else nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise ValueError("X is a lazy frame; call X.collect() first.")
    return frame if isinstance(frame, nw.DataFrame) else None


def _convert_series(series: Any) -> Column:
    dtype = series.dtype
    if dtype.is_nested():
        raise ColumnError(f"has the nested dtype {dtype}; expand it into several columns.")
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        return convert_factorized(*_factorize_series(series), is_declared=dtype != nw.String)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        utc_times = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return convert_utc_times(utc_times.to_numpy())
    if dtype in (nw.Int128, nw.UInt128):
        # NumPy has no 128-bit integers.
        return convert_array(np.array(series.to_list(), object))
    if dtype == nw.Time and series.implementation.is_pyarrow():
        # Arrow raises when it converts nanoseconds to `datetime.time`.
        return convert_array(series.to_native().cast("time64[us]", safe=False).to_numpy())
    values = series.to_numpy()
    if values.ndim > 1:
        raise ColumnError("holds several values in each row; expand it into several columns.")
    # With nulls, `to_numpy` converts integers and booleans to floats or objects.
    if (dtype.is_integer() or dtype == nw.Boolean) and values.dtype.kind not in "biu":
        filled = series.fill_null(False if dtype == nw.Boolean else 0).to_numpy()
        return convert_array(filled)._replace(missing=series.is_null().to_numpy())
    return convert_array(values)


def _factorize_series(series: Any) -> tuple[HostArray, HostArray]:
    """Return each row's index among the unique values (-1 if missing), and those values."""
    if series.implementation.is_pandas():
        indices, uniques = series.to_native().array.factorize()
        return indices, np.asarray(uniques)
    if series.implementation.is_pyarrow() and series.dtype != nw.String:
        native = series.to_native()
        series = nw.from_native(native.cast(native.type.value_type), series_only=True)
    elif series.dtype != nw.String:
        series = series.cast(nw.String)
    texts = series.drop_nulls().unique().to_list()
    if not texts:
        return np.full(len(series), -1), np.empty(0)
    text_indices = list(range(len(texts)))
    indices = series.replace_strict(texts, text_indices, default=-1, return_dtype=nw.Int64)
    return indices.fill_null(-1).to_numpy(), np.array(texts, object)
