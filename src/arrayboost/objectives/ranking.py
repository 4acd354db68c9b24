"""LambdaMART's objective: a pairwise logistic loss, weighted by each swap's change in NDCG.

The rows are listed query by query. `bounds` arrays delimit segments of such a list: query q has
the positions from bounds[q] to bounds[q + 1].
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.common import portable_math
from arrayboost.backends.common.hashing import mix_bits
from arrayboost.backends.common.primitives import to_float, to_int
from arrayboost.backends.common.ranking import (
    IdealRanking,
    QueryGroups,
    QueryRanker,
    create_score_quantizer,
    expand_segments,
)
from arrayboost.backends.common.sorting import argsort_by_keys
from arrayboost.backends.fused_boosting import Objective, RankingObjective
from arrayboost.backends.interface import Backend
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.weights import Weights
from arrayboost.objectives.base import Gradients, Loss, MeanLosses
from arrayboost.tree.fitters import LN_2

MIN_TRUNCATION_LEVEL = 32
_DCG_SCALE, _LOSS_SCALE = 2.0**30, 2.0**56
"""The fixed-point scales of a query's DCG and of the mean loss."""
_SCRATCH_ELEMENTS_PER_ROW = 32


class Ndcg(NamedTuple):
    """The metric that is 1 minus the loss of `LambdaRank` at `cutoff`."""

    cutoff: int


class RankingInput(NamedTuple):
    scores: Array
    order: Array
    """The list's positions, sorted within each query by decreasing score."""


