"""The row functions of the normal loss, whose outputs are the mean and the log standard deviation.

They follow the rules of `loss_functions`, but take the residual, y - mean, as the target and the
log standard deviation as the raw prediction. `params.parameter` is the standard deviation of y, and
`params.width` is the minimum standard deviation. No derivative depends on the units of y.

With z the squared standardized residual, the negative log likelihood is z / 2 + log_std + constant.
The `loss` of each output is one of those two terms, so that they are summed separately.
"""

from arrayboost.backends.common.loss_functions import LossFunctions, LossParams, bounded_exp
from arrayboost.backends.common.portable_math import clip
from arrayboost.backends.common.primitives import Value

LOG_STD_SHIFT = 300.0
"""Makes the log standard deviation non-negative, as `Backend.sum_losses` requires."""
LOG_STD_HESSIAN_SCALE = 1 / 32
"""The expected hessian is 2, so `l2_regularization` counts as 16 times as many rows as for the
mean. A variance needs more rows than a mean, and otherwise collapses in small leaves."""
LOG_STD_GRADIENT_SCALE = 1 / 12
"""Sets the share of the standard deviation in the gain of a split that both outputs use."""


def squared_z_score(residual: Value, log_std: Value, params: LossParams) -> Value:
    """The term in `width` keeps the loss bounded below where the mean fits y exactly."""
    inverse_std = bounded_exp(log_std, -1.0)
    z_score = clip(residual * inverse_std, -1e100, 1e100)
    min_z_score = clip(params.width * inverse_std, 0.0, 1e100)
    return z_score * z_score + min_z_score * min_z_score


def mean_gradient(residual: Value, log_std: Value, params: LossParams) -> Value:
    """Rows are weighted by 1 / std. With 1 / variance, the mean underfits wherever it is poor."""
    return -residual * bounded_exp(log_std, -1.0)


def mean_hessian(residual: Value, log_std: Value, params: LossParams) -> Value:
    return params.parameter * bounded_exp(log_std, -1.0)


def shifted_log_std(residual: Value, log_std: Value, params: LossParams) -> Value:
    return log_std + LOG_STD_SHIFT


def log_std_gradient(residual: Value, log_std: Value, params: LossParams) -> Value:
    return (1.0 - _clip_squared_z_score(residual, log_std, params)) * LOG_STD_GRADIENT_SCALE


def log_std_hessian(residual: Value, log_std: Value, params: LossParams) -> Value:
    """Return a curvature that equals the hessian at z = 1 and bounds a Newton step by 1.5."""
    squared = _clip_squared_z_score(residual, log_std, params)
    return (1.0 + 2.0 * squared) * (LOG_STD_HESSIAN_SCALE * 2.0 / 3.0)


def _clip_squared_z_score(residual: Value, log_std: Value, params: LossParams) -> Value:
    # An unbounded statistic would round those of all other rows to 0.
    return clip(squared_z_score(residual, log_std, params), 0.0, 1e6)


NORMAL_MEAN = LossFunctions("normal_mean", squared_z_score, mean_gradient, mean_hessian)
NORMAL_LOG_STD = LossFunctions("normal_log_std", shifted_log_std, log_std_gradient, log_std_hessian)
NORMAL_FUNCTIONS = NORMAL_MEAN, NORMAL_LOG_STD
"""By output."""
