"""A process that runs one library's measurements, and is replaced if it hangs or crashes."""

import multiprocessing
import time
import traceback

STARTUP_TIMEOUT_SECONDS = 60


class WorkerError(Exception):
    """A call raised an exception, or its process exited."""


class WorkerTimeoutError(WorkerError):
    pass


class Worker:
    """Calls functions in a spawned process, which persists so that it imports and compiles once.

    `initialize()` runs first in each new process. After a call raises, `check_health()` runs, and
    the process is replaced if that raises too.
    """

    def __init__(self, initialize, check_health):
        self._hooks, self._startup_error = (initialize, check_health), None
        self._start()

    def wait_until_ready(self, deadline):
        """Wait for `initialize`, at most until `deadline` on the `time.monotonic` clock.

        A failed start is not retried, since each attempt takes seconds.
        """
        if self._startup_error:
            raise WorkerError(f"the start failed: {self._startup_error}")
        if self._process is None:
            self._start()
        if not self._is_ready:
            try:
                self._receive(min(STARTUP_TIMEOUT_SECONDS, deadline - time.monotonic()))
            except WorkerError as error:
                self._startup_error = error
                raise
            self._is_ready = True

    def call(self, function, arguments, timeout, deadline):
        """Return `function(*arguments)`. `timeout` excludes the start-up; `deadline` does not."""
        self.wait_until_ready(deadline)
        try:
            self._connection.send((function, arguments))
        except OSError:
            raise self._make_exit_error() from None
        return self._receive(min(timeout, deadline - time.monotonic()))

    def stop(self):
        if self._process is not None:
            self._process.kill()
            # A process that is blocked in the driver may not exit at once.
            self._process.join(timeout=5)
            self._connection.close()
            self._process = None

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self._connection, child_connection = context.Pipe()
        self._process = context.Process(target=_serve, args=(child_connection, *self._hooks))
        self._process.start()
        child_connection.close()
        self._is_ready = False

    def _receive(self, timeout):
        if not self._connection.poll(max(timeout, 0)):
            self.stop()
            raise WorkerTimeoutError(f"timeout after {max(timeout, 0):.1f} s")
        try:
            result, error_message, is_healthy = self._connection.recv()
        except (EOFError, OSError):
            raise self._make_exit_error() from None
        if not is_healthy:
            self.stop()
        if error_message:
            raise WorkerError(error_message)
        return result

    def _make_exit_error(self):
        process = self._process
        process.join(timeout=1)
        self.stop()
        return WorkerError(f"the process exited with status {process.exitcode}")


def _serve(connection, initialize, check_health):
    """Reply to each call with (result, error message, whether the process is still usable)."""
    error_message = _try_call(initialize)[1]
    connection.send((None, error_message, error_message is None))
    while True:
        try:
            function, arguments = connection.recv()
        except EOFError:
            return
        result, error_message = _try_call(function, *arguments)
        is_healthy = error_message is None or _try_call(check_health)[1] is None
        connection.send((result, error_message, is_healthy))


def _try_call(function, *arguments):
    try:
        return function(*arguments), None
    except Exception as error:
        traceback.print_exc(limit=-3)
        return None, repr(error)[:200]
