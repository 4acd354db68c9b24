"""The base of every estimator: an atomic `fit`, and prediction through the fitted `Model`.

`fit` changes nothing until training has succeeded, and then assigns `model_` and `fit_result_`.
Every other fitted attribute is a property that reads those two.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import field, fields, replace
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from arrayboost.arrays import (
    HOST,
    Array,
    ArrayDevice,
    HostArray,
    compute_if_dask,
    get_output_device,
    is_dask,
)
from arrayboost.backends.selection import HOST_DEVICES, select_backend
from arrayboost.data.labels import is_numeric
from arrayboost.data.matrix import InputMatrix
from arrayboost.data.validation import check_matrix, has_categorical_features
from arrayboost.estimators import dask_dispatch
from arrayboost.estimators.column_arguments import (
    resolve_fit_arguments,
    resolve_prediction_arguments,
)
from arrayboost.estimators.fitting.context import FitContext
from arrayboost.estimators.fitting.memory import explain_memory_errors
from arrayboost.estimators.fitting.targets import Targets
from arrayboost.estimators.inputs import InputLayout, get_layout, read_matrix, read_training_matrix
from arrayboost.estimators.offsets import compute_prediction_offsets
from arrayboost.estimators.parameters import TREE_LIMIT_NAMES, estimator_base
from arrayboost.inspection.description import Description
from arrayboost.inspection.explanation import build_explanation
from arrayboost.inspection.sampled_shap import estimate_shap_values
from arrayboost.inspection.summary import describe_model
from arrayboost.inspection.tree_frame import build_tree_frame
from arrayboost.io.model_file import EstimatorSpec, SavedEstimator, write_model_file
from arrayboost.io.onnx.export import export_to_onnx
from arrayboost.io.treelite.exporter import encode_for_treelite, export_to_treelite
from arrayboost.model.fit_result import FitResult
from arrayboost.model.model import Model, Output
from arrayboost.sklearn_compat import is_called_by_partial_dependence, validate_params
from arrayboost.training.callbacks.progress import ProgressBar
from arrayboost.training.run import Fit, FitMonitor, FitStart
from arrayboost.training.user_callbacks import CallbackContainer, IterationCallback, check_callbacks


@estimator_base
class BaseTreeEstimator(BaseEstimator, ABC):
    """A subclass implements `_create_targets` and `_train`, and its `fit` calls `_fit`."""

    max_bins: int = 255
    categorical_features: Any = None
    random_state: Any = None
    n_jobs: int | None = None
    device: str = "auto"

    if TYPE_CHECKING:
        # Not dataclass fields at run time, where they exist only after `fit`.
        model_: Model = field(init=False)
        fit_result_: FitResult = field(init=False)

    _output_device = HOST
    """The device of the training input, on which fitted arrays are returned."""

    # Fitting

    @abstractmethod
    def _create_targets(self, start: FitStart) -> Targets: ...

    @abstractmethod
    def _train(self, context: FitContext, *args: Any, **kwargs: Any) -> Fit:
        """Build the datasets from `fit`'s arguments other than X and `callbacks`, and train."""

    def _fit(self, X: Any, callbacks: Any = (), **arguments: Any) -> Self:
        start, callbacks = self._create_fit_start(), check_callbacks(callbacks)
        if arguments["y"] is None:
            name = type(self).__name__
            raise ValueError(
                f"This {name} estimator requires y to be passed, but the target y is None."
            )
        progress = ProgressBar(getattr(self, "verbose", False))
        X, arguments, named_columns = resolve_fit_arguments(
            X, arguments, start.model, progress.track
        )
        start = start._replace(named_columns=named_columns)
        if is_dask(X):
            handler = CallbackContainer(callbacks, partial(self._copy_with_fit, HOST))
            fit = dask_dispatch.fit_on_cluster(self, start, progress, handler, X, arguments)
            return self._set_fit(HOST, fit)

        def create_monitor(output_device: ArrayDevice) -> FitMonitor:
            handler = CallbackContainer(callbacks, partial(self._copy_with_fit, output_device))
            return FitMonitor(
                progress, lambda run: [IterationCallback(handler, run)] if callbacks else []
            )

        return self._set_fit(*self._fit_locally(start, create_monitor, X, **arguments))

    def _create_fit_start(self) -> FitStart:
        validate_params(self)
        if getattr(self, "warm_start", False) and self.__sklearn_is_fitted__():
            return FitStart(self.model_, self.fit_result_)
        return FitStart(None, FitResult(self._draw_seed()))

    def _draw_seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31))

    def _select_layout(self, start: FitStart) -> InputLayout:
        layout = InputLayout.NUMERIC if start.model is None else get_layout(start.model)
        if layout is InputLayout.NUMERIC and has_categorical_features(self.categorical_features):
            return InputLayout.BY_COLUMN
        return layout

    def _fit_locally(
        self,
        start: FitStart,
        create_monitor: Callable[[ArrayDevice], FitMonitor],
        X: Any,
        **arguments: Any,
    ) -> tuple[ArrayDevice, Fit]:
        """Train in this process: on all the rows or, on a cluster, on this worker's partitions."""
        layout = self._select_layout(start)
        previous_inputs = None if start.model is None else start.model.inputs
        matrix, inputs = read_training_matrix(X, previous_inputs, layout, self)
        inputs = replace(inputs, named_columns=start.named_columns or inputs.named_columns)
        output_device = get_output_device(X, matrix.input_device)
        monitor, targets = create_monitor(output_device), self._create_targets(start)
        with (
            select_backend(self.device, self.n_jobs, matrix) as backend,
            explain_memory_errors(backend, matrix),
        ):
            context = FitContext(self, start, monitor, backend, X, matrix, inputs, layout, targets)
            return output_device, self._train(context, **arguments)

    def _set_fit(self, output_device: ArrayDevice, fit: Fit) -> Self:
        self.__dict__.pop("_estimators", None)
        self.__dict__.update(model_=fit.model, fit_result_=fit.result, _output_device=output_device)
        return self

    def _copy_with_fit(self, output_device: ArrayDevice, fit: Fit) -> Self:
        return copy(self)._set_fit(output_device, fit)

    # Prediction

    def _predict(self, X: Any, output: Output, offset: Any = None) -> Array:
        model = self._get_model()
        if (
            type(X) is np.ndarray
            and offset is None
            and self.device in HOST_DEVICES
            and (predict_rows := model.array_functions.get(output))
            and (predictions := predict_rows(X)) is not None
        ):
            return model.decode_labels(predictions) if output is Output.CLASS_INDEX else predictions
        X, offset = resolve_prediction_arguments(model, X, offset=offset)
        if is_dask(X):
            return dask_dispatch.predict_lazily(self, "_predict", X, offset, output=output)
        matrix, offsets = self._read_input(model, X, offset)
        predictions = model.predict(matrix, output, offsets, self.device, self.n_jobs)
        predictions = get_output_device(X, matrix.input_device).to_device(predictions)
        return model.decode_labels(predictions) if output is Output.CLASS_INDEX else predictions

    def _predict_staged(self, X: Any, output: Output, offset: Any = None) -> Iterator[Array]:
        model = self._get_model()
        X, offset = resolve_prediction_arguments(model, X, offset=offset)
        matrix, offsets = self._read_input(model, X, offset)
        for predictions in model.predict_staged(matrix, output, offsets, self.device, self.n_jobs):
            predictions = get_output_device(X, matrix.input_device).to_device(predictions)
            yield model.decode_labels(predictions) if output is Output.CLASS_INDEX else predictions

    def _predict_leaves(self, X: Any) -> Array:
        model = self._get_model()
        (X,) = resolve_prediction_arguments(model, X)
        if is_dask(X):
            return dask_dispatch.predict_lazily(self, "_predict_leaves", X)
        matrix = read_matrix(X, model.inputs, get_layout(model), type(self).__name__)
        leaves = model.predict_leaves(matrix, self.device, self.n_jobs)
        return self._reshape_leaves(get_output_device(X, matrix.input_device).to_device(leaves))

    def _reshape_leaves(self, leaves: Array) -> Array:
        """Convert (row, tree) leaf indices to the shape that `apply` returns."""
        return leaves

    def _compute_shap_values(self, X: Any, offset: Any = None) -> Array:
        model = self._get_model()
        X, offset = resolve_prediction_arguments(model, X, offset=offset)
        if is_dask(X):
            return dask_dispatch.predict_lazily(self, "_compute_shap_values", X, offset)
        matrix, offsets = self._read_input(model, X, offset)
        values = model.compute_shap_values(matrix, offsets, self.device, self.n_jobs)
        return get_output_device(X, matrix.input_device).to_device(values)

    def _resolve_names(self, X: Any, **arguments: Any) -> tuple[Any, ...]:
        """Return the features of X, and each of `arguments` with values for column names."""
        return resolve_prediction_arguments(self._get_model(), X, **arguments)

    def _explain(self, X: Any, offset: Any = None) -> Any:
        model = self._get_model()
        X, offset = map(compute_if_dask, resolve_prediction_arguments(model, X, offset=offset))
        matrix, offsets = self._read_input(model, X, offset)
        if model.is_additive:
            values = model.compute_shap_values(matrix, offsets, self.device, self.n_jobs)
            return build_explanation(model, matrix, HOST.to_device(values))
        if model.bin_mapper is None:
            matrix = check_matrix(X, by_column=not issparse(X))
        predict = partial(self._predict, output=Output.RAW if model.n_classes else Output.LINKED)
        values = estimate_shap_values(predict, X, (matrix.n_rows, matrix.n_features))
        return build_explanation(model, matrix, values)

    def _read_input(self, model: Model, X: Any, offset: Any) -> tuple[InputMatrix, Array | None]:
        matrix = read_matrix(X, model.inputs, get_layout(model), type(self).__name__)
        if offset is None and not model.requires_offset and model.init_estimator is None:
            return matrix, None
        loss_name = self.fit_result_.loss_name
        return matrix, compute_prediction_offsets(model, loss_name, X, matrix, offset)

    # Public methods

    def shap_values(self, X: Any) -> Array:
        """Compute exact TreeSHAP values.

        A row's values sum to its raw prediction before the link or, in a forest, to the mean of the
        trees.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        array of shape (n_samples, n_features + 1) or (n_samples, n_outputs, n_features + 1)
            Each column's contribution, followed by the expected value.
        """
        return self._compute_shap_values(X)

    def explain(self, X: Any) -> Any:
        """Compute SHAP values in the form that ``shap.plots`` takes.

        They are those of :meth:`shap_values`. For ``AdaBoostRegressor``, and for AdaBoost on
        another library's estimator, they are estimated by permutation against the rows of ``X``.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        shap.Explanation of shape (n_samples, n_features) or (n_samples, n_features, n_outputs)
            The values, on the host, with the names and contents of the columns of ``X``.
        """
        return self._explain(X)

    def trees_to_dataframe(self) -> Any:
        """List every node of every tree, in the columns, categories and units of ``X``.

        Returns
        -------
        pandas.DataFrame
            A row for each node. A value goes to the node ``left`` if it is at most ``threshold`` or
            is in ``categories``, to ``missing`` if it is missing or an unseen category, and
            otherwise to ``right``. The manual describes the other columns.
        """
        return build_tree_frame(self._get_model())

    def describe(self) -> Description:
        """Summarize the fitted model.

        Returns
        -------
        Description
            The summary, as data that renders as text in a terminal and as HTML in a notebook.
        """
        return describe_model(self._get_model(), self.fit_result_, type(self).__name__)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the estimator to a file that :func:`arrayboost.load` reads.

        The write is atomic: if it fails, any existing file is unchanged.

        Parameters
        ----------
        path : str or path-like
            The path of the model file.
        """
        model, result = self._get_model(), self.fit_result_
        base_spec = None
        if isinstance(result.base_estimator, BaseTreeEstimator):
            base_spec = result.base_estimator._get_spec()
        write_model_file(path, SavedEstimator(self._get_spec(), base_spec, model, result))

    def to_onnx(self) -> Any:
        """Export the fitted model to ONNX.

        Returns
        -------
        onnx.ModelProto
            A graph that computes the same predictions.

        Raises
        ------
        ValueError
            If ONNX cannot express the model. The message says why.
        """
        return export_to_onnx(self._get_model())

    def to_treelite(self, *, expand_categories: bool | str = "auto") -> Any:
        """Export the fitted model to Treelite, which nvForest and ``shap.TreeExplainer`` read.

        Parameters
        ----------
        expand_categories : bool or "auto", default="auto"
            Whether splits on category codes above 52, which ``shap.TreeExplainer`` rejects, become
            numerical splits. That copies subtrees. ``"auto"`` does so if it adds at most 200,000
            nodes.

        Returns
        -------
        treelite.Model
            A float64 model with the same predictions. Its input is :meth:`encode_for_treelite`'s
            result, which for a dense table of numbers is the table itself.

        Raises
        ------
        ValueError
            If Treelite cannot express the model. The message says why.
        """
        return export_to_treelite(self._get_model(), expand_categories)

    def encode_for_treelite(self, X: Any) -> HostArray:
        """Convert a table to the input of the model that :meth:`to_treelite` returns.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        ndarray of shape (n_samples, n_inputs)
            Dense float64 values, with NaN for missing ones. Numbers are unchanged, and text
            categories become their sorted indices.
        """
        model = self._get_model()
        (X,) = resolve_prediction_arguments(model, compute_if_dask(X))
        matrix, _ = self._read_input(model, X, None)
        return encode_for_treelite(model, matrix)

    # Fitted attributes

    @property
    def n_features_in_(self) -> int:
        """int: The number of columns seen in ``fit``."""
        return require_attribute(self._get_model().inputs.n_features, "n_features_in_")

    @property
    def feature_names_in_(self) -> HostArray:
        """ndarray of shape (n_features,): The column names in ``fit``, if all were strings."""
        return require_attribute(self._get_model().inputs.feature_names, "feature_names_in_")

    @property
    def feature_importances_(self) -> Array:
        """array of shape (n_features,): Each column's fraction of the gain of all splits."""
        return self._to_output_device(self._get_model().compute_importances())

    @property
    def is_categorical_(self) -> Array:
        """array of shape (n_features,): Whether each column is encoded as categories."""
        bin_mapper = require_attribute(self._get_model().bin_mapper, "is_categorical_")
        if self.model_.inputs.named_columns.names and is_called_by_partial_dependence():
            raise AttributeError("is_categorical_ has no entries for the named columns of X.")
        has_categories = [encoder.categories is not None for encoder in bin_mapper.encoders]
        return self._to_output_device(np.bincount(bin_mapper.encoder_to_column, has_categories) > 0)

    def _get_model(self) -> Model:
        if "model_" not in self.__dict__:
            check_is_fitted(self)
        return self.model_

    def _get_fit_result(self) -> FitResult:
        check_is_fitted(self)
        return self.fit_result_

    def _to_output_device(self, array: Any) -> Array:
        """Labels that are not numbers stay on the host."""
        return self._output_device.to_device(array) if is_numeric(array) else array

    def _get_spec(self) -> EstimatorSpec:
        """A user's subclass is saved as the arrayboost class that it derives from."""
        cls = next(cls for cls in type(self).__mro__ if cls.__module__.startswith("arrayboost."))
        return EstimatorSpec(cls.__name__, {f.name: getattr(self, f.name) for f in fields(cls)})

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.array_api_support = True
        tags.target_tags.required = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Return host data only, so that a model trained on a GPU loads without one."""
        items = super().__getstate__().items()
        return {
            name: value for name, value in items if name not in ("_output_device", "_estimators")
        }


def require_attribute[T](value: T | None, name: str, remedy: str = "") -> T:
    """Return the value of a fitted attribute, or raise AttributeError if it is None."""
    if value is None:
        raise AttributeError(f"{name} is not available{f': {remedy}' if remedy else ''}.")
    return value


def get_tree_params(tree_estimator: Any) -> dict[str, Any]:
    """Return the parameters that determine how a decision tree or a forest grows a tree."""
    return {name: getattr(tree_estimator, name) for name in (*TREE_LIMIT_NAMES, "criterion")}
