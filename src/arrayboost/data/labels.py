"""Label encoding: between class labels or query ids of any type and the codes 0 to K - 1."""

from typing import Any

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray, to_host
from arrayboost.data.shard import RowShard


def encode_labels(y: Array, shard: RowShard) -> tuple[HostArray, Array]:
    """Return the sorted classes of all workers, and each row's class index on y's device."""
    classes, codes = _factorize(y, "y", shard)
    _check_classes(classes)
    return classes, codes


def encode_queries(qid: Array, shard: RowShard) -> Array:
    """Return each row's query index. Raise if a query has rows in several partitions."""
    query_ids, codes = _factorize(qid, "qid", shard)
    if np.any(query_ids != query_ids) or query_ids[0] is None:
        raise ValueError("qid has missing values; every row must belong to a query.")
    if len(shard.partition_sizes) > 1:
        host_codes = to_host(codes)
        local_queries = [np.unique(host_codes[rows]) for _, _, rows in shard.local_ranges]
        queries_by_partition = shard.allgather_partitions(local_queries, host_codes[:0])
        partition_counts = np.bincount(np.concatenate(queries_by_partition))
        if len(split_ids := query_ids[partition_counts > 1]):
            raise ValueError(
                f"{len(split_ids):,} of the queries, such as {split_ids.tolist()[0]!r}, are split "
                "across partitions. Put each query's rows in one partition, as "
                "frame.shuffle(on='qid') does, and take X, y and qid from the result."
            )
    return codes


def encode_known_labels(classes: HostArray, y: Array, shard: RowShard) -> Array:
    """Return each row's index in `classes`. Raise if `y` has any other label."""
    unique_labels, codes = encode_labels(y, shard)
    class_indices = {label: index for index, label in enumerate(classes.tolist())}
    if unknown := [label for label in unique_labels.tolist() if label not in class_indices]:
        raise ValueError(f"y has labels that the model was not first fitted on: {unknown[:5]}.")
    code_to_class = np.array([class_indices[label] for label in unique_labels.tolist()])
    device = ArrayDevice.from_array(codes)
    with device.activate():
        return device.xp.take(device.to_device(code_to_class), codes)


def decode_labels(classes: HostArray, codes: Array) -> Array:
    """Return `classes[codes]`, on the device of `codes` if the labels are numeric."""
    device = ArrayDevice.from_array(codes)
    if (
        device.is_cuda
        and classes.dtype == codes.dtype
        and np.array_equal(classes, range(len(classes)))
    ):
        return codes  # This saves an upload.
    if is_numeric(classes):
        return device.xp.take(device.to_device(classes), codes)
    return classes[to_host(codes)]


def is_numeric(labels: Array) -> bool:
    return not isinstance(labels, np.ndarray) or labels.dtype.kind in "biuf"


def check_labels_present(y: HostArray) -> None:
    """Raise if `y` holds NaN, None or another missing value."""
    labels = set(y.flat) if y.dtype.kind in "OT" else y[y != y][:1]
    # pandas.NA == pandas.NA is NA, whose truth value raises.
    if any(label is None or str(label == label) != "True" for label in labels):
        raise ValueError("Input y contains NaN or another missing label.")


def _factorize(values: Array, name: str, shard: RowShard) -> tuple[HostArray, Array]:
    """Return the sorted unique values of all workers, and each local row's index among them."""
    device = ArrayDevice.from_array(values)
    with device.activate():
        if device.is_host:
            local_uniques, codes = _factorize_on_host(values, name)
        else:
            local_uniques, codes = _factorize_on_device(device, values)
        if shard.is_single_process:
            return local_uniques, codes
        gathered = shard.communicator.allgather(local_uniques)
        uniques, global_codes = _factorize_on_host(np.concatenate([*filter(len, gathered)]), name)
        start = sum(map(len, gathered[: shard.communicator.rank]))
        return uniques, device.to_device(global_codes[start : start + len(local_uniques)])[codes]


def _factorize_on_host(values: HostArray, name: str) -> tuple[HostArray, HostArray]:
    if values.dtype.kind not in "OT":
        uniques = np.unique(values)
        return uniques, np.searchsorted(uniques, values)
    # Hashing Python objects is much faster than sorting them.
    try:
        labels = sorted(set(values))
    except TypeError as error:
        raise ValueError(f"{name} has missing labels or labels of mixed types: {error}") from error
    codes = {label: code for code, label in enumerate(labels)}
    return np.fromiter(labels, object), np.fromiter(map(codes.get, values), np.int64)


def _factorize_on_device(device: ArrayDevice, values: Array) -> tuple[HostArray, Array]:
    xp = device.xp
    if values.dtype == xp.bool:
        uniques, codes = _factorize_on_device(device, xp.astype(values, xp.uint8))
        return uniques.astype(bool), codes
    if device.is_cuda and values.size and values.dtype.kind in "iu":
        # Two consecutive labels need no sort, and half the kernels for CuPy to compile.
        minimum, maximum = int(xp.min(values)), int(xp.max(values))
        if maximum == minimum + 1:
            return np.array([minimum, maximum], values.dtype), xp.astype(values > minimum, xp.int64)
    uniques = xp.sort(xp.unique_values(values))
    return to_host(uniques), xp.searchsorted(uniques, values)


def _check_classes(classes: HostArray) -> None:
    if classes.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    check_labels_present(classes)
    for label in classes:
        _check_label(label)


def _check_label(label: Any) -> None:
    if isinstance(label, float | np.floating):
        if np.isinf(label):
            raise ValueError("Input y contains infinity.")
        if label != np.floor(label):
            raise ValueError(
                f"Unknown label type: y is continuous (it holds {label}). Use a regressor, or "
                "pass the classes as integers or strings."
            )
