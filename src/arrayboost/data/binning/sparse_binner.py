"""A sparse binner bins only the stored entries of a CSR matrix."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from arrayboost.arrays import HOST, Array, ArrayDevice, HostArray
from arrayboost.backends.host import bin_sparse_values, densify_bins
from arrayboost.backends.interface import Backend
from arrayboost.backends.records import CsrEntries, SparseBins
from arrayboost.backends.sparse_binning import SparseBinTables, SupportsSparseBinning
from arrayboost.data.matrix import InputMatrix, SparseMatrix, convert_to_floats


def uses_sparse_storage(backend: Backend, matrix: InputMatrix) -> bool:
    """Whether the bins of `matrix` are stored as `SparseBins`."""
    is_supported = backend.supports_sparse_bins
    return is_supported and isinstance(matrix, SparseMatrix) and matrix.prefers_sparse_storage


def uses_sparse_binning(backend: Backend, matrix: InputMatrix) -> bool:
    """Whether the bins of `matrix` are computed by `SparseBinner`, even if stored densely."""
    if not isinstance(matrix, SparseMatrix):
        return False
    if isinstance(backend, SupportsSparseBinning):
        return matrix.is_within_density(1)
    return backend.supports_sparse_bins and matrix.prefers_sparse_binning


def get_csr_entries(csr_matrix: Any, rows: slice = slice(None)) -> CsrEntries:
    """Return the entries of `rows`, in fixed dtypes so that Numba rarely has to recompile."""
    start, stop, _ = rows.indices(csr_matrix.shape[0])
    starts = csr_matrix.indptr[start : stop + 1].astype(np.int64)
    entries = slice(starts[0], starts[-1])
    features = np.require(csr_matrix.indices[entries], np.int32, ["C", "W"])
    values = np.require(convert_to_floats(HOST.xp, csr_matrix.data[entries]), None, ["C", "W"])
    return CsrEntries(starts - starts[0], features, values)


class SparseBinner:
    """Computes the bin indices that `Binner` would compute for the equivalent dense matrix."""

    def __init__(self, thresholds: list[HostArray]) -> None:
        self._threshold_starts = np.cumsum([0, *map(len, thresholds)])
        self._thresholds = np.concatenate([*thresholds, [np.inf]], dtype=np.float64)
        negative_counts = np.cumulative_sum(self._thresholds < 0, include_initial=True)
        # Each feature's bin for the value 0, and hence for the entries that are not stored.
        self._default_bins = (1 + np.diff(negative_counts[self._threshold_starts])).astype(np.uint8)
        self._resident: dict[Any, Any] = {}

    def bin_matrix(self, backend: Backend, matrix: Any, is_dense: bool = False) -> Array:
        """Return `SparseBins` or, if `is_dense`, a (feature, row) uint8 array."""
        if is_dense and isinstance(backend, SupportsSparseBinning):
            return self.bin_on_device(backend, matrix.get_csr_rows(), slice(0, matrix.n_rows), None)
        bins = self._bin_entries(backend, get_csr_entries(matrix.get_csr_rows()))
        if not is_dense:
            return bins
        return densify_bins(backend, bins, np.arange(len(self._default_bins)))

    def iter_blocks(
        self, backend: Backend, matrix: Any, features: HostArray, n_outputs: int
    ) -> Iterator[Array]:
        """Yield the dense (feature, row) bin indices of `features` for blocks of rows."""
        csr_matrix = matrix.get_csr_rows()
        elements_per_row = max(n_outputs, csr_matrix.nnz // matrix.n_rows, len(features) // 4)
        block_size = max(1, backend.max_block_elements // elements_per_row)
        for start in range(0, matrix.n_rows, block_size):
            rows = slice(start, min(start + block_size, matrix.n_rows))
            if isinstance(backend, SupportsSparseBinning):
                yield self.bin_on_device(backend, csr_matrix, rows, features)
            else:
                bins = self._bin_entries(backend, get_csr_entries(csr_matrix, rows))
                yield densify_bins(backend, bins, features)

    def bin_on_device(
        self, backend: Any, csr_matrix: Any, rows: slice, features: HostArray | None
    ) -> Array:
        """Return the dense bin indices of `features` (None for all), uploading only the entries.

        `backend` implements `SupportsSparseBinning`.
        """
        device, key = backend.device, None if features is None else features.tobytes()
        tables = backend.get_resident(
            self._resident, key, lambda: self._upload_tables(device, features)
        )
        shape = tables.default_bins.shape[0], rows.stop - rows.start
        X_binned, start = device.empty(shape, device.xp.uint8), rows.start
        # An entry takes as much memory as three elements of a dense float32 block.
        indptr, max_entries = csr_matrix.indptr, backend.max_block_elements // 3
        while start < rows.stop:
            limit = indptr.dtype.type(min(int(indptr[start]) + max_entries, csr_matrix.nnz))
            stop = min(max(int(indptr.searchsorted(limit, "right")) - 1, start + 1), rows.stop)
            starts, columns, values = get_csr_entries(csr_matrix, slice(start, stop))
            entries = map(device.to_device, (starts, columns, values.astype(float, copy=False)))
            backend.bin_sparse_rows(tuple(entries), tables, X_binned, start - rows.start)
            start = stop
        return X_binned

    def _upload_tables(self, device: ArrayDevice, features: HostArray | None) -> SparseBinTables:
        positions = np.full(len(self._default_bins), -1, np.int32)
        features = np.arange(len(positions)) if features is None else features
        positions[features] = np.arange(len(features))
        tables = positions, self._default_bins[features], self._threshold_starts, self._thresholds
        return SparseBinTables(*map(device.to_device, tables))

    def _bin_entries(self, backend: Backend, entries: CsrEntries) -> SparseBins:
        starts, features, values = entries
        bin_indices = bin_sparse_values(
            backend, values, features, self._threshold_starts, self._thresholds
        )
        return SparseBins(starts, features, bin_indices, self._default_bins)
