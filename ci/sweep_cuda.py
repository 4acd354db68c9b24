"""Time fits on a GPU with other values for each constant in `launch_config`, and print the best.

One constant changes at a time, and every fit must give the same model. Run it from the repository's
root as `python -m ci.sweep_cuda`, or through `ci/gpu sweep`.
"""

import argparse
import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import geometric_mean
from unittest.mock import patch

import numpy as np

from arrayboost import (
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
    RandomForestClassifier,
)
from arrayboost.backends.cuda import launch_config, launcher
from tests import emulator
from tests.helpers import assert_same_model

ALTERNATIVES = {
    "boosting": {
        "MAX_GRAPH_CAPTURES": [0],
        "MIN_ROWS_PER_HISTOGRAM_SEGMENT": [512, 1024, 4096, 8192],
        "HISTOGRAM_BLOCKS_PER_PROCESSOR": [1, 3, 4],
        "GRID_STRIDE_BLOCKS_PER_PROCESSOR": [2, 4, 8, 16],
        "SEARCH_PARTS": [2, 4, 16, 32],
        "SEARCH_BLOCKS_PER_PROCESSOR": [1, 8, 32],
        "MAX_LEAF_SUMS_SHARED_BYTES": [8 << 10, 16 << 10, 64 << 10],
        "HISTOGRAM_THREADS_PER_BLOCK": [256, 1024],
        "MIN_RESIDENT_BLOCKS": [1, 3],
        "MAX_PARTITION_ROWS_PER_THREAD": [2, 4, 12],
        "MAX_SHARED_PARTITION_NODES": [16, 256],
        "SIZE_SAMPLE_RUN_ROWS": [4, 32],
        "SIZE_SAMPLE_ROWS_PER_NODE": [32, 256],
        "MAX_BATCH_ITERATIONS": [16, 50],
        "MAX_BATCH_ELEMENTS": [1 << 30],
        "MAX_BATCH_RECORD_BYTES": [16 << 10],
        "MAX_HOST_BOUND_ELEMENTS": [0],
        "MIN_ROWS_PER_SHARED_HISTOGRAM": [16, 256],
        "BINNING_FEATURES_PER_THREAD": [4, 32],
        "MAX_BEST_FIRST_LEAVES": [128],
        "INITIAL_LEVELS_PER_DOUBLING": [2, 4],
    },
    "absolute_error": {
        "MAX_SELECTION_BINS": [1 << 16, 1 << 22],
        "MIN_PREFIX_BITS_TO_COMPACT": [8, 32],
        "MAX_SELECTION_GROUPS": [0],
    },
    "roc_auc": {
        "SORT_KEYS_PER_THREAD": [4, 16],
        "SORT_CHUNKS_PER_GROUP": [16, 64],
        "MAX_SORT_CHUNKS": [256, 4096],
    },
    "ranking": {"MAX_ROWS_RANKED_BY_COUNTING": [64]},
    "linear_tree": {"MAX_COPIED_MOMENT_NODES": [1024, 16384]},
    "forest": {
        "MIN_ROWS_PER_CHUNK": [512, 8192],
        "MAX_CHUNKS": [64, 1024],
        "MAX_CANDIDATES_PER_LEVEL": [1 << 19, 1 << 23],
        "MAX_SCRATCH_BYTES": [32 << 20, 512 << 20],
        "MAX_ASYNC_DEPTH": [8, 12],
        "MAX_SMALL_NODE_ROWS": [12, 48],
    },
}
SHAPES = {"boosting": ["100000x200", "1000000x28", "10000000x28"], "forest": ["500000x28"]}
DEFAULT_SHAPES, DEFAULT_ITERATIONS, QUERY_ROWS = ["1000000x28"], 50, 100
N_ITERATIONS = {"forest": 3}


def is_compiled_in(name):
    paths = (Path(launch_config.__file__).parent / "kernels").glob("*.py")
    is_referenced = any(re.search(rf"\b{name}\b", path.read_text("utf-8")) for path in paths)
    return is_referenced or name == "MIN_RESIDENT_BLOCKS"


def generate_variant(name, value):
    """Call this in a new process: the kernels' modules read the constants on import."""
    setattr(launch_config, name, value)
    from ci import generate_cuda

    return generate_cuda.generate_source()


def generate_variants(alternatives):
    """Return the CUDA source for each (name, value) whose constant is compiled into the kernels."""
    pairs = [(k, v) for k, values in alternatives.items() if is_compiled_in(k) for v in values]
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(mp_context=context, max_tasks_per_child=1) as processes:
        futures = {pair: processes.submit(generate_variant, *pair) for pair in pairs}
        return {pair: future.result() for pair, future in futures.items()}


