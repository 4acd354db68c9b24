"""A table of function pointers with bound arguments, through which tree-growing kernels call.

A call through the table has no type checks, and passes four integers however many arrays the
callee takes. Each entry is compiled separately, so a fit compiles only the entries that it
registers, and an entry that is specialized by type does not multiply its callers' variants.

Row `kernel_id` of the int64 table holds a trampoline's address followed by the tuple of bound
arguments, in which an array is Numba's descriptor: its data pointer, shape and strides.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from arrayboost.arrays import HostArray
from arrayboost.backends.cpu.decorators import jit_inline, jit_kernel
from arrayboost.backends.cpu.numba_internals import (
    cgutils,
    emit_indirect_call,
    emit_trampoline,
    propagate_exception,
)
from arrayboost.backends.cpu.threading.pool import ThreadPool, make_launcher

# Kernel ids: the steps of tree growth, then those for dense groups, sparse groups and small nodes.
ADVANCE_TREE, PARTITION_ROWS, FIND_SPLITS, ASSIGN_LEAVES, COMPUTE_STEP_MASKS = range(5)
ACCUMULATE_DENSE_ROWS, UNPACK_FEATURES, FLUSH_FEATURE, SEARCH_CATEGORIES = range(5, 9)
ACCUMULATE_SPARSE_ROWS, COMPLETE_SPARSE_GROUP = range(9, 11)
FLUSH_BLOCK_SEGMENT, SEARCH_BLOCK_SEGMENT, BUILD_SMALL_HISTOGRAM = range(11, 14)
"""`tree.histogram_driver` and `tree.builder` register the function for each id."""
_N_KERNEL_IDS = 14

_WORDS_PER_ENTRY = 256
_INTEGER_PARAMETERS = (types.intp,) * 4
_kernel: Any = None
"""A placeholder that `_make_entry_writer` replaces in each specialization of `_write_entry`."""


class KernelTable:
    """Inline functions `kernel(a, b, c, thread_index, *arguments)`, indexed by kernel id.

    The caller supplies the integers `a`, `b` and `c`, whose meaning each kernel defines.
    """

    def __init__(self, thread_pool: ThreadPool, n_kernels: int = _N_KERNEL_IDS) -> None:
        self.thread_pool, self.control_block = thread_pool, thread_pool.control_block
        self.table = np.zeros((n_kernels, _WORDS_PER_ENTRY), np.int64)
        # The table holds raw pointers, so these references keep the arrays alive.
        self._bound_arguments: dict[int, Any] = {}

    def register_kernel(self, kernel_id: int, kernel: Callable[..., None], *arguments: Any) -> None:
        self._bound_arguments[kernel_id] = arguments
        _make_entry_writer(kernel)(self.table[kernel_id], *arguments)

    def has_kernel(self, kernel_id: int) -> bool:
        return kernel_id in self._bound_arguments

    def unregister_kernels(self, *kernel_ids: int) -> None:
        """Release the bound arguments. Register these kernels again before calling them."""
        for kernel_id in kernel_ids:
            self._bound_arguments.pop(kernel_id, None)

    def parallel_for(self, kernel_id: int, n_items: int) -> None:
        """Call the kernel with each work index as `a`, and with 0 as `b` and `c`."""
        self.thread_pool.parallel_for(run_table_kernel, n_items, self.table, kernel_id)


@jit_inline
def run_table_kernel(work_index: int, thread_index: int, table: HostArray, kernel_id: int) -> None:
    call_kernel(table, kernel_id, work_index, 0, 0, thread_index)


run_kernel_parallel = make_launcher(run_table_kernel)
"""`KernelTable.parallel_for` for kernels. It takes (control_block, n_items, table, kernel_id)."""


@intrinsic
def call_kernel(
    typing_context: Any, table: Any, kernel_id: Any, a: Any, b: Any, c: Any, thread_index: Any
) -> Any:
    """Call a registered kernel on the current thread. Its exception, if any, propagates."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        words = context.make_array(table)(context, builder, args[0]).data
        entry = builder.gep(words, [builder.mul(args[1], cgutils.intp_t(_WORDS_PER_ENTRY))])
        trampoline = builder.load(entry)
        tuple_address = builder.ptrtoint(builder.gep(entry, [cgutils.intp_t(1)]), cgutils.intp_t)
        status = emit_indirect_call(context, builder, trampoline, [tuple_address, *args[2:]])
        propagate_exception(context, builder, status)

    return types.none(table, types.intp, *_INTEGER_PARAMETERS), codegen


@cache
def _make_entry_writer(kernel: Callable[..., None]) -> Any:
    return jit_kernel(_write_entry, _kernel=kernel)


def _write_entry(entry: HostArray, *arguments: Any) -> None:
    _store_entry(entry, _kernel, arguments)


@intrinsic
def _store_entry(typing_context: Any, entry: Any, kernel: Any, arguments: Any) -> Any:
    kernel_signature = typing_context.resolve_function_type(
        kernel, (*_INTEGER_PARAMETERS, *arguments), {}
    )

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        tuple_type = args[2].type
        assert context.get_abi_sizeof(tuple_type) < 8 * _WORDS_PER_ENTRY
        trampoline = emit_trampoline(context, builder, kernel, kernel_signature, tuple_type)
        words = context.make_array(entry)(context, builder, args[0]).data
        builder.store(trampoline, words)
        tuple_pointer = builder.gep(words, [cgutils.intp_t(1)])
        builder.store(args[2], builder.bitcast(tuple_pointer, tuple_type.as_pointer()))

    return types.none(entry, kernel, arguments), codegen
