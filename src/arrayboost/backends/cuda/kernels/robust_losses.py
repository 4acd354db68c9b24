"""The adaptive widths and the leaf values of the losses that `objectives.robust` specifies.

`bounds` holds the (2, group) lower and upper quantiles from `radix_select`.
"""

from arrayboost.backends.common.loss_functions import LossParams, huber_gradient, huber_hessian
from arrayboost.backends.common.primitives import to_float
from arrayboost.backends.common.quantization import select_loss_exponent
from arrayboost.backends.common.robust_rules import (
    compute_damped_newton_step,
    compute_midpoint,
    compute_smoothing_width,
    limit_huber_step,
    select_quantile_step,
)
from arrayboost.backends.common.tree_rules import clip_leaf_value, shrink_step
from arrayboost.backends.cuda.kernel_params import N_LOSS_SUMS
from arrayboost.backends.cuda.kernels.arguments import NodeIndices
from arrayboost.backends.cuda.kernels.dialect import Float64Ptr, Int64Ptr, QuantizationScalesPtr
from arrayboost.backends.cuda.kernels.row_state import load_node_index
from arrayboost.backends.cuda.kernels.threads import get_global_thread_index
from arrayboost.backends.records import LeafValueParams


def compute_pinball_width(
    min_width: float,
    headroom_bits: int,
    first_totals: Int64Ptr,
    second_totals: Int64Ptr,
    width: Float64Ptr,
) -> None:
    """The totals are those of the two passes that sum `log_scaled_residual`."""
    if get_global_thread_index() == 0:
        exponent = select_loss_exponent(first_totals[0])
        totals = first_totals
        if first_totals[N_LOSS_SUMS] != exponent:
            totals = second_totals
        width[0] = compute_smoothing_width(
            min_width, totals[3], totals[4], headroom_bits - exponent
        )


def compute_huber_delta(bounds: Float64Ptr, delta: Float64Ptr) -> None:
    if get_global_thread_index() == 0:
        delta[0] = compute_midpoint(bounds[0], bounds[1])


def compute_quantile_values(
    n_nodes: int, params: LeafValueParams, bounds: Float64Ptr, leaf_values: Float64Ptr
) -> None:
    node = get_global_thread_index()
    if node < n_nodes:
        step = select_quantile_step(bounds[node], bounds[n_nodes + node])
        leaf_values[node] = clip_leaf_value(shrink_step(step, params), params)


def compute_huber_gradients_at_medians(
    n_rows: int,
    n_nodes: int,
    y: Float64Ptr,
    predictions: Float64Ptr,
    leaves: NodeIndices,
    bounds: Float64Ptr,
    delta: Float64Ptr,
    gradients: Float64Ptr,
    hessians: Float64Ptr,
) -> None:
    """Write the unweighted derivatives at `predictions` plus the median of each row's leaf."""
    row = get_global_thread_index()
    if row < n_rows:
        leaf = load_node_index(leaves, row)
        prediction = predictions[row] + select_quantile_step(bounds[leaf], bounds[n_nodes + leaf])
        target = y[row]
        params = LossParams(0.0, delta[0])
        gradients[row] = huber_gradient(target, prediction, params)
        hessians[row] = huber_hessian(target, prediction, params)


def compute_huber_values(
    n_nodes: int,
    params: LeafValueParams,
    bounds: Float64Ptr,
    delta: Float64Ptr,
    unit_sums: Int64Ptr,
    unit_scales: QuantizationScalesPtr,
    median_sums: Int64Ptr,
    median_scales: QuantizationScalesPtr,
    leaf_values: Float64Ptr,
) -> None:
    """The (3, node) sums are those with unit hessians, and those at the leaves' medians."""
    node = get_global_thread_index()
    if node < n_nodes:
        weight = to_float(unit_sums[n_nodes + node]) / unit_scales[0].hessian
        hessian = to_float(median_sums[n_nodes + node]) / median_scales[0].hessian
        gradient = to_float(median_sums[2 * n_nodes + node]) / median_scales[0].gradient
        median = select_quantile_step(bounds[node], bounds[n_nodes + node])
        step = median + compute_damped_newton_step(gradient, hessian, weight)
        step = limit_huber_step(step, delta[0], weight)
        leaf_values[node] = clip_leaf_value(shrink_step(step, params), params)
