"""A partitioned matrix is one worker's partitions of a distributed X, loaded one at a time."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from arrayboost.arrays import HOST, Array, ArrayDevice, HostArray, to_host
from arrayboost.data.matrix import MISSING_INTEGER, InputMatrix
from arrayboost.data.shard import RowShard, select_in_range


class Partitions(NamedTuple):
    """The X that `fit` receives on a worker."""

    shard: RowShard
    load: Callable[[int], Any]
    """Returns the partition with this index. The caller must not retain it."""
    example: Any
    """A few synthetic rows with the same columns and dtypes."""


@dataclass(frozen=True)
class PartitionReader:
    """Validates partitions as they are loaded, and answers for X's shape and column names."""

    partitions: Partitions
    example: InputMatrix
    check_partition: Callable[[Any], InputMatrix]

    @property
    def shape(self) -> tuple[int, int]:
        return self.partitions.shard.n_local_rows, self.example.n_features

    @property
    def names(self) -> list[str] | None:
        return self.example.values.names

    def format_column_name(self, index: int) -> str:
        return str(self.example.values.format_column_name(index))

    @property
    def array(self) -> Any:
        return self.partitions.example


@dataclass(frozen=True)
class PartitionedMatrix(InputMatrix):
    """Its values are accessible only through `iter_partitions`."""

    values: PartitionReader
    selected_shard: RowShard | None = None
    """The shard of the rows in `row_indices`."""

    @property
    def input_device(self) -> ArrayDevice:
        return HOST

    @property
    def shard(self) -> RowShard:
        return self.selected_shard or self.values.partitions.shard

    @property
    def is_columnar(self) -> bool:
        return self.values.example.is_columnar

    def select_rows(self, rows: Array) -> Self:
        return replace(super().select_rows(rows), selected_shard=self.shard.select_rows(rows))

    def iter_partitions(
        self, column_indices: Collection[int] | None = None
    ) -> Iterator[tuple[slice, InputMatrix]]:
        partitions = self.values.partitions
        starts = {index: rows.start for index, _, rows in partitions.shard.local_ranges}
        for index, _, rows in self.shard.local_ranges:
            partition = self.values.check_partition(partitions.load(index))
            if self.row_indices is not None:
                partition = partition.select_rows(self.row_indices[rows] - starts[index])
            yield rows, partition


@dataclass(frozen=True)
class SampledColumns(InputMatrix):
    """A row sample gathered from all workers: a (row, 1) array for each feature index."""

    values: dict[int, HostArray]

    input_device = property(lambda self: HOST)
    n_rows = property(lambda self: max(map(len, self.values.values()), default=0))
    n_features = property(lambda self: len(self.values))
    is_columnar = property(lambda self: True)

    def read_block(self, device: ArrayDevice, rows: Array | None, features: range) -> Array:
        """Return all rows of one feature."""
        return device.to_device(self.values[features.start])


def gather_sample(
    matrix: InputMatrix,
    partitions: Iterable[tuple[slice, InputMatrix]],
    rows: Array | None,
    features: HostArray,
) -> InputMatrix:
    """Return every worker's `rows` (None for all) of its encoded `partitions`, in global order.

    Of a columnar matrix only `features` are gathered, and of any other all features.
    """
    if matrix.is_columnar:
        feature_ranges = [range(feature, feature + 1) for feature in features.tolist()]
    else:
        feature_ranges = [range(matrix.n_features)]

    def read_sample(partition_rows: slice, partition: InputMatrix) -> list[HostArray]:
        selected = None if rows is None else select_in_range(to_host(rows), partition_rows)
        return [partition.read_block(HOST, selected, columns) for columns in feature_ranges]

    samples = matrix.allgather_partitions([read_sample(*pair) for pair in partitions])
    parts_by_range = zip(*(sample for sample in samples if sample is not None), strict=True)
    if not matrix.is_columnar:
        return InputMatrix(np.concatenate(next(parts_by_range)))
    columns = map(_concatenate_column, parts_by_range)
    return SampledColumns(dict(zip(features.tolist(), columns, strict=True)))


def _concatenate_column(parts: tuple[HostArray, ...]) -> HostArray:
    """Concatenate without rounding large integers.

    A column of 64-bit integers is read as floats from the partitions in which all are small.
    """
    integer_dtypes = [part.dtype for part in parts if part.dtype.kind != "f"]
    if 0 < len(integer_dtypes) < len(parts):
        missing_value = MISSING_INTEGER if integer_dtypes[0] == np.int64 else np.nan
        filled = [
            np.where(np.isnan(part), missing_value, part) if part.dtype.kind == "f" else part
            for part in parts
        ]
        with np.errstate(invalid="ignore"):
            integers = [part.astype(integer_dtypes[0]) for part in filled]
        if all(map(np.array_equal, filled, integers)):
            return np.concatenate(integers)
        parts = tuple(np.where(part == MISSING_INTEGER, np.nan, part) for part in parts)
    return np.concatenate(parts)
