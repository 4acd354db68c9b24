"""The only uses of pandas' private API, each of which speeds up the prediction of a few rows.

If pandas removes one, its function uses the public API or returns None, and a test fails.
"""

from typing import Any

from arrayboost.arrays import HostArray


def get_column_array(frame: Any, index: int) -> Any:
    """Return a column's NumPy or extension array."""
    # `iloc` builds a Series, which takes twenty times as long.
    if hasattr(frame, "_get_column_array"):
        return frame._get_column_array(index)
    return frame.iloc[:, index].array


def get_distinct_dtypes(frame: Any) -> set[Any]:
    """Return the set of the columns' dtypes."""
    # `dtypes` builds a Series, which takes longer than the rest of a prediction.
    if blocks := getattr(getattr(frame, "_mgr", None), "blocks", None):
        return {block.dtype for block in blocks}
    return set(frame.dtypes.values)


def get_masked_buffers(values: Any) -> tuple[HostArray, HostArray] | None:
    """Return the data and the missing mask of a nullable array, or None for any other array."""
    if hasattr(values, "_mask") and hasattr(values, "_data"):
        return values._data, values._mask
    return None
