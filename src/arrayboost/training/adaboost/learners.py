"""A weak learner fits the estimators that AdaBoost boosts: built-in trees or external ones."""

from abc import ABC, abstractmethod
from typing import Any

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.interface import Backend
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.data.weights import Weights
from arrayboost.model.ensemble import Tree, TreeEnsemble
from arrayboost.training.algorithm import Ensemble
from arrayboost.tree.fitters import ClassificationTreeFitter, TreeFitter

MAX_DEPTH_WITHOUT_RESAMPLING = 4


class WeakLearner(ABC):
    backend: Backend
    raw: RawDataset
    training_input: Any
    """The result of `prepare_input` for `raw`."""
    supports_sample_weight = False
    """Whether a regressor is known to accept sample weights. A classifier must."""
    needs_resampling = True
    """Whether a regressor is fitted to a bootstrap sample, as in Drucker's paper."""

    @property
    @abstractmethod
    def scratch(self) -> Array:
        """A float64 for each row, which the caller may use until the next `fit`."""

    @abstractmethod
    def fit(self, real_weights: Array | None, sample: Weights, seed: int) -> tuple[Any, Array]:
        """Return a new estimator, and its class index or value for each training row.

        A row's weight is `real_weights` times `sample.frequency_weights`. The next call may
        overwrite the predictions.
        """

    @abstractmethod
    def set_class_scores(self, estimator: Any, class_scores: HostArray) -> Any:
        """Return `estimator`, with raw predictions of `class_scores[:, k]` for its class k."""

    @abstractmethod
    def build_ensemble(self, estimators: list[Any], baseline: HostArray) -> Ensemble: ...

    @abstractmethod
    def prepare_input(self, raw: RawDataset) -> Any:
        """Convert `raw` to the form that the ensemble's `add_predictions` takes."""


class TreeLearner(WeakLearner):
    supports_sample_weight = True

    def __init__(self, fitter: TreeFitter) -> None:
        self.fitter, self.backend = fitter, fitter.backend
        self.training_input, self.raw = fitter.dataset, fitter.dataset.raw
        # A deep tree fits every row whatever its weight. Resampling adds noise to a shallow one.
        self.needs_resampling = (
            fitter.grower.tree_params.effective_max_depth > MAX_DEPTH_WITHOUT_RESAMPLING
        )

    @property
    def scratch(self) -> Array:
        # The fitter does not read its gradient statistics again once a tree is grown.
        return self.fitter.gradient_stats[1, :]

    def fit(self, real_weights: Array | None, sample: Weights, seed: int) -> tuple[Tree, Array]:
        tree = self.fitter.fit(real_weights, sample, seed)
        device, leaves = self.backend.device, self.fitter.grower.leaves
        if isinstance(self.fitter, ClassificationTreeFitter):
            leaf_classes = tree.values.argmax(axis=0)
            device_classes = device.xp.astype(device.to_device(leaf_classes), self.raw.y.dtype)
            predictions = self.backend.take(device_classes, leaves)
            return tree._replace(values=leaf_classes[None, :]), predictions
        buffer = self.fitter.gradient_stats
        buffer[0, :] = 0.0
        self.backend.add_leaf_values(device.to_device(tree.values[0]), leaves, buffer, 0)
        return tree, buffer[0, :]

    def set_class_scores(self, estimator: Tree, class_scores: HostArray) -> Tree:
        return estimator._replace(values=class_scores[:, estimator.values[0]])

    def build_ensemble(self, estimators: list[Tree], baseline: HostArray) -> TreeEnsemble:
        return TreeEnsemble.from_trees(self.training_input.bin_mapper, baseline, estimators)

    def prepare_input(self, raw: RawDataset) -> BinnedDataset:
        return BinnedDataset.build_from_reference(self.backend, raw, self.training_input.bin_mapper)
