"""The outcome of a fit other than its `Model`: what inspection and a warm start need."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from arrayboost.arrays import HostArray
from arrayboost.model.history import History

CUSTOM = "custom"
"""The name of a loss, metric or splitter that is user code, which a model file cannot hold."""


class FitSegment(NamedTuple):
    """The iterations that one call to `fit` added."""

    first_iteration: int
    tree_params: Mapping[str, Any]
    """The constructor arguments of a decision tree that grows like these trees."""


@dataclass(frozen=True)
class ResumeState:
    """What a warm start needs to finish an interrupted fit exactly."""

    early_stopping: tuple[float, ...] | None
    """The state of early stopping at the best iteration."""
    stop_reason: str | None
    """Why the algorithm cannot continue, if it cannot."""


@dataclass(frozen=True, eq=False)
class OutOfBagResult:
    """A forest's out-of-bag score, and its predictions or probabilities for each training row."""

    score: float
    predictions: HostArray


@dataclass(frozen=True, eq=False)
class FitResult:
    """How a model was trained. It holds host data only.

    Parameters
    ----------
    seed : int
        The seed of every random choice.
    history : History
        The metrics of each iteration.
    segments : tuple of FitSegment
        One entry for each call to ``fit`` that added iterations.
    max_features : int or None
        The number of features sampled at each node.
    stop_reason : str or None
        Why boosting ended.
    resume_state : ResumeState or None
        Set if a callback copied or stopped the fit.
    chosen_params : mapping or None
        The values of the parameters that were ``"auto"``, by parameter name.
    cv_score : float or None
        The cross-validation score of those values.
    cv_scoring_name : str
        The metric in ``cv_score``.
    loss_name : str or None
        The ``loss`` of a gradient boosting classifier or regressor.
    scoring_name : str
        The metric in ``history.validation_score``.
    uncalibrated_baseline : ndarray or None
        The baseline that the trees were trained from, if quantile calibration then shifted it.
    balanced_class_weights : ndarray or None
        The factors that ``class_weight="balanced"`` computed in the first fit.
    monotonic_cst : ndarray or None
        The monotonic constraint of each column.
    interaction_cst : ndarray or None
        A (group, column) mask, or an array of one element: the maximum columns in a branch.
    ndcg_at : int or None
        A ranker's NDCG cutoff.
    has_queries : bool
        Whether a ranker was fitted with ``qid``.
    base_estimator : estimator or None
        The unfitted estimator that AdaBoost boosts.
    out_of_bag : OutOfBagResult or None
        A forest's out-of-bag results.
    """

    seed: int
    history: History = field(default_factory=History, repr=False)
    segments: tuple[FitSegment, ...] = ()
    max_features: int | None = None
    stop_reason: str | None = None
    resume_state: ResumeState | None = None
    chosen_params: Mapping[str, Any] | None = None
    cv_score: float | None = None
    cv_scoring_name: str = "loss"
    loss_name: str | None = None
    scoring_name: str = "loss"
    uncalibrated_baseline: HostArray | None = None
    balanced_class_weights: HostArray | None = None
    monotonic_cst: HostArray | None = None
    interaction_cst: HostArray | None = None
    ndcg_at: int | None = None
    has_queries: bool = False
    base_estimator: Any = None
    out_of_bag: OutOfBagResult | None = None
