"""Lookups in small tables, for all lanes of a vector at once: binary search and bitset membership.

On x86 the table is held in registers and read with shuffle instructions, which are much faster
than gathers from memory. Other CPUs get portable LLVM IR.

For binary search, a feature's thresholds are stored as a search tree in Eytzinger (breadth-first)
order: the root is at index 1, and the children of index i are at 2i and 2i + 1. The thresholds of
one level are then adjacent, and fit in a few registers.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from arrayboost.arrays import HostArray
from arrayboost.backends.cpu.numba_internals import cgutils, has_cpu_feature
from arrayboost.backends.cpu.simd.intrinsics import INT32, get_element_pointer
from arrayboost.backends.cpu.simd.vectors import Vector
from arrayboost.backends.records import THRESHOLDS_PER_FEATURE

_MAX_LEVELS = 8
_MAX_AVX2_REGISTERS = 4
"""A level that needs more registers is faster to gather one lane at a time."""
_BYTE_TABLE_TYPE = ir.VectorType(ir.IntType(8), 16)
_BYTE_SHUFFLES = ("avx512bw", 64, "avx512.pshuf.b.512"), ("avx2", 32, "avx2.pshuf.b")


def _compute_eytzinger_order(n_levels: int) -> list[int]:
    """Return the sorted position of the threshold at each index of a tree with `n_levels`."""
    order = [0]
    for level in range(n_levels):
        stride = 1 << (n_levels - level)
        order += range(stride // 2 - 1, 1 << n_levels, stride)
    return order + [0] * (THRESHOLDS_PER_FEATURE - len(order))


_EYTZINGER_ORDERS = np.array(
    [_compute_eytzinger_order(n) for n in range(_MAX_LEVELS + 1)], np.uint8
)


def write_eytzinger_layout(thresholds: HostArray, search_trees: HostArray) -> None:
    """Reorder each row of sorted, inf-padded `thresholds`. Index 0 gets the number of levels."""
    n_levels = np.frexp(np.count_nonzero(thresholds < np.inf, axis=1))[1]
    search_trees[:] = np.take_along_axis(thresholds, _EYTZINGER_ORDERS[n_levels], axis=1)
    search_trees[:, 0] = n_levels


@intrinsic
def search_bins(typing_context: Any, search_trees: Any, offset: Any, values: Any) -> Any:
    """Return the uint8 bin of each lane: 0 for NaN, else 1 + the number of thresholds below it.

    The search tree starts at `search_trees.flat[offset]`. All lanes descend one level at a time,
    with no data-dependent branch.
    """

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        search_tree = get_element_pointer(context, builder, signature, args, THRESHOLDS_PER_FEATURE)
        bits, floats = values.dtype.bitwidth, args[2]
        index_type = ir.VectorType(ir.IntType(bits), values.length)
        n_levels = builder.fptosi(builder.load(search_tree), INT32)
        indices = cgutils.alloca_once_value(builder, index_type(1))
        bin_indices = cgutils.alloca_once_value(builder, index_type(1))
        for level in range(_MAX_LEVELS):
            with builder.if_then(builder.icmp_signed(">", n_levels, INT32(level))):
                nodes = builder.load(indices)
                thresholds = _emit_level_lookup(builder, search_tree, level, nodes)
                doubled = builder.add(nodes, nodes)
                is_above = builder.fcmp_ordered("<", thresholds, floats)
                children = builder.select(is_above, builder.add(doubled, index_type(1)), doubled)
                builder.store(children, indices)
                builder.store(builder.sub(children, index_type((2 << level) - 1)), bin_indices)
        is_present = builder.fcmp_ordered("==", floats, floats)
        result = builder.select(is_present, builder.load(bin_indices), index_type(0))
        return builder.trunc(result, context.get_value_type(signature.return_type))

    return Vector(types.uint8, values.length)(search_trees, offset, values), codegen


@intrinsic(prefer_literal=True)
def load_strided(typing_context: Any, column: Any, length: Any) -> Any:
    """Load the first `length` elements of a 1-D array with any stride."""
    result_type = Vector(column.dtype, length.literal_value)

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        array = context.make_array(column)(context, builder, args[0])
        vector, address = context.get_value_type(result_type)(None), array.data
        stride = builder.extract_value(array.strides, 0)
        loaded = cgutils.alloca_once(builder, vector.type)
        with builder.if_else(builder.icmp_signed("==", stride, array.itemsize)) as (
            contiguous,
            strided,
        ):
            with contiguous:
                builder.store(builder.load(builder.bitcast(address, loaded.type), align=1), loaded)
            with strided:
                for lane in map(INT32, range(result_type.length)):
                    vector = builder.insert_element(vector, builder.load(address, align=1), lane)
                    address = cgutils.pointer_add(builder, address, stride)
                builder.store(vector, loaded)
        return builder.load(loaded)

    return result_type(column, length), codegen


def _emit_level_lookup(builder: ir.IRBuilder, search_tree: Any, level: int, indices: Any) -> Any:
    """Emit `search_tree[indices]`, where all `indices` are in the given `level`."""
    bits = indices.type.element.width
    shuffle: Callable[..., Any]
    if has_cpu_feature("avx512f"):
        width, shuffle_range, shuffle = 512 // bits, 1024 // bits, _emit_avx512_permute
    elif has_cpu_feature("avx2") and bits << level <= 256 * _MAX_AVX2_REGISTERS:
        width, shuffle_range, shuffle = 256 // bits, 256 // bits, _emit_avx2_permute
    else:
        return _emit_gather(builder, search_tree, indices)
    registers = builder.bitcast(
        search_tree, ir.VectorType(search_tree.type.pointee, width).as_pointer()
    )

    def look_up_range(first: int, count: int, part: Any) -> Any:
        """Look up indices in [first, first + count). One shuffle covers `shuffle_range` of them."""
        if count <= shuffle_range:
            start = first - first % shuffle_range
            register_indices = range(start // width, (start + shuffle_range) // width)
            loaded = [
                builder.load(builder.gep(registers, [INT32(k)]), align=1) for k in register_indices
            ]
            return shuffle(builder, part, *loaded)
        half = count // 2
        is_in_upper_half = builder.icmp_unsigned(
            "!=", builder.and_(part, part.type(half)), part.type(0)
        )
        return builder.select(
            is_in_upper_half,
            look_up_range(first + half, half, part),
            look_up_range(first, half, part),
        )

    return _map_registers(builder, indices, width, partial(look_up_range, 1 << level, 1 << level))


def _emit_gather(builder: ir.IRBuilder, search_tree: Any, indices: Any) -> Any:
    thresholds = ir.VectorType(search_tree.type.pointee, indices.type.count)(None)
    for lane in map(INT32, range(indices.type.count)):
        threshold = builder.load(builder.gep(search_tree, [builder.extract_element(indices, lane)]))
        thresholds = builder.insert_element(thresholds, threshold, lane)
    return thresholds


def _emit_avx512_permute(builder: ir.IRBuilder, indices: Any, low: Any, high: Any) -> Any:
    name = f"avx512.vpermi2var.{'ps' if low.type.count == 16 else 'pd'}.512"
    permute = _declare_x86_intrinsic(builder, name, low.type, indices.type, low.type)
    return permute(low, indices, high)


def _emit_avx2_permute(builder: ir.IRBuilder, indices: Any, register: Any) -> Any:
    """AVX2 permutes only 32-bit words, so a float64 is selected as its two halves."""
    words, floats = ir.VectorType(INT32, 8), ir.VectorType(ir.FloatType(), 8)
    if indices.type != words:
        doubled = builder.add(indices, indices)
        indices = builder.or_(doubled, builder.shl(doubled, indices.type(32)))
        indices = builder.bitcast(builder.or_(indices, indices.type(1 << 32)), words)
    shuffle = _declare_x86_intrinsic(builder, "avx2.permps", floats, words)
    return builder.bitcast(shuffle(builder.bitcast(register, floats), indices), register.type)


@intrinsic
def lookup_bitset(typing_context: Any, bitsets: Any, offset: Any, bin_indices: Any) -> Any:
    """Return a uint8 for each bin index, which is nonzero if its bit is set.

    The 256-bit set is the four words from `bitsets[offset]`.
    """

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        words, vector_type = get_element_pointer(context, builder, signature, args, 4), args[2].type
        halves = builder.bitcast(words, _BYTE_TABLE_TYPE.as_pointer())
        byte_indices = builder.and_(builder.lshr(args[2], vector_type(3)), vector_type(15))
        low_bytes, high_bytes = (
            _emit_byte_lookup(builder, builder.load(half, align=1), byte_indices)
            for half in (halves, builder.gep(halves, [INT32(1)]))
        )
        bitset_bytes = builder.select(
            builder.icmp_signed("<", args[2], vector_type(0)), high_bytes, low_bytes
        )
        powers = _BYTE_TABLE_TYPE([1 << k % 8 for k in range(16)])
        bits = _emit_byte_lookup(builder, powers, builder.and_(args[2], vector_type(7)))
        return builder.and_(bitset_bytes, bits)

    return bin_indices(bitsets, offset, bin_indices), codegen


def _emit_byte_lookup(builder: ir.IRBuilder, table: Any, indices: Any) -> Any:
    """Emit `table[indices]` for a table of 16 bytes."""
    for feature, width, name in _BYTE_SHUFFLES:
        if has_cpu_feature(feature):
            copies = _emit_shuffle(builder, table, table, [k % 16 for k in range(width)])
            shuffle = _declare_x86_intrinsic(builder, name, copies.type, copies.type)
            return _map_registers(builder, indices, width, partial(shuffle, copies))
    result = indices
    for k in range(16):
        copies = _emit_shuffle(builder, table, table, [k] * indices.type.count)
        result = builder.select(
            builder.icmp_unsigned("==", indices, indices.type(k)), copies, result
        )
    return result


def _declare_x86_intrinsic(
    builder: ir.IRBuilder, name: str, *parameters: Any
) -> Callable[..., Any]:
    function_type = ir.FunctionType(parameters[0], parameters)
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.x86.{name}")
    return lambda *arguments: builder.call(function, arguments)


def _map_registers(
    builder: ir.IRBuilder, vector: Any, width: int, transform: Callable[[Any], Any]
) -> Any:
    """Apply `transform` to each `width` lanes of `vector`, and concatenate the results."""
    starts = range(0, vector.type.count, width)
    parts = [
        transform(_emit_shuffle(builder, vector, vector, range(start, start + width)))
        for start in starts
    ]
    while len(parts) > 1:
        all_lanes = range(2 * parts[0].type.count)
        parts = [
            _emit_shuffle(builder, a, b, all_lanes)
            for a, b in zip(parts[::2], parts[1::2], strict=True)
        ]
    return parts[0]


def _emit_shuffle(builder: ir.IRBuilder, first: Any, second: Any, indices: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(indices))(list(indices)))
