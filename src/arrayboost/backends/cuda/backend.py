"""The backend interface, implemented as kernel launches."""

from collections.abc import Callable

from arrayboost.arrays import Array, ArrayDevice, HostArray, to_host
from arrayboost.backends.common.loss_functions import LossFunctions, LossParams, RowFunction
from arrayboost.backends.common.ranking import QueryRanker
from arrayboost.backends.cuda import launch_config, linear_leaves
from arrayboost.backends.cuda.data_operations import CudaDataOperations
from arrayboost.backends.cuda.derivatives import Derivatives
from arrayboost.backends.cuda.device_tree import DeviceTree
from arrayboost.backends.cuda.launch_config import THREADS_PER_BLOCK, count_blocks
from arrayboost.backends.cuda.loop.adaboost import CudaAdaBooster
from arrayboost.backends.cuda.loop.concurrent import ConcurrentBooster, can_run_concurrently
from arrayboost.backends.cuda.loop.gradient_boosting import CudaGradientBooster
from arrayboost.backends.cuda.prediction import launch_prediction
from arrayboost.backends.cuda.quantiles import QuantileSelector
from arrayboost.backends.cuda.shap import add_shap
from arrayboost.backends.cuda.tree_builder import CudaTreeBuilder
from arrayboost.backends.cuda.tree_growth import TreeGrowth
from arrayboost.backends.fused_boosting import (
    AdaBoostPlan,
    BoostingIteration,
    BoostingPlan,
    FusedBooster,
    SupportsFusedBoosting,
)
from arrayboost.backends.interface import TreeBuilder
from arrayboost.backends.records import (
    FeatureInfo,
    FlatTrees,
    GradientRange,
    HistogramLayout,
    LinearTerms,
    LossReduction,
    PathRows,
    QuantizationScales,
    RowWeights,
    ShapTraversal,
)


