"""The raw predictions that gradient boosting tracks, and the evaluator of its loss."""

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.records import PathRows
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.data.weights import Weights
from arrayboost.model.ensemble import TreeEnsemble, initialize_raw_predictions
from arrayboost.model.history import History
from arrayboost.objectives.base import Loss, LossInput, MeanLosses
from arrayboost.training.evaluator import TrackingEvaluator


class LossEvaluator(TrackingEvaluator):
    def __init__(self, data: BinnedDataset, loss: Loss, baseline: HostArray) -> None:
        """`loss` must be bound to `data`."""
        self.data, self.raw, self.loss = data, data.raw, loss
        self.raw_predictions = initialize_raw_predictions(
            loss.backend.device, baseline, data.n_rows, data.raw.offsets
        )
        self._loss_input: LossInput | None = None

    @property
    def loss_input(self) -> LossInput:
        """`Loss.prepare_input` of the current raw predictions, computed once per change."""
        if self._loss_input is None:
            self._loss_input = self.loss.prepare_input(self.raw_predictions)
        return self._loss_input

    def update(self, ensemble: TreeEnsemble, history: History | None = None) -> None:
        ensemble.add_predictions(self.loss.backend, self.data, self.raw_predictions)
        self._loss_input = None

    def get_raw_predictions(self) -> Array:
        return self.raw_predictions

    def add_raw_predictions(self, increments: Array) -> None:
        self.raw_predictions += increments
        self._loss_input = None

    def add_leaf_values(self, leaf_values: HostArray, leaves: Array, output: int) -> None:
        """Add a tree for which each row's leaf is known, without traversing it."""
        backend = self.loss.backend
        device_values = backend.device.to_device(leaf_values)
        backend.add_leaf_values(device_values, leaves, self.raw_predictions, output)
        self._loss_input = None

    def add_path_terms(self, rows: PathRows, table: HostArray, output: int) -> None:
        """Like `add_leaf_values`, for a tree with linear leaves."""
        self.loss.backend.add_path_terms(rows, table, self.raw_predictions, output)
        self._loss_input = None

    def compute_mean_losses(self, sample: Weights) -> MeanLosses:
        return self.loss.compute_mean_losses(self.loss_input, sample)

    def compute_score(self) -> float:
        return self.compute_mean_losses(self.data.raw.weights).in_bag

    def convert_to_loss(self, score: float) -> float:
        return self.loss.convert_to_magnitude(score)

    def decode_score(self, sums: HostArray) -> float:
        return self.loss.decode_mean_losses(sums).in_bag


class TrainingRowTracker:
    """The `PredictionTracker` of some of the training rows, such as a fold's test rows."""

    def __init__(self, training: LossEvaluator, raw: RawDataset, row_indices: Array) -> None:
        """`raw` holds the rows of `training` at the int32 `row_indices`."""
        self.training, self.raw, self.row_indices = training, raw, row_indices

    def update(self, ensemble: TreeEnsemble, history: History) -> None:
        """The algorithm updates the training rows."""

    def get_raw_predictions(self) -> Array:
        xp = self.training.loss.backend.device.xp
        return xp.take(self.training.raw_predictions, self.row_indices, axis=1)
