"""The terms of linear leaves, looked up by leaf index in tables padded with zero slopes."""

import numpy as np

from arrayboost.backends.common.linear_terms import N_COEFFICIENTS
from arrayboost.backends.records import LinearTerms
from arrayboost.io.onnx.features import FeatureMatrix
from arrayboost.io.onnx.graph import GraphBuilder, Tensor
from arrayboost.io.onnx.inputs import has_wide_integers
from arrayboost.model.ensemble import TreeEnsemble


def add_term_sums(
    graph: GraphBuilder,
    features: FeatureMatrix,
    ensemble: TreeEnsemble,
    terms: LinearTerms,
    leaf_indices: Tensor,
) -> Tensor:
    """Return the (row, tree, output) sums of terms for one iteration's (row, tree) leaves."""
    _check_features(ensemble, terms)
    counts = np.diff(terms.starts)[ensemble.trees.nodes == 0]
    is_term = np.arange(counts.max()) < counts[:, None]
    columns = np.zeros(is_term.shape, np.int64)
    columns[is_term] = features.feature_indices[terms.features]
    tables = np.zeros((*is_term.shape, len(terms.coefficients), N_COEFFICIENTS))
    tables[is_term] = terms.coefficients.swapaxes(0, 1)
    lower, center, upper, slope, min_inlier, max_inlier = (
        graph.add_node("Gather", tables[..., index], leaf_indices)
        for index in range(N_COEFFICIENTS)
    )
    row_columns = graph.add_node("Flatten", graph.add_node("Gather", columns, leaf_indices))
    values = graph.add_node("GatherElements", features.tensor, row_columns, axis=1)
    shape = [0, ensemble.trees_per_iteration, is_term.shape[1], 1]
    values = graph.add_node("Reshape", values, shape)
    is_not_below = graph.add_node("GreaterOrEqual", values, min_inlier)
    is_inlier = graph.add_node(
        "And", is_not_below, graph.add_node("LessOrEqual", values, max_inlier)
    )
    values = graph.add_node("Where", is_inlier, values, center)
    values = graph.add_node("Min", graph.add_node("Max", values, lower), upper)
    products = graph.add_node("Mul", slope, graph.add_node("Sub", values, center))
    return graph.add_node("ReduceSum", products, [2], keepdims=0)


def _check_features(ensemble: TreeEnsemble, terms: LinearTerms) -> None:
    bin_mapper = ensemble.bin_mapper
    for feature in np.unique(terms.features).tolist():
        if has_wide_integers(bin_mapper.bin_thresholds[feature]):
            raise ValueError(
                f"Column {bin_mapper.feature_to_column[feature]} has integers beyond 2**53, which "
                "are exported as bin indices, but linear_tree needs their values. Convert the "
                "column to float64 or to a coarser time unit."
            )
