"""NumPy structured arrays as mutable state that Python and the kernels share.

A `KernelTable` binds its arguments once. A value that changes between calls must therefore be an
element of a bound array.
"""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import DTypeLike

from arrayboost.arrays import HostArray

NONE = -1
"""An absent index."""
type Record = Any
"""An element of a structured array. Kernels read and assign its fields as attributes."""
type Records = Any


def make_record_dtype(dtype: DTypeLike, field_names: str) -> np.dtype[Any]:
    """Return a structured dtype whose space-separated fields all have the type `dtype`."""
    return np.dtype([(name, dtype) for name in field_names.split()])


def allocate_tuple_buffer(tuple_class: Any, size: int = 1) -> HostArray:
    """Return an array whose elements are named tuples of int, float or nested tuple fields."""
    return np.zeros(size, _get_numpy_dtype(tuple_class))


@cache
def _get_numpy_dtype(annotation: Any) -> Any:
    if annotation in (int, float):
        return np.int64 if annotation is int else np.float64
    fields = annotation.__annotations__.items()
    return np.dtype([(name, _get_numpy_dtype(field)) for name, field in fields])


def _get_numba_type(annotation: Any) -> Any:
    if annotation in (int, float):
        return types.int64 if annotation is int else types.float64
    field_types = list(map(_get_numba_type, annotation.__annotations__.values()))
    return types.BaseTuple.from_types(field_types, annotation)


@intrinsic
def load_tuple(typing_context: Any, buffer: Any, tuple_class: Any) -> Any:
    """Copy the first named tuple out of a buffer from `allocate_tuple_buffer`.

    The copy can stay in registers, whereas a record's fields are reloaded after every store.
    """
    result = _get_numba_type(tuple_class.instance_class)

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        data = context.make_array(buffer)(context, builder, args[0]).data
        return builder.load(builder.bitcast(data, context.get_value_type(result).as_pointer()))

    return result(buffer, tuple_class), codegen


@intrinsic
def store_tuple(typing_context: Any, buffer: Any, value: Any) -> Any:
    """The inverse of `load_tuple`. Each field must have exactly its annotated type."""
    assert value == _get_numba_type(value.instance_class)

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        data = context.make_array(buffer)(context, builder, args[0]).data
        builder.store(args[1], builder.bitcast(data, args[1].type.as_pointer()))

    return types.none(buffer, value), codegen
