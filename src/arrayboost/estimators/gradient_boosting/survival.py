"""Gradient boosting for right-censored times to an event."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import Tags

from arrayboost.arrays import (
    HOST,
    Array,
    HostArray,
    compute_if_dask,
    get_output_device,
    is_dask,
    to_host,
)
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.data.validation import MAX_TARGET, check_array_like, check_finite_floats
from arrayboost.estimators import dask_dispatch
from arrayboost.estimators.fitting.context import FitContext
from arrayboost.estimators.fitting.targets import SurvivalTargets, Targets
from arrayboost.estimators.gradient_boosting.base import BaseGradientBoosting
from arrayboost.estimators.parameters import (
    AUTO,
    CATALOG,
    ParameterSpec,
    allow_reals,
    allow_strings,
    parameter,
    public_estimator,
)
from arrayboost.model.links import SurvivalLink
from arrayboost.model.model import Output
from arrayboost.model.survival import SurvivalCurves
from arrayboost.objectives.concordance import score_risks
from arrayboost.objectives.multi_output import LossFactory
from arrayboost.objectives.registry import SURVIVAL_LOSSES
from arrayboost.objectives.survival import MAX_AFT_SCALE, MIN_AFT_SCALE, AftLoss
from arrayboost.training.run import FitStart

_LOSS = ParameterSpec(
    '{"cox", "aft"}',
    [allow_strings(*SURVIVAL_LOSSES)],
    'The model: ``"cox"`` for proportional hazards, whose risk is the log hazard ratio, or '
    '``"aft"`` for accelerated failure times, whose risk is minus the log of the median time.',
)
_AFT_SCALE = ParameterSpec(
    "float",
    [allow_reals(MIN_AFT_SCALE, MAX_AFT_SCALE)],
    'With ``loss="aft"``, the scale of the logistic errors in log time. ``"auto"`` estimates '
    "it from held-out residuals or, if ``n_estimators`` and ``learning_rate`` are set, from the "
    "times alone.",
)
_SCORING = CATALOG["scoring"]._replace(
    description='The metrics of ``evals_result_``: ``"loss"``, where lower is better; '
    '``"concordance"`` or None; a scikit-learn scorer of the predicted risks; or a '
    ":class:`~arrayboost.Metric`, whose ``y`` has the columns event and time. Of a list or a dict "
    "of them, the first decides ``validation_score_``, early stopping and any automatic parameters."
)


@public_estimator
class GradientBoostingSurvival(BaseGradientBoosting):
    """Gradient-boosted histogram trees for right-censored times to an event.

    ``y`` holds each row's event indicator and its time of event or censoring: as a structured array
    with two fields, as two columns, or as the names of two columns of ``X``.
    """

    loss: str = parameter(_LOSS, default="cox")
    aft_loss_distribution_scale: Any = parameter(_AFT_SCALE, default=AUTO)
    scoring: Any = parameter(_SCORING, default="loss")

    init = None  # Not a parameter: only `offset` can give initial risks.

    def _create_targets(self, start: FitStart) -> Targets:
        if start.model is not None and self.loss != start.result.loss_name:
            raise ValueError(
                f"warm_start cannot change loss from {start.result.loss_name!r} to {self.loss!r}."
            )
        return SurvivalTargets()

    def _create_loss_factory(self, targets: Targets) -> LossFactory:
        if (scale := self.aft_loss_distribution_scale) == AUTO:
            return SURVIVAL_LOSSES[self.loss]
        if self.loss != "aft":
            raise ValueError(
                f"aft_loss_distribution_scale={scale!r} needs loss='aft'; got {self.loss!r}."
            )
        return partial(AftLoss, scale=float(scale))

    def _get_split_labels(self, context: FitContext, training: RawDataset, y: Any) -> Any:
        """A stratified splitter gets the event indicators."""
        labels, rows = np.zeros(context.matrix.n_rows, np.bool), training.matrix.row_indices
        labels[slice(None) if rows is None else to_host(rows)] = to_host(training.y[0, :]) > 0
        return labels

    def _needs_splits(self, start: FitStart) -> bool:
        """A warm start calibrates the curves again, on the same splits as a first fit."""
        return super()._needs_splits(start._replace(model=None))

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Predict the risk, which is higher for earlier events.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.
        offset : str, float or array-like, default=None
            Added to each row's risk. Required if ``fit`` was given offset values.

        Returns
        -------
        array of shape (n_samples,)
            The log hazard ratio or, with ``loss="aft"``, minus the log of the median time.
        """
        return self._predict(X, Output.RAW, offset)

    def predict_survival_function(self, X: Any, times: Any = None, *, offset: Any = None) -> Array:
        """Predict the probability that each row has no event up to and including each time.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.
        times : float or array-like of shape (n_times,), default=None
            Non-negative times in any order, in the units of ``y``. None means ``event_times_``.
        offset : str, float or array-like, default=None
            Added to each row's risk. Required if ``fit`` was given offset values.

        Returns
        -------
        array of shape (n_samples, n_times)
            The survival probabilities.
        """
        model, curves = self._get_model(), self._get_curves(ValueError)
        times = curves.event_times if times is None else _check_times(times)
        X, offset = self._resolve_names(X, offset=offset)
        if is_dask(X):
            method = "predict_survival_function"
            return dask_dispatch.predict_lazily(self, method, X, offset, times=times)
        matrix, offsets = self._read_input(model, X, offset)
        model = replace(model, link=SurvivalLink(curves, times))
        probabilities = model.predict(matrix, Output.LINKED, offsets, self.device, self.n_jobs)
        probabilities = probabilities[:, None] if len(times) == 1 else probabilities
        return get_output_device(X, matrix.input_device).to_device(probabilities)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Compute Harrell's concordance index of the predicted risks.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.
        y : structured array of shape (n_samples,), array-like of shape (n_samples, 2) or list
            The event indicators and times, or the names of their columns in ``X``.
        sample_weight : str or array-like of shape (n_samples,), default=None
            The weight of each row. A pair of rows has the product of their weights.
        offset : str, float or array-like, default=None
            Added to each row's risk. Required if ``fit`` was given offset values.

        Returns
        -------
        float
            The fraction of comparable pairs whose earlier event has the higher risk. Tied risks
            count half, so a constant scores 0.5.
        """
        X, y, sample_weight, offset = self._resolve_names(
            X, y=y, sample_weight=sample_weight, offset=offset
        )
        return score_risks(compute_if_dask(self.predict(X, offset=offset)), y, sample_weight)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Predict the risk after each iteration.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.
        offset : str, float or array-like, default=None
            Added to each row's risk. Required if ``fit`` was given offset values.

        Yields
        ------
        array of shape (n_samples,)
            The result of :meth:`predict` for the iterations so far.
        """
        return self._predict_staged(X, Output.RAW, offset)

    def apply(self, X: Any) -> Array:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        array of shape (n_samples, n_trees)
            The node indices of the leaves.
        """
        return self._predict_leaves(X)

    @property
    def event_times_(self) -> Array:
        """array of shape (n_times,): The increasing times at which the survival curves step."""
        return self._to_output_device(self._get_curves(AttributeError).event_times.copy())

    def _get_curves(self, error_type: type[Exception]) -> SurvivalCurves:
        if (curves := self._get_model().survival_curves) is None:
            raise error_type(
                "A truncated model or a checkpoint has no survival curves, which are estimated at "
                "the end of fit. Call fit on the training rows with warm_start=True."
            )
        return curves

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags


def _check_times(times: Any) -> HostArray:
    values = check_array_like(times, "times")
    values = np.atleast_1d(check_finite_floats(HOST, values, "times", MAX_TARGET))
    if values.ndim != 1 or not values.size:
        raise ValueError(
            f"times must be a number or a non-empty 1d array, but its shape is {values.shape}."
        )
    if values.min() < 0:
        raise ValueError(f"times must be 0 or more, but its minimum is {values.min():g}.")
    return values
