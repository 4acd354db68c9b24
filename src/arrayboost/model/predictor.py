"""Trees prepared for prediction: only the features and thresholds that they use are binned."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.common.node_format import get_bin_threshold, get_feature, pack_split
from arrayboost.backends.interface import Backend
from arrayboost.backends.records import THRESHOLDS_PER_FEATURE, CompiledTrees, FlatTrees
from arrayboost.backends.sparse_binning import SupportsSparseBinning
from arrayboost.data.bin_mapper import BinMapper
from arrayboost.data.binning.binner import Binner
from arrayboost.data.binning.sparse_binner import SparseBinner, uses_sparse_binning
from arrayboost.data.matrix import InputMatrix, SparseMatrix

_MAX_SPARSE_PREDICTION_DENSITY = 0.1
"""Above this density, the CPU bins every element of a sparse matrix faster."""


class Predictor:
    """In `trees`, feature indices are positions in `features`, and bins are those of `binner`."""

    def __init__(self, bin_mapper: BinMapper, trees: FlatTrees) -> None:
        nodes = trees.nodes
        # A leaf decodes as feature 0, so that feature keeps its index and is always binned.
        is_used = np.bincount(get_feature(nodes)) > 0
        self.features: HostArray = np.flatnonzero(is_used)
        unused = np.setdiff1d(
            np.arange(bin_mapper.n_columns), bin_mapper.feature_to_column[self.features]
        )
        self.unused_columns: list[int] = unused.tolist()
        compact_features = (np.cumsum(is_used) - 1)[get_feature(nodes)]
        split_bins = get_bin_threshold(nodes)
        is_used_threshold = np.zeros((len(self.features), THRESHOLDS_PER_FEATURE), bool)
        is_used_threshold[compact_features, split_bins] = True
        is_used_threshold[bin_mapper.is_categorical[self.features]] = True
        is_used_threshold[:, 0] = False
        bin_map = np.cumsum(is_used_threshold, axis=1, dtype=np.uint8)
        compact_bins = bin_map[compact_features, split_bins].astype(np.int64)
        compact_splits = pack_split(compact_features, compact_bins, 0)
        deltas = compact_splits - pack_split(get_feature(nodes), split_bins, 0)
        self.trees = CompiledTrees(*trees._replace(nodes=nodes + deltas))
        self._resident: dict[Any, Any] = {}
        n_trees = len(trees.offsets) - 1
        self.cost_per_row = n_trees * max(1.0, math.log2(len(nodes) / n_trees) - 6)
        """The approximate cost of predicting one row, where a tree of depth 6 costs 1."""
        self._bin_thresholds = [np.empty(0)] * len(bin_mapper.bin_thresholds)
        for feature, is_used_bin in zip(self.features, is_used_threshold, strict=True):
            bin_thresholds = bin_mapper.bin_thresholds[feature]
            self._bin_thresholds[feature] = bin_thresholds[is_used_bin[1 : len(bin_thresholds) + 1]]

    @cached_property
    def binner(self) -> Binner:
        return Binner(self._bin_thresholds, self.features)

    @cached_property
    def _sparse_binner(self) -> SparseBinner:
        return SparseBinner(self._bin_thresholds)

    def iter_blocks(self, backend: Backend, matrix: InputMatrix, n_outputs: int) -> Iterator[Array]:
        """Yield (n_used_features, n_block_rows) bin indices for consecutive blocks of rows."""
        if self._uses_sparse_binner(backend, matrix):
            return self._sparse_binner.iter_blocks(backend, matrix, self.features, n_outputs)
        return self.binner.iter_blocks(backend, matrix, n_outputs)

    def bin_matrix(self, backend: Backend, matrix: Any) -> Array:
        """Return the (n_used_features, n_rows) bin indices of all rows."""
        if isinstance(backend, SupportsSparseBinning) and uses_sparse_binning(backend, matrix):
            csr_matrix, rows = matrix.get_csr_rows(), slice(0, matrix.n_rows)
            return self._sparse_binner.bin_on_device(backend, csr_matrix, rows, self.features)
        return self.binner.bin_matrix(backend, matrix)

    def get_device_trees(self, backend: Backend) -> FlatTrees:
        return backend.get_resident(self._resident, None, lambda: backend.upload_trees(self.trees))

    def _uses_sparse_binner(self, backend: Backend, matrix: InputMatrix) -> bool:
        if not isinstance(matrix, SparseMatrix) or not uses_sparse_binning(backend, matrix):
            return False
        is_on_device = isinstance(backend, SupportsSparseBinning)
        return is_on_device or matrix.is_within_density(_MAX_SPARSE_PREDICTION_DENSITY)
