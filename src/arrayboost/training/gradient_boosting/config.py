"""The configuration of gradient boosting, and the construction of its algorithm."""

from dataclasses import dataclass, field, replace

from arrayboost.arrays import HostArray
from arrayboost.backends.fused_growth import InteractionConstraints
from arrayboost.data.dataset import BinnedDataset
from arrayboost.model.links import Link
from arrayboost.objectives.base import Loss
from arrayboost.objectives.multi_output import LossFactory
from arrayboost.training.gradient_boosting.algorithm import GradientBoosting
from arrayboost.training.gradient_boosting.multi_output_tree import MultiOutputTreeBoosting
from arrayboost.training.gradient_boosting.tuning.trials import Params
from arrayboost.training.gradient_boosting.tuning.tuner import uses_multi_output_trees
from arrayboost.training.metric_evaluators import Metrics
from arrayboost.training.tree_limits import TreeLimits


@dataclass(frozen=True)
class TuningConfig:
    """How the parameters that are "auto" are resolved."""

    is_automatic: bool
    """Whether `n_estimators` or `learning_rate` is "auto"."""
    has_cv: bool
    """Whether the user chose the cross-validation splits."""
    calibrated_quantiles: HostArray | None = None
    """Each output's quantile, if the baseline is to be calibrated on held-out rows."""
    allows_additive_start: bool = False


@dataclass(frozen=True)
class GradientBoostingConfig:
    create_loss: LossFactory
    link: Link
    user_params: Params
    """Those of the tunable parameters that are not "auto"."""
    limits: TreeLimits
    """Its `max_depth` and `max_features` are replaced with the resolved parameters."""
    l2_regularization: float
    subsample: float
    fit_baseline: bool = True
    """Whether the baseline is the best constant, rather than 0."""
    metrics: Metrics = field(default_factory=lambda: {"loss": None})
    """Those of the evaluation sets. Early stopping and tuning follow the first."""
    tuning: TuningConfig | None = None
    """None if the estimator has no automatic parameters."""
    monotonic_cst: HostArray | None = None
    """The monotonic constraint of each feature."""
    interactions: InteractionConstraints | None = None
    l1_regularization: float = 0.0
    min_child_weight: float = 0.0
    colsample_bytree: float = 1.0

    @property
    def is_automatic(self) -> bool:
        return self.tuning is not None and self.tuning.is_automatic

    def resolve_limits(self, params: Params) -> TreeLimits:
        return replace(
            self.limits, max_depth=params["max_depth"], max_features=params["max_features"]
        )

    def create_algorithm(
        self, data: BinnedDataset, loss: Loss, baseline: HostArray, params: Params
    ) -> GradientBoosting:
        """`params` has a value for every tunable parameter."""
        tree_params = replace(
            self.resolve_limits(params).to_tree_params(data),
            l1=self.l1_regularization,
            l2=self.l2_regularization,
            min_child_weight=self.min_child_weight,
            column_fraction=self.colsample_bytree,
            random_thresholds=float(params["random_thresholds"]),
            monotonic_cst=self.monotonic_cst,
            interactions=self.interactions,
            has_linear_leaves=bool(params["linear_tree"]),
        )
        has_vector_leaves = len(baseline) > 1 and uses_multi_output_trees(params)
        algorithm_type = MultiOutputTreeBoosting if has_vector_leaves else GradientBoosting
        learning_rate = float(params["learning_rate"])
        return algorithm_type(data, loss, baseline, tree_params, learning_rate, self.subsample)
