"""The passes over all rows that a boosting iteration makes before and after growing its tree.

In order:

1. `sampling.subsample_rows` selects the iteration's rows, if subsampling is on.
2. `gradients.make_gradient_kernel` (`lambdamart` for ranking) writes float64 `gradient_stats`, of
   shape (stat, row): the hessian first and then each gradient.
3. `gradients.apply_weights` multiplies them by the real-valued part of the sample weights.
4. `quantization.compute_gradient_range` measures them, and the caller derives scales from that.
5. `quantization.make_quantize_kernel` converts them to the integers that histograms sum.
6. After the tree is grown, `gradients.add_leaf_values` updates the raw predictions. Losses whose
   leaf values are quantiles get them from `group_quantiles`.
7. `gradients.make_loss_kernel` sums the loss.
"""
