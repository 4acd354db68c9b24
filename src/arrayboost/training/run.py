"""A training run is one call to `fit`: it appends iterations to a model, or starts a new one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from arrayboost.data.named_columns import NamedColumns
from arrayboost.model.fit_result import FitResult, FitSegment, ResumeState
from arrayboost.model.history import History
from arrayboost.model.model import Model
from arrayboost.training.algorithm import Ensemble, EnsembleAlgorithm
from arrayboost.training.callbacks.base import TrainingCallback
from arrayboost.training.callbacks.early_stopping import EarlyStopping
from arrayboost.training.callbacks.evaluation import EvaluationMonitor
from arrayboost.training.evaluator import Evaluators
from arrayboost.training.loop import train
from arrayboost.training.state import TrainingState

type ModelFactory = Callable[[Ensemble, History], Model]


class Fit(NamedTuple):
    """All the state of a fitted estimator."""

    model: Model
    result: FitResult


class FitStart(NamedTuple):
    """The state that a fit starts from. Without a warm start, `result` holds only the seed."""

    model: Model | None
    result: FitResult
    named_columns: NamedColumns | None = None
    """The columns of X that `fit`'s arguments named. None keeps those of `model`."""


class FitMonitor(NamedTuple):
    """The callbacks of a fit."""

    progress: TrainingCallback
    """Observes every training loop, including those of cross-validation and calibration."""
    create_callbacks: Callable[["TrainingRun[Any]"], Sequence[TrainingCallback]] = lambda run: ()
    """Creates the callbacks of the loop that trains the model itself."""


@dataclass(frozen=True)
class TrainingRun[E: Ensemble]:
    previous: E | None
    """The ensemble that a warm start continues, aligned to the new bins; otherwise None."""
    result: FitResult
    """The result so far, to which the new iterations are added."""
    monitor: FitMonitor
    create_model: ModelFactory
    tree_params: Mapping[str, Any] = field(default_factory=dict)
    """The decision tree estimator's parameters, not `TreeParams`, for this run's `FitSegment`."""

    @property
    def n_previous(self) -> int:
        return 0 if self.previous is None else int(self.previous.n_iterations)

    @property
    def previous_history(self) -> History:
        """The history of the previous ensemble, without iterations that early stopping removed."""
        return self.result.history.truncate(self.n_previous)

    def train(
        self,
        algorithm: EnsembleAlgorithm,
        n_iterations: int,
        evaluators: Evaluators | None = None,
    ) -> Fit:
        """Train until the model has `n_iterations` in all, or until there is a reason to stop."""
        if n_iterations < self.n_previous:
            raise ValueError(
                f"n_estimators is {n_iterations}, but warm_start continues a model that already "
                f"has {self.n_previous} iterations."
            )
        if self.previous is not None:
            algorithm.resume(self.previous, self.previous_history)
        callbacks = [
            *self._create_evaluation_callbacks(evaluators),
            *self.monitor.create_callbacks(self),
            self.monitor.progress,
        ]
        iterations = range(self.n_previous, n_iterations)
        return self._build_fit(train(algorithm, iterations, self.result.seed, callbacks))

    def build_checkpoint(self, state: TrainingState[Any]) -> Fit:
        """Return the fit so far, which a warm start can finish as if it were uninterrupted."""
        reason = f"a checkpoint after iteration {self.n_previous + state.n_completed}"
        return self._build_fit(replace(state, interrupt_reason=reason))

    def _create_evaluation_callbacks(self, evaluators: Evaluators | None) -> list[TrainingCallback]:
        return []

    def _build_fit(self, state: TrainingState[Any]) -> Fit:
        ensemble: Ensemble | None = self.previous
        segments = self.result.segments
        if estimators := state.get_best_estimators():
            added = state.algorithm.build_ensemble(estimators)
            ensemble = added if ensemble is None else ensemble.concatenate(added)
            segments += (FitSegment(self.n_previous, self.tree_params),)
        assert ensemble is not None
        history = self.previous_history.concatenate(state.history)
        result = replace(self.result, history=history, segments=segments)
        return Fit(self.create_model(ensemble, history), result)


@dataclass(frozen=True)
class BoostingRun[E: Ensemble](TrainingRun[E]):
    """A run with validation scores and early stopping, which records why it ended."""

    n_iter_no_change: int | None = None
    tol: float = 0.0

    def _create_evaluation_callbacks(self, evaluators: Evaluators | None) -> list[TrainingCallback]:
        if evaluators is None:
            return []
        evaluation = EvaluationMonitor(evaluators)
        if self.previous is not None:
            evaluation.resume(self.previous, self.previous_history)
        if not self.n_iter_no_change:
            return [evaluation]
        evaluator = evaluators.get_stopping_evaluator()
        stopping = EarlyStopping(evaluator, self.n_iter_no_change, self.tol)
        if self.previous is not None:
            resume_state = self.result.resume_state
            saved = resume_state.early_stopping if resume_state else None
            stopping.resume(self.previous_history, saved)
        return [evaluation, stopping]

    def _build_fit(self, state: TrainingState[Any]) -> Fit:
        model, result = super()._build_fit(state)
        stop_reason = state.stop_reason or f"all {state.iterations.stop} iterations were completed"
        if state.is_truncated:
            stop_reason += f"; the model was truncated to its best iteration, {model.n_iterations}"
        resume_state = None
        if state.interrupt_reason:
            # The stop reason is only recorded: `algorithm.resume` derives it from the history.
            resume_state = ResumeState(
                tuple(state.early_stopping) if state.early_stopping else None,
                None if state.is_truncated else state.algorithm.stop_reason,
            )
        return Fit(model, replace(result, stop_reason=stop_reason, resume_state=resume_state))
