"""User callbacks: functions that observe, copy or stop a fit after each iteration."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from os import PathLike
from typing import Any

from arrayboost.arrays import HostArray
from arrayboost.model.history import EvalsResult, History
from arrayboost.training.callbacks.base import TrainingCallback
from arrayboost.training.run import Fit, TrainingRun
from arrayboost.training.state import TrainingState


class FitSoFar:
    """The argument of a callback: the state of a fit after an iteration.

    The fit creates it. Its methods can be called only until the callback returns.

    Parameters
    ----------
    round : int
        The number of completed iterations.
    n_rounds : int
        The maximum number of iterations.
    curves : dict of str to ndarray
        The learning curves so far.
    copy : callable
        Returns the fitted estimator for :meth:`model`.
    evals_result : dict, default=None
        The scores of the evaluation sets so far.

    Attributes
    ----------
    round : int
        The number of completed iterations, including those before a warm start.
    n_rounds : int
        The maximum number of iterations.
    curves : dict of str to ndarray
        The estimator's ``curves_`` so far, as NumPy arrays.
    evals_result : dict
        The estimator's ``evals_result_`` so far. It is empty without validation data.
    """

    def __init__(
        self,
        round: int,
        n_rounds: int,
        curves: dict[str, HostArray],
        copy: Callable[[], Any],
        evals_result: EvalsResult | None = None,
    ) -> None:
        self.round, self.n_rounds, self.curves = round, n_rounds, curves
        self.evals_result = evals_result or {}
        self._copy_estimator: Callable[[], Any] | None = copy
        self._stop_reason: str | None = None

    def model(self) -> Any:
        """Copy the estimator, as if the fit had stopped after this iteration.

        Fitting the copy on the same data with ``warm_start=True`` gives the model that this fit
        will give.

        Returns
        -------
        estimator
            A separate, fitted estimator.
        """
        return self._require_active()()

    def stop(self, reason: str = "") -> None:
        """End the fit after this iteration.

        Parameters
        ----------
        reason : str, default=""
            Included in ``stop_reason_``.
        """
        self._require_active()
        self._stop_reason = "a callback stopped the fit" + (f" ({reason})" if reason else "")

    def _require_active(self) -> Callable[[], Any]:
        if self._copy_estimator is None:
            raise RuntimeError(
                "That iteration is over. Call model() or stop() inside the callback."
            )
        return self._copy_estimator


type Callback = Callable[[FitSoFar], object]
type IterationHandler = Callable[[int, int, History, Callable[[], Fit]], str | None]
"""Takes the completed and maximum iterations, the history so far and a checkpoint factory.

It returns a reason to stop, or None.
"""


@dataclass(frozen=True)
class Checkpoint:
    """A callback that saves the model periodically, replacing the file that it saved before.

    Parameters
    ----------
    path : str or path-like
        The path of the model file.
    every : int, default=100
        The number of iterations between saves.
    """

    path: str | PathLike[str]
    every: int = 100

    def __post_init__(self) -> None:
        if not isinstance(self.every, Integral) or self.every < 1:
            raise ValueError(f"every must be an integer, at least 1; got {self.every!r}.")

    def __call__(self, fit: FitSoFar) -> None:
        """Save the model if the number of completed iterations is a multiple of ``every``.

        Parameters
        ----------
        fit : FitSoFar
            The state of the fit.
        """
        if fit.round % self.every == 0:
            fit.model().save(self.path)


def check_callbacks(callbacks: Any) -> list[Callback]:
    if callbacks is None:
        return []
    functions = list(callbacks) if isinstance(callbacks, list | tuple) else [callbacks]
    if not all(callable(function) and not isinstance(function, type) for function in functions):
        raise ValueError(
            f"callbacks must be a list of functions that take a FitSoFar; got {callbacks!r}."
        )
    return functions


@dataclass(frozen=True)
class CallbackContainer:
    """The `IterationHandler` that calls the user's callbacks."""

    callbacks: list[Callback]
    create_estimator: Callable[[Fit], Any]

    def __call__(
        self,
        n_completed: int,
        n_iterations: int,
        history: History,
        build_checkpoint: Callable[[], Fit],
    ) -> str | None:
        fit = FitSoFar(
            n_completed,
            n_iterations,
            history.get_curves(),
            lambda: self.create_estimator(build_checkpoint()),
            history.get_evals_result(),
        )
        try:
            for callback in self.callbacks:
                callback(fit)
        finally:
            # A callback may keep its argument, which must not keep the training data alive.
            fit._copy_estimator = None
        return fit._stop_reason


class IterationCallback(TrainingCallback):
    """Calls an `IterationHandler` from the training loop."""

    def __init__(self, handler: IterationHandler, run: TrainingRun[Any]) -> None:
        self.handler, self.run = handler, run
        self.n_previous, self.previous_history = run.n_previous, run.previous_history

    def after_iteration(self, state: TrainingState[Any]) -> None:
        state.interrupt_reason = self.handler(
            self.n_previous + state.n_completed,
            state.iterations.stop,
            self.previous_history.concatenate(state.history),
            lambda: self.run.build_checkpoint(state),
        )
