"""The extension of `TreeBuilder` for data-parallel training, where it holds one shard of rows."""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from arrayboost.arrays import HostArray
from arrayboost.backends.records import HistogramBatch, SplitCandidates

type Allreduce = Callable[[HostArray], HostArray]
"""Sums an integer array over all workers. It may overwrite its argument."""


class SparseHistograms(NamedTuple):
    """The nonempty bins of some nodes and features, ordered by node and then by feature."""

    counts: HostArray
    """(n_nodes, n_features): the number of entries of each histogram."""
    bin_indices: HostArray
    sums: HostArray
    """(n_entries, n_stats) quantized statistics."""


class SupportsAllreduce:
    """The caller reads every level, so `get_level_width` must be exact."""

    @abstractmethod
    def count_rows(self, depth: int) -> HostArray:
        """Return the number of local rows in each node at `depth`."""

    @abstractmethod
    def build_distributed_histograms(
        self, batch: HistogramBatch, node_sizes: HostArray, allreduce: Allreduce
    ) -> None:
        """Like `build_histograms`, but sum the histograms over all workers with `allreduce`.

        `node_sizes` estimates the global row count of each node in the level. It is identical on
        all workers, so all build the same one of two siblings.
        """

    @abstractmethod
    def build_sparse_histograms(
        self, depth: int, positions: HostArray, features: HostArray
    ) -> SparseHistograms:
        """Build local histograms of `features[i]` for the node at `positions[i]` in the level."""

    @abstractmethod
    def set_split_candidates(self, candidates: SplitCandidates) -> None:
        """Store candidates that were found elsewhere, instead of calling `find_splits_*`."""
