"""An input matrix is a lazy view of X, which is read in blocks and never copied or upcast whole."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from arrayboost.arrays import HOST, Array, ArrayDevice, HostArray
from arrayboost.data.shard import RowShard

MAX_SPARSE_STORAGE_DENSITY = 0.05
"""Above this fraction of stored entries, dense bins are faster and not much larger."""
MAX_SPARSE_BINNING_DENSITY = 0.3
"""Above this fraction, it is faster to compute thresholds and bins from dense blocks."""
MISSING_INTEGER = -(2**63)
"""Marks a missing value in an int64 feature of a columnar matrix. NumPy's NaT has these bits."""


@dataclass(frozen=True)
class InputMatrix:
    """A dense 2-D array on any device. Subclasses cover the other kinds of input."""

    values: Array
    row_indices: Array | None = None
    """The selected rows of `values`, on the same device. None selects all rows."""

    @property
    def input_device(self) -> ArrayDevice:
        return ArrayDevice.from_array(self.values)

    @property
    def n_rows(self) -> int:
        """The number of selected rows in this process."""
        return int((self.values if self.row_indices is None else self.row_indices).shape[0])

    @property
    def n_features(self) -> int:
        return int(self.values.shape[1])

    @property
    def is_columnar(self) -> bool:
        """Whether each column has a separate dtype and is read separately."""
        return False

    @property
    def shard(self) -> RowShard:
        return RowShard.create_single_process(self.n_rows)

    def list_numeric_columns(self) -> list[int]:
        """Return the columns that are known to hold numbers without being read."""
        return []

    def iter_partitions(
        self, column_indices: Collection[int] | None = None
    ) -> Iterator[tuple[slice, "InputMatrix"]]:
        """Yield (range of rows, in-memory matrix of those rows) for each local partition.

        If `column_indices` is given, the caller must read no other column.
        """
        yield slice(0, self.n_rows), self

    def allgather_partitions(self, values: list[Any]) -> list[Any]:
        """Gather a value for each item of `iter_partitions`. Empty partitions may give None."""
        return self.shard.allgather_partitions(values, None)

    def split_sampled_features(self, features: HostArray, sample_size: int) -> list[HostArray]:
        """Return the groups of `features` whose row samples may be in memory together."""
        return [features]

    def select_rows(self, rows: Array) -> Self:
        """Return a view of the rows with these indices. No values are copied."""
        with self.input_device.activate():
            rows = self.input_device.to_device(rows)
            row_indices = rows if self.row_indices is None else self.row_indices[rows]
            return replace(self, row_indices=row_indices)

    def get_read_device(self, device: ArrayDevice) -> ArrayDevice:
        """Return where to read blocks that `Backend.upload_blocks` then moves to `device`."""
        return HOST if device.is_cuda and self.input_device.shares_host_memory else device

    def take_columns(self, indices: HostArray) -> "InputMatrix":
        return GatheredMatrix(self.values, self.row_indices, indices)

    def iter_blocks(self, device: ArrayDevice, block_size: int) -> Iterator[tuple[int, Array]]:
        """Yield (index of the first row, block on `device`) for every `block_size` rows."""
        n_rows, input_device, row_indices = self.n_rows, self.input_device, self.row_indices
        for start in range(0, n_rows, block_size):
            rows = slice(start, min(start + block_size, n_rows))
            with input_device.activate():
                block = self._read_values(rows if row_indices is None else row_indices[rows], None)
            yield start, device.to_device(block)

    def read_block(self, device: ArrayDevice, rows: Array | None, features: range) -> Array:
        """Return the (row, feature) values on `device`. `rows=None` reads all selected rows."""
        row_indices = (self if rows is None else self.select_rows(rows)).row_indices
        with self.input_device.activate():
            block = self._read_values(slice(None) if row_indices is None else row_indices, features)
        return device.to_device(block)

    def _read_values(self, rows: slice | Array, features: range | None) -> Array:
        """Index `values` directly, ignoring `row_indices`. `features=None` reads all features."""
        if features is None and isinstance(rows, slice):
            return self.values[rows, :]
        features = features or range(self.n_features)
        if isinstance(rows, slice) or self.input_device.is_host:
            return self.values[rows, features.start : features.stop]
        # The Array API does not allow an index array together with a slice.
        columns = self.input_device.arange(len(features)) + features.start
        return self.values[rows[:, None], columns[None, :]]


