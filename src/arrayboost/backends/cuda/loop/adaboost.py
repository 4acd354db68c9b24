"""The launches of one AdaBoost iteration."""

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.cuda.device_tree import DeviceTree
from arrayboost.backends.cuda.kernel_params import N_ADABOOST_TOTALS, UNIT_HESSIANS
from arrayboost.backends.cuda.launch_config import count_blocks
from arrayboost.backends.cuda.loop.batches import CudaBooster
from arrayboost.backends.cuda.loop.trees import IterationTrees
from arrayboost.backends.cuda.row_state import GradientSource, Targets, unpack_node_indices
from arrayboost.backends.fused_boosting import AdaBoostIteration, AdaBoostPlan


class CudaAdaBooster(CudaBooster[AdaBoostIteration]):
    def __init__(self, tree: DeviceTree, plan: AdaBoostPlan) -> None:
        super().__init__(tree, 1)
        self.plan, record = plan, self.record
        self.trees = IterationTrees(tree, plan.trees, plan.bounds, record, 1, is_traversed=False)
        self.targets = Targets.from_y(plan.y, plan.params.n_classes)
        tree_targets = plan.tree_targets.astype(np.float64, copy=False)
        self.source = GradientSource(tree_targets, None, plan.boosting_weights, UNIT_HESSIANS)
        self.leaf_values = record.add_field(self.trees.n_nodes, dtype=np.float64)
        self.totals = record.add_field(N_ADABOOST_TOTALS)
        self.error = record.add_field(1, dtype=np.float64)

    def launch_initialization(self) -> None:
        """An iteration reads nothing but the boosting weights."""

    def launch_iteration(self) -> None:
        plan, trees, record, launch = self.plan, self.trees, self.record, self.launch
        params, weights, n_rows = plan.params, plan.boosting_weights, plan.boosting_weights.size
        trees.launch_range(self.source, trees.n_float_stats, plan.weights)
        sums, scales = trees.launch_tree(0, self.source, plan.weights, self.seed, seed_stream=-1)
        leaf_values, totals = record[self.leaf_values], record[self.totals]
        arguments = trees.n_nodes, trees.n_float_stats - 1, params, scales, sums, leaf_values
        launch("compute_leaf_predictions", count_blocks(trees.n_nodes), *arguments)

        n_blocks, frequencies = launch.count_grid_stride_blocks(n_rows), plan.weights.frequency
        rows = n_rows, *self.targets, *unpack_node_indices(trees.leaves), leaf_values, totals
        if not params.n_classes:
            launch("find_max_residual", n_blocks, *rows)
        launch("find_max_errors", n_blocks, *rows, params, weights)
        launch("sum_weighted_errors", n_blocks, *rows, params, weights, frequencies)
        arrays = weights, record[self.error], trees.has_overflowed
        launch("update_boosting_weights", n_blocks, *rows, params, *arrays)
        if not params.n_classes:
            launch("sum_boosting_weights", n_blocks, n_rows, totals, params, weights, frequencies)
            launch("normalize_boosting_weights", n_blocks, n_rows, totals, params, weights)

    def decode_record(self, words: HostArray) -> AdaBoostIteration:
        (tree,) = self.trees.decode_trees(words)
        leaf_values = self.leaf_values.view(words)[: len(tree.nodes)].copy()
        return AdaBoostIteration(tree, leaf_values, float(self.error.view(words)[0]))
