"""A partition is a block of complete rows of a Dask array or data frame, handled lazily here."""

import math
from collections.abc import Callable
from copy import copy
from typing import Any

import dask
import dask.array
import numpy as np
from array_api_compat import is_cupy_array

from arrayboost.arrays import HOST, ArrayDevice, is_dask


def get_delayed_partitions(collection: Any) -> list[Any]:
    """Return a `Delayed` for each partition.

    The graph is not optimized: X and y would each get a copy of a shuffle, which might differ.
    """
    if not isinstance(collection, dask.array.Array):
        return list(collection.to_delayed(optimize_graph=False))
    row_blocks = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    return list(np.ravel(row_blocks.to_delayed(optimize_graph=False)))


def make_example_rows(X: Any) -> Any:
    """Return dummy host rows with X's dtypes. Text, object and categorical values are missing."""
    if not hasattr(X, "_meta") or X._meta.ndim != 2 or math.isnan(X.shape[1]):
        raise ValueError(
            f"X must be a Dask array or data frame with a known number of columns; got {X!r}."
        )
    if isinstance(X, dask.array.Array):
        return (np.empty if X.dtype == object else np.zeros)((1, X.shape[1]), X.dtype)
    example = X._meta_nonempty
    is_known = [dtype.kind not in "OU" for dtype in example.dtypes]
    return example.where(np.tile(is_known, (len(example), 1)))


def map_partitions(function: Callable[..., Any], example_output: Any, X: Any, *columns: Any) -> Any:
    """Return the Dask array of `function(partition, *columns)`, with `columns` aligned to X.

    `example_output` has the result's dtype and trailing dimensions.
    """
    partitions = get_delayed_partitions(X)
    delayed_function = dask.delayed(function, pure=False, traverse=False)
    is_on_gpu = is_cupy_array(X._meta) and example_output.dtype.kind in "biuf"
    meta = (ArrayDevice.from_array(X._meta) if is_on_gpu else HOST).to_device(example_output[:0])
    aligned = [_align_partitions(X, len(partitions), values) for values in columns]
    sizes = _get_partition_sizes(X, len(partitions))
    blocks = [
        dask.array.from_delayed(
            dask.delayed(_apply_to_partition)(delayed_function, meta, *arguments),
            (size, *example_output.shape[1:]),
            meta=meta,
        )
        for size, *arguments in zip(sizes, partitions, *aligned, strict=True)
    ]
    return dask.array.concatenate(blocks)


def _apply_to_partition(
    function: Callable[..., Any], empty_output: Any, partition: Any, *columns: Any
) -> Any:
    return function(partition, *columns) if partition.shape[0] else empty_output


def _get_partition_sizes(collection: Any, n_partitions: int) -> tuple[Any, ...]:
    """Unknown row counts are NaN."""
    is_array = isinstance(collection, dask.array.Array)
    return collection.chunks[0] if is_array else (math.nan,) * n_partitions


def _align_partitions(X: Any, n_partitions: int, values: Any) -> list[Any]:
    """Split `values` like X. Equally many partitions of unknown sizes are assumed to be aligned."""
    if not is_dask(values) and not np.ndim(values):
        return [values] * n_partitions
    values = values if is_dask(values) else dask.array.asarray(values)
    partitions, sizes = get_delayed_partitions(values), _get_partition_sizes(X, n_partitions)
    value_sizes = _get_partition_sizes(values, len(partitions))
    if len(partitions) == n_partitions and math.isnan(sum(sizes) + sum(value_sizes)):
        return partitions
    sizes, values = _compute_chunk_sizes(X).chunks[0], _compute_chunk_sizes(values)
    if sum(sizes) != values.shape[0]:
        raise ValueError(f"X has {sum(sizes):,} rows, but offset has {values.shape[0]:,}.")
    return get_delayed_partitions(values.rechunk({0: sizes}))


def _compute_chunk_sizes(collection: Any) -> Any:
    """Return `collection` as a Dask array with known chunk sizes."""
    if not isinstance(collection, dask.array.Array):
        return collection.to_dask_array(lengths=True, optimize=False)
    return copy(collection).compute_chunk_sizes() if math.isnan(collection.size) else collection
