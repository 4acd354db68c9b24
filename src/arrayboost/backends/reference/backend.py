"""The `Backend` operations on whole arrays."""

from itertools import product

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray
from arrayboost.backends.common import (
    fixed_point,
    hashing,
    loss_functions,
    portable_math,
)
from arrayboost.backends.common.loss_functions import LossFunctions, LossParams, RowFunction
from arrayboost.backends.common.primitives import get_biased_exponent, to_float, to_int
from arrayboost.backends.common.ranking import QueryRanker
from arrayboost.backends.common.sorting import sum_by_key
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
)
from arrayboost.backends.reference import linear_leaves
from arrayboost.backends.reference.shap import add_shap
from arrayboost.backends.reference.tree_builder import ReferenceTreeBuilder, find_leaves

_MAX_DESCENDING_ELEMENTS = 1 << 14
"""For few rows, trees descend together up to this many (tree, row) pairs."""


class ReferenceBackend(Backend):
    max_block_elements = 1 << 22

    def __init__(self, device: ArrayDevice) -> None:
        self.device = device

    def bin_values(
        self, block: Array, features: Array, bin_thresholds: Array, X_binned: Array, first_row: int
    ) -> None:
        xp = self.device.xp
        for j in range(features.shape[0]):
            values = block[:, int(features[j])]
            bin_indices = xp.where(
                xp.isnan(values), 0, xp.searchsorted(bin_thresholds[j, :], values) + 1
            )
            X_binned[j, first_row : first_row + block.shape[0]] = xp.astype(bin_indices, xp.uint8)

    def exp(self, x: Array) -> Array:
        return portable_math.exp(x)

    def compute_gradients(
        self,
        loss_functions: LossFunctions,
        y: Array,
        predictions: Array,
        loss_params: LossParams,
        gradient_stats: Array,
    ) -> None:
        gradient_stats[0, :] = loss_functions.hessian(y, predictions, loss_params)
        gradient_stats[1, :] = loss_functions.gradient(y, predictions, loss_params)

    def sum_losses(
        self,
        loss_function: RowFunction,
        y: Array,
        predictions: Array,
        loss_params: LossParams,
        reduction: LossReduction,
    ) -> list[int]:
        xp = self.device.xp
        quantized_weights, frequency_weights, in_bag, ceiling, scale = reduction
        losses = fixed_point.compute_weighted_loss(
            loss_function(y, predictions, loss_params), quantized_weights, frequency_weights
        )
        all_rows = [
            fixed_point.quantize_loss(losses, ceiling, scale, frequency_weights),
            to_int(quantized_weights),
        ]
        parts = all_rows + [part * to_int(in_bag > 0) for part in all_rows]
        max_loss_bits = np.float64(abs(float(xp.max(losses)))).view(np.int64)
        return [int(max_loss_bits), *(int(xp.sum(part)) for part in parts)]

    def compute_pairwise_gradients(
        self,
        ranker: QueryRanker,
        raw_predictions: Array,
        ranked_indices: Array,
        n_top: int,
        gradient_stats: Array,
    ) -> None:
        rows, starts, stops, gains, raw_predictions, discounts = ranker.gather_ranked_rows(
            raw_predictions, ranked_indices
        )
        xp, exp_scores = self.device.xp, self.exp(raw_predictions)
        indices = self.device.arange(rows.shape[0])
        sums = self.device.full((2, rows.shape[0]), 0, xp.int64)
        for rank in range(min(n_top, int(xp.max(stops - starts)))):
            # Pair each row with the row at `rank` in its query, if that one ranks higher.
            top_indices = xp.minimum(starts + rank, indices)
            ndcg_delta = loss_functions.pair_ndcg_delta(
                *(array - array[top_indices] for array in (gains, discounts, raw_predictions))
            )
            for row, other, signed_delta in (
                (indices, top_indices, ndcg_delta),
                (top_indices, indices, -ndcg_delta),
            ):
                functions = loss_functions.pair_hessian, loss_functions.pair_gradient
                terms = xp.stack(
                    [
                        function(signed_delta, exp_scores[row], exp_scores[other])
                        for function in functions
                    ]
                )
                integers = fixed_point.quantize(terms, fixed_point.PAIR_SCALE, indices * 0 + 1)
                sums += sum_by_key(self.device, to_int(rows[row]), integers, rows.shape[0])
        gradient_stats[...] = to_float(sums) * (1 / fixed_point.PAIR_SCALE)

    def subsample_rows(
        self, frequency_weights: Array, first_row: int, seed: int, cutoff: int
    ) -> Array:
        row_indices = self.device.arange(frequency_weights.shape[0]) + first_row
        sampled = hashing.subsample_frequency_weight(frequency_weights, row_indices, seed, cutoff)
        return self.device.xp.astype(sampled, frequency_weights.dtype)

    def compute_gradient_range(
        self, gradient_stats: Array, frequency_weights: Array
    ) -> tuple[GradientRange, GradientRange]:
        xp = self.device.xp

        def compute_range(magnitudes: Array) -> GradientRange:
            exponents = get_biased_exponent(magnitudes)
            counts = to_int(exponents > 0) * to_int(frequency_weights)
            exponent_sum = int(xp.sum(exponents * counts))
            return GradientRange(float(xp.max(magnitudes)), exponent_sum, int(xp.sum(counts)))

        return compute_range(xp.abs(gradient_stats[:1, :])), compute_range(
            xp.abs(gradient_stats[1:, :])
        )

    def create_tree_builder(
        self, X_binned: Array, layout: HistogramLayout, features: FeatureInfo
    ) -> TreeBuilder:
        return ReferenceTreeBuilder(self.device, X_binned, layout, features)

    def add_leaf_values(
        self, leaf_values: Array, leaves: Array, raw_predictions: Array, output: int
    ) -> None:
        raw_predictions[output, :] = raw_predictions[output, :] + leaf_values[leaves]

    def add_trees(
        self, trees: FlatTrees, tree_range: range, X_binned: Array, raw_predictions: Array
    ) -> None:
        outputs_per_tree = trees.values.shape[0]
        batch_size = max(1, _MAX_DESCENDING_ELEMENTS // max(X_binned.shape[1], 1))
        for start in range(0, len(tree_range), batch_size):
            batch = tree_range[start : start + batch_size]
            leaves = find_leaves(self.device, trees, batch, X_binned)
            for (j, tree_index), k in product(enumerate(batch), range(outputs_per_tree)):
                output = (tree_index * outputs_per_tree + k) % raw_predictions.shape[0]
                self.add_leaf_values(trees.values[k, :], leaves[j, :], raw_predictions, output)

    def add_shap(
        self,
        trees: FlatTrees,
        traversal: ShapTraversal,
        tree_range: range,
        X_binned: Array,
        totals: Array,
    ) -> None:
        add_shap(trees, traversal, tree_range, X_binned, totals)

    def gather_path_values(
        self,
        feature_values: Array,
        path_features: HostArray,
        inlier_ranges: HostArray,
        rows: PathRows,
    ) -> HostArray:
        return linear_leaves.gather_path_values(
            self.device, feature_values, path_features, inlier_ranges, rows
        )

    def sum_leaf_moments(
        self,
        rows: PathRows,
        gradient_stats: Array,
        standardization: HostArray,
        scales: QuantizationScales,
    ) -> HostArray:
        arguments = rows, gradient_stats, standardization, scales
        return linear_leaves.sum_leaf_moments(self.device, *arguments)

    def add_path_terms(
        self, rows: PathRows, table: HostArray, raw_predictions: Array, output: int
    ) -> None:
        linear_leaves.add_path_terms(self.device, rows, table, raw_predictions, output)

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
        linear_leaves.add_linear_trees(self.device, *arguments)
