"""scikit-learn's scorers as metrics. They run on the host, on predictions that already exist."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from arrayboost.arrays import HostArray
from arrayboost.data.survival_targets import convert_to_structured
from arrayboost.sklearn_compat import is_negated_scorer


@dataclass(frozen=True, eq=False)
class Scorer:
    """Greater is better, since a scorer negates a loss."""

    name: str
    scorer: Any
    classes: HostArray | None
    """None for regression."""

    @property
    def perfect_score(self) -> float:
        """An assumption that affects only the scale of `tol`."""
        return 0.0 if is_negated_scorer(self.scorer) else 1.0

    def compute_score(
        self, y: HostArray, raw: HostArray, linked: HostArray, weights: HostArray | None
    ) -> float:
        """`y` is encoded, and (row,) or (row, output). The predictions are (row, output)."""
        estimator: Any = _PrecomputedRegressor(linked)
        if self.classes is not None:
            estimator = _PrecomputedClassifier(self.classes, raw, linked, y.ndim == 2)
            y = y.astype(np.int64) if y.ndim == 2 else self.classes[y]
        options = {} if weights is None else {"sample_weight": weights}
        try:
            score = float(self.scorer(estimator, np.empty((len(y), 0)), y, **options))
        except (AttributeError, TypeError, ValueError) as error:
            message = f"scoring={self.name!r} cannot score this model on these rows: {error}"
            raise ValueError(message) from error
        if not math.isfinite(score):
            raise ValueError(f"scoring={self.name!r} must give a finite number; got {score}.")
        return score


class SurvivalScorer(Scorer):
    """Its score function gets scikit-survival's structured `y`, and the predicted risks."""

    def compute_score(
        self, y: HostArray, raw: HostArray, linked: HostArray, weights: HostArray | None
    ) -> float:
        return super().compute_score(convert_to_structured(y), raw, linked, weights)


@dataclass(repr=False, eq=False)
class _PrecomputedRegressor(RegressorMixin, BaseEstimator):
    predictions: HostArray

    def predict(self, X: Any) -> HostArray:
        return _squeeze_outputs(self.predictions)


@dataclass(repr=False, eq=False)
class _PrecomputedClassifier(ClassifierMixin, BaseEstimator):
    classes_: HostArray
    raw_predictions: HostArray
    probabilities: HostArray
    is_multilabel: bool

    def decision_function(self, X: Any) -> HostArray:
        return _squeeze_outputs(self.raw_predictions)

    def predict_proba(self, X: Any) -> HostArray:
        return self.probabilities.copy()

    def predict(self, X: Any) -> HostArray:
        if self.is_multilabel:
            return (self.probabilities > 0.5).astype(np.int64)
        return self.classes_[self.probabilities.argmax(axis=1)]


def _squeeze_outputs(predictions: HostArray) -> HostArray:
    """Return a copy, since a score function could modify the fit's raw predictions."""
    return np.array(predictions[:, 0] if predictions.shape[1] == 1 else predictions)
