"""The packed representation of a tree node.

A node is one int64, and a leaf is 0:

    bits 32-62  index of the left child; the right child is the next node
    bits  9-31  feature
    bits  1-8   bin_threshold
    bit   0     missing_go_right

A row goes left if `missing_go_right <= bin_index <= bin_threshold`. Bin 0 holds the missing values,
so the same comparison routes them. A `bin_threshold` of `CATEGORICAL_SPLIT` means that the node has
a bitset instead: four int64 words with one bit per bin, set if the bin goes left.

A split is a node without its child index. Among splits with equal scores the smallest integer wins:
the lowest feature, then the lowest bin. During the search, the upper bits may hold the feature's
rank in a random permutation, which then breaks ties first.
"""

from arrayboost.backends.common.primitives import Value, to_int, where

MAX_FEATURES = 1 << 23
MAX_NODES = (1 << 31) - 1
LOW_32_BITS = 0xFFFFFFFF
CATEGORICAL_SPLIT = 255


def pack_split(feature: Value, bin_threshold: Value, missing_go_right: Value) -> Value:
    return (feature << 9) | (bin_threshold << 1) | missing_go_right


def pack_node(split: Value, left_child: Value) -> Value:
    return (split & LOW_32_BITS) | (left_child << 32)


def get_left_child(node: Value) -> Value:
    return node >> 32


def get_feature(node: Value) -> Value:
    return (node >> 9) & (MAX_FEATURES - 1)


def get_bin_threshold(node: Value) -> Value:
    return (node >> 1) & 255


def get_missing_go_right(node: Value) -> Value:
    return node & 1


def send_missing_to_heavier_child(node: Value, left_weight: Value, right_weight: Value) -> Value:
    return node & ~1 | (left_weight < right_weight)


def goes_left(bin_index: Value, missing_go_right: Value, bin_threshold: Value) -> Value:
    return (bin_index >= missing_go_right) & (bin_index <= bin_threshold)


def get_bitset_index(node: Value, node_index: Value, bin_index: Value) -> Value:
    """Return the index of the bitset word that holds the bit of `bin_index`.

    For a numerical split it is an index below 4, so the word can be loaded without a branch.
    """
    return 4 * node_index * to_int(get_bin_threshold(node) == CATEGORICAL_SPLIT) + (bin_index >> 6)


def is_in_bitset(bin_index: Value, word: Value) -> Value:
    return (word >> (bin_index & 63)) & 1


def select_child(node: Value, bin_index: Value, word: Value) -> Value:
    """Return the child index for a row in `bin_index`. `word` is at `get_bitset_index`."""
    in_range = to_int(goes_left(bin_index, get_missing_go_right(node), get_bin_threshold(node)))
    return (
        get_left_child(node)
        + 1
        - where(
            get_bin_threshold(node) == CATEGORICAL_SPLIT, is_in_bitset(bin_index, word), in_range
        )
    )
