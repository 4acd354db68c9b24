"""Explicit SIMD vectors, for loops that LLVM does not vectorize automatically.

A `Vector` is an LLVM vector value, which LLVM maps to the registers that the CPU has. Its elements
are called lanes, and its length is a compile-time constant. Arithmetic and comparisons work lane by
lane. An `index` counts elements from the start of the array's data, and need not be aligned.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from arrayboost.backends.cpu.numba_internals import cgutils, has_cpu_feature
from arrayboost.backends.cpu.simd.conversions import emit_int_to_float
from arrayboost.backends.cpu.simd.intrinsics import INT32, get_element_pointer


class Vector(types.Type):
    """The Numba type of `length` lanes of `dtype`."""

    def __init__(self, dtype: Any, length: int) -> None:
        self.dtype, self.length = dtype, length
        super().__init__(f"Vector({dtype}, {length})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.length))


def _get_vector_pointer(
    context: Any, builder: ir.IRBuilder, signature: Any, args: Any, length: int
) -> Any:
    first = get_element_pointer(context, builder, signature, args, length)
    element = context.get_value_type(signature.args[0].dtype)
    return builder.bitcast(first, ir.VectorType(element, length).as_pointer())


def _emit_shuffle(builder: ir.IRBuilder, vector: Any, indices: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, len(indices))(indices))


def emit_broadcast(builder: ir.IRBuilder, value: Any, length: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, length)(None), value, INT32(0))
    return _emit_shuffle(builder, first, [0] * length)


@intrinsic(prefer_literal=True)
def broadcast_scalar(typing_context: Any, length: Any, value: Any) -> Any:
    n_lanes = length.literal_value
    signature = Vector(value, n_lanes)(length, value)
    return signature, lambda _, builder, __, args: emit_broadcast(builder, args[1], n_lanes)


@intrinsic(prefer_literal=True)
def load_vector(typing_context: Any, array: Any, index: Any, length: Any) -> Any:
    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        pointer = _get_vector_pointer(context, builder, signature, args, length.literal_value)
        return builder.load(pointer, align=1)

    return Vector(array.dtype, length.literal_value)(array, index, length), codegen


@intrinsic(prefer_literal=True)
def gather_vector(
    typing_context: Any, array: Any, index: Any, offsets: Any, start: Any, first: Any, length: Any
) -> Any:
    """Return `first` in lane 0, and `array.flat[index + offsets.flat[start + k]]` in any lane k.

    It uses scalar loads, which are faster than a gather instruction.
    """
    result_type = Vector(array.dtype, length.literal_value)

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        values = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        lanes = builder.gep(context.make_array(offsets)(context, builder, args[2]).data, [args[3]])
        vector = emit_broadcast(builder, args[4], result_type.length)
        for lane in range(1, result_type.length):
            offset = builder.load(builder.gep(lanes, [INT32(lane)]))
            value = builder.load(builder.gep(values, [offset]))
            vector = builder.insert_element(vector, value, INT32(lane))
        return vector

    return result_type(array, types.intp, offsets, types.intp, array.dtype, length), codegen


@intrinsic
def accumulate_vector(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    """array.flat[index : index + vector.length] += vector, with sign extension."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        pointer = _get_vector_pointer(context, builder, signature, args, vector.length)
        old = builder.load(pointer, align=1)
        builder.store(builder.add(old, builder.sext(args[2], old.type)), pointer, align=1)

    return types.none(array, index, vector), codegen


def _emit_bin_addition(builder: ir.IRBuilder, bin_pointer: Any, vector: Any) -> None:
    """Add a row's stats to a histogram bin.

    The first lane of a sum is never negative, so it never carries into the second. Two int32 lanes
    can therefore be added as one int64 directly in memory, with a third of the instructions.
    """
    addend = builder.sext(vector, ir.VectorType(bin_pointer.type.pointee, vector.type.count))
    if vector.type.count * bin_pointer.type.pointee.width == 64:
        addend = builder.bitcast(addend, ir.IntType(64))
    pointer = builder.bitcast(bin_pointer, addend.type.as_pointer())
    builder.store(builder.add(builder.load(pointer, align=1), addend), pointer, align=1)


