"""A binner converts dense feature values to bin indices, in both fit and predict.

A missing value is in bin 0. Any other is in bin 1 + (the number of thresholds below it).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from arrayboost.arrays import HOST, Array, ArrayDevice, HostArray, promote_subnormals
from arrayboost.backends.interface import Backend
from arrayboost.backends.records import THRESHOLDS_PER_FEATURE
from arrayboost.data.matrix import (
    MISSING_INTEGER,
    GatheredMatrix,
    InputMatrix,
    convert_sorted_values,
    convert_to_floats,
    is_int64,
)

_MAX_STACKED_ELEMENTS = 1 << 15
"""Short columns are stacked up to this size, since calling a kernel costs more than binning one."""


class Binner:
    """Bins the selected `features` of a matrix. `thresholds` has an entry for every feature."""

    def __init__(self, thresholds: list[HostArray], features: HostArray) -> None:
        self.features = features
        # The kernels compare floats, so integers that float64 would merge are first replaced by
        # their ranks among these thresholds.
        self.integer_thresholds = {
            feature: thresholds[feature]
            for feature in features.tolist()
            if thresholds[feature].dtype.kind != "f" and len(thresholds[feature])
        }
        self._thresholds = thresholds
        self._kernel_thresholds: dict[tuple[type, bool], HostArray] = {}
        self._resident: dict[Any, Any] = {}

    def bin_matrix(self, backend: Backend, matrix: InputMatrix) -> Array:
        """Return the (feature, row) uint8 bin indices of all rows."""
        device = backend.device
        X_binned = device.empty((len(self.features), matrix.n_rows), device.xp.uint8)
        self.bin_into(backend, matrix, X_binned, 0)
        return X_binned

    def bin_into(
        self, backend: Backend, matrix: InputMatrix, X_binned: Array, first_row: int
    ) -> None:
        """Write the bin indices to `X_binned[:, first_row : first_row + matrix.n_rows]`."""
        if matrix.is_columnar:
            self._bin_columns(backend, matrix, X_binned, first_row)
        else:
            for start, block, features, thresholds in self._iter_kernel_inputs(backend, matrix, 1):
                backend.bin_values(block, features, thresholds, X_binned, first_row + start)

    def iter_blocks(self, backend: Backend, matrix: Any, n_outputs: int) -> Iterator[Array]:
        """Yield (feature, row) bin indices for consecutive blocks of rows.

        A block's size also leaves memory for `n_outputs` float64 predictions per row.
        """
        device = backend.device
        if matrix.is_columnar:
            # Only one column at a time is held as floats; the others take one byte per row.
            bytes_per_row = max(matrix.n_features, 8 * n_outputs)
            block_size = max(1, 8 * backend.max_block_elements // bytes_per_row)
            for start in range(0, matrix.n_rows, block_size):
                stop = min(start + block_size, matrix.n_rows)
                yield self.bin_matrix(backend, matrix.slice_rows(start, stop))
            return
        for _, block, features, thresholds in self._iter_kernel_inputs(backend, matrix, n_outputs):
            X_binned = device.empty((len(self.features), block.shape[0]), device.xp.uint8)
            backend.bin_values(block, features, thresholds, X_binned, 0)
            yield X_binned

    def _bin_columns(self, backend: Backend, encoded: Any, X_binned: Array, first_row: int) -> None:
        """Bin an `EncodedMatrix`, with one kernel call for each batch of columns."""
        device, n_features = backend.device, len(self.features)
        size = max(1, _MAX_STACKED_ELEMENTS // max(encoded.n_rows, 1))
        batches = [slice(k, min(k + size, n_features)) for k in range(0, n_features, size)]
        blocks = (self._read_columns(device, encoded, batch) for batch in batches)
        for batch, block in zip(batches, backend.upload_blocks(blocks), strict=True):
            if batch.stop - batch.start == 1:
                values = self._convert_column(device, int(self.features[batch.start]), block[:, 0])
                block = convert_to_floats(device.xp, values[:, None])
            thresholds = self._get_device_thresholds(backend, block)[batch, :]
            block_columns = backend.get_resident(
                self._resident, "indices", lambda: device.to_device(np.arange(n_features))
            )[: block.shape[1]]
            backend.bin_values(block, block_columns, thresholds, X_binned[batch, :], first_row)

    def _read_columns(self, device: ArrayDevice, encoded: Any, batch: slice) -> Array:
        """Return a single column unconverted, or several as a float64 block, for one upload."""
        features = self.features[batch].tolist()
        columns = encoded.encode_features(features)
        if len(columns) == 1:
            return columns[0][:, None]
        if device.is_cuda and all(isinstance(values, np.ndarray) for values in columns):
            device = HOST
        block = device.empty((columns[0].shape[0], len(columns)), device.xp.float64)
        for index, (feature, values) in enumerate(zip(features, columns, strict=True)):
            values = self._convert_column(device, feature, device.to_device(values))
            block[:, index] = values if device.is_host else _copy_to_float64(device, values)
        return block

    def _convert_column(self, device: ArrayDevice, feature: int, values: Array) -> Array:
        """Replace large integers by their ranks, and `MISSING_INTEGER` by NaN."""
        xp, converted = device.xp, values
        if feature in self.integer_thresholds:
            integer_thresholds = {0: self.integer_thresholds[feature]}
            converted = _prepare_block(device, values[:, None], integer_thresholds)[:, 0]
        # NumPy's `min` has ten times the call overhead of `argmin`. A device would synchronize.
        if values.dtype == xp.int64 and (
            not device.is_host or values.item(values.argmin()) == MISSING_INTEGER
        ):
            return xp.where(values == MISSING_INTEGER, xp.nan, convert_to_floats(xp, converted))
        return converted

    def _iter_kernel_inputs(
        self, backend: Backend, matrix: InputMatrix, n_outputs: int
    ) -> Iterator[tuple[int, Array, Array, Array]]:
        """Yield (first row, float block, features, thresholds), all on the backend's device."""
        device, start, key, columns = backend.device, 0, "features", self.features
        block_size = max(1, backend.max_block_elements // max(matrix.n_features, n_outputs))
        if isinstance(matrix, GatheredMatrix) and not self.integer_thresholds:
            # The kernel reads a repeated column in place.
            key, columns = "gathered features", matrix.column_indices[columns]
            matrix = InputMatrix(matrix.values, matrix.row_indices)
        features = backend.get_resident(self._resident, key, lambda: device.to_device(columns))
        blocks = matrix.iter_blocks(matrix.get_read_device(device), block_size)
        for block in backend.upload_blocks(block for _, block in blocks):
            block = _prepare_block(device, block, self.integer_thresholds)
            yield start, block, features, self._get_device_thresholds(backend, block)
            start += block_size

    def _get_device_thresholds(self, backend: Backend, block: Array) -> Array:
        return backend.get_resident(
            self._resident,
            block.dtype,
            lambda: backend.device.to_device(self._get_kernel_thresholds(backend, block)),
        )

    def _get_kernel_thresholds(self, backend: Backend, block: Array) -> HostArray:
        """Return the thresholds, padded with inf, in the backend's layout and `block.dtype`."""
        is_float32 = bool(block.dtype == backend.device.xp.float32)
        if (key := (type(backend), is_float32)) not in self._kernel_thresholds:
            padded = np.full((len(self.features), THRESHOLDS_PER_FEATURE), np.inf)
            for row, feature in zip(padded, self.features.tolist(), strict=True):
                thresholds = self._thresholds[feature]
                is_ranked = feature in self.integer_thresholds
                row[: len(thresholds)] = np.arange(len(thresholds)) if is_ranked else thresholds
            padded = _round_down_to_float32(padded) if is_float32 else padded
            self._kernel_thresholds[key] = backend.arrange_thresholds(padded)
        return self._kernel_thresholds[key]


def _copy_to_float64(device: ArrayDevice, values: Array) -> Array:
    return device.xp.astype(promote_subnormals(values), device.xp.float64, copy=True)


def _prepare_block(
    device: ArrayDevice, block: Array, integer_thresholds: dict[int, HostArray]
) -> Array:
    """Convert `block` to floats, with ranks in the columns that have `integer_thresholds`."""
    xp = device.xp
    if not integer_thresholds:
        return convert_to_floats(xp, block)
    floats = _copy_to_float64(device, block)
    for column, host_thresholds in integer_thresholds.items():
        values = block[:, column] if is_int64(xp, block.dtype) else floats[:, column]
        n_below, thresholds = convert_sorted_values(host_thresholds, values)
        ranks = xp.astype(xp.searchsorted(thresholds, values) + n_below, xp.float64)
        floats[:, column] = xp.where(xp.isnan(floats[:, column]), xp.nan, ranks)
    return floats


def _round_down_to_float32(thresholds: HostArray) -> HostArray:
    """Return float32 thresholds that put every float32 value in the same bin as `thresholds`."""
    with np.errstate(over="ignore", under="ignore"):
        nearest = thresholds.astype(np.float32)
        # The next lower float has the next lower bits if it is positive, else the next higher.
        bits = nearest.view(np.int32)
        bits -= ((bits >> 31) | 1) * (nearest > thresholds)
        return nearest
