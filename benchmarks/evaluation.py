"""Fit time with two evaluation sets and two metrics, compared with XGBoost and LightGBM."""

import argparse
from time import perf_counter, process_time

import lightgbm
import numpy as np
import xgboost

from arrayboost import GradientBoostingClassifier

N_FEATURES = 28
METRICS = {
    "AUC and log loss": {
        "arrayboost": ["roc_auc", "neg_log_loss"],
        "xgboost": ["auc", "logloss"],
        "lightgbm": ["auc", "binary_logloss"],
    },
    "average precision and accuracy": {
        "arrayboost": ["average_precision", "accuracy"],
        "xgboost": ["aucpr", "error"],
        "lightgbm": ["average_precision", "binary_error"],
    },
}
HEADER = """\
| Metrics | Library | Fit, s | CPU, s | Last value of the first metric |
| --- | --- | ---: | ---: | ---: |"""


def parse_arguments():
    parser = argparse.ArgumentParser("python -m benchmarks.evaluation", description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--iterations", type=int, default=100)
    parser.add_argument("--threads", type=int, default=1)
    return parser.parse_args()


def make_dataset(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, N_FEATURES)).astype(np.float32)
    signal = X[:, 0] + X[:, 1] * X[:, 2] + np.sin(2 * X[:, 3]) + rng.normal(size=n_rows)
    return X, (signal > 1).astype(np.int64)


def create_estimators(metrics, eval_set, n_threads):
    """Yield each library's name, estimator and evaluation arguments of `fit`."""
    params = {"learning_rate": 0.1, "max_depth": 6, "n_jobs": n_threads}
    model = GradientBoostingClassifier(scoring=metrics["arrayboost"], **params)
    yield "arrayboost", model, {"eval_set": eval_set}
    params |= {"reg_lambda": 1.0, "max_bin": 255}
    model = xgboost.XGBClassifier(eval_metric=metrics["xgboost"], **params)
    yield "xgboost", model, {"eval_set": eval_set, "verbose": False}
    params |= {"num_leaves": 64, "min_child_samples": 1, "verbose": -1}
    model, (matrices, targets) = (
        lightgbm.LGBMClassifier(metric=metrics["lightgbm"], **params),
        zip(*eval_set, strict=True),
    )
    yield "lightgbm", model, {"eval_X": matrices, "eval_y": targets}


def main():
    arguments = parse_arguments()
    eval_set = [make_dataset(arguments.rows, 0), make_dataset(arguments.rows // 4, 1)]
    print(f"{arguments.rows}x{N_FEATURES}, {arguments.iterations} iterations of depth 6")
    print(f"xgboost {xgboost.__version__}, lightgbm {lightgbm.__version__}")
    print(HEADER)
    for case, metrics in METRICS.items():
        for name, model, options in create_estimators(metrics, eval_set, arguments.threads):
            for n_iterations in (2, arguments.iterations):
                start, cpu_start = perf_counter(), process_time()
                model.set_params(n_estimators=n_iterations)
                model.fit(*eval_set[0], **options)
            times = f"{perf_counter() - start:.2f} | {process_time() - cpu_start:.2f}"
            score = [*model.evals_result_.values()][-1][metrics[name][0]][-1]
            print(f"| {case} | {name} | {times} | {score:.4f} |", flush=True)


if __name__ == "__main__":
    main()
