"""Time a process's first fit with an empty cache of compiled kernels, and with a warm one.

Then time loading a model and predicting a row with an empty cache.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sklearn import datasets

import arrayboost as ab

FIXED_PARAMS = {"n_estimators": 100, "learning_rate": 0.1}
CASES = {
    "quick start": (ab.GradientBoostingClassifier(), datasets.load_breast_cancer),
    "default regressor": (ab.GradientBoostingRegressor(), datasets.load_diabetes),
    "plain classifier": (
        ab.GradientBoostingClassifier(**FIXED_PARAMS),
        datasets.load_breast_cancer,
    ),
    "plain, three classes": (ab.GradientBoostingClassifier(**FIXED_PARAMS), datasets.load_wine),
    "plain regressor": (ab.GradientBoostingRegressor(**FIXED_PARAMS), datasets.load_diabetes),
    "plain ranker": (ab.GradientBoostingRanker(**FIXED_PARAMS), datasets.load_wine),
    "AdaBoost classifier": (ab.AdaBoostClassifier(n_estimators=100), datasets.load_breast_cancer),
    "AdaBoost regressor": (ab.AdaBoostRegressor(n_estimators=100), datasets.load_diabetes),
    "forest classifier": (ab.RandomForestClassifier(), datasets.load_breast_cancer),
    "forest regressor": (ab.RandomForestRegressor(), datasets.load_diabetes),
    "tree": (ab.DecisionTreeClassifier(), datasets.load_breast_cancer),
}
LOADING_CASE = "load and predict"
LOADING_SCRIPT = """
import sys, time, numpy, sklearn.ensemble
times = [time.perf_counter()]
import arrayboost
times.append(time.perf_counter())
model = arrayboost.load(sys.argv[1])
times.append(time.perf_counter())
model.predict(numpy.zeros((1, model.n_features_in_)))
print(*numpy.diff([*times, time.perf_counter()]))
"""


def time_case(name: str) -> list[float]:
    """Return the seconds of this process's first fit, its first prediction and its second fit."""
    model, load = CASES[name]
    X, y = load(return_X_y=True, as_frame=True)
    model.set_params(random_state=0)
    seconds = []
    for function in (
        lambda: model.fit(X, y),
        lambda: model.predict(X[:3]),
        lambda: model.fit(X, y),
    ):
        start = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - start)
    return seconds


def time_case_in_subprocess(name: str, cache_directory: str) -> list[float]:
    return run_timed_script(["-m", "benchmarks.startup", "--in-process", name], cache_directory)


def time_loading() -> list[float]:
    """Return the seconds of the import after scikit-learn's, of `load` and of one prediction."""
    model = ab.GradientBoostingClassifier(random_state=0)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.abm")
        model.fit(*datasets.load_breast_cancer(return_X_y=True)).save(path)
        return run_timed_script(["-c", LOADING_SCRIPT, str(path)], directory)


def run_timed_script(arguments: list[str], cache_directory: str) -> list[float]:
    command = [sys.executable, *arguments]
    environment = os.environ | {"NUMBA_CACHE_DIR": cache_directory}
    output = subprocess.check_output(command, cwd=Path(__file__).parents[1], env=environment)
    return list(map(float, output.split()))


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.startup", description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="substrings of case names")
    parser.add_argument("--in-process", choices=CASES, help="time one case in this process")
    arguments = parser.parse_args()
    if arguments.in_process:
        print(*time_case(arguments.in_process))
        return
    print("| Case | First fit, cold cache (s) | First prediction | First fit, warm cache ", end="")
    print("| First prediction | Second fit |\n| --- | ---: | ---: | ---: | ---: | ---: |")
    for name in (name for name in CASES if any(part in name for part in arguments.only)):
        with tempfile.TemporaryDirectory() as cache_directory:
            seconds = time_case_in_subprocess(name, cache_directory)[:2] + time_case_in_subprocess(
                name, cache_directory
            )
        print(f"| {name} |", *(f"{value:.2f} |" for value in seconds), flush=True)
    if any(part in LOADING_CASE for part in arguments.only):
        print("\n| Case | Import (s) | Load | Predict a row | Total |")
        print("| --- | ---: | ---: | ---: | ---: |")
        seconds = time_loading()
        print(f"| {LOADING_CASE} |", *(f"{value:.3f} |" for value in [*seconds, sum(seconds)]))


if __name__ == "__main__":
    main()
