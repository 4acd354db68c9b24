"""Default implementations, in the Array API, of the operations that a backend may override.

An override must return bit-identical results.
"""

from abc import ABC, abstractmethod

from arrayboost.arrays import Array, ArrayDevice, HostArray, to_host
from arrayboost.backends.common import hashing, risk_sets, sorting
from arrayboost.backends.common.loss_functions import LossParams, RowFunction
from arrayboost.backends.common.ranking import QueryRanker, ScoreQuantizer


class ArrayApiBackend(ABC):
    device: ArrayDevice
    sort_memory_factor = 4
    """The approximate peak memory of `find_candidate_thresholds`, as a multiple of its sample."""

    @abstractmethod
    def exp(self, x: Array) -> Array:
        """Apply `portable_math.exp` to each element."""

    def compute_sigmoid(self, raw_predictions: Array) -> Array:
        """Return (2, n_rows) class probabilities from (1, n_rows) `raw_predictions`."""
        return 1 / (1 + self.exp(self.device.xp.concat([raw_predictions, -raw_predictions])))

    def compute_softmax(self, raw_predictions: Array) -> Array:
        """Return class probabilities from (n_classes, n_rows) `raw_predictions`."""
        exponentials = self.exp(raw_predictions - self.device.xp.max(raw_predictions, axis=0))
        # xp.sum is avoided because its summation order depends on the library.
        total = exponentials[0, :] + exponentials[1, :]
        for class_index in range(2, raw_predictions.shape[0]):
            total += exponentials[class_index, :]
        exponentials /= total
        return exponentials

    def apply_row_function(
        self,
        function: RowFunction,
        y: Array,
        predictions: Array,
        loss_params: LossParams,
        out: Array,
        output_index: int,
    ) -> None:
        out[output_index, :] = function(y, predictions, loss_params)

    def take(self, values: Array, indices: Array) -> Array:
        """Return `values[indices]` for 1-D arrays. The indices need not be bounds-checked."""
        return self.device.xp.take(values, indices)

    def apply_weights(self, values: Array, real_weights: Array, gradient_stats: Array) -> None:
        """Write `values * real_weights` to the last rows of `gradient_stats`.

        Any leading rows receive `real_weights`. `values` may be `gradient_stats` itself.
        """
        first_gradient = gradient_stats.shape[0] - values.shape[0]
        if values is not gradient_stats:
            gradient_stats[:first_gradient, :] = 1.0
            gradient_stats[first_gradient:, :] = values
        gradient_stats *= real_weights

    def compute_quantiles(
        self,
        values: Array,
        groups: Array,
        quantized_weights: Array,
        n_groups: int,
        quantile: float,
        scratch: Array = None,
    ) -> HostArray:
        """Return the (2, n_groups) lowest and highest minimizers of each group's pinball loss.

        `groups` holds each row's group index, or is None for a single group. `scratch` is an
        optional array like `values` that may be overwritten.
        """
        groups = self.device.xp.zeros_like(quantized_weights) if groups is None else groups
        return sorting.compute_quantiles(
            self.device, values, groups, quantized_weights, n_groups, quantile
        )

    def compute_weighted_medians(
        self, predictions: Array, estimator_weights: Array, half_weight: int
    ) -> Array:
        """Return each row's lowest prediction whose cumulative weight reaches `half_weight`.

        `predictions` is (n_estimators, n_rows), and `estimator_weights` holds integers.
        """
        return sorting.compute_weighted_medians(
            self.device, predictions, estimator_weights, half_weight
        )

    def rank_queries(
        self, ranker: QueryRanker, raw_predictions: Array, quantizer: ScoreQuantizer
    ) -> Array:
        return ranker.rank_rows(raw_predictions, quantizer)

    def sum_dcg_losses(self, ranker: QueryRanker, ranked_indices: Array) -> int:
        return ranker.sum_dcg_losses(ranked_indices)

    def sum_risk_stats(
        self, rows: risk_sets.RiskRows, frequency_weights: Array, scale: float, n_time_codes: int
    ) -> HostArray:
        """Return the contiguous (n_time_codes, N_RISK_STATS) sums of `quantize_risk_stats`."""
        stats = risk_sets.quantize_risk_stats(
            rows.log_risks, rows.risks, rows.relative_weights, frequency_weights, scale
        )
        sums = self.sum_by_key(rows.time_codes, self.device.xp.stack(stats), n_time_codes)
        return to_host(sums).T.copy()

    def compute_cox_gradients(
        self,
        rows: risk_sets.RiskRows,
        frequency_weights: Array,
        cumulative_hazards: HostArray,
        gradient_stats: Array,
    ) -> None:
        """Write `compute_cox_derivatives` to the (2, n_rows) `gradient_stats`.

        `cumulative_hazards` has one value for each time bin.
        """
        hazards = self.take(self.device.to_device(cumulative_hazards), rows.time_codes >> 1)
        gradient_stats[0, :], gradient_stats[1, :] = risk_sets.compute_cox_derivatives(
            rows.time_codes, rows.risks * hazards, frequency_weights
        )

    def sum_by_key(self, keys: Array, values: Array, n_keys: int) -> Array:
        """Sum (n_stats, n_rows) integer `values` by `keys`, giving (n_stats, n_keys)."""
        return sorting.sum_by_key(self.device, keys, values, n_keys)

    def count_bootstrap_draws(self, bounds: Array, seed: int, n_draws: int) -> Array:
        """Count the draws in each interval of `bounds`, which increase from 0 to 2**32."""
        return sorting.count_bootstrap_draws(self.device, bounds, seed, n_draws)

    def sample_stratified_rows(self, n_rows: int, size: int, seed: int) -> Array:
        """Return sorted int64 indices, one from each of `size` ranges of the rows."""
        return hashing.sample_stratified_row(self.device.arange(size), n_rows, size, seed)

    def find_candidate_thresholds(
        self, sample: Array, quantized_weights: Array | None
    ) -> sorting.CandidateThresholds:
        """Find thresholds evenly spaced among distinct values, and on both sides of quantiles.

        `sample` is (n_rows, n_columns). `quantized_weights` is (n_rows,), or None if uniform.
        """
        return sorting.find_candidate_thresholds(self.device, sample, quantized_weights)
