"""The training loop, the algorithms that it runs, its callbacks, and automatic tuning.

An estimator creates a `TrainingAlgorithm` and passes it to `TrainingRun.train`, which resumes any
warm start, runs `loop.train` and builds the `Model`. Throughout, `raw` is a `RawDataset` and `data`
a `BinnedDataset`.
"""
