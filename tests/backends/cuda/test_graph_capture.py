"""Launches are replayed as CUDA graphs where possible, and the model is the same as on the CPU."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone

from arrayboost import GradientBoostingRegressor, RandomForestRegressor
from arrayboost.arrays import ArrayDevice
from arrayboost.backends.cuda import graph_capture, launch_config
from arrayboost.backends.cuda.device_tree import DeviceTree
from arrayboost.backends.cuda.launcher import Launcher
from arrayboost.tree import grower
from tests.emulator import host_calls
from tests.helpers import (
    BOOSTING_ESTIMATORS,
    assert_same_model,
    fit_clone,
    make_dataset,
    make_target,
)

BOOSTER = GradientBoostingRegressor(n_estimators=6, learning_rate=0.3, max_depth=3, random_state=0)


@pytest.fixture
def capture_results(monkeypatch):
    """Whether each capture succeeded. A failure is silent and only slows the fit."""
    results, capture = [], graph_capture._capture_graph

    def capture_and_record(launch_kernels):
        graph = capture(launch_kernels)
        results.append(graph is not None)
        return graph

    monkeypatch.setattr(graph_capture, "_capture_graph", capture_and_record)
    return results


def assert_cuda_matches_cpu(model=BOOSTER, **parameters):
    X, signal = make_dataset(missing=0.05)
    X[:, 1] = np.arange(len(X)) % 5
    y = make_target(model, signal, 3)
    on_gpu, to_cpu = (fit_clone(model, X, y, device=name, **parameters) for name in ("cuda", "cpu"))
    assert_same_model(on_gpu, to_cpu)


@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        *((model, {}) for model in BOOSTING_ESTIMATORS),
        (BOOSTER, {"max_features": 2, "random_thresholds": 0.5, "categorical_features": [1]}),
        (BOOSTING_ESTIMATORS[1], {"multi_strategy": "multi_output_tree"}),
        (
            RandomForestRegressor(4, max_depth=3, max_features=2, random_state=0),
            {"bootstrap": False},
        ),
    ],
)
def test_fit_captures_exactly_one_graph(capture_results, vary_split_search, model, parameters):
    assert_cuda_matches_cpu(model, **parameters)
    assert capture_results == [True]


def test_graph_reads_each_trees_category_penalty(
    capture_results, vary_split_search, monkeypatch, rng
):
    # With more categories than bins, categorical splits are penalized by the residual variance.
    categories, x = rng.integers(0, 30, 900), rng.normal(size=900)
    X, y = np.column_stack([categories, x]), rng.normal(size=30)[categories] * x
    model = clone(BOOSTER).set_params(max_bins=16, max_depth=4, categorical_features=[0])
    on_gpu, to_cpu = (fit_clone(model, X, y, device=name) for name in ("cuda", "cpu"))
    assert_same_model(on_gpu, to_cpu)
    assert capture_results == [True]
    monkeypatch.setattr(grower, "CATEGORY_PENALTY", 0.0)
    assert not np.array_equal(fit_clone(model, X, y).predict(X), to_cpu.predict(X))


def test_graph_is_recaptured_after_a_buffer_grows(cupy, device_log, capture_results):
    device = ArrayDevice.from_array(cupy.empty(1))
    launch, buffers = Launcher(device.handle.id), graph_capture.DeviceBufferCache(device)
    capture, source = graph_capture.GraphCapture(buffers), cupy.zeros(1)

    def launch_kernels():
        launch("compute_exp", 1, 1, source, buffers.get_buffer("result", 1, np.float64))

    for size in (1, 1, 1, 2, 2):
        result = buffers.get_buffer("result", size, np.float64)
        result[:] = 0.0
        capture.run(launch_kernels)
        assert float(result[0]) == 1.0
    assert capture_results == [True, True]


def test_fit_without_captures_launches_kernels_individually(capture_results, monkeypatch):
    monkeypatch.setattr(launch_config, "MAX_GRAPH_CAPTURES", 0)
    assert_cuda_matches_cpu(subsample=0.6)
    assert not capture_results


@pytest.mark.parametrize(
    "parameters", [{"max_leaf_nodes": 4}, {"interaction_cst": "pairwise"}, {"max_depth": None}]
)
def test_no_graph_is_captured_if_the_host_reads_levels(capture_results, monkeypatch, parameters):
    monkeypatch.setattr(launch_config, "MAX_ASYNC_DEPTH", 2)
    monkeypatch.setattr(launch_config, "MAX_BEST_FIRST_LEAVES", 3)
    assert_cuda_matches_cpu(n_estimators=3, min_samples_leaf=30, **parameters)
    assert not capture_results


def test_capture_restores_the_current_stream(cupy, capture_results):
    original_stream, user_stream = cupy.cuda.get_current_stream(), cupy.cuda.Stream().use()
    try:
        assert_cuda_matches_cpu()
        assert cupy.cuda.get_current_stream() is user_stream
    finally:
        original_stream.use()
    assert capture_results == [True]


def test_concurrent_fits_capture_graphs_and_match_cpu(capture_results):
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(assert_cuda_matches_cpu, BOOSTING_ESTIMATORS))
    assert any(capture_results)


def test_invalidated_capture_is_retried(cupy, device_log, capture_results, monkeypatch):
    partition_rows = DeviceTree.partition_rows

    def partition_rows_while_another_thread_synchronizes(tree, *arguments):
        if cupy.cuda.get_current_stream().is_capturing() and not capture_results:
            with ThreadPoolExecutor(1) as thread:
                thread.submit(cupy.cuda.Device().synchronize)
        partition_rows(tree, *arguments)

    monkeypatch.setattr(
        DeviceTree, "partition_rows", partition_rows_while_another_thread_synchronizes
    )
    assert_cuda_matches_cpu()
    assert capture_results == [False, True]


def test_fit_frees_device_tree_without_garbage_collection(monkeypatch):
    trees, initialize_root = weakref.WeakSet(), DeviceTree.initialize_root
    monkeypatch.setattr(
        DeviceTree, "initialize_root", lambda tree, *a: trees.add(tree) or initialize_root(tree, *a)
    )
    gc.disable()
    try:
        fit_clone(BOOSTER, *make_dataset(), device="cuda")
        assert not trees
    finally:
        gc.enable()


def test_binning_call_count_is_independent_of_feature_count(cupy, device_log):
    narrow, wide = (
        host_calls.count_binning_calls(cupy.asarray(make_dataset(1100, n)[0])) for n in (1, 20)
    )
    assert narrow._replace(bytes_downloaded=0, bytes_uploaded=0) == wide._replace(
        bytes_downloaded=0, bytes_uploaded=0
    )
    assert (wide.launches, wide.synchronizations, wide.uploads) == (6, 2, 2)
    assert wide.array_operations <= 4
