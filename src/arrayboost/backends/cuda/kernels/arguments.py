"""Groups of kernel arguments that contain pointers.

CuPy cannot pass a struct of arrays. The host passes a group's fields as separate arguments, in the
order below, and the generated kernel begins by assembling the struct.
"""

from typing import NamedTuple

from arrayboost.backends.cuda.kernels.dialect import (
    AtomicInt64Ptr,
    BoolPtr,
    FeatureSamplerPtr,
    Float64Ptr,
    Int16Ptr,
    Int32Ptr,
    Int64Ptr,
    LimbLayoutPtr,
    QuantizationScalesPtr,
    SplitParamsPtr,
    UInt8Ptr,
)


class NodeRanges(NamedTuple):
    """The nodes of each level, and the rows of each node.

    The nodes at `depth` are range(level_offsets[depth], level_offsets[depth + 1]). A node's rows
    are row_indices[starts[node]:stops[node]], in no particular order, if they have been listed.
    Within a level, `starts` is sorted and the ranges do not overlap; earlier leaves leave gaps.
    """

    level_offsets: Int32Ptr
    starts: Int32Ptr
    stops: Int32Ptr


class NodeIndices(NamedTuple):
    """A node index for each row, in the narrowest type that fits. The other pointers are null."""

    uint8s: UInt8Ptr
    int16s: Int16Ptr
    int32s: Int32Ptr


class RowRouter(NamedTuple):
    """The growing tree, and the (feature, row) bins that decide each row's path through it."""

    nodes: Int64Ptr
    bitsets: Int64Ptr
    X_binned: UInt8Ptr
    n_rows: int


class Targets(NamedTuple):
    """Each row's y. One pointer is null."""

    values: Float64Ptr
    labels: UInt8Ptr


class GradientSource(NamedTuple):
    """The rows' hessians and gradients, which `row_state.load_stat` reads."""

    values: Float64Ptr
    """(gradient, row)."""
    hessians: Float64Ptr
    """Null unless the encoding is STORED_HESSIANS."""
    real_weights: Float64Ptr
    """Unless null, a factor for each row's statistics."""
    encoding: int
    """One of the constants in `kernel_params`."""


class LossSummation(NamedTuple):
    """A pass that sums a loss in fixed point; see `loop.loss_sums`. Null weights are all ones."""

    quantized_weights: Int32Ptr
    frequency_weights: Int32Ptr
    in_bag_frequency_weights: Int32Ptr
    headroom_bits: int
    exponent_hint: Int64Ptr
    totals: AtomicInt64Ptr
    """Zeros that receive the result of `Backend.sum_losses`, and then a first pass's exponent."""
    first_totals: Int64Ptr
    """The `totals` of the first pass if this is the second, and otherwise null."""


class TreeParamArrays(NamedTuple):
    """The quantization of a tree's histograms, and the parameters of each of its levels."""

    scales: QuantizationScalesPtr
    limb_layout: LimbLayoutPtr
    split_params: SplitParamsPtr
    samplers: FeatureSamplerPtr


class RowData(NamedTuple):
    """A level's row indices, the (feature, row) bins, and the output of `initialize_root`."""

    row_indices: Int32Ptr
    X_binned: UInt8Ptr
    limbs: Int16Ptr
    limb_layout: LimbLayoutPtr


class FeatureConstraints(NamedTuple):
    """`mask` is (node, feature): what each node may split on. A `mask_stride` of 0 broadcasts."""

    mask: BoolPtr
    mask_stride: int
    is_categorical: BoolPtr
    monotonic_cst: Int64Ptr


class SplitCandidates(NamedTuple):
    """The best split that each unit of a search has found, ordered by node."""

    scores: Float64Ptr
    """(candidate, 2): the score and the gain."""
    splits: Int64Ptr
    """Packed as in `common.node_format`, or -1 if there is no valid split."""
    bitsets: Int64Ptr
    """(candidate, 4): the categories that go left. Empty if no feature is categorical."""


