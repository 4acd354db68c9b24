"""The private Numba APIs that `numba_internals` relies on, and the isolation of its changes."""

import ast
import inspect
import operator
import pkgutil
import sys
from itertools import product
from pathlib import Path

import numba
import numpy as np
import pytest
from numba import types
from numba.core.registry import cpu_target
from numba.core.typed_passes import NativeLowering
from numba.core.typing import Context
from numba.extending import intrinsic

import arrayboost
from arrayboost.backends.cpu.decorators import jit_inline, jit_kernel
from arrayboost.backends.cpu.numba_internals import disk_cache

PRIVATE_FUNCTIONS = {
    "core.caching:NullCache.load_overload": "self sig target_context",
    "core.caching:NullCache.save_overload": "self sig cres",
    "core.caching:_cache_log": "msg args",
    "core.callconv:CPUCallConv.call_function": "self builder callee resty argtys args attrs",
    "core.callconv:CPUCallConv.get_arguments": "self func",
    "core.callconv:CPUCallConv.get_function_type": "self restype argtypes",
    "core.callconv:CPUCallConv.return_native_none": "self builder",
    "core.callconv:CPUCallConv.return_status_propagate": "self builder status",
    "core.codegen:JITCodeLibrary._optimize_final_module": "self",
    "core.codegen:JITCodeLibrary._optimize_functions": "self ll_module",
    "core.codegen:JITCodeLibrary.add_ir_module": "self ir_module",
    "core.codegen:JITCodeLibrary.add_linking_library": "self library",
    "core.codegen:JITCodeLibrary.enable_object_caching": "self",
    "core.codegen:JITCodeLibrary.finalize": "self",
    "core.codegen:JITCPUCodegen._module_pass_manager": "self kwargs",
    "core.codegen:JITCPUCodegen.magic_tuple": "self",
    "core.compiler:CompileResult._rebuild": (
        "target_context libdata fndesc env signature objectmode lifted typeann reload_init "
        "referenced_envs"
    ),
    "core.compiler:CompileResult._reduce": "self",
    "core.compiler:Compiler.compile_extra": "self func",
    "core.compiler:Compiler.define_pipelines": "self",
    "core.compiler:compile_extra": (
        "typingctx targetctx func args return_type flags locals library pipeline_class"
    ),
    "core.lowering:Lower.extract_function_arguments": "self",
    "core.lowering:Lower.lower_expr": "self resty expr",
    "core.lowering:Lower.setup_function": "self fndesc",
    "core.lowering:Lower.lower_block": "self block",
    "core.lowering:Lower.lower_getitem": "self resty expr value index signature",
    "core.lowering:Lower.lower_setitem": "self target_var index_var value_var signature",
    "core.runtime:rtsys.initialize": "ctx",
    "core.types:Function.get_call_type": "self context args kws",
    "core.typing:Context._lookup_global": "self gv",
    "core.typing:Context._resolve_user_function_type": "self func args kws literals",
    "core.typing:Context.resolve_value_type": "self val",
    "np.arrayobj:load_item": "context builder arrayty ptr",
    "np.arrayobj:populate_array": "array data shape strides itemsize meminfo parent",
    "np.arrayobj:store_item": "context builder arrayty val ptr",
}
REMEDY = f"changed in Numba {numba.__version__}; update backends/cpu/numba_internals"


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_cache, "get_cache_directories", lambda: [tmp_path])


@pytest.mark.parametrize(("name", "expected"), PRIVATE_FUNCTIONS.items(), ids=PRIVATE_FUNCTIONS)
def test_private_function_has_the_expected_parameters(name, expected):
    module_name, _, qualified_name = name.partition(":")
    owner = pkgutil.resolve_name(f"numba.{module_name}")
    for attribute in qualified_name.split("."):
        owner = getattr(owner, attribute, None)
        assert owner is not None, f"{name} {REMEDY}"
    assert list(inspect.signature(owner).parameters) == expected.split(), f"{name} {REMEDY}"


def test_private_attributes_that_are_assigned_exist():
    """Assigning to a renamed attribute would raise no error, and would have no effect."""
    library = cpu_target.target_context.codegen().create_library("empty")
    for owner, attribute in [
        (numba.njit(lambda: None), "_cache"),
        (library, "_finalized"),
        (library, "_final_module"),
        (library, "_linking_libraries"),
        (cpu_target.target_context, "typing_context"),
        (NativeLowering, "lowering_class"),
    ]:
        assert hasattr(owner, attribute), f"{attribute} {REMEDY}"


