"""A loss summed in fixed point, with no synchronization.

The scale must depend on the largest loss alone, which is known only after a pass. So the first pass
uses the previous exponent, and a second one returns immediately unless that was wrong.
"""

import numpy as np

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.common.quantization import INITIAL_LOSS_EXPONENT, select_loss_exponent
from arrayboost.backends.cuda.derivatives import LossSummation
from arrayboost.backends.cuda.kernel_params import N_LOSS_SUMS
from arrayboost.backends.cuda.loop.record import Record
from arrayboost.backends.records import RowWeights


class LossSum:
    def __init__(
        self,
        record: Record,
        sample: RowWeights,
        frequency_weights: Array | None,
        headroom_bits: int,
    ) -> None:
        """`sample` gives the in-bag rows, and `frequency_weights` are those of all rows."""
        self.record, self.field = record, record.add_field(2, N_LOSS_SUMS + 1)
        hint = record.device.full(1, INITIAL_LOSS_EXPONENT, np.int64)
        weights = sample.quantized, frequency_weights, sample.frequency
        self.summation = LossSummation(*weights, headroom_bits, hint)

    def get_passes(self) -> tuple[LossSummation, LossSummation]:
        first, second = self.record[self.field][0], self.record[self.field][1]
        summation = self.summation
        return summation._replace(totals=first), summation._replace(
            totals=second, first_totals=first
        )

    def decode(self, words: HostArray) -> HostArray:
        """Return the result of `Backend.sum_losses` under `select_loss_exponent`."""
        first, second = self.field.view(words)
        is_first_valid = first[N_LOSS_SUMS] == select_loss_exponent(int(first[0]))
        return (first if is_first_valid else second)[:N_LOSS_SUMS]
