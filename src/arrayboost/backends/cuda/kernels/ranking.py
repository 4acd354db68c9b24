"""LambdaRank in the device loop: the ranking of each query, the NDCG loss and the gradients.

`QueryGroups` lists the rows query by query. `queries` holds the query at each index of that list,
and `order` holds each query's indices by decreasing score.
"""

from cupyx import jit

from arrayboost.backends.common.fixed_point import (
    PAIR_SCALE,
    compute_dcg_loss,
    quantize,
    quantize_score,
)
from arrayboost.backends.common.loss_functions import pair_gradient, pair_hessian, pair_ndcg_delta
from arrayboost.backends.common.portable_math import exp
from arrayboost.backends.common.primitives import Value, to_float
from arrayboost.backends.common.ranking import create_score_quantizer
from arrayboost.backends.cuda.kernels.arguments import (
    GradientSource,
    IdealRanking,
    NodeIndices,
    PairState,
    QueryGroups,
)
from arrayboost.backends.cuda.kernels.dialect import (
    AtomicInt64Ptr,
    Float64Ptr,
    Int32Ptr,
    Int64Ptr,
    double_as_longlong,
    int32,
    int64,
    is_null,
    longlong_as_double,
    shfl_sync,
    uint64,
)
from arrayboost.backends.cuda.kernels.gradients import (
    PartialRange,
    accumulate_range,
    extend_range,
)
from arrayboost.backends.cuda.kernels.row_state import (
    apply_real_weight,
    load_node_index,
    load_weight,
)
from arrayboost.backends.cuda.kernels.threads import (
    FULL_MASK,
    WARPS_PER_BLOCK,
    accumulate_sum,
    get_block_index,
    get_global_thread_count,
    get_global_thread_index,
    get_lane_index,
    get_thread_index,
    get_warp_index,
    reduce_block_max,
)
from arrayboost.backends.cuda.launch_config import WARP_SIZE

MAX_INT64 = int64(2**63 - 1)


def update_scores(
    n_rows: int,
    scores: Float64Ptr,
    leaves: NodeIndices,
    leaf_values: Float64Ptr,
    score_range: AtomicInt64Ptr,
) -> None:
    """Add any `leaf_values[leaves]` to `scores`, and accumulate their range.

    `score_range` starts as two zeros. It receives the maxima of the scores and of their negations,
    as unsigned integers that are ordered like the floats.
    """
    warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
    max_key = ~MAX_INT64
    max_negated_key = ~MAX_INT64
    for row in range(get_global_thread_index(), n_rows, get_global_thread_count()):
        score = scores[row]
        if not is_null(leaf_values):
            score += leaf_values[load_node_index(leaves, row)]
            scores[row] = score
        key = _invert_negative(double_as_longlong(score))
        max_key = max(max_key, key)
        max_negated_key = max(max_negated_key, ~key)
    max_key = reduce_block_max(max_key, warp_results)
    max_negated_key = reduce_block_max(max_negated_key, warp_results)
    if get_thread_index() == 0:
        jit.atomic_max(score_range, 0, uint64(max_key ^ ~MAX_INT64))
        jit.atomic_max(score_range, 1, uint64(max_negated_key ^ ~MAX_INT64))


def _invert_negative(bits: int) -> Value:
    """Convert a float's bits to a signed integer of the same order, or convert that back."""
    return bits ^ ((bits >> 63) & MAX_INT64)


def _decode_maximum(word: int) -> Value:
    return longlong_as_double(_invert_negative(word ^ ~MAX_INT64))


def compute_score_keys(
    n_rows: int,
    score_bits: int,
    score_range: Int64Ptr,
    rows: Int32Ptr,
    scores: Float64Ptr,
    keys: Int64Ptr,
    indices: Int32Ptr,
) -> None:
    """Write each index's quantized score to `keys`, and the index itself to `indices`."""
    min_score = -_decode_maximum(score_range[1])
    max_score = _decode_maximum(score_range[0])
    quantizer = create_score_quantizer(min_score, max_score, score_bits)
    for index in range(get_global_thread_index(), n_rows, get_global_thread_count()):
        keys[index] = quantize_score(scores[rows[index]], quantizer.max_score, quantizer.scale)
        indices[index] = int32(index)


def rank_small_queries(
    n_rows: int,
    max_query_size: int,
    queries: Int32Ptr,
    bounds: Int64Ptr,
    keys: Int64Ptr,
    order: Int32Ptr,
) -> None:
    """Write `order` for the queries of up to `max_query_size` rows, with a thread for each row.

    A row's rank is the number of smaller keys, and of equal ones before it. The lanes that are in
    one query load the same key at each step, so the load is a broadcast from the cache.
    """
    index = get_global_thread_index()
    if index >= n_rows:
        return
    start = bounds[queries[index]]
    size = int32(bounds[queries[index] + 1] - start)
    if size <= max_query_size:
        key = keys[index]
        offset = int32(index - start)
        rank = 0
        for other in range(size):
            rank += int32(keys[start + other] < key + int64(other < offset))
        order[start + rank] = int32(index)


