"""A batch source is a table outside memory, whose columns can be scanned any number of times."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from arrayboost.data.frames.dtypes import is_instance

_PARQUET_BUFFER_BYTES = 1 << 16


class BatchSource(ABC):
    """The frames that it returns are the in-memory tables of its own library."""

    names: list[str]
    numeric_names: frozenset[str]
    """The columns that are read as numbers whatever their values are."""

    @abstractmethod
    def count_rows(self) -> int: ...

    @abstractmethod
    def create_null_row(self, names: list[str]) -> Any:
        """Return a frame with these columns' dtypes, and one row of missing values."""

    @abstractmethod
    def concatenate(self, frames: list[Any]) -> Any:
        """Concatenate the rows without copying them."""

    @abstractmethod
    def _scan(self, names: list[str], row_count: int) -> Iterator[Any]:
        """Yield frames of about `row_count` rows, in order."""

    def iter_batches(self, names: list[str], row_count: int) -> Iterator[Any]:
        """Yield frames of exactly `row_count` rows, except the last, however files are chunked."""
        pending, pending_row_count = list[Any](), 0
        for frame in self._scan(names, row_count):
            while pending_row_count + len(frame) >= row_count:
                split_index = row_count - pending_row_count
                yield self.concatenate([*pending, frame.slice(0, split_index)])
                frame, pending, pending_row_count = frame.slice(split_index), [], 0
            if len(frame):
                pending.append(frame)
                pending_row_count += len(frame)
        if pending:
            yield self.concatenate(pending)


class _PolarsSource(BatchSource):
    def __init__(self, lazy_frame: Any) -> None:
        import polars as pl

        self._polars, self._lazy_frame, self._schema = pl, lazy_frame, lazy_frame.collect_schema()
        self.names = self._schema.names()
        numeric_dtypes = [pl.Boolean, pl.Float32, pl.Float64]
        numeric_dtypes += [getattr(pl, f"{s}Int{n}") for s in ("", "U") for n in (8, 16, 32, 64)]
        self.numeric_names = frozenset(
            name for name, dtype in self._schema.items() if dtype in numeric_dtypes
        )

    def count_rows(self) -> int:
        return int(self._lazy_frame.select(self._polars.len()).collect(engine="streaming").item())

    def create_null_row(self, names: list[str]) -> Any:
        return self._polars.DataFrame(schema={name: self._schema[name] for name in names}).clear(1)

    def concatenate(self, frames: list[Any]) -> Any:
        return self._polars.concat(frames, rechunk=False)

    def _scan(self, names: list[str], row_count: int) -> Iterator[Any]:
        # By index, because Polars reads names such as "*" and "^a$" as patterns.
        indices = {name: index for index, name in enumerate(self.names)}
        selected = self._lazy_frame.select(self._polars.nth([indices[name] for name in names]))
        return iter(selected.collect_batches(chunk_size=row_count, lazy=True, engine="streaming"))


class _ArrowSource(BatchSource):
    def __init__(self, dataset: Any) -> None:
        import pyarrow as pa

        self._arrow, self._dataset, self.names = pa, dataset, dataset.schema.names
        predicates = pa.types.is_boolean, pa.types.is_integer, pa.types.is_floating
        self.numeric_names = frozenset(
            field.name for field in dataset.schema if any(test(field.type) for test in predicates)
        )

    def count_rows(self) -> int:
        return int(self._dataset.count_rows())

    def create_null_row(self, names: list[str]) -> Any:
        dtypes = [self._dataset.schema.field(name).type for name in names]
        return self._arrow.table([self._arrow.nulls(1, dtype) for dtype in dtypes], names)

    def concatenate(self, frames: list[Any]) -> Any:
        return self._arrow.concat_tables(frames)

    def _scan(self, names: list[str], row_count: int) -> Iterator[Any]:
        # With threads or readahead, Arrow queues up to a gigabyte for a slower consumer.
        batches = self._dataset.to_batches(
            columns=names,
            batch_size=row_count,
            batch_readahead=0,
            fragment_readahead=0,
            fragment_scan_options=self._create_scan_options(),
            cache_metadata=False,
            use_threads=False,
        )
        yield from (self._arrow.Table.from_batches([batch]) for batch in batches)
        self._arrow.default_memory_pool().release_unused()

    def _create_scan_options(self) -> Any:
        """By default Arrow buffers whole Parquet files. Options that the user has set are kept."""
        from pyarrow.dataset import ParquetFileFormat, ParquetFragmentScanOptions

        if not isinstance(file_format := getattr(self._dataset, "format", None), ParquetFileFormat):
            return None
        options = file_format.default_fragment_scan_options
        # `equals` ignores decryption, whose properties raise in a build without encryption.
        try:
            has_decryption = options.parquet_decryption_config or options.decryption_properties
        except NotImplementedError:
            has_decryption = False
        if has_decryption or not options.equals(ParquetFragmentScanOptions()):
            return None
        return ParquetFragmentScanOptions(
            pre_buffer=False, use_buffered_stream=True, buffer_size=_PARQUET_BUFFER_BYTES
        )


def create_batch_source(X: Any) -> BatchSource | None:
    """Return None if X is neither a Polars `LazyFrame` nor a `pyarrow.dataset.Dataset`."""
    if is_instance(X, "polars", "LazyFrame"):
        return _PolarsSource(X)
    return _ArrowSource(X) if is_instance(X, "pyarrow.dataset", "Dataset") else None
