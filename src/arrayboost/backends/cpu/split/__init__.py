"""Split finding: each node's best split over its allowed features.

A split's *score* is the sum over both children of G²/(H + l2), where G and H are a child's gradient
and hessian sums. Its *gain* is the excess over the *required score*, which is the node's unsplit
score plus any minimum gain. The formulas are in `common.split_math`. Every search here returns the
same split, to the bit, as the exhaustive one in `common.split_search`.

Data layout
-----------
histogram : flat int64
    One feature's prefix sums for one node. Element b of a statistic is the left child's sum if bins
    0 to b go left, and the last element is the node's total. Bin 0 holds the missing values, so
    subtracting element 0 sends them right. The layout is (statistic, bin), so that loops over
    thresholds vectorize. A *compact histogram* is (bin, statistic) and omits empty bins.
candidates : SplitCandidates
    The best split found so far: `scores[2 * i]` and `scores[2 * i + 1]` are candidate i's score and
    gain, and `splits[i]` is its packed split. Each node has one candidate per thread or feature
    range, so no locks are needed. Ties go to the smallest packed split, so the best of a node's
    candidates does not depend on thread scheduling.

Flow
----
Large nodes are searched from histograms. `histogram_search` builds each segment, derives the
sibling's by subtraction, and passes both to one of these while they are in the cache:

- `numerical`, for the thresholds of one feature;
- `categorical`, which sorts the categories and then searches them as thresholds;
- `sparse_blocks`, for blocks of eight sparse features.

Each first tests a cheap upper bound (see `threshold_screening` and `gain_bounds`), and computes
exact scores only for splits that might beat the candidate.

In a small node most bins are empty, and a forest tries few features. These searches read the node's
rows and touch only non-empty bins, as compact histograms:

- `row_search`, for dense input, with the shortcuts in `small_node_screening`;
- `batched_search`, for one node of a forest's tree at a time, from the sums in `bin_tables`;
- `sparse_search`, for `SparseBins`;
- `distributed_search`, which merges the non-empty bins of several workers.
"""
