"""Fit time and test loss under each constraint, compared with XGBoost and LightGBM."""

import argparse
from time import perf_counter

import lightgbm
import numpy as np
import xgboost

from arrayboost import GradientBoostingRegressor

N_FEATURES = 12
GROUPS = [[0, 1, 2], [3, 4], [5, 6, 7], [8, 9, 10, 11]]
TRUE_SIGNS = [1, 1, 0, -1, 0, 1] + [0] * 6
FALSE_SIGNS = [1, 1, 0, -1, 1, 1, 1] + [0] * 5
"""The target is not monotonic in columns 4 and 6."""
CASES = {
    "none": (None, None),
    "monotone, true": (TRUE_SIGNS, None),
    "monotone, partly false": (FALSE_SIGNS, None),
    "interactions": (None, GROUPS),
    "both": (TRUE_SIGNS, GROUPS),
}
HEADER = """\
| Constraint | Library | Fit, s | Test MSE |
| --- | --- | ---: | ---: |"""


def parse_arguments():
    parser = argparse.ArgumentParser("python -m benchmarks.constraints", description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--iterations", type=int, default=200)
    parser.add_argument("--depth", type=int, default=6)
    parser.add_argument("--threads", type=int, default=1)
    return parser.parse_args()


def make_dataset(n_rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (N_FEATURES, n_rows))
    y = x[0] * (1 + (x[2] > 0)) + np.exp(x[1] / 2) - np.tanh(2 * x[3]) * x[4] ** 2 / 2
    y += (x[5] > 0.5) + np.sin(2 * x[6]) * (2 + x[7]) / 2 + x[8] * x[9] / 2
    return np.ascontiguousarray(x.T, np.float32), y + rng.normal(size=n_rows)


def create_estimators(arguments, signs, groups):
    params = {
        "n_estimators": arguments.iterations,
        "learning_rate": 0.1,
        "max_depth": arguments.depth,
        "n_jobs": arguments.threads,
    }
    yield (
        "arrayboost",
        GradientBoostingRegressor(monotonic_cst=signs, interaction_cst=groups, **params),
    )
    params |= {"reg_lambda": 1.0, "max_bin": 255}
    yield (
        "xgboost",
        xgboost.XGBRegressor(
            monotone_constraints=signs and tuple(signs),
            interaction_constraints=groups and str(groups),
            **params,
        ),
    )
    params |= {"num_leaves": 2**arguments.depth, "min_child_samples": 1, "verbose": -1}
    params |= {"interaction_constraints": groups, "monotone_constraints": signs}
    for method in ["basic", "advanced"] if signs else ["basic"]:
        name = f"lightgbm, {method}" if signs else "lightgbm"
        yield name, lightgbm.LGBMRegressor(monotone_constraints_method=method, **params)


def main():
    arguments = parse_arguments()
    (X, y), (X_test, y_test) = make_dataset(arguments.rows, 0), make_dataset(20_000, 1)
    print(
        f"{X.shape[0]}x{X.shape[1]}, {arguments.iterations} iterations of depth {arguments.depth}"
    )
    print(f"xgboost {xgboost.__version__}, lightgbm {lightgbm.__version__}; noise has an MSE of 1")
    print(HEADER)
    for case, constraints in CASES.items():
        for name, model in create_estimators(arguments, *constraints):
            model.set_params(n_estimators=2).fit(X, y)
            start = perf_counter()
            model.set_params(n_estimators=arguments.iterations).fit(X, y)
            seconds = perf_counter() - start
            loss = np.mean((model.predict(X_test) - y_test) ** 2)
            print(f"| {case} | {name} | {seconds:.2f} | {loss:.4f} |", flush=True)


if __name__ == "__main__":
    main()
