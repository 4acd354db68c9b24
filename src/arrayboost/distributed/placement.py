"""Placement computes the partitions of X, and sends each worker the columns for its rows.

A column is any per-row argument of `fit`, such as y or `sample_weight`. The partitions of X stay on
the workers that computed them. Columns may be partitioned differently, and are sliced to match.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import is_cupy_array
from distributed import Client, wait

from arrayboost.arrays import Array, ArrayDevice, is_dask
from arrayboost.distributed.partitions import get_delayed_partitions, make_example_rows
from arrayboost.distributed.scheduler_state import are_tasks_blocked, get_paused_workers

STALL_TIMEOUT_SECONDS = 5.0
NO_WORKERS_TIMEOUT_SECONDS = 30.0
PAUSE_TIMEOUT_SECONDS = 120.0
POLL_INTERVAL_SECONDS = 0.5

type RowRange = tuple[int, int]


class DaskInput(NamedTuple):
    """A matrix and its columns, as passed to `fit`."""

    X: Any
    columns: dict[str, Any]
    """Arrays or Dask collections with one entry per row of X, by argument name."""
    convert_column: Callable[[Any, str], Array]
    """Converts a column or one of its partitions to an array, from its values and its name."""


class PersistedPartitions(NamedTuple):
    """A `DaskInput` whose partitions are in the workers' memory."""

    futures: list[Any]
    sizes: tuple[int, ...]
    addresses: list[str | None]
    """The worker of each partition; None for an empty partition."""
    is_on_gpu: bool
    example: Any
    columns: dict[str, Any]
    """Each value is an array on the client, or a tuple of futures and their row counts."""


def persist_partitions(
    client: Client, source: DaskInput, had_workers: bool, release_stack: ExitStack
) -> PersistedPartitions:
    """Compute the partitions of `source`, and assign each to a worker that holds it.

    If `had_workers`, a cluster without workers has failed and is not merely starting. Closing
    `release_stack` releases the partitions, which Dask drops unless the user has persisted them.
    """
    arguments = {"X": source.X} | source.columns
    collections = {name: values for name, values in arguments.items() if is_dask(values)}
    try:
        futures = _compute_partitions(client, collections, release_stack)
        if "X" not in collections:
            futures["X"] = _release_on_exit(release_stack, client.scatter([source.X], hash=False))
        with ExitStack() as stack:
            queries = {
                name: _release_on_exit(stack, client.map(_inspect_partition, parts, pure=False))
                for name, parts in futures.items()
            }
            _wait_unless_stalled(client, list(chain(*queries.values())), had_workers)
            metadata = client.gather(queries)
    except CancelledError as error:
        raise _make_lost_partitions_error() from error

    sizes = {name: tuple(size for size, _ in entries) for name, entries in metadata.items()}
    columns: dict[str, Any] = {
        name: (futures[name], sizes[name])
        if name in collections
        else source.convert_column(values, name)
        for name, values in source.columns.items()
    }
    n_rows = sum(sizes["X"])
    for name, column in columns.items():
        if (length := sum(sizes[name]) if name in collections else column.shape[0]) != n_rows:
            raise ValueError(
                f"X and {name} have inconsistent numbers of samples: {n_rows} and {length}."
            )
    example = make_example_rows(source.X) if "X" in collections else source.X[:1]
    addresses = _assign_workers(client, futures["X"], sizes["X"])
    is_on_gpu = any(is_cupy for _, is_cupy in metadata["X"])
    return PersistedPartitions(futures["X"], sizes["X"], addresses, is_on_gpu, example, columns)


def _release_on_exit(stack: ExitStack, futures: list[Any]) -> list[Any]:
    """Left to the garbage collector, futures and their data can outlive a fit by minutes."""
    for future in futures:
        stack.callback(future.release)
    return futures


def _compute_partitions(
    client: Client, collections: dict[str, Any], release_stack: ExitStack
) -> dict[str, list[Any]]:
    """Submit one graph, so that tasks which the collections share run once."""
    delayed = {name: get_delayed_partitions(values) for name, values in collections.items()}
    submitted = client.compute([*chain(*delayed.values())], optimize_graph=False)
    futures = iter(_release_on_exit(release_stack, submitted))
    return {name: [next(futures) for _ in parts] for name, parts in delayed.items()}


def _inspect_partition(partition: Any) -> tuple[int, bool]:
    """Return its row count, and whether it is on a GPU."""
    n_rows = partition.shape[0] if hasattr(partition, "shape") else len(partition)
    return int(n_rows), is_cupy_array(partition)


