"""The host's side of `kernels.row_state`: argument groups for per-row arrays.

Each is unpacked into a launch's arguments. None becomes a null pointer.
"""

from typing import Any, NamedTuple

import numpy as np

from arrayboost.arrays import Array
from arrayboost.backends.cuda.kernel_params import STORED_HESSIANS

_NODE_INDEX_DTYPES = np.uint8, np.int16, np.int32


class GradientSource(NamedTuple):
    """See `kernels.arguments.GradientSource`."""

    values: Array | None = None
    hessians: Array | None = None
    real_weights: Array | None = None
    encoding: int = STORED_HESSIANS

    @staticmethod
    def from_stats(gradient_stats: Array) -> "GradientSource":
        return GradientSource(gradient_stats[1:], gradient_stats[0])

    def select_output(self, output: int) -> "GradientSource":
        """Return one output of a source whose arrays are (output, row)."""
        values, hessians = (None if array is None else array[output] for array in self[:2])
        return self._replace(values=values, hessians=hessians)


class Targets(NamedTuple):
    values: Array | None
    labels: Array | None = None

    @staticmethod
    def from_y(y: Array, n_classes: int) -> "Targets":
        if 0 < n_classes <= 256:
            return Targets(None, y.astype(np.uint8))
        return Targets(y.astype(np.float64, copy=False))


def select_node_index_dtype(n_nodes: int) -> Any:
    return next(dtype for dtype in _NODE_INDEX_DTYPES if n_nodes - 1 <= np.iinfo(dtype).max)


def unpack_node_indices(indices: Array | None) -> list[Array | None]:
    """Return the fields of `kernels.arguments.NodeIndices`."""
    dtype = None if indices is None else indices.dtype.type
    return [indices if dtype is field_dtype else None for field_dtype in _NODE_INDEX_DTYPES]
