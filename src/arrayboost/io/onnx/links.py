"""Each link of `arrayboost.model.links` as ONNX nodes. Tensors here have the row axis first."""

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.io.onnx.graph import GraphBuilder, Tensor
from arrayboost.model.links import (
    IdentityLink,
    Link,
    LogitLink,
    LogLink,
    MeanLink,
    NormalLink,
    PerOutputLink,
    SortedQuantilesLink,
    WeightedMedianLink,
)
from arrayboost.model.weighted_median import quantize_estimator_weights

_MAX_EXPONENT = 700.0
"""Where the backends' `exp` saturates."""


def add_link(graph: GraphBuilder, link: Link, raw_predictions: Tensor, n_outputs: int) -> Tensor:
    """Map (row, `n_outputs`) raw predictions to values or to (row, class) probabilities."""
    match link:
        case IdentityLink() | PerOutputLink(IdentityLink()):
            return raw_predictions
        case LogLink() | PerOutputLink(LogLink()):
            return _add_exp(graph, raw_predictions)
        case LogitLink(scale):
            return _add_softmax(graph, _scale_logits(graph, raw_predictions, scale), n_outputs)
        case PerOutputLink(LogitLink(scale)):
            return _add_sigmoid(graph, _scale_logits(graph, raw_predictions, scale))
        case MeanLink(n_trees):
            return graph.add_node("Div", raw_predictions, float(n_trees))
        case NormalLink():
            return graph.add_node("Gather", raw_predictions, [0], axis=1)
        case SortedQuantilesLink():
            return graph.drop_last_row(_sort_padded_rows(graph, raw_predictions, n_outputs)[0])
        case WeightedMedianLink(weights):
            return _add_weighted_median(graph, raw_predictions, weights)
    raise ValueError(
        "ONNX cannot express the link of your loss, which is Python code. Fit with a CustomLoss "
        "that does not define link, and apply the link to the exported model's output."
    )


def add_stds(graph: GraphBuilder, link: NormalLink, raw_predictions: Tensor) -> Tensor:
    """Map (row, 2) raw predictions to (row,) standard deviations."""
    scaled = graph.add_node("Mul", graph.add_node("Gather", raw_predictions, 1, axis=1), link.slope)
    return _add_exp(graph, graph.add_node("Add", scaled, link.intercept))


def _scale_logits(graph: GraphBuilder, logits: Tensor, scale: int) -> Tensor:
    return logits if scale == 1 else graph.add_node("Mul", logits, float(scale))


def _add_exp(graph: GraphBuilder, values: Tensor) -> Tensor:
    return graph.add_node("Exp", graph.add_node("Clip", values, -_MAX_EXPONENT, _MAX_EXPONENT))


def _add_sigmoid(graph: GraphBuilder, logits: Tensor) -> Tensor:
    # ONNX Runtime's Sigmoid subtracts from 1, which loses the precision of a small probability.
    inverse_odds = _add_exp(graph, graph.add_node("Neg", logits))
    return graph.add_node("Div", 1.0, graph.add_node("Add", inverse_odds, 1.0))


def _add_softmax(graph: GraphBuilder, logits: Tensor, n_outputs: int) -> Tensor:
    """A single output is the log-odds of the second of two classes."""
    if n_outputs > 1:
        return graph.add_node("Softmax", logits, axis=1)
    both_classes = graph.add_node("Concat", graph.add_node("Neg", logits), logits, axis=1)
    return _add_sigmoid(graph, both_classes)


def _sort_padded_rows(graph: GraphBuilder, values: Tensor, n_columns: int) -> list[Tensor]:
    """Return each row's sorted values and their indices, followed by one row of padding."""
    # TopK of zero rows crashes ONNX Runtime 1.23.
    padded = graph.add_node("Pad", values, [0, 0, 1, 0])
    return graph.add_multi_output_node("TopK", 2, padded, [n_columns], axis=1, largest=0)


def _add_weighted_median(graph: GraphBuilder, predictions: Tensor, weights: HostArray) -> Tensor:
    """Select the lowest prediction at which the cumulative weight reaches half of the total."""
    quantized_weights, half_total = quantize_estimator_weights(weights)
    sorted_predictions, order = _sort_padded_rows(graph, predictions, len(weights))
    cumulative = graph.add_node("CumSum", graph.add_node("Gather", quantized_weights, order), 1)
    is_below_half = graph.add_node("Less", cumulative, half_total)
    indices = graph.add_node("ReduceSum", graph.add_cast(is_below_half, np.int64), [1])
    medians = graph.add_node("GatherElements", sorted_predictions, indices, axis=1)
    return graph.drop_last_row(medians)
