"""Gradient boosting for classification."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from arrayboost.arrays import Array, ArrayDevice, compute_if_dask
from arrayboost.estimators.fitting.targets import ClassificationTargets, Targets
from arrayboost.estimators.gradient_boosting.base import BaseGradientBoosting
from arrayboost.estimators.parameters import (
    SAVED_CUSTOM_VALUE,
    ParameterSpec,
    allow_strings,
    parameter,
    public_estimator,
)
from arrayboost.model.model import Output
from arrayboost.objectives.custom import CustomLoss
from arrayboost.objectives.multi_output import LossFactory
from arrayboost.objectives.registry import CLASSIFICATION_LOSSES, create_classification_loss
from arrayboost.objectives.scoring import compute_accuracy
from arrayboost.sklearn_compat import HasMethods
from arrayboost.training.run import FitStart

_LOSS = ParameterSpec(
    '{"log_loss", "exponential"} or CustomLoss',
    [allow_strings(*CLASSIFICATION_LOSSES), CustomLoss, SAVED_CUSTOM_VALUE],
    'The loss to minimize. ``"exponential"`` is the loss of AdaBoost, and needs two classes.',
)
_INIT = ParameterSpec(
    'estimator, "constant", "zero" or None',
    [allow_strings("constant", "zero"), None, HasMethods(["fit", "predict_proba"])],
    'The initial raw predictions: ``"constant"`` for the best constant, or a classifier to fit '
    "first. None is that constant, plus any blend of models that the trials choose.",
)


@public_estimator
class GradientBoostingClassifier(ClassifierMixin, BaseGradientBoosting):
    """Gradient-boosted histogram trees for binary, multiclass or multilabel classification."""

    loss: Any = parameter(_LOSS, default="log_loss")
    init: Any = parameter(_INIT, default=None)
    class_weight: Any = None

    def _create_targets(self, start: FitStart) -> Targets:
        return ClassificationTargets(
            start, self.class_weight, is_boosting=True, allows_multi_output=True
        )

    def _create_loss_factory(self, targets: Targets) -> LossFactory:
        return partial(create_classification_loss, self.loss, targets.n_classes, targets.n_outputs)

    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """Compute the raw predictions.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.
        offset : str, float or array-like, default=None
            Added to each row's raw prediction. Required if ``fit`` was given offset values.

        Returns
        -------
        array of shape (n_samples,) or (n_samples, n_classes)
            For two classes, one value per row, which is positive for the second class.
        """
        return self._predict(X, Output.RAW, offset)

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Predict the most probable class. A tie goes to the first in ``classes_``.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.
        offset : str, float or array-like, default=None
            Added to each row's raw prediction. Required if ``fit`` was given offset values.

        Returns
        -------
        array of shape (n_samples,) or (n_samples, n_labels)
            The class labels. A multilabel model gives 1 where the probability exceeds 0.5.
        """
        return self._predict(X, Output.CLASS_INDEX, offset)

    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """Predict the probability of each class or label.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.
        offset : str, float or array-like, default=None
            Added to each row's raw prediction. Required if ``fit`` was given offset values.

        Returns
        -------
        array of shape (n_samples, n_classes)
            The probabilities, in the order of ``classes_``.
        """
        return self._predict(X, Output.LINKED, offset)

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Array:
        """Predict the logarithms of the probabilities.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.
        offset : str, float or array-like, default=None
            Added to each row's raw prediction. Required if ``fit`` was given offset values.

        Returns
        -------
        array of shape (n_samples, n_classes)
            The log-probabilities, in the order of ``classes_``.
        """
        return self._predict(X, Output.LOG_PROBABILITY, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Compute the accuracy of the predictions.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.
        y : str or array-like of shape (n_samples,) or (n_samples, n_labels)
            The class labels, or a 0/1 matrix for multilabel classification.
        sample_weight : str or array-like of shape (n_samples,), default=None
            The weight of each row.
        offset : str, float or array-like, default=None
            Added to each row's raw prediction. Required if ``fit`` was given offset values.

        Returns
        -------
        float
            The weighted fraction of rows whose class, or every label, is predicted correctly.
        """
        X, y, sample_weight, offset = self._resolve_names(
            X, y=y, sample_weight=sample_weight, offset=offset
        )
        return compute_accuracy(compute_if_dask(self.predict(X, offset=offset)), y, sample_weight)

    def staged_decision_function(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Compute the raw predictions after each iteration.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.
        offset : str, float or array-like, default=None
            Added to each row's raw prediction. Required if ``fit`` was given offset values.

        Yields
        ------
        array of shape (n_samples,) or (n_samples, n_classes)
            The result of :meth:`decision_function` for the iterations so far.
        """
        return self._predict_staged(X, Output.RAW, offset)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Predict the most probable class after each iteration.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.
        offset : str, float or array-like, default=None
            Added to each row's raw prediction. Required if ``fit`` was given offset values.

        Yields
        ------
        array of shape (n_samples,) or (n_samples, n_labels)
            The result of :meth:`predict` for the iterations so far.
        """
        return self._predict_staged(X, Output.CLASS_INDEX, offset)

    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Predict the probabilities after each iteration.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.
        offset : str, float or array-like, default=None
            Added to each row's raw prediction. Required if ``fit`` was given offset values.

        Yields
        ------
        array of shape (n_samples, n_classes)
            The result of :meth:`predict_proba` for the iterations so far.
        """
        return self._predict_staged(X, Output.LINKED, offset)

    def staged_score(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None
    ) -> Iterator[float]:
        """Compute the accuracy after each iteration.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.
        y : str or array-like of shape (n_samples,) or (n_samples, n_labels)
            The class labels, or a 0/1 matrix for multilabel classification.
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
        return (compute_accuracy(labels, y, sample_weight) for labels in stages)

    def apply(self, X: Any) -> Array:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        array of shape (n_samples, n_iterations, n_raw_outputs)
            The node indices of the leaves. A multi-output tree is repeated for each output.
        """
        return self._predict_leaves(X)

    def _reshape_leaves(self, leaves: Array) -> Array:
        xp, model = ArrayDevice.from_array(leaves).xp, self._get_model()
        by_iteration = xp.reshape(leaves, (leaves.shape[0], model.n_iterations, -1))
        return xp.concat([by_iteration] * len(model.ensemble.trees.values), axis=2)

    @property
    def classes_(self) -> Array:
        """array of shape (n_classes,): The sorted labels, in the order of ``predict_proba``."""
        return self._to_output_device(self._get_model().classes)

    @property
    def n_classes_(self) -> int:
        """int: The number of classes."""
        return self._get_model().n_classes

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
