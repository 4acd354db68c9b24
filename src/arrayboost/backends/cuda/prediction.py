"""Trees on the device, and the choice of the kernel that predicts with them."""

from typing import Self

from arrayboost.arrays import Array, ArrayDevice
from arrayboost.backends.cuda import launch_config
from arrayboost.backends.cuda.kernel_params import PredictionShape
from arrayboost.backends.cuda.launch_config import THREADS_PER_BLOCK, count_blocks
from arrayboost.backends.cuda.launcher import Launcher
from arrayboost.backends.cuda.narrow_nodes import pack_narrow_nodes
from arrayboost.backends.records import FlatTrees

_FEW_ROWS_BLOCKS_PER_PROCESSOR, _FEW_ROWS_MIN_ITERATIONS = 32, 16
"""Within these limits, which are not tuned on hardware, a thread takes a tree instead of a row."""


class NarrowTrees(FlatTrees):
    """Trees on the device that also have their nodes in the format of `narrow_nodes`."""

    narrow_nodes: Array
    feature_bits: int

    @classmethod
    def upload(cls, device: ArrayDevice, trees: FlatTrees) -> Self | None:
        """Return None if the nodes do not fit the format."""
        if (packed := pack_narrow_nodes(trees)) is None:
            return None
        uploaded = cls(*trees.to_device(device))
        uploaded.narrow_nodes, uploaded.feature_bits = device.to_device(packed[0]), packed[1]
        return uploaded


def launch_prediction(
    launch: Launcher,
    trees: FlatTrees,
    tree_range: range,
    X_binned: Array,
    baseline: Array | None,
    raw_predictions: Array,
) -> bool:
    """Write `baseline` plus the trees to `raw_predictions`, or add the trees if it is None.

    Return False, without a launch, if there are many rows and `trees` has no narrow nodes.
    """
    (n_outputs, n_rows), n_features = raw_predictions.shape, len(X_binned)
    outputs_per_tree, n_nodes = trees.values.shape
    n_iterations = len(tree_range) * outputs_per_tree // n_outputs
    sizes = n_rows, n_outputs, outputs_per_tree, n_nodes, tree_range.start, n_iterations
    shape = PredictionShape(*sizes, starts_from_baseline=int(baseline is not None))
    arrays = *trees, X_binned, raw_predictions if baseline is None else baseline, raw_predictions
    max_blocks = _FEW_ROWS_BLOCKS_PER_PROCESSOR * launch.n_processors
    if n_rows * n_outputs <= max_blocks and n_iterations >= _FEW_ROWS_MIN_ITERATIONS:
        launch("predict_few_rows", n_rows * n_outputs, shape, *arrays)
        return True
    if not isinstance(trees, NarrowTrees):
        return False
    # Copying a row to shared memory pays only if its traversals read about as many bins.
    n_cached = n_features * (n_features <= min(launch_config.MAX_CACHED_FEATURES, 4 * n_iterations))
    # Without a categorical feature, `sets` is a placeholder of four words.
    settings = n_cached, trees.feature_bits, int(trees.sets.size > 4)
    launch(
        "predict_many_rows",
        count_blocks(n_rows) * n_outputs,
        *(shape, *settings, trees.narrow_nodes, *arrays),
        shared_bytes=n_cached * THREADS_PER_BLOCK,
    )
    return True
