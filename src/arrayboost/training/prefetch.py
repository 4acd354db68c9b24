"""Iterations that a fused booster runs ahead of the training loop.

The loop and its callbacks still see one iteration at a time. If they stop, the iterations that
were run ahead are discarded, so the model does not depend on the size of a batch.
"""

from collections import deque
from collections.abc import Iterable
from itertools import islice

from arrayboost.backends.fused_boosting import FusedBooster


class IterationPrefetcher[Iteration]:
    def __init__(
        self, booster: FusedBooster[Iteration], seeds: Iterable[int], overlaps_host: bool
    ) -> None:
        """With `overlaps_host`, a batch is submitted before the last one's results are handled.

        That hides the host's work, but wastes the batch if training stops.
        """
        self.booster, self._seeds, self._overlaps_host = booster, iter(seeds), overlaps_host
        self._submitted_seeds: list[int] = []
        self._results: deque[Iteration] = deque()
        self._is_pending = False

    def request_next(self) -> None:
        """Start the next iteration, unless it has started, without waiting for it."""
        if not self._results and not self._is_pending:
            self._submit_batch()

    def get_next(self) -> Iteration:
        while not self._results:
            self.request_next()
            self._results.extend(self.booster.collect())
            self._is_pending = False
            del self._submitted_seeds[: len(self._results)]
            if self._overlaps_host:
                self._submit_batch()
        return self._results.popleft()

    def _submit_batch(self) -> None:
        seeds = self._submitted_seeds
        seeds += islice(self._seeds, self.booster.batch_size - len(seeds))
        if seeds:
            self.booster.submit(seeds)
            self._is_pending = True
