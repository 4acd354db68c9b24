"""The normal loss beside CatBoost's RMSEWithUncertainty and XGBoost's reg:normal.

The first table has each library's held-out likelihood, and the second its time for the same trees.
The peers get a standardized y, which XGBoost needs, and stop early on a fifth of the rows.
"""

import argparse
from time import perf_counter, process_time

import catboost
import numpy as np
import xgboost
from scipy.stats import norm
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.model_selection import train_test_split

from arrayboost import GradientBoostingRegressor

LIBRARIES = "arrayboost", "catboost", "xgboost"
HEADER = """
| Data | Library | Negative log likelihood | Coverage of 90% | RMSE | Fit, s | CPU time, s |
| --- | --- | ---: | ---: | ---: | ---: | ---: |"""


def parse_arguments():
    parser = argparse.ArgumentParser("python -m benchmarks.normal", description=__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[300, 3000], help="for accuracy")
    parser.add_argument("--speed-rows", type=int, default=100_000)
    parser.add_argument("--threads", type=int, default=1)
    return parser.parse_args()


def make_heteroscedastic_split(n_rows, n_columns=8):
    X, mean = make_friedman1(n_rows + 5000, n_columns, random_state=0)
    y = mean + np.exp(2.5 * X[:, 5] - 0.7) * np.random.default_rng(0).normal(size=len(X))
    return train_test_split(X, y, train_size=n_rows, random_state=0)


def create_estimator(library, n_threads, params):
    if library == "arrayboost":
        return GradientBoostingRegressor(loss="normal", n_jobs=n_threads, **params)
    if library == "catboost":
        options = {"thread_count": n_threads, "allow_writing_files": False, "verbose": False}
        return catboost.CatBoostRegressor(loss_function="RMSEWithUncertainty", **options, **params)
    options = {"n_jobs": n_threads, "multi_strategy": "multi_output_tree"}
    return xgboost.XGBRegressor(objective="reg:normal", **options, **params)


def fit_with_early_stopping(library, model, X, y):
    if library == "arrayboost":
        return model.fit(X, y)
    if library == "xgboost":
        model.set_params(n_estimators=1000, learning_rate=0.05, max_depth=4)
    X, X_val, y, y_val = train_test_split(X, y, test_size=0.2, random_state=0)
    model.set_params(early_stopping_rounds=50)
    return model.fit(X, y, eval_set=[(X_val, y_val)], verbose=False)


def predict_distribution(library, model, X):
    if library == "arrayboost":
        return model.predict(X, return_std=True)
    mean, spread = model.predict(X).T
    return mean, np.sqrt(spread if library == "catboost" else np.exp(spread))


def print_results(name, split, n_threads, params):
    """Without `params`, each library chooses its number of iterations."""
    X, X_test, y, y_test = split
    y, y_test = (y - y.mean()) / y.std(), (y_test - y.mean()) / y.std()
    for library in LIBRARIES:
        create_estimator(library, n_threads, {"n_estimators": 2}).fit(X, y)
        model = create_estimator(library, n_threads, params)
        start, cpu_start = perf_counter(), process_time()
        model = model.fit(X, y) if params else fit_with_early_stopping(library, model, X, y)
        times = f"{perf_counter() - start:.2f} | {process_time() - cpu_start:.2f}"
        mean, std = predict_distribution(library, model, X_test)
        loss, errors = -norm.logpdf(y_test, mean, std).mean(), np.abs(y_test - mean)
        coverage, rmse = np.mean(errors <= norm.ppf(0.95) * std), np.sqrt(np.mean(errors**2))
        scores = f"{loss:.3f} | {coverage:.1%} | {rmse:.3f}"
        print(f"| {name} | {library} | {scores} | {times} |", flush=True)


def main():
    arguments = parse_arguments()
    print(f"catboost {catboost.__version__}, xgboost {xgboost.__version__}", HEADER, sep="\n")
    split = train_test_split(*load_diabetes(return_X_y=True), random_state=0)
    print_results("diabetes", split, arguments.threads, {})
    for n_rows in arguments.rows:
        split = make_heteroscedastic_split(n_rows)
        print_results(f"heteroscedastic {n_rows}x8", split, arguments.threads, {})
    print("\n100 iterations of depth 6", HEADER, sep="\n")
    split = make_heteroscedastic_split(arguments.speed_rows, 20)
    params = {"n_estimators": 100, "learning_rate": 0.1, "max_depth": 6}
    print_results(f"heteroscedastic {arguments.speed_rows}x20", split, arguments.threads, params)


if __name__ == "__main__":
    main()
