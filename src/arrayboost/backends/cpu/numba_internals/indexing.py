"""Short LLVM IR for indexing a C-contiguous array with integers and slices that have no step.

Numba copies the array's descriptor to the stack and emits the code for any step, which is about 140
instructions for one view. These functions read the descriptor in place and select without branches.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

_ZERO = cgutils.intp_t(0)


class Selection(NamedTuple):
    """What an index selects, as LLVM values."""

    pointer: Any
    """The address of the first element."""
    lengths: dict[int, Any]
    """The length of each axis that remains."""


def get_axis_types(index_type: Any) -> list[Any]:
    return list(index_type) if isinstance(index_type, types.BaseTuple) else [index_type]


def is_simple_index(array_type: Any, index_type: Any) -> bool:
    """Whether `emit_selection` supports `array[index]`."""
    return (
        type(array_type) is types.Array
        and array_type.layout == "C"
        and isinstance(array_type.dtype, types.Number | types.Boolean)
        and all(
            isinstance(axis_type, types.Integer)
            or (isinstance(axis_type, types.SliceType) and not axis_type.has_step)
            for axis_type in get_axis_types(index_type)
        )
    )


def emit_selection(
    context: Any, builder: ir.IRBuilder, array_type: Any, array: Any, index_type: Any, index: Any
) -> Selection:
    """Emit the address and shape of `array[index]`, without bounds checks."""
    model, axis_types = context.data_model_manager[array_type], get_axis_types(index_type)
    is_tuple = isinstance(index_type, types.BaseTuple)
    indices = cgutils.unpack_tuple(builder, index) if is_tuple else [index]
    offset, lengths = None, {}
    for axis in range(array_type.ndim):
        length = builder.extract_value(array, [model.get_field_position("shape"), axis])
        offset = None if offset is None else builder.mul(offset, length)
        if axis >= len(axis_types):
            lengths[axis] = length
            continue
        axis_type, axis_index = axis_types[axis], indices[axis]
        if isinstance(axis_type, types.SliceType):
            position, stop = (
                _emit_slice_bound(builder, builder.extract_value(axis_index, field), length)
                for field in (0, 1)
            )
            lengths[axis] = emit_non_negative(builder, builder.sub(stop, position))
        elif axis_type.signed:
            position = context.cast(builder, axis_index, axis_type, types.intp)
            position = _emit_wraparound(builder, position, length)
        else:
            position = context.cast(builder, axis_index, axis_type, types.uintp)
        offset = position if offset is None else builder.add(offset, position)
    pointer = builder.gep(model.get(builder, array, "data"), [offset or _ZERO])
    return Selection(pointer, lengths)


def emit_view(
    context: Any,
    builder: ir.IRBuilder,
    array_type: Any,
    array: Any,
    view_type: Any,
    selection: Selection,
) -> Any:
    """Emit the descriptor of a selection from `array` that has at least one axis."""
    model = context.data_model_manager[array_type]
    strides = [
        builder.extract_value(array, [model.get_field_position("strides"), axis])
        for axis in selection.lengths
    ]
    shape = list(selection.lengths.values())
    fields = {
        "nitems": _emit_product(builder, shape),
        "data": selection.pointer,
        "shape": cgutils.pack_array(builder, shape),
        "strides": cgutils.pack_array(builder, strides),
    }
    view = context.get_value_type(view_type)(ir.Undefined)
    for name in ("meminfo", "parent", "itemsize", *fields):
        value = fields[name] if name in fields else model.get(builder, array, name)
        view = builder.insert_value(view, value, model.get_field_position(name))
    return view


def emit_non_negative(builder: ir.IRBuilder, value: Any) -> Any:
    """Emit `max(value, 0)` for a signed integer."""
    return builder.select(builder.icmp_signed("<", value, value.type(0)), value.type(0), value)


def _emit_product(builder: ir.IRBuilder, factors: Sequence[Any]) -> Any:
    return reduce(lambda product, factor: builder.mul(product, factor, flags=["nsw"]), factors)


def _emit_wraparound(builder: ir.IRBuilder, position: Any, length: Any) -> Any:
    is_negative = builder.icmp_signed("<", position, _ZERO)
    return builder.select(is_negative, builder.add(position, length), position)


def _emit_slice_bound(builder: ir.IRBuilder, bound: Any, length: Any) -> Any:
    bound = emit_non_negative(builder, _emit_wraparound(builder, bound, length))
    return builder.select(builder.icmp_signed("<", bound, length), bound, length)
