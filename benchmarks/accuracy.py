"""Test loss and CPU time of each library at its defaults, and of tuned LightGBM, on real tables."""

import argparse
import time
from collections import Counter
from importlib.metadata import version
from pathlib import Path
from statistics import fmean, geometric_mean

import catboost
import chimeraboost
import lightgbm
import pandas as pd
import sklearn.datasets
import xgboost
from sklearn import metrics
from sklearn.model_selection import train_test_split

import arrayboost
from benchmarks.datasets import encode_target
from benchmarks.report import ARRAYBOOST
from benchmarks.tuned_lightgbm import TunedLightGBM

BUNDLED_DATASETS = "breast_cancer", "diabetes", "digits"
CONSTANT_START, TUNED = 'init="constant"', "tuned lightgbm"
DEFAULT_PEERS = "xgboost", "lightgbm", "catboost", "chimeraboost"
PEERS = *DEFAULT_PEERS, TUNED
LIBRARIES = ARRAYBOOST, CONSTANT_START, *PEERS
WARM_UP_ROWS = 300, 5000


def create_estimator(library, n_classes, X, arguments):
    """Return a default estimator, with categorical support on and logging off."""
    suffix, threads = "Classifier" if n_classes else "Regressor", arguments.threads
    if library in (ARRAYBOOST, CONSTANT_START):
        model = getattr(arrayboost, f"GradientBoosting{suffix}")(n_jobs=threads, verbose=False)
        return model if library == ARRAYBOOST else model.set_params(init="constant")
    if library == "xgboost":
        return getattr(xgboost, f"XGB{suffix}")(n_jobs=threads, enable_categorical=True)
    if library == "lightgbm":
        return getattr(lightgbm, f"LGBM{suffix}")(n_jobs=threads, verbose=-1)
    if library == TUNED:
        return TunedLightGBM(n_classes, arguments.trials, threads)
    names = list(X.select_dtypes("category"))
    if library == "chimeraboost":
        indices = X.columns.get_indexer(names).tolist()
        model_type = getattr(chimeraboost, f"ChimeraBoost{suffix}")
        return model_type(thread_count=threads, cat_features=indices or None, random_state=0)
    logging_params = {"verbose": False, "allow_writing_files": False}
    return getattr(catboost, f"CatBoost{suffix}")(
        thread_count=threads, cat_features=names, **logging_params
    )


def measure_split(library, X, y, n_classes, seed, arguments):
    """Return the test loss and the fit's CPU time on the train-test split that `seed` selects."""
    model = create_estimator(library, n_classes, X, arguments)
    if library == "catboost":
        # CatBoost rejects missing values in categorical columns.
        X = X.assign(**{name: X[name].cat.codes for name in X.select_dtypes("category")})
    split_params = {"test_size": 0.25, "random_state": seed, "stratify": y if n_classes else None}
    X, X_test, y, y_test = train_test_split(X, y, **split_params)
    start = time.process_time()
    model.fit(X, y)
    seconds = time.process_time() - start
    if n_classes:
        return metrics.log_loss(y_test, model.predict_proba(X_test)), seconds
    return metrics.root_mean_squared_error(y_test, model.predict(X_test)), seconds


def compare_libraries(X, y, n_classes, arguments):
    """Return each library's mean loss and mean fit time, and the number of splits."""
    runs = {library: [] for library in LIBRARIES}
    deadline = time.process_time() + arguments.seconds
    for seed in range(1, 1 + arguments.splits):
        for library, library_runs in runs.items():
            library_runs.append(measure_split(library, X, y, n_classes, seed, arguments))
        if time.process_time() > deadline:
            break
    losses, seconds = (
        {n: fmean(run[k] for run in library_runs) for n, library_runs in runs.items()}
        for k in (0, 1)
    )
    return losses, seconds, len(runs[ARRAYBOOST])


def iterate_datasets(arguments):
    for name in BUNDLED_DATASETS if arguments.bundled else ():
        X, y = getattr(sklearn.datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        yield name, X, *encode_target(y)
    for path in (
        path for directory in arguments.data for path in sorted(directory.glob("*.parquet"))
    ):
        if "qid" not in (X := pd.read_parquet(path)):
            yield path.stem, X, *encode_target(X.pop("target"))


def compile_kernels(arguments):
    for n_rows in WARM_UP_ROWS:
        for n_classes in (0, 2, 5):
            X, y = sklearn.datasets.make_classification(
                n_rows, 8, n_informative=6, n_classes=max(n_classes, 2), random_state=0
            )
            X = pd.DataFrame(X).add_prefix("x").assign(kind=pd.Categorical(y % 2))
            for library in (ARRAYBOOST, "chimeraboost"):
                create_estimator(library, n_classes, X, arguments).fit(X, y)


def parse_arguments():
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
    data_help = "directories of Parquet files with a 'target' column"
    parser.add_argument("--data", type=Path, nargs="+", default=[], help=data_help)
    parser.add_argument("--bundled", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=30, help="CPU time budget per dataset")
    parser.add_argument("--trials", type=int, default=30, help="for the tuned LightGBM")
    parser.add_argument("--threads", type=int, default=1)
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    compile_kernels(arguments)
    print(", ".join(f"{peer} {version(peer)}" for peer in DEFAULT_PEERS), end="\n\n")
    print(f"| Dataset | Shape | Splits | {' | '.join(LIBRARIES)} | Our s | Tuned s |")
    print("| --- | --- |" + " ---: |" * (len(LIBRARIES) + 3))
    ratios, total_seconds = {ARRAYBOOST: [], CONSTANT_START: []}, Counter()
    for name, X, y, n_classes in iterate_datasets(arguments):
        losses, seconds, n_splits = compare_libraries(X, y, n_classes, arguments)
        best = min(losses[peer] for peer in PEERS)
        cells = [name, f"{len(X):,} x {X.shape[1]}", str(n_splits)]
        cells += [f"{loss / best:.3f}" for loss in losses.values()]
        cells += [f"{seconds[library]:.1f}" for library in (ARRAYBOOST, TUNED)]
        print(f"| {' | '.join(cells)} |", flush=True)
        total_seconds.update(seconds)
        for library, values in ratios.items():
            values.append(losses[library] / best)
    print()
    for library, values in ratios.items():
        print(
            f"- {library}: {geometric_mean(values):.3f} as a geometric mean; best on "
            f"{sum(value < 1 for value in values)} of {len(values)}; maximum {max(values):.3f}; "
            f"{total_seconds[library] / total_seconds[TUNED]:.2f} of the tuned LightGBM's time"
        )


if __name__ == "__main__":
    main()
