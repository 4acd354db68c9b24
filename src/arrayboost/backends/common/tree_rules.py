"""The rules for the start and the end of a tree: its split parameters and its leaf values.

They run on the host or in a kernel. `growth_rules` has those for each level.
"""

from arrayboost.backends.common.primitives import Value
from arrayboost.backends.common.scalar_primitives import maximum, minimum
from arrayboost.backends.records import (
    ZERO_GAIN_ALWAYS,
    ZERO_GAIN_IF_IMPURE,
    ZERO_GAIN_NEVER,
    LeafValueParams,
    QuantizationScales,
    SplitLimits,
    SplitParams,
)

MAX_SUM = 2**62
"""Exceeds every sum of quantized statistics."""
DISPERSION_SUM_WIDTH = 256
"""The dispersion's floats are summed in this many interleaved partial sums, then those in order."""
_MAX_PENALTY = 1e100


def build_split_params(
    limits: SplitLimits, scales: QuantizationScales, max_gradient: float, dispersion: float
) -> SplitParams:
    """Return the root's parameters, in quantized units, without a minimum gain or weight."""
    count_per_row = scales.max_row_value if limits.hessian_is_count else 1
    max_rows = MAX_SUM // count_per_row
    root_policy = ZERO_GAIN_ALWAYS if max_gradient > 0 and limits.l1 == 0 else ZERO_GAIN_NEVER
    penalty = limits.category_penalty * dispersion * compute_gain_scale(limits, scales)
    return SplitParams(
        l1=min(limits.l1 * scales.gradient, _MAX_PENALTY),
        l2=min(limits.l2 * scales.hessian, _MAX_PENALTY),
        min_hessian=max(1, int(min(limits.min_hessian * scales.hessian, float(MAX_SUM)))),
        count_stat=limits.count_stat,
        min_leaf_count=min(limits.min_samples_leaf, max_rows) * count_per_row,
        min_split_count=min(limits.min_samples_split, max_rows) * count_per_row,
        weight_stat=0,
        min_weight=0,
        min_gain=0.0,
        use_entropy=limits.use_entropy,
        zero_gain_policy=ZERO_GAIN_IF_IMPURE if limits.has_classes else root_policy,
        n_thresholds=0.0,
        phase=0.0,
        first_penalized_feature=limits.first_penalized_feature,
        category_penalty=min(_MAX_PENALTY, penalty) if dispersion > 0 else 0.0,
    )


def compute_gain_scale(limits: SplitLimits, scales: QuantizationScales) -> float:
    """Return the factor that converts a gain to quantized units."""
    return scales.gradient * (1.0 if limits.use_entropy else scales.gradient / scales.hessian)


def compute_squared_residual(hessian: Value, gradient: Value, mean: float) -> Value:
    """Return a row's term of the dispersion, where `mean` is G/H over the sampled rows."""
    residual = gradient - hessian * mean
    return residual * residual


def convert_to_dispersion(variance: float, mean: float, use_entropy: int) -> float:
    """Return a variance in the units of the criterion's gain."""
    return variance / (2 * mean) if use_entropy != 0 and mean > 0 else variance


def compute_newton_step(gradient: Value, hessian: Value, l2: float, min_hessian: float) -> Value:
    return -gradient / maximum(hessian + l2, min_hessian if min_hessian > 0 else 1e-300)


def shrink_step(step: Value, params: LeafValueParams) -> Value:
    return params.learning_rate * step


def clip_leaf_value(value: Value, params: LeafValueParams) -> Value:
    return minimum(maximum(value, -params.max_delta_step), params.max_delta_step)
