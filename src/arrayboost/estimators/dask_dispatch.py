"""`fit` and prediction for a Dask collection. Dask is optional, so it is imported on first use."""

from copy import copy
from functools import partial
from typing import Any

from arrayboost.data.streaming.reader import StreamedFrame
from arrayboost.estimators.fitting.evaluation_sets import EvaluationInput
from arrayboost.estimators.inputs import InputLayout
from arrayboost.training.callbacks.progress import ProgressBar
from arrayboost.training.run import Fit, FitMonitor, FitStart
from arrayboost.training.user_callbacks import CallbackContainer


def fit_on_cluster(
    estimator: Any,
    start: FitStart,
    progress: ProgressBar,
    handler: CallbackContainer,
    X: Any,
    arguments: dict[str, Any],
) -> Fit:
    from arrayboost.distributed.fit_client import ClusterFit
    from arrayboost.distributed.fit_worker import FitJob
    from arrayboost.distributed.partitions import make_example_rows

    make_example_rows(X)  # Validates the type and shape of X.
    _check_has_no_external_estimator(estimator, start)
    if isinstance(arguments.get("X_val"), StreamedFrame):
        raise ValueError("On a cluster, X_val must be a Dask collection or be in memory.")
    unfitted = copy(estimator)
    for name in ("model_", "fit_result_"):
        vars(unfitted).pop(name, None)
    job = FitJob(partial(fit_shard, unfitted), start, estimator.device, estimator.n_jobs)
    # Rows of weight 0 get their out-of-bag predictions from the raw partitions, after training.
    keeps_partitions = bool(getattr(estimator, "oob_score", False))
    arguments = {"X": X} | _flatten_eval_sets(arguments)
    return ClusterFit(job, arguments, progress, handler, keeps_partitions).run()


def fit_shard(
    estimator: Any,
    start: FitStart,
    monitor: FitMonitor,
    device: str,
    n_jobs: int,
    arguments: dict[str, Any],
) -> Fit:
    """Run one worker's part of a fit. `arguments` holds its partitions of X and their rows."""
    estimator = copy(estimator)
    estimator.device, estimator.n_jobs = device, n_jobs
    _, fit = estimator._fit_locally(
        start, lambda output_device: monitor, **_nest_eval_sets(arguments)
    )
    return fit


def _flatten_eval_sets(arguments: dict[str, Any]) -> dict[str, Any]:
    """Make each array of `eval_sets` an argument, since a cluster places those by name."""
    if (eval_sets := arguments.get("eval_sets")) is None:
        return arguments
    flat_arguments = {
        _format_eval_name(field, index): value
        for index, inputs in enumerate(eval_sets)
        for field, value in inputs._asdict().items()
    }
    return arguments | flat_arguments | {"eval_sets": None}


def _nest_eval_sets(arguments: dict[str, Any]) -> dict[str, Any]:
    arguments, eval_sets = dict(arguments), list[EvaluationInput]()
    while _format_eval_name("X", len(eval_sets)) in arguments:
        names = [_format_eval_name(field, len(eval_sets)) for field in EvaluationInput._fields]
        eval_sets.append(EvaluationInput(*map(arguments.pop, names)))
    return arguments | {"eval_sets": eval_sets} if "eval_sets" in arguments else arguments


def _format_eval_name(field: str, index: int) -> str:
    return f"{field} of eval_set[{index}]"


def _check_has_no_external_estimator(estimator: Any, start: FitStart) -> None:
    has_init = hasattr(getattr(estimator, "init", None), "fit")
    has_init |= start.model is not None and start.model.init_estimator is not None
    if has_init or estimator._select_layout(start) is InputLayout.EXTERNAL:
        raise ValueError(
            "On a cluster only arrayboost's trees can be trained, since an external estimator "
            "would need all the rows on one worker. Instead of init, pass its raw predictions as "
            "offset."
        )


def predict_lazily(estimator: Any, method: str, X: Any, offset: Any = None, **options: Any) -> Any:
    """Return a Dask array that calls `method` on each partition of X and its offsets."""
    from arrayboost.distributed.partitions import make_example_rows, map_partitions

    # Copies, so that a later fit changes no prediction. Dask supplies the parallelism.
    on_workers, on_client = copy(estimator), copy(estimator)
    on_workers.n_jobs, on_client.device = estimator.n_jobs or 1, "cpu"
    offsets = [] if offset is None else [offset]
    example = _call_method(on_client, method, options, make_example_rows(X), *[0] * len(offsets))
    return map_partitions(partial(_call_method, on_workers, method, options), example, X, *offsets)


def _call_method(
    estimator: Any, method: str, options: dict[str, Any], X: Any, offset: Any = None
) -> Any:
    return getattr(estimator, method)(
        X, **options, **({} if offset is None else {"offset": offset})
    )
