"""The sizes of the histogram pool and of the other arrays of a tree builder.

`backends.interface` defines the pool, its slots, feature blocks and node groups.
"""

from arrayboost.backends.common.growth_rules import count_max_level_nodes, count_max_nodes
from arrayboost.backends.common.node_format import MAX_NODES
from arrayboost.backends.records import MAX_FEATURE_BLOCK_WIDTH, HistogramLayout
from arrayboost.data.shard import RowShard
from arrayboost.tree.params import TreeParams

POOL_BYTES = 256 << 20
SLOTS_PER_LEAF = 4
"""For best-first growth by levels, in which the splits that are later pruned take slots too."""


def compute_layout(
    shard: RowShard, n_features: int, n_block_features: int, n_bins: int, tree_params: TreeParams
) -> HistogramLayout:
    """The feature blocks cover `n_block_features`, which is at most `n_features`."""
    n_rows, n_gradients, n_stats = shard.n_rows, tree_params.n_gradients, tree_params.n_stats
    n_feature_blocks = -(-n_block_features // MAX_FEATURE_BLOCK_WIDTH)
    # Kernels read four features at a time.
    block_width = -(-n_block_features // (4 * n_feature_blocks)) * 4
    max_depth = max(1, min(tree_params.effective_max_depth, n_rows - 1))
    max_leaves = max(2, min(1 << min(max_depth, 32), n_rows))
    max_nodes = min(2 * max_leaves - 1, MAX_NODES)
    n_slots = min(1 << min(max_depth - 1, 32), 2 * n_rows)
    if tree_params.max_leaves:
        # To read a level's gains, the grower first splits all of its nodes.
        n_unselected = count_max_level_nodes(tree_params.max_leaves, max_depth)
        max_nodes = min(
            max_nodes, count_max_nodes(tree_params.max_leaves, max_depth) + n_unselected
        )
        n_slots = min(n_slots, SLOTS_PER_LEAF * tree_params.max_leaves)
    n_blocks_needed = n_feature_blocks * n_slots * tree_params.uses_pool
    n_histogram_blocks = max(
        1, min(n_blocks_needed, POOL_BYTES // (8 * n_stats * n_bins * block_width))
    )
    sizes = (
        shard.n_local_rows,
        n_features,
        n_bins,
        n_gradients,
        n_stats,
        n_feature_blocks,
        block_width,
    )
    return HistogramLayout(*sizes, max_depth, max_nodes, n_histogram_blocks)
