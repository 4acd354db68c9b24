"""Raw prediction updates, loss sums, gradients and their ranges.

The formulas are the scalar functions of `common.loss_functions`. A factory inlines them into one
kernel per loss, so no kernel branches on the loss.

Reductions are over integers, so their results do not depend on the order of the threads. A maximum
is taken over the bit patterns of non-negative floats, which are ordered like the floats. Each
thread accumulates many rows in registers, and each thread block makes one atomic update per total.
"""

from collections.abc import Callable
from typing import NamedTuple

from cupyx import jit

from arrayboost.backends.common.fixed_point import compute_weighted_loss, quantize_loss
from arrayboost.backends.common.loss_functions import LossFunctions, LossParams, RowFunction
from arrayboost.backends.common.portable_math import exp
from arrayboost.backends.common.primitives import Value, get_biased_exponent, power_of_two
from arrayboost.backends.common.quantization import select_loss_exponent
from arrayboost.backends.cuda.kernel_params import N_LOSS_SUMS, STORED_HESSIANS
from arrayboost.backends.cuda.kernels.arguments import (
    GradientSource,
    LossSummation,
    NodeIndices,
    Targets,
)
from arrayboost.backends.cuda.kernels.dialect import (
    AtomicInt64Ptr,
    Float64Ptr,
    Int32Ptr,
    Int64Ptr,
    double_as_longlong,
    fabs,
    float64,
    int64,
    is_null,
)
from arrayboost.backends.cuda.kernels.row_state import (
    apply_real_weight,
    derive_hessian,
    load_node_index,
    load_stat,
    load_target,
    load_weight,
)
from arrayboost.backends.cuda.kernels.threads import (
    WARPS_PER_BLOCK,
    accumulate_max,
    accumulate_sum,
    get_global_thread_count,
    get_global_thread_index,
)
from arrayboost.backends.records import GradientScales


class PartialRange(NamedTuple):
    """One thread's part of a `GradientRange`."""

    max_bits: int
    exponent_sum: int
    n_nonzero: int


class PartialLoss(NamedTuple):
    """One thread's part of the result of `Backend.sum_losses`."""

    max_bits: int
    total_loss: int
    total_weight: int
    in_bag_loss: int
    in_bag_weight: int


def make_evaluation_kernel(
    compute_loss: RowFunction, functions: LossFunctions | None = None
) -> Callable[..., None]:
    """Return the kernel for a loss. Without `functions` it cannot compute gradients."""
    has_derivatives = functions is not None
    compute_gradient, compute_hessian = (
        (functions.gradient, functions.hessian) if functions else (compute_loss, compute_loss)
    )

    def evaluate_rows(
        n_rows: int,
        targets: Targets,
        predictions: Float64Ptr,
        params: LossParams,
        leaves: NodeIndices,
        leaf_values: Float64Ptr,
        summation: LossSummation,
        gradients: GradientSource,
        frequency_weights: Int32Ptr,
        ranges: AtomicInt64Ptr,
        gradient_width: Float64Ptr,
        scales: GradientScales,
    ) -> None:
        """In one pass over the rows, do each of these steps whose array is not null.

        1. Add `leaf_values[leaves]` to `predictions`.
        2. Accumulate the losses into `summation.totals`.
        3. Write `gradients.values`, and the hessians if their encoding stores them. They
           are multiplied by `scales`, and any `gradient_width` replaces that of `params` for them.
        4. Accumulate the gradients' `ranges`, as `compute_gradient_range` does.
        """
        warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
        exponent = int64(0)
        if not is_null(summation.totals):
            exponent = _select_exponent(summation)
            if _is_already_summed(summation, exponent):
                return
        gradient_params = params
        if not is_null(gradient_width):
            gradient_params = params._replace(width=gradient_width[0])
        loss = PartialLoss(0, 0, 0, 0, 0)
        hessian_range = PartialRange(0, 0, 0)
        gradient_range = PartialRange(0, 0, 0)
        for row in range(get_global_thread_index(), n_rows, get_global_thread_count()):
            target = load_target(targets, row)
            prediction = predictions[row]
            if not is_null(leaf_values):
                prediction += leaf_values[load_node_index(leaves, row)]
                predictions[row] = prediction
            if not is_null(summation.totals):
                row_loss = compute_loss(target, prediction, params)
                loss = _add_loss(loss, row_loss, summation, exponent, row)
            if has_derivatives and not is_null(gradients.values):
                gradient = compute_gradient(target, prediction, gradient_params) * scales.gradient
                gradients.values[row] = gradient
                hessian = derive_hessian(gradients.encoding, gradient)
                if gradients.encoding == STORED_HESSIANS:
                    hessian = compute_hessian(target, prediction, gradient_params) * scales.hessian
                    gradients.hessians[row] = hessian
                frequency = load_weight(frequency_weights, row)
                hessian = apply_real_weight(gradients, row, hessian)
                hessian_range = extend_range(hessian_range, hessian, frequency)
                gradient = apply_real_weight(gradients, row, gradient)
                gradient_range = extend_range(gradient_range, gradient, frequency)
        if not is_null(summation.totals):
            _accumulate_loss(summation.totals, loss, warp_results)
        if not is_null(ranges):
            accumulate_range(ranges, hessian_range, warp_results)
            accumulate_range(ranges + 3, gradient_range, warp_results)

    return evaluate_rows


