"""Boosting that stays on the device gives the CPU's model and curves, whatever the batch size."""

import itertools
from collections import defaultdict

import numpy as np
import pytest
from sklearn.base import clone

from arrayboost import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    DecisionTreeClassifier,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from arrayboost.backends.cuda import launch_config, launcher
from arrayboost.backends.cuda.loop.batches import CudaBooster
from tests.emulator.arrays import get_base_array
from tests.emulator.kernels import RawKernel
from tests.helpers import assert_same_model, make_dataset, make_labels

X, SIGNAL = make_dataset(240, 3)
PARAMS = {"n_estimators": 5, "max_depth": 2, "max_bins": 16, "random_state": 0}
CLASSIFIER = GradientBoostingClassifier(learning_rate=0.5, **PARAMS)
REGRESSOR = GradientBoostingRegressor(learning_rate=0.5, **PARAMS)
WEIGHTS = {
    "uniform": None,
    "integer": np.arange(len(X)) % 50 + 1,
    "real": np.linspace(0.3, 4, len(X)),
}


def configure(model, **parameters):
    return clone(model).set_params(**parameters)


CASES = {
    "log loss": (CLASSIFIER, make_labels(SIGNAL)),
    "exponential": (configure(CLASSIFIER, loss="exponential"), make_labels(SIGNAL)),
    "softmax": (configure(CLASSIFIER, subsample=0.7), make_labels(SIGNAL, 3)),
    "sketch": (configure(CLASSIFIER, multi_strategy="multi_output_tree"), make_labels(SIGNAL, 5)),
    "squared error": (configure(REGRESSOR, subsample=0.6, min_samples_leaf=9), 1e6 * SIGNAL),
    "tweedie": (configure(REGRESSOR, loss="tweedie", max_features=2), np.exp(SIGNAL)),
    "samme": (AdaBoostClassifier(**PARAMS), make_labels(SIGNAL)),
    "samme, entropy": (
        AdaBoostClassifier(
            DecisionTreeClassifier(criterion="entropy", max_depth=2), n_estimators=4
        ),
        make_labels(SIGNAL, 3),
    ),
    "r2": (AdaBoostRegressor(**PARAMS), SIGNAL),
    "r2, square": (AdaBoostRegressor(loss="square", learning_rate=0.3, **PARAMS), SIGNAL),
    "r2, exponential": (AdaBoostRegressor(loss="exponential", **PARAMS), SIGNAL),
}


@pytest.fixture(autouse=True)
def batch_sizes(cupy, monkeypatch):
    """The size of each batch submitted. They are small, so that every fit has several."""
    sizes, submit = [], CudaBooster.submit
    monkeypatch.setattr(launch_config, "MAX_BATCH_ITERATIONS", 3)
    monkeypatch.setattr(
        CudaBooster, "submit", lambda self, seeds: sizes.append(len(seeds)) or submit(self, seeds)
    )
    return sizes


def assert_same_fit(actual, expected):
    assert_same_model(actual, expected)
    assert actual.stop_reason_ == expected.stop_reason_
    np.testing.assert_equal(actual.curves_, expected.curves_)


def fit_on_both_devices(model, y, X=X, **fit_parameters):
    on_gpu, on_cpu = (
        configure(model, device=name).fit(X, y, **fit_parameters) for name in ("cuda", "cpu")
    )
    assert_same_fit(on_gpu, on_cpu)
    return on_gpu


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("case", CASES)
def test_fit_matches_cpu(batch_sizes, case, weights):
    fit_on_both_devices(*CASES[case], sample_weight=WEIGHTS[weights])
    assert len(batch_sizes) == 2


@pytest.mark.parametrize("case", CASES)
def test_fit_has_no_hazards(cupy, device_log, monkeypatch, case):
    monkeypatch.setattr(cupy.RawModule, "check_hazards", True)
    launcher.clear_kernel_cache()
    model, y = CASES[case]
    try:
        fit_on_both_devices(configure(model, n_estimators=2), y, sample_weight=WEIGHTS["real"])
    finally:
        launcher.clear_kernel_cache()


@pytest.mark.parametrize("case", ["log loss", "softmax", "sketch"])
def test_early_stopping_routes_unseen_missing_values_like_cpu(batch_sizes, case):
    model, y = CASES[case]
    X_val = np.where(np.arange(90)[:, None] % 3 == np.arange(3), np.nan, X[:90])
    model = configure(model, n_estimators=50, learning_rate=1.0, n_iter_no_change=2)
    fitted = fit_on_both_devices(model, y, X_val=X_val, y_val=y[:90])
    assert "early stopping" in fitted.stop_reason_
    assert 0 < sum(batch_sizes) < 50


