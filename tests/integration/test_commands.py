"""The example scripts and benchmark commands run and print their results."""

import re
from unittest.mock import MagicMock

import pandas as pd
import pytest
from sklearn import datasets

from benchmarks import latency, measurement
from tests.helpers import make_dataset, make_frame


@pytest.mark.exhaustive
def test_quickstart_prints_two_high_accuracies(cupy, run_module, monkeypatch):
    """ci/check runs the example on the built wheel, but does not check the accuracies."""
    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", lambda: 0)
    accuracies = re.findall(r"accuracy ([\d.]+)", run_module("examples.quickstart"))
    assert len(accuracies) == 2
    assert min(map(float, accuracies)) > 0.93


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("adaboost_weights", "1.649 and 0.607"),
        pytest.param("choosing", "| Outliers |", marks=pytest.mark.exhaustive),
        ("learning_rate", "| 0.01 |"),
    ],
)
def test_example_prints_the_expected_text(run_module, name, expected):
    assert expected in run_module(f"examples.{name}")


def test_choosing_example_prints_its_last_row_on_small_datasets(run_module, monkeypatch):
    make_friedman1 = datasets.make_friedman1
    monkeypatch.setattr(
        datasets, "make_friedman1", lambda _, **options: make_friedman1(60, **options)
    )
    assert "| Outliers |" in run_module("examples.choosing")


def test_accuracy_benchmark_reports_a_loss_close_to_the_peers(run_module, tmp_path):
    for peer in ("xgboost", "lightgbm", "catboost", "chimeraboost"):
        pytest.importorskip(peer)
    X, y = make_frame(300)
    X = X[["size", "colour"]].astype({"colour": "category"})
    X.assign(target=y).to_parquet(tmp_path / "synthetic.parquet")
    output = run_module("benchmarks.accuracy", "--data", tmp_path, "--no-bundled", "--splits", "1")
    assert 0.8 < float(re.search(r"([\d.]+) as a geometric mean", output)[1]) < 1.1


def test_multi_output_benchmark_prints_a_row_per_task(run_module):
    pytest.importorskip("xgboost")
    flags = "--rows", "300", "--outputs", "3", "--iterations", "2", "--custom-rows", "300"
    output = run_module("benchmarks.multi_output", *flags, "--threads", "1")
    for task in ("3 classes", "3 outputs", "custom loss"):
        assert f"| {task} |" in output


def test_main_benchmark_reports_a_loss_close_to_sklearn(run_module, monkeypatch, tmp_path):
    # A subprocess takes seconds to start, so only the first measurement gets one.
    functions = iter([measurement.measure_in_subprocess])
    monkeypatch.setattr(
        measurement,
        "measure_in_subprocess",
        lambda *arguments: next(functions, measurement.measure_in_process)(*arguments),
    )
    X, y = make_dataset()
    pd.DataFrame(X, columns=list("abcde")).assign(target=y).to_parquet(
        tmp_path / "synthetic.parquet"
    )
    flags = "--iterations", "3", "--repeats", "1", "--peers", "scikit-learn"
    output = run_module("benchmarks", "--shapes", "500x10x3", "--data", tmp_path, *flags)
    for dataset_name in ("500x10x3", "synthetic"):
        assert f"| {dataset_name} | arrayboost |" in output
    assert 0.95 < float(re.search(r"geometric mean: ([\d.]+)", output)[1]) < 1.05


def test_survival_benchmark_prints_a_row_per_loss(run_module):
    pytest.importorskip("benchmarks.survival")
    flags = "--tables", "speed", "--rows", "200", "--iterations", "2"
    assert run_module("benchmarks.survival", *flags).count("| 200 | aft |") == 2


def test_latency_benchmark_times_each_method(monkeypatch):
    """bonsai has no build for this interpreter, so a mock process reports its times."""
    worker = MagicMock(**{"stdout.readline.return_value": "1e-6"})
    worker.__enter__.return_value = worker
    monkeypatch.setattr(latency, "start_bonsai", lambda *arguments: worker)
    monkeypatch.setattr(latency, "CASES", {"tiny": latency.Case(5, 2, 2, 3)})
    assert [n_rows for n_rows, _ in latency.compare_case("tiny", [1], "python")] == [1, 1]


def test_survey_benchmark_prints_the_selected_case(run_module):
    pytest.importorskip("lightgbm")
    assert "| tiny, 1000x10 |" in run_module("benchmarks.survey", "--only", "tiny")


def test_floor_benchmark_prints_stages_and_serial_share(run_module):
    output = run_module("benchmarks.floor", "--shape", "20000x8", "--iterations", "3")
    assert "| histograms and search |" in output
    assert "Serial share" in output
