"""The records that are passed to and from a backend. `interface` defines their terms."""

from typing import NamedTuple

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray

MAX_FEATURE_BLOCK_WIDTH = 32
"""The size of a CUDA warp, so that each feature of a block has its own shared-memory bank."""
N_BIN_VALUES = 256
"""The number of values of a uint8 bin index."""

MAX_BINS_PER_FEATURE = N_BIN_VALUES - 1
"""Excludes the bin for missing values."""
MAX_THRESHOLDS = MAX_BINS_PER_FEATURE - 1
"""For one feature."""

THRESHOLDS_PER_FEATURE = N_BIN_VALUES
"""The padded length of a feature's thresholds."""

NO_BITSETS = np.empty((0, 4), np.int64)
"""The `TreeTopology.bitsets` if no feature is categorical."""

ZERO_GAIN_NEVER, ZERO_GAIN_ALWAYS, ZERO_GAIN_IF_IMPURE = range(3)
"""When a split with zero gain is accepted. Its children may still gain, as they do on XOR.

Below the root, `growth_rules` replaces `ZERO_GAIN_ALWAYS` by `ZERO_GAIN_NEVER`.
"""


class HistogramLayout(NamedTuple):
    """Array sizes that are constant during a fit. `n_rows` counts this worker's rows only."""

    n_rows: int
    n_features: int
    n_bins: int
    """The maximum over features, including the bin for missing values."""
    n_gradients: int
    n_stats: int
    n_feature_blocks: int
    feature_block_width: int
    """A multiple of 4, at most `MAX_FEATURE_BLOCK_WIDTH`."""
    max_depth: int
    max_nodes: int
    n_histogram_blocks: int
    """The capacity of the histogram pool."""

    @property
    def pool_shape(self) -> tuple[int, int, int, int]:
        return self.n_histogram_blocks, self.n_stats, self.n_bins, self.feature_block_width


class ColumnSampler(NamedTuple):
    """Per-tree column subsampling: a tree uses the features of `n_sampled` of the `n_columns`."""

    feature_to_column: HostArray
    n_columns: int
    n_sampled: int
    max_features: int
    """The most features that a sample can have."""


class FeatureInfo(NamedTuple):
    """The arrays are on the host, and have shape (n_features,)."""

    n_bins: HostArray
    """Includes the bin for missing values."""
    is_categorical: HostArray
    monotonic_cst: HostArray
    """1 if leaf values must increase with the feature, -1 if they must decrease, otherwise 0."""
    column_sampler: ColumnSampler | None = None
    """If not None, `TreeBuilder.select_features` is called for each tree."""


class QuantizationScales(NamedTuple):
    """The factors by which statistics are multiplied before they are rounded to integers."""

    hessian: float
    gradient: float
    max_row_value: int
    """A bound on any row's quantized statistics, including its frequency weight."""


class GradientRange(NamedTuple):
    """The magnitudes of a statistic, from which its scale and precision are chosen."""

    max_abs: float
    exponent_sum: int
    """The frequency-weighted sum of the biased float64 exponents of the nonzero values."""
    n_nonzero: int
    """The frequency-weighted count of the nonzero values."""

    @staticmethod
    def from_bits(integers: HostArray) -> "GradientRange":
        """Decode three int64 values, of which the first holds the bits of `max_abs`.

        Non-negative floats are ordered like their bits, so a kernel can use an integer maximum.
        """
        return GradientRange(float(integers.view("float64")[0]), *integers[1:].tolist())


class RowWeights(NamedTuple):
    """The (n_rows,) weights that `interface` defines. Each is None if it would be all ones."""

    frequency: Array | None
    real: Array | None
    quantized: Array | None


class WeightBounds(NamedTuple):
    """What quantization needs to know about the frequency weights of all workers' rows."""

    total_frequency: int
    max_frequency: int
    headroom_bits: int
    """The bits that a per-row integer may have if its sum over all rows is to fit in int64."""


class SplitLimits(NamedTuple):
    """The constraints on a split in natural units, from which each tree's `SplitParams` follow."""

    l1: float
    l2: float
    min_hessian: float
    min_samples_leaf: int
    min_samples_split: int
    hessian_is_count: int
    """If nonzero, the two limits on rows apply to hessian sums."""
    count_stat: int
    use_entropy: int
    has_classes: int
    is_exact: int
    """If nonzero, splits are found at the precision of leaf sums."""
    first_penalized_feature: int
    category_penalty: float
    """In units of the gradients' dispersion."""


