"""Histogram construction, which takes most of a large fit's time.

A node's histogram holds, for each bin of each feature, the sum of each statistic over the node's
rows. The statistics are the hessian, the gradients, and optionally a weight and a count. They are
quantized to integers, so sums are exact and depend on neither the row order nor the thread count.

Data layout
-----------
quantized_gradients : (n_stat_blocks, n_rows * stat_width) int16, int32 or int64
    A *stat block* interleaves `stat_width` statistics by row, so one vector load fetches them all.
    `stat_width` is 2 for a hessian and one gradient, and otherwise 4.
feature groups
    The features that one thread accumulates in one pass over a node's rows. `X_binned` is
    column-major, which suits row partitioning, so each group has a row-major copy of its bins:

    - A *dense group* has up to 64 byte columns. A column is one feature, or several *packed
      features* with few bins each, whose bin indices are the mixed-radix digits of the byte.
    - A *sparse group* lists, for each row, only the features that are not in their *default bin*
      (the most frequent one). The default bin's sum is the node's total minus the other bins.
accumulators : (n_threads, n_stat_blocks, n_accumulator_bins * stat_width) int32 or int64
    Each thread's plain per-bin sums for the group that it is working on, with the statistics
    interleaved as in `quantized_gradients`. They are all zero between work items.
histograms : flat int64, ordered (segment, statistic, bin)
    Prefix sums over the bins, which is what the split search reads. A *segment* is the unit of
    that search: one feature, or several blocks of eight sparse features (see `block_layout`).
    Its bin count is padded to a multiple of `BINS_PER_VECTOR`.

Feature groups and blocks of sparse features are not the *feature blocks* of `backends.interface`.
On the CPU, only the searches from rows use those.

Flow
----
Once per fit, `feature_groups` assigns features to groups and `row_major` copies their bins. If
columns are sampled, `sampled_features` updates the dense groups for each tree. Then, for each node
and group, `split.histogram_search` calls the kernels in `accumulation`:

1. `accumulate_dense_rows` or `accumulate_sparse_rows` adds the node's rows to the accumulator.
2. `unpack_features`, `restore_default_bins` or `broadcast_totals` completes the accumulator.
3. `flush_feature` or `flush_block_segment` turns one segment into prefix sums and zeroes its part
   of the accumulator. That segment is searched at once, while it is in the L1 cache.

In the smallest nodes, `small_nodes` replaces those steps for the features of dense groups.
"""
