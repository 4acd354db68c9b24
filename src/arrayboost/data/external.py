"""An external matrix is input for another library's estimator, in the user's container."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from arrayboost.arrays import HOST, Array, ArrayDevice, convert_to_cupy, to_host
from arrayboost.data.matrix import InputMatrix
from arrayboost.data.streaming.reader import StreamedFrame, open_if_lazy
from arrayboost.data.validation import is_device_array
from arrayboost.sklearn_compat import select_rows


def check_is_in_memory(X: Any) -> None:
    if isinstance(open_if_lazy(X), StreamedFrame):
        raise ValueError(
            "An external estimator, passed as init or estimator, needs all of X in memory. Call "
            "collect() on a LazyFrame or to_table() on a dataset, or use arrayboost's trees."
        )


@dataclass(frozen=True)
class ExternalMatrix(InputMatrix):
    """Any container of rows. The external estimator validates their contents."""

    @staticmethod
    def from_input(X: Any, row_indices: Array | None = None) -> "ExternalMatrix":
        check_is_in_memory(X)
        if sparse.issparse(X) and X.format != "csc":
            X = X.tocsr()
        X = convert_to_cupy(X) if hasattr(X, "shape") else np.asarray(X)
        if not X.shape or not X.shape[0]:
            raise ValueError(f"X must have rows, but its shape is {X.shape}.")
        return ExternalMatrix(X, row_indices)

    @property
    def input_device(self) -> ArrayDevice:
        return ArrayDevice.from_array(self.values) if is_device_array(self.values) else HOST

    @property
    def n_features(self) -> int:
        return 1

    @cached_property
    def host_input(self) -> Any:
        """The selected rows, on the host, in the container that the user passed."""
        X = to_host(self.values) if is_device_array(self.values) else self.values
        return X if self.row_indices is None else select_rows(X, to_host(self.row_indices))
