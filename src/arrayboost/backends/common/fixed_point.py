"""Fixed-point conversions. Sums over rows are integer sums, so their order does not matter."""

from arrayboost.backends.common.portable_math import clip
from arrayboost.backends.common.primitives import Value, round_to_even, to_float, to_int, where
from arrayboost.backends.records import QuantizationScales

PAIR_SCALE = 2.0**34
"""Quantizes the contribution of one pair of rows to LambdaMART's gradients."""


def quantize(value: Value, scale: float, frequency_weights: Value) -> Value:
    # Rounding precedes the multiplication, so that a weight of 3 equals three rows exactly.
    return to_int(round_to_even(value * scale)) * to_int(frequency_weights)


def quantize_stats(
    gradient_stats: Value, frequency_weights: Value, scales: QuantizationScales
) -> list[Value]:
    """Return one array for each statistic. Unlike the others, this takes only whole arrays."""
    return [
        quantize(gradient_stats[k, :], scales.gradient if k else scales.hessian, frequency_weights)
        for k in range(gradient_stats.shape[0])
    ]


def compute_weighted_loss(loss: Value, quantized_weights: Value, frequency_weights: Value) -> Value:
    """Return the weighted loss of one copy of a row. For integer weights, the factor is 1."""
    return clip(loss * (to_float(quantized_weights) / to_float(frequency_weights)), 0.0, 1e300)


def quantize_loss(loss: Value, ceiling: float, scale: float, frequency_weights: Value) -> Value:
    return quantize(where(loss < ceiling, loss, ceiling), scale, frequency_weights)


def quantize_score(score: Value, max_score: float, scale: float) -> Value:
    """Return an integer sort key that increases as `score` decreases."""
    return to_int((max_score - score) * scale)


def compute_dcg_loss(ideal_gain: Value, gain: Value, rank_weight: Value) -> Value:
    """Return the quantized DCG that one rank loses relative to the ideal ranking."""
    return to_int((ideal_gain - gain) * rank_weight)


def compute_lower_rank(total_weight: Value, quantile: float) -> Value:
    """Return the cumulative weight at which the lower value of `quantile` is reached."""
    return compute_upper_rank(total_weight, quantile) - to_int(
        _floor_fraction(total_weight, quantile) == to_float(total_weight) * quantile
    )


def compute_upper_rank(total_weight: Value, quantile: float) -> Value:
    """Return the cumulative weight at which the upper value of `quantile` is reached."""
    return to_int(_floor_fraction(total_weight, quantile)) + 1


def _floor_fraction(total_weight: Value, quantile: float) -> Value:
    return to_float(to_int(to_float(total_weight) * quantile))
