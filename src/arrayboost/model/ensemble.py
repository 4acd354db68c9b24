"""A tree ensemble: a baseline plus a sum of trees, and the bin mapper for their features.

It holds only host arrays, and predicts on any backend.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray
from arrayboost.backends.common.node_format import get_feature
from arrayboost.backends.interface import Backend
from arrayboost.backends.records import FlatTrees, LinearTerms, TreeTopology
from arrayboost.data.bin_mapper import BinMapper, EncodedMatrix
from arrayboost.data.binning.sparse_binner import uses_sparse_storage
from arrayboost.data.columns import ColumnarMatrix
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.matrix import InputMatrix
from arrayboost.model.alignment import align_nodes, align_terms
from arrayboost.model.linear_predictor import LinearPredictor
from arrayboost.model.linear_terms import (
    concatenate_terms,
    convert_to_base_features,
    index_term_features,
    slice_terms,
)
from arrayboost.model.predictor import Predictor
from arrayboost.model.shap import Explainer

_N_TYPE_CHECK_ROWS = 1000
_TREES_PER_FIT_ELEMENT, _FEATURES_PER_TREE = 8, 4
"""Relative costs: fitting one element equals 8 trees, and one tree equals binning 4 features."""
_MAX_EAGER_ELEMENTS = 1 << 18
_LINEAR_TREE_COST = 10
"""The cost of predicting with linear leaves, relative to constant ones."""


class Tree(NamedTuple):
    topology: TreeTopology
    values: HostArray
    """(outputs_per_tree, n_nodes): what each leaf adds to the raw predictions."""
    terms: LinearTerms | None = None


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    bin_mapper: BinMapper
    baseline: HostArray
    trees: FlatTrees
    gains: HostArray
    """(n_nodes,) the decrease in loss from each node's split."""
    covers: HostArray
    """(n_nodes,) each node's fraction of its tree's training weight; 0 if from a version 1 file."""
    n_initial_trees: int = 0
    """The first trees belong to no iteration, if they hold a model to boost from."""
    terms: LinearTerms | None = None
    """What linear leaves add to their values. None if every leaf is constant."""

    @staticmethod
    def from_trees(bin_mapper: BinMapper, baseline: HostArray, trees: list[Tree]) -> "TreeEnsemble":
        topologies, tree_values, tree_terms = zip(*trees, strict=True)
        offsets = np.array([0, *accumulate(len(topology.nodes) for topology in topologies)])
        nodes, bitsets, gains, covers = map(np.concatenate, zip(*topologies, strict=True))
        flat_bitsets = bitsets.ravel() if len(bitsets) else np.zeros(4, np.int64)
        values = np.ascontiguousarray(np.concatenate(tree_values, axis=1))
        flat_trees = FlatTrees(nodes, values, offsets, flat_bitsets)
        terms = concatenate_terms(tree_terms, tree_values)
        return TreeEnsemble(bin_mapper, baseline, flat_trees, gains, covers, terms=terms)

    @property
    def n_trees(self) -> int:
        return len(self.trees.offsets) - 1

    @property
    def n_iterations(self) -> int:
        return (self.n_trees - self.n_initial_trees) // self.trees_per_iteration

    @property
    def trees_per_iteration(self) -> int:
        return len(self.baseline) // len(self.trees.values)

    def estimate_prediction_cost(self, matrix: InputMatrix) -> float:
        """Return the cost of predicting one row, in units of one matrix element of a fit."""
        binning_cost = matrix.n_features / _FEATURES_PER_TREE
        tree_cost = self._predictor.cost_per_row * (_LINEAR_TREE_COST if self.terms else 1)
        return (binning_cost + tree_cost) / _TREES_PER_FIT_ELEMENT

    def get_tree(self, index: int) -> "TreeEnsemble":
        """Return an ensemble of one tree, without a baseline, that shares this one's arrays."""
        return self._slice_trees(index, index + 1, np.zeros(len(self.trees.values)))

    @cached_property
    def without_initial_trees(self) -> "TreeEnsemble":
        if not self.n_initial_trees:
            return self
        return self._slice_trees(self.n_initial_trees, self.n_trees, self.baseline)

    def _slice_trees(self, start: int, stop: int, baseline: HostArray) -> "TreeEnsemble":
        nodes, values, offsets, bitsets = self.trees
        span = slice(offsets[start], offsets[stop])
        tree_values = np.ascontiguousarray(values[:, span])
        bitsets = (
            bitsets[4 * span.start : 4 * span.stop]
            if self.bin_mapper.has_categorical_splits
            else bitsets
        )
        trees = FlatTrees(nodes[span], tree_values, offsets[start : stop + 1] - span.start, bitsets)
        terms = slice_terms(self.terms, span.start, span.stop)
        return TreeEnsemble(
            self.bin_mapper, baseline, trees, self.gains[span], self.covers[span], terms=terms
        )

    def align_to(self, bin_mapper: BinMapper) -> "TreeEnsemble":
        """Return an equivalent ensemble whose first features are those of `bin_mapper`."""
        nodes, extended = align_nodes(self.trees.nodes, self.bin_mapper, bin_mapper)
        trees = self.trees._replace(nodes=nodes, sets=self._get_bitsets_for(extended))
        terms = self.terms and align_terms(self.terms, self.trees.nodes, nodes)
        return replace(self, bin_mapper=extended, trees=trees, terms=terms)

    def _get_bitsets_for(self, bin_mapper: BinMapper) -> HostArray:
        if bin_mapper.has_categorical_splits == self.bin_mapper.has_categorical_splits:
            return self.trees.sets
        return np.zeros(
            4 * len(self.trees.nodes) if bin_mapper.has_categorical_splits else 4, np.int64
        )

    def concatenate(self, other: "TreeEnsemble") -> "TreeEnsemble":
        """Append the trees of `other`. This ensemble must be aligned to `other.bin_mapper`."""
        offsets = other.trees.offsets[1:] + len(self.gains)
        shifted = other.trees._replace(
            offsets=offsets, sets=other._get_bitsets_for(self.bin_mapper)
        )
        trees = FlatTrees(*map(np.hstack, zip(self.trees, shifted, strict=True)))
        trees = (
            trees
            if self.bin_mapper.has_categorical_splits
            else trees._replace(sets=self.trees.sets)
        )
        gains, covers = np.hstack([self.gains, other.gains]), np.hstack([self.covers, other.covers])
        terms = concatenate_terms(
            [self.terms, other.terms], [self.trees.values, other.trees.values]
        )
        return replace(self, trees=trees, gains=gains, covers=covers, terms=terms)

    def with_values(self, values: HostArray, terms: LinearTerms | None = None) -> "TreeEnsemble":
        """Return the same trees with (outputs_per_tree, n_nodes) `values` and a baseline of 0."""
        trees = self.trees._replace(values=np.ascontiguousarray(values, np.float64))
        return replace(self, baseline=np.zeros(len(values)), trees=trees, terms=terms)

    @cached_property
    def as_per_tree_outputs(self) -> "TreeEnsemble":
        """An ensemble with one output per tree. The trees must have scalar leaves."""
        return replace(self, baseline=np.zeros(self.n_trees))

    def as_leaf_indices(self) -> "TreeEnsemble":
        """Return an ensemble that predicts each row's leaf index in each tree."""
        offsets = self.trees.offsets
        node_indices = np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))
        return self.with_values(node_indices[None, :]).as_per_tree_outputs

    def compute_importances(self, tree_weights: HostArray | None = None) -> HostArray:
        """Return each input column's fraction of the total gain.

        With `tree_weights`, gains are normalized within each tree and then weighted.
        """
        gains, offsets = self.gains, self.trees.offsets
        if tree_weights is not None:
            sizes = np.diff(offsets)
            totals = np.repeat(np.add.reduceat(gains, offsets[:-1]), sizes)
            gains = gains / np.where(totals > 0, totals, 1) * np.repeat(tree_weights, sizes)
        column_indices = self.bin_mapper.feature_to_column[get_feature(self.trees.nodes)]
        column_gains = np.bincount(column_indices, gains, minlength=self.bin_mapper.n_columns)
        return column_gains / (column_gains.sum() or 1)

    def add_predictions(
        self, backend: Backend, dataset: BinnedDataset, raw_predictions: Array
    ) -> None:
        """Add the trees, without the baseline, for a `dataset` that they are aligned to."""
        trees, all_trees = self.trees.to_device(backend.device), range(self.n_trees)
        X_binned = dataset.get_bins(backend, self.bin_mapper)
        if self.terms is None:
            backend.add_trees(trees, all_trees, X_binned, raw_predictions)
            return
        terms = convert_to_base_features(self.terms, self.bin_mapper)
        features, values = dataset.find_feature_values(backend, self.bin_mapper, terms.features)
        terms = index_term_features(terms, features).to_device(backend.device)
        backend.add_linear_trees(trees, terms, all_trees, X_binned, values, raw_predictions, False)

    def iter_raw_predictions(
        self, backend: Backend, matrix: InputMatrix, offsets: Array | None = None
    ) -> Iterator[Array]:
        """Yield (n_outputs, n_block_rows) raw predictions for consecutive blocks of rows."""
        if self._linear_predictor is not None:
            yield from self._iter_linear_predictions(
                backend, self._linear_predictor, matrix, offsets
            )
            return
        trees, stop = self._predictor.get_device_trees(backend), 0
        for _, partition in matrix.iter_partitions():
            features = self._encode_features(partition)
            for X_binned in self._predictor.iter_blocks(backend, features, len(self.baseline)):
                if offsets is None:
                    yield backend.predict_trees(trees, self.get_device_baseline(backend), X_binned)
                    continue
                start, stop = stop, stop + X_binned.shape[1]
                raw_predictions = initialize_raw_predictions(
                    backend.device, self.baseline, stop - start, offsets[:, start:stop]
                )
                backend.add_trees(trees, range(self.n_trees), X_binned, raw_predictions)
                yield raw_predictions

    def _iter_linear_predictions(
        self, backend: Backend, linear: LinearPredictor, matrix: InputMatrix, offsets: Array | None
    ) -> Iterator[Array]:
        trees, stop = self._predictor.get_device_trees(backend), 0
        elements_per_row = len(self.baseline) + len(linear.features)
        for _, partition in matrix.iter_partitions():
            features = self._encode_features(partition)
            blocks = self._predictor.iter_blocks(backend, features, elements_per_row)
            for rows in linear.attach_values(backend, partition, blocks):
                start, stop = stop, stop + rows[0].shape[1]
                block_offsets = None if offsets is None else offsets[:, start:stop]
                raw_predictions = initialize_raw_predictions(
                    backend.device, self.baseline, stop - start, block_offsets
                )
                linear.add_trees(backend, trees, range(self.n_trees), rows, raw_predictions)
                yield raw_predictions

    def get_device_baseline(self, backend: Backend) -> Array:
        """Return the baseline with shape (n_outputs, 1), on the backend's device."""
        return backend.get_resident(
            self._resident, None, lambda: backend.device.to_device(self.baseline[:, None])
        )

    def iter_staged_raw_predictions(
        self, backend: Backend, matrix: InputMatrix, offsets: Array | None = None
    ) -> Iterator[Array]:
        """Yield the raw predictions of all rows after each iteration, reusing one array."""
        if uses_sparse_storage(backend, matrix):
            trees = self.trees
            X_binned = self.bin_mapper.sparse_binner.bin_matrix(
                backend, self._encode_features(matrix)
            )
        else:
            trees = self._predictor.get_device_trees(backend)
            parts = [
                self._predictor.bin_matrix(backend, self._encode_features(partition))
                for _, partition in matrix.iter_partitions()
            ]
            X_binned = parts[0] if len(parts) == 1 else backend.device.xp.concat(parts, axis=1)
        raw_predictions = initialize_raw_predictions(
            backend.device, self.baseline, matrix.n_rows, offsets
        )
        start, step, linear = 0, self.trees_per_iteration, self._linear_predictor
        values = linear and linear.read_values(backend, matrix)
        for stop in range(self.n_initial_trees + step, self.n_trees + 1, step):
            tree_range, start = range(start, stop), stop
            if linear is None:
                backend.add_trees(trees, tree_range, X_binned, raw_predictions)
            else:
                linear.add_trees(backend, trees, tree_range, (X_binned, values), raw_predictions)
            yield raw_predictions

    def iter_shap_values(self, backend: Backend, matrix: InputMatrix) -> Iterator[Array]:
        """Yield (n_block_rows, n_outputs, n_columns + 1) SHAP values, without the baseline.

        For linear leaves, they are those of the leaf values plus the terms of the row's own leaves.
        """
        explainer, linear = self.explainer, self._linear_predictor
        for _, partition in matrix.iter_partitions():
            blocks = explainer.iter_binned_blocks(backend, self._encode_features(partition))
            if linear is None:
                yield from (explainer.compute_values(backend, X_binned) for X_binned in blocks)
                continue
            for rows in linear.attach_values(backend, partition, blocks):
                values = explainer.compute_values(backend, rows[0])
                linear.add_shap_terms(
                    backend, self._predictor.get_device_trees(backend), rows, values
                )
                yield values

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.bin_mapper, self._predictor, self.covers, len(self.baseline))

    def _encode_features(self, matrix: InputMatrix) -> InputMatrix:
        """Return a lazy view of `matrix` as the encoded features that the trees split on."""
        if not isinstance(matrix, ColumnarMatrix):
            return self.bin_mapper.encode_matrix(matrix)
        is_small = (
            matrix.row_indices is None and matrix.n_rows * matrix.n_features <= _MAX_EAGER_ELEMENTS
        )
        if (
            is_small
            and self.bin_mapper.is_passthrough
            and (numeric_values := matrix.values.to_numeric_array()) is not None
        ):
            return self.bin_mapper.encode_matrix(InputMatrix(numeric_values))
        features = EncodedMatrix(matrix, None, self.bin_mapper)
        if matrix.values.is_numeric and self.bin_mapper.names is None:
            return features
        # Unused columns are never read, but a wrong data type indicates mismatched columns.
        head = features.slice_rows(0, min(matrix.n_rows, _N_TYPE_CHECK_ROWS))
        with matrix.input_device.activate():
            for column_index in self._predictor.unused_columns:
                head.read_checked_column(column_index)
        return features

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.bin_mapper, self.trees)

    @cached_property
    def _linear_predictor(self) -> LinearPredictor | None:
        return None if self.terms is None else LinearPredictor(self.bin_mapper, self.terms)

    @cached_property
    def _resident(self) -> dict[Any, Any]:
        return {}

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        # Omits the cached properties, which may hold device arrays.
        return TreeEnsemble, tuple(getattr(self, declared.name) for declared in fields(self))


def initialize_raw_predictions(
    device: ArrayDevice, baseline: HostArray, n_rows: int, offsets: Array | None = None
) -> Array:
    raw_predictions = device.empty((len(baseline), n_rows), device.xp.float64)
    raw_predictions[...] = device.to_device(baseline[:, None])
    if offsets is not None:
        raw_predictions += device.to_device(offsets)
    return raw_predictions
