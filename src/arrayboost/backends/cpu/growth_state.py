"""The state of the tree being grown, which the `split` and `tree` kernels share."""

from typing import NamedTuple

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.records import Records

STEP = np.dtype(
    [
        # The kernel to run next, its number of work items, and the rows that they cover.
        ("kernel", np.int64),
        ("n_items", np.int64),
        ("n_rows", np.int64),
        # The step's nodes are range(start, stop). They are the newest, and are all at `depth`.
        ("start", np.int64),
        ("stop", np.int64),
        ("depth", np.int64),
        ("n_node_groups", np.int64),
        # Work items per (node group, feature group) pair: 1, or one for each shard.
        ("items_per_pair", np.int64),
        # Fused growth sets both flags. Depthwise growth builds, may allreduce, and then searches.
        ("builds_histograms", np.int64),
        ("searches_splits", np.int64),
        ("n_slots_used", np.int64),
        # The node for row 0 of the (node, feature) mask, or NONE if every feature is allowed.
        ("first_masked_node", np.int64),
    ]
)
"""One parallel step of tree growth. Kernels receive it as the one-element array `steps`."""

NODE_INFO = np.dtype(
    [
        # The best split found, which best-first growth may never apply, or NONE.
        ("split", np.int64),
        ("gain", np.float64),
        ("parent", np.int32),
        ("depth", np.int32),
        # The slot of the node's histogram or, until that is built, of its parent's. May be NONE.
        ("slot", np.int32),
        # The node's index in level order. The second field is the inverse permutation.
        ("level_order_index", np.int32),
        ("creation_index", np.int32),
        # Whether the node's row ranges are valid. Rows are not partitioned by the last splits.
        ("has_rows", np.int32),
    ]
)

NODE_GROUP = np.dtype(
    [
        # The node whose histogram is built from its rows, and where to store it, or NONE.
        ("node", np.int32),
        ("slot", np.int32),
        # The sibling whose histogram is the parent's minus that one, or NONE.
        ("sibling", np.int32),
        ("parent_slot", np.int32),
        # Whether the sibling's histogram is stored, overwriting the parent's.
        ("stores_sibling", np.int32),
        # Whether each shard of the node's rows is a separate work item.
        ("is_sharded", np.int32),
        # Whether the dense features' histograms are built by `histogram.small_nodes`.
        ("is_small", np.int32),
    ]
)


class TreeState(NamedTuple):
    """Arrays indexed by node, in order of creation. A right child follows its left sibling."""

    nodes: HostArray
    """Packed node words, as `node_format` defines them."""
    bitsets: HostArray
    """Four words per node, with a bit for each category that goes left."""
    node_info: Records
    node_ranges: HostArray
    """(node, shard, 2): the start and stop of the node's rows in `row_indices`."""


@jit_inline
def count_node_rows(node_ranges: HostArray, node: int) -> int:
    n_rows = 0
    for shard in range(node_ranges.shape[1]):
        n_rows += node_ranges[node, shard, 1] - node_ranges[node, shard, 0]
    return n_rows
