"""Row partitioning: each row moves to a child, and the children's rows are listed.

`row_nodes` holds each row's node. Rows are visited in storage order, so the lanes of a warp share
the memory sectors of the few features that they test, and the last level yields the leaves.

Histograms need a node's rows as a list: a range of `row_indices` (see `NodeRanges`). With histogram
subtraction only the smaller of two siblings is listed. Which one that is affects speed alone, so it
is estimated from a sample of rows.
"""

from cupyx import jit

from arrayboost.backends.common.node_format import (
    CATEGORICAL_SPLIT,
    get_bin_threshold,
    get_bitset_index,
    get_feature,
    get_left_child,
    select_child,
)
from arrayboost.backends.common.primitives import Value
from arrayboost.backends.cuda.kernels.arguments import NodeIndices, NodeRanges, RowRouter
from arrayboost.backends.cuda.kernels.dialect import Int32Ptr, int32, int64, is_null
from arrayboost.backends.cuda.kernels.row_state import (
    has_node_indices,
    load_node_index,
    store_node_index,
)
from arrayboost.backends.cuda.kernels.threads import (
    get_block_index,
    get_global_thread_index,
    get_thread_index,
)
from arrayboost.backends.cuda.launch_config import (
    MAX_PARTITION_ROWS_PER_THREAD,
    MAX_SHARED_PARTITION_NODES,
    SIZE_SAMPLE_RUN_ROWS,
    THREADS_PER_BLOCK,
)


def estimate_balances(
    sample_size: int, router: RowRouter, parents: NodeIndices, balances: Int32Ptr
) -> None:
    """Add to `balances[left child]` its sampled rows, minus those of its sibling.

    The sample is evenly spaced runs of consecutive rows. `sample_size` is at most `router.n_rows`.
    """
    index = get_global_thread_index()
    if index < sample_size:
        offset = index % SIZE_SAMPLE_RUN_ROWS
        row = (index - offset) * router.n_rows // sample_size + offset
        parent = load_parent(router, parents, row)
        node = router.nodes[parent]
        if node != 0:
            is_left = find_child(router, parent, node, row) == get_left_child(node)
            jit.atomic_add(balances, get_left_child(node), 1 if is_left else -1)


def partition_rows(
    depth: int,
    rows_per_thread: int,
    router: RowRouter,
    parents: NodeIndices,
    row_nodes: NodeIndices,
    balances: Int32Ptr,
    ranges: NodeRanges,
    row_indices: Int32Ptr,
) -> None:
    """Move the rows of the split nodes at `depth - 1` to their children, and list them.

    `parents` is `row_nodes`, or null below the root. If `balances` is null all children are listed,
    and otherwise those that `select_smaller_child` gives.

    The children's ranges must be empty and lie at the two ends of their parent's, as `apply_splits`
    leaves them. They grow towards each other, so no counting pass is needed. The order within a
    node is not deterministic, which does not affect integer sums.

    A thread block ranks its rows within each child in shared memory, and then reserves each child's
    output with one atomic. On a very wide level each row reserves its own, with little contention.
    """
    counts = jit.shared_memory(int32, MAX_SHARED_PARTITION_NODES)
    # For a listed row: its child's position in the level, shifted left by 16, plus its rank.
    entries = jit.shared_memory(int32, MAX_PARTITION_ROWS_PER_THREAD * THREADS_PER_BLOCK)
    first_child = ranges.level_offsets[depth]
    n_children = ranges.level_offsets[depth + 1] - first_child
    if n_children == 0:
        return
    n_counts = n_children if n_children <= MAX_SHARED_PARTITION_NODES else 0
    for position in range(get_thread_index(), n_counts, THREADS_PER_BLOCK):
        counts[position] = 0
    jit.syncthreads()
    first_row = get_block_index() * rows_per_thread * THREADS_PER_BLOCK
    n_block_rows = int32(min(rows_per_thread * THREADS_PER_BLOCK, router.n_rows - first_row))
    for index in range(get_thread_index(), n_block_rows, THREADS_PER_BLOCK):
        row = first_row + index
        parent = load_parent(router, parents, row)
        node = router.nodes[parent]
        entries[index] = -1
        if node != 0:
            child = find_child(router, parent, node, row)
            store_node_index(row_nodes, row, child)
            if is_null(balances) or child == select_smaller_child(balances, get_left_child(node)):
                if n_counts > 0:
                    rank = jit.atomic_add(counts, child - first_child, 1)
                    entries[index] = ((child - first_child) << 16) | rank
                else:
                    row_indices[_reserve_rows(ranges, child, 1)] = row
    jit.syncthreads()
    for position in range(get_thread_index(), n_counts, THREADS_PER_BLOCK):
        if counts[position] > 0:
            counts[position] = _reserve_rows(ranges, first_child + position, counts[position])
    jit.syncthreads()
    for index in range(get_thread_index(), n_block_rows, THREADS_PER_BLOCK):
        entry = entries[index]
        if entry >= 0:
            row_indices[counts[entry >> 16] + (entry & 0xFFFF)] = first_row + index


def _reserve_rows(ranges: NodeRanges, child: int, row_count: int) -> Value:
    """Raise a left child's stop or lower a right child's start, and return the first new index."""
    if child & 1:  # Left children have odd indices.
        return jit.atomic_add(ranges.stops, child, row_count)
    return jit.atomic_add(ranges.starts, child, -row_count) - row_count


def select_smaller_child(balances: Int32Ptr, left_child: int) -> Value:
    return left_child + int64(balances[left_child] > 0)


def load_parent(router: RowRouter, parents: NodeIndices, row: int) -> Value:
    """Return the row's node. Nothing has written `parents` if it is null or the root is a leaf."""
    if has_node_indices(parents) and router.nodes[0] != 0:
        return load_node_index(parents, row)
    return 0


def find_child(router: RowRouter, node_index: int, node: int, row: int) -> Value:
    bin_index = int64(router.X_binned[get_feature(node) * router.n_rows + row])
    is_categorical = get_bin_threshold(node) == CATEGORICAL_SPLIT
    word = router.bitsets[get_bitset_index(node, node_index, bin_index)] if is_categorical else 0
    return int32(select_child(node, bin_index, word))


def find_interval(sorted_offsets: Int32Ptr, start: int, stop: int, value: int) -> Value:
    """Return the last i in range(start, stop) with sorted_offsets[i] <= value, or else `start`."""
    while stop - start > 1:
        middle = start + ((stop - start) >> 1)
        if sorted_offsets[middle] <= value:
            start = middle
        else:
            stop = middle
    return start


def count_node_rows(ranges: NodeRanges, node: int) -> Value:
    return int64(ranges.stops[node] - ranges.starts[node])
