"""Time a converted model's prediction beside its original's, and its conversion."""

import argparse
from functools import partial
from time import perf_counter, process_time

import lightgbm
import numpy as np
import xgboost
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from threadpoolctl import threadpool_limits

from arrayboost import convert
from benchmarks import datasets

HEADER = """\
| Original | Input | Conversion, ms | Original, ms | Converted, ms | Speedup | Max difference |
| --- | --- | ---: | ---: | ---: | ---: | ---: |"""


def parse_arguments():
    parser = argparse.ArgumentParser("python -m benchmarks.conversion", description=__doc__)
    parser.add_argument("--shape", default="20000x28", help="ROWSxFEATURES[xCLASSES] to train on")
    parser.add_argument("--rows", type=int, default=50_000, help="to predict")
    parser.add_argument("--iterations", type=int, default=100)
    parser.add_argument("--threads", type=int, default=1, help="with 1, times are CPU times")
    parser.add_argument("--repeats", type=int, default=3, help="the minimum time is reported")
    return parser.parse_args()


def measure_min_seconds(function, arguments):
    read_clock, times = process_time if arguments.threads == 1 else perf_counter, []
    for _ in range(arguments.repeats):
        start = read_clock()
        function()
        times.append(read_clock() - start)
    return min(times)


def create_originals(arguments, is_frame):
    """The tree sizes are each library's defaults."""
    params = {"n_estimators": arguments.iterations, "n_jobs": arguments.threads, "random_state": 0}
    yield xgboost.XGBClassifier(enable_categorical=True, **params)
    yield lightgbm.LGBMClassifier(verbose=-1, **params)
    yield HistGradientBoostingClassifier(max_iter=arguments.iterations, early_stopping=False)
    if not is_frame:
        yield RandomForestClassifier(**params | {"n_estimators": arguments.iterations // 5 + 1})


def compare_predictions(original, X, arguments):
    """Return the cells of a row of the table, from the third."""
    converted = convert(original).set_params(n_jobs=arguments.threads)
    difference = np.abs(converted.predict_proba(X) - original.predict_proba(X)).max()
    predictors = (partial(model.predict_proba, X) for model in (original, converted))
    functions = partial(convert, original), *predictors
    seconds = [measure_min_seconds(function, arguments) for function in functions]
    speedup = seconds[1] / seconds[2]
    return [*(f"{value * 1e3:,.1f}" for value in seconds), f"{speedup:.1f}", f"{difference:.0e}"]


def main():
    arguments = parse_arguments()
    numeric = datasets.make_synthetic(arguments.shape)
    rows = np.arange(arguments.rows) % len(numeric.y_test)
    print(f"{numeric.name}, {arguments.iterations} iterations; predicting {len(rows):,} rows")
    print(HEADER)
    cases = {"array": numeric, "categories": datasets.convert_to_categorical(numeric)}
    with threadpool_limits(arguments.threads, "openmp"):
        for name, data in cases.items():
            X = data.X_test.take(rows, axis=0)
            for original in create_originals(arguments, is_frame=data is not numeric):
                cells = compare_predictions(original.fit(data.X, data.y), X, arguments)
                print(f"| {type(original).__name__} | {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
