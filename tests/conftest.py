"""Command-line options, and fixtures that select backends and code paths."""

import os
import runpy
import sys
import warnings

# SciPy reads this on import, and scikit-learn skips its Array API checks without it.
os.environ["SCIPY_ARRAY_API"] = "1"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
# Idle OpenMP and BLAS threads would spin on the cores that other xdist workers need.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

# The product imports these on first use, but fixtures patch their subclasses of `TreeBuilder`.
import arrayboost.backends.cpu.backend
import arrayboost.backends.cuda.backend  # noqa: F401
from arrayboost.backends import selection
from arrayboost.backends.interface import TreeBuilder
from tests import emulator

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

FIRST_MODULES = {"test_bounds_checks.py", "test_data_parallel.py"}
"""One compiles only its own kernel variants, so it duplicates none of another xdist worker's. The
other caches the distributed kernels, which each process of a Dask cluster would otherwise compile.
"""


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="add the tests marked `exhaustive`")
    parser.addoption("--gpu", action="store_true", help="use CuPy and a GPU, not the emulator")
    parser.addoption("--no-gpu-pool", action="store_true", help="allocate each array separately")


def pytest_configure(config):
    if not config.getoption("gpu"):
        emulator.install()
    elif config.getoption("no_gpu_pool"):
        import cupy

        cupy.cuda.set_allocator(None)


def pytest_collection_modifyitems(config, items):
    if not config.getoption("exhaustive"):
        deselected = [item for item in items if item.get_closest_marker("exhaustive")]
        items[:] = [item for item in items if not item.get_closest_marker("exhaustive")]
        config.hook.pytest_deselected(items=deselected)
    items.sort(key=lambda item: item.path.name not in FIRST_MODULES)


@pytest.fixture(autouse=True)
def _clear_pending_uploads():
    emulator.runtime.clear_pending_uploads()


@pytest.fixture
def cupy():
    import cupy

    return cupy


@pytest.fixture
def device_log(request):
    """The emulator's log of transfers and kernel launches, initially empty."""
    if request.config.getoption("gpu"):
        pytest.skip("only the emulator keeps a log")
    emulator.log.clear()
    return emulator.log


@pytest.fixture
def to_reference():
    """Convert an array to one that selects the reference backend and that NumPy cannot read."""
    strict = pytest.importorskip("array_api_strict")
    return lambda array: strict.asarray(array, device=strict.Device("device1"))


@pytest.fixture
def to_cuda(cupy):
    return cupy.asarray


@pytest.fixture
def to_cpu():
    return np.asarray


@pytest.fixture(params=["cpu", "reference", "cuda"])
def to_backend(request):
    """Convert an array to the type that selects a backend. Parametrized over all backends."""
    return request.getfixturevalue(f"to_{request.param}")


@pytest.fixture(params=["reference", "cuda"])
def to_device_backend(request):
    """Like `to_backend`, without the CPU backend."""
    return request.getfixturevalue(f"to_{request.param}")


@pytest.fixture
def disable_thread_limits(monkeypatch):
    """Use `n_jobs` threads regardless of the dataset's size and the machine's core count."""
    monkeypatch.setattr(selection, "_count_usable_cores", lambda: 8)
    monkeypatch.setattr(selection, "_get_openmp_limits", list)
    monkeypatch.setattr(selection, "_MIN_ELEMENTS_PER_THREAD", 1)


@pytest.fixture(params=["histograms", "rows"])
def vary_split_search(request, monkeypatch):
    """Find splits from stored histograms wherever possible, or always from a node's rows."""
    for builder_class in TreeBuilder.__subclasses__():
        monkeypatch.setattr(
            builder_class, "min_rows_for_histograms", 0 if request.param == "histograms" else 1e12
        )


@pytest.fixture
def force_histograms(monkeypatch):
    """Find splits from stored histograms even in the smallest nodes."""
    for builder_class in TreeBuilder.__subclasses__():
        monkeypatch.setattr(builder_class, "min_rows_for_histograms", 0)


@pytest.fixture
def run_module(monkeypatch, capsys):
    """Run `python -m name *arguments` in this process, to save its imports. Return its output."""

    def run_as_main(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        with warnings.catch_warnings(action="ignore"):
            runpy.run_module(name, run_name="__main__")
        return capsys.readouterr().out

    return run_as_main


@pytest.fixture
def rng():
    return np.random.default_rng(0)
