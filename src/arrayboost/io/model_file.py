"""The contents of a model file: an estimator's class and parameters, `Model` and `FitResult`.

The string keys in this module are the file format, and must never change. Older versions lack some
of them. `container` stores the resulting document.
"""

import math
from collections.abc import Mapping
from os import PathLike
from typing import Any, NamedTuple

from arrayboost.data.named_columns import NamedColumns, list_names
from arrayboost.io.checks import is_array, require_valid
from arrayboost.io.container import read_document, write_document
from arrayboost.io.ensemble_format import deserialize_ensemble, serialize_ensemble
from arrayboost.io.params import deserialize_params, serialize_params
from arrayboost.io.survival_format import deserialize_curves, serialize_curves
from arrayboost.model.ensemble import TreeEnsemble
from arrayboost.model.fit_result import FitResult, FitSegment, OutOfBagResult, ResumeState
from arrayboost.model.history import History
from arrayboost.model.links import (
    CustomLink,
    IdentityLink,
    Link,
    MeanLink,
    NormalLink,
    SortedQuantilesLink,
    get_base_link,
)
from arrayboost.model.model import (
    Algorithm,
    InputConventions,
    InputSchema,
    Model,
    Task,
    create_adaboost_model,
)
from arrayboost.objectives.registry import create_link

_MODEL_TYPES = {
    "AdaBoostClassifier": (Algorithm.ADABOOST, Task.CLASSIFICATION),
    "AdaBoostRegressor": (Algorithm.ADABOOST, Task.REGRESSION),
    "DecisionTreeClassifier": (Algorithm.DECISION_TREE, Task.CLASSIFICATION),
    "DecisionTreeRegressor": (Algorithm.DECISION_TREE, Task.REGRESSION),
    "GradientBoostingClassifier": (Algorithm.GRADIENT_BOOSTING, Task.CLASSIFICATION),
    "GradientBoostingRanker": (Algorithm.GRADIENT_BOOSTING, Task.RANKING),
    "GradientBoostingRegressor": (Algorithm.GRADIENT_BOOSTING, Task.REGRESSION),
    "GradientBoostingSurvival": (Algorithm.GRADIENT_BOOSTING, Task.SURVIVAL),
    "RandomForestClassifier": (Algorithm.RANDOM_FOREST, Task.CLASSIFICATION),
    "RandomForestRegressor": (Algorithm.RANDOM_FOREST, Task.REGRESSION),
}


class EstimatorSpec(NamedTuple):
    """What is needed to construct an unfitted estimator."""

    class_name: str
    params: Mapping[str, Any]


class SavedEstimator(NamedTuple):
    spec: EstimatorSpec
    base_estimator_spec: EstimatorSpec | None
    """Represents AdaBoost's `FitResult.base_estimator`, which is None after reading."""
    model: Model
    result: FitResult


def write_model_file(path: str | PathLike[str], saved: SavedEstimator) -> None:
    spec, base_spec, model, result = saved
    if model.bin_mapper is None or model.init_estimator is not None:
        raise ValueError(
            "This model holds another library's estimator, which a model file cannot. Use pickle."
        )
    if isinstance(get_base_link(model.link), CustomLink):
        raise ValueError(
            "This model predicts through the link of your loss, and a model file cannot hold "
            "code. Use pickle."
        )
    document = {
        **_serialize_spec(spec, result.seed),
        "learner": base_spec and _serialize_spec(base_spec, result.seed),
        "fitted": _serialize_fitted_state(model, result),
        **serialize_ensemble(model.ensemble),
    }
    write_document(path, document)


def read_model_file(path: str | PathLike[str]) -> SavedEstimator:
    """A corrupt file raises ValueError, or an error from accessing a value of the wrong type."""
    document = read_document(path)
    spec, fitted = _deserialize_spec(document), document["fitted"]
    algorithm, task = _MODEL_TYPES[spec.class_name]
    ensemble = deserialize_ensemble(document)
    result = _deserialize_result(fitted, ensemble)
    model = _deserialize_model(algorithm, task, fitted, ensemble, result)
    _check_outputs(model, fitted)
    _check_iterations(model, result, fitted)
    base_spec = None
    if algorithm is Algorithm.ADABOOST:
        base_spec = _deserialize_spec(document["learner"])
        is_tree = _MODEL_TYPES[base_spec.class_name] == (Algorithm.DECISION_TREE, task)
        require_valid(is_tree, "base estimators")
    return SavedEstimator(spec, base_spec, model, result)


def _serialize_spec(spec: EstimatorSpec, seed: int) -> dict[str, Any]:
    return {"estimator": spec.class_name, "parameters": serialize_params(spec.params, seed)}


def _deserialize_spec(stored: dict[str, Any]) -> EstimatorSpec:
    return EstimatorSpec(stored["estimator"], deserialize_params(stored["parameters"]))


def _drop_none(entries: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if value is not None}


def _get_oob_key(task: Task) -> str:
    return "oob_prediction" if task is Task.REGRESSION else "oob_decision_function"


