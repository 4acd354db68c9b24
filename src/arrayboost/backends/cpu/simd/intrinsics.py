"""Scalar LLVM instructions that Numba does not expose.

An `index` argument counts elements from the start of the array's data, whatever its shape.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from arrayboost.backends.cpu.numba_internals import cgutils, populate_array

INT32 = ir.IntType(32)


def get_element_pointer(
    context: Any, builder: ir.IRBuilder, signature: Any, args: Any, count: int
) -> Any:
    """Emit `&args[0].flat[args[1]]`. With bounds checks on, `count` elements must be in range."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    if context.enable_boundscheck and count:
        for offset in (0, count - 1):
            cgutils.do_boundscheck(
                context, builder, builder.add(index, index.type(offset)), array.nitems
            )
    return builder.gep(array.data, [index])


@intrinsic
def select_branchless(typing_context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """A conditional expression that evaluates both operands, so that its loop can vectorize."""
    result_type = typing_context.unify_pairs(types.unliteral(if_true), types.unliteral(if_false))
    signature = result_type(types.boolean, result_type, result_type)
    return signature, lambda _, builder, __, args: builder.select(*args)


def _emit_bitcast(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
    return builder.bitcast(args[0], context.get_value_type(signature.return_type))


@intrinsic
def bitcast_to_int(typing_context: Any, value: Any) -> Any:
    """Non-negative floats are ordered like their bits, and an integer maximum vectorizes."""
    return types.int64(types.float64), _emit_bitcast


@intrinsic
def bitcast_to_float(typing_context: Any, bits: Any) -> Any:
    return types.float64(types.int64), _emit_bitcast


@intrinsic
def hide_from_optimizer(typing_context: Any, value: Any) -> Any:
    """Return the int64 `value` through empty inline assembly.

    LLVM then cannot vectorize the loop, which avoids slow gather instructions, and cannot convert
    arithmetic on the value to a branch.
    """

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        function_type = ir.FunctionType(args[0].type, [args[0].type])
        return builder.asm(function_type, "", "=r,0", args, side_effect=False)

    return types.int64(types.int64), codegen


@intrinsic(prefer_literal=True)
def allocate_on_stack(typing_context: Any, dtype: Any, length: Any) -> Any:
    """Return an uninitialized, 64-byte aligned array that is valid until the caller returns.

    `length` must be a compile-time constant. LLVM knows that no other array aliases the result.
    """
    array_type = types.Array(dtype.dtype, 1, "C")

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        element_type = context.get_data_type(dtype.dtype)
        with builder.goto_entry_block():
            memory = builder.alloca(ir.ArrayType(element_type, length.literal_value))
        memory.align, item_size = 64, context.get_abi_sizeof(element_type)
        array = context.make_array(array_type)(context, builder)
        shape = [cgutils.intp_t(length.literal_value)]
        data = builder.bitcast(memory, element_type.as_pointer())
        populate_array(array, data, shape, [cgutils.intp_t(item_size)], item_size, meminfo=None)
        return array._getvalue()

    return array_type(dtype, length), codegen


@intrinsic
def prefetch_element(typing_context: Any, array: Any, index: Any) -> Any:
    """Prefetch the cache line of an element. `index` may be out of bounds."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        pointer = get_element_pointer(context, builder, signature, args, 0)
        pointer = builder.bitcast(pointer, cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [pointer.type, INT32, INT32, INT32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], function_type)
        for_reading, keep_in_all_caches, is_data = INT32(0), INT32(3), INT32(1)
        builder.call(function, [pointer, for_reading, keep_in_all_caches, is_data])

    return types.none(array, index), codegen


@intrinsic
def atomic_load(typing_context: Any, array: Any, index: Any) -> Any:
    """Load an int64 element with acquire ordering."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        pointer = get_element_pointer(context, builder, signature, args, 1)
        return builder.load_atomic(pointer, "acquire", 8)

    return types.int64(array, index), codegen


def _make_atomic_intrinsic(operation: str) -> Any:
    """Return an intrinsic that updates an int64 element atomically and returns its old value."""

    def update_element(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
        def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
            pointer = get_element_pointer(context, builder, signature, args, 1)
            return builder.atomic_rmw(operation, pointer, args[2], "acq_rel")

        return types.int64(array, index, types.int64), codegen

    return intrinsic(update_element)


atomic_add, atomic_or, atomic_swap = map(_make_atomic_intrinsic, ("add", "or", "xchg"))
