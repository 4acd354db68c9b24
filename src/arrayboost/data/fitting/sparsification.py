"""Conversion of a large dense input that is mostly zeros to CSR, which is faster to bin."""

from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array

from arrayboost.arrays import HOST, HostArray
from arrayboost.backends.common.hashing import hash_random
from arrayboost.backends.host import extract_nonzeros
from arrayboost.backends.interface import Backend
from arrayboost.data.bin_mapper import EncodedMatrix
from arrayboost.data.matrix import (
    InputMatrix,
    SparseMatrix,
    convert_to_floats,
    exceeds_float_precision,
    is_int64,
)

_MIN_ELEMENTS, _MIN_COLUMNS = 1 << 20, 64
_MAX_DENSITY = 1 / 12
"""At this density the entries take about as much memory as the dense bins."""
_DENSITY_SAMPLE_ROWS = 64
_SLACK_COLUMNS = 24
"""A column scan may exceed its budget of entries by that of this many columns."""


def sparsify(backend: Backend, matrix: InputMatrix) -> SparseMatrix | None:
    """Return a CSR copy of the features, or None if `matrix` is too small or too dense."""
    if not backend.supports_sparse_bins or matrix.n_rows * matrix.n_features < _MIN_ELEMENTS:
        return None
    compressed = None
    if isinstance(matrix, EncodedMatrix):
        compressed = _compress_columns(matrix)
    elif type(matrix) is InputMatrix and isinstance(matrix.values, np.ndarray):
        compressed = _compress_array(backend, matrix.values)
    if compressed is None:
        return None
    sparse_matrix = SparseMatrix(compressed.tocsr(), matrix.row_indices)
    return sparse_matrix if sparse_matrix.prefers_sparse_binning else None


def _compress_array(backend: Backend, values: HostArray) -> Any:
    """Return CSR for a C-contiguous array, CSC for an F-contiguous one, or None."""
    sample = values[:: -(-len(values) // _DENSITY_SAMPLE_ROWS)]
    is_supported = values.flags.forc and values.itemsize <= 8
    if not is_supported or np.count_nonzero(sample) > _MAX_DENSITY * sample.size:
        return None
    contiguous = values if values.flags.c_contiguous else values.T
    entries = extract_nonzeros(backend, contiguous, _MAX_DENSITY * values.size)
    if entries is None:
        return None
    starts, indices, data = entries
    data = data if is_int64(np, values.dtype) else convert_to_floats(HOST.xp, data)
    sparse_class = csr_array if contiguous is values else csc_array
    return sparse_class((data, indices, _downcast_starts(starts)), values.shape)


def _compress_columns(matrix: EncodedMatrix) -> Any:
    """Return CSC or None. Scanning in random order detects a dense matrix after a few columns."""
    n_rows, n_features = matrix.n_rows, matrix.n_features
    has_categories = matrix.bin_mapper.has_categorical_splits
    if n_features < _MIN_COLUMNS or has_categories or not matrix.input_device.is_host:
        return None
    rows, values, n_entries = [np.empty(0)] * n_features, [np.empty(0)] * n_features, 0
    scan_order = np.argsort(hash_random(0, np.arange(n_features)))
    for n_scanned, feature in enumerate(scan_order.tolist()):
        [column] = matrix.encode_features([feature])
        is_nonzero = column.astype(bool, copy=False)
        n_entries += int(np.count_nonzero(is_nonzero))
        if n_entries > _MAX_DENSITY * n_rows * (n_scanned + _SLACK_COLUMNS):
            return None
        rows[feature] = np.flatnonzero(is_nonzero).astype(np.int32)
        data = column[rows[feature]]
        if is_int64(np, data.dtype) and data.size and exceeds_float_precision(data):
            return None
        values[feature] = convert_to_floats(HOST.xp, data)
    starts = _downcast_starts(np.cumsum([0, *map(len, rows)]))
    return csc_array((np.concatenate(values), np.concatenate(rows), starts), (n_rows, n_features))


def _downcast_starts(starts: HostArray) -> HostArray:
    """With an int64 `indptr`, SciPy would copy the indices to int64 too."""
    return starts.astype(np.int32) if starts[-1] < 2**31 else starts
