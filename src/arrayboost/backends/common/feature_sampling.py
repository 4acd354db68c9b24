"""The sampling of features for a node and of columns for a tree, compiled by Numba and CUDA."""

from arrayboost.backends.common.hashing import (
    get_permutation_start,
    get_permutation_stride,
    hash_random,
)
from arrayboost.backends.common.node_format import pack_split
from arrayboost.backends.common.primitives import Value
from arrayboost.backends.common.split_math import pack_feature_rank
from arrayboost.backends.records import FeatureSampler

_COLUMN_STREAM = 2**32 - 1
"""The random stream of a tree's columns. The streams from 0 belong to its levels."""


def get_column_key(tree_seed: int, column: Value) -> Value:
    """A tree samples the columns with the smallest of these distinct 32-bit keys."""
    return hash_random(hash_random(tree_seed, _COLUMN_STREAM), column)


def get_next_feature(feature: int, stride: int, n_features: int, sampler: FeatureSampler) -> Value:
    """Advance in a node's permutation, skipping values that are not feature indices."""
    while True:
        feature += stride if feature + stride < sampler.prime else stride - sampler.prime
        if feature < n_features:
            return feature


def mark_sampled_features(
    is_sampled: Value, position: int, n_features: int, sampler: FeatureSampler
) -> None:
    feature = get_permutation_start(sampler.seed, position, sampler.prime)
    stride = get_permutation_stride(sampler.seed, position, sampler.prime)
    for _rank in range(sampler.n_sampled):
        feature = get_next_feature(feature, stride, n_features, sampler)
        is_sampled[feature] = True


def count_kept_features(n_allowed: Value, n_sampled: int, n_features: int) -> Value:
    """Return the fraction `n_sampled / n_features` of a node's allowed features, rounded up."""
    return (n_allowed * n_sampled + n_features - 1) // n_features


def pack_feature_tag(feature: int, rank: int, sampler: FeatureSampler) -> Value:
    """Return a split that holds only `feature` and, if features are shuffled, its `rank`."""
    split = pack_split(feature, 0, 0)
    return (
        pack_feature_rank(split, rank, sampler.n_sampled)
        if sampler.shuffle_features != 0
        else split
    )


def is_search_finished(rank: int, score: float, sampler: FeatureSampler) -> bool:
    """Whether a node whose best score is `score` skips the features from `rank` on."""
    return rank >= sampler.n_sampled and (score >= 0 or sampler.shuffle_features == 0)
