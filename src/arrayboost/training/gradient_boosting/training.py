"""A whole gradient boosting fit: the baseline, automatic parameters, boosting and calibration."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from numbers import Integral

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.interface import Backend
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.model.ensemble import TreeEnsemble
from arrayboost.model.links import NormalLink
from arrayboost.objectives.base import Loss
from arrayboost.objectives.survival import AftLoss, SurvivalLoss
from arrayboost.training.evaluator import EvaluationSet, Evaluators
from arrayboost.training.gradient_boosting.aft_scale import estimate_aft_scale
from arrayboost.training.gradient_boosting.algorithm import GradientBoosting
from arrayboost.training.gradient_boosting.config import GradientBoostingConfig
from arrayboost.training.gradient_boosting.fused import fuse_boosting
from arrayboost.training.gradient_boosting.std_calibration import StdCalibrator
from arrayboost.training.gradient_boosting.survival_curves import SurvivalCurveEstimator
from arrayboost.training.gradient_boosting.tuning.calibration import Calibrator, QuantileCalibrator
from arrayboost.training.gradient_boosting.tuning.trial_metric import select_trial_metric
from arrayboost.training.gradient_boosting.tuning.trials import Params
from arrayboost.training.gradient_boosting.tuning.tuner import (
    DEFAULT_PARAMS,
    Tuner,
    uses_multi_output_trees,
)
from arrayboost.training.metric_evaluators import create_evaluation_set
from arrayboost.training.run import BoostingRun, Fit
from arrayboost.user_warnings import warn_user


def train_gradient_boosting(
    backend: Backend,
    config: GradientBoostingConfig,
    data: BinnedDataset,
    evaluation_data: Sequence[RawDataset],
    user_validation: RawDataset | None,
    run: BoostingRun[TreeEnsemble],
) -> Fit:
    """`evaluation_data` is scored after each iteration. `user_validation` serves the tuning."""
    if config.user_params.get("linear_tree"):
        data.get_feature_values(backend)  # A cluster releases X when any training starts.
    loss = config.create_loss(backend, data)
    if isinstance(loss, AftLoss) and loss.has_auto_scale:
        loss, run = _resolve_aft_scale(config, data, loss, run)
    baseline = _resolve_baseline(config, loss, run)
    initial_ensemble = None
    if run.previous is None:
        create_trial = partial(config.create_algorithm, data, loss.create_trial_loss(), baseline)
        run, initial_ensemble = _tune_params(config, loss, create_trial, user_validation, run)
    params = _resolve_params(config, data, run)
    algorithm = config.create_algorithm(data, loss, baseline, params)
    run = replace(
        run,
        result=replace(run.result, max_features=algorithm.grower.tree_params.max_features),
        tree_params=asdict(config.resolve_limits(params)),
    )
    sets = [_create_evaluation_set(config, algorithm, raw) for raw in evaluation_data]
    evaluators = Evaluators(sets) if sets else None
    calibrator = _create_calibrator(config, algorithm, user_validation, run)
    curve_estimator = _create_curve_estimator(config, algorithm, user_validation, run)
    run = replace(run, previous=run.previous or initial_ensemble)

    fused_algorithm = fuse_boosting(algorithm, evaluators)
    model, result = run.train(fused_algorithm, params["n_estimators"], evaluators)

    if not np.isfinite(model.ensemble.trees.values).all():
        raise ValueError(
            f"Training diverged: a leaf value is not finite. Lower learning_rate, which is "
            f"{algorithm.learning_rate}, or rescale y."
        )
    if isinstance(calibrator, StdCalibrator):
        model = replace(model, link=calibrator.fit_link(model.ensemble))
    elif isinstance(calibrator, QuantileCalibrator):
        baseline = algorithm.baseline + calibrator.compute_shifts(model.ensemble)
        model = replace(model, ensemble=replace(model.ensemble, baseline=baseline))
        result = replace(result, uncalibrated_baseline=algorithm.baseline)
    if curve_estimator is not None:
        # Early stopping removes iterations, and a fused booster may run ahead of the model.
        is_whole = len(result.history.train_score) == model.n_iterations
        is_current = is_whole and fused_algorithm is algorithm
        curves = curve_estimator.estimate_curves(model.ensemble, is_current)
        model = replace(model, survival_curves=curves)
    return Fit(model, result)


def _resolve_aft_scale(
    config: GradientBoostingConfig,
    data: BinnedDataset,
    loss: AftLoss,
    run: BoostingRun[TreeEnsemble],
) -> tuple[Loss, BoostingRun[TreeEnsemble]]:
    """The scale is one of the chosen parameters, so a warm start keeps it."""
    name, chosen = "aft_loss_distribution_scale", dict(run.result.chosen_params or {})
    if name not in chosen:
        chosen[name] = estimate_aft_scale(config, data, loss, [run.monitor.progress])
    result = replace(run.result, chosen_params=chosen)
    return loss.with_scale(chosen[name]), replace(run, result=result)


def _resolve_baseline(
    config: GradientBoostingConfig, loss: Loss, run: BoostingRun[TreeEnsemble]
) -> HostArray:
    """Return the baseline that trees are trained from, which excludes quantile calibration."""
    if run.previous is None:
        return loss.fit_intercept_only() if config.fit_baseline else loss.get_zero_baseline()
    uncalibrated = run.result.uncalibrated_baseline
    return run.previous.baseline if uncalibrated is None else uncalibrated


def _tune_params(
    config: GradientBoostingConfig,
    loss: Loss,
    create_algorithm: Callable[[Params], GradientBoosting],
    validation: RawDataset | None,
    run: BoostingRun[TreeEnsemble],
) -> tuple[BoostingRun[TreeEnsemble], TreeEnsemble | None]:
    """Return `run` with the automatic parameters in its result, and any trees to start from."""
    if (tuning := config.tuning) is None:
        return run, None
    params, result, initial_ensemble = DEFAULT_PARAMS, run.result, None
    if tuning.is_automatic or tuning.has_cv:
        callbacks, metric = [run.monitor.progress], select_trial_metric(config.metrics, config.link)
        tuner = Tuner(
            config.user_params,
            create_algorithm,
            callbacks,
            validation,
            tuning.has_cv,
            metric,
            tuning.allows_additive_start,
        )
        params = tuner.resolve_params(stops_early=bool(run.n_iter_no_change))
        initial_ensemble = tuner.initial_ensemble
        score = tuner.cv_score
        if score is not None and tuner.cv_scoring_name == "loss":
            score = loss.convert_trial_score(score)
        result = replace(result, cv_score=score, cv_scoring_name=tuner.cv_scoring_name)
    chosen = {name: params[name] for name in DEFAULT_PARAMS if name not in config.user_params}
    chosen |= result.chosen_params or {}
    return replace(run, result=replace(result, chosen_params=chosen)), initial_ensemble


def _resolve_params(
    config: GradientBoostingConfig, data: BinnedDataset, run: BoostingRun[TreeEnsemble]
) -> Params:
    """Combine the user's parameters with the values that the first fit chose."""
    chosen = dict(run.result.chosen_params or {})
    if isinstance(chosen.get("max_features"), Integral):
        # A warm start can encode the same columns as fewer features than the first fit did.
        chosen["max_features"] = min(chosen["max_features"], data.bin_mapper.n_base_features)
    params = DEFAULT_PARAMS | chosen | config.user_params
    if run.previous is None:
        return params
    if "n_estimators" not in config.user_params:
        if run.n_iter_no_change or run.result.resume_state:
            params["n_estimators"] = max(params["n_estimators"], run.n_previous)
        else:
            params["n_estimators"] = run.n_previous
            warn_user(f"warm_start adds no iterations until n_estimators is over {run.n_previous}.")
    outputs_per_tree = len(run.previous.baseline) if uses_multi_output_trees(params) else 1
    if len(run.previous.trees.values) != outputs_per_tree:
        raise ValueError("warm_start cannot change multi_strategy.")
    return params


