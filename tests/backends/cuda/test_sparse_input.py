"""Sparse input on the CUDA backend: only its stored entries are uploaded and binned."""

import numpy as np
import pytest
from scipy import sparse

from arrayboost.backends.cuda.backend import CudaBackend
from tests.helpers import BOOSTING_ESTIMATORS, assert_same_model, fit_clone

REGRESSOR = BOOSTING_ESTIMATORS[0]


def make_sparse_dataset(rng, shape, density, dtype=np.float64):
    X = np.where(rng.random(shape) < density, 100 * rng.normal(size=shape), 0).astype(dtype)
    X[5:40] = 0
    y = X[:, 3] - X[:, -1] + rng.normal(size=len(X))
    if X.dtype.kind == "f":
        X[41, 3], X[42, 3], X[43, -1] = np.nan, np.inf, np.finfo(dtype).smallest_subnormal
    return sparse.csr_array(X), y


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize(("density", "max_block_elements"), [(0.03, 1 << 25), (0.9, 100)])
def test_fit_and_predictions_match_cpu(rng, monkeypatch, dtype, density, max_block_elements):
    X, y = make_sparse_dataset(rng, (150, 45), density, dtype)
    monkeypatch.setattr(CudaBackend, "max_block_elements", max_block_elements)
    on_gpu, on_cpu = fit_clone(REGRESSOR, X, y, device="cuda"), fit_clone(REGRESSOR, X, y)
    assert_same_model(on_gpu, on_cpu)
    np.testing.assert_array_equal(on_gpu.predict(X), on_cpu.predict(X))
    np.testing.assert_array_equal(on_gpu.predict(X[5:40]), on_cpu.predict(X[5:40]))
    np.testing.assert_array_equal([*on_gpu.staged_predict(X)], [*on_cpu.staged_predict(X)])
    np.testing.assert_array_equal(on_gpu.shap_values(X[40:45]), on_cpu.shap_values(X[40:45]))


def test_values_are_never_densified(rng, device_log, monkeypatch):
    X, y = make_sparse_dataset(rng, (1000, 200), 0.01)
    monkeypatch.setattr(sparse.csr_array, "toarray", None)
    monkeypatch.setattr(sparse.csc_array, "toarray", None)
    model = fit_clone(REGRESSOR, X, y, device="cuda", n_estimators=1, max_depth=2)
    assert sum(event.n_bytes for event in device_log if event.kind == "upload") < 1000 * 200 / 2
    model.predict(X)
    model.shap_values(X[:3])
    list(model.staged_predict(X))


def test_matrix_whose_bins_cannot_fit_is_refused_before_any_work(device_log):
    X = sparse.eye_array(1_000_000, format="csr")
    with pytest.raises(MemoryError, match=r"2200\.\d+ GB.*including its zeros.*device='cpu'"):
        fit_clone(REGRESSOR, X, np.arange(X.shape[0]), device="cuda")
    assert not device_log
