"""Vectors of float32, which hold twice as many lanes as exact sums do. They serve as bounds."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from arrayboost.backends.cpu.simd.intrinsics import INT32
from arrayboost.backends.cpu.simd.vectors import Vector, emit_broadcast


@intrinsic
def narrow_to_float32(typing_context: Any, vector: Any, shift: Any) -> Any:
    """Convert int64 lanes `>> shift`, which must fit in int32. `shift` is at most 32."""
    result_type = Vector(types.float32, vector.length)

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        shifted = builder.lshr(args[0], emit_broadcast(builder, args[1], vector.length))
        narrowed = builder.trunc(shifted, ir.VectorType(INT32, vector.length))
        return builder.sitofp(narrowed, context.get_value_type(result_type))

    return result_type(vector, types.int64), codegen


def _emit_maximum(builder: ir.IRBuilder, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


@intrinsic
def compute_lane_maxima(typing_context: Any, left: Any, right: Any) -> Any:
    """`np.maximum` for float vectors without NaN."""
    return left(left, left), lambda _, builder, __, args: _emit_maximum(builder, *args)


@intrinsic
def reduce_to_maximum(typing_context: Any, vector: Any) -> Any:
    """Return the largest lane of a float vector without NaN, whose length is a power of 2."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        maxima, distance = args[0], 1
        while distance < vector.length:
            lanes = ir.VectorType(INT32, vector.length)(
                [k ^ distance for k in range(vector.length)]
            )
            maxima = _emit_maximum(builder, maxima, builder.shuffle_vector(maxima, maxima, lanes))
            distance *= 2
        return builder.extract_element(maxima, INT32(0))

    return vector.dtype(vector), codegen
