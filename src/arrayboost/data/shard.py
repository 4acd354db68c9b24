"""A row shard is the part of a dataset's rows that one process holds.

Every reduction over rows goes through it, so that all workers get the result for the whole
dataset. In a fit on one machine, the shard has all rows.

A *global* index counts the rows of all partitions in order; a *local* index counts this process's.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, is_any_true, to_host
from arrayboost.backends.communicator import LOCAL_COMMUNICATOR, Communicator


class RowRange(NamedTuple):
    """The rows of one local partition."""

    partition: int
    global_start: int
    """The global index of its first row."""
    local_rows: slice


@dataclass(frozen=True)
class RowShard:
    """The properties, `get_global_indices` and `find_local_indices` do not communicate.

    Every other method is collective: all workers must call it, in the same order.
    """

    partition_sizes: tuple[int, ...]
    """The row count of each partition, over all workers."""
    partition_ranks: tuple[int, ...]
    """The rank of the worker that holds each partition."""
    communicator: Communicator

    @staticmethod
    def create_single_process(n_rows: int) -> "RowShard":
        return RowShard((n_rows,), (0,), LOCAL_COMMUNICATOR)

    @property
    def is_single_process(self) -> bool:
        return self.communicator.world_size == 1

    @cached_property
    def n_rows(self) -> int:
        """The row count over all workers."""
        return sum(self.partition_sizes)

    @property
    def n_local_rows(self) -> int:
        return self.local_ranges[-1].local_rows.stop if self.local_ranges else 0

    @cached_property
    def local_ranges(self) -> list[RowRange]:
        """The nonempty partitions of this process."""
        ranges, start, global_starts = [], 0, [0, *accumulate(self.partition_sizes)]
        partitions = zip(self.partition_sizes, self.partition_ranks, strict=True)
        for index, (size, rank) in enumerate(partitions):
            if size and rank == self.communicator.rank:
                ranges.append(RowRange(index, global_starts[index], slice(start, start + size)))
                start += size
        return ranges

    def get_global_indices(self, device: ArrayDevice) -> Array:
        """Return the global index of each local row. Random choices of rows are hashes of it."""
        indices = device.arange(self.n_local_rows)
        for _, global_start, rows in self.local_ranges:
            indices[rows] += global_start - rows.start
        return indices

    def find_local_indices(self, global_indices: Array) -> Array:
        """Convert sorted `global_indices` to local ones, omitting the rows of other workers."""
        if self.is_single_process:
            return global_indices
        parts = []
        for _, global_start, rows in self.local_ranges:
            global_rows = slice(global_start, global_start + rows.stop - rows.start)
            parts.append(select_in_range(global_indices, global_rows) + rows.start)
        return concatenate_parts(global_indices, parts)

    def select_rows(self, local_indices: Array) -> "RowShard":
        """Return the shard of the rows that the workers select by sorted `local_indices`."""
        counts = [select_in_range(local_indices, rows).shape[0] for _, _, rows in self.local_ranges]
        sizes = tuple(self.allgather_partitions(counts, 0))
        return RowShard(sizes, self.partition_ranks, self.communicator)

    def allgather_partitions(self, values: list[Any], default: Any) -> list[Any]:
        """Return a value for every partition, from the workers' `values` for their local ranges.

        Empty partitions get `default`.
        """
        partitions = [row_range.partition for row_range in self.local_ranges]
        gathered = {}
        for by_partition in self.communicator.allgather(dict(zip(partitions, values, strict=True))):
            gathered.update(by_partition)
        return [gathered.get(index, default) for index in range(len(self.partition_sizes))]

    def sum(self, integer: Array) -> int:
        return sum(self.communicator.allgather(int(integer)))

    def max(self, values: Array) -> float:
        xp = ArrayDevice.from_array(values).xp
        local_max = -math.inf if 0 in values.shape else float(xp.max(values))
        return max(self.communicator.allgather(local_max))

    def compute_min_max(self, values: Array) -> tuple[float, float]:
        xp, local_bounds = ArrayDevice.from_array(values).xp, (math.inf, -math.inf)
        if 0 not in values.shape:
            local_bounds = float(xp.min(values)), float(xp.max(values))
        minima, maxima = zip(*self.communicator.allgather(local_bounds), strict=True)
        return min(minima), max(maxima)

    def is_constant(self, values: Array) -> bool:
        minimum, maximum = self.compute_min_max(values)
        return minimum == maximum

    def any(self, mask: Array) -> bool:
        return any(self.communicator.allgather(is_any_true(mask)))

    def allgather_rows(self, values: Array) -> Array:
        """Return all workers' `values` in global order. This transfers O(n_rows) bytes."""
        if self.is_single_process:
            return values
        host_values = to_host(values)
        local_parts = [host_values[rows] for _, _, rows in self.local_ranges]
        parts = self.allgather_partitions(local_parts, host_values[:0])
        return ArrayDevice.from_array(values).to_device(np.concatenate(parts))


def select_in_range(sorted_indices: Array, rows: slice) -> Array:
    """Return those of `sorted_indices` that are within `rows`, relative to `rows.start`."""
    device = ArrayDevice.from_array(sorted_indices)
    bounds = device.to_device(np.array([rows.start, rows.stop]))
    bounds = device.xp.astype(bounds, sorted_indices.dtype)
    start, stop = to_host(device.xp.searchsorted(sorted_indices, bounds)).tolist()
    return sorted_indices[start:stop] - rows.start


def concatenate_parts(prototype: Array, parts: list[Array]) -> Array:
    """Concatenate, without copying a single part. No parts give an empty slice of `prototype`."""
    if len(parts) == 1:
        return parts[0]
    return ArrayDevice.from_array(prototype).xp.concat([prototype[:0], *parts])