def _create_evaluation_set(
    config: GradientBoostingConfig, algorithm: GradientBoosting, raw: RawDataset
) -> EvaluationSet:
    backend, n_outputs = algorithm.backend, len(algorithm.baseline)
    data = BinnedDataset.build_from_reference(backend, raw, algorithm.data.bin_mapper)
    evaluator = algorithm.create_loss_evaluator(data)
    return create_evaluation_set(backend, evaluator, config.link, n_outputs, config.metrics, data)


def _create_calibrator(
    config: GradientBoostingConfig,
    algorithm: GradientBoosting,
    validation: RawDataset | None,
    run: BoostingRun[TreeEnsemble],
) -> Calibrator | None:
    tuning = config.tuning
    if tuning is None or not tuning.is_automatic:
        return None
    if tuning.calibrated_quantiles is None and not isinstance(config.link, NormalLink):
        return None
    if not _needs_calibration(algorithm, run):
        return None
    validation_data = _bin_validation(algorithm, None if tuning.has_cv else validation, run)
    callbacks = [run.monitor.progress]
    if tuning.calibrated_quantiles is None:
        return StdCalibrator(algorithm, callbacks, validation_data)
    return QuantileCalibrator(algorithm, tuning.calibrated_quantiles, callbacks, validation_data)


def _create_curve_estimator(
    config: GradientBoostingConfig,
    algorithm: GradientBoosting,
    validation: RawDataset | None,
    run: BoostingRun[TreeEnsemble],
) -> SurvivalCurveEstimator | None:
    if (tuning := config.tuning) is None or not isinstance(algorithm.loss, SurvivalLoss):
        return None
    validation_data = _bin_validation(algorithm, None if tuning.has_cv else validation, run)
    is_calibrated, callbacks = tuning.is_automatic or tuning.has_cv, [run.monitor.progress]
    return SurvivalCurveEstimator(algorithm, callbacks, is_calibrated, validation_data)


def _bin_validation(
    algorithm: GradientBoosting, validation: RawDataset | None, run: BoostingRun[TreeEnsemble]
) -> BinnedDataset | None:
    """Read all that the final model needs of `validation`, before a cluster releases it."""
    if validation is None:
        return None
    bin_mapper = algorithm.data.bin_mapper if run.previous is None else run.previous.bin_mapper
    data = BinnedDataset.build_from_reference(algorithm.backend, validation, bin_mapper)
    if algorithm.leaf_regressor or (run.previous and run.previous.terms):
        data.get_feature_values(algorithm.backend)
    return data


def _needs_calibration(algorithm: GradientBoosting, run: BoostingRun[TreeEnsemble]) -> bool:
    """A warm start keeps the calibration, unless it must equal one uninterrupted or longer fit."""
    if run.previous is None or run.result.resume_state:
        return True
    if "n_estimators" in (run.result.chosen_params or {}):
        return False
    evaluator = algorithm.create_loss_evaluator(algorithm.data)
    evaluator.update(run.previous)
    # The training loss is reproduced only on the same rows.
    return evaluator.compute_score() == run.previous_history.train_score[-1]
