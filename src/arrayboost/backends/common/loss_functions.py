"""The built-in losses and their derivatives, written once for all backends.

A row function takes the target `y`, the raw prediction `raw` (before the inverse link) and
`LossParams`. It has no branches and calls only `primitives`, so it runs on whole arrays in the
reference backend, and on scalars inside a fused pass over the rows in Numba and CUDA.
"""

from collections.abc import Callable
from typing import NamedTuple

from arrayboost.backends.common.portable_math import clip, exp, log
from arrayboost.backends.common.primitives import Value, to_float, where


class LossParams(NamedTuple):
    """The scalar parameters of a loss."""

    parameter: float = 0.0
    """The quantile, Huber's alpha, Tweedie's power, the softmax class index or 1 / AFT's scale."""
    width: float = 0.0
    """A residual in the units of y: Huber's delta, or the pinball gradient's damping range."""


def absolute(x: Value) -> Value:
    return where(x < 0.0, -x, x)


def unit_hessian(y: Value, raw: Value, params: LossParams) -> Value:
    return 0.0 * y + 1.0


def squared_error(y: Value, raw: Value, params: LossParams) -> Value:
    return 0.5 * (raw - y) * (raw - y)


def squared_error_gradient(y: Value, raw: Value, params: LossParams) -> Value:
    return raw - y


def residual(y: Value, raw: Value, params: LossParams) -> Value:
    return y - raw


def absolute_residual(y: Value, raw: Value, params: LossParams) -> Value:
    return absolute(y - raw)


def pinball(y: Value, raw: Value, params: LossParams) -> Value:
    return (raw - y) * _pinball_slope(y, raw, params.parameter)


def _pinball_slope(y: Value, raw: Value, quantile: float) -> Value:
    return to_float(raw > y) - quantile


def pinball_gradient(y: Value, raw: Value, params: LossParams) -> Value:
    """Return the gradient, damped to 0 within `width` of y, where a step would flip its sign."""
    damping = clip(absolute(raw - y) * (1.0 / params.width), 0.0, 1.0)
    return _pinball_slope(y, raw, params.parameter) * damping


def log_scaled_residual(y: Value, raw: Value, params: LossParams) -> Value:
    return log(1.0 + absolute(raw - y) * (1.0 / params.width))


def huber(y: Value, raw: Value, params: LossParams) -> Value:
    clipped = huber_gradient(y, raw, params)
    return clipped * (raw - y - 0.5 * clipped)


def huber_gradient(y: Value, raw: Value, params: LossParams) -> Value:
    return clip(raw - y, -params.width, params.width)


def huber_hessian(y: Value, raw: Value, params: LossParams) -> Value:
    return to_float(absolute(raw - y) <= params.width)


def bounded_exp(raw: Value, power: float) -> Value:
    # Bounded, so that a diverging fit cannot overflow once it is weighted and summed.
    return exp(clip(power * raw, -300.0, 300.0))


def poisson(y: Value, raw: Value, params: LossParams) -> Value:
    return y * (log(y) - raw) + poisson_gradient(y, raw, params)


def poisson_gradient(y: Value, raw: Value, params: LossParams) -> Value:
    return bounded_exp(raw, 1.0) - y


def poisson_hessian_approximation(y: Value, raw: Value, params: LossParams) -> Value:
    return _approximate_hessian(y, bounded_exp(raw, 1.0), 1.0)


def gamma(y: Value, raw: Value, params: LossParams) -> Value:
    return raw - log(y) - gamma_gradient(y, raw, params)


def gamma_gradient(y: Value, raw: Value, params: LossParams) -> Value:
    return 1.0 - y * bounded_exp(raw, -1.0)


def gamma_hessian_approximation(y: Value, raw: Value, params: LossParams) -> Value:
    return _approximate_hessian(y * bounded_exp(raw, -1.0), 1.0, 2.0)


def tweedie(y: Value, raw: Value, params: LossParams) -> Value:
    power = params.parameter
    saturated_term = y * exp((1.0 - power) * log(y)) * (1.0 / ((1.0 - power) * (2.0 - power)))
    decreasing_term = y * bounded_exp(raw, 1.0 - power) * (1.0 / (power - 1.0))
    return saturated_term + decreasing_term + bounded_exp(raw, 2.0 - power) * (1.0 / (2.0 - power))


def tweedie_gradient(y: Value, raw: Value, params: LossParams) -> Value:
    power = params.parameter
    return bounded_exp(raw, 2.0 - power) - y * bounded_exp(raw, 1.0 - power)


def tweedie_hessian_approximation(y: Value, raw: Value, params: LossParams) -> Value:
    power = params.parameter
    observed = y * bounded_exp(raw, 1.0 - power)
    return _approximate_hessian(observed, bounded_exp(raw, 2.0 - power), power)


def _approximate_hessian(observed: Value, expected: Value, power: float) -> Value:
    """Return a curvature that equals the hessian at y = mean and bounds a Newton step by 3."""
    return (power * observed + (3.0 - power) * expected) * (1.0 / 3.0)


def other_class_probability(y: Value, raw: Value) -> Value:
    # Computing 1 - p would cancel as p approaches 1, and treat the two classes asymmetrically.
    return 1.0 / (1.0 + exp((2.0 * y - 1.0) * raw))


