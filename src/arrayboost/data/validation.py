"""Validation of X, y and sample weights. An array is checked on its device and never modified."""

import math
from numbers import Real
from typing import Any

import numpy as np
from array_api_compat import is_array_api_obj
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array

from arrayboost.arrays import (
    Array,
    ArrayDevice,
    compute_if_dask,
    convert_to_array,
    is_any_true,
    is_dask,
    promote_finite_float32,
)
from arrayboost.backends.common.node_format import MAX_FEATURES
from arrayboost.data.columns import ColumnarMatrix
from arrayboost.data.frames.adapters import ArrayAdapter, DataFrameAdapter, create_frame_adapter
from arrayboost.data.matrix import InputMatrix, SparseMatrix
from arrayboost.data.shard import RowShard
from arrayboost.data.streaming.sources import create_batch_source
from arrayboost.user_warnings import warn_user

MAX_ROWS = 2**31 - 2**20
# Above these magnitudes, sums of weighted squares could overflow float64.
MAX_TARGET = 1e100
MAX_WEIGHT = 1e50


def is_device_array(values: Any) -> bool:
    """Whether `values` is an Array API array of a library other than NumPy."""
    return is_array_api_obj(values) and not isinstance(values, np.ndarray | np.generic)


def check_matrix(X: Any, by_column: bool = False) -> InputMatrix:
    """Validate X and return a view of it.

    A data frame gives a `ColumnarMatrix`, as does any dense X if `by_column`. Otherwise X must
    hold real numbers.
    """
    matrix: InputMatrix
    if _is_canonical(X) and not by_column:
        matrix = InputMatrix(X) if type(X) is np.ndarray else SparseMatrix(X)
    elif is_dask(X):
        raise ValueError(
            "This argument takes no Dask collection. Staged methods need X.compute(), and so does "
            "X_val unless X is a Dask collection too."
        )
    elif adapter := X if isinstance(X, DataFrameAdapter) else create_frame_adapter(X):
        matrix = ColumnarMatrix(adapter)
    elif by_column:
        matrix = _create_columnar_matrix(convert_to_array(X))
    else:
        matrix = _create_numeric_matrix(convert_to_array(X))
    check_shape(matrix.values.shape)
    return matrix


def check_shape(shape: tuple[int, int]) -> None:
    if not (0 < shape[0] <= MAX_ROWS and 0 < shape[1] <= MAX_FEATURES):
        raise ValueError(
            f"X must have 1 to {MAX_ROWS:,} rows and 1 to {MAX_FEATURES:,} features, "
            f"but its shape is {shape}."
        )


def _is_canonical(X: Any) -> bool:
    """Whether X can bypass `check_array`, which takes longer than predicting one row."""
    if type(X) is not np.ndarray and type(X) not in (sparse.csr_matrix, sparse.csr_array):
        return False
    is_numeric_matrix = len(X.shape) == 2 and 0 not in X.shape and X.dtype.kind in "biuf"
    return is_numeric_matrix and getattr(X, "has_canonical_format", True)


def _create_columnar_matrix(X: Any) -> InputMatrix:
    if sparse.issparse(X):
        raise ValueError("A sparse X can hold only numbers, and no categorical features.")
    X = _check_two_dimensional(X if is_device_array(X) else _convert_to_mixed_array(X))
    return ColumnarMatrix(ArrayAdapter(X))


def _create_numeric_matrix(X: Any) -> InputMatrix:
    X = _check_two_dimensional(X if is_device_array(X) else _convert_to_numeric_array(X))
    matrix = SparseMatrix(X) if sparse.issparse(X) else InputMatrix(X)
    if not matrix.input_device.xp.isdtype(X.dtype, ("bool", "integral", "real floating")):
        raise ValueError(f"X must hold real numbers, but its dtype is {X.dtype}.")
    return matrix


def _check_two_dimensional(X: Array) -> Array:
    if X.ndim != 2:
        raise ValueError(f"X must be 2-D (rows by features), but its shape is {X.shape}.")
    return X


def _convert_to_mixed_array(X: Any) -> Array:
    if np.ma.is_masked(X):
        return np.where(X.mask, None, X.data)
    # Without dtype=object, NumPy would convert the numbers in a list with text to strings.
    return np.asarray(X) if isinstance(X, np.ndarray) else np.array(X, object)


def _convert_to_numeric_array(X: Any) -> Array:
    """Return a NumPy array, with NaN for masked entries, or a canonical CSR matrix."""
    if type(X) is list and _is_canonical(array := np.asarray(X)):
        return array
    if sparse.issparse(X) and X.format == "csc" and _is_canonical(csr_matrix := X.tocsr()):
        return csr_matrix
    if isinstance(X, np.ma.MaskedArray) and X.dtype.kind in "biuf":
        X = np.where(X.mask, np.nan, X.data) if X.mask.any() else X.data
    X = check_array(
        X, accept_sparse="csr", dtype="numeric", ensure_all_finite=False, input_name="X"
    )
    if sparse.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    # `check_array` returns dtype=object for a list that holds None.
    return X.astype(np.float64) if X.dtype == object else X


def has_categorical_features(categorical_features: Any) -> bool:
    """Whether the parameter lists columns, as opposed to None or "from_dtype"."""
    if categorical_features is None or isinstance(categorical_features, str):
        return False
    return len(categorical_features) > 0


