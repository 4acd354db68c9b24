"""A binned dataset is a raw dataset with X converted to the uint8 bin indices that trees read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.common.hashing import hash_random
from arrayboost.backends.common.node_format import LOW_32_BITS
from arrayboost.backends.common.primitives import to_int
from arrayboost.backends.interface import Backend
from arrayboost.backends.records import MAX_BINS_PER_FEATURE, FeatureInfo, SparseBins
from arrayboost.data.bin_mapper import BinMapper
from arrayboost.data.binning.thresholds import BinSpacing
from arrayboost.data.encoding.target_encoding import (
    EncodingTarget,
    FoldTargetEncoder,
    OutOfFoldEncodings,
    TargetEncoder,
    list_targets,
)
from arrayboost.data.feature_values import FeatureValues, compute_quartiles, read_feature_values
from arrayboost.data.fitting.bins import compute_bins, fit_thresholds, upload_small_matrix
from arrayboost.data.fitting.categorical import MIN_ROWS_PER_NATIVE_CATEGORY, encode_categories
from arrayboost.data.fitting.encoders import infer_encoders
from arrayboost.data.fitting.sparsification import sparsify
from arrayboost.data.matrix import SparseMatrix
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.data.shard import RowShard

_AUTO_TAIL_REFINEMENT = 0.9
MIN_TOTAL_WEIGHT_FOR_AUTO = 100
"""Below this total sample weight, "auto" parameters take the plain algorithm's fixed values."""


class BinningConfig(NamedTuple):
    """The parameters for fitting a `BinMapper`."""

    max_bins: int
    seed: int
    """Determines the row sample that thresholds are computed from."""
    n_classes: int = 0
    """0 for regression and ranking."""
    categorical_indices: frozenset[int] = frozenset()
    """The columns in `categorical_features`."""
    use_auto_preprocessing: bool = False
    """Whether to narrow the tail bins, and to target-encode all but the smallest categoricals."""
    remove_offsets: Callable[["BinnedDataset"], Iterable[EncodingTarget]] | None = None
    """Returns the targets for target encoding, if the dataset has offsets."""
    monotonic_indices: frozenset[int] = frozenset()
    """The columns with a monotonic constraint, which get no categorical features."""
    list_fold_targets: Callable[["BinnedDataset"], Iterable[EncodingTarget]] | None = None
    """Returns a target for each fold and one for new rows, if a row's depends on other rows."""
    min_mean_category_rows: int = MIN_ROWS_PER_NATIVE_CATEGORY
    """A categorical column whose categories average fewer rows is target-encoded."""


