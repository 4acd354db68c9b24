"""Feature values are the unbinned numeric features, which linear leaves multiply by slopes."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from arrayboost.arrays import Array, HostArray, promote_subnormals
from arrayboost.backends.interface import Backend
from arrayboost.data.bin_mapper import BinMapper, EncodedMatrix
from arrayboost.data.columns import ColumnarMatrix
from arrayboost.data.matrix import MISSING_INTEGER, InputMatrix, SparseMatrix

_MAX_THRESHOLD, _MIN_SPREAD = 1e100, 1e-30
"""Within these limits, squares of values and of slopes are finite."""
_MAX_DENSIFIED_BYTES = 1 << 31


class FeatureValues(NamedTuple):
    features: HostArray
    """Sorted feature indices."""
    values: Array
    """(row, position in `features`) float64 on the backend's device. NaN marks a missing value."""


def compute_quartiles(bin_mapper: BinMapper) -> HostArray:
    """Return the (2, feature) outer quartiles of the thresholds, or 0 if a feature takes no slope.

    Their difference is the feature's *spread*.

    Categorical features take none, however they are encoded. Nor do those with only two values,
    which are constant after a split. A range feature shares the slope of its base feature.
    """
    quartiles, ranges = np.zeros((2, len(bin_mapper.bin_thresholds))), defaultdict(list)
    for feature, thresholds in zip(
        bin_mapper.feature_to_base.tolist(), bin_mapper.bin_thresholds, strict=True
    ):
        ranges[feature].append(thresholds)
    for feature, parts in ranges.items():
        encoder = bin_mapper.encoders[bin_mapper.feature_to_encoder[feature]]
        if len(parts[0]) > 1 and encoder.categories is encoder.ordered_categories is None:
            values = np.concatenate(parts, dtype=np.float64)
            if len(values := values[np.abs(values) <= _MAX_THRESHOLD]):
                quartiles[:, feature] = values[len(values) // 4], values[-1 - len(values) // 4]
    return np.where(quartiles[1] - quartiles[0] >= _MIN_SPREAD, quartiles, 0.0)


def read_feature_values(
    backend: Backend, matrix: InputMatrix, bin_mapper: BinMapper, features: HostArray
) -> FeatureValues:
    """Read all local rows of a `matrix` that may have partitions."""
    device, n_bytes = backend.device, 8 * matrix.n_rows * len(features)
    if isinstance(matrix, SparseMatrix) and n_bytes > _MAX_DENSIFIED_BYTES:
        raise ValueError(
            f"linear_tree needs a dense copy of {len(features):,} features of the sparse X, which "
            f"would take {n_bytes / 1e9:.1f} GB. Use fewer columns or rows, or pass a dense X."
        )
    values = device.empty((matrix.n_rows, len(features)), device.xp.float64)
    columns = bin_mapper.feature_to_column[features].tolist()
    for rows, partition in matrix.iter_partitions(columns) if columns else ():
        FeatureReader(backend, partition, bin_mapper, features).read_into(values[rows, :], 0)
    if isinstance(matrix, ColumnarMatrix):
        matrix.values.clear_cache()
    return FeatureValues(features, values)


class FeatureReader:
    """Reads the values of `features` from ranges of rows of an in-memory `matrix`."""

    def __init__(
        self, backend: Backend, matrix: InputMatrix, bin_mapper: BinMapper, features: HostArray
    ) -> None:
        self.device, self.features = backend.device, features
        self.block_size = max(1, backend.max_block_elements // matrix.n_features)
        if matrix.is_columnar:
            self.matrix = bin_mapper.encode_matrix(matrix)
        else:
            self.matrix = matrix.take_columns(bin_mapper.feature_to_column[features])

    def read_rows(self, start: int, n_rows: int) -> Array:
        values = self.device.empty((n_rows, len(self.features)), self.device.xp.float64)
        self.read_into(values, start)
        return values

    def read_into(self, out: Array, start: int) -> None:
        """Fill `out` with the rows from `start`."""
        device, xp, matrix, n_rows = self.device, self.device.xp, self.matrix, out.shape[0]
        if isinstance(matrix, EncodedMatrix):
            matrix = matrix.slice_rows(start, start + n_rows)
            for position, feature in enumerate(self.features.tolist()):
                column = device.to_device(*matrix.encode_features([feature]))
                values = self._convert_values(column)
                if column.dtype == xp.int64:
                    values = xp.where(column == MISSING_INTEGER, xp.nan, values)
                out[:, position] = values
            return
        if n_rows < matrix.n_rows:
            matrix = matrix.select_rows(np.arange(start, start + n_rows))
        for first, block in matrix.iter_blocks(device, self.block_size):
            out[first : first + block.shape[0], :] = self._convert_values(block)

    def _convert_values(self, values: Array) -> Array:
        xp = self.device.xp
        with np.errstate(over="ignore"):
            return xp.astype(promote_subnormals(values), xp.float64, copy=False)
