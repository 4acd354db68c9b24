"""Assembles the Treelite model of a `Model`: its header, and each tree's arrays.

The arrays are written through Treelite's field accessors, since its builder takes several calls for
each node. https://treelite.readthedocs.io/en/latest/serialization/v4.html specifies the fields.
"""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.data.matrix import InputMatrix
from arrayboost.io.treelite.category_expansion import expand_categories
from arrayboost.io.treelite.export_inputs import TreeliteInputs
from arrayboost.io.treelite.export_nodes import NodeTable, iter_node_tables
from arrayboost.model.decoded_splits import group_splits_by_feature
from arrayboost.model.ensemble import TreeEnsemble
from arrayboost.model.links import (
    IdentityLink,
    LogitLink,
    LogLink,
    MeanLink,
    NormalLink,
    SortedQuantilesLink,
    WeightedMedianLink,
    get_base_link,
)
from arrayboost.model.model import Model, Task
from arrayboost.optional_imports import import_optional

MAX_SHAP_CODE = 52
"""shap holds a set of categories in the bits of one float64."""
MAX_CODE = 2**24 - 1
"""The largest category that is exact in a consumer that computes in float32."""
MAX_AUTO_ADDED_NODES, MAX_ADDED_NODES = 200_000, 5_000_000
_ROOT_DATA_COUNT = 2**52
"""Covers are stored as `data_count`, because shap rounds X to float32 if nodes have `sum_hess`."""
_LEAF, _NUMERICAL_TEST, _CATEGORICAL_TEST = 0, 1, 2
_LESS_OR_EQUAL = 3


def export_to_treelite(model: Model, expand: bool | str = "auto") -> Any:
    """Convert a model to a `treelite.Model`. `expand` is `to_treelite`'s `expand_categories`."""
    if not isinstance(expand, bool | np.bool_) and expand != "auto":
        raise ValueError(f'expand_categories must be True, False or "auto"; got {expand!r}.')
    ensemble, link = _get_exportable_ensemble(model), get_base_link(model.link)
    if isinstance(link, NormalLink):
        ensemble = _apply_std_calibration(ensemble, link)
    splits = group_splits_by_feature(ensemble)
    inputs = TreeliteInputs(ensemble.bin_mapper, splits)
    trees = _expand_trees(list(iter_node_tables(ensemble, splits, inputs)), expand)
    # Treelite's softmax has no scale, and its mean does not apply to the baseline.
    scale = link.scale if isinstance(link, LogitLink) else 1
    baseline = ensemble.baseline * scale / (link.n_trees if isinstance(link, MeanLink) else 1)
    exported = _build_single_leaf_trees(model, len(inputs.inputs), baseline)
    descriptions = [item.describe(ensemble.bin_mapper.names) for item in inputs.inputs]
    exported.get_header_accessor().set_field("attributes", json.dumps({"inputs": descriptions}))
    for index, tree in enumerate(trees):
        accessor = exported.get_tree_accessor(index)
        for name, array in _create_tree_fields(tree, scale).items():
            accessor.set_field(name, array)
    return exported


def encode_for_treelite(model: Model, matrix: InputMatrix) -> HostArray:
    """Return the input of the exported model for the rows of `matrix`."""
    ensemble = _get_exportable_ensemble(model)
    inputs = TreeliteInputs(ensemble.bin_mapper, group_splits_by_feature(ensemble))
    return inputs.encode_matrix(matrix)


def _get_exportable_ensemble(model: Model) -> TreeEnsemble:
    link = get_base_link(model.link)
    if model.init_estimator is not None:
        reason = f"starts from a {type(model.init_estimator).__name__}, passed as `init`"
    elif model.requires_offset:
        reason = "adds each row's `offset` to the trees"
    elif not isinstance(ensemble := model.ensemble, TreeEnsemble):
        reason = f"boosts a {model.external_estimator_name}, passed as `estimator`"
    elif ensemble.terms is not None:
        reason = "has the linear leaves of `linear_tree`. Use to_onnx"
    elif isinstance(link, WeightedMedianLink):
        reason = "predicts the weighted median of its trees. Use to_onnx"
    elif isinstance(link, SortedQuantilesLink):
        reason = "sorts its quantiles. Use to_onnx, or fit a model for each `alpha`"
    elif not isinstance(link, IdentityLink | LogLink | LogitLink | MeanLink | NormalLink):
        reason = "predicts through the link of your loss, which is Python code"
    else:
        return ensemble
    raise ValueError(f"Treelite cannot express this model, which {reason}.")


def _apply_std_calibration(ensemble: TreeEnsemble, link: NormalLink) -> TreeEnsemble:
    """Return an ensemble whose outputs are the mean and the calibrated log standard deviation."""
    scales, trees = np.array([1.0, link.slope]), ensemble.trees
    node_scales = scales[:, None]
    if len(trees.values) == 1:
        node_scales = np.repeat(np.tile(scales, ensemble.n_iterations), np.diff(trees.offsets))
    return replace(
        ensemble,
        baseline=ensemble.baseline * scales + [0.0, link.intercept],
        trees=trees._replace(values=trees.values * node_scales),
    )


