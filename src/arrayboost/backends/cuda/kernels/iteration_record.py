"""The record of an iteration: what the host downloads later, and the leaf values in it."""

from cupyx import jit

from arrayboost.backends.common.node_format import (
    get_feature,
    get_left_child,
    send_missing_to_heavier_child,
)
from arrayboost.backends.common.primitives import to_float
from arrayboost.backends.common.split_math import soft_threshold
from arrayboost.backends.common.tree_rules import clip_leaf_value, compute_newton_step, shrink_step
from arrayboost.backends.cuda.kernels.dialect import (
    BoolPtr,
    Float64Ptr,
    Int32Ptr,
    Int64Ptr,
    QuantizationScalesPtr,
    is_null,
)
from arrayboost.backends.cuda.kernels.threads import get_global_thread_index, get_thread_index
from arrayboost.backends.cuda.launch_config import THREADS_PER_BLOCK
from arrayboost.backends.records import LeafValueParams


def start_iteration(
    size: int, record: Int64Ptr, saved_record: Int64Ptr, seed: int, device_seed: Int64Ptr
) -> None:
    """Copy the last iteration's `record` to `saved_record`, if any; zero it; store the seed."""
    index = get_global_thread_index()
    if index == 0:
        device_seed[0] = seed
    if index < size:
        if not is_null(saved_record):
            saved_record[index] = record[index]
        record[index] = 0


def record_tree(
    n_levels: int,
    level_offsets: Int32Ptr,
    nodes: Int64Ptr,
    bitsets: Int64Ptr,
    has_no_missing: BoolPtr,
    weights: Int64Ptr,
    recorded_nodes: Int64Ptr,
    recorded_bitsets: Int64Ptr,
) -> None:
    """Copy the splits, with one thread block. `recorded_bitsets` and `has_no_missing` may be null.

    As in `finalize_topology`, a split on a feature that `has_no_missing` training values sends them
    to its heavier child. The leaves' `weights` are summed upwards for that, a level at a time.
    """
    for step in range(n_levels):
        depth = n_levels - 1 - step
        first_node = level_offsets[depth] + get_thread_index()
        for index in range(first_node, level_offsets[depth + 1], THREADS_PER_BLOCK):
            node = nodes[index]
            if node != 0 and not is_null(has_no_missing):
                left = get_left_child(node)
                weights[index] = weights[left] + weights[left + 1]
                if has_no_missing[get_feature(node)]:
                    node = send_missing_to_heavier_child(node, weights[left], weights[left + 1])
            recorded_nodes[index] = node
            for word in range(4 * index, 4 * index + (0 if is_null(recorded_bitsets) else 4)):
                recorded_bitsets[word] = bitsets[word]
        if not is_null(has_no_missing):
            jit.syncthreads()


def compute_newton_values(
    n_nodes: int,
    params: LeafValueParams,
    gradient_factor: float,
    scales: QuantizationScalesPtr,
    sums: Int64Ptr,
    leaf_values: Float64Ptr,
) -> None:
    """`sums` is the (3, node) output of `compute_leaf_sums` under `scales`."""
    node = get_global_thread_index()
    if node < n_nodes:
        hessian = to_float(sums[n_nodes + node]) / scales[0].hessian
        gradient = to_float(sums[2 * n_nodes + node]) / scales[0].gradient
        gradient = soft_threshold(gradient, params.l1) * gradient_factor
        step = compute_newton_step(gradient, hessian, params.l2, params.min_hessian)
        leaf_values[node] = clip_leaf_value(shrink_step(step, params), params)
