"""Assembles the `Model` of a `Source`."""

from typing import Any

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.records import FlatTrees
from arrayboost.io.treelite.importer.features import encode_nodes
from arrayboost.io.treelite.importer.nodes import NodeTable, read_tree
from arrayboost.io.treelite.importer.source import Source, get_header_field
from arrayboost.model.ensemble import TreeEnsemble
from arrayboost.model.links import IdentityLink, Link, MeanLink
from arrayboost.model.model import Algorithm, InputConventions, InputSchema, Model, Task
from arrayboost.objectives.registry import create_link


def build_model(source: Source) -> Model:
    """Raise ValueError if no `Model` can predict as `source` does."""
    task, loss_name, _ = source.objective
    is_forest = loss_name is None and task is not Task.RANKING
    ensemble = _build_ensemble(source, is_forest)
    n_outputs, classes, label_values = len(ensemble.baseline), None, None
    if task is Task.MULTILABEL:
        classes, label_values = np.arange(n_outputs), np.arange(2)
    elif task is Task.CLASSIFICATION:
        n_classes, n_outputs = n_outputs if is_forest else max(2, n_outputs), 1
        classes = np.arange(n_classes) if source.classes is None else source.classes
        if len(classes) != n_classes:
            raise ValueError(f"it has {len(classes)} class labels, but predicts {n_classes}")
    link: Link = MeanLink(ensemble.n_trees) if is_forest else IdentityLink()
    if loss_name is not None:
        alpha = source.params.get("alpha")
        quantiles = np.array(alpha) if isinstance(alpha, list) else None
        link = create_link(loss_name, task, n_outputs, quantiles)
    algorithm = Algorithm.RANDOM_FOREST if is_forest else Algorithm.GRADIENT_BOOSTING
    return Model(algorithm, task, _create_schema(source), ensemble, link, classes, label_values)


def _build_ensemble(source: Source, is_forest: bool) -> TreeEnsemble:
    treelite_model = source.treelite_model
    if not (n_trees := source.n_trees or treelite_model.num_tree):
        raise ValueError("it has no trees")
    trees = [read_tree(treelite_model, index) for index in range(n_trees)]
    baseline = get_header_field(treelite_model, "base_scores").astype(np.float64)
    # A tree with vector leaves has the target or class -1.
    outputs = sum(
        np.maximum(get_header_field(treelite_model, name)[:n_trees], 0)
        for name in ("target_id", "class_id")
    )
    trees, tree_counts = _order_by_iteration(trees, outputs, len(baseline), is_forest)
    table = NodeTable(*map(np.concatenate, zip(*trees, strict=True)))
    offsets = np.cumsum([0, *(len(tree.gains) for tree in trees)])

    values, scale = table.values.T, source.objective.scale
    if is_forest:
        values, baseline = values * (n_trees / tree_counts)[:, None], baseline * n_trees
    elif get_header_field(treelite_model, "average_tree_output").item():
        values = values / tree_counts[: len(values), None]
    if source.objective.task is Task.CLASSIFICATION:
        values, baseline = _convert_binary_outputs(values, baseline, table, offsets, is_forest)
    values, baseline = np.ascontiguousarray(values * scale), baseline * scale
    if not (np.isfinite(values).all() and np.isfinite(baseline).all()):
        raise ValueError("its leaf values or its base score are not finite")
    bin_mapper, nodes, bitsets = encode_nodes(source, table)
    flat_trees = FlatTrees(nodes, values, offsets, bitsets)
    return TreeEnsemble(bin_mapper, baseline, flat_trees, table.gains, table.covers)


def _order_by_iteration(
    trees: list[NodeTable], outputs: Any, n_outputs: int, is_forest: bool
) -> tuple[list[NodeTable], HostArray]:
    """Return trees that add to the outputs in turn, or each to all, and each output's tree count.

    `outputs` holds the first output that each tree adds to.
    """
    widths, tree_counts = [tree.values.shape[1] for tree in trees], np.zeros(n_outputs, np.int64)
    iterations = []
    for output, width in zip(outputs, widths, strict=True):
        iterations.append(tree_counts[output])
        tree_counts[output : output + width] += 1
    if max(widths) == 1 and not np.ptp(tree_counts) and not is_forest:
        return [trees[index] for index in np.lexsort([outputs, iterations])], tree_counts
    padded = [
        tree._replace(values=np.pad(tree.values, [(0, 0), (output, n_outputs - output - width)]))
        for tree, output, width in zip(trees, outputs, widths, strict=True)
    ]
    return padded, np.maximum(tree_counts, 1)


def _convert_binary_outputs(
    values: HostArray, baseline: HostArray, table: NodeTable, offsets: HostArray, is_forest: bool
) -> tuple[HostArray, HostArray]:
    """For two classes, a forest needs both probabilities, and boosting only the log-odds."""
    if is_forest and len(baseline) == 1:
        complement = (table.left_children == 0) - values
        return np.vstack([complement, values]), np.append(-baseline, baseline)
    if is_forest or len(baseline) != 2:
        return values, baseline
    if len(values) == 2:
        return np.diff(values, axis=0), np.diff(baseline)
    signs = np.repeat(np.resize([-1, 1], len(offsets) - 1), np.diff(offsets))
    return values * signs, np.diff(baseline)


def _create_schema(source: Source) -> InputSchema:
    names, n_columns = source.names, source.treelite_model.num_feature
    has_string_labels = names is not None and names != list(map(str, range(n_columns)))
    requires_frame = not source.arrays_hold_labels and any(
        list(labels) != list(range(len(labels))) for labels in source.category_labels.values()
    )
    return InputSchema(
        n_columns,
        np.array(names, object) if has_string_labels else None,
        names,
        conventions=InputConventions(source.sparse_is_missing, requires_frame),
    )