def _select_exponent(summation: LossSummation) -> Value:
    """Return this pass's exponent. A first pass records the hint, and a second one corrects it."""
    if is_null(summation.first_totals):
        if get_global_thread_index() == 0:
            summation.totals[N_LOSS_SUMS] = summation.exponent_hint[0]
        return summation.exponent_hint[0]
    exponent = select_loss_exponent(summation.first_totals[0])
    if get_global_thread_index() == 0:
        summation.exponent_hint[0] = exponent
    return exponent


def _is_already_summed(summation: LossSummation, exponent: int) -> Value:
    return not is_null(summation.first_totals) and summation.first_totals[N_LOSS_SUMS] == exponent


def _add_loss(
    partial: PartialLoss, row_loss: float, summation: LossSummation, exponent: int, row: int
) -> PartialLoss:
    weight = load_weight(summation.quantized_weights, row)
    frequency = load_weight(summation.frequency_weights, row)
    # With constant weights, the compiler removes a float64 division.
    loss = compute_weighted_loss(row_loss, 1, 1)
    if weight != frequency:
        loss = compute_weighted_loss(row_loss, weight, frequency)
    scale = power_of_two(summation.headroom_bits - exponent)
    quantized_loss = quantize_loss(loss, power_of_two(exponent), scale, frequency)
    is_in_bag = load_weight(summation.in_bag_frequency_weights, row) > 0
    return PartialLoss(
        max(partial.max_bits, double_as_longlong(loss)),
        partial.total_loss + quantized_loss,
        partial.total_weight + weight,
        partial.in_bag_loss + (quantized_loss if is_in_bag else 0),
        partial.in_bag_weight + (weight if is_in_bag else 0),
    )


def _accumulate_loss(totals: AtomicInt64Ptr, partial: PartialLoss, warp_results: Int64Ptr) -> None:
    accumulate_max(totals, 0, partial.max_bits, warp_results)
    accumulate_sum(totals, 1, partial.total_loss, warp_results)
    accumulate_sum(totals, 2, partial.total_weight, warp_results)
    accumulate_sum(totals, 3, partial.in_bag_loss, warp_results)
    accumulate_sum(totals, 4, partial.in_bag_weight, warp_results)


def compute_gradient_range(
    n_rows: int,
    n_float_stats: int,
    source: GradientSource,
    frequency_weights: Int32Ptr,
    ranges: AtomicInt64Ptr,
) -> None:
    """Accumulate the `GradientRange` of the hessians, and that of all gradients together.

    `ranges` is (2, 3) and must start as zeros. The quantization scales follow from it.
    """
    warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
    hessian_range = PartialRange(0, 0, 0)
    gradient_range = PartialRange(0, 0, 0)
    for row in range(get_global_thread_index(), n_rows, get_global_thread_count()):
        frequency = load_weight(frequency_weights, row)
        hessian_range = extend_range(hessian_range, load_stat(source, 0, n_rows, row), frequency)
        for stat_index in range(1, n_float_stats):
            gradient = load_stat(source, stat_index, n_rows, row)
            gradient_range = extend_range(gradient_range, gradient, frequency)
    accumulate_range(ranges, hessian_range, warp_results)
    accumulate_range(ranges + 3, gradient_range, warp_results)


def extend_range(partial: PartialRange, value: float, frequency: int) -> PartialRange:
    exponent = get_biased_exponent(fabs(value))
    return PartialRange(
        max(partial.max_bits, double_as_longlong(fabs(value))),
        partial.exponent_sum + exponent * frequency,
        partial.n_nonzero + (frequency if exponent > 0 else 0),
    )


def accumulate_range(totals: AtomicInt64Ptr, partial: PartialRange, warp_results: Int64Ptr) -> None:
    accumulate_max(totals, 0, partial.max_bits, warp_results)
    accumulate_sum(totals, 1, partial.exponent_sum, warp_results)
    accumulate_sum(totals, 2, partial.n_nonzero, warp_results)


def compute_exp(size: int, x: Float64Ptr, out: Float64Ptr) -> None:
    """The portable `exp`, which rounds identically on every backend."""
    index = get_global_thread_index()
    if index < size:
        out[index] = exp(x[index])


def compute_softmax(
    n_rows: int,
    n_classes: int,
    targets: Targets,
    raw_predictions: Float64Ptr,
    leaves: NodeIndices,
    leaves_stride: int,
    leaf_values: Float64Ptr,
    n_nodes: int,
    signed_probabilities: Float64Ptr,
    true_class_probabilities: Float64Ptr,
) -> None:
    """Add any (class, node) `leaf_values` to the (class, row) raw predictions, and apply softmax.

    `leaves` is (class, row); its stride is 0 if the classes share one tree. The output is encoded
    as SIGNED_PROBABILITIES. The order of operations is that of `Backend.compute_softmax`.
    """
    row = get_global_thread_index()
    if row >= n_rows:
        return
    max_prediction = float64(0.0)
    for k in range(n_classes):
        prediction = raw_predictions[k * n_rows + row]
        if not is_null(leaf_values):
            leaf = load_node_index(leaves, k * leaves_stride + row)
            prediction += leaf_values[k * n_nodes + leaf]
            raw_predictions[k * n_rows + row] = prediction
        max_prediction = prediction if k == 0 or prediction > max_prediction else max_prediction
    total = float64(0.0)
    for k in range(n_classes):
        exponential = exp(raw_predictions[k * n_rows + row] - max_prediction)
        signed_probabilities[k * n_rows + row] = exponential
        total += exponential
    true_class = int64(load_target(targets, row))
    for k in range(n_classes):
        probability = signed_probabilities[k * n_rows + row] / total
        signed_probabilities[k * n_rows + row] = -probability if k == true_class else probability
        if k == true_class:
            true_class_probabilities[row] = probability
