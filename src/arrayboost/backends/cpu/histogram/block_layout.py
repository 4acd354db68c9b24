"""The layout that interleaves eight sparse features, so that one vector can test all eight.

Most sparse features have only one or two bins besides the default one, which is too few to fill a
vector. A *block* is therefore a (height, 8) array with one feature in each lane. From the top, a
lane holds the missing-value bin, if the feature has one that is not its default bin, and then the
other bins in descending order. The default bin is omitted. For example, a feature with missing
values, bins 1 to 4 and default bin 2 has the lane [0, 4, 3, 1].

A *block segment* is one header vector, whose `TOTAL_BIN` holds the node's total, followed by blocks
of equal height. Its histogram holds prefix sums down each lane.

Every split has the default bin on one side, so the other side is a prefix sum plus a per-lane
offset. A *variant* selects that offset: bit 0 adds the default bin to the prefix, and bit 1 removes
the missing-value bin from it. `split.sparse_blocks` tests the variants.
"""

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.cpu.histogram.constants import BINS_PER_VECTOR
from arrayboost.backends.cpu.histogram.row_major import SPARSE_ADDRESS
from arrayboost.backends.cpu.records import Records, make_record_dtype

BLOCK_SEGMENT = make_record_dtype(np.int64, "n_bins n_blocks height first_feature n_variants")
"""`first_feature` indexes the `BLOCK_FEATURE` array.

`n_variants` is 4 if a feature has a missing-value bin in its lane, 1 if every default bin is the
lowest non-missing bin, and otherwise 2.
"""
BLOCK_FEATURE = make_record_dtype(np.int32, "feature max_bin default_bin has_missing")
"""The feature in one lane of a block."""

_TARGET_SEGMENT_BINS = 1024
"""The segments of two sibling nodes then fit in the L1 cache together."""


def plan_block_segments(features: Records) -> tuple[Records, HostArray]:
    """Sort `BLOCK_FEATURE` records by shape and divide them into `BLOCK_SEGMENT` records.

    Returns the segments and the sort order. Only the last block can have unused lanes.
    """
    default_bins, has_missing = features["default_bin"], features["has_missing"]
    heights = np.maximum(features["max_bin"] - (default_bins > 0) + has_missing, 1)
    n_variants = np.where(has_missing, 4, 1 + (default_bins != 1))
    order = np.argsort(-(n_variants << 8 | heights).astype(np.int16), kind="stable")

    block_starts = np.arange(0, len(order), BINS_PER_VECTOR)
    heights = np.maximum.reduceat(heights[order], block_starts)
    n_variants = np.maximum.reduceat(n_variants[order], block_starts)
    starts_run = np.diff(n_variants << 8 | heights, prepend=0) != 0
    run_starts = np.flatnonzero(starts_run)[np.cumsum(starts_run) - 1]
    blocks_per_segment = np.maximum(_TARGET_SEGMENT_BINS // BINS_PER_VECTOR // heights, 1)
    index_in_run = np.arange(len(block_starts)) - run_starts
    first_blocks = np.flatnonzero(index_in_run % blocks_per_segment == 0)

    segments = np.empty(len(first_blocks), BLOCK_SEGMENT)
    segments["height"], segments["n_variants"] = heights[first_blocks], n_variants[first_blocks]
    segments["first_feature"] = block_starts[first_blocks]
    segments["n_blocks"] = np.diff(first_blocks, append=len(block_starts))
    segments["n_bins"] = BINS_PER_VECTOR * (1 + segments["n_blocks"] * segments["height"])
    return segments, order


def compute_block_addresses(
    segments: Records, features: Records, groups: HostArray, accumulator_offsets: HostArray
) -> Records:
    """Return a `SPARSE_ADDRESS` for each of the sorted `features`.

    `groups` and `accumulator_offsets` have one element per segment.
    """
    n_lanes = BINS_PER_VECTOR * segments["n_blocks"]
    segment = np.repeat(np.arange(len(segments)), n_lanes)[: len(features)]
    index_in_segment = np.arange(len(features)) - segments["first_feature"][segment]
    block, lane = divmod(index_in_segment, BINS_PER_VECTOR)
    block_offset = BINS_PER_VECTOR * (1 + block * segments["height"][segment])
    addresses = np.empty(len(features), SPARSE_ADDRESS)
    addresses["group"], addresses["stride"] = groups[segment], -BINS_PER_VECTOR
    addresses["default_bin"] = addresses["skipped_bin"] = features["default_bin"]
    addresses["bin_0"] = accumulator_offsets[segment] + block_offset + lane
    n_strides = features["max_bin"] + features["has_missing"]
    addresses["base"] = addresses["bin_0"] + BINS_PER_VECTOR * n_strides
    return addresses
