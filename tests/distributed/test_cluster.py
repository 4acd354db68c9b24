"""Fits on Dask worker processes, which communicate over the loopback interface."""

import gc
import itertools
import os
import signal
import time

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

from arrayboost import (
    AdaBoostClassifier,
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
    RandomForestRegressor,
)
from arrayboost.training.gradient_boosting.tuning import cross_validation
from tests.helpers import (
    ENSEMBLES,
    assert_same_model,
    make_dataset,
    make_frame,
    make_labels,
    make_target,
)

distributed = pytest.importorskip("distributed")
import dask  # noqa: E402
import dask.array as da  # noqa: E402
import dask.dataframe as dd  # noqa: E402

from arrayboost.distributed import attempt, placement  # noqa: E402
from arrayboost.distributed.scheduler_state import get_paused_workers  # noqa: E402

# Dask leaves the sockets of a killed worker to the garbage collector.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")

PARAMS = {"n_estimators": 12, "learning_rate": 0.2, "max_depth": 3, "random_state": 0}
SIZES = (130, 0, 1, 200, 169)
DASK_CONFIG = {
    # Or the cluster retires a worker that happens to be restarting 15 seconds after a kill.
    "distributed.deploy.lost-worker-timeout": "1h",
    "distributed.worker.multiprocessing-method": "forkserver",
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
}


@pytest.fixture(scope="module")
def running_client():
    options = {"n_workers": 3, "threads_per_worker": 1, "silence_logs": 60}
    # Each test ends with a full collection, which skips frozen objects.
    gc.collect()
    gc.freeze()
    with dask.config.set(DASK_CONFIG):
        # The imports take seconds, so they run once and not in each worker that starts or restarts.
        distributed.utils.get_mp_context().set_forkserver_preload([__name__])
        with (
            distributed.LocalCluster(
                host="127.0.0.1", dashboard_address="127.0.0.1:0", **options
            ) as cluster,
            distributed.Client(cluster, set_as_default=False) as client,
        ):
            yield client
    gc.unfreeze()


@pytest.fixture
def client(running_client):
    """Every test must leave the workers with no data and no fit running."""
    running_client.wait_for_workers(3, timeout=60)
    with running_client.as_current():
        yield running_client
    gc.collect()
    wait_until(lambda: not any(running_client.run(count_leftovers).values()))
    # `gc.get_objects` omits frozen objects, so the next check scans only those created after this.
    running_client.run(gc.freeze)