class LambdaRank(Loss):
    """The reported loss is 1 - NDCG at `cutoff`."""

    min_hessian = 1e-3
    max_delta_step = 5.0

    def __init__(self, backend: Backend, data: BinnedDataset, cutoff: int) -> None:
        self.cutoff = cutoff
        self.truncation_level = max(cutoff, MIN_TRUNCATION_LEVEL)
        """A pair has a gradient only if one of its rows ranks within this many of the top."""
        super().__init__(backend, data)

    def fit_intercept_only(self) -> HostArray:
        return np.zeros(1)

    def prepare_input(self, raw_predictions: Array) -> RankingInput:
        scores = raw_predictions[0, :]
        min_score, max_score = self.weights.shard.compute_min_max(scores)
        quantizer = create_score_quantizer(min_score, max_score, self.ranker.score_bits)
        return RankingInput(scores, self.backend.rank_queries(self.ranker, scores, quantizer))

    def compute_gradients(
        self, loss_input: RankingInput, output: int, sample: Weights, out: Array
    ) -> Gradients:
        self.backend.compute_pairwise_gradients(
            self.ranker, loss_input.scores, loss_input.order, self.truncation_level, out
        )
        return Gradients(out, output)

    def compute_mean_losses(self, loss_input: RankingInput, sample: Weights) -> MeanLosses:
        """NDCG is defined on whole queries, so `sample` is ignored."""
        local_sum = self.backend.sum_dcg_losses(self.ranker, loss_input.order)
        mean = self.weights.shard.sum(local_sum) / _LOSS_SCALE
        return MeanLosses(mean, mean)

    def describe_objective(self) -> Objective | None:
        return RankingObjective(self.ranker, self.truncation_level)

    def decode_mean_losses(self, sums: HostArray) -> MeanLosses:
        mean = int(sums[0]) / _LOSS_SCALE
        return MeanLosses(mean, mean)

    def _bind_data(self, data: BinnedDataset) -> None:
        super()._bind_data(data)
        device, xp, shard = self.backend.device, self.backend.device.xp, data.shard
        row_indices = xp.astype(self._sort_rows_by_query(data), xp.int32)
        bounds = self._find_query_bounds(xp.take(data.raw.queries, row_indices))
        query_sizes = bounds[1:] - bounds[:-1]
        n_ranks = int(shard.max(query_sizes))
        discounts = device.to_device(LN_2 / portable_math.log(np.arange(n_ranks) + 2.0))
        gains = device.empty(data.n_rows, xp.float64)
        blocks = [
            self._compute_ideal_ranking(row_indices, block_bounds, discounts, gains)
            for block_bounds in self._split_into_blocks(bounds)
        ]
        truncated_dcgs, ideal_gains, ideal_dcgs = map(xp.concat, zip(*blocks, strict=True))

        ideal_sizes = xp.where(query_sizes < self.cutoff, query_sizes, min(self.cutoff, n_ranks))
        ideal_bounds = xp.cumulative_sum(ideal_sizes, include_initial=True)
        query_weights = to_int(self.weights.quantized_weights[row_indices[bounds[:-1]]])
        weight_scale = _LOSS_SCALE / shard.sum(xp.sum(query_weights))
        ideal = IdealRanking(
            ideal_bounds, ideal_gains, ideal_dcgs, to_float(query_weights), weight_scale
        )

        # An int64 sort key holds the query, the quantized score and the position in the query.
        rank_bits = (n_ranks - 1).bit_length()
        score_bits = min(62 - rank_bits - int(shard.max(data.raw.queries)).bit_length(), 50)
        groups = QueryGroups(bounds, row_indices, gains, discounts, truncated_dcgs)
        self.ranker = QueryRanker(device, groups, ideal, score_bits, rank_bits)

    def _sort_rows_by_query(self, data: BinnedDataset) -> Array:
        """Within a query, sort by a hash of the bins, so that ties ignore the input's order."""
        sort_keys = (to_int(data.raw.queries) << 32) | mix_bits(data.compute_row_hashes())
        return argsort_by_keys(self.backend.device, sort_keys, self.y)

    def _find_query_bounds(self, sorted_queries: Array) -> Array:
        device, xp = self.backend.device, self.backend.device.xp
        starts = to_int(xp.searchsorted(sorted_queries, xp.sort(xp.unique_values(sorted_queries))))
        return xp.concat([starts, device.full(1, sorted_queries.shape[0], xp.int64)])

    def _split_into_blocks(self, bounds: Array) -> Iterator[Array]:
        """Yield the bounds of a few queries at a time, which limits temporary memory."""
        n_queries = bounds.shape[0] - 1
        n_elements = max(_SCRATCH_ELEMENTS_PER_ROW * self.y.shape[0], 1)
        step = max(1, n_queries * self.backend.max_block_elements // n_elements)
        for start in range(0, max(n_queries, 1), step):
            yield bounds[start : min(start + step, n_queries) + 1]

    def _compute_ideal_ranking(
        self, row_indices: Array, bounds: Array, discounts: Array, out_gains: Array
    ) -> tuple[Array, Array, Array]:
        """Write the gains of the queries in `bounds` to `out_gains`, and rank them by grade.

        Return each query's ideal DCG at `truncation_level`; the gains of its top `cutoff` rows,
        divided by its ideal DCG at `cutoff`; and that DCG.
        """
        device, xp = self.backend.device, self.backend.device.xp
        positions = slice(int(bounds[0]), int(bounds[-1]))
        grades, bounds = to_float(self.y[row_indices[positions]]), bounds - positions.start
        queries, ranks = expand_segments(bounds)
        ideal_order = argsort_by_keys(device, queries, -grades)
        gains = self._compute_gains(grades, grades[ideal_order][bounds[queries]])
        out_gains[positions] = gains
        terms = to_int(xp.round(gains[ideal_order] * discounts[ranks] * _DCG_SCALE))
        truncated_dcgs = self._compute_dcgs(terms, bounds, self.truncation_level)
        ideal_dcgs = self._compute_dcgs(terms, bounds, self.cutoff)
        ideal_gains = (gains[ideal_order] / ideal_dcgs[queries])[ranks < self.cutoff]
        return truncated_dcgs, ideal_gains, ideal_dcgs

    def _compute_gains(self, grades: Array, max_grades: Array) -> Array:
        """Return (2**grade - 1) / (2**max_grade - 1), in a form that cannot overflow."""
        exp, xp = self.backend.exp, self.backend.device.xp
        floor = exp(-max_grades * LN_2)
        return (exp((grades - max_grades) * LN_2) - floor) / xp.where(floor < 1, 1 - floor, 1.0)

    def _compute_dcgs(self, terms: Array, bounds: Array, n_ranks: int) -> Array:
        """Return the sum of each query's first `n_ranks` fixed-point `terms`, or 1 if it is 0."""
        xp, starts, stops = self.backend.device.xp, bounds[:-1], bounds[1:]
        stops = xp.minimum(stops, starts + min(n_ranks, terms.shape[0]))
        prefix_sums = xp.cumulative_sum(terms, include_initial=True)
        dcgs = to_float(prefix_sums[stops] - prefix_sums[starts]) * (1 / _DCG_SCALE)
        return xp.where(dcgs > 0, dcgs, 1.0)
