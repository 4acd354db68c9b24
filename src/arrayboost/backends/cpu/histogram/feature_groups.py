"""The assignment of features to dense and sparse groups, which the package docstring defines.

A cost model minimizes the additions per row. It affects speed only: every layout gives the same
sums, and so the same tree.
"""

from bisect import bisect_right
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.histogram.block_layout import (
    BLOCK_FEATURE,
    compute_block_addresses,
    plan_block_segments,
)
from arrayboost.backends.cpu.histogram.constants import (
    BINS_PER_VECTOR,
    COLUMN_STRIDE,
    MAX_SEGMENT_BINS,
)
from arrayboost.backends.cpu.histogram.row_major import (
    COLUMNS_PER_WORD,
    SPARSE_ADDRESS,
    pack_dense_groups,
    pack_sparse_groups,
)
from arrayboost.backends.cpu.records import Records
from arrayboost.backends.cpu.threading.pool import ThreadPool
from arrayboost.backends.missing_values import find_features_with_missing
from arrayboost.backends.records import (
    ColumnSampler,
    FeatureInfo,
    HistogramLayout,
    HostBins,
    SparseBins,
)

_MAX_JOINT_BINS = 255
_MIN_SPARSE_GROUP_BINS, _MAX_SPARSE_GROUP_BINS = 1 << 13, 1 << 16
_N_SAMPLE_ROWS = 128
_MIN_ROWS_FOR_WIDE_GROUPS = 1 << 16
"""Wide groups miss the cache less often, but give the threads fewer work items."""

# Costs are in units of one addition to a dense group's accumulator.
_ENTRY_COST = 1.25
_SPARSE_ROW_COST, _DENSE_ROW_COST = 8, 4
"""To fetch one row for one group."""
_BIN_COST, _SEGMENT_COST = 2, 64
"""To store a histogram and read it again."""


class FeatureGroups(NamedTuple):
    """The segments of each group. Dense groups come first.

    Segment i is feature i, and block segments are indexed from `n_features`. A feature that is in
    a block has an empty segment, which is in no group.
    """

    segments: HostArray
    starts: HostArray
    """Group g has `segments[starts[g] : starts[g + 1]]`."""
    accumulator_offsets: HostArray
    """Each segment's first bin in the accumulator of its group."""
    histogram_offsets: HostArray
    """Each segment's first bin in a histogram, and then the total bin count."""
    n_dense: int


class DenseGroups(NamedTuple):
    bins: HostArray
    """(group, row, column) uint8."""
    n_columns: HostArray
    """How many columns each group uses."""
    unpack_moves: HostArray
    """(move, 3): a joint accumulator bin, and the two bins that its sums move to."""
    move_offsets: HostArray
    """Each group's first move, and then the move count."""


@jit_inline
def count_segment_bins(groups: FeatureGroups, segment: int) -> int:
    return groups.histogram_offsets[segment + 1] - groups.histogram_offsets[segment]


