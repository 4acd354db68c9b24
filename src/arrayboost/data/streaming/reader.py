"""A batch reader makes the passes over a source, and verifies that all see the same table.

A pass reads only the columns that it needs. The first time that a batch of a column is read, a
checksum of its values in their order is stored, and every later read must reproduce it. A pass over
all features also reads the columns that earlier passes did, such as `y`. So if no checksum differs,
every pass saw the rows of that one, in the same order.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from arrayboost.data.columns import Column
from arrayboost.data.frames.adapters import create_frame_adapter
from arrayboost.data.streaming.sources import BatchSource, create_batch_source

BATCH_ELEMENTS = 1 << 22
MIN_BATCH_ROWS, MAX_BATCH_ROWS = 1 << 11, 1 << 18

type ProgressTracker = Callable[[Iterable[Any], str, int | None], Iterable[Any]]
"""Wraps the batches of a pass. It also receives a label, and their count if that is known."""


class BatchReader:
    def __init__(self, source: BatchSource, name: str, track: ProgressTracker | None) -> None:
        """`name` is the argument that the source was passed as."""
        self.source, self.name, self._track = source, name, track
        batch_rows = BATCH_ELEMENTS // max(len(source.names), 1)
        self._batch_rows = min(max(batch_rows, MIN_BATCH_ROWS), MAX_BATCH_ROWS)
        self._checksums: dict[str, list[int]] = {}
        self._row_count: int | None = None
        self._pass_count = 0

    def count_rows(self) -> int:
        if self._row_count is None:
            self._row_count = self.source.count_rows()
        return self._row_count

    def collect_columns(self, names: list[str]) -> Any:
        """Return these columns as an in-memory frame."""
        frames = [frame for frame, _ in self._iter_verified_batches(names)]
        return self.source.concatenate(frames or [self.source.create_null_row(names).slice(0, 0)])

    def iter_columns(self, names: list[str], verify_all: bool) -> Iterator[dict[str, Column]]:
        """Yield each batch's columns. `verify_all` adds those that earlier passes have read."""
        if verify_all:
            names = [*dict.fromkeys([*names, *self._checksums])]
        return (columns for _, columns in self._iter_verified_batches(names))

    def _iter_verified_batches(self, names: list[str]) -> Iterator[tuple[Any, dict[str, Column]]]:
        stop = 0
        for batch_index, frame in enumerate(self._start_pass(names)):
            start, stop = stop, stop + len(frame)
            if self._row_count not in (None, stop) and len(frame) < self._batch_rows:
                break
            if self._row_count is not None and stop > self._row_count:
                break
            adapter: Any = create_frame_adapter(frame)
            columns = {name: adapter.read_column(index) for index, name in enumerate(names)}
            for name, column in columns.items():
                checksums, checksum = self._checksums.setdefault(name, []), _hash_column(column)
                if batch_index == len(checksums):
                    checksums.append(checksum)
                elif checksums[batch_index] != checksum:
                    raise self._build_change_error(
                        f"column {name!r} has other values in rows {start:,} to {stop - 1:,}"
                    )
            yield frame, columns
        if self._row_count not in (None, stop):
            raise self._build_change_error(f"it no longer has {self._row_count:,} rows")
        self._row_count = stop

    def _start_pass(self, names: list[str]) -> Iterable[Any]:
        self._pass_count += 1
        batches = self.source.iter_batches(names, self._batch_rows)
        if self._track is None:
            return batches
        batch_count = self._row_count and math.ceil(self._row_count / self._batch_rows)
        return self._track(batches, f"Reading {self.name}, pass {self._pass_count}", batch_count)

    def _build_change_error(self, difference: str) -> ValueError:
        return ValueError(
            f"{self.name} changed between two passes: {difference}. It must give the same rows in "
            "the same order each time. Do not modify its files, and give random operations a seed "
            "and joins, group_by and unique maintain_order, or write the result to Parquet first."
        )


@dataclass(frozen=True)
class StreamedFrame:
    """Some of the columns of a source. Views of one source share its reader, and so its checks."""

    reader: BatchReader
    names: list[str]

    @property
    def shape(self) -> tuple[int, int]:
        return self.reader.count_rows(), len(self.names)

    def create_example(self) -> Any:
        """Return an in-memory frame with the same columns."""
        return self.reader.source.create_null_row(self.names)

    def drop_columns(self, names: list[str]) -> "StreamedFrame":
        return StreamedFrame(self.reader, [name for name in self.names if name not in names])

    def format_column_name(self, index: int) -> str:
        return repr(self.names[index])


def open_if_lazy(X: Any, name: str = "X", track: ProgressTracker | None = None) -> Any:
    """Return a `StreamedFrame` for a `LazyFrame` or a dataset, and any other X unchanged."""
    if type(X) is np.ndarray or (source := create_batch_source(X)) is None:
        return X
    return StreamedFrame(BatchReader(source, name, track), source.names)


def _hash_column(column: Column) -> int:
    """Return a checksum that is valid in this process. It does not depend on the text indices."""
    values = column.values
    if column.texts is not None:
        values = np.array([*map(hash, column.texts), 0], np.int64)[values]
    missing = None if column.missing is None else column.missing.tobytes()
    return hash((column.kind, values.tobytes(), missing))
