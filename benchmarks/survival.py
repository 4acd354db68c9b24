"""Survival models beside XGBoost and scikit-survival: fit time, and concordance on new rows."""

import argparse
from functools import partial
from time import perf_counter, process_time

import numpy as np
import xgboost
from sklearn.model_selection import RepeatedStratifiedKFold

from arrayboost import GradientBoostingSurvival
from arrayboost.objectives.concordance import score_risks

LOSSES = ["cox", "aft"]
DATASET_NAMES = ["aids", "breast_cancer", "flchain", "gbsg2", "veterans_lung_cancer", "whas500"]
XGBOOST_SHALLOW_PARAMS = {"learning_rate": 0.05, "max_depth": 3}


def parse_arguments():
    parser = argparse.ArgumentParser("python -m benchmarks.survival", description=__doc__)
    tables = ["speed", "concordance"]
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    parser.add_argument("--rows", type=int, nargs="+", default=[2_000, 100_000])
    parser.add_argument("--columns", type=int, default=28)
    parser.add_argument("--iterations", type=int, default=100)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=1, help="of five-fold cross-validation")
    return parser.parse_args()


def make_dataset(n_rows, n_columns, seed):
    """Weibull times, of which about 40% are censored."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns), np.float32)
    risks = np.sin(2 * X) @ (1 / np.arange(1, n_columns + 1)) + X[:, 0] * X[:, -1] / 2
    times, limits = rng.weibull(1.5, n_rows) * np.exp(-risks / 1.5), rng.exponential(1.7, n_rows)
    return X, np.rec.fromarrays([times <= limits, np.minimum(times, limits)], names="event,time")


def fit_arrayboost(loss, X, y, **params):
    """Each of these functions returns the model's function from rows to risks."""
    return GradientBoostingSurvival(loss=loss, **params).fit(X, y).predict


def fit_xgboost(loss, X, y, n_estimators=100, **params):
    events, times = (y[name] for name in y.dtype.names)
    times = np.maximum(times, times[times > 0].min() / 2)
    labels = {"label": np.where(events, times, -times)}
    if loss == "aft":
        labels = {"label_lower_bound": times, "label_upper_bound": np.where(events, times, np.inf)}
    matrix = xgboost.QuantileDMatrix(X, max_bin=255, nthread=params["n_jobs"], **labels)
    params |= {"objective": f"survival:{loss}", "max_bin": 255}
    booster, sign = xgboost.train(params, matrix, n_estimators), 1 if loss == "cox" else -1
    return lambda X: sign * booster.inplace_predict(X, predict_type="margin")


def fit_sksurv(X, y, **params):
    from sksurv.ensemble import GradientBoostingSurvivalAnalysis

    medians = np.nanmedian(X, axis=0)
    model = GradientBoostingSurvivalAnalysis(random_state=0)
    model.fit(np.where(np.isnan(X), medians, X), y)
    return lambda X: model.predict(np.where(np.isnan(X), medians, X))


def print_speed_table(arguments):
    print(f"{arguments.iterations} iterations of depth 6, {arguments.columns} columns\n")
    print("| Rows | Loss | Library | Fit, s | CPU time, s | Test concordance |")
    print("| ---: | --- | --- | ---: | ---: | ---: |")
    params = {"learning_rate": 0.1, "max_depth": 6, "min_child_weight": 1}
    params |= {"n_jobs": arguments.threads, "device": arguments.device}
    X_test, y_test = make_dataset(20_000, arguments.columns, 1)
    for n_rows in arguments.rows:
        X, y = make_dataset(n_rows, arguments.columns, 0)
        for loss in LOSSES:
            for name, fit in (("arrayboost", fit_arrayboost), ("xgboost", fit_xgboost)):
                fit(loss, X, y, n_estimators=2, **params)
                start, cpu_start = perf_counter(), process_time()
                predict = fit(loss, X, y, n_estimators=arguments.iterations, **params)
                times = f"{perf_counter() - start:.3f} | {process_time() - cpu_start:.3f}"
                score = score_risks(predict(X_test), y_test, None)
                print(f"| {n_rows} | {loss} | {name} | {times} | {score:.4f} |", flush=True)


def load_dataset(name):
    """Every library gets the same one-hot encoded array."""
    from sksurv import column, datasets

    X, y = getattr(datasets, f"load_{name}")()
    # flchain's chapter is the cause of death, which is missing exactly for the censored rows.
    X = X.drop(columns="chapter", errors="ignore")
    return column.encode_categorical(X).to_numpy(np.float64), y


def print_concordance_table(arguments):
    fits = {f"arrayboost {loss}": partial(fit_arrayboost, loss) for loss in LOSSES}
    for loss in LOSSES:
        fits[f"xgboost {loss}"] = partial(fit_xgboost, loss)
        fits[f"xgboost {loss}, shallow"] = partial(fit_xgboost, loss, **XGBOOST_SHALLOW_PARAMS)
    fits["scikit-survival"] = fit_sksurv
    print(f"Cross-validated concordance of the defaults. Shallow is {XGBOOST_SHALLOW_PARAMS}.\n")
    print(f"| Data set | {' | '.join(fits)} |\n| --- |{' ---: |' * len(fits)}")
    splitter, table = RepeatedStratifiedKFold(n_repeats=arguments.repeats, random_state=0), []
    for name in DATASET_NAMES:
        X, y = load_dataset(name)
        # scikit-survival takes quadratic time, so flchain is limited to a third of its rows.
        X, y = (X[::3], y[::3]) if name == "flchain" else (X, y)
        scores = [
            [
                score_risks(
                    fit(X[train], y[train], n_jobs=arguments.threads)(X[test]), y[test], None
                )
                for fit in fits.values()
            ]
            for train, test in splitter.split(X, y[y.dtype.names[0]])
        ]
        table.append(np.mean(scores, axis=0))
        print_row(name, table[-1])
    print_row("mean", np.mean(table, axis=0))


def print_row(label, scores):
    print(f"| {label} | {' | '.join(f'{score:.3f}' for score in scores)} |", flush=True)


def main():
    arguments = parse_arguments()
    print(f"xgboost {xgboost.__version__}. The concordance table needs scikit-survival.\n")
    for name, print_table in (
        ("speed", print_speed_table),
        ("concordance", print_concordance_table),
    ):
        if name in arguments.tables:
            print_table(arguments)
            print()


if __name__ == "__main__":
    main()
