"""Estimator factories that configure each library equivalently for a `Job`.

A factory returns None if its library does not support the job's loss.
"""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from benchmarks.bonsai import BonsaiEstimator
from benchmarks.datasets import Dataset
from benchmarks.falcata import FalcataEstimator
from benchmarks.jobs import ALPHA, POWER, Job

LEARNING_RATE, L2_REGULARIZATION, MAX_BINS = 0.1, 1.0, 255


def create_arrayboost(job):
    import arrayboost as ab

    params = {"n_estimators": job.n_iterations, "max_depth": job.depth, "n_jobs": job.threads}
    params["random_state"] = 0
    if job.task == "adaboost":
        return (ab.AdaBoostClassifier if job.is_classification else ab.AdaBoostRegressor)(**params)
    if job.task == "forest":
        return (ab.RandomForestClassifier if job.is_classification else ab.RandomForestRegressor)(
            **params
        )
    params |= {
        "learning_rate": LEARNING_RATE,
        "l2_regularization": L2_REGULARIZATION,
        "max_bins": MAX_BINS,
    }
    params |= {"max_leaf_nodes": job.max_leaves, "n_iter_no_change": job.n_iter_no_change}
    if job.loss == "ndcg":
        return ab.GradientBoostingRanker(**params)
    if job.is_classification:
        return ab.GradientBoostingClassifier(loss=job.loss, **params)
    return ab.GradientBoostingRegressor(loss=job.loss, alpha=ALPHA, power=POWER, **params)


def create_xgboost(job):
    import xgboost

    objective_params = {
        "log_loss": {},
        "squared_error": {},
        "absolute_error": {"objective": "reg:absoluteerror"},
        "quantile": {"objective": "reg:quantileerror", "quantile_alpha": ALPHA},
        "poisson": {"objective": "count:poisson"},
        "gamma": {"objective": "reg:gamma"},
        "tweedie": {"objective": "reg:tweedie", "tweedie_variance_power": POWER},
        "ndcg": {"objective": "rank:ndcg"},
    }.get(job.loss)
    if objective_params is None:
        return None
    estimator_classes = {"log_loss": xgboost.XGBClassifier, "ndcg": xgboost.XGBRanker}
    return estimator_classes.get(job.loss, xgboost.XGBRegressor)(
        n_estimators=job.n_iterations,
        max_depth=job.depth or 0,
        max_leaves=job.max_leaves,
        grow_policy="lossguide" if job.max_leaves else "depthwise",
        early_stopping_rounds=job.n_iter_no_change,
        learning_rate=LEARNING_RATE,
        reg_lambda=L2_REGULARIZATION,
        min_child_weight=1e-3,
        max_bin=MAX_BINS,
        n_jobs=job.threads,
        device=job.device,
        enable_categorical=True,
        **objective_params,
    )


def create_lightgbm(job):
    import lightgbm

    objective_params = {
        "log_loss": {},
        "squared_error": {},
        "absolute_error": {"objective": "l1"},
        "huber": {"objective": "huber", "alpha": job.delta},
        "quantile": {"objective": "quantile", "alpha": ALPHA},
        "poisson": {"objective": "poisson"},
        "gamma": {"objective": "gamma"},
        "tweedie": {"objective": "tweedie", "tweedie_variance_power": POWER},
        "ndcg": {},
    }.get(job.loss)
    if objective_params is None:
        return None
    estimator_classes = {"log_loss": lightgbm.LGBMClassifier, "ndcg": lightgbm.LGBMRanker}
    return estimator_classes.get(job.loss, lightgbm.LGBMRegressor)(
        n_estimators=job.n_iterations,
        max_depth=job.depth or -1,
        num_leaves=job.max_leaves or 2**job.depth,
        early_stopping_rounds=job.n_iter_no_change or 0,
        learning_rate=LEARNING_RATE,
        reg_lambda=L2_REGULARIZATION,
        min_child_samples=1,
        max_bin=MAX_BINS,
        n_jobs=job.threads,
        verbose=-1,
        **objective_params,
    )


def create_lightgbm_quantized(job):
    model = create_lightgbm(job)
    return model and model.set_params(use_quantized_grad=True)


def create_falcata(job, quant_mode):
    objectives = {"log_loss": "binary", "squared_error": "regression", "absolute_error": "l1"}
    objectives["ndcg"] = "lambdarank"
    if job.loss not in objectives:
        return None
    params = {
        "max_depth": job.depth or -1,
        "num_leaves": job.max_leaves or 2**job.depth,
        "learning_rate": LEARNING_RATE,
        "lambda_l2": L2_REGULARIZATION,
        "min_data_in_leaf": 1,
        "max_bin": MAX_BINS,
        "num_threads": job.threads,
        "verbosity": -1,
        "device_type": job.device,
        "early_stopping_round": job.n_iter_no_change or 0,
        # Falcata quantizes gradients only on a GPU.
        "quant_mode": quant_mode if job.device == "cuda" else "none",
        "cuda_precision": "fp32",
    }
    return FalcataEstimator(objectives[job.loss], job.n_iterations, params)


