"""Counter-based random numbers.

Each number is a hash of a seed and an index, so it does not depend on the order of evaluation, the
number of threads or the backend.
"""

from arrayboost.backends.common.node_format import LOW_32_BITS
from arrayboost.backends.common.primitives import Value, to_int


def mix_bits(x: Value) -> Value:
    """Permute the 32-bit integers. Both multipliers are below 2**31, so int64 cannot overflow."""
    first_mix = ((x ^ (x >> 16)) * 0x21F0AAAD) & LOW_32_BITS
    second_mix = ((first_mix ^ (first_mix >> 15)) * 0x735A2D97) & LOW_32_BITS
    return second_mix ^ (second_mix >> 15)


def hash_random(seed: Value, index: Value) -> Value:
    """Return the 32-bit random number at `index`. For one `seed`, no two indices collide."""
    return mix_bits((mix_bits(index ^ seed) + seed + 0x3C6EF372) & LOW_32_BITS)


def subsample_frequency_weight(
    frequency_weights: Value, row: Value, seed: int, cutoff: int
) -> Value:
    """Return the row's frequency weight with probability `cutoff / 2**32`, and otherwise 0."""
    return to_int(frequency_weights) * to_int(hash_random(seed, row) < cutoff)


def sample_stratified_row(index: Value, n_rows: int, size: int, seed: int) -> Value:
    """Return a random row from range `index`, of `size` ranges of nearly equal length."""
    start = index * n_rows // size
    return start + hash_random(seed, index) % ((index + 1) * n_rows // size - start)


def get_permutation_start(seed: int, position: Value, prime: int) -> Value:
    """Return the start of the feature permutation of the node at `position` in its level.

    The permutation is `(start + k * stride) % prime` for k = 1, 2, ..., without the values that are
    not feature indices. Every pair of features is about equally likely to be sampled.
    """
    return hash_random(hash_random(seed, position), 0) % prime


def get_permutation_stride(seed: int, position: Value, prime: int) -> Value:
    return hash_random(hash_random(seed, position), 1) % (prime - 1) + 1
