"""The description of a built-in metric, for a fused booster to evaluate after each iteration.

The booster applies the inverse link, computes each row's terms, and sums them in fixed point. It
records a (term, 2) array: the float64 bits of the largest weighted magnitude, and the integer sum
under `select_sum_shift`. `Weights.decode_mean` converts each pair.
"""

from typing import Literal, NamedTuple

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.common.metric_functions import TermFunction


class InverseLink(NamedTuple):
    """It keeps the number of outputs: "sigmoid" gives each one's positive probability."""

    function: Literal["identity", "exp", "sigmoid", "softmax"]
    scale: float = 1.0
    """Multiplies the argument of "sigmoid"."""


class ElementwiseTerms(NamedTuple):
    """A term for each output."""

    function: TermFunction


class TrueClassTerms(NamedTuple):
    """One term, from a target of 1 and the probability of the row's class."""

    function: TermFunction


class AccuracyTerms(NamedTuple):
    """One term: whether the most probable class, or else every label, is correct."""


class ConfusionTerms(NamedTuple):
    """Two terms for each class or label: whether it is predicted, and whether correctly so.

    A single output has two classes.
    """


class RowSegments(NamedTuple):
    """A selection of rows for each output, to be sorted by that output's predictions."""

    rows: Array
    """int32: the rows of each output in turn."""
    weights: Array | None
    """int32, like `rows`. None means all ones."""
    bounds: HostArray
    """(n_outputs + 1,) where each output starts in `rows`."""


class AucTerms(NamedTuple):
    """`compute_auc_term` for each output. Any output with no positive rows has terms of 0."""

    positives: RowSegments


class PrecisionTerms(NamedTuple):
    """`compute_precision_term` for each output."""

    positives: RowSegments
    all_rows: RowSegments


type MetricTerms = (
    ElementwiseTerms | TrueClassTerms | AccuracyTerms | ConfusionTerms | AucTerms | PrecisionTerms
)


class MetricPlan(NamedTuple):
    terms: MetricTerms
    link: InverseLink
    y: Array
    """float64: (output, row) targets, or (row,) class indices if `is_multiclass`."""
    is_multiclass: bool
    headroom_bits: int
