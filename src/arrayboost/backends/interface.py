"""The specification that every backend implements.

A `Backend` provides passes over rows: binning, gradients, losses and prediction. It creates a
`TreeBuilder`, which holds the state of one growing tree. `tree.grower` drives both, and `records`
defines their arguments. Arrays are on the backend's device unless annotated `HostArray`, and the
row axis is last.

Binned data
    `X_binned` is (n_features, n_rows) uint8. Bin 0 holds missing values. Any other value is in
    bin 1 + (the number of the feature's thresholds that are less than it).

Gradient statistics
    `gradient_stats` is (1 + n_gradients, n_rows) float64: each row's hessian, then its gradients.
    A histogram has `n_stats` statistics: these, then optionally a weight (for
    `min_weight_fraction_leaf`) and a row count (for `min_samples_leaf`).

Quantization
    Before they are summed over rows, statistics are multiplied by `QuantizationScales` and
    rounded to int64. Integer addition is associative, so no result depends on the order of rows,
    the number of threads or the backend.

Frequency weights
    `frequency_weights` is (n_rows,) int32: the number of copies of each row, or 0 for a row that
    is not in the sample. It multiplies a statistic after rounding, so a weight of 3 equals three
    rows exactly. Non-integer sample weights are multiplied into `gradient_stats` instead.
    `quantized_weights` is (n_rows,) int32, proportional to the sample weight in both cases.

Nodes and levels
    A node is one int64, described in `common.node_format`. A level is the nodes at one depth.
    Nodes are indexed level by level, and siblings are adjacent.

Feature blocks
    A feature block is `feature_block_width` adjacent features whose histograms are built
    together. A histogram block is one node's histogram for one feature block:
    (n_stats, n_bins, feature_block_width) int64 sums of the quantized statistics. They are made
    cumulative over the bins before they are searched. If the backend `compacts_sampled_features`,
    the blocks hold only the features of the tree's sampled columns, in order.

Histogram pool
    The pool is a buffer of `n_histogram_blocks` histogram blocks that is reused for every tree.
    A slot is the consecutive blocks of one node. A level that does not fit is processed in
    several `HistogramBatch`es. That is the CUDA backend's layout. The CPU backend has a different
    layout (see `cpu.histogram`), and the reference backend has none.

Node groups
    A node group is the nodes whose histograms come from one pass over rows. It is a single node
    or, with histogram subtraction, a pair of siblings: the smaller is built from its rows, and
    the larger is the parent's histogram minus that one, stored in the parent's slot.

Split candidates
    A candidate is the best split found so far for a node: a score, a gain, a packed split and,
    for a categorical split, a bitset. The score is the sum of G²/(H + l2) over both children. The
    gain is its excess over the required score, which is the unsplit node's score plus any minimum
    gain. `find_splits_*` update the candidates, and `apply_splits` splits each node by its best.
    An L1 penalty soft-thresholds each G.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, Self

from arrayboost.arrays import Array, HostArray, to_host
from arrayboost.backends.array_api import ArrayApiBackend
from arrayboost.backends.common.linear_terms import N_SLOTS
from arrayboost.backends.common.loss_functions import LossFunctions, LossParams, RowFunction
from arrayboost.backends.common.ranking import QueryRanker
from arrayboost.backends.missing_values import find_features_with_missing
from arrayboost.backends.records import (
    FeatureInfo,
    FeatureSampler,
    FlatTrees,
    GradientRange,
    HistogramBatch,
    HistogramLayout,
    LinearTerms,
    LossReduction,
    PathRows,
    QuantizationScales,
    ShapTraversal,
    SplitParams,
)


class TreeBuilder(ABC):
    """The row partition, nodes, histograms and split candidates of the tree being grown.

    For each tree the grower makes these calls:

        initialize_root
        select_features, if columns are sampled
        for each depth, while get_level_width(depth) > 0:
            partition_rows, except at the root
            for each batch: build_histograms, find_splits_from_histograms
                (or find_splits_from_rows, once for the level)
            apply_splits
        compute_leaf_sums

    `SupportsFusedGrowth.grow_tree` may replace the loop over depths. Only `read_*` and
    `compute_leaf_sums` return arrays to the host, so a backend may run the rest asynchronously.
    """

    leaves: Array
    """(n_rows,) the leaf index of every row, including rows that are not in the sample.

    It is valid from `compute_leaf_sums` until the next `initialize_root`.
    """
    min_rows_for_histograms: int
    """The rows per node below which `find_splits_from_rows` is faster than 256-bin histograms."""

    @abstractmethod
    def initialize_root(
        self, gradient_stats: Array, frequency_weights: Array, scales: QuantizationScales
    ) -> None:
        """Quantize `gradient_stats` and start a tree with the rows of nonzero frequency weight."""

    @abstractmethod
    def select_features(self, feature_mask: HostArray) -> None:
        """Declare the (n_features,) features that this tree may use, so that others cost no time.

        Every search of the tree then gets a mask, which excludes the others. In fused growth,
        the builder excludes them from the interaction constraints, which are not None.
        """

    @abstractmethod
    def get_level_width(self, depth: int) -> int:
        """Return an upper bound on the number of nodes at `depth`. 0 ends the tree."""

    @abstractmethod
    def partition_rows(self, depth: int) -> None:
        """Move each row from its node at `depth - 1` to that node's child."""

    @abstractmethod
    def build_histograms(self, batch: HistogramBatch) -> None:
        """Sum the quantized statistics of each node group's rows into its pool slot."""

    @abstractmethod
    def sample_features(self, batch: HistogramBatch, sampler: FeatureSampler) -> Array:
        """Return the (batch.n_nodes, n_features) mask of the features that each node samples."""

    @abstractmethod
    def find_splits_from_histograms(
        self,
        batch: HistogramBatch,
        n_level_nodes: int,
        split_params: SplitParams,
        feature_mask: Array | None,
    ) -> None:
        """Update each node's candidate with the best split in the batch's feature blocks.

        `feature_mask` is a (batch.n_nodes, n_features) mask, or None to search every feature.
        """

    @abstractmethod
    def find_splits_from_rows(
        self,
        depth: int,
        n_level_nodes: int,
        split_params: SplitParams,
        sampler: FeatureSampler,
        feature_mask: Array | None,
    ) -> None:
        """Find the candidates of a whole level from its rows, one node and feature at a time.

        This uses no pool, and a node's cost is proportional to its rows rather than to `n_bins`.
        `feature_mask` is an (n_level_nodes, n_features) mask, or None to allow every feature.
        """

    @abstractmethod
    def apply_splits(self, depth: int, split_mask: HostArray | None = None) -> None:
        """Create two children for each node at `depth` that has a candidate.

        A second call for the same depth replaces the first, and splits only the nodes in
        `split_mask`.
        """

    @abstractmethod
    def read_level(self, depth: int) -> HostArray:
        """Return the packed nodes of the level just split. Call it for all levels or for none."""

    @abstractmethod
    def read_bitsets(self, n_nodes: int) -> HostArray:
        """Return the tree's (n_nodes, 4) bitsets, which are defined only for categorical splits."""

    @abstractmethod
    def read_gains(self, n_level_nodes: int) -> HostArray:
        """Return the gain of each node of the level just split; negative if it has no candidate."""

    @abstractmethod
    def compute_leaf_sums(
        self,
        depth: int,
        gradient_stats: Array,
        frequency_weights: Array,
        quantized_weights: Array,
        scales: QuantizationScales,
    ) -> tuple[HostArray, HostArray]:
        """End the tree at `depth`, and return its packed nodes and the sums over its leaves.

        The sums are (1 + len(gradient_stats), n_nodes) int64: the quantized weight of the sampled
        rows, then each quantized statistic. They are 0 for internal nodes. The call may be repeated
        for the same tree with any number of other statistics.
        """


