"""Query groups for learning to rank, and the Array API operations on them.

Rows are listed query by query. An index here is a position in that list, and `QueryGroups.rows`
maps it to a row of the dataset. A rank is a position within one query.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from arrayboost.arrays import Array, ArrayDevice
from arrayboost.backends.common.fixed_point import compute_dcg_loss, quantize_score
from arrayboost.backends.common.primitives import to_int


class QueryGroups(NamedTuple):
    bounds: Array
    """(n_queries + 1,): query q has the indices from `bounds[q]` to `bounds[q + 1]`."""
    rows: Array
    """(n_rows,) the dataset row at each index."""
    gains: Array
    """(n_rows,) the relevance gain at each index."""
    discounts: Array
    """The DCG discount of each rank."""
    ideal_dcgs: Array
    """(n_queries,) the ideal DCG over the top ranks, from which pairs are formed."""


class IdealRanking(NamedTuple):
    """The ideal order of each query, truncated at the NDCG cutoff."""

    bounds: Array
    gains: Array
    """Query q has the gains from `bounds[q]` to `bounds[q + 1]`, divided by `dcgs[q]`."""
    dcgs: Array
    quantized_weights: Array
    """(n_queries,) the quantized weight of each query, as a float."""
    weight_scale: float
    """Scales weighted DCG losses to integers whose total fits in int64."""


class ScoreQuantizer(NamedTuple):
    """Maps a score to the integer sort key `(max_score - score) * scale`."""

    max_score: float
    scale: float


def create_score_quantizer(min_score: float, max_score: float, score_bits: int) -> ScoreQuantizer:
    """Return the quantizer to keys of `score_bits` bits, on the host or in a kernel."""
    return ScoreQuantizer(max_score, ((1 << score_bits) - 1) / max(max_score - min_score, 1e-200))


class RankedRows(NamedTuple):
    """Arrays of shape (n_rows,), ordered by query and then by decreasing score."""

    row_indices: Array
    query_starts: Array
    query_stops: Array
    """The row's query has the indices from `query_starts` to `query_stops`."""
    gains: Array
    scores: Array
    discounts: Array


@dataclass(frozen=True)
class QueryRanker:
    """Ranks the rows of every query.

    The per-row arrays are computed on first use, so backends with their own ranking kernels do not
    allocate them.
    """

    device: ArrayDevice
    groups: QueryGroups
    ideal: IdealRanking
    score_bits: int
    rank_bits: int

    def rank_rows(self, scores: Array, quantizer: ScoreQuantizer) -> Array:
        """Return the indices, stably sorted by decreasing score within each query."""
        xp = self.device.xp
        quantized_scores = quantize_score(
            xp.take(scores, self.groups.rows), quantizer.max_score, quantizer.scale
        )
        # One integer sort ranks all queries: a key packs the query, the score and the offset.
        sorted_keys = xp.sort(self._base_keys | (quantized_scores << self.rank_bits), stable=False)
        ranked_indices = self._query_starts + (sorted_keys & ((1 << self.rank_bits) - 1))
        return xp.astype(ranked_indices, xp.int32)

    def gather_ranked_rows(self, scores: Array, ranked_indices: Array) -> RankedRows:
        take, (stops, dcgs, discounts) = self.device.xp.take, self._pair_arrays
        rows = take(self.groups.rows, ranked_indices)
        gains = take(self.groups.gains, ranked_indices) / dcgs
        return RankedRows(rows, self._query_starts, stops, gains, take(scores, rows), discounts)

    def sum_dcg_losses(self, ranked_indices: Array) -> int:
        """Return the quantized, weighted sum of 1 - NDCG over the queries."""
        xp, (indices, dcgs, rank_weights) = self.device.xp, self._ndcg_arrays
        gains = xp.take(self.groups.gains, xp.take(ranked_indices, indices)) / dcgs
        return int(xp.sum(compute_dcg_loss(self.ideal.gains, gains, rank_weights)))

    @cached_property
    def _query_starts(self) -> Array:
        return self.groups.bounds[expand_segments(self.groups.bounds)[0]]

    @cached_property
    def _base_keys(self) -> Array:
        queries, ranks = expand_segments(self.groups.bounds)
        return (queries << (self.score_bits + self.rank_bits)) | ranks

    @cached_property
    def _pair_arrays(self) -> tuple[Array, Array, Array]:
        groups, (queries, ranks) = self.groups, expand_segments(self.groups.bounds)
        return groups.bounds[queries + 1], groups.ideal_dcgs[queries], groups.discounts[ranks]

    @cached_property
    def _ndcg_arrays(self) -> tuple[Array, Array, Array]:
        ideal, (queries, ranks) = self.ideal, expand_segments(self.ideal.bounds)
        rank_weights = (
            self.groups.discounts[ranks] * ideal.quantized_weights[queries] * ideal.weight_scale
        )
        return self.groups.bounds[queries] + ranks, ideal.dcgs[queries], rank_weights


def expand_segments(bounds: Array) -> tuple[Array, Array]:
    """Return the segment of each index below `bounds[-1]`, and its offset in that segment."""
    device = ArrayDevice.from_array(bounds)
    indices = device.arange(int(bounds[-1]))
    segments = to_int(device.xp.searchsorted(bounds, indices, side="right")) - 1
    return segments, indices - bounds[segments]
