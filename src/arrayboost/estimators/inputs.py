"""Conversion of X to an `InputMatrix`, with the checks of its columns against an `InputSchema`."""

import math
from collections.abc import Collection
from dataclasses import replace
from enum import Enum, auto
from functools import cache, partial
from numbers import Integral
from typing import Any

from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from arrayboost.data.columns import ColumnarMatrix
from arrayboost.data.external import ExternalMatrix, check_is_in_memory
from arrayboost.data.frames.adapters import SparseAdapter, create_frame_adapter
from arrayboost.data.matrix import InputMatrix
from arrayboost.data.partitioned import PartitionedMatrix, PartitionReader, Partitions
from arrayboost.data.streaming.matrix import StreamedMatrix
from arrayboost.data.streaming.reader import StreamedFrame, open_if_lazy
from arrayboost.data.validation import check_matrix, check_shape
from arrayboost.model.model import InputConventions, InputSchema, Model


class InputLayout(Enum):
    """How X is read. A data frame is read by column unless the layout is `EXTERNAL`."""

    NUMERIC = auto()
    BY_COLUMN = auto()
    EXTERNAL = auto()
    """Passed on to an external estimator."""


def get_layout(model: Model) -> InputLayout:
    if (bin_mapper := model.bin_mapper) is None:
        return InputLayout.EXTERNAL
    return InputLayout.NUMERIC if bin_mapper.is_passthrough else InputLayout.BY_COLUMN


def read_matrix(
    X: Any, inputs: InputSchema, layout: InputLayout, estimator_name: str
) -> InputMatrix:
    """Validate X, whose columns must be those of `inputs`."""
    if isinstance(X, Partitions):
        read = partial(read_matrix, inputs=inputs, layout=layout, estimator_name=estimator_name)
        return PartitionedMatrix(PartitionReader(X, read(X.example), read))
    if layout is not InputLayout.EXTERNAL and isinstance(X := open_if_lazy(X), StreamedFrame):
        check_shape(X.shape)
        read_matrix(X.create_example(), inputs, layout, estimator_name)
        return StreamedMatrix(X)
    if layout is InputLayout.EXTERNAL:
        check_is_in_memory(X)
    if (frame := create_frame_adapter(X)) is None:
        if inputs.conventions is None:
            matrix = _convert_input(X, None, layout)
        else:
            matrix = _convert_by_conventions(X, layout, inputs.conventions)
        _check_features(_get_array(matrix), None, inputs, estimator_name)
        return matrix
    if inputs.conventions and _has_original_names(frame.names, inputs.column_names):
        return _convert_input(X, frame, layout)
    # An error about the names is more useful than one about the values, so it comes first.
    has_string_labels = any(isinstance(label, str) for label in frame.labels)
    if inputs.column_names and frame.names != inputs.column_names:
        _report_changed_columns(frame.names, has_string_labels, inputs)
    _check_features(
        frame.native, frame.labels if has_string_labels else None, inputs, estimator_name
    )
    return _convert_input(X, frame, layout)


def read_training_matrix(
    X: Any, previous: InputSchema | None, layout: InputLayout, estimator: Any
) -> tuple[InputMatrix, InputSchema]:
    """Validate X and return it with its schema. `previous` is the schema of a warm start."""
    estimator_name = type(estimator).__name__
    if previous is not None:
        matrix = read_matrix(X, previous, layout, estimator_name)
        return matrix, replace(previous, is_float32=previous.is_float32 and _is_float32(matrix))
    if isinstance(X, Partitions | StreamedFrame):
        example = X.example if isinstance(X, Partitions) else X.create_example()
        _, inputs = read_training_matrix(example, None, layout, estimator)
        return read_matrix(X, inputs, layout, estimator_name), inputs
    checker = _get_checker_type(estimator_name)()
    if (frame := create_frame_adapter(X)) is not None:
        _check_integer_references(estimator, frame.labels)
        validate_data(checker, frame.native, skip_check_array=True)
    matrix = _convert_input(X, frame, layout)
    if frame is None:
        validate_data(checker, _get_array(matrix), skip_check_array=True)
    return matrix, InputSchema(
        getattr(checker, "n_features_in_", None),
        getattr(checker, "feature_names_in_", None),
        None if frame is None else frame.names,
        _is_float32(matrix),
    )