class GradientScales(NamedTuple):
    """The factors applied to one output's hessians and gradients, before any weights."""

    hessian: float = 1.0
    gradient: float = 1.0


class LeafValueParams(NamedTuple):
    l1: float
    l2: float
    min_hessian: float
    learning_rate: float
    max_delta_step: float
    """The maximum absolute leaf value, after the learning rate."""


class SplitParams(NamedTuple):
    """The constraints on a split, in the quantized units of the histograms."""

    l1: float
    l2: float
    min_hessian: int
    count_stat: int
    """The index of the statistic that counts rows; 0 if the hessian serves as the count."""
    min_leaf_count: int
    min_split_count: int
    weight_stat: int
    """The index of the statistic that `min_weight` applies to; 0 if there is none."""
    min_weight: int
    min_gain: float
    use_entropy: int
    """If nonzero, the score sums G ln(G/H): the entropy and Poisson criteria."""
    zero_gain_policy: int
    """One of the `ZERO_GAIN_*` constants."""
    n_thresholds: float
    """If nonzero, a node evaluates only this many quantiles of a feature, shifted by `phase`."""
    phase: float
    first_penalized_feature: int
    category_penalty: float
    """The extra gain per category required of categorical splits from `first_penalized_feature`."""


class SplitCandidates(NamedTuple):
    """The best splits found so far, ordered by node. A search may keep several for each node."""

    scores: HostArray
    """(2 * n_candidates,): each candidate's score, then its gain."""
    splits: HostArray
    """(n_candidates,) packed splits, or -1 where there is no valid split."""
    bitsets: HostArray
    """(4 * n_candidates,): the categories that go left."""


class FeatureSampler(NamedTuple):
    """Per-node feature subsampling for one level.

    Each node derives a permutation of the features from `seed` and its position in the level, and
    searches the first `n_sampled`.
    """

    seed: int
    n_sampled: int
    prime: int
    """The modulus of the permutations: the smallest prime that is at least `n_features`."""
    shuffle_features: int
    """If nonzero, the permutation also breaks ties between features, and a node with no valid split
    among its sampled features uses the next feature that has one.
    """


class LossReduction(NamedTuple):
    """How per-row losses are summed: weighted, clipped to `ceiling` and quantized by `scale`."""

    quantized_weights: Array
    frequency_weights: Array
    in_bag_frequency_weights: Array
    """(n_rows,) frequency weights of the row sample; positive for in-bag rows."""
    ceiling: float
    scale: float


class HistogramBatch(NamedTuple):
    """The histograms of one level that are built and searched together.

    The batch has `n_node_groups` groups, starting at position `first_node` in the level, and
    `n_feature_blocks` blocks, starting at `first_feature_block`. Groups fill consecutive pool slots
    from `slot`. They are sibling pairs if `subtract` is 1, and single nodes if it is 0. Groups past
    the end of the level are skipped.
    """

    depth: int
    first_node: int
    n_node_groups: int
    first_feature_block: int
    n_feature_blocks: int
    slot: int
    subtract: int

    @property
    def n_nodes(self) -> int:
        return self.n_node_groups << self.subtract

    @property
    def histogram_blocks(self) -> slice:
        """The blocks of the pool that this batch builds from rows."""
        return slice(
            self.slot * self.n_feature_blocks,
            (self.slot + self.n_node_groups) * self.n_feature_blocks,
        )


class SparseBins(NamedTuple):
    """`X_binned` in CSR format, without the entries whose input value is 0."""

    starts: HostArray
    """(n_rows + 1,): row i has the entries from `starts[i]` to `starts[i + 1]`."""
    features: HostArray
    """(n_entries,) feature indices, increasing within each row."""
    bin_indices: HostArray
    default_bins: HostArray
    """(n_features,) the bin of each feature's omitted entries."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.default_bins), len(self.starts) - 1


type HostBins = HostArray | SparseBins
"""`X_binned` as the CPU backend accepts it."""


class TreeTopology(NamedTuple):
    """A tree without its leaf values."""

    nodes: HostArray
    """(n_nodes,) packed nodes, as described in `backends.common.node_format`."""
    bitsets: HostArray
    """(n_nodes, 4) category bitsets, or empty if no feature is categorical."""
    gains: HostArray
    """(n_nodes,) the decrease in loss from each node's split."""
    covers: HostArray
    """(n_nodes,) each node's fraction of the training weight."""


