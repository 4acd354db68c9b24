"""AdaBoost for classification."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from arrayboost.arrays import Array, compute_if_dask
from arrayboost.estimators.adaboost.base import BaseAdaBoost
from arrayboost.estimators.fitting.targets import ClassificationTargets, Targets
from arrayboost.estimators.parameters import public_estimator
from arrayboost.estimators.tree import DecisionTreeClassifier
from arrayboost.model.ensemble import TreeEnsemble
from arrayboost.model.model import Output
from arrayboost.objectives.scoring import compute_accuracy
from arrayboost.training.adaboost.classification import AdaBoostSamme
from arrayboost.training.adaboost.learners import WeakLearner
from arrayboost.training.run import FitStart


@public_estimator
class AdaBoostClassifier(ClassifierMixin, BaseAdaBoost):
    """AdaBoost on Gini stumps by default; SAMME for more than two classes.

    With weighted error ε and K classes, an estimator's weight is ½ ln((1 - ε) / ε) + ½ ln(K - 1),
    times the learning rate. For two classes, ``decision_function`` is the weighted sum F of the
    estimators' ±1 predictions, and the probability is sigmoid(2F). For more, it is each class's
    total weight, and the probabilities are the softmax of twice that. Early stopping monitors the
    error rate.
    """

    _tree_type = DecisionTreeClassifier

    def _create_targets(self, start: FitStart) -> Targets:
        return ClassificationTargets(start, is_boosting=True)

    def _create_algorithm(self, learner: WeakLearner, n_classes: int) -> AdaBoostSamme:
        return AdaBoostSamme(learner, n_classes, float(self.learning_rate))

    def _remove_weight(self, tree: TreeEnsemble) -> TreeEnsemble:
        values = tree.trees.values
        is_binary = len(values) == 1
        return tree.with_values(np.vstack([values < 0, values > 0]) if is_binary else values > 0)

    def decision_function(self, X: Any) -> Array:
        """Compute the raw predictions.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        array of shape (n_samples,) or (n_samples, n_classes)
            For two classes, one value per row, which is positive for the second class.
        """
        return self._predict(X, Output.RAW)

    def predict(self, X: Any) -> Array:
        """Predict the most probable class. A tie goes to the first in ``classes_``.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        array of shape (n_samples,)
            The class labels.
        """
        return self._predict(X, Output.CLASS_INDEX)

    def predict_proba(self, X: Any) -> Array:
        """Predict class probabilities.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        array of shape (n_samples, n_classes)
            The probabilities, in the order of ``classes_``.
        """
        return self._predict(X, Output.LINKED)

    def predict_log_proba(self, X: Any) -> Array:
        """Predict the logarithms of the class probabilities.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        array of shape (n_samples, n_classes)
            The log-probabilities, in the order of ``classes_``.
        """
        return self._predict(X, Output.LOG_PROBABILITY)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the accuracy of the predictions.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.
        y : str or array-like of shape (n_samples,)
            The class labels.
        sample_weight : str or array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        float
            The weighted fraction of rows that are classified correctly.
        """
        X, y, sample_weight = self._resolve_names(X, y=y, sample_weight=sample_weight)
        return compute_accuracy(compute_if_dask(self.predict(X)), y, sample_weight)

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """Compute the raw predictions after each iteration.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.

        Yields
        ------
        array of shape (n_samples,) or (n_samples, n_classes)
            The result of :meth:`decision_function` for the iterations so far.
        """
        return self._predict_staged(X, Output.RAW)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Predict the most probable class after each iteration.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.

        Yields
        ------
        array of shape (n_samples,)
            The result of :meth:`predict` for the iterations so far.
        """
        return self._predict_staged(X, Output.CLASS_INDEX)

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """Predict class probabilities after each iteration.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.

        Yields
        ------
        array of shape (n_samples, n_classes)
            The result of :meth:`predict_proba` for the iterations so far.
        """
        return self._predict_staged(X, Output.LINKED)

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Compute the accuracy after each iteration.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.
        y : str or array-like of shape (n_samples,)
            The class labels.
        sample_weight : str or array-like of shape (n_samples,), default=None
            The weight of each row.

        Yields
        ------
        float
            The result of :meth:`score` for the iterations so far.
        """
        X, y, sample_weight = self._resolve_names(X, y=y, sample_weight=sample_weight)
        return (compute_accuracy(labels, y, sample_weight) for labels in self.staged_predict(X))

    @property
    def classes_(self) -> Array:
        """array of shape (n_classes,): The sorted labels, in the order of ``predict_proba``."""
        return self._to_output_device(self._get_model().classes)

    @property
    def n_classes_(self) -> int:
        """int: The number of classes."""
        return self._get_model().n_classes
