"""Selection of bin thresholds from a sample of rows.

A feature with at most `max_bins` distinct values gets a bin for each; any other is divided at
weighted quantiles. The backend sorts the sample on its device and finds a few thousand
candidates per feature. Either it selects among them too, or the host does.

A *bracket* is the pair of adjacent sampled values that a threshold separates. The threshold is
their midpoint.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray, promote_subnormals, to_host
from arrayboost.backends.bracket_selection import SupportsBracketSelection
from arrayboost.backends.common.hashing import sample_stratified_row
from arrayboost.backends.common.sorting import N_QUANTILE_CANDIDATES, CandidateThresholds
from arrayboost.backends.host import find_sparse_thresholds, select_thresholds
from arrayboost.backends.interface import Backend
from arrayboost.data.binning.sparse_binner import get_csr_entries
from arrayboost.data.matrix import (
    MISSING_INTEGER,
    InputMatrix,
    SparseMatrix,
    convert_to_floats,
    exceeds_float_precision,
    is_int64,
)

SAMPLE_ROWS = 1 << 17


class BinSpacing(NamedTuple):
    max_bins: int
    tail_refinement: float = 0.0
    """From 0 to 1: the fraction by which the outermost bins are lighter than equal-weight bins."""


def sample_rows(
    device: ArrayDevice, n_rows: int, seed: int, size: int | None = None
) -> Array | None:
    """Return sorted indices of `size` rows (default `SAMPLE_ROWS`), or None to use all rows.

    The sample is stratified, with one row from each of `size` ranges, to cover sorted data evenly.
    """
    if n_rows <= (size := size or SAMPLE_ROWS):
        return None
    return sample_stratified_row(device.arange(size), n_rows, size, seed)


def sample_threshold_rows(backend: Backend, n_rows: int, seed: int) -> Array | None:
    """Return `sample_rows` of the default size, computed by `backend`."""
    if n_rows <= SAMPLE_ROWS:
        return None
    return backend.sample_stratified_rows(n_rows, SAMPLE_ROWS, seed)


def find_threshold_brackets(
    backend: Backend,
    matrix: InputMatrix,
    rows: Array | None,
    quantized_weights: Array | None,
    spacing: BinSpacing,
    features: HostArray,
) -> list[HostArray]:
    """Return a (2, threshold) array of brackets for each of `features`.

    `rows` is the sample (None for all rows), and `quantized_weights` has its weights (None if
    uniform). Unless `matrix` is columnar, `features` must list all features.
    """
    device, xp = backend.device, backend.device.xp
    if isinstance(matrix, SparseMatrix) and matrix.prefers_sparse_binning:
        sample = matrix.get_csr_rows(None if rows is None else to_host(rows))
        host_weights = None if quantized_weights is None else to_host(quantized_weights)
        return _find_sparse_brackets(backend, sample, host_weights, spacing)
    if isinstance(backend, SupportsBracketSelection) and _is_readable_in_place(device, matrix):
        row_indices = (matrix if rows is None else matrix.select_rows(rows)).row_indices
        return split_at(
            *backend.select_brackets(matrix.values, row_indices, quantized_weights, spacing)
        )
    n_rows = max(min(matrix.n_rows, SAMPLE_ROWS), N_QUANTILE_CANDIDATES)
    batch_size = max(1, backend.max_block_elements // (backend.sort_memory_factor * n_rows))
    n_features = len(features) if matrix.is_columnar else matrix.n_features
    batches = [slice(start, start + batch_size) for start in range(0, n_features, batch_size)]
    source, brackets = matrix.get_read_device(device), []
    rows = None if rows is None else source.to_device(rows)
    if matrix.is_columnar:
        for batch in batches:
            columns = [
                matrix.read_block(source, rows, range(feature, feature + 1))[:, 0]
                for feature in features[batch].tolist()
            ]
            brackets += _find_column_brackets(backend, columns, quantized_weights, spacing)
        return brackets
    samples = (matrix.read_block(source, rows, range(n_features)[batch]) for batch in batches)
    for sample in backend.upload_blocks(samples):
        if is_int64(xp, sample.dtype) and exceeds_float_precision(sample):
            candidates = backend.find_candidate_thresholds(sample, quantized_weights)
            brackets += select_brackets(candidates, spacing)
        else:
            floats = convert_to_floats(xp, sample)
            brackets += _find_float_brackets(backend, floats, quantized_weights, spacing)
    return brackets


def compute_thresholds(brackets: list[HostArray]) -> list[HostArray]:
    """Return each feature's sorted thresholds: float64, or integers if that would merge values."""
    # One vectorized call for all floating-point features is faster on wide data.
    floats = [pairs for pairs in brackets if pairs.dtype.kind == "f"]
    midpoints = compute_midpoints(*np.concatenate([np.empty((2, 0)), *floats], axis=1))
    bounds = np.cumsum([0, *(pairs.shape[1] for pairs in floats)])
    float_thresholds = iter(split_at(midpoints, bounds))
    return [
        next(float_thresholds) if pairs.dtype.kind == "f" else compute_midpoints(*pairs)
        for pairs in brackets
    ]


