"""Launches of the kernels that find weighted quantiles, which `kernels.radix_select` describes."""

import numpy as np

from arrayboost.arrays import Array, ArrayDevice
from arrayboost.backends.cuda import launch_config
from arrayboost.backends.cuda.kernel_params import GroupSelection, SelectionPass
from arrayboost.backends.cuda.launch_config import THREADS_PER_BLOCK, WARP_SIZE, count_blocks
from arrayboost.backends.cuda.launcher import Launcher
from arrayboost.backends.cuda.row_state import unpack_node_indices
from arrayboost.backends.records import RowWeights

_KEY_BITS = 64
_MIN_DIGIT_BITS, _MAX_DIGIT_BITS = 5, 11
"""Each lane of a warp needs a bin. Wider digits would make its loop cost more than they save."""


class QuantileSelector:
    """Holds the buffers for up to `max_groups` groups of `n_rows` rows."""

    def __init__(self, device: ArrayDevice, launch: Launcher, n_rows: int, max_groups: int) -> None:
        self.launch, self.n_rows = launch, n_rows
        self.n_blocks = launch.count_grid_stride_blocks(n_rows)
        n_bins = max(n << _select_digit_bits(n) for n in (1, max_groups))
        self.histograms = device.full(n_bins, 0, np.int64)
        self.selections = device.empty((2, max_groups, len(GroupSelection._fields)), np.int64)
        self.upper_complements = device.empty(max_groups, np.int64)
        self.candidates = device.empty(n_rows, np.int32)
        self.candidate_stops = device.empty(self.n_blocks * THREADS_PER_BLOCK, np.int64)
        self.bounds = device.empty((2, max_groups), np.float64)
        self.scale_bounds = device.empty((2, 1), np.float64)

    def launch_quantiles(
        self,
        values: Array,
        subtrahends: Array | None,
        groups: Array | None,
        sample: RowWeights,
        quantile: float,
    ) -> Array:
        """Return `Backend.compute_quantiles` of `values - subtrahends`, valid until the next call.

        The rows that are in `sample` count with their quantized weights.
        """
        rows = values, subtrahends, *unpack_node_indices(groups), *sample
        self._launch_passes(rows, quantile, self.bounds, is_scale=False)
        return self.bounds

    def launch_scale(
        self, values: Array, subtrahends: Array, sample: RowWeights, quantile: float
    ) -> Array:
        """Return a quantile of all absolute differences or, if that is 0, of the positive ones."""
        rows = values, subtrahends, *unpack_node_indices(None), *sample
        self._launch_passes(rows, quantile, self.scale_bounds, is_scale=True)
        return self.scale_bounds

    def _launch_passes(
        self, rows: tuple[Array | None, ...], quantile: float, bounds: Array, is_scale: bool
    ) -> None:
        n_groups = bounds.shape[1]
        digit_bits, is_compacted = _select_digit_bits(n_groups), False
        for index, prefix_bits in enumerate(range(0, _KEY_BITS, digit_bits)):
            compacts = prefix_bits >= launch_config.MIN_PREFIX_BITS_TO_COMPACT
            step = SelectionPass(
                digit_bits,
                shift=max(_KEY_BITS - prefix_bits - digit_bits, 0),
                prefix_mask=-1 << (_KEY_BITS - prefix_bits) if prefix_bits else 0,
                is_scale=is_scale,
                reads_candidates=is_compacted,
                writes_candidates=compacts,
            )
            current, following = self.selections[index % 2], self.selections[1 - index % 2]
            self.launch(
                "accumulate_digit_weights",
                self.n_blocks,
                *(self.n_rows, step, *rows, current, self.upper_complements),
                *(self.candidates, self.candidate_stops, self.histograms),
            )
            self.launch(
                "select_digits",
                count_blocks(n_groups * WARP_SIZE),
                *(n_groups, step, quantile, current, following, self.upper_complements),
                *(self.histograms, bounds),
            )
            is_compacted = compacts


def _select_digit_bits(n_groups: int) -> int:
    """Return the narrowest digits that take as few passes as the histograms' size allows."""
    max_bits = (launch_config.MAX_SELECTION_BINS // n_groups).bit_length() - 1
    n_passes = -(-_KEY_BITS // min(max(max_bits, _MIN_DIGIT_BITS), _MAX_DIGIT_BITS))
    return -(-_KEY_BITS // n_passes)
