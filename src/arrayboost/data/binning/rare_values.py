"""Thresholds for values that the row sample missed, such as a flag set in a few rows of a million.

Features with few distinct values in the sample are scanned in full. They are binned with probe
thresholds that isolate each sampled value in an even bin, so any other value gets an odd bin.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from arrayboost.arrays import HOST, Array, HostArray
from arrayboost.backends.interface import Backend
from arrayboost.data.binning.binner import Binner
from arrayboost.data.binning.sparse_binner import SparseBinner, get_csr_entries
from arrayboost.data.binning.thresholds import compute_midpoints, split_at
from arrayboost.data.matrix import InputMatrix, SparseMatrix
from arrayboost.data.shard import RowShard

type FeatureValues = tuple[HostArray, HostArray]
"""Feature indices, and a float64 value for each."""


def list_sampled_values(
    matrix: InputMatrix,
    first_row: Array,
    features: HostArray,
    brackets: list[HostArray],
    thresholds: list[HostArray],
    max_bins: int,
) -> dict[int, HostArray]:
    """Return the sampled values of those `features` whose probe thresholds fit in `max_bins`.

    `brackets` and `thresholds` have an entry for each of `features`. A feature without brackets is
    constant in the sample, so its value is that of `first_row`.
    """
    sampled_values = {}
    if not matrix.is_columnar and any(not pairs.size for pairs in brackets):
        [(_, row)] = matrix.select_rows(first_row).iter_blocks(HOST, 1)
    for feature, feature_brackets, values in zip(
        features.tolist(), brackets, thresholds, strict=True
    ):
        if not feature_brackets.size:
            columns = range(feature, feature + 1)
            if matrix.is_columnar:
                sampled_values[feature] = matrix.read_block(HOST, first_row, columns)[0, :]
            else:
                sampled_values[feature] = row[0, columns]
        elif values.dtype.kind == "f" and 2 * len(values) + 3 <= max_bins:
            sampled_values[feature] = feature_brackets.ravel()
    return sampled_values


def add_rare_value_thresholds(
    backend: Backend,
    partitions: Iterable[InputMatrix],
    shard: RowShard,
    thresholds: list[HostArray],
    sampled_values: dict[int, HostArray],
    max_bins: int,
) -> list[HostArray]:
    """Return `thresholds`, with those of the features in `sampled_values` taken from all rows.

    Every value of such a feature gets a separate bin. If there are more than `max_bins`, only the
    sampled values do.
    """
    if not sampled_values:
        return thresholds
    scanned_features, n_features = np.array(list(sampled_values)), len(thresholds)
    features = np.repeat(scanned_features, list(map(len, sampled_values.values())))
    sampled = _sort_unique([(features, np.concatenate([*sampled_values.values()]))])[:2]
    probes = np.column_stack([np.nextafter(sampled[1], -np.inf), sampled[1]]).ravel()
    probe_thresholds = _group_by_feature(probes, np.repeat(sampled[0], 2), n_features)
    unsampled = chain.from_iterable(
        _find_unsampled_values(backend, partition, scanned_features, probe_thresholds)
        for partition in partitions
    )
    local = _sort_unique([sampled, *unsampled])[:2]
    features, values, positions = _sort_unique([sampled, *shard.communicator.allgather(local)])
    is_sampled, fits_max_bins = positions < len(sampled[0]), np.bincount(features) <= max_bins
    is_bracket = features[:-1] == features[1:]
    is_bracket &= fits_max_bins[features[1:]] | is_sampled[:-1] | is_sampled[1:]
    midpoints = compute_midpoints(values[:-1][is_bracket], values[1:][is_bracket])
    refined = _group_by_feature(midpoints, features[1:][is_bracket], n_features)
    return [
        (refined if feature in sampled_values else thresholds)[feature]
        for feature in range(n_features)
    ]


def _find_unsampled_values(
    backend: Backend,
    matrix: InputMatrix,
    scanned_features: HostArray,
    probe_thresholds: list[HostArray],
) -> Iterator[FeatureValues]:
    if isinstance(matrix, SparseMatrix):
        _, features, values = get_csr_entries(matrix.get_csr_rows())
        is_scanned = np.isin(np.arange(matrix.n_features), scanned_features)
        _, _, bin_indices, _ = SparseBinner(probe_thresholds).bin_matrix(backend, matrix)
        is_unsampled = is_scanned[features] & (bin_indices % 2 == 1)
        yield features[is_unsampled], values[is_unsampled]
        entry_counts = np.bincount(features, minlength=matrix.n_features)
        has_zeros = is_scanned & (entry_counts < matrix.n_rows)
        yield np.flatnonzero(has_zeros), np.zeros(np.count_nonzero(has_zeros))
        return
    xp = backend.device.xp
    X_binned = Binner(probe_thresholds, scanned_features).bin_matrix(backend, matrix)
    for index in np.flatnonzero(backend.find_features_with_odd_bins(X_binned)).tolist():
        feature, (rows,) = int(scanned_features[index]), xp.nonzero(X_binned[index, :] & 1)
        values = np.unique(matrix.read_block(HOST, rows, range(feature, feature + 1)))
        yield np.full(len(values), feature), values


def _sort_unique(parts: list[FeatureValues]) -> tuple[HostArray, HostArray, HostArray]:
    """Return the sorted distinct pairs without NaN, and the position at which each first occurs."""
    features = np.concatenate([part[0] for part in parts], dtype=np.int64)
    values = np.concatenate([part[1] for part in parts], dtype=np.float64)
    order = np.lexsort([values, features])
    order = order[~np.isnan(values[order])]
    features, values, is_first = features[order], values[order], np.ones(len(order), bool)
    is_first[1:] = (features[1:] != features[:-1]) | (values[1:] != values[:-1])
    return features[is_first], values[is_first], order[is_first]


def _group_by_feature(values: HostArray, features: HostArray, n_features: int) -> list[HostArray]:
    return split_at(values, np.searchsorted(features, np.arange(n_features + 1)))
