"""Prediction of a few numeric rows in one compiled call, with arguments prepared once per model.

The general path spends tens of microseconds in Python on blocks, devices and threads, while the
trees take about one for a row. Both paths give the same bits.
"""

from collections.abc import Callable
from functools import partial
from operator import attrgetter, itemgetter, methodcaller
from typing import NamedTuple

import numpy as np

from arrayboost.arrays import Array, HostArray
from arrayboost.backends.host import load_row_kernel
from arrayboost.backends.records import (
    EXP_LINK,
    IDENTITY_LINK,
    MAX_ROW_COLUMNS,
    MAX_ROW_COUNT,
    SIGMOID_LINK,
    SOFTMAX_LINK,
)
from arrayboost.backends.selection import select_backend
from arrayboost.data.columns import ColumnarMatrix
from arrayboost.data.matrix import InputMatrix, SparseMatrix
from arrayboost.model.ensemble import TreeEnsemble
from arrayboost.model.links import IdentityLink, Link, LogitLink, LogLink, MeanLink
from arrayboost.model.outputs import Output, OutputConverter

_MAX_NODES = 1 << 23
"""The kernel's copy of the nodes takes 16 bytes for each."""
_MIN_ROWS, _STEPS_PER_CALL = 16, 40_000
"""The general path is faster above `_MIN_ROWS` and as many more rows as take this many steps."""
_KERNEL_DTYPES = frozenset(map(np.dtype, [np.float32, np.float64]))

type RowFunction = Callable[[HostArray], HostArray | None]
"""Returns the predictions, or None unless its argument is a few rows of the model's columns."""


class _KernelLink(NamedTuple):
    """The inverse link `function(raw * multiplier / divisor)`."""

    function: int
    multiplier: float = 1.0
    divisor: float = 1.0


_IDENTITY = _KernelLink(IDENTITY_LINK)


class RowPredictor:
    """Creates `RowFunction`s. They hold no mutable state, so threads can share them."""

    def __init__(self, ensemble: TreeEnsemble, converter: OutputConverter) -> None:
        bin_mapper = ensemble.bin_mapper
        self._baseline, self._n_columns = ensemble.baseline, bin_mapper.n_columns
        self._kernel, self._trees = load_row_kernel(
            ensemble.trees,
            bin_mapper.bin_thresholds,
            bin_mapper.feature_to_column,
            bin_mapper.n_columns,
            ensemble.trees_per_iteration,
        )
        n_steps = self._trees.n_steps + bin_mapper.n_columns
        self.max_rows = min(_MIN_ROWS + _STEPS_PER_CALL // n_steps, MAX_ROW_COUNT)
        self._converter = converter
        self._functions: dict[Output, RowFunction] = {}

    def get_function(self, output: Output) -> RowFunction:
        if output not in self._functions:
            self._functions[output] = self._create_function(output)
        return self._functions[output]

    def _create_function(self, output: Output) -> RowFunction:
        """The common outputs need only one NumPy operation after the kernel, and no backend."""
        converter, n_raw_outputs = self._converter, len(self._baseline)
        link = _IDENTITY if output is Output.RAW else _describe_link(converter.link, n_raw_outputs)
        if link is not None:
            n_outputs = 2 if link.function == SIGMOID_LINK else n_raw_outputs
            if output is Output.CLASS_INDEX and not converter.is_multilabel:
                return self._bind_kernel(link, n_outputs, methodcaller("argmax", 0))
            if output in (Output.RAW, Output.LINKED):
                is_vector = converter.is_vector(output, n_outputs)
                return self._bind_kernel(
                    link, n_outputs, itemgetter(0) if is_vector else attrgetter("T")
                )
        return self._bind_kernel(
            _IDENTITY, n_raw_outputs, partial(_convert_on_cpu, converter, output)
        )

    def _bind_kernel(
        self, link: _KernelLink, n_outputs: int, convert: Callable[[HostArray], HostArray]
    ) -> RowFunction:
        """`convert` takes the kernel's (n_outputs, row) result."""
        constants = np.array([*link, *self._baseline], np.float64)
        kernel, (nodes, passes, values, _), empty = self._kernel, self._trees, np.empty
        out_shapes = {(n, self._n_columns): (n_outputs, n) for n in range(1, self.max_rows + 1)}

        def predict(X: HostArray) -> HostArray | None:
            if (out_shape := out_shapes.get(X.shape)) is None:
                return None
            # Numba would compile the kernel again for each other dtype and set of flags.
            if not (X.dtype in _KERNEL_DTYPES and X.flags.carray):
                if X.dtype.kind not in "biuf":
                    return None
                X = X.astype(np.float32 if X.dtype == np.float32 else np.float64, "C")
            kernel(X, out := empty(out_shape), nodes, passes, values, constants)
            return convert(out)

        return predict


def supports_row_prediction(ensemble: TreeEnsemble) -> bool:
    """Whether the leaves are constant, and each split compares an unchanged column with a float."""
    bin_mapper = ensemble.bin_mapper
    return (
        ensemble.terms is None
        and bin_mapper.is_passthrough
        and bin_mapper.n_columns <= MAX_ROW_COLUMNS
        and len(ensemble.trees.nodes) <= _MAX_NODES
        and all(values.dtype.kind == "f" or not len(values) for values in bin_mapper.bin_thresholds)
    )


def read_numeric_rows(matrix: InputMatrix) -> HostArray | None:
    """Return `matrix` as a NumPy array, or None if it is not host numbers that one call reads."""
    if matrix.row_indices is not None:
        return None
    if type(matrix) is ColumnarMatrix:
        return matrix.values.to_numeric_array()
    if type(matrix) is SparseMatrix:
        return matrix.values.toarray()
    is_host_array = type(matrix) is InputMatrix and type(matrix.values) is np.ndarray
    return matrix.values if is_host_array else None


def _convert_on_cpu(
    converter: OutputConverter, output: Output, raw_predictions: HostArray
) -> Array:
    with select_backend("cpu", 1, InputMatrix(raw_predictions.T)) as backend:
        return converter.convert(backend, raw_predictions, output)


def _describe_link(link: Link, n_raw_outputs: int) -> _KernelLink | None:
    """Return None if only `link.apply` defines the link."""
    match link:
        case IdentityLink():
            return _IDENTITY
        case MeanLink():
            return _KernelLink(IDENTITY_LINK, divisor=link.n_trees)
        case LogLink():
            return _KernelLink(EXP_LINK)
        case LogitLink():
            return _KernelLink(SIGMOID_LINK if n_raw_outputs == 1 else SOFTMAX_LINK, link.scale)
    return None
