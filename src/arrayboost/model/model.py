"""A model is all that prediction needs: the input schema, an ensemble, a link and the classes."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from arrayboost.arrays import HOST, Array, ArrayDevice, HostArray
from arrayboost.backends.interface import Backend
from arrayboost.backends.records import MAX_ROW_COUNT
from arrayboost.backends.selection import HOST_DEVICES, select_backend, select_startup_backend
from arrayboost.data.bin_mapper import BinMapper
from arrayboost.data.labels import decode_labels
from arrayboost.data.matrix import InputMatrix
from arrayboost.data.named_columns import NamedColumns
from arrayboost.model.ensemble import TreeEnsemble
from arrayboost.model.estimator_ensemble import EstimatorEnsemble
from arrayboost.model.history import History
from arrayboost.model.links import (
    Link,
    LogitLink,
    MeanLink,
    NormalLink,
    WeightedMedianLink,
    count_outputs,
)
from arrayboost.model.outputs import Output as Output
from arrayboost.model.outputs import OutputConverter
from arrayboost.model.row_predictor import (
    RowFunction,
    RowPredictor,
    read_numeric_rows,
    supports_row_prediction,
)
from arrayboost.model.survival import SurvivalCurves

_SHAP_VISITS_PER_ELEMENT = 16
"""The node visits of TreeSHAP that cost as much as one matrix element of a fit."""


class _ReducibleEnum(Enum):
    """skops, MLflow's default serializer, calls `__reduce__`, which `Enum` does not define."""

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return type(self), (self.value,)


class Algorithm(_ReducibleEnum):
    """The algorithm that trained a model."""

    GRADIENT_BOOSTING = auto()
    ADABOOST = auto()
    RANDOM_FOREST = auto()
    DECISION_TREE = auto()


class Task(_ReducibleEnum):
    """What a model predicts."""

    CLASSIFICATION = auto()
    MULTILABEL = auto()
    REGRESSION = auto()
    RANKING = auto()
    SURVIVAL = auto()


class InputConventions(NamedTuple):
    """How the library that trained a converted model reads X."""

    sparse_is_missing: bool
    """Whether an entry that a sparse matrix does not store is missing, rather than 0."""
    requires_frame: bool
    """Whether it reads an array's numbers as category codes, which differ from the labels."""


@dataclass(frozen=True, eq=False)
class InputSchema:
    """What the training matrix looked like. The encoding of its columns is in the `BinMapper`."""

    n_features: int | None
    """None if an external estimator takes input without columns, such as documents."""
    feature_names: HostArray | None = None
    """scikit-learn's `feature_names_in_`, which exists only if every column label is a string."""
    column_names: list[str] | None = None
    """A data frame's column labels of any type, as strings."""
    is_float32: bool = False
    """Whether every training matrix was a float32 array."""
    named_columns: NamedColumns = field(default_factory=NamedColumns)
    """The columns that were not features. The other fields do not count them."""
    conventions: InputConventions | None = None
    """Set if the model was converted from another library."""