def _wait_unless_stalled(client: Client, futures: list[Any], had_workers: bool) -> None:
    """Dask would wait indefinitely for a task that only a failed or paused worker may run."""
    blocked_since, last_state = 0.0, None
    while True:
        with suppress(TimeoutError):
            wait(futures, POLL_INTERVAL_SECONDS)
            return
        has_workers, paused_workers = bool(client.nthreads()), get_paused_workers(client)
        had_workers = had_workers or has_workers
        is_blocked = had_workers and are_tasks_blocked(client, futures)
        # Timing starts at an observation, so a slow reply from the scheduler never counts.
        state, now = (is_blocked, has_workers, bool(paused_workers)), time.monotonic()
        if state != last_state:
            blocked_since, last_state = now, state
        if not is_blocked:
            continue
        timeout = STALL_TIMEOUT_SECONDS if has_workers else NO_WORKERS_TIMEOUT_SECONDS
        if paused_workers:
            if now - blocked_since > PAUSE_TIMEOUT_SECONDS:
                raise _make_pause_error(paused_workers)
        elif now - blocked_since > timeout:
            raise _make_lost_partitions_error()


def _make_pause_error(paused_workers: set[str]) -> RuntimeError:
    return RuntimeError(
        f"The fit could not start for {PAUSE_TIMEOUT_SECONDS:g} seconds because Dask has paused "
        f"these workers for lack of memory: {sorted(paused_workers)}. Add workers, or raise their "
        "memory_limit or distributed.worker.memory.pause."
    )


def _make_lost_partitions_error() -> RuntimeError:
    return RuntimeError(
        "Some partitions were lost with a worker, and no remaining worker can recompute them. "
        "To recover from worker failures, build the collection from files or from tasks that any "
        "worker can run, not from scattered data."
    )


def _assign_workers(client: Client, futures: list[Any], sizes: tuple[int, ...]) -> list[str | None]:
    """Among a partition's replicas, prefer unpaused workers and then those with fewer rows."""
    who_has, addresses, paused_workers = client.who_has(futures), [], get_paused_workers(client)
    row_counts: Counter[str] = Counter()
    for future, size in zip(futures, sizes, strict=True):
        # A partition that was just lost gets a nonexistent address, which interrupts the attempt.
        candidates = sorted(who_has.get(future.key) or ["lost"])
        address = min(candidates, key=lambda worker: (worker in paused_workers, row_counts[worker]))
        row_counts[address] += size
        addresses.append(address if size else None)
    return addresses


def distribute_columns(
    client: Client, worker: str, source: DaskInput, persisted: PersistedPartitions
) -> dict[str, Any]:
    """Return a future on `worker` for each column, with the rows of that worker's partitions."""
    bounds = zip(pairwise([0, *accumulate(persisted.sizes)]), persisted.addresses, strict=True)
    row_ranges = [row_range for row_range, address in bounds if address == worker]
    futures = {}
    for name, column in persisted.columns.items():
        if isinstance(column, tuple):
            parts, slices = zip(*_find_overlaps(column[0], column[1], row_ranges), strict=True)
            arguments = source.convert_column, name, list(parts), slices
            futures[name] = client.submit(_concat_slices, *arguments, workers=[worker], pure=False)
        else:
            # The empty slice supplies the dtype if the worker has no rows.
            slices = ((0, 0), *row_ranges)
            values = _concat_slices(source.convert_column, name, [column] * len(slices), slices)
            # The timeout bounds only the wait for a paused worker to resume.
            (futures[name],) = client.scatter(
                [values], workers=[worker], hash=False, timeout=STALL_TIMEOUT_SECONDS
            )
    return futures


def _find_overlaps(
    futures: list[Any], sizes: tuple[int, ...], row_ranges: list[RowRange]
) -> list[tuple[Any, RowRange]]:
    """Return the slices of partitions that cover `row_ranges`, or an empty one for the dtype."""
    offsets, overlaps = np.cumsum([0, *sizes]), []
    for start, stop in row_ranges:
        is_overlapping = np.maximum(offsets[:-1], start) < np.minimum(offsets[1:], stop)
        for index in np.flatnonzero(is_overlapping).tolist():
            offset = int(offsets[index])
            overlaps.append((futures[index], (max(start - offset, 0), stop - offset)))
    return overlaps or [(futures[np.argmax(sizes)], (0, 0))]


def _concat_slices(
    convert_column: Callable[[Any, str], Array],
    name: str,
    parts: list[Any],
    slices: Iterable[RowRange],
) -> Array:
    """Always copies, since a view of a data frame's column would keep the whole frame alive."""
    arrays = [
        convert_column(part, name)[start:stop]
        for part, (start, stop) in zip(parts, slices, strict=True)
    ]
    device = ArrayDevice.from_array(arrays[0])
    with device.activate():
        return device.xp.concat(list(map(device.to_device, arrays)))
