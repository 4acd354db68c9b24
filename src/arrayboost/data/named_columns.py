"""A named column is a column of X that an argument such as `y` refers to by name.

It is not a feature, so it is removed from X before X is validated.
"""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from arrayboost.arrays import is_dask
from arrayboost.data.frames.adapters import convert_to_narwhals, create_frame_adapter
from arrayboost.data.frames.dtypes import is_instance
from arrayboost.data.streaming.reader import StreamedFrame, open_if_lazy

type ColumnReference = str | list[str]
"""One name selects a vector, and a list of names a (row, column) matrix."""

_MATRIX_ARGUMENTS = ("y", "offset", "y_val", "offset_val")
_MAX_LISTED_NAMES = 10


class NamedColumns(NamedTuple):
    """The columns that the arguments of `fit` named."""

    names: tuple[str, ...] = ()
    """All of them. Later calls ignore these columns, unless an argument refers to one."""
    offset: ColumnReference | None = None
    qid: str | None = None


class ResolvedArguments(NamedTuple):
    X: Any
    """Without the named columns."""
    arguments: dict[str, Any]
    """With each column reference replaced by the values."""
    references: dict[str, ColumnReference]
    """The replaced references, by argument name."""


def resolve_column_names(
    X: Any,
    arguments: Mapping[str, Any],
    ignored_names: Collection[str] = (),
    feature_names: Collection[str] = (),
    matrix_name: str = "X",
) -> ResolvedArguments:
    """Replace each of `arguments` that names columns of X by their values, and remove those from X.

    The columns in `ignored_names` are removed too, if X has them, and those in `feature_names` are
    never removed. `matrix_name` is the name of X in error messages. X is not modified or copied.
    """
    candidates = {name: value for name, value in arguments.items() if _may_be_names(name, value)}
    if not candidates and not ignored_names:
        return ResolvedArguments(X, dict(arguments), {})
    X = open_if_lazy(X, matrix_name)
    labels, references = _get_labels(X), {}
    for argument, value in candidates.items():
        if isinstance(value, str) or _is_name_list(X, labels, value):
            references[argument] = value if isinstance(value, str) else list(value)
            _check_reference(argument, references[argument], labels, matrix_name)
    names = [name for reference in references.values() for name in list_names(reference)]
    frame = X
    if names and isinstance(X, StreamedFrame):
        frame = X.reader.collect_columns([*dict.fromkeys(names)])
    values = {
        argument: _select_columns(frame, reference) for argument, reference in references.items()
    }
    removed = {*names, *ignored_names}.difference(feature_names)
    if dropped := [label for label in labels or () if label in removed]:
        X = _drop_columns(X, dropped)
    return ResolvedArguments(X, {**arguments, **values}, references)


def drop_named_columns(X: Any, named_columns: NamedColumns) -> Any:
    """Return X without those of the `named_columns` that it has."""
    return resolve_column_names(X, {}, named_columns.names).X if named_columns.names else X


def has_columns(X: Any, reference: ColumnReference) -> bool:
    return set(list_names(reference)) <= set(_get_labels(X) or ())


def list_names(reference: ColumnReference) -> list[str]:
    return [reference] if isinstance(reference, str) else reference


def _may_be_names(argument: str, value: Any) -> bool:
    if argument in _MATRIX_ARGUMENTS and isinstance(value, list | tuple) and value:
        return all(isinstance(item, str) for item in value)
    return isinstance(value, str)


def _is_name_list(X: Any, labels: list[Any] | None, strings: list[str]) -> bool:
    """A list with one string for each row holds class labels, even if columns have those names."""
    if labels is None or len(set(strings)) < len(strings) or set(strings).isdisjoint(labels):
        return False
    return is_dask(X) or len(strings) != X.shape[0]


def _check_reference(
    argument: str, reference: ColumnReference, labels: list[Any] | None, matrix_name: str
) -> None:
    if labels is None:
        raise ValueError(
            f"{argument}={reference!r} names a column, but {matrix_name} is not a data frame. Pass "
            f"a data frame, or the values as {argument}."
        )
    for name in list_names(reference):
        if name not in labels:
            suffix = " and others" if len(labels) > _MAX_LISTED_NAMES else ""
            raise ValueError(
                f"{argument} names the column {name!r}, which {matrix_name} does not have. Its "
                f"columns are {labels[:_MAX_LISTED_NAMES]}{suffix}."
            )


def _get_labels(X: Any) -> list[Any] | None:
    """Return None if X is not a data frame."""
    if is_dask(X):
        return list(X.columns) if hasattr(X, "columns") else None
    if isinstance(X := open_if_lazy(X), StreamedFrame):
        return X.names
    adapter = create_frame_adapter(X)
    return None if adapter is None else adapter.labels


def _has_pandas_interface(X: Any) -> bool:
    return is_dask(X) or is_instance(X, "pandas", "DataFrame")


def _select_columns(X: Any, reference: ColumnReference) -> Any:
    if _has_pandas_interface(X):
        return X[reference]
    frame: Any = convert_to_narwhals(X)
    return (
        frame[reference].to_native() if isinstance(reference, str) else frame[reference].to_numpy()
    )


def _drop_columns(X: Any, names: list[str]) -> Any:
    if _has_pandas_interface(X):
        return X.drop(columns=names)
    if isinstance(X, StreamedFrame):
        return X.drop_columns(names)
    frame: Any = convert_to_narwhals(X)
    return frame.drop(names).to_native()
