"""Translation of Python functions to CUDA C++, with the transpiler behind `cupyx.jit`.

That transpiler is private to CuPy. This is the only module that uses it, the `test` extra pins
CuPy's version, and `check_private_api` reports what a new version has changed. Users need none of
this: the package ships the generated source and loads it with the public `cupy.RawModule`.
"""

import ast
import inspect
import re
from contextlib import ExitStack, contextmanager
from functools import cache, partial, reduce
from pkgutil import resolve_name
from typing import ClassVar, TypeAliasType, get_args, get_type_hints
from unittest.mock import patch

import cupy
import numpy as np
from cupyx import jit
from cupyx.jit import _compile, _cuda_typerules, _cuda_types, _interface
from cupyx.jit._internal_types import BuiltinFunc, Data

from arrayboost.backends.common import primitives, scalar_primitives
from arrayboost.backends.cuda.kernels import arguments, dialect

SCALAR_DTYPES = {int: np.int64, float: np.float64}
_PRIMITIVE_MODULES = primitives.__name__, scalar_primitives.__name__
PRIVATE_API = {
    "cupy._core:create_ufunc": None,
    "cupyx.jit:_n_functions_upperlimit": None,
    "cupyx.jit._compile:Generated": "",
    "cupyx.jit._compile:_astype_scalar": "x ctype casting env",
    "cupyx.jit._compile:_call_ufunc": "ufunc args dtype env",
    "cupyx.jit._compile:_transpile_func_obj": "func attributes mode in_types ret_type generated",
    "cupyx.jit._compile:_transpile_function": (
        "func name attributes mode consts in_types ret_type generated source"
    ),
    "cupyx.jit._cuda_typerules:_numpy_ops": None,
    "cupyx.jit._cuda_typerules:get_ctype_from_scalar": "mode x",
    "cupyx.jit._cuda_types:Ptr": "child_type",
    "cupyx.jit._cuda_types:Scalar": "dtype",
    "cupyx.jit._cuda_types:void": None,
    "cupyx.jit._interface:_JitRawKernel": "func mode device",
    "cupyx.jit._internal_types:Data": "code ctype",
}
"""What this module uses or patches, with its parameter names where they matter."""


def check_private_api():
    """Raise RuntimeError, listing the differences, unless CuPy matches `PRIVATE_API`."""
    differences = []
    for name, expected in PRIVATE_API.items():
        try:
            member = resolve_name(name)
        except (ImportError, AttributeError):
            differences.append(f"{name} does not exist")
            continue
        if expected is not None:
            actual = " ".join(inspect.signature(member).parameters)
            if actual != expected:
                differences.append(f"{name} has parameters ({actual}); expected ({expected})")
    if differences:
        summary = f"Update ci/cuda_translator.py for the private API of CuPy {cupy.__version__}:"
        raise RuntimeError("\n".join([summary, *differences]))


def translate_kernels(kernels, get_launch_bounds):
    """Return the struct declarations and function definitions for {kernel name: function}."""
    check_private_api()
    generated = _compile.Generated()
    with _patch_transpiler():
        for name, function in kernels.items():
            hints = get_type_hints(function)
            parameters = {p: _get_c_type(hints[p]) for p in inspect.signature(function).parameters}
            c_types = tuple(parameters.values())
            n_threads, min_blocks = get_launch_bounds(name)
            attributes = ['extern "C" __global__', f"__launch_bounds__({n_threads},{min_blocks})"]
            mangled_name, _ = _compile._transpile_func_obj(
                function, attributes, "cuda", c_types, _cuda_types.void, generated
            )
            code = generated.codes[-1].replace(f" {mangled_name}(", f" {name}(", 1)
            for parameter, c_type in parameters.items():
                if isinstance(c_type, _Struct) and c_type.is_argument_group:
                    code = c_type.flatten_parameter(code, parameter)
            # Dynamic shared arrays are `extern`, so their names must differ between kernels.
            generated.codes[-1] = code.replace("_smem", f"{name}_shared")
    declarations = [struct.format_declaration() for struct in _Struct.instances]
    source = "\n".join([*declarations, *filter(None, generated.codes)]) + "\n"
    # In C++ this is the negation of a literal that is out of range.
    source = source.replace(f"-{2**63}ll", f"(-{2**63 - 1}ll - 1)")
    # The transpiler emits an empty statement for each docstring, and an `else` for each `if`.
    source = re.sub(r"(?m)^ *;\n", "", source)
    return re.sub(r"(?m)^ *else \{\n *\}\n", "", source)


class _Struct(_cuda_types.TypeBase):
    """The C type of a named tuple. The transpiler reads a field through a method of that name."""

    instances: ClassVar = []
    """Each struct follows those that its fields refer to."""

    def __init__(self, tuple_type):
        self._name = tuple_type.__name__
        self.is_argument_group = tuple_type.__module__ == arguments.__name__
        self._fields = {
            name: _get_c_type(hint) for name, hint in get_type_hints(tuple_type).items()
        }
        for name in self._fields:
            setattr(self, name, self._make_getter(name).__get__(self))
        self.instances.append(self)

    def _replace(self, instance):
        return _StructConstructor(self, instance)

    def _make_getter(self, name):
        return lambda self, instance: Data(f"{instance.code}.{name}", self._fields[name])

    def __str__(self):
        return self._name

    def format_declaration(self):
        fields = "".join(f"  {c_type} {name};\n" for name, c_type in self._fields.items())
        return f"struct {self} {{\n{fields}}};"

    def flatten_parameter(self, kernel_code, name):
        """Replace the parameter `name` by its fields, and assemble the struct in the body."""
        signature, body = kernel_code.split("\n", 1)
        fields = ", ".join(f"{c_type} {name}_{field}" for field, c_type in self._fields.items())
        values = ", ".join(f"{name}_{field}" for field in self._fields)
        signature = re.sub(rf"\b{self} {name}\b", fields, signature)
        return f"{signature}\n  {self} {name} = {{{values}}};\n{body}"


