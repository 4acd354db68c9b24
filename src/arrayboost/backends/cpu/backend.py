"""The backend interface for NumPy arrays.

Each method allocates its outputs and scratch memory and runs a kernel on the thread pool.
`interface.Backend` and `array_api.ArrayApiBackend` specify the methods.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from arrayboost.arrays import HOST, Array, HostArray
from arrayboost.backends.common.linear_terms import N_SLOTS
from arrayboost.backends.common.loss_functions import LossFunctions, LossParams, RowFunction
from arrayboost.backends.common.ranking import QueryRanker, ScoreQuantizer
from arrayboost.backends.common.risk_sets import N_RISK_STATS, RiskRows
from arrayboost.backends.common.sorting import CandidateThresholds
from arrayboost.backends.cpu.binning import dense, thresholds
from arrayboost.backends.cpu.linear_leaves import rows as linear_rows
from arrayboost.backends.cpu.loop.booster import CpuBooster, is_supported_plan
from arrayboost.backends.cpu.objectives import (
    gradients,
    group_quantiles,
    lambdamart,
    links,
    quantization,
    sampling,
    survival,
)
from arrayboost.backends.cpu.predict import ensemble, shap, weighted_medians
from arrayboost.backends.cpu.simd.alignment import allocate_aligned_zeros
from arrayboost.backends.cpu.simd.lookups import write_eytzinger_layout
from arrayboost.backends.cpu.threading.chunks import CHUNK_ROWS, count_chunks
from arrayboost.backends.cpu.threading.pool import ThreadPool
from arrayboost.backends.cpu.tree.builder import CpuTreeBuilder
from arrayboost.backends.cpu.tree.sparse_builder import SparseTreeBuilder
from arrayboost.backends.fused_boosting import BoostingPlan, SupportsFusedBoosting
from arrayboost.backends.interface import Backend, TreeBuilder
from arrayboost.backends.records import (
    FeatureInfo,
    FlatTrees,
    GradientRange,
    HistogramLayout,
    LinearTerms,
    LossReduction,
    PathRows,
    QuantizationScales,
    ShapTraversal,
    SparseBins,
)


class CpuBackend(Backend, SupportsFusedBoosting):
    device = HOST
    max_block_elements = 1 << 21
    sort_memory_factor = 1
    supports_integer_targets = supports_sparse_bins = True

    def __init__(self, n_threads: int) -> None:
        self.thread_pool = ThreadPool(n_threads)

    def __exit__(self, *error: object) -> None:
        self.thread_pool.shutdown()

    def split_threads(self, max_backends: int) -> list[Backend]:
        n_threads = self.thread_pool.n_threads
        if (n_backends := min(max_backends, n_threads)) < 2:
            return [self]
        return [CpuBackend((n_threads + k) // n_backends) for k in range(n_backends)]

    # Binning

    def find_candidate_thresholds(
        self, sample: HostArray, quantized_weights: HostArray | None
    ) -> CandidateThresholds:
        if sample.dtype.kind != "f":
            return super().find_candidate_thresholds(sample, quantized_weights)
        return thresholds.find_candidate_thresholds(self.thread_pool, sample, quantized_weights)

    def arrange_thresholds(self, bin_thresholds: HostArray) -> HostArray:
        search_trees = allocate_aligned_zeros(bin_thresholds.shape, bin_thresholds.dtype)
        write_eytzinger_layout(bin_thresholds, search_trees)
        return search_trees

    def bin_values(
        self,
        block: HostArray,
        features: HostArray,
        bin_thresholds: HostArray,
        X_binned: HostArray,
        first_row: int,
    ) -> None:
        n_items = -(-len(block) // dense.ROWS_PER_ITEM)
        arguments = block, features, bin_thresholds, X_binned, first_row
        self.thread_pool.parallel_for(dense.bin_values, n_items, *arguments)

    # Inverse links

    def exp(self, x: HostArray) -> HostArray:
        out = np.empty(x.shape)
        self._run_over_rows(links.compute_exp, x.size, x.ravel(), out.ravel())
        return out

    def compute_sigmoid(self, raw_predictions: HostArray) -> HostArray:
        out = np.empty((2, raw_predictions.size))
        self._run_over_rows(
            links.compute_sigmoid, raw_predictions.size, raw_predictions.ravel(), out
        )
        return out

    def compute_softmax(self, raw_predictions: HostArray) -> HostArray:
        out = np.empty(raw_predictions.shape)
        scratch = np.empty((self.thread_pool.n_threads, CHUNK_ROWS))
        arguments = np.ascontiguousarray(raw_predictions), scratch, out
        self._run_over_rows(links.compute_softmax, raw_predictions.shape[1], *arguments)
        return out

    # Gradients and losses

    def compute_gradients(
        self,
        loss_functions: LossFunctions,
        y: HostArray,
        predictions: HostArray,
        loss_params: LossParams,
        gradient_stats: HostArray,
    ) -> None:
        kernel = gradients.make_gradient_kernel(loss_functions)
        self._run_over_rows(kernel, len(y), y, predictions, loss_params, gradient_stats)

    def sum_losses(
        self,
        loss_function: RowFunction,
        y: HostArray,
        predictions: HostArray,
        loss_params: LossParams,
        reduction: LossReduction,
    ) -> list[int]:
        partial_sums = np.zeros((self.thread_pool.n_threads, gradients.LOSS_SUMS_STRIDE), np.int64)
        kernel = gradients.make_loss_kernel(loss_function)
        self._run_over_rows(kernel, len(y), y, predictions, loss_params, reduction, partial_sums)
        maxima, *sums = zip(*partial_sums[:, : gradients.N_LOSS_SUMS].tolist(), strict=True)
        return [max(maxima), *map(sum, sums)]

    def apply_row_function(
        self,
        function: RowFunction,
        y: Array,
        predictions: Array,
        loss_params: LossParams,
        out: Array,
        output_index: int,
    ) -> None:
        kernel = gradients.make_row_function_kernel(function)
        self._run_over_rows(kernel, len(y), y, predictions, loss_params, out[output_index])

    def apply_weights(
        self, values: HostArray, real_weights: HostArray, gradient_stats: HostArray
    ) -> None:
        self._run_over_rows(
            gradients.apply_weights, len(real_weights), values, real_weights, gradient_stats
        )

    def compute_gradient_range(
        self, gradient_stats: HostArray, frequency_weights: HostArray
    ) -> tuple[GradientRange, GradientRange]:
        partial_ranges = np.zeros(
            (self.thread_pool.n_threads, 2, quantization.RANGE_STRIDE), np.int64
        )
        arguments = gradient_stats, frequency_weights, partial_ranges
        self._run_over_rows(quantization.compute_gradient_range, len(frequency_weights), *arguments)
        maxima = np.maximum.reduce(partial_ranges).view(np.float64)
        sums = np.add.reduce(partial_ranges).tolist()
        return (
            GradientRange(maxima.item(0, 0), *sums[0][1:3]),
            GradientRange(maxima.item(1, 0), *sums[1][1:3]),
        )

    def take(self, values: HostArray, indices: HostArray) -> HostArray:
        out = np.empty(len(indices), values.dtype)
        self._run_over_rows(gradients.take_values, len(indices), values, indices, out)
        return out

    def sum_by_key(self, keys: HostArray, values: HostArray, n_keys: int) -> HostArray:
        sums = np.zeros((len(values), n_keys), np.int64)
        for stat_sums, stat_values in zip(sums, values, strict=True):
            np.add.at(stat_sums, keys, stat_values)
        return sums

    def compute_quantiles(
        self,
        values: Array,
        groups: Array,
        quantized_weights: Array,
        n_groups: int,
        quantile: float,
        scratch: Array = None,
    ) -> HostArray:
        return group_quantiles.compute_quantiles(
            self.thread_pool, values, groups, quantized_weights, n_groups, quantile, scratch
        )

    # Ranking

    def rank_queries(
        self, ranker: QueryRanker, raw_predictions: Array, quantizer: ScoreQuantizer
    ) -> HostArray:
        if ranker.rank_bits > lambdamart.MAX_RANK_BITS:
            return super().rank_queries(ranker, raw_predictions, quantizer)
        ranked = np.empty(len(raw_predictions), np.int32)
        arguments = ranker.groups, raw_predictions, quantizer, ranked
        self._run_over_rows(lambdamart.rank_queries, len(ranked), *arguments)
        return ranked

    def sum_dcg_losses(self, ranker: QueryRanker, ranked_indices: Array) -> int:
        partial_sums = np.empty(count_chunks(len(ranked_indices)), np.int64)
        arguments = ranker.groups, ranker.ideal, ranked_indices, partial_sums
        self._run_over_rows(lambdamart.sum_dcg_losses, len(ranked_indices), *arguments)
        return int(partial_sums.sum())

    def compute_pairwise_gradients(
        self,
        ranker: QueryRanker,
        raw_predictions: Array,
        ranked_indices: Array,
        n_top: int,
        gradient_stats: Array,
    ) -> None:
        scratch = lambdamart.allocate_scratch(self.thread_pool.n_threads, ranker.groups)
        arguments = ranker.groups, raw_predictions, ranked_indices, n_top, *scratch, gradient_stats
        self._run_over_rows(lambdamart.compute_pairwise_gradients, len(raw_predictions), *arguments)

    # Survival

    def sum_risk_stats(
        self, rows: RiskRows, frequency_weights: HostArray, scale: float, n_time_codes: int
    ) -> HostArray:
        partial_sums = np.zeros((self.thread_pool.n_threads, n_time_codes, N_RISK_STATS), np.int64)
        arguments = rows, frequency_weights, scale, partial_sums
        self._run_over_rows(survival.sum_risk_stats, len(frequency_weights), *arguments)
        return np.add.reduce(partial_sums)

    def compute_cox_gradients(
        self,
        rows: RiskRows,
        frequency_weights: HostArray,
        cumulative_hazards: HostArray,
        gradient_stats: HostArray,
    ) -> None:
        arguments = rows, frequency_weights, cumulative_hazards, gradient_stats
        self._run_over_rows(survival.compute_cox_gradients, len(frequency_weights), *arguments)

    # Sampling

    def subsample_rows(
        self, frequency_weights: HostArray, first_row: int, seed: int, cutoff: int
    ) -> HostArray:
        out = np.empty_like(frequency_weights)
        arguments = frequency_weights, first_row, seed, cutoff, out
        self._run_over_rows(sampling.subsample_rows, len(out), *arguments)
        return out

    def count_bootstrap_draws(self, bounds: HostArray, seed: int, n_draws: int) -> HostArray:
        guide_table, counts = np.zeros((2, len(bounds) - 1), np.int32)
        sampling.count_bootstrap_draws(bounds, seed, n_draws, guide_table, counts)
        return counts

    # Trees

    def create_tree_builder(
        self, X_binned: Array, layout: HistogramLayout, features: FeatureInfo
    ) -> TreeBuilder:
        builder_class = SparseTreeBuilder if isinstance(X_binned, SparseBins) else CpuTreeBuilder
        return builder_class(self.thread_pool, X_binned, layout, features)

    def create_booster(self, plan: BoostingPlan) -> CpuBooster | None:
        return CpuBooster(plan) if is_supported_plan(plan) else None

    def add_leaf_values(
        self, leaf_values: HostArray, leaves: HostArray, raw_predictions: HostArray, output: int
    ) -> None:
        arguments = leaf_values, leaves, raw_predictions[output]
        self._run_over_rows(gradients.add_leaf_values, len(leaves), *arguments)

    def add_trees(
        self, trees: FlatTrees, tree_range: range, X_binned: HostArray, raw_predictions: HostArray
    ) -> None:
        ensemble.add_trees(self.thread_pool, trees, tree_range, X_binned, raw_predictions)

    def add_shap(
        self,
        trees: FlatTrees,
        traversal: ShapTraversal,
        tree_range: range,
        X_binned: HostArray,
        totals: HostArray,
    ) -> None:
        shap.add_shap(self.thread_pool, trees, traversal, tree_range, X_binned, totals)

    def compute_weighted_medians(
        self, predictions: HostArray, estimator_weights: HostArray, half_weight: int
    ) -> HostArray:
        out = np.empty(predictions.shape[1])
        n_items = -(-len(out) // weighted_medians.ROWS_PER_ITEM)
        arguments = np.ascontiguousarray(predictions), estimator_weights, half_weight, out
        self.thread_pool.parallel_for(
            weighted_medians.compute_weighted_medians, n_items, *arguments
        )
        return out

    # Linear leaves

    def allocate_path_values(self, n_rows: int) -> HostArray:
        return allocate_aligned_zeros((n_rows, N_SLOTS), np.float64)

    def gather_path_values(
        self,
        feature_values: Array,
        path_features: HostArray,
        inlier_ranges: HostArray,
        rows: PathRows,
    ) -> HostArray:
        return linear_rows.gather_path_values(
            self.thread_pool, feature_values, path_features, inlier_ranges, rows
        )

    def sum_leaf_moments(
        self,
        rows: PathRows,
        gradient_stats: Array,
        standardization: HostArray,
        scales: QuantizationScales,
    ) -> HostArray:
        arguments = rows, gradient_stats, standardization, scales
        return linear_rows.sum_leaf_moments(self.thread_pool, *arguments)

    def add_path_terms(
        self, rows: PathRows, table: HostArray, raw_predictions: Array, output: int
    ) -> None:
        linear_rows.add_path_terms(self.thread_pool, rows, table, raw_predictions, output)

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
        linear_rows.add_linear_trees(self.thread_pool, *arguments)

    def _run_over_rows(self, kernel: Callable[..., None], n_rows: int, *arguments: Any) -> None:
        """Run `kernel` with one work item for each chunk of rows."""
        self.thread_pool.parallel_for(kernel, count_chunks(n_rows), *arguments)
