"""Fits on the CUDA backend: agreement with the CPU, transfers, devices and streams."""

import itertools

import numpy as np
import pytest
from sklearn.base import clone

from arrayboost.backends.cuda import launch_config
from arrayboost.backends.cuda.backend import CudaBackend
from tests.helpers import (
    BOOSTING_ESTIMATORS,
    ENSEMBLES,
    FORESTS,
    assert_same_model,
    fit_clone,
    make_dataset,
    make_frame,
    make_target,
    predict_scores,
)

parametrize_estimators = pytest.mark.parametrize("model", BOOSTING_ESTIMATORS)


@parametrize_estimators
def test_smoke_fit_and_predict_match_cpu(cupy, model):
    X, signal = make_dataset(5000, 35, missing=0.05)
    y = make_target(model, signal)
    on_gpu, to_cpu = fit_clone(model, cupy.asarray(X), cupy.asarray(y)), fit_clone(model, X, y)
    assert_same_model(on_gpu, to_cpu)
    np.testing.assert_array_equal(
        predict_scores(on_gpu, cupy.asarray(X)), predict_scores(to_cpu, X)
    )


def test_smoke_subsampling_and_row_counts_match_cpu(cupy):
    X, y = make_dataset(3000, 6)
    X, weights = X.astype(np.float32), np.arange(3000) % 4
    options = {"subsample": 0.6, "min_samples_leaf": 4, "random_state": 0}
    on_gpu = fit_clone(BOOSTING_ESTIMATORS[0], cupy.asarray(X), y, weights, **options)
    assert_same_model(on_gpu, fit_clone(BOOSTING_ESTIMATORS[0], X, y, weights, **options))


@pytest.mark.parametrize("model", ENSEMBLES)
def test_smoke_data_frame_matches_cpu(model):
    X, signal = make_frame(300)
    y = make_target(model, signal, 3)
    on_gpu, to_cpu = (
        fit_clone(model, X, y, device=name, n_estimators=2) for name in ("cuda", "cpu")
    )
    assert_same_model(on_gpu, to_cpu)
    np.testing.assert_array_equal(predict_scores(on_gpu, X), predict_scores(to_cpu, X))


def test_memory_error_reports_required_size(monkeypatch):
    def raise_memory_error(*arguments):
        raise MemoryError("Out of memory allocating 1,024 bytes.")

    monkeypatch.setattr(CudaBackend, "create_tree_builder", raise_memory_error)
    with pytest.raises(
        MemoryError, match=r"300 rows and 5 features needs about 0.27 GB.*fewer rows"
    ):
        fit_clone(BOOSTING_ESTIMATORS[0], *make_dataset(), device="cuda")


@pytest.mark.parametrize("scale", [np.float32(1e-41), np.longdouble(1)])
def test_subnormal_and_long_double_inputs_match_cpu(scale):
    X, y = (part.astype(type(scale)) * scale for part in make_dataset())
    assert_same_model(
        fit_clone(BOOSTING_ESTIMATORS[0], X, y, device="cuda"),
        fit_clone(BOOSTING_ESTIMATORS[0], X, y),
    )


@parametrize_estimators
def test_device_parameter_overrides_the_input_device(cupy, model):
    X, signal = make_dataset()
    y = make_target(model, signal, 3)
    on_gpu = fit_clone(model, X, y, device="cuda")
    to_cpu = fit_clone(model, cupy.asarray(X), cupy.asarray(y), device="cpu")
    assert_same_model(on_gpu, to_cpu)
    np.testing.assert_array_equal(on_gpu.predict(X), to_cpu.predict(cupy.asarray(X)).get())


@parametrize_estimators
def test_strided_device_input_matches_cpu(cupy, model):
    X, signal = make_dataset()
    y = make_target(model, signal)
    strided = cupy.asarray(X.T.copy()).T, cupy.asarray(y.repeat(2))[::2], cupy.ones(600)[::2] * 2
    assert_same_model(fit_clone(model, *strided), fit_clone(model, X, y, np.full(300, 2)))


def make_strided(cupy, array):
    """Return the same values as a non-contiguous device array."""
    return cupy.asarray(np.repeat(array, 2, axis=-1))[..., ::2]


