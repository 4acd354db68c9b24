"""The `Source` of an XGBoost estimator, booster or model file."""

import json
from dataclasses import replace
from itertools import pairwise
from math import isnan
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from arrayboost.data.frames.adapters import DataFrameAdapter
from arrayboost.io.treelite.importer.rounding import find_float32_interval
from arrayboost.io.treelite.importer.source import (
    Source,
    check_estimator_type,
    create_class_weight,
    import_treelite,
    list_dtype_labels,
    read_treelite_model,
)
from arrayboost.model.fit_result import CUSTOM
from arrayboost.model.model import Task

_REGRESSION_LOSSES = {
    "reg:squarederror": "squared_error",
    "reg:linear": "squared_error",
    "reg:absoluteerror": "absolute_error",
    "reg:pseudohubererror": "huber",
    "reg:quantileerror": "quantile",
    "count:poisson": "poisson",
    "reg:gamma": "gamma",
    "reg:tweedie": "tweedie",
}
_TREE_PARAMS = {
    "learning_rate": "learning_rate",
    "lambda": "l2_regularization",
    "alpha": "l1_regularization",
    "min_child_weight": "min_child_weight",
    "subsample": "subsample",
    "colsample_bytree": "colsample_bytree",
}
_DEFAULT_MAX_BIN = 256


def read_xgboost_estimator(estimator: Any, frame: DataFrameAdapter | None) -> Source:
    source = read_xgboost_booster(estimator.get_booster(), frame, uses_best_iteration=True)
    if is_classifier(estimator) and estimator.objective == "binary:logitraw":
        raise ValueError("its predict_proba returns raw scores. Convert its booster instead")
    check_estimator_type(source.objective, is_classifier(estimator), estimator.objective)
    if is_classifier(estimator):
        source = replace(source, classes=np.asarray(estimator.classes_))
    if callable(estimator.objective):
        source = replace(source, params={**source.params, "loss": CUSTOM})
    if estimator.missing is None or isnan(estimator.missing):
        return source
    columns = range(source.treelite_model.num_feature)
    missing_range = find_float32_interval(estimator.missing)
    return replace(source, missing_ranges=dict.fromkeys(columns, missing_range))


def read_xgboost_booster(
    booster: Any, frame: DataFrameAdapter | None, uses_best_iteration: bool = False
) -> Source:
    source = _read_json_model(json.loads(booster.save_raw("json")), frame, uses_best_iteration)
    config = json.loads(booster.save_config())["learner"]["gradient_booster"]
    tree_params = config.get("gbtree", config)["tree_train_param"]
    params = _convert_tree_params(tree_params, source.treelite_model.num_feature)
    return replace(source, params=params | dict(source.params))


def read_xgboost_file(path: Path, frame: DataFrameAdapter | None) -> Source:
    """A file that an estimator saved predicts with its best iteration, as that estimator does."""
    content = path.read_bytes()
    if not content.removeprefix(b"{").lstrip().startswith(b'"'):
        content = _convert_ubjson(content)
    document = json.loads(content)
    learner = document.get("learner")
    if not isinstance(learner, dict) or "gradient_booster" not in learner:
        raise ValueError("it is JSON, but not what XGBoost's save_model writes")
    return _read_json_model(document, frame, "scikit_learn" in learner["attributes"])


def _convert_ubjson(content: bytes) -> Any:
    try:
        import xgboost
    except ImportError as error:
        raise ImportError(
            "convert needs xgboost for the column names, category labels and objective in a "
            "UBJSON file. Install it, or save the model as .json."
        ) from error
    return xgboost.Booster(model_file=bytearray(content)).save_raw("json")


