"""`truncate`, which boosting and forests share."""

from numbers import Integral

from arrayboost.estimators.base import BaseTreeEstimator
from arrayboost.model.truncation import truncate_fit_result, truncate_model
from arrayboost.training.run import Fit


def truncate_estimator[E: BaseTreeEstimator](estimator: E, n_estimators: int) -> E:
    model, result = estimator._get_model(), estimator.fit_result_
    is_integer = isinstance(n_estimators, Integral) and not isinstance(n_estimators, bool)
    if not (is_integer and 1 <= n_estimators <= model.n_iterations):
        raise ValueError(
            f"n_estimators must be an integer from 1 to {model.n_iterations}, the number of "
            f"iterations in the model; got {n_estimators!r}."
        )
    if (n_iterations := int(n_estimators)) < model.n_iterations:
        model = truncate_model(model, n_iterations)
        result = truncate_fit_result(result, n_iterations)
    truncated = estimator._copy_with_fit(estimator._output_device, Fit(model, result))
    truncated.set_params(n_estimators=n_iterations)
    return truncated