def resolve_categorical_indices(categorical_features: Any, matrix: InputMatrix) -> frozenset[int]:
    """Convert a boolean mask, or a list of column names and indices, to column indices."""
    if not has_categorical_features(categorical_features):
        return frozenset()
    items, n_columns = list(categorical_features), matrix.n_features
    if all(isinstance(item, bool | np.bool) for item in items):
        if len(items) != n_columns:
            raise ValueError(
                f"categorical_features as a boolean mask must have shape ({n_columns},)."
            )
        return frozenset(np.flatnonzero(items).tolist())
    items = [item if isinstance(item, Real) else str(item) for item in items]
    indices: dict[Any, int] = {name: index for index, name in enumerate(matrix.values.names or [])}
    indices |= {index: index for index in range(n_columns)}
    if unknown := [item for item in items if item not in indices]:
        raise ValueError(
            f"categorical_features holds {unknown}, but X has no columns with those names or "
            f"indices (0 to {n_columns - 1})."
        )
    return frozenset(indices[item] for item in items)


def check_array_like(values: Any, name: str) -> Array:
    """Convert the argument `name` to a dense array. A device array stays on its device."""
    values = compute_if_dask(values)
    if sparse.issparse(values):
        raise ValueError(f"{name} is a sparse matrix; only X may be one.")
    if create_batch_source(values) is not None:
        raise ValueError(
            f"{name} is a LazyFrame or a dataset; only X may be one. Pass the name of a column of "
            "X, or the values in memory."
        )
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries; it cannot have missing values.")
    values = convert_to_array(values)
    if is_device_array(values):
        return values
    array = np.asarray(values)
    if array.dtype.kind in "SU" and isinstance(values, list | tuple):
        # NumPy converts a NaN among strings to "nan", which would become a class.
        objects = np.array(values, object)
        if np.any(objects != objects):
            return objects
    return array


def check_targets(y: Any, n_rows: int, allow_multi_output: bool = False) -> Array:
    """Return y with shape (n_rows,) or, if `allow_multi_output`, also (n_rows, n_outputs)."""
    y = check_array_like(y, "y")
    if y.ndim == 2 and y.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected; it is read as one."
        warn_user(message, DataConversionWarning)
        y = y[:, 0]
    check_vector(y[:, 0] if allow_multi_output and y.ndim == 2 and y.shape[1] else y, "y", n_rows)
    return y


def take_rows(array: Array, rows: Array) -> Array:
    """Return `array[rows]` on the device of `array`, wherever `rows` is."""
    device = ArrayDevice.from_array(array)
    with device.activate():
        return device.xp.take(array, device.to_device(rows), axis=0)


def check_vector(values: Any, name: str, n_rows: int) -> Array:
    """Return the argument `name` as an array of shape (n_rows,) and any dtype."""
    values = check_array_like(values, name)
    if values.ndim != 1:
        raise ValueError(f"{name} should be a 1d array, but its shape is {values.shape}.")
    if values.shape[0] != n_rows:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: {n_rows} and {values.shape[0]}."
        )
    return values


def check_finite_floats(device: ArrayDevice, values: Array, name: str, limit: float) -> Array:
    """Return `values` as float64 on `device`. Raise for NaN or a magnitude above `limit`."""
    if isinstance(values, np.ndarray):
        values = _convert_to_host_floats(values, name)
    xp, values = device.xp, device.to_device(values)
    if xp.isdtype(values.dtype, "complex floating"):
        raise ValueError(f"Complex data not supported in {name}.")
    may_flush_subnormals = device.is_cuda and values.dtype == xp.float32
    if not may_flush_subnormals:
        values = xp.astype(values, xp.float64, copy=not device.is_host)
    if 0 not in values.shape:
        minimum, maximum = float(xp.min(values)), float(xp.max(values))
        if math.isnan(maximum):
            raise ValueError(f"Input {name} contains NaN.")
        if max(-minimum, maximum) > limit:
            raise ValueError(f"Input {name} contains infinity or a value beyond ±{limit:g}.")
    return promote_finite_float32(values) if may_flush_subnormals else values


def _convert_to_host_floats(values: Array, name: str) -> Array:
    if values.dtype.kind == "c":
        return values
    if values.dtype.kind in "mM":
        raise ValueError(f"{name} must hold numbers, but its dtype is {values.dtype}.")
    try:
        # Numba would compile every kernel again for an array with other flags.
        return np.require(values, np.float64, ["C", "ALIGNED", "WRITEABLE"])
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, none of them missing: {error}") from error


def check_weights(device: ArrayDevice, sample_weight: Any, shard: RowShard) -> Array:
    """Return a non-negative float64 weight for each local row. A scalar applies to all rows."""
    if isinstance(sample_weight, int | float | np.number):
        sample_weight = np.full(shard.n_local_rows, sample_weight)
    weights = check_vector(sample_weight, "sample_weight", shard.n_local_rows)
    weights = check_finite_floats(device, weights, "sample_weight", MAX_WEIGHT)
    if is_any_true(weights < 0):
        raise ValueError("Negative values in data passed to `sample_weight`; the minimum is 0.")
    if not shard.any(weights > 0):
        raise ValueError("Every sample_weight is zero; at least one must be non-zero.")
    return weights
