"""Hashes and samples of the raw input matrix, computed on the host in blocks of rows.

They depend only on the values: not on the dtype, the device, the partitions or sparse storage.
"""

import math
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from arrayboost.arrays import HOST, HostArray, to_host
from arrayboost.backends.common.hashing import hash_random
from arrayboost.data.columns import Column
from arrayboost.data.matrix import InputMatrix, SparseMatrix
from arrayboost.data.shard import select_in_range

_MIN_SAMPLE_ROWS = 8192
_SAMPLE_ROWS_PER_SQRT = 32
"""Sampling 32 * sqrt(n) of n rows finds about 500 pairs if each row has one duplicate."""
_MAX_SAMPLE_COLUMNS, _MAX_BUCKETS = 256, 64
_ELEMENTS_PER_BLOCK = 1 << 16
_SAMPLE_SEED = 0x5EED


class RowSample(NamedTuple):
    """A random sample of the rows of all workers, in global order."""

    row_indices: HostArray
    column_indices: HostArray
    """All columns, or evenly spaced ones if the matrix is wide."""
    values: HostArray
    """(column, row) float64 for `column_indices`. Text is replaced by its checksum."""
    is_categorical: HostArray
    bucket_hashes: HostArray
    """(bucket, row) from `hash_rows`, covering all columns."""

    def select_rows(self, positions: HostArray) -> "RowSample":
        return self._replace(
            row_indices=self.row_indices[positions],
            values=self.values[:, positions],
            bucket_hashes=self.bucket_hashes[:, positions],
        )


def sample_matrix(matrix: InputMatrix, categorical_indices: frozenset[int]) -> RowSample:
    shard, column_count = matrix.shard, matrix.n_features
    sample_size = max(_MIN_SAMPLE_ROWS, _SAMPLE_ROWS_PER_SQRT * math.isqrt(shard.n_rows))
    row_indices = shard.get_global_indices(HOST)
    (selected,) = np.nonzero(
        hash_random(_SAMPLE_SEED, row_indices) < (sample_size << 32) // shard.n_rows
    )
    column_indices = np.arange(0, column_count, math.ceil(column_count / _MAX_SAMPLE_COLUMNS))
    is_categorical = np.isin(np.arange(column_count), [*categorical_indices])
    parts: list[Any] = []
    for partition_rows, partition in matrix.iter_partitions():
        if not len(local_indices := select_in_range(selected, partition_rows)):
            parts.append(None)
            continue
        sampled = partition.select_rows(local_indices)
        values = np.empty((len(column_indices), sampled.n_rows))
        for rows, columns, block, has_categories in _read_blocks(sampled, column_indices):
            values[columns, rows] = block.T
            is_categorical[column_indices[columns]] |= has_categories
        hashes = _hash_partition(sampled, None, min(column_count, _MAX_BUCKETS))
        parts.append((row_indices[partition_rows][local_indices], values, hashes))
    fields = zip(*filter(None, matrix.allgather_partitions(parts)), strict=True)
    indices, values, hashes = (np.concatenate(field, axis=-1) for field in fields)
    is_categorical = np.any(shard.communicator.allgather(is_categorical[column_indices]), axis=0)
    return RowSample(indices, column_indices, values, is_categorical, hashes)


def hash_rows(matrix: InputMatrix, column_indices: HostArray | None = None) -> HostArray:
    """Return a uint64 hash of each local row, over `column_indices` or else all columns."""
    hashes = np.empty(matrix.n_rows, np.uint64)
    selected = None if column_indices is None else column_indices.tolist()
    for partition_rows, partition in matrix.iter_partitions(selected):
        hashes[partition_rows] = _hash_partition(partition, column_indices, 1)[0]
    return hashes


def _hash_partition(
    matrix: InputMatrix, column_indices: HostArray | None, bucket_count: int
) -> HostArray:
    """Return (bucket, row) sums of value hashes. Column j is added to bucket j % bucket_count."""
    hashes = np.zeros((bucket_count, matrix.n_rows), np.uint64)
    if isinstance(matrix, SparseMatrix) and column_indices is None:
        block_size = max(_ELEMENTS_PER_BLOCK * matrix.values.shape[0] // (matrix.values.nnz + 1), 1)
        for start in range(0, matrix.n_rows, block_size):
            entries = matrix.get_csr_rows(slice(start, start + block_size)).tocoo()
            value_hashes = _hash_values(entries.data, entries.col)
            np.add.at(hashes[:, start:], (entries.col % bucket_count, entries.row), value_hashes)
        return hashes
    indices = np.arange(matrix.n_features) if column_indices is None else column_indices
    for rows, columns, block, _ in _read_blocks(matrix, indices):
        value_hashes = _hash_values(block, indices[columns])
        for offset in range(min(bucket_count, block.shape[1])):
            bucket = (columns.start + offset) % bucket_count
            hashes[bucket, rows] += value_hashes[:, offset::bucket_count].sum(axis=1)
    return hashes


def _hash_values(values: HostArray, column_indices: HostArray) -> HostArray:
    """The hash of 0 is 0, so that the unstored entries of a sparse matrix can be skipped."""
    floats = values.astype(np.float64) + 0.0  # Converts -0.0 to 0.0.
    floats[np.isnan(floats)] = np.nan
    bits = floats.view(np.uint64)
    bits ^= bits >> 32
    bits *= 0xBF58476D1CE4E5B9
    bits ^= bits >> 29
    column_hashes = hash_random(1, column_indices.astype(np.int64)).astype(np.uint64)
    bits *= (column_hashes * 0x9E3779B97F4A7C15) | 1
    return bits ^ (bits >> 32)


def _read_blocks(
    matrix: Any, column_indices: HostArray
) -> Iterator[tuple[slice, slice, HostArray, bool]]:
    """Yield rows, positions in `column_indices`, (row, column) values and a categorical flag."""
    if matrix.is_columnar:
        for position, index in enumerate(column_indices.tolist()):
            with matrix.input_device.activate():
                column = matrix.read_column(index)
                values = _convert_to_floats(column)[:, None]
            has_categories = column.texts is not None or column.is_declared_categorical
            yield slice(None), slice(position, position + 1), values, has_categories
        return
    if isinstance(matrix, SparseMatrix):
        matrix = SparseMatrix(matrix.get_csr_rows()[:, column_indices])
        column_indices = np.arange(len(column_indices))
    for start, block in matrix.iter_blocks(HOST, max(_ELEMENTS_PER_BLOCK // matrix.n_features, 1)):
        rows = slice(start, start + len(block))
        yield rows, slice(0, len(column_indices)), block[:, column_indices], False


def _convert_to_floats(column: Column) -> HostArray:
    values = to_host(column.values)
    if column.texts is None:
        # Partitions can hold one column of times in different units.
        floats = (values // 1000 if column.kind.endswith("[ns]") else values).astype(np.float64)
        return (
            floats if column.missing is None else np.where(to_host(column.missing), np.nan, floats)
        )
    checksums = np.full(len(column.texts) + 1, np.nan)
    used_indices = np.flatnonzero(np.bincount(values[values >= 0]))
    checksums[used_indices] = [
        zlib.crc32(str(column.texts[index]).encode(errors="surrogatepass"))
        for index in used_indices.tolist()
    ]
    return checksums[values]
