"""An attempt runs a job once, as one task on each worker that has rows, monitored by the client.

It ends when rank 0 finishes, a task raises an error, or a worker fails. After a worker failure the
caller can persist the partitions again and start another attempt.
"""

import asyncio
import math
import time
import traceback
import uuid
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, CancelledError, ThreadPoolExecutor, wait
from typing import Any, NamedTuple, Self

from distributed import Client, KilledWorker

from arrayboost.data.partitioned import Partitions
from arrayboost.data.shard import RowShard
from arrayboost.distributed.placement import (
    POLL_INTERVAL_SECONDS,
    DaskInput,
    PersistedPartitions,
    distribute_columns,
)
from arrayboost.distributed.scheduler_state import get_paused_workers
from arrayboost.distributed.transport import (
    AttemptInterrupted,
    DaskTransport,
    register_handlers,
    request_message,
)

_SURVIVOR_TIMEOUT_SECONDS = 5.0
"""How long the client waits for the other workers' partial results after a worker failure."""
START_TIMEOUT_SECONDS = 10.0
"""How long a paused worker may delay the start before the attempt is abandoned."""
_STARTED = "started"


class WorkerResult(NamedTuple):
    """The outcome of one worker's task. `value` is partial unless `is_finished`."""

    value: Any = None
    is_finished: bool = False
    error: Exception | None = None


type Job = Callable[[DaskTransport, dict[str, Any]], WorkerResult]
"""Receives, by name, each matrix as `Partitions` and each column's values for the local rows."""


class PartitionLocations(NamedTuple):
    """The Dask key, row count and worker rank of each partition of a matrix."""

    keys: tuple[Any, ...]
    sizes: tuple[int, ...]
    ranks: tuple[int, ...]
    example: Any


class WorkerTask:
    """The callable that each worker runs.

    It hides the partition keys, which Dask would treat as dependencies in a list or a tuple.
    """

    def __init__(
        self, job: Job, addresses: list[str], locations: dict[str, PartitionLocations]
    ) -> None:
        self.job, self.addresses, self.locations = job, addresses, locations
        self.attempt_id = uuid.uuid4().hex

    def __call__(self, rank: int, columns: dict[str, Any]) -> WorkerResult:
        transport = DaskTransport(self.attempt_id, rank, self.addresses)
        try:
            transport.communicator.allgather(None)
            if rank == 0:
                transport.notify_client(_STARTED)
            matrices = {
                name: _open_partitions(transport, locations)
                for name, locations in self.locations.items()
            }
            return self.job(transport, matrices | columns)
        except AttemptInterrupted:
            return WorkerResult()
        except Exception as error:
            error.add_note(f"On worker {self.addresses[rank]}:\n{traceback.format_exc()}")
            # The traceback's frames would keep the binned data alive.
            error.__traceback__ = error.__cause__ = error.__context__ = None
            return WorkerResult(error=error)
        finally:
            transport.close()


def _open_partitions(transport: DaskTransport, locations: PartitionLocations) -> Partitions:
    shard = RowShard(locations.sizes, locations.ranks, transport.communicator)
    return Partitions(
        shard, lambda index: transport.get_partition(locations.keys[index]), locations.example
    )


