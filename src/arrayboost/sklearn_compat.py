"""Every use of scikit-learn's private API.

`tests/integration/test_sklearn_compat.py` detects changes to it.
"""

from copy import copy
from traceback import walk_stack
from typing import Any

from sklearn.metrics._scorer import _Scorer
from sklearn.utils import _safe_indexing
from sklearn.utils._param_validation import HasMethods, Hidden, Interval, RealNotInt, StrOptions

__all__ = [
    "HasMethods",
    "Hidden",
    "Interval",
    "RealNotInt",
    "StrOptions",
    "detach_category_encoder",
    "get_score_function",
    "is_called_by_default_scorer_cv",
    "is_called_by_partial_dependence",
    "is_negated_scorer",
    "is_scorer",
    "select_rows",
    "set_parameter_constraints",
    "validate_params",
]


def set_parameter_constraints(estimator_type: Any, constraints: dict[str, list[Any]]) -> None:
    estimator_type._parameter_constraints = constraints


def validate_params(estimator: Any) -> None:
    """Raise a ValueError if a parameter violates the constraints of the estimator's class."""
    estimator._validate_params()


def select_rows(X: Any, indices: Any) -> Any:
    """Index any container that scikit-learn accepts, keeping its type."""
    return _safe_indexing(X, indices)


def is_scorer(value: Any) -> bool:
    """Whether `value` came from `make_scorer` or `get_scorer`, and so uses only predictions."""
    return isinstance(value, _Scorer)


def get_score_function(scorer: Any) -> Any:
    return scorer._score_func


def is_negated_scorer(scorer: Any) -> bool:
    """Whether `scorer` was made with `greater_is_better=False`."""
    return bool(scorer._sign < 0)


def detach_category_encoder(estimator: Any) -> tuple[Any, list[Any]]:
    """Return a copy of a fitted HistGradientBoosting estimator that takes codes, and the labels.

    The copy's categorical features come first. Each has an array of labels, indexed by code.
    """
    detached, preprocessor = copy(estimator), estimator._preprocessor
    detached._preprocessor = None
    return detached, preprocessor.named_transformers_["encoder"].categories_


def is_called_by_default_scorer_cv() -> bool:
    """Whether the caller is a cross-validation whose scorer calls the estimator's `score`.

    scikit-learn tells `fit` nothing about the scorer, so this reads it from the call stack.
    """
    return any(
        frame.f_code.co_name == "_fit_and_score" and _calls_score(frame.f_locals.get("scorer"))
        for frame, _ in walk_stack(None)
    )


def is_called_by_partial_dependence() -> bool:
    """Whether the caller is scikit-learn's `partial_dependence`.

    It indexes an estimator's optional `is_categorical_` by the columns of its own X, which may
    include named columns. The result only selects a method that arrayboost's trees never use.
    """
    return any(
        frame.f_code.co_name == "partial_dependence"
        and frame.f_globals.get("__name__", "").startswith("sklearn.")
        for frame, _ in walk_stack(None)
    )


def _calls_score(scorer: Any) -> bool:
    scorers = getattr(scorer, "_scorers", {"score": scorer}).values()
    return any(type(member).__name__ == "_PassthroughScorer" for member in scorers)
