"""The features of a tree's sampled columns, which alone fill the feature blocks.

Each tree packs their bins anew, so its histograms cost what they would if X had no other columns.
Masks and splits keep the original feature indices.
"""

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray
from arrayboost.backends.cuda.launcher import Launcher
from arrayboost.backends.records import ColumnSampler, HistogramLayout


class SampledFeatures:
    def __init__(
        self, device: ArrayDevice, launch: Launcher, layout: HistogramLayout, sampler: ColumnSampler
    ) -> None:
        self.launch, self.sampler, self.n_features = launch, sampler, layout.n_features
        self.feature_to_column = device.to_device(sampler.feature_to_column)
        n_block_features = layout.n_feature_blocks * layout.feature_block_width
        self._storage = device.empty(n_block_features + layout.n_features, np.int32)
        self.block_features = self._storage[:n_block_features]
        """The sampled features in increasing order, padded with `n_features`."""
        self.feature_indices = self._storage[n_block_features:]
        """Each feature's index in `block_features`, or -1."""

    def launch_sampling(self, iteration_seed: Array, seed_stream: int) -> None:
        """Draw the sample of the tree whose seed is `hash_random(iteration_seed, seed_stream)`."""
        sampler = self.sampler
        sizes = self.n_features, self.block_features.size, sampler.n_columns, sampler.n_sampled
        inputs = self.feature_to_column, iteration_seed, seed_stream
        self.launch("sample_columns", 1, *sizes, *inputs, self.block_features, self.feature_indices)

    def upload_mask(self, feature_mask: HostArray) -> None:
        """Use a sample that the host drew. The previous tree must have been synchronized."""
        features = np.flatnonzero(feature_mask)
        padding = np.full(self.block_features.size - len(features), self.n_features)
        indices = np.where(feature_mask, np.cumsum(feature_mask) - 1, -1)
        # CUDA may read the source asynchronously, so it is kept until the next call.
        self._pending_upload = np.concatenate([features, padding, indices]).astype(np.int32)
        self._storage.set(self._pending_upload)
