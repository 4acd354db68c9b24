"""A loss on one data set: its raw predictions, and the gradients and loss inputs that follow."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numba import uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common import loss_functions
from arrayboost.backends.common.loss_functions import LossFunctions, LossParams
from arrayboost.backends.cpu.decorators import jit_inline, jit_specialization
from arrayboost.backends.cpu.objectives.gradients import apply_weights, make_gradient_kernel
from arrayboost.backends.cpu.objectives.links import compute_softmax
from arrayboost.backends.cpu.threading.chunks import CHUNK_ROWS
from arrayboost.backends.cpu.threading.program import Program
from arrayboost.backends.fused_boosting import ElementwiseObjective, Objective


def is_supported_objective(objective: Objective) -> bool:
    """The exponential loss is not, because its leaves need a second set of hessians."""
    return (
        isinstance(objective, ElementwiseObjective)
        and objective.functions != loss_functions.EXPONENTIAL
    )


class BoundObjective:
    def __init__(self, objective: Objective, raw_predictions: HostArray) -> None:
        assert isinstance(objective, ElementwiseObjective)
        self.objective, self.raw_predictions = objective, raw_predictions
        self.n_rows = raw_predictions.shape[1]
        self.is_softmax = objective.functions == loss_functions.SOFTMAX
        self.gradient_inputs, self.loss_input = raw_predictions, raw_predictions[0]
        if self.is_softmax:
            # The probabilities of all classes, and those of each row's true class.
            self.gradient_inputs = np.empty(raw_predictions.shape)
            self.loss_input = np.empty(self.n_rows)

    def append_inputs(self, program: Program) -> None:
        """Update `gradient_inputs` and `loss_input` from the raw predictions."""
        if self.is_softmax:
            scratch = np.empty((program.thread_pool.n_threads, CHUNK_ROWS))
            arrays = self.raw_predictions, scratch, self.gradient_inputs, self.loss_input
            kernel = program.add_kernel(_compute_probabilities, self.objective.y, *arrays)
            program.append_pass(self.n_rows, kernel)

    def add_gradient_kernels(
        self,
        program: Program,
        output_order: HostArray,
        real_weights: HostArray | None,
        gradient_stats: HostArray,
    ) -> None:
        functions, params, y, *_ = self.objective
        arguments = output_order, y, self.gradient_inputs, params, gradient_stats
        self._gradient_kernels = [program.add_kernel(_make_output_kernel(functions), *arguments)]
        if real_weights is not None:
            kernel = program.add_kernel(_weight_gradients, real_weights, gradient_stats)
            self._gradient_kernels.append(kernel)

    def append_gradients(self, program: Program, position: int) -> None:
        for kernel in self._gradient_kernels:
            program.append_pass(self.n_rows, kernel, position)


@jit_inline
def _compute_probabilities(
    chunk_index: int,
    _b: int,
    _c: int,
    thread_index: int,
    y: HostArray,
    raw_predictions: HostArray,
    scratch: HostArray,
    probabilities: HostArray,
    true_class_probabilities: HostArray,
) -> None:
    compute_softmax(chunk_index, thread_index, raw_predictions, scratch, probabilities)
    start = chunk_index * CHUNK_ROWS
    for row in range(uint64(start), uint64(min(start + CHUNK_ROWS, len(y)))):
        true_class_probabilities[row] = probabilities[uint64(y[row]), row]


@cache
def _make_output_kernel(functions: LossFunctions) -> Callable[..., None]:
    compute_gradients = make_gradient_kernel(functions)
    is_softmax = functions == loss_functions.SOFTMAX

    @jit_specialization(functions.name)
    def compute_output_gradients(
        chunk_index: int,
        position: int,
        _c: int,
        thread_index: int,
        output_order: HostArray,
        y: HostArray,
        inputs: HostArray,
        params: LossParams,
        gradient_stats: HostArray,
    ) -> None:
        output = output_order[position]
        parameter = float(output) if is_softmax else float(params.parameter)
        output_params = LossParams(parameter, params.width)
        compute_gradients(
            chunk_index, thread_index, y, inputs[output], output_params, gradient_stats
        )

    return compute_output_gradients


@jit_inline
def _weight_gradients(
    chunk_index: int,
    _b: int,
    _c: int,
    thread_index: int,
    real_weights: HostArray,
    gradient_stats: HostArray,
) -> None:
    apply_weights(chunk_index, thread_index, gradient_stats, real_weights, gradient_stats)
