"""Capture of a sequence of launches as a CUDA graph, which then runs with a single call.

A graph freezes the values of scalar arguments and the addresses of arrays. So a captured function
must only launch kernels, and its launches may depend only on constants, on arrays that live for the
whole fit, and on `DeviceBufferCache`. Whatever changes between runs is read from device memory.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from arrayboost.arrays import Array, ArrayDevice
from arrayboost.backends.cuda import launch_config

if TYPE_CHECKING:
    from cupy.cuda import Graph


class DeviceBufferCache:
    """Named one-dimensional buffers. Each keeps its address and contents until it has to grow."""

    def __init__(self, device: ArrayDevice) -> None:
        self.device, self.n_allocations = device, 0
        self._buffers: dict[str, Array] = {}

    def get_buffer(self, name: str, size: int, dtype: Any) -> Array:
        if name not in self._buffers or self._buffers[name].size < size:
            self._buffers[name] = self.device.empty(size, dtype)
            self.n_allocations += 1
        return self._buffers[name][:size]


class GraphCapture:
    """Runs one function's launches directly the first time, and as a graph from then on."""

    def __init__(self, buffers: DeviceBufferCache) -> None:
        self.buffers, self.n_captures_left = buffers, launch_config.MAX_GRAPH_CAPTURES
        self._graph: Graph | None = None
        self._n_allocations: int | None = None
        """`buffers.n_allocations` after the last run, or None if there was none."""

    def run(self, launch_kernels: Callable[[], None]) -> None:
        if self._n_allocations != self.buffers.n_allocations:
            self._graph = None  # It may point to freed memory.
        # The first run loaded the kernels and sized the buffers, so a capture only launches.
        if self._graph is None and self._n_allocations is not None and self.n_captures_left:
            self.n_captures_left -= 1
            self._graph = _capture_graph(launch_kernels)
        if self._graph is None:
            launch_kernels()
        else:
            self._graph.launch()
        self._n_allocations = self.buffers.n_allocations


def _capture_graph(launch_kernels: Callable[[], None]) -> "Graph | None":
    """Return the launches as a graph, without running them, or None if CUDA invalidates it."""
    from cupy import cuda

    # The caller's stream may be shared by threads, or be the legacy default stream, which cannot
    # capture. A capture on a blocking stream would make the legacy stream unusable meanwhile.
    caller_stream, capture_stream = cuda.get_current_stream(), cuda.Stream(non_blocking=True)
    try:
        # Not `with`: on exit it would not restore a stream that the caller selected with `use`.
        capture_stream.use()
        capture_stream.begin_capture()
        try:
            launch_kernels()
        finally:
            graph = capture_stream.end_capture()
    except RuntimeError:
        # A device-wide synchronization in any thread invalidates the capture.
        return None
    finally:
        caller_stream.use()
    return graph
