"""Details of pandas, Polars and Arrow dtypes that narwhals does not report or cannot read."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from arrayboost.data.columns import EMPTY, TEXT, Column
from arrayboost.data.frames.conversions import convert_array
from arrayboost.data.frames.pandas_internals import get_column_array


def is_instance(X: Any, module_name: str, class_name: str) -> bool:
    """Like `isinstance`, without importing the module, which may be slow or not installed."""
    return isinstance(X, getattr(sys.modules.get(module_name), class_name, ()))


def normalize_arrow(X: Any) -> Any:
    """Convert a RecordBatch to a Table, and string views and intervals to strings."""
    if not (is_instance(X, "pyarrow", "Table") or is_instance(X, "pyarrow", "RecordBatch")):
        return X
    import pyarrow as pa

    table = X if isinstance(X, pa.Table) else pa.Table.from_batches([X])
    for index, dtype in enumerate(table.schema.types):
        if pa.types.is_primitive(dtype):
            continue
        if (string_dtype := _replace_string_view(dtype)) is not None:
            column = table.column(index).cast(string_dtype)
        elif _is_pandas_interval(dtype):
            column = pa.chunked_array(
                map(_spell_intervals, table.column(index).chunks), pa.string()
            )
        else:
            continue
        table = table.set_column(index, table.field(index).name, column)
    return table


def _is_pandas_interval(dtype: Any) -> bool:
    value_dtype = dtype.value_type if hasattr(dtype, "ordered") else dtype
    return getattr(value_dtype, "extension_name", "") == "pandas.interval"


def _spell_intervals(chunk: Any) -> Any:
    import pyarrow as pa

    if isinstance(chunk, pa.DictionaryArray):
        return _spell_intervals(chunk.dictionary).take(chunk.indices)
    return pa.array(chunk.to_pandas().astype("string"), pa.string())


def get_pandas_array(frame: Any, index: int) -> Any:
    """Return the values of a pandas frame's column, with string views converted to strings."""
    values = get_column_array(frame, index)
    arrow_dtype = getattr(values.dtype, "pyarrow_dtype", None)
    if arrow_dtype is None or (string_dtype := _replace_string_view(arrow_dtype)) is None:
        return values
    return type(values)(values.__arrow_array__().cast(string_dtype))


def _replace_string_view(dtype: Any) -> Any:
    """Return the Arrow dtype with strings for string views, or None if it has none."""
    import pyarrow as pa

    if pa.types.is_dictionary(dtype) and pa.types.is_string_view(dtype.value_type):
        return pa.dictionary(dtype.index_type, pa.large_string(), dtype.ordered)
    return pa.large_string() if pa.types.is_string_view(dtype) else None


def annotate_categorical(frame: Any, index: int, column: Column) -> Column:
    """Add to `column`, the frame's column at `index`, what a categorical dtype declares."""
    if column.kind == EMPTY or not (column.kind == TEXT or column.is_declared_categorical):
        return column
    if is_instance(frame, "polars", "DataFrame"):
        dtype = frame.to_series(index).dtype
        if type(dtype).__name__ == "Enum":
            return _mark_categorical(column, False, dtype.categories.to_numpy)
        return (
            _mark_categorical(column, False, None)
            if type(dtype).__name__ == "Categorical"
            else column
        )
    if is_instance(frame, "pyarrow", "Table"):
        return _annotate_arrow(column, frame.column(index))
    if is_instance(frame, "pandas", "DataFrame"):
        values = get_pandas_array(frame, index)
        if hasattr(values.dtype, "pyarrow_dtype"):
            return _annotate_arrow(column, values.__arrow_array__())
        if hasattr(values, "categories"):
            get_categories = (lambda: values.categories) if values.ordered else None
            return _mark_categorical(column, values.ordered, get_categories)
    return column


def _annotate_arrow(column: Column, values: Any) -> Column:
    def get_categories() -> Any:
        return values.unify_dictionaries().chunk(0).dictionary.drop_null().to_numpy(False)

    if not hasattr(values.type, "ordered"):
        return column
    return _mark_categorical(
        column, values.type.ordered, get_categories if values.type.ordered else None
    )


def _mark_categorical(
    column: Column, is_ordered: bool, get_categories: Callable[[], Any] | None
) -> Column:
    """The categories are listed lazily, since only a fit needs them."""
    return column._replace(
        is_declared_categorical=True,
        is_ordered=is_ordered or column.is_ordered,
        get_categories=get_categories and (lambda: convert_array(np.asarray(get_categories()))),
    )
