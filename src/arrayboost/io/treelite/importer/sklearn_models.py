"""The `Source` of a scikit-learn ensemble."""

from copy import copy
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from arrayboost.io.treelite.importer.source import Objective, Source, infer_objective
from arrayboost.model.model import Task
from arrayboost.sklearn_compat import detach_category_encoder

_HISTOGRAM_TYPES = ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor
_EXACT_TYPES = (
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.GradientBoostingClassifier,
    ensemble.GradientBoostingRegressor,
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
)
SKLEARN_TYPES = _HISTOGRAM_TYPES + _EXACT_TYPES
_SHARED_PARAMS = (
    "alpha",
    "bootstrap",
    "class_weight",
    "criterion",
    "interaction_cst",
    "l2_regularization",
    "learning_rate",
    "loss",
    "max_bins",
    "max_depth",
    "max_features",
    "max_leaf_nodes",
    "max_samples",
    "min_impurity_decrease",
    "min_samples_leaf",
    "min_samples_split",
    "min_weight_fraction_leaf",
    "monotonic_cst",
    "subsample",
)


def read_sklearn_estimator(estimator: Any) -> Source:
    check_is_fitted(estimator)
    if is_classifier(estimator) and getattr(estimator, "n_outputs_", 1) > 1:
        raise ValueError("it has several targets, and a forest classifier has only one")
    params = {name: getattr(estimator, name) for name in _SHARED_PARAMS if hasattr(estimator, name)}
    if not isinstance(params.get("loss", ""), str):
        raise ValueError("its loss is an object, whose link Treelite cannot read")
    if isinstance(estimator, _HISTOGRAM_TYPES):
        source = _read_histogram_boosting(estimator)
        if params["loss"] == "quantile":
            params["alpha"] = estimator.quantile
    else:
        # Treelite reads `n_estimators` trees, even if early stopping left fewer.
        trimmed = copy(estimator)
        trimmed.n_estimators = len(estimator.estimators_)
        source = _import_estimator(trimmed, rounds_to_float32=True)
    if params.get("loss") == "exponential":
        source = replace(source, objective=Objective(Task.CLASSIFICATION, "exponential"))
    names = getattr(estimator, "feature_names_in_", None)
    return replace(
        source,
        params=params,
        classes=getattr(estimator, "classes_", None),
        names=None if names is None else names.tolist(),
    )


def _import_estimator(estimator: Any, rounds_to_float32: bool) -> Source:
    treelite_model = import_module("treelite.sklearn").import_model(estimator)
    return Source(treelite_model, infer_objective(treelite_model), rounds_to_float32)


def _read_histogram_boosting(estimator: Any) -> Source:
    """Treelite takes only integer labels, so it is given the trees on the category codes."""
    if (is_categorical := estimator.is_categorical_) is None:
        return _import_estimator(estimator, rounds_to_float32=False)
    detached, label_arrays = detach_category_encoder(estimator)
    columns = np.flatnonzero(is_categorical).tolist()
    # None and NaN are the last categories, and are encoded as missing values.
    labels = {
        column: [label for label in array if label is not None and label == label]
        for column, array in zip(columns, label_arrays, strict=True)
    }
    return replace(
        _import_estimator(detached, rounds_to_float32=False),
        feature_to_column=np.argsort(~is_categorical, stable=True),
        categorical_columns=set(columns),
        category_labels=labels,
        arrays_hold_labels=True,
    )
