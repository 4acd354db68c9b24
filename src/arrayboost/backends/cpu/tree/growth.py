"""The compiled growth loop, and the serial work between its parallel steps.

Steps alternate between `FIND_SPLITS` and `PARTITION_ROWS`. After a search, `advance_tree` applies
splits and creates children. After a partition, it plans which histograms to build and store.
Best-first growth splits exactly one node per step, since a step costs only microseconds.
"""

from typing import NamedTuple

from arrayboost.arrays import HostArray
from arrayboost.backends.common.feature_sampling import mark_sampled_features
from arrayboost.backends.common.growth_rules import (
    derive_level_sampler,
    get_leaf_priority,
    get_level_zero_gain_policy,
    is_leaf_splittable,
    sample_threshold_params,
)
from arrayboost.backends.common.node_format import (
    CATEGORICAL_SPLIT,
    get_bin_threshold,
    get_left_child,
    pack_node,
)
from arrayboost.backends.common.primitives import to_int
from arrayboost.backends.common.split_math import NO_SPLIT
from arrayboost.backends.common.split_search import (
    accept_candidate,
    find_best_candidate,
    reset_candidate,
)
from arrayboost.backends.cpu.decorators import jit_inline, jit_kernel
from arrayboost.backends.cpu.growth_state import TreeState, count_node_rows
from arrayboost.backends.cpu.records import NONE, Record, Records, load_tuple
from arrayboost.backends.cpu.threading.dispatch import (
    ADVANCE_TREE,
    COMPUTE_STEP_MASKS,
    FIND_SPLITS,
    PARTITION_ROWS,
    call_kernel,
    run_kernel_parallel,
)
from arrayboost.backends.fused_growth import TreeGrowthConfig
from arrayboost.backends.records import SplitCandidates

_MIN_ROWS_FOR_PARALLEL_PARTITION = 2048


class GrowthSizes(NamedTuple):
    max_depth: int
    n_threads: int
    n_feature_groups: int
    n_slots: int
    min_rows_to_store: int
    min_rows_to_shard: int
    max_small_node_rows: int
    """If every feature is searched."""


@jit_inline
def grow_from_root(
    control_block: HostArray,
    kernels: HostArray,
    steps: Records,
    tree: TreeState,
    nodes: HostArray,
    bitsets: HostArray,
) -> int:
    """Grow a tree whose root's rows are listed, and return its node count.

    The tree is written in level order to `nodes` and, if it has more than one bitset, to `bitsets`.
    """
    step = steps[0]
    tree.nodes[0], tree.node_info[0].slot = 0, NONE
    step.start, step.stop, step.depth, step.n_slots_used = 0, 1, 0, 0
    step.kernel, step.builds_histograms, step.searches_splits = PARTITION_ROWS, 1, 1
    while True:
        call_kernel(kernels, ADVANCE_TREE, 0, 0, 0, 0)
        if step.kernel == FIND_SPLITS and kernels[COMPUTE_STEP_MASKS, 0]:
            call_kernel(kernels, COMPUTE_STEP_MASKS, 0, 0, 0, 0)
        if step.n_items == 0:
            _copy_in_level_order(tree, step.stop, nodes, bitsets)
            return int(step.stop)
        if step.n_items == 1 or (
            step.kernel == PARTITION_ROWS and step.n_rows < _MIN_ROWS_FOR_PARALLEL_PARTITION
        ):
            for work_index in range(step.n_items):
                call_kernel(kernels, step.kernel, work_index, 0, 0, 0)
        else:
            run_kernel_parallel(control_block, step.n_items, kernels, step.kernel)


@jit_inline
def _copy_in_level_order(
    tree: TreeState, n_nodes: int, nodes: HostArray, bitsets: HostArray
) -> None:
    """The bitsets of all but categorical splits become 0."""
    for index in range(n_nodes):
        node = tree.node_info[index].creation_index
        split = tree.nodes[node]
        left = tree.node_info[get_left_child(split)].level_order_index
        nodes[index] = pack_node(split, to_int(left))
        for word in range(4 if len(tree.bitsets) > 4 else 0):
            is_categorical = get_bin_threshold(split) == CATEGORICAL_SPLIT
            bitsets[4 * index + word] = tree.bitsets[4 * node + word] * is_categorical


run_growth = jit_kernel(grow_from_root)


