"""Launches of the kernels that sum a loss, compute its gradients and find their range."""

import math
from typing import NamedTuple

from arrayboost.arrays import Array, ArrayDevice, to_host
from arrayboost.backends.common.loss_functions import LossFunctions, LossParams, RowFunction
from arrayboost.backends.cuda.kernel_params import N_LOSS_SUMS
from arrayboost.backends.cuda.launcher import Launcher
from arrayboost.backends.cuda.row_state import GradientSource, Targets, unpack_node_indices
from arrayboost.backends.records import GradientRange, GradientScales, LossReduction

_ZERO_POOL_SIZE = 4096


class LossSummation(NamedTuple):
    """See `kernels.arguments.LossSummation`."""

    quantized_weights: Array | None = None
    frequency_weights: Array | None = None
    in_bag_frequency_weights: Array | None = None
    headroom_bits: int = 0
    exponent_hint: Array | None = None
    totals: Array | None = None
    first_totals: Array | None = None


class LeafUpdate(NamedTuple):
    """Trees to add to raw predictions: (tree, row) leaves and (output, node) values."""

    leaves: Array | None = None
    values: Array | None = None


class GradientOutput(NamedTuple):
    """Where to write gradients, and to accumulate their range under `frequency_weights`."""

    source: GradientSource = GradientSource()
    frequency_weights: Array | None = None
    ranges: Array | None = None
    width: Array | None = None
    """If given, its one element replaces `LossParams.width` for the gradients."""
    scales: GradientScales = GradientScales()


class RowEvaluation(NamedTuple):
    """A loss on the (n_rows,) `predictions`."""

    function: RowFunction
    params: LossParams
    targets: Targets
    predictions: Array

    def launch_pass(
        self,
        launch: Launcher,
        update: LeafUpdate | None = None,
        summation: LossSummation | None = None,
        gradients: GradientOutput | None = None,
    ) -> None:
        """Do in one pass over the rows the steps whose arguments are given."""
        n_rows, update = self.predictions.size, update or LeafUpdate()
        summation, gradients = summation or LossSummation(), gradients or GradientOutput()
        launch(
            f"evaluate_{self.function.__name__}",
            launch.count_grid_stride_blocks(n_rows),
            *(n_rows, *self.targets, self.predictions, self.params),
            *(*unpack_node_indices(update.leaves), update.values),
            *(*summation, *gradients.source, *gradients[1:]),
        )


class Derivatives:
    """Implements the methods of the same names in `Backend`. Reading a reduction synchronizes."""

    def __init__(self, device: ArrayDevice, launch: Launcher) -> None:
        self.device, self.launch = device, launch
        self._zero_pool = device.empty(0, device.xp.int64)

    def compute_gradients(
        self,
        functions: LossFunctions,
        y: Array,
        predictions: Array,
        params: LossParams,
        gradient_stats: Array,
    ) -> None:
        output = GradientOutput(GradientSource.from_stats(gradient_stats))
        evaluation = RowEvaluation(functions.loss, params, Targets(y), predictions)
        evaluation.launch_pass(self.launch, gradients=output)

    def sum_losses(
        self,
        function: RowFunction,
        y: Array,
        predictions: Array,
        params: LossParams,
        reduction: LossReduction,
    ) -> list[int]:
        # Both the ceiling and the scale are powers of two.
        exponent = math.frexp(reduction.ceiling)[1] - 1
        headroom_bits = math.frexp(reduction.scale)[1] - 1 + exponent
        hint = self.device.full(1, exponent, self.device.xp.int64)
        totals = self._allocate_zeros(N_LOSS_SUMS + 1)
        summation = LossSummation(*reduction[:3], headroom_bits, hint, totals)
        evaluation = RowEvaluation(function, params, Targets(y), predictions)
        evaluation.launch_pass(self.launch, summation=summation)
        return list(to_host(totals)[:N_LOSS_SUMS].tolist())

    def compute_gradient_range(
        self, gradient_stats: Array, frequency_weights: Array
    ) -> tuple[GradientRange, GradientRange]:
        (n_float_stats, n_rows), ranges = gradient_stats.shape, self._allocate_zeros(6)
        source = GradientSource.from_stats(gradient_stats)
        arguments = n_rows, n_float_stats, *source, frequency_weights, ranges
        n_blocks = self.launch.count_grid_stride_blocks(n_rows)
        self.launch("compute_gradient_range", n_blocks, *arguments)
        hessian_range, gradient_range = map(GradientRange.from_bits, to_host(ranges).reshape(2, 3))
        return hessian_range, gradient_range

    def _allocate_zeros(self, size: int) -> Array:
        """Return accumulators from a pool that is zeroed at once, which saves a launch each."""
        if self._zero_pool.size < size:
            self._zero_pool = self.device.full(_ZERO_POOL_SIZE, 0, self.device.xp.int64)
        zeros, self._zero_pool = self._zero_pool[:size], self._zero_pool[size:]
        return zeros
