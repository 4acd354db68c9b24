"""Summarizes a `Model` and its `FitResult`, for `describe()` and the plots."""

from itertools import pairwise
from typing import Any

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.data.bin_mapper import BinMapper
from arrayboost.data.columns import EMPTY, NUMBER
from arrayboost.data.text.number_formats import IntervalFormat
from arrayboost.inspection.columns import collect_categories, compute_importances, get_column_names
from arrayboost.inspection.description import ColumnDescription, Description, TreeSizes
from arrayboost.inspection.tree_structure import compute_max_depth
from arrayboost.model.ensemble import TreeEnsemble
from arrayboost.model.fit_result import CUSTOM, FitResult
from arrayboost.model.links import SortedQuantilesLink
from arrayboost.model.model import Model, Task

_TASK_NAMES = {
    Task.CLASSIFICATION: "classification",
    Task.MULTILABEL: "classification",
    Task.REGRESSION: "regression",
    Task.RANKING: "ranking",
    Task.SURVIVAL: "survival",
}
_LOSS_LABELS = {
    **dict.fromkeys(["squared_error", "ls"], "mean squared error"),
    **dict.fromkeys(["absolute_error", "lad"], "mean absolute error"),
    CUSTOM: "custom loss",
    "log_loss": "log loss",
    "exponential": "exponential loss",
    "quantile": "pinball loss",
    "huber": "Huber loss",
    "poisson": "Poisson deviance",
    "gamma": "gamma deviance",
    "tweedie": "Tweedie deviance",
    "normal": "negative log likelihood",
    "cox": "Cox loss",
    "aft": "AFT loss",
}
_READ_AS_BY_KIND = {
    NUMBER: "numbers",
    EMPTY: "all missing",
    "datetime": "dates",
    "zoned datetime": "dates in UTC",
    "duration": "durations",
}


def describe_model(model: Model, fit_result: FitResult, estimator_name: str) -> Description:
    """Summarize a fitted model.

    Parameters
    ----------
    model : Model
        The fitted model.
    fit_result : FitResult
        The outcome of the fit that produced it.
    estimator_name : str
        The title of the description.

    Returns
    -------
    Description
        The summary, which holds host data only.
    """
    has_trees, curves = model.bin_mapper is not None, get_learning_curves(fit_result)
    losses = {name: float(curve[: model.n_iterations][-1]) for name, curve in curves.items()}
    return Description(
        estimator=estimator_name,
        task=_TASK_NAMES[model.task],
        classes=tuple(get_class_labels(model)),
        n_outputs=model.n_outputs,
        learner=None if has_trees else model.external_estimator_name,
        n_rounds=model.n_iterations if model.is_boosted else None,
        trees=_compute_tree_sizes(model.ensemble.without_initial_trees) if has_trees else None,
        stop_reason=fit_result.stop_reason,
        loss=get_loss_label(model, fit_result) if curves else None,
        losses={name: loss for name, loss in losses.items() if not np.isnan(loss)},
        oob_score=None if fit_result.out_of_bag is None else fit_result.out_of_bag.score,
        chosen=dict(fit_result.chosen_params or {}),
        columns=_describe_columns(model),
        cv_score=fit_result.cv_score,
        n_initial_trees=model.ensemble.n_initial_trees if has_trees else 0,
        cv_scoring=fit_result.cv_scoring_name,
    )


def get_class_labels(model: Model) -> list[Any]:
    """The list is empty for a multilabel model, whose labels are outputs and not classes."""
    if model.task is not Task.CLASSIFICATION or (classes := model.classes) is None:
        return []
    # `tolist` would convert nanosecond times to integers.
    return list(classes) if classes.dtype.kind in "mM" else classes.tolist()


def get_learning_curves(fit_result: FitResult) -> dict[str, HostArray]:
    """Return each recorded metric by its label, with NaN where a warm start did not record it."""
    history, metric = fit_result.history, fit_result.scoring_name
    suffix, earlier_sets = "" if metric == "loss" else f" {metric}", {}
    for set_name, scores in [*history.get_evals_result().items()][:-1]:
        earlier_sets[set_name + suffix] = next(iter(scores.values()))
    series = {
        "train": history.train_score,
        **earlier_sets,
        f"validation{suffix}": history.validation_score,
        "out of bag": history.oob_score,
    }
    curves = {name: np.array(values, np.float64) for name, values in series.items() if values}
    starts = [segment.first_iteration for segment in fit_result.segments]
    for start, stop in pairwise([*starts, None] if len(starts) > 1 else []):
        # Only AdaBoost can omit the training loss, and then it omits the validation loss too.
        has_train_loss = not history.validation_score or any(history.validation_score[start:stop])
        for name, curve in curves.items():
            if not (curve[start:stop].any() or (name == "train" and has_train_loss)):
                curve[start:stop] = np.nan
    return curves


def get_loss_label(model: Model, fit_result: FitResult) -> str:
    """Return what the learning curves of a boosted model measure."""
    if model.task is Task.RANKING:
        return f"1 - NDCG at {fit_result.ndcg_at}"
    is_regression = model.task is Task.REGRESSION
    if (name := fit_result.loss_name) is None:
        return "mean squared error" if is_regression else "error rate"
    if name == "log_loss" and len(get_class_labels(model)) <= 2:
        return "twice the log loss"
    if is_regression and model.n_outputs > 1 and not isinstance(model.link, SortedQuantilesLink):
        return f"relative {_LOSS_LABELS[name]}"
    return _LOSS_LABELS[name]


def _compute_tree_sizes(ensemble: TreeEnsemble) -> TreeSizes:
    n_leaves = int(np.count_nonzero(ensemble.trees.nodes == 0))
    return TreeSizes(ensemble.n_trees, n_leaves, compute_max_depth(ensemble))


def _describe_columns(model: Model) -> tuple[ColumnDescription, ...]:
    importances, bin_mapper = compute_importances(model), model.bin_mapper
    return tuple(
        ColumnDescription(
            name,
            *(("given", None) if bin_mapper is None else _describe_encoding(bin_mapper, column)),
            None if importances is None else float(importances[column]),
        )
        for column, name in enumerate(get_column_names(model))
    )


def _describe_encoding(bin_mapper: BinMapper, column: int) -> tuple[str, int | None]:
    """Return the `read_as` and `n_levels` of a `ColumnDescription`."""
    encoder = bin_mapper.encoders[column]
    if encoder.ordered_categories is not None:
        return "ranks", len(encoder.ordered_categories)
    if (categories := collect_categories(bin_mapper, column)) is None:
        if isinstance(encoder.text_format, IntervalFormat):
            return "intervals", None
        return _READ_AS_BY_KIND[encoder.kind.split("[")[0]], None
    if not encoder.n_features and column not in bin_mapper.secondary_columns:
        return "identifier", len(categories)
    return "levels" if encoder.has_native_splits else "target means", len(categories)
