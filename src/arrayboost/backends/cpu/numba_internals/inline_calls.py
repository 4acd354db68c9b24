"""The calling convention of inline functions.

It is Numba's, except that each argument is one LLVM value. Numba passes every field of an array or
tuple separately, so most of a call's IR takes descriptors apart and puts them together again.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils


def declare_inline_function(context: Any, module: ir.Module, descriptor: Any) -> ir.Function:
    """Declare `status function(result_pointer, exception_pointer, *arguments)`."""
    # Numba returns None as a nonzero status if the type is optional.
    assert not isinstance(descriptor.restype, types.Optional), descriptor.qualname
    base_type = context.call_conv.get_function_type(descriptor.restype, [])
    parameter_types = [*base_type.args, *map(context.get_value_type, descriptor.argtypes)]
    function_type = ir.FunctionType(base_type.return_type, parameter_types)
    function = cgutils.get_or_insert_function(module, function_type, descriptor.mangled_name)
    function.attributes.add("alwaysinline")
    return function


def emit_inline_call(
    context: Any, builder: ir.IRBuilder, descriptor: Any, arguments: Sequence[Any]
) -> Any:
    """Call an inline function, and return from the caller with its exception if it raises."""
    function = declare_inline_function(context, builder.module, descriptor)
    result_pointer = cgutils.alloca_once(builder, function.args[0].type.pointee)
    exception_pointer = builder.function.args[1]
    status = builder.call(function, [result_pointer, exception_pointer, *arguments])
    with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, status)):
        builder.ret(status)
    return context.get_returned_value(builder, descriptor.restype, builder.load(result_pointer))
