"""The launches that select bin thresholds: five calls per batch of columns, and one download."""

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray, to_host
from arrayboost.backends.cuda import launch_config
from arrayboost.backends.cuda.binning import flatten_to_bits
from arrayboost.backends.cuda.kernel_params import SampleShape
from arrayboost.backends.cuda.launch_config import count_blocks
from arrayboost.backends.cuda.launcher import Launcher

_MAX_SORTED_ELEMENTS = 1 << 23
"""Per batch. An element takes 24 bytes of scratch memory, or 32 if it is a float64."""


def select_brackets(
    launch: Launcher,
    values: Array,
    row_indices: Array | None,
    quantized_weights: Array | None,
    spacing: tuple[int, float],
) -> tuple[HostArray, HostArray]:
    device, n_columns = ArrayDevice.from_array(values), values.shape[1]
    xp, max_bins, tail_refinement = device.xp, int(spacing[0]), float(spacing[1])
    n_rows = len(values if row_indices is None else row_indices)
    bits, row_stride, column_stride = flatten_to_bits(values)
    shape = SampleShape(
        n_rows=n_rows,
        n_columns=0,
        first_column=0,
        row_stride=row_stride,
        column_stride=column_stride,
        row_bits=n_rows.bit_length(),
        is_float32=int(values.dtype == xp.float32),
        has_row_indices=int(row_indices is not None),
        has_weights=int(quantized_weights is not None),
    )
    row_indices = device.empty(1, xp.int64) if row_indices is None else row_indices.ravel()
    weights = device.empty(1, xp.int32) if quantized_weights is None else quantized_weights.ravel()
    brackets = device.empty((n_columns, max_bins, 2), xp.float64)
    batch_size = max(1, _MAX_SORTED_ELEMENTS // n_rows)
    for first in range(0, n_columns, batch_size):
        shape = shape._replace(first_column=first, n_columns=min(batch_size, n_columns - first))
        _select_batch(
            launch, shape, bits, row_indices, weights, tail_refinement, brackets[first:, ...]
        )
    padded = to_host(brackets)
    counts = padded[:, 0, 0].astype(np.int64)
    is_valid = np.arange(max_bins - 1) < counts[:, None]
    sides = [padded[:, 1:, side][is_valid] for side in range(2)]
    return np.stack(sides), np.cumulative_sum(counts, include_initial=True)


def _select_batch(
    launch: Launcher,
    shape: SampleShape,
    bits: Array,
    row_indices: Array,
    weights: Array,
    tail_refinement: float,
    brackets: Array,
) -> None:
    device, size = ArrayDevice.from_array(bits), shape.n_columns * shape.n_rows
    entries = keys = device.empty(size, device.xp.int64)
    n_groups = count_blocks(shape.n_columns, launch_config.BINNING_FEATURES_PER_THREAD)
    name = "gather_sample_float32" if shape.is_float32 else "gather_sample_float64"
    launch(name, count_blocks(shape.n_rows) * n_groups, shape, bits, row_indices, keys)
    if not shape.is_float32:
        entries = keys.argsort()
        launch("pack_ranked_entries", count_blocks(size), shape, entries)
    entries.sort()
    runs = [device.empty(length, device.xp.int64) for length in (size, size, shape.n_columns)]
    launch("find_runs", shape.n_columns, shape, entries, keys, weights, *runs)
    spacing = brackets.shape[1], tail_refinement
    # `entries` is no longer needed, and serves as scratch memory.
    launch("select_brackets", shape.n_columns, shape, *spacing, *runs, entries, brackets)