@dataclass(frozen=True)
class SparseMatrix(InputMatrix):
    """A SciPy matrix in canonical CSR form. An entry that is not stored is 0, not missing."""

    @property
    def input_device(self) -> ArrayDevice:
        return HOST

    @cached_property
    def prefers_sparse_storage(self) -> bool:
        return self.is_within_density(MAX_SPARSE_STORAGE_DENSITY)

    @cached_property
    def prefers_sparse_binning(self) -> bool:
        return self.is_within_density(max(MAX_SPARSE_BINNING_DENSITY, MAX_SPARSE_STORAGE_DENSITY))

    def is_within_density(self, max_density: float) -> bool:
        """Whether the density is at most `max_density` and every entry is exact as a float64."""
        data = self.values.data
        is_exact = data.dtype.kind == "f" or not data.size or not exceeds_float_precision(data)
        return bool(is_exact and data.size <= max_density * self.values.shape[0] * self.n_features)

    def take_columns(self, indices: HostArray) -> InputMatrix:
        return replace(self, values=self.values[:, indices].sorted_indices())

    def get_csr_rows(self, rows: slice | Array | None = None) -> Any:
        """Return a CSR matrix of `rows`, or of all selected rows."""
        if rows is None:
            return self.values if self.row_indices is None else self.values[self.row_indices]
        return self.values[rows if self.row_indices is None else self.row_indices[rows]]

    @cached_property
    def _csc_values(self) -> Any:
        return self.values.tocsc()

    def _read_values(self, rows: slice | Array, features: range | None) -> Array:
        if features is None:
            return self.values[rows].toarray()
        return self._csc_values[:, features.start : features.stop][rows].toarray()


@dataclass(frozen=True)
class GatheredMatrix(InputMatrix):
    """The columns of a dense array at `column_indices`, which may be unsorted and may repeat."""

    column_indices: Any = None

    @property
    def n_features(self) -> int:
        return len(self.column_indices)

    def _read_values(self, rows: slice | Array, features: range | None) -> Array:
        indices = self.column_indices if features is None else self.column_indices[features]
        block = InputMatrix(self.values)._read_values(rows, None)
        return self.input_device.xp.take(block, self.input_device.to_device(indices), axis=1)


def is_int64(xp: Any, dtype: Any) -> bool:
    """Whether `dtype` is int64 or uint64, whose values float64 cannot always distinguish."""
    return dtype in (xp.int64, xp.uint64)


def exceeds_float_precision(integers: Array) -> bool:
    """Whether any magnitude is above 2**53, so that conversion to float64 could merge values."""
    xp = ArrayDevice.from_array(integers).xp
    return max(-int(xp.min(integers)), int(xp.max(integers))) > 2**53


def convert_to_floats(xp: Any, block: Array) -> Array:
    """Return `block` as float32 if that is exact for its dtype, and otherwise as float64."""
    if block.dtype in (xp.float32, xp.float64):
        return block
    fits_float32 = block.dtype in (xp.bool, xp.int8, xp.uint8, xp.int16, xp.uint16)
    return xp.astype(block, xp.float32 if fits_float32 else xp.float64)


def convert_sorted_values(sorted_values: HostArray, like: Array) -> tuple[int, Array]:
    """Convert `sorted_values` to the device and dtype of `like`: float64, int64 or uint64.

    Integers outside that dtype's range are dropped, because a comparison through float64 would
    merge neighboring values. Return how many were below the range, and the converted rest.
    """
    device = ArrayDevice.from_array(like)
    if not is_int64(device.xp, like.dtype):
        return 0, device.to_device(sorted_values.astype(np.float64, copy=False))
    limits = np.iinfo(np.int64 if like.dtype == device.xp.int64 else np.uint64)
    if sorted_values.dtype == limits.dtype:
        return 0, device.to_device(sorted_values)
    in_range = sorted_values[(sorted_values >= limits.min) & (sorted_values <= limits.max)]
    n_below = int(np.count_nonzero(sorted_values < limits.min))
    return n_below, device.to_device(in_range.astype(limits.dtype))