def log_loss(y: Value, raw: Value, params: LossParams) -> Value:
    return log(1.0 + exp((1.0 - 2.0 * y) * raw))


def log_loss_gradient(y: Value, raw: Value, params: LossParams) -> Value:
    return (1.0 - 2.0 * y) * other_class_probability(y, raw)


def log_loss_hessian(y: Value, raw: Value, params: LossParams) -> Value:
    probability = other_class_probability(y, raw)
    return probability * (1.0 - probability)


def exponential(y: Value, raw: Value, params: LossParams) -> Value:
    return bounded_exp((1.0 - 2.0 * y) * raw, 1.0)


def exponential_gradient(y: Value, raw: Value, params: LossParams) -> Value:
    return (1.0 - 2.0 * y) * exponential(y, raw, params)


def cross_entropy(y: Value, probability_of_y: Value, params: LossParams) -> Value:
    return -log(probability_of_y)


def softmax_gradient(y: Value, probability: Value, params: LossParams) -> Value:
    return where(y == params.parameter, probability - 1.0, probability)


def softmax_hessian(y: Value, probability: Value, params: LossParams) -> Value:
    return probability * (1.0 - probability)


LOG_TIME_SHIFT = 1024.0
"""The `y` of the AFT loss is the log time plus this, and is negated if the row is censored."""


def _standardize_log_time(y: Value, raw: Value, params: LossParams) -> Value:
    """`raw` is minus the median log time."""
    return clip((absolute(y) - LOG_TIME_SHIFT + raw) * params.parameter, -600.0, 600.0)


def aft(y: Value, raw: Value, params: LossParams) -> Value:
    """Return minus the log of the logistic density or, if censored, of its survival function."""
    z = _standardize_log_time(y, raw, params)
    event = to_float(y > 0.0)
    return (1.0 + event) * log(1.0 + exp(z)) - event * z


def aft_gradient(y: Value, raw: Value, params: LossParams) -> Value:
    probability = other_class_probability(0.0, _standardize_log_time(y, raw, params))
    return where(y > 0.0, 2.0 * probability - 1.0, probability) * params.parameter


def aft_hessian_approximation(y: Value, raw: Value, params: LossParams) -> Value:
    """The hessian vanishes for an outlier. This curvature bounds a Newton step by 3 scales.

    For an event it is the expected hessian. For a censored row it is exact in the lower tail.
    """
    probability = other_class_probability(0.0, _standardize_log_time(y, raw, params))
    curvature = where(y > 0.0, 1.0 / 3.0, probability * (1.0 - probability * (2.0 / 3.0)))
    return curvature * (params.parameter * params.parameter)


def pair_ndcg_delta(
    gain_difference: Value, discount_difference: Value, score_difference: Value
) -> Value:
    """Return the change in NDCG from swapping two rows, weighted up if their scores are close."""
    return gain_difference * absolute(discount_difference) / (0.01 + absolute(score_difference))


def pair_gradient(ndcg_delta: Value, exp_score: Value, other_exp_score: Value) -> Value:
    """Return one pair's gradient for a row. `ndcg_delta` is positive if it should rank higher."""
    return -ndcg_delta * (
        where(ndcg_delta > 0.0, other_exp_score, exp_score) / (exp_score + other_exp_score)
    )


def pair_hessian(ndcg_delta: Value, exp_score: Value, other_exp_score: Value) -> Value:
    probability = where(ndcg_delta > 0.0, other_exp_score, exp_score) / (
        exp_score + other_exp_score
    )
    return absolute(ndcg_delta) * probability * (1.0 - probability)


RowFunction = Callable[[Value, Value, LossParams], Value]


class LossFunctions(NamedTuple):
    """The row functions of one loss. CUDA kernel names are derived from `name`."""

    name: str
    loss: RowFunction
    gradient: RowFunction
    hessian: RowFunction


SQUARED_ERROR = LossFunctions("squared_error", squared_error, squared_error_gradient, unit_hessian)
PINBALL = LossFunctions("pinball", pinball, pinball_gradient, unit_hessian)
HUBER = LossFunctions("huber", huber, huber_gradient, huber_hessian)
POISSON = LossFunctions("poisson", poisson, poisson_gradient, poisson_hessian_approximation)
GAMMA = LossFunctions("gamma", gamma, gamma_gradient, gamma_hessian_approximation)
TWEEDIE = LossFunctions("tweedie", tweedie, tweedie_gradient, tweedie_hessian_approximation)
LOG_LOSS = LossFunctions("log_loss", log_loss, log_loss_gradient, log_loss_hessian)
EXPONENTIAL = LossFunctions("exponential", exponential, exponential_gradient, exponential)
SOFTMAX = LossFunctions("softmax", cross_entropy, softmax_gradient, softmax_hessian)
AFT = LossFunctions("aft", aft, aft_gradient, aft_hessian_approximation)
ALL_LOSS_FUNCTIONS = (
    SQUARED_ERROR,
    PINBALL,
    HUBER,
    POISSON,
    GAMMA,
    TWEEDIE,
    LOG_LOSS,
    EXPONENTIAL,
    SOFTMAX,
    AFT,
)
ALL_SUMMED_FUNCTIONS = (*(functions.loss for functions in ALL_LOSS_FUNCTIONS), log_scaled_residual)
"""Every function that may be passed to `Backend.sum_losses`."""
