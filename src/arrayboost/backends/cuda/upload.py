"""Uploads of host blocks that overlap with the kernels on earlier blocks.

A copy from pageable memory blocks the host, so a block is divided into chunks that pass through a
ring of pinned buffers. Host threads fill some buffers while a copy stream transfers others, and
while the caller's stream processes the previous block. Events order the reuse of each pinned
buffer and of the two device buffers that the blocks alternate between.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import cycle
from typing import Any

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray

_MIN_STAGED_BYTES, _MIN_CHUNK_BYTES, _PINNED_BUFFER_BYTES = 1 << 20, 1 << 19, 4 << 20
_MAX_THREADS = 8
_idle_rings: dict[int, deque["_PinnedRing"]] = {}
"""By device. Allocating pinned memory takes longer than a transfer from it."""


class _PinnedRing:
    """A copy stream and its pinned buffers, which one thread uses at a time."""

    def __init__(self) -> None:
        from cupy import cuda

        self.stream, self.buffer_bytes = cuda.Stream(non_blocking=True), _PINNED_BUFFER_BYTES
        self._buffers = [
            (
                np.frombuffer(cuda.alloc_pinned_memory(self.buffer_bytes), np.uint8),
                cuda.Event(disable_timing=True),
            )
            for _ in range(2 * _MAX_THREADS)
        ]
        """Each with an event that follows its last transfer."""
        self._next_buffer = cycle(self._buffers)

    def enqueue_copy(self, source: HostArray, target: Array, threads: ThreadPoolExecutor) -> None:
        """Enqueue the copy of a 2-D `source` to a C-contiguous `target`."""
        filling: deque[tuple[Future[None], HostArray, Array, Any]] = deque()
        # A single column of a data frame is divided among the threads too.
        chunk_bytes = min(max(source.nbytes // _MAX_THREADS, _MIN_CHUNK_BYTES), self.buffer_bytes)
        for index in _iter_chunks(source.shape, chunk_bytes // source.itemsize):
            if len(filling) == len(self._buffers) // 2:
                self._enqueue_transfer(*filling.popleft())
            chunk, (buffer, transferred) = source[index], next(self._next_buffer)
            transferred.synchronize()
            pinned = buffer[: chunk.nbytes].view(chunk.dtype).reshape(chunk.shape)
            filled = threads.submit(np.copyto, pinned, chunk)
            filling.append((filled, pinned, target[index], transferred))
        while filling:
            self._enqueue_transfer(*filling.popleft())

    def _enqueue_transfer(
        self, filled: Future[None], pinned: HostArray, target: Array, transferred: Any
    ) -> None:
        filled.result()
        target.set(pinned, self.stream)
        self.stream.record(transferred)


class _DeviceBuffer:
    def __init__(self) -> None:
        self.bytes: Array = None
        self.released: Any = None
        """An event on the caller's stream, after the last kernel that may use the memory."""

    def get_array(self, device: ArrayDevice, like: HostArray, stream: Any) -> Array:
        if self.bytes is None or self.bytes.size < like.nbytes:
            self.bytes = device.empty(like.nbytes, device.xp.uint8)
            # The pool may return memory that earlier kernels on `stream` still use.
            self.released = stream.record()
        return device.xp.reshape(self.bytes[: like.nbytes].view(like.dtype), like.shape)


def upload_blocks(
    device: ArrayDevice, blocks: Iterable[Array], get_max_threads: Callable[[], int]
) -> Iterator[Array]:
    """Implement `Backend.upload_blocks`. The current stream must not change during iteration."""
    from cupy import cuda

    ring, buffers = None, cycle([_DeviceBuffer(), _DeviceBuffer()])
    with ExitStack() as stack:
        for block in blocks:
            if not _is_worth_staging(block):
                yield device.to_device(block)
                continue
            if ring is None:
                ring = stack.enter_context(_acquire_ring(device.handle.id))
                n_threads = min(get_max_threads(), _MAX_THREADS)
                # It exits first, so no thread writes to a ring that has been released.
                threads = stack.enter_context(ThreadPoolExecutor(n_threads))
            # A column-major block keeps its order, since a transposing copy is much slower.
            is_transposed = block.shape[1] == 1 or abs(block.strides[0]) < abs(block.strides[1])
            source = block.T if is_transposed else block
            stream, buffer = cuda.get_current_stream(), next(buffers)
            target = buffer.get_array(device, source, stream)
            ring.stream.wait_event(buffer.released)
            try:
                ring.enqueue_copy(source, target, threads)
            finally:
                # Even after an error, the pool must not reuse `target` before the transfers end.
                stream.wait_event(ring.stream.record())
            yield target.T if is_transposed else target
            buffer.released = stream.record()


def _is_worth_staging(block: Array) -> bool:
    """Small blocks, and dtypes that need a conversion, are left to `ArrayDevice.to_device`."""
    return (
        isinstance(block, np.ndarray)
        and block.nbytes >= _MIN_STAGED_BYTES
        and block.dtype.isnative
        and block.dtype != np.longdouble
    )


@contextmanager
def _acquire_ring(device_id: int) -> Iterator[_PinnedRing]:
    idle_rings = _idle_rings.setdefault(device_id, deque())
    try:
        ring = idle_rings.pop()
    except IndexError:
        ring = _PinnedRing()
    try:
        yield ring
    finally:
        idle_rings.append(ring)


def _iter_chunks(shape: tuple[int, ...], max_size: int) -> Iterator[tuple[slice, slice]]:
    """Yield ranges of whole rows or of one row, which are contiguous in a C-contiguous array."""
    n_rows, n_columns = shape
    rows_per_chunk = max(1, max_size // n_columns)
    for row in range(0, n_rows, rows_per_chunk):
        for column in range(0, n_columns, max_size):
            yield slice(row, row + rows_per_chunk), slice(column, column + max_size)
