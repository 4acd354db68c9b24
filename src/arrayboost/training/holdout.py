"""The holdout split of early stopping. Queries and groups stay whole, and classes stratified."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray, to_host
from arrayboost.backends.common.hashing import hash_random
from arrayboost.backends.common.primitives import to_int
from arrayboost.backends.interface import Backend
from arrayboost.data.external import ExternalMatrix
from arrayboost.data.folds.entities import Entities, infer_entities
from arrayboost.data.order_statistics import radix_select, sum_weights_by_key
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.data.shard import RowShard
from arrayboost.data.validation import check_matrix


def split_holdout(
    backend: Backend, raw: RawDataset, fraction: float, labels: Array | None, seed: int
) -> tuple[RawDataset, RawDataset]:
    """Return the training and validation rows, stratified by any `labels`.

    Each class keeps at least one training row.
    """
    device, xp, shard = backend.device, backend.device.xp, raw.shard
    if raw.queries is None and (entities := _find_entities(raw)).count < shard.n_rows:
        classes = None if labels is None else to_host(_compute_strata(device, shard, labels))
        holdout_mask = _select_entities(backend, entities, classes, fraction, seed)
        if not shard.any(holdout_mask):
            unit_name = "distinct rows" if raw.groups is None else "groups"
            raise _build_too_few_error(unit_name, entities.count)
        return raw.filter_rows(~holdout_mask), raw.filter_rows(holdout_mask)
    if raw.queries is None:
        ids, unit_name = shard.get_global_indices(device), "rows"
        strata = ids * 0 if labels is None else _compute_strata(device, shard, labels)
        holdout_mask = _select_lowest(backend, shard, hash_random(seed, ids), strata, fraction)
    else:
        ids, unit_name = to_int(xp.sort(xp.unique_values(raw.queries))), "queries"
        query_mask = _select_lowest(backend, shard, hash_random(seed, ids), ids * 0, fraction)
        holdout_mask = query_mask[xp.searchsorted(ids, to_int(raw.queries))]
    if not shard.any(holdout_mask):
        raise _build_too_few_error(unit_name, shard.sum(ids.shape[0]))
    return raw.filter_rows(~holdout_mask), raw.filter_rows(holdout_mask)


def _build_too_few_error(unit_name: str, count: int) -> ValueError:
    return ValueError(
        f"There are too few {unit_name} ({count}) to hold any out for early stopping. Pass X_val "
        "and y_val, or set n_iter_no_change=None."
    )


def _find_entities(raw: RawDataset) -> Entities:
    if raw.groups is not None or not isinstance(raw.matrix, ExternalMatrix):
        return raw.entities
    # An external estimator may take input that is not a matrix, such as documents.
    with suppress(TypeError, ValueError):
        matrix = replace(check_matrix(raw.matrix.values), row_indices=raw.matrix.row_indices)
        return infer_entities(matrix, frozenset())
    return Entities(raw.shard)


def _select_entities(
    backend: Backend, entities: Entities, classes: HostArray | None, fraction: float, seed: int
) -> Array:
    """Return the row mask of `fraction` of the entities, stratified by their rarest class."""
    device, count = backend.device, entities.count
    codes = entities.indices if classes is None else classes * count + entities.indices
    pairs = np.unique(np.concatenate(entities.shard.communicator.allgather(np.unique(codes))))
    pair_classes, pair_entities = np.divmod(pairs, count)
    by_rarity = np.argsort(np.bincount(pair_classes)[pair_classes], kind="stable")
    _, rarest_pairs = np.unique(pair_entities[by_rarity], return_index=True)
    strata = device.to_device(pair_classes[by_rarity[rarest_pairs]])
    hashes = device.to_device(hash_random(seed, np.arange(count)))
    mask = to_host(
        _select_lowest(backend, RowShard.create_single_process(count), hashes, strata, fraction)
    ).copy()
    # A class can occur only in entities of rarer classes' strata, all of which were selected.
    for class_index in np.setdiff1d(pair_classes, pair_classes[~mask[pair_entities]]):
        mask[pair_entities[np.searchsorted(pair_classes, class_index)]] = False
    return device.to_device(mask[entities.indices])


def _compute_strata(device: ArrayDevice, shard: RowShard, y: Array) -> Array:
    """Return each row's class or, for multilabel targets, its rarest label."""
    xp = device.xp
    if y.ndim == 1:
        return xp.astype(y, xp.int64)
    strata = device.full(y.shape[1], 0, xp.int64)
    counts = shard.communicator.allreduce_sum(to_host(xp.sum(xp.astype(y, xp.int32), axis=1)))
    for label in np.argsort(-counts, kind="stable").tolist():
        strata = xp.where(y[label, :] > 0, label + 1, strata)
    return strata


def _select_lowest(
    backend: Backend, shard: RowShard, hashes: Array, strata: Array, fraction: float
) -> Array:
    """Return the mask of the lowest `fraction` of each stratum's hashes, but never all of them."""
    ones = backend.device.xp.ones_like(strata)
    counts = sum_weights_by_key(backend, shard, strata, ones, int(shard.max(strata)) + 1)
    quotas = np.diff(np.ceil(np.cumulative_sum(counts, include_initial=True) * fraction))
    n_selected = np.minimum(quotas.astype(np.int64), np.maximum(counts - 1, 0))
    thresholds, _ = radix_select(backend, shard, hashes, 32, strata, ones, n_selected + 1)
    return hashes < backend.device.to_device(thresholds)[strata]
