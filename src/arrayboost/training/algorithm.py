"""An algorithm defines one iteration of training. `loop.train` runs the iterations."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from arrayboost.model.ensemble import TreeEnsemble
from arrayboost.model.estimator_ensemble import EstimatorEnsemble
from arrayboost.model.history import History

type Ensemble = TreeEnsemble | EstimatorEnsemble
type BaseEstimators = list[Any]
"""Each is a `Tree` or, if AdaBoost boosts an external estimator, a `WeightedEstimator`."""


class TrainingAlgorithm(ABC):
    stop_reason: str | None = None
    """Set by an iteration after which the algorithm cannot continue."""

    def schedule(self, seeds: Iterable[int]) -> None:  # noqa: B027
        """Announce the seeds of the coming iterations, so that the algorithm may work ahead."""

    @abstractmethod
    def run_iteration(self, seed: int, history: History) -> BaseEstimators | None:
        """Return the estimators of one iteration, and append its metrics to `history`.

        `seed` determines every random choice. To reject the iteration, set `stop_reason` and
        return None.
        """


class EnsembleAlgorithm(TrainingAlgorithm):
    """An algorithm whose estimators form a model, unlike those of cross-validation."""

    @abstractmethod
    def resume(self, ensemble: Ensemble, history: History) -> None:
        """Restore the state that training `ensemble` on these rows would have left."""

    @abstractmethod
    def build_ensemble(self, estimators: BaseEstimators) -> Ensemble: ...
