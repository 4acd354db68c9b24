"""The choice of features for a categorical column: native splits, target encodings or both.

Native splits partition the categories separately in each node, so they learn interactions, but
they overfit categories with few rows. Target encodings are safe for any number of categories, but
capture main effects only. So a high-cardinality column gets both, and the grower accepts its
native splits only where they gain more than noise would.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray
from arrayboost.backends.interface import Backend
from arrayboost.data.bin_mapper import BinMapper, EncodedMatrix
from arrayboost.data.encoding.column_encoder import ColumnEncoder
from arrayboost.data.encoding.target_encoding import OutOfFoldEncodings, TargetEncoder, count_rows
from arrayboost.data.matrix import InputMatrix
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.data.shard import concatenate_parts

MAX_CATEGORIES_ALWAYS_NATIVE = 8
MIN_ROWS_PER_NATIVE_CATEGORY = 8
MIN_MEAN_ROWS_FOR_BOOSTING = 400
"""Boosting searches a column's subsets in every node of every tree, and their gains from noise
add up. So it needs more rows per category before the splits of a column can go unpenalized."""
MAX_NATIVE_FEATURES = 32
"""For one column. Each holds up to `max_bins` categories, the most frequent first."""


def encode_categories(
    backend: Backend,
    raw: RawDataset,
    bin_mapper: BinMapper,
    create_target_encoder: Callable[[], TargetEncoder],
    max_bins: int,
    min_mean_rows: int,
    use_auto_preprocessing: bool,
) -> tuple[BinMapper, dict[int, OutOfFoldEncodings]]:
    """Add target encodings and secondary native encoders for the high-cardinality columns.

    Those are the columns whose categories average fewer than `min_mean_rows` rows. Also return the
    training rows' out-of-fold encodings, by encoder index. The folds and the target encoder are
    computed only if some column needs them.
    """
    max_supported = 0 if use_auto_preprocessing else raw.weights.total_frequency / min_mean_rows
    max_native = min(max_bins, max(MAX_CATEGORIES_ALWAYS_NATIVE, max_supported))
    encoders: list[Any] = list(bin_mapper.encoders)
    indices = [
        index
        for index, encoder in enumerate(encoders)
        if encoder.categories is not None and len(encoder.categories) > max_native
    ]
    if not indices:
        return bin_mapper, {}
    xp, codes = backend.device.xp, _read_codes(backend.device, raw.matrix, bin_mapper, indices)
    folds, target_encoder = raw.folds, create_target_encoder()
    secondary_columns, out_of_fold = list(bin_mapper.secondary_columns), {}
    for index in indices:
        encoder = encoders[index]
        n_codes = len(encoder.categories) + 1
        fold_codes = xp.astype(folds, xp.int64) * n_codes + codes.pop(index)
        row_counts = count_rows(backend, raw.weights, fold_codes, n_codes)
        is_in_several_folds = np.count_nonzero(row_counts, axis=0) > 1
        if not is_in_several_folds.any() and _count_features(encoders) > 1:
            # An identifier: its encodings would be constant, and only dilute feature sampling.
            encoders[index] = replace(encoder, encodings=np.empty((0, n_codes)))
            continue
        encodings, out_of_fold[index] = target_encoder.encode_column(
            fold_codes, row_counts, use_auto_preprocessing
        )
        encoders[index] = replace(encoder, encodings=encodings)
        category_counts = (row_counts.sum(axis=0) * is_in_several_folds)[1:]
        native_encoders = _create_native_encoders(encoder, category_counts, max_bins)
        encoders += native_encoders
        secondary_columns += [bin_mapper.encoder_to_column[index]] * len(native_encoders)
    bin_mapper = replace(bin_mapper, encoders=encoders, secondary_columns=tuple(secondary_columns))
    return bin_mapper, out_of_fold


def _count_features(encoders: list[ColumnEncoder]) -> int:
    return sum(encoder.n_features for encoder in encoders)


def _create_native_encoders(
    encoder: Any, row_counts: HostArray, max_bins: int
) -> list[ColumnEncoder]:
    """Divide the frequent categories among encoders. Each treats all others as missing."""
    n_frequent = np.count_nonzero(row_counts >= MIN_ROWS_PER_NATIVE_CATEGORY)
    selected = np.argsort(-row_counts, kind="stable")[:n_frequent][: MAX_NATIVE_FEATURES * max_bins]
    return [
        replace(encoder, categories=encoder.categories[np.sort(selected[start : start + max_bins])])
        for start in range(0, len(selected), max_bins)
    ]


def _read_codes(
    device: ArrayDevice, matrix: InputMatrix, bin_mapper: BinMapper, encoder_indices: list[int]
) -> dict[int, Array]:
    """Return each row's category code under these encoders, in one pass over the partitions."""
    parts: dict[int, list[Array]] = {index: [] for index in encoder_indices}
    partition: Any
    column_indices = [bin_mapper.encoder_to_column[index] for index in encoder_indices]
    for _, partition in matrix.iter_partitions(column_indices):
        for index in encoder_indices:
            with partition.input_device.activate():
                column = EncodedMatrix(partition, None, bin_mapper).read_checked_column(index)
                codes = bin_mapper.encoders[index].compute_codes(column)
            parts[index].append(device.to_device(codes))
    return {
        index: concatenate_parts(device.empty(0, device.xp.int32), parts[index])
        for index in encoder_indices
    }
