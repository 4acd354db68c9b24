"""Gradients, hessians and loss sums of losses that are a function of one row.

Each loss is written once, in `common.loss_functions`, as branch-free scalar functions of
`(target, prediction, params)`. A `make_*_kernel` function closes over them, so each loss gets a
kernel in which they are inlined. A new loss needs no code here.

Why the kernels are fast:

- One pass reads `y` and the predictions and writes the result, with no temporary arrays.
- The loop body has no branches or calls: `where` is a select instruction, and `exp` and `log` are
  the polynomials of `common.portable_math`. LLVM therefore vectorizes the loop over rows.
- `interleave_loop` overlaps several vectors, which hides the latency of those polynomials.

A work item is a chunk of rows. All per-row arrays are contiguous along the row axis.
"""

from collections.abc import Callable
from functools import cache

from numba import uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.fixed_point import compute_weighted_loss, quantize_loss
from arrayboost.backends.common.loss_functions import LossFunctions, LossParams, RowFunction
from arrayboost.backends.common.primitives import where
from arrayboost.backends.cpu.decorators import jit_inline, jit_specialization
from arrayboost.backends.cpu.numba_internals import interleave_loop
from arrayboost.backends.cpu.objectives.row_weights import load_weight
from arrayboost.backends.cpu.simd.intrinsics import bitcast_to_int
from arrayboost.backends.cpu.threading.chunks import CHUNK_ROWS, get_chunk_slice
from arrayboost.backends.records import LossReduction

N_LOSS_SUMS, LOSS_SUMS_STRIDE = 5, 16
"""Each thread's int64 loss sums, and their padded length, which avoids false sharing."""


@cache
def make_gradient_kernel(loss_functions: LossFunctions) -> Callable[..., None]:
    gradient, hessian = loss_functions.gradient, loss_functions.hessian

    @jit_specialization(loss_functions.name)
    def compute_gradients(
        chunk_index: int,
        thread_index: int,
        y: HostArray,
        predictions: HostArray,
        params: LossParams,
        gradient_stats: HostArray,
    ) -> None:
        """Write unweighted hessians to `gradient_stats[0]` and gradients to `gradient_stats[1]`.

        `y` and `predictions` have shape (row,). After inlining, LLVM computes a subexpression that
        both derivatives contain, such as the sigmoid of log loss, once.
        """
        rows = get_chunk_slice(chunk_index)
        chunk_y, chunk_predictions = y[rows], predictions[rows]
        hessians, gradients = gradient_stats[0, rows], gradient_stats[1, rows]
        for i in range(len(chunk_y)):
            # Both are loaded before the first store, which might alias them as far as LLVM knows.
            target, prediction = chunk_y[i], chunk_predictions[i]
            hessians[i] = hessian(target, prediction, params)
            gradients[i] = gradient(target, prediction, params)
            interleave_loop()

    return compute_gradients


@cache
def make_row_function_kernel(function: RowFunction) -> Callable[..., None]:
    @jit_specialization(function.__name__)
    def apply_row_function(
        chunk_index: int,
        thread_index: int,
        y: HostArray,
        predictions: HostArray,
        params: LossParams,
        out: HostArray,
    ) -> None:
        """out[row] = function(y[row], predictions[row], params)."""
        rows = get_chunk_slice(chunk_index)
        chunk_y, chunk_predictions, chunk_out = y[rows], predictions[rows], out[rows]
        for i in range(len(chunk_y)):
            chunk_out[i] = function(chunk_y[i], chunk_predictions[i], params)

    return apply_row_function


@cache
def make_loss_kernel(loss_function: RowFunction) -> Callable[..., None]:
    @jit_specialization(loss_function.__name__)
    def sum_losses(
        chunk_index: int,
        thread_index: int,
        y: HostArray,
        predictions: HostArray,
        params: LossParams,
        reduction: LossReduction,
        partial_sums: HostArray,
    ) -> None:
        """Add a chunk's weighted losses to `partial_sums[thread_index]`.

        Its five elements are the bits of the maximum loss, the loss and weight of all rows, and
        the loss and weight of the in-bag rows. Each loss is clipped at `reduction.ceiling`,
        scaled and rounded to an integer. Integer addition is associative, so the loop vectorizes
        and the totals do not depend on the order of the rows. The maximum tells the caller whether
        any loss was clipped.
        """
        rows = get_chunk_slice(chunk_index)
        chunk_y, chunk_predictions = y[rows], predictions[rows]
        max_loss_bits = total_loss = total_weight = in_bag_loss = in_bag_weight = 0
        for i in range(len(chunk_y)):
            row = chunk_index * CHUNK_ROWS + i
            weight = load_weight(reduction.quantized_weights, row)
            frequency = load_weight(reduction.frequency_weights, row)
            is_in_bag = load_weight(reduction.in_bag_frequency_weights, row) > 0
            row_loss = loss_function(chunk_y[i], chunk_predictions[i], params)
            loss = compute_weighted_loss(row_loss, weight, frequency)
            quantized_loss = quantize_loss(loss, reduction.ceiling, reduction.scale, frequency)
            max_loss_bits = max(max_loss_bits, bitcast_to_int(loss))
            total_loss += quantized_loss
            total_weight += weight
            in_bag_loss += where(is_in_bag, quantized_loss, 0)
            in_bag_weight += where(is_in_bag, weight, 0)
            interleave_loop()
        thread_sums = partial_sums[thread_index]
        thread_sums[0] = max(thread_sums[0], max_loss_bits)
        for k, total in enumerate((total_loss, total_weight, in_bag_loss, in_bag_weight)):
            thread_sums[1 + k] += total

    return sum_losses


@jit_inline
def apply_weights(
    chunk_index: int,
    thread_index: int,
    values: HostArray,
    weights: HostArray,
    gradient_stats: HostArray,
) -> None:
    """Write `values * weights` to the last stats of `gradient_stats`, and `weights` to the rest.

    `values` and `gradient_stats` have shape (stat, row), and `weights` has shape (row,).
    `values` may be `gradient_stats` itself.
    """
    rows, first_stat = get_chunk_slice(chunk_index), len(gradient_stats) - len(values)
    chunk_weights = weights[rows]
    for stat in range(len(values)):
        source, destination = values[stat, rows], gradient_stats[first_stat + stat, rows]
        for i in range(len(chunk_weights)):
            destination[i] = source[i] * chunk_weights[i]
    for stat in range(first_stat):
        destination = gradient_stats[stat, rows]
        for i in range(len(chunk_weights)):
            destination[i] = chunk_weights[i]


@jit_inline
def take_values(
    chunk_index: int, thread_index: int, values: HostArray, indices: HostArray, out: HostArray
) -> None:
    """out = values[indices], for non-negative `indices`."""
    rows = get_chunk_slice(chunk_index)
    chunk_indices, chunk_out = indices[rows], out[rows]
    for i in range(len(chunk_indices)):
        chunk_out[i] = values[uint64(chunk_indices[i])]


@jit_inline
def add_leaf_values(
    chunk_index: int,
    thread_index: int,
    leaf_values: HostArray,
    leaves: HostArray,
    raw_predictions: HostArray,
) -> None:
    """raw_predictions += leaf_values[leaves]."""
    rows = get_chunk_slice(chunk_index)
    chunk_leaves, chunk_predictions = leaves[rows], raw_predictions[rows]
    for i in range(len(chunk_predictions)):
        # The mask proves to LLVM that the index is not negative.
        chunk_predictions[i] += leaf_values[chunk_leaves[i] & 0x7FFFFFFF]