@contextmanager
def override_constant(name, value, source):
    with ExitStack() as stack:
        stack.enter_context(patch.object(launch_config, name, value))
        if source:
            stack.enter_context(patch.object(launcher, "read_cuda_source", lambda: source))
            launcher.clear_kernel_cache()
            stack.callback(launcher.clear_kernel_cache)
        yield


def make_dataset(shape):
    import cupy

    n_rows, n_features = map(int, shape.split("x"))
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_features), np.float32)
    signal = np.sin(X[:, :8]).sum(axis=1) + X[:, 0] * X[:, -1] + rng.standard_normal(n_rows)
    return cupy.asarray(X), cupy.asarray(signal > 0)


def make_model(task, n_iterations):
    if task == "forest":
        return RandomForestClassifier(n_iterations, random_state=0)
    parameters = {"n_estimators": n_iterations, "learning_rate": 0.1, "max_depth": 6}
    if task == "absolute_error":
        return GradientBoostingRegressor(loss=task, **parameters)
    if task == "ranking":
        return GradientBoostingRanker(**parameters)
    if task == "linear_tree":
        parameters["linear_tree"] = True
    if task == "roc_auc":
        parameters |= {"scoring": task, "n_iter_no_change": n_iterations, "random_state": 0}
    return GradientBoostingClassifier(**parameters)


def fit_model(model, dataset):
    X, y = dataset
    if isinstance(model, GradientBoostingRanker):
        return model.fit(X, y, qid=np.arange(len(y)) // QUERY_ROWS)
    return model.fit(X, y)


def time_fit(model, dataset, n_repeats):
    """Return the minimum in seconds. Each fit ends with a download, which synchronizes."""
    seconds = []
    for _ in range(n_repeats):
        start = time.perf_counter()
        fit_model(model, dataset)
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def run_sweep(task, alternatives, shapes, n_iterations, n_repeats):
    """Print each timing, and return one summary line per constant."""
    sources, datasets, summaries = (
        generate_variants(alternatives),
        list(map(make_dataset, shapes)),
        [],
    )
    baseline_models = [fit_model(make_model(task, n_iterations), dataset) for dataset in datasets]
    print(
        f"\n| Milliseconds for {task}, {n_iterations} iterations | Value | {' | '.join(shapes)} |"
    )
    print("| --- |" + " ---: |" * (1 + len(shapes)))
    for name, other_values in alternatives.items():
        default, means = getattr(launch_config, name), {}
        # The default is timed again for each constant, in case the GPU's clock rate drifts.
        for value in (default, *other_values):
            seconds, model = [], make_model(task, n_iterations)
            with override_constant(name, value, sources.get((name, value))):
                for dataset, baseline_model in zip(datasets, baseline_models, strict=True):
                    seconds.append(time_fit(model, dataset, n_repeats))
                    assert_same_model(model, baseline_model)
            means[value] = geometric_mean(seconds)
            print(f"| {name} | {value} | {' | '.join(f'{1e3 * s:.1f}' for s in seconds)} |")
        best = min(means, key=means.get)
        summaries.append(
            f"{name} = {best}  # {means[best] / means[default]:.3f} of {default}'s time"
        )
    return summaries


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    all_names = [name for constants in ALTERNATIVES.values() for name in constants]
    parser.add_argument("--constants", nargs="+", choices=all_names, default=all_names)
    parser.add_argument("--shapes", nargs="+", help="ROWSxFEATURES")
    parser.add_argument("--iterations", type=int)
    parser.add_argument("--repeats", type=int, default=4, help="the first may have to compile")
    parser.add_argument(
        "--emulate", action="store_true", help="use the emulator; times are meaningless"
    )
    arguments = parser.parse_args(argv)
    if arguments.emulate:
        emulator.install()
    for task, constants in ALTERNATIVES.items():
        if selected := {name: constants[name] for name in constants if name in arguments.constants}:
            shapes, n_iterations = (
                arguments.shapes or SHAPES.get(task, DEFAULT_SHAPES),
                arguments.iterations or N_ITERATIONS.get(task, DEFAULT_ITERATIONS),
            )
            summaries = run_sweep(task, selected, shapes, n_iterations, arguments.repeats)
            print("\nThe best, by geometric mean:", *summaries, sep="\n")


if __name__ == "__main__":
    main()
