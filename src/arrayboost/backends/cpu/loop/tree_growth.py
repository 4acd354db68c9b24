"""The instructions that grow one tree from its statistics, and assign each row its leaf.

`tree.grower` specifies them. A tree's precision decides the integer type of the builder's quantized
gradients. If their array is unsuitable, the program pauses so that Python can replace it.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.hashing import hash_random
from arrayboost.backends.common.quantization import FINE_BITS, compute_scales, select_split_bits
from arrayboost.backends.common.tree_rules import build_split_params
from arrayboost.backends.cpu.decorators import jit_inline, jit_specialization
from arrayboost.backends.cpu.growth_state import TreeState
from arrayboost.backends.cpu.loop.dispersion import estimate_dispersion
from arrayboost.backends.cpu.loop.statistics import Statistics, StatRanges
from arrayboost.backends.cpu.loop.tree_record import (
    TreeRecord,
    get_bitset_start,
    traverse_latest_tree,
)
from arrayboost.backends.cpu.objectives.quantization import make_quantize_kernel
from arrayboost.backends.cpu.records import Records, allocate_tuple_buffer, load_tuple, store_tuple
from arrayboost.backends.cpu.threading.program import Program
from arrayboost.backends.cpu.tree.builder import CpuTreeBuilder
from arrayboost.backends.cpu.tree.growth import grow_from_root
from arrayboost.backends.cpu.tree.partition import assign_leaves_from_ranges, list_root_rows
from arrayboost.backends.fused_boosting import FIRST_TREE_STREAM, TreePlan
from arrayboost.backends.fused_growth import TreeGrowthConfig
from arrayboost.backends.records import (
    FeatureSampler,
    GradientRange,
    QuantizationScales,
    SplitLimits,
    SplitParams,
    WeightBounds,
)

_MIN_ELEMENTS_TO_NARROW = 1 << 19
"""With fewer rows times features, a narrower type saves less than replacing the array costs."""


def create_growth_config(plan: TreePlan) -> TreeGrowthConfig:
    """Return the part that is common to all trees. The split parameters are zeros."""
    params = SplitParams(*[0] * len(SplitParams._fields))
    return TreeGrowthConfig(
        params, plan.sampler, plan.random_thresholds, plan.max_leaves, plan.max_pooled_nodes
    )


class TreeGrowth:
    def __init__(self, plan: TreePlan, statistics: Statistics, record: TreeRecord) -> None:
        assert isinstance(plan.builder, CpuTreeBuilder)
        self.plan = plan
        self.builder = plan.builder
        self.statistics = statistics
        self.record = record
        self.limits = allocate_tuple_buffer(SplitLimits, len(plan.limits))
        self.limits[:] = [*plan.limits]
        self._config = allocate_tuple_buffer(TreeGrowthConfig)
        self._config[0] = create_growth_config(plan)
        self._scales, self._dispersion = allocate_tuple_buffer(QuantizationScales), np.zeros(1)
        if not self.builder.quantized_gradients.size:
            # The first guess is the precision of statistics that are all alike.
            unit_range = GradientRange(1.0, 0, 0)
            bits = select_split_bits(unit_range, unit_range, statistics.bounds)
            self._scales[0] = compute_scales(bits, 1.0, 1.0, statistics.bounds)
            self.replace_gradient_buffer()

    def replace_gradient_buffer(self) -> None:
        """Suit the buffer to the tree that paused the program. Call `add_kernels` afterwards."""
        self.builder.allocate_gradient_buffer(int(self._scales["max_row_value"][0]))

    def add_kernels(self, program: Program, seeds: HostArray) -> None:
        add, builder, statistics = program.add_kernel, self.builder, self.statistics
        driver = builder.prepare_fused_growth(self.plan.interactions)
        layout, buffer = builder.layout, builder.quantized_gradients
        frequency_weights = statistics.sample.frequency
        self._setup_kernels = []
        if (rows := self.plan.dispersion_rows) is not None:
            sampled = rows, statistics.values, frequency_weights, np.empty((2, len(rows)))
            self._setup_kernels.append(add(estimate_dispersion, *sampled, self._dispersion))
        can_narrow = layout.n_rows * layout.n_features >= _MIN_ELEMENTS_TO_NARROW
        has_narrower_type = can_narrow and buffer.itemsize > 2
        value_range = has_narrower_type << 4 * buffer.itemsize - 1, int(np.iinfo(buffer.dtype).max)
        inputs = seeds, statistics.ranges, statistics.bounds, self.limits, self._dispersion
        outputs = self._scales, driver.config_buffer, driver.params_buffer
        self._setup_kernels.append(
            add(_start_tree, program.cursors, *inputs, self._config, *value_range, *outputs)
        )
        arguments = statistics.values, frequency_weights, self._scales, layout.n_stats, buffer
        self._quantize = add(_make_quantize_kernel(builder.stat_width), *arguments)
        self._list_rows = add(
            _list_rows,
            layout.n_rows,
            frequency_weights,
            builder.row_indices[0],
            builder.node_ranges,
        )
        growth = builder.kernels.control_block, builder.kernels.table, builder.steps, builder.tree
        self._grow = add(_grow_tree, program.cursors, len(self.limits), *growth, self.record)
        max_nodes = statistics.max_nodes
        self._traverses = (
            frequency_weights is not None or max_nodes <= builder.max_nodes_for_traversal
        )
        if self._traverses:
            self._assign = add(traverse_latest_tree, self.record, builder.X_binned, builder.leaves)
        else:
            self._assign = add(
                assign_leaves_from_ranges, *builder.partition_arguments, builder.leaves
            )

    def append_tree(self, program: Program, tree_index: int) -> None:
        """The statistics must be up to date. This computes their ranges and leaf sums."""
        n_rows, n_shards = self.builder.layout.n_rows, self.builder.n_shards
        self.statistics.append_ranges(program)
        for kernel in self._setup_kernels:
            program.append_call(kernel, tree_index)
        program.append_pass(n_rows, self._quantize)
        program.append_call(self._list_rows, n_items=n_shards)
        program.append_call(self._grow, tree_index)
        if self._traverses:
            program.append_pass(n_rows, self._assign)
        else:
            program.append_call(self._assign, n_items=n_shards)
        self.statistics.append_sums(program)


@jit_inline
def _start_tree(
    _a: int,
    tree_index: int,
    _c: int,
    thread_index: int,
    cursors: Records,
    seeds: HostArray,
    ranges_buffer: HostArray,
    bounds: WeightBounds,
    all_limits: HostArray,
    dispersion: HostArray,
    common_config: HostArray,
    min_row_value: int,
    max_row_value: int,
    scales_buffer: HostArray,
    config_buffer: HostArray,
    params_buffer: HostArray,
) -> None:
    """Write the tree's scales and parameters. Pause if the range of row values is unsuitable."""
    hessian_range, gradient_range, _ = load_tuple(ranges_buffer, StatRanges)
    limits = load_tuple(all_limits[tree_index:], SplitLimits)
    bits = (
        FINE_BITS if limits.is_exact else select_split_bits(hessian_range, gradient_range, bounds)
    )
    scales = compute_scales(bits, hessian_range.max_abs, gradient_range.max_abs, bounds)
    params = build_split_params(limits, scales, gradient_range.max_abs, dispersion[0])
    _, common, random_thresholds, max_leaves, max_pooled = load_tuple(
        common_config, TreeGrowthConfig
    )
    seed = hash_random(seeds[cursors[0].iteration], FIRST_TREE_STREAM + tree_index)
    sampler = FeatureSampler(seed, common.n_sampled, common.prime, common.shuffle_features)
    config = TreeGrowthConfig(params, sampler, random_thresholds, max_leaves, max_pooled)
    store_tuple(scales_buffer, scales)
    store_tuple(params_buffer, params)
    store_tuple(config_buffer, config)
    cursors[0].is_paused = not min_row_value <= scales.max_row_value <= max_row_value


