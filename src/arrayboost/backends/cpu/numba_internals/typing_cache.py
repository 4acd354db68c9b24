"""Memoized type resolution of calls, which shortens compilation.

To type one `a + b`, Numba tries dozens of templates, and it repeats that search on every pass of
type inference and again when lowering. The result depends only on the function and the argument
types. Kernels are therefore compiled with a typing context whose function types memoize it.
"""

from functools import cache
from typing import Any

from numba import types
from numba.core.registry import cpu_target
from numba.core.typing import Context
from numba.extending import models, register_model


class _MemoizedFunction(types.Function):
    """The type of a function that has typing templates: an operator, builtin or intrinsic."""

    def __init__(self, templates: tuple[Any, ...]) -> None:
        super().__init__(templates)
        self._signatures: dict[tuple[Any, ...], Any] = {}

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        # Templates key their implementations by context, so they get Numba's shared one.
        context, args = cpu_target.typing_context, tuple(args)
        if kws:
            return super().get_call_type(context, args, kws)
        if args not in self._signatures:
            self._signatures[args] = super().get_call_type(context, args, kws)
        return self._signatures[args]


register_model(_MemoizedFunction)(models.OpaqueModel)
_get_memoized_type = cache(_MemoizedFunction)


class MemoizingTypingContext(Context):
    """A view of a typing context. It shares all state, including later registrations."""

    def __init__(self, shared_context: Context) -> None:
        self.__dict__ = shared_context.__dict__

    def resolve_value_type(self, val: Any) -> Any:
        value_type = super().resolve_value_type(val)
        if type(value_type) is types.Function:
            return _get_memoized_type(value_type.templates)
        return value_type

    def _resolve_user_function_type(
        self, func: Any, args: Any, kws: Any, literals: Any = None
    ) -> Any:
        """Indexing and iteration are resolved from the Python function, not from its type."""
        if type(function_type := self._lookup_global(func)) is types.Function:
            func = _get_memoized_type(function_type.templates)
        return super()._resolve_user_function_type(func, args, kws, literals)
