"""The hyperparameters of one tree."""

from dataclasses import dataclass

from arrayboost.arrays import HostArray
from arrayboost.backends.fused_growth import InteractionConstraints
from arrayboost.backends.records import GradientScales


@dataclass(frozen=True)
class TreeParams:
    max_depth: int
    max_leaves: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction: float = 0.0
    min_decrease: float = 0.0
    """The minimum gain of a split, divided by the total weight of the rows."""
    max_features: int | None = None
    column_fraction: float = 1.0
    """The fraction of the input columns that each tree samples."""
    random_thresholds: float = 0.0
    """The probability that a level evaluates only a few thresholds per feature."""
    shuffle_features: bool = False
    """See `FeatureSampler`."""
    l1: float = 0.0
    l2: float = 0.0
    min_hessian: float = 0.0
    min_child_weight: float = 0.0
    """Like `min_hessian`, but the user's limit, which does not affect leaf values."""
    penalty_scales: tuple[GradientScales, ...] = (GradientScales(),)
    """For each tree of an iteration, the factors that convert `min_child_weight` and `l1` to the
    units of its hessians and gradients.
    """
    n_gradients: int = 1
    use_entropy: bool = False
    hessian_counts_rows: bool = False
    """Whether every row's hessian is 1, so that hessian sums can serve as row counts."""
    is_plain_tree: bool = False
    """Whether each row's hessian is its weight. Such a tree is grown at full precision."""
    has_classes: bool = False
    """Whether the gradients are class weights, in which case every impure node is split."""
    monotonic_cst: HostArray | None = None
    """See `FeatureInfo`. It restricts splits; `enforce_monotonicity` makes the whole tree comply.
    """
    interactions: InteractionConstraints | None = None
    has_linear_leaves: bool = False
    """The grower ignores it: slopes are fitted to a finished tree, in `linear_leaves`."""

    @property
    def has_row_limits(self) -> bool:
        return self.min_samples_leaf > 1 or self.min_samples_split > 2

    @property
    def needs_count_stat(self) -> bool:
        return self.has_row_limits and not self.hessian_counts_rows

    @property
    def n_stats(self) -> int:
        return 1 + self.n_gradients + (self.min_weight_fraction > 0) + self.needs_count_stat

    @property
    def effective_max_depth(self) -> int:
        """`max_depth`, lowered to the greatest depth that `max_leaves` permits."""
        return min(self.max_depth, self.max_leaves - 1) if self.max_leaves else self.max_depth

    @property
    def uses_pool(self) -> bool:
        """Whether splits can be found from pooled histograms, rather than only from rows."""
        return not (self.shuffle_features or self.use_entropy)
