"""Compare the time to predict a few NumPy rows with bonsai's, on one thread.

bonsai runs under its own interpreter, which needs only NumPy besides. The two processes take turns,
so a change in the machine's speed affects both. Consecutive calls get different rows.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

N_TRAINING_ROWS, N_CALLS, N_ROUNDS = 6000, 200, 15


class Case(NamedTuple):
    n_features: int
    n_classes: int
    """0 for regression."""
    depth: int
    n_iterations: int


CASES = {
    "regression, 10 features": Case(10, 0, 6, 100),
    "regression, 37 features": Case(37, 0, 7, 300),
    "binary, 13 features": Case(13, 2, 6, 300),
    "binary, 37 features": Case(37, 2, 7, 100),
    "binary, 330 features": Case(330, 2, 6, 100),
    "6 classes, 45 features": Case(45, 6, 6, 40),
}


def make_data(case: Case):
    rng = np.random.default_rng(case.n_features)
    X = rng.normal(size=(N_TRAINING_ROWS, case.n_features)).astype(np.float32)
    y = np.sin(X[:, :40]).sum(axis=1) / 3 + X[:, 0] * X[:, 1] + rng.normal(size=len(X))
    if case.n_classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, case.n_classes) / case.n_classes))
    return X, y


def fit_arrayboost(case: Case, X, y):
    import arrayboost as ab

    estimator = ab.GradientBoostingClassifier if case.n_classes else ab.GradientBoostingRegressor
    params = {"n_estimators": case.n_iterations, "max_depth": case.depth, "learning_rate": 0.1}
    return estimator(**params, l2_regularization=1.0, n_jobs=1, random_state=0).fit(X, y)


def fit_bonsai(case: Case, X, y):
    import bonsai

    params = {
        "dispatch.grower_name": "depthwise",
        "dispatch.objective_name": {0: "mse", 2: "logloss"}.get(case.n_classes, "softmax"),
        "booster.n_iters": case.n_iterations,
        "booster.learning_rate": 0.1,
        "tree.max_depth": case.depth,
        "tree.max_leaves": 2**case.depth,
        "tree.lambda_l2": 1.0,
        "tree.min_data_in_leaf": 1,
        "tree.min_child_hess": 1e-3,
        "parallel.n_threads": 1,
    } | ({"objective.n_classes": case.n_classes} if case.n_classes > 2 else {})
    return bonsai.train(params, bonsai.Dataset(X, y.astype(np.float32), max_bin=255, n_threads=1))


def measure_call_seconds(predict, X, n_rows: int) -> float:
    starts = np.linspace(0, len(X) - n_rows, max(2, N_CALLS // n_rows), dtype=int)
    batches = [X[start : start + n_rows] for start in starts]
    predict(batches[-1])
    start_time = time.process_time()
    for batch in batches:
        predict(batch)
    return (time.process_time() - start_time) / len(batches)


def serve_bonsai_times(name: str) -> None:
    """For each input line of a method and a row count, print the seconds of one call."""
    X, y = make_data(CASES[name])
    model = fit_bonsai(CASES[name], X, y)
    for method, n_rows in map(str.split, sys.stdin):
        print(measure_call_seconds(getattr(model, method), X, int(n_rows)), flush=True)


def start_bonsai(python: str, name: str) -> subprocess.Popen:
    return subprocess.Popen(
        [python, "-m", "benchmarks.latency", "--serve-bonsai", name],
        cwd=Path(__file__).parents[1],
        env={key: value for key, value in os.environ.items() if key != "PYTHONPATH"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def compare_case(name: str, row_counts: list[int], bonsai_python: str):
    """Print a line per method and row count, and yield (row count, bonsai's time ÷ ours)."""
    X, y = make_data(case := CASES[name])
    model = fit_arrayboost(case, X, y)
    with start_bonsai(bonsai_python, name) as worker:
        for method in ["predict", "predict_proba"][: 2 if case.n_classes else 1]:
            for n_rows in row_counts:
                times, peer_times = [], []
                for _ in range(N_ROUNDS):
                    print(method, n_rows, file=worker.stdin, flush=True)
                    peer_times.append(float(worker.stdout.readline()))
                    times.append(measure_call_seconds(getattr(model, method), X, n_rows))
                seconds, peer_seconds = min(times), min(peer_times)
                cells = f"{seconds * 1e6:.1f} | {peer_seconds * 1e6:.1f}"
                print(f"| {name} | {method} | {n_rows} | {cells} | {peer_seconds / seconds:.2f} |")
                yield n_rows, peer_seconds / seconds


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.latency", description=__doc__)
    parser.add_argument("--bonsai-python", default=sys.executable, help="bonsai's interpreter")
    parser.add_argument("--rows", nargs="+", type=int, default=[1, 10, 100, 1000])
    parser.add_argument("--only", nargs="+", default=[""], help="substrings of case names")
    parser.add_argument("--serve-bonsai", choices=CASES, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve_bonsai:
        serve_bonsai_times(arguments.serve_bonsai)
        return
    print("| Case | Method | Rows | Ours (µs) | bonsai (µs) | Its time ÷ ours |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    results = [
        result
        for name in CASES
        if any(part in name for part in arguments.only)
        for result in compare_case(name, arguments.rows, arguments.bonsai_python)
    ]
    print()
    for n_rows in arguments.rows:
        ratios = [ratio for count, ratio in results if count == n_rows]
        mean = geometric_mean(ratios)
        print(f"{n_rows} row(s): geometric mean {mean:.2f}, minimum {min(ratios):.2f}.")


if __name__ == "__main__":
    main()
