"""The sketch of all outputs' gradients on which a tree with vector leaves is grown.

`training.gradient_boosting.multi_output_tree` specifies it.
"""

from arrayboost.backends.common.hashing import hash_random
from arrayboost.backends.cuda.kernels.arguments import GradientSource
from arrayboost.backends.cuda.kernels.dialect import Float64Ptr, Int64Ptr, float64, int64
from arrayboost.backends.cuda.kernels.row_state import load_stat
from arrayboost.backends.cuda.kernels.threads import get_global_thread_index
from arrayboost.backends.fused_boosting import SKETCH_STREAM


def order_sketch_outputs(n_outputs: int, n_sums: int, seed: Int64Ptr, order: Int64Ptr) -> None:
    """Write 2 * output + (1 if it is added, 0 if it is subtracted) at each output's position."""
    output = get_global_thread_index()
    if output < n_outputs:
        sketch_seed = hash_random(seed[0], SKETCH_STREAM)
        output_hash = hash_random(sketch_seed, output)
        position = int64(0)
        for other in range(n_outputs):
            position += int64(hash_random(sketch_seed, other) < output_hash)
        order[position if n_sums < n_outputs else output] = 2 * output + (output_hash & 1)


def compute_sketch(
    n_rows: int,
    n_outputs: int,
    n_sums: int,
    order: Int64Ptr,
    source: GradientSource,
    sketch: Float64Ptr,
) -> None:
    """Write the (1 + n_sums, row) `sketch`. The arrays of `source` are (output, row)."""
    row = get_global_thread_index()
    if row >= n_rows:
        return
    hessian = float64(0.0)
    for position in range(n_outputs):
        hessian += load_stat(_select_output(source, order[position] >> 1, n_rows), 0, n_rows, row)
    sketch[row] = hessian * (1.0 / float(n_outputs))
    for sum_index in range(n_sums):
        total = float64(0.0)
        for position in range(sum_index, n_outputs, n_sums):
            gradient = load_stat(source, 1 + (order[position] >> 1), n_rows, row)
            total += gradient if order[position] & 1 else -gradient
        sketch[(1 + sum_index) * n_rows + row] = total


def _select_output(source: GradientSource, output: int, n_rows: int) -> GradientSource:
    offset = output * n_rows
    return source._replace(values=source.values + offset, hessians=source.hessians + offset)
