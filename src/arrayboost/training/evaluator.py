"""An evaluator computes one metric of a growing ensemble on one data set."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from arrayboost.arrays import Array
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.model.history import History


class PredictionTracker(Protocol):
    """It keeps a data set's raw predictions, so an update costs only the new estimators."""

    raw: RawDataset

    def update(self, ensemble: Any, history: History) -> None:
        """Add the predictions of `ensemble`, which holds the last iterations of `history`."""

    def get_raw_predictions(self) -> Array:
        """Return an (output, row) array, which the caller must not modify."""


class Evaluator(ABC):
    greater_is_better = False
    perfect_score = 0.0

    @abstractmethod
    def compute_score(self) -> float: ...

    def convert_to_loss(self, score: float) -> float:
        """Return the distance of `score` from `perfect_score`, so that lower is better."""
        difference = score - self.perfect_score
        return -difference if self.greater_is_better else difference


class TrackingEvaluator(Evaluator):
    """The evaluator of an algorithm's own loss, which is also its `PredictionTracker`."""

    raw: RawDataset

    @abstractmethod
    def update(self, ensemble: Any, history: History) -> None: ...

    @abstractmethod
    def get_raw_predictions(self) -> Array: ...


@dataclass
class EvaluationSet:
    tracker: PredictionTracker
    evaluators: dict[str, Evaluator]
    """By metric name. They read the predictions of `tracker`."""
    recorded_scores: dict[str, float] | None = None
    """The latest iteration's, once a fused booster has taken over the raw predictions."""

    def update(self, ensemble: Any, history: History) -> None:
        if self.recorded_scores is None:
            self.tracker.update(ensemble, history)

    def compute_score(self, name: str) -> float:
        if self.recorded_scores is None:
            return self.evaluators[name].compute_score()
        return self.recorded_scores[name]


class Evaluators(NamedTuple):
    sets: Sequence[EvaluationSet]
    """At least one. All have the same metrics."""
    train: TrackingEvaluator | None = None
    """None if the algorithm records `History.train_score` itself."""

    def get_stopping_evaluator(self) -> Evaluator:
        """Return that of the first metric on the last set, for `History.validation_score`."""
        return next(iter(self.sets[-1].evaluators.values()))
