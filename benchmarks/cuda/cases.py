"""The GPU benchmark's workloads, in descending order of importance."""

import multiprocessing
from typing import NamedTuple

from benchmarks.jobs import Job

DEFAULT_JOB = Job("boosting", 100, 6, multiprocessing.cpu_count(), "cuda", "log_loss")


class Case(NamedTuple):
    name: str
    n_rows: int = 1_000_000
    n_features: int = 28
    job: Job = DEFAULT_JOB
    n_classes: int = 2
    """Used only if the job's loss is a classification loss."""
    operation: str = "fit"
    """What is timed: "fit", "first_fit" (with empty caches), "predict" or "shap"."""
    input_format: str = "device"
    """"device" for CuPy; in host memory, "host", "frame", "categorical" or "sparse"."""
    subsample: float = 1.0
    max_features: float = 1.0
    """The fraction of features that is sampled at each node."""
    uses_defaults: bool = False
    """If True, each library keeps its default parameters, except `job.n_iterations` if set."""
    n_test_rows: int = 100_000
    n_prediction_rows: int = 0
    target_seconds: float | None = None

    @property
    def is_equal_work_fit(self) -> bool:
        """Whether every library fits with the same settings, so that its ratios enter the means."""
        return self.operation == "fit" and self.job.task == "boosting" and not self.uses_defaults

    def shrink(self) -> "Case":
        """Return the case at a size that the emulator runs in about a second."""
        job = self.job._replace(
            n_iterations=2,
            depth=self.job.depth and min(self.job.depth, 2),
            max_leaves=self.job.max_leaves and 4,
            threads=1,
        )
        return self._replace(
            n_rows=200,
            n_features=6,
            job=job,
            n_test_rows=100,
            n_prediction_rows=min(self.n_prediction_rows, 10),
        )


def select_cases(substrings):
    return [case for case in CASES if any(part in case.name for part in substrings)]


def _make_job(**fields):
    return DEFAULT_JOB._replace(**fields)


def _make_inference_case(operation, n_rows):
    name = f"{operation}, {n_rows:,} {'row' if n_rows == 1 else 'rows'}"
    return Case(name, operation=operation, n_prediction_rows=n_rows)


# The limit exceeds the iteration count, so that every library evaluates every iteration.
_VALIDATED_JOB = _make_job(n_iter_no_change=1000)

CASES = [
    # This case must be first: it leaves the caches warm for the others.
    Case("first fit, 100k x 28", 100_000, 28, operation="first_fit", target_seconds=10),
    Case("plain, 1M x 28"),
    Case(
        "tall, 10M x 64, depth 8",
        10_000_000,
        64,
        _make_job(depth=8, n_iterations=200),
        target_seconds=0.74,
    ),
    Case("wide, 200k x 2000", 200_000, 2000, _make_job(n_iterations=50)),
    Case("deep, 1M x 28, depth 12", job=_make_job(depth=12, n_iterations=30)),
    Case(
        "best-first, 1M x 28, 255 leaves",
        job=_make_job(depth=None, max_leaves=255, n_iterations=30),
    ),
    Case("7 classes, 500k x 54", 500_000, 54, _make_job(n_iterations=30), n_classes=7),
    Case("validated, 1M x 28", job=_VALIDATED_JOB),
    # These five are adjacent, because they share one fitted model.
    *(_make_inference_case("predict", n_rows) for n_rows in (1, 1000, 100_000, 10_000_000)),
    _make_inference_case("shap", 10_000),
    Case("row-sampled, 1M x 28", subsample=0.5),
    Case("column-sampled, 500k x 200", 500_000, 200, max_features=0.3),
    Case("host array, 4M x 28", 4_000_000, input_format="host"),
    Case("categorical frame, 1M x 28", input_format="categorical"),
    Case("ranking, 1M x 64", 1_000_000, 64, _make_job(loss="ndcg", n_iterations=50)),
    Case("tall, 10M x 28", 10_000_000),
    Case("small, 100k x 28", 100_000),
    Case("numeric frame, 1M x 28", input_format="frame"),
    Case("AdaBoost, 1M x 28", job=_make_job(task="adaboost", depth=1)),
    Case("forest, 500k x 28", 500_000, job=_make_job(task="forest", depth=12, n_iterations=20)),
    Case("sparse, 200k x 5000", 200_000, 5000, _make_job(n_iterations=30), input_format="sparse"),
    Case("defaults, 100k x 28", 100_000, job=_make_job(n_iterations=None), uses_defaults=True),
    Case("squared error, 1M x 28", job=_make_job(loss="squared_error")),
    Case("absolute error, 1M x 28", job=_make_job(loss="absolute_error")),
]
