"""The fixed-point sums of a loss in each iteration, which `Loss.decode_mean_losses` reads.

Their scale depends on the largest term, which is known only afterwards. So a pass uses the previous
iteration's exponent, and a second pass does nothing unless that was wrong.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.loss_functions import LossParams, RowFunction
from arrayboost.backends.common.primitives import power_of_two
from arrayboost.backends.common.quantization import INITIAL_LOSS_EXPONENT, select_loss_exponent
from arrayboost.backends.cpu.decorators import jit_inline, jit_specialization
from arrayboost.backends.cpu.objectives.gradients import (
    LOSS_SUMS_STRIDE,
    N_LOSS_SUMS,
    make_loss_kernel,
)
from arrayboost.backends.cpu.records import Records, make_record_dtype
from arrayboost.backends.cpu.threading.program import Program
from arrayboost.backends.fused_boosting import ElementwiseObjective
from arrayboost.backends.records import LossReduction, RowWeights

_STATE = make_record_dtype(np.int64, "exponent headroom_bits is_complete")


class LossSums:
    def __init__(
        self,
        objective: ElementwiseObjective,
        loss_input: HostArray,
        sample: RowWeights,
        n_threads: int,
        batch_size: int,
    ) -> None:
        """`loss_input` has the loss function's second argument for each row. `sample` is in-bag."""
        self.objective, self.loss_input, self.sample = objective, loss_input, sample
        self.sums = np.empty((batch_size, N_LOSS_SUMS), np.int64)
        self._states = np.array([(INITIAL_LOSS_EXPONENT, objective.headroom_bits, 0)], _STATE)
        self._partial_sums = np.zeros((n_threads, LOSS_SUMS_STRIDE), np.int64)

    def append_sums(self, program: Program) -> None:
        objective, state = self.objective, (self._states, self._partial_sums)
        weights = self.sample.quantized, objective.frequency_weights, self.sample.frequency
        rows = objective.y, self.loss_input, objective.params, *weights
        sum_chunk = program.add_kernel(_make_chunk_kernel(objective.functions.loss), *rows, *state)
        record = program.add_kernel(_record_sums, program.cursors, *state, self.sums)
        for is_retry in range(2):
            program.append_pass(len(objective.y), sum_chunk)
            program.append_call(record, is_retry)


@cache
def _make_chunk_kernel(loss_function: RowFunction) -> Callable[..., None]:
    sum_losses = make_loss_kernel(loss_function)

    @jit_specialization(loss_function.__name__)
    def sum_chunk_losses(
        chunk_index: int,
        _b: int,
        _c: int,
        thread_index: int,
        y: HostArray,
        loss_input: HostArray,
        params: LossParams,
        quantized_weights: HostArray | None,
        frequency_weights: HostArray | None,
        in_bag_weights: HostArray | None,
        states: Records,
        partial_sums: HostArray,
    ) -> None:
        state = states[0]
        if not state.is_complete:
            reduction = LossReduction(
                quantized_weights,
                frequency_weights,
                in_bag_weights,
                power_of_two(state.exponent),
                power_of_two(state.headroom_bits - state.exponent),
            )
            sum_losses(chunk_index, thread_index, y, loss_input, params, reduction, partial_sums)

    return sum_chunk_losses


@jit_inline
def _record_sums(
    _a: int,
    is_retry: int,
    _c: int,
    thread_index: int,
    cursors: Records,
    states: Records,
    partial_sums: HostArray,
    all_sums: HostArray,
) -> None:
    """Merge the threads' sums into the iteration's row of `all_sums`, and reset them."""
    state, sums = states[0], all_sums[cursors[0].iteration]
    if state.is_complete:
        state.is_complete = 0
        return
    for index in range(len(sums)):
        total = 0
        for thread in range(len(partial_sums)):
            term, partial_sums[thread, index] = partial_sums[thread, index], 0
            total = total + term if index else max(total, term)
        sums[index] = total
    exponent = select_loss_exponent(sums[0])
    state.is_complete, state.exponent = not is_retry and exponent == state.exponent, exponent