def evaluate_ranking(
    n_rows: int,
    queries: Int32Ptr,
    groups: QueryGroups,
    ideal: IdealRanking,
    order: Int32Ptr,
    scores: Float64Ptr,
    score_range: Int64Ptr,
    loss_sum: AtomicInt64Ptr,
    pairs: PairState,
) -> None:
    """Zero `score_range`, accumulate any `loss_sum`, and initialize `pairs` unless it is null."""
    warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
    if get_global_thread_index() < 2:
        score_range[get_global_thread_index()] = 0
    loss = int64(0)
    for index in range(get_global_thread_index(), n_rows, get_global_thread_count()):
        query = queries[index]
        rank = index - groups.bounds[query]
        ideal_index = ideal.bounds[query] + rank
        if ideal_index < ideal.bounds[query + 1]:
            gain = groups.gains[order[index]] / ideal.dcgs[query]
            weight = groups.discounts[rank] * ideal.quantized_weights[query] * ideal.weight_scale
            loss += compute_dcg_loss(ideal.gains[ideal_index], gain, weight)
        if not is_null(pairs.gains):
            score = scores[groups.rows[order[index]]]
            pairs.gains[index] = groups.gains[order[index]] / groups.ideal_dcgs[query]
            pairs.scores[index] = score
            pairs.exp_scores[index] = exp(score)
            pairs.hessians[index] = uint64(0)
            pairs.gradients[index] = uint64(0)
    if not is_null(loss_sum):
        accumulate_sum(loss_sum, 0, loss, warp_results)


def sum_pair_tiles(
    n_tiles: int,
    n_top: int,
    tile_queries: Int32Ptr,
    tile_ranks: Int32Ptr,
    groups: QueryGroups,
    pairs: PairState,
) -> None:
    """Sum the pairs of each row with the higher rows among its query's top `n_top`.

    A warp takes a tile: up to WARP_SIZE consecutive ranks of one query, from `tile_ranks[tile]`.
    So a thread's work does not grow with the size of the query.
    """
    tile = get_block_index() * WARPS_PER_BLOCK + get_warp_index()
    if tile >= n_tiles:
        return
    start = groups.bounds[tile_queries[tile]]
    first_rank = tile_ranks[tile]
    stop_rank = int32(min(groups.bounds[tile_queries[tile] + 1] - start, first_rank + WARP_SIZE))
    n_top_ranks = int32(min(n_top, stop_rank))
    for first_top_rank in range(0, n_top_ranks, WARP_SIZE):
        stop_top_rank = min(first_top_rank + WARP_SIZE, n_top_ranks)
        _sum_pairs(
            pairs, groups.discounts, start, first_rank, stop_rank, first_top_rank, stop_top_rank
        )


def _sum_pairs(
    pairs: PairState,
    discounts: Float64Ptr,
    start: int,
    first_rank: int,
    stop_rank: int,
    first_top_rank: int,
    stop_top_rank: int,
) -> None:
    """Add the pairs between two ranges of up to WARP_SIZE ranks, in the query at index `start`.

    Each pair is evaluated once, for both of its rows. A lane keeps one lower row. The top rows
    rotate through the lanes together with their sums, so no step needs a reduction or an atomic.
    """
    lane = get_lane_index()
    width = max(stop_rank - first_rank, stop_top_rank - first_top_rank)
    rank = first_rank + lane
    next_lane = (lane + 1) % width
    has_row = rank < stop_rank
    index = start + min(rank, stop_rank - 1)
    gain = pairs.gains[index]
    discount = discounts[index - start]
    score = pairs.scores[index]
    exp_score = pairs.exp_scores[index]
    hessian_sum = int64(0)
    gradient_sum = int64(0)
    top_hessian = int64(0)
    top_gradient = int64(0)
    for step in range(width):
        top_rank = first_top_rank + lane + step - (width if lane + step >= width else 0)
        if has_row and top_rank < min(stop_top_rank, rank):
            ndcg_delta = pair_ndcg_delta(
                pairs.gains[start + top_rank] - gain,
                discounts[top_rank] - discount,
                pairs.scores[start + top_rank] - score,
            )
            top_exp_score = pairs.exp_scores[start + top_rank]
            hessian = quantize(pair_hessian(ndcg_delta, top_exp_score, exp_score), PAIR_SCALE, 1)
            gradient = quantize(pair_gradient(ndcg_delta, top_exp_score, exp_score), PAIR_SCALE, 1)
            hessian_sum += hessian
            gradient_sum -= gradient
            top_hessian += hessian
            top_gradient += gradient
        top_hessian = shfl_sync(FULL_MASK, top_hessian, next_lane)
        top_gradient = shfl_sync(FULL_MASK, top_gradient, next_lane)
    if has_row:
        _add_pair_sums(pairs, index, hessian_sum, gradient_sum)
    if first_top_rank + lane < stop_top_rank:
        _add_pair_sums(pairs, start + first_top_rank + lane, top_hessian, top_gradient)


def _add_pair_sums(pairs: PairState, index: int, hessian: int, gradient: int) -> None:
    jit.atomic_add(pairs.hessians, index, uint64(hessian))
    jit.atomic_add(pairs.gradients, index, uint64(gradient))


def store_pair_sums(
    n_rows: int,
    rows: Int32Ptr,
    order: Int32Ptr,
    pairs: PairState,
    out: GradientSource,
    frequency_weights: Int32Ptr,
    ranges: AtomicInt64Ptr,
) -> None:
    """Write each row's hessian and gradient, and accumulate `compute_gradient_range`'s result."""
    warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
    hessian_range = PartialRange(0, 0, 0)
    gradient_range = PartialRange(0, 0, 0)
    for index in range(get_global_thread_index(), n_rows, get_global_thread_count()):
        row = rows[order[index]]
        hessian = to_float(int64(pairs.hessians[index])) / PAIR_SCALE
        gradient = to_float(int64(pairs.gradients[index])) / PAIR_SCALE
        out.hessians[row] = hessian
        out.values[row] = gradient
        frequency = load_weight(frequency_weights, row)
        hessian_range = extend_range(hessian_range, apply_real_weight(out, row, hessian), frequency)
        gradient = apply_real_weight(out, row, gradient)
        gradient_range = extend_range(gradient_range, gradient, frequency)
    accumulate_range(ranges, hessian_range, warp_results)
    accumulate_range(ranges + 3, gradient_range, warp_results)
