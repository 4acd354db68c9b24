"""Devices, streams and graphs, and a log of the host's calls to them.

During stream capture, what CUDA forbids raises RuntimeError. What CUDA allows but a graph could not
replay safely raises AssertionError: loading a kernel, and CuPy's array operations, whose memory and
host data the graph would not keep alive.
"""

import threading
import weakref
from typing import ClassVar, NamedTuple

from tests.emulator.ordering import Timeline, clear_pending_copies, complete_operations

N_DEVICES = 2


class Event(NamedTuple):
    kind: str
    """One of "upload", "download", "array" (a CuPy array operation), "launch", "capture" and
    "graph"; or "replayed", for each kernel that a graph runs; or "event_wait" and "stream_wait",
    where the host or a stream waits for an event."""
    name: str
    n_bytes: int
    device: int
    stream: object


log: list[Event] = []
_capturing_streams: list["Stream"] = []


def record_event(kind, name="", n_bytes=0):
    stream = get_current_stream()
    if stream in _capturing_streams and kind in ("download", "graph"):
        _invalidate_captures([stream])
    assert_not_capturing(f"{kind} {name}")
    if stream is Stream.null:
        _invalidate_captures([s for s in _get_capturing_streams(Device()) if not s.is_non_blocking])
    log.append(Event(kind, name, n_bytes, _thread_state.devices[-1], stream))


def assert_not_capturing(operation):
    assert not get_current_stream().is_capturing(), f"{operation} during capture"


def start_upload(source):
    """CuPy's `set` neither copies nor keeps `source`, and CUDA may read it at any later time."""
    _thread_state.pending_uploads.append(weakref.ref(source))


def clear_pending_uploads():
    """Discard the uploads that an interrupted fit left pending."""
    _thread_state.pending_uploads = []
    clear_pending_copies()


def finish_uploads():
    pending_uploads, _thread_state.pending_uploads = _thread_state.pending_uploads, []
    assert all(source() is not None for source in pending_uploads), (
        "an upload's source was freed too early"
    )


def _get_capturing_streams(device):
    return [stream for stream in _capturing_streams if stream.device == device]


def _invalidate_captures(streams):
    for stream in streams:
        stream.nodes = None
    if streams:
        raise RuntimeError("operation not permitted when stream is capturing")


class Device:
    attributes: ClassVar = {"MultiProcessorCount": 2}

    def __init__(self, device=None):
        self.id = _thread_state.devices[-1] if device is None else int(device)

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __enter__(self):
        _thread_state.devices.append(self.id)
        return self

    def __exit__(self, *error):
        _thread_state.devices.pop()

    def synchronize(self):
        _invalidate_captures(_get_capturing_streams(self))


class StreamEvent:
    """`cupy.cuda.Event`. It is done only once the host has synchronized with it."""

    def __init__(self, disable_timing=False):
        self.clock, self.done = {}, True

    def synchronize(self):
        if not self.done:
            record_event("event_wait")
        complete_operations(self.clock)
        self.done = True


class Stream(Timeline):
    null: ClassVar["Stream"]

    def __init__(self, null=False, non_blocking=False):
        super().__init__()
        self.device, self.is_non_blocking = None if null else Device(), non_blocking

    def use(self):
        if self.device not in (None, Device()):
            raise RuntimeError("The stream belongs to another device.")
        _thread_state.streams[_thread_state.devices[-1]] = self
        return self

    def __enter__(self):
        _thread_state.stream_stacks[_thread_state.devices[-1]].append(self.use())
        return self

    def __exit__(self, *error):
        """As in CuPy, this does not restore a stream that was made current by `use`."""
        stack = _thread_state.stream_stacks[_thread_state.devices[-1]]
        stack.pop()
        stack[-1].use()

    def synchronize(self):
        self.complete()

    def record(self, event=None):
        event = event or StreamEvent()
        event.clock, event.done = dict(self.clock), False
        return event

    def wait_event(self, event):
        record_event("stream_wait")
        self.wait_for(event.clock)

    def is_capturing(self):
        return self in _capturing_streams

    def begin_capture(self):
        if self is Stream.null or self.is_capturing():
            raise RuntimeError("cannot capture on this stream")
        record_event("capture")
        self.nodes = []
        _capturing_streams.append(self)

    def add_node(self, run):
        self._check_capture()
        self.nodes.append(run)

    def end_capture(self):
        if not self.is_capturing():
            raise RuntimeError("the stream is not capturing")
        _capturing_streams.remove(self)
        self._check_capture()
        return Graph(self.nodes, self.device)

    def _check_capture(self):
        if self.nodes is None:
            raise RuntimeError("operation failed due to a previous error during capture")


class Graph(NamedTuple):
    nodes: list
    device: Device

    def launch(self):
        assert self.device == Device()
        record_event("graph")
        for run in self.nodes:
            run()


Stream.null = Stream(null=True)


class _ThreadState(threading.local):
    def __init__(self):
        self.devices, self.streams = [0], [Stream.null] * N_DEVICES
        self.stream_stacks = [[Stream.null] for _ in range(N_DEVICES)]
        self.pending_uploads = []


_thread_state = _ThreadState()


def get_current_stream():
    return _thread_state.streams[_thread_state.devices[-1]]
