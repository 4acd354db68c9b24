"""An entity is a set of rows that no fold or holdout may split.

It is one of the user's groups or, without those, the copies of a row, the rows that share the
columns found by `entity_columns`, or a block of consecutive rows that `similarity` finds alike.
Only X and `groups` are read, never a target or a weight.
"""

from dataclasses import dataclass

import numpy as np

from arrayboost.arrays import HOST, HostArray
from arrayboost.data.folds.entity_columns import (
    MAX_GROUP_FRACTION,
    MAX_TIE_PROBABILITY,
    compute_tie_probability,
    encode_ranks,
    find_entity_columns,
    find_measurement_columns,
)
from arrayboost.data.folds.fingerprints import RowSample, hash_rows, sample_matrix
from arrayboost.data.folds.similarity import find_run_boundaries
from arrayboost.data.matrix import InputMatrix
from arrayboost.data.shard import RowShard

_MAX_INFERRED_SIZE = 1024
_MIN_COPY_RATIO = 4
"""A row's duplicates are copies if they are this many times those expected by chance."""
_MAX_MEAN_COPIES, _MAX_MEAN_COPIES_OF_CATEGORY = 32, 4
_MIN_COLUMNS_OF_RECORD = 4


@dataclass(frozen=True)
class Entities:
    """Entities are indexed in the order of their first rows.

    Hence repeating rows in place, or appending copies of them, changes no entity's index.
    """

    shard: RowShard
    local_indices: HostArray | None = None
    """The entity of each local row; None if each row is its own entity."""
    first_rows: HostArray | None = None
    """Each entity's first row in the whole dataset."""

    @property
    def count(self) -> int:
        return self.shard.n_rows if self.first_rows is None else len(self.first_rows)

    @property
    def indices(self) -> HostArray:
        return (
            self.shard.get_global_indices(HOST)
            if self.local_indices is None
            else self.local_indices
        )

    def count_rows(self) -> HostArray:
        """Return each entity's number of rows, over all workers."""
        return self.shard.communicator.allreduce_sum(
            np.bincount(self.indices, minlength=self.count)
        )


def group_rows(shard: RowShard, keys: HostArray) -> Entities:
    """Return the entities formed by rows with equal integer `keys`."""
    local_keys, positions, inverse = np.unique(keys, return_index=True, return_inverse=True)
    gathered = shard.communicator.allgather((local_keys, shard.get_global_indices(HOST)[positions]))
    all_keys, all_rows = map(np.concatenate, zip(*gathered, strict=True))
    distinct_keys, key_indices = np.unique(all_keys, return_inverse=True)
    if len(distinct_keys) == shard.n_rows:
        return Entities(shard)
    first_rows = np.full(len(distinct_keys), shard.n_rows)
    np.minimum.at(first_rows, key_indices, all_rows)
    first_rows, entity_indices = np.unique(first_rows, return_inverse=True)
    local_indices = entity_indices[np.searchsorted(distinct_keys, local_keys)]
    return Entities(shard, local_indices[inverse], first_rows)


def infer_entities(matrix: InputMatrix, categorical_indices: frozenset[int]) -> Entities:
    """Find copies and entities. All rows are hashed only if a sample shows signs of them."""
    shard, sample = matrix.shard, sample_matrix(matrix, categorical_indices)
    copies = _find_copies(matrix, sample)
    indices, positions = np.unique(_gather_sampled_indices(copies, sample), return_index=True)
    sample = sample.select_rows(positions)
    ranks = np.array([encode_ranks(values)[0] for values in sample.values], np.int32)
    column_indices = find_entity_columns(sample, ranks, copies.count)
    if column_indices is None:
        measurements = ranks[find_measurement_columns(sample, ranks)]
        if (boundaries := find_run_boundaries(measurements, indices, copies.count)) is None:
            return copies
        return group_rows(shard, np.searchsorted(boundaries, copies.indices, side="right"))
    entities = group_rows(shard, hash_rows(matrix, column_indices))
    max_size = min(_MAX_INFERRED_SIZE, MAX_GROUP_FRACTION * shard.n_rows)
    is_entity = (entities.count_rows() <= max_size)[entities.indices]
    return group_rows(shard, np.where(is_entity, copies.count + entities.indices, copies.indices))


def _gather_sampled_indices(entities: Entities, sample: RowSample) -> HostArray:
    """Return the entity of each sampled row, from all workers."""
    if entities.local_indices is None:
        return sample.row_indices
    positions = entities.shard.find_local_indices(sample.row_indices)
    return entities.shard.select_rows(positions).allgather_rows(entities.local_indices[positions])


def _find_copies(matrix: InputMatrix, sample: RowSample) -> Entities:
    """Group each row with its copies.

    Duplicates that the columns' frequencies explain are independent observations of one combination
    of values, which new data will contain too, so they are not copies.
    """
    shard, sample_size = matrix.shard, len(sample.row_indices)
    row_codes, row_counts = encode_ranks(sample.bucket_hashes.sum(axis=0))
    if len(row_counts) == sample_size:
        return Entities(shard)
    expected_counts = np.full(sample_size, float(shard.n_rows))
    for hashes in sample.bucket_hashes:
        codes, counts = encode_ranks(hashes)
        expected_counts *= (counts[codes] - 1) / (sample_size - 1)
    sampled_duplicates = (row_counts[row_codes] - 1) * (shard.n_rows / sample_size)
    if not np.any(sampled_duplicates > _MIN_COPY_RATIO * expected_counts):
        return Entities(shard)
    duplicates = group_rows(shard, hash_rows(matrix))
    if shard.n_rows > duplicates.count * _get_max_mean_copies(sample, len(row_counts)):
        return Entities(shard)
    sampled = _gather_sampled_indices(duplicates, sample)
    duplicate_counts = duplicates.count_rows()[sampled] - 1
    is_sampled_copy = duplicate_counts > _MIN_COPY_RATIO * expected_counts
    # Rows outside the sample follow the majority of the sampled rows that have duplicates.
    has_copies = 2 * np.count_nonzero(is_sampled_copy) >= np.count_nonzero(duplicate_counts)
    is_copy = np.full(duplicates.count, has_copies)
    is_copy[sampled] = is_sampled_copy
    indices = duplicates.indices
    keys = np.where(is_copy[indices], shard.n_rows + indices, shard.get_global_indices(HOST))
    return group_rows(shard, keys)


def _get_max_mean_copies(sample: RowSample, distinct_count: int) -> float:
    """With more rows per distinct row than this, the data describes recurring categories."""
    sample_size, counts = len(sample.row_indices), [encode_ranks(v)[1] for v in sample.values]
    probabilities = np.array([compute_tie_probability(column, sample_size) for column in counts])
    if np.count_nonzero(~sample.is_categorical & (probabilities <= MAX_TIE_PROBABILITY)) >= 3:
        return np.inf
    is_row_identifier = sample.is_categorical & (2 * np.array([*map(len, counts)]) > distinct_count)
    is_lookup_table = is_row_identifier.any() and len(counts) < _MIN_COLUMNS_OF_RECORD
    return _MAX_MEAN_COPIES_OF_CATEGORY if is_lookup_table else _MAX_MEAN_COPIES
