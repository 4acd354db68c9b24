"""`load`, which creates a fitted estimator from the contents of a model file."""

from dataclasses import replace
from os import PathLike
from typing import Any

from sklearn.base import clone

from arrayboost.estimators.adaboost.classifier import AdaBoostClassifier
from arrayboost.estimators.adaboost.regressor import AdaBoostRegressor
from arrayboost.estimators.forest import RandomForestClassifier, RandomForestRegressor
from arrayboost.estimators.gradient_boosting.classifier import GradientBoostingClassifier
from arrayboost.estimators.gradient_boosting.regressor import GradientBoostingRegressor
from arrayboost.estimators.gradient_boosting.survival import GradientBoostingSurvival
from arrayboost.estimators.ranker import GradientBoostingRanker
from arrayboost.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor
from arrayboost.io.model_file import EstimatorSpec, SavedEstimator, read_model_file
from arrayboost.sklearn_compat import validate_params

_ESTIMATOR_TYPES: dict[str, Any] = {
    estimator_type.__name__: estimator_type
    for estimator_type in (
        AdaBoostClassifier,
        AdaBoostRegressor,
        DecisionTreeClassifier,
        DecisionTreeRegressor,
        GradientBoostingClassifier,
        GradientBoostingRanker,
        GradientBoostingRegressor,
        GradientBoostingSurvival,
        RandomForestClassifier,
        RandomForestRegressor,
    )
}


def load(path: str | PathLike[str]) -> Any:
    """Read an estimator that ``save`` wrote. The file cannot execute code.

    Parameters
    ----------
    path : str or path-like
        The path of the model file.

    Returns
    -------
    estimator
        The fitted estimator.

    Raises
    ------
    ValueError
        If the file is corrupt, or has a newer format version.
    """
    try:
        return _create_fitted_estimator(read_model_file(path))
    except ValueError as error:
        raise ValueError(f"{path} cannot be opened as a model: {error}.") from error
    except (AttributeError, LookupError, OverflowError, RecursionError, TypeError) as error:
        message = f"{path} cannot be opened as a model: it is corrupt ({error!r})."
        raise ValueError(message) from error


def _create_estimator(spec: EstimatorSpec) -> Any:
    return _ESTIMATOR_TYPES[spec.class_name](**spec.params)


def _create_fitted_estimator(saved: SavedEstimator) -> Any:
    estimator, result = _create_estimator(saved.spec), saved.result
    if saved.base_estimator_spec is not None:
        result = replace(result, base_estimator=_create_estimator(saved.base_estimator_spec))
        if estimator.estimator is not None:
            estimator.estimator = clone(result.base_estimator)
    validate_params(estimator)
    if result.chosen_params:
        validate_params(type(estimator)(**result.chosen_params))
    estimator.model_, estimator.fit_result_ = saved.model, result
    return estimator
