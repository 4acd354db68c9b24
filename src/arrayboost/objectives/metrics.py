"""Validation metrics for `scoring`, computed on the training device.

Every sum over rows is an integer sum, so early stopping decides alike on every backend.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray, make_read_only
from arrayboost.backends import fused_metrics
from arrayboost.backends.common import metric_functions
from arrayboost.backends.common.primitives import to_float, to_int
from arrayboost.backends.fused_metrics import InverseLink, MetricPlan, MetricTerms, RowSegments
from arrayboost.data.order_statistics import SortedValues, compute_doubled_ranks
from arrayboost.data.weights import Weights


@dataclass(frozen=True)
class Metric:
    """A user-defined validation metric, to pass as a boosting estimator's ``scoring``.

    Parameters
    ----------
    function : callable
        Called as ``function(y, predictions, weights)`` with float64 arrays on the training device.
        It must return one finite number. For a classifier, ``y`` holds indices into ``classes_``,
        and ``predictions`` is the result of ``predict_proba`` or, for two classes, its second
        column.
    greater_is_better : bool
        Whether early stopping maximizes the metric. Keyword-only.

    Examples
    --------
    >>> from arrayboost import GradientBoostingRegressor, Metric
    >>> def max_error(y, predictions, weights):
    ...     return abs(y - predictions).max()
    >>> scoring = Metric(max_error, greater_is_better=False)
    >>> model = GradientBoostingRegressor(scoring=scoring, n_iter_no_change=10)
    """

    function: Callable[[Array, Array, Array], Any]
    greater_is_better: bool = field(kw_only=True)

    def __call__(self, y: Array, predictions: Array, weights: Weights) -> float:
        row_weights = to_float(weights.frequency_weights) * weights.get_real_weights_or_ones()
        arrays = y, predictions, row_weights
        result = self.function(
            *(make_read_only(weights.shard.allgather_rows(array)) for array in arrays)
        )
        try:
            score = math.nan if getattr(result, "ndim", 0) else float(result)
        except (TypeError, ValueError):
            score = math.nan
        if not math.isfinite(score):
            raise ValueError(f"A Metric's function must return one finite number, not {result!r}.")
        return score


class BuiltinMetric(ABC):
    """A metric with a scikit-learn scorer's name, bound to one data set. Greater is better.

    The score is a function of the weighted means of per-row terms. A fused booster computes the
    same terms from `describe_terms`, and the host combines their means in either case.
    """

    perfect_score = 0.0
    uses_raw_predictions = False
    """Whether `predictions` are those before the inverse link, as from `decision_function`."""

    def __init__(self, y: Array, n_outputs: int, weights: Weights) -> None:
        """`y` is (row,) or (output, row). Each of more than two classes is an output."""
        self.device, self.n_outputs, self.weights = ArrayDevice.from_array(y), n_outputs, weights
        self.is_multiclass = y.ndim == 1 and n_outputs > 1
        self.y = to_float(y if y.ndim == 2 or self.is_multiclass else y[None, :])

    @abstractmethod
    def compute_terms(self, predictions: Array) -> Iterable[Array]:
        """Yield (row,) arrays, given (output, row) values or positive probabilities."""

    @abstractmethod
    def describe_terms(self) -> MetricTerms: ...

    def combine_means(self, means: list[float]) -> float:
        return _average(means)

    def compute_score(self, predictions: Array) -> float:
        return self.combine_means([*map(self.weights.mean, self.compute_terms(predictions))])

    def create_plan(self, link: InverseLink) -> MetricPlan:
        terms, headroom_bits = self.describe_terms(), self.weights.headroom_bits
        return MetricPlan(terms, link, self.y, self.is_multiclass, headroom_bits)

    def decode_score(self, sums: HostArray) -> float:
        """Convert the sums that a fused booster recorded for `create_plan`."""
        return self.combine_means([self.weights.decode_mean(*pair) for pair in sums.tolist()])

    def _select_rows(self, weights_by_output: Iterable[Array]) -> RowSegments:
        """Select each output's rows of nonzero int32 weight."""
        xp, rows, weights = self.device.xp, [], []
        for output_weights in weights_by_output:
            rows.append(xp.astype(xp.nonzero(output_weights)[0], xp.int32))
            weights.append(xp.take(output_weights, rows[-1]))
        bounds = np.cumulative_sum([part.shape[0] for part in rows], include_initial=True)
        all_weights = None if self.weights.is_uniform else xp.concat(weights)
        return RowSegments(xp.concat(rows), all_weights, bounds)

    def _iterate_targets(self) -> Iterator[Array]:
        """Yield each output's targets. Those of a class are its 0/1 indicator."""
        for output in range(self.n_outputs):
            yield to_float(self.y == output) if self.is_multiclass else self.y[output, :]


