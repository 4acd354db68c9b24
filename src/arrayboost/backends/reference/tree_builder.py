"""The `TreeBuilder` operations, one node at a time."""

from operator import attrgetter
from typing import NamedTuple

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray, to_host
from arrayboost.backends.common import fixed_point, node_format, split_math
from arrayboost.backends.common.primitives import to_int
from arrayboost.backends.common.sorting import compute_feature_ranks, sum_by_key
from arrayboost.backends.interface import TreeBuilder
from arrayboost.backends.records import (
    ZERO_GAIN_IF_IMPURE,
    ZERO_GAIN_NEVER,
    FeatureInfo,
    FeatureSampler,
    FlatTrees,
    HistogramBatch,
    HistogramLayout,
    QuantizationScales,
    SplitParams,
)


class SplitCandidate(NamedTuple):
    score: float
    split: int
    gain: float
    bitset: tuple[int, ...] = (0, 0, 0, 0)

    @property
    def sort_key(self) -> tuple[float, int]:
        """The best candidate has the smallest key."""
        score = split_math.get_comparison_score(np.array(self.score), np.array(self.split))
        return -float(score), self.split


class ReferenceTreeBuilder(TreeBuilder):
    min_rows_for_histograms = 0

    def __init__(
        self, device: ArrayDevice, X_binned: Array, layout: HistogramLayout, features: FeatureInfo
    ) -> None:
        self.device, self.xp, self.X_binned, self.layout = device, device.xp, X_binned, layout
        self.is_categorical, self.monotonic_cst = features.is_categorical, features.monotonic_cst

    def initialize_root(
        self, gradient_stats: Array, frequency_weights: Array, scales: QuantizationScales
    ) -> None:
        quantized_stats = fixed_point.quantize_stats(gradient_stats, frequency_weights, scales)
        if self.layout.n_stats > len(quantized_stats):
            quantized_stats.append(to_int(frequency_weights > 0))
        self.quantized_stats = self.xp.stack(quantized_stats)
        self.nodes = self.device.full(1, 0, self.xp.int64)
        self.levels = [range(1)]
        self.leaves = self.device.full(self.layout.n_rows, 0, self.xp.int64)
        self.candidates: dict[int, SplitCandidate] = {}

    def select_features(self, feature_mask: HostArray) -> None:
        """Do nothing: the masks of the searches exclude the other features."""

    def get_level_width(self, depth: int) -> int:
        return len(self.levels[depth])

    def partition_rows(self, depth: int) -> None:
        bitsets = self.device.to_device(self.read_bitsets(self.nodes.shape[0]).ravel())
        self.leaves = descend_one_level(
            self.device, self.nodes, bitsets, self.X_binned, self.leaves
        )

    def build_histograms(self, batch: HistogramBatch) -> None:
        """Do nothing: each histogram is built when it is searched."""

    def sample_features(self, batch: HistogramBatch, sampler: FeatureSampler) -> Array:
        positions = self.device.arange(batch.n_nodes) + batch.first_node
        n_features = self.layout.n_features
        ranks = compute_feature_ranks(
            self.device, sampler.seed, sampler.prime, positions, n_features
        )
        return ranks < sampler.n_sampled

    def find_splits_from_histograms(
        self,
        batch: HistogramBatch,
        n_level_nodes: int,
        split_params: SplitParams,
        feature_mask: Array | None,
    ) -> None:
        all_features, block_width = range(self.layout.n_features), self.layout.feature_block_width
        features = all_features[batch.first_feature_block * block_width :][
            : batch.n_feature_blocks * block_width
        ]
        for k, node in enumerate(self.levels[batch.depth][batch.first_node :][: batch.n_nodes]):
            tags = node_format.pack_split(self.device.arange(len(features)) + features.start, 0, 0)
            is_allowed = (
                tags >= 0
                if feature_mask is None
                else feature_mask[k, features.start : features.stop]
            )
            self._update_candidate(node, features, tags, is_allowed, split_params)

    def find_splits_from_rows(
        self,
        depth: int,
        n_level_nodes: int,
        split_params: SplitParams,
        sampler: FeatureSampler,
        feature_mask: Array | None,
    ) -> None:
        device, n_features = self.device, self.layout.n_features
        ranks = compute_feature_ranks(
            device, sampler.seed, sampler.prime, device.arange(n_level_nodes), n_features
        )
        for k, node in enumerate(self.levels[depth]):
            tags = node_format.pack_split(device.arange(n_features), 0, 0)
            if sampler.shuffle_features:
                tags = split_math.pack_feature_rank(tags, ranks[k, :], sampler.n_sampled)
            is_allowed = (ranks[k, :] < sampler.n_sampled) | bool(sampler.shuffle_features)
            if feature_mask is not None:
                is_allowed &= feature_mask[k, :]
            self._update_candidate(node, range(n_features), tags, is_allowed, split_params)

    def _build_histogram(self, node: int, features: range) -> Array:
        """Return the (n_stats, len(features), n_bins) sums over the node's rows."""
        xp, n_bins = self.xp, self.layout.n_bins
        (rows,) = xp.nonzero(self.leaves == node)
        bin_indices = xp.take(self.X_binned[features.start : features.stop, :], rows, axis=1)
        integers = xp.tile(xp.take(self.quantized_stats, rows, axis=1), (1, len(features)))
        keys = xp.reshape(
            self.device.arange(len(features))[:, None] * n_bins + to_int(bin_indices), (-1,)
        )
        sums = sum_by_key(self.device, keys, integers, len(features) * n_bins)
        return xp.reshape(sums, (-1, len(features), n_bins))

    def _update_candidate(
        self,
        node: int,
        features: range,
        tags: Array,
        is_allowed: Array,
        split_params: SplitParams,
    ) -> None:
        """Replace the node's candidate if one of `features` has a better split.

        `tags` holds each feature's packed split with a threshold of 0, which breaks ties.
        """
        xp, histogram = self.xp, self._build_histogram(node, features)
        orders, n_categories = {}, self.device.full(len(features), 0, xp.int64)
        for j in np.flatnonzero(self.is_categorical[features.start : features.stop]).tolist():
            n_categories[j] = xp.count_nonzero(xp.any(histogram[:, j, 1:] != 0, axis=0))
            orders[j] = self._sort_categories(histogram[:, j, :])
            histogram[:, j, :] = xp.take(histogram[:, j, :], orders[j], axis=1)
        prefix_sums = xp.cumulative_sum(histogram, axis=2)
        required_score = self._compute_required_score(prefix_sums[:, 0, -1:], split_params)
        if required_score >= split_math.MAX_SCORE:
            return
        monotonic_cst = self.monotonic_cst[features.start : features.stop]
        scores = xp.reshape(
            self._score_splits(histogram, prefix_sums, monotonic_cst, split_params),
            (len(features), -1),
        )
        best_scores = xp.max(scores, axis=1)
        required_scores = required_score + split_math.compute_category_penalty(
            node_format.get_feature(tags),
            n_categories,
            split_params.first_penalized_feature,
            split_params.category_penalty,
        )
        (valid_features,) = xp.nonzero(
            is_allowed & (best_scores >= 0) & (best_scores > required_scores)
        )
        fields = (
            to_host(array[valid_features]).tolist()
            for array in (best_scores, tags, best_scores - required_scores)
        )
        candidates = list(map(SplitCandidate, *fields))
        candidate = min(candidates, key=attrgetter("sort_key"), default=None)
        if candidate is None or (
            node in self.candidates and self.candidates[node].sort_key < candidate.sort_key
        ):
            return
        j = node_format.get_feature(candidate.split) - features.start
        split = candidate.split | int(xp.argmax(scores[j, :]))
        feature_histogram = to_host(histogram[:, j, :])
        split = _assign_missing_direction(feature_histogram, split)
        if j in orders:
            order = to_host(orders[j])
            split, bitset = _convert_to_categorical_split(feature_histogram, order, split)
            self.candidates[node] = candidate._replace(split=split, bitset=bitset)
        else:
            split = _center_threshold(feature_histogram, split)
            self.candidates[node] = candidate._replace(split=split)

    def _sort_categories(self, histogram: Array) -> Array:
        """Return bin indices: missing values, then categories by sort key, then empty bins."""
        xp, gradients = self.xp, slice(1, 1 + self.layout.n_gradients)
        categories, total = histogram[:, 1:], xp.sum(histogram, axis=1, keepdims=True)
        deviations = split_math.compute_gradient_deviation(
            categories[gradients, :], categories[:1, :], total[gradients, :], total[:1, :]
        )
        sort_deviations = deviations[int(xp.argmax(xp.max(xp.abs(deviations), axis=1))), :]
        positions = self.device.arange(categories.shape[1]) + 1
        keys = split_math.compute_category_sort_key(sort_deviations, categories[0, :], positions)
        order = xp.argsort(xp.where(xp.any(categories != 0, axis=0), keys, 2**62))
        return xp.concat([positions[:1] * 0, positions[order]])

    def _score_splits(
        self,
        histogram: Array,
        prefix_sums: Array,
        monotonic_cst: HostArray,
        split_params: SplitParams,
    ) -> Array:
        """Return scores indexed by (feature, bin_threshold, missing_go_right).

        That is the order of packed splits, so a feature's first maximum is its smallest split.
        """
        left = self.xp.stack([prefix_sums, prefix_sums - histogram[:, :, :1]], axis=3)
        total = prefix_sums[:, :1, -1:, None]
        allowed = split_math.satisfies_min_child(
            left[0, ...], total[0, ...], split_params.min_hessian
        )
        for stat_index, minimum in (
            (split_params.count_stat, split_params.min_leaf_count),
            (split_params.weight_stat, split_params.min_weight),
        ):
            allowed &= split_math.satisfies_min_child(
                left[stat_index, ...], total[stat_index, ...], minimum
            )
        if split_params.n_thresholds:
            hessians = prefix_sums[0, :, :-1, None], prefix_sums[0, :, 1:, None], total[0, ...]
            allowed[:, 1:, :] &= split_math.contains_quantile(
                *hessians, split_params.n_thresholds, split_params.phase
            )
        if monotonic_cst.any():
            missing_hessian = prefix_sums[0, :, :1, None]
            hessian_through = prefix_sums[0, :, :, None]
            signs = self.device.to_device(monotonic_cst[:, None, None])
            signs = split_math.get_monotonic_sign(
                signs, missing_hessian, hessian_through, total[0, ...]
            )
            allowed &= self._equalize_violations(left, total, signs, split_params)
        child_terms = (
            self._sum_score_terms(left, split_params),
            self._sum_score_terms(total - left, split_params),
        )
        if split_params.use_entropy:
            return split_math.compute_entropy_score(*child_terms, allowed)
        return split_math.compute_split_score(
            *child_terms, left[0, ...], total[0, ...], allowed, split_params.l2
        )

    def _equalize_violations(
        self, left: Array, total: Array, signs: Array, split_params: SplitParams
    ) -> Array:
        """Equalize in `left` the gradients that violate `signs`.

        Return the mask of the splits in which at least one gradient satisfies the constraint.
        """
        gradients, hessians = slice(1, 1 + self.layout.n_gradients), (left[0, ...], total[0, ...])
        l1, l2 = split_params.l1, split_params.l2
        is_violation = split_math.violates_monotonicity(
            left[gradients, ...], total[gradients, ...], *hessians, signs, l1, l2
        )
        equalized = split_math.equalize_left_gradient(total[gradients, ...], *hessians, l2)
        left[gradients, ...] = self.xp.where(is_violation, equalized, left[gradients, ...])
        return ~self.xp.all(is_violation, axis=0)

    def _compute_required_score(self, total: Array, split_params: SplitParams) -> float:
        hessian, n_gradients = total[0, :], self.layout.n_gradients
        node_score = self._sum_score_terms(total, split_params)
        if not split_params.use_entropy:
            node_score = split_math.compute_node_score(node_score, hessian, split_params.l2)
        can_split = total[split_params.count_stat, :] >= split_params.min_split_count
        if split_params.zero_gain_policy == ZERO_GAIN_IF_IMPURE:
            can_split &= self.xp.any(
                split_math.is_impure(total[1 : 1 + n_gradients, :], hessian, n_gradients)
            )
        allows_zero_gain = self.device.full(
            1, split_params.zero_gain_policy != ZERO_GAIN_NEVER, self.xp.bool
        )
        min_gain = split_params.min_gain
        return float(split_math.add_min_gain(node_score, can_split, allows_zero_gain, min_gain)[0])

    def _sum_score_terms(self, sums: Array, split_params: SplitParams) -> Array:
        # xp.sum is avoided because its summation order depends on the library.
        gradients = [sums[1 + k, ...] for k in range(self.layout.n_gradients)]
        if split_params.use_entropy:
            return sum(
                split_math.compute_entropy_term(gradient, sums[0, ...]) for gradient in gradients
            )
        return sum(
            split_math.square_thresholded(gradient, split_params.l1) for gradient in gradients
        )

    def apply_splits(self, depth: int, split_mask: HostArray | None = None) -> None:
        level, first = self.levels[depth], self.levels[depth].stop
        parents = [
            node
            for node in level
            if node in self.candidates and (split_mask is None or split_mask[node - level.start])
        ]
        new_nodes = self.device.full(len(level) + 2 * len(parents), 0, self.xp.int64)
        self.nodes = self.xp.concat([self.nodes[: level.start], new_nodes])
        for rank, node in enumerate(parents):
            self.nodes[node] = node_format.pack_node(self.candidates[node].split, first + 2 * rank)
        self.levels[depth + 1 :] = [range(first, first + 2 * len(parents))]

    def read_level(self, depth: int) -> HostArray:
        return to_host(self.nodes[self.levels[depth].start : self.levels[depth].stop])

    def read_bitsets(self, n_nodes: int) -> HostArray:
        empty_candidate = SplitCandidate(0, 0, 0)
        return np.array(
            [self.candidates.get(node, empty_candidate).bitset for node in range(n_nodes)], np.int64
        )

    def read_gains(self, n_level_nodes: int) -> HostArray:
        return np.array(
            [
                self.candidates[node].gain if node in self.candidates else -1.0
                for node in self.levels[-2]
            ]
        )

    def compute_leaf_sums(
        self,
        depth: int,
        gradient_stats: Array,
        frequency_weights: Array,
        quantized_weights: Array,
        scales: QuantizationScales,
    ) -> tuple[HostArray, HostArray]:
        self.partition_rows(depth)
        quantized_stats = [
            to_int(quantized_weights) * to_int(frequency_weights > 0),
            *fixed_point.quantize_stats(gradient_stats, frequency_weights, scales),
        ]
        sums = sum_by_key(
            self.device, self.leaves, self.xp.stack(quantized_stats), self.levels[-1].stop
        )
        return to_host(self.nodes), to_host(sums)