@pytest.mark.parametrize("model", ENSEMBLES[3:])
def test_strided_input_matches_cpu_for_remaining_estimators(cupy, model):
    X, signal = make_dataset()
    data = X, make_target(model, signal), np.arange(300) % 3 + 1
    assert_same_model(
        fit_clone(model, *(make_strided(cupy, a) for a in data)), fit_clone(model, *data)
    )


@pytest.mark.parametrize("loss", ["squared_error", "huber"])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_strided_targets_offsets_and_validation_data_match_cpu(cupy, loss, n_outputs):
    X, signal = make_dataset()
    data = {"X": X, "y": (signal[:, None] + X[:, :n_outputs]).squeeze(), "offset": X[:, 2]}
    data |= {"sample_weight": 1 + signal**2}
    data |= {f"{name}_val": array[:90] for name, array in data.items()}
    on_gpu, to_cpu = (clone(BOOSTING_ESTIMATORS[0]).set_params(loss=loss) for _ in range(2))
    on_gpu.fit(**{name: make_strided(cupy, array) for name, array in data.items()})
    assert_same_model(on_gpu, to_cpu.fit(**data))


@parametrize_estimators
def test_transfers_are_independent_of_row_count(cupy, device_log, model):
    def count_transferred_bytes(n_rows):
        X, signal = make_dataset(n_rows, 2)
        data = [cupy.asarray(a) for a in (X, make_target(model, signal), 1 + signal**2)]
        device_log.clear()
        fit_clone(model, *data, n_estimators=2, max_depth=1, max_bins=8).predict(data[0])
        return sum(event.n_bytes for event in device_log)

    assert 0 < count_transferred_bytes(1500) == count_transferred_bytes(6000)


@parametrize_estimators
def test_tree_growth_does_not_synchronize(cupy, device_log, model):
    X, signal = make_dataset()
    sampling = {"subsample": 0.8, "max_features": 3} if hasattr(model, "subsample") else {}
    fit_clone(
        model, cupy.asarray(X), make_target(model, signal), n_estimators=1, max_depth=8, **sampling
    )
    from_root = itertools.dropwhile(lambda event: event.name != "initialize_root", device_log)
    tree_events = list(
        itertools.takewhile(lambda event: event.name != "compute_leaf_sums", from_root)
    )
    assert {event.kind for event in tree_events} == {"launch"}
    assert sum(event.name == "apply_splits" for event in tree_events) == 8


@parametrize_estimators
def test_kernels_run_on_input_device_and_current_stream(cupy, device_log, model):
    X, signal = make_dataset()
    y, weights = make_target(model, signal, 3), np.arange(300) % 3
    with cupy.cuda.Device(1):
        X, y, weights = map(cupy.asarray, (X, y, weights))
        stream = cupy.cuda.Stream()
    device_log.clear()
    # CuPy keeps a current stream for each device.
    with cupy.cuda.Device(1), stream, cupy.cuda.Device(0):
        model = fit_clone(model, X, y, weights)
        outputs = [model.predict(X), *model.staged_predict(X), model.feature_importances_]
        model.score(X, y, weights)
    launch_kinds = "launch", "graph", "replayed"
    assert {(e.device, e.stream) for e in device_log if e.kind in launch_kinds} == {(1, stream)}
    assert {output.device.id for output in outputs} == {1}
    assert cupy.cuda.Device().id == 0


def test_fit_on_non_blocking_stream_matches_cpu(cupy):
    X, y = make_dataset(3000)
    with cupy.cuda.Stream(non_blocking=True):
        on_gpu = fit_clone(BOOSTING_ESTIMATORS[0], cupy.asarray(X), cupy.asarray(y))
    assert_same_model(on_gpu, fit_clone(BOOSTING_ESTIMATORS[0], X, y))


@pytest.mark.parametrize("model", FORESTS)
@pytest.mark.parametrize("chunk_rows", [25, 70])
def test_chunked_histograms_match_cpu(monkeypatch, model, chunk_rows):
    monkeypatch.setattr(launch_config, "MIN_ROWS_PER_CHUNK", chunk_rows)
    X, signal = make_dataset(missing=0.1)
    # A node that samples only constant features falls back to ones with no chunk histograms.
    X[:, 1:3] = 0
    y, options = make_target(model, signal, 3), {"max_features": 2, "min_samples_leaf": 20}
    on_gpu, to_cpu = (fit_clone(model, X, y, device=name, **options) for name in ("cuda", "cpu"))
    assert_same_model(on_gpu, to_cpu)
