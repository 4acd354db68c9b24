"""The interface through which the training loop is observed and stopped."""

from typing import Any

from arrayboost.training.state import TrainingState


class TrainingCallback:
    """Every hook does nothing by default. To stop training, set a reason on the state."""

    def before_training(self, state: TrainingState[Any]) -> None:
        pass

    def before_iteration(self, state: TrainingState[Any]) -> None:
        pass

    def after_iteration(self, state: TrainingState[Any]) -> None:
        """Not called for an iteration that the algorithm rejected."""

    def after_training(self, state: TrainingState[Any]) -> None:
        """Also called if training raises an exception."""
