"""Assembles the ONNX graph of a `Model`: inputs, features, trees, link and outputs."""

from typing import Any

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.io.onnx.features import add_features
from arrayboost.io.onnx.graph import ROWS, GraphBuilder, Tensor
from arrayboost.io.onnx.inputs import OUTPUT_NAMES, make_input_specs
from arrayboost.io.onnx.links import add_link, add_stds
from arrayboost.io.onnx.offsets import add_offsets, make_offset_specs
from arrayboost.io.onnx.trees import add_trees
from arrayboost.model.ensemble import TreeEnsemble
from arrayboost.model.links import NormalLink, WeightedMedianLink
from arrayboost.model.model import Model


def export_to_onnx(model: Model) -> Any:
    """Convert a model to an ONNX graph that computes the same predictions.

    Parameters
    ----------
    model : Model
        The fitted model.

    Returns
    -------
    onnx.ModelProto
        A classifier's outputs are ``label`` and ``probabilities``. Any other model's output is
        ``prediction``, followed by ``prediction_std`` for the normal loss.

    Raises
    ------
    ValueError
        If ONNX cannot express the model.
    """
    ensemble = _get_exportable_ensemble(model)
    inputs = make_input_specs(ensemble.bin_mapper, model.inputs.is_float32)
    offset_inputs = make_offset_specs(model, [spec.name for spec in inputs])
    graph = GraphBuilder([*OUTPUT_NAMES, *(spec.name for spec in inputs + offset_inputs)])
    for spec in inputs + offset_inputs:
        graph.add_input(*spec)
    features = add_features(graph, ensemble.bin_mapper, inputs, ensemble.trees.nodes)
    raw_predictions = add_trees(graph, features, ensemble)
    raw_predictions = add_offsets(graph, raw_predictions, offset_inputs, model.link)
    predictions = add_link(graph, model.link, raw_predictions, len(ensemble.baseline))
    if model.label_values is not None:
        _add_multilabel_outputs(graph, predictions, model.label_values, model.n_outputs)
    elif model.classes is not None:
        _add_classifier_outputs(graph, predictions, model.classes)
    else:
        _add_regressor_output(graph, predictions, model.n_outputs)
    if isinstance(model.link, NormalLink):
        stds = add_stds(graph, model.link, raw_predictions)
        graph.add_output("prediction_std", stds, np.float64, (ROWS,))
    return graph.model


def _get_exportable_ensemble(model: Model) -> TreeEnsemble:
    if model.init_estimator is not None:
        reason = f"starts from a {type(model.init_estimator).__name__}, passed as `init`"
    elif not isinstance(ensemble := model.ensemble, TreeEnsemble):
        reason = f"boosts a {model.external_estimator_name}, passed as `estimator`"
    else:
        return (
            ensemble.as_per_tree_outputs if isinstance(model.link, WeightedMedianLink) else ensemble
        )
    raise ValueError(f"Only arrayboost's trees can be exported to ONNX, but this model {reason}.")


def _add_classifier_outputs(graph: GraphBuilder, probabilities: Tensor, classes: HostArray) -> None:
    labels = _convert_labels(classes)
    # ArgMax takes the first of equal values, as `predict` does.
    class_indices = graph.add_node("ArgMax", probabilities, axis=1, keepdims=0)
    predicted = graph.add_node("Gather", labels, class_indices)
    graph.add_output("label", predicted, labels.dtype, (ROWS,))
    graph.add_output("probabilities", probabilities, np.float64, (ROWS, len(labels)))


def _add_multilabel_outputs(
    graph: GraphBuilder, probabilities: Tensor, label_values: HostArray, n_labels: int
) -> None:
    dtype, shape = _convert_labels(label_values).dtype, (ROWS, n_labels)
    is_positive = graph.add_node("Greater", probabilities, 0.5)
    graph.add_output("label", graph.add_cast(is_positive, dtype), dtype, shape)
    graph.add_output("probabilities", probabilities, np.float64, shape)


def _add_regressor_output(graph: GraphBuilder, predictions: Tensor, n_outputs: int) -> None:
    if n_outputs == 1:
        squeezed = graph.add_node("Squeeze", predictions, [1])
        graph.add_output("prediction", squeezed, np.float64, (ROWS,))
    else:
        graph.add_output("prediction", predictions, np.float64, (ROWS, n_outputs))


def _convert_labels(classes: HostArray) -> HostArray:
    """Return `classes` in a dtype that an ONNX tensor can have."""
    labels = classes.tolist()
    if all(isinstance(label, str) for label in labels):
        return np.array(list(map(str, labels)), object)
    numbers = np.array(labels) if classes.dtype == object else classes
    if numbers.dtype.kind in "biuf" and numbers.itemsize <= 8 and numbers.tolist() == labels:
        return numbers.astype(numbers.dtype.newbyteorder("="))
    raise ValueError(
        f"ONNX labels are strings, booleans or numbers of up to 64 bits; got {labels[:3]}. "
        "Convert y to one of those types."
    )
