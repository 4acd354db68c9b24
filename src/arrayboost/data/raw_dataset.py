"""A raw dataset is a validated X with its targets, weights and other per-row arrays."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from arrayboost.arrays import Array, ArrayDevice, HostArray, to_host
from arrayboost.data.folds.assignment import align_folds, assign_folds
from arrayboost.data.folds.entities import Entities, group_rows, infer_entities
from arrayboost.data.matrix import InputMatrix
from arrayboost.data.shard import RowShard
from arrayboost.data.weights import Weights

_PER_ROW_FIELDS = ("y", "sample_weight", "queries", "offsets", "groups", "splits")


@dataclass(frozen=True)
class RawDataset:
    """`matrix` is on the input device. The arrays are on the backend's, with rows last."""

    matrix: InputMatrix
    y: Array
    sample_weight: Array | None = None
    queries: Array = None
    """Integer codes of the query ids, for ranking."""
    offsets: Array | None = None
    """(output, row): added to the baseline to give the initial raw predictions."""
    seed: int = 0
    """Determines `folds`."""
    categorical_indices: frozenset[int] = frozenset()
    """The columns in `categorical_features`, for inferring `entities`."""
    groups: Array | None = None
    """Integer codes of the user's groups."""
    fold_count: int | None = None
    """The user's number of cross-validation folds."""
    splits: Array | None = None
    """(split, row): each row's role in the user's cross-validation splits."""
    class_weights: HostArray | None = None
    """The factors in `sample_weight` that weight the loss but not the metrics."""

    def filter_rows(self, mask: Array) -> "RawDataset":
        """Return the rows where `mask` is true. All workers must call this together."""
        xp = ArrayDevice.from_array(mask).xp
        (row_indices,) = xp.nonzero(mask)
        if self.shard.sum(row_indices.shape[0]) == self.shard.n_rows:
            return self
        arrays: dict[str, Any] = {
            name: xp.take(array, row_indices, axis=-1)
            for name in _PER_ROW_FIELDS
            if (array := getattr(self, name)) is not None
        }
        return replace(self, matrix=self.matrix.select_rows(row_indices), **arrays)

    def remove_class_weights(self) -> "RawDataset":
        """Return the dataset that metrics are computed on. All workers must call this together."""
        if self.class_weights is None:
            return self
        device = ArrayDevice.from_array(self.y)
        factors = device.xp.take(device.to_device(self.class_weights), self.y)
        return replace(self, sample_weight=self.sample_weight / factors, class_weights=None)

    @cached_property
    def entities(self) -> Entities:
        if self.groups is None:
            return infer_entities(self.matrix, self.categorical_indices)
        return group_rows(self.shard, to_host(self.groups))

    @cached_property
    def folds(self) -> Array:
        """Each row's fold, as int64 in range(N_FOLDS). A fold can be empty."""
        if self.splits is None:
            folds = assign_folds(self.entities, self.seed)
        else:
            folds = align_folds(self.entities, self.seed, to_host(self.splits))
        return ArrayDevice.from_array(self.y).to_device(folds)

    @cached_property
    def shard(self) -> RowShard:
        return self.matrix.shard

    @cached_property
    def weights(self) -> Weights:
        if self.sample_weight is None:
            return Weights.create_uniform(ArrayDevice.from_array(self.y), self.shard)
        return Weights.from_sample_weights(self.sample_weight, self.shard)
