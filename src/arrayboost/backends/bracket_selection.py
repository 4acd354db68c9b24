"""An optional part of the backend interface: threshold selection without the host's help."""

from abc import ABC, abstractmethod

from arrayboost.arrays import Array, HostArray


class SupportsBracketSelection(ABC):
    @abstractmethod
    def select_brackets(
        self,
        values: Array,
        row_indices: Array | None,
        quantized_weights: Array | None,
        spacing: tuple[int, float],
    ) -> tuple[HostArray, HostArray]:
        """Combine `find_candidate_thresholds` and `select_thresholds` for `values[row_indices]`.

        `values` is (row, column), float32 or float64. `quantized_weights` has an element for each
        sampled row, or is None if uniform. `spacing` is (max_bins, tail_refinement).

        Return the (2, threshold) float64 values below and above the thresholds of all columns,
        and the (n_columns + 1,) bounds of each column's thresholds.
        """
