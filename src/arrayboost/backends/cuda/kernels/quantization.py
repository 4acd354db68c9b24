"""The start of a tree: row subsampling, and quantization of the statistics to 16-bit limbs."""

from arrayboost.backends.common.fixed_point import quantize
from arrayboost.backends.common.hashing import hash_random, subsample_frequency_weight
from arrayboost.backends.common.primitives import Value
from arrayboost.backends.cuda.kernels.arguments import GradientSource, RowData
from arrayboost.backends.cuda.kernels.dialect import (
    Int16Ptr,
    Int32Ptr,
    Int64Ptr,
    LimbLayoutPtr,
    QuantizationScalesPtr,
    int16,
    int64,
)
from arrayboost.backends.cuda.kernels.row_state import load_stat, load_weight
from arrayboost.backends.cuda.kernels.threads import get_global_thread_index
from arrayboost.backends.fused_boosting import SAMPLE_STREAM
from arrayboost.backends.records import HistogramLayout


def subsample_rows(
    n_rows: int, frequency_weights: Int32Ptr, first_row: int, seed: int, cutoff: int, out: Int32Ptr
) -> None:
    row = get_global_thread_index()
    if row < n_rows:
        out[row] = subsample_frequency_weight(frequency_weights[row], first_row + row, seed, cutoff)


def sample_iteration_rows(
    n_rows: int, frequency_weights: Int32Ptr, iteration_seed: Int64Ptr, cutoff: int, out: Int32Ptr
) -> None:
    row = get_global_thread_index()
    if row < n_rows:
        seed = hash_random(iteration_seed[0], SAMPLE_STREAM)
        out[row] = subsample_frequency_weight(
            load_weight(frequency_weights, row), row, seed, cutoff
        )


def initialize_root(
    layout: HistogramLayout,
    scales: QuantizationScalesPtr,
    limb_layout_ptr: LimbLayoutPtr,
    source: GradientSource,
    frequency_weights: Int32Ptr,
    limbs: Int16Ptr,
    nodes: Int64Ptr,
) -> None:
    """Clear `nodes`, and quantize the statistics into `limbs`, which `LimbLayout` describes.

    Out-of-bag rows stay in the tree, with limbs of 0, so every root has the same size.
    """
    row = get_global_thread_index()
    n_rows = layout.n_rows
    if row < layout.max_nodes:
        nodes[row] = 0
    if row >= n_rows:
        return
    limb_layout = limb_layout_ptr[0]
    frequency = load_weight(frequency_weights, row)
    for stat_index in range(limb_layout.n_float_stats):
        scale = scales[0].gradient if stat_index > 0 else scales[0].hessian
        remainder = quantize(load_stat(source, stat_index, n_rows, row), scale, frequency)
        for power in range(limb_layout.limbs_per_stat):
            limb = int16(remainder)
            limbs[_get_limb_offset(power * limb_layout.n_float_stats + stat_index, n_rows, row)] = (
                limb
            )
            remainder = (remainder - limb) >> 16
    # The remaining limbs are the row count, if histograms have one, and padding to a whole pair.
    count_limb = limb_layout.limbs_per_stat * limb_layout.n_float_stats
    is_counted = layout.n_stats > limb_layout.n_float_stats and frequency > 0
    for limb_index in range(count_limb, 2 * limb_layout.n_pairs):
        limbs[_get_limb_offset(limb_index, n_rows, row)] = int16(
            is_counted and limb_index == count_limb
        )


def load_quantized_stat(rows: RowData, layout: HistogramLayout, stat_index: int, row: int) -> Value:
    """Reassemble one of a row's statistics from its limbs."""
    limb_layout = rows.limb_layout[0]
    if stat_index == limb_layout.n_float_stats:
        return int64(
            rows.limbs[
                _get_limb_offset(limb_layout.limbs_per_stat * stat_index, layout.n_rows, row)
            ]
        )
    value = int64(0)
    for power in range(limb_layout.limbs_per_stat):
        limb = rows.limbs[
            _get_limb_offset(power * limb_layout.n_float_stats + stat_index, layout.n_rows, row)
        ]
        value += int64(limb) * (int64(1) << (16 * power))
    return value


def _get_limb_offset(limb_index: int, n_rows: int, row: int) -> int:
    return ((limb_index >> 1) * n_rows + row) * 2 + (limb_index & 1)
