"""Validation of right-censored targets: whether each row's event was observed, and a time."""

from typing import Any

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray, is_any_true
from arrayboost.data.shard import RowShard
from arrayboost.data.validation import MAX_TARGET, check_finite_floats

SURVIVAL_DTYPE = np.dtype([("event", np.bool), ("time", np.float64)])
_EXPECTED_FORMS = (
    "y must hold an event indicator and a time for each row: a structured array with the fields "
    "(event, time), an array or data frame of two columns, or the names of two columns of X"
)


def check_survival_targets(device: ArrayDevice, shard: RowShard, y: Array) -> Array:
    """Return (2, row) float64 on `device`: 1 for an event and 0 if censored, then the time.

    The columns of `y` may be in either order. All workers must call this together.
    """
    with ArrayDevice.from_array(y).activate():
        columns = _split_columns(y)
    values = [check_finite_floats(device, column, "y", MAX_TARGET) for column in columns]
    event_index = _find_event_column(shard, columns, values, _is_structured(y))
    events, times = values[event_index], values[1 - event_index]
    if is_any_true(times < 0):
        min_time = float(device.xp.min(times))
        raise ValueError(
            f"y has a negative time, {min_time:g}; times must be 0 or more. A censored row has an "
            "event indicator of False."
        )
    # Adding zero turns -0.0 into 0.0.
    return device.xp.stack([events, times + 0.0])


def convert_to_structured(y: HostArray) -> HostArray:
    """Convert (row, 2) events and times to scikit-survival's form."""
    return np.rec.fromarrays(y.T, dtype=SURVIVAL_DTYPE).view(SURVIVAL_DTYPE, np.ndarray)


def _is_structured(y: Array) -> bool:
    return isinstance(y, np.ndarray) and y.dtype.names is not None


def _split_columns(y: Any) -> list[Array]:
    if _is_structured(y):
        columns = [y[name] for name in y.dtype.names]
        if len(columns) != 2 or any(column.ndim != 1 for column in columns):
            raise ValueError(f"{_EXPECTED_FORMS}; but its dtype is {y.dtype}.")
    elif y.ndim == 2 and y.shape[1] == 2:
        columns = [y[:, 0], y[:, 1]]
    else:
        raise ValueError(f"{_EXPECTED_FORMS}; but its shape is {tuple(y.shape)}.")
    if any(map(_has_missing_values, columns)):
        raise ValueError(
            "y has a missing time or event indicator (NaN). For a row without an event, give the "
            "last time at which it was observed; or drop the row."
        )
    return columns


def _has_missing_values(column: Array) -> bool:
    if isinstance(column, np.ndarray) and column.dtype == object:
        # pandas' NA cannot be converted to a boolean.
        return any(value is None or str(value == value) != "True" for value in set(column))
    return is_any_true(column != column)


def _find_event_column(
    shard: RowShard, columns: list[Array], values: list[Array], is_structured: bool
) -> int:
    """If both columns hold only 0 and 1, a boolean type decides, and then the order of fields."""
    indices = [k for k in range(2) if not shard.any((values[k] != 0) & (values[k] != 1))]
    if not indices:
        raise ValueError(
            "Neither column of y is an event indicator, which holds only True or 1 for an event "
            "and False or 0 for a censored row."
        )
    if len(indices) == 1:
        return indices[0]
    boolean_indices = [k for k in indices if _is_boolean(shard, columns[k])]
    if len(boolean_indices) == 1:
        return boolean_indices[0]
    if is_structured or not shard.any(values[0] != values[1]):
        return 0
    raise ValueError(
        "Both columns of y hold only 0 and 1, so either could be the event indicator. Pass a "
        "structured array with the fields (event, time)."
    )


def _is_boolean(shard: RowShard, column: Array) -> bool:
    if isinstance(column, np.ndarray) and column.dtype == object:
        is_boolean = all(isinstance(value, bool | np.bool) for value in column)
    else:
        is_boolean = ArrayDevice.from_array(column).xp.isdtype(column.dtype, "bool")
    return all(shard.communicator.allgather(is_boolean))
