"""Fit time and test loss with `linear_tree=True`, inside and beyond the range, beside LightGBM."""

import argparse
from time import perf_counter, process_time

import lightgbm
import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import log_loss, mean_squared_error

from arrayboost import GradientBoostingClassifier, GradientBoostingRegressor

SIGNALS = {
    "linear": lambda X: 3 * X[:, 0] - 2 * X[:, 1] + X[:, 2],
    "trend and season": lambda X: 4 * X[:, 0] + np.sin(6 * X[:, 1]) + (X[:, 2] > 0),
    "slope per group": lambda X: np.where(X[:, 1] > 0, 3, -1) * X[:, 0] + X[:, 2] * X[:, 3],
    "kink": lambda X: 5 * np.abs(X[:, 0] - 0.3) + X[:, 1] ** 2,
}
CASES = [*((name, False) for name in SIGNALS), ("slope per group", True)]
HEADER = """\
| Signal | Library | Fit, s | CPU time, s | Loss inside | Loss beyond |
| --- | --- | ---: | ---: | ---: | ---: |"""


def parse_arguments():
    parser = argparse.ArgumentParser("python -m benchmarks.linear_tree", description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--columns", type=int, default=20)
    parser.add_argument("--iterations", type=int, default=100)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--device", default="cpu", help="arrayboost's; LightGBM uses the CPU")
    return parser.parse_args()


def make_dataset(case, shape, seed, shift=0):
    """Every column is uniform on [-1, 1], except that `shift` is added to the first."""
    (name, has_classes), rng = case, np.random.default_rng(seed)
    X = rng.uniform(-1, 1, shape)
    X[:, 0] += shift
    if has_classes:
        return X, SIGNALS[name](X) + rng.logistic(size=len(X)) > 0
    return X, SIGNALS[name](X) + rng.normal(0, 0.5, len(X))


def create_estimators(arguments, has_classes):
    params = {"learning_rate": 0.1, "max_depth": 6, "n_jobs": arguments.threads}
    params |= {"linear_tree": True}
    estimator = GradientBoostingClassifier if has_classes else GradientBoostingRegressor
    yield "arrayboost", estimator(**params, min_samples_leaf=20, device=arguments.device)
    peer = lightgbm.LGBMClassifier if has_classes else lightgbm.LGBMRegressor
    yield "lightgbm", peer(**params, num_leaves=64, reg_lambda=1.0, verbose=-1)


def compute_loss(model, X, y):
    if is_classifier(model):
        return log_loss(y, model.predict_proba(X))
    return mean_squared_error(y, model.predict(X))


def main():
    arguments = parse_arguments()
    print(f"{arguments.rows}x{arguments.columns}, {arguments.iterations} iterations of depth 6")
    print(f"lightgbm {lightgbm.__version__}; the noise has a mean squared error of 0.25")
    print(HEADER)
    for case in CASES:
        X, y = make_dataset(case, (arguments.rows, arguments.columns), 0)
        tests = [make_dataset(case, (10_000, arguments.columns), 1, shift) for shift in (0, 2)]
        label = case[0] + ", log loss" * case[1]
        for name, model in create_estimators(arguments, case[1]):
            # Small nodes have their own kernels, which the second warm-up loads.
            model.set_params(n_estimators=2).fit(X, y)
            model.set_params(n_estimators=20).fit(X[:2000], y[:2000])
            start, cpu_start = perf_counter(), process_time()
            model.set_params(n_estimators=arguments.iterations).fit(X, y)
            times = f"{perf_counter() - start:.2f} | {process_time() - cpu_start:.2f}"
            losses = " | ".join(f"{compute_loss(model, *test):.4f}" for test in tests)
            print(f"| {label} | {name} | {times} | {losses} |", flush=True)


if __name__ == "__main__":
    main()
