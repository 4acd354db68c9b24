"""Behavior under threads, forks and interrupts; memory use, thread limits and the kernel cache."""

import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

from arrayboost import GradientBoostingRegressor, RandomForestRegressor
from arrayboost.backends import selection
from arrayboost.backends.cpu import backend as cpu_backend
from arrayboost.backends.cpu.threading.pool import ThreadPool
from arrayboost.backends.selection import get_max_threads
from tests.helpers import fit_clone, make_dataset

MODEL = GradientBoostingRegressor(n_estimators=10, n_jobs=3)
X, y = make_dataset(8000, 10)


def fit_and_predict(_=None):
    return fit_clone(MODEL, X, y).predict(X)


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, text=True, capture_output=True)


def test_concurrent_fits_give_the_same_model(disable_thread_limits):
    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(fit_and_predict, range(8)))
    np.testing.assert_array_equal(results, [fit_and_predict()] * 8)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_child_fits_the_same_model(disable_thread_limits):
    expected = fit_and_predict()
    with multiprocessing.get_context("fork").Pool(1) as child:
        np.testing.assert_array_equal(child.apply_async(fit_and_predict).get(60), expected)


@pytest.mark.parametrize(
    ("model", "n_iterations"), [(MODEL, 10**5), (RandomForestRegressor(3, n_jobs=3), 3000)]
)
def test_interrupt_stops_threads_and_keeps_the_previous_model(
    disable_thread_limits, request, model, n_iterations
):
    # Hypothesis registers a garbage collector callback, in which the interrupt would be ignored.
    gc.disable()
    request.addfinalizer(gc.enable)
    # Load every kernel first, so that the interrupt arrives during training.
    fit_clone(model, X, -y, n_estimators=n_iterations // 300)
    model, initial_thread_count = fit_clone(model, X, y), threading.active_count()
    expected = model.predict(X)
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(n_estimators=n_iterations).fit(X, -y)
    timer.join()
    assert threading.active_count() == initial_thread_count
    np.testing.assert_array_equal(model.predict(X), expected)


def test_fitted_model_references_no_training_buffers():
    fit_clone(MODEL, X, y, max_depth=2)  # Load its kernels before memory is traced.
    gc.disable()  # Reference counting alone must free the buffers.
    tracemalloc.start()
    try:
        model = fit_clone(MODEL, X, y, max_depth=2)
        allocated_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert allocated_bytes < X.size
    assert len(pickle.dumps(model)) < X.size


def test_repeated_fits_do_not_leak_memory():
    def fit_models():
        return [fit_clone(MODEL, X, y, n_estimators=1, max_depth=1) for _ in range(100)]

    fit_models()
    tracemalloc.start()
    try:
        models = fit_models() + fit_models()
        allocated_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert allocated_bytes < len(models) * 2 * len(pickle.dumps(models[0]))


@pytest.mark.parametrize("variable", ["LOKY_MAX_CPU_COUNT", "NUMBA_NUM_THREADS"])
def test_environment_variable_limits_the_thread_count(variable):
    """joblib treats the first like a container's CPU quota, and sets the second in its workers."""
    code = "from arrayboost.backends.selection import get_max_threads as n; print(n(None), n(9))"
    assert run_python(code, **{variable: "1"}).stdout.split() == ["1", "1"]


@pytest.mark.parametrize(
    ("n_jobs", "expected"), [(None, 8), (-1, 8), (-3, 6), (-99, 1), (3, 3), (99, 8)]
)
def test_thread_count_is_at_most_the_core_count(disable_thread_limits, n_jobs, expected):
    assert get_max_threads(n_jobs) == expected


@pytest.fixture
def thread_counts(monkeypatch):
    """The thread count of each CPU backend that is created, as if on a machine with 8 cores."""
    counts, initialize = [], cpu_backend.CpuBackend.__init__
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(selection, "_count_usable_cores", lambda: 8)
    monkeypatch.setattr(selection, "_MIN_ELEMENTS_PER_THREAD", 100)
    monkeypatch.setattr(
        cpu_backend.CpuBackend,
        "__init__",
        lambda self, count: counts.append(count) or initialize(self, count),
    )
    with threadpool_limits(8, user_api="openmp"):
        yield counts


@pytest.mark.parametrize(("n_jobs", "expected"), [(None, 3), (5, 5), (-1, 8)])
def test_threadpoolctl_limits_the_default_thread_count(thread_counts, n_jobs, expected):
    with threadpool_limits(3):
        fit_clone(MODEL, X, y, n_estimators=1, learning_rate=0.1, n_jobs=n_jobs).predict(X)
    assert thread_counts == [expected, expected]
    assert get_max_threads(None) == 8


@pytest.mark.parametrize(
    ("value", "expected"), [("1", 1), (" 3,2", 3), ("99", 8), ("0", 8), ("", 8), ("many", 8)]
)
def test_omp_num_threads_limits_the_default_thread_count(
    thread_counts, monkeypatch, value, expected
):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    fit_clone(MODEL, X, y, n_estimators=1, learning_rate=0.1, n_jobs=None)
    assert thread_counts == [expected]
    assert get_max_threads(4) == 4


def test_loaded_libraries_are_scanned_once_and_not_for_one_row(thread_counts):
    model = fit_clone(MODEL, X, y, n_jobs=None)
    selection._find_openmp_runtimes.cache_clear()
    model.predict(X[:1])
    assert selection._find_openmp_runtimes.cache_info().misses == 0
    for _ in range(3):
        model.predict(X)
    assert selection._find_openmp_runtimes.cache_info().misses == 1


def test_grid_search_processes_divide_the_cores():
    def count_threads(model, X, y):
        return get_max_threads(model.n_jobs)

    grid = {"n_jobs": [None, -1]}
    search = GridSearchCV(
        RandomForestRegressor(1, max_depth=1), grid, scoring=count_threads, n_jobs=2, cv=2
    )
    thread_counts = search.fit(X, y).cv_results_["mean_test_score"]
    assert 1 <= min(thread_counts) <= max(thread_counts) <= max(1, os.cpu_count() // 2)


def test_fit_finishes_if_worker_threads_never_run(monkeypatch, disable_thread_limits):
    expected = fit_and_predict()
    monkeypatch.setattr(ThreadPool, "_run_worker", lambda thread_pool, thread_index: None)
    np.testing.assert_array_equal(fit_and_predict(), expected)


def test_cuda_without_cupy_raises_with_the_package_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(RuntimeError, match="cupy-cuda13x"):
        fit_clone(MODEL, X, y, device="cuda")


def test_second_process_compiles_nothing_and_does_not_import_cupy():
    code = (
        "import sys, arrayboost\n"
        "arrayboost.GradientBoostingRegressor().fit([[0.0], [1.0]], [0, 1]).predict([[0.0]])\n"
        "assert 'cupy' not in sys.modules"
    )
    GradientBoostingRegressor().fit([[0.0], [1.0]], [0, 1]).predict([[0.0]])
    result = run_python(code, NUMBA_DEBUG_CACHE="1")
    assert result.returncode == 0, result.stderr
    log = result.stdout
    assert "data loaded" in log
    assert "data saved" not in log


@pytest.mark.exhaustive
def test_fit_succeeds_with_an_unwritable_cache_directory(tmp_path):
    """It compiles every kernel of a fit again. test_disk_cache.py checks this with one kernel."""
    code = (
        "import arrayboost\n"
        "print(arrayboost.DecisionTreeRegressor().fit([[0], [1]], [3, 5]).predict([[1]]))"
    )
    # Not even root can create a directory under a regular file.
    (tmp_path / "file").touch()
    result = run_python(code, NUMBA_DEBUG_CACHE="1", NUMBA_CACHE_DIR=str(tmp_path / "file"))
    assert result.stdout.strip() == "[5.]", result.stderr
