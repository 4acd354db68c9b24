"""A loss that the backend's kernels evaluate row by row, from the formulas in `loss_functions`."""

from collections.abc import Iterable

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.common.loss_functions import LossFunctions, LossParams, RowFunction
from arrayboost.backends.common.quantization import INITIAL_LOSS_EXPONENT, select_loss_exponent
from arrayboost.backends.fused_boosting import ElementwiseObjective, Objective
from arrayboost.backends.records import LossReduction
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.weights import Weights
from arrayboost.objectives.base import Gradients, Loss, LossInput, MeanLosses


class ElementwiseLoss(Loss):
    """Unless a subclass changes it, the `LossInput` is the one row of raw predictions."""

    functions: LossFunctions
    params = LossParams()
    n_classes = 0
    reporting_factor = 1.0
    """Converts the loss to its conventional form: the mean squared error, say, not half of it."""

    def _bind_data(self, data: BinnedDataset) -> None:
        super()._bind_data(data)
        self._exponent_hints: dict[RowFunction, int] = {}
        """The exponent that `_sum_terms` tries first. It affects speed, never a result."""

    def prepare_input(self, raw_predictions: Array) -> LossInput:
        return raw_predictions[0, :]

    def compute_gradients(
        self, loss_input: LossInput, output: int, sample: Weights, out: Array
    ) -> Gradients:
        self.backend.compute_gradients(self.functions, self.y, loss_input, self.params, out)
        return Gradients(out, output)

    def compute_mean_losses(self, loss_input: LossInput, sample: Weights) -> MeanLosses:
        sums, exponent = self._sum_terms(self.functions.loss, loss_input, sample)
        return self._scale_for_report(self._divide_sums(sums, exponent))

    def describe_objective(self) -> Objective | None:
        return self.describe_output()

    def describe_output(self) -> ElementwiseObjective:
        frequencies, headroom_bits = self.weights.to_row_weights()[0], self.weights.headroom_bits
        return ElementwiseObjective(
            self.functions, self.params, self.y, self.n_classes, frequencies, headroom_bits
        )

    def decode_mean_losses(self, sums: HostArray) -> MeanLosses:
        max_bits, *totals = sums.tolist()
        return self._scale_for_report(self._divide_sums(totals, select_loss_exponent(max_bits)))

    def _sum_terms(
        self, function: RowFunction, values: Array, sample: Weights, y: Array | None = None
    ) -> tuple[list[int], int]:
        """Return the arguments of `_divide_sums` for `function(y, values)`, summed in fixed point.

        The fixed-point scale must depend on the largest term alone, which is only known after the
        pass. So the pass uses the previous exponent, and is repeated if that was wrong.
        """
        y = self.y if y is None else y
        exponent = self._exponent_hints.get(function, INITIAL_LOSS_EXPONENT)
        reduction = self._create_reduction(exponent, sample)
        local_sums = self.backend.sum_losses(function, y, values, self.params, reduction)
        max_bits, *sums = zip(*self.weights.shard.communicator.allgather(local_sums), strict=True)
        if (required_exponent := select_loss_exponent(max(max_bits))) != exponent:
            self._exponent_hints[function] = required_exponent
            return self._sum_terms(function, values, sample, y)
        return [*map(sum, sums)], exponent

    def _divide_sums(self, sums: Iterable[int], exponent: int) -> MeanLosses:
        total_loss, total_weight, in_bag_loss, in_bag_weight = sums
        scale = 2.0 ** (self.weights.headroom_bits - exponent)
        return MeanLosses(
            in_bag_loss / (in_bag_weight or 1) / scale,
            (total_loss - in_bag_loss) / (total_weight - in_bag_weight or 1) / scale,
        )

    def _create_reduction(self, exponent: int, sample: Weights) -> LossReduction:
        """Return the arguments that sum terms of at most 2**`exponent` without overflow."""
        return LossReduction(
            sample.quantized_weights,
            self.weights.frequency_weights,
            sample.frequency_weights,
            2.0**exponent,
            2.0 ** (self.weights.headroom_bits - exponent),
        )

    def _scale_for_report(self, means: MeanLosses) -> MeanLosses:
        factor = self.reporting_factor
        return MeanLosses(factor * means.in_bag, factor * means.out_of_bag)

    def _subtract_offsets(self) -> Array:
        return self.y if self.offsets is None else self.y - self.offsets[0, :]
