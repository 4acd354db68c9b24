"""Time `shap_values` against XGBoost's `pred_contribs`, at equal iteration count and depth."""

import argparse
from functools import partial
from time import perf_counter

import numpy as np
import xgboost

from benchmarks import datasets
from benchmarks.jobs import Job
from benchmarks.libraries import LIBRARIES

HEADER = """\
| Depth | Rows | Our nodes | XGBoost's nodes | Ours, ms | XGBoost, ms | Speedup | Per node |
| ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: |"""


def parse_arguments():
    parser = argparse.ArgumentParser("python -m benchmarks.shap_values", description=__doc__)
    parser.add_argument("--shape", default="20000x28", help="ROWSxFEATURES[xCLASSES] to train on")
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 10, 1000], help="to explain")
    parser.add_argument("--depths", type=int, nargs="+", default=[6, 10])
    parser.add_argument("--iterations", type=int, default=100)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3, help="the minimum time is reported")
    return parser.parse_args()


def measure_min_seconds(explain, X, repeats):
    """Return the minimum time, including the download of results, after one warm-up call."""
    explain(X[:1])
    times = []
    for _ in range(repeats):
        start = perf_counter()
        explain(X)
        times.append(perf_counter() - start)
    return min(times)


def predict_contributions(booster, threads, X):
    return booster.predict(xgboost.DMatrix(X, nthread=threads), pred_contribs=True)


def compare_libraries(job, data, row_counts, repeats):
    model = (
        LIBRARIES["arrayboost"]
        .create_estimator(job)
        .set_params(device=job.device)
        .fit(data.X, data.y)
    )
    booster = LIBRARIES["xgboost"].create_estimator(job).fit(data.X, data.y).get_booster()
    n_nodes = sum(tree.tree_.node_count for tree in np.ravel(model.estimators_))
    n_xgboost_nodes = sum(tree.count("\n") for tree in booster.get_dump())
    for n_rows in row_counts:
        X = np.resize(data.X_test, (n_rows, data.X.shape[1]))
        seconds = measure_min_seconds(model.shap_values, X, repeats)
        xgboost_seconds = measure_min_seconds(
            partial(predict_contributions, booster, job.threads), X, repeats
        )
        ratio = xgboost_seconds / seconds
        print(
            f"| {job.depth} | {n_rows:,} | {n_nodes:,} | {n_xgboost_nodes:,} | {seconds * 1e3:.1f} "
            f"| {xgboost_seconds * 1e3:.1f} | {ratio:.1f} "
            f"| {ratio * n_nodes / n_xgboost_nodes:.1f} |",
            flush=True,
        )


def main():
    arguments = parse_arguments()
    data = datasets.make_synthetic(arguments.shape)
    print(
        f"{data.name}, {arguments.iterations} iterations, {arguments.device}, "
        f"{arguments.threads} threads"
    )
    print(f"xgboost {xgboost.__version__}\n{HEADER}")
    for depth in arguments.depths:
        job = Job("boosting", arguments.iterations, depth, arguments.threads, arguments.device)
        compare_libraries(job.configure_for(data), data, arguments.rows, arguments.repeats)


if __name__ == "__main__":
    main()
