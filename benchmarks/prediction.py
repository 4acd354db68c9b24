"""Compare prediction times with the peer libraries: large batches, then small-batch latency."""

import argparse
import time
from functools import partial
from statistics import geometric_mean

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.datasets import Dataset
from benchmarks.jobs import Job
from benchmarks.libraries import LIBRARIES
from benchmarks.report import ARRAYBOOST
from benchmarks.survey import DEFAULT_JOB, make_case

REPEAT_BUDGET_SECONDS, MIN_REPEATS = 0.2, 3
MAX_TRAINING_ROWS, MAX_TRAINING_ELEMENTS = 30_000, 600_000
"""Models are fitted on the first rows only, since the peers' fits would take most of the time."""


def make_x_transform(convert):
    return lambda data: data._replace(X=convert(data.X))


def to_frame(X, library="pandas"):
    return __import__(library).DataFrame({f"x{j}": column for j, column in enumerate(X.T)})


def make_mixed_transform(convert=lambda frame: frame):
    """Return a transform to a DataFrame: half categorical, half integer, float and boolean."""

    def transform(data):
        frame = datasets.convert_to_categorical(data).X.copy()
        for j in range(1, frame.shape[1], 2):
            values = data.X[:, j]
            frame[f"x{j}"] = [(values * 100).astype(int), values, values > 0][j % 3]
        return data._replace(X=convert(frame))

    return transform


def convert_categories_to_strings(frame):
    return frame.astype(dict.fromkeys(frame.select_dtypes("category"), "str"))


def make_sparse_transform(density):
    return partial(datasets.sparsify_features, density=density, is_sparse=True)


BATCH_CASES = [
    make_case("tall", "500000x28"),
    make_case("narrow", "200000x6"),
    make_case("wide", "100000x200"),
    make_case("wide and short", "3000x1000", n_iterations=30),
    make_case("small", "10000x20"),
    make_case("tiny", "1000x10"),
    make_case("few-valued", "100000x60", datasets.discretize_features),
    make_case("sparse, 1%", "20000x500", make_sparse_transform(0.01)),
    make_case("sparse, 10%", "30000x200", make_sparse_transform(0.1)),
    make_case("frame", "100000x28", make_x_transform(to_frame)),
    make_case("categorical", "100000x16", datasets.convert_to_categorical),
    make_case("mixed", "100000x14", make_mixed_transform()),
    make_case(
        "bytes", "100000x100", make_x_transform(lambda X: (X * 10 + 128).clip(0, 255).astype("u1"))
    ),
    make_case("many classes", "30000x30x20", n_iterations=10),
    make_case("depth 1", "100000x28", depth=1),
    make_case("depth 3", "100000x28", depth=3),
    make_case("depth 8", "100000x28", depth=8, n_iterations=50),
    make_case("depth 12", "100000x28", depth=12, n_iterations=30),
    make_case("31 leaves", "100000x28", depth=None, max_leaves=31, n_iterations=50),
    make_case("255 leaves", "100000x28", depth=None, max_leaves=255, n_iterations=30),
    make_case("10 iterations", "100000x28", n_iterations=10),
    make_case("1,000 iterations", "20000x10", n_iterations=1000),
    make_case("regression", "100000x28", loss="squared_error"),
    make_case("float64", "100000x100", make_x_transform(lambda X: X.astype(np.float64))),
    make_case("Fortran order", "100000x100", make_x_transform(np.asfortranarray)),
    make_case("one thread", "100000x28", threads=1),
    make_case("forest", "50000x28", task="forest", depth=None, n_iterations=10),
    make_case(
        "AdaBoost", "50000x10", task="adaboost", depth=3, n_iterations=50, loss="squared_error"
    ),
]
LATENCY_CASES = [
    (make_case("NumPy", "5000x28"), [1, 2, 10, 30, 100, 1000]),
    (make_case("regression", "5000x28", loss="squared_error"), [1]),
    (make_case("pandas", "5000x28", make_x_transform(to_frame)), [1, 100]),
    (
        make_case("Polars", "5000x28", make_x_transform(partial(to_frame, library="polars"))),
        [1, 100],
    ),
    (make_case("categorical", "5000x16", datasets.convert_to_categorical), [1, 100]),
    (make_case("mixed", "5000x14", make_mixed_transform()), [1, 100]),
    (
        make_case(
            "mixed, with strings", "5000x14", make_mixed_transform(convert_categories_to_strings)
        ),
        [1, 100],
    ),
    (make_case("many classes", "5000x28x10", n_iterations=50), [1, 100]),
    (make_case("ranking", "5000x28", loss="ndcg"), [1, 100]),
    (make_case("sparse, 1%", "5000x500", make_sparse_transform(0.01)), [1, 100]),
    (make_case("wide", "1000x500", n_iterations=30), [1, 100]),
]


