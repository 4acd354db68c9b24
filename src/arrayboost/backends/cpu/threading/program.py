"""A program is a list of kernel calls that one compiled call runs repeatedly, without the GIL.

Python decides once which kernels run and in which order, so only those are compiled. Consecutive
passes over the same chunks of rows are fused: a thread runs all of them on one chunk, while it is
in the cache, before it takes the next.

A kernel is an entry of a `KernelTable`, and receives `(work_index, operand, 0, thread_index)`.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.cpu.decorators import jit_inline, jit_kernel
from arrayboost.backends.cpu.records import Records, make_record_dtype
from arrayboost.backends.cpu.threading.chunks import count_chunks
from arrayboost.backends.cpu.threading.dispatch import KernelTable, call_kernel
from arrayboost.backends.cpu.threading.pool import ThreadPool, make_launcher

CURSOR = make_record_dtype(np.int64, "iteration instruction is_paused")
"""The position in a run. A serial kernel can pause the run, which resumes with that kernel."""
_INSTRUCTION = make_record_dtype(np.int64, "kernel operand n_items is_fused")
"""A kernel call. If `is_fused`, it is part of the previous instruction's parallel loop."""


class Program:
    def __init__(self, thread_pool: ThreadPool, cursors: Records) -> None:
        """`cursors` has one `CURSOR` element, which kernels may share."""
        self.thread_pool, self.cursors = thread_pool, cursors
        self._kernels: list[tuple[Any, ...]] = []
        self._instructions: list[tuple[int, int, int, bool]] = []
        self._loop_start = self._n_previous_chunks = 0

    def add_kernel(self, kernel: Callable[..., None], *arguments: Any) -> int:
        """Bind `arguments`, and return the id by which instructions refer to the kernel."""
        self._kernels.append((kernel, *arguments))
        return len(self._kernels) - 1

    def append_call(self, kernel_id: int, operand: int = 0, n_items: int = 1) -> None:
        """With one work item, the kernel runs on the calling thread and may start loops."""
        self._instructions.append((kernel_id, operand, n_items, False))
        self._n_previous_chunks = 0

    def append_pass(self, n_rows: int, kernel_id: int, operand: int = 0) -> None:
        """Call the kernel for each chunk. Of a preceding pass, it may need only the same chunk."""
        n_chunks = count_chunks(n_rows)
        is_fused = 1 < n_chunks == self._n_previous_chunks
        self._instructions.append((kernel_id, operand, n_chunks, is_fused))
        self._n_previous_chunks = n_chunks

    def start_loop(self) -> None:
        """The instructions so far run only once, before the first iteration."""
        self._loop_start, self._n_previous_chunks = len(self._instructions), 0

    def run(self, n_iterations: int) -> bool:
        """Run until the cursor reaches `n_iterations`. Return False if a kernel paused it first."""
        table, instructions = self._table_and_instructions
        arguments = table.table, instructions, self._loop_start, self.cursors, n_iterations
        self.thread_pool.run_with_workers(_run_instructions, *arguments)
        return not self.cursors["is_paused"][0]

    @cached_property
    def _table_and_instructions(self) -> tuple[KernelTable, Records]:
        table = KernelTable(self.thread_pool, len(self._kernels))
        for kernel_id, kernel_and_arguments in enumerate(self._kernels):
            table.register_kernel(kernel_id, *kernel_and_arguments)
        return table, np.array(self._instructions, _INSTRUCTION)


@jit_inline
def _run_fused_instructions(
    work_index: int, thread_index: int, table: HostArray, instructions: Records, index: int
) -> None:
    while True:
        instruction = instructions[index]
        call_kernel(table, instruction.kernel, work_index, instruction.operand, 0, thread_index)
        index += 1
        if index == len(instructions) or not instructions[index].is_fused:
            return


_run_fused_parallel = make_launcher(_run_fused_instructions)


@jit_kernel
def _run_instructions(
    control_block: HostArray,
    table: HostArray,
    instructions: Records,
    loop_start: int,
    cursors: Records,
    n_iterations: int,
) -> None:
    cursor = cursors[0]
    cursor.is_paused = 0
    while cursor.iteration < n_iterations:
        for index in range(cursor.instruction, len(instructions)):
            instruction = instructions[index]
            if instruction.n_items == 1:
                call_kernel(table, instruction.kernel, 0, instruction.operand, 0, 0)
                if cursor.is_paused:
                    cursor.instruction = index
                    return
            elif not instruction.is_fused:
                _run_fused_parallel(control_block, instruction.n_items, table, instructions, index)
        cursor.iteration, cursor.instruction = cursor.iteration + 1, loop_start
