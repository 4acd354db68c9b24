"""The order of work on streams, for detecting races with copies on an explicit stream.

The emulator runs everything at once, but tracks what CUDA guarantees, with vector clocks: a clock
maps each stream to the number of its operations that are known to be complete. A copy and another
access to its target race unless an event orders them. A copy is also assumed to read its source
until the host has synchronized with it.
"""

import weakref
from typing import NamedTuple

import numpy as np

_pinned_buffers = weakref.WeakValueDictionary()
_pending_copies: list["_Copy"] = []
_last_accesses: dict[int, dict["Timeline", int]] = {}
"""For each live device allocation, by id: the last operation of each stream that accessed it."""


class _Copy(NamedTuple):
    timeline: "Timeline"
    operation: int
    source: np.ndarray
    source_bytes: bytes
    target: np.ndarray


def allocate_pinned_memory(size):
    buffer = np.empty(size, np.uint8)
    _pinned_buffers[id(buffer)] = buffer
    return buffer


def is_pinned(array):
    return any(np.may_share_memory(array, buffer) for buffer in _pinned_buffers.values())


def clear_pending_copies():
    _pending_copies.clear()


class Timeline:
    """The base of a stream."""

    def __init__(self):
        self.clock = {self: 0}

    def record_access(self, array):
        """Record an operation that reads or writes the device memory of `array`."""
        for copy in _pending_copies:
            if np.may_share_memory(copy.target, array):
                is_ordered = self.clock.get(copy.timeline, 0) >= copy.operation
                assert is_ordered, "a stream uses the target of a copy that it has not waited for"
        self.clock[self] += 1
        _get_last_accesses(array)[self] = self.clock[self]

    def enqueue_copy(self, source, target):
        _check_sources(c for c in _pending_copies if np.may_share_memory(c.source, source))
        for timeline, operation in _get_last_accesses(target).items():
            is_ordered = self.clock.get(timeline, 0) >= operation
            assert is_ordered, "a copy overwrites memory that another stream may still use"
        self.clock[self] += 1
        _pending_copies.append(_Copy(self, self.clock[self], source, source.tobytes(), target))
        target[...] = source

    def wait_for(self, clock):
        for timeline, operation in clock.items():
            self.clock[timeline] = max(operation, self.clock.get(timeline, 0))

    def complete(self):
        complete_operations(self.clock)


def complete_operations(clock):
    """The host has synchronized with the operations in `clock`."""
    completed = [c for c in _pending_copies if clock.get(c.timeline, 0) >= c.operation]
    _pending_copies[:] = [c for c in _pending_copies if not any(c is d for d in completed)]
    _check_sources(completed)


def _check_sources(copies):
    is_intact = all(copy.source.tobytes() == copy.source_bytes for copy in copies)
    assert is_intact, "a host buffer was reused before its copy finished"


def _get_last_accesses(array):
    base = array if array.base is None else array.base
    if id(base) not in _last_accesses:
        _last_accesses[id(base)] = {}
        weakref.finalize(base, _last_accesses.pop, id(base), None)
    return _last_accesses[id(base)]
