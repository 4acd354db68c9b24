"""Access to the per-row arrays, which are stored as narrowly as they can be.

Passes over rows are limited by memory bandwidth. The branches here are the same for every thread of
a launch, so they cost far less than the bytes that they save.
"""

from arrayboost.backends.common.loss_functions import LossParams, softmax_gradient, softmax_hessian
from arrayboost.backends.common.primitives import Value, to_float
from arrayboost.backends.cuda.kernel_params import (
    ABSOLUTE_HESSIANS,
    BINOMIAL_HESSIANS,
    SIGNED_PROBABILITIES,
    STORED_HESSIANS,
    UNIT_HESSIANS,
)
from arrayboost.backends.cuda.kernels.arguments import GradientSource, NodeIndices, Targets
from arrayboost.backends.cuda.kernels.dialect import (
    Int32Ptr,
    fabs,
    float64,
    int16,
    int32,
    is_null,
    uint8,
)


def has_node_indices(indices: NodeIndices) -> Value:
    return not (is_null(indices.uint8s) and is_null(indices.int16s) and is_null(indices.int32s))


def load_node_index(indices: NodeIndices, row: int) -> Value:
    if not is_null(indices.uint8s):
        return int32(indices.uint8s[row])
    return indices.int32s[row] if is_null(indices.int16s) else int32(indices.int16s[row])


def store_node_index(indices: NodeIndices, row: int, node_index: int) -> None:
    if not is_null(indices.uint8s):
        indices.uint8s[row] = uint8(node_index)
    elif not is_null(indices.int16s):
        indices.int16s[row] = int16(node_index)
    else:
        indices.int32s[row] = int32(node_index)


def load_weight(weights: Int32Ptr, row: int) -> Value:
    """Return a frequency weight or a quantized weight."""
    return 1 if is_null(weights) else weights[row]


def load_target(targets: Targets, row: int) -> Value:
    return targets.values[row] if is_null(targets.labels) else to_float(targets.labels[row])


def load_stat(source: GradientSource, stat_index: int, n_rows: int, row: int) -> Value:
    """Return the row's weighted hessian if `stat_index` is 0, and otherwise a weighted gradient."""
    value = float64(1.0)
    if stat_index > 0:
        value = source.values[(stat_index - 1) * n_rows + row]
        if source.encoding == SIGNED_PROBABILITIES:
            value = softmax_gradient(to_float(value < 0.0), fabs(value), LossParams(1.0, 0.0))
    elif source.encoding == STORED_HESSIANS:
        value = source.hessians[row]
    elif source.encoding != UNIT_HESSIANS:
        value = derive_hessian(source.encoding, source.values[row])
    return apply_real_weight(source, row, value)


def derive_hessian(encoding: int, stored_value: float) -> Value:
    """Return the hessian under any encoding but STORED_HESSIANS."""
    if encoding >= BINOMIAL_HESSIANS:
        return softmax_hessian(0.0, fabs(stored_value), LossParams(0.0, 0.0))
    return fabs(stored_value) if encoding == ABSOLUTE_HESSIANS else 1.0


def apply_real_weight(source: GradientSource, row: int, value: float) -> Value:
    return value if is_null(source.real_weights) else value * source.real_weights[row]
