"""A vector of float64 with one lane for each of `VECTOR_ROWS` rows.

Unlike `vectors.Vector`, its operators broadcast a scalar operand. The scalar code in
`common.tree_shap` therefore compiles unchanged to process all the rows at once.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from arrayboost.backends.cpu.numba_internals import cgutils
from arrayboost.backends.cpu.simd.intrinsics import get_element_pointer
from arrayboost.backends.cpu.simd.vectors import emit_broadcast

VECTOR_ROWS = 16
_FLOATS, _INTEGERS = (
    ir.VectorType(element_type, VECTOR_ROWS) for element_type in (ir.DoubleType(), ir.IntType(64))
)


class _RowVector(types.Type):
    pass


_ROW_VECTOR = _RowVector("RowVector")


@register_model(_RowVector)
class _RowVectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row_vector: _RowVector) -> None:
        super().__init__(manager, row_vector, _FLOATS)


def _get_vector_pointer(
    context: Any, builder: ir.IRBuilder, signature: Any, args: Any, vector_type: Any
) -> Any:
    first = get_element_pointer(context, builder, signature, args, VECTOR_ROWS)
    return builder.bitcast(first, vector_type.as_pointer())


def _broadcast_if_scalar(builder: ir.IRBuilder, value: Any) -> Any:
    return value if value.type == _FLOATS else emit_broadcast(builder, value, VECTOR_ROWS)


@intrinsic
def load_row_vector(typing_context: Any, array: Any, index: Any) -> Any:
    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return builder.load(
            _get_vector_pointer(context, builder, signature, args, _FLOATS), align=1
        )

    return _ROW_VECTOR(array, index), codegen


@intrinsic
def store_row_vector(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        pointer = _get_vector_pointer(context, builder, signature, args, _FLOATS)
        builder.store(_broadcast_if_scalar(builder, args[2]), pointer, align=1)

    return types.none(array, index, value), codegen


@intrinsic
def convert_mask_to_floats(typing_context: Any, mask: Any) -> Any:
    """Convert a boolean `Vector` to lanes of 1.0 and 0.0."""
    return _ROW_VECTOR(mask), lambda _, builder, __, args: builder.uitofp(args[0], _FLOATS)


@intrinsic
def accumulate_rounded(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    """array.flat[index : index + VECTOR_ROWS] += to_int(round_to_even(value))."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        function_type, name = ir.FunctionType(_FLOATS, [_FLOATS]), f"llvm.rint.v{VECTOR_ROWS}f64"
        rounded = builder.call(
            cgutils.get_or_insert_function(builder.module, function_type, name), args[2:]
        )
        pointer = _get_vector_pointer(context, builder, signature, args, _INTEGERS)
        total = builder.add(builder.load(pointer, align=1), builder.fptosi(rounded, _INTEGERS))
        builder.store(total, pointer, align=1)

    return types.none(array, index, value), codegen


def _register_operator(operation: Any, instruction: str) -> None:
    def infer_result_type(left: Any, right: Any) -> Any:
        return _ROW_VECTOR if _ROW_VECTOR in (left, right) else None

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(
            *(_broadcast_if_scalar(builder, value) for value in args)
        )

    type_callable(operation)(lambda context: infer_result_type)
    for operands in (
        (_RowVector, _RowVector),
        (_RowVector, types.float64),
        (types.float64, _RowVector),
    ):
        lower_builtin(operation, *operands)(codegen)


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
