"""LambdaMART's gradients and hessians, from the pairs of rows in a query."""

from arrayboost.backends.common.fixed_point import PAIR_SCALE, quantize
from arrayboost.backends.common.loss_functions import pair_gradient, pair_hessian, pair_ndcg_delta
from arrayboost.backends.common.primitives import to_float, to_int
from arrayboost.backends.cuda.kernels.arguments import RankedRows
from arrayboost.backends.cuda.kernels.dialect import Float64Ptr
from arrayboost.backends.cuda.kernels.threads import get_global_thread_index


def compute_pairwise_gradients(
    n_rows: int,
    n_top: int,
    ranked: RankedRows,
    exp_scores: Float64Ptr,
    gradient_stats: Float64Ptr,
) -> None:
    """LambdaMART's hessians and gradients, from the pairs with a row in a query's top `n_top`.

    `exp_scores` is ordered like `ranked`. A thread sums over all the pairs of one row, so each
    pair is evaluated twice but no atomics are needed.
    """
    index = get_global_thread_index()
    if index < n_rows:
        start = ranked.query_starts[index]
        _sum_pairwise_gradients(
            index - start,
            ranked.query_stops[index] - start,
            n_top,
            ranked.gains + start,
            ranked.scores + start,
            exp_scores + start,
            ranked.discounts + start,
            gradient_stats,
            gradient_stats + n_rows,
            ranked.row_indices[index],
        )


def _sum_pairwise_gradients(
    rank: int,
    query_size: int,
    n_top: int,
    gains: Float64Ptr,
    scores: Float64Ptr,
    exp_scores: Float64Ptr,
    discounts: Float64Ptr,
    hessians: Float64Ptr,
    gradients: Float64Ptr,
    row: int,
) -> None:
    """Write LambdaMART's hessian and gradient for the row at `rank` in a query to index `row`.

    `gains`, `scores`, `exp_scores` and `discounts` start at the query's first rank. Each pair's
    terms are quantized before they are summed, so every backend gets the same bits.
    """
    hessian = to_int(0)
    gradient = to_int(0)
    for other_rank in range(query_size if rank < n_top else n_top):
        gain_difference = gains[rank] - gains[other_rank]
        ndcg_delta = pair_ndcg_delta(
            gain_difference,
            discounts[rank] - discounts[other_rank],
            scores[rank] - scores[other_rank],
        )
        hessian += quantize(
            pair_hessian(ndcg_delta, exp_scores[rank], exp_scores[other_rank]), PAIR_SCALE, 1
        )
        gradient += quantize(
            pair_gradient(ndcg_delta, exp_scores[rank], exp_scores[other_rank]), PAIR_SCALE, 1
        )
    hessians[row] = to_float(hessian) / PAIR_SCALE
    gradients[row] = to_float(gradient) / PAIR_SCALE
