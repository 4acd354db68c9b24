"""Batches of whole boosting iterations in one compiled call; see `backends.fused_boosting`.

`booster` composes an iteration as a `Program`, from the instructions of these modules:

    objective    the raw predictions of one data set, and their gradients
    loss_sums    the loss after each iteration
    sketch       the gradients that a tree with vector leaves is grown on
    statistics   the range and the leaf sums of an array of gradients
    tree_growth  quantization, growth, and each row's leaf
    tree_record  leaf values, and the batch's record of finished trees
    dispersion   the penalty of categorical splits

Their kernels only fetch what changes between iterations, such as seeds and scales. They then call
the kernels that the Python loop calls, and the rules in `backends.common`.

Most take a *position* as their operand: the index of an output in the iteration's `output_order`.
That order is the identity, unless a sketch shuffles it.
"""
