"""The counting of calls, and the output of `python -m ci.count_cuda`."""

import json

import pytest
from sklearn.base import clone

from ci import count_cuda
from tests import emulator
from tests.emulator import host_calls, kernels, runtime
from tests.emulator.fit_cases import CASES


@pytest.fixture
def run_count_cuda(device_log, monkeypatch, capsys):
    def run_main(*arguments):
        count_cuda.main(arguments)
        return capsys.readouterr().out

    monkeypatch.setattr(emulator, "install", lambda: None)  # conftest.py has installed it.
    # For so few rows, optimization takes longer than it saves.
    monkeypatch.setattr(kernels, "TRAFFIC_OPTIMIZATION_FLAG", "-O0")
    return run_main


def test_counts_exclude_the_setup_and_the_kernels_in_graphs(device_log):
    def simulate_fit(n_iterations):
        kinds = ["upload", "download"] * 7 + ["download"] * (n_iterations // 20)
        for kind in kinds + ["graph", "replayed", "launch", "array", "upload"] * n_iterations:
            runtime.record_event(kind)

    counts, _ = host_calls.count_calls_per_iteration(simulate_fit)
    assert (counts.synchronizations, counts.host_calls) == (1 / 20, 4)


def test_fit_that_stops_early_is_rejected():
    case = CASES["validation rows"]
    estimator = clone(case.estimator).set_params(n_iter_no_change=1, tol=0.9)
    with pytest.raises(AssertionError, match="of 20 iterations"):
        case._replace(estimator=estimator).fit(20, "cpu")


def test_json_output_has_both_counts(run_count_cuda):
    counts = json.loads(run_count_cuda("--json", "--cases", "two classes"))
    assert list(counts) == ["two classes"]
    assert list(counts["two classes"]) == ["synchronizations", "host_calls"]


def test_tables_include_binning_and_the_bytes_per_row(run_count_cuda):
    options = "--rows", "40", "--features", "2", "--processors", "2", "--cases", "two classes"
    output = run_count_cuda("--tables", "calls", "traffic", *options)
    assert "| Binning |" in output
    assert float(output.split("apart from the histogram kernels:")[1]) > 0
