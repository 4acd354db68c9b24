"""No kernel has a data race, or arithmetic whose result is undefined."""

import re

import numpy as np
import pytest
from scipy import sparse

from arrayboost.backends.cuda import launch_config, launcher
from arrayboost.data.binning import thresholds
from tests.helpers import BOOSTING_ESTIMATORS, ENSEMBLES, fit_clone, make_dataset, make_target


@pytest.fixture(autouse=True)
def _enable_hazard_checks(cupy, device_log, monkeypatch):
    monkeypatch.setattr(cupy.RawModule, "check_hazards", True)
    launcher.clear_kernel_cache()
    yield
    launcher.clear_kernel_cache()


@pytest.mark.parametrize("model", ENSEMBLES)
def test_fit_and_predict_have_no_hazards(vary_split_search, monkeypatch, model):
    monkeypatch.setattr(launch_config, "MIN_ROWS_PER_HISTOGRAM_SEGMENT", 200)
    monkeypatch.setattr(launch_config, "MIN_ROWS_PER_CHUNK", 200)
    X, signal = make_dataset(700, missing=0.1)
    X[:, 1] = np.arange(len(X)) % 9
    options = {"n_estimators": 2, "max_depth": 4, "categorical_features": [1], "device": "cuda"}
    if hasattr(model, "subsample"):
        options |= {"subsample": 0.8, "max_features": 4, "random_state": 0}
    model = fit_clone(model, X, make_target(model, signal, 3), **options)
    model.predict(X)
    if hasattr(model, "subsample"):
        model.shap_values(X[:40])


def test_linear_leaves_have_no_hazards():
    X, y = make_dataset(100, missing=0.1)
    X[:3, 0] = np.inf, -1e300, -0.0
    options = {"n_estimators": 1, "subsample": 0.8, "linear_tree": True, "device": "cuda"}
    fit_clone(BOOSTING_ESTIMATORS[0], X, y, **options).shap_values(X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sampled_and_sparse_binning_and_few_rows_have_no_hazards(monkeypatch, dtype):
    monkeypatch.setattr(thresholds, "SAMPLE_ROWS", 2100)
    X, y = make_dataset(2200, 3, missing=0.1)
    X = np.where(X < 0, 0, X * [1, 1e-40, np.inf]).astype(dtype)
    options = {"n_estimators": 17, "max_depth": 1, "device": "cuda"}
    fit_clone(BOOSTING_ESTIMATORS[0], X, y, 1 + y**2, **options | {"n_estimators": 1})
    model = fit_clone(BOOSTING_ESTIMATORS[0], sparse.csr_array(X[:60]), y[:60], **options)
    model.predict(X[:2])
    model.predict(X[:300])


@pytest.mark.parametrize("loss", ["absolute_error", "huber", "poisson", "gamma", "tweedie"])
def test_targets_of_extreme_magnitude_cause_no_hazards(loss):
    X, signal = make_dataset()
    fit_clone(
        BOOSTING_ESTIMATORS[0], X.astype(np.float32), np.exp(8 * signal), loss=loss, device="cuda"
    )


@pytest.mark.parametrize(
    ("n_blocks", "statement", "expected_error"),
    [
        (2, "atomicAdd(&totals[0], 1ll);", None),
        (2, "shared[lane] = 1;\n __syncthreads();\n long long other = shared[31 - lane];", None),
        (1, "totals[0] = 1;", "data race"),
        (2, "totals[lane] = 1;", "data race"),
        (1, "atomicAdd(&totals[0], totals[0]);", "data race"),
        (1, "shared[lane] = 1;\n totals[lane] = shared[31 - lane];", "data race"),
        (1, "totals[lane] = 1 << (lane + 1);", "shift_out_of_bounds"),
        (1, "totals[lane] = (long long)(lane * 1e300);", "float_cast_overflow"),
    ],
)
def test_emulator_detects_races_and_undefined_arithmetic(cupy, n_blocks, statement, expected_error):
    source = f"""
        extern "C" __global__ __launch_bounds__(32,1) void probe(long long* totals) {{
          extern __shared__ int shared[];
          int lane = threadIdx.x;
          {statement}
        }}"""
    kernel = cupy.RawModule(source).get_function("probe")
    arguments = (n_blocks,), (32,), (cupy.zeros(32, np.int64),)
    if expected_error is None:
        kernel(*arguments, shared_mem=128)
    else:
        with pytest.raises(RuntimeError, match=expected_error):
            kernel(*arguments, shared_mem=128)


def test_no_kernel_combines_static_and_dynamic_shared_memory():
    """On sm_75, static shared memory plus MAX_SHARED_BYTES would exceed the limit."""
    kernels = re.findall(r"(?ms)__global__.*?^}", launcher.read_cuda_source())
    dynamic_kernels = [kernel for kernel in kernels if re.search(r"extern +__shared__", kernel)]
    assert {kernel.count("__shared__") for kernel in dynamic_kernels} == {1}
