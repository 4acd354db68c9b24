"""A source is a Treelite model, with the facts about its original that Treelite does not keep."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from arrayboost.arrays import HostArray
from arrayboost.data.frames.adapters import DataFrameAdapter
from arrayboost.model.model import Task
from arrayboost.optional_imports import import_optional

_BINARY_CLASSIFIER, _RANKER, _ISOLATION_FOREST = 0, 3, 4
"""Values of Treelite's `task_type`."""


class Objective(NamedTuple):
    task: Task
    loss_name: str | None
    """A loss with the original's link. None for a forest or a ranker."""
    scale: float = 1.0
    """Converts the original's raw predictions to those of that link."""


@dataclass(frozen=True, eq=False)
class Source:
    treelite_model: Any
    objective: Objective
    rounds_to_float32: bool
    """Whether values are rounded to float32 before they are compared with thresholds."""
    sparse_is_missing: bool = False
    params: Mapping[str, Any] = field(default_factory=dict)
    """The original's training parameters, by arrayboost's names."""
    n_trees: int | None = None
    """The number of trees that the original predicts with, or None for all."""
    classes: HostArray | None = None
    names: list[str] | None = None
    feature_to_column: HostArray | None = None
    """The column of each of Treelite's features, if they are in another order."""
    categorical_columns: Set[int] = frozenset()
    category_labels: Mapping[int, Sequence[Any]] = field(default_factory=dict)
    """By column: the label of each code. A column that is not categorical is split on its codes."""
    arrays_hold_labels: bool = False
    """Whether an X that is not a data frame holds labels, rather than codes."""
    missing_ranges: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    """By column: the closed interval of numbers that are missing values."""
    zero_tolerance: float = 0.0
    """Values up to this magnitude are read as 0."""


def import_treelite() -> Any:
    return import_optional("treelite", "convert", "treelite")


def get_header_field(treelite_model: Any, name: str) -> Any:
    return treelite_model.get_header_accessor().get_field(name)


def read_treelite_model(treelite_model: Any) -> Source:
    """Follow the conventions of Treelite's own predictor, which are XGBoost's."""
    is_float32 = treelite_model.input_type == "float32"
    return Source(
        treelite_model, infer_objective(treelite_model), is_float32, sparse_is_missing=True
    )


def infer_objective(treelite_model: Any) -> Objective:
    """Raise ValueError if no estimator has the model's outputs and link."""
    postprocessor = get_header_field(treelite_model, "postprocessor")
    [task_type], [is_averaged], class_counts, [sigmoid_alpha] = (
        get_header_field(treelite_model, name).tolist()
        for name in ("task_type", "average_tree_output", "num_class", "sigmoid_alpha")
    )
    has_classes, has_one_target = max(class_counts) > 1, len(class_counts) == 1
    if task_type == _ISOLATION_FOREST:
        raise ValueError("arrayboost has no estimator for outlier detection")
    if has_classes and not has_one_target:
        raise ValueError("it has several multiclass targets, and an estimator has at most one")
    is_binary = task_type == _BINARY_CLASSIFIER and has_one_target
    match postprocessor:
        case "identity" | "identity_multiclass" if is_averaged and (has_classes or is_binary):
            return Objective(Task.CLASSIFICATION, None)
        case "identity" if task_type == _RANKER and has_one_target:
            return Objective(Task.RANKING, None)
        case "identity" if is_binary:
            return Objective(Task.CLASSIFICATION, "log_loss")
        case "identity" if not has_classes:
            return Objective(Task.REGRESSION, None if is_averaged else "squared_error")
        case "exponential" if not has_classes:
            return Objective(Task.REGRESSION, "poisson")
        case "sigmoid" if not has_classes:
            task = Task.CLASSIFICATION if has_one_target else Task.MULTILABEL
            return Objective(task, "log_loss", sigmoid_alpha)
        case "softmax" if has_classes:
            return Objective(Task.CLASSIFICATION, "log_loss")
    raise ValueError(
        f"it applies {postprocessor!r} to the sum of its trees, and arrayboost has no such link"
    )


def check_estimator_type(objective: Objective, is_classifier: bool, objective_name: str) -> None:
    """An estimator's `predict` must return the same kind of value after conversion."""
    if is_classifier != (objective.task in (Task.CLASSIFICATION, Task.MULTILABEL)):
        kind, output = (
            ("classifier", "raw scores") if is_classifier else ("regressor", "probabilities")
        )
        raise ValueError(
            f"it is a {kind} with the objective {objective_name!r}, which predicts {output}. "
            "Convert its booster instead"
        )


def list_dtype_labels(frame: DataFrameAdapter) -> dict[int, list[Any]]:
    """Return the categories of each categorical column of a pandas frame, in the order of codes."""
    dtypes = getattr(frame.native, "dtypes", ())
    return {
        column: dtype.categories.tolist()
        for column, dtype in enumerate(dtypes)
        if str(dtype) == "category"
    }


def create_class_weight(
    positive_weight: float, classes: HostArray | None
) -> dict[Any, float] | None:
    """Convert `scale_pos_weight`."""
    negative, positive, *_ = [0, 1] if classes is None else classes.tolist()
    return None if positive_weight == 1 else {negative: 1.0, positive: positive_weight}
