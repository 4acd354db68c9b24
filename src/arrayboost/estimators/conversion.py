"""`convert`, which creates a fitted estimator from another library's model."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import fields
from math import nan
from os import PathLike
from typing import Any

from sklearn.exceptions import NotFittedError

from arrayboost.estimators.forest import RandomForestClassifier, RandomForestRegressor
from arrayboost.estimators.gradient_boosting.classifier import GradientBoostingClassifier
from arrayboost.estimators.gradient_boosting.constraints import resolve_constraints
from arrayboost.estimators.gradient_boosting.regressor import GradientBoostingRegressor
from arrayboost.estimators.ranker import GradientBoostingRanker
from arrayboost.io.treelite.importer.assembly import build_model
from arrayboost.io.treelite.importer.readers import read_source
from arrayboost.io.treelite.importer.source import Source
from arrayboost.model.fit_result import CUSTOM, FitResult, FitSegment
from arrayboost.model.history import History
from arrayboost.model.model import Algorithm, Model, Task
from arrayboost.sklearn_compat import validate_params
from arrayboost.training.gradient_boosting.tuning.tuner import (
    DEFAULT_PARAMS,
    MULTI_OUTPUT_TREE_PARAMS,
)

_ESTIMATOR_TYPES: dict[tuple[Algorithm, Task], Any] = {
    (Algorithm.GRADIENT_BOOSTING, Task.CLASSIFICATION): GradientBoostingClassifier,
    (Algorithm.GRADIENT_BOOSTING, Task.MULTILABEL): GradientBoostingClassifier,
    (Algorithm.GRADIENT_BOOSTING, Task.REGRESSION): GradientBoostingRegressor,
    (Algorithm.GRADIENT_BOOSTING, Task.RANKING): GradientBoostingRanker,
    (Algorithm.RANDOM_FOREST, Task.CLASSIFICATION): RandomForestClassifier,
    (Algorithm.RANDOM_FOREST, Task.REGRESSION): RandomForestRegressor,
}
_LOSSES_WITHOUT_L1 = "absolute_error", "huber", "quantile"


def convert(other: Any, *, X: Any = None) -> Any:
    """Convert another library's fitted tree ensemble to an estimator that predicts as it does.

    This needs the ``treelite`` extra.

    Parameters
    ----------
    other : estimator, booster, treelite.Model, str or path-like
        An XGBoost or LightGBM estimator, booster or model file, a Treelite model, or a scikit-learn
        random forest, extra-trees or gradient boosting estimator. It is not modified.
    X : pandas.DataFrame, default=None
        A frame with the training columns and dtypes, for a model that does not store its column
        names or category labels. Its rows are not read.

    Returns
    -------
    estimator
        A fitted gradient boosting or random forest estimator. It has those of the original's
        parameters that have an equivalent, which ``warm_start`` continues with.

    Raises
    ------
    TypeError
        If ``other`` is none of those.
    ValueError
        If no estimator can predict as ``other`` does. The message says why.
    """
    try:
        source = read_source(other, X)
        model = build_model(source)
    except NotFittedError:
        raise
    except ValueError as error:
        name = other if isinstance(other, str | PathLike) else f"this {type(other).__name__}"
        raise ValueError(f"Cannot convert {name}: {str(error).rstrip('.')}.") from error
    estimator = _create_estimator(source, model)
    estimator.model_, estimator.fit_result_ = model, _create_fit_result(estimator, source, model)
    return estimator


def _create_estimator(source: Source, model: Model) -> Any:
    estimator_type, params = _ESTIMATOR_TYPES[model.algorithm, model.task], {}
    if model.is_boosted:
        has_vector_leaves = len(model.ensemble.trees.values) > 1
        params = DEFAULT_PARAMS | (MULTI_OUTPUT_TREE_PARAMS if has_vector_leaves else {})
        params["loss"] = source.objective.loss_name
    original = _select_valid_params(estimator_type, source.params)
    params |= deepcopy(original) | {"n_estimators": model.n_iterations}
    if params.get("loss") in _LOSSES_WITHOUT_L1:
        params.pop("l1_regularization", None)
    names = {field.name for field in fields(estimator_type)}
    return estimator_type(**{name: params[name] for name in names & params.keys()})


def _select_valid_params(estimator_type: Any, params: Mapping[str, Any]) -> dict[str, Any]:
    """Omit the parameters that `estimator_type` lacks, or whose values it does not take."""
    selected = {}
    for name in params.keys() & {field.name for field in fields(estimator_type)}:
        try:
            validate_params(estimator_type(**{name: params[name]}))
        except ValueError:
            continue
        selected[name] = params[name]
    return selected


def _create_fit_result(estimator: Any, source: Source, model: Model) -> FitResult:
    segments, n_iterations = (FitSegment(0, {}),), model.n_iterations
    if not model.is_boosted:
        return FitResult(0, segments=segments)
    if model.n_classes > 2:
        # The original can constrain each class's raw score, which a warm start cannot.
        estimator.monotonic_cst = None
    constraints = resolve_constraints(
        estimator.monotonic_cst, estimator.interaction_cst, model.ensemble.bin_mapper, 0
    )
    loss = getattr(estimator, "loss", None)
    return FitResult(
        0,
        History([nan] * n_iterations, learning_rate=[estimator.learning_rate] * n_iterations),
        segments,
        stop_reason="the model was converted from another library",
        loss_name=source.objective.loss_name if loss == CUSTOM else loss,
        ndcg_at=getattr(estimator, "ndcg_at", None),
        **vars(constraints),
    )
