"""The automatic scale of the AFT loss.

The scale of the best constant model is too large where X explains much of the time. Censored rows
then push the predicted times too far, so an automatic fit uses that of held-out residuals.
"""

from collections.abc import Sequence

from arrayboost.data.dataset import BinnedDataset
from arrayboost.objectives.survival import MIN_AFT_SCALE, AftLoss
from arrayboost.training.callbacks.base import TrainingCallback
from arrayboost.training.gradient_boosting.config import GradientBoostingConfig
from arrayboost.training.gradient_boosting.survival_curves import count_events
from arrayboost.training.gradient_boosting.tuning.calibration import predict_out_of_fold
from arrayboost.training.gradient_boosting.tuning.sample_size import get_observations
from arrayboost.training.gradient_boosting.tuning.splits import split_rows
from arrayboost.training.gradient_boosting.tuning.trials import Params
from arrayboost.training.gradient_boosting.tuning.tuner import DEFAULT_PARAMS

_PILOT_PARAMS: Params = DEFAULT_PARAMS | {"n_estimators": 50, "learning_rate": 0.2, "max_depth": 4}
_MIN_EVENTS, _TEST_EVENTS = 50, 200
_MAX_REDUCTION = 8
"""A leaf's step is proportional to the scale, so a smaller one would need too many iterations."""


def estimate_aft_scale(
    config: GradientBoostingConfig,
    data: BinnedDataset,
    loss: AftLoss,
    callbacks: Sequence[TrainingCallback],
) -> float:
    """`loss` is bound to `data`, and has the scale of the best constant model."""
    backend, raw = loss.backend, data.raw
    if not config.is_automatic or count_events(backend, raw, get_observations(raw)) < _MIN_EVENTS:
        return loss.scale
    splits = split_rows(backend, raw, _TEST_EVENTS / count_events(backend, raw, raw.entities))
    pilot = config.create_algorithm(data, loss, loss.fit_intercept_only(), _PILOT_PARAMS)
    predictions, weights = predict_out_of_fold(
        pilot, splits, _PILOT_PARAMS["n_estimators"], callbacks
    )
    if not raw.shard.any((weights > 0) & (raw.y[0, :] > 0)):
        return loss.scale
    _, scale = loss.fit_residuals(predictions, weights)
    return min(max(scale, loss.scale / _MAX_REDUCTION, MIN_AFT_SCALE), loss.scale)