def add_first_two(values):
    return values[0] + values[1]


def test_kernel_is_compiled_by_the_customized_passes(empty_cache):
    kernel = jit_kernel(add_first_two)
    assert kernel(np.array([1, 2])) == 3
    (result,) = kernel.overloads.values()
    (pass_times,) = result.metadata["pipeline_times"].values()
    pass_names = {name.partition("_")[2] for name in pass_times}
    assert "arrayboost_lowering" in pass_names, f"The pipeline {REMEDY}"
    assert not pass_names & {"native_lowering", "nopython_rewrites", "inline_closure_likes"}


def test_kernel_compilation_memoizes_call_types(empty_cache):
    kernel = jit_kernel(add_first_two)
    kernel(np.array([1, 2], np.int8))
    (result,) = kernel.overloads.values()
    add_type = result.typing_context.resolve_value_type(operator.add)
    assert (types.int8, types.int8) in add_type._signatures, f"Type inference {REMEDY}"


@jit_inline
def sum_range(start, stop, step):
    total = 0
    for value in range(start, stop):
        total += value
    for value in range(start, stop, step):
        total += 100 * value
    return total


def describe_views(matrix, start, stop, step, out):
    rows, row, column = matrix[start:stop], matrix[-2, start:stop], matrix[start:, 1]
    block = matrix[:stop, start:]
    out[0], out[1], out[2], out[3] = rows.size, len(row), len(column), block.size
    out[4] = rows[-1, 2] + row[0] if len(rows) and len(row) else 0
    out[5] = column[-1] + block[-1, 0] if len(column) and block.size else 0
    out[6] = sum_range(start, stop, step)


def test_views_and_ranges_in_a_kernel_match_python():
    kernel, matrix = jit_kernel(describe_views), np.arange(12).reshape(3, 4)
    actual, expected = np.zeros((2, 7), np.int64)
    for arguments in product(range(-5, 6), range(-5, 6), (-2, 3)):
        kernel(matrix, *arguments, actual)
        describe_views(matrix, *arguments, expected)
        np.testing.assert_array_equal(actual, expected)
    with pytest.raises(ValueError, match="must not be zero"):
        kernel(matrix, 0, 1, 0, actual)


def find_patched_attributes():
    """Return the attributes of Numba's modules and classes that are arrayboost's functions."""
    package_directory = str(Path(arrayboost.__file__).parent)
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("numba")]
    classes = {
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__.startswith("numba")
    }
    patched = []
    for owner in (*modules, *classes):
        for name, value in vars(owner).items():
            if isinstance(value, staticmethod | classmethod):
                value = value.__func__
            elif isinstance(value, property):
                value = value.fget
            if inspect.isfunction(value) and value.__code__.co_filename.startswith(
                package_directory
            ):
                patched.append(f"{owner.__name__}.{name}")
    return patched


def test_patch_of_a_numba_class_is_detected(monkeypatch):
    monkeypatch.setattr(types.Function, "get_call_type", jit_kernel)
    assert find_patched_attributes() == ["Function.get_call_type"]


def test_numba_is_unpatched_after_import_and_fit():
    arrayboost.DecisionTreeRegressor().fit([[0], [1]], [3, 5]).predict([[1]])
    assert find_patched_attributes() == []


observer = None
"""A placeholder that `jit_kernel` replaces."""


def call_observer():
    observer()


def test_numba_is_unpatched_while_a_kernel_compiles(empty_cache):
    observations = []

    @intrinsic
    def observe_numba(typing_context):
        def codegen(*arguments):
            shared_context = cpu_target.target_context.typing_context
            observations.append((find_patched_attributes(), type(shared_context)))

        return types.none(), codegen

    observe_numba.__qualname__ = "observe_numba"
    jit_kernel(call_observer, observer=observe_numba)()
    assert observations == [([], Context)]


def test_only_numba_internals_imports_private_numba_modules():
    private_prefixes = tuple(f"numba.{name}." for name in ("core", "cpython", "misc", "np"))
    private_imports = []
    for path in Path(arrayboost.__file__).parent.rglob("*.py"):
        if path.parent.name == "numba_internals" or b"numba" not in path.read_bytes():
            continue
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                names = [f"{package}{alias.name}." for alias in node.names]
                private_imports += [
                    (path.name, name) for name in names if name.startswith(private_prefixes)
                ]
    assert private_imports == []