type MetricFactory = Callable[[Array, int, Weights], BuiltinMetric]


def _average(scores: list[float]) -> float:
    return math.fsum(scores) / len(scores)


class ElementwiseMetric(BuiltinMetric):
    """It has one term for each output."""

    @staticmethod
    @abstractmethod
    def compute_term(y: Array, prediction: Array, /) -> Array:
        """One of `metric_functions.ALL_TERM_FUNCTIONS`."""

    def compute_terms(self, predictions: Array) -> Iterable[Array]:
        for output, y in enumerate(self._iterate_targets()):
            yield self.compute_term(y, predictions[output, :])

    def describe_terms(self) -> MetricTerms:
        return fused_metrics.ElementwiseTerms(self.compute_term)


class NegatedError(ElementwiseMetric):
    def combine_means(self, means: list[float]) -> float:
        return _average([-mean for mean in means])


class NegMeanSquaredError(NegatedError):
    compute_term = staticmethod(metric_functions.compute_squared_error)


class NegRootMeanSquaredError(NegMeanSquaredError):
    def combine_means(self, means: list[float]) -> float:
        return super().combine_means([*map(math.sqrt, means)])


class NegMeanAbsoluteError(NegatedError):
    compute_term = staticmethod(metric_functions.compute_absolute_error)


class NegMeanAbsolutePercentageError(NegatedError):
    compute_term = staticmethod(metric_functions.compute_relative_error)


class NegMeanPoissonDeviance(NegatedError):
    compute_term = staticmethod(metric_functions.compute_poisson_deviance)
    allows_zero_targets = True

    def __init__(self, y: Array, n_outputs: int, weights: Weights) -> None:
        super().__init__(y, n_outputs, weights)
        min_y, _ = weights.shard.compute_min_max(self.y)
        if min_y < 0 or (min_y == 0 and not self.allows_zero_targets):
            bound = ">= 0" if self.allows_zero_targets else "> 0"
            raise ValueError(f"The deviance in scoring needs y {bound}, but y holds {min_y}.")

    def combine_means(self, means: list[float]) -> float:
        if min(means) < 0:
            raise ValueError(
                "The deviance in scoring needs positive predictions, but one is 0 or negative. "
                "Set loss to 'poisson', 'gamma' or 'tweedie'."
            )
        return super().combine_means(means)


class NegMeanGammaDeviance(NegMeanPoissonDeviance):
    compute_term = staticmethod(metric_functions.compute_gamma_deviance)
    allows_zero_targets = False


class R2(ElementwiseMetric):
    perfect_score = 1.0
    compute_term = staticmethod(metric_functions.compute_squared_error)

    def __init__(self, y: Array, n_outputs: int, weights: Weights) -> None:
        super().__init__(y, n_outputs, weights)
        self.variances = [*map(self._compute_variance, self._iterate_targets())]

    def combine_means(self, means: list[float]) -> float:
        pairs = zip(means, self.variances, strict=True)
        return _average([1 - mse / var if var else float(mse == 0) for mse, var in pairs])

    def _compute_variance(self, y: Array) -> float:
        if self.weights.shard.is_constant(y):
            return 0.0
        return self.weights.mean(self.compute_term(y, self.weights.mean(y)))


class NegLogLoss(ElementwiseMetric):
    compute_term = staticmethod(metric_functions.compute_log_likelihood)

    def compute_terms(self, predictions: Array) -> Iterable[Array]:
        if not self.is_multiclass:
            return super().compute_terms(predictions)
        xp = self.device.xp
        probabilities = xp.take_along_axis(predictions, to_int(self.y)[None, :], axis=0)[0, :]
        return [self.compute_term(xp.ones_like(self.y), probabilities)]

    def describe_terms(self) -> MetricTerms:
        if self.is_multiclass:
            return fused_metrics.TrueClassTerms(self.compute_term)
        return super().describe_terms()


class Accuracy(BuiltinMetric):
    perfect_score = 1.0

    def compute_terms(self, predictions: Array) -> Iterable[Array]:
        xp = self.device.xp
        if self.is_multiclass:
            return [to_float(to_float(xp.argmax(predictions, axis=0)) == self.y)]
        return [to_float(xp.all(metric_functions.is_label_correct(self.y, predictions), axis=0))]

    def describe_terms(self) -> MetricTerms:
        return fused_metrics.AccuracyTerms()