@dataclass(frozen=True)
class BinnedDataset:
    raw: RawDataset
    X_binned: Array
    """(feature, row) uint8 bin indices on the backend's device, or `SparseBins`."""
    bin_mapper: BinMapper
    has_missing: Any = None
    """For each feature, whether any worker has a missing value. Set only by `build`."""
    _extended_bins: dict[BinMapper, Array] = field(default_factory=dict)
    _feature_values: list[FeatureValues] = field(default_factory=list)
    """Empty until the first `get_feature_values`."""

    @staticmethod
    def build(
        backend: Backend, raw: RawDataset, config: BinningConfig, previous: BinMapper | None = None
    ) -> "BinnedDataset":
        """Fit a bin mapper to the training data and bin it, with out-of-fold target encodings.

        `previous` is the bin mapper of the model that a warm start continues.
        """
        out_of_fold: dict[int, OutOfFoldEncodings] = {}
        mapper = BinMapper.create_numeric(raw.matrix.n_features)
        if raw.matrix.is_columnar:
            mapper, out_of_fold = _fit_encoders(backend, raw, config, previous)
        matrix = sparsify(backend, mapper.encode_matrix(raw.matrix, out_of_fold)) or raw.matrix
        matrix = upload_small_matrix(backend, matrix)
        spacing = BinSpacing(config.max_bins, _AUTO_TAIL_REFINEMENT * config.use_auto_preprocessing)
        thresholds = fit_thresholds(backend, raw, matrix, mapper, out_of_fold, spacing, config.seed)
        mapper = replace(mapper, bin_thresholds=thresholds, names=(previous or mapper).names)
        mapper = mapper.divide_into_ranges()
        if len(mapper.bin_thresholds) > len(thresholds) and isinstance(matrix, SparseMatrix):
            matrix = raw.matrix  # The copy from `sparsify` lacks the range features.
        X_binned = compute_bins(backend, raw, matrix, mapper, out_of_fold)
        has_missing = raw.shard.communicator.allgather(backend.find_features_with_missing(X_binned))
        return BinnedDataset(raw, X_binned, mapper, np.any(has_missing, axis=0))

    @staticmethod
    def build_from_reference(
        backend: Backend, raw: RawDataset, bin_mapper: BinMapper
    ) -> "BinnedDataset":
        """Bin validation data with a fitted `bin_mapper`, as prediction would."""
        X_binned = compute_bins(backend, raw, raw.matrix, bin_mapper, {})
        return BinnedDataset(raw, X_binned, bin_mapper)

    def get_bins(self, backend: Backend, bin_mapper: BinMapper) -> Array:
        """Return the bins under `bin_mapper`: this dataset's, or one with features appended."""
        if bin_mapper is self.bin_mapper:
            return self.X_binned
        if bin_mapper not in self._extended_bins:
            bins = compute_bins(backend, self.raw, self.raw.matrix, bin_mapper, {})
            if not isinstance(bins, SparseBins):
                # The shared features keep their out-of-fold encodings.
                bins[: self.n_features, :] = self.X_binned
            self._extended_bins[bin_mapper] = bins
        return self._extended_bins[bin_mapper]

    def get_feature_values(self, backend: Backend) -> FeatureValues:
        """Return the values of all features that can take a slope.

        The first call reads X, so it must precede training, during which a cluster releases X.
        """
        if not self._feature_values:
            features = np.flatnonzero(compute_quartiles(self.bin_mapper).any(axis=0))
            values = read_feature_values(backend, self.raw.matrix, self.bin_mapper, features)
            self._feature_values.append(values)
        return self._feature_values[0]

    def find_feature_values(
        self, backend: Backend, bin_mapper: BinMapper, features: HostArray
    ) -> FeatureValues:
        """Return values that include these base `features`, of a `bin_mapper` as in `get_bins`."""
        if self._feature_values and np.isin(features, self._feature_values[0].features).all():
            return self._feature_values[0]
        return read_feature_values(backend, self.raw.matrix, bin_mapper, np.unique(features))

    def compute_row_hashes(self) -> Array:
        """Return a 32-bit hash of each row: the dot product of its bins with random multipliers."""
        multipliers = hash_random(0, np.arange(self.n_features)) | 1
        if isinstance(bins := self.X_binned, SparseBins):
            deviations = bins.bin_indices.astype(np.int64) - bins.default_bins[bins.features]
            prefix_sums = np.cumulative_sum(
                deviations * multipliers[bins.features], include_initial=True
            )
            return (
                np.diff(prefix_sums[bins.starts]) + multipliers @ bins.default_bins
            ) & LOW_32_BITS
        terms = (
            to_int(bins[feature, :]) * multiplier
            for feature, multiplier in enumerate(multipliers.tolist())
        )
        return sum(terms) & LOW_32_BITS

    @property
    def n_features(self) -> int:
        return int(self.X_binned.shape[0])

    @property
    def n_rows(self) -> int:
        """The number of rows in this process."""
        return int(self.X_binned.shape[1])

    @property
    def shard(self) -> RowShard:
        return self.raw.shard

    @cached_property
    def feature_info(self) -> FeatureInfo:
        n_thresholds = np.fromiter(map(len, self.bin_mapper.bin_thresholds), np.int64)
        # The thresholds separate n + 1 bins, and missing values have one more.
        n_bins = n_thresholds + 2
        return FeatureInfo(n_bins, self.bin_mapper.is_categorical, np.zeros(len(n_bins), np.int64))


def _fit_encoders(
    backend: Backend, raw: RawDataset, config: BinningConfig, previous: BinMapper | None
) -> tuple[BinMapper, dict[int, OutOfFoldEncodings]]:
    """Return a bin mapper without thresholds, and the out-of-fold encodings by encoder index."""
    mapper = infer_encoders(
        raw.matrix, config.categorical_indices, config.monotonic_indices, previous
    )
    return encode_categories(
        backend,
        raw,
        replace(mapper, names=raw.matrix.values.names),
        partial(_create_target_encoder, backend, raw, config),
        min(config.max_bins, MAX_BINS_PER_FEATURE),
        config.min_mean_category_rows,
        config.use_auto_preprocessing and raw.weights.total >= MIN_TOTAL_WEIGHT_FOR_AUTO,
    )


def _create_target_encoder(
    backend: Backend, raw: RawDataset, config: BinningConfig
) -> TargetEncoder:
    empty_bins = backend.device.empty((0, raw.matrix.n_rows), backend.device.xp.uint8)
    unbinned = BinnedDataset(raw, empty_bins, BinMapper([], []))
    if config.list_fold_targets:
        return FoldTargetEncoder(
            backend, config.list_fold_targets(unbinned), raw.weights, raw.folds
        )
    if config.remove_offsets and raw.offsets is not None:
        targets = config.remove_offsets(unbinned)
        n_outputs = raw.offsets.shape[0]
    else:
        targets = list_targets(raw.y, config.n_classes)
        n_outputs = config.n_classes or (1 if raw.y.ndim == 1 else raw.y.shape[0])
    return TargetEncoder(backend, targets, n_outputs, raw.weights, raw.folds)