def create_bonsai(job):
    objectives = {"log_loss": "logloss", "squared_error": "mse", "absolute_error": "mae"}
    objectives |= {"huber": "huber", "quantile": "quantile", "poisson": "poisson"}
    if job.loss not in objectives:
        return None
    grower = "leafwise" if job.max_leaves else "depthwise"
    params = {
        "dispatch.grower_name": f"cuda_{grower}" if job.device == "cuda" else grower,
        "booster.n_iters": job.n_iterations,
        "booster.early_stopping_rounds": job.n_iter_no_change or 0,
        "booster.learning_rate": LEARNING_RATE,
        "tree.max_depth": job.depth or min(job.max_leaves, 255),
        "tree.max_leaves": job.max_leaves or 2**job.depth,
        "tree.lambda_l2": L2_REGULARIZATION,
        "tree.min_data_in_leaf": 1,
        "tree.min_child_hess": 1e-3,
        "objective.huber_delta": job.delta or 1.0,
        "objective.quantile_alpha": ALPHA,
        "bin_mapper.max_bin": MAX_BINS,
        "parallel.n_threads": job.threads,
    }
    return BonsaiEstimator(objectives[job.loss], params)


def create_catboost(job):
    import catboost

    objective_params = {
        "log_loss": {},
        "squared_error": {},
        "absolute_error": {"loss_function": "MAE"},
        "huber": {"loss_function": f"Huber:delta={job.delta}"},
        "quantile": {"loss_function": f"Quantile:alpha={ALPHA}"},
    }.get(job.loss)
    if objective_params is None:
        return None
    return (catboost.CatBoostClassifier if job.is_classification else catboost.CatBoostRegressor)(
        iterations=job.n_iterations,
        depth=job.depth,
        learning_rate=LEARNING_RATE,
        l2_leaf_reg=L2_REGULARIZATION,
        border_count=MAX_BINS - 1,
        bootstrap_type="No",
        boosting_type="Plain",
        leaf_estimation_iterations=1,
        random_strength=0,
        thread_count=job.threads,
        verbose=False,
        allow_writing_files=False,
        **objective_params,
    )


def create_scikit_learn(job):
    from sklearn import ensemble, tree

    suffix = "Classifier" if job.is_classification else "Regressor"
    params = {"max_depth": job.depth, "random_state": 0}
    if job.task == "adaboost":
        learner = getattr(tree, f"DecisionTree{suffix}")(**params)
        return getattr(ensemble, f"AdaBoost{suffix}")(
            learner, n_estimators=job.n_iterations, random_state=0
        )
    if job.task == "forest":
        return getattr(ensemble, f"RandomForest{suffix}")(
            job.n_iterations, n_jobs=job.threads, **params
        )
    params |= {"loss": job.loss, "learning_rate": LEARNING_RATE}
    if job.loss in ("huber", "exponential"):
        return getattr(ensemble, f"GradientBoosting{suffix}")(
            n_estimators=job.n_iterations, **params
        )
    if job.loss in ("tweedie", "ndcg"):
        return None
    return getattr(ensemble, f"HistGradientBoosting{suffix}")(
        max_iter=job.n_iterations,
        max_leaf_nodes=None,
        l2_regularization=L2_REGULARIZATION,
        min_samples_leaf=1,
        max_bins=MAX_BINS,
        early_stopping=False,
        **params | ({"quantile": ALPHA} if job.loss == "quantile" else {}),
    )


class Library(NamedTuple):
    module: str
    create_estimator: Callable[[Job], Any]
    is_boosting_only: bool = True
    devices: tuple[str, ...] = ("cpu",)
    requires_host_labels: bool = False
    """If True, only X of `fit` may be a CuPy array, and prediction runs on the host."""

    def supports(self, job: Job) -> bool:
        supports_task = job.task == "boosting" or not self.is_boosting_only
        return bool(supports_task and job.device in self.devices and find_spec(self.module))

    def fit(self, model, data: Dataset, use_validation_data: bool = False):
        fit_params = {} if data.weights is None else {"sample_weight": data.weights}
        if data.qid is not None:
            if self.module in ("lightgbm", "falcata"):
                fit_params["group"] = np.unique(data.qid, return_counts=True)[1]
            else:
                fit_params["qid"] = data.qid
        if use_validation_data:
            fit_params |= {
                "xgboost": {"eval_set": [(data.X_test, data.y_test)], "verbose": False},
                "lightgbm": {"eval_X": data.X_test, "eval_y": data.y_test},
            }.get(self.module, {"X_val": data.X_test, "y_val": data.y_test})
        return model.fit(data.X, data.y, **fit_params)


LIBRARIES = {
    "arrayboost": Library(
        "arrayboost", create_arrayboost, is_boosting_only=False, devices=("cpu", "cuda")
    ),
    "xgboost": Library("xgboost", create_xgboost, devices=("cpu", "cuda")),
    "lightgbm": Library("lightgbm", create_lightgbm),
    "lightgbm-quantized": Library("lightgbm", create_lightgbm_quantized),
    "catboost": Library("catboost", create_catboost),
    "bonsai": Library("bonsai", create_bonsai, devices=("cuda",), requires_host_labels=True),
    "scikit-learn": Library("sklearn", create_scikit_learn, is_boosting_only=False),
    **{
        f"falcata-{mode}": Library(
            "falcata",
            partial(create_falcata, quant_mode=mode),
            devices=("cuda",),
            requires_host_labels=True,
        )
        for mode in ("none", "fixedpoint", "stochastic")
    },
}
