"""LambdaMART: ranking each query's rows, the NDCG loss, and the pairwise gradients.

`QueryGroups` lists the rows query by query, and a position is an index into that list.
`ranked_indices` holds each query's positions in order of descending score. A work item is the
queries that start in one chunk of positions, so no query is shared between threads.
"""

import numpy as np
from numba import int64, uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.fixed_point import (
    PAIR_SCALE,
    compute_dcg_loss,
    quantize,
    quantize_score,
)
from arrayboost.backends.common.loss_functions import pair_gradient, pair_hessian, pair_ndcg_delta
from arrayboost.backends.common.portable_math import exp
from arrayboost.backends.common.primitives import to_float, where
from arrayboost.backends.common.ranking import IdealRanking, QueryGroups, ScoreQuantizer
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.simd.alignment import allocate_aligned_zeros
from arrayboost.backends.cpu.simd.intrinsics import allocate_on_stack
from arrayboost.backends.cpu.simd.vectors import broadcast_scalar, count_lanes_less, load_vector
from arrayboost.backends.cpu.threading.chunks import CHUNK_ROWS

_VECTOR_LENGTH = 8
"""Queries are padded to whole vectors, because a scalar remainder loop would dominate the time."""
MAX_RANK_BITS = 9
"""`rank_queries` handles queries of up to 2**9 rows."""
_MAX_KEYS = (1 << MAX_RANK_BITS) + _VECTOR_LENGTH


@jit_inline
def _find_first_query(chunk_index: int, bounds: HostArray) -> int:
    """Return the first query that starts in this chunk or after it."""
    low, high = 0, len(bounds) - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (
            (middle + 1, high) if bounds[middle] < chunk_index * CHUNK_ROWS else (low, middle)
        )
    return low


@jit_inline
def rank_queries(
    chunk_index: int,
    thread_index: int,
    query_groups: QueryGroups,
    scores: HostArray,
    quantizer: ScoreQuantizer,
    ranked_indices: HostArray,
) -> None:
    """Sort each query's positions by descending score. Ties keep their order.

    A key is the quantized score followed by the offset in the query, so keys are unique, and a
    row's rank is the number of smaller keys. Counting them is quadratic, but it vectorizes and has
    no branch to mispredict.
    """
    keys, bounds = allocate_on_stack(int64, _MAX_KEYS), query_groups.bounds
    for query in range(
        _find_first_query(chunk_index, bounds), _find_first_query(chunk_index + 1, bounds)
    ):
        first, rows = bounds[query], query_groups.rows[bounds[query] : bounds[query + 1]]
        for offset in range(len(rows)):
            quantized_score = quantize_score(
                scores[uint64(rows[offset])], quantizer.max_score, quantizer.scale
            )
            keys[offset] = quantized_score << MAX_RANK_BITS | offset
        for padding in range(_VECTOR_LENGTH):
            keys[uint64(len(rows) + padding)] = 2**62
        for offset in range(len(rows)):
            key, n_smaller = broadcast_scalar(_VECTOR_LENGTH, keys[offset]), 0
            for other in range(0, len(rows), _VECTOR_LENGTH):
                n_smaller += count_lanes_less(load_vector(keys, other, _VECTOR_LENGTH), key)
            ranked_indices[uint64(first + n_smaller)] = first + offset


@jit_inline
def sum_dcg_losses(
    chunk_index: int,
    thread_index: int,
    query_groups: QueryGroups,
    ideal: IdealRanking,
    ranked_indices: HostArray,
    partial_sums: HostArray,
) -> None:
    """Write the weighted sum of 1 - NDCG, in fixed point, to `partial_sums[chunk_index]`."""
    total, bounds = 0, query_groups.bounds
    for query in range(
        _find_first_query(chunk_index, bounds), _find_first_query(chunk_index + 1, bounds)
    ):
        ideal_gains = ideal.gains[ideal.bounds[query] : ideal.bounds[query + 1]]
        for rank in range(len(ideal_gains)):
            gain = (
                query_groups.gains[uint64(ranked_indices[bounds[query] + rank])] / ideal.dcgs[query]
            )
            rank_weight = (
                query_groups.discounts[rank] * ideal.quantized_weights[query] * ideal.weight_scale
            )
            total += compute_dcg_loss(ideal_gains[rank], gain, rank_weight)
    partial_sums[chunk_index] = total


