"""The arguments of `fit`, `score` and the prediction methods that name columns of X."""

from collections.abc import Mapping
from typing import Any

from arrayboost.data.named_columns import (
    NamedColumns,
    has_columns,
    list_names,
    resolve_column_names,
)
from arrayboost.data.streaming.reader import ProgressTracker, open_if_lazy
from arrayboost.estimators.fitting.evaluation_sets import EvaluationInput
from arrayboost.model.model import Model

_REQUIRED_FOR_VALIDATION = ("y", "offset", "qid")


def resolve_fit_arguments(
    X: Any, arguments: Mapping[str, Any], previous: Model | None, track: ProgressTracker
) -> tuple[Any, dict[str, Any], NamedColumns]:
    """Return the features of X, `arguments` with values for column names, and those names.

    `previous` is the model that a warm start continues, whose named columns stay in effect. `track`
    shows the progress of reading a lazy table.
    """
    X = open_if_lazy(X, "X", track)
    named = NamedColumns() if previous is None else previous.inputs.named_columns
    training = {name: value for name, value in arguments.items() if not name.endswith("_val")}
    validation = {name: value for name, value in arguments.items() if name.endswith("_val")}
    eval_sets = training.pop("eval_sets", None)
    X, training, references = resolve_column_names(
        X, _add_stored_references(X, training, named), named.names
    )
    names = [name for reference in references.values() for name in list_names(reference)]
    qid: Any = references.get("qid", named.qid)
    named = NamedColumns(
        tuple(dict.fromkeys([*named.names, *names])), references.get("offset", named.offset), qid
    )
    if (X_val := validation.pop("X_val", None)) is not None:
        X_val = open_if_lazy(X_val, "X_val", track)
        X_val, validation = _resolve_validation_set(X_val, validation, named, references)
    if "X_val" in arguments:
        validation["X_val"] = X_val
    if eval_sets is not None:
        validation["eval_sets"] = [
            _resolve_eval_set(inputs, f"X of eval_set[{index}]", named, references, track)
            for index, inputs in enumerate(eval_sets)
        ]
    return X, training | validation, named


def _resolve_eval_set(
    inputs: EvaluationInput,
    matrix_name: str,
    named: NamedColumns,
    references: Mapping[str, Any],
    track: ProgressTracker,
) -> EvaluationInput:
    X = open_if_lazy(inputs.X, matrix_name, track)
    arguments = {f"{name}_val": getattr(inputs, name) for name in inputs._fields[1:]}
    X, resolved = _resolve_validation_set(X, arguments, named, references, matrix_name)
    return EvaluationInput(X, *(resolved[name] for name in arguments))


def _resolve_validation_set(
    X_val: Any,
    arguments: Mapping[str, Any],
    named: NamedColumns,
    references: Mapping[str, Any],
    matrix_name: str = "X_val",
) -> tuple[Any, dict[str, Any]]:
    """Return the features of one validation set, and its `arguments` with values for column names.

    Those of `y_val`, `offset_val` and `qid_val` that are None default to the training rows'
    `references`, which are the column names that `y`, `offset` and `qid` gave.
    """
    defaults = {
        f"{name}_val": references[name]
        for name in _REQUIRED_FOR_VALIDATION
        if name in references and arguments.get(f"{name}_val") is None
    }
    resolved = resolve_column_names(X_val, {**arguments, **defaults}, named.names, (), matrix_name)
    return resolved.X, resolved.arguments


def resolve_prediction_arguments(model: Model, X: Any, **arguments: Any) -> tuple[Any, ...]:
    """Return the features of X, followed by the value of each of `arguments`.

    An `offset` or `qid` of None is read from the column that it named in `fit`, if any.
    """
    named = model.inputs.named_columns
    if not named.names and all(value is None for value in arguments.values()):
        return X, *arguments.values()
    # The trees in `estimators_` share their owner's inputs, but take no offset.
    stored = named if model.requires_offset else named._replace(offset=None)
    arguments = _add_stored_references(X, arguments, stored)
    resolved = resolve_column_names(X, arguments, named.names, model.inputs.column_names or ())
    return resolved.X, *resolved.arguments.values()


def _add_stored_references(
    X: Any, arguments: dict[str, Any], named: NamedColumns
) -> dict[str, Any]:
    defaults = {
        name: reference
        for name, reference in (("offset", named.offset), ("qid", named.qid))
        if reference is not None and name in arguments and arguments[name] is None
    }
    for name, reference in defaults.items():
        if not has_columns(X, reference):
            raise ValueError(
                f"This model was fitted with {name}={reference!r}, a column that X does not have. "
                f"Add the column, or pass the values as {name}=."
            )
    return arguments | defaults
