"""SHAP values of a sum of trees, attributed to the input columns rather than encoded features."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray
from arrayboost.backends.common.node_format import get_feature
from arrayboost.backends.interface import Backend
from arrayboost.data.bin_mapper import BinMapper
from arrayboost.data.matrix import InputMatrix
from arrayboost.model.predictor import Predictor
from arrayboost.model.shap_traversal import build_traversal

_VISITS_PER_ELEMENT = 256
"""Limits a kernel call's node visits per block element, so that Ctrl-C stays responsive."""
_MAX_ELEMENTS_PER_ITERATION = 1024
"""Keeps enough rows in a call to occupy the device, however large the trees are."""


class Explainer:
    """Computes SHAP values for the trees of `predictor`."""

    def __init__(
        self, bin_mapper: BinMapper, predictor: Predictor, covers: HostArray, n_outputs: int
    ) -> None:
        trees = predictor.trees
        roots = trees.offsets[:-1]
        if np.any((trees.nodes[roots] != 0) & (covers[roots] == 0)):
            raise ValueError(
                "shap_values needs each node's share of the training weight, which model files of "
                "version 1 do not hold. Refit the model, without warm_start."
            )
        used_columns, column_indices = np.unique(
            bin_mapper.feature_to_column[predictor.features], return_inverse=True
        )
        self.predictor, self.trees, self.n_outputs = predictor, trees, n_outputs
        self._resident: dict[Any, Any] = {}
        self.traversal, self.expected_values = build_traversal(
            trees, covers, column_indices[get_feature(trees.nodes)], n_outputs
        )
        self.n_totals = len(used_columns) + 1
        """One per used column, and one shared by the unused columns and the expected value."""
        self.total_indices = np.full(bin_mapper.n_columns + 1, len(used_columns))
        self.total_indices[used_columns] = np.arange(len(used_columns))

    @property
    def visits_per_row(self) -> int:
        return self.trees.values.size * self.traversal.max_points

    def iter_binned_blocks(self, backend: Backend, matrix: InputMatrix) -> Iterator[Array]:
        """Yield the bins of consecutive blocks of rows, of a size that suits `compute_values`."""
        elements_per_row = max(
            self.n_outputs * len(self.total_indices), self._elements_per_iteration
        )
        return self.predictor.iter_blocks(backend, matrix, elements_per_row)

    def compute_values(self, backend: Backend, X_binned: Array) -> Array:
        """Return (n_rows, n_outputs, n_columns + 1) values; the last is the expected value."""
        device, xp, n_rows = backend.device, backend.device.xp, X_binned.shape[1]
        trees = self.predictor.get_device_trees(backend)
        traversal, total_indices, inverse_scales, expected_values = backend.get_resident(
            self._resident, None, lambda: self._upload_tables(device)
        )
        totals = device.full((self.n_outputs, self.n_totals, n_rows), 0, xp.int64)
        for tree_range in self._iter_tree_batches(backend.max_block_elements // n_rows):
            backend.add_shap(trees, traversal, tree_range, X_binned, totals)
        values = xp.take(xp.astype(totals, xp.float64) * inverse_scales, total_indices, axis=1)
        values[:, -1, :] = expected_values
        return xp.permute_dims(values, (2, 0, 1))

    def _upload_tables(self, device: ArrayDevice) -> tuple[Any, ...]:
        inverse_scales = 1 / self.traversal.scales[:, None, None]
        arrays = self.total_indices, inverse_scales, self.expected_values[:, None]
        return self.traversal.to_device(device), *map(device.to_device, arrays)

    @property
    def _trees_per_iteration(self) -> int:
        return self.n_outputs // len(self.trees.values)

    @property
    def _elements_per_iteration(self) -> int:
        n_iterations = len(self.traversal.n_points) // self._trees_per_iteration
        return min(
            1 + self.visits_per_row // (n_iterations * _VISITS_PER_ELEMENT),
            _MAX_ELEMENTS_PER_ITERATION,
        )

    def _iter_tree_batches(self, elements_per_row: int) -> Iterator[range]:
        all_trees = range(len(self.traversal.n_points))
        batch_size = (
            max(1, elements_per_row // self._elements_per_iteration) * self._trees_per_iteration
        )
        return (all_trees[first : first + batch_size] for first in all_trees[::batch_size])