@dataclass(frozen=True, eq=False)
class Model:
    """An immutable fitted model. It holds host data only, and predicts on any backend.

    Parameters
    ----------
    algorithm : Algorithm
        The algorithm that trained it.
    task : Task
        What it predicts.
    inputs : InputSchema
        The number, names and data type of the input columns.
    ensemble : TreeEnsemble or EstimatorEnsemble
        The trees with their bin mapper and baseline, or AdaBoost's external estimators.
    link : Link
        Maps raw predictions to values or probabilities.
    classes : ndarray or None
        The sorted class labels. For multilabel classification, the column indices of ``y``.
    label_values : ndarray or None
        For multilabel classification, 0 and 1 in the data type of ``y``.
    estimator_weights : ndarray or None
        AdaBoost's weight for each estimator.
    requires_offset : bool
        Whether it was fitted with ``offset``, which prediction then requires.
    init_estimator : estimator or None
        Gradient boosting's fitted ``init``, whose predictions give the offsets.
    survival_curves : SurvivalCurves or None
        Maps a survival model's risks to probabilities of survival.
    """

    algorithm: Algorithm
    task: Task
    inputs: InputSchema
    ensemble: Any = field(repr=False)
    link: Link
    classes: HostArray | None = None
    label_values: HostArray | None = None
    estimator_weights: HostArray | None = field(default=None, repr=False)
    requires_offset: bool = False
    init_estimator: Any = None
    survival_curves: SurvivalCurves | None = field(default=None, repr=False)

    @cached_property
    def bin_mapper(self) -> BinMapper | None:
        """BinMapper or None: The column encoders and bin thresholds, if the model has trees."""
        return self.ensemble.bin_mapper if isinstance(self.ensemble, TreeEnsemble) else None

    @cached_property
    def array_functions(self) -> dict[Output, RowFunction]:
        """dict: The compiled calls that ``predict`` has prepared for a few rows of a NumPy array.

        They need no prior validation of the array. Each returns None if it does not apply.
        """
        return {}

    @property
    def n_iterations(self) -> int:
        """int: The number of boosting iterations, or of a forest's trees."""
        return int(self.ensemble.n_iterations)

    @property
    def is_boosted(self) -> bool:
        """bool: Whether gradient boosting or AdaBoost trained it."""
        return self.algorithm in (Algorithm.GRADIENT_BOOSTING, Algorithm.ADABOOST)

    @property
    def is_additive(self) -> bool:
        """bool: Whether its raw predictions are a sum of arrayboost's trees."""
        return self.bin_mapper is not None and not isinstance(self.link, WeightedMedianLink)

    @property
    def n_classes(self) -> int:
        """int: The number of classes or labels, or 0 if it is not a classifier."""
        return 0 if self.classes is None else len(self.classes)

    @property
    def n_raw_outputs(self) -> int:
        """int: The number of raw predictions for a row."""
        return len(self.ensemble.baseline)

    @property
    def n_outputs(self) -> int:
        """int: The number of targets, labels or quantiles. The classes of a target count as one."""
        if self.task is Task.CLASSIFICATION:
            return 1
        return count_outputs(self.link, self.n_raw_outputs)

    def predict(
        self,
        matrix: InputMatrix,
        output: Output = Output.LINKED,
        offsets: Array | None = None,
        device: str = "auto",
        n_jobs: int | None = None,
    ) -> Array:
        """Predict for each row.

        Parameters
        ----------
        matrix : InputMatrix
            The validated input.
        output : Output, default=Output.LINKED
            The form of the predictions.
        offsets : array of shape (n_raw_outputs, n_samples), default=None
            Added to the raw predictions.
        device : str, default="auto"
            Where to compute.
        n_jobs : int, default=None
            The maximum number of CPU threads.

        Returns
        -------
        array of shape (n_samples,) or (n_samples, n_columns)
            The predictions, on the device of ``matrix``.
        """
        ensemble, input_device = self._get_link_ensemble(), matrix.input_device
        backend = select_startup_backend(device, matrix, ensemble.estimate_prediction_cost)
        may_use_row_kernel = backend is None and offsets is None and device in HOST_DEVICES
        if may_use_row_kernel and (rows := self._try_predict_rows(matrix, output)) is not None:
            return rows
        with backend or select_backend(
            device, n_jobs, matrix, ensemble.estimate_prediction_cost(matrix)
        ) as backend:
            outputs = (
                self._converter.convert(backend, raw_predictions, output)
                for raw_predictions in ensemble.iter_raw_predictions(backend, matrix, offsets)
            )
            blocks = _collect_blocks(backend, outputs, input_device)
        if len(blocks) == 1:
            return blocks[0]
        with input_device.activate():
            return input_device.xp.concat(blocks)

    def predict_staged(
        self,
        matrix: InputMatrix,
        output: Output = Output.LINKED,
        offsets: Array | None = None,
        device: str = "auto",
        n_jobs: int | None = None,
    ) -> Iterator[Array]:
        """Predict for each row after each iteration.

        Parameters
        ----------
        matrix : InputMatrix
            The validated input.
        output : Output, default=Output.LINKED
            The form of the predictions.
        offsets : array of shape (n_raw_outputs, n_samples), default=None
            Added to the raw predictions.
        device : str, default="auto"
            Where to compute.
        n_jobs : int, default=None
            The maximum number of CPU threads.

        Yields
        ------
        array of shape (n_samples,) or (n_samples, n_columns)
            The predictions of the iterations so far, on the device of ``matrix``.
        """
        backend = select_backend(device, n_jobs, matrix)
        stages = self._iter_staged_raw_predictions(backend, matrix, offsets)
        while True:
            # The caller's code between stages must not run with the backend's device current.
            with backend:
                if (raw_predictions := next(stages, None)) is None:
                    return
                raw_predictions = backend.device.xp.asarray(raw_predictions, copy=True)
                predictions = self._converter.convert(backend, raw_predictions, output)
            yield matrix.input_device.to_device(predictions)

    def predict_leaves(
        self, matrix: InputMatrix, device: str = "auto", n_jobs: int | None = None
    ) -> Array:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        matrix : InputMatrix
            The validated input.
        device : str, default="auto"
            Where to compute.
        n_jobs : int, default=None
            The maximum number of CPU threads.

        Returns
        -------
        array of shape (n_samples, n_trees)
            Node indices, on the device of ``matrix``.
        """
        if self.bin_mapper is None:
            raise ValueError(f"apply needs trees, not {self.external_estimator_name}.")
        with select_backend(device, n_jobs, matrix) as backend:
            xp = backend.device.xp
            ensemble = self.ensemble.without_initial_trees.as_leaf_indices()
            blocks = ensemble.iter_raw_predictions(backend, matrix)
            leaves = xp.concat([xp.astype(block.T, xp.int64) for block in blocks])
            return matrix.input_device.to_device(leaves)

    def compute_shap_values(
        self,
        matrix: InputMatrix,
        offsets: Array | None = None,
        device: str = "auto",
        n_jobs: int | None = None,
    ) -> Array:
        """Compute exact TreeSHAP values of the raw predictions, or of a forest's mean.

        Parameters
        ----------
        matrix : InputMatrix
            The validated input.
        offsets : array of shape (n_raw_outputs, n_samples), default=None
            Added to the expected value.
        device : str, default="auto"
            Where to compute.
        n_jobs : int, default=None
            The maximum number of CPU threads.

        Returns
        -------
        array of shape (n_samples, n_features + 1) or (n_samples, n_raw_outputs, n_features + 1)
            Each column's contribution and then the expected value, on the device of ``matrix``.
        """
        self._check_is_additive()
        ensemble, n_outputs, stop = self.ensemble, self.n_raw_outputs, 0
        cost_per_row = ensemble.explainer.visits_per_row // _SHAP_VISITS_PER_ELEMENT
        cost_per_row = max(matrix.n_features, cost_per_row)
        with select_backend(device, n_jobs, matrix, cost_per_row) as backend:
            # Concatenating blocks would hold the result twice, and JAX's arrays cannot be filled.
            storage = HOST if matrix.input_device.shares_host_memory else backend.device
            shape = matrix.n_rows, n_outputs, ensemble.bin_mapper.n_columns + 1
            values = storage.empty(shape, storage.xp.float64)
            for block in ensemble.iter_shap_values(backend, matrix):
                start, stop = stop, stop + block.shape[0]
                values[start:stop, ...] = storage.to_device(block)
            if offsets is None and not storage.is_host:
                intercepts = ensemble.get_device_baseline(backend).T
            else:
                intercepts = ensemble.baseline[None, :]
                intercepts = intercepts + (0 if offsets is None else HOST.to_device(offsets).T)
            values[:, :, -1] += storage.to_device(intercepts)
            if isinstance(self.link, MeanLink) and self.link.n_trees > 1:
                values /= storage.full(1, self.link.n_trees, storage.xp.float64)
            if isinstance(self.link, NormalLink):
                values[:, 1, :] *= self.link.slope
                values[:, 1, -1] += self.link.intercept
            return matrix.input_device.to_device(values[:, 0, :] if n_outputs == 1 else values)

    def compute_importances(self) -> HostArray:
        """Compute each column's fraction of the split gain.

        A forest averages the fractions of its trees, and AdaBoost weights that average.

        Returns
        -------
        ndarray of shape (n_features,)
            Fractions that sum to 1, or zeros if there is no split.
        """
        if self.algorithm is Algorithm.RANDOM_FOREST:
            return self.ensemble.compute_importances(np.ones(self.n_iterations))
        return self.ensemble.compute_importances(self.estimator_weights)

    def decode_labels(self, indices: Array) -> Array:
        """Convert the class indices that a classifier predicts to labels.

        Parameters
        ----------
        indices : array
            Predictions of ``Output.CLASS_INDEX``.

        Returns
        -------
        array
            The labels, on the device of ``indices`` if they are numbers.
        """
        if type(indices) is np.ndarray:
            labels: Any = self.classes if self.label_values is None else self.label_values
            return labels[indices]
        device = ArrayDevice.from_array(indices)
        with device.activate():
            if self.label_values is None:
                return decode_labels(np.asarray(self.classes), indices)
            labels = decode_labels(self.label_values, device.xp.reshape(indices, (-1,)))
            return device.xp.reshape(labels, indices.shape)

    def __getstate__(self) -> dict[str, Any]:
        # Omits the cached properties, which may hold a compiled kernel.
        return {declared.name: getattr(self, declared.name) for declared in fields(self)}

    def _get_link_ensemble(self) -> Any:
        """Return the ensemble whose raw predictions the link takes."""
        is_median = type(self.link) is WeightedMedianLink
        return self.ensemble.as_per_tree_outputs if is_median else self.ensemble

    @cached_property
    def _converter(self) -> OutputConverter:
        return OutputConverter(self.link, self.classes is not None, self.task is Task.MULTILABEL)

    @cached_property
    def _row_predictor(self) -> RowPredictor | None:
        ensemble = self._get_link_ensemble()
        return (
            RowPredictor(ensemble, self._converter) if supports_row_prediction(ensemble) else None
        )

    @cached_property
    def _takes_plain_arrays(self) -> bool:
        """Whether an array of the features is a complete input, with no names or offsets."""
        inputs = self.inputs
        has_names = inputs.feature_names is not None or bool(inputs.named_columns.names)
        requires_frame = inputs.conventions is not None and inputs.conventions.requires_frame
        has_offsets = self.requires_offset or self.init_estimator is not None
        return not (has_names or requires_frame or has_offsets)

    def _try_predict_rows(self, matrix: InputMatrix, output: Output) -> HostArray | None:
        # The row predictor copies the trees, so it is created only once an input is small.
        if (
            self.bin_mapper is None
            or matrix.n_rows > MAX_ROW_COUNT
            or not matrix.input_device.is_host
        ):
            return None
        if (predictor := self._row_predictor) is None or matrix.n_rows > predictor.max_rows:
            return None
        if (X := read_numeric_rows(matrix)) is None:
            return None
        predict_rows = predictor.get_function(output)
        if self._takes_plain_arrays:
            self.array_functions[output] = predict_rows
        return predict_rows(X)

    def _iter_staged_raw_predictions(
        self, backend: Backend, matrix: InputMatrix, offsets: Array | None
    ) -> Iterator[Array]:
        if isinstance(self.link, WeightedMedianLink):
            blocks = list(self.ensemble.as_per_tree_outputs.iter_raw_predictions(backend, matrix))
            by_estimator = backend.device.xp.concat(blocks, axis=1)
            yield from (by_estimator[: index + 1, :] for index in range(self.n_iterations))
        else:
            yield from self.ensemble.iter_staged_raw_predictions(backend, matrix, offsets)

    def _check_is_additive(self) -> None:
        if isinstance(self.link, WeightedMedianLink):
            raise ValueError(
                "shap_values needs a sum of trees, but AdaBoostRegressor predicts their median. "
                "Use GradientBoostingRegressor or RandomForestRegressor."
            )
        if self.bin_mapper is None:
            raise ValueError(
                f"shap_values needs a sum of arrayboost's trees, but this model boosts a "
                f"{self.external_estimator_name}. Use max_depth instead of estimator."
            )

    @property
    def external_estimator_name(self) -> str:
        """str: The class name of the estimator that AdaBoost boosts, if the model has no trees."""
        return type(self.ensemble.estimators[0].estimator).__name__


def _collect_blocks(backend: Backend, blocks: Iterator[Array], device: ArrayDevice) -> list[Array]:
    """Return `blocks` on `device`. From a GPU, several are downloaded together.

    A download waits for the GPU, so one for each block would keep uploads from overlapping kernels.
    """
    if not backend.device.is_cuda:
        return [*map(device.to_device, blocks)]
    collected: list[Array] = []
    pending, n_pending_elements = [], 0
    for block in blocks:
        pending.append(block)
        if (n_pending_elements := n_pending_elements + block.size) >= backend.max_block_elements:
            collected += map(device.to_device, pending)
            pending, n_pending_elements = [], 0
    return [*collected, *map(device.to_device, pending)]


def create_adaboost_model(
    inputs: InputSchema,
    classes: HostArray | None,
    ensemble: TreeEnsemble | EstimatorEnsemble,
    history: History,
) -> Model:
    """`classes` is None for regression. The estimator weights come from `history`."""
    weights = np.array(history.estimator_weight[: ensemble.n_iterations])
    task = Task.REGRESSION if classes is None else Task.CLASSIFICATION
    link = WeightedMedianLink(weights) if classes is None else LogitLink(scale=2)
    return Model(Algorithm.ADABOOST, task, inputs, ensemble, link, classes, None, weights)
