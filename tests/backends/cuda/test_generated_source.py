"""`generated.cu` is up to date, compiles, and agrees with the host about struct layouts."""

import ast
import re
import subprocess
import sys

import pytest

from arrayboost.backends import records
from arrayboost.backends.common.ranking import IdealRanking, QueryGroups, RankedRows
from arrayboost.backends.cuda import derivatives, launcher, row_state
from tests.nvrtc import get_register_usage


@pytest.fixture
def run_python(pytestconfig):
    """Run Python in a subprocess, where `cupy` is the real package and not the emulator."""
    return lambda *arguments: subprocess.run(
        [sys.executable, *arguments], cwd=pytestconfig.rootpath, capture_output=True, text=True
    )


def test_generated_source_is_up_to_date(run_python):
    result = run_python("ci/generate_cuda.py", "--check")
    assert result.returncode == 0, result.stderr


def test_cupy_private_api_is_unchanged_and_changes_are_reported_by_name(run_python):
    script = """
from cupyx.jit import _compile
from ci import cuda_translator, generate_cuda
cuda_translator.check_private_api()
print("unchanged")
del _compile.Generated
_compile._astype_scalar = lambda x: x
generate_cuda.generate_source()
"""
    result = run_python("-c", script)
    message = result.stderr
    assert result.stdout == "unchanged\n", message
    assert "RuntimeError: Update ci/cuda_translator.py" in message
    assert "_compile:Generated does not exist" in message
    assert "_astype_scalar has parameters (x); expected (x ctype casting env)" in message


def test_only_the_translator_uses_cupy_private_api(pytestconfig):
    root, pattern = pytestconfig.rootpath, r"(cupyx?|\bjit)(\.\w+)*(\.| import )_[A-Za-z]"
    paths = [*root.glob("src/**/*.py"), *root.glob("ci/*.py")]
    users = [path.name for path in paths if re.search(pattern, path.read_text("utf-8"))]
    assert users == ["cuda_translator.py"]


@pytest.mark.parametrize(
    "struct_type", [records.SplitParams, records.FeatureSampler, records.QuantizationScales]
)
def test_uploaded_params_match_the_generated_structs(struct_type):
    structs = dict(re.findall(r"struct (\w+) \{([^}]*)\}", launcher.read_cuda_source()))
    fields = re.findall(r"(\w[\w ]*) (\w+);", structs[struct_type.__name__])
    dtypes = {"double": "<f8", "long long": "<i8"}
    expected = [(name, dtypes[c_type]) for c_type, name in fields]
    assert launcher.get_struct_dtype(struct_type).descr == expected


@pytest.mark.exhaustive
@pytest.mark.parametrize("architecture", [75, 80, 90, 120])
def test_kernels_compile_without_register_spills(architecture):
    """By default, test_first_fit.py compiles each kernel for sm_90, and a few for the others."""
    source = launcher.read_cuda_source()
    spills = [spilled for _, spilled in get_register_usage(source, architecture).values()]
    assert spills == [0] * source.count("__global__")


def test_kernels_do_not_use_float32():
    """CuPy always compiles with -ftz=true, which would flush subnormals to 0."""
    assert not re.search(r"\bfloat\b", launcher.read_cuda_source())


@pytest.mark.parametrize(
    "host_type",
    [
        records.RowWeights,
        derivatives.LossSummation,
        row_state.GradientSource,
        row_state.Targets,
        records.SplitCandidates,
        records.FlatTrees,
        records.LinearTerms,
        records.PathRows,
        records.ShapTraversal,
        RankedRows,
        QueryGroups,
        IdealRanking,
    ],
)
def test_kernel_argument_groups_have_the_host_field_order(pytestconfig, host_type):
    """Fields are passed by position, so swapping two of one dtype would raise no error."""
    path = pytestconfig.rootpath / "src/arrayboost/backends/cuda/kernels/arguments.py"
    definitions = ast.parse(path.read_text("utf-8")).body
    (group,) = [node for node in definitions if getattr(node, "name", "") == host_type.__name__]
    kernel_fields = [node.target.id for node in group.body if isinstance(node, ast.AnnAssign)]
    host_only_fields = {"n_slots", "max_points"}
    expected = [
        "bitsets" if name == "sets" else name
        for name in host_type._fields
        if name not in host_only_fields
    ]
    assert kernel_fields == expected
