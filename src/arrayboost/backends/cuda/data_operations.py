"""The part of the backend interface that runs before and after training: binning and prediction."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, Self

from arrayboost.arrays import Array, ArrayDevice, HostArray
from arrayboost.backends.bracket_selection import SupportsBracketSelection
from arrayboost.backends.cuda import binning
from arrayboost.backends.cuda.brackets import select_brackets
from arrayboost.backends.cuda.launch_config import count_blocks
from arrayboost.backends.cuda.launcher import Launcher
from arrayboost.backends.cuda.prediction import NarrowTrees, launch_prediction
from arrayboost.backends.cuda.resident import ResidentArrays
from arrayboost.backends.cuda.upload import upload_blocks
from arrayboost.backends.interface import Backend
from arrayboost.backends.records import FlatTrees
from arrayboost.backends.sparse_binning import SparseBinTables, SupportsSparseBinning


class CudaDataOperations(Backend, SupportsBracketSelection, SupportsSparseBinning):
    """The base of `CudaBackend`. `get_max_threads` limits the host threads of an upload."""

    max_block_elements = 1 << 25

    def __init__(self, device: ArrayDevice, get_max_threads: Callable[[], int]) -> None:
        self.device, self.launch = device, Launcher(device.handle.id)
        self._get_max_threads, self._resident = get_max_threads, ResidentArrays(device.handle.id)

    def __enter__(self) -> Self:
        self.device.handle.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        try:
            self._resident.record_uses()
        finally:
            self.device.handle.__exit__(*error)

    # Transfers

    def upload_blocks(self, blocks: Iterable[Array]) -> Iterator[Array]:
        return upload_blocks(self.device, blocks, self._get_max_threads)

    def get_resident[T](self, cache: dict[Any, Any], key: Hashable, upload: Callable[[], T]) -> T:
        return self._resident.get_value(cache, key, upload)

    def upload_trees(self, trees: FlatTrees) -> FlatTrees:
        return NarrowTrees.upload(self.device, trees) or trees.to_device(self.device)

    # Binning

    def sample_stratified_rows(self, n_rows: int, size: int, seed: int) -> Array:
        row_indices = self.device.empty(size, self.device.xp.int64)
        self.launch("sample_stratified_rows", count_blocks(size), n_rows, size, seed, row_indices)
        return row_indices

    def select_brackets(
        self,
        values: Array,
        row_indices: Array | None,
        quantized_weights: Array | None,
        spacing: tuple[int, float],
    ) -> tuple[HostArray, HostArray]:
        return select_brackets(self.launch, values, row_indices, quantized_weights, spacing)

    def bin_values(
        self, block: Array, features: Array, bin_thresholds: Array, X_binned: Array, first_row: int
    ) -> None:
        binning.bin_values(self.launch, block, features, bin_thresholds, X_binned, first_row)

    def bin_sparse_rows(
        self,
        entries: tuple[Array, Array, Array],
        tables: SparseBinTables,
        X_binned: Array,
        first_row: int,
    ) -> None:
        binning.bin_sparse_rows(self.launch, entries, tables, X_binned, first_row)

    def find_features_with_missing(self, X_binned: Array) -> HostArray:
        return binning.find_features_with_bins(self.launch, X_binned, 255, 0)

    def find_features_with_odd_bins(self, X_binned: Array) -> HostArray:
        return binning.find_features_with_bins(self.launch, X_binned, 1, 1)

    # Prediction

    def predict_trees(self, trees: FlatTrees, baseline: Array, X_binned: Array) -> Array:
        out = self.device.empty((len(baseline), X_binned.shape[1]), self.device.xp.float64)
        all_trees = range(len(trees.offsets) - 1)
        if launch_prediction(self.launch, trees, all_trees, X_binned, baseline, out):
            return out
        return super().predict_trees(trees, baseline, X_binned)

    def compute_sigmoid(self, raw_predictions: Array) -> Array:
        n_rows = raw_predictions.size
        out = self.device.empty((2, n_rows), self.device.xp.float64)
        self.launch("apply_sigmoid", count_blocks(n_rows), n_rows, raw_predictions.ravel(), out)
        return out

    def compute_softmax(self, raw_predictions: Array) -> Array:
        out = self.device.empty(raw_predictions.shape, self.device.xp.float64)
        arguments = *out.shape, raw_predictions.ravel(), out
        self.launch("apply_softmax", count_blocks(out.shape[1]), *arguments)
        return out
