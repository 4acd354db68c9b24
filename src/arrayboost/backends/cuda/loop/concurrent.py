"""Boosters that run side by side, as the folds of a cross-validation do.

An iteration on a small data set is a chain of short kernels that leaves most of a GPU idle. With a
stream and a tree's buffers of its own, each booster's chain overlaps the others'.
"""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from arrayboost.backends.cuda.device_tree import DeviceTree
from arrayboost.backends.fused_boosting import FusedBooster

if TYPE_CHECKING:
    from cupy.cuda import Stream

_MAX_STREAMS = 8
_MAX_ELEMENTS, _MAX_POOL_ELEMENTS = 1 << 24, 1 << 23
"""Larger trees fill the device alone, and their buffers are too large to duplicate."""


def can_run_concurrently(tree: DeviceTree, index: int) -> bool:
    is_small = tree.X_binned.size <= _MAX_ELEMENTS and tree.pool.size <= _MAX_POOL_ELEMENTS
    return is_small and index < _MAX_STREAMS


class ConcurrentBooster[Iteration](FusedBooster[Iteration]):
    """Runs `booster` on stream `index`. It must share no writable array with another booster."""

    def __init__(self, booster: FusedBooster[Iteration], device_id: int, index: int) -> None:
        self.booster, self.stream = booster, _get_stream(device_id, index)
        self.batch_size, self.is_host_bound = booster.batch_size, booster.is_host_bound
        self._has_started = False
        # Its arrays return to the memory pool of the caller's stream, which may reuse them at once.
        weakref.finalize(self, self.stream.synchronize).atexit = False

    def submit(self, seeds: Sequence[int]) -> None:
        with self._use_stream() as caller_stream:
            if not self._has_started:
                self.stream.wait_event(caller_stream.record())
                self._has_started = True
            self.booster.submit(seeds)

    def collect(self) -> list[Iteration]:
        with self._use_stream():
            return self.booster.collect()

    @contextmanager
    def _use_stream(self) -> Iterator["Stream"]:
        from cupy import cuda

        caller_stream = cuda.get_current_stream()
        try:
            self.stream.use()
            yield caller_stream
        finally:
            caller_stream.use()


@cache
def _get_stream(device_id: int, index: int) -> "Stream":
    """CuPy pools memory by stream, so memory is reused only if streams are."""
    from cupy import cuda

    return cuda.Stream(non_blocking=True)
