"""The step of the normal loss that precedes the evaluation of `common.normal_functions`."""

from arrayboost.backends.cuda.kernels.arguments import NodeIndices
from arrayboost.backends.cuda.kernels.dialect import Float64Ptr, is_null
from arrayboost.backends.cuda.kernels.row_state import load_node_index
from arrayboost.backends.cuda.kernels.threads import get_global_thread_index


def update_normal_predictions(
    n_rows: int,
    y: Float64Ptr,
    raw_predictions: Float64Ptr,
    leaves: NodeIndices,
    leaves_stride: int,
    leaf_values: Float64Ptr,
    n_nodes: int,
    residuals: Float64Ptr,
) -> None:
    """Add any (2, node) `leaf_values` to the (2, row) raw predictions, and write y - mean.

    `leaves` is (2, row); its stride is 0 if the outputs share one tree.
    """
    row = get_global_thread_index()
    if row >= n_rows:
        return
    if not is_null(leaf_values):
        for output in range(2):
            leaf = load_node_index(leaves, output * leaves_stride + row)
            raw_predictions[output * n_rows + row] += leaf_values[output * n_nodes + leaf]
    residuals[row] = y[row] - raw_predictions[row]
