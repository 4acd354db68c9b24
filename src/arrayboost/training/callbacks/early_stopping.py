"""Early stopping: end training when the validation score has stopped improving."""

import math
from collections.abc import Sequence
from typing import Any

from arrayboost.model.history import History
from arrayboost.training.callbacks.base import TrainingCallback
from arrayboost.training.evaluator import Evaluator
from arrayboost.training.state import EarlyStoppingState, TrainingState


class EarlyStopping(TrainingCallback):
    """It reads the scores that an `EvaluationMonitor` records, and so must come after one.

    An iteration is an improvement if it lowers the loss by a fraction `tol` of the loss at the
    previous improvement, so smaller gains accumulate until they count. Iterations are counted
    from the start of this call of `train`; those before a warm start have indices up to 0.
    """

    def __init__(self, evaluator: Evaluator, n_iter_no_change: int, tol: float) -> None:
        self.evaluator, self.n_iter_no_change, self.tol = evaluator, n_iter_no_change, tol
        self.best_loss = self.threshold = math.inf
        self.best_iteration = self.last_improvement = 0

    def resume(self, history: History, resume_state: Sequence[float] | None = None) -> None:
        """Continue a warm start, after `EvaluationMonitor.resume` has updated the evaluator.

        `resume_state` is the `EarlyStoppingState` that an interrupted fit saved.
        """
        self.best_loss = self.evaluator.convert_to_loss(self.evaluator.compute_score())
        self.threshold = self._compute_threshold(self.best_loss)
        # On other validation rows the best loss differs, and the count restarts from 0.
        if resume_state and resume_state[0] == self.best_loss:
            _, self.threshold, n_iter_without_improvement = resume_state
            self.last_improvement = -int(n_iter_without_improvement)
            losses = [*map(self.evaluator.convert_to_loss, history.validation_score)]
            self._replay_if_stale(losses)

    def before_training(self, state: TrainingState[Any]) -> None:
        self._update_state(state)

    def after_iteration(self, state: TrainingState[Any]) -> None:
        loss = self.evaluator.convert_to_loss(state.history.validation_score[-1])
        if loss < self.best_loss:
            self.best_loss, self.best_iteration = loss, state.n_completed
        self._record_improvement(loss, state.n_completed)
        self._update_state(state)

    def _update_state(self, state: TrainingState[Any]) -> None:
        state.n_best_iterations = self.best_iteration
        state.early_stopping = EarlyStoppingState(
            self.best_loss, self.threshold, self.best_iteration - self.last_improvement
        )
        if state.n_completed - self.last_improvement >= self.n_iter_no_change:
            metric = "score" if self.evaluator.greater_is_better else "loss"
            state.early_stop_reason = (
                f"early stopping: the validation {metric} did not improve for "
                f"{self.n_iter_no_change} iterations"
            )

    def _replay_if_stale(self, losses: list[float]) -> None:
        """Rebuild a resumed state that was saved under another `tol` or another rule for it."""
        index = len(losses) - 1 + self.last_improvement
        if 0 <= index < len(losses) and self.threshold == self._compute_threshold(losses[index]):
            return
        self.threshold, self.last_improvement = self._compute_threshold(self.best_loss), 0
        if min(losses) == self.best_loss:
            self.threshold = math.inf
            for iteration, loss in enumerate(losses, 1 - len(losses)):
                self._record_improvement(loss, iteration)

    def _record_improvement(self, loss: float, iteration: int) -> None:
        if loss < self.threshold:
            self.threshold, self.last_improvement = self._compute_threshold(loss), iteration

    def _compute_threshold(self, loss: float) -> float:
        return loss - self.tol * abs(loss)