class FeatureGroupLayout:
    """Chooses the groups, and builds their row-major bins in `dense` and `sparse`.

    Blocks depend on which bins are frequent in the local rows. Distributed workers must have equal
    `histogram_offsets` to add their histograms, so they pass `allow_blocks=False`.
    """

    def __init__(
        self,
        thread_pool: ThreadPool,
        X_binned: HostBins,
        layout: HistogramLayout,
        features: FeatureInfo,
        n_stat_blocks: int,
        allow_blocks: bool,
    ) -> None:
        self.X_binned: Array = X_binned
        self.thread_pool, self.n_rows = thread_pool, layout.n_rows
        self.n_bins, self.has_missing = features.n_bins, find_features_with_missing(X_binned)
        self.segment_sizes = -(-self.n_bins // BINS_PER_VECTOR) * BINS_PER_VECTOR
        self.accumulator_offsets = np.zeros(layout.n_features, np.int64)
        self.group_segments: list[HostArray] = []
        max_bins = max(_MIN_SPARSE_GROUP_BINS, _MAX_SPARSE_GROUP_BINS // n_stat_blocks)
        self.sparse_group_capacity = max_bins - BINS_PER_VECTOR
        self.max_group_columns = 64 if self.n_rows >= _MIN_ROWS_FOR_WIDE_GROUPS else 32
        self.row_cost, self.has_packed_features = 0.0, False
        self.unassigned_features = np.empty(0, np.int64)
        """The dense features that are in a group only while sampled; see `sampled_features`."""
        self.spare_columns = np.empty((0, 2), np.int64)
        """The (group, column) pairs that are reserved for them."""

        if isinstance(X_binned, SparseBins):
            is_sparse, self.default_bins = np.ones(layout.n_features, bool), X_binned.default_bins
        else:
            # The search of blocks finds thresholds only.
            can_be_sparse = ~(features.is_categorical & allow_blocks)
            is_sparse = self._assign_dense_features(layout, can_be_sparse, features.column_sampler)
        n_dense = len(self.group_segments)
        self.has_blocks = allow_blocks and bool(is_sparse.any())
        if is_sparse.any():
            self._build_sparse_groups(np.flatnonzero(is_sparse))

        starts = _compute_offsets(list(map(len, self.group_segments)))
        histogram_offsets = _compute_offsets(self.segment_sizes)
        segments = np.concatenate([*self.group_segments, np.zeros_like(self.spare_columns[:, 0])])
        self.groups = FeatureGroups(
            segments, starts, self.accumulator_offsets, histogram_offsets, n_dense
        )
        segment_ends = self.accumulator_offsets + self.segment_sizes
        self.n_accumulator_bins = max(
            int(segment_ends.max()), self.max_group_columns * COLUMN_STRIDE
        )
        unsampled_features = self.unassigned_features[len(self.spare_columns) :]
        n_stored_bins = histogram_offsets[-1] - self.segment_sizes[unsampled_features].sum()
        storage_cost = _BIN_COST * n_stored_bins + _SEGMENT_COST * len(segments)
        self.min_rows_to_store = int(storage_cost / self.row_cost)
        """For a smaller node, accumulating the rows again is cheaper than storing its histogram."""

    def _assign_dense_features(
        self, layout: HistogramLayout, can_be_sparse: HostArray, sampler: ColumnSampler | None
    ) -> HostArray:
        """Build the dense groups, and return a mask of the features left for sparse groups."""
        # Every node pays for each joint bin about as much as for a few rows.
        max_joint_bins = min(_MAX_JOINT_BINS, self.n_rows >> 2 + min(layout.max_depth, 7))
        min_bins = 1 - self.has_missing
        radices = np.maximum(self.n_bins - min_bins, 2)
        # The fraction of a byte column that each feature takes.
        dense_costs = np.log(radices) / np.log(np.maximum(radices, max_joint_bins))
        # In a spare column, a feature costs nothing in the trees that do not sample it.
        fraction = sampler.n_sampled / sampler.n_columns if sampler else 1.0
        is_sparse = self._select_sparse_features(np.minimum(dense_costs, fraction) * can_be_sparse)
        if not is_sparse.all():
            columns = _pack_features(np.flatnonzero(~is_sparse), radices, max_joint_bins)
            if sampler:
                unassigned = [f for each in columns if len(each) * fraction <= 1 for f in each]
                self.unassigned_features = np.array(sorted(unassigned), np.int64)
                columns = [each for each in columns if len(each) * fraction > 1]
                columns += [[]] * min(len(unassigned), sampler.max_features)
            self._build_dense_groups(columns, min_bins, radices)
        return is_sparse

    def _select_sparse_features(self, dense_costs: HostArray) -> HostArray:
        """Estimate default bins and densities from a row sample, and return the cheapest mask."""
        row_step = -(-self.n_rows // _N_SAMPLE_ROWS) or 1
        sample = np.sort(self.X_binned[:, ::row_step], kind="stable")
        if sample.size == 0:
            return np.zeros(len(sample), bool)
        # A bin that holds more than half of the rows is the median.
        self.default_bins = sample[:, sample.shape[1] // 2].copy()
        densities = (sample != self.default_bins[:, None]).mean(axis=1)
        savings = dense_costs - _ENTRY_COST * densities
        # Every group pays to fetch each row, so all dense or all sparse may beat a mixture.
        masks = np.zeros(len(savings), bool), savings > 0, dense_costs > 0
        return max(masks, key=lambda mask: savings[mask].sum() - self._estimate_fetch_cost(mask))

    def _estimate_fetch_cost(self, is_sparse: HostArray) -> int:
        n_sparse_groups = -(-self.n_bins[is_sparse].sum() // self.sparse_group_capacity)
        return int(_SPARSE_ROW_COST * n_sparse_groups + _DENSE_ROW_COST * (not is_sparse.all()))

    def _build_dense_groups(
        self, columns: list[list[int]], min_bins: HostArray, radices: HostArray
    ) -> None:
        """`columns` lists the features of each byte column, least significant digit first.

        A column's first feature stays in the column's accumulator bins. The others are unpacked,
        most significant digit first, into bins that follow the last column. Empty lists, which
        come last, are spare columns.
        """
        groups, digits, moves = _split_into_groups(columns, self.max_group_columns), [], []
        max_columns, offsets = len(groups[0]), self.accumulator_offsets
        spare_columns = [
            (group, column)
            for group, group_columns in enumerate(groups)
            for column, features in enumerate(group_columns)
            if not features
        ]
        row_bytes = max_columns
        if spare_columns:
            self.spare_columns = np.array(spare_columns)
            groups = [list(filter(None, group_columns)) for group_columns in groups]
            row_bytes += -row_bytes % COLUMNS_PER_WORD
        for group, group_columns in enumerate(groups):
            next_offset, group_moves = max_columns * COLUMN_STRIDE, [np.empty((0, 3), np.int64)]
            for column, (first, *others) in enumerate(group_columns):
                offsets[first], multiplier = column * COLUMN_STRIDE, radices[first]
                digits.append((first, group, column, 0, 1))
                column_moves, joint_offset = [], column * COLUMN_STRIDE + min_bins[first]
                for feature in others:
                    offsets[feature] = next_offset
                    next_offset += self.segment_sizes[feature]
                    digits.append((feature, group, column, min_bins[feature], multiplier))
                    bases = joint_offset, offsets[feature] + min_bins[feature], joint_offset
                    column_moves.append(_list_unpack_moves(multiplier, radices[feature]) + bases)
                    multiplier *= radices[feature]
                group_moves += reversed(column_moves)
            moves.append(np.concatenate(group_moves))
            self.group_segments.append(np.fromiter(chain(*group_columns), np.int64))
        digit_table = np.array(digits, np.int64).reshape(-1, 5)
        bins = pack_dense_groups(
            self.thread_pool, self.X_binned, digit_table, len(groups), row_bytes
        )
        self.dense = DenseGroups(
            bins,
            np.array(list(map(len, groups))),
            np.concatenate(moves).astype(np.uint32),
            _compute_offsets(list(map(len, moves))),
        )
        self.row_cost, self.has_packed_features = len(columns), max(map(len, columns)) > 1

    def _build_sparse_groups(self, features: HostArray) -> None:
        assign = self._assign_block_segments if self.has_blocks else self._assign_feature_segments
        addresses = np.full(len(self.n_bins), -1, SPARSE_ADDRESS)
        addresses[features] = assign(features)
        self.sparse = pack_sparse_groups(self.thread_pool, self.X_binned, addresses)
        entries_per_row = len(self.sparse.entries) / max(self.n_rows, 1)
        n_sparse_groups = int(addresses["group"].max() + 1)
        self.row_cost += _ENTRY_COST * entries_per_row + _SPARSE_ROW_COST * n_sparse_groups

    def _assign_feature_segments(self, features: HostArray) -> Records:
        """Give each sparse feature a segment, and return their `SPARSE_ADDRESS` records."""
        addresses = np.zeros(len(features), SPARSE_ADDRESS)
        addresses["group"] = self._assign_sparse_groups(features)
        addresses["default_bin"], addresses["stride"] = self.default_bins[features], 1
        addresses["bin_0"] = addresses["base"] = self.accumulator_offsets[features]
        return addresses

    def _assign_block_segments(self, features: HostArray) -> Records:
        """Interleave the sparse features in blocks, and return their `SPARSE_ADDRESS` records."""
        records = np.empty(len(features), BLOCK_FEATURE)
        records["feature"], records["max_bin"] = features, self.n_bins[features] - 1
        records["default_bin"] = self.default_bins[features]
        records["has_missing"] = self.has_missing[features] & (records["default_bin"] > 0)
        self.block_segments, order = plan_block_segments(records)
        self.block_features = records[order]

        n_features, n_segments = len(self.n_bins), len(self.block_segments)
        self.segment_sizes[features] = 0
        self.segment_sizes = np.concatenate([self.segment_sizes, self.block_segments["n_bins"]])
        self.accumulator_offsets = np.pad(self.accumulator_offsets, (0, n_segments))
        groups = self._assign_sparse_groups(n_features + np.arange(n_segments))
        addresses = np.empty(len(features), SPARSE_ADDRESS)
        addresses[order] = compute_block_addresses(
            self.block_segments, self.block_features, groups, self.accumulator_offsets[n_features:]
        )
        return addresses

    def _assign_sparse_groups(self, segments: HostArray) -> HostArray:
        """Divide `segments` into sparse groups of similar size, and return each one's group."""
        offsets = _compute_offsets(self.segment_sizes[segments])
        n_groups = int(offsets[-1]) // (self.sparse_group_capacity - MAX_SEGMENT_BINS) + 1
        groups = offsets[:-1] * n_groups // offsets[-1]
        starts = np.searchsorted(groups, range(n_groups))
        offsets_in_group = offsets[:-1] - offsets[starts][groups]
        self.accumulator_offsets[segments] = BINS_PER_VECTOR + offsets_in_group
        self.group_segments += np.split(segments, starts[1:])
        return groups


def _compute_offsets(sizes: HostArray | list[int]) -> HostArray:
    return np.cumulative_sum(sizes, dtype=np.int64, include_initial=True)


def _split_into_groups(columns: list[list[int]], max_columns: int) -> list[list[list[int]]]:
    """Use as few dense groups as possible, since each one fetches every row."""
    n_groups = -(-len(columns) // max_columns)
    return [[columns[i] for i in part] for part in np.array_split(range(len(columns)), n_groups)]


def _pack_features(features: HostArray, radices: HostArray, max_joint_bins: int) -> list[list[int]]:
    """Greedily fill each byte column with the largest features that still fit."""
    remaining = features[np.argsort(radices[features], kind="stable")].tolist()
    sizes, columns = radices[remaining].tolist(), []
    while remaining:
        column, n_joint_bins = [remaining.pop()], sizes.pop()
        while n_fitting := bisect_right(sizes, max_joint_bins // n_joint_bins):
            column.append(remaining.pop(n_fitting - 1))
            n_joint_bins *= sizes.pop(n_fitting - 1)
        columns.append(column)
    return sorted(columns)


@cache
def _list_unpack_moves(multiplier: int, radix: int) -> HostArray:
    """Return rows of (joint bin, its most significant digit, joint bin of its other digits)."""
    joint_bins = np.arange(multiplier * radix)
    return np.stack([joint_bins, *divmod(joint_bins, multiplier)], axis=1)