@cache
def _get_c_type(annotation):
    if annotation in SCALAR_DTYPES:
        return _cuda_types.Scalar(SCALAR_DTYPES[annotation])
    if isinstance(annotation, TypeAliasType):
        element = get_args(annotation.__value__)[1]
        is_struct = issubclass(element, tuple)
        return _cuda_types.Ptr(_get_c_type(element) if is_struct else _cuda_types.Scalar(element))
    return _Struct(annotation)


class _StructConstructor(BuiltinFunc):
    """A call of a named tuple's type or, with a variable as `original`, of its `_replace`."""

    def __init__(self, struct, original=None):
        self.struct, self.original = struct, original

    def call(self, env, *operands, **named_operands):
        fields = self.struct._fields
        values = dict(zip(fields, operands, strict=False)) | named_operands
        if self.original is not None:
            values = {name: getattr(self.struct, name)(self.original) for name in fields} | values
        if values.keys() != fields.keys():
            raise TypeError(f"{self.struct} needs exactly these fields: {', '.join(fields)}.")
        codes = []
        for name, c_type in fields.items():
            value = Data.init(values[name], env)
            if isinstance(c_type, _cuda_types.Scalar):
                value = _compile._astype_scalar(value, c_type, "same_kind", env)
            codes.append(value.code)
        return Data(f"({self.struct}{{{', '.join(codes)}}})", self.struct)


class _Extremum(BuiltinFunc):
    """`min` or `max`. CuPy's version for floats handles NaN, for which it needs CuPy's headers."""

    def __init__(self, name):
        self.name = name

    def call(self, env, *operands):
        return reduce(partial(self._combine, env), operands)

    def _combine(self, env, *pair):
        values = [Data.init(operand, env) for operand in pair]
        if all(value.ctype.dtype.kind != "f" for value in values):
            return _compile._call_ufunc(getattr(cupy, f"{self.name}imum"), pair, None, env)
        first, second = (f"(double)({value.code})" for value in values)
        return Data(f"{self.name}({first}, {second})", _cuda_types.Scalar(np.float64))


class _IntrinsicCall(BuiltinFunc):
    def __init__(self, intrinsic):
        self.intrinsic = intrinsic

    def call(self, env, *operands):
        operands = [Data.init(operand, env) for operand in operands]
        dtype = self.intrinsic.return_type
        c_type = _cuda_types.Scalar(dtype) if dtype else operands[1].ctype
        return Data(f"{self.intrinsic.name}({', '.join(o.code for o in operands)})", c_type)


def _bind_global(value):
    """Return what the transpiler should see in place of a global that a kernel refers to."""
    if inspect.isfunction(value) and value.__module__ in _PRIMITIVE_MODULES:
        value = getattr(dialect, value.__name__)
    if value is min or value is max:
        return _Extremum(value.__name__)
    if isinstance(value, type) and issubclass(value, tuple):
        return _StructConstructor(_get_c_type(value))
    if isinstance(value, dialect.Intrinsic):
        return _IntrinsicCall(value)
    return _interface._JitRawKernel(value, "cuda", True) if inspect.isfunction(value) else value


@contextmanager
def _patch_transpiler():
    """Let kernels call undecorated functions, and give them the dialect's arithmetic."""
    transpile, cast = _compile._transpile_function, _compile._astype_scalar
    get_literal_type = _cuda_typerules.get_ctype_from_scalar

    def transpile_with_bound_globals(tree, name, attributes, mode, constants, *args, **kwargs):
        bound = {key: _bind_global(value) for key, value in constants.items()}
        return transpile(tree, name, attributes, mode, bound, *args, **kwargs)

    def cast_to_unsigned_implicitly(value, c_type, casting, env):
        return cast(value, c_type, "unsafe" if c_type.dtype.kind == "u" else casting, env)

    def get_literal_type_with_float64(mode, literal):
        return get_literal_type("numpy" if isinstance(literal, float) else mode, literal)

    truncating_operators = {
        operator: cupy._core.create_ufunc(
            operator.__name__, ("ii->i", "ll->l"), f"out0 = in0 {symbol} in1"
        )
        for operator, symbol in ((ast.FloorDiv, "/"), (ast.Mod, "%"))
    }
    patches = (
        patch.object(_compile, "_transpile_function", transpile_with_bound_globals),
        patch.object(_compile, "_astype_scalar", cast_to_unsigned_implicitly),
        patch.object(_cuda_typerules, "get_ctype_from_scalar", get_literal_type_with_float64),
        patch.dict(_cuda_typerules._numpy_ops, truncating_operators),
        patch.object(jit, "_n_functions_upperlimit", 1000),
    )
    with ExitStack() as stack:
        for patcher in patches:
            stack.enter_context(patcher)
        yield
