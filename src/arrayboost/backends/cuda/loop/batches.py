"""Batches of iterations: two calls from the host for each iteration, and one download for all."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

from arrayboost.arrays import Array, HostArray, to_host
from arrayboost.backends.cuda import launch_config
from arrayboost.backends.cuda.device_tree import DeviceTree
from arrayboost.backends.cuda.graph_capture import GraphCapture
from arrayboost.backends.cuda.launch_config import count_blocks
from arrayboost.backends.cuda.loop.record import Record
from arrayboost.backends.cuda.loop.trees import IterationTrees
from arrayboost.backends.fused_boosting import FusedBooster


class CudaBooster[Iteration](FusedBooster[Iteration]):
    trees: IterationTrees
    """Set by the subclass. After an overflow, its iterations must leave its state unchanged."""

    def __init__(self, tree: DeviceTree, trees_per_iteration: int) -> None:
        self.device, self.launch = tree.device, tree.launch
        self.record, self.capture = Record(tree.device), GraphCapture(tree.buffers)
        self.seed = tree.device.empty(1, tree.device.xp.int64)
        """The current iteration's seed."""
        self.n_elements = tree.layout.n_rows * tree.layout.n_features * trees_per_iteration
        self.is_host_bound = self.n_elements < launch_config.MAX_HOST_BOUND_ELEMENTS
        self._n_submitted = 0

    @abstractmethod
    def launch_initialization(self) -> None:
        """Establish what an iteration expects its predecessor to have left."""

    @abstractmethod
    def launch_iteration(self) -> None: ...

    @abstractmethod
    def decode_record(self, words: HostArray) -> Iteration: ...

    @cached_property
    def batch_size(self) -> int:  # type: ignore[override]
        limits = (
            launch_config.MAX_BATCH_ITERATIONS,
            launch_config.MAX_BATCH_ELEMENTS // self.n_elements,
            launch_config.MAX_BATCH_RECORD_BYTES // (8 * self.record.size),
        )
        return max(1, min(limits))

    @cached_property
    def _saved_records(self) -> Array:
        return self.device.empty((self.batch_size, self.record.size), self.device.xp.int64)

    def submit(self, seeds: Sequence[int]) -> None:
        if not self._n_submitted:
            self.launch_initialization()
        saved_record = None
        for index, seed in enumerate(seeds):
            self._start_iteration(saved_record, seed)
            self.capture.run(self.launch_iteration)
            saved_record = self._saved_records[index]
        self._start_iteration(saved_record, 0)
        self._n_submitted = len(seeds)

    def collect(self) -> list[Iteration]:
        """Omit the iterations from the first in which a tree overflowed."""
        growth, iterations, n_required_levels = self.trees.growth, [], 0
        for words in to_host(self._saved_records[: self._n_submitted]):
            n_required_levels = max(n_required_levels, self.trees.decode_required_levels(words))
            if n_required_levels > growth.n_levels:
                break
            iterations.append(self.decode_record(words))
        if growth.adapt_levels(n_required_levels):
            self.capture = GraphCapture(self.capture.buffers)
        return iterations

    def _start_iteration(self, saved_record: Array | None, seed: int) -> None:
        record = self.record
        arguments = record.size, record.words, saved_record, seed, self.seed
        self.launch("start_iteration", count_blocks(record.size), *arguments)
