"""The two passes that construct a binned dataset: fitting the thresholds and computing the bins.

In both, `matrix` is `raw.matrix`, its copy from `upload_small_matrix`, or the already encoded CSR
copy from `sparsify`. `out_of_fold` holds the training rows' target encodings by encoder index.
"""

from collections.abc import Iterator

import numpy as np

from arrayboost.arrays import HOST, Array, HostArray
from arrayboost.backends.interface import Backend
from arrayboost.backends.records import MAX_BINS_PER_FEATURE
from arrayboost.data.bin_mapper import BinMapper
from arrayboost.data.binning.binner import Binner
from arrayboost.data.binning.fine_thresholds import find_fine_brackets
from arrayboost.data.binning.rare_values import add_rare_value_thresholds, list_sampled_values
from arrayboost.data.binning.sparse_binner import uses_sparse_binning, uses_sparse_storage
from arrayboost.data.binning.thresholds import (
    BinSpacing,
    compute_thresholds,
    find_threshold_brackets,
    sample_threshold_rows,
)
from arrayboost.data.columns import ColumnarMatrix
from arrayboost.data.encoding.target_encoding import OutOfFoldEncodings
from arrayboost.data.matrix import InputMatrix
from arrayboost.data.partitioned import PartitionedMatrix, gather_sample
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.data.streaming.matrix import StreamedMatrix


def upload_small_matrix(backend: Backend, matrix: InputMatrix) -> InputMatrix:
    """Move a host array of at most one block to the GPU, so that all passes share one upload."""
    is_host_array = type(matrix) is InputMatrix and matrix.input_device.shares_host_memory
    is_small = 0 < matrix.n_rows * matrix.n_features <= backend.max_block_elements
    if not (backend.device.is_cuda and is_host_array and is_small):
        return matrix
    [values] = backend.upload_blocks(block for _, block in matrix.iter_blocks(HOST, matrix.n_rows))
    return InputMatrix(values)


def fit_thresholds(
    backend: Backend,
    raw: RawDataset,
    matrix: InputMatrix,
    bin_mapper: BinMapper,
    out_of_fold: dict[int, OutOfFoldEncodings],
    spacing: BinSpacing,
    seed: int,
) -> list[HostArray]:
    """Return each feature's thresholds, not yet divided into ranges. All workers get the same."""
    shard, numeric_features = raw.shard, np.flatnonzero(~bin_mapper.is_categorical)
    global_rows = sample_threshold_rows(backend, shard.n_rows, seed)
    rows = None if global_rows is None else shard.find_local_indices(global_rows)
    weights = None if raw.weights.is_uniform else raw.weights.quantized_weights
    if weights is not None and rows is not None:
        weights = weights[rows]
    is_partitioned = isinstance(matrix, PartitionedMatrix | StreamedMatrix)
    if is_partitioned and weights is not None:
        weights = (shard if rows is None else shard.select_rows(rows)).allgather_rows(weights)

    fine_spacing = spacing
    spacing = spacing._replace(max_bins=min(spacing.max_bins, MAX_BINS_PER_FEATURE))

    def fit_group(features: HostArray) -> tuple[list[HostArray], dict[int, HostArray]]:
        """Return the thresholds of `features`, and the sampled values of the few-valued ones."""
        if is_partitioned:
            # Every worker receives the whole sample.
            partitions = _iter_encoded_partitions(matrix, bin_mapper, out_of_fold, features)
            encoded, sample = gather_sample(matrix, partitions, rows, features), None
        else:
            encoded, sample = bin_mapper.encode_matrix(matrix, out_of_fold), rows
        brackets = find_threshold_brackets(backend, encoded, sample, weights, spacing, features)
        if fine_spacing != spacing:
            # Target encodings are noisy estimates, and keep at most 255 bins.
            has_order = np.array([encoder.categories is None for encoder in bin_mapper.encoders])
            ordered = features[has_order[bin_mapper.feature_to_encoder[features]]]
            for index, pairs in find_fine_brackets(encoded, sample, weights, fine_spacing, ordered):
                brackets[np.searchsorted(features, index)] = pairs
        thresholds = compute_thresholds(brackets)
        if global_rows is None:
            return thresholds, {}
        first_row = np.zeros(1, np.int64) if sample is None else sample[:1]
        return thresholds, list_sampled_values(
            encoded, first_row, features, brackets, thresholds, spacing.max_bins
        )

    thresholds, sampled_values = [], dict[int, Array]()
    sample_size = shard.n_rows if global_rows is None else global_rows.shape[0]
    for features in matrix.split_sampled_features(numeric_features, sample_size):
        group_thresholds, group_values = fit_group(features)
        thresholds += group_thresholds
        sampled_values |= group_values
    for feature in np.flatnonzero(bin_mapper.is_categorical).tolist():
        encoder = bin_mapper.encoders[bin_mapper.feature_to_encoder[feature]]
        thresholds.insert(feature, encoder.compute_native_thresholds(0))
    if not sampled_values:
        return thresholds
    scanned = _iter_encoded_partitions(matrix, bin_mapper, out_of_fold, np.array([*sampled_values]))
    return add_rare_value_thresholds(
        backend, (part for _, part in scanned), shard, thresholds, sampled_values, spacing.max_bins
    )


def compute_bins(
    backend: Backend,
    raw: RawDataset,
    matrix: InputMatrix,
    bin_mapper: BinMapper,
    out_of_fold: dict[int, OutOfFoldEncodings],
) -> Array:
    """Return the (feature, row) uint8 bin indices of the local rows, or their `SparseBins`."""
    if uses_sparse_binning(backend, matrix):
        is_dense = not uses_sparse_storage(backend, raw.matrix)
        encoded = bin_mapper.encode_matrix(matrix) if matrix is raw.matrix else matrix
        X_binned = bin_mapper.sparse_binner.bin_matrix(backend, encoded, is_dense)
    else:
        n_features = len(bin_mapper.bin_thresholds)
        binner = Binner(bin_mapper.bin_thresholds, np.arange(n_features))
        X_binned = backend.device.empty((n_features, matrix.n_rows), backend.device.xp.uint8)
        for rows, partition in _iter_encoded_partitions(matrix, bin_mapper, out_of_fold):
            binner.bin_into(backend, partition, X_binned, rows.start)
    if isinstance(raw.matrix, ColumnarMatrix):
        raw.matrix.values.clear_cache()
    return X_binned


def _iter_encoded_partitions(
    matrix: InputMatrix,
    bin_mapper: BinMapper,
    out_of_fold: dict[int, OutOfFoldEncodings],
    features: HostArray | None = None,
) -> Iterator[tuple[slice, InputMatrix]]:
    """If `features` is given, the caller must read no other feature."""
    column_indices = None if features is None else bin_mapper.feature_to_column[features].tolist()
    for rows, partition in matrix.iter_partitions(column_indices):
        partition_encodings = {
            index: encodings._replace(fold_codes=encodings.fold_codes[rows])
            for index, encodings in out_of_fold.items()
        }
        yield rows, bin_mapper.encode_matrix(partition, partition_encodings)