@intrinsic
def accumulate_bin(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    """Add `vector`, a row's stats, to the histogram bin that starts at `array.flat[index]`."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        first = get_element_pointer(context, builder, signature, args, vector.length)
        _emit_bin_addition(builder, first, args[2])

    return types.none(array, index, vector), codegen


@intrinsic(prefer_literal=True)
def accumulate_feature_bins(
    typing_context: Any,
    histogram: Any,
    index: Any,
    vector: Any,
    bin_stride: Any,
    bin_indices: Any,
    offset: Any,
    n_features: Any,
) -> Any:
    """Add `vector`, a row's stats, to one bin in each of `n_features` <= 16 histograms.

    The histograms start at `histogram.flat[index]` and are `bin_stride` bins apart. Feature j's
    bin is `bin_indices.flat[offset + j]`. All 16 bin indices are loaded as two words, so they
    must be readable. A switch jumps into the unrolled additions, so that `n_features` remain.
    """

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        int64, extent = ir.IntType(64), 16 * bin_stride.literal_value * vector.length
        first = get_element_pointer(context, builder, signature, args, extent)
        source = builder.gep(
            context.make_array(bin_indices)(context, builder, args[4]).data, [args[5]]
        )
        source = builder.bitcast(source, int64.as_pointer())
        words = [builder.load(builder.gep(source, [int64(k)]), align=1) for k in range(2)]
        blocks = [builder.append_basic_block() for _ in range(17)]
        switch = builder.switch(args[6], blocks[16])
        for feature in range(16):
            switch.add_case(int64(feature + 1), blocks[feature + 1])
            builder.position_at_end(blocks[feature + 1])
            bin_index = builder.and_(
                builder.lshr(words[feature // 8], int64(feature % 8 * 8)), int64(255)
            )
            bin_offset = builder.add(bin_index, int64(feature * bin_stride.literal_value))
            _emit_bin_addition(
                builder,
                builder.gep(first, [builder.mul(bin_offset, int64(vector.length))]),
                args[2],
            )
            builder.branch(blocks[feature])
        builder.position_at_end(blocks[0])

    parameters = histogram, index, vector, bin_stride, bin_indices, types.intp, types.intp
    return types.none(*parameters), codegen


@intrinsic
def store_vector(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    """Store `vector` from `array.flat[index]`, extending integers to the array's type."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        pointer = _get_vector_pointer(context, builder, signature, args, vector.length)
        wide_type = context.get_value_type(Vector(array.dtype, vector.length))
        is_signed = isinstance(vector.dtype, types.Integer) and vector.dtype.signed
        extend = builder.sext if is_signed else builder.zext
        builder.store(extend(args[2], wide_type), pointer, align=1)

    return types.none(array, index, vector), codegen


@intrinsic(prefer_literal=True)
def extract_strided(typing_context: Any, vector: Any, first: Any, step: Any) -> Any:
    """Return `vector[first::step]` as int64 lanes.

    `step` is a constant. The selects on `first` fold away when a loop over it is unrolled.
    """
    length, stride = vector.length, step.literal_value
    result_type = Vector(types.int64, length // stride)

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        wide_type = context.get_value_type(result_type)
        if stride * vector.dtype.bitwidth == 64:
            # Each pair of int32 is one int64, and shifts are cheaper than shuffles.
            shift = builder.shl(builder.sub(args[1].type(stride - 1), args[1]), args[1].type(5))
            shifted = builder.shl(
                builder.bitcast(args[0], wide_type), emit_broadcast(builder, shift, wide_type.count)
            )
            return builder.ashr(shifted, wide_type([32] * wide_type.count))
        selected = _emit_shuffle(builder, args[0], list(range(0, length, stride)))
        for k in range(1, stride):
            candidate = _emit_shuffle(builder, args[0], list(range(k, length, stride)))
            selected = builder.select(
                builder.icmp_signed("==", args[1], args[1].type(k)), candidate, selected
            )
        return builder.sext(selected, wide_type)

    return result_type(vector, types.int64, step), codegen


@intrinsic(prefer_literal=True)
def compute_vector_prefix_sums(typing_context: Any, vector: Any, step: Any) -> Any:
    """Return the inclusive prefix sums of the lanes that are `step` apart, in log2 steps."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        sums, length, distance = args[0], vector.length, step.literal_value
        while distance < length:
            indices = ir.VectorType(INT32, length)(
                [length] * distance + list(range(length - distance))
            )
            sums = builder.add(sums, builder.shuffle_vector(sums, sums.type(None), indices))
            distance *= 2
        return sums

    return vector(vector, step), codegen


@intrinsic(prefer_literal=True)
def broadcast_tail(typing_context: Any, vector: Any, count: Any) -> Any:
    """Return a vector that repeats the last `count` lanes."""
    last = list(range(vector.length - count.literal_value, vector.length))
    indices = last * (vector.length // len(last))
    signature = vector(vector, count)
    return signature, lambda _, builder, __, args: _emit_shuffle(builder, args[0], indices)


def _emit_bitmask(builder: ir.IRBuilder, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), ir.IntType(64))


@intrinsic
def count_nonzero_lanes(typing_context: Any, vector: Any) -> Any:
    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return builder.ctpop(
            _emit_bitmask(builder, builder.icmp_signed("!=", args[0], args[0].type(None)))
        )

    return types.uint64(vector), codegen


@intrinsic
def count_lanes_less(typing_context: Any, left: Any, right: Any) -> Any:
    """Count the lanes in which `left < right`, as signed integers."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return builder.ctpop(_emit_bitmask(builder, builder.icmp_signed("<", *args)))

    return types.int64(left, left), codegen


@intrinsic
def get_nonzero_bitmask(typing_context: Any, vector: Any) -> Any:
    """Return an int64 whose bit k is set if lane k, of at most 64, is not 0."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return _emit_bitmask(builder, builder.icmp_signed("!=", args[0], args[0].type(None)))

    return types.int64(vector), codegen


@intrinsic
def convert_to_bitmask(typing_context: Any, mask: Any) -> Any:
    """Return an int64 whose bit k is lane k of a boolean vector."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return _emit_bitmask(builder, args[0])

    return types.int64(mask), codegen


@intrinsic
def convert_vector_to_float(typing_context: Any, vector: Any) -> Any:
    result_type = Vector(types.float64, vector.length)
    return result_type(vector), lambda _, builder, __, args: emit_int_to_float(builder, args[0])


@intrinsic
def round_vector_to_int(typing_context: Any, vector: Any) -> Any:
    """Round float64 lanes of magnitude below 2**51 to int64, with ties to even.

    Adding 1.5 * 2**52 rounds a lane, and leaves the integer in the low bits of its mantissa.
    """
    result_type = Vector(types.int64, vector.length)

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        offset = args[0].type([1.5 * 2**52] * vector.length)
        int_type = context.get_value_type(result_type)
        shifted = builder.bitcast(builder.fadd(args[0], offset), int_type)
        return builder.sub(shifted, builder.bitcast(offset, int_type))

    return result_type(vector), codegen


@intrinsic
def blend_vectors(typing_context: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """`np.where` for vectors."""
    return if_true(mask, if_true, if_true), lambda _, builder, __, args: builder.select(*args)


@intrinsic
def has_compress_instruction(typing_context: Any) -> Any:
    """A compile-time constant: whether the CPU supports `store_compressed`."""
    return types.boolean(), lambda *_: cgutils.bool_t(has_cpu_feature("avx512f"))


@intrinsic
def store_compressed(typing_context: Any, array: Any, index: Any, vector: Any, bitmask: Any) -> Any:
    """Store the lanes whose bits are set in `bitmask` consecutively, from `array.flat[index]`.

    `vector` has 16 int32 lanes. Nothing is stored unless `has_compress_instruction()`.
    """

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        if not has_cpu_feature("avx512f"):
            return
        vector_type, int16 = args[2].type, ir.IntType(16)
        mask_type = ir.VectorType(ir.IntType(1), 16)
        selected = builder.trunc(args[3], int16)
        pointer = get_element_pointer(context, builder, signature, args, 0)
        compress = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(vector_type, [vector_type, vector_type, mask_type]),
            "llvm.x86.avx512.mask.compress.v16i32",
        )
        packed = builder.call(
            compress, [args[2], vector_type(None), builder.bitcast(selected, mask_type)]
        )
        # A compress to a register and a masked store: compressing to memory is slow on some CPUs.
        unused_lanes = builder.shl(INT32(-1), builder.zext(builder.ctpop(selected), INT32))
        store_mask = builder.bitcast(builder.trunc(builder.not_(unused_lanes), int16), mask_type)
        pointer = builder.bitcast(pointer, vector_type.as_pointer())
        function_type = ir.FunctionType(
            ir.VoidType(), [vector_type, pointer.type, INT32, mask_type]
        )
        masked_store = cgutils.get_or_insert_function(
            builder.module, function_type, "llvm.masked.store.v16i32.p0"
        )
        builder.call(masked_store, [packed, pointer, INT32(1), store_mask])

    return types.none(array, index, vector, types.int64), codegen


@intrinsic
def count_set_bits(typing_context: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


def _register_operator(operation: Any, instruction: str) -> None:
    """Define a binary operator on vectors of one type. Integers are compared as unsigned."""
    is_comparison = not instruction.isidentifier()

    def infer_result_type(left: Any, right: Any) -> Any:
        if not isinstance(left, Vector) or right != left:
            return None
        return Vector(types.boolean, left.length) if is_comparison else left

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        is_float = isinstance(signature.args[0].dtype, types.Float)
        if is_comparison:
            return (builder.fcmp_ordered if is_float else builder.icmp_unsigned)(instruction, *args)
        return getattr(builder, "f" * is_float + instruction)(*args)

    type_callable(operation)(lambda context: infer_result_type)
    lower_builtin(operation, Vector, Vector)(codegen)


_register_operator(operator.add, "add")
_register_operator(operator.sub, "sub")
_register_operator(operator.mul, "mul")
_register_operator(operator.truediv, "div")
_register_operator(operator.and_, "and_")
_register_operator(operator.rshift, "lshr")
_register_operator(operator.eq, "==")
_register_operator(operator.ge, ">=")
_register_operator(operator.le, "<=")
_register_operator(operator.lt, "<")
