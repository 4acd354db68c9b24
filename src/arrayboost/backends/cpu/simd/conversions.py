"""Conversions between int64 and float64 that vectorize on AVX2, which has no instruction for them.

A float64 between 2**52 and 2**53 has a unit in the last place of 1, so its mantissa holds an
integer that bit operations can write and read. The two 32-bit halves of an int64 are converted
separately in that way. Results equal those of the scalar instructions, which other CPUs use.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from arrayboost.backends.cpu.numba_internals import cgutils, has_cpu_feature

_FLOAT, _INTEGER = ir.DoubleType(), ir.IntType(64)
_LOW_MAGIC_BITS, _HIGH_MAGIC_BITS = 0x433 << 52, 0x453 << 52
"""The bits of 2.0**52 and 2.0**84, whose least significant bits have the values 1 and 2**32."""
_SIGNED_MAGIC = 1.5 * 2**52
"""Adding this to an integer-valued float under 2**51 puts that integer in the low bits."""


def _needs_emulated_conversions() -> bool:
    return has_cpu_feature("avx2") and not has_cpu_feature("avx512dq")


def emit_int_to_float(builder: ir.IRBuilder, integers: Any) -> Any:
    """Convert an LLVM int64, or a vector of them."""
    int_type = integers.type
    float_type = (
        ir.VectorType(_FLOAT, int_type.count) if isinstance(int_type, ir.VectorType) else _FLOAT
    )
    if not _needs_emulated_conversions():
        return builder.sitofp(integers, float_type)
    high = builder.xor(builder.lshr(integers, int_type(32)), int_type(_HIGH_MAGIC_BITS | 1 << 31))
    low = builder.or_(builder.and_(integers, int_type(2**32 - 1)), int_type(_LOW_MAGIC_BITS))
    exact_high = builder.fsub(
        builder.bitcast(high, float_type), float_type(2.0**84 + 2.0**63 + 2.0**52)
    )
    return builder.fadd(exact_high, builder.bitcast(low, float_type))


def _emit_float_to_int(builder: ir.IRBuilder, value: Any) -> Any:
    if not _needs_emulated_conversions():
        return builder.fptosi(value, _INTEGER)
    function_type = ir.FunctionType(_FLOAT, [_FLOAT])
    truncate = cgutils.get_or_insert_function(builder.module, function_type, "llvm.trunc.f64")
    truncated = builder.call(truncate, [value])
    high = builder.fadd(truncated, _FLOAT(_SIGNED_MAGIC * 2**32))
    remainder = builder.fsub(truncated, builder.fsub(high, _FLOAT(_SIGNED_MAGIC * 2**32)))
    low = builder.bitcast(builder.fadd(remainder, _FLOAT(_SIGNED_MAGIC)), _INTEGER)
    low = builder.sub(low, _INTEGER(_LOW_MAGIC_BITS | 1 << 51))
    return builder.add(builder.shl(builder.bitcast(high, _INTEGER), _INTEGER(32)), low)


def _make_conversion(
    source_type: Any, target_type: Any, emit_conversion: Callable[..., Any]
) -> Any:
    """Return an intrinsic that converts `source_type` with `emit_conversion`, and casts others."""

    def convert_value(typing_context: Any, value: Any) -> Any:
        def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
            if value == source_type:
                return emit_conversion(builder, args[0])
            return context.cast(builder, args[0], value, target_type)

        return target_type(value), codegen

    return intrinsic(convert_value)


convert_to_float = _make_conversion(types.int64, types.float64, emit_int_to_float)
convert_to_int = _make_conversion(types.float64, types.int64, _emit_float_to_int)
