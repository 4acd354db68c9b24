"""All the nodes of a model as a pandas frame, in the user's columns, categories and units."""

from itertools import pairwise
from typing import Any

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.node_format import get_feature, get_left_child, get_missing_go_right
from arrayboost.data.columns import EMPTY, NUMBER
from arrayboost.inspection.columns import collect_categories, get_column_names
from arrayboost.inspection.outputs import get_output_labels
from arrayboost.inspection.values import convert_to_objects
from arrayboost.model.decoded_splits import FeatureSplits, group_splits_by_feature
from arrayboost.model.ensemble import TreeEnsemble
from arrayboost.model.model import Model
from arrayboost.optional_imports import import_optional

_TERM_KEYS = "column", "lower", "center", "upper", "slope", "min_inlier", "max_inlier"


def build_tree_frame(model: Model) -> Any:
    """Return the frame that `trees_to_dataframe` documents."""
    pd = import_optional("pandas", "trees_to_dataframe")
    if not isinstance(ensemble := model.ensemble, TreeEnsemble):
        raise ValueError(
            f"trees_to_dataframe needs arrayboost's trees, but this model boosts a "
            f"{model.external_estimator_name}. Inspect its estimators_."
        )
    nodes, values, offsets, _ = ensemble.trees
    tree_indices = np.repeat(np.arange(ensemble.n_trees), np.diff(offsets))
    roots, is_leaf, left = offsets[tree_indices], nodes == 0, get_left_child(nodes)
    parents, depths = _find_parents_and_depths(nodes, offsets[:-1])
    thresholds, categories, missing_goes_right = _decode_conditions(ensemble)
    columns = np.full(len(nodes), None)
    column_indices = ensemble.bin_mapper.feature_to_column[get_feature(nodes[~is_leaf])]
    columns[~is_leaf] = np.array(get_column_names(model), object)[column_indices]
    tree_indices -= ensemble.n_initial_trees
    iterations, outputs = np.divmod(tree_indices, ensemble.trees_per_iteration)
    labels = get_output_labels(model)
    value_names = ["value"] if len(values) == 1 else [f"value_{label}" for label in labels]

    def mask_indices(indices: HostArray, is_missing: HostArray) -> Any:
        return pd.arrays.IntegerArray(indices.astype(np.int64), is_missing.copy())

    return pd.DataFrame(
        {
            "tree": tree_indices,
            "iteration": np.maximum(iterations, -1),
            **({"output": pd.Index(labels)[outputs]} if len(labels) > len(values) else {}),
            "node": np.arange(len(nodes)) - roots,
            "depth": depths,
            "parent": mask_indices(parents - roots, parents < 0),
            "left": mask_indices(left, is_leaf),
            "right": mask_indices(left + 1, is_leaf),
            "missing": mask_indices(left + missing_goes_right, is_leaf),
            "column": columns,
            "threshold": pd.Series(thresholds, dtype=thresholds.dtype),
            "categories": categories,
            "gain": np.where(is_leaf, np.nan, ensemble.gains),
            "cover": np.where(ensemble.covers[roots] > 0, ensemble.covers, np.nan),
            **dict(zip(value_names, np.where(is_leaf, values, np.nan), strict=True)),
            **_list_terms(model, [name.replace("value", "terms", 1) for name in value_names]),
        }
    )


def _list_terms(model: Model, names: list[str]) -> dict[str, list[Any]]:
    """For each output, list each node's terms, if the model has linear leaves."""
    if (terms := model.ensemble.terms) is None:
        return {}
    column_indices = model.ensemble.bin_mapper.feature_to_column[terms.features]
    columns = np.array(get_column_names(model), object)[column_indices]
    result = {}
    for name, coefficients in zip(names, terms.coefficients.tolist(), strict=True):
        records = [
            dict(zip(_TERM_KEYS, (column, *term), strict=True))
            for column, term in zip(columns, coefficients, strict=True)
        ]
        result[name] = [records[start:stop] for start, stop in pairwise(terms.starts.tolist())]
    return result


def _find_parents_and_depths(nodes: HostArray, roots: HostArray) -> tuple[HostArray, HostArray]:
    """Descend all trees at once. Parents are indices into `nodes`, or -1."""
    parents, depths, level = np.full(len(nodes), -1), np.zeros(len(nodes), np.int64), roots
    while (is_split := nodes[level] != 0).any():
        splits, roots = np.tile(level[is_split], 2), np.tile(roots[is_split], 2)
        level = roots + get_left_child(nodes[splits]) + np.repeat([0, 1], len(splits) // 2)
        parents[level], depths[level] = splits, depths[splits] + 1
    return parents, depths


def _decode_conditions(ensemble: TreeEnsemble) -> tuple[HostArray, HostArray, HostArray]:
    """Return each node's threshold, its left categories, and whether missing values go right."""
    nodes = ensemble.trees.nodes
    thresholds, categories = np.full(len(nodes), np.nan), np.full(len(nodes), None)
    missing_goes_right = get_missing_go_right(nodes)
    for splits in group_splits_by_feature(ensemble):
        kind = splits.encoder.kind
        if splits.categories is None:
            indices, values = splits.get_thresholds()
            is_wide = values.dtype.kind in "iu" and np.any(np.abs(values.astype(float)) >= 2**53)
            if is_wide or kind not in (NUMBER, EMPTY):
                thresholds = thresholds.astype(object, copy=False)
                values = convert_to_objects(values, kind)
            thresholds[indices] = values
            continue
        known = convert_to_objects(splits.categories, kind)
        others = convert_to_objects(_find_other_categories(splits), kind).tolist()
        for index, missing_goes_left, goes_left in splits.route_categories():
            categories[index] = known[goes_left].tolist() + (others if missing_goes_left else [])
            missing_goes_right[index] = not missing_goes_left
    return thresholds, categories, missing_goes_right


def _find_other_categories(splits: FeatureSplits) -> HostArray:
    """Return the categories that only the column's other encoders know. They count as missing."""
    bin_mapper, encoder = splits.ensemble.bin_mapper, splits.encoder
    column = bin_mapper.encoder_to_column[splits.encoder_index]
    categories = collect_categories(bin_mapper, column)
    is_same_kind = bin_mapper.encoders[column].kind == encoder.kind
    if encoder.categories is None or categories is None or not is_same_kind:
        return np.empty(0)
    known_values = set(encoder.categories.tolist())
    return categories[[value not in known_values for value in categories.tolist()]]
