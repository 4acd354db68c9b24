"""Device copies of a model's arrays, which stay on the device between calls on any stream.

Two orderings need care. A kernel on another stream must follow the upload. And CuPy's memory pool
reuses a freed array at once on the stream that allocated it, so the arrays must stay referenced
until the kernels on other streams have finished, even if the model is deleted. Neither takes a
synchronization with the host.
"""

import threading
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from cupy.cuda import Event

_pending_uses: list[tuple["Event", list[Any]]] = []
"""Values that other streams have used, each with an event that follows that use."""
_pending_uses_lock = threading.Lock()


class _Entry(NamedTuple):
    value: Any
    stream: Any
    thread: threading.Thread
    """The per-thread default stream is one object, but a different stream in each thread."""
    uploaded: "Event"


class ResidentArrays:
    """One backend's access to the cached values. Its device must be current."""

    def __init__(self, device_id: int) -> None:
        self._device_id = device_id
        self._entries: dict[int, _Entry] = {}

    def get_value[T](self, cache: dict[Any, Any], key: Hashable, upload: Callable[[], T]) -> T:
        from cupy import cuda

        stream = cuda.get_current_stream()
        # Threads that race here upload a copy each, and the last one stays in `cache`.
        if (entry := cache.get((self._device_id, key))) is None:
            entry = _Entry(upload(), stream, threading.current_thread(), _record_event(stream))
            cache[self._device_id, key] = entry
        elif not _is_own_stream(entry, stream):
            stream.wait_event(entry.uploaded)
        self._entries[id(entry)] = entry
        return entry.value

    def record_uses(self) -> None:
        """Keep the values referenced until the current stream's pending work is complete."""
        if not self._entries:
            return
        from cupy import cuda

        stream = cuda.get_current_stream()
        values = [e.value for e in self._entries.values() if not _is_own_stream(e, stream)]
        with _pending_uses_lock:
            _pending_uses[:] = [use for use in _pending_uses if not use[0].done]
            if values:
                _pending_uses.append((_record_event(stream), values))


def _is_own_stream(entry: _Entry, stream: Any) -> bool:
    return entry.stream is stream and entry.thread is threading.current_thread()


def _record_event(stream: Any) -> "Event":
    from cupy import cuda

    return stream.record(cuda.Event(disable_timing=True))
