"""The CUDA backend.

`kernels` has the kernels' source, in Python; `generated.cu` is its translation, from which
`launcher` compiles each kernel on first use. `backend` and `data_operations` implement the backend
interface. `device_tree` owns a tree's arrays, and `tree_growth` launches all its levels. Those run
either inside `loop`, which keeps whole boosting iterations on the device, or from `tree_builder`,
for fits that need the host after each tree.

Data layout
-----------
Shapes are row-major. A feature block is up to 32 adjacent features; a "thread block" is CUDA's. A
statistic is a hessian, a gradient, or, if a limit needs one, a weight or a row count.

==============  =======  ================================================================
X_binned        uint8    (feature, row); bin 0 is for missing values
packed_bins     uint32   (feature block, row, word): a copy with four bins in a word
gradients       float64  (row,), and hessians only if needed; see `GradientSource`
limbs           int16    (pair, row, 2): the quantized statistics; see `LimbLayout`
row_nodes       uint8+   (row,): each row's node, in the narrowest type that fits
row_indices     int32    (row,), grouped by node; see `NodeRanges`
nodes           int64    (node,), level by level; see `common.node_format`
pool            int64    (slot, feature block, statistic, bin, feature): histograms
candidates               (node in the level, candidate); see `SplitCandidates`
==============  =======  ================================================================

Every sum over rows is an integer sum. The order of atomics, the order of a node's rows and the
launch configuration therefore cannot change a model, which is bit-identical to the CPU backend's.

The launches for one iteration
------------------------------
Each line gives a module in `kernels`, and then its kernels::

    tree_setup            prepare_tree: scales and split parameters, from the gradients' range
    quantization          initialize_root
    binning               pack_feature_blocks, if columns are sampled; see `sampled_features`
    for each level:
        partitioning      estimate_balances, partition_rows; except at the root
        feature_masks     if features are sampled or constrained
        if the nodes are large enough for pooled histograms, for each batch that fits the pool:
            histograms        prepare_histograms, build_histograms, compute_prefix_sums
            histogram_search  find_numerical_splits, find_categorical_splits
        otherwise:
            node_histograms   build_chunk_histograms
            row_search        find_small_node_splits, find_large_node_splits
        split_selection   apply_splits; or, under a leaf limit, the kernels of `best_first`
    leaf_sums             compute_leaf_sums
    iteration_record      record_tree, compute_newton_values
    gradients             evaluate_<loss>: the update, the loss, and the next gradients and range

The host does not know the tree's shape: it launches enough thread blocks for a full level, and
those without a node return immediately. The sequence is therefore the same for every iteration, and
runs as one CUDA graph (`graph_capture`).
"""
