"""The emulator detects the faults that the other tests rely on it to detect."""

import contextlib
import re
from functools import partial

import numpy as np
import pytest

from arrayboost.backends.cuda import graph_capture, launcher
from arrayboost.backends.cuda.launcher import Launcher
from tests.helpers import BOOSTING_ESTIMATORS, assert_same_model, fit_clone, make_dataset


@pytest.fixture
def inject_fault(monkeypatch, device_log):
    def substitute(pattern, replacement):
        source, count = re.subn(pattern, replacement, launcher.read_cuda_source())
        assert count
        monkeypatch.setattr(launcher, "read_cuda_source", lambda: source)

    launcher.clear_kernel_cache()
    yield substitute
    launcher.clear_kernel_cache()


@pytest.mark.parametrize(
    ("pattern", "replacement", "error"),
    [
        (r"__syncthreads\(\);(\s+_flush_shared_histogram)", r"\1", AssertionError),
        (r"\(row >= n_rows\)", "(row > n_rows)", RuntimeError),
    ],
    ids=["missing barrier", "index out of bounds"],
)
def test_faults_injected_into_kernels_are_detected(cupy, inject_fault, pattern, replacement, error):
    X, y = make_dataset(1000)
    inject_fault(pattern, replacement)
    with pytest.raises(error, match=r"not equal|out of bounds"):
        assert_same_model(
            fit_clone(BOOSTING_ESTIMATORS[0], cupy.asarray(X), y),
            fit_clone(BOOSTING_ESTIMATORS[0], X, y),
        )


def test_device_arrays_do_not_mix_with_numpy(cupy):
    with pytest.raises(TypeError, match="Implicit conversion"):
        np.asarray(cupy.ones(3))
    with pytest.raises(TypeError, match="Unsupported type"):
        cupy.ones(3) + np.ones(3)


@pytest.mark.parametrize(
    ("stride", "atomic", "conflicts"), [(1, 0, 0), (2, 0, 1), (32, 0, 31), (0, 0, 0), (0, 1, 31)]
)
def test_sectors_and_bank_conflicts_are_counted(
    cupy, device_log, monkeypatch, stride, atomic, conflicts
):
    code = """
        extern "C" __global__ __launch_bounds__(32,1) void copy(long long stride, long long atomic, int* source, int* target) {
          extern __shared__ int shared[];
          int lane = threadIdx.x;
          if (atomic) atomicAdd(&shared[lane * stride], 0);
          if (!atomic)
            shared[lane * stride] = 0;
          target[lane] = source[lane * stride];
        }"""  # noqa: E501
    monkeypatch.setattr(cupy.RawModule, "traffic", [])
    arguments = stride, atomic, cupy.ones(1024, np.int32), cupy.ones(32, np.int32)
    cupy.RawModule(code).get_function("copy")((1,), (32,), arguments, shared_mem=4096)
    sectors = max(1, min(4 * stride, 32))
    assert cupy.RawModule.traffic == [("copy", 32 * sectors, 128, 1, conflicts)]


@pytest.mark.parametrize(
    ("action", "error"),
    [
        (lambda cupy, array: array.get(), RuntimeError),
        (lambda cupy, array: cupy.cuda.Device().synchronize(), RuntimeError),
        (lambda cupy, array: cupy.cuda.Stream.null.use() and array + 1, RuntimeError),
        (lambda cupy, array: cupy.cuda.get_current_stream().begin_capture(), RuntimeError),
        (lambda cupy, array: cupy.empty(1), AssertionError),
        (lambda cupy, array: array.set(np.ones(1)), AssertionError),
    ],
    ids=["download", "synchronization", "legacy stream", "nested capture", "allocation", "upload"],
)
def test_unsafe_operations_raise_during_capture(cupy, device_log, action, error):
    array = cupy.ones(1)
    with cupy.cuda.Stream() as stream:
        stream.begin_capture()
        with pytest.raises(error, match="captur"):
            action(cupy, array)
        with contextlib.suppress(RuntimeError):
            stream.end_capture()


def test_graph_that_uses_freed_memory_raises(cupy, device_log):
    launch, x = Launcher(0), cupy.ones(3)
    launch("compute_exp", 1, 3, x, x)
    graph = graph_capture._capture_graph(partial(launch, "compute_exp", 1, 3, x, x))
    graph.launch()
    np.testing.assert_allclose(x.get(), np.exp(np.e))
    del x
    with pytest.raises(RuntimeError, match="freed"):
        graph.launch()


def test_upload_from_freed_memory_raises(cupy, device_log):
    x = cupy.empty(3)
    x.set(np.ones(3))
    with pytest.raises(AssertionError, match="freed"):
        x.get()
