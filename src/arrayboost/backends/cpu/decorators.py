"""The decorators that compile kernels, and the scalar implementations of `common.primitives`.

A kernel (`jit_kernel`) is called from Python, releases the GIL and is cached on disk. An inline
function (`jit_inline`) is called from kernels, and becomes machine code only as a part of them.
Importing this module makes the scalar math in `backends.common` callable from kernels.
"""

import inspect
import math
from collections.abc import Callable, Container
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

from arrayboost.backends.common import (
    categorical_search,
    feature_sampling,
    fixed_point,
    growth_rules,
    hashing,
    linear_terms,
    loss_functions,
    node_format,
    normal_functions,
    portable_math,
    primitives,
    quantization,
    scalar_primitives,
    split_math,
    split_search,
    tree_rules,
)
from arrayboost.backends.cpu.numba_internals import (
    create_dispatcher,
    hash_sources,
    register_overload,
)
from arrayboost.backends.cpu.simd.conversions import convert_to_float, convert_to_int
from arrayboost.backends.cpu.simd.intrinsics import (
    bitcast_to_float,
    bitcast_to_int,
    select_branchless,
)

_SOURCE_HASH = hash_sources(Path(__file__).parents[1], excluded_packages=("cuda", "reference"))
"""Covers every module that a kernel can inline, so that an edit invalidates the cache."""
_BUILD_ID = _SOURCE_HASH[:16] + str(int(bool(numba.config.BOUNDSCHECK)))


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Make `function` callable from kernels, with positional arguments. It is returned as is."""
    register_scalar_function(function, function)
    return function


def jit_specialization[Function: Callable[..., Any]](tag: object) -> Callable[[Function], Function]:
    """`jit_inline` for a closure. `tag` must identify the values that it captures.

    The cache key contains function names, so closures with different values need different names.
    """

    def register_closure(function: Function) -> Function:
        function.__qualname__ = f"{function.__name__}_{tag}"
        return jit_inline(function)

    return register_closure


def jit_kernel(function: Any, **callees: Any) -> Any:
    """Compile `function` on its first call from Python, or load it from the disk cache.

    Each of `callees` replaces the global of that name with an inline function, which specializes
    the kernel for it. The globals are copied, so a kernel must be defined after what it calls.
    """
    specialized = FunctionType(function.__code__, function.__globals__ | callees)
    names = [function.__name__, *(callee.__qualname__ for callee in callees.values()), _BUILD_ID]
    specialized.__qualname__ = "_".join(names)
    modules = [part.__module__ for part in (function, *callees.values())]
    return create_dispatcher(specialized, " ".join([*modules, specialized.__qualname__]))


def register_scalar_function(
    function: Callable[..., Any], implementation: Callable[..., Any]
) -> None:
    """Inline `implementation` wherever a kernel calls `function`."""
    register_overload(function, lambda *argument_types: implementation)


def register_module_functions(module: ModuleType, excluded: Container[Any] = ()) -> None:
    """Apply `jit_inline` to the functions that `module` defines, except the `excluded`."""
    for _, function in inspect.getmembers(module, inspect.isfunction):
        if function.__module__ == module.__name__ and function not in excluded:
            jit_inline(function)


register_scalar_function(
    primitives.where, lambda condition, a, b: select_branchless(condition, a, b)
)
register_scalar_function(primitives.round_to_even, lambda x: np.rint(x))
register_scalar_function(primitives.to_int, lambda x: convert_to_int(x))
register_scalar_function(primitives.to_float, lambda x: convert_to_float(x))
register_scalar_function(primitives.power_of_two, lambda n: bitcast_to_float((n + 1023) << 52))
register_scalar_function(
    primitives.get_biased_exponent, lambda magnitude: bitcast_to_int(magnitude) >> 52
)
register_scalar_function(scalar_primitives.get_exponent, lambda x: (bitcast_to_int(x) >> 52) - 1022)
register_scalar_function(scalar_primitives.ldexp, lambda x, exponent: math.ldexp(x, exponent))
register_scalar_function(scalar_primitives.maximum, lambda a, b: select_branchless(a < b, b, a))
register_scalar_function(scalar_primitives.minimum, lambda a, b: select_branchless(a > b, b, a))

for _module in (
    portable_math,
    loss_functions,
    split_search,
    feature_sampling,
    split_math,
    categorical_search,
    node_format,
    normal_functions,
    hashing,
    fixed_point,
    growth_rules,
    linear_terms,
    quantization,
    tree_rules,
):
    register_module_functions(_module)
