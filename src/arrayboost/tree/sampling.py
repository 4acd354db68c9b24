"""Row subsampling and the bootstrap. Both hash a seed, so all backends draw the same rows."""

import itertools
import math

from arrayboost.arrays import Array
from arrayboost.backends.interface import Backend
from arrayboost.data.shard import RowShard, concatenate_parts
from arrayboost.data.weights import Weights


def subsample_rows(backend: Backend, weights: Weights, fraction: float, seed: int) -> Weights:
    """Keep each row with probability `fraction`."""
    if fraction == 1:
        return weights
    parts = [
        backend.subsample_rows(
            weights.frequency_weights[rows], first_row, seed, compute_sampling_cutoff(fraction)
        )
        for _, first_row, rows in weights.shard.local_ranges
    ]
    return weights.replace_frequencies(concatenate_parts(weights.frequency_weights, parts))


def compute_sampling_cutoff(fraction: float) -> int:
    return int(fraction * 2**32)


class Bootstrap:
    """Draws rows with replacement, with probabilities proportional to `quantized_weights`.

    `bounds` divides the 32-bit integers into one interval per row. One extra interval before each
    local row range, and one after the last, covers the rows of other workers.
    """

    def __init__(
        self, backend: Backend, shard: RowShard, quantized_weights: Array, n_draws: int
    ) -> None:
        self.backend, self.shard, self.n_draws = backend, shard, n_draws
        device, xp = backend.device, backend.device.xp
        sums = [
            xp.cumulative_sum(
                quantized_weights[row_range.local_rows], dtype=xp.int64, include_initial=True
            )
            for row_range in shard.local_ranges
        ]
        partition_offsets = [
            0,
            *itertools.accumulate(
                shard.allgather_partitions([int(range_sums[-1]) for range_sums in sums], 0)
            ),
        ]
        for range_sums, row_range in zip(sums, shard.local_ranges, strict=True):
            range_sums += partition_offsets[row_range.partition]
        prefix_sums = xp.concat(
            [device.full(1, 0, xp.int64), *sums, device.full(1, partition_offsets[-1], xp.int64)]
        )
        bounds = xp.round(xp.astype(prefix_sums, xp.float64) * (2**32 / partition_offsets[-1]))
        self.bounds = xp.astype(bounds, xp.int64)

    def draw_sample(self, seed: int) -> Weights:
        shard = self.shard
        draw_counts = self.backend.count_bootstrap_draws(self.bounds, seed, self.n_draws)
        parts = [
            draw_counts[index:][row_range.local_rows]
            for index, row_range in enumerate(shard.local_ranges, 1)
        ]
        counts = concatenate_parts(draw_counts, parts)
        max_count = int(shard.max(counts))
        return Weights(shard, counts, None, counts, self.n_draws, max_count, is_sample=True)


def find_next_prime(minimum: int) -> int:
    candidates = itertools.count(max(minimum, 2))
    return next(n for n in candidates if all(n % d for d in range(2, math.isqrt(n) + 1)))
