"""A stable sort of 64-bit keys that consists only of kernel launches, so a graph can capture it."""

import numpy as np

from arrayboost.arrays import ArrayDevice, HostArray
from arrayboost.backends.common.ranking import expand_segments
from arrayboost.backends.cuda import launch_config
from arrayboost.backends.cuda.kernel_params import RADIX_BITS
from arrayboost.backends.cuda.launch_config import THREADS_PER_BLOCK, count_blocks
from arrayboost.backends.cuda.launcher import Launcher


class RadixSort:
    """Sorts fixed segments of `keys` as unsigned integers, with two launches for each digit.

    Write `keys` and any int32 `values`, call `launch_passes`, and read `sorted_keys` and
    `sorted_values`, which may be the same arrays. Elements outside the segments are not accessed.
    """

    def __init__(
        self,
        device: ArrayDevice,
        launch: Launcher,
        size: int,
        segments: tuple[HostArray, HostArray],
        key_bits: int,
        has_values: bool,
    ) -> None:
        """`segments` holds their int64 starts and stops. No key may exceed `key_bits` bits."""
        # Each pass zeroes the group counts of the next, cyclically, so there must be at least two.
        self.launch, self.shifts = launch, range(0, max(key_bits, 2 * RADIX_BITS), RADIX_BITS)
        chunk_table = _split_into_chunks(*segments)
        self._n_chunks, self._chunk_table = chunk_table.shape[1], device.to_device(chunk_table)
        n_groups = count_blocks(self._n_chunks, launch_config.SORT_CHUNKS_PER_GROUP)
        self._counts = device.empty((self._n_chunks, 1 << RADIX_BITS), np.int32)
        self._group_counts = device.full((len(self.shifts), n_groups, 1 << RADIX_BITS), 0, np.int32)
        self._buffers = [
            (device.empty(size, np.int64), device.empty(size, np.int32) if has_values else None)
            for _ in range(2 if self._n_chunks else 1)
        ]
        self.keys, self.values = self._buffers[0]
        self.sorted_keys, self.sorted_values = self._buffers[len(self.shifts) % len(self._buffers)]

    def launch_passes(self) -> None:
        if not self._n_chunks:
            return
        table = [self._chunk_table[column] for column in range(4)]
        for index, shift in enumerate(self.shifts):
            source, destination = self._buffers[index % 2], self._buffers[1 - index % 2]
            chunks = *table, self._counts, self._group_counts[index]
            next_group_counts = self._group_counts[(index + 1) % len(self.shifts)]
            self.launch("count_digits", self._n_chunks, shift, *chunks, source[0])
            arrays = next_group_counts, *source, *destination
            self.launch("scatter_by_digit", self._n_chunks, shift, *chunks, *arrays)


def _split_into_chunks(starts: HostArray, stops: HostArray) -> HostArray:
    """Return the first four fields of `kernels.arguments.SortChunks`, as a (4, chunk) array."""
    tile_size = launch_config.SORT_KEYS_PER_THREAD * THREADS_PER_BLOCK
    n_tiles = count_blocks(int((stops - starts).sum()), tile_size)
    chunk_size = tile_size * max(count_blocks(n_tiles, launch_config.MAX_SORT_CHUNKS), 1)
    bounds = np.cumulative_sum(-((starts - stops) // chunk_size), include_initial=True)
    segments, offsets = expand_segments(bounds)
    chunk_starts = starts[segments] + offsets * chunk_size
    chunk_stops = np.minimum(chunk_starts + chunk_size, stops[segments])
    return np.stack([chunk_starts, chunk_stops, bounds[segments], bounds[segments + 1]])
