"""`python -m benchmarks.gpu`: a dry run, and its workers, schedule and report on stubs."""

import multiprocessing
import os
import time
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from math import inf
from types import SimpleNamespace

import pytest

from benchmarks import gpu
from benchmarks.cuda import report, schedule
from benchmarks.cuda.cases import Case, select_cases
from benchmarks.cuda.estimators import supports_case
from benchmarks.cuda.measurement import Measurement
from benchmarks.cuda.worker import Worker, WorkerError, WorkerTimeoutError

LIBRARIES = ["arrayboost", "xgboost"]


@pytest.mark.parametrize(
    "substrings",
    [
        ["plain", "validated", "predict, 1 row", "shap", "frame", "ranking", "AdaBoost", "sparse"],
        pytest.param([""], marks=pytest.mark.exhaustive),
    ],
    ids=["some cases", "all cases"],
)
def test_dry_run_measures_the_selected_cases(capsys, substrings):
    status = gpu.main(["--dry-run", "--repeats", "1", "--timeout", "600", "--only", *substrings])
    cases, output = select_cases(substrings), capsys.readouterr().out
    assert status == 0, output
    assert "failed" not in output, output
    for library in filter(find_spec, LIBRARIES):
        for case in cases:
            assert (f"| {case.name} | {library} |" in output) == supports_case(library, case)
    assert f"Completed {len(cases)} of {len(cases)} cases" in output


@pytest.fixture
def worker():
    initial_children = set(multiprocessing.active_children())
    worker = Worker(initialize=os.getpid, check_health=os.getpid)
    yield worker
    worker.stop()
    assert set(multiprocessing.active_children()) <= initial_children


@pytest.mark.parametrize(
    ("function", "arguments", "timeout", "message", "is_replaced"),
    [
        (time.sleep, (600,), 0.1, "timeout after 0.1 s", True),
        (os._exit, (3,), 600, "exited with status 3", True),
        (int, ("text",), 600, "ValueError", False),
    ],
)
def test_worker_is_usable_after_a_failure(
    worker, function, arguments, timeout, message, is_replaced
):
    process_id = worker.call(os.getpid, (), 600, inf)
    with pytest.raises(WorkerError, match=message):
        worker.call(function, arguments, timeout, inf)
    assert (worker.call(os.getpid, (), 600, inf) != process_id) == is_replaced


def test_failed_start_is_reported_by_later_calls():
    worker = Worker(initialize=partial(import_module, "missing_peer"), check_health=os.getpid)
    with pytest.raises(WorkerError, match="missing_peer"):
        worker.wait_until_ready(inf)
    with pytest.raises(WorkerError, match=r"the start failed.*missing_peer"):
        worker.call(os.getpid, (), 600, inf)


def test_deadline_overrides_a_longer_timeout(worker):
    worker.wait_until_ready(inf)
    with pytest.raises(WorkerTimeoutError):
        worker.call(time.sleep, (600,), 600, time.monotonic() + 0.1)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(seconds=0, monotonic=lambda: clock.seconds)
    monkeypatch.setattr(schedule, "time", clock)
    return clock


def run_stub_cases(measure, deadline):
    cases = [Case(name) for name in "abcd"]
    results = schedule.run_cases(cases, LIBRARIES, measure, deadline)
    return {case.name: list(libraries) for case, libraries in results.items()}


def test_time_limit_cuts_whole_cases(clock):
    def measure(library, case):
        clock.seconds += 1
        return Measurement(1)

    assert run_stub_cases(measure, deadline=7) == {"a": LIBRARIES, "b": LIBRARIES}


def test_interrupted_case_is_left_out(clock):
    def measure(library, case):
        if (library, case.name) == ("xgboost", "b"):
            clock.seconds = 10
            raise WorkerTimeoutError
        return Measurement(1)

    assert run_stub_cases(measure, deadline=10) == {"a": LIBRARIES}


def test_peer_is_dropped_after_two_timeouts(capsys):
    def measure(library, case):
        if library == "xgboost":
            raise WorkerTimeoutError("timeout")
        return Measurement(1)

    assert run_stub_cases(measure, inf) == {name: ["arrayboost"] for name in "abcd"}
    output = capsys.readouterr().out
    assert "| b | xgboost | failed: timeout |" in output
    assert "| c | xgboost | failed: skipped after 2 timeouts |" in output


def test_ratios_exclude_peers_with_a_higher_loss_except_xgboost():
    results = {
        "arrayboost": Measurement(seconds=1, peak_bytes=100, loss=0.5),
        "xgboost": Measurement(seconds=3, peak_bytes=200, loss=1.0),
        "falcata-fixedpoint": Measurement(seconds=2, loss=0.502),
        "falcata-stochastic": Measurement(seconds=0.5, loss=0.503),
    }
    assert report.compute_ratios(results) == (3, 2, 0.5, 0.5)


def test_summary_aggregates_only_measured_fits_at_equal_settings():
    def make_results(speedup):
        return {"arrayboost": Measurement(1), "xgboost": Measurement(speedup)}

    summary = report.format_summary(
        {
            Case("a", target_seconds=0.5): make_results(2),
            Case("b"): make_results(18),
            Case("arrayboost failed"): {"xgboost": Measurement(1)},
            Case("defaults", uses_defaults=True): make_results(0.1),
            Case("predict", operation="predict"): make_results(4),
        }
    )
    for expected_row in (
        "| Fit, XGBoost's ÷ ours: geometric mean | 2 of 3 | 6.00 | ≥ 5 | yes |",
        "| Fit, XGBoost's ÷ ours: minimum | 2 of 3 | 2.00 | ≥ 2.5 | no |",
        "| Fit, fastest other peer's ÷ ours: minimum | 0 of 3 | none | ≥ 1 | not measured |",
        "| Prediction, XGBoost's ÷ ours: minimum | 1 of 1 | 4.00 | ≥ 3 | yes |",
        "| Seconds: a | 1 of 1 | 1.00 | ≤ 0.5 | no |",
    ):
        assert expected_row in summary