def _expand_trees(trees: list[NodeTable], expand: bool | str) -> list[NodeTable]:
    attempts = [(MAX_SHAP_CODE if expand else MAX_CODE, MAX_ADDED_NODES)]
    if expand == "auto":
        attempts = [(MAX_SHAP_CODE, MAX_AUTO_ADDED_NODES), (MAX_CODE, MAX_ADDED_NODES)]
    for max_code, max_nodes in attempts:
        expanded_trees = []
        for tree in trees:
            if (expanded := expand_categories(tree, max_code, max_nodes)) is None:
                break
            expanded_trees.append(expanded)
            max_nodes -= len(expanded.left) - len(tree.left)
        else:
            return expanded_trees
    remedy = "Use explain for SHAP values, or export fewer iterations with truncate."
    if max_code == MAX_CODE:
        remedy = "Convert the categorical columns to text or to such integers, and refit."
    raise ValueError(
        f"Expanding the splits on categories other than the integers from 0 to {max_code:,} adds "
        f"over {MAX_ADDED_NODES:,} nodes. {remedy}"
    )


def _get_task_and_postprocessor(model: Model) -> tuple[str, str]:
    link = get_base_link(model.link)
    if model.task is Task.CLASSIFICATION and model.n_raw_outputs > 1:
        return "kMultiClf", "softmax" if isinstance(link, LogitLink) else "identity_multiclass"
    if isinstance(link, LogitLink):
        return "kBinaryClf", "sigmoid"
    task_type = "kLearningToRank" if model.task is Task.RANKING else "kRegressor"
    return task_type, "exponential" if isinstance(link, LogLink) else "identity"


def _build_single_leaf_trees(model: Model, n_inputs: int, baseline: HostArray) -> Any:
    """Return a Treelite model with the final header, whose trees are placeholders."""
    import_optional("treelite", "to_treelite", "treelite")
    from treelite import model_builder

    task_type, postprocessor = _get_task_and_postprocessor(model)
    n_trees, n_outputs = model.ensemble.n_trees, model.n_raw_outputs
    has_vector_leaves = len(model.ensemble.trees.values) > 1
    is_multiclass = task_type == "kMultiClf"
    n_targets, n_classes = (1, n_outputs) if is_multiclass else (n_outputs, 1)
    outputs = [-1 if has_vector_leaves else index % n_outputs for index in range(n_trees)]
    builder = model_builder.ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=model_builder.Metadata(
            num_feature=n_inputs,
            task_type=task_type,
            average_tree_output=isinstance(model.link, MeanLink),
            num_target=n_targets,
            num_class=[n_classes] * n_targets,
            leaf_vector_shape=(n_targets, n_classes) if has_vector_leaves else (1, 1),
        ),
        tree_annotation=model_builder.TreeAnnotation(
            num_tree=n_trees,
            target_id=[0] * n_trees if is_multiclass else outputs,
            class_id=outputs if is_multiclass else [0] * n_trees,
        ),
        postprocessor=model_builder.PostProcessorFunc(postprocessor),
        base_scores=baseline.tolist(),
    )
    for _ in range(n_trees):
        builder.start_tree()
        builder.start_node(0)
        builder.leaf([0.0] * n_outputs if has_vector_leaves else 0.0)
        builder.end_node()
        builder.end_tree()
    return builder.commit()


def _create_tree_fields(tree: NodeTable, scale: float) -> dict[str, HostArray]:
    is_leaf, n_nodes = tree.left < 0, len(tree.left)
    is_categorical = tree.category_sets.astype(bool)
    member_lists = [category_set.members for category_set in tree.category_sets[is_categorical]]
    member_counts = np.zeros(n_nodes, np.uint64)
    member_counts[is_categorical] = list(map(len, member_lists))
    node_types = np.where(is_leaf, _LEAF, _NUMERICAL_TEST)
    node_types[is_categorical] = _CATEGORICAL_TEST
    n_values = tree.values.shape[1]
    is_vector_leaf = is_leaf & (n_values > 1)
    vector_sizes = (is_vector_leaf * n_values).astype(np.uint64)
    # shap rejects a count of 0, which is right only for a version 1 file, without covers.
    data_counts = np.maximum(
        np.rint(tree.covers * _ROOT_DATA_COUNT), tree.covers.any() or n_nodes == 1
    )
    return {
        "num_nodes": np.array([n_nodes], np.int32),
        "has_categorical_split": np.array([is_categorical.any()], np.uint8),
        "node_type": node_types.astype(np.int8),
        "cleft": tree.left.astype(np.int32),
        "cright": tree.right.astype(np.int32),
        "split_index": tree.input_indices.astype(np.int32),
        "default_left": tree.default_left.astype(np.uint8),
        "leaf_value": np.where(is_leaf & (n_values == 1), tree.values[:, 0] * scale, 0.0),
        "threshold": np.where(is_categorical, 0.0, tree.thresholds),
        "cmp": ((node_types == _NUMERICAL_TEST) * _LESS_OR_EQUAL).astype(np.int8),
        "category_list_right_child": np.zeros(n_nodes, np.uint8),
        "leaf_vector": (tree.values[is_vector_leaf] * scale).ravel(),
        "leaf_vector_begin": np.cumsum(vector_sizes) - vector_sizes,
        "leaf_vector_end": np.cumsum(vector_sizes),
        "category_list": np.concatenate([[], *member_lists]).astype(np.uint32),
        "category_list_begin": np.cumsum(member_counts) - member_counts,
        "category_list_end": np.cumsum(member_counts),
        "data_count": data_counts.astype(np.uint64),
        "data_count_present": np.ones(n_nodes, np.uint8),
        "gain": tree.gains.astype(np.float64),
        "gain_present": (~is_leaf).astype(np.uint8),
    }
