"""An offset is a known term of a row's raw prediction, such as its log exposure.

It comes from the `offset` argument, or from the predictions of gradient boosting's `init`.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from arrayboost.arrays import HOST, Array, ArrayDevice, HostArray, to_host
from arrayboost.data.external import ExternalMatrix
from arrayboost.data.matrix import InputMatrix
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.data.validation import MAX_TARGET, check_array_like, check_finite_floats, take_rows
from arrayboost.estimators.fitting.targets import Targets
from arrayboost.model.links import NormalLink, SortedQuantilesLink
from arrayboost.model.model import Model, Task
from arrayboost.objectives.registry import get_loss_type


def check_offset_presence(offset: Any, is_required: bool, has_init_estimator: bool) -> None:
    if offset is None and is_required:
        raise ValueError(
            "This model was fitted with an offset, so pass each row's as offset=. "
            "With offset=0 the raw predictions are those of the baseline and the trees alone."
        )
    if offset is not None and has_init_estimator:
        raise ValueError(
            "Give either an offset or an estimator as init, which would not know of the offset."
        )


def check_offsets(
    offset: Any, name: str, matrix: InputMatrix, device: ArrayDevice, task: Task, n_raw_outputs: int
) -> Array:
    """Return the (output, row) offsets of the selected rows. The others are not validated."""
    values, n_rows = check_array_like(offset, name), matrix.values.shape[0]
    shapes: list[tuple[int, ...]] = [(n_rows, n_raw_outputs)]
    # Adding the same value to the raw prediction of every class would have no effect.
    if task is not Task.CLASSIFICATION or n_raw_outputs == 1:
        shapes.insert(0, (n_rows,))
    if values.ndim and tuple(values.shape) not in shapes:
        raise ValueError(
            f"{name} must be one number or have shape {' or '.join(map(str, shapes))}, but its "
            f"shape is {tuple(values.shape)}."
        )
    if values.ndim and matrix.row_indices is not None:
        values = take_rows(values, matrix.row_indices)
    with device.activate():
        values = check_finite_floats(device, values, name, MAX_TARGET)
        by_output = values.T if values.ndim == 2 else values
        return device.xp.broadcast_to(by_output, (n_raw_outputs, matrix.n_rows))


def attach_offsets(raw: RawDataset, offset: Any, name: str, targets: Targets) -> RawDataset:
    if offset is None:
        return raw
    device = ArrayDevice.from_array(raw.y)
    n_columns = targets.n_raw_outputs - targets.has_std
    offsets = check_offsets(offset, name, raw.matrix, device, targets.task, n_columns)
    return replace(raw, offsets=_append_std_offsets(offsets) if targets.has_std else offsets)


def _append_std_offsets(mean_offsets: Array) -> Array:
    """An offset applies to the mean only, so that of the log standard deviation is 0."""
    device = ArrayDevice.from_array(mean_offsets)
    with device.activate():
        return device.xp.concat([mean_offsets, device.xp.zeros_like(mean_offsets)])


@dataclass(frozen=True)
class InitPredictor:
    """Converts the predictions of a fitted `init` estimator to offsets."""

    estimator: Any
    loss_name: str
    task: Task
    n_columns: int
    """The number of classes, or else of outputs."""
    has_quantiles: bool

    def attach_offsets(self, raw: RawDataset, X: Any) -> RawDataset:
        """`raw` must be a selection of the rows of X."""
        offsets = self.predict_offsets(X, raw.matrix.row_indices)
        return replace(raw, offsets=ArrayDevice.from_array(raw.y).to_device(offsets))

    def predict_offsets(self, X: Any, row_indices: Array | None = None) -> HostArray:
        X = ExternalMatrix.from_input(X, row_indices).host_input
        is_regression = self.task is Task.REGRESSION
        predictions = (self.estimator.predict if is_regression else self.estimator.predict_proba)(X)
        predictions = np.asarray(predictions, np.float64).reshape(X.shape[0], -1).T
        if self.has_quantiles and len(predictions) == 1:
            predictions = np.repeat(predictions, self.n_columns, axis=0)
        if len(predictions) != self.n_columns or not np.isfinite(predictions).all():
            raise ValueError(
                "`init` must give each row a finite prediction, or one for each class or output."
            )
        loss_type = get_loss_type(self.loss_name, self.task)
        offsets = loss_type.link(predictions)
        return _append_std_offsets(offsets) if loss_type.link_name == "normal" else offsets


def fit_init_estimator(init: Any, X: Any, raw: RawDataset, classes: HostArray | None) -> Any:
    """Return a clone of `init`, fitted on the rows of X that are in `raw`."""
    estimator = clone(init, safe=False)
    X, y = ExternalMatrix.from_input(X, raw.matrix.row_indices).host_input, to_host(raw.y).T
    y = y if classes is None else classes[y]
    if raw.sample_weight is None:
        estimator.fit(X, y)
    elif has_fit_parameter(estimator, "sample_weight"):
        estimator.fit(X, y, sample_weight=to_host(raw.sample_weight))
    else:
        name = type(estimator).__name__
        raise ValueError(f"The initial estimator {name} does not support sample weights.")
    return estimator


def compute_prediction_offsets(
    model: Model, loss_name: str | None, X: Any, matrix: InputMatrix, offset: Any
) -> Array | None:
    """Return the (output, row) offsets for predicting X, or None if there are none."""
    check_offset_presence(offset, model.requires_offset, model.init_estimator is not None)
    if model.init_estimator is not None:
        assert loss_name is not None
        n_columns = model.n_classes or model.n_outputs
        has_quantiles = isinstance(model.link, SortedQuantilesLink)
        init = InitPredictor(model.init_estimator, loss_name, model.task, n_columns, has_quantiles)
        return init.predict_offsets(X)
    if offset is None:
        return None
    device = matrix.input_device if matrix.input_device.is_cuda else HOST
    if isinstance(model.link, NormalLink):
        return _append_std_offsets(check_offsets(offset, "offset", matrix, device, model.task, 1))
    return check_offsets(offset, "offset", matrix, device, model.task, model.n_raw_outputs)
