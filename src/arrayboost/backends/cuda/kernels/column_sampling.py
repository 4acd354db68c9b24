"""The columns that a tree samples, and the indices of their features in the feature blocks."""

from cupyx import jit

from arrayboost.backends.common.feature_sampling import get_column_key
from arrayboost.backends.common.hashing import hash_random
from arrayboost.backends.common.primitives import Value
from arrayboost.backends.cuda.kernels.dialect import Int32Ptr, Int64Ptr, int64
from arrayboost.backends.cuda.kernels.threads import (
    WARPS_PER_BLOCK,
    get_thread_index,
    reduce_block_sum,
    scan_block_sum,
    sum_warp_results,
)
from arrayboost.backends.cuda.launch_config import THREADS_PER_BLOCK


def sample_columns(
    n_features: int,
    n_block_features: int,
    n_columns: int,
    n_sampled: int,
    feature_to_column: Int64Ptr,
    iteration_seed: Int64Ptr,
    seed_stream: int,
    block_features: Int32Ptr,
    feature_indices: Int32Ptr,
) -> None:
    """Write the arrays of `SampledFeatures`, with one thread block.

    The sample is that of `tree.column_sampling`.
    """
    warp_results = jit.shared_memory(int64, WARPS_PER_BLOCK)
    seed = hash_random(iteration_seed[0], seed_stream)
    key_limit = _find_key_limit(seed, n_columns, n_sampled, warp_results)
    n_listed = int64(0)
    for first_feature in range(0, n_features, THREADS_PER_BLOCK):
        feature = first_feature + get_thread_index()
        is_sampled = (
            feature < n_features and get_column_key(seed, feature_to_column[feature]) < key_limit
        )
        index = n_listed + scan_block_sum(int64(is_sampled), warp_results) - 1
        n_listed += sum_warp_results(warp_results, WARPS_PER_BLOCK)
        if is_sampled:
            block_features[index] = feature
        if feature < n_features:
            feature_indices[feature] = index if is_sampled else -1
    for unused in range(n_listed + get_thread_index(), n_block_features, THREADS_PER_BLOCK):
        block_features[unused] = n_features


def _find_key_limit(seed: int, n_columns: int, n_sampled: int, warp_results: Int64Ptr) -> Value:
    """Bisect for a value that exceeds exactly `n_sampled` keys, in about log2(n_columns) steps."""
    lower = int64(0)
    upper = int64(1) << 32
    while lower < upper:
        limit = (lower + upper) >> 1
        count = int64(0)
        for column in range(int64(get_thread_index()), n_columns, THREADS_PER_BLOCK):
            count += int64(get_column_key(seed, column) < limit)
        count = reduce_block_sum(count, warp_results)
        if count <= n_sampled:
            lower = limit
        if count >= n_sampled:
            upper = limit
    return lower