@pytest.mark.parametrize("case", ["log loss", "squared error", "samme", "r2"])
def test_fit_stopped_inside_a_batch_resumes_to_the_same_model(case):
    model, y = CASES[case]
    model = configure(model, device="cuda", warm_start=True)
    model.fit(X, y, callbacks=[lambda fit: fit.round == 2 and fit.stop()])
    assert model.n_estimators_ == 2
    assert_same_model(model.fit(X, y), configure(model, device="cpu").fit(X, y))


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (AdaBoostClassifier(**PARAMS), X[:, 0] > np.median(X[:, 0])),
        (AdaBoostRegressor(**PARAMS), np.full(len(X), 2.5)),
        (AdaBoostRegressor(**PARAMS), np.arange(len(X)) % 2 * 1.0),
    ],
)
def test_adaboost_stops_inside_a_batch_like_cpu(model, y):
    assert fit_on_both_devices(model, y).n_estimators_ < PARAMS["n_estimators"]


@pytest.mark.parametrize("max_depth", [8, 15])
def test_wider_node_indices_match_cpu(batch_sizes, monkeypatch, max_depth):
    monkeypatch.setattr(launch_config, "SEARCH_PARTS", 1)
    n_rows = 300 if max_depth == 8 else 17_000
    X_long, y = make_dataset(n_rows, 1)
    model = configure(REGRESSOR, n_estimators=1, max_depth=max_depth, max_bins=4)
    fit_on_both_devices(model, y, X_long)
    assert batch_sizes == [1]


def test_cross_validation_chooses_the_same_parameters(batch_sizes):
    model = GradientBoostingRegressor(learning_rate=0.5, max_depth=1, max_bins=4, random_state=0)
    on_gpu, on_cpu = (
        configure(model, device=name, cv=2).fit(X[:80], SIGNAL[:80]) for name in ("cuda", "cpu")
    )
    assert_same_fit(on_gpu, on_cpu)
    assert on_gpu.cv_score_ == on_cpu.cv_score_
    assert len(batch_sizes) > 4


def test_folds_are_submitted_on_their_own_streams_before_any_is_awaited(device_log):
    fitted = fit_on_both_devices(configure(REGRESSOR, cv=3), SIGNAL)
    assert fitted.cv_score_ == configure(REGRESSOR, cv=3).fit(X, SIGNAL).cv_score_
    events = [event for event in device_log if event.kind in ("graph", "download")]
    from_first_graph = itertools.dropwhile(lambda event: event.kind != "graph", events)
    graphs = itertools.takewhile(lambda event: event.kind == "graph", from_first_graph)
    assert len({event.stream for event in graphs}) == 3


@pytest.mark.parametrize(
    ("model", "y"),
    [
        CASES["softmax"],
        CASES["sketch"],
        (configure(REGRESSOR, loss="huber", max_leaf_nodes=3, max_features=2), SIGNAL),
        (configure(REGRESSOR, loss="absolute_error", interaction_cst=[[0, 1], [2]]), SIGNAL),
    ],
)
def test_concurrent_folds_share_no_buffer_that_they_write(cupy, device_log, monkeypatch, model, y):
    """The emulator runs streams in turn, so such a race would not change the result."""
    launch, streams, written_buffers = RawKernel.__call__, defaultdict(set), set()
    retained_buffers = {}  # Prevents the reuse of an id.

    def record_accesses(kernel, grid, block, arguments, **options):
        stream = cupy.cuda.get_current_stream()
        if not stream.is_non_blocking or stream.is_capturing():
            launch(kernel, grid, block, arguments, **options)
            return
        buffers = [get_base_array(a.host) for a in arguments if isinstance(a, cupy.ndarray)]
        initial_contents = [buffer.tobytes() for buffer in buffers]
        launch(kernel, grid, block, arguments, **options)
        for buffer, contents in zip(buffers, initial_contents, strict=True):
            retained_buffers[id(buffer)] = buffer
            streams[id(buffer)].add(stream)
            if buffer.tobytes() != contents:
                written_buffers.add(id(buffer))

    monkeypatch.setattr(RawKernel, "__call__", record_accesses)
    configure(model, device="cuda", cv=2, n_estimators=2).fit(X, y)
    shared_buffers = {key for key in streams if len(streams[key]) > 1}
    assert shared_buffers
    assert written_buffers
    assert not shared_buffers & written_buffers


NUMPY_TREE_PARAMS = {
    "max_depth": np.int8(3),
    "max_leaf_nodes": np.int32(5),
    "max_features": np.int32(2),
    "min_samples_leaf": np.uint8(2),
}


@pytest.mark.parametrize(
    "model",
    [
        configure(
            REGRESSOR, learning_rate=np.float32(0.3), subsample=np.float32(0.7), **NUMPY_TREE_PARAMS
        ),
        configure(REGRESSOR, loss="tweedie", power=2, learning_rate=1, random_thresholds=1),
        configure(REGRESSOR, loss="huber", alpha=np.float32(0.7)),
        AdaBoostRegressor(learning_rate=1, **PARAMS | {"max_depth": np.int32(2)}),
    ],
)
def test_numpy_and_integer_parameters_reach_kernels_as_64_bit_values(batch_sizes, model):
    fit_on_both_devices(model, np.exp(SIGNAL))
    assert batch_sizes
