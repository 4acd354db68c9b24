"""The callback that shows a progress bar for each training loop of a fit."""

import sys
import time
from collections.abc import Iterable
from typing import Any

from tqdm.auto import tqdm

from arrayboost.training.callbacks.base import TrainingCallback
from arrayboost.training.state import TrainingState

DELAY_SECONDS = 3.0


class _UnmonitoredBar(tqdm):
    monitor_interval = 0  # The monitor thread would outlive the fit.


class ProgressBar(TrainingCallback):
    """If `verbose` is None, bars appear only in a terminal or notebook, after `DELAY_SECONDS`.

    The delay counts from construction, so create it when the fit starts.
    """

    def __init__(self, verbose: int | None) -> None:
        is_interactive = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self.is_verbose = bool(verbose)
        self.is_enabled = is_interactive if verbose is None else self.is_verbose
        self.display_time = time.monotonic() + (0 if verbose else DELAY_SECONDS)
        self._bar: tqdm | None = None

    def create_bar(self, items: Iterable[Any], label: str, **options: Any) -> tqdm:
        delay = max(self.display_time - time.monotonic(), 0)
        return _UnmonitoredBar(items, label, delay=delay, leave=self.is_verbose, **options)

    def track(self, batches: Iterable[Any], label: str, count: int | None) -> Iterable[Any]:
        """Show the progress of a pass over `count` batches of the input."""
        if not self.is_enabled:
            return batches
        return self.create_bar(batches, label, total=count, unit="batch")

    def before_training(self, state: TrainingState[Any]) -> None:
        if self.is_enabled:
            self._bar = self.create_bar(state.iterations, state.label)

    def after_iteration(self, state: TrainingState[Any]) -> None:
        if self._bar is not None:
            self._bar.update()

    def after_training(self, state: TrainingState[Any]) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
