"""Assignment of rows to the folds that target encoding and cross-validation share."""

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.hashing import hash_random
from arrayboost.data.folds.entities import Entities

N_FOLDS = 5
TRAIN, TEST = 1, 2
"""A row's role in one of the user's cross-validation splits; 0 if it has none."""
_MIN_HASHED_ENTITIES_PER_FOLD = 20


def assign_folds(entities: Entities, seed: int, fold_count: int = N_FOLDS) -> HostArray:
    """Return each local row's fold. Few entities are assigned round-robin to fill every fold."""
    if entities.count >= _MIN_HASHED_ENTITIES_PER_FOLD * fold_count:
        return hash_random(seed, entities.indices) % fold_count
    ranks = np.argsort(np.argsort(hash_random(seed, np.arange(entities.count))))
    return ranks[entities.indices] % fold_count


def align_folds(entities: Entities, seed: int, splits: HostArray) -> HostArray:
    """Return folds that follow the test sets of the (split, row) roles and split no entity.

    An out-of-fold encoding of a test row then includes no target from its own test set.
    """
    is_test, unused_fold_count = splits == TEST, N_FOLDS - len(splits)
    if unused_fold_count > 0:
        untested_folds = len(splits) + assign_folds(entities, seed, unused_fold_count)
    else:
        untested_folds = assign_folds(entities, seed)
    folds = np.where(is_test.any(axis=0), is_test.argmax(axis=0) % N_FOLDS, untested_folds)
    if entities.first_rows is None:
        return folds
    return entities.shard.allgather_rows(folds)[entities.first_rows][entities.indices]
