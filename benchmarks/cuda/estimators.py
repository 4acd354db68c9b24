"""Which libraries support a GPU case, and each one's estimator for it."""

from benchmarks.bonsai import BonsaiEstimator
from benchmarks.cuda.cases import Case
from benchmarks.falcata import FalcataEstimator
from benchmarks.libraries import LIBRARIES

BOOTSTRAP_FRACTION = 0.632
"""The expected fraction of distinct rows in a bootstrap sample, which the peers cannot draw."""


def supports_case(library: str, case: Case) -> bool:
    module = LIBRARIES[library].module
    if module == "arrayboost":
        return True
    if case.operation == "first_fit" or case.job.task == "adaboost":
        return False
    if module == "xgboost":
        return True
    # The other peers are compared only on boosting at equal settings.
    if not case.is_equal_work_fit:
        return False
    # bonsai has no ranking loss, sparse input or categorical splits, and samples features per tree.
    return module != "bonsai" or (
        case.job.loss != "ndcg"
        and case.input_format not in ("sparse", "categorical")
        and case.max_features == 1
    )


def create_estimator(library: str, case: Case):
    model = LIBRARIES[library].create_estimator(case.job)
    if case.uses_defaults:
        model = type(model)(device=case.job.device, random_state=0)
        n_iterations = case.job.n_iterations
        return model.set_params(n_estimators=n_iterations) if n_iterations else model
    return _CONFIGURATORS[LIBRARIES[library].module](model, case)


def _configure_arrayboost(model, case):
    if case.subsample < 1:
        model.set_params(subsample=case.subsample)
    if case.max_features < 1:
        model.set_params(max_features=case.max_features)
    return model.set_params(device=case.job.device)


def _configure_xgboost(model, case):
    if case.job.task == "forest":
        return model.set_params(
            n_estimators=1,
            num_parallel_tree=case.job.n_iterations,
            learning_rate=1.0,
            reg_lambda=1e-5,
            subsample=BOOTSTRAP_FRACTION,
            colsample_bynode=case.n_features**-0.5,
        )
    return model.set_params(subsample=case.subsample, colsample_bynode=case.max_features)


def _configure_falcata(model: FalcataEstimator, case):
    model.params["feature_fraction_bynode"] = case.max_features
    if case.subsample < 1:
        model.params |= {"bagging_fraction": case.subsample, "bagging_freq": 1}
    return model


def _configure_bonsai(model: BonsaiEstimator, case):
    if case.subsample < 1:
        model.params |= {"dispatch.sampler_name": "bernoulli", "sampler.subsample": case.subsample}
    return model


_CONFIGURATORS = {
    "arrayboost": _configure_arrayboost,
    "xgboost": _configure_xgboost,
    "falcata": _configure_falcata,
    "bonsai": _configure_bonsai,
}
