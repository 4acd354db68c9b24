"""The `Source` of a LightGBM estimator, booster or model file."""

import json
import re
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from arrayboost.data.frames.adapters import DataFrameAdapter
from arrayboost.io.treelite.importer.source import (
    Source,
    check_estimator_type,
    create_class_weight,
    import_treelite,
    infer_objective,
    list_dtype_labels,
)
from arrayboost.model.fit_result import CUSTOM
from arrayboost.model.model import Task

_ZERO_TOLERANCE = float(np.float32(1e-35))
_REGRESSION_LOSSES = {
    "regression": "squared_error",
    "regression_l1": "absolute_error",
    **{name: name for name in ("huber", "quantile", "poisson", "gamma", "tweedie")},
}
_TREE_PARAMS = {
    "learning_rate": ("learning_rate", float),
    "num_leaves": ("max_leaf_nodes", int),
    "min_data_in_leaf": ("min_samples_leaf", int),
    "min_sum_hessian_in_leaf": ("min_child_weight", float),
    "lambda_l1": ("l1_regularization", float),
    "lambda_l2": ("l2_regularization", float),
    "feature_fraction": ("colsample_bytree", float),
    "max_bin": ("max_bins", int),
    "tweedie_variance_power": ("power", float),
}
_IS_CATEGORICAL, _MISSING_TYPE, _MISSING_ZERO, _MISSING_NAN = 0b1, 0b1100, 0b100, 0b1000
"""Bits of a node's `decision_type`."""


def read_lightgbm_estimator(estimator: Any, frame: DataFrameAdapter | None) -> Source:
    source = read_lightgbm_booster(estimator.booster_, frame)
    check_estimator_type(source.objective, is_classifier(estimator), estimator.objective_)
    if not is_classifier(estimator):
        return source
    classes, weights = np.asarray(estimator.classes_), source.params.get("class_weight")
    if isinstance(weights, dict):
        weights = create_class_weight(weights[1], classes)
    params = {**source.params, "class_weight": estimator.class_weight or weights}
    return replace(source, classes=classes, params=params)


def read_lightgbm_booster(booster: Any, frame: DataFrameAdapter | None) -> Source:
    """LightGBM saves the iterations that it predicts with: those up to the best, if it has one."""
    return read_lightgbm_text(booster.model_to_string(), frame)


def read_lightgbm_text(text: str, frame: DataFrameAdapter | None) -> Source:
    """`text` is the content of a model file."""
    if "end of trees" not in text:
        raise ValueError("the file is truncated")
    if "1" in _find_values(text, "is_linear="):
        raise ValueError("its leaves are linear models (linear_tree=True), which Treelite drops")
    treelite_model = _import_trees(text)
    objective_name, *options = [*_find_values(text, "objective="), CUSTOM][0].split()
    objective = infer_objective(treelite_model)
    for option in options:
        if option.startswith("sigmoid:"):  # Treelite rounds it to float32.
            objective = objective._replace(scale=float(option.removeprefix("sigmoid:")))
    settings = dict(re.findall(r"(?m)^\[(\w+): (.*)\]$", text))
    params = _convert_params(settings, objective_name, objective.task)

    names = _find_values(text, "feature_names=")[0].split(" ")
    ranges = _find_values(text, "feature_infos=")[0].split(" ")
    is_unnamed = names == [f"Column_{column}" for column in range(len(names))]
    categorical_columns = {column for column, entry in enumerate(ranges) if entry[0] not in "[n"}
    stored = json.loads([*_find_values(text, "pandas_categorical:"), "null"][0])
    if frame is None:
        labels = _assign_labels(stored or [], ranges, settings.get("categorical_feature", ""))
    elif stored is None:
        labels = list_dtype_labels(frame)
    elif len(columns := list(list_dtype_labels(frame))) == len(stored):
        labels = dict(zip(columns, stored, strict=True))
    else:
        raise ValueError(f"it has {len(stored)} categorical columns, but X has {len(columns)}")
    zero_range = -_ZERO_TOLERANCE, _ZERO_TOLERANCE
    return Source(
        treelite_model,
        objective,
        rounds_to_float32=False,
        params=params,
        names=None if is_unnamed else names,
        categorical_columns=categorical_columns | {c for c in labels if ranges[c] == "none"},
        category_labels=labels,
        missing_ranges=dict.fromkeys(_find_zero_as_missing_columns(text), zero_range),
        zero_tolerance=_ZERO_TOLERANCE,
    )


