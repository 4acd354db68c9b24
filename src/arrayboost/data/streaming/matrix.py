"""A streamed matrix is an X outside memory. Each call to `iter_partitions` is a pass over it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from arrayboost.arrays import HOST, ArrayDevice, HostArray
from arrayboost.data.columns import Column, ColumnarMatrix, ColumnSource
from arrayboost.data.matrix import InputMatrix
from arrayboost.data.shard import select_in_range
from arrayboost.data.streaming.reader import StreamedFrame

MIN_SAMPLE_BYTES = 1 << 25


@dataclass
class ColumnBatch(ColumnSource):
    """Consecutive rows of the columns that a pass reads, by column index."""

    columns: dict[int, Column]
    shape: tuple[int, int]
    names: list[str] | None
    input_device = HOST

    def read_column(self, index: int) -> Column:
        return self.columns[index]

    def slice_rows(self, start: int, stop: int) -> ColumnSource:
        columns = {
            index: column._replace(
                values=column.values[start:stop],
                missing=None if column.missing is None else column.missing[start:stop],
            )
            for index, column in self.columns.items()
        }
        return replace(self, columns=columns, shape=(stop - start, self.shape[1]))


@dataclass(frozen=True)
class StreamedMatrix(InputMatrix):
    """Its shard is that of the collected table, so only the readers of X see the batches."""

    values: StreamedFrame

    @property
    def input_device(self) -> ArrayDevice:
        return HOST

    @property
    def is_columnar(self) -> bool:
        return True

    def list_numeric_columns(self) -> list[int]:
        numeric_names = self.values.reader.source.numeric_names
        return [index for index, name in enumerate(self.values.names) if name in numeric_names]

    def iter_partitions(
        self, column_indices: Collection[int] | None = None
    ) -> Iterator[tuple[slice, InputMatrix]]:
        names, start, selected_stop = self.values.names, 0, 0
        indices = range(len(names)) if column_indices is None else sorted(set(column_indices))
        if not indices:
            return
        selected_names = [names[index] for index in indices]
        for by_name in self.values.reader.iter_columns(selected_names, column_indices is None):
            columns = {index: by_name[names[index]] for index in indices}
            row_count = len(columns[indices[0]].values)
            batch = ColumnarMatrix(ColumnBatch(columns, (row_count, len(names)), names))
            if self.row_indices is not None:
                rows = slice(start, start + row_count)
                batch = batch.select_rows(select_in_range(self.row_indices, rows))
            start += row_count
            if batch.n_rows:
                selected_start, selected_stop = selected_stop, selected_stop + batch.n_rows
                yield slice(selected_start, selected_stop), batch

    def allgather_partitions(self, values: list[Any]) -> list[Any]:
        return values

    def split_sampled_features(self, features: HostArray, sample_size: int) -> list[HostArray]:
        """A group's float64 sample is an eighth of the bins: the allocator may keep its memory."""
        max_bytes = max(MIN_SAMPLE_BYTES, self.n_rows * len(features) // 8)
        return np.array_split(features, max(1, -(-8 * sample_size * len(features) // max_bytes)))