def compute_midpoints(below: HostArray, above: HostArray) -> HostArray:
    """Return midpoints with `below <= midpoint < above`, even for adjacent or infinite values."""
    is_integer = below.dtype.kind != "f" and below.size
    if is_integer and (exceeds_float_precision(below) or exceeds_float_precision(above)):
        return (below >> 1) + (above >> 1) + (below & above & 1)
    below, above = below.astype(np.float64, copy=False), above.astype(np.float64, copy=False)
    # In place, because on wide data temporary arrays take longer than a GPU takes to sort.
    max_float = np.finfo(np.float64).max
    midpoints = np.minimum(above, max_float)
    midpoints /= 2
    midpoints += below / 2
    midpoints[above == np.inf] = max_float
    np.copyto(midpoints, below, where=(midpoints >= above) | (midpoints < below))
    # Adding zero converts -0.0, which a sort can put on either side of 0.0, to 0.0.
    midpoints += 0.0
    return midpoints


def split_at(array: HostArray, bounds: HostArray) -> list[HostArray]:
    """Return views of the ranges between consecutive `bounds` of the last axis."""
    return [array[..., start:stop] for start, stop in pairwise(bounds.tolist())]


def _is_readable_in_place(device: ArrayDevice, matrix: InputMatrix) -> bool:
    """Whether `matrix` is a contiguous floating-point CuPy array on `device`."""
    if type(matrix) is not InputMatrix or not device.is_cuda or matrix.input_device != device:
        return False
    flags, is_float = matrix.values.flags, matrix.values.dtype in (np.float32, np.float64)
    return is_float and bool(flags.c_contiguous or flags.f_contiguous)


def _find_float_brackets(
    backend: Backend, sample: Array, quantized_weights: Array | None, spacing: BinSpacing
) -> list[HostArray]:
    if isinstance(backend, SupportsBracketSelection):
        return split_at(*backend.select_brackets(sample, None, quantized_weights, spacing))
    candidates = backend.find_candidate_thresholds(promote_subnormals(sample), quantized_weights)
    return select_brackets(candidates, spacing)


def _find_column_brackets(
    backend: Backend, columns: list[Array], quantized_weights: Array | None, spacing: BinSpacing
) -> list[HostArray]:
    """Floating-point columns are sorted in one call, and 64-bit integer columns one by one."""
    xp = ArrayDevice.from_array(columns[0]).xp
    floats = [column for column in columns if not is_int64(xp, column.dtype)]
    # For a GPU, float32 halves both the upload and the number of sorts.
    if not backend.device.is_cuda or any(column.dtype != xp.float32 for column in floats):
        floats = [xp.astype(promote_subnormals(c), xp.float64, copy=False) for c in floats]
    float_brackets = []
    for sample in backend.upload_blocks([xp.stack(floats).T] if floats else []):
        float_brackets = _find_float_brackets(backend, sample, quantized_weights, spacing)
    remaining = iter(float_brackets)
    return [
        _find_integer_brackets(backend, column, quantized_weights, spacing)
        if is_int64(xp, column.dtype)
        else next(remaining)
        for column in columns
    ]


def _find_integer_brackets(
    backend: Backend, column: Array, quantized_weights: Array | None, spacing: BinSpacing
) -> HostArray:
    xp, column = backend.device.xp, backend.device.to_device(column)
    if column.dtype == xp.int64:
        (present_rows,) = xp.nonzero(column != MISSING_INTEGER)
        if present_rows.shape[0] == 0:
            return np.empty((2, 0))
        column = xp.take(column, present_rows)
        quantized_weights = None if quantized_weights is None else quantized_weights[present_rows]
    candidates = backend.find_candidate_thresholds(column[:, None], quantized_weights)
    return select_brackets(candidates, spacing)[0]


def _find_sparse_brackets(
    backend: Backend, sample: Any, quantized_weights: HostArray | None, spacing: BinSpacing
) -> list[HostArray]:
    """`sample` is a CSR matrix, which is processed on the host for every backend."""
    settings = int(spacing.max_bins), float(spacing.tail_refinement)
    entries, n_features = get_csr_entries(sample), sample.shape[1]
    brackets = find_sparse_thresholds(backend, entries, n_features, quantized_weights, settings)
    return split_at(np.stack([brackets.below, brackets.above]), brackets.starts)


def select_brackets(candidates: CandidateThresholds, spacing: BinSpacing) -> list[HostArray]:
    """Select from the candidates' weights, and transfer only the selected values to the host."""
    below, above, *weights = candidates
    is_selected = np.zeros(below.shape, bool)
    scratch = np.empty((2, below.shape[1] + 1), np.int64)
    settings = int(spacing.max_bins), float(spacing.tail_refinement)
    select_thresholds(*weights, *settings, scratch, is_selected)
    device = ArrayDevice.from_array(below)
    indices = device.to_device(np.flatnonzero(is_selected))
    sides = [to_host(device.xp.reshape(side, (-1,))[indices]) for side in (below, above)]
    bounds = np.cumulative_sum(np.count_nonzero(is_selected, axis=1), include_initial=True)
    dtype = np.float64 if sides[0].dtype.kind == "f" else None
    return split_at(np.stack(sides, dtype=dtype), bounds)