def _assign_missing_direction(histogram: HostArray, split: int) -> int:
    if histogram[:, 0].any():
        return split
    left_hessian = histogram[0, : node_format.get_bin_threshold(split) + 1].sum()
    return int(split_math.send_missing_to_heavier_child(split, left_hessian, histogram[0].sum()))


def _center_threshold(histogram: HostArray, split: int) -> int:
    bin_threshold = node_format.get_bin_threshold(split)
    next_bin = bin_threshold + 1 + histogram[:, bin_threshold + 1 :].any(axis=0).argmax()
    return int(split_math.center_threshold(split, np.array(bin_threshold), next_bin))


def _convert_to_categorical_split(
    histogram: HostArray, order: HostArray, split: int
) -> tuple[int, tuple[int, ...]]:
    is_left = np.full(256, node_format.get_missing_go_right(split) == 0)
    ranks = np.flatnonzero(histogram[:, 1:].any(axis=0)) + 1
    is_left[order[ranks]] = ranks <= node_format.get_bin_threshold(split)
    bitset = np.packbits(is_left, bitorder="little").view("<i8")
    split |= node_format.pack_split(0, node_format.CATEGORICAL_SPLIT, 0)
    return split, tuple(bitset.tolist())


def descend_one_level(
    device: ArrayDevice,
    nodes: Array,
    bitsets: Array,
    X_binned: Array,
    node_indices: Array,
    roots: Array = 0,
) -> Array:
    """Return each row's node index one level deeper. Rows in a leaf stay there.

    For several trees, `node_indices` is (tree, row) and `roots` is (tree, 1).
    """
    current = nodes[node_indices]
    bin_indices = to_int(
        X_binned[node_format.get_feature(current), device.arange(X_binned.shape[1])]
    )
    words = bitsets[node_format.get_bitset_index(current, node_indices, bin_indices)]
    children = roots + node_format.select_child(current, bin_indices, words)
    return device.xp.where(current == 0, node_indices, children)


def find_leaves(device: ArrayDevice, trees: FlatTrees, tree_range: range, X_binned: Array) -> Array:
    """Return the (tree, row) indices into `trees.nodes` of the leaves that the rows reach."""
    roots = trees.offsets[tree_range.start : tree_range.stop][:, None]
    leaves = roots + device.full(X_binned.shape[1], 0, device.xp.int64)
    while device.xp.any(trees.nodes[leaves] != 0):
        leaves = descend_one_level(device, trees.nodes, trees.sets, X_binned, leaves, roots)
    return leaves