def _import_trees(text: str) -> Any:
    """Treelite keeps a node's default direction only if its missing type is NaN, so it is set."""

    def replace_missing_types(match: re.Match[str]) -> str:
        types = np.array(match[0].split(), np.int64)
        types[types & _MISSING_TYPE == _MISSING_ZERO] += _MISSING_NAN - _MISSING_ZERO
        return " ".join(map(str, types.tolist()))

    with TemporaryDirectory() as directory:
        path = Path(directory, "model.txt")
        path.write_text(re.sub("(?<=\ndecision_type=).*", replace_missing_types, text), "utf-8")
        return import_treelite().frontend.load_lightgbm_model(path)


def _find_values(text: str, prefix: str) -> list[str]:
    """Return the rest of each line that starts with `prefix`."""
    return re.findall(f"\n{prefix}(.*)", text)


def _find_zero_as_missing_columns(text: str) -> list[int]:
    """Treelite drops each node's missing type."""
    columns, decision_types = (
        np.array(" ".join(_find_values(text, prefix)).split(), np.int64)
        for prefix in ("split_feature=", "decision_type=")
    )
    missing_types = decision_types & (_MISSING_TYPE | _IS_CATEGORICAL)
    zero_columns = np.unique(columns[missing_types == _MISSING_ZERO])
    if np.isin(columns[missing_types == _MISSING_NAN], zero_columns).any():
        raise ValueError("only some of its trees were trained with zero_as_missing")
    return zero_columns.tolist()


def _assign_labels(
    label_lists: list[list[Any]], ranges: list[str], declared: str
) -> dict[int, list[Any]]:
    """Find the columns of `label_lists`, which LightGBM stores in order but without an index.

    `ranges` is the model's `feature_infos`, and `declared` is its `categorical_feature`. An ordered
    categorical is not declared, and a declared column may hold plain integers.
    """
    code_counts = list(map(_count_codes, ranges))
    declared_columns = sorted(map(int, re.findall(r"\d+", declared) if ":" not in declared else ()))
    sizes = list(map(len, label_lists))
    if len(declared_columns) == len(sizes) and all(
        code_counts[column] <= size for column, size in zip(declared_columns, sizes, strict=True)
    ):
        return dict(zip(declared_columns, label_lists, strict=True))
    # The assignment is unique if the leftmost one that fits is also the rightmost.
    leftmost = _match_in_order(sizes, list(enumerate(code_counts)))
    rightmost = _match_in_order(sizes[::-1], list(enumerate(code_counts))[::-1])[::-1]
    if leftmost != rightmost or len(leftmost) < len(sizes):
        raise ValueError(
            "LightGBM did not store which columns its category labels belong to. Pass a pandas "
            "frame with the training dtypes: convert(model, X=X)"
        )
    return dict(zip(leftmost, label_lists, strict=True))


def _count_codes(feature_range: str) -> float:
    """Return the fewest categories whose codes could have this entry in `feature_infos`."""
    if feature_range == "none":
        return 0
    values = np.array(feature_range.strip("[]").split(":"), float)
    is_numerical = feature_range.startswith("[")
    are_codes = np.all(values == np.floor(values)) and not (is_numerical and values.min() < 0)
    return values.max() + 1 if are_codes else np.inf


def _match_in_order(sizes: list[int], code_counts: list[tuple[int, float]]) -> list[int]:
    columns: list[int] = []
    for column, n_codes in code_counts:
        if len(columns) < len(sizes) and n_codes <= sizes[len(columns)]:
            columns.append(column)
    return columns


def _convert_params(settings: dict[str, str], objective_name: str, task: Task) -> dict[str, Any]:
    """`settings` is empty if the file has no parameters section."""
    params: dict[str, Any] = {}
    if task is Task.REGRESSION:
        params["loss"] = _REGRESSION_LOSSES.get(objective_name, CUSTOM)
    if not settings:
        return {"loss": CUSTOM} if objective_name in ("quantile", "tweedie") else params
    params |= {name: parse(settings[key]) for key, (name, parse) in _TREE_PARAMS.items()}
    params["max_depth"] = max(int(settings["max_depth"]), 0) or None
    if objective_name == "quantile":
        params["alpha"] = float(settings["alpha"])
    if objective_name == "binary":
        weights = create_class_weight(float(settings["scale_pos_weight"]), None)
        params["class_weight"] = "balanced" if settings["is_unbalance"] == "1" else weights
    if int(settings["bagging_freq"]):
        params["subsample"] = float(settings["bagging_fraction"])
    if (fraction := float(settings.get("feature_fraction_bynode", 1))) < 1:
        params["max_features"] = fraction
    if any(signs := json.loads(f"[{settings['monotone_constraints']}]")):
        params["monotonic_cst"] = signs
    params["interaction_cst"] = (
        json.loads(f"[{settings.get('interaction_constraints', '')}]") or None
    )
    return params
