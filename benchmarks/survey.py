"""Fit times against the fastest peer, over a range of datasets and tree parameters."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse
from threadpoolctl import threadpool_limits

from benchmarks import chart, datasets, report
from benchmarks.bonsai import fit_in_interpreter
from benchmarks.datasets import Dataset
from benchmarks.jobs import LOSSES, Job
from benchmarks.libraries import LIBRARIES, create_bonsai
from benchmarks.measurement import Result

PEERS = "xgboost", "lightgbm", "lightgbm-quantized"
DEFAULT_JOB = Job("boosting", n_iterations=100, depth=6, threads=2, device="cpu")
MAX_REPEATS, REPEAT_BUDGET_SECONDS = 5, 1.0


class Case(NamedTuple):
    name: str
    load_dataset: Callable[[], Dataset]
    job: Job


def make_case(name, shape, transform=lambda data: data, **params):
    job = DEFAULT_JOB._replace(**params)
    return Case(
        f"{name}, {shape}", lambda: transform(datasets.make_synthetic(shape, job.loss)), job
    )


CASES = [
    make_case("tall", "1000000x28", n_iterations=50),
    make_case("tall and narrow", "500000x6"),
    make_case("wide", "50000x200", n_iterations=50),
    make_case("wide and short", "2000x1000", n_iterations=20),
    make_case("small", "10000x20"),
    make_case("tiny", "1000x10"),
    make_case("300 iterations", "4000x13", n_iterations=300),
    make_case("300 iterations", "800x9", n_iterations=300),
    make_case("few-valued", "100000x60", datasets.discretize_features),
    make_case(
        "10% nonzero",
        "50000x200",
        partial(datasets.sparsify_features, density=0.1),
        n_iterations=50,
    ),
    make_case(
        "sparse",
        "30000x1000",
        partial(datasets.sparsify_features, density=0.01, is_sparse=True),
        n_iterations=50,
    ),
    Case(
        "word counts, 50000x20000",
        partial(datasets.make_word_counts, "50000x20000"),
        DEFAULT_JOB._replace(n_iterations=50),
    ),
    Case(
        "one-hot, 50000x300",
        partial(datasets.make_one_hot, "50000x300"),
        DEFAULT_JOB._replace(n_iterations=50),
    ),
    make_case("categorical", "100000x16", datasets.convert_to_categorical),
    make_case("categorical", "3000x12", datasets.convert_to_categorical),
    make_case("many classes", "20000x30x20", n_iterations=15),
    make_case("depth 1", "200000x28", depth=1),
    make_case("depth 1", "2000x10", depth=1),
    make_case("depth 3", "200000x28", depth=3),
    make_case("depth 9", "100000x28", depth=9, n_iterations=50),
    make_case("depth 12", "100000x28", depth=12, n_iterations=25),
    make_case("31 leaves", "100000x28", depth=None, max_leaves=31),
    make_case("31 leaves", "10000x20", depth=None, max_leaves=31),
    make_case("255 leaves", "200000x28", depth=None, max_leaves=255, n_iterations=40),
    make_case("1,500 leaves", "100000x20", depth=None, max_leaves=1500, n_iterations=15),
    make_case("weights", "100000x28", datasets.add_sample_weights),
    make_case("early stopping", "50000x20", n_iter_no_change=10),
    make_case("one thread", "100000x28", threads=1),
    *(make_case(loss, "100000x28", loss=loss) for loss in LOSSES[2:]),
]


def load_parquet_cases(directory):
    for path in sorted(directory.glob("*.parquet")) if directory else []:
        data = datasets.load_parquet(path, keep_frame=True)
        n_iterations = (
            DEFAULT_JOB.n_iterations // data.n_classes
            if data.n_classes > 2
            else DEFAULT_JOB.n_iterations
        )
        job = DEFAULT_JOB._replace(
            n_iterations=n_iterations, loss=None if data.qid is None else "ndcg"
        )
        yield Case(f"{path.stem} as a frame", lambda data=data: data, job)


def time_fit(name: str, job: Job, data: Dataset) -> Result:
    """Return the minimum of several fit times. arrayboost first loads its kernels, untimed."""
    library, times = LIBRARIES[name], []
    model, use_validation_data = library.create_estimator(job), job.n_iter_no_change is not None
    with threadpool_limits(job.threads):
        if name == report.ARRAYBOOST:
            library.fit(model, data, use_validation_data)
        while len(times) < MAX_REPEATS and sum(times) < REPEAT_BUDGET_SECONDS:
            start = time.perf_counter()
            library.fit(model, data, use_validation_data)
            times.append(time.perf_counter() - start)
    predict = model.predict_proba if job.uses_probabilities else model.predict
    return Result(min(times), 0.0, 0, job.compute_test_loss(data, predict(data.X_test)))


def time_bonsai_fit(python: str, job: Job, data: Dataset) -> Result | None:
    """Return None for a case that bonsai does not support. It gets categories as their codes."""
    if (model := create_bonsai(job)) is None or issparse(data.X):
        return None
    X, X_test = convert_to_codes(data.X), convert_to_codes(data.X_test)
    fit_params = {"X": X, "y": data.y, "sample_weight": data.weights}
    if job.n_iter_no_change is not None:
        fit_params |= {"X_val": X_test, "y_val": data.y_test}
    method = "predict_proba" if job.uses_probabilities else "predict"
    seconds, predictions = fit_in_interpreter(
        python, model, fit_params, method, X_test, MAX_REPEATS, REPEAT_BUDGET_SECONDS
    )
    return Result(seconds, 0.0, 0, job.compute_test_loss(data, predictions))


def convert_to_codes(X):
    if hasattr(X, "columns"):
        X = X.assign(**{name: X[name].cat.codes for name in X.select_dtypes("category")})
    return np.ascontiguousarray(X, np.float32)


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.survey", description=__doc__)
    parser.add_argument("--data", type=Path, help="a directory of Parquet files to add")
    parser.add_argument("--only", nargs="+", default=[""], help="substrings of case names")
    parser.add_argument("--chart", type=Path, help="output path of a bar chart of the speedups")
    parser.add_argument("--bonsai-python", help="an interpreter that has bonsai, to add it")
    arguments = parser.parse_args()
    peers = [name for name in PEERS if LIBRARIES[name].supports(DEFAULT_JOB)]
    if not peers:
        parser.error("neither XGBoost nor LightGBM is installed")
    print("| Case | Our fit (s) | Fastest eligible peer | Its fit ÷ ours | Our loss ÷ its ", end="")
    print("| Fastest of all ÷ ours |\n| --- | ---: | --- | ---: | ---: | ---: |")
    ratios = {}
    for case in (*CASES, *load_parquet_cases(arguments.data)):
        if not any(part in case.name for part in arguments.only):
            continue
        job = case.job.configure_for(data := case.load_dataset())
        library_names = [
            name
            for name in (report.ARRAYBOOST, *peers)
            if LIBRARIES[name].create_estimator(job) is not None
        ]
        results = {name: time_fit(name, job, data) for name in library_names}
        if (python := arguments.bonsai_python) and (result := time_bonsai_fit(python, job, data)):
            results["bonsai"] = result
        result, peer = results[report.ARRAYBOOST], report.select_fastest_peer(results)
        fastest = min([*results][1:], key=lambda name: results[name].fit_seconds)
        peer = peer or fastest
        ratios[case.name] = results[peer].fit_seconds / result.fit_seconds
        cells = f"{ratios[case.name]:.2f} | {report.compute_loss_ratio(result, results[peer]):.3f}"
        cells += f" | {results[fastest].fit_seconds / result.fit_seconds:.2f}"
        print(f"| {case.name} | {result.fit_seconds:.3f} | {peer} | {cells} |", flush=True)
    mean, minimum = geometric_mean(ratios.values()), min(ratios.values())
    print(f"\nGeometric mean: {mean:.2f}. Minimum: {minimum:.2f}.")
    if arguments.chart:
        chart.save_speedup_chart(ratios, arguments.chart)


if __name__ == "__main__":
    main()
