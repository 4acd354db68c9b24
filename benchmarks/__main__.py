"""Compare fit time, predict time, peak memory and test loss with the installed peer libraries."""

import argparse
from importlib import import_module
from pathlib import Path

from benchmarks import datasets, report
from benchmarks.jobs import LOSSES, Job
from benchmarks.libraries import LIBRARIES
from benchmarks.measurement import measure_in_subprocess

# Each task's default iteration count, tree depth and dataset shapes.
TASKS = {
    "boosting": (100, 6, ["10000x20", "100000x200", "1000000x28"]),
    "adaboost": (50, 1, ["100000x28"]),
    "forest": (100, None, ["100000x28"]),
}
ADABOOST_REGRESSION_DEPTH = 3


def parse_arguments():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--task", choices=TASKS, default="boosting")
    parser.add_argument(
        "--losses",
        nargs="+",
        choices=LOSSES,
        default=[None],
        help="by default log loss or squared error, depending on the target",
    )
    parser.add_argument("--shapes", nargs="+", help="ROWSxFEATURES or ROWSxFEATURESxCLASSES")
    parser.add_argument(
        "--data", type=Path, help="a directory of Parquet files with a 'target' column"
    )
    parser.add_argument("--frames", action="store_true", help="keep categorical columns")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--peers", nargs="*", choices=LIBRARIES, default=list(LIBRARIES))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--iterations", type=int)
    parser.add_argument("--depth", type=int)
    parser.add_argument("--repeats", type=int, default=5, help="the minimum time is reported")
    arguments = parser.parse_args()
    if arguments.data and not any(arguments.data.glob("*.parquet")):
        parser.error(f"there are no Parquet files in {arguments.data}")
    if arguments.task != "boosting" and set(arguments.losses) - {None, "log_loss", "squared_error"}:
        parser.error("with --task adaboost or forest, --losses must be log_loss or squared_error")
    if arguments.frames and (arguments.device != "cpu" or "catboost" in arguments.peers):
        parser.error("--frames requires --device cpu, and --peers without catboost")
    return arguments


def iterate_datasets(arguments, default_shapes, loss):
    for shape in arguments.shapes or ([] if arguments.data else default_shapes):
        yield datasets.make_synthetic(shape, loss)
    for path in sorted(arguments.data.glob("*.parquet")) if arguments.data else []:
        yield datasets.load_parquet(path, arguments.frames)


def main():
    arguments = parse_arguments()
    n_iterations, depth, shapes = TASKS[arguments.task]
    n_iterations, depth = arguments.iterations or n_iterations, arguments.depth or depth
    base_job = Job(arguments.task, n_iterations, depth, arguments.threads, arguments.device)
    selected_names = [name for name in LIBRARIES if name in (report.ARRAYBOOST, *arguments.peers)]
    libraries = {
        name: LIBRARIES[name] for name in selected_names if LIBRARIES[name].supports(base_job)
    }
    modules = dict.fromkeys(library.module for library in libraries.values())
    print(f"{base_job.task}: {n_iterations} iterations, depth {depth}", end=", ")
    print(f"{base_job.device}, {base_job.threads} threads")
    print(", ".join(f"{module} {import_module(module).__version__}" for module in modules))
    print(report.HEADER)
    results = {}
    for loss in arguments.losses:
        for data in iterate_datasets(arguments, shapes, loss):
            if not (job := base_job._replace(loss=loss).configure_for(data)):
                continue
            if job.task == "adaboost" and not (arguments.depth or job.is_classification):
                job = job._replace(depth=ADABOOST_REGRESSION_DEPTH)
            title = f"{data.name}, {loss}" if loss else data.name
            for name in [
                name for name in libraries if libraries[name].create_estimator(job) is not None
            ]:
                try:
                    result = measure_in_subprocess(name, job, data, arguments.repeats)
                except ValueError as error:
                    if name == report.ARRAYBOOST:
                        raise
                    print(f"| {title} | {name} | failed: {str(error).splitlines()[0]} | | | |")
                    continue
                results.setdefault(title, {})[name] = result
                print(report.format_row(title, name, result), flush=True)
    print(report.format_summary(results))


if __name__ == "__main__":
    main()
