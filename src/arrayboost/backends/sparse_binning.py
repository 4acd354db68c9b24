"""An optional part of the backend interface: dense bins from the stored entries of a CSR matrix."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from arrayboost.arrays import Array


class SparseBinTables(NamedTuple):
    positions: Array
    """(n_columns,) int32: each column's index in `X_binned`, or -1 if it is not binned."""
    default_bins: Array
    """(len(X_binned),) uint8: the bin of the value 0."""
    threshold_starts: Array
    """(n_columns + 1,) the bounds of each column's `thresholds`."""
    thresholds: Array


class SupportsSparseBinning(ABC):
    @abstractmethod
    def bin_sparse_rows(
        self,
        entries: tuple[Array, Array, Array],
        tables: SparseBinTables,
        X_binned: Array,
        first_row: int,
    ) -> None:
        """Write the bins of the rows in `entries` to `X_binned[:, first_row:]`.

        `entries` is a canonical CSR matrix: int64 row starts from 0, int32 column indices and
        float64 values.
        """
