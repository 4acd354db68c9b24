"""Backend selection: from the `device` and `n_jobs` parameters to a `Backend`.

The CPU and CUDA backends are imported when they are first selected. Importing Numba and loading a
kernel takes far longer than predicting a few rows with NumPy, even if the kernel is cached.
"""

import os
import re
import sys
from collections.abc import Callable
from functools import cache, partial
from itertools import count
from typing import Protocol

import joblib
from threadpoolctl import LibController, ThreadpoolController

from arrayboost.arrays import HOST, ArrayDevice
from arrayboost.backends.interface import Backend
from arrayboost.backends.reference.backend import ReferenceBackend

HOST_DEVICES = "auto", "cpu"
"""The values of `device` with which host input is processed on the CPU."""
_DEVICE_PATTERN = re.compile(r"auto|cpu|cuda(:\d+)?")
_MIN_ELEMENTS_PER_THREAD = 1 << 15
_MAX_REFERENCE_PREDICTIONS, _MAX_REFERENCE_COST = 8, 1 << 13
"""The number of predictions before the CPU backend is loaded, and the highest cost of each."""
_prediction_counter = count()


class Workload(Protocol):
    """The location and size of the matrix that a backend is selected for."""

    @property
    def input_device(self) -> ArrayDevice: ...

    @property
    def n_rows(self) -> int: ...

    @property
    def n_features(self) -> int: ...


def select_backend(
    device: str, n_jobs: int | None, matrix: Workload, cost_per_row: float | None = None
) -> Backend:
    """Return the backend for `matrix`, with no more CPU threads than its size justifies.

    `cost_per_row` is measured in matrix elements, and defaults to the number of features.
    """
    input_device = matrix.input_device
    if not _DEVICE_PATTERN.fullmatch(device):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or like 'cuda:1'; got {device!r}.")
    if _selects_cpu(device, input_device):
        from arrayboost.backends.cpu.backend import CpuBackend

        cost = matrix.n_rows * (matrix.n_features if cost_per_row is None else cost_per_row)
        n_threads = int(cost // _MIN_ELEMENTS_PER_THREAD)
        return CpuBackend(min(get_max_threads(n_jobs), n_threads) if n_threads > 1 else 1)
    if input_device.is_cuda and ":" not in device:
        cuda_device = input_device
    elif input_device.cuda_index is not None and ":" not in device:
        cuda_device = _get_cuda_device(f"cuda:{input_device.cuda_index}")
    elif device == "auto":
        return ReferenceBackend(input_device)
    else:
        cuda_device = _get_cuda_device(device)
    from arrayboost.backends.cuda.backend import CudaBackend

    return CudaBackend(cuda_device, partial(get_max_threads, n_jobs))


def select_startup_backend[Matrix: Workload](
    device: str, matrix: Matrix, estimate_cost_per_row: Callable[[Matrix], float]
) -> Backend | None:
    """Return the reference backend for a process's first small predictions, and otherwise None.

    They are limited by count and not by time, so that a server can load the kernels at start-up
    with a known number of calls.
    """
    is_deferred = (
        "arrayboost.backends.cpu" not in sys.modules
        and _selects_cpu(device, matrix.input_device)
        and matrix.n_rows * estimate_cost_per_row(matrix) <= _MAX_REFERENCE_COST
        and next(_prediction_counter) < _MAX_REFERENCE_PREDICTIONS
    )
    return ReferenceBackend(HOST) if is_deferred else None


def _selects_cpu(device: str, input_device: ArrayDevice) -> bool:
    return device == "cpu" or (device == "auto" and input_device.shares_host_memory)


def get_max_threads(n_jobs: int | None) -> int:
    n_cores = _count_usable_cores()
    if n_jobs is None:
        return min([n_cores, *_get_openmp_limits()])
    return min(n_jobs, n_cores) if n_jobs > 0 else max(1, n_cores + 1 + n_jobs)


@cache
def _count_usable_cores() -> int:
    import numba

    # joblib reads a container's quota, and sets Numba's limit in the workers that it starts.
    return int(min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS))


def _get_openmp_limits() -> list[int]:
    """Return the current thread limits from threadpoolctl and from `OMP_NUM_THREADS`."""
    limits = [runtime.num_threads for runtime in _find_openmp_runtimes()]
    # A runtime reads the variable only when it is loaded. It lists a count for each nesting level.
    outermost_count = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if outermost_count.isdecimal():
        limits.append(int(outermost_count))
    return [limit for limit in limits if limit]


@cache
def _find_openmp_runtimes() -> list[LibController]:
    """Scan the loaded libraries once. Importing scikit-learn has loaded its OpenMP runtime."""
    return ThreadpoolController().select(user_api="openmp").lib_controllers


def _get_cuda_device(device: str) -> ArrayDevice:
    try:
        import cupy

        n_devices = cupy.cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError) as error:
        raise RuntimeError(
            f"device={device!r} needs an NVIDIA GPU, its driver and CuPy. Install arrayboost's "
            f"'cuda13' or 'cuda12' extra (cupy-cuda13x or cupy-cuda12x), or use device='cpu'. "
            f"CuPy failed with: {error}"
        ) from error
    _, _, index = device.partition(":")
    if index and int(index) >= n_devices:
        raise ValueError(f"device={device!r} does not exist; CuPy sees {n_devices} GPU(s).")
    with cupy.cuda.Device(int(index) if index else None):
        return ArrayDevice.from_array(cupy.empty(1))