class CudaBackend(CudaDataOperations, SupportsFusedBoosting):
    compacts_sampled_features = True

    def __init__(self, device: ArrayDevice, get_max_threads: Callable[[], int] = lambda: 1) -> None:
        super().__init__(device, get_max_threads)
        self.derivatives = Derivatives(device, self.launch)

    def exp(self, x: Array) -> Array:
        out = self.device.empty(x.shape, x.dtype)
        self.launch("compute_exp", count_blocks(x.size), x.size, x.ravel(), out)
        return out

    def compute_gradients(
        self,
        loss_functions: LossFunctions,
        y: Array,
        predictions: Array,
        loss_params: LossParams,
        gradient_stats: Array,
    ) -> None:
        self.derivatives.compute_gradients(
            loss_functions, y, predictions, loss_params, gradient_stats
        )

    def sum_losses(
        self,
        loss_function: RowFunction,
        y: Array,
        predictions: Array,
        loss_params: LossParams,
        reduction: LossReduction,
    ) -> list[int]:
        return self.derivatives.sum_losses(loss_function, y, predictions, loss_params, reduction)

    def compute_quantiles(
        self,
        values: Array,
        groups: Array,
        quantized_weights: Array,
        n_groups: int,
        quantile: float,
        scratch: Array = None,
    ) -> HostArray:
        if n_groups > launch_config.MAX_SELECTION_GROUPS:
            return super().compute_quantiles(values, groups, quantized_weights, n_groups, quantile)
        selector = QuantileSelector(self.device, self.launch, values.size, n_groups)
        sample = RowWeights(None, None, quantized_weights)
        return to_host(selector.launch_quantiles(values.ravel(), None, groups, sample, quantile))

    def compute_pairwise_gradients(
        self,
        ranker: QueryRanker,
        raw_predictions: Array,
        ranked_indices: Array,
        n_top: int,
        gradient_stats: Array,
    ) -> None:
        n_rows = raw_predictions.size
        ranking = ranker.gather_ranked_rows(raw_predictions, ranked_indices)
        arguments = n_rows, n_top, *ranking, self.exp(ranking.scores), gradient_stats
        self.launch("compute_pairwise_gradients", count_blocks(n_rows), *arguments)

    def subsample_rows(
        self, frequency_weights: Array, first_row: int, seed: int, cutoff: int
    ) -> Array:
        out = self.device.empty(frequency_weights.size, frequency_weights.dtype)
        arguments = out.size, frequency_weights, first_row, seed, cutoff, out
        self.launch("subsample_rows", count_blocks(out.size), *arguments)
        return out

    def count_bootstrap_draws(self, bounds: Array, seed: int, n_draws: int) -> Array:
        counts = self.device.full(bounds.size - 1, 0, self.device.xp.int32)
        arguments = int(n_draws), seed, counts.size, bounds, counts
        self.launch("count_bootstrap_draws", count_blocks(n_draws), *arguments)
        return counts

    def compute_gradient_range(
        self, gradient_stats: Array, frequency_weights: Array
    ) -> tuple[GradientRange, GradientRange]:
        return self.derivatives.compute_gradient_range(gradient_stats, frequency_weights)

    def create_tree_builder(
        self, X_binned: Array, layout: HistogramLayout, features: FeatureInfo
    ) -> TreeBuilder:
        return CudaTreeBuilder(self.device, self.launch, X_binned, layout, features)

    def create_booster(self, plan: BoostingPlan) -> FusedBooster[BoostingIteration] | None:
        trees = plan.trees
        assert isinstance(trees.builder, CudaTreeBuilder)
        if not TreeGrowth.is_supported(trees.builder.tree, trees.max_leaves):
            return None
        tree, index = trees.builder.tree, plan.concurrent_index
        if index is None or not can_run_concurrently(tree, index):
            return CudaGradientBooster(self, tree, plan)
        tree = DeviceTree(self.device, self.launch, tree.X_binned, tree.layout, tree.features)
        booster = CudaGradientBooster(self, tree, plan)
        return ConcurrentBooster(booster, self.launch.device_id, index)

    def create_adabooster(self, plan: AdaBoostPlan) -> CudaAdaBooster | None:
        trees = plan.trees
        assert isinstance(trees.builder, CudaTreeBuilder)
        tree = trees.builder.tree
        if not TreeGrowth.is_supported(tree, trees.max_leaves):
            return None
        return CudaAdaBooster(tree, plan)

    def add_leaf_values(
        self, leaf_values: Array, leaves: Array, raw_predictions: Array, output: int
    ) -> None:
        arrays = leaf_values, leaves, raw_predictions[output]
        self.launch("add_leaf_values", count_blocks(leaves.size), leaves.size, *arrays)

    def add_trees(
        self, trees: FlatTrees, tree_range: range, X_binned: Array, raw_predictions: Array
    ) -> None:
        if launch_prediction(self.launch, trees, tree_range, X_binned, None, raw_predictions):
            return
        (n_outputs, n_rows), n_features = raw_predictions.shape, len(X_binned)
        trees_per_output = len(tree_range) * len(trees.values) // n_outputs
        # Copying a row to shared memory pays only if its traversals read about as many bins.
        is_cached = n_features <= min(launch_config.MAX_CACHED_FEATURES, 4 * trees_per_output)
        n_cached, n_blocks = n_features * is_cached, count_blocks(n_rows) * n_outputs
        sizes = n_rows, n_outputs, *trees.values.shape, tree_range.start, tree_range.stop, n_cached
        arguments = *sizes, *trees, X_binned, raw_predictions
        self.launch("add_trees", n_blocks, *arguments, shared_bytes=n_cached * THREADS_PER_BLOCK)

    def add_shap(
        self,
        trees: FlatTrees,
        traversal: ShapTraversal,
        tree_range: range,
        X_binned: Array,
        totals: Array,
    ) -> None:
        add_shap(self.launch, trees, traversal, tree_range, X_binned, totals)

    def gather_path_values(
        self,
        feature_values: Array,
        path_features: HostArray,
        inlier_ranges: HostArray,
        rows: PathRows,
    ) -> HostArray:
        return linear_leaves.gather_path_values(
            self.launch, feature_values, path_features, inlier_ranges, rows
        )

    def sum_leaf_moments(
        self,
        rows: PathRows,
        gradient_stats: Array,
        standardization: HostArray,
        scales: QuantizationScales,
    ) -> HostArray:
        arguments = rows, gradient_stats, standardization, scales
        return linear_leaves.sum_leaf_moments(self.launch, *arguments)

    def add_path_terms(
        self, rows: PathRows, table: HostArray, raw_predictions: Array, output: int
    ) -> None:
        linear_leaves.add_path_terms(self.launch, rows, table, raw_predictions, output)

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
        arguments = trees, terms, tree_range, X_binned, feature_values, out, by_feature
        linear_leaves.add_linear_trees(self.launch, *arguments)
