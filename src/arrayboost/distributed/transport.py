"""The transport carries a worker's messages during one attempt, to its peers and to the client.

A worker opens one Dask comm to each peer that it sends to, on that peer's usual port and with the
cluster's security settings. A worker that sees a comm close raises `AttemptInterrupted` and closes
its other comms, so a failure propagates to every worker.
"""

import asyncio
import pickle
from collections import defaultdict
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Lock
from typing import Any
from weakref import WeakValueDictionary

from distributed import Client, get_worker, secede
from distributed.comm import connect
from distributed.protocol import to_serialize
from distributed.protocol.pickle import dumps
from distributed.utils import thread_state

from arrayboost.backends.communicator import Communicator

_PEER_OPERATION, _CLIENT_OPERATION = "arrayboost_stream", "arrayboost_message"
_POLL_TIMEOUT_SECONDS = 1.0
_CANCELLATION_CHECK_SECONDS = 0.2
_FLUSH_TIMEOUT_SECONDS = 30
_MAX_INLINE_BYTES = 1 << 14
"""A larger buffer is sent out of band, as a separate frame, to avoid copying it."""


class AttemptInterrupted(Exception):
    """A peer or a partition was lost, or the client cancelled the attempt.

    On the client it also ends a successful attempt, which `Attempt.results` then shows.
    """


class MessageQueues:
    """The queues between a worker's event loop and its task. None marks a closed peer comm."""

    def __init__(self) -> None:
        self.from_peers: dict[int, SimpleQueue[Any]] = defaultdict(SimpleQueue)
        self.from_client: SimpleQueue[Any] = SimpleQueue()
        self.to_client: asyncio.Queue[bytes] = asyncio.Queue()


_queues_by_task: WeakValueDictionary[tuple[str, int], MessageQueues] = WeakValueDictionary()
_queues_lock = Lock()


def _get_queues(attempt_id: str, rank: int, source: int = 0) -> MessageQueues:
    """Return a task's queues, creating them if needed: a message can arrive before it starts."""
    with _queues_lock:
        queues = _queues_by_task.setdefault((attempt_id, rank), MessageQueues())
        # Under the lock, so that two threads cannot each create a queue for `source`.
        queues.from_peers.setdefault(source, SimpleQueue())
        return queues


def register_handlers(dask_worker: Any) -> None:
    dask_worker.handlers[_PEER_OPERATION] = _handle_peer_stream
    dask_worker.handlers[_CLIENT_OPERATION] = _handle_client_request


async def _handle_peer_stream(comm: Any, attempt_id: str, rank: int, source: int) -> None:
    queues = _get_queues(attempt_id, rank, source)
    try:
        with suppress(OSError):
            while True:
                queues.from_peers[source].put(await comm.read())
    finally:
        queues.from_peers[source].put(None)


async def request_message(client: Client, address: str, attempt_id: str, reply: Any) -> Any:
    """Deliver `reply` to rank 0 at `address`, and return its next message or None on a timeout.

    This is an RPC through the scheduler. A task would not start on a worker paused for memory.
    """
    request = {
        "op": _CLIENT_OPERATION,
        "attempt_id": attempt_id,
        "pickled_reply": pickle.dumps(reply),
    }
    responses = await client.scheduler.broadcast(msg=request, workers=[address], on_error="ignore")
    if address not in responses:
        raise AttemptInterrupted
    return pickle.loads(responses[address])


async def _handle_client_request(attempt_id: str, pickled_reply: bytes) -> bytes:
    queues = _get_queues(attempt_id, 0)
    if (reply := pickle.loads(pickled_reply)) is not None:
        queues.from_client.put(reply)
    with suppress(TimeoutError):
        return await asyncio.wait_for(queues.to_client.get(), _POLL_TIMEOUT_SECONDS)
    return pickle.dumps(None)


