"""Every use of Numba's private APIs.

Other modules import only from `numba`, `numba.extending` and this package. Numba is customized
here by subclassing, for arrayboost's kernels alone: nothing in Numba is patched, so other Numba
code in the process compiles as usual.

    pipeline           a compiler that optimizes each kernel once, with its callees inlined
    typing_cache       memoized type resolution of calls
    lowering           shorter LLVM IR for loops, and a loop hint
    indexing           shorter LLVM IR for array elements and views
    inline_calls       shorter LLVM IR for calls of inline functions
    disk_cache         the on-disk cache of machine code
    function_pointers  indirect calls in Numba's calling convention
    target             the features of the CPU that code is compiled for

The package also re-exports the few helpers outside `numba.extending` that intrinsics need. Before
allowing a newer Numba in pyproject.toml, run tests/backends/cpu/test_numba_internals.py, which
names each private API that has changed.
"""

from numba.core import cgutils
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros
from numba.np.arrayobj import populate_array

from arrayboost.backends.cpu.numba_internals.disk_cache import hash_sources
from arrayboost.backends.cpu.numba_internals.function_pointers import (
    emit_indirect_call,
    emit_trampoline,
    propagate_exception,
)
from arrayboost.backends.cpu.numba_internals.lowering import interleave_loop
from arrayboost.backends.cpu.numba_internals.pipeline import create_dispatcher, register_overload
from arrayboost.backends.cpu.numba_internals.target import has_cpu_feature

__all__ = [
    "cgutils",
    "create_dispatcher",
    "emit_indirect_call",
    "emit_trampoline",
    "has_cpu_feature",
    "hash_sources",
    "interleave_loop",
    "leading_zeros",
    "populate_array",
    "propagate_exception",
    "register_overload",
    "trailing_zeros",
]
