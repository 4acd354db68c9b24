"""Column subsampling for each tree. A sampled column brings all of its encoded features."""

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.feature_sampling import get_column_key
from arrayboost.backends.records import ColumnSampler


def create_column_sampler(feature_to_column: HostArray, fraction: float) -> ColumnSampler | None:
    """Return None if every column is sampled. Columns that give no feature are not counted."""
    if fraction == 1:
        return None
    _, columns, feature_counts = np.unique(
        feature_to_column, return_inverse=True, return_counts=True
    )
    n_columns = len(feature_counts)
    # The product is in single precision, so that it rounds down to XGBoost's count.
    n_sampled = max(1, int(np.float32(fraction) * np.float32(n_columns)))
    if n_sampled >= n_columns:
        return None
    max_features = int(np.sort(feature_counts)[-n_sampled:].sum())
    return ColumnSampler(columns.astype(np.int64), n_columns, n_sampled, max_features)


def sample_columns(sampler: ColumnSampler, tree_seed: int) -> HostArray:
    """Return the (n_features,) mask of the features of a uniformly random set of columns."""
    keys = get_column_key(tree_seed, np.arange(sampler.n_columns))
    max_key = np.partition(keys, sampler.n_sampled - 1)[sampler.n_sampled - 1]
    return (keys <= max_key)[sampler.feature_to_column]