class DaskTransport:
    """The connections of the calling Dask task, and a `Communicator` on top of them.

    The task secedes from the worker's thread pool. Otherwise the tasks of concurrent fits could
    deadlock, each waiting for a peer that has no thread to start on.
    """

    def __init__(self, attempt_id: str, rank: int, addresses: list[str]) -> None:
        self.worker, self.task_key = get_worker(), thread_state.key
        self.attempt_id, self.rank, self.queues = attempt_id, rank, _get_queues(attempt_id, rank)
        secede()
        self.loop = self.worker.loop.asyncio_loop
        self.communicator = Communicator(rank, len(addresses), self._sendrecv)
        self.send_queues: dict[int, asyncio.Queue[Any]] = {}
        for peer in self.communicator.neighbor_ranks:
            _get_queues(attempt_id, rank, peer)
            self.send_queues[peer] = asyncio.Queue()
            asyncio.run_coroutine_threadsafe(self._run_sender(peer, addresses[peer]), self.loop)

    def raise_if_cancelled(self) -> None:
        """Dask cannot stop a running task, so the task polls its state."""
        state = getattr(self.worker.state.tasks.get(self.task_key), "state", None)
        if state not in ("executing", "long-running") or self.worker.status.name.startswith("clos"):
            raise AttemptInterrupted

    def close(self) -> None:
        for queue in self.send_queues.values():
            self.loop.call_soon_threadsafe(queue.put_nowait, None)

    def notify_client(self, *message: Any) -> None:
        self.loop.call_soon_threadsafe(self.queues.to_client.put_nowait, dumps(message))

    def query_client(self, *message: Any) -> Any:
        """Send `message`, and block until the client replies."""
        self.notify_client(*message)
        return self._wait_for_message(self.queues.from_client)

    def get_partition(self, key: Any) -> Any:
        """Read a partition from the worker's store.

        It is not an argument of the task, so that Dask can spill it, and drop it once it is binned.
        """

        async def read_partition() -> Any:
            return self.worker.data.get(key)

        partition = asyncio.run_coroutine_threadsafe(read_partition(), self.loop).result()
        if partition is None:
            raise AttemptInterrupted
        return partition

    @staticmethod
    def serialize_frames(value: Any) -> list[Any]:
        """Pickle `value`. Large byte buffers are not copied, so the caller must not modify them."""
        frames = []

        def is_inline(buffer: Any) -> bool:
            view = memoryview(buffer)
            if is_out_of_band := view.itemsize == 1 and view.nbytes > _MAX_INLINE_BYTES:
                frames.append(buffer.raw())
            return not is_out_of_band

        return [pickle.dumps(value, pickle.HIGHEST_PROTOCOL, buffer_callback=is_inline), *frames]

    def _wait_for_message(self, queue: SimpleQueue[Any]) -> Any:
        while True:
            self.raise_if_cancelled()
            with suppress(Empty):
                return queue.get(timeout=_CANCELLATION_CHECK_SECONDS)

    def _sendrecv(self, value: Any, destination: int, source: int) -> Any:
        queue = self.send_queues[destination]
        self.loop.call_soon_threadsafe(queue.put_nowait, self.serialize_frames(value))
        if (frames := self._wait_for_message(self.queues.from_peers[source])) is None:
            raise AttemptInterrupted
        return pickle.loads(frames[0], buffers=frames[1:])

    async def _run_sender(self, destination: int, address: str) -> None:
        """Forward the send queue of `destination` until it yields None."""
        try:
            comm = await connect(address, **self.worker.connection_args)
            try:
                header = {"attempt_id": self.attempt_id, "rank": destination, "source": self.rank}
                await comm.write({"op": _PEER_OPERATION, "reply": False, **header})
                while frames := await self.send_queues[destination].get():
                    await comm.write(list(map(_wrap_frame, frames)))
                await asyncio.wait_for(comm.close(), _FLUSH_TIMEOUT_SECONDS)
            finally:
                comm.abort()
        except OSError:
            for queue in self.queues.from_peers.values():
                queue.put(None)


def _wrap_frame(frame: Any) -> Any:
    return to_serialize(memoryview(frame)) if len(frame) > _MAX_INLINE_BYTES else frame