def _convert_input(X: Any, frame: Any, layout: InputLayout) -> InputMatrix:
    if layout is InputLayout.EXTERNAL:
        return ExternalMatrix.from_input(X)
    return check_matrix(X if frame is None else frame, by_column=layout is InputLayout.BY_COLUMN)


def _convert_by_conventions(
    X: Any, layout: InputLayout, conventions: InputConventions
) -> InputMatrix:
    """Read an array or a sparse matrix as the library that trained the model does."""
    if conventions.requires_frame:
        raise ValueError(
            "X must be a data frame with category labels. The original model reads an array's "
            "numbers as category codes, which this model would mistake for labels."
        )
    if not issparse(X) or (layout is InputLayout.NUMERIC and not conventions.sparse_is_missing):
        return _convert_input(X, None, layout)
    fill_value = math.nan if conventions.sparse_is_missing else 0.0
    return ColumnarMatrix(SparseAdapter(check_matrix(X).values, fill_value))


def _has_original_names(names: Any, original_names: list[str] | None) -> bool:
    """LightGBM stores column names with underscores in place of spaces."""
    return original_names in (names, [name.replace(" ", "_") for name in names])


def _get_array(matrix: InputMatrix) -> Any:
    """Return the array behind `matrix`, even if it is read by column or by partition."""
    return getattr(matrix.values, "array", matrix.values)


def _is_float32(matrix: InputMatrix) -> bool:
    return str(getattr(_get_array(matrix), "dtype", None)).endswith("float32")


@cache
def _get_checker_type(estimator_name: str) -> type[Any]:
    """scikit-learn's check keeps its state on an estimator, whose class its messages name."""
    return type(estimator_name, (BaseEstimator,), {})


def _check_features(
    X: Any, labels: list[Any] | None, inputs: InputSchema, estimator_name: str
) -> None:
    """scikit-learn's check is slower than predicting a row, so it runs only on a mismatch."""
    names = inputs.feature_names
    has_same_names = labels == (None if names is None else names.tolist())
    if has_same_names and X.shape[1:] == (inputs.n_features,):
        return
    checker = _get_checker_type(estimator_name)()
    if inputs.n_features is not None:
        checker.n_features_in_ = inputs.n_features
    if names is not None:
        checker.feature_names_in_ = names
    validate_data(checker, X, reset=False, skip_check_array=True)


def _report_changed_columns(names: Any, has_string_labels: bool, inputs: InputSchema) -> None:
    """Raise for reordered columns and non-string labels. scikit-learn reports the other cases."""
    expected = inputs.column_names or []
    message = "The feature names should match those that were passed during fit.\n"
    if sorted(names) == sorted(expected):
        moved = [name for name, original in zip(names, expected, strict=True) if name != original]
        raise ValueError(
            f"{message}Feature names must be in the same order as they were in fit.\n"
            f"Moved: {moved[:10]}"
        )
    if not has_string_labels or inputs.feature_names is None:
        unseen, absent = sorted(set(names) - set(expected)), sorted(set(expected) - set(names))
        raise ValueError(
            f"{message}X has {len(names)} features, and fit had {len(expected)}.\n"
            f"Unseen in fit: {unseen[:10]}\nSeen in fit, but now missing: {absent[:10]}"
        )


def _check_integer_references(estimator: Any, labels: list[Any]) -> None:
    """Raise if an integer in a parameter could mean a column's label as well as an index."""
    if not any(isinstance(label, Integral) for label in labels):
        return
    signs, groups = (getattr(estimator, n, None) for n in ("monotonic_cst", "interaction_cst"))
    references = {
        "categorical_features": _list_items(estimator.categorical_features),
        "monotonic_cst": list(signs) if isinstance(signs, dict) else [],
        "interaction_cst": [item for group in _list_items(groups) for item in _list_items(group)],
    }
    for parameter, items in references.items():
        for item in items:
            is_integer = isinstance(item, Integral) and not isinstance(item, bool)
            if is_integer and not (0 <= item < len(labels) and labels[item] == item):
                raise ValueError(
                    f"{parameter} holds {item}, which is ambiguous: X has integer column labels, "
                    f"{labels[:10]}, that are not the indices. Give a label as a string, such "
                    f"as '{item}', or rename the columns."
                )


def _list_items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Collection) and not isinstance(value, str) else []
