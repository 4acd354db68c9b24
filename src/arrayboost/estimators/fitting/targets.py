"""Targets convert `y` for training, and keep what the first `y` of a model determined.

The same object encodes the training and the validation targets, and starts from the previous model
in a warm start, so that all have the same classes and number of outputs.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray, is_any_true, to_host
from arrayboost.data.labels import encode_known_labels, encode_labels, is_numeric
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.data.shard import RowShard
from arrayboost.data.survival_targets import check_survival_targets
from arrayboost.data.validation import MAX_TARGET, MAX_WEIGHT, check_finite_floats
from arrayboost.model.links import SortedQuantilesLink
from arrayboost.model.model import Task
from arrayboost.training.bagging import compute_balanced_class_weights
from arrayboost.training.run import FitStart


class Targets(ABC):
    task: Task
    allows_multi_output = False
    n_outputs = 0
    """0 until it is known."""
    classes: HostArray | None = None
    label_values: HostArray | None = None
    quantiles: HostArray | None = None
    """Set only if there are several."""
    has_std = False
    """Whether the last raw output is a log standard deviation, which has no column in y."""
    balanced_class_weights: HostArray | None = None

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def n_raw_outputs(self) -> int:
        """The number of raw predictions in boosting, where two classes have one."""
        return self.n_classes if self.n_classes > 2 else self.n_outputs + self.has_std

    @abstractmethod
    def encode(self, device: ArrayDevice, shard: RowShard, y: Array) -> Array:
        """Return the targets on `device`, with shape (row,) or (output, row)."""

    def apply_class_weights(self, raw: RawDataset) -> RawDataset:
        return raw

    def get_strata(self, y: Array) -> Array | None:
        """Return the labels that a holdout is stratified by, from the encoded `y`."""
        return None if self.classes is None else y

    def _set_output_count(self, n_outputs: int) -> None:
        if self.n_outputs not in (0, n_outputs):
            raise ValueError(f"Got {n_outputs} output(s), but the model has {self.n_outputs}.")
        self.n_outputs = n_outputs


class ClassificationTargets(Targets):
    """As in scikit-learn, the classes of a multilabel `y` are its column indices."""

    def __init__(
        self,
        start: FitStart,
        class_weight: Any = None,
        *,
        is_boosting: bool = False,
        allows_multi_output: bool = False,
    ) -> None:
        self.task, self.class_weight = Task.CLASSIFICATION, class_weight
        self.is_boosting, self.allows_multi_output = is_boosting, allows_multi_output
        self.balanced_class_weights = start.result.balanced_class_weights
        if (model := start.model) is not None:
            self.task, self.n_outputs = model.task, model.n_outputs
            self.classes, self.label_values = model.classes, model.label_values

    def encode(self, device: ArrayDevice, shard: RowShard, y: Array) -> Array:
        self._set_output_count(1 if y.ndim == 1 else y.shape[1])
        if y.ndim == 2:
            return self._encode_multilabel(device, y)
        if self.classes is None:
            self.classes, indices = encode_labels(y, shard)
        else:
            indices = encode_known_labels(self.classes, y, shard)
        if self.is_boosting and self.n_classes < 2:
            raise ValueError(
                f"y has only one class ({self.classes[0]}) among the rows with any weight; "
                "boosting needs at least two."
            )
        xp = device.xp
        return xp.astype(device.to_device(indices), xp.int8 if self.n_classes < 128 else xp.int32)

    def apply_class_weights(self, raw: RawDataset) -> RawDataset:
        """Multiply the sample weights by `class_weight`, and drop rows whose weight becomes 0."""
        if self.class_weight is None:
            return raw
        device, class_weights = ArrayDevice.from_array(raw.y), self._get_class_weights(raw)
        weights = device.xp.take(device.to_device(class_weights), raw.y)
        if raw.sample_weight is not None:
            weights = weights * raw.sample_weight
        if not raw.shard.any(weights > 0):
            raise ValueError("With this class_weight, every row's weight is zero.")
        raw = replace(raw, sample_weight=weights, class_weights=class_weights)
        return raw.filter_rows(weights > 0)

    def _get_class_weights(self, raw: RawDataset) -> HostArray:
        if isinstance(self.class_weight, Mapping):
            return _check_class_weights(self.class_weight, np.asarray(self.classes).tolist())
        # Validation rows and warm starts are weighted as the first training rows were.
        if self.balanced_class_weights is None:
            self.balanced_class_weights = compute_balanced_class_weights(
                raw.y, raw.weights, self.n_classes
            )
        return self.balanced_class_weights

    def _encode_multilabel(self, device: ArrayDevice, y: Array) -> Array:
        if self.class_weight is not None:
            raise ValueError(
                "class_weight needs one class for each row. With several labels, use sample_weight."
            )
        indicators = _check_indicators(device, y)
        if self.classes is None:
            with ArrayDevice.from_array(y).activate():
                dtype = to_host(y[:1, :]).dtype
            self.classes, self.label_values = np.arange(y.shape[1]), np.array([0, 1], dtype)
            self.task = Task.MULTILABEL
        return _transpose_contiguous(indicators)


class RegressionTargets(Targets):
    task = Task.REGRESSION

    def __init__(
        self,
        start: FitStart,
        *,
        allows_multi_output: bool,
        quantiles: HostArray | None = None,
        has_std: bool = False,
    ) -> None:
        self.has_std = has_std
        self.allows_multi_output, self.quantiles = allows_multi_output, quantiles
        if (model := start.model) is not None:
            self.n_outputs = model.n_outputs
            if isinstance(model.link, SortedQuantilesLink) != (quantiles is not None):
                raise ValueError("warm_start cannot change to or from several quantiles.")

    def encode(self, device: ArrayDevice, shard: RowShard, y: Array) -> Array:
        if self.has_std and y.ndim == 2:
            raise ValueError(
                f"loss='normal' needs a y of one column, but y has {y.shape[1]}. Fit a model for "
                "each."
            )
        if self.quantiles is None:
            self._set_output_count(1 if y.ndim == 1 else y.shape[1])
        elif y.ndim == 1:
            self._set_output_count(len(self.quantiles))
        else:
            raise ValueError("Several quantiles need a y of one column. Fit a model for each.")
        values = check_finite_floats(device, y, "y", MAX_TARGET)
        return values if values.ndim == 1 else _transpose_contiguous(values)


class RankingTargets(Targets):
    task, n_outputs = Task.RANKING, 1

    def encode(self, device: ArrayDevice, shard: RowShard, y: Array) -> Array:
        grades = check_finite_floats(device, y, "y", MAX_TARGET)
        if is_any_true(grades < 0):
            raise ValueError("y holds negative grades; the minimum is 0, for no relevance.")
        if not device.is_host:
            return grades
        # Grades are nearly always small integers, which need only one byte.
        narrowed = np.minimum(grades, 127).astype(np.int8)
        return narrowed if np.array_equal(narrowed, grades) else grades


class SurvivalTargets(Targets):
    task, n_outputs, allows_multi_output = Task.SURVIVAL, 1, True
    _has_seen_event = False

    def encode(self, device: ArrayDevice, shard: RowShard, y: Array) -> Array:
        """Return the (2, row) event indicators and times. The first `y` is the training rows'."""
        y = check_survival_targets(device, shard, y)
        if not (self._has_seen_event or shard.any(y[0, :] > 0)):
            raise ValueError(
                "y has no event among the rows with any weight: all are censored. A survival "
                "model needs at least one row whose event indicator is True."
            )
        self._has_seen_event = True
        return y

    def get_strata(self, y: Array) -> Array | None:
        return y[0, :]


def _transpose_contiguous(values: Array) -> Array:
    """Flattening the transpose is the Array API's way to make each output contiguous."""
    xp = ArrayDevice.from_array(values).xp
    return xp.reshape(xp.reshape(values.T, (-1,)), values.shape[::-1])


def _check_indicators(device: ArrayDevice, y: Array) -> Array:
    if is_numeric(y):
        indicators = check_finite_floats(device, y, "y", MAX_TARGET)
        if not is_any_true((indicators != 0) & (indicators != 1)):
            return indicators
    raise ValueError(
        "A y of several columns must hold only the numbers 0 and 1: whether each row has each "
        "label. For several multiclass targets, use MultiOutputClassifier."
    )


def _check_class_weights(class_weight: Mapping[Any, Any], labels: list[Any]) -> HostArray:
    unknown = [label for label in class_weight if label not in labels]
    # A fold may lack a rare class, but then every class that it has is listed too.
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown}, but the classes are {labels}.")
    weights = np.array([class_weight.get(label, 1) for label in labels], np.float64)
    if not np.all((weights >= 0) & (weights <= MAX_WEIGHT)):
        raise ValueError(f"class_weight must hold finite numbers, none negative: {class_weight}.")
    return weights
