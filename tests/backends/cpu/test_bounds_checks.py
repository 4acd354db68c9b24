"""Numba does not check indices by default, so some tests run again with bounds checks on."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SPARSE_BLOCKS_TEST = (
    "tests/backends/cpu/test_split.py::test_sparse_block_bound_rejects_only_losing_features"
)
MUTATED_FILE_TEST = "tests/io/test_model_files.py::test_mutated_file_raises_value_error_or_predicts"
# Each kernel variant is compiled again, so the default run has few estimators and losses.
DEFAULT_TESTS = [f"{SPARSE_BLOCKS_TEST}[4500-model0]", MUTATED_FILE_TEST]
EXHAUSTIVE_TESTS = [
    "tests/integration/test_reproducibility.py::test_model_is_independent_of_thread_count",
    "tests/data/binning/test_sparse.py::test_sparse_input_gives_the_same_model_as_dense",
    SPARSE_BLOCKS_TEST,
    "tests/backends/cpu/test_binning_fast_paths.py::test_sparsified_matrix_matches_reference",
    "tests/training/test_bagging.py::test_many_class_forest_matches_the_reference_backend",
]


@pytest.mark.parametrize(
    "tests",
    [DEFAULT_TESTS, pytest.param(EXHAUSTIVE_TESTS, marks=pytest.mark.exhaustive)],
    ids=["default", "exhaustive"],
)
def test_no_kernel_indexes_out_of_bounds(tests):
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "--quiet", "-p", "no:cacheprovider", *tests],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1"},
        text=True,
        capture_output=True,
    )
    assert result.returncode == 0, result.stdout[-3000:]
