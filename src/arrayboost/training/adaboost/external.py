"""The weak learner that fits clones of an external estimator, such as one of scikit-learn's."""

from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from arrayboost.arrays import Array, HostArray, to_host
from arrayboost.backends.common.hashing import hash_random
from arrayboost.backends.interface import Backend
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.data.weights import Weights
from arrayboost.model.estimator_ensemble import EstimatorEnsemble, WeightedEstimator
from arrayboost.sklearn_compat import select_rows
from arrayboost.training.adaboost.learners import WeakLearner


class ExternalLearner(WeakLearner):
    def __init__(
        self, backend: Backend, raw: RawDataset, estimator: Any, classes: HostArray | None
    ) -> None:
        """`raw` must hold an `ExternalMatrix`. `classes` is None for regression."""
        if classes is not None and not has_fit_parameter(estimator, "sample_weight"):
            raise ValueError(
                f"{type(estimator).__name__} doesn't support sample_weight, which AdaBoost needs."
            )
        self.backend, self.raw, self.estimator, self.classes = backend, raw, estimator, classes
        self.training_input = self.prepare_input(raw)
        self.y = to_host(raw.y) if classes is None else classes[to_host(raw.y)]

    @cached_property
    def scratch(self) -> Array:
        return self.backend.device.empty(self.raw.matrix.n_rows, self.backend.device.xp.float64)

    def fit(
        self, real_weights: Array | None, sample: Weights, seed: int
    ) -> tuple[WeightedEstimator, Array]:
        estimator, X = _clone_with_seed(self.estimator, seed), self.training_input.host_input
        frequency_weights = to_host(sample.frequency_weights)
        if real_weights is None:
            indices = np.repeat(np.arange(len(frequency_weights)), frequency_weights)
            estimator.fit(select_rows(X, indices), self.y[indices])
        else:
            estimator.fit(X, self.y, sample_weight=to_host(real_weights) * frequency_weights)
        weighted = WeightedEstimator(estimator, self.classes)
        return weighted, self.backend.device.to_device(weighted.predict_encoded(X))

    def set_class_scores(
        self, estimator: WeightedEstimator, class_scores: HostArray
    ) -> WeightedEstimator:
        return estimator._replace(class_scores=class_scores)

    def build_ensemble(
        self, estimators: list[WeightedEstimator], baseline: HostArray
    ) -> EstimatorEnsemble:
        return EstimatorEnsemble(baseline, estimators)

    def prepare_input(self, raw: RawDataset) -> Any:
        return raw.matrix


def _clone_with_seed(estimator: Any, seed: int) -> Any:
    """Give every `random_state`, including nested ones, a distinct value derived from `seed`."""
    cloned = clone(estimator)
    names = sorted(name for name in cloned.get_params() if name.split("__")[-1] == "random_state")
    return cloned.set_params(**{name: hash_random(seed, k) >> 1 for k, name in enumerate(names)})
