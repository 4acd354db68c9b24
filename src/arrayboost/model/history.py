"""The history of a fit: the metrics that were recorded at each iteration."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from arrayboost.arrays import HostArray

_FILE_KEYS = {
    "train_score": "train",
    "validation_score": "validation",
    "learning_rate": "rate",
    "oob_score": "oob",
    "oob_improvement": "oob_improvement",
    "estimator_weight": "alpha",
    "estimator_error": "error",
}
"""The key under which a model file stores each field. The keys must never change."""
_SET_PREFIX, _SEPARATOR = "validation_", "/"

type EvalsResult = dict[str, dict[str, list[float]]]
"""Scores by data set name, metric name and iteration."""


@dataclass(frozen=True)
class History:
    """Each field has one value per iteration, or is empty if the fit did not record it."""

    train_score: list[float] = field(default_factory=list)
    validation_score: list[float] = field(default_factory=list)
    learning_rate: list[float] = field(default_factory=list)
    oob_score: list[float] = field(default_factory=list)
    """The loss of the rows that subsampling excluded from the iteration."""
    oob_improvement: list[float] = field(default_factory=list)
    estimator_weight: list[float] = field(default_factory=list)
    """AdaBoost's alpha."""
    estimator_error: list[float] = field(default_factory=list)
    evaluation_scores: dict[str, list[float]] = field(default_factory=dict)
    """Every metric on every evaluation set, by file key, such as "validation_0/roc_auc"."""

    @staticmethod
    def from_dict(arrays: Mapping[str, HostArray], scoring_name: str = "loss") -> "History":
        """Convert from a model file. An older one has only the scores of `scoring_name`."""
        series = {name: arrays[key].tolist() for name, key in _FILE_KEYS.items() if key in arrays}
        scores = {key: values.tolist() for key, values in arrays.items() if _SEPARATOR in key}
        if "validation_score" in series and not scores:
            scores[_format_key(0, scoring_name)] = series["validation_score"].copy()
        return History(**series, evaluation_scores=scores)

    def to_dict(self) -> dict[str, HostArray]:
        """Convert the recorded fields to the keys and float64 arrays of a model file."""
        series = {key: getattr(self, name) for name, key in _FILE_KEYS.items()}
        series |= self.evaluation_scores
        return {key: np.array(values, np.float64) for key, values in series.items() if values}

    def append_scores(self, set_index: int, scores: Mapping[str, float]) -> None:
        """Record one iteration's `scores` on an evaluation set, by metric name."""
        for name, score in scores.items():
            self.evaluation_scores.setdefault(_format_key(set_index, name), []).append(score)

    def get_evals_result(self) -> EvalsResult:
        result: EvalsResult = {}
        for key, scores in self.evaluation_scores.items():
            set_name, _, metric_name = key.partition(_SEPARATOR)
            result.setdefault(set_name, {})[metric_name] = scores.copy()
        return result

    def get_curves(self) -> dict[str, HostArray]:
        """Return the "train" and "validation" scores that were recorded, as float64 arrays."""
        curves = {"train": self.train_score, "validation": self.validation_score}
        return {name: np.array(values, np.float64) for name, values in curves.items() if values}

    @property
    def n_iterations(self) -> int:
        return max(len(getattr(self, name)) for name in _FILE_KEYS)

    def truncate(self, n_iterations: int) -> "History":
        """Return a copy with the first `n_iterations` only."""
        series = {name: getattr(self, name)[:n_iterations] for name in _FILE_KEYS}
        scores = {key: values[:n_iterations] for key, values in self.evaluation_scores.items()}
        return History(**series, evaluation_scores=scores if n_iterations else {})

    def concatenate(self, later: "History") -> "History":
        """Return both histories in sequence.

        Where only the other recorded a field, it holds 0, and `evaluation_scores` hold NaN.
        """
        result = History()
        for name in _FILE_KEYS:
            if getattr(self, name) or getattr(later, name):
                for part in (self, later):
                    getattr(result, name).extend(getattr(part, name) or [0.0] * part.n_iterations)
        for key in self.evaluation_scores | later.evaluation_scores:
            scores = result.evaluation_scores[key] = []
            for part in (self, later):
                scores += part.evaluation_scores.get(key) or [math.nan] * part.n_iterations
        return result


def _format_key(set_index: int, metric_name: str) -> str:
    return f"{_SET_PREFIX}{set_index}{_SEPARATOR}{metric_name}"
