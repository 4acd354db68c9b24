"""A columnar matrix has columns of different kinds (numbers, times, text), read one at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from arrayboost.arrays import Array, ArrayDevice, HostArray
from arrayboost.data.matrix import InputMatrix

NUMBER, TEXT, EMPTY = "number", "text", "empty"
"""Kinds of column. In an EMPTY column every value is missing. All other kinds are times, such as
"datetime[us]", whose values are integer counts of the unit in brackets."""


class ColumnError(ValueError):
    """An invalid column. The caller that knows its name prefixes "Column <name> "."""


class Column(NamedTuple):
    """One column's values, in a form that is independent of the library that they came from."""

    kind: str
    values: Array
    """Numbers, with NaN for missing values. For text, indices into `texts`, with -1 for missing."""
    missing: Array = None
    """The mask of missing values, for dtypes that have no NaN."""
    texts: list[Any] | None = None
    """May contain duplicates. An entry that no row refers to need not be a string."""
    is_declared_categorical: bool = False
    """Whether the dtype is categorical."""
    is_ordered: bool = False
    """Whether the dtype orders the values: an ordered categorical, periods or intervals."""
    get_categories: "Callable[[], Column] | None" = None
    """For an ordered categorical or an enum, returns the dtype's categories, one in each row."""


def find_missing(column: Column) -> Array:
    """Return the mask of the rows whose value is missing."""
    if column.texts is not None:
        return column.values < 0
    is_nan = column.values != column.values
    if column.missing is None:
        return is_nan
    return is_nan | ArrayDevice.from_array(column.values).to_device(column.missing)


class ColumnSource(ABC):
    """Column-wise access to X. `frames.adapters` implements it for data frames and arrays."""

    shape: tuple[int, int]
    names: list[str] | None
    input_device: ArrayDevice
    is_numeric = False
    """Whether every column is known to hold numbers."""

    @abstractmethod
    def read_column(self, index: int) -> Column: ...

    @abstractmethod
    def slice_rows(self, start: int, stop: int) -> "ColumnSource": ...

    def to_numeric_array(self) -> HostArray | None:
        """Return a 2-D copy if all columns are numeric and can be read in one call, else None."""
        return None

    def clear_cache(self) -> None:  # noqa: B027
        """Release the memory of cached columns."""

    def format_column_name(self, index: int) -> str:
        """Return the quoted name, or else the index, for use in error messages."""
        return repr(self.names[index]) if self.names else str(index)


@dataclass(frozen=True)
class ColumnarMatrix(InputMatrix):
    values: ColumnSource

    @property
    def input_device(self) -> ArrayDevice:
        return self.values.input_device

    @property
    def is_columnar(self) -> bool:
        return True

    def read_column(self, index: int) -> Column:
        """Return the selected rows of a column, on the input device."""
        column = self.values.read_column(index)
        if self.row_indices is None:
            return column
        missing = None if column.missing is None else column.missing[self.row_indices]
        return column._replace(values=column.values[self.row_indices], missing=missing)
