"""The graph's inputs: one float matrix for a numeric array, or else one vector per column."""

from typing import Any, NamedTuple

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.data.bin_mapper import BinMapper
from arrayboost.data.columns import EMPTY, NUMBER, TEXT
from arrayboost.data.encoding.column_encoder import ColumnEncoder
from arrayboost.io.onnx.graph import ROWS, Shape

OUTPUT_NAMES = ("label", "probabilities", "prediction", "prediction_std")
_TIME_UNITS = {"us": "microseconds", "ns": "nanoseconds"}
_FLOAT_DOC = "Numbers; NaN is missing."


class InputSpec(NamedTuple):
    name: str
    dtype: Any
    shape: Shape
    doc: str


def has_matrix_input(bin_mapper: BinMapper) -> bool:
    return bin_mapper.names is None and all(
        encoder.kind in (NUMBER, EMPTY)
        and not encoder.reads_text
        and encoder.ordered_categories is None
        for encoder in bin_mapper.encoders
    )


def make_input_specs(bin_mapper: BinMapper, is_float32: bool) -> list[InputSpec]:
    n_columns = bin_mapper.n_columns
    if has_matrix_input(bin_mapper):
        dtype = np.float32 if is_float32 else np.float64
        return [InputSpec("X", dtype, (ROWS, n_columns), _FLOAT_DOC)]
    names = _make_valid_names(bin_mapper.names or [f"x{index}" for index in range(n_columns)])
    split_values: list[list[HostArray]] = [[] for _ in names]
    encoders = bin_mapper.encoders[:n_columns]
    for index, column in enumerate(bin_mapper.encoder_to_column):
        split_values[column].append(_get_split_values(bin_mapper, index))
        if encoders[column].kind == EMPTY:
            encoders[column] = bin_mapper.encoders[index]
    return list(map(_make_column_spec, names, encoders, split_values))


def has_wide_integers(values: HostArray) -> bool:
    """Whether float64 could confuse any of `values` with an adjacent integer."""
    return values.dtype.kind in "iu" and bool(np.any(np.abs(values.astype(np.float64)) >= 2**53))


def _get_split_values(bin_mapper: BinMapper, encoder_index: int) -> HostArray:
    """Return the categories or bin thresholds that an encoder compares its column with."""
    encoder = bin_mapper.encoders[encoder_index]
    if encoder.ordered_categories is not None:
        return encoder.ordered_categories
    if encoder.categories is not None:
        return encoder.categories
    return bin_mapper.bin_thresholds[bin_mapper.get_features(encoder_index).start]


def _make_column_spec(
    name: str, encoder: ColumnEncoder, split_values: list[HostArray]
) -> InputSpec:
    """`split_values` has an entry for each encoder of the column, and `encoder` sets its type."""
    if encoder.text_format is not None:
        return InputSpec(name, object, (ROWS,), "Text formatted as in fit; any other is missing.")
    if encoder.kind == TEXT:
        return InputSpec(name, object, (ROWS,), "Text; a category not seen in fit is missing.")
    if encoder.kind not in (NUMBER, EMPTY):
        epoch = "" if encoder.kind.startswith("duration") else " since 1970"
        zone = " in UTC" if encoder.kind.startswith("zoned") else ""
        doc = f"A count of {_TIME_UNITS[encoder.kind[-3:-1]]}{epoch}{zone}; -2**63 is missing."
        return InputSpec(name, np.int64, (ROWS,), doc)
    wide_dtypes = [values.dtype for values in split_values if has_wide_integers(values)]
    if not wide_dtypes:
        return InputSpec(name, np.float64, (ROWS,), _FLOAT_DOC)
    if np.uint64 in wide_dtypes:
        return InputSpec(name, np.uint64, (ROWS,), "Integers.")
    return InputSpec(name, np.int64, (ROWS,), "Integers; -2**63 is missing.")


def _make_valid_names(column_names: list[str]) -> list[str]:
    """Replace each duplicate, reserved or invalid name by "x" and the column's index."""
    names: dict[str, None] = {}
    user_names = set(column_names)
    for index, name in enumerate(column_names):
        if name in names or name in OUTPUT_NAMES or not is_valid_name(name):
            name = f"x{index}"
            while name in user_names:
                name += "_"
        names[name] = None
    return list(names)


def is_valid_name(name: str) -> bool:
    """Runtimes pass names as C strings in UTF-8, which excludes NUL and surrogates."""
    return bool(name) and not any(c == "\0" or "\ud800" <= c <= "\udfff" for c in name)