@cache
def _make_quantize_kernel(stat_width: int) -> Callable[..., None]:
    quantize_gradients = make_quantize_kernel(stat_width)

    @jit_specialization(stat_width)
    def quantize_chunk(
        chunk_index: int,
        _b: int,
        _c: int,
        thread_index: int,
        gradient_stats: HostArray,
        frequency_weights: HostArray | None,
        scales_buffer: HostArray,
        n_stats: int,
        out: HostArray,
    ) -> None:
        scales = load_tuple(scales_buffer, QuantizationScales)
        quantize_gradients(
            chunk_index, thread_index, gradient_stats, frequency_weights, scales, n_stats, out
        )

    return quantize_chunk


@jit_inline
def _list_rows(
    shard: int,
    _b: int,
    _c: int,
    thread_index: int,
    n_rows: int,
    frequency_weights: HostArray | None,
    row_indices: HostArray,
    node_ranges: HostArray,
) -> None:
    list_root_rows(shard, thread_index, n_rows, frequency_weights, row_indices, node_ranges)


@jit_inline
def _grow_tree(
    _a: int,
    tree_index: int,
    _c: int,
    thread_index: int,
    cursors: Records,
    trees_per_iteration: int,
    control_block: HostArray,
    kernels: HostArray,
    steps: Records,
    tree: TreeState,
    record: TreeRecord,
) -> None:
    """Grow a tree, and make it the latest of `record`."""
    index = cursors[0].iteration * trees_per_iteration + tree_index
    start = record.offsets[index]
    nodes, bitsets = record.nodes[start:], record.bitsets[get_bitset_start(record, start) :]
    n_nodes = grow_from_root(control_block, kernels, steps, tree, nodes, bitsets)
    record.latest[0], record.latest[1], record.offsets[index + 1] = n_nodes, start, start + n_nodes
