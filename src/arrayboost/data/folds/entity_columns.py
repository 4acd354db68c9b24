"""Detection of the columns that identify an entity, such as a patient with several rows.

Rows of one entity agree exactly on several numeric columns, far more often than those columns'
marginal frequencies explain. Columns that are smooth functions of each other count once, and groups
with many rows are taken for categories that recur in new data.
"""

from typing import NamedTuple

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.hashing import hash_random
from arrayboost.data.folds.fingerprints import RowSample
from arrayboost.data.folds.similarity import find_similar_columns

MAX_TIE_PROBABILITY = 0.05
"""A column is many-valued if two random rows agree on it with at most this probability."""
MAX_GROUP_FRACTION = 0.1
"""A larger group of equal values, such as zeros or missing values, is not an entity."""
_MAX_COLUMNS, _MAX_START_COLUMNS, _MAX_KEY_COLUMNS = 64, 8, 5
_MIN_PAIRS, _MIN_GROUPS = 16, 20
_MIN_TIE_RATIO = 10
"""Observed ties over those expected if the columns were independent."""
_CONSTANT_KAPPA, _DETERMINED_KAPPA, _CONFIRMING_KAPPA, _MIN_Z_SCORE = 0.999, 0.9, 0.25, 3
_MAX_EQUAL_STEP_FRACTION = 0.15
_MAX_SMOOTH_RANK_STEP = 0.12
"""The mean step in one column's rank along another's order. Independent columns give 1/3."""
_MIN_MEAN_SIZE = 1.25
_MAX_MEAN_SIZES = (0, 12, 24, 128)
"""Rows per entity, by the number of many-valued numeric columns that its rows share."""
_MAX_MEAN_CATEGORY_SIZE = 7
_MAX_MEAN_IDENTIFIER_SIZE, _MAX_MEAN_CONTIGUOUS_SIZE = 12, 24
"""Rows per value of an identifier whose rows are only similar in the other columns."""


class _Ties(NamedTuple):
    """The groups of sampled rows that have equal keys."""

    first_rows: HostArray
    """One row of each group."""
    pairs: HostArray
    """(2, pair) rows: a random chain through each group."""
    probability: float
    """The probability that two random rows are in one group."""
    row_fraction: float
    """The fraction of rows that are in a group. The others have a value that is too frequent."""


def find_entity_columns(sample: RowSample, ranks: HostArray, row_count: int) -> HostArray | None:
    """Return the indices of the columns that identify an entity, or None if there are none.

    `ranks` is (column, row), from `encode_ranks` on the sample's values.
    """
    search = _KeySearch(sample, ranks, row_count)
    candidates = [search.extend_key(column) for column in search.select_start_columns()]
    _, key = max(candidates, default=(0.0, []))
    key = key or search.find_identifier(ranks, find_measurement_columns(sample, ranks))
    return search.column_indices[key] if key else None


def find_measurement_columns(sample: RowSample, ranks: HostArray) -> HostArray:
    """Return a mask of the sample's many-valued numeric columns."""
    probabilities = [compute_tie_probability(np.bincount(column), len(column)) for column in ranks]
    return ~sample.is_categorical & (np.array(probabilities) <= MAX_TIE_PROBABILITY)


def encode_ranks(values: HostArray) -> tuple[HostArray, HostArray]:
    """Return each value's rank among the distinct values, and the count of each of those."""
    _, ranks, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ranks, counts


def compute_tie_probability(counts: HostArray, total: int) -> float:
    return int(counts @ (counts - 1)) / max(total * (total - 1), 1)


