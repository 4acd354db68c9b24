"""Tree growth: the row partition, the growth loop and the leaf sums.

Data layout
-----------
row_indices : (2, n_rows + PREFETCH_DISTANCE) uint32
    The sampled rows, ordered so that each node's are contiguous within a shard. Nodes at depth d
    use `row_indices[d % 2]`, so partitioning reads one buffer and writes the other.
shards
    The rows are divided once into contiguous *shards*, at most one per thread. A row never leaves
    its shard, so shards are partitioned in parallel with no merge step. `node_ranges[node, shard]`
    is the range of `row_indices` that holds the node's rows from that shard. These shards
    are unrelated to a distributed worker's `RowShard`.
steps, tree
    The current step and the nodes, which `growth_state` defines.

Flow
----
`builder.CpuTreeBuilder` implements the `TreeBuilder` interface. After `initialize_root`, it
alternates two parallel steps: `split.histogram_search` finds the newest nodes' splits, and
`partition` moves their rows to their children. There are two ways to drive this:

- In *fused growth*, `growth.grow_from_root` loops in compiled code, since a step can take less time
  than a call from Python. It splits one level at a time or, for best-first growth, one node.
- In *depthwise growth*, `arrayboost.tree.grower` calls the builder for each level. This serves
  trees with many small nodes, and distributed training. `row_driver` runs its searches from rows.

Most of a forest's trees use neither: `depth_first` grows each on one thread, in its own buffers.

`histogram_driver` allocates the histograms and registers the kernels for both. Finally `leaf_sums`
sums each leaf's statistics at higher precision.

`feature_masks`, `monotonic` and `topology` include kernels that run on the host for every backend.
"""
