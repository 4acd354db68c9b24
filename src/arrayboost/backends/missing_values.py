"""Detection of missing values in dense or sparse binned data."""

from itertools import pairwise

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray, to_host
from arrayboost.backends.records import SparseBins


def find_features_with_missing(X_binned: Array) -> HostArray:
    """Return the (n_features,) mask of features that have a row in bin 0."""
    n_features, n_rows = X_binned.shape
    if isinstance(X_binned, SparseBins):
        return np.bincount(X_binned.features[X_binned.bin_indices == 0], minlength=n_features) > 0
    if not n_rows:
        return np.zeros(n_features, bool)
    xp = ArrayDevice.from_array(X_binned).xp
    # Some versions of CuPy reduce with 32-bit offsets.
    bounds = [*range(0, n_features, 2**30 // n_rows or 1), n_features]
    min_bins = [xp.min(X_binned[first:stop, :], axis=1) for first, stop in pairwise(bounds)]
    return to_host(xp.concat(min_bins)) == 0
