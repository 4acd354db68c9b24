"""The scores that `score` returns. They validate the user's y, which `metrics` never sees."""

from typing import Any

import numpy as np
from sklearn.metrics import d2_pinball_score

from arrayboost.arrays import HOST, Array, ArrayDevice, HostArray, convert_to_cupy, to_host
from arrayboost.data.labels import check_labels_present, is_numeric
from arrayboost.data.shard import RowShard
from arrayboost.data.validation import MAX_TARGET, check_finite_floats, check_targets, check_weights


def compute_accuracy(predictions: Array, y: Any, sample_weight: Any) -> float:
    """For multilabel targets, a row is correct only if all its labels are."""
    y = check_targets(y, predictions.shape[0], predictions.ndim == 2)
    _check_shapes(predictions, y)
    device = _select_device(predictions) if is_numeric(y) else HOST
    with device.activate():
        xp, y, predictions = device.xp, device.to_device(y), device.to_device(predictions)
        if device.is_host:
            _check_label_types(predictions, y)
        elif y.dtype != predictions.dtype:
            y, predictions = xp.astype(y, xp.float64), xp.astype(predictions, xp.float64)
        is_correct = predictions == y if y.ndim == 1 else xp.all(predictions == y, axis=1)
        weights = _check_sample_weight(device, sample_weight, y.shape[0])
        return _compute_mean(xp.astype(is_correct, xp.float64), weights)


def compute_r2(predictions: Array, y: Any, sample_weight: Any) -> float:
    """For several outputs, return the mean of their R²."""
    device, n_rows = _select_device(predictions), predictions.shape[0]
    with device.activate():
        predictions = device.to_device(predictions)
        y = check_finite_floats(
            device, check_targets(y, n_rows, predictions.ndim == 2), "y", MAX_TARGET
        )
        _check_shapes(predictions, y)
        if y.ndim == 2:
            outputs = range(y.shape[1])
            scores = [compute_r2(predictions[:, k], y[:, k], sample_weight) for k in outputs]
            return sum(scores) / len(scores)
        weights = _check_sample_weight(device, sample_weight, n_rows)
        mse = _compute_mean((y - predictions) ** 2, weights)
        variance = _compute_mean((y - _compute_mean(y, weights)) ** 2, weights)
    return 1 - mse / variance if variance else float(mse == 0)


def compute_d2_pinball(
    predictions: Array, y: Any, sample_weight: Any, quantiles: HostArray
) -> float:
    """Return the mean D² over `quantiles`, each of which has a column of `predictions`."""
    n_rows = predictions.shape[0]
    y = check_finite_floats(HOST, check_targets(y, n_rows), "y", MAX_TARGET)
    weights = _check_sample_weight(HOST, sample_weight, n_rows)
    scores = [
        d2_pinball_score(y, column, sample_weight=weights, alpha=quantile)
        for column, quantile in zip(to_host(predictions).T, quantiles, strict=True)
    ]
    return float(np.mean(scores))


def compute_ndcg(scores: HostArray, grades: HostArray, queries: HostArray, cutoff: int) -> float:
    """Return the mean NDCG of `queries`, indexed from 0. Tied rows get their mean gain."""
    ideal_order, order = np.lexsort((-grades, queries)), np.lexsort((-scores, queries))
    queries, scores = queries[order], scores[order]
    query_starts = np.searchsorted(queries, queries)
    ranks = np.arange(len(queries)) - query_starts
    discounts = (ranks < cutoff) / np.log2(ranks + 2)
    # 2**grade - 1 is divided by 2**max_grade, which NDCG cancels, so that it cannot overflow.
    max_grades = grades[ideal_order][query_starts]
    ideal_gains, gains = (
        np.exp2(grades[rows] - max_grades) - np.exp2(-max_grades) for rows in (ideal_order, order)
    )
    tie_groups = np.cumsum((ranks == 0) | (scores != np.roll(scores, 1))) - 1
    gains = (np.bincount(tie_groups, gains) / np.bincount(tie_groups))[tie_groups]
    ideal_dcgs = np.bincount(queries, ideal_gains * discounts)
    dcgs = np.bincount(queries, gains * discounts)
    return float(np.divide(dcgs, ideal_dcgs, out=np.ones(len(dcgs)), where=ideal_dcgs > 0).mean())


def _check_shapes(predictions: Array, y: Array) -> None:
    if tuple(y.shape) != tuple(predictions.shape):
        raise ValueError(f"y has shape {y.shape}, but the predictions have {predictions.shape}.")


def _check_label_types(predictions: Array, y: Array) -> None:
    check_labels_present(y)
    if isinstance(predictions[0], str | np.str_) != isinstance(y[0], str | np.str_):
        raise ValueError(
            f"y holds labels like {y[0]!r}, but the model's are like {predictions[0]!r}."
        )


def _check_sample_weight(device: ArrayDevice, sample_weight: Any, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    return check_weights(device, sample_weight, RowShard.create_single_process(n_rows))


def _select_device(predictions: Array) -> ArrayDevice:
    device = ArrayDevice.from_array(convert_to_cupy(predictions))
    return HOST if device.shares_host_memory else device


def _compute_mean(values: Array, weights: Array | None) -> float:
    xp = ArrayDevice.from_array(values).xp
    if weights is None:
        return float(xp.sum(values)) / int(values.shape[0])
    return float(xp.sum(values * weights)) / float(xp.sum(weights))
