"""The structs of scalars, and the constants, that the host and the CUDA kernels share."""

from typing import NamedTuple

STORED_HESSIANS, UNIT_HESSIANS, ABSOLUTE_HESSIANS, BINOMIAL_HESSIANS, SIGNED_PROBABILITIES = range(
    5
)
"""The encodings of a `GradientSource`. All but the first store one float for each row.

For a stored gradient g the hessian is 1, |g|, or |g|(1 - |g|). A signed probability is that of one
class under softmax, negated for the rows of that class.
"""
N_LOSS_SUMS = 5
"""The length of the result of `Backend.sum_losses`."""
RADIX_BITS = 8
"""The width of a digit of the radix sort. A thread block has one thread for each value."""


MAX_RESIDUAL, MAX_ERROR, MAX_WEIGHTED_ERROR, ERROR_SUM, MAX_WEIGHT, WEIGHT_SUM = range(6)
"""The indices of AdaBoost's totals. A maximum is stored as its bits."""
N_ADABOOST_TOTALS = 6


class TreeSetup(NamedTuple):
    n_levels: int
    n_float_stats: int
    n_stats: int
    seed_stream: int
    """The tree's seed is `hash_random(iteration's seed, seed_stream)`; if -1, that seed itself."""
    random_thresholds: float


class BinningShape(NamedTuple):
    """The layouts of a slice of the input and of `X_binned`, and where the slice's rows start."""

    n_input_rows: int
    row_stride: int
    column_stride: int
    n_features: int
    n_rows: int
    first_row: int


class SampleShape(NamedTuple):
    """A batch of columns of the row sample. The strides are those of the input matrix."""

    n_rows: int
    n_columns: int
    first_column: int
    row_stride: int
    column_stride: int
    row_bits: int
    is_float32: int
    has_row_indices: int
    has_weights: int


class PredictionShape(NamedTuple):
    n_rows: int
    n_outputs: int
    outputs_per_tree: int
    n_nodes: int
    first_tree: int
    n_iterations: int
    starts_from_baseline: int


class ShapShape(NamedTuple):
    n_outputs: int
    n_columns: int
    n_rows: int
    outputs_per_tree: int
    n_nodes: int
    first_tree: int
    n_tasks: int


class RowSearchParams(NamedTuple):
    """The search of one level from its rows, with `n_parts` candidates per node."""

    depth: int
    n_parts: int
    rows_per_chunk: int


class SelectionPass(NamedTuple):
    """One pass of `kernels.radix_select`, which fixes the `digit_bits` bits above bit `shift`."""

    digit_bits: int
    shift: int
    prefix_mask: int
    """The bits that earlier passes fixed. The last digit may overlap them."""
    is_scale: int
    """Whether to rank absolute values, and to exclude the zeros if the quantile would be 0."""
    reads_candidates: int
    writes_candidates: int


class GroupSelection(NamedTuple):
    """The digits fixed so far for a group's quantile, and its ranks among the rows that match."""

    lower_prefix: int
    upper_prefix: int
    """Equal to `lower_prefix`, unless the latest pass separated the two ranks."""
    lower_rank: int
    """0 if the group has no weight."""
    upper_rank: int
    """Not positive once the two ranks have been separated."""


class LimbLayout(NamedTuple):
    """How a row's quantized statistics are split into signed 16-bit limbs.

    Shared memory has fast atomic adds only for 32 bits. Limbs can be summed in 32 bits and the sums
    recombined exactly, because a statistic equals sum(limb[p] * 2**(16 * p)).

    Limb p of statistic s has index p * n_float_stats + s. If histograms count rows, one more limb
    follows, which is 1 for an in-bag row. Limbs are stored as (index // 2, row, index % 2), so one
    32-bit load fetches a pair. With one limb per statistic, the hessian and the gradient form a
    single pair, and histograms take a single pass over the rows.
    """

    n_float_stats: int
    """The length of `gradient_stats`: every statistic except the row count."""
    limbs_per_stat: int
    n_pairs: int


def create_limb_layout(max_value: int, n_float_stats: int, n_stats: int) -> LimbLayout:
    # n signed limbs represent up to 0x7FFF7FFF..., slightly less than 2**(16 * n - 1).
    limbs_per_stat = (
        1 + int(max_value > 0x7FFF) + int(max_value > 0x7FFF7FFF) + int(max_value > 0x7FFF7FFF7FFF)
    )
    n_limbs = n_float_stats * (limbs_per_stat - 1) + n_stats
    return LimbLayout(n_float_stats, limbs_per_stat, (n_limbs + 1) // 2)