def _serialize_fitted_state(model: Model, result: FitResult) -> dict[str, Any]:
    out_of_bag, resume_state, link = result.out_of_bag, result.resume_state, model.link
    is_gradient_boosting = model.algorithm is Algorithm.GRADIENT_BOOSTING
    arrays = {
        "classes": model.classes,
        "marks": model.label_values,
        "quantiles": link.quantiles if isinstance(link, SortedQuantilesLink) else None,
        "baseline": model.ensemble.baseline if is_gradient_boosting else None,
        "uncalibrated_baseline": result.uncalibrated_baseline,
        "balance": result.balanced_class_weights,
        "monotonic_cst": result.monotonic_cst,
        "interaction_cst": result.interaction_cst,
        _get_oob_key(model.task): out_of_bag and out_of_bag.predictions,
    }
    stored_resume_state = resume_state and {
        "stopping": resume_state.early_stopping,
        "ending": resume_state.stop_reason,
    }
    fitted = {
        "n_features_in": model.inputs.n_features,
        "feature_names_in": model.inputs.feature_names,
        "is_float32": model.inputs.is_float32,
        "named_columns": _serialize_named_columns(model.inputs.named_columns),
        "conventions": model.inputs.conventions and list(model.inputs.conventions),
        "n_classes": model.n_classes or None,
        "n_outputs": model.n_outputs,
        "n_estimators": model.n_iterations if model.is_boosted else None,
        "needs_offset": model.requires_offset,
        "seed": result.seed,
        "records": result.history.to_dict(),
        "settings": [(first, dict(tree_params)) for first, tree_params in result.segments],
        "max_features": result.max_features,
        "stop_reason": result.stop_reason,
        "unfinished": stored_resume_state,
        "chosen": result.chosen_params,
        "cv_score": result.cv_score,
        "cv_scoring": None if result.cv_scoring_name == "loss" else result.cv_scoring_name,
        "loss": result.loss_name,
        "std_calibration": [link.intercept, link.slope] if isinstance(link, NormalLink) else None,
        "scoring": result.scoring_name,
        "ndcg_at": result.ndcg_at,
        "has_queries": result.has_queries,
        "survival_curves": serialize_curves(model.survival_curves),
        "oob_score": out_of_bag and out_of_bag.score,
        "arrays": _drop_none(arrays),
    }
    return _drop_none(fitted)


def _deserialize_result(fitted: dict[str, Any], ensemble: TreeEnsemble) -> FitResult:
    seed, arrays, records = fitted["seed"], fitted["arrays"], fitted["records"]
    require_valid(type(seed) is int and 0 <= seed < 2**32, "settings")
    segments = tuple(FitSegment(*segment) for segment in fitted["settings"])
    for first_iteration, tree_params in segments:
        require_valid(type(first_iteration) is int and isinstance(tree_params, dict), "settings")
    for values in records.values():
        require_valid(
            is_array(values, "f8", None) and len(values) >= ensemble.n_iterations, "curves"
        )
    scoring_name, cv_score = fitted.get("scoring", "loss"), fitted.get("cv_score")
    require_valid(isinstance(scoring_name, str) and isinstance(cv_score, float | None), "curves")
    cv_scoring_name = fitted.get("cv_scoring", "loss")
    require_valid(isinstance(cv_scoring_name, str), "curves")
    uncalibrated = arrays.get("uncalibrated_baseline")
    is_valid = uncalibrated is None or is_array(uncalibrated, "f8", len(ensemble.baseline))
    require_valid(is_valid, "outputs")
    oob_predictions = arrays.get("oob_prediction", arrays.get("oob_decision_function"))
    return FitResult(
        seed=seed,
        history=History.from_dict(records, scoring_name),
        segments=segments,
        max_features=fitted.get("max_features"),
        stop_reason=fitted.get("stop_reason"),
        resume_state=_deserialize_resume_state(fitted.get("unfinished")),
        chosen_params=fitted.get("chosen"),
        cv_score=cv_score,
        cv_scoring_name=cv_scoring_name,
        loss_name=fitted.get("loss"),
        scoring_name=scoring_name,
        uncalibrated_baseline=uncalibrated,
        balanced_class_weights=arrays.get("balance"),
        monotonic_cst=arrays.get("monotonic_cst"),
        interaction_cst=arrays.get("interaction_cst"),
        ndcg_at=fitted.get("ndcg_at"),
        has_queries=bool(fitted.get("has_queries")),
        out_of_bag=(
            None
            if oob_predictions is None
            else OutOfBagResult(fitted["oob_score"], oob_predictions)
        ),
    )


def _deserialize_resume_state(stored: Any) -> ResumeState | None:
    if not stored:
        return None
    stop_reason, early_stopping = stored["ending"], stored["stopping"] or None
    are_numbers = [isinstance(value, int | float) for value in early_stopping or (0, 0, 0)]
    require_valid(isinstance(stop_reason, str | None) and are_numbers == [True] * 3, "iterations")
    return ResumeState(early_stopping and tuple(early_stopping), stop_reason)


