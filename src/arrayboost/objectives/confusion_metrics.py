"""The built-in metrics of predicted classes or labels: F1, precision, recall and Jaccard."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Literal

from arrayboost.arrays import Array
from arrayboost.backends.common.primitives import to_float
from arrayboost.backends.fused_metrics import ConfusionTerms, MetricTerms
from arrayboost.data.weights import Weights
from arrayboost.objectives.metrics import BuiltinMetric, MetricFactory

type Denominator = Callable[[float, float, float], float]
"""Takes a label's fractions of actual, predicted and true positives. It divides the last."""
type Averaging = Literal["binary", "micro", "macro", "weighted", "balanced"]
"""As scikit-learn's `average`. "balanced" is the macro average over the classes in y."""


class ConfusionMetric(BuiltinMetric):
    """A ratio that is undefined counts as 0, as in scikit-learn."""

    perfect_score = 1.0

    def __init__(
        self, ratio_name: str, averaging: Averaging, y: Array, n_outputs: int, weights: Weights
    ) -> None:
        super().__init__(y, n_outputs, weights)
        self.compute_denominator, self.averaging = _DENOMINATORS[ratio_name], averaging
        self.is_multilabel = y.ndim == 2
        self.actual_fractions = [*map(weights.mean, self._iterate_indicators())]

    def compute_terms(self, predictions: Array) -> Iterable[Array]:
        if self.is_multiclass:
            classes = self.device.xp.argmax(predictions, axis=0)
        elif self.n_outputs == 1:
            classes = self.device.xp.astype(predictions[0, :] > 0.5, self.device.xp.int8)
        for label, is_actual in enumerate(self._iterate_indicators()):
            mask = predictions[label, :] > 0.5 if self.is_multilabel else classes == label
            yield (is_predicted := to_float(mask))
            yield is_predicted * is_actual

    def describe_terms(self) -> MetricTerms:
        return ConfusionTerms()

    def combine_means(self, means: list[float]) -> float:
        labels = list(zip(self.actual_fractions, means[::2], means[1::2], strict=True))
        if self.averaging == "binary":
            return self._compute_ratio(*labels[1])
        if self.averaging == "micro":
            return self._compute_ratio(*map(math.fsum, zip(*labels, strict=True)))
        weights = [self._get_label_weight(actual, predicted) for actual, predicted, _ in labels]
        total = math.fsum(weights)
        pairs = zip(weights, labels, strict=True)
        return total and math.fsum(w * self._compute_ratio(*label) for w, label in pairs) / total

    def _get_label_weight(self, actual: float, predicted: float) -> float:
        if self.averaging == "weighted":
            return actual
        if self.averaging == "balanced":
            return float(actual > 0)
        return float(self.is_multilabel or actual > 0 or predicted > 0)

    def _compute_ratio(self, actual: float, predicted: float, correct: float) -> float:
        denominator = self.compute_denominator(actual, predicted, correct)
        return correct / denominator if denominator else 0.0

    def _iterate_indicators(self) -> Iterator[Array]:
        """Yield the 0/1 targets of each label or class, including the first of two classes."""
        if self.n_outputs == 1:
            yield 1 - self.y[0, :]
        yield from self._iterate_targets()


_DENOMINATORS: dict[str, Denominator] = {
    "f1": lambda actual, predicted, correct: (actual + predicted) / 2,
    "precision": lambda actual, predicted, correct: predicted,
    "recall": lambda actual, predicted, correct: actual,
    "jaccard": lambda actual, predicted, correct: actual + predicted - correct,
}
_AVERAGINGS: tuple[Averaging, ...] = ("micro", "macro", "weighted")

BINARY_METRICS: dict[str, MetricFactory] = {
    name: partial(ConfusionMetric, name, "binary") for name in _DENOMINATORS
}
AVERAGED_METRICS: dict[str, MetricFactory] = {
    f"{name}_{averaging}": partial(ConfusionMetric, name, averaging)
    for name in _DENOMINATORS
    for averaging in _AVERAGINGS
}
SINGLE_LABEL_METRICS: dict[str, MetricFactory] = {
    "balanced_accuracy": partial(ConfusionMetric, "recall", "balanced")
}