class Backend(ArrayApiBackend):
    """Passes over rows on one device.

    Use it as a context manager: entering it acquires its threads or makes its device current.
    """

    max_block_elements: int
    """The number of input matrix elements to convert, sort or bin at a time."""
    supports_sparse_bins = False
    """Whether `SparseBins` is accepted as `X_binned`."""
    compacts_sampled_features = False
    """Whether the feature blocks need to cover only `ColumnSampler.max_features`."""
    supports_integer_targets = False
    """Whether `y` may hold integer class indices, which saves a float copy of it."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        return None

    def split_threads(self, max_backends: int) -> list["Backend"]:
        """Divide the threads among at most `max_backends` backends that can run concurrently."""
        return [self]

    def upload_blocks(self, blocks: Iterable[Array]) -> Iterator[Array]:
        """Yield each 2-D block on the device. It may be overwritten once the next is requested."""
        return map(self.device.to_device, blocks)

    def get_resident[T](self, cache: dict[Any, Any], key: Hashable, upload: Callable[[], T]) -> T:
        """Return the device arrays that `upload` creates, which no caller may modify.

        A backend may keep them in `cache` for later calls, so `cache` must never be pickled.
        """
        return upload()

    def find_features_with_missing(self, X_binned: Array) -> HostArray:
        """Return the (n_features,) mask of features that have a row in bin 0."""
        return find_features_with_missing(X_binned)

    def find_features_with_odd_bins(self, X_binned: Array) -> HostArray:
        """Return the (n_features,) mask of features that have a row with an odd bin index.

        `X_binned` may be overwritten, except for the lowest bit of each element.
        """
        X_binned &= 1
        return to_host(self.device.xp.max(X_binned, axis=1)) > 0

    def upload_trees(self, trees: FlatTrees) -> FlatTrees:
        """Return host `trees` on the device, with any tables that speed up repeated prediction."""
        return trees.to_device(self.device)

    def predict_trees(self, trees: FlatTrees, baseline: Array, X_binned: Array) -> Array:
        """Return the (n_outputs, n_rows) sums of the (n_outputs, 1) `baseline` and all `trees`."""
        shape = baseline.shape[0], X_binned.shape[1]
        raw_predictions = self.device.empty(shape, self.device.xp.float64)
        raw_predictions[...] = baseline
        self.add_trees(trees, range(trees.offsets.shape[0] - 1), X_binned, raw_predictions)
        return raw_predictions

    def arrange_thresholds(self, bin_thresholds: HostArray) -> HostArray:
        """Reorder each feature's sorted thresholds into the layout that `bin_values` searches.

        The shape is (n_features, THRESHOLDS_PER_FEATURE), padded with infinity.
        """
        return bin_thresholds

    @abstractmethod
    def bin_values(
        self, block: Array, features: Array, bin_thresholds: Array, X_binned: Array, first_row: int
    ) -> None:
        """For each j, write the bins of `block[:, features[j]]` to `X_binned[j, first_row:]`.

        `bin_thresholds` comes from `arrange_thresholds` and has the float dtype of `block`.
        """

    @abstractmethod
    def compute_gradients(
        self,
        loss_functions: LossFunctions,
        y: Array,
        predictions: Array,
        loss_params: LossParams,
        gradient_stats: Array,
    ) -> None:
        """Write each row's hessian to `gradient_stats[0]` and gradient to `gradient_stats[1]`.

        `predictions` is (n_rows,): raw predictions or, for softmax, one class's probabilities.
        """

    @abstractmethod
    def sum_losses(
        self,
        loss_function: RowFunction,
        y: Array,
        predictions: Array,
        loss_params: LossParams,
        reduction: LossReduction,
    ) -> list[int]:
        """Return five integers that summarize the weighted losses.

        They are the bits of the largest loss, the quantized loss and weight of all rows, and the
        quantized loss and weight of the in-bag rows.
        """

    @abstractmethod
    def compute_pairwise_gradients(
        self,
        ranker: QueryRanker,
        raw_predictions: Array,
        ranked_indices: Array,
        n_top: int,
        gradient_stats: Array,
    ) -> None:
        """Write LambdaMART's hessians and gradients to the (2, n_rows) `gradient_stats`.

        `ranked_indices` comes from `rank_queries`. A pair of rows contributes if at least one of
        them is in the first `n_top` ranks of their query.
        """

    @abstractmethod
    def subsample_rows(
        self, frequency_weights: Array, first_row: int, seed: int, cutoff: int
    ) -> Array:
        """Return `frequency_weights`, with 0 where `hash_random(seed, row) >= cutoff`.

        `first_row` is the index of the first of these rows in the whole dataset.
        """

    @abstractmethod
    def compute_gradient_range(
        self, gradient_stats: Array, frequency_weights: Array
    ) -> tuple[GradientRange, GradientRange]:
        """Return the range of the hessians, and the range of all gradients together."""

    @abstractmethod
    def create_tree_builder(
        self, X_binned: Array, layout: HistogramLayout, features: FeatureInfo
    ) -> TreeBuilder:
        """Allocate a builder that grows trees on `X_binned`, one at a time."""

    @abstractmethod
    def add_leaf_values(
        self, leaf_values: Array, leaves: Array, raw_predictions: Array, output: int
    ) -> None:
        """Compute `raw_predictions[output] += leaf_values[leaves]`."""

    @abstractmethod
    def add_trees(
        self, trees: FlatTrees, tree_range: range, X_binned: Array, raw_predictions: Array
    ) -> None:
        """Add the trees, in index order, to the (n_outputs, n_rows) `raw_predictions`.

        `tree_range` must cover whole boosting iterations.
        """

    @abstractmethod
    def add_shap(
        self,
        trees: FlatTrees,
        traversal: ShapTraversal,
        tree_range: range,
        X_binned: Array,
        totals: Array,
    ) -> None:
        """Add quantized SHAP values to the (n_outputs, n_columns, n_rows) int64 `totals`.

        `tree_range` must cover whole boosting iterations. The second axis is indexed by
        `traversal.column_indices`.
        """

    # Linear leaves, whose terms `common.linear_terms` defines

    def allocate_path_values(self, n_rows: int) -> Array:
        return self.device.empty((n_rows, N_SLOTS), self.device.xp.float64)

    @abstractmethod
    def gather_path_values(
        self,
        feature_values: Array,
        path_features: HostArray,
        inlier_ranges: HostArray,
        rows: PathRows,
    ) -> HostArray:
        """Write `rows.values`, and return the (2, node, slot) minima and maxima of the sample's.

        `path_features` is (node, slot) columns of `feature_values`. A value outside the (2, node,
        slot) `inlier_ranges` is written as NaN. The range of no values is from inf to -inf.
        """

    @abstractmethod
    def sum_leaf_moments(
        self,
        rows: PathRows,
        gradient_stats: Array,
        standardization: HostArray,
        scales: QuantizationScales,
    ) -> HostArray:
        """Return the (node, N_MOMENTS, N_SLOTS) int64 moments.

        `standardization` is (2, node, slot): centers, and factors that scale the centered values of
        the sampled rows to at most 1. `scales` apply to the statistics before any product.
        """

    @abstractmethod
    def add_path_terms(
        self, rows: PathRows, table: HostArray, raw_predictions: Array, output: int
    ) -> None:
        """Sum the terms of every row's path values, in order, and add them to one output.

        `table` is (node, N_COEFFICIENTS, N_SLOTS).
        """

    @abstractmethod
    def add_linear_trees(
        self,
        trees: FlatTrees,
        terms: LinearTerms,
        tree_range: range,
        X_binned: Array,
        feature_values: Array,
        out: Array,
        by_feature: bool,
    ) -> None:
        """Like `add_trees`, where a leaf's terms are first added to its value, in order.

        With `by_feature`, `out` is (n_outputs * n_features, n_rows). Each term is then added to the
        row of its output and feature, and the leaf values are omitted.
        """
