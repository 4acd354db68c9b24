"""Other libraries' GPU arrays train on the CUDA backend, and results return to their library.

JAX and PyTorch run only under `pytest --gpu`. Otherwise an emulated library takes their role.
"""

import os
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.naive_bayes import GaussianNB

from arrayboost import AdaBoostClassifier, AdaBoostRegressor, DecisionTreeRegressor
from arrayboost.arrays import ArrayDevice, convert_to_array, to_host
from arrayboost.backends.cuda.backend import CudaBackend
from arrayboost.backends.selection import select_backend
from arrayboost.data.validation import check_matrix
from tests.emulator import foreign_library
from tests.helpers import (
    BOOSTING_ESTIMATORS,
    ENSEMBLES,
    assert_same_model,
    fit_clone,
    make_dataset,
    make_target,
)

# By default JAX reserves three quarters of the GPU's memory in each test process.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

REGRESSOR, CLASSIFIER, _ = BOOSTING_ESTIMATORS
MODELS = [*ENSEMBLES[:-1], DecisionTreeRegressor(max_depth=4)]
METHODS = "predict", "predict_proba", "decision_function", "apply", "shap_values"
ATTRIBUTES = "feature_importances_", "is_categorical_", "classes_", "estimator_weights_"
X, SIGNAL = (part.astype(np.float32) for part in make_dataset(200, missing=0.05))
WEIGHTS = (np.arange(200) % 4).astype(np.float32)
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


class Library(NamedTuple):
    upload: Callable
    download: Callable
    has_float64: bool


@pytest.fixture(params=["emulated", "jax", "torch"])
def library(request):
    if request.config.getoption("gpu") == (request.param == "emulated"):
        pytest.skip("JAX and PyTorch need --gpu, and the emulated library needs the emulator")
    if request.param == "jax":
        jax = pytest.importorskip("jax")
        gpu = jax.devices("gpu")[0]
        return Library(lambda array: jax.device_put(array, gpu), np.asarray, jax.config.x64_enabled)
    if request.param == "torch":
        torch = pytest.importorskip("torch")
        return Library(
            lambda array: torch.tensor(array, device="cuda"), lambda t: t.cpu().numpy(), True
        )
    return Library(lambda array: foreign_library.asarray(array, "accelerator 1"), np.asarray, False)


def assert_result_matches(library, result, device_input, expected):
    assert type(result) is type(device_input)
    assert result.device == device_input.device
    if not library.has_float64 and expected.dtype.itemsize == 8:
        expected = expected.astype(f"{expected.dtype.kind}4")
    np.testing.assert_array_equal(library.download(result), expected, strict=True)


def test_cuda_backend_reads_the_input_in_place(library, cupy):
    device_X = library.upload(X)
    matrix = check_matrix(device_X)
    backend = select_backend("auto", None, matrix)
    assert isinstance(backend, CudaBackend)
    assert backend.device.cuda_index == device_X.__dlpack_device__()[1]
    assert matrix.values.data.ptr == cupy.from_dlpack(device_X).data.ptr


@every_model
def test_results_equal_the_cpus_and_return_to_the_library(library, model):
    y = make_target(model, SIGNAL, 3)
    device_X, device_y, device_weights = map(library.upload, (X, y, WEIGHTS))
    actual = fit_clone(model, device_X, device_y, device_weights)
    expected = fit_clone(model, X, y, WEIGHTS)
    assert_same_model(actual, expected)
    for name in METHODS:
        if hasattr(model, name) and (type(model), name) != (AdaBoostRegressor, "shap_values"):
            result = getattr(actual, name)(device_X)
            assert_result_matches(library, result, device_X, getattr(expected, name)(X))
    for name in ATTRIBUTES:
        if hasattr(expected, name):
            assert_result_matches(library, getattr(actual, name), device_X, getattr(expected, name))
    if hasattr(model, "staged_predict"):
        *_, last_stage = actual.staged_predict(device_X)
        assert_result_matches(library, last_stage, device_X, expected.predict(X))
    expected_score = pytest.approx(expected.score(X, y, WEIGHTS), abs=1e-6)
    assert actual.score(device_X, device_y, device_weights) == expected_score


@pytest.mark.parametrize("model", BOOSTING_ESTIMATORS)
@pytest.mark.parametrize("device", ["auto", "cpu", "cuda"])
def test_inputs_on_different_devices_give_the_same_model(library, model, device):
    y = make_target(model, SIGNAL).astype(np.float32)
    device_X, expected = library.upload(X), fit_clone(model, X, y, WEIGHTS)
    for data in ((device_X, y, WEIGHTS), (X, library.upload(y), library.upload(WEIGHTS))):
        actual = fit_clone(model, *data, device=device)
        assert_same_model(actual, expected)
        assert_result_matches(library, actual.predict(device_X), device_X, expected.predict(X))
        np.testing.assert_array_equal(actual.predict(X), expected.predict(X), strict=True)
        assert actual.score(*data) == pytest.approx(expected.score(X, y, WEIGHTS), abs=1e-6)