def allocate_scratch(n_threads: int, query_groups: QueryGroups) -> tuple[HostArray, HostArray]:
    """Return the `float_scratch` and `sum_scratch` of `compute_pairwise_gradients`."""
    padded_size = -(-len(query_groups.discounts) // _VECTOR_LENGTH) * _VECTOR_LENGTH
    return (
        allocate_aligned_zeros((n_threads, 4, padded_size), np.float64),
        allocate_aligned_zeros((n_threads, 2, padded_size), np.int64),
    )


@jit_inline
def compute_pairwise_gradients(
    chunk_index: int,
    thread_index: int,
    query_groups: QueryGroups,
    raw_predictions: HostArray,
    ranked_indices: HostArray,
    n_top: int,
    float_scratch: HostArray,
    sum_scratch: HostArray,
    gradient_stats: HostArray,
) -> None:
    """Write each row's hessian and gradient to `gradient_stats`, of shape (2, row).

    A pair is a row ranked in the first `n_top` and any row ranked below it. It adds the same
    hessian to both rows, and opposite gradients.

    Each query is first gathered in rank order into the scratch arrays, of shape (thread, field,
    rank). `exp` is then evaluated once for each row and not for each pair, and the inner loop runs
    over whole, aligned vectors. Lanes that are not a pair get a gain difference of 0, and so add
    nothing. Contributions are summed in fixed point, so their order does not affect the result.
    """
    floats = float_scratch[thread_index]
    sums = sum_scratch[thread_index]
    bounds = query_groups.bounds
    gains, scores, exp_scores, discounts = floats[0], floats[1], floats[2], floats[3]
    hessians, gradients = sums[0], sums[1]
    for query in range(
        _find_first_query(chunk_index, bounds), _find_first_query(chunk_index + 1, bounds)
    ):
        positions = ranked_indices[bounds[query] : bounds[query + 1]]
        size, ideal_dcg = len(positions), query_groups.ideal_dcgs[query]
        padded_size = (size + _VECTOR_LENGTH - 1) & -_VECTOR_LENGTH
        for rank in range(padded_size):
            index = uint64(min(rank, size - 1))
            position, discounts[rank] = uint64(positions[index]), query_groups.discounts[index]
            gain = query_groups.gains[position]
            score = raw_predictions[uint64(query_groups.rows[position])]
            gains[rank], scores[rank] = gain, score
            hessians[rank] = gradients[rank] = 0
        for rank in range(padded_size):
            gains[rank], exp_scores[rank] = gains[rank] / ideal_dcg, exp(scores[rank])
        for top_rank in range(min(n_top, size - 1)):
            gain, score, discount = gains[top_rank], scores[top_rank], discounts[top_rank]
            exp_score, hessian_sum, gradient_sum = exp_scores[top_rank], 0, 0
            for rank in range((top_rank + 1) & -_VECTOR_LENGTH, padded_size):
                index = uint64(rank)
                gain_difference = where((rank > top_rank) & (rank < size), gain - gains[index], 0.0)
                ndcg_delta = pair_ndcg_delta(
                    gain_difference, discount - discounts[index], score - scores[index]
                )
                hessian = quantize(
                    pair_hessian(ndcg_delta, exp_score, exp_scores[index]), PAIR_SCALE, 1
                )
                gradient = quantize(
                    pair_gradient(ndcg_delta, exp_score, exp_scores[index]), PAIR_SCALE, 1
                )
                hessians[index] += hessian
                gradients[index] -= gradient
                hessian_sum, gradient_sum = hessian_sum + hessian, gradient_sum + gradient
            hessians[top_rank] += hessian_sum
            gradients[top_rank] += gradient_sum
        for rank in range(size):
            row = uint64(query_groups.rows[uint64(positions[rank])])
            gradient_stats[0, row] = to_float(hessians[rank]) / PAIR_SCALE
            gradient_stats[1, row] = to_float(gradients[rank]) / PAIR_SCALE
