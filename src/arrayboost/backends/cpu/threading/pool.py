"""A work-stealing thread pool whose parallel loops run without the GIL.

A tree takes about twenty parallel loops, and submitting one to a `ThreadPoolExecutor` costs about
50 µs, as much as a whole loop on a mid-sized dataset. So between loops the worker threads stay in
compiled code and spin on a shared control block, for a fraction of a millisecond at most. After
that they return to the executor, and the next loop submits them again. Compiled code cannot submit
them, so they keep spinning during a kernel that starts loops of its own.

The calling thread is thread 0. It runs work items too, and waits only for those that another
thread has already claimed, so a worker that is asleep or descheduled delays nothing.

The work items are divided into one contiguous range for each thread. A thread starts with its
range, so in successive loops it reads the same rows, which are still in its cache. When its range
is exhausted it steals from the others.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from arrayboost.arrays import HostArray
from arrayboost.backends.cpu.decorators import jit_inline, jit_kernel
from arrayboost.backends.cpu.numba_internals import cgutils, emit_indirect_call, emit_trampoline
from arrayboost.backends.cpu.simd.intrinsics import atomic_add, atomic_load, atomic_swap

# Indices into the int64 control block. The trampolines are those of the current loop's kernel and
# of `_run_loop`.
_N_THREADS, _N_ITEMS, _KERNEL_TRAMPOLINE, _ARGUMENTS_ADDRESS = range(4)
_HAS_FAILED, _IS_SHUT_DOWN, _LOOP_TRAMPOLINE, _KEEPS_WORKERS = range(4, 8)
# The atomic counters are 128 bytes apart, to avoid false sharing. Thread t has
# control_block[_N_UNCLAIMED + _COUNTER_STRIDE * t] unclaimed items.
_N_UNFINISHED, _N_UNCLAIMED, _COUNTER_STRIDE = 16, 32, 16
_MAX_IDLE_SPINS, _SPINS_PER_YIELD = 1 << 20, 1 << 13
# Numba links this by name. Yielding lets a thread that shares the core finish its work item.
_yield_core = types.ExternalFunction(
    "SwitchToThread" if os.name == "nt" else "sched_yield", types.int32()
)

_kernel: Any = None
"""A placeholder that `make_launcher` replaces in each specialization of `_launch_loop`."""


class ThreadPool:
    """`n_threads` threads, including the caller's. It runs one parallel loop at a time."""

    def __init__(self, n_threads: int) -> None:
        self.n_threads = n_threads
        self.control_block = np.zeros(_N_UNCLAIMED + _COUNTER_STRIDE * n_threads, np.int64)
        self.control_block[_N_THREADS] = n_threads
        self.control_block[_LOOP_TRAMPOLINE] = _get_loop_trampoline(self.control_block)
        self._idle_workers = list(range(1, n_threads))
        self._executor: ThreadPoolExecutor | None = None

    def parallel_for(self, kernel: Callable[..., None], n_items: int, *arguments: Any) -> None:
        """Call the inline function `kernel(work_index, thread_index, *arguments)` for each item."""
        if n_items > 1:
            self._wake_workers()
        if make_launcher(kernel)(self.control_block, n_items, *arguments):
            raise IndexError(f"The kernel {kernel.__name__} failed a bounds check.")

    def run_with_workers(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        """Return `kernel(control_block, *arguments)`, which may start parallel loops."""
        self.control_block[_KEEPS_WORKERS] = 1
        try:
            self._wake_workers()
            result = kernel(self.control_block, *arguments)
        finally:
            self.control_block[_KEEPS_WORKERS] = 0
        if self.control_block[_HAS_FAILED]:
            raise IndexError(f"A loop of the kernel {kernel.__name__} failed a bounds check.")
        return result

    def _wake_workers(self) -> None:
        while self._idle_workers:
            self._get_executor().submit(self._run_worker, self._idle_workers.pop())

    def shutdown(self) -> None:
        """Join the worker threads. The next `parallel_for` starts new ones."""
        if self._executor:
            self.control_block[_IS_SHUT_DOWN] = 1
            self._executor.shutdown(cancel_futures=True)
            self.control_block[_IS_SHUT_DOWN] = 0
            self._executor, self._idle_workers = None, list(range(1, self.n_threads))

    def _get_executor(self) -> ThreadPoolExecutor:
        self._executor = self._executor or ThreadPoolExecutor(self.n_threads, "arrayboost")
        return self._executor

    def _run_worker(self, thread_index: int) -> None:
        _poll_for_work(self.control_block, thread_index)
        while self.control_block[_KEEPS_WORKERS]:
            _poll_for_work(self.control_block, thread_index)
        self._idle_workers.append(thread_index)


@cache
def make_launcher(kernel: Callable[..., None]) -> Any:
    """Return `launch(control_block, n_items, *arguments)`, which Python and kernels can call.

    It runs the parallel loop, and returns 1 if a work item raised an exception.
    """
    return jit_kernel(_launch_loop, _kernel=kernel)


def _launch_loop(control_block: HostArray, n_items: int, *arguments: Any) -> int:
    trampoline, arguments_address = _get_trampoline(_kernel, arguments), _copy_to_stack(arguments)
    control_block[_KERNEL_TRAMPOLINE] = trampoline
    control_block[_ARGUMENTS_ADDRESS] = arguments_address
    # An indirect call, so that `_run_loop` is compiled once and not for every kernel.
    _call_trampoline(control_block[_LOOP_TRAMPOLINE], _copy_to_stack((control_block,)), n_items, 0)
    return control_block[_HAS_FAILED]


@jit_inline
def _run_loop(n_items: int, thread_index: int, control_block: HostArray) -> None:
    """Publish the work items, take part in running them, and wait until all are finished."""
    control_block[_N_ITEMS] = control_block[_N_UNFINISHED] = n_items
    for owner in range(control_block[_N_THREADS]):
        size = _get_range_stop(control_block, owner) - _get_range_stop(control_block, owner - 1)
        atomic_swap(control_block, _N_UNCLAIMED + _COUNTER_STRIDE * owner, size)
    _run_work_items(control_block, thread_index)
    n_spins = 0
    while atomic_load(control_block, _N_UNFINISHED):
        n_spins = _count_spin(n_spins)


@jit_inline
def _run_work_items(control_block: HostArray, thread_index: int) -> None:
    """Claim and run the items of this thread's range, and then those of the other ranges."""
    # A loop cannot end while a claimed item is unfinished. So after a claim, the control block
    # describes the loop that the item belongs to.
    n_finished = 0
    for offset in range(control_block[_N_THREADS]):
        owner = (thread_index + offset) % control_block[_N_THREADS]
        counter = _N_UNCLAIMED + _COUNTER_STRIDE * owner
        while atomic_load(control_block, counter) > 0:
            n_unclaimed = atomic_add(control_block, counter, -1)
            if n_unclaimed > 0:
                work_index = _get_range_stop(control_block, owner) - n_unclaimed
                trampoline = control_block[_KERNEL_TRAMPOLINE]
                arguments_address = control_block[_ARGUMENTS_ADDRESS]
                if not _call_trampoline(trampoline, arguments_address, work_index, thread_index):
                    control_block[_HAS_FAILED] = 1
                n_finished += 1
    if n_finished:
        atomic_add(control_block, _N_UNFINISHED, -n_finished)


@jit_inline
def _get_range_stop(control_block: HostArray, thread_index: int) -> int:
    n_items, n_threads = control_block[_N_ITEMS], control_block[_N_THREADS]
    return (n_items * (thread_index + 1) + n_threads - 1) // n_threads


@jit_inline
def _count_spin(n_spins: int) -> int:
    """Return `n_spins + 1`, and yield the core once in `_SPINS_PER_YIELD` calls."""
    if (n_spins + 1) % _SPINS_PER_YIELD == 0:
        _yield_core()
    return n_spins + 1


@jit_kernel
def _poll_for_work(control_block: HostArray, thread_index: int) -> None:
    """A worker's main loop. It returns at shutdown, or after `_MAX_IDLE_SPINS` without work."""
    n_spins = 0
    while n_spins < _MAX_IDLE_SPINS and not atomic_load(control_block, _IS_SHUT_DOWN):
        n_spins = _count_spin(n_spins)
        if atomic_load(control_block, _N_UNCLAIMED + _COUNTER_STRIDE * thread_index) > 0:
            _run_work_items(control_block, thread_index)
            n_spins = 0


@intrinsic
def _copy_to_stack(typing_context: Any, arguments: Any) -> Any:
    """Return the address of a copy of the tuple, which is valid until the caller returns."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once_value(builder, args[0]), cgutils.intp_t)

    return types.intp(arguments), codegen


@intrinsic
def _get_trampoline(typing_context: Any, kernel: Any, arguments: Any) -> Any:
    """Return the address of a trampoline that calls `kernel` with a tuple like `arguments`."""
    kernel_signature = typing_context.resolve_function_type(
        kernel, (types.intp, types.intp, *arguments), {}
    )

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return emit_trampoline(context, builder, kernel, kernel_signature, args[1].type)

    return types.intp(kernel, arguments), codegen


@intrinsic
def _call_trampoline(
    typing_context: Any, trampoline: Any, arguments_address: Any, work_index: Any, thread_index: Any
) -> Any:
    """Run one work item, and return False if it raised an exception."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return emit_indirect_call(context, builder, args[0], args[1:]).is_ok

    return types.boolean(types.intp, types.intp, types.intp, types.intp), codegen


@jit_kernel
def _get_loop_trampoline(control_block: HostArray) -> int:
    return _get_trampoline(_run_loop, (control_block,))
