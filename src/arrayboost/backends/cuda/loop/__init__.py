"""Boosting that stays on the device: the CUDA implementation of `backends.fused_boosting`.

An iteration is a fixed sequence of kernel launches, which runs as one CUDA graph. Every value that
the host would compute between two passes, such as a scale or a leaf value, is computed by a small
kernel from the same rule in `backends.common`. What the host needs is written to a `Record`.

    batches            submits iterations, and downloads a batch of records in one synchronization
    concurrent         runs several boosters side by side
    gradient_boosting  the launches of one iteration; `adaboost` has AdaBoost's
    metrics            those for a built-in metric: the inverse link, the terms and their sums
    objectives         those for a loss: gradients, leaf values, the update and the loss sum;
                       `elementwise`, `robust`, `per_output` and `ranking` implement it
    trees              those for a tree: its parameters, its levels and its leaf sums
    validation         those for a validation set: its raw predictions, its loss and its metrics

A constructor allocates arrays and adds record fields. A method named `launch_*` only launches
kernels, as `graph_capture` requires.
"""
