"""AdaBoost's steps after a tree is grown: its predictions, its weighted error and the new weights.

A sum over rows takes two kernels: one finds the largest term, which sets the fixed-point scale for
the other. `totals` starts each iteration as zeros, and `kernel_params` names its elements. A row's
error is recomputed in each pass from its leaf, which is cheaper than storing it.
"""

from cupyx import jit

from arrayboost.backends.common.adaboost_rules import (
    EXPONENTIAL_ERROR,
    MIN_WEIGHT,
    SQUARE_ERROR,
    compute_class_fraction,
    compute_leaf_mean,
    compute_r2_alpha,
    compute_residual_scale,
    compute_samme_alpha,
    compute_samme_factor,
    is_boostable,
    round_leaf_mean,
)
from arrayboost.backends.common.fixed_point import quantize
from arrayboost.backends.common.portable_math import exp
from arrayboost.backends.common.primitives import Value, power_of_two, to_float
from arrayboost.backends.common.quantization import select_sum_shift
from arrayboost.backends.common.scalar_primitives import ldexp
from arrayboost.backends.cuda.kernel_params import (
    ERROR_SUM,
    MAX_ERROR,
    MAX_RESIDUAL,
    MAX_WEIGHT,
    MAX_WEIGHTED_ERROR,
    WEIGHT_SUM,
)
from arrayboost.backends.cuda.kernels.arguments import NodeIndices, Targets
from arrayboost.backends.cuda.kernels.dialect import (
    AtomicInt64Ptr,
    BoolPtr,
    Float64Ptr,
    Int32Ptr,
    Int64Ptr,
    QuantizationScalesPtr,
    double_as_longlong,
    fabs,
    int64,
    longlong_as_double,
)
from arrayboost.backends.cuda.kernels.row_state import load_node_index, load_target, load_weight
from arrayboost.backends.cuda.kernels.threads import (
    WARPS_PER_BLOCK,
    accumulate_max,
    accumulate_sum,
    get_global_thread_count,
    get_global_thread_index,
)
from arrayboost.backends.fused_boosting import AdaBoostParams


def compute_leaf_predictions(
    n_nodes: int,
    n_gradients: int,
    params: AdaBoostParams,
    scales: QuantizationScalesPtr,
    sums: Int64Ptr,
    leaf_values: Float64Ptr,
) -> None:
    """Write each node's class index or mean target. `sums` is (2 + n_gradients, node)."""
    node = get_global_thread_index()
    if node >= n_nodes:
        return
    hessian = to_float(sums[n_nodes + node]) / scales[0].hessian
    best_index = int64(0)
    best_mean = to_float(0)
    for index in range(n_gradients):
        gradient = to_float(sums[(2 + index) * n_nodes + node]) / scales[0].gradient
        mean = compute_leaf_mean(gradient, hessian)
        if index == 0 or mean > best_mean:
            best_index = index
            best_mean = mean
    if params.n_classes == 0:
        leaf_values[node] = round_leaf_mean(best_mean, params.center, params.leaf_shift)
    elif n_gradients == 1:
        is_positive = compute_class_fraction(best_mean) > compute_class_fraction(-best_mean)
        leaf_values[node] = to_float(is_positive)
    else:
        leaf_values[node] = to_float(best_index)


def find_max_residual(
    n_rows: int,
    targets: Targets,
    leaves: NodeIndices,
    leaf_values: Float64Ptr,
    totals: AtomicInt64Ptr,
) -> None:
    warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
    max_bits = int64(0)
    for row in range(get_global_thread_index(), n_rows, get_global_thread_count()):
        residual = _compute_residual(targets, leaves, leaf_values, row)
        max_bits = max(max_bits, double_as_longlong(residual))
    accumulate_max(totals, MAX_RESIDUAL, max_bits, warp_results)


def find_max_errors(
    n_rows: int,
    targets: Targets,
    leaves: NodeIndices,
    leaf_values: Float64Ptr,
    totals: AtomicInt64Ptr,
    params: AdaBoostParams,
    weights: Float64Ptr,
) -> None:
    warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
    scale = _get_residual_scale(totals, params)
    max_error_bits = int64(0)
    max_weighted_bits = int64(0)
    for row in range(get_global_thread_index(), n_rows, get_global_thread_count()):
        error = _compute_error(_compute_residual(targets, leaves, leaf_values, row), scale, params)
        max_error_bits = max(max_error_bits, double_as_longlong(error))
        max_weighted_bits = max(max_weighted_bits, double_as_longlong(fabs(error * weights[row])))
    accumulate_max(totals, MAX_ERROR, max_error_bits, warp_results)
    accumulate_max(totals, MAX_WEIGHTED_ERROR, max_weighted_bits, warp_results)