class SortChunks(NamedTuple):
    """The chunks of a segmented sort, one for each thread block, and their digit counts."""

    starts: Int64Ptr
    stops: Int64Ptr
    """A chunk has the keys in range(starts[chunk], stops[chunk])."""
    first_chunks: Int64Ptr
    stop_chunks: Int64Ptr
    """Its segment has the chunks in range(first_chunks[chunk], stop_chunks[chunk])."""
    counts: Int32Ptr
    """(chunk, digit)."""
    group_counts: Int32Ptr
    """(group, digit): the sums of `counts` over each SORT_CHUNKS_PER_GROUP chunks."""


class MetricRows(NamedTuple):
    """The inputs and outputs of a kernel that computes a metric's terms."""

    n_rows: int
    n_outputs: int
    y: Float64Ptr
    is_multiclass: int
    """If nonzero, `y` is (row,) class indices; otherwise it is (output, row)."""
    predictions: Float64Ptr
    """(output, row), after the inverse link."""
    real_weights: Float64Ptr
    """Null means all ones."""
    n_terms: int
    terms: Float64Ptr
    """(term, row), multiplied by `real_weights`."""
    sums: AtomicInt64Ptr
    """(term, 2) zeros, which receive the result that `fused_metrics` defines."""


class PairState(NamedTuple):
    """LambdaRank's inputs and fixed-point sums, sorted by query and then by descending score."""

    gains: Float64Ptr
    """Divided by the query's ideal DCG."""
    scores: Float64Ptr
    exp_scores: Float64Ptr
    hessians: AtomicInt64Ptr
    gradients: AtomicInt64Ptr


class SplitOrder(NamedTuple):
    """The nodes that best-first growth has selected, and their gains' bits; see `best_first`."""

    nodes: Int32Ptr
    gains: Int64Ptr


class FeatureGroups(NamedTuple):
    """`InteractionConstraints`, with each feature's groups also listed in CSR format."""

    n_groups: int
    max_columns: int
    masks: BoolPtr
    """(group, feature)."""
    feature_to_column: Int64Ptr
    group_offsets: Int64Ptr
    group_indices: Int64Ptr


class PathStates(NamedTuple):
    """For each node of a level, the splits on its path from the root."""

    is_on_path: BoolPtr
    """(node, feature): whether one of them uses the feature's column."""
    contains_path: BoolPtr
    """(node, group): whether the group has all of their features."""
    column_counts: Int32Ptr


# The following mirror, field by field, named tuples of the backend interface.


class RowWeights(NamedTuple):
    frequency: Int32Ptr
    real: Float64Ptr
    quantized: Int32Ptr


class RankedRows(NamedTuple):
    """One element per row, sorted by query and then by descending score."""

    row_indices: Int32Ptr
    query_starts: Int64Ptr
    query_stops: Int64Ptr
    gains: Float64Ptr
    scores: Float64Ptr
    discounts: Float64Ptr


class QueryGroups(NamedTuple):
    bounds: Int64Ptr
    rows: Int32Ptr
    gains: Float64Ptr
    discounts: Float64Ptr
    ideal_dcgs: Float64Ptr


class IdealRanking(NamedTuple):
    bounds: Int64Ptr
    gains: Float64Ptr
    dcgs: Float64Ptr
    quantized_weights: Float64Ptr
    weight_scale: float


class FlatTrees(NamedTuple):
    nodes: Int64Ptr
    values: Float64Ptr
    offsets: Int64Ptr
    bitsets: Int64Ptr
    """`sets` on the host, where the name is a key of the model file."""


class LinearTerms(NamedTuple):
    starts: Int64Ptr
    features: Int64Ptr
    coefficients: Float64Ptr


class PathRows(NamedTuple):
    values: Float64Ptr
    leaves: Int32Ptr
    frequency_weights: Int32Ptr


class ShapTraversal(NamedTuple):
    visit_order: Int32Ptr
    slots: Int32Ptr
    previous_slots: Int32Ptr
    column_indices: Int32Ptr
    left_fractions: Float64Ptr
    path_probabilities: Float64Ptr
    n_points: Int64Ptr
    quadrature_offsets: Int64Ptr
    quadrature_rules: Float64Ptr
    scales: Float64Ptr