def _read_json_model(
    document: dict[str, Any], frame: DataFrameAdapter | None, uses_best_iteration: bool
) -> Source:
    """`document` is a parsed model file. Its category labels are removed."""
    learner = document["learner"]
    booster = learner["gradient_booster"]
    if booster["name"] == "gblinear":
        raise ValueError("it is a linear model (booster='gblinear'), which has no trees")
    model, n_trees = booster.get("gbtree", booster)["model"], None
    # Treelite 4.8 rejects the labels as XGBoost now stores them, and no version returns them.
    stored = model.pop("cats", {}).get("enc", [])
    source = read_treelite_model(import_treelite().frontend.from_xgboost_json(json.dumps(document)))
    if uses_best_iteration and "best_iteration" in learner["attributes"]:
        n_iterations = int(learner["attributes"]["best_iteration"]) + 1
        n_trees = _count_trees(learner["learner_model_param"], model, n_iterations)
    feature_types = learner.get("feature_types", [])
    categorical_columns = {column for column, name in enumerate(feature_types) if name == "c"}
    labels = {column: _decode_labels(stored[column]) for column in categorical_columns if stored}
    labels = {column: values for column, values in labels.items() if values}
    return replace(
        source,
        params=_convert_objective(learner["objective"], source.objective.task),
        n_trees=n_trees,
        names=learner.get("feature_names") or None,
        categorical_columns=categorical_columns,
        category_labels=labels or (list_dtype_labels(frame) if frame else {}),
    )


def _count_trees(model_params: dict[str, Any], model: dict[str, Any], n_iterations: int) -> int:
    if boundaries := model.get("iteration_indptr"):
        return int(boundaries[min(n_iterations, len(boundaries) - 1)])
    # Before XGBoost 2.0, every output had its own trees.
    n_outputs = max(int(model_params.get(name, 1)) for name in ("num_class", "num_target"))
    n_parallel = int(model["gbtree_model_param"].get("num_parallel_tree", 1))
    return min(n_iterations * n_outputs * n_parallel, len(model["trees"]))


def _decode_labels(stored: dict[str, Any]) -> list[Any]:
    if "offsets" not in stored:
        return list(stored["values"])
    text = np.array(stored.get("utf8_bytes", stored.get("values")), np.int64).astype(np.uint8)
    return [text[start:stop].tobytes().decode() for start, stop in pairwise(stored["offsets"])]


def _convert_objective(objective: dict[str, Any], task: Task) -> dict[str, Any]:
    if task is Task.CLASSIFICATION and "reg_loss_param" in objective:
        positive_weight = float(objective["reg_loss_param"]["scale_pos_weight"])
        return {"class_weight": create_class_weight(positive_weight, None)}
    if task is not Task.REGRESSION:
        return {}
    params: dict[str, Any] = {"loss": _REGRESSION_LOSSES.get(objective["name"], CUSTOM)}
    if params["loss"] == "quantile":
        alpha = np.ravel(json.loads(objective["quantile_loss_param"]["quantile_alpha"]))
        if np.any(np.diff(alpha) <= 0):
            raise ValueError(f"its quantile_alpha, {alpha.tolist()}, is not increasing")
        params["alpha"] = alpha.item() if len(alpha) == 1 else alpha.tolist()
    if params["loss"] == "tweedie":
        params["power"] = _parse_float32(
            objective["tweedie_regression_param"]["tweedie_variance_power"]
        )
    return params


def _convert_tree_params(tree_params: dict[str, str], n_columns: int) -> dict[str, Any]:
    params: dict[str, Any] = {
        name: _parse_float32(tree_params[key]) for key, name in _TREE_PARAMS.items()
    }
    params["max_depth"] = int(tree_params["max_depth"]) or None
    params["max_leaf_nodes"] = int(tree_params["max_leaves"]) or None
    if (max_bins := int(tree_params["max_bin"])) != _DEFAULT_MAX_BIN:
        params["max_bins"] = max_bins
    if (fraction := _parse_float32(tree_params["colsample_bynode"])) < 1:
        params["max_features"] = fraction
    if any(signs := json.loads(f"[{tree_params['monotone_constraints'].strip('(),')}]")):
        params["monotonic_cst"] = signs + [0] * (n_columns - len(signs))
    params["interaction_cst"] = json.loads(tree_params["interaction_constraints"] or "[]") or None
    return params


def _parse_float32(text: str) -> float:
    """Return the shortest decimal that has the same float32 value: 0.3 for "0.300000012"."""
    return float(str(np.float32(text)))