def is_supported(name: str, job: Job, X) -> bool:
    has_strings = hasattr(X, "select_dtypes") and any(dtype == "str" for dtype in X.dtypes)
    if has_strings and name not in (ARRAYBOOST, "catboost"):
        return False
    return LIBRARIES[name].supports(job) and LIBRARIES[name].create_estimator(job) is not None


def fit_estimator(name: str, job: Job, data: Dataset):
    model = LIBRARIES[name].create_estimator(job)
    if name == "catboost" and hasattr(data.X, "select_dtypes"):
        model.set_params(cat_features=list(data.X.select_dtypes(exclude=["number", "bool"])))
    n_rows = min(MAX_TRAINING_ROWS, MAX_TRAINING_ELEMENTS // data.X.shape[1])
    return LIBRARIES[name].fit(model, data.head(n_rows))


def get_predict_function(name: str, job: Job, model):
    if name == "xgboost":
        return model.get_booster().inplace_predict
    return model.predict_proba if job.uses_probabilities else model.predict


def measure_min_seconds(predict, X) -> float:
    predict(X)
    times, end = [], time.perf_counter() + REPEAT_BUDGET_SECONDS
    while len(times) < MIN_REPEATS or time.perf_counter() < end:
        start = time.perf_counter()
        predict(X)
        times.append(time.perf_counter() - start)
    return min(times)


def compare_libraries(case, peers, row_counts=(None,)):
    """Print a line per row count, and yield the fastest peer's time divided by arrayboost's."""
    job = case.job.configure_for(data := case.load_dataset())
    library_names = [name for name in (ARRAYBOOST, *peers) if is_supported(name, job, data.X)]
    with threadpool_limits(job.threads):
        predictors = {
            name: get_predict_function(name, job, fit_estimator(name, job, data))
            for name in library_names
        }
        for n_rows in row_counts:
            X = data.X[:n_rows] if n_rows else data.X
            times = {name: measure_min_seconds(predict, X) for name, predict in predictors.items()}
            seconds, peer = times.pop(ARRAYBOOST), min(times, key=times.get)
            cells = f"{X.shape[0]:,} | {seconds * 1e3:.3f} | {peer} | {times[peer] / seconds:.2f}"
            print(f"| {case.name} | {cells} |", flush=True)
            yield times[peer] / seconds


def print_header():
    print("\n| Case | Rows | Ours (ms) | Fastest peer | Its time ÷ ours |")
    print("| --- | ---: | ---: | --- | ---: |")


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.prediction", description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="substrings of case names")
    name_filters = parser.parse_args().only
    if not LIBRARIES["xgboost"].supports(DEFAULT_JOB):
        parser.error("XGBoost is not installed")

    print_header()
    ratios = []
    for case in (case for case in BATCH_CASES if any(part in case.name for part in name_filters)):
        is_boosting = case.job.task == "boosting"
        [ratio] = compare_libraries(case, ["xgboost" if is_boosting else "scikit-learn"])
        ratios += [ratio] * is_boosting
    if ratios:
        print(f"\nAgainst XGBoost: geometric mean {geometric_mean(ratios):.2f}", end=", ")
        print(f"minimum {min(ratios):.2f}.")

    print_header()
    for case, row_counts in LATENCY_CASES:
        if any(part in case.name for part in name_filters):
            list(compare_libraries(case, ["xgboost", "lightgbm", "catboost"], row_counts))


if __name__ == "__main__":
    main()
