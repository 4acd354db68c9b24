"""Host input reaches the device through pinned buffers, in an order that has no race."""

import numpy as np
import pandas as pd
import pytest

from arrayboost.arrays import ArrayDevice
from arrayboost.backends.cuda import upload
from arrayboost.backends.cuda.backend import CudaBackend
from arrayboost.data.binning import binner
from tests.emulator import runtime
from tests.helpers import (
    BOOSTING_ESTIMATORS,
    assert_same_model,
    fit_clone,
    make_dataset,
    make_frame,
)

REGRESSOR = BOOSTING_ESTIMATORS[0]


@pytest.fixture(autouse=True)
def _use_small_buffers(monkeypatch):
    monkeypatch.setattr(upload, "_PINNED_BUFFER_BYTES", 512)
    monkeypatch.setattr(upload, "_MAX_THREADS", 2)
    monkeypatch.setattr(upload, "_MIN_STAGED_BYTES", 1)
    monkeypatch.setattr(upload, "_idle_rings", {})
    monkeypatch.setattr(binner, "_MAX_STACKED_ELEMENTS", 1)


@pytest.fixture
def backend(cupy):
    return CudaBackend(ArrayDevice.from_array(cupy.empty(1)), lambda: 2)


def copy_blocks(backend, blocks):
    """Read each block with a kernel, and synchronize only after the last."""
    return [copy.get() for copy in [block.copy() for block in backend.upload_blocks(blocks)]]


def test_blocks_of_any_layout_and_dtype_arrive_unchanged(backend, rng):
    X = rng.normal(size=(150, 90))
    blocks = [X[:1, :1], X, X.T, X[::-2, ::3], X[:, :1], X > 0, X.astype(np.float32), X[:0]]
    blocks += [np.broadcast_to(X[0], (70, 90)), (100 * X).astype(np.int16)]
    for actual, expected in zip(copy_blocks(backend, blocks), blocks, strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, pd.DataFrame])
def test_fit_and_predict_in_blocks_match_cpu(monkeypatch, convert):
    monkeypatch.setattr(CudaBackend, "max_block_elements", 500)
    X, y = make_dataset(600, missing=0.1)
    X = convert(X)
    on_gpu, on_cpu = fit_clone(REGRESSOR, X, y, device="cuda"), fit_clone(REGRESSOR, X, y)
    assert_same_model(on_gpu, on_cpu)
    np.testing.assert_array_equal(on_gpu.predict(X), on_cpu.predict(X))
    np.testing.assert_array_equal(on_gpu.shap_values(X[:60]), on_cpu.shap_values(X[:60]))


def test_frame_of_mixed_dtypes_matches_cpu():
    X, y = make_frame(300)
    X["large"] = pd.array([None, *(2**60 + np.argsort(np.argsort(y))[1:])], "Int64")
    on_gpu, on_cpu = fit_clone(REGRESSOR, X, y, device="cuda"), fit_clone(REGRESSOR, X, y)
    assert_same_model(on_gpu, on_cpu)
    np.testing.assert_array_equal(on_gpu.predict(X), on_cpu.predict(X))


def test_prediction_downloads_only_after_the_last_upload(device_log, monkeypatch):
    X, y = make_dataset(600)
    model = fit_clone(REGRESSOR, X, y).set_params(device="cuda")
    model.predict(X)
    monkeypatch.setattr(CudaBackend, "max_block_elements", 700)
    device_log.clear()
    model.predict(X)
    transfers = [event for event in device_log if event.kind in ("upload", "download")]
    assert [event.name for event in transfers[:-5]] == ["pinned"] * (len(transfers) - 5)
    assert sum(event.n_bytes for event in transfers[:-5]) == X.nbytes
    assert len(upload._idle_rings[0]) == 1


def test_array_of_one_block_is_uploaded_once_in_a_fit(device_log):
    X, y = make_dataset(600)
    fit_clone(REGRESSOR, X, y, device="cuda")
    assert sum(event.n_bytes for event in device_log if event.name == "pinned") == X.nbytes


def test_ring_is_reusable_after_an_error(backend, rng):
    def iter_blocks():
        yield X
        raise KeyboardInterrupt

    X = rng.normal(size=(100, 9))
    with pytest.raises(KeyboardInterrupt):
        copy_blocks(backend, iter_blocks())
    np.testing.assert_array_equal(*copy_blocks(backend, [-X]), -X)
    assert len(upload._idle_rings[0]) == 1


@pytest.mark.parametrize(
    ("omitted_wait", "error"),
    [
        ("host", "reused before its copy finished"),
        ("caller's stream", "has not waited for"),
        ("copy stream", "may still use"),
    ],
)
def test_emulator_detects_each_missing_wait(
    backend, device_log, rng, monkeypatch, omitted_wait, error
):
    def wait_event(stream, event):
        if stream.is_non_blocking != (omitted_wait == "copy stream"):
            stream.wait_for(event.clock)

    if omitted_wait == "host":
        monkeypatch.setattr(runtime.StreamEvent, "synchronize", lambda event: None)
    else:
        monkeypatch.setattr(runtime.Stream, "wait_event", wait_event)
    with pytest.raises(AssertionError, match=error):
        copy_blocks(backend, rng.normal(size=(3, 100, 9)))
