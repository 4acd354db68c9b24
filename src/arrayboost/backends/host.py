"""Compiled routines that run on the host, whichever backend trains or predicts.

This is the only module through which the packages above reach CPU kernels. Every argument
is a NumPy array. A routine that takes `backend` runs on that backend's threads if it is the CPU
backend, and on the calling thread otherwise; its result is the same in both cases.

Importing the kernels imports Numba, which a process that only loads a model and predicts a row
does not need. So each routine imports its module when it is first called.
"""

from collections.abc import Callable
from functools import cache, partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from arrayboost.arrays import HostArray
from arrayboost.backends.interface import Backend
from arrayboost.backends.records import CsrEntries, RowTrees, SparseBins
from arrayboost.backends.reference.tree_builder import descend_one_level as descend_one_level

if TYPE_CHECKING:
    from arrayboost.backends.cpu.binning.sparse_thresholds import ThresholdIntervals
    from arrayboost.backends.cpu.threading.pool import ThreadPool


def _defer_import(name: str) -> Callable[..., Any]:
    """Wrap the function `name`, given as "module:function" relative to the package `cpu`."""
    get_routine = cache(partial(resolve_name, f"arrayboost.backends.cpu.{name}"))
    return lambda *arguments, **keywords: get_routine()(*arguments, **keywords)


select_thresholds = _defer_import("binning.threshold_selection:select_thresholds")
solve_leaf_slopes = _defer_import("linear_leaves.regression:solve_leaf_slopes")
build_coefficients = _defer_import("linear_leaves.tables:build_coefficients")
center_on_means = _defer_import("linear_leaves.tables:center_on_means")
center_on_midpoints = _defer_import("linear_leaves.tables:center_on_midpoints")
list_path_features = _defer_import("linear_leaves.tables:list_path_features")
solve_positive_definite = _defer_import("linear_solver:solve_positive_definite")
scan_risk_sets = _defer_import("objectives.survival:scan_risk_sets")
sum_concordant_pairs = _defer_import("objectives.survival:sum_concordant_pairs")
list_sampled_features = _defer_import("split.distributed_search:list_sampled_features")
search_sparse_histograms = _defer_import("split.distributed_search:search_sparse_histograms")
compute_level_masks = _defer_import("tree.feature_masks:compute_level_masks")
list_adjacent_leaves = _defer_import("tree.monotonic:list_adjacent_leaves")
finalize_topology = _defer_import("tree.topology:finalize_topology")


def load_row_kernel(*arguments: Any) -> tuple[Callable[..., None], RowTrees]:
    """Return `cpu.predict.rows.predict_rows`, and the result of `build_row_trees(*arguments)`."""
    from arrayboost.backends.cpu.predict import rows

    return rows.predict_rows, rows.build_row_trees(*arguments)


def bin_sparse_values(
    backend: Backend,
    values: HostArray,
    features: HostArray,
    threshold_starts: HostArray,
    thresholds: HostArray,
) -> HostArray:
    """Return the uint8 bin index of each stored value of a sparse matrix."""
    from arrayboost.backends.cpu.binning import sparse

    return sparse.bin_sparse_values(
        _get_thread_pool(backend), values, features, threshold_starts, thresholds
    )


def densify_bins(backend: Backend, bins: SparseBins, features: HostArray) -> HostArray:
    """Return the dense (feature, row) bin indices of `features`."""
    from arrayboost.backends.cpu.binning import sparse

    return sparse.densify_bins(_get_thread_pool(backend), bins, features)


def extract_nonzeros(backend: Backend, matrix: HostArray, max_entries: float) -> CsrEntries | None:
    """Return the nonzeros of a C-contiguous matrix, or None if there are over `max_entries`."""
    from arrayboost.backends.cpu.binning import nonzeros

    return nonzeros.extract_nonzeros(_get_thread_pool(backend), matrix, max_entries)


def find_sparse_thresholds(
    backend: Backend,
    entries: CsrEntries,
    n_features: int,
    quantized_weights: HostArray | None,
    spacing: tuple[int, float],
) -> ThresholdIntervals:
    """Select each column's bin thresholds. `spacing` is (max_bins, tail_refinement)."""
    from arrayboost.backends.cpu.binning import sparse, sparse_thresholds

    thread_pool, n_rows = _get_thread_pool(backend), len(entries.starts) - 1
    columns = sparse.convert_to_csc(thread_pool, entries, n_features, quantized_weights is not None)
    return sparse_thresholds.find_sparse_thresholds(
        thread_pool, columns, n_rows, quantized_weights, spacing
    )


def _get_thread_pool(backend: Backend) -> ThreadPool:
    from arrayboost.backends.cpu.backend import CpuBackend
    from arrayboost.backends.cpu.threading.pool import ThreadPool

    return backend.thread_pool if isinstance(backend, CpuBackend) else ThreadPool(1)
