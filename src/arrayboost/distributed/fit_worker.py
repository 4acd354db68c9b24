"""A worker's side of a fit on a cluster: the ordinary fit on its rows, reporting to the client."""

import time
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import Any

from arrayboost.distributed.attempt import WorkerResult
from arrayboost.distributed.transport import AttemptInterrupted, DaskTransport
from arrayboost.model.history import History
from arrayboost.training.callbacks.base import TrainingCallback
from arrayboost.training.run import Fit, FitMonitor, FitStart, TrainingRun
from arrayboost.training.state import TrainingState
from arrayboost.training.user_callbacks import IterationCallback

_PROGRESS_INTERVAL_SECONDS, _MIN_CHECKPOINT_INTERVAL_SECONDS = 0.2, 2.0
_TRAINING_TO_CHECKPOINT_TIME_RATIO = 50


class Message(Enum):
    """The first element of a message from rank 0 to the client."""

    PROGRESS = auto()
    BINNED = auto()
    """Every worker has binned a matrix, so its partitions can be released."""
    CHECKPOINT = auto()
    ITERATION = auto()
    """The client calls the user's callbacks, and replies with a stop reason or `CHECKPOINT`."""


CONTINUE = ""
"""The client's reply if there is no reason to stop."""

type ShardFit = Callable[[FitStart, FitMonitor, str, int, dict[str, Any]], Fit]
"""Takes the start, the monitor, `device`, `n_jobs` and the arguments of `fit`."""


@dataclass(frozen=True)
class FitJob:
    fit_shard: ShardFit
    start: FitStart
    """After a worker failure, the latest checkpoint."""
    device: str
    n_jobs: int | None
    constants: dict[str, Any] = field(default_factory=dict)
    """The arguments of `fit` that do not have an entry for each row."""
    shows_progress: bool = False
    has_callbacks: bool = False

    def __call__(self, transport: DaskTransport, arguments: dict[str, Any]) -> WorkerResult:
        """A finished result holds the fit and its warnings; any other, a checkpoint or None."""
        # Workers may be threads of one process, which must not share mutable parameters.
        fit_shard, start = deepcopy((self.fit_shard, self.start))
        n_jobs = transport.worker.state.nthreads if self.n_jobs in (None, -1) else self.n_jobs
        reporter = WorkerReporter(transport, self.shows_progress, self.has_callbacks)
        monitor = FitMonitor(reporter, reporter.create_callbacks)
        try:
            # For the same reason, only rank 0 may change the warning filters.
            recording = warnings.catch_warnings(record=True, action="always")
            with nullcontext([]) if transport.rank else recording as caught:
                fit = fit_shard(start, monitor, self.device, n_jobs, arguments | self.constants)
        except AttemptInterrupted:
            return WorkerResult(reporter.build_checkpoint and reporter.build_checkpoint())
        finally:
            # This reference cycle would keep the binned data until a garbage collection.
            reporter.build_checkpoint = None
        messages = [warning.message for warning in caught]
        return WorkerResult((None if transport.rank else fit, messages), is_finished=True)


class WorkerReporter(TrainingCallback):
    """Checks for cancellation in every training loop. Rank 0 also reports to the client."""

    def __init__(self, transport: DaskTransport, shows_progress: bool, has_callbacks: bool) -> None:
        self.transport, self.is_root = transport, transport.rank == 0
        self.shows_progress, self.has_callbacks = shows_progress and self.is_root, has_callbacks
        self.build_checkpoint: Callable[[], Fit] | None = None
        self._binned_names: set[str] = set()
        self._next_progress_time = 0.0
        self._next_checkpoint_time = time.monotonic() + _MIN_CHECKPOINT_INTERVAL_SECONDS

    def create_callbacks(self, run: TrainingRun[Any]) -> list[TrainingCallback]:
        forwarding = [IterationCallback(self._forward_iteration, run)] if self.has_callbacks else []
        return [_Checkpointer(self, run), *forwarding]

    def before_training(self, state: TrainingState[Any]) -> None:
        self._report_binned("X")
        self._next_progress_time = 0.0

    def before_iteration(self, state: TrainingState[Any]) -> None:
        self.transport.raise_if_cancelled()
        if self.shows_progress and time.monotonic() > self._next_progress_time:
            self.transport.notify_client(
                Message.PROGRESS, state.label, state.iterations, state.n_completed
            )
            self._next_progress_time = time.monotonic() + _PROGRESS_INTERVAL_SECONDS

    def update_checkpoint(self, run: TrainingRun[Any], state: TrainingState[Any]) -> None:
        self._report_binned("X_val")
        if not state.n_completed:
            return
        # Building a model is slow, so it is deferred until a checkpoint is needed.
        self.build_checkpoint = partial(run.build_checkpoint, state.take_snapshot())
        if self.is_root and (start_time := time.monotonic()) > self._next_checkpoint_time:
            # The client needs a copy in case every worker fails.
            self.transport.query_client(Message.CHECKPOINT, self.build_checkpoint())
            interval = _TRAINING_TO_CHECKPOINT_TIME_RATIO * (time.monotonic() - start_time)
            interval = max(interval, _MIN_CHECKPOINT_INTERVAL_SECONDS)
            self._next_checkpoint_time = start_time + interval

    def _report_binned(self, name: str) -> None:
        if name not in self._binned_names:
            self._binned_names.add(name)
            self.transport.communicator.allgather(None)
            if self.is_root:
                self.transport.notify_client(Message.BINNED, name)

    def _forward_iteration(
        self,
        n_completed: int,
        n_iterations: int,
        history: History,
        build_checkpoint: Callable[[], Fit],
    ) -> str | None:
        """The `IterationHandler` that has the client call the user's callbacks."""
        reply = None
        if self.is_root:
            query_client = self.transport.query_client
            reply = query_client(Message.ITERATION, n_completed, n_iterations, history)
            while reply is Message.CHECKPOINT:
                reply = query_client(Message.CHECKPOINT, build_checkpoint())
        return self.transport.communicator.allgather(reply)[0] or None


class _Checkpointer(TrainingCallback):
    def __init__(self, reporter: WorkerReporter, run: TrainingRun[Any]) -> None:
        self.reporter, self.run = reporter, run

    def before_iteration(self, state: TrainingState[Any]) -> None:
        self.reporter.update_checkpoint(self.run, state)
