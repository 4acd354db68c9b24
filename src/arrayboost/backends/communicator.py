"""Collective operations among workers that run the same fit on different rows.

Every worker must call the same operations in the same order. Each operation takes about
log2(world_size) exchanges, and sends at most twice the size of its input or output.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from arrayboost.arrays import HostArray

_MIN_COMPRESSED_SIZE = 1 << 10
"""Smaller arrays are sent uncompressed."""


@dataclass(frozen=True)
class Communicator:
    rank: int = 0
    world_size: int = 1
    sendrecv: Any = None
    """`sendrecv(value, destination, source)` sends to one rank and receives from another."""

    @property
    def neighbor_ranks(self) -> set[int]:
        """The ranks that this worker exchanges messages with."""
        distances = [1 << power for power in range((self.world_size - 1).bit_length())]
        return {
            (self.rank + sign * distance) % self.world_size
            for distance in distances
            for sign in (1, -1)
        }

    def allgather[Item](self, value: Item) -> list[Item]:
        """Return every worker's `value`, ordered by rank."""
        values = [value]
        while (distance := len(values)) < self.world_size:
            values += self._shift_items(values[: self.world_size - distance], -distance)
        return values[-self.rank :] + values[: -self.rank]

    def reduce_scatter[Item](
        self, items_by_rank: list[Item], merge: Callable[[Item, Item], Item]
    ) -> Item:
        """Return the merge of every worker's item for this rank. The merge order is unspecified."""
        values = items_by_rank[self.rank :] + items_by_rank[: self.rank]
        while len(values) > 1:
            distance = 1 << (len(values) - 1).bit_length() - 1
            received = self._shift_items(values[distance:], distance)
            values = [*map(merge, values, received), *values[len(received) : distance]]
        return values[0]

    def allreduce_sum(self, integers: HostArray) -> HostArray:
        """Return the elementwise sum over all workers. `integers` may be overwritten."""
        if self.world_size == 1 or integers.size < _MIN_COMPRESSED_SIZE:
            first, *others = self.allgather(integers)
            return sum(others, first)
        # Imported here because it imports Numba. See `host`.
        from arrayboost.backends.cpu.compression import (
            add_compressed,
            compress_integers,
            sum_compressed,
        )

        totals = np.ascontiguousarray(integers, np.int64).reshape(-1)
        if self.world_size == 2:
            add_compressed(self.allgather(compress_integers(totals))[1 - self.rank], totals)
        else:
            parts = np.array_split(totals, self.world_size)
            compressed_parts = list(map(compress_integers, parts))
            sums = self.allgather(self.reduce_scatter(compressed_parts, sum_compressed))
            totals[:] = 0
            for compressed, part in zip(sums, parts, strict=True):
                add_compressed(compressed, part)
        return totals.reshape(integers.shape)

    def _shift_items[Item](self, items: list[Item], distance: int) -> list[Item]:
        """Send `items` to the rank `distance` ahead, and receive from the rank as far behind."""
        destination = (self.rank + distance) % self.world_size
        source = (self.rank - distance) % self.world_size
        return list(self.sendrecv(items, destination, source))


LOCAL_COMMUNICATOR = Communicator()
