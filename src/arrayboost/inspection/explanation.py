"""A `shap.Explanation`: SHAP values, with the names and values of the columns that plots show."""

from typing import Any

import numpy as np

from arrayboost.arrays import HOST, HostArray, to_host
from arrayboost.data.columns import NUMBER, TEXT, Column, ColumnarMatrix, find_missing
from arrayboost.data.encoding.column_encoder import ColumnEncoder
from arrayboost.data.matrix import InputMatrix
from arrayboost.inspection.columns import get_column_names
from arrayboost.inspection.outputs import get_output_labels
from arrayboost.inspection.values import format_value
from arrayboost.model.model import Model
from arrayboost.optional_imports import import_optional

_MISSING_TEXT = "(missing)"


def build_explanation(model: Model, matrix: InputMatrix, shap_values: HostArray) -> Any:
    """`shap_values` has the layout of `Model.compute_shap_values`."""
    shap = import_optional("shap", "explain", "shap")
    data, display_data = _read_plot_data(model, matrix)
    has_outputs = shap_values.ndim == 3
    return shap.Explanation(
        np.moveaxis(shap_values[..., :-1], -1, 1),
        base_values=shap_values[..., -1],
        data=data,
        display_data=display_data,
        feature_names=list(get_column_names(model)),
        output_names=list(map(str, get_output_labels(model))) if has_outputs else None,
    )


def _read_plot_data(model: Model, matrix: InputMatrix) -> tuple[HostArray, HostArray | None]:
    """Return the floats that position and color points, and labels if X is not all numbers."""
    if not isinstance(matrix, ColumnarMatrix):
        return np.array(matrix.read_block(HOST, None, range(matrix.n_features)), np.float64), None
    data, labels = np.empty((matrix.n_rows, matrix.n_features)), {}
    for index in range(matrix.n_features):
        with matrix.input_device.activate():
            column = matrix.read_column(index)
            is_missing = to_host(find_missing(column))
        column = column._replace(values=to_host(column.values))
        encoder = None if model.bin_mapper is None else model.bin_mapper.encoders[index]
        data[:, index] = np.where(is_missing, np.nan, _convert_to_numbers(column, encoder))
        if column.kind != NUMBER and not is_missing.all():
            labels[index] = _format_labels(column, is_missing)
    if not labels:
        return data, None
    display_data = data.astype(object)
    for index, texts in labels.items():
        display_data[:, index] = texts
    return data, display_data


def _convert_to_numbers(column: Column, encoder: ColumnEncoder | None) -> HostArray:
    """Text gives its parsed value or rank if the model has one, and else its sorted position."""
    if column.kind != TEXT:
        return column.values
    if encoder is None or encoder.categories is not None:
        return ColumnEncoder.from_column(column, True).compute_codes(column) - 1
    converted = encoder.convert_column(column)
    values = encoder.encode_numeric(converted)
    return np.where(find_missing(converted), np.nan, values)


def _format_labels(column: Column, is_missing: HostArray) -> HostArray:
    if column.texts is not None:
        return np.array([*map(str, column.texts), _MISSING_TEXT], object)[column.values]
    unique_values, indices = np.unique(np.where(is_missing, 0, column.values), return_inverse=True)
    texts = np.array([format_value(value, column.kind) for value in unique_values.tolist()], object)
    return np.where(is_missing, _MISSING_TEXT, texts[indices])
