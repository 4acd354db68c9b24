"""Formatting of thresholds and categories, which a model stores as numbers, in a column's units.

`kind` is a column kind of `arrayboost.data.columns`. Times are counts of the unit in their kind.
"""

import math
from typing import Any

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.data.columns import EMPTY, NUMBER, TEXT
from arrayboost.data.encoding.column_encoder import ColumnEncoder
from arrayboost.data.text.number_formats import MULTIPLIERS, IntervalFormat, NumberFormat
from arrayboost.model.decoded_splits import floor_times

_NANOSECONDS = {"D": 86_400 * 10**9, "m": 60 * 10**9, "s": 10**9, "ms": 10**6, "us": 1000, "ns": 1}
_BIN_WIDTH_TOLERANCE = 0.05
"""The rounding error allowed in a threshold, as a fraction of the distance to the next one."""
_RELATIVE_TOLERANCE = 1e-7
"""The rounding error allowed in a numeric threshold whose adjacent thresholds are unknown."""


def format_value(value: Any, kind: str, tolerance: float = 0) -> str:
    """Return the shortest representation that is within `tolerance` of `value`."""
    if kind == TEXT:
        return str(value)
    if kind in (NUMBER, EMPTY):
        is_exact = not isinstance(value, float) or (abs(value) < 1e15 and value % 0.5 == 0)
        return str(value).removesuffix(".0") if is_exact else format_float(value, tolerance)
    tick = _NANOSECONDS[kind[-3:-1]]
    nanoseconds, max_error = math.floor(value) * tick, tolerance * tick
    unit = next(unit for unit, size in _NANOSECONDS.items() if nanoseconds % size <= max_error)
    count = nanoseconds // _NANOSECONDS[unit]
    if kind.startswith("duration"):
        return _format_duration(count * _NANOSECONDS[unit])
    timestamp = str(np.array(count).astype(f"M8[{unit}]")).replace("T", " ")
    return f"{timestamp} UTC" if kind.startswith("zoned") else timestamp


def convert_to_objects(values: HostArray, kind: str) -> HostArray:
    """Return thresholds or categories as Python objects, with times as those of pandas."""
    if kind in (NUMBER, TEXT, EMPTY):
        return values.astype(object)
    import pandas as pd

    dtype = f"{'m8' if kind.startswith('duration') else 'M8'}{kind[-4:]}"
    times = pd.Index(floor_times(values).astype(dtype))
    return (times.tz_localize("UTC") if kind.startswith("zoned") else times).to_numpy(object)


def format_threshold(
    encoder: ColumnEncoder, thresholds: HostArray, index: int, is_pruned: bool
) -> str:
    """Format `thresholds[index]` with the column's unit, or as an ordered category.

    `is_pruned` means that a warm start has dropped the thresholds that no split uses.
    """
    if encoder.ordered_categories is not None:
        rank = int(np.clip(thresholds[index], 0, len(encoder.ordered_categories) - 1))
        return format_value(encoder.ordered_categories.item(rank), encoder.kind)
    tolerance = _compute_tolerance(thresholds, index, encoder.kind, is_pruned)
    text = format_value(thresholds.item(index), encoder.kind, tolerance)
    if isinstance(text_format := encoder.text_format, IntervalFormat):
        return f"{text} (midpoint)"
    if not isinstance(text_format, NumberFormat):
        return text
    prefix, suffix = (next(iter(side), "") for side in (text_format.prefixes, text_format.suffixes))
    prefix += " " if prefix[-1:].isalpha() else ""
    suffix = f" {suffix}" if suffix and suffix not in MULTIPLIERS else suffix
    return prefix + text.replace(".", text_format.decimal_mark) + suffix


def _compute_tolerance(thresholds: HostArray, index: int, kind: str, is_pruned: bool) -> float:
    """Return a rounding error that keeps a threshold distinct from the adjacent ones."""
    threshold, window = thresholds.item(index), thresholds[max(index - 1, 0) : index + 2].tolist()
    widths = [
        abs(threshold - other) for other in window if other != threshold and abs(other) < 1e300
    ]
    default = _RELATIVE_TOLERANCE * abs(threshold) if kind == NUMBER else 0
    if not widths:
        return float(default)
    if "datetime" in kind:
        day = _NANOSECONDS["D"] // _NANOSECONDS[kind[-3:-1]]
        # Thresholds between whole dates are at noon or midnight, so the time of day is omitted.
        if np.all(thresholds % (day // 2) == 0) and np.all(np.diff(thresholds) >= day):
            return day / 2
    return float(min(_BIN_WIDTH_TOLERANCE * min(widths), default if is_pruned else math.inf))


def format_float(value: float, tolerance: float, min_digits: int = 4) -> str:
    """Use the fewest significant digits that are within `tolerance` and cover the integer part."""
    min_digits = max(min_digits, len(f"{abs(value):.0f}") if abs(value) < 1e15 else 0)
    candidates = (f"{value + 0.0:.{digits}g}" for digits in range(min_digits, 18))
    return next((text for text in candidates if abs(float(text) - value) <= tolerance), str(value))


def _format_duration(nanoseconds: int) -> str:
    seconds, fraction = divmod(abs(nanoseconds), 10**9)
    minutes, seconds = divmod(seconds, 60)
    days, minutes = divmod(minutes, 24 * 60)
    clock = f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" + f".{fraction:09}".rstrip(".0")
    text = f"{days}d {clock}".removesuffix(" 0:00:00") if days else clock
    return f"-{text}" if nanoseconds < 0 else text
