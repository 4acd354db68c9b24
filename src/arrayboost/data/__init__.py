"""The path from the user's input to a binned dataset.

1. `validation` and `frames` wrap X in an `InputMatrix`, a view that is read in blocks or columns.
2. `RawDataset` adds y, weights and offsets, and assigns the rows to `folds`.
3. `encoding` converts each column to numeric features, using `text` to parse numbers and dates.
4. `binning` converts each feature to bin indices. `fitting` learns the parameters of both steps.

The result is a `BinnedDataset`, whose `BinMapper` repeats steps 3 and 4 at prediction time.
Only `validation` imports scikit-learn.
"""
