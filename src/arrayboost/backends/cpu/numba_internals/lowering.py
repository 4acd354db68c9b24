"""A lowering pass, from Numba IR to LLVM IR, that emits less IR and can annotate loops.

Numba emits general code through copies on the stack, which LLVM then spends time removing. Kernels
consist mostly of indexing, loops over ranges and calls, so this pass emits those directly. The
machine code is equivalent, and compilation is faster.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_machinery import register_pass
from numba.core.ir import Expr
from numba.core.ir_utils import get_definition, guard
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering
from numba.extending import intrinsic
from numba.np.arrayobj import load_item, store_item

from arrayboost.backends.cpu.numba_internals.indexing import (
    Selection,
    emit_non_negative,
    emit_selection,
    emit_view,
    is_simple_index,
)
from arrayboost.backends.cpu.numba_internals.inline_calls import declare_inline_function
from arrayboost.backends.cpu.numba_internals.target import has_cpu_feature

_INTERLEAVE_COUNT = 4


@intrinsic
def interleave_loop(typing_context: Any) -> Any:
    """As the last statement of a loop body, ask LLVM to process four vectors in each iteration.

    That hides the latency of a long dependency chain, such as the polynomial of `exp`. The hint is
    omitted on CPUs with AVX-512.
    """

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        builder.block.is_interleaved = not has_cpu_feature("avx512f")

    return types.none(), codegen


class _KernelLower(Lower):
    def lower_block(self, block: Any) -> None:
        super().lower_block(block)
        if getattr(self.builder.block, "is_interleaved", False):
            module = self.builder.module
            hint = module.add_metadata(
                ["llvm.loop.interleave.count", ir.IntType(32)(_INTERLEAVE_COUNT)]
            )
            loop_metadata = ir.MDValue(module, [], str(len(module.metadata)))
            # LLVM requires the first operand of loop metadata to be the node itself.
            loop_metadata.operands = loop_metadata, hint
            self.builder.block.terminator.set_metadata("llvm.loop", loop_metadata)

    def lower_expr(self, resty: Any, expr: Any) -> Any:
        if expr.op in ("pair_first", "pair_second"):
            pair = self.loadvar(expr.value.name)
            return self.builder.extract_value(pair, int(expr.op == "pair_second"))
        if expr.op == "getiter" and self._is_range_without_step(expr.value):
            return self._emit_range_iterator(resty, self.loadvar(expr.value.name))
        if expr.op == "iternext" and isinstance(
            self.typeof(expr.value.name), types.RangeIteratorType
        ):
            return self._emit_range_step(self.loadvar(expr.value.name))
        return super().lower_expr(resty, expr)

    def lower_getitem(self, resty: Any, expr: Any, value: Any, index: Any, signature: Any) -> Any:
        if (selection := self._try_emit_selection(value, index)) is None:
            return super().lower_getitem(resty, expr, value, index, signature)
        context, builder, array_type = self.context, self.builder, self.typeof(value.name)
        if selection.lengths:
            array, view_type = self.loadvar(value.name), signature.return_type
            view = emit_view(context, builder, array_type, array, view_type, selection)
            return context.cast(builder, view, view_type, resty)
        element = load_item(context, builder, array_type, selection.pointer)
        return context.cast(builder, element, array_type.dtype, resty)

    def lower_setitem(self, target_var: Any, index_var: Any, value_var: Any, signature: Any) -> Any:
        value_type = self.typeof(value_var.name)
        is_scalar = isinstance(value_type, types.Number | types.Boolean)
        selection = self._try_emit_selection(target_var, index_var) if is_scalar else None
        if selection is None or selection.lengths:
            return super().lower_setitem(target_var, index_var, value_var, signature)
        array_type = self.typeof(target_var.name)
        element = self.context.cast(
            self.builder, self.loadvar(value_var.name), value_type, signature.args[2]
        )
        element = self.context.cast(self.builder, element, signature.args[2], array_type.dtype)
        return store_item(self.context, self.builder, array_type, element, selection.pointer)

    def _try_emit_selection(self, array: Any, index: Any) -> Selection | None:
        """Return None to use Numba's lowering, which is the only one that checks bounds."""
        array_type, index_type = self.typeof(array.name), self.typeof(index.name)
        if self.context.enable_boundscheck or not is_simple_index(array_type, index_type):
            return None
        array, index = self.loadvar(array.name), self.loadvar(index.name)
        return emit_selection(self.context, self.builder, array_type, array, index_type, index)

    def _is_range_without_step(self, variable: Any) -> bool:
        call = guard(get_definition, self.func_ir, variable)
        if not (isinstance(call, Expr) and call.op == "call"):
            return False
        is_range = getattr(self.typeof(call.func.name), "typing_key", None) is range
        return is_range and len(call.args) < 3 and call.vararg is None

    def _emit_range_iterator(self, iterator_type: Any, bounds: Any) -> Any:
        """Numba's iterator is (pointer to the next value, stop, step, pointer to the count)."""
        builder = self.builder
        start, stop = (builder.extract_value(bounds, field) for field in (0, 1))
        count = emit_non_negative(builder, builder.sub(stop, start))
        next_pointer, count_pointer = (
            cgutils.alloca_once_value(builder, v) for v in (start, count)
        )
        fields = next_pointer, stop, start.type(1), count_pointer
        return cgutils.make_anonymous_struct(
            builder, fields, self.context.get_value_type(iterator_type)
        )

    def _emit_range_step(self, iterator: Any) -> Any:
        """Advance a range iterator, and return the pair of its value and whether that is valid."""
        builder = self.builder
        next_pointer, step, count_pointer = (builder.extract_value(iterator, k) for k in (0, 2, 3))
        value, count = builder.load(next_pointer), builder.load(count_pointer)
        builder.store(builder.add(value, step), next_pointer)
        builder.store(builder.sub(count, count.type(1), flags=["nsw"]), count_pointer)
        return cgutils.make_anonymous_struct(
            builder, [value, builder.icmp_signed(">", count, count.type(0))]
        )


class _InlineLower(_KernelLower):
    """Defines the function in the calling convention of `inline_calls`."""

    def setup_function(self, fndesc: Any) -> None:
        self.function = declare_inline_function(self.context, self.module, fndesc)
        self.entry_block = self.function.append_basic_block("entry")
        self.builder = ir.IRBuilder(self.entry_block)
        self.call_helper = self.call_conv.init_call_helper(self.builder)

    def extract_function_arguments(self) -> Any:
        self.fnargs = self.call_conv.get_arguments(self.function)
        return self.fnargs


@register_pass(mutates_CFG=True, analysis_only=False)
class KernelLoweringPass(NativeLowering):
    _name = "arrayboost_lowering"
    lowering_class = _KernelLower


@register_pass(mutates_CFG=True, analysis_only=False)
class InlineLoweringPass(NativeLowering):
    _name = "arrayboost_inline_lowering"
    lowering_class = _InlineLower