class RocAuc(BuiltinMetric):
    """The probability that a positive row outranks a negative one. A tie counts as half.

    It is averaged over the outputs that have rows of both kinds. Negative rows are ranked among
    the positive ones, of which all classes together have only one for each row.
    """

    perfect_score = 1.0

    def __init__(self, y: Array, n_outputs: int, weights: Weights) -> None:
        super().__init__(y, n_outputs, weights)
        self.negative_fractions = {
            output: weights.mean(1 - targets)
            for output, targets in enumerate(self._iterate_targets())
            if not weights.shard.is_constant(targets)
        }
        if not self.negative_fractions:
            raise ValueError("This scoring needs validation rows of at least two classes.")

    def compute_terms(self, predictions: Array) -> Iterable[Array]:
        for output, y in enumerate(self._iterate_targets()):
            positive_weights = self._compute_positive_weights(output, y)
            doubled_ranks, total = compute_doubled_ranks(
                self.weights.shard, -predictions[output, :], to_int(positive_weights)
            )
            yield metric_functions.compute_auc_term(y, doubled_ranks, float(max(total, 1)))

    def describe_terms(self) -> MetricTerms:
        outputs = enumerate(self._iterate_targets())
        weights = (self._compute_positive_weights(output, y) for output, y in outputs)
        return fused_metrics.AucTerms(self._select_rows(weights))

    def combine_means(self, means: list[float]) -> float:
        fractions = self.negative_fractions.items()
        return _average([min(means[output] / fraction, 1.0) for output, fraction in fractions])

    def _compute_positive_weights(self, output: int, y: Array) -> Array:
        """Return int32 weights that are 0 for the negative rows, and for an output of one kind."""
        xp, weights = self.device.xp, self.weights
        if output not in self.negative_fractions:
            return xp.zeros_like(weights.frequency_weights)
        if weights.real_weights is None:
            return weights.frequency_weights * xp.astype(y, xp.int32)
        return weights.quantize_products(weights.real_weights * y)


class AveragePrecision(BuiltinMetric):
    """The mean, over the positive rows, of the precision with that row's score as the threshold.

    It is averaged over the labels, or over the classes that have rows.
    """

    perfect_score, uses_raw_predictions = 1.0, True

    def __init__(self, y: Array, n_outputs: int, weights: Weights) -> None:
        super().__init__(y, n_outputs, weights)
        self.positive_fractions = [*map(weights.mean, self._iterate_targets())]
        if not any(self.positive_fractions):
            raise ValueError("scoring='average_precision' needs a positive validation row.")
        self.row_weights = weights.frequency_weights
        if weights.real_weights is not None:
            self.row_weights = weights.quantize_products(weights.real_weights)

    def compute_terms(self, predictions: Array) -> Iterable[Array]:
        for output, y in enumerate(self._iterate_targets()):
            weights = [self._compute_positive_weights(y), self.row_weights]
            sorted_values = SortedValues(self.weights.shard, predictions[output, :])
            sums = map(sorted_values.sum_weights_at_or_above, weights)
            yield metric_functions.compute_precision_term(y, *sums)

    def describe_terms(self) -> MetricTerms:
        return fused_metrics.PrecisionTerms(
            self._select_rows(map(self._compute_positive_weights, self._iterate_targets())),
            self._select_rows([self.row_weights] * self.n_outputs),
        )

    def combine_means(self, means: list[float]) -> float:
        scores = [
            min(mean / fraction, 1.0) if fraction else 0.0
            for mean, fraction in zip(means, self.positive_fractions, strict=True)
            if fraction or not self.is_multiclass
        ]
        return _average(scores)

    def _compute_positive_weights(self, y: Array) -> Array:
        return self.row_weights * self.device.xp.astype(y, self.device.xp.int32)


CLASSIFICATION_METRICS: dict[str, MetricFactory] = {
    "accuracy": Accuracy,
    "roc_auc": RocAuc,
    "roc_auc_ovr": RocAuc,
    "neg_log_loss": NegLogLoss,
    "average_precision": AveragePrecision,
}
REGRESSION_METRICS: dict[str, MetricFactory] = {
    "r2": R2,
    "neg_mean_squared_error": NegMeanSquaredError,
    "neg_root_mean_squared_error": NegRootMeanSquaredError,
    "neg_mean_absolute_error": NegMeanAbsoluteError,
    "neg_mean_absolute_percentage_error": NegMeanAbsolutePercentageError,
}
DEVIANCE_METRICS: dict[str, MetricFactory] = {
    "neg_mean_poisson_deviance": NegMeanPoissonDeviance,
    "neg_mean_gamma_deviance": NegMeanGammaDeviance,
}
