"""A Numba compiler that optimizes each kernel once.

By default Numba optimizes every function and generates its machine code, and then repeats both for
each caller that inlines it. Here an inline function stays unoptimized LLVM IR until a kernel links
it, and the linked module is optimized in one pass.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags, compile_extra
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from arrayboost.backends.cpu.numba_internals.disk_cache import KernelCache
from arrayboost.backends.cpu.numba_internals.inline_calls import emit_inline_call
from arrayboost.backends.cpu.numba_internals.lowering import InlineLoweringPass, KernelLoweringPass
from arrayboost.backends.cpu.numba_internals.typing_cache import MemoizingTypingContext

# Kernels never allocate, so they need no reference counts (`_nrt`), on which threads would contend.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_SKIPPED_PASSES = (
    # Comprehensions and array expressions, which allocate.
    untyped_passes.InlineClosureLikes,
    typed_passes.NopythonRewrites,
    # Other features that kernels do not use, and whose passes would search every function for them.
    untyped_passes.WithLifting,
    untyped_passes.RewriteDynamicRaises,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.InlineInlinables,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.InlineOverloads,
    # It inserts a `del` after each variable's last use, to release a reference count.
    typed_passes.IRLegalization,
    # Reports for `inspect_types` and `parallel_diagnostics`.
    typed_passes.AnnotateTypes,
    typed_passes.DumpParforDiagnostics,
)


def create_dispatcher(function: Callable[..., Any], kernel_id: str) -> Any:
    """`numba.njit` with this compiler and the disk cache, which is keyed by `kernel_id`."""
    dispatcher = numba.njit(nogil=True, pipeline_class=_KernelCompiler, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function.__name__, kernel_id)
    return dispatcher


def register_overload(
    function: Callable[..., Any], select_implementation: Callable[..., Callable[..., Any]]
) -> None:
    """Where a kernel calls `function`, inline `select_implementation(*argument_types)`."""

    class OverloadTemplate(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, argument_types: Any, keywords: Any) -> Any:
            if keywords:
                return None
            return _compile_inline(select_implementation(*argument_types), argument_types).signature

    infer_global(function, types.Function(OverloadTemplate))

    @lower_builtin(function, types.VarArg(types.Any))
    def emit_call(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        callee = _compile_inline(select_implementation(*signature.args), signature.args)
        context.add_linking_libs([callee.library])
        return emit_inline_call(context, builder, callee.fndesc, args)


@cache
def _compile_inline(function: Callable[..., Any], argument_types: tuple[Any, ...]) -> Any:
    """Return a `CompileResult` that has LLVM IR but no machine code or Python wrapper."""
    flags = Flags()
    cpu_target.options.parse_as_flags(flags, _OPTIONS | {"nopython": True, "forceinline": True})
    flags.no_compile = flags.no_cpython_wrapper = True
    contexts = cpu_target.typing_context, cpu_target.target_context
    return compile_extra(
        *contexts, function, argument_types, None, flags, {}, pipeline_class=_InlineCompiler
    )


class _KernelLibrary(JITCodeLibrary):
    """The LLVM modules of a kernel and its callees, optimized only after they are linked."""

    def add_linking_library(self, library: Any) -> None:
        """Order callers before callees, because the linker drops unreferenced functions."""
        callees = library._linking_libraries if isinstance(library, _InlineLibrary) else []
        for dependency in (library, *callees):
            if dependency in self._linking_libraries:
                self._linking_libraries.remove(dependency)
            super().add_linking_library(dependency)

    def add_ir_module(self, ir_module: Any) -> None:
        """Do not optimize the Python wrapper, which is long and only unboxes arguments."""
        for function in ir_module.functions:
            if ir_module.name == "wrapper" and not function.is_declaration:
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(ir_module)

    def _optimize_functions(self, ll_module: Any) -> None:
        """Skip the optimization of single functions before linking."""

    def _optimize_final_module(self) -> None:
        pass_manager, pass_builder = self.codegen._module_pass_manager()
        pass_manager.run(self._final_module, pass_builder)


class _InlineLibrary(_KernelLibrary):
    def finalize(self) -> None:
        """Skip linking, optimization and code generation."""
        self._finalized = True


class _KernelCompiler(Compiler):
    library_class, lowering_pass = _KernelLibrary, KernelLoweringPass

    def compile_extra(self, func: Callable[..., Any]) -> Any:
        # `targetctx` is a copy that belongs to this compilation.
        typing_context = MemoizingTypingContext(self.state.typingctx)
        self.state.typingctx = self.state.targetctx.typing_context = typing_context
        with _pause_garbage_collection():
            return super().compile_extra(func)

    def define_pipelines(self) -> Any:
        state = self.state
        state.library = self.library_class(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (
                self.lowering_pass if pass_class is typed_passes.NativeLowering else pass_class,
                description,
            )
            for pass_class, description in pipeline.passes
            if pass_class not in _SKIPPED_PASSES
        ]
        return [pipeline]


class _InlineCompiler(_KernelCompiler):
    library_class, lowering_pass = _InlineLibrary, InlineLoweringPass


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Compiling creates millions of objects, and each full collection would traverse them all."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
