"""Fit time and test loss under XGBoost's regularization parameters, beside XGBoost and LightGBM."""

import argparse
from time import perf_counter, process_time

import lightgbm
import numpy as np
import xgboost

from arrayboost import GradientBoostingRegressor

CASES = [
    {},
    {"min_child_weight": 50},
    {"l1_regularization": 10},
    {"colsample_bytree": 0.8},
    {"colsample_bytree": 0.5},
    {"colsample_bytree": 0.2},
]
HEADER = """\
| Parameter | Library | Fit, s | CPU time, s | Test MSE |
| --- | --- | ---: | ---: | ---: |"""


def parse_arguments():
    parser = argparse.ArgumentParser("python -m benchmarks.regularization", description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--columns", type=int, default=100)
    parser.add_argument("--iterations", type=int, default=100)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--device", default="cpu", help='"cuda" leaves out LightGBM')
    return parser.parse_args()


def make_dataset(n_rows, n_columns, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns), np.float32)
    signal = np.sin(2 * X) @ (1 / np.arange(1, n_columns + 1)) + X[:, 0] * X[:, -1] / 2
    return X, signal + rng.normal(size=n_rows)


def create_estimators(arguments, case):
    params = {"learning_rate": 0.1, "max_depth": 6, "n_jobs": arguments.threads, "random_state": 0}
    params |= {"min_child_weight": 0, "device": arguments.device} | case
    yield "arrayboost", GradientBoostingRegressor(**params)
    params |= {"reg_alpha": params.pop("l1_regularization", 0), "reg_lambda": 1.0, "max_bin": 255}
    yield "xgboost", xgboost.XGBRegressor(**params)
    if arguments.device == "cpu":
        params |= {"num_leaves": 64, "min_child_samples": 1, "verbose": -1}
        yield "lightgbm", lightgbm.LGBMRegressor(**params)


def main():
    arguments = parse_arguments()
    X, y = make_dataset(arguments.rows, arguments.columns, 0)
    X_test, y_test = make_dataset(min(arguments.rows, 20_000), arguments.columns, 1)
    print(f"{X.shape[0]}x{X.shape[1]}, {arguments.iterations} iterations of depth 6")
    print(f"xgboost {xgboost.__version__}, lightgbm {lightgbm.__version__}; noise has an MSE of 1")
    print(HEADER)
    for case in CASES:
        label = ", ".join(f"{name}={value}" for name, value in case.items()) or "none"
        for name, model in create_estimators(arguments, case):
            model.set_params(n_estimators=2).fit(X, y)
            start, cpu_start = perf_counter(), process_time()
            model.set_params(n_estimators=arguments.iterations).fit(X, y)
            times = f"{perf_counter() - start:.2f} | {process_time() - cpu_start:.2f}"
            loss = np.mean((model.predict(X_test) - y_test) ** 2)
            print(f"| {label} | {name} | {times} | {loss:.4f} |", flush=True)


if __name__ == "__main__":
    main()
