"""The launch of the SHAP kernel, with as many threads as its scratch memory allows."""

from arrayboost.arrays import Array, ArrayDevice, to_host
from arrayboost.backends.common.tree_shap import FIRST_POINT, ScratchStrides
from arrayboost.backends.cuda.kernel_params import ShapShape
from arrayboost.backends.cuda.launch_config import THREADS_PER_BLOCK, WARP_SIZE, count_blocks
from arrayboost.backends.cuda.launcher import Launcher
from arrayboost.backends.records import FlatTrees, ShapTraversal

_MAX_SCRATCH_ELEMENTS = 1 << 26
_MAX_ASYNC_VISITS = 1 << 24
"""A launch that visits more nodes, counted once per quadrature point, is synchronized."""


def add_shap(
    launch: Launcher,
    trees: FlatTrees,
    traversal: ShapTraversal,
    tree_range: range,
    X_binned: Array,
    totals: Array,
) -> None:
    device, (outputs_per_tree, n_nodes) = ArrayDevice.from_array(totals), trees.values.shape
    n_outputs, n_columns, n_rows = totals.shape
    n_tasks = len(tree_range) * outputs_per_tree * n_rows
    shape = ShapShape(
        n_outputs, n_columns, n_rows, outputs_per_tree, n_nodes, tree_range.start, n_tasks
    )
    n_lines = FIRST_POINT + traversal.max_points
    max_warps = max(1, _MAX_SCRATCH_ELEMENTS // (traversal.n_slots * n_lines * WARP_SIZE))
    n_threads = min(n_tasks, max_warps * WARP_SIZE, launch.max_blocks * THREADS_PER_BLOCK)
    strides = ScratchStrides(n_threads, n_threads * n_lines)
    scratch = device.empty(traversal.n_slots * strides.slot, device.xp.float64)
    arrays = *trees, *traversal.arrays, X_binned, scratch, totals
    launch("add_shap", count_blocks(n_threads), shape, strides, *arrays)
    if n_tasks * n_nodes // len(traversal.n_points) * traversal.max_points > _MAX_ASYNC_VISITS:
        # Otherwise launches would queue up, and a KeyboardInterrupt would wait for all of them.
        to_host(totals[0, 0, :1])
