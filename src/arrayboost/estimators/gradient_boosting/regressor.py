"""Gradient boosting for regression."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from arrayboost.arrays import Array, HostArray, compute_if_dask
from arrayboost.estimators.fitting.targets import RegressionTargets, Targets
from arrayboost.estimators.gradient_boosting.base import BaseGradientBoosting
from arrayboost.estimators.parameters import (
    SAVED_CUSTOM_VALUE,
    ParameterSpec,
    allow_reals,
    allow_strings,
    parameter,
    public_estimator,
)
from arrayboost.model.links import NormalLink, SortedQuantilesLink
from arrayboost.model.model import Output
from arrayboost.objectives.custom import CustomLoss
from arrayboost.objectives.multi_output import LossFactory
from arrayboost.objectives.registry import REGRESSION_LOSSES, create_regression_loss
from arrayboost.objectives.scoring import compute_d2_pinball, compute_r2
from arrayboost.sklearn_compat import HasMethods
from arrayboost.training.run import FitStart

_LOSS = ParameterSpec(
    "str or CustomLoss",
    [allow_strings(*REGRESSION_LOSSES), CustomLoss, SAVED_CUSTOM_VALUE],
    'The loss to minimize: ``"squared_error"`` (or ``"ls"``), ``"absolute_error"`` (or ``"lad"``), '
    '``"huber"``, ``"quantile"``, ``"poisson"``, ``"gamma"``, ``"tweedie"``, ``"normal"`` '
    "(a mean and a standard deviation) or a :class:`~arrayboost.CustomLoss`.",
)
_ALPHA = ParameterSpec(
    "float or array-like",
    [allow_reals(0, 1.0, "neither"), "array-like"],
    "The quantile to predict, or an increasing list of quantiles. For the Huber loss, the fraction "
    "of residuals that are squared.",
)
_POWER = ParameterSpec(
    "float", [allow_reals(1, 2.0)], "The Tweedie variance power: 1 is Poisson and 2 is gamma."
)
_INIT = ParameterSpec(
    'estimator, "constant", "zero" or None',
    [allow_strings("constant", "zero"), None, HasMethods(["fit", "predict"])],
    'The initial raw predictions: ``"constant"`` for the best constant, or a regressor to fit '
    "first. None is that constant, plus any blend of models that the trials choose.",
)


@public_estimator
class GradientBoostingRegressor(RegressorMixin, BaseGradientBoosting):
    """Gradient-boosted histogram trees for one or more numeric targets."""

    loss: Any = parameter(_LOSS, default="squared_error")
    alpha: Any = parameter(_ALPHA, default=0.9)
    power: float = parameter(_POWER, default=1.5)
    init: Any = parameter(_INIT, default=None)

    def _create_targets(self, start: FitStart) -> Targets:
        quantiles = alphas if len(alphas := self._check_alphas()) > 1 else None
        return RegressionTargets(
            start, allows_multi_output=True, quantiles=quantiles, has_std=self.loss == "normal"
        )

    def _create_loss_factory(self, targets: Targets) -> LossFactory:
        alphas = self._check_alphas()
        return partial(create_regression_loss, self.loss, alphas, self.power, targets.n_outputs)

    def _get_calibrated_quantiles(self, targets: Targets) -> HostArray | None:
        alphas = self._check_alphas()
        if self.loss != "quantile" or alphas.tolist() == [0.5]:
            return None
        return np.broadcast_to(alphas, targets.n_outputs)

    def _check_alphas(self) -> HostArray:
        alphas = np.atleast_1d(np.array(self.alpha))
        is_float_vector = alphas.ndim == 1 and alphas.size > 0 and alphas.dtype.kind == "f"
        if not (is_float_vector and np.all(np.diff([0, *alphas, 1]) > 0)):
            raise ValueError(
                f"A list as alpha must hold increasing numbers between 0 and 1; got {self.alpha!r}."
            )
        if len(alphas) > 1 and self.loss != "quantile":
            raise ValueError(f"A list as alpha needs loss='quantile'; got {self.loss!r}.")
        return alphas.astype(np.float64)

    def predict(
        self, X: Any, *, offset: Any = None, return_std: bool = False
    ) -> Array | tuple[Array, Array]:
        """Predict the targets.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.
        offset : str, float or array-like, default=None
            Added to each row's raw prediction. Required if ``fit`` was given offset values.
        return_std : bool, default=False
            Whether to also return the standard deviation of y. It needs ``loss="normal"``.

        Returns
        -------
        predictions : array of shape (n_samples,) or (n_samples, n_outputs)
            The predicted values. Several quantiles are the outputs, in increasing order.
        std : array of shape (n_samples,)
            The standard deviation of y around each prediction. Only returned with ``return_std``.
        """
        if not return_std:
            return self._predict(X, Output.LINKED, offset)
        if not isinstance(self._get_model().link, NormalLink):
            raise ValueError(
                "return_std=True needs a model fitted with loss='normal', but this one was fitted "
                f"with loss={self.fit_result_.loss_name!r}."
            )
        columns = self._predict(X, Output.MEAN_AND_STD, offset)
        return columns[:, 0], columns[:, 1]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Compute the coefficient of determination of the predictions.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.
        y : str or array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : str or array-like of shape (n_samples,), default=None
            The weight of each row.
        offset : str, float or array-like, default=None
            Added to each row's raw prediction. Required if ``fit`` was given offset values.

        Returns
        -------
        float
            R², averaged over the outputs. For several quantiles, the mean D² of the pinball loss.
        """
        X, y, sample_weight, offset = self._resolve_names(
            X, y=y, sample_weight=sample_weight, offset=offset
        )
        predictions = compute_if_dask(self.predict(X, offset=offset))
        return self._compute_score(predictions, y, sample_weight)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Predict the targets after each iteration.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.
        offset : str, float or array-like, default=None
            Added to each row's raw prediction. Required if ``fit`` was given offset values.

        Yields
        ------
        array of shape (n_samples,) or (n_samples, n_outputs)
            The result of :meth:`predict` for the iterations so far.
        """
        return self._predict_staged(X, Output.LINKED, offset)

    def staged_score(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None
    ) -> Iterator[float]:
        """Compute the coefficient of determination after each iteration.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.
        y : str or array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : str or array-like of shape (n_samples,), default=None
            The weight of each row.
        offset : str, float or array-like, default=None
            Added to each row's raw prediction. Required if ``fit`` was given offset values.

        Yields
        ------
        float
            The result of :meth:`score` for the iterations so far.
        """
        X, y, sample_weight, offset = self._resolve_names(
            X, y=y, sample_weight=sample_weight, offset=offset
        )
        stages = self.staged_predict(X, offset=offset)
        return (self._compute_score(predictions, y, sample_weight) for predictions in stages)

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

    def _compute_score(self, predictions: Array, y: Any, sample_weight: Any) -> float:
        if isinstance(link := self._get_model().link, SortedQuantilesLink):
            return compute_d2_pinball(predictions, y, sample_weight, link.quantiles)
        return compute_r2(predictions, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss in ("poisson", "gamma", "tweedie")
        tags.target_tags.multi_output = self.loss != "normal"
        return tags