class Attempt:
    """The client's side of an attempt. Exiting the context cancels the tasks that still run."""

    def __init__(
        self,
        client: Client,
        job: Job,
        inputs: dict[str, DaskInput],
        persisted: dict[str, PersistedPartitions],
    ) -> None:
        self.client, self.inputs, self.persisted = client, inputs, persisted
        addresses = sorted(
            {address for matrix in persisted.values() for address in matrix.addresses if address}
        )
        locations = {name: _locate_partitions(persisted[name], addresses) for name in persisted}
        self.task, self.deadline = WorkerTask(job, addresses, locations), math.inf
        # `Future.result` blocks on a result that has just been lost, so threads call it.
        self.waiter_pool = ThreadPoolExecutor(len(addresses), "arrayboost")
        self.futures: dict[Any, Any] = {}
        """Maps each waiter, which is a future of `waiter_pool`, to its Dask future."""
        self.pending_ranks: dict[Any, int] = {}
        """Maps the waiter of each running task to its rank."""
        self.results: list[WorkerResult] = []
        """At the end, the result of rank 0 if it finished, or else the partial results."""
        self.reply: Any = None
        """Set by the caller to answer `DaskTransport.query_client` on rank 0."""
        self.request: Any = None
        """The latest request for a message from rank 0."""
        self.has_started, self.paused_since = False, math.inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self.request:
            self.request.cancel()
        self.client.cancel(list(self.futures.values()))
        self.futures.clear()
        self.waiter_pool.shutdown()

    def receive_message(self) -> tuple[Any, ...]:
        """Deliver `reply`, and return the next message from rank 0. The first call starts the job.

        Raises the job's error, or `AttemptInterrupted` when the attempt ends in any other way.
        """
        if not self.futures:
            self._submit_tasks()
        self._request_message()
        next_poll_time = time.monotonic() + POLL_INTERVAL_SECONDS
        while self.pending_ranks and time.monotonic() < self.deadline:
            awaited = [*self.pending_ranks, *filter(None, [self.request])]
            done = wait(awaited, POLL_INTERVAL_SECONDS, FIRST_COMPLETED).done
            for waiter in done & self.pending_ranks.keys():
                self._record_result(self.pending_ranks.pop(waiter), self._take_result(waiter))
            if self.request in done and (message := self._take_message()):
                return message
            if time.monotonic() > next_poll_time:
                next_poll_time = time.monotonic() + POLL_INTERVAL_SECONDS
                self._record_failed_workers()
                self._check_start_timeout()
        raise AttemptInterrupted

    def _request_message(self) -> None:
        reply, self.reply = self.reply, None
        request = request_message(self.client, self.task.addresses[0], self.task.attempt_id, reply)
        self.request = asyncio.run_coroutine_threadsafe(request, self.client.loop.asyncio_loop)

    def _take_message(self) -> tuple[Any, ...] | None:
        """Return the completed request's message if it is for the caller, or else request again."""
        try:
            message = self.request.result()
        except AttemptInterrupted:
            # A message or a reply may have been dropped, so this attempt cannot continue.
            self.request = None
            self._start_survivor_timeout()
            return None
        if message == (_STARTED,):
            self.has_started = True
        elif message:
            return tuple(message)
        self._request_message()
        return None

    def _check_start_timeout(self) -> None:
        """A paused worker continues a task that has started, but does not start one."""
        if self.has_started or not self._has_paused_worker():
            self.paused_since = math.inf
            return
        self.paused_since = min(self.paused_since, time.monotonic())
        if time.monotonic() - self.paused_since > START_TIMEOUT_SECONDS:
            raise AttemptInterrupted

    def _has_paused_worker(self) -> bool:
        return not get_paused_workers(self.client).isdisjoint(self.task.addresses)

    def _submit_tasks(self) -> None:
        client, addresses = self.client, self.task.addresses
        try:
            if not self._find_failed_ranks():
                client.run(register_handlers, workers=addresses)
                for rank, address in enumerate(addresses):
                    columns: dict[str, Any] = {}
                    for name, source in self.inputs.items():
                        columns |= distribute_columns(client, address, source, self.persisted[name])
                    self.pending_ranks[self._submit_task(rank, columns)] = rank
                    for future in columns.values():
                        future.release()
                return
        except (OSError, CancelledError):
            if not (self._find_failed_ranks() or self._has_paused_worker()):
                raise
        raise AttemptInterrupted

    def _submit_task(self, rank: int, columns: dict[str, Any]) -> Any:
        """Return the task's waiter."""
        key, workers = f"arrayboost-fit-{uuid.uuid4().hex}", [self.task.addresses[rank]]
        future = self.client.submit(self.task, rank, columns, key=key, workers=workers)
        self.futures[waiter := self.waiter_pool.submit(future.result)] = future
        return waiter

    def _take_result(self, waiter: Any) -> WorkerResult:
        """The result is empty if the task was cancelled or its worker failed."""
        self.futures.pop(waiter).release()
        is_lost = isinstance(waiter.exception(), CancelledError | KilledWorker)
        return WorkerResult() if is_lost else waiter.result()

    def _record_result(self, rank: int, result: WorkerResult) -> None:
        if result.error:
            raise result.error
        if result.is_finished and rank == 0:
            self.results = [result]
            raise AttemptInterrupted
        if not result.is_finished:
            self.results.append(result)
            self._start_survivor_timeout()

    def _record_failed_workers(self) -> None:
        failed_ranks = self._find_failed_ranks()
        for waiter, rank in list(self.pending_ranks.items()):
            if rank in failed_ranks:
                self._record_result(self.pending_ranks.pop(waiter), WorkerResult())

    def _start_survivor_timeout(self) -> None:
        self.deadline = min(self.deadline, time.monotonic() + _SURVIVOR_TIMEOUT_SECONDS)

    def _find_failed_ranks(self) -> list[int]:
        connected = self.client.nthreads()
        return [
            rank for rank, address in enumerate(self.task.addresses) if address not in connected
        ]


def _locate_partitions(persisted: PersistedPartitions, addresses: list[str]) -> PartitionLocations:
    keys = tuple(future.key for future in persisted.futures)
    ranks = tuple(addresses.index(address) if address else 0 for address in persisted.addresses)
    return PartitionLocations(keys, persisted.sizes, ranks, persisted.example)
