"""An ensemble of external estimators, such as scikit-learn's, with `TreeEnsemble`'s interface."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.interface import Backend
from arrayboost.model.ensemble import initialize_raw_predictions

if TYPE_CHECKING:
    from arrayboost.data.external import ExternalMatrix


class WeightedEstimator(NamedTuple):
    estimator: Any
    classes: HostArray | None = None
    class_scores: HostArray | None = None
    """(output, class): the raw predictions for each predicted class. None for a regressor."""

    def predict_encoded(self, X: Any) -> HostArray:
        """Return indices into `classes`, or a regressor's values."""
        predictions = np.asarray(self.estimator.predict(X)).reshape(-1)
        if self.classes is None:
            return predictions.astype(np.float64)
        return np.searchsorted(self.classes, predictions)

    def predict_raw(self, X: Any) -> HostArray:
        """Return the (output, row) raw predictions."""
        encoded = self.predict_encoded(X)
        return encoded[None, :] if self.class_scores is None else self.class_scores[:, encoded]


@dataclass(frozen=True, eq=False)
class EstimatorEnsemble:
    """The estimators predict from `matrix.host_input`, the container that the user passed."""

    baseline: HostArray
    estimators: list[WeightedEstimator]

    @property
    def n_iterations(self) -> int:
        return len(self.estimators)

    @property
    def as_per_tree_outputs(self) -> "EstimatorEnsemble":
        """The same regressors, with one output for each."""
        return replace(self, baseline=np.zeros(self.n_iterations))

    def estimate_prediction_cost(self, matrix: "ExternalMatrix") -> float:
        """Always 0, since external estimators manage their threads themselves."""
        return 0

    def get_tree(self, index: int) -> "EstimatorEnsemble":
        return replace(self, estimators=[self.estimators[index]])

    def concatenate(self, later: "EstimatorEnsemble") -> "EstimatorEnsemble":
        return replace(self, estimators=self.estimators + later.estimators)

    def compute_importances(self, estimator_weights: HostArray) -> HostArray:
        importances = [weighted.estimator.feature_importances_ for weighted in self.estimators]
        return np.average(importances, axis=0, weights=estimator_weights)

    def add_predictions(
        self, backend: Backend, matrix: "ExternalMatrix", raw_predictions: Array
    ) -> None:
        for _ in self._accumulate_predictions(backend, matrix, raw_predictions):
            pass

    def iter_raw_predictions(
        self, backend: Backend, matrix: "ExternalMatrix", offsets: None = None
    ) -> Iterator[Array]:
        *_, raw_predictions = self.iter_staged_raw_predictions(backend, matrix)
        yield raw_predictions

    def iter_staged_raw_predictions(
        self, backend: Backend, matrix: "ExternalMatrix", offsets: None = None
    ) -> Iterator[Array]:
        raw_predictions = initialize_raw_predictions(backend.device, self.baseline, matrix.n_rows)
        return self._accumulate_predictions(backend, matrix, raw_predictions)

    def _accumulate_predictions(
        self, backend: Backend, matrix: "ExternalMatrix", out: Array
    ) -> Iterator[Array]:
        """Add each estimator's raw predictions to `out`, and yield `out` after each."""
        for index, estimator in enumerate(self.estimators):
            increments = estimator.predict_raw(matrix.host_input)
            first_output = index * len(increments) % out.shape[0]
            outputs = slice(first_output, first_output + len(increments))
            out[outputs, :] = out[outputs, :] + backend.device.to_device(increments)
            yield out