def test_categories_multilabel_offsets_and_validation_data_match_the_host(library):
    data = {"X": np.round(X * 2), "y": np.c_[SIGNAL > 0, SIGNAL > 1], "offset": WEIGHTS}
    data |= {f"{name}_val": array[:50] for name, array in data.items()}
    device_data = {name: library.upload(array) for name, array in data.items()}
    model = clone(CLASSIFIER).set_params(categorical_features=[0])
    actual, expected = clone(model).fit(**device_data), model.fit(**data)
    assert_same_model(actual, expected)
    labels = actual.predict(device_data["X"], offset=device_data["offset"])
    expected_labels = expected.predict(data["X"], offset=WEIGHTS)
    assert_result_matches(library, labels, device_data["X"], expected_labels)


def test_external_estimator_matches_the_host(library):
    host_X, model = np.nan_to_num(X), AdaBoostClassifier(GaussianNB(), n_estimators=3)
    device_X = library.upload(host_X)
    labels = fit_clone(model, device_X, library.upload(SIGNAL > 0), WEIGHTS).predict(device_X)
    expected = fit_clone(model, host_X, SIGNAL > 0, WEIGHTS).predict(host_X)
    assert_result_matches(library, labels, device_X, expected)


def test_unrepresentable_labels_return_as_numpy_or_raise(library):
    device_X, codes = library.upload(X), (SIGNAL > 0) * 1
    expected = fit_clone(CLASSIFIER, X, codes).predict(X)
    names, identifiers = np.array(["down", "up"]), np.array([1, 2**40])
    labels = fit_clone(CLASSIFIER, device_X, names[codes]).predict(device_X)
    np.testing.assert_array_equal(labels, names[expected], strict=True)
    model = fit_clone(CLASSIFIER, device_X, identifiers[codes])
    if library.has_float64:
        assert_result_matches(library, model.predict(device_X), device_X, identifiers[expected])
    else:
        with pytest.raises(ValueError, match="jax_enable_x64"):
            model.predict(device_X)


def test_bfloat16_and_tensors_that_require_gradients_match_float32(library):
    host_X = np.round(X * 8)
    device_X = library.upload(host_X)
    if isinstance(device_X, foreign_library.Array):
        pytest.skip("NumPy has no bfloat16 to emulate it with")
    xp = ArrayDevice.from_array(device_X).xp
    bfloat16_X = xp.astype(device_X, xp.bfloat16)
    if hasattr(bfloat16_X, "requires_grad_"):
        bfloat16_X.requires_grad_()
    actual, expected = (
        fit_clone(REGRESSOR, bfloat16_X, SIGNAL),
        fit_clone(REGRESSOR, host_X, SIGNAL),
    )
    assert_same_model(actual, expected)
    assert_result_matches(library, actual.predict(bfloat16_X), device_X, expected.predict(host_X))


@every_model
def test_host_transfers_do_not_grow_with_the_row_count(device_log, model):
    def count_transferred_bytes(row_count):
        X, signal = make_dataset(row_count, 2)
        data = [foreign_library.asarray(a) for a in (X, make_target(model, signal), 1 + signal**2)]
        device_log.clear()
        result = fit_clone(model, *data, max_depth=1, max_bins=8)
        result.score(*data)
        if is_classifier(model):
            result.predict_proba(data[0])
            result.shap_values(data[0])
        return sum(event.n_bytes for event in device_log)

    # The trees differ, but by less than one bit for each extra row.
    assert abs(count_transferred_bytes(6000) - count_transferred_bytes(1500)) < 4500 / 8


class DLPackOnly:
    """Like TensorFlow's tensors, it has no Array API but converts to NumPy by a host copy."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    def __array__(self, dtype=None, copy=None):
        raise AssertionError("The array was copied to the host.")


def test_array_without_the_array_api_gives_cupy_results(cupy):
    device_X, device_y = DLPackOnly(cupy.asarray(X)), DLPackOnly(cupy.asarray(SIGNAL))
    predictions = fit_clone(REGRESSOR, device_X, device_y).predict(device_X)
    assert isinstance(predictions, cupy.ndarray)
    np.testing.assert_array_equal(predictions.get(), fit_clone(REGRESSOR, X, SIGNAL).predict(X))


def test_without_cupy_targets_are_copied_to_the_host(library, monkeypatch):
    device_y = library.upload(SIGNAL)
    assert ArrayDevice.from_array(convert_to_array(device_y)).is_cuda
    monkeypatch.setitem(sys.modules, "cupy", None)
    np.testing.assert_array_equal(to_host(convert_to_array(device_y)), SIGNAL)
