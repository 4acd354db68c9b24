"""The parameters of a tree, derived on the device by the rules in `backends.common`.

A kernel here that reads the (2, 3) accumulator `ranges` also zeroes it for its next use.
"""

from cupyx import jit

from arrayboost.backends.common.growth_rules import derive_level_params, derive_level_sampler
from arrayboost.backends.common.hashing import hash_random
from arrayboost.backends.common.primitives import Value, to_float
from arrayboost.backends.common.quantization import FINE_BITS, compute_scales, select_split_bits
from arrayboost.backends.common.tree_rules import (
    DISPERSION_SUM_WIDTH,
    build_split_params,
    compute_squared_residual,
    convert_to_dispersion,
)
from arrayboost.backends.cuda.kernel_params import TreeSetup, create_limb_layout
from arrayboost.backends.cuda.kernels.arguments import GradientSource, TreeParamArrays
from arrayboost.backends.cuda.kernels.dialect import (
    Float64Ptr,
    Int32Ptr,
    Int64Ptr,
    QuantizationScalesPtr,
    float64,
    int64,
    is_null,
    longlong_as_double,
)
from arrayboost.backends.cuda.kernels.row_state import load_stat, load_weight
from arrayboost.backends.cuda.kernels.threads import get_thread_index
from arrayboost.backends.cuda.launch_config import THREADS_PER_BLOCK
from arrayboost.backends.records import FeatureSampler, GradientRange, SplitLimits, WeightBounds

_INFINITY_BITS = 0x7FF << 52


def prepare_tree(
    setup: TreeSetup,
    limits: SplitLimits,
    bounds: WeightBounds,
    sampler: FeatureSampler,
    iteration_seed: Int64Ptr,
    ranges: Int64Ptr,
    dispersion: Float64Ptr,
    params: TreeParamArrays,
    leaf_scales: QuantizationScalesPtr,
) -> None:
    """Write `params` and `leaf_scales`, with one thread block. `dispersion` may be null."""
    hessians = _load_range(ranges)
    gradients = _load_range(ranges + 3)
    jit.syncthreads()
    bits = FINE_BITS if limits.is_exact else select_split_bits(hessians, gradients, bounds)
    scales = compute_scales(bits, hessians.max_abs, gradients.max_abs, bounds)
    if get_thread_index() == 0:
        _clear_ranges(ranges)
        params.scales[0] = scales
        params.limb_layout[0] = create_limb_layout(
            scales.max_row_value, setup.n_float_stats, setup.n_stats
        )
        leaf_scales[0] = compute_scales(FINE_BITS, hessians.max_abs, gradients.max_abs, bounds)
    root_params = build_split_params(
        limits, scales, gradients.max_abs, 0.0 if is_null(dispersion) else dispersion[0]
    )
    seed = iteration_seed[0]
    if setup.seed_stream >= 0:
        seed = hash_random(seed, setup.seed_stream)
    for depth in range(int64(get_thread_index()), setup.n_levels, THREADS_PER_BLOCK):
        level_sampler = derive_level_sampler(sampler._replace(seed=seed), depth)
        params.samplers[depth] = level_sampler
        params.split_params[depth] = derive_level_params(
            root_params, depth, level_sampler.seed, setup.random_thresholds
        )


def prepare_leaf_scales(
    bounds: WeightBounds, ranges: Int64Ptr, leaf_scales: QuantizationScalesPtr
) -> None:
    if get_thread_index() == 0:
        max_hessian = _load_range(ranges).max_abs
        max_gradient = _load_range(ranges + 3).max_abs
        leaf_scales[0] = compute_scales(FINE_BITS, max_hessian, max_gradient, bounds)
        _clear_ranges(ranges)


def _load_range(words: Int64Ptr) -> GradientRange:
    return GradientRange(longlong_as_double(words[0]), words[1], words[2])


def _clear_ranges(ranges: Int64Ptr) -> None:
    for index in range(6):
        ranges[index] = 0


def estimate_dispersion(
    n_rows: int,
    n_float_stats: int,
    use_entropy: int,
    source: GradientSource,
    frequency_weights: Int32Ptr,
    sample_size: int,
    sampled_rows: Int64Ptr,
    dispersion: Float64Ptr,
) -> None:
    """Write what `tree.dispersion` specifies, with one thread block."""
    partial_sums = jit.shared_memory(float64, DISPERSION_SUM_WIDTH)
    total_hessian = float64(0.0)
    result = float64(0.0)
    for stat_index in range(n_float_stats):
        total = float64(0.0)
        for index in range(int64(get_thread_index()), sample_size, DISPERSION_SUM_WIDTH):
            total += _load_copies(
                source, frequency_weights, stat_index, n_rows, sampled_rows[index]
            )
        total = _sum_in_order(total, partial_sums)
        if stat_index == 0:
            total_hessian = total
        else:
            mean = total / total_hessian
            total = float64(0.0)
            for index in range(int64(get_thread_index()), sample_size, DISPERSION_SUM_WIDTH):
                row = sampled_rows[index]
                hessian = _load_copies(source, frequency_weights, 0, n_rows, row)
                gradient = _load_copies(source, frequency_weights, stat_index, n_rows, row)
                total += compute_squared_residual(hessian, gradient, mean)
            variance = _sum_in_order(total, partial_sums) / total_hessian
            result += convert_to_dispersion(variance, mean, use_entropy)
    if get_thread_index() == 0:
        dispersion[0] = result if total_hessian > 0 else longlong_as_double(_INFINITY_BITS)


def _load_copies(
    source: GradientSource, frequency_weights: Int32Ptr, stat_index: int, n_rows: int, row: int
) -> Value:
    frequency = to_float(load_weight(frequency_weights, row))
    return load_stat(source, stat_index, n_rows, row) * frequency


def _sum_in_order(value: float, partial_sums: Float64Ptr) -> Value:
    """Return the sum of the threads' values, added in the order of the threads."""
    jit.syncthreads()
    partial_sums[get_thread_index()] = value
    jit.syncthreads()
    if get_thread_index() == 0:
        for index in range(1, DISPERSION_SUM_WIDTH):
            value += partial_sums[index]
        partial_sums[0] = value
    jit.syncthreads()
    return partial_sums[0]