class _KeySearch:
    """A greedy search for a key: a list of columns that are constant within each entity."""

    def __init__(self, sample: RowSample, ranks: HostArray, row_count: int) -> None:
        self.row_count, self.sample_size = row_count, len(sample.row_indices)
        # Shuffled, so that autocorrelation in the input's order is not taken for agreement.
        self.positions = np.argsort(hash_random(2, np.arange(self.sample_size)))
        encoded = [(column, np.bincount(column)) for column in ranks]
        probabilities = np.array([compute_tie_probability(c, self.sample_size) for _, c in encoded])
        tied_value_counts = np.array([np.count_nonzero(counts > 1) for _, counts in encoded])
        selected = np.argsort(-tied_value_counts, kind="stable")[:_MAX_COLUMNS]
        selected = selected[(probabilities[selected] > 0) & (probabilities[selected] < 0.9)]
        self.sample_columns = selected
        self.ranks = np.empty((len(selected), self.sample_size), np.int32)
        for column, index in enumerate(selected):
            self.ranks[column] = encoded[index][0][self.positions]
        self.values, self.column_indices = sample.values[selected], sample.column_indices[selected]
        self.is_categorical = sample.is_categorical[selected]
        self.probabilities = probabilities[selected]
        self.ties = [self._find_ties(ranks) for ranks in self.ranks]
        # A column that is often 0 or missing is judged by its other values.
        self.is_many_valued = np.array(
            [
                len(ties.first_rows) >= _MIN_GROUPS and ties.probability <= MAX_TIE_PROBABILITY
                for ties in self.ties
            ],
            bool,
        )

    def select_start_columns(self) -> list[int]:
        """Return the many-valued columns whose ties best predict ties in other columns."""
        scores = {}
        for column in np.flatnonzero(self.is_many_valued).tolist():
            if self.ties[column].pairs.shape[1] >= _MIN_PAIRS:
                kappas, _ = self._measure_agreement(self.ties[column], [column])
                scores[column] = np.maximum(kappas, 0).sum() + self._has_unrounded_ties(column)
        return sorted(scores, key=lambda column: -scores[column])[:_MAX_START_COLUMNS]

    def extend_key(self, start: int) -> tuple[float, list[int]]:
        """Return the mean rows per entity and the key, or (0, []) if `start` leads to no entity."""
        key, codes, ties, last_kappa = [start], self.ranks[start], self.ties[start], 0.0
        # Columns that a coarser key determines, such as a town's latitude, are no evidence.
        was_determined = np.zeros(len(self.ranks), bool)
        while len(key) <= _MAX_KEY_COLUMNS and ties.pairs.shape[1] >= _MIN_PAIRS:
            mean_size = self._compute_mean_size(ties)
            if mean_size < _MIN_MEAN_SIZE:
                break
            kappas, z_scores = self._measure_agreement(ties, key)
            is_determined = kappas >= _DETERMINED_KAPPA
            determined = np.flatnonzero(is_determined & ~was_determined).tolist()
            if mean_size <= self._compute_max_size(ties, key, determined, last_kappa):
                # The constant columns tell entities apart where the key is missing.
                return mean_size, key + np.flatnonzero(kappas >= _CONSTANT_KAPPA).tolist()
            was_determined |= is_determined
            z_scores[was_determined] = 0
            if z_scores[column := int(np.argmax(z_scores))] < _MIN_Z_SCORE:
                break
            codes, _ = encode_ranks(codes.astype(np.int64) * self.sample_size + self.ranks[column])
            key, ties, last_kappa = [*key, column], self._find_ties(codes), kappas[column]
        return 0.0, []

    def find_identifier(self, sample_ranks: HostArray, is_measurement: HostArray) -> list[int]:
        """Return, as a key, a column whose equal values mark rows that are similar elsewhere.

        The control is a row with the next value, which rules out a mere correlation of columns.
        """
        for column in np.flatnonzero(self.is_many_valued).tolist():
            ties = self.ties[column]
            if ties.pairs.shape[1] < _MIN_PAIRS:
                continue
            is_contiguous = self._is_contiguous(ties)
            max_size = _MAX_MEAN_CONTIGUOUS_SIZE if is_contiguous else _MAX_MEAN_IDENTIFIER_SIZE
            if not _MIN_MEAN_SIZE <= self._compute_mean_size(ties) <= max_size:
                continue
            codes, (rows, partners) = self.ranks[column], ties.pairs
            next_groups = np.searchsorted(codes[ties.first_rows], codes[rows], side="right")
            controls = ties.first_rows[next_groups % len(ties.first_rows)]
            is_similar = is_measurement & find_similar_columns(
                sample_ranks, *self.positions[np.stack([rows, partners, controls])]
            )
            is_similar[self.sample_columns[column]] = False
            # Columns that are equal within each group are evidence for `extend_key` to weigh.
            kappas, _ = self._measure_agreement(ties, [column])
            is_similar[self.sample_columns[kappas >= _DETERMINED_KAPPA]] = False
            if is_similar.any():
                return [column]
        return []

    def _compute_mean_size(self, ties: _Ties) -> float:
        return 1 + ties.probability * (self.row_count - 1) / ties.row_fraction

    def _find_ties(self, codes: HostArray) -> _Ties:
        counts = np.bincount(codes)
        counts[counts > max(MAX_GROUP_FRACTION * self.sample_size, 1)] = 0
        rows = np.argsort(codes, kind="stable")
        rows = rows[counts[codes[rows]] > 0]
        is_first = np.diff(codes[rows], prepend=-1) != 0
        pairs = np.stack([rows[:-1], rows[1:]])[:, ~is_first[1:]]
        probability = compute_tie_probability(counts, self.sample_size)
        return _Ties(rows[is_first], pairs, probability, len(rows) / self.sample_size)

    def _measure_agreement(self, ties: _Ties, key: list[int]) -> tuple[HostArray, HostArray]:
        """Return each column's Cohen's kappa over the tied pairs and its z-score; 0 for `key`."""
        (left, right), tie_probabilities = ties.pairs, self.probabilities
        agreements = np.count_nonzero(self.ranks[:, left] == self.ranks[:, right], axis=1)
        excess = agreements - tie_probabilities * len(left)
        excess[key] = 0
        return excess / (len(left) * (1 - tie_probabilities)), excess / np.sqrt(
            len(left) * tie_probabilities + 1
        )

    def _compute_max_size(
        self, ties: _Ties, key: list[int], determined: list[int], last_kappa: float
    ) -> float:
        """Return the maximum rows per entity that the evidence supports, or 0 without evidence."""
        is_unrounded = len(key) == 1 and self._has_unrounded_ties(key[0])
        is_confirmed = (
            last_kappa >= _CONFIRMING_KAPPA and self.probabilities[key].max() <= MAX_TIE_PROBABILITY
        )
        tied_group_count = np.count_nonzero(np.isin(ties.first_rows, ties.pairs[0]))
        if tied_group_count < _MIN_GROUPS or not (determined or is_unrounded or is_confirmed):
            return 0
        shared = self._remove_derived_columns(key + determined, np.sort(ties.first_rows))
        is_excessive = ties.probability >= _MIN_TIE_RATIO * self.probabilities[shared].prod()
        if not (is_unrounded or is_excessive):
            return 0
        is_categorical = self.is_categorical[shared]
        numeric_count = np.count_nonzero(self.is_many_valued[shared] & ~is_categorical)
        if numeric_count >= len(_MAX_MEAN_SIZES) - 1:
            return _MAX_MEAN_SIZES[-1]
        # A categorical column that names the groups is expected to recur in new data, unless its
        # rows are few or contiguous.
        is_named = np.any(is_categorical & (self.probabilities[shared] <= 2 * ties.probability))
        if is_named and not self._is_contiguous(ties):
            return min(_MAX_MEAN_SIZES[numeric_count], _MAX_MEAN_CATEGORY_SIZE)
        return _MAX_MEAN_SIZES[numeric_count]

    def _has_unrounded_ties(self, column: int) -> bool:
        """Whether a numeric column has far more ties than rounding to its finest step causes."""
        if self.is_categorical[column]:
            return False
        values = self.values[column]
        steps = np.diff(np.unique(values[np.abs(values) < 1e300]))
        if len(steps) < _MIN_PAIRS:
            return False
        # Rounded values have locally equal steps, also after a transformation such as a logarithm.
        has_grid = np.mean(np.abs(np.diff(steps)) < 0.05 * steps[1:]) > _MAX_EQUAL_STEP_FRACTION
        ties_per_row = min(self.ties[column].probability * self.sample_size, 1)
        return not has_grid and ties_per_row * np.median(steps) >= _MIN_TIE_RATIO * steps.min()

    def _remove_derived_columns(self, columns: list[int], rows: HostArray) -> list[int]:
        """Drop each numeric column that is a smooth function of another, as a date's month is."""
        numeric = [c for c in columns if self.is_many_valued[c] and not self.is_categorical[c]]
        numeric.sort(key=lambda column: self.probabilities[column])
        candidates = [column for column in columns if not self.is_categorical[column]]
        max_ranks = np.maximum(self.ranks[candidates].max(axis=1, keepdims=True), 1)
        ranks = self.ranks[candidates][:, rows] / max_ranks
        derived: set[int] = set()
        for column in numeric[:_MAX_START_COLUMNS]:
            if column not in derived:
                ordered = ranks[:, np.argsort(self.ranks[column, rows], kind="stable")]
                is_smooth = np.abs(np.diff(ordered)).mean(axis=1) <= _MAX_SMOOTH_RANK_STEP
                derived |= set(np.compress(is_smooth, candidates).tolist()) - {column}
        return [column for column in columns if column not in derived]

    def _is_contiguous(self, ties: _Ties) -> bool:
        distances = np.abs(np.diff(self.positions[ties.pairs], axis=0))
        return bool(np.median(distances) <= 1 + ties.probability * self.sample_size)