@jit_inline
def advance_tree(
    _a: int,
    _b: int,
    _c: int,
    thread_index: int,
    steps: Records,
    config_buffer: HostArray,
    params_buffer: HostArray,
    sizes: GrowthSizes,
    tree: TreeState,
    node_groups: Records,
    feature_mask: HostArray,
    candidates: SplitCandidates,
) -> None:
    """Replace the completed `steps[0]` by the next step. `n_items` is 0 if the tree is finished."""
    step, config = steps[0], load_tuple(config_buffer, TreeGrowthConfig)
    if step.kernel == FIND_SPLITS:
        step.n_rows = _apply_next_splits(step, config, sizes, tree, candidates)
        step.kernel, step.n_items = PARTITION_ROWS, tree.node_ranges.shape[1] * (step.n_rows > 0)
        if step.n_rows == 0:
            _compute_level_order(tree)
    else:
        _set_level_params(step, config, params_buffer, feature_mask)
        max_small_rows = (
            sizes.max_small_node_rows * feature_mask.shape[1] // config.sampler.n_sampled
        )
        _plan_node_groups(step, sizes, max_small_rows, tree, node_groups)
        for candidate in range((step.stop - step.start) * sizes.n_threads):
            reset_candidate(candidates.scores, candidates.splits, candidate)
        step.kernel = FIND_SPLITS
        step.n_items = step.items_per_pair * step.n_node_groups * sizes.n_feature_groups


@jit_inline
def _apply_next_splits(
    step: Record,
    config: TreeGrowthConfig,
    sizes: GrowthSizes,
    tree: TreeState,
    candidates: SplitCandidates,
) -> int:
    """Split the searched level, or the best leaf, and make the children the step's nodes.

    Returns their row count, or 0 if the tree is finished. Children at `max_depth` need no search,
    so best-first growth goes straight on to the next leaf.
    """
    for node in range(step.start, step.stop):
        first_candidate = (node - step.start) * sizes.n_threads
        _record_best_split(tree, node, candidates, first_candidate, sizes.n_threads)
    while True:
        start, stop, n_rows = step.start, step.stop, 0
        if config.max_leaves:
            start = _find_best_leaf(tree, step.stop)
            stop = start + 1
            if start == NONE:
                return 0
        step.start, step.depth = step.stop, tree.node_info[start].depth + 1
        for node in range(start, stop):
            if tree.node_info[node].split >= 0:
                _create_children(tree, node, step.stop)
                step.stop += 2
                n_rows += count_node_rows(tree.node_ranges, node)
        if step.stop == 2 * config.max_leaves - 1:
            return 0
        if step.depth < sizes.max_depth:
            return n_rows
        if not config.max_leaves:
            return 0


@jit_inline
def _record_best_split(
    tree: TreeState, node: int, candidates: SplitCandidates, first: int, n_candidates: int
) -> None:
    best = find_best_candidate(candidates.scores, candidates.splits, first, n_candidates)
    info = tree.node_info[node]
    info.split, info.gain, tree.nodes[node] = NONE, candidates.scores[2 * best + 1], 0
    if candidates.splits[best] >= 0:
        info.split = accept_candidate(
            candidates.splits, candidates.bitsets, best, tree.bitsets, node
        )


@jit_inline
def _create_children(tree: TreeState, node: int, left: int) -> None:
    parent_info = tree.node_info[node]
    tree.nodes[node] = pack_node(parent_info.split, left)
    for child in range(left, left + 2):
        info, tree.nodes[child] = tree.node_info[child], 0
        info.parent, info.depth, info.slot = node, parent_info.depth + 1, parent_info.slot
        info.split, info.gain, info.has_rows = NONE, NO_SPLIT, 0


@jit_inline
def _find_best_leaf(tree: TreeState, n_nodes: int) -> int:
    """Return the splittable leaf with the smallest `get_leaf_priority`, or `NONE`."""
    best, best_gain = NONE, 0.0
    for node in range(n_nodes):
        gain = tree.node_info[node].gain
        # The gain is the leading key, so the first test rejects most nodes.
        if gain < best_gain or tree.nodes[node] or not is_leaf_splittable(gain):
            continue
        if best == NONE or _has_priority(tree.node_info, node, best):
            best, best_gain = node, gain
    return best


@jit_inline
def _has_priority(node_info: Records, node: int, other: int) -> bool:
    info, other_info = node_info[node], node_info[other]
    if info.gain == other_info.gain and info.depth == other_info.depth:
        # Creation order runs from left to right only between siblings, so compare ancestors.
        while node_info[node].parent != node_info[other].parent:
            node, other = node_info[node].parent, node_info[other].parent
    priority = get_leaf_priority(info.gain, info.depth, node)
    return priority < get_leaf_priority(other_info.gain, other_info.depth, other)


