"""A cache error is a miss, and no process loads another variant's machine code."""

import errno
import os
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import numba
import numpy as np
import pytest

import arrayboost.backends
from arrayboost.backends.cpu.decorators import jit_kernel
from arrayboost.backends.cpu.numba_internals import disk_cache


def get_first(values):
    return values[0]


def run_kernel(values):
    """Return the result and the cache hit count of a new dispatcher, as in a new process."""
    compiled = jit_kernel(get_first)
    return compiled(values), compiled.stats.cache_hits.total()


FLOATS, INTEGERS = np.array([1.5]), np.array([7])


@pytest.fixture
def directories(tmp_path, monkeypatch):
    directories = [tmp_path / "install", tmp_path / "home"]
    monkeypatch.setattr(disk_cache, "get_cache_directories", lambda: directories)
    return directories


def fail_writes(monkeypatch, directories, error_code):
    """File modes do not restrict root, so the error is injected."""
    open_file = os.open

    def open_or_fail(path, *arguments, **options):
        if Path(path).parent in directories:
            raise OSError(error_code, os.strerror(error_code))
        return open_file(path, *arguments, **options)

    monkeypatch.setattr(os, "open", open_or_fail)


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda content: b"",
        lambda content: content[:32],
        lambda content: content[: len(content) // 2],
        lambda content: bytes(len(content)),
        lambda content: content[:999] + bytes([content[999] ^ 1]) + content[1000:],
    ],
    ids=["empty", "checksum only", "truncated", "zeroed", "flipped bit"],
)
def test_corrupt_file_is_a_miss_and_is_rewritten(directories, corrupt):
    run_kernel(FLOATS)
    (path,) = directories[0].iterdir()
    path.write_bytes(corrupt(path.read_bytes()))
    assert [run_kernel(FLOATS), run_kernel(FLOATS)] == [(1.5, 0), (1.5, 1)]


def test_file_of_another_variant_is_a_miss(directories):
    run_kernel(FLOATS)
    (float_path,) = directories[0].iterdir()
    run_kernel(INTEGERS)
    (integer_path,) = set(directories[0].iterdir()) - {float_path}
    float_path.replace(integer_path)
    assert run_kernel(INTEGERS) == (7, 0)


def test_types_with_the_same_name_are_different_variants(directories):
    first, second = namedtuple("Pair", "a b"), namedtuple("Pair", "b a")
    assert [run_kernel(first(1, 2)), run_kernel(second(3, 4))] == [(1, 0), (3, 0)]


@pytest.mark.parametrize("error_code", [errno.EROFS, errno.EACCES, errno.ENOSPC])
def test_failed_write_is_a_miss(directories, monkeypatch, error_code):
    fail_writes(monkeypatch, directories, error_code)
    assert [run_kernel(FLOATS), run_kernel(FLOATS)] == [(1.5, 0), (1.5, 0)]


def test_cache_directory_that_cannot_be_created_is_a_miss(tmp_path, monkeypatch):
    # Not even root can create a directory under a regular file.
    (tmp_path / "file").touch()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "file"))
    assert [run_kernel(FLOATS), run_kernel(FLOATS)] == [(1.5, 0), (1.5, 0)]


def test_partial_write_leaves_no_file(directories):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        result = run_kernel(FLOATS)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result == (1.5, 0)
    assert [list(directory.iterdir()) for directory in directories] == [[], []]


def test_read_only_directory_is_read_and_the_next_is_written(directories, monkeypatch):
    run_kernel(FLOATS)
    fail_writes(monkeypatch, directories[:1], errno.EROFS)
    assert [run_kernel(x) for x in (FLOATS, INTEGERS, INTEGERS)] == [(1.5, 1), (7, 0), (7, 1)]
    assert [len(list(directory.iterdir())) for directory in directories] == [1, 1]


def test_concurrent_processes_store_each_variant_under_its_own_key(tmp_path, monkeypatch):
    dtypes = ["i1", "i2", "i4", "i8", "u1", "f4", "f8"]
    code = (
        "import sys, numpy\n"
        "from tests.backends.cpu.test_disk_cache import run_kernel\n"
        "print(flush=True)\n"
        "sys.stdin.read()\n"
        "for dtype in sys.argv[1:]: run_kernel(numpy.ones(1, dtype))"
    )
    options = {
        "cwd": Path(__file__).parents[3],
        "env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)},
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
    }
    with (
        subprocess.Popen([sys.executable, "-c", code, *dtypes], **options) as first,
        subprocess.Popen([sys.executable, "-c", code, *dtypes[::-1]], **options) as second,
    ):
        for process in (first, second):
            process.stdout.readline()
        for process in (first, second):
            process.stdin.close()
    assert (first.returncode, second.returncode) == (0, 0)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert [run_kernel(np.full(1, 3, dtype)) for dtype in dtypes] == [(3, 1)] * len(dtypes)


def test_source_hash_covers_subpackages(tmp_path):
    module = tmp_path / "cpu" / "simd" / "vectors.py"
    module.parent.mkdir(parents=True)
    module.write_text("WIDTH = 8")
    original_hash = disk_cache.hash_sources(tmp_path)
    module.write_text("WIDTH = 4")
    assert disk_cache.hash_sources(tmp_path) != original_hash


def test_source_hash_omits_only_excluded_packages(tmp_path):
    def compute_hash_with(relative_path):
        path = tmp_path / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        return disk_cache.hash_sources(tmp_path, excluded_packages=["cuda"])

    original_hash = compute_hash_with("interface.py")
    assert compute_hash_with("cuda/backend.py") == original_hash
    assert compute_hash_with("cpu/cuda/backend.py") != original_hash


def test_kernel_name_contains_the_hash_of_the_cpu_and_common_sources():
    backends_directory = Path(arrayboost.backends.__file__).parent
    expected = disk_cache.hash_sources(backends_directory, ["cuda", "reference"])
    assert expected[:16] in jit_kernel(get_first).py_func.__qualname__
