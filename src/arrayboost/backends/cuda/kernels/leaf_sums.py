"""The end of a tree: each row's leaf, and the sums from which leaf values are computed."""

from cupyx import jit

from arrayboost.backends.common.fixed_point import quantize
from arrayboost.backends.cuda.kernels.arguments import (
    GradientSource,
    NodeIndices,
    RowRouter,
    RowWeights,
)
from arrayboost.backends.cuda.kernels.dialect import (
    AtomicInt64Ptr,
    Int32Ptr,
    Int64Ptr,
    QuantizationScalesPtr,
    int64,
    is_null,
    uint32,
    uint64,
)
from arrayboost.backends.cuda.kernels.partitioning import find_child, load_parent
from arrayboost.backends.cuda.kernels.row_state import (
    has_node_indices,
    load_stat,
    load_weight,
    store_node_index,
)
from arrayboost.backends.cuda.kernels.threads import (
    add_shared_uint64,
    get_global_thread_count,
    get_global_thread_index,
    get_lane_index,
    get_thread_index,
    load_shared_uint64,
)
from arrayboost.backends.cuda.launch_config import THREADS_PER_BLOCK


def initialize_tree_result(n_nodes: int, size: int, nodes: Int64Ptr, tree_result: Int64Ptr) -> None:
    """Copy `nodes` to the start of `tree_result`, and zero the sums that follow them."""
    index = get_global_thread_index()
    if index < size:
        tree_result[index] = nodes[index] if index < n_nodes else 0


def compute_leaf_sums(
    n_float_stats: int,
    n_nodes: int,
    n_shared_nodes: int,
    n_copies: int,
    router: RowRouter,
    parents: NodeIndices,
    node_map: Int32Ptr,
    leaves: NodeIndices,
    source: GradientSource,
    sample: RowWeights,
    scales: QuantizationScalesPtr,
    sums: AtomicInt64Ptr,
) -> None:
    """Write each row's leaf to any `leaves`, and add the in-bag rows to the zeroed `sums`.

    `parents` holds each row's leaf or that leaf's parent; `leaves` may be the same array. `sums` is
    (1 + n_float_stats, node): weight, hessian and gradients. The statistics are quantized again,
    since leaf values need more precision than histograms. Unless it is null, `node_map` converts
    `parents` to the indices of the pruned tree.

    A thread block accumulates in shared memory, as (low or high half, sum, copy). Lanes are spread
    over `n_copies`, a power of two, so that few contend for one address. That holds for the first
    `n_shared_nodes`. A tree that has more spreads its rows thinly, and they go directly to `sums`.
    """
    shared_sums = jit.shared_memory(uint32, None)
    n_rows = router.n_rows
    n_sums = (1 + n_float_stats) * n_shared_nodes
    high_offset = n_sums * n_copies
    for shared_index in range(get_thread_index(), 2 * high_offset, THREADS_PER_BLOCK):
        shared_sums[shared_index] = 0
    jit.syncthreads()
    for row in range(get_global_thread_index(), n_rows, get_global_thread_count()):
        leaf = load_parent(router, parents, row)
        if not is_null(node_map):
            leaf = node_map[leaf]
        if router.nodes[leaf] != 0:
            leaf = find_child(router, leaf, router.nodes[leaf], row)
        if has_node_indices(leaves):
            store_node_index(leaves, row, leaf)
        frequency = load_weight(sample.frequency, row)
        for stat_index in range(1 + n_float_stats if frequency > 0 else 0):
            addend = int64(load_weight(sample.quantized, row))
            if stat_index > 0:
                scale = scales[0].gradient if stat_index > 1 else scales[0].hessian
                addend = quantize(load_stat(source, stat_index - 1, n_rows, row), scale, frequency)
            if leaf < n_shared_nodes:
                index = stat_index * n_shared_nodes + leaf
                shared_index = index * n_copies + (get_lane_index() & (n_copies - 1))
                add_shared_uint64(shared_sums + shared_index, high_offset, uint64(addend))
            else:
                jit.atomic_add(sums, stat_index * n_nodes + leaf, uint64(addend))
    jit.syncthreads()
    for index in range(get_thread_index(), n_sums, THREADS_PER_BLOCK):
        total = uint64(0)
        for shared_index in range(index * n_copies, (index + 1) * n_copies):
            total += load_shared_uint64(shared_sums + shared_index, high_offset)
        if total != 0:
            jit.atomic_add(sums, index // n_shared_nodes * n_nodes + index % n_shared_nodes, total)