def _deserialize_model(
    algorithm: Algorithm,
    task: Task,
    fitted: dict[str, Any],
    ensemble: TreeEnsemble,
    result: FitResult,
) -> Model:
    inputs, arrays = _deserialize_inputs(fitted, ensemble), fitted["arrays"]
    classes = label_values = None
    if task is Task.CLASSIFICATION:
        classes = arrays["classes"]
        require_valid(classes.shape == (fitted["n_classes"],), "classes")
    if algorithm is Algorithm.ADABOOST:
        weights = result.history.estimator_weight
        require_valid(weights and all(weight > 0 for weight in weights), "estimator weights")
        return create_adaboost_model(inputs, classes, ensemble, result.history)
    if algorithm is not Algorithm.GRADIENT_BOOSTING:
        return Model(algorithm, task, inputs, ensemble, MeanLink(ensemble.n_trees), classes)

    n_outputs, quantiles = fitted.get("n_outputs", 1), None
    if task is Task.CLASSIFICATION and n_outputs != 1:
        task, label_values = Task.MULTILABEL, arrays["marks"]
        require_valid(n_outputs == fitted["n_classes"], "classes")
        require_valid(label_values.tolist() == [0, 1], "classes")
    if task is Task.REGRESSION and "quantiles" in arrays:
        quantiles = arrays["quantiles"]
        require_valid(is_array(quantiles, "f8", n_outputs), "outputs")
    link: Link = IdentityLink()
    if task is not Task.RANKING:
        link = create_link(fitted["loss"], task, n_outputs, quantiles)
    if isinstance(get_base_link(link), NormalLink):
        calibration = fitted["std_calibration"]
        is_finite = [isinstance(value, float) and math.isfinite(value) for value in calibration]
        require_valid(n_outputs == 1 and is_finite == [True, True], "outputs")
        link = NormalLink(*calibration)
    return Model(
        algorithm,
        task,
        inputs,
        ensemble,
        link,
        classes,
        label_values,
        requires_offset=bool(fitted.get("needs_offset")),
        survival_curves=deserialize_curves(fitted.get("survival_curves")),
    )


def _deserialize_inputs(fitted: dict[str, Any], ensemble: TreeEnsemble) -> InputSchema:
    bin_mapper = ensemble.bin_mapper
    require_valid(fitted["n_features_in"] == bin_mapper.n_columns, "columns")
    if "feature_names_in" in fitted:
        require_valid(fitted["feature_names_in"].shape == (bin_mapper.n_columns,), "columns")
    feature_names, is_float32 = fitted.get("feature_names_in"), bool(fitted.get("is_float32"))
    named = _deserialize_named_columns(fitted.get("named_columns"))
    conventions = fitted.get("conventions")
    conventions = None if conventions is None else InputConventions(*map(bool, conventions))
    return InputSchema(
        bin_mapper.n_columns, feature_names, bin_mapper.names, is_float32, named, conventions
    )


def _serialize_named_columns(named: NamedColumns) -> dict[str, Any] | None:
    if not named.names:
        return None
    return {"names": list(named.names), "offset": named.offset, "qid": named.qid}


def _deserialize_named_columns(stored: Any) -> NamedColumns:
    if stored is None:
        return NamedColumns()
    names, offset, qid = stored["names"], stored["offset"], stored["qid"]
    require_valid(isinstance(names, list) and set(map(type, names)) == {str}, "columns")
    require_valid(offset is None or set() < set(list_names(offset)) <= set(names), "columns")
    require_valid(qid is None or qid in names, "columns")
    return NamedColumns(tuple(names), offset, qid)


def _check_outputs(model: Model, fitted: dict[str, Any]) -> None:
    """The trees must have as many outputs as the estimator's classes or targets imply."""
    is_gradient_boosting = model.algorithm is Algorithm.GRADIENT_BOOSTING
    if model.task is Task.CLASSIFICATION:
        expected = 1 if model.is_boosted and model.n_classes == 2 else model.n_classes
    elif model.task in (Task.RANKING, Task.SURVIVAL) or model.algorithm is Algorithm.ADABOOST:
        expected = 1
    else:
        expected = 2 if isinstance(model.link, NormalLink) else fitted.get("n_outputs", 1)
    outputs_per_tree = (1, expected) if is_gradient_boosting else (expected,)
    require_valid(model.n_raw_outputs == expected, "outputs")
    require_valid(len(model.ensemble.trees.values) in outputs_per_tree, "outputs")


def _check_iterations(model: Model, result: FitResult, fitted: dict[str, Any]) -> None:
    if model.algorithm is Algorithm.DECISION_TREE:
        require_valid(model.n_iterations == 1, "iterations")
    if model.is_boosted:
        require_valid(fitted["n_estimators"] == model.n_iterations, "iterations")
    if model.algorithm is Algorithm.GRADIENT_BOOSTING:
        require_valid(result.history.learning_rate, "curves")
