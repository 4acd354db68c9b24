"""An actionable error for a fit that runs out of GPU memory."""

from collections.abc import Iterator
from contextlib import contextmanager

from arrayboost.backends.interface import Backend
from arrayboost.data.matrix import InputMatrix, SparseMatrix
from arrayboost.tree.histogram_pool import POOL_BYTES

_BYTES_PER_ELEMENT, _BYTES_PER_ROW = 2.2, 64
_DENSE_REMEDY = (
    "Keep X on the host and pass device='cuda', so that only its bins go to the GPU; use fewer "
    "rows or features; or pass device='cpu'."
)
_SPARSE_REMEDY = (
    "The GPU stores a bin for every element of a sparse X, including its zeros. Use fewer rows or "
    "features, or pass device='cpu', which keeps the bins of a mostly zero X sparse."
)


@contextmanager
def explain_memory_errors(backend: Backend, matrix: InputMatrix) -> Iterator[None]:
    """Also fail at once if the dense bins of a sparse `matrix` cannot fit on the GPU."""
    is_sparse = isinstance(matrix, SparseMatrix)
    try:
        if is_sparse and backend.device.is_cuda:
            # Only the allocator knows the limit. Its pool reuses this memory for the bins.
            backend.device.empty(2 * matrix.n_rows * matrix.n_features, backend.device.xp.uint8)
        yield
    except MemoryError as error:
        if not backend.device.is_cuda:
            raise
        n_rows, n_features = matrix.n_rows, matrix.n_features
        n_bytes = n_rows * (_BYTES_PER_ELEMENT * n_features + _BYTES_PER_ROW) + POOL_BYTES
        remedy = _SPARSE_REMEDY if is_sparse else _DENSE_REMEDY
        raise MemoryError(
            f"The GPU ran out of memory. A fit on {n_rows:,} rows and {n_features:,} "
            f"features needs about {n_bytes / 1e9:.2f} GB beyond its input, and more for each "
            f"class. {remedy} CuPy says: {error}"
        ) from error
