"""Prediction with linear leaves, which read the features' values as well as their bins."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from arrayboost.arrays import Array
from arrayboost.backends.interface import Backend
from arrayboost.backends.records import FlatTrees, LinearTerms
from arrayboost.data.bin_mapper import BinMapper
from arrayboost.data.feature_values import FeatureReader, read_feature_values
from arrayboost.data.matrix import InputMatrix
from arrayboost.model.linear_terms import convert_to_base_features, index_term_features


class LinearPredictor:
    """In `terms`, feature indices are positions in `features`."""

    def __init__(self, bin_mapper: BinMapper, terms: LinearTerms) -> None:
        terms = convert_to_base_features(terms, bin_mapper)
        self.bin_mapper, self.features = bin_mapper, np.flatnonzero(np.bincount(terms.features))
        self.terms = index_term_features(terms, self.features)
        self._resident: dict[Any, Any] = {}

    def read_values(self, backend: Backend, matrix: InputMatrix) -> Array:
        """Return the feature values of all rows."""
        return read_feature_values(backend, matrix, self.bin_mapper, self.features).values

    def attach_values(
        self, backend: Backend, partition: InputMatrix, blocks: Iterator[Array]
    ) -> Iterator[tuple[Array, Array]]:
        """Yield each block of the bins of `partition`, with the feature values of its rows."""
        reader, start = FeatureReader(backend, partition, self.bin_mapper, self.features), 0
        for X_binned in blocks:
            yield X_binned, reader.read_rows(start, X_binned.shape[1])
            start += X_binned.shape[1]

    def add_trees(
        self,
        backend: Backend,
        trees: FlatTrees,
        tree_range: range,
        rows: tuple[Array, Array],
        out: Array,
        by_feature: bool = False,
    ) -> None:
        """Call `Backend.add_linear_trees`. `rows` holds the bins and the feature values."""
        terms = backend.get_resident(
            self._resident, None, lambda: self.terms.to_device(backend.device)
        )
        backend.add_linear_trees(trees, terms, tree_range, *rows, out, by_feature)

    def add_shap_terms(
        self, backend: Backend, trees: FlatTrees, rows: tuple[Array, Array], shap_values: Array
    ) -> None:
        """Add each term to its column of the (row, output, column + 1) `shap_values`."""
        device, (n_rows, n_outputs, _) = backend.device, shap_values.shape
        n_features, all_trees = len(self.features), range(trees.offsets.shape[0] - 1)
        sums = device.full((n_outputs * n_features, n_rows), 0.0, device.xp.float64)
        self.add_trees(backend, trees, all_trees, rows, sums, by_feature=True)
        for position, column in enumerate(
            self.bin_mapper.feature_to_column[self.features].tolist()
        ):
            shap_values[:, :, column] += sums[position::n_features, :].T
