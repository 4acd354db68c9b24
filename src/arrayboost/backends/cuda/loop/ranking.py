"""The launches for LambdaRank. Small queries are ranked by counting, and large ones are sorted."""

from typing import NamedTuple

import numpy as np

from arrayboost.arrays import Array, HostArray, to_host
from arrayboost.backends.common.ranking import expand_segments
from arrayboost.backends.cuda import launch_config
from arrayboost.backends.cuda.derivatives import LeafUpdate
from arrayboost.backends.cuda.launch_config import WARP_SIZE, count_blocks
from arrayboost.backends.cuda.launcher import Launcher
from arrayboost.backends.cuda.loop.objectives import DeviceObjective, Training
from arrayboost.backends.cuda.loop.record import Field, Record
from arrayboost.backends.cuda.radix_sort import RadixSort
from arrayboost.backends.cuda.row_state import GradientSource, unpack_node_indices
from arrayboost.backends.fused_boosting import RankingObjective
from arrayboost.backends.records import RowWeights


class DcgLossSum(NamedTuple):
    field: Field

    def decode(self, words: HostArray) -> HostArray:
        return self.field.view(words)


class PairState(NamedTuple):
    """See `kernels.arguments.PairState`."""

    gains: Array | None = None
    scores: Array | None = None
    exp_scores: Array | None = None
    hessians: Array | None = None
    gradients: Array | None = None


class RankingDeviceObjective(DeviceObjective[DcgLossSum]):
    """One ranking serves an iteration's loss and the next iteration's gradients."""

    def __init__(
        self,
        objective: RankingObjective,
        launch: Launcher,
        record: Record,
        raw_predictions: Array,
        training: Training | None,
    ) -> None:
        super().__init__(launch, record, raw_predictions, training)
        device, n_rows, (self.ranker, self.truncation_level) = self.device, self.n_rows, objective
        bounds = to_host(self.ranker.groups.bounds)
        sizes = np.diff(bounds)
        self.queries = expand_segments(self.ranker.groups.bounds)[0].astype(np.int32)
        self.score_range = device.full(2, 0, np.int64)
        self.max_counted_rows = launch_config.MAX_ROWS_RANKED_BY_COUNTING
        is_large = sizes > self.max_counted_rows
        segments = bounds[:-1][is_large], bounds[1:][is_large]
        self.sort = RadixSort(device, launch, n_rows, segments, self.ranker.score_bits, True)
        self.order = self.sort.sorted_values
        if training is not None:
            tile_bounds = np.cumulative_sum(-(-sizes // WARP_SIZE), include_initial=True)
            tile_queries, offsets = expand_segments(device.to_device(tile_bounds))
            self.tiles = tile_queries.astype(np.int32), (offsets * WARP_SIZE).astype(np.int32)
            dtypes = *[np.float64] * 3, *[np.int64] * 2
            self.pairs = PairState(*(device.empty(n_rows, dtype) for dtype in dtypes))
            gradients, hessians = (device.empty(n_rows, np.float64) for _ in range(2))
            self.source = GradientSource(gradients, hessians, training.sample.real)

    def create_loss_sum(self, sample: RowWeights) -> DcgLossSum:
        """NDCG is defined on whole queries, so `sample` is ignored."""
        return DcgLossSum(self.record.add_field(1))

    def launch_evaluation(
        self, update: LeafUpdate, loss_sum: DcgLossSum | None, prepares_gradients: bool
    ) -> None:
        launch, ranker, sort, n_rows = self.launch, self.ranker, self.sort, self.n_rows
        scores, n_blocks = self.raw_predictions, launch.count_grid_stride_blocks(n_rows)
        trees = *unpack_node_indices(update.leaves), update.values
        launch("update_scores", n_blocks, n_rows, scores, *trees, self.score_range)
        inputs = ranker.score_bits, self.score_range, ranker.groups.rows, scores
        launch("compute_score_keys", n_blocks, n_rows, *inputs, sort.keys, sort.values)
        sort.launch_passes()
        inputs = self.max_counted_rows, self.queries, ranker.groups.bounds, sort.keys
        launch("rank_small_queries", count_blocks(n_rows), n_rows, *inputs, self.order)
        launch(
            "evaluate_ranking",
            n_blocks,
            *(n_rows, self.queries, *ranker.groups, *ranker.ideal, self.order, scores),
            *(self.score_range, self.record[loss_sum.field] if loss_sum else None),
            *(self.pairs if prepares_gradients else PairState()),
        )

    def launch_gradients(self, output: int) -> GradientSource:
        launch, groups, (trees, sample, _) = self.launch, self.ranker.groups, self.training
        n_tiles = self.tiles[0].size
        arguments = n_tiles, self.truncation_level, *self.tiles, *groups, *self.pairs
        launch("sum_pair_tiles", count_blocks(n_tiles * WARP_SIZE), *arguments)
        launch(
            "store_pair_sums",
            launch.count_grid_stride_blocks(self.n_rows),
            *(self.n_rows, groups.rows, self.order, *self.pairs),
            *(*self.source, sample.frequency, trees.ranges),
        )
        return self.source