def sum_weighted_errors(
    n_rows: int,
    targets: Targets,
    leaves: NodeIndices,
    leaf_values: Float64Ptr,
    totals: AtomicInt64Ptr,
    params: AdaBoostParams,
    weights: Float64Ptr,
    frequency_weights: Int32Ptr,
) -> None:
    warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
    scale = _get_residual_scale(totals, params)
    sum_scale = power_of_two(_get_shift(totals, MAX_WEIGHTED_ERROR, params))
    total = int64(0)
    for row in range(get_global_thread_index(), n_rows, get_global_thread_count()):
        error = _compute_error(_compute_residual(targets, leaves, leaf_values, row), scale, params)
        total += quantize(error * weights[row], sum_scale, load_weight(frequency_weights, row))
    accumulate_sum(totals, ERROR_SUM, total, warp_results)


def update_boosting_weights(
    n_rows: int,
    targets: Targets,
    leaves: NodeIndices,
    leaf_values: Float64Ptr,
    totals: AtomicInt64Ptr,
    params: AdaBoostParams,
    weights: Float64Ptr,
    recorded_error: Float64Ptr,
    has_overflowed: BoolPtr,
) -> None:
    """For regression the weights are left to be normalized, and their maximum is accumulated."""
    warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
    error = _decode_sum(totals, ERROR_SUM, MAX_WEIGHTED_ERROR, params)
    if get_global_thread_index() == 0:
        recorded_error[0] = error
    if has_overflowed[0] or not is_boostable(error, params.max_error):
        return
    if params.n_classes > 0:
        alpha = params.learning_rate * compute_samme_alpha(error, params.n_classes)
        correct_factor = compute_samme_factor(False, alpha, error)
        wrong_factor = compute_samme_factor(True, alpha, error)
        for row in range(get_global_thread_index(), n_rows, get_global_thread_count()):
            is_correct = _compute_residual(targets, leaves, leaf_values, row) == 0
            factor = correct_factor if is_correct else wrong_factor
            weights[row] = max(weights[row] * factor, MIN_WEIGHT)
        return
    alpha = params.learning_rate * compute_r2_alpha(error)
    scale = _get_residual_scale(totals, params)
    max_error = _load_float(totals, MAX_ERROR)
    max_bits = int64(0)
    for row in range(get_global_thread_index(), n_rows, get_global_thread_count()):
        residual = _compute_residual(targets, leaves, leaf_values, row)
        weights[row] *= exp((_compute_error(residual, scale, params) - max_error) * alpha)
        max_bits = max(max_bits, double_as_longlong(weights[row]))
    accumulate_max(totals, MAX_WEIGHT, max_bits, warp_results)


def sum_boosting_weights(
    n_rows: int,
    totals: AtomicInt64Ptr,
    params: AdaBoostParams,
    weights: Float64Ptr,
    frequency_weights: Int32Ptr,
) -> None:
    warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
    if totals[MAX_WEIGHT] == 0:  # The weights were not updated.
        return
    sum_scale = power_of_two(_get_shift(totals, MAX_WEIGHT, params))
    total = int64(0)
    for row in range(get_global_thread_index(), n_rows, get_global_thread_count()):
        total += quantize(weights[row], sum_scale, load_weight(frequency_weights, row))
    accumulate_sum(totals, WEIGHT_SUM, total, warp_results)


def normalize_boosting_weights(
    n_rows: int, totals: AtomicInt64Ptr, params: AdaBoostParams, weights: Float64Ptr
) -> None:
    if totals[MAX_WEIGHT] != 0:
        factor = 1 / _decode_sum(totals, WEIGHT_SUM, MAX_WEIGHT, params)
        for row in range(get_global_thread_index(), n_rows, get_global_thread_count()):
            weights[row] = max(weights[row] * factor, MIN_WEIGHT)


def _compute_residual(
    targets: Targets, leaves: NodeIndices, leaf_values: Float64Ptr, row: int
) -> Value:
    return fabs(leaf_values[load_node_index(leaves, row)] - load_target(targets, row))


def _compute_error(residual: float, scale: float, params: AdaBoostParams) -> Value:
    if params.n_classes > 0:
        return to_float(residual != 0)
    error = residual * scale
    if params.error_function == EXPONENTIAL_ERROR:
        return 1 - exp(-error)
    return error * error if params.error_function == SQUARE_ERROR else error


def _get_residual_scale(totals: AtomicInt64Ptr, params: AdaBoostParams) -> Value:
    return compute_residual_scale(_load_float(totals, MAX_RESIDUAL), params.residual_tolerance)


def _load_float(totals: AtomicInt64Ptr, index: int) -> Value:
    return longlong_as_double(int64(totals[index]))


def _get_shift(totals: AtomicInt64Ptr, max_index: int, params: AdaBoostParams) -> Value:
    return select_sum_shift(_load_float(totals, max_index), params.headroom_bits)


def _decode_sum(
    totals: AtomicInt64Ptr, sum_index: int, max_index: int, params: AdaBoostParams
) -> Value:
    return ldexp(to_float(int64(totals[sum_index])), -_get_shift(totals, max_index, params))