class CsrEntries(NamedTuple):
    """A CSR matrix: SciPy's `indptr`, `indices` and `data`."""

    starts: HostArray
    features: HostArray
    values: HostArray


class FlatTrees(NamedTuple):
    """Concatenated trees. The field names are keys of the model file.

    Tree t is `nodes[offsets[t]:offsets[t + 1]]`, and its child indices are relative to its root.
    """

    nodes: Array
    values: Array
    """(outputs_per_tree, n_nodes) leaf values.

    Row k of tree t adds to output `(t * outputs_per_tree + k) % n_outputs`.
    """
    offsets: Array
    sets: Array
    """(4 * n_nodes,) int64 category bitsets, or 4 zeros if no feature is categorical."""

    def to_device(self, device: ArrayDevice) -> "FlatTrees":
        return self if device.is_host else FlatTrees(*map(device.to_device, self))


class CompiledTrees(FlatTrees):
    """Host trees for repeated prediction, in which the CPU backend caches their programs."""

    programs: HostArray | None = None


class RowTrees(NamedTuple):
    """Trees that compare a row's values, and not its bins. See `cpu.predict.rows`."""

    nodes: HostArray
    passes: HostArray
    """(trees_per_iteration, n_passes, n_fields) int64: the trees that are traversed together."""
    values: HostArray
    n_steps: int
    """The number of comparisons for each row."""


MAX_ROW_COUNT, MAX_ROW_COLUMNS = 128, 4096
"""The largest shape that `RowTrees` predict, for which the kernel reserves stack memory."""
IDENTITY_LINK, EXP_LINK, SIGMOID_LINK, SOFTMAX_LINK = range(4)
"""The inverse links that are applied in the same call."""


class LinearTerms(NamedTuple):
    """What the leaves of `FlatTrees` add to their values. See `common.linear_terms`."""

    starts: Array
    """(n_nodes + 1,): node i has the terms from `starts[i]` to `starts[i + 1]`."""
    features: Array
    """(n_terms,) in a model, feature indices; for a backend, columns of `feature_values`."""
    coefficients: Array
    """(outputs_per_tree, n_terms, N_COEFFICIENTS): the last arguments of `compute_term`."""

    def to_device(self, device: ArrayDevice) -> "LinearTerms":
        return self if device.is_host else LinearTerms(*map(device.to_device, self))


class PathRows(NamedTuple):
    """The rows of a tree whose linear leaves are being fitted."""

    values: Array
    """(n_rows, N_SLOTS) float64 path values."""
    leaves: Array
    frequency_weights: Array


class ShapTraversal(NamedTuple):
    """The row-independent inputs of `common.tree_shap` for one `FlatTrees`.

    The first six arrays have shape (n_nodes,).
    """

    visit_order: Array
    """Each tree's splits in depth-first order: a node's index on entry, and ~index on exit."""
    slots: Array
    """The node's slot in the scratch buffer."""
    previous_slots: Array
    """The slot of the path's child of the nearest ancestor on the same column, else the root's."""
    column_indices: Array
    """The index, among the input columns that the trees use, of the column that is split."""
    left_fractions: Array
    """The left child's fraction of the node's training weight."""
    path_probabilities: Array
    """The probability of passing the ancestors' splits on the same column, if it is unknown."""
    n_points: Array
    """(n_trees,) the size of each tree's quadrature rule."""
    quadrature_offsets: Array
    """(n_trees,) where that rule starts in `quadrature_rules`."""
    quadrature_rules: Array
    """Gauss-Legendre points in [0, 1], each followed by its weight."""
    scales: Array
    """(n_outputs,) the factors that quantize SHAP values."""
    n_slots: int
    max_points: int

    @property
    def arrays(self) -> tuple[Array, ...]:
        return self[:-2]

    def to_device(self, device: ArrayDevice) -> "ShapTraversal":
        return ShapTraversal(*[*map(device.to_device, self.arrays), self.n_slots, self.max_points])
