"""A fit context holds what one call to `fit` has established, and builds its datasets."""

from dataclasses import dataclass, replace
from typing import Any

from arrayboost.arrays import Array
from arrayboost.backends.common.hashing import hash_random
from arrayboost.backends.interface import Backend
from arrayboost.data.dataset import BinnedDataset, BinningConfig
from arrayboost.data.matrix import InputMatrix
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.data.validation import (
    check_targets,
    check_weights,
    resolve_categorical_indices,
    take_rows,
)
from arrayboost.estimators.fitting.targets import Targets
from arrayboost.estimators.inputs import InputLayout, read_matrix
from arrayboost.model.ensemble import TreeEnsemble
from arrayboost.model.model import InputSchema
from arrayboost.training.algorithm import Ensemble
from arrayboost.training.holdout import split_holdout
from arrayboost.training.run import BoostingRun, FitMonitor, FitStart, ModelFactory

# Iterations use the random streams from 0 upwards.
_BINNING_STREAM, _HOLDOUT_STREAM = 2**32 - 1, 2**32 - 2


@dataclass(frozen=True)
class FitContext:
    estimator: Any
    """Only its parameters are read, and it is never modified."""
    start: FitStart
    monitor: FitMonitor
    backend: Backend
    X: Any
    matrix: InputMatrix
    """X after validation."""
    inputs: InputSchema
    layout: InputLayout
    targets: Targets

    @property
    def binning_seed(self) -> int:
        # Without `random_state`, a fit that samples nothing else is still reproducible.
        seed = 0 if self.estimator.random_state is None else self.start.result.seed
        return hash_random(seed, _BINNING_STREAM)

    def read_matrix(self, X: Any) -> InputMatrix:
        """Validate other rows with the same columns, such as `X_val`."""
        return read_matrix(X, self.inputs, self.layout, type(self.estimator).__name__)

    def build_dataset(
        self, matrix: InputMatrix, y: Any, sample_weight: Any, queries: Array | None = None
    ) -> RawDataset:
        """Validate and encode the targets and weights, and drop the rows of weight 0."""
        device, weights = self.backend.device, None
        y = check_targets(y, matrix.n_rows, self.targets.allows_multi_output)
        if sample_weight is not None:
            weights = check_weights(device, sample_weight, matrix.shard)
            if matrix.shard.any(weights == 0):
                (indices,) = device.xp.nonzero(weights > 0)
                matrix = matrix.select_rows(indices)
                y = take_rows(y, indices)
                weights = weights[indices]
                queries = None if queries is None else queries[indices]
        y = self.targets.encode(device, matrix.shard, y)
        categorical_features = self.estimator.categorical_features if matrix.is_columnar else None
        raw = RawDataset(
            matrix,
            y,
            weights,
            queries,
            seed=self.binning_seed,
            categorical_indices=resolve_categorical_indices(categorical_features, matrix),
        )
        return self.targets.apply_class_weights(raw)

    def split_holdout(self, raw: RawDataset) -> tuple[RawDataset, RawDataset]:
        """Return the training rows, and the validation rows for early stopping."""
        seed = hash_random(self.start.result.seed, _HOLDOUT_STREAM)
        fraction, labels = self.estimator.validation_fraction, self.targets.get_strata(raw.y)
        return split_holdout(self.backend, raw, fraction, labels, seed)

    def create_binning_config(self, raw: RawDataset, max_bins: int = 255) -> BinningConfig:
        """`max_bins` is a base estimator's. The lowest limit that is not the default applies."""
        return BinningConfig(
            int(min({self.estimator.max_bins, max_bins} - {255}, default=255)),
            self.binning_seed,
            # Multilabel targets are target-encoded as numeric columns.
            self.targets.n_classes if raw.y.ndim == 1 else 0,
            resolve_categorical_indices(self.estimator.categorical_features, raw.matrix),
        )

    def bin_dataset(
        self, raw: RawDataset, config: BinningConfig
    ) -> tuple[BinnedDataset, TreeEnsemble | None]:
        """Return the binned rows, and any previous ensemble aligned to their bins."""
        if (model := self.start.model) is None:
            return BinnedDataset.build(self.backend, raw, config), None
        data = BinnedDataset.build(self.backend, raw, config, model.bin_mapper)
        return data, model.ensemble.align_to(data.bin_mapper)

    def create_boosting_run[E: Ensemble](
        self, previous: E | None, create_model: ModelFactory, **result_fields: Any
    ) -> BoostingRun[E]:
        """`result_fields` are the fields of `FitResult` that are known before training."""
        return BoostingRun(
            previous,
            replace(self.start.result, **result_fields),
            self.monitor,
            create_model,
            n_iter_no_change=self.estimator.n_iter_no_change,
            tol=self.estimator.tol,
        )
