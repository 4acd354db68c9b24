"""The graph's offset inputs, which are added to the raw predictions before the link."""

import numpy as np

from arrayboost.data.named_columns import list_names
from arrayboost.io.onnx.graph import ROWS, GraphBuilder, Shape, Tensor
from arrayboost.io.onnx.inputs import OUTPUT_NAMES, InputSpec, is_valid_name
from arrayboost.model.links import Link, NormalLink, count_outputs
from arrayboost.model.model import Model

_DEFAULT_NAME = "offset"
_DOC = "Finite numbers, which are added to the raw predictions before the link."


def make_offset_specs(model: Model, input_names: list[str]) -> list[InputSpec]:
    """Return a vector for each named offset column, or else one input for all raw outputs."""
    if not model.requires_offset:
        return []
    reference = model.inputs.named_columns.offset
    n_outputs = count_outputs(model.link, model.n_raw_outputs)
    shape: Shape = (ROWS, n_outputs) if reference is None and n_outputs > 1 else (ROWS,)
    specs, reserved_names = [], {*input_names, *OUTPUT_NAMES}
    for name in list_names(reference or _DEFAULT_NAME):
        name = name if is_valid_name(name) else _DEFAULT_NAME
        while name in reserved_names:
            name += "_"
        reserved_names.add(name)
        specs.append(InputSpec(name, np.float64, shape, _DOC))
    return specs


def add_offsets(
    graph: GraphBuilder, raw_predictions: Tensor, specs: list[InputSpec], link: Link
) -> Tensor:
    """Return (row, output) `raw_predictions` plus the inputs. One vector applies to all outputs."""
    if not specs:
        return raw_predictions
    columns = [
        spec.name if len(spec.shape) == 2 else graph.add_node("Unsqueeze", spec.name, [1])
        for spec in specs
    ]
    offsets = graph.add_node("Concat", *columns, axis=1)
    if isinstance(link, NormalLink):
        offsets = graph.add_node("Mul", offsets, np.array([1.0, 0.0]))  # Only the mean has one.
    return graph.add_node("Add", raw_predictions, offsets)
