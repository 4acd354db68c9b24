"""The state of the training loop, which callbacks read and update and `train` returns."""

from copy import copy
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from arrayboost.model.history import History
from arrayboost.training.algorithm import BaseEstimators, TrainingAlgorithm


class EarlyStoppingState(NamedTuple):
    """Early stopping's state at the best iteration. A model file stores it as a list."""

    best_loss: float
    threshold: float
    """The loss below which an iteration counts as an improvement."""
    n_iter_without_improvement: int


@dataclass
class TrainingState[A: TrainingAlgorithm]:
    """It covers one call of `train`, and so excludes the iterations before a warm start."""

    algorithm: A
    iterations: range
    label: str
    """Names the loop in a progress bar."""
    estimators: list[BaseEstimators] = field(default_factory=list)
    """Those of each completed iteration."""
    history: History = field(default_factory=History)
    early_stop_reason: str | None = None
    """Set by a callback when a held-out score has stopped improving."""
    interrupt_reason: str | None = None
    """Set by a callback to end a fit that a warm start may finish later."""
    n_best_iterations: int | None = None
    """With early stopping, the number of completed iterations up to the best one."""
    early_stopping: EarlyStoppingState | None = None

    @property
    def n_completed(self) -> int:
        return len(self.estimators)

    @property
    def stop_reason(self) -> str | None:
        return self.early_stop_reason or self.algorithm.stop_reason or self.interrupt_reason

    @property
    def is_truncated(self) -> bool:
        """Whether early stopping discards the last completed iterations."""
        return self.n_best_iterations is not None and self.n_best_iterations < self.n_completed

    def get_best_estimators(self) -> BaseEstimators:
        """Return the estimators up to the best iteration, or all without early stopping."""
        best_iterations = self.estimators[: self.n_best_iterations]
        return [estimator for iteration in best_iterations for estimator in iteration]

    def take_snapshot(self) -> Self:
        """Return a copy that later iterations do not change, to build a model from.

        It shares the algorithm's arrays, so it is cheap, but it cannot continue training.
        """
        return replace(
            self,
            algorithm=copy(self.algorithm),
            estimators=self.estimators.copy(),
            history=self.history.truncate(self.n_completed),
        )
