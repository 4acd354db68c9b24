"""Estimator parameters in a model file, which holds data but no code."""

from collections.abc import Mapping, Set
from inspect import signature
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn import model_selection

from arrayboost.model.fit_result import CUSTOM

_SPLITTER_TYPES = {
    splitter_type.__name__: splitter_type
    for splitter_type in (
        model_selection.GroupKFold,
        model_selection.GroupShuffleSplit,
        model_selection.KFold,
        model_selection.LeaveOneGroupOut,
        model_selection.ShuffleSplit,
        model_selection.StratifiedGroupKFold,
        model_selection.StratifiedKFold,
        model_selection.StratifiedShuffleSplit,
        model_selection.TimeSeriesSplit,
    )
}


def serialize_params(params: Mapping[str, Any], seed: int) -> dict[str, Any]:
    """Replace objects with plain values. `seed` replaces a `RandomState`."""
    stored = dict(params)
    if isinstance(stored["random_state"], np.random.RandomState):
        stored["random_state"] = seed
    if "loss" in stored:
        stored["loss"] = _replace_code(stored["loss"])
    if "scoring" in stored:
        stored["scoring"] = _serialize_scoring(stored["scoring"])
    if "cv" in stored:
        stored["cv"] = _serialize_cv(stored["cv"])
    if callable(stored.get("oob_score")):
        stored["oob_score"] = True
    if not isinstance(columns := stored["categorical_features"], str | None):
        stored["categorical_features"] = list(map(_serialize_label, columns))
    if not isinstance(signs := stored.get("monotonic_cst"), dict | None):
        stored["monotonic_cst"] = np.asarray(signs).tolist()
    elif signs:
        stored["monotonic_cst"] = {_serialize_label(key): sign for key, sign in signs.items()}
    if not isinstance(groups := stored.get("interaction_cst"), str | None):
        stored["interaction_cst"] = [
            list(map(_serialize_label, sorted(group, key=str) if isinstance(group, Set) else group))
            for group in groups
        ]
    if stored.get("estimator") is not None:
        stored["estimator"] = True  # The base estimator has a separate entry in the file.
    return stored


def deserialize_params(stored: dict[str, Any]) -> dict[str, Any]:
    if isinstance(cv := stored.get("cv"), dict):
        return stored | {"cv": _SPLITTER_TYPES[cv["splitter"]](**cv["parameters"])}
    return stored


def _replace_code(value: Any) -> str | None:
    return value if isinstance(value, str | None) else CUSTOM


def _serialize_scoring(scoring: Any) -> Any:
    if isinstance(scoring, dict):
        return {name: _replace_code(metric) for name, metric in scoring.items()}
    if isinstance(scoring, list | tuple):
        return [*map(_replace_code, scoring)]
    return _replace_code(scoring)


def _serialize_cv(cv: Any) -> Any:
    """One of scikit-learn's splitters is stored as its name and its scalar parameters."""
    if isinstance(cv, str | Integral):
        return cv
    if type(cv) in _SPLITTER_TYPES.values():
        params = {name: getattr(cv, name) for name in signature(type(cv)).parameters}
        if all(isinstance(value, Real | None) for value in params.values()):
            return {"splitter": type(cv).__name__, "parameters": params}
    return CUSTOM


def _serialize_label(label: Any) -> Any:
    """A column label such as a tuple is stored as its name, which selects the same column."""
    return label if isinstance(label, Real | np.bool) else str(label)
