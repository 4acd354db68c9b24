"""The base of gradient boosting and AdaBoost: early stopping parameters and learning curves."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np

from arrayboost.arrays import Array
from arrayboost.estimators.base import BaseTreeEstimator, require_attribute
from arrayboost.estimators.parameters import estimator_base
from arrayboost.estimators.truncation import truncate_estimator
from arrayboost.model.history import EvalsResult, History

VALIDATION_REMEDY = "pass eval_set, or X_val and y_val, to fit, or set n_iter_no_change"


@estimator_base
class BaseBoosting(BaseTreeEstimator):
    n_iter_no_change: int | None = None
    validation_fraction: float = 0.1
    tol: float = 1e-4
    warm_start: bool = False
    verbose: int | None = None

    @abstractmethod
    def _create_estimators(self) -> Any:
        """Return the value of `estimators_`."""

    def truncate(self, n_estimators: int) -> Self:
        """Copy the fitted estimator, with its first iterations only.

        Parameters
        ----------
        n_estimators : int
            The number of iterations to keep, which is also the copy's ``n_estimators``.

        Returns
        -------
        estimator
            A fitted estimator that predicts as this one does after that many iterations.
        """
        return truncate_estimator(self, n_estimators)

    @property
    def n_estimators_(self) -> int:
        """int: The number of iterations in the model."""
        return self._get_model().n_iterations

    @property
    def stop_reason_(self) -> str:
        """str: Why the fit ended, as a message whose wording may change between releases."""
        return require_attribute(self._get_fit_result().stop_reason, "stop_reason_")

    @property
    def validation_score_(self) -> Array:
        """array of shape (n_iterations,): The validation score after each iteration."""
        return self._get_series(
            self._get_history().validation_score, "validation_score_", VALIDATION_REMEDY
        )

    @property
    def evals_result_(self) -> EvalsResult:
        """dict: The list of scores by set and metric, as in ``["validation_0"]["roc_auc"]``.

        The lists include any iterations that early stopping removed from the model.
        """
        result = self._get_history().get_evals_result()
        return require_attribute(result or None, "evals_result_", VALIDATION_REMEDY)

    @property
    def curves_(self) -> dict[str, Array]:
        """dict of str to array: The "train" and "validation" learning curves.

        They include any iterations that early stopping removed from the model.
        """
        curves = self._get_history().get_curves()
        return {name: self._to_output_device(curve) for name, curve in curves.items()}

    @property
    def estimators_(self) -> Any:
        """sequence of estimators: The base estimators, each of which can predict by itself.

        In gradient boosting it is an array of shape (n_iterations, n_raw_outputs), whose trees
        predict their leaf values before the learning rate.
        """
        return self._estimators

    @cached_property
    def _estimators(self) -> Any:
        return self._create_estimators()

    def _get_history(self) -> History:
        return self._get_fit_result().history

    def _get_series(self, values: list[float], name: str, remedy: str = "") -> Array:
        """Return a field of the history, for the iterations that are in the model."""
        values = require_attribute(values or None, name, remedy)
        return self._to_output_device(np.array(values[: self.n_estimators_], np.float64))