def count_leftovers(dask_worker):
    from arrayboost.backends.interface import TreeBuilder

    builders = [item for item in gc.get_objects() if TreeBuilder in type(item).__mro__]
    return len(dask_worker.data) + len(dask_worker.state.tasks) + len(builders)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def distribute_rows(client, X, n_workers=3, sizes=SIZES, mode="movable"):
    """Assign partitions to workers. Only in "movable" mode can another worker recompute them."""
    workers, blocks = sorted(client.nthreads())[:n_workers], []
    for index, rows in enumerate(np.split(X, np.cumsum(sizes)[:-1])):
        worker = [workers[index // 2 % n_workers]]
        if mode == "scattered":
            future = client.scatter(rows, workers=worker, hash=False)
        else:
            options = {"workers": worker, "allow_other_workers": mode == "movable", "pure": False}
            future = client.submit(np.array, rows, **options)
        distributed.wait(future)
        blocks.append(da.from_delayed(dask.delayed(future), rows.shape, rows.dtype))
    return da.concatenate(blocks)


def make_killing_callback(client, iterations, ranks=slice(1, 2), seen_iterations=None):
    """Return a callback that kills the workers at `ranks` after each of `iterations`."""

    def callback(fit):
        ([] if seen_iterations is None else seen_iterations).append(fit.round)
        if fit.round in iterations:
            for _, pid in sorted(client.run(os.getpid).items())[ranks]:
                os.kill(pid, signal.SIGKILL)

    return callback


@pytest.mark.parametrize(
    ("model", "n_workers"),
    [(ENSEMBLES[0], 1), (ENSEMBLES[0], 2), *zip(ENSEMBLES, itertools.cycle([3, 2]))],
    ids=lambda value: str(value) if isinstance(value, int) else type(value).__name__,
)
def test_model_matches_a_local_fit(client, model, n_workers, rng):
    X, signal = make_dataset(500, missing=0.05)
    y, weights_or_qid = make_target(model, signal, 3), rng.integers(0, 4, 500)
    if isinstance(model, GradientBoostingRanker):
        weights_or_qid = np.searchsorted(
            [60, 130, 131, 200, 331, 400], np.arange(500), side="right"
        )
    remote = clone(model).fit(
        distribute_rows(client, X, n_workers), da.from_array(y, 77), weights_or_qid
    )
    assert_same_model(clone(model).fit(X, y, weights_or_qid), remote)
    assert remote.get_params() == model.get_params()


def test_frame_with_automatic_parameters_saves_the_same_file(client, tmp_path):
    frame, signal = make_frame(300)
    frame["label"] = np.array(["low", "high"], object)[make_labels(signal)]
    lazy, model = (
        dd.from_pandas(frame, 2),
        GradientBoostingClassifier(learning_rate=0.5, max_depth=2),
    )
    model.fit(lazy.drop(columns="label"), lazy["label"]).save(tmp_path / "remote")
    model.fit(frame.drop(columns="label"), frame["label"]).save(tmp_path / "local")
    assert (tmp_path / "remote").read_bytes() == (tmp_path / "local").read_bytes()


@pytest.mark.parametrize("is_lazy", [True, False])
def test_warm_start_with_validation_and_offsets_matches_a_local_fit(client, is_lazy):
    (X, y), (X_val, y_val) = make_dataset(500), make_dataset(90, seed=1)
    arguments = {"y_val": y_val, "offset": 0.5, "offset_val": y_val / 9}
    local = GradientBoostingRegressor(warm_start=True, n_iter_no_change=3, **PARAMS)
    remote = clone(local)
    for n_iterations in (4, 9):
        local.set_params(n_estimators=n_iterations).fit(X, y, X_val=X_val, **arguments)
        validation = da.from_array(X_val, (50, 2)) if is_lazy else X_val
        remote.set_params(n_estimators=n_iterations).fit(
            distribute_rows(client, X, 1), y, X_val=validation, **arguments
        )
    assert_same_model(local, remote)


def test_evaluation_sets_and_tuning_by_a_metric_match_a_local_fit(client):
    (X, signal), (X_test, test_signal) = make_dataset(300), make_dataset(90, seed=1)
    y, y_test, weights, seen = signal > 0, test_signal > 0, 0.1 + X_test[:, 1] ** 2, []
    scoring = ["average_precision", "f1", "matthews_corrcoef"]
    local = GradientBoostingClassifier(n_estimators=3, max_depth=2, cv=2, scoring=scoring)
    remote, lazy = clone(local), distribute_rows(client, X, 1)
    local.fit(X, y, eval_set=[(X, y), (X_test, y_test)], sample_weight_eval_set=[None, weights])
    remote.fit(
        lazy,
        y,
        eval_set=[(lazy, y), (X_test, da.from_array(y_test, 50))],
        sample_weight_eval_set=[None, weights],
        callbacks=[lambda fit: seen.append(fit.evals_result)],
    )
    assert_same_model(local, remote)
    assert (seen[-1], remote.cv_score_) == (local.evals_result_, local.cv_score_)


def test_workers_share_one_seed_without_random_state(client):
    X, y = make_dataset(500)
    remote = RandomForestRegressor(2).fit(distribute_rows(client, X), y)

    class FixedRandomState(np.random.RandomState):
        def randint(self, *arguments, **options):
            return remote.fit_result_.seed

    assert_same_model(RandomForestRegressor(2, random_state=FixedRandomState()).fit(X, y), remote)


def test_ranker_fits_after_shuffling_by_query(client):
    frame, signal = make_frame(300)
    frame = frame[["size", "count"]].assign(y=make_labels(signal, 3), qid=np.arange(300) % 20)
    lazy, model = dd.from_pandas(frame, 3), GradientBoostingRanker(**PARAMS)
    with pytest.raises(ValueError, match="split across partitions"):
        model.fit(lazy[["size", "count"]], lazy["y"], lazy["qid"])
    lazy = lazy.shuffle(on="qid")
    model.fit(lazy[["size", "count"]], lazy["y"], lazy["qid"])
    assert_same_model(clone(model).fit(frame[["size", "count"]], frame["y"], frame["qid"]), model)


def test_named_columns_match_a_local_fit(client):
    frame, signal = make_frame(300)
    frame = frame[["size", "count"]].assign(y=signal, w=np.arange(300) % 3, o=signal[::-1])
    lazy, local = dd.from_pandas(frame, 3), GradientBoostingRegressor(**PARAMS)
    remote = clone(local).fit(lazy, "y", "w", offset="o", X_val=lazy)
    assert_same_model(remote, local.fit(frame, "y", "w", offset="o", X_val=frame))
    np.testing.assert_array_equal(remote.predict(lazy).compute(), local.predict(frame))
    assert remote.score(lazy, "y", "w") == local.score(frame, "y", "w")


def test_callbacks_and_progress_bar_run_on_the_client(client, capsys):
    X, y = make_dataset(500)
    copies, model = [], GradientBoostingRegressor(verbose=1, **PARAMS)

    def callback(fit):
        copies.append(fit.model())
        if fit.round == 3:
            fit.stop("enough")

    model.fit(distribute_rows(client, X), y, callbacks=[callback])
    assert "Training" in capsys.readouterr().err
    assert [copy.n_estimators_ for copy in copies] == [1, 2, 3]
    assert "enough" in model.stop_reason_
    assert_same_model(model, clone(model).set_params(n_estimators=3).fit(X, y))


def test_partitions_are_released_after_binning(client):
    def has_only_columns(dask_worker):
        return all(np.ndim(value) < 2 for value in dask_worker.data.values())

    X = da.random.default_rng(0).normal(size=(600, 4), chunks=(100, 4))
    check = lambda fit: wait_until(lambda: all(client.run(has_only_columns).values()))  # noqa: E731
    GradientBoostingRegressor(**PARAMS | {"n_estimators": 1}).fit(X, X.sum(1), callbacks=[check])


@pytest.mark.parametrize("ranks", [slice(0, 1), slice(1, 2), slice(None)], ids=str)
def test_fit_recovers_from_worker_failures(client, ranks):
    X, y = make_dataset(500)
    model, seen_iterations = (
        GradientBoostingRegressor(subsample=0.7, n_iter_no_change=4, **PARAMS),
        [],
    )
    # Once it has no workers, Dask never moves a task that prefers a lost one.
    lazy = da.from_array(X, (SIZES, 5)) if ranks == slice(None) else distribute_rows(client, X)
    model.fit(lazy, y, callbacks=[make_killing_callback(client, [5], ranks, seen_iterations)])
    local = clone(model).fit(X, y)
    assert_same_model(local, model)
    assert model.stop_reason_ == local.stop_reason_
    assert model.fit_result_.segments == local.fit_result_.segments
    assert seen_iterations == list(range(1, 13))


def test_recovery_repeats_no_completed_iteration(client, monkeypatch):
    from arrayboost.distributed import fit_client

    starts, attempt_type = [], fit_client.Attempt

    def record_start(client, job, *arguments):
        starts.append(job.start.model.n_iterations if job.start.model else 0)
        return attempt_type(client, job, *arguments)

    monkeypatch.setattr(fit_client, "Attempt", record_start)
    X, signal = make_dataset(500)
    model, y = AdaBoostClassifier(n_estimators=9), make_labels(signal)
    model.fit(distribute_rows(client, X), y, callbacks=[make_killing_callback(client, [6])])
    assert starts[0] == 0
    assert starts[-1] in (5, 6)
    assert_same_model(clone(model).fit(X, y), model)


@pytest.mark.parametrize("mode", ["scattered", "pinned"])
def test_partition_that_cannot_be_recomputed_raises(client, mode, monkeypatch):
    monkeypatch.setattr(placement, "STALL_TIMEOUT_SECONDS", 1)
    X, y = make_dataset(500)
    model = GradientBoostingRegressor(**PARAMS)
    with pytest.raises(RuntimeError, match="lost with a worker"):
        model.fit(
            distribute_rows(client, X, mode=mode), y, callbacks=[make_killing_callback(client, [2])]
        )
    assert not hasattr(model, "n_features_in_")


def set_paused(dask_worker, is_paused):
    """Move the pause threshold, so that Dask's own memory monitor pauses or resumes the worker."""
    dask_worker.memory_manager.memory_pause_fraction = 1e-9 if is_paused else 0.8


@pytest.fixture
def pause_workers(client):
    def pause(ranks):
        addresses = {sorted(client.nthreads())[rank] for rank in ranks}
        client.run(set_paused, is_paused=True, workers=list(addresses))
        wait_until(lambda: get_paused_workers(client) == addresses)

    yield pause
    client.run(set_paused, is_paused=False)
    wait_until(lambda: not get_paused_workers(client))


@pytest.mark.parametrize("ranks", [[1], [0, 1, 2]], ids=str)
def test_fit_finishes_while_workers_are_paused(client, pause_workers, ranks):
    X, y = make_dataset(500)
    model, copies = GradientBoostingRegressor(**PARAMS), []

    def callback(fit):
        if fit.round == 2:
            pause_workers(ranks)
        copies.append(fit.model())

    model.fit(distribute_rows(client, X), y, callbacks=[callback])
    assert len(get_paused_workers(client)) == len(ranks)
    assert [copy.n_estimators_ for copy in copies] == list(range(1, 13))
    assert_same_model(clone(model).fit(X, y), model)


@pytest.mark.parametrize("when", ["before the fit", "after placement"])
@pytest.mark.parametrize("wrap_y", [np.asarray, da.from_array])
def test_partitions_move_off_a_worker_paused_before_its_task_starts(
    client, pause_workers, monkeypatch, when, wrap_y
):
    X, y = make_dataset(500)
    lazy, submit_tasks = distribute_rows(client, X), attempt.Attempt._submit_tasks
    first_worker = min(client.nthreads())

    def pause_and_submit(self):
        if first_worker in self.task.addresses:
            pause_workers([0])
        submit_tasks(self)

    monkeypatch.setattr(attempt, "START_TIMEOUT_SECONDS", 0.5)
    if when == "before the fit":
        pause_workers([0])
    else:
        monkeypatch.setattr(attempt.Attempt, "_submit_tasks", pause_and_submit)
    model = GradientBoostingRegressor(**PARAMS).fit(lazy, wrap_y(y))
    assert get_paused_workers(client) == {first_worker}
    assert_same_model(clone(model).fit(X, y), model)


def test_cluster_that_stays_paused_raises(client, pause_workers, monkeypatch):
    monkeypatch.setattr(placement, "STALL_TIMEOUT_SECONDS", 0)
    monkeypatch.setattr(placement, "PAUSE_TIMEOUT_SECONDS", 1)
    X, y = make_dataset(500)
    pause_workers([0, 1, 2])
    with pytest.raises(RuntimeError, match="paused these workers for lack of memory"):
        GradientBoostingRegressor(**PARAMS).fit(da.from_array(X, (100, 5)), y)


def test_slow_graph_construction_is_not_a_worker_failure(client, monkeypatch):
    materialize, delays = distributed.scheduler._materialize_graph, [3]

    def materialize_slowly(*arguments, **options):
        time.sleep(delays.pop() if delays else 0)
        return materialize(*arguments, **options)

    # A local cluster's scheduler runs in this process.
    monkeypatch.setattr(distributed.scheduler, "_materialize_graph", materialize_slowly)
    monkeypatch.setattr(placement, "STALL_TIMEOUT_SECONDS", 1)
    X, y = make_dataset(500)
    model = GradientBoostingRegressor(**PARAMS).fit(da.from_array(X, (100, 5)), y)
    assert not delays
    assert_same_model(clone(model).fit(X, y), model)


def test_error_on_client_or_worker_leaves_the_estimator_unchanged(client):
    X, y = make_dataset(500)
    model, lazy = GradientBoostingRegressor(**PARAMS).fit(X, -y), distribute_rows(client, X)
    before = model.predict(X)

    def interrupt(fit):
        raise KeyboardInterrupt

    with pytest.raises(ValueError, match="y contains NaN"):
        model.fit(lazy, np.where(np.arange(500) == 499, np.nan, y))
    with pytest.raises(ValueError, match="inconsistent numbers of samples: 500 and 499"):
        model.fit(lazy, da.from_array(y[1:]))
    with pytest.raises(ValueError, match="must have 1 to"):
        model.fit(lazy[:0], y[:0])
    with pytest.raises(ZeroDivisionError):
        model.fit(lazy.map_blocks(lambda rows: 1 // 0, meta=X[:0]), y)
    with pytest.raises(KeyboardInterrupt):
        model.fit(lazy, y, callbacks=[interrupt])
    with pytest.raises(ValueError, match="On a cluster only"):
        AdaBoostClassifier(LogisticRegression()).fit(lazy, y > 0)
    np.testing.assert_array_equal(model.predict(X), before)


def test_worker_warning_reaches_the_client(client):
    X, y = make_dataset(500)
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        RandomForestRegressor(2, oob_score=True).fit(distribute_rows(client, X), y)


def test_fit_without_a_client_raises():
    X, y = make_dataset()
    with pytest.raises(ValueError, match=r"dask\.distributed\.Client"):
        GradientBoostingRegressor().fit(da.from_array(X), y)


def test_lazy_prediction_aligns_offsets_with_frame_partitions(client):
    frame, signal = make_frame(300)
    model, lazy = GradientBoostingClassifier(**PARAMS), dd.from_pandas(frame, 3)
    with pytest.raises(NotFittedError):
        model.predict(lazy)
    model.fit(frame, np.array(["a", "b"])[make_labels(signal)], offset=frame["size"])
    expected = model.predict(frame, offset=frame["size"])
    for offset in (lazy["size"], frame["size"], da.from_array(frame["size"].to_numpy(), 70)):
        np.testing.assert_array_equal(model.predict(lazy, offset=offset).compute(), expected)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(lazy[["size"]], offset=0)
    with pytest.raises(ValueError, match="takes no Dask collection"):
        next(model.staged_predict(lazy, offset=0))


def set_max_trial_iterations(n_iterations):
    cross_validation.MAX_ITERATIONS = n_iterations


@pytest.fixture
def short_trials(client, monkeypatch):
    """Limit trials here and on the workers: each quantile takes several rounds of messages."""
    default = cross_validation.MAX_ITERATIONS
    monkeypatch.setattr(cross_validation, "MAX_ITERATIONS", 2)
    client.run(set_max_trial_iterations, 2)
    yield
    client.run(set_max_trial_iterations, default)


@pytest.mark.parametrize("has_groups", [False, True])
def test_folds_and_calibration_match_a_local_fit(client, short_trials, has_groups):
    X, y = (np.concatenate([part, part]) for part in make_dataset(150, 3))
    groups = np.arange(300) % 15 if has_groups else None
    model = GradientBoostingRegressor(loss="quantile", learning_rate=1.0, max_depth=2, cv=2)
    lazy_groups = da.from_array(groups, chunks=70) if has_groups else None
    actual = clone(model).fit(da.from_array(X, chunks=(100, 3)), y, groups=lazy_groups)
    assert_same_model(actual, model.fit(X, y, groups=groups))
    assert actual.cv_score_ == model.cv_score_
    assert actual.fit_result_.uncalibrated_baseline is not None
