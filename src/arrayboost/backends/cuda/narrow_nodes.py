"""A 32-bit node format for prediction, which halves the loads and the integer work of a traversal.

A leaf is 0. Any other node has, from its most significant bit:

    1 bit                    missing_go_right
    23 - feature_bits bits   the left child's index minus the node's
    feature_bits bits        feature
    8 bits                   255 - (bin_threshold - missing_go_right); 0 for a categorical split

A row goes right if the last field plus `uint8(bin_index - missing_go_right)` exceeds 255. By the
same arithmetic a leaf is its own left child, so a traversal needs no branch for it.
"""

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.node_format import (
    CATEGORICAL_SPLIT,
    MAX_NODES,
    get_bin_threshold,
    get_feature,
    get_left_child,
    get_missing_go_right,
)
from arrayboost.backends.records import FlatTrees


def pack_narrow_nodes(trees: FlatTrees) -> tuple[HostArray, int] | None:
    """Return the int32 nodes and `feature_bits`, or None if the fields do not fit."""
    nodes, offsets = trees.nodes, trees.offsets
    (indices,) = np.nonzero(nodes)
    splits, roots = nodes[indices], np.repeat(offsets[:-1], np.diff(offsets))[indices]
    features, distances = get_feature(splits), roots + get_left_child(splits) - indices
    feature_bits = int(features.max(initial=0)).bit_length()
    is_numerical = get_bin_threshold(splits) != CATEGORICAL_SPLIT
    missing_go_right = get_missing_go_right(splits) * is_numerical
    complements = 255 - get_bin_threshold(splits) + missing_go_right
    fits = (distances > 0) & (distances < 1 << (23 - feature_bits)) & (complements < 256)
    if len(nodes) > MAX_NODES or not fits.all():
        return None
    narrow = np.zeros(len(nodes), np.uint32)
    narrow[indices] = (
        missing_go_right << 31 | distances << (8 + feature_bits) | features << 8 | complements
    )
    return narrow.view(np.int32), feature_bits
