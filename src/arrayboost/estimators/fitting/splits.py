"""Validation of `groups` and `cv`, and their conversion to fields of `RawDataset`."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from arrayboost.arrays import HOST, ArrayDevice, HostArray, compute_if_dask, to_host
from arrayboost.data.folds.assignment import TEST, TRAIN
from arrayboost.data.folds.entities import Entities, group_rows
from arrayboost.data.matrix import InputMatrix
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.data.shard import RowShard
from arrayboost.data.streaming.matrix import StreamedMatrix
from arrayboost.data.validation import check_array_like, check_vector, is_device_array


def _encode_groups(groups: Any, shard: RowShard) -> HostArray:
    """Return each local row's group as an int64 code. Labels need only be hashable."""
    labels = check_vector(_convert_labels(groups), "groups", shard.n_local_rows)
    with ArrayDevice.from_array(labels).activate():
        labels = to_host(labels)
    codes: dict[Any, int] = {}
    if labels.dtype == object:
        try:
            inverse = np.fromiter((codes.setdefault(x, len(codes)) for x in labels), np.int64)
        except TypeError as error:
            raise ValueError(f"groups must hold hashable labels: {error}.") from error
        distinct = list(codes)
    else:
        unique_labels, inverse = np.unique(labels, return_inverse=True)
        distinct = list(unique_labels) if labels.dtype.kind in "mM" else unique_labels.tolist()
    gathered, codes = shard.communicator.allgather(distinct), {}
    for label in (label for part in gathered for label in part):
        if label is None or str(label == label) != "True":
            raise ValueError("groups has missing values; every row must belong to a group.")
        codes.setdefault(label, len(codes))
    return np.array([codes[label] for label in distinct], np.int64)[inverse]


def _convert_labels(groups: Any) -> Any:
    """A list becomes an array of objects, so that tuples stay whole and 1 differs from "1"."""
    groups = compute_if_dask(groups)
    return np.fromiter(groups, object) if isinstance(groups, list | tuple) else groups


def attach_groups(raw: RawDataset, matrix: InputMatrix, groups: Any) -> RawDataset:
    """`matrix` and `groups` include any rows of weight 0, which `raw` has dropped."""
    if groups is None:
        return raw
    codes = _encode_groups(groups, matrix.shard)
    return replace(raw, groups=_select_dataset_rows(codes, raw))


def attach_splits(
    raw: RawDataset, matrix: InputMatrix, cv: Any, X: Any, y: Any, groups: Any
) -> RawDataset:
    """Return `raw` with the splits of an integer, a splitter or a list of (train, test) indices."""
    if isinstance(cv, Integral):
        return replace(raw, fold_count=int(cv))
    shard = matrix.shard
    is_in_memory = shard.is_single_process and not isinstance(matrix, StreamedMatrix)
    if not is_in_memory or is_device_array(X) or not hasattr(X, "shape"):
        X = np.empty((shard.n_rows, 0))
    labels = None if groups is None else _gather_on_host(_convert_labels(groups), "groups", shard)
    pairs = list(check_cv(cv).split(X, _gather_on_host(y, "y", shard), labels))
    # An unseeded splitter gives each worker other splits.
    roles = shard.communicator.allgather(_encode_roles(pairs, shard.n_rows))[0]
    splits = _select_dataset_rows(roles[:, shard.get_global_indices(HOST)], raw)
    if raw.groups is not None:
        _check_groups_are_whole(group_rows(raw.shard, to_host(raw.groups)), to_host(splits))
    return replace(raw, splits=splits)


def _gather_on_host(values: Any, name: str, shard: RowShard) -> HostArray:
    values = check_array_like(values, name)
    with ArrayDevice.from_array(values).activate():
        return shard.allgather_rows(to_host(values))


def _encode_roles(pairs: list[Any], n_rows: int) -> HostArray:
    if not pairs:
        raise ValueError("cv gives no splits. Pass a splitter, or a list of (train, test) indices.")
    roles = np.zeros((len(pairs), n_rows), np.int8)
    for role, (train_indices, test_indices) in zip(roles, pairs, strict=True):
        try:
            role[train_indices] = TRAIN
            has_overlap = role[test_indices].any()
        except IndexError as error:
            raise ValueError(f"cv gives invalid indices for {n_rows} rows: {error}.") from error
        if has_overlap:
            raise ValueError("cv puts a row in both the training set and the test set of a split.")
        role[test_indices] = TEST
    return roles


def _check_groups_are_whole(entities: Entities, splits: HostArray) -> None:
    for roles in splits:
        train_counts, test_counts = (
            entities.shard.communicator.allreduce_sum(
                np.bincount(entities.indices[roles == role], minlength=entities.count)
            )
            for role in (TRAIN, TEST)
        )
        if n_divided := np.count_nonzero((train_counts > 0) & (test_counts > 0)):
            raise ValueError(
                f"cv must not divide groups, but a split has {n_divided} in both its training "
                "set and its test set. Use an integer, or a splitter such as GroupKFold."
            )


def _select_dataset_rows(values: HostArray, raw: RawDataset) -> Any:
    if raw.matrix.row_indices is not None:
        with raw.matrix.input_device.activate():
            values = values[..., to_host(raw.matrix.row_indices)]
    return ArrayDevice.from_array(raw.y).to_device(values)
