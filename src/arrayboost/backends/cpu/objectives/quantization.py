"""Converting float64 gradients and hessians to the integers that histograms sum.

Integer sums are exact, so a tree does not depend on the order in which threads add rows, and a
sibling's histogram can be obtained by subtraction with no rounding error.

Quantization takes two passes over `gradient_stats`, of shape (stat, row), in which stat 0 is the
hessian. The first measures the range of the values. From it `common.quantization` selects a bit
width, and scales that map the largest absolute values to the largest integer of that width. The
second pass applies the scales. A work item is a chunk of rows.
"""

from collections.abc import Callable
from functools import cache

from numba import uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.primitives import get_biased_exponent, to_int, where
from arrayboost.backends.cpu.decorators import jit_inline, jit_specialization
from arrayboost.backends.cpu.objectives.row_weights import load_weight
from arrayboost.backends.cpu.simd.intrinsics import bitcast_to_int
from arrayboost.backends.cpu.threading.chunks import CHUNK_ROWS, get_chunk_slice
from arrayboost.backends.records import QuantizationScales

_ROUNDING_OFFSET = 1.5 * 2**52
RANGE_STRIDE = 8
"""The int64 elements for each partial range, of which 3 are used, to avoid false sharing."""


@jit_inline
def compute_gradient_range(
    chunk_index: int,
    thread_index: int,
    gradient_stats: HostArray,
    frequency_weights: HostArray | None,
    partial_ranges: HostArray,
) -> None:
    """Accumulate the fields of `GradientRange` in `partial_ranges[thread_index]`.

    `partial_ranges` has shape (thread, 2, RANGE_STRIDE): the hessians' range, and that of all
    gradients together. The fields are the bits of the maximum absolute value, the sum of the
    biased exponents, and the count of nonzero values. The last two give the geometric mean without
    a logarithm. All three are integer reductions, so the loop vectorizes.
    """
    rows = get_chunk_slice(chunk_index)
    for stat in range(len(gradient_stats)):
        values = gradient_stats[stat, rows]
        max_bits = exponent_sum = n_nonzero = 0
        for i in range(len(values)):
            magnitude = abs(values[i])
            max_bits = max(max_bits, bitcast_to_int(magnitude))
            weight = load_weight(frequency_weights, chunk_index * CHUNK_ROWS + i)
            exponent_sum += get_biased_exponent(magnitude) * weight
            n_nonzero += where(get_biased_exponent(magnitude) > 0, weight, 0)
        partial_range = partial_ranges[thread_index, min(stat, 1)]
        partial_range[0] = max(partial_range[0], max_bits)
        partial_range[1] += exponent_sum
        partial_range[2] += n_nonzero


@jit_inline
def quantize_stat(value: float, scale: float, frequency_weight: int) -> int:
    """`fixed_point.quantize` for `value * scale` under 2**51 in magnitude, in two instructions.

    Adding the offset rounds to an integer, and leaves that in the low bits of the mantissa.
    """
    rounded = bitcast_to_int(value * scale + _ROUNDING_OFFSET) - bitcast_to_int(_ROUNDING_OFFSET)
    return int(rounded * frequency_weight)


@cache
def make_quantize_kernel(stat_width: int) -> Callable[..., None]:
    """`stat_width` is a compile-time constant, so LLVM unrolls the loop over lanes."""

    @jit_specialization(stat_width)
    def quantize_gradients(
        chunk_index: int,
        thread_index: int,
        gradient_stats: HostArray,
        frequency_weights: HostArray | None,
        scales: QuantizationScales,
        n_stats: int,
        quantized_gradients: HostArray,
    ) -> None:
        """Write `round(value * scale) * frequency_weight` for each stat of each row.

        `quantized_gradients` has shape (stat block, row * stat_width). Stat `s` of a row is at
        `[s // stat_width, row * stat_width + s % stat_width]`. A row's stats are adjacent, so the
        histogram kernel loads them as one vector and adds them to a bin with one instruction.

        If `n_stats` exceeds `len(gradient_stats)`, the extra stat is a row count: 1 for a row in
        the sample. Lanes beyond `n_stats`, and all lanes of rows outside the sample, are 0.
        """
        n_chunk_rows = len(gradient_stats[0, get_chunk_slice(chunk_index)])
        last_stat = len(gradient_stats) - 1
        for stat_block in range(len(quantized_gradients)):
            chunk_out = quantized_gradients[stat_block, chunk_index * CHUNK_ROWS * stat_width :]
            first_stat = stat_block * stat_width
            for i in range(n_chunk_rows):
                weight = load_weight(frequency_weights, chunk_index * CHUNK_ROWS + i)
                for lane in range(stat_width):
                    stat = first_stat + lane
                    value = gradient_stats[min(stat, last_stat), get_chunk_slice(chunk_index)][i]
                    scale = scales.gradient if stat else scales.hessian
                    quantized = quantize_stat(value, scale, weight)
                    count = to_int((weight > 0) & (stat < n_stats))
                    chunk_out[uint64(i * stat_width + lane)] = (
                        quantized if stat <= last_stat else count
                    )

    return quantize_gradients
