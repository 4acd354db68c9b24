"""Indirect calls between compiled functions, in Numba's calling convention.

A trampoline gives functions with different argument types one signature: the address of a tuple
of arguments, followed by some `intp` values. A caller that knows only the trampoline's address is
compiled once, whichever function it calls. Addresses are passed as `intp`.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils


def emit_trampoline(
    context: Any, builder: ir.IRBuilder, function: Any, signature: Any, tuple_type: Any
) -> Any:
    """Define `trampoline(tuple_address, *integers)` and return its address.

    It calls `function(*integers, *tuple)`, which has the Numba `signature`. `tuple_type` is the
    tuple's LLVM type. An intrinsic that emits a trampoline can be used once in a function.
    """
    n_integers = len(signature.args) - len(tuple_type)
    function_type = context.call_conv.get_function_type(types.none, [types.intp] * (1 + n_integers))
    trampoline = cgutils.get_or_insert_function(builder.module, function_type, "trampoline")
    trampoline.linkage = "internal"
    body = type(builder)(trampoline.append_basic_block())
    tuple_address, *integers = context.call_conv.get_arguments(trampoline)
    arguments = body.load(body.inttoptr(tuple_address, tuple_type.as_pointer()))
    context.get_function(function, signature)(
        body, [*integers, *cgutils.unpack_tuple(body, arguments)]
    )
    context.call_conv.return_native_none(body)
    return builder.ptrtoint(trampoline, cgutils.intp_t)


def emit_indirect_call(
    context: Any, builder: ir.IRBuilder, address: Any, arguments: Sequence[Any]
) -> Any:
    """Call the trampoline at `address`. Return a status whose `is_ok` is false if it raised."""
    parameter_types = [types.intp] * len(arguments)
    function_type = context.call_conv.get_function_type(types.none, parameter_types)
    trampoline = builder.inttoptr(address, function_type.as_pointer())
    status, _ = context.call_conv.call_function(
        builder, trampoline, types.none, parameter_types, arguments
    )
    return status


def propagate_exception(context: Any, builder: ir.IRBuilder, status: Any) -> None:
    """Return from the current function with the callee's exception, if `status` has one."""
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)
