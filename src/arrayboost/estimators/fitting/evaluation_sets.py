"""Validation of `eval_set` and `X_val`, and the datasets that a boosting fit evaluates."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from arrayboost.data.raw_dataset import RawDataset
from arrayboost.estimators.fitting.context import FitContext


class EvaluationInput(NamedTuple):
    """The user's arguments for one evaluation set."""

    X: Any
    y: Any
    sample_weight: Any = None
    offset: Any = None
    qid: Any = None


class EvaluationData(NamedTuple):
    training: RawDataset
    """Without any rows that were held out."""
    datasets: list[RawDataset]
    matrices: list[Any]
    """For each of `datasets`, the user's X that it selects rows of."""


def parse_eval_set(eval_set: Any, **lists: tuple[str, Any]) -> list[EvaluationInput]:
    """Each of `lists` is a field of `EvaluationInput`, with its argument's name and value."""
    if _is_pair(eval_set) and isinstance(eval_set, tuple) and not _is_pair(eval_set[0]):
        eval_set = [eval_set]
    pairs = [] if eval_set is None else eval_set
    if not isinstance(pairs, list | tuple) or not all(map(_is_pair, pairs)):
        raise ValueError("eval_set must be a list of (X, y) pairs.")
    if any(value is None for pair in pairs for value in pair):
        raise ValueError("Each pair in eval_set needs both X and y, but one is None.")
    inputs = [EvaluationInput(*pair) for pair in pairs]
    for field, (name, values) in lists.items():
        if values is None:
            continue
        if not isinstance(values, list | tuple) or len(values) != len(inputs):
            raise ValueError(
                f"{name} must be a list with an entry for each of the {len(inputs)} pairs in "
                "eval_set."
            )
        inputs = [each._replace(**{field: v}) for each, v in zip(inputs, values, strict=True)]
    return inputs


def _is_pair(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2


def build_evaluation_data(
    context: FitContext,
    training: RawDataset,
    validation: EvaluationInput,
    eval_sets: Sequence[EvaluationInput],
    build_dataset: Callable[[EvaluationInput, bool], RawDataset],
) -> EvaluationData:
    """Return the datasets of `eval_sets`, or else of `validation`, or else any holdout.

    `validation` holds `X_val` and its arguments. `build_dataset` is told whether it receives that.
    """
    has_validation = any(argument is not None for argument in validation)
    if has_validation and (validation.X is None or validation.y is None):
        raise ValueError("Validation data needs both X_val and y_val.")
    if eval_sets:
        if has_validation:
            raise ValueError(
                "Give either eval_set or X_val. The last pair in eval_set stops early."
            )
        datasets = [build_dataset(inputs, False) for inputs in eval_sets]
        return EvaluationData(training, datasets, [inputs.X for inputs in eval_sets])
    if has_validation:
        dataset, X = build_dataset(validation, True), validation.X
    elif context.estimator.n_iter_no_change:
        (training, dataset), X = context.split_holdout(training), context.X
    else:
        return EvaluationData(training, [], [])
    # As in scikit-learn's early stopping, `class_weight` weights these rows' metrics too.
    return EvaluationData(training, [replace(dataset, class_weights=None)], [X])
