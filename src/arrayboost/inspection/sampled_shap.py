"""Estimated SHAP values of a model that is not a sum of trees, by shap's permutation explainer.

shap mixes the cells of a row with those of background rows, and can do so only in a numeric array.
So it is given row indices, and each cell is then gathered from X, whatever its data type.
"""

from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from arrayboost.arrays import HostArray, to_host
from arrayboost.data.frames.adapters import convert_to_narwhals
from arrayboost.data.validation import is_device_array
from arrayboost.optional_imports import import_optional

_MAX_BACKGROUND_ROWS, _N_PERMUTATIONS = 50, 4


def estimate_shap_values(
    predict: Callable[[Any], Any], X: Any, shape: tuple[int, int]
) -> HostArray:
    """Return values in the layout of `Model.compute_shap_values`. `shape` is that of X."""
    shap = import_optional("shap", "explain", "shap")
    n_rows, n_columns = shape
    if n_rows < 2:
        raise ValueError(
            "This model is not a sum of trees, so explain compares each row with the other rows "
            "of X. Pass a representative sample, and index the result for one row."
        )
    gather_cells = _create_gatherer(X)
    row_indices = np.repeat(np.arange(n_rows, dtype=np.float64)[:, None], n_columns, axis=1)
    background = np.random.default_rng(0).permutation(n_rows)[:_MAX_BACKGROUND_ROWS]
    masker = shap.maskers.Independent(row_indices[background], max_samples=_MAX_BACKGROUND_ROWS)
    explainer = shap.PermutationExplainer(
        lambda indices: to_host(predict(gather_cells(indices.astype(np.int64)))), masker
    )
    # The explainer shuffles with NumPy's global generator, whose state is the user's.
    state = np.random.get_state()  # noqa: NPY002
    try:
        np.random.seed(0)  # noqa: NPY002
        result = explainer(
            row_indices, max_evals=_N_PERMUTATIONS * (2 * n_columns + 1), silent=True
        )
    finally:
        np.random.set_state(state)  # noqa: NPY002
    values = np.moveaxis(result.values, 1, -1)
    return np.concatenate([values, result.base_values.reshape(*values.shape[:-1], 1)], axis=-1)


def _create_gatherer(X: Any) -> Callable[[HostArray], Any]:
    """Return a function from (row, column) row indices to those cells, in X's container."""
    if sparse.issparse(X):
        dense = X.toarray()
        return lambda indices: sparse.csr_array(np.take_along_axis(dense, indices, axis=0))
    if (frame := convert_to_narwhals(X)) is None:
        array = to_host(X) if is_device_array(X) else np.asanyarray(X)
        return lambda indices: np.take_along_axis(array, indices, axis=0)

    def gather_frame(indices: HostArray) -> Any:
        columns = [
            nw.maybe_reset_index(frame[:, [column]][rows]) for column, rows in enumerate(indices.T)
        ]
        return nw.concat(columns, how="horizontal").to_native()

    return gather_frame
