"""AdaBoost for regression."""

from collections.abc import Iterator
from typing import Any

from sklearn.base import RegressorMixin

from arrayboost.arrays import Array, compute_if_dask
from arrayboost.estimators.adaboost.base import BaseAdaBoost
from arrayboost.estimators.fitting.targets import RegressionTargets, Targets
from arrayboost.estimators.parameters import (
    ParameterSpec,
    allow_strings,
    parameter,
    public_estimator,
)
from arrayboost.estimators.tree import DecisionTreeRegressor
from arrayboost.model.model import Output
from arrayboost.objectives.scoring import compute_r2
from arrayboost.training.adaboost.learners import WeakLearner
from arrayboost.training.adaboost.regression import AdaBoostR2
from arrayboost.training.run import FitStart

_LOSS = ParameterSpec(
    '{"linear", "square", "exponential"}',
    [allow_strings("linear", "square", "exponential")],
    "The function that maps a row's absolute error, divided by the largest, to its loss.",
)


@public_estimator
class AdaBoostRegressor(RegressorMixin, BaseAdaBoost):
    """Drucker's AdaBoost.R2, on trees of depth 3 by default.

    It predicts a weighted median. Early stopping monitors the mean squared error.
    """

    max_depth: int | None = 3
    loss: str = parameter(_LOSS, default="linear")

    _tree_type = DecisionTreeRegressor

    def _create_targets(self, start: FitStart) -> Targets:
        return RegressionTargets(start, allows_multi_output=False)

    def _create_algorithm(self, learner: WeakLearner, n_classes: int) -> AdaBoostR2:
        return AdaBoostR2(learner, self.loss, float(self.learning_rate))

    def predict(self, X: Any) -> Array:
        """Predict the targets.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        array of shape (n_samples,)
            The weighted median of the base estimators' predictions.
        """
        return self._predict(X, Output.LINKED)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the coefficient of determination of the predictions.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.
        y : str or array-like of shape (n_samples,)
            The targets.
        sample_weight : str or array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        float
            R², the fraction of the variance of ``y`` that the predictions explain.
        """
        X, y, sample_weight = self._resolve_names(X, y=y, sample_weight=sample_weight)
        return compute_r2(compute_if_dask(self.predict(X)), y, sample_weight)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Predict the targets after each iteration.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.

        Yields
        ------
        array of shape (n_samples,)
            The result of :meth:`predict` for the iterations so far.
        """
        return self._predict_staged(X, Output.LINKED)

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Compute the coefficient of determination after each iteration.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.
        y : str or array-like of shape (n_samples,)
            The targets.
        sample_weight : str or array-like of shape (n_samples,), default=None
            The weight of each row.

        Yields
        ------
        float
            The result of :meth:`score` for the iterations so far.
        """
        X, y, sample_weight = self._resolve_names(X, y=y, sample_weight=sample_weight)
        return (compute_r2(predictions, y, sample_weight) for predictions in self.staged_predict(X))
