"""One library's time, peak device memory and test loss in one case. This runs in a worker."""

import gc
import json
import time
from functools import cache, lru_cache, partial
from math import nan
from typing import NamedTuple

from arrayboost.arrays import to_host
from benchmarks.cuda import datasets
from benchmarks.cuda.cases import Case
from benchmarks.cuda.estimators import create_estimator
from benchmarks.libraries import LIBRARIES
from benchmarks.measurement import GpuDevice, measure_min_seconds, measure_peak_bytes

REPEAT_BUDGET_SECONDS = 0.5
MAX_REPEATED_FIT_SECONDS = 3
INFERENCE_REPEATS_FACTOR = 10


class Measurement(NamedTuple):
    seconds: float
    peak_bytes: float = nan
    loss: float = nan


def measure_case(library: str, case: Case, repeats: int) -> Measurement:
    if case.operation == "first_fit":
        return _measure_first_fit(library, case)
    try:
        _load_kernels(library, case.job.device)
        measure = _measure_fit if case.operation == "fit" else _measure_inference
        return measure(library, case, repeats)
    finally:
        # The other workers share the GPU.
        gc.collect()
        GpuDevice().release_cached_memory()


def prepare_dataset(library, case):
    """Return the case's data, with each array where `library` reads it fastest."""
    data = datasets.make_dataset(case)
    # Otherwise y would split a large cached block, whose rest a fit could use unmeasured.
    GpuDevice().release_cached_memory()
    if case.input_format != "device":
        return data
    if case.job.device == "cpu":
        return data._replace(X=to_host(data.X), X_test=to_host(data.X_test))
    if LIBRARIES[library].requires_host_labels:
        return data
    return data._replace(y=GpuDevice().to_device(data.y))


def fit_estimator(library, case, data):
    use_validation_data = case.job.n_iter_no_change is not None
    return LIBRARIES[library].fit(create_estimator(library, case), data, use_validation_data)


@cache
def _load_kernels(library, device):
    """Fit once per process, so that the library's code is not counted in a case's memory."""
    case = Case("warm-up").shrink()
    case = case._replace(job=case.job._replace(device=device))
    model = fit_estimator(library, case, prepare_dataset(library, case))
    if library == "xgboost":
        _check_xgboost_device(model, device)


def _check_xgboost_device(model, expected_device):
    """XGBoost only warns when it finds no usable GPU, and trains on the CPU."""
    device = json.loads(model.get_booster().save_config())["learner"]["generic_param"]["device"]
    if not device.startswith(expected_device):
        raise RuntimeError(f"XGBoost trained on {device!r}, not on {expected_device!r}.")


def _measure_first_fit(library, case):
    data = datasets.make_host_dataset(case)
    start = time.perf_counter()
    model = fit_estimator(library, case, data)
    return Measurement(time.perf_counter() - start, loss=_compute_test_loss(model, case, data))


def _measure_fit(library, case, repeats):
    """Time whole fits after a warm-up of two iterations on the same data.

    Memory is sampled during the warm-up and the first whole fit, because an allocator may keep what
    the warm-up used. That fit's time is reported only if it is too long to repeat.
    """
    _fit_shared_model.cache_clear()
    device, data = GpuDevice(), prepare_dataset(library, case)
    warm_up_case = case._replace(job=case.job._replace(n_iterations=2))
    model = seconds = None

    def fit():
        nonlocal model
        model = fit_estimator(library, case, data)

    def warm_up_and_fit():
        nonlocal seconds
        fit_estimator(library, warm_up_case, data)
        seconds = measure_min_seconds(device, fit, 1)

    peak_bytes = measure_peak_bytes(device, warm_up_and_fit)
    if seconds < MAX_REPEATED_FIT_SECONDS:
        seconds = min(seconds, measure_min_seconds(device, fit, repeats, REPEAT_BUDGET_SECONDS))
    return Measurement(seconds, peak_bytes, _compute_test_loss(model, case, data))


def _compute_test_loss(model, case, data):
    predict = model.predict_proba if case.job.uses_probabilities else model.predict
    return float(case.job.compute_test_loss(data, to_host(predict(data.X_test))))


@lru_cache(1)
def _fit_shared_model(library, case):
    return fit_estimator(library, case, prepare_dataset(library, case))


def _measure_inference(library, case, repeats):
    model = _fit_shared_model(library, case._replace(name="", operation="fit", n_prediction_rows=0))
    X = datasets.make_features(case.n_prediction_rows, case.n_features, seed=4)
    X = to_host(X) if case.job.device == "cpu" else X
    run = partial(_INFERENCE_FUNCTIONS[library, case.operation], model, X)
    run()
    repeats *= INFERENCE_REPEATS_FACTOR
    return Measurement(measure_min_seconds(GpuDevice(), run, repeats, REPEAT_BUDGET_SECONDS))


def _compute_xgboost_shap(model, X):
    import xgboost

    return model.get_booster().predict(xgboost.DMatrix(X), pred_contribs=True)


# Predictions stay on the device, which XGBoost's `predict_proba` does not allow. Its SHAP values
# always come back on the host, so arrayboost's are downloaded too.
_INFERENCE_FUNCTIONS = {
    ("arrayboost", "predict"): lambda model, X: model.predict_proba(X),
    ("xgboost", "predict"): lambda model, X: model.get_booster().inplace_predict(X),
    ("arrayboost", "shap"): lambda model, X: to_host(model.shap_values(X)),
    ("xgboost", "shap"): _compute_xgboost_shap,
}
