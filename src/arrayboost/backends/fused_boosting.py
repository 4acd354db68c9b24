"""The optional interface by which a backend runs batches of whole boosting iterations.

A plan describes a fit. The booster then keeps all state between iterations in the backend, and
returns only each iteration's trees and loss sums. They equal those of the algorithm in `training`,
which remains the specification, and runs any plan that the backend declines.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.common.loss_functions import LossFunctions, LossParams
from arrayboost.backends.common.ranking import QueryRanker
from arrayboost.backends.fused_growth import InteractionConstraints
from arrayboost.backends.fused_metrics import MetricPlan
from arrayboost.backends.interface import TreeBuilder
from arrayboost.backends.records import (
    FeatureSampler,
    GradientScales,
    LeafValueParams,
    QuantizationScales,
    RowWeights,
    SplitLimits,
    TreeTopology,
    WeightBounds,
)

SAMPLE_STREAM, FIRST_TREE_STREAM, SKETCH_STREAM = range(3)
"""`hash_random(iteration's seed, stream)` seeds the row sample, each tree and the sketch.

An iteration that has a sketch has only one tree.
"""


class TreePlan(NamedTuple):
    """What is common to the trees of a fit. `TreeGrowthConfig` defines several fields."""

    builder: TreeBuilder
    """The backend's own builder, whose buffers the booster uses."""
    limits: Sequence[SplitLimits]
    """For each tree of an iteration."""
    sampler: FeatureSampler
    """Each tree replaces its seed."""
    random_thresholds: float
    max_leaves: int
    max_pooled_nodes: float
    interactions: InteractionConstraints | None
    dispersion_rows: Array | None
    """The indices of the rows that estimate the dispersion, if any split is penalized by it."""
    has_no_missing: HostArray
    """(n_features,) whether a split sends missing values to its heavier child."""


class ElementwiseObjective(NamedTuple):
    """A loss with fixed parameters, whose leaves take Newton's step."""

    functions: LossFunctions
    params: LossParams
    y: Array
    n_classes: int
    """0 unless `y` holds class indices."""
    frequency_weights: Array | None
    """Those of all rows, whatever the sample."""
    headroom_bits: int


class MultiOutputObjective(NamedTuple):
    """A loss for each of one or more outputs. Its sums are those of the outputs, concatenated.

    All outputs have the same functions. If those are PINBALL or HUBER, the gradients' width and the
    leaf values follow `objectives.robust`. The exception is `NORMAL_FUNCTIONS`, one per output,
    which follow `objectives.normal`.
    """

    outputs: list[ElementwiseObjective]
    scales: list[GradientScales]


class RankingObjective(NamedTuple):
    """LambdaRank. Its recorded sums are the one result of `Backend.sum_dcg_losses`."""

    ranker: QueryRanker
    truncation_level: int


type Objective = ElementwiseObjective | MultiOutputObjective | RankingObjective
"""A loss bound to one data set. `Loss.decode_mean_losses` reads the sums recorded for it."""


class ValidationPlan(NamedTuple):
    """A data set whose losses and metrics are evaluated after each iteration."""

    objectives: Sequence[Objective]
    metrics: Sequence[MetricPlan]
    raw_predictions: Array
    loss_weights: RowWeights
    metric_weights: RowWeights
    X_binned: Array | None
    training_rows: Array | None = None
    """int32. Instead of `X_binned`, the training rows whose raw predictions are copied."""


class ValidationSums(NamedTuple):
    objectives: list[HostArray]
    metrics: list[HostArray]
    """See `fused_metrics`."""


class BoostingPlan(NamedTuple):
    """Gradient boosting. The booster updates the (output, row) raw predictions in place."""

    trees: TreePlan
    objective: Objective
    raw_predictions: Array
    weights: RowWeights
    bounds: WeightBounds
    subsample_cutoff: int | None
    """See `Backend.subsample_rows`. None uses every row."""
    leaf_params: LeafValueParams
    has_vector_leaves: bool
    test_weights: RowWeights | None
    """The training rows whose loss is in-bag, if not those of the iteration's sample."""
    validation_sets: Sequence[ValidationPlan]
    concurrent_index: int | None
    """If boosters with pending batches are to run side by side, a distinct index for each."""


class RecordedTree(NamedTuple):
    nodes: HostArray
    bitsets: HostArray | None
    """As from `TreeBuilder.read_bitsets`; None if no feature is categorical."""
    sums: HostArray
    """As from `TreeBuilder.compute_leaf_sums`, but undefined for internal nodes."""
    scales: QuantizationScales


class BoostingIteration(NamedTuple):
    trees: Sequence[RecordedTree | TreeTopology]
    """A booster may finish its trees itself."""
    leaf_values: Sequence[HostArray]
    """For each tree, (outputs_per_tree, n_nodes)."""
    initial_loss_sums: HostArray | None
    """Before the iteration's trees; recorded only with subsampling."""
    loss_sums: HostArray
    validation_sums: list[ValidationSums]
    """For each of `BoostingPlan.validation_sets`."""


class AdaBoostParams(NamedTuple):
    """The constants of `common.adaboost_rules`."""

    learning_rate: float
    max_error: float
    headroom_bits: int
    n_classes: int = 0
    """0 for regression, to which the remaining fields apply."""
    error_function: int = 0
    residual_tolerance: float = 0.0
    center: float = 0.0
    leaf_shift: int = 0


class AdaBoostPlan(NamedTuple):
    """AdaBoost without resampling. The booster updates `boosting_weights` in place."""

    trees: TreePlan
    params: AdaBoostParams
    y: Array
    tree_targets: Array
    """(n_gradients, n_rows): each row's gradients at a weight of 1."""
    boosting_weights: Array
    weights: RowWeights
    """The user's. Their real weights are already part of `boosting_weights`."""
    bounds: WeightBounds


class AdaBoostIteration(NamedTuple):
    """Iterations after one that is not `is_boostable` are meaningless."""

    tree: RecordedTree
    leaf_values: HostArray
    """(n_nodes,) predicted values, or class indices as floats."""
    error: float


class FusedBooster[Iteration](ABC):
    """Calls to `submit` and `collect` alternate. The backend may work between the two."""

    batch_size: int
    """The maximum number of iterations in a batch."""
    is_host_bound: bool
    """Whether the host's handling of an iteration's result costs about as much as the iteration."""

    @abstractmethod
    def submit(self, seeds: Sequence[int]) -> None:
        """Start one iteration for each seed."""

    @abstractmethod
    def collect(self) -> list[Iteration]:
        """Wait for the batch. Any iterations that are omitted from its end had no effect."""


class SupportsFusedBoosting:
    @abstractmethod
    def create_booster(self, plan: BoostingPlan) -> FusedBooster[BoostingIteration] | None:
        """Return None if the plan is not supported. No array is read before the first `submit`."""

    def create_adabooster(self, plan: AdaBoostPlan) -> FusedBooster[AdaBoostIteration] | None:
        return None
