"""Sample weights, represented so that every sum over rows is a sum of integers.

A floating-point sum depends on the order of its terms, and thus on the device and the number of
threads or workers. An integer sum does not.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from arrayboost.arrays import Array, ArrayDevice
from arrayboost.backends.common.quantization import select_sum_shift
from arrayboost.backends.records import RowWeights, WeightBounds
from arrayboost.data.shard import RowShard

MAX_TOTAL_FREQUENCY = 2**31 - 1
_MAX_QUANTIZED_WEIGHT = 2**30
_HOST_BLOCK_ROWS = 1 << 15
"""On the host, sums run over blocks whose temporary arrays fit in the cache."""


@dataclass(frozen=True)
class Weights:
    """A row's weight is the product of its frequency weight and its real weight.

    Integer sample weights become frequency weights, which multiply a statistic after it is
    quantized and are therefore exactly equivalent to repeating the row. Other sample weights
    become real weights, which multiply it before.
    """

    shard: RowShard
    frequency_weights: Array
    """int32."""
    real_weights: Array | None
    """float64. None means all ones."""
    quantized_weights: Array
    """int32 proportional to the weights, for weighted quantiles and comparing sets of rows."""
    total_frequency: int
    """The sum of `frequency_weights` over all workers."""
    max_frequency: int
    is_sample: bool = False
    """Whether these are a subsample's weights, so that a frequency can be 0. `quantized_weights`,
    `total_frequency` and `max_frequency` then still describe all rows."""

    @staticmethod
    def create_uniform(device: ArrayDevice, shard: RowShard) -> "Weights":
        ones = device.full(shard.n_local_rows, 1, device.xp.int32)
        return Weights(shard, ones, None, ones, shard.n_rows, 1)

    @staticmethod
    def from_sample_weights(weights: Array, shard: RowShard) -> "Weights":
        """`weights` are positive float64. If their mean is below 1, they are scaled to mean 1."""
        device = ArrayDevice.from_array(weights)
        xp, uniform = device.xp, Weights.create_uniform(device, shard)
        max_weight = shard.max(weights)
        relative = _divide_exactly(weights, max_weight)
        if max_weight * (relative_mean := uniform.mean(relative)) < 1:
            weights, max_weight = relative * (1 / relative_mean), 1 / relative_mean
        if max_weight <= MAX_TOTAL_FREQUENCY and not shard.any(weights != xp.round(weights)):
            frequencies = xp.astype(weights, xp.int32)
            total = shard.sum(xp.sum(frequencies, dtype=xp.int64))
            if total <= MAX_TOTAL_FREQUENCY:
                return Weights(shard, frequencies, None, frequencies, total, int(max_weight))
        quantized = xp.astype(xp.ceil(relative * _MAX_QUANTIZED_WEIGHT), xp.int32)
        return replace(uniform, real_weights=weights, quantized_weights=quantized)

    def replace_frequencies(self, frequency_weights: Array) -> "Weights":
        """Return the weights of a subsample that has these `frequency_weights`."""
        return replace(self, frequency_weights=frequency_weights, is_sample=True)

    def apply_real_weights(self, weights: Array | None) -> "Weights":
        """Return a bootstrap sample in which each occurrence of a row has that row's weight."""
        if weights is None:
            return self
        quantized = self.quantize_products(weights)
        return replace(self, real_weights=weights, quantized_weights=quantized)

    @cached_property
    def sampled_quantized_weights(self) -> Array:
        """`quantized_weights`, with 0 for the rows that are not in the subsample."""
        if not self.is_sample:
            return self.quantized_weights
        xp = ArrayDevice.from_array(self.quantized_weights).xp
        return self.quantized_weights * xp.astype(self.frequency_weights > 0, xp.int32)

    def quantize_products(self, real_weights: Array) -> Array:
        """Return int32 proportional to `frequency_weights * real_weights`."""
        xp = ArrayDevice.from_array(real_weights).xp
        scaled = _divide_exactly(real_weights, self.shard.max(real_weights))
        scaled *= _MAX_QUANTIZED_WEIGHT // self.max_frequency or 1
        return xp.astype(xp.ceil(scaled), xp.int32) * self.frequency_weights

    @cached_property
    def total(self) -> float:
        if self.real_weights is None:
            return self.total_frequency
        return self.sum_with_frequencies(self.real_weights)

    @property
    def is_uniform(self) -> bool:
        return self.real_weights is None and self.max_frequency == 1

    def get_real_weights_or_ones(self) -> Array:
        if self.real_weights is not None:
            return self.real_weights
        device = ArrayDevice.from_array(self.quantized_weights)
        return device.full(self.quantized_weights.shape, 1.0, device.xp.float64)

    @property
    def headroom_bits(self) -> int:
        """The bits that a per-row integer may have if its sum over all rows is to fit in int64."""
        return 62 - self.total_frequency.bit_length()

    @cached_property
    def bounds(self) -> WeightBounds:
        return WeightBounds(self.total_frequency, self.max_frequency, self.headroom_bits)

    def to_row_weights(self) -> RowWeights:
        has_frequencies = self.is_sample or self.max_frequency > 1
        return RowWeights(
            self.frequency_weights if has_frequencies else None,
            self.real_weights,
            self.quantized_weights if has_frequencies or not self.is_uniform else None,
        )

    def sum_with_frequencies(self, values: Array) -> float:
        """Return the sum of `values * frequency_weights` over all workers, in fixed point."""
        device = ArrayDevice.from_array(values)
        minimum, maximum = self.shard.compute_min_max(values)
        if not (max_abs := max(-minimum, maximum, 0.0)) < math.inf:
            return minimum + maximum  # A CPU and a GPU convert infinity to different integers.
        shift = select_sum_shift(max_abs, self.headroom_bits)
        xp, block_size, total = device.xp, _HOST_BLOCK_ROWS if device.is_host else 2**31, 0
        for start in range(0, values.shape[0], block_size):
            rows = slice(start, min(start + block_size, values.shape[0]))
            integers = xp.astype(xp.round(values[rows] * 2.0**shift), xp.int64)
            if self.max_frequency > 1 or self.is_sample:
                integers *= self.frequency_weights[rows]
            total += int(xp.sum(integers))
        # Unlike `math.ldexp`, a product overflows to infinity without raising an error.
        return self.shard.sum(total) * 2.0**-shift

    def mean(self, values: Array) -> float:
        """Return the weighted mean over all workers."""
        if self.real_weights is None:
            return self.sum_with_frequencies(values) / self.total_frequency
        weighted_sum = self.sum_with_frequencies(values * self.real_weights)
        return weighted_sum / self.total

    def decode_mean(self, max_abs_bits: int, integer_sum: int) -> float:
        """Return `mean` from a fused booster's sum; see `backends.fused_metrics`."""
        max_abs = float(np.int64(max_abs_bits).view(np.float64))
        if not math.isfinite(max_abs):
            return max_abs  # Only errors, which are not negative, can overflow.
        shift = select_sum_shift(max_abs, self.headroom_bits)
        return integer_sum * 2.0**-shift / self.total


def _divide_exactly(values: Array, divisor: float) -> Array:
    # A library may divide by a Python float by multiplying with its rounded reciprocal.
    return values / ArrayDevice.from_array(values).full(1, divisor, values.dtype)