@jit_inline
def _compute_level_order(tree: TreeState) -> None:
    """Search breadth-first, with the `creation_index` fields as the queue."""
    node_info, index, n_queued = tree.node_info, 0, 1
    while index < n_queued:
        node = node_info[index].creation_index
        node_info[node].level_order_index, left = index, get_left_child(tree.nodes[node])
        if left:
            node_info[n_queued].creation_index = left
            node_info[n_queued + 1].creation_index = left + 1
            n_queued += 2
        index += 1


@jit_inline
def _set_level_params(
    step: Record, config: TreeGrowthConfig, params_buffer: Records, feature_mask: HostArray
) -> None:
    """Apply `growth_rules` for the step's depth, and sample each of its nodes' features."""
    params, sampler = params_buffer[0], derive_level_sampler(config.sampler, step.depth)
    params.zero_gain_policy = get_level_zero_gain_policy(
        config.split_params.zero_gain_policy, step.depth
    )
    params.n_thresholds, params.phase = sample_threshold_params(
        sampler.seed, config.random_thresholds
    )
    step.first_masked_node, n_features = NONE, feature_mask.shape[1]
    if sampler.n_sampled < n_features:
        step.first_masked_node = step.start
        for position in range(step.stop - step.start):
            for feature in range(n_features):
                feature_mask[position, feature] = False
            mark_sampled_features(feature_mask[position], position, n_features, sampler)


@jit_inline
def _plan_node_groups(
    step: Record, sizes: GrowthSizes, max_small_rows: int, tree: TreeState, node_groups: Records
) -> None:
    """Write the step's `NODE_GROUP` records, and assign histogram slots.

    Two siblings form one group if their parent has a slot. A node gets a slot if it is sharded, or
    if its children will be searched and it has at least `min_rows_to_store` rows.
    """
    ranges, searches_children = tree.node_ranges, step.depth + 1 < sizes.max_depth
    step.n_node_groups, step.items_per_pair, first = 0, 1, step.start
    while first < step.stop:
        group, node = node_groups[step.n_node_groups], first
        parent_slot = tree.node_info[first].slot
        group.sibling, group.parent_slot = NONE, parent_slot
        if parent_slot != NONE:
            node += count_node_rows(ranges, first + 1) < count_node_rows(ranges, first)
            group.sibling = 2 * first + 1 - node
            is_large = count_node_rows(ranges, group.sibling) >= sizes.min_rows_to_store
            group.stores_sibling = searches_children and is_large
            sibling_info = tree.node_info[group.sibling]
            sibling_info.slot = parent_slot if group.stores_sibling else NONE
            sibling_info.has_rows = 1
        n_rows, has_free_slot = count_node_rows(ranges, node), step.n_slots_used < sizes.n_slots
        group.node, group.slot = node, NONE
        group.is_sharded = has_free_slot and n_rows >= sizes.min_rows_to_shard
        should_store = has_free_slot and searches_children and n_rows >= sizes.min_rows_to_store
        if group.is_sharded or should_store:
            group.slot = step.n_slots_used
            step.n_slots_used += 1
        # An empty sample's root is not small: if `max_small_rows` is 0, that kernel is absent.
        group.is_small = 0 < n_rows <= max_small_rows and group.slot == NONE == group.sibling
        if group.is_sharded:
            step.items_per_pair = ranges.shape[1]
        tree.node_info[node].slot, tree.node_info[node].has_rows = group.slot, 1
        step.n_node_groups += 1
        first += 1 + (parent_slot != NONE)


@jit_kernel
def split_level(
    tree: TreeState,
    start: int,
    stop: int,
    candidates: SplitCandidates,
    candidates_per_node: int,
    split_mask: HostArray,
) -> int:
    """Split the nodes `range(start, stop)` in depthwise growth, and return the new node count.

    `split_mask` has one element per node, or a single element for all of them.
    """
    n_nodes = stop
    for position in range(stop - start):
        node, first_candidate = start + position, position * candidates_per_node
        _record_best_split(tree, node, candidates, first_candidate, candidates_per_node)
        if tree.node_info[node].split >= 0 and split_mask[min(position, len(split_mask) - 1)]:
            _create_children(tree, node, n_nodes)
            n_nodes += 2
    return n_nodes
