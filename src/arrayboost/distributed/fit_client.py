"""The client's side of a fit on a cluster: it runs attempts, each from the latest checkpoint."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import dask
import numpy as np
from distributed import Client, get_client

from arrayboost.arrays import is_dask
from arrayboost.data.validation import check_array_like, check_shape
from arrayboost.distributed.attempt import Attempt, WorkerResult
from arrayboost.distributed.fit_worker import CONTINUE, FitJob, Message
from arrayboost.distributed.placement import DaskInput, PersistedPartitions, persist_partitions
from arrayboost.distributed.transport import AttemptInterrupted
from arrayboost.model.history import History
from arrayboost.training.callbacks.progress import ProgressBar
from arrayboost.training.run import Fit, FitStart
from arrayboost.training.user_callbacks import CallbackContainer
from arrayboost.user_warnings import warn_user

_SUFFIX_PATTERN = re.compile(r"(_val| of eval_set\[\d+\]|)$")
"""Matches the part of an argument's name that says which matrix it belongs to."""


class _BarState(NamedTuple):
    """A progress bar, which advances as `iterations` is consumed."""

    label: str
    iterations: Iterator[int]
    position: int


class ClusterFit:
    def __init__(
        self,
        job: FitJob,
        arguments: dict[str, Any],
        progress: ProgressBar,
        handler: CallbackContainer,
        keeps_partitions: bool,
    ) -> None:
        """`arguments` are those of `fit`. `keeps_partitions` keeps them in memory after binning."""
        self.client, self.progress, self.handler = _get_client(), progress, handler
        self.keeps_partitions, constants = keeps_partitions, dict(arguments)
        matrix_names = [name for name in reversed(constants) if name == f"X{_get_suffix(name)}"]
        self.sources = {
            name: _pop_input(constants, name)
            for name in matrix_names
            if constants[name] is not None
        }
        self.job = replace(
            job,
            constants=constants,
            shows_progress=progress.is_enabled,
            has_callbacks=bool(handler.callbacks),
        )
        self.checkpoint = job.start
        self._release_stacks = {"X": ExitStack(), "X_val": ExitStack()}
        """The second holds the partitions of every evaluation set."""
        self._bar_stack, self._bar = ExitStack(), _BarState("", iter(()), 0)
        self._n_reported, self._stop_reason = 0, CONTINUE

    def run(self) -> Fit:
        with self._bar_stack:
            fit, worker_warnings = self._run_attempts()
        for warning in worker_warnings:
            warn_user(warning)
        return self._merge_segments(fit)

    def _run_attempts(self) -> tuple[Fit, list[Warning]]:
        n_failures, expected_n_rows = 0, None
        while n_failures <= dask.config.get("distributed.scheduler.allowed-failures"):
            with self._release_stacks["X"], self._release_stacks["X_val"]:
                persisted = self._persist_inputs(had_workers=expected_n_rows is not None)
                n_rows = sum(persisted["X"].sizes)
                if expected_n_rows not in (None, n_rows):
                    raise RuntimeError(
                        f"X has {n_rows} rows after recomputation following a worker failure; "
                        f"expected {expected_n_rows}. X must be deterministic."
                    )
                expected_n_rows, initial_checkpoint = n_rows, self.checkpoint
                results = self._run_attempt(persisted)
            if results and results[0].is_finished:
                fit, worker_warnings = results[0].value
                return fit, worker_warnings
            for result in results:
                self._update_checkpoint(result.value)
            n_failures = n_failures + 1 if self.checkpoint is initial_checkpoint else 1
        raise RuntimeError(
            f"The fit lost a worker {n_failures} times without finishing an iteration. Check the "
            "workers' logs: they may be out of memory, or unable to reach each other."
        )

    def _persist_inputs(self, had_workers: bool) -> dict[str, PersistedPartitions]:
        persisted = {}
        for name, source in self.sources.items():
            release_stack = self._release_stacks["X" if name == "X" else "X_val"]
            persisted[name] = persist_partitions(self.client, source, had_workers, release_stack)
        for partitions in persisted.values():
            check_shape((sum(partitions.sizes), np.shape(partitions.example)[1]))
        return persisted

    def _run_attempt(self, persisted: dict[str, PersistedPartitions]) -> list[WorkerResult]:
        job = replace(self.job, start=self.checkpoint)
        if job.device == "auto":
            job = replace(job, device="cuda" if persisted["X"].is_on_gpu else "cpu")
        attempt = Attempt(self.client, job, self.sources, persisted)
        try:
            with attempt:
                while True:
                    self._handle_message(attempt, *attempt.receive_message())
        except AttemptInterrupted:
            return attempt.results

    def _handle_message(self, attempt: Attempt, message: Message, *details: Any) -> None:
        match message:
            case Message.PROGRESS:
                self._advance_bar(*details)
            case Message.BINNED if not self.keeps_partitions:
                self._release_stacks[details[0]].close()
            case Message.CHECKPOINT:
                self._update_checkpoint(*details)
                attempt.reply = CONTINUE
            case Message.ITERATION:
                attempt.reply = self._call_callbacks(attempt, *details)

    def _merge_segments(self, fit: Fit) -> Fit:
        """Record all the attempts as one call to `fit`."""
        segments = fit.result.segments[: len(self.job.start.result.segments) + 1]
        return Fit(fit.model, replace(fit.result, segments=segments))

    def _update_checkpoint(self, fit: Fit | None) -> None:
        n_iterations = self.checkpoint.model.n_iterations if self.checkpoint.model else 0
        if fit is not None and fit.model.n_iterations > n_iterations:
            self.checkpoint = FitStart(*self._merge_segments(fit))

    def _advance_bar(self, label: str, iterations: range, position: int) -> None:
        if label != self._bar.label or position < self._bar.position:
            self._bar_stack.close()
            bar = self._bar_stack.enter_context(self.progress.create_bar(iterations, label))
            self._bar = _BarState(label, iter(bar), -1)
        list(islice(self._bar.iterations, position - self._bar.position))
        self._bar = self._bar._replace(position=position)

    def _call_callbacks(
        self, attempt: Attempt, n_completed: int, n_iterations: int, history: History
    ) -> str:
        """Return the reply. An iteration that is repeated after a failure is reported only once."""

        def fetch_checkpoint() -> Fit:
            attempt.reply = Message.CHECKPOINT
            _, fit = attempt.receive_message()
            return self._merge_segments(fit)

        if n_completed > self._n_reported:
            stop_reason = self.handler(n_completed, n_iterations, history, fetch_checkpoint)
            self._n_reported, self._stop_reason = n_completed, stop_reason or CONTINUE
        return self._stop_reason if n_completed == self._n_reported else CONTINUE


def _get_client() -> Client:
    try:
        return get_client()
    except ValueError:
        raise ValueError(
            "X is a Dask collection, but there is no cluster to train on. Start one with "
            "dask.distributed.Client(), or pass X.compute()."
        ) from None


def _get_suffix(argument_name: str) -> str:
    return next(_SUFFIX_PATTERN.finditer(argument_name))[0]


def _pop_input(arguments: dict[str, Any], matrix_name: str) -> DaskInput:
    """Remove a matrix from `arguments`, with those that have an entry for each of its rows."""
    X, suffix = arguments.pop(matrix_name), _get_suffix(matrix_name)
    names = [
        name
        for name, value in arguments.items()
        if _get_suffix(name) == suffix and (is_dask(value) or np.ndim(value))
    ]
    return DaskInput(X, {name: arguments.pop(name) for name in names}, check_array_like)
