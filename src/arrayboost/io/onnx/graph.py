"""`GraphBuilder` writes an ONNX graph, node by node. Only this module imports `onnx`."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from arrayboost.arrays import HostArray

type Tensor = str
"""The name of a value in the graph."""
type Shape = Sequence[int | str]

ROWS = "rows"
"""The symbolic batch dimension."""
MAX_BYTES = 2**31 - 2**24
"""The limit for tensors and attributes: protobuf's 2 GiB, less a margin for names and nodes."""

_ML_DOMAIN = "ai.onnx.ml"
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")
# The oldest versions with TreeEnsemble, the only tree operator that outputs float64.
_IR_VERSION, _OPSETS = 10, {"": 21, _ML_DOMAIN: 5}


class GraphBuilder:
    def __init__(self, reserved_names: Iterable[str]) -> None:
        """Generated names avoid `reserved_names`, which are those of the inputs and outputs."""
        self._onnx = onnx = _import_onnx()
        opsets = [onnx.helper.make_opsetid(*pair) for pair in _OPSETS.items()]
        self.model = onnx.ModelProto(
            ir_version=_IR_VERSION, opset_import=opsets, producer_name="arrayboost"
        )
        self._current_graph, self._n_bytes = self.model.graph, 0
        self._current_graph.name = "model"
        reserved = set(reserved_names)
        self._names = (name for index in count() if (name := f"t{index}") not in reserved)

    def add_input(self, name: str | None, dtype: DTypeLike, shape: Shape, doc: str = "") -> Tensor:
        name = name or next(self._names)
        self._current_graph.input.append(self._make_value_info(name, dtype, shape, doc))
        return name

    def add_output(self, name: str | None, value: Tensor, dtype: DTypeLike, shape: Shape) -> None:
        name = name or next(self._names)
        self._current_graph.node.add(op_type="Identity", input=[value], output=[name])
        self._current_graph.output.append(self._make_value_info(name, dtype, shape, ""))

    def add_constant(self, values: Any) -> Tensor:
        tensor = self._make_tensor(np.asarray(values))
        tensor.name = next(self._names)
        self.model.graph.initializer.append(tensor)
        return str(tensor.name)

    def add_node(self, operator: str, *inputs: Any, **attributes: Any) -> Tensor:
        """Return the node's output. Any input that is not a `Tensor` becomes a constant."""
        return self.add_multi_output_node(operator, 1, *inputs, **attributes)[0]

    def add_multi_output_node(
        self, operator: str, n_outputs: int, *inputs: Any, **attributes: Any
    ) -> list[Tensor]:
        outputs = [next(self._names) for _ in range(n_outputs)]
        names = [value if isinstance(value, str) else self.add_constant(value) for value in inputs]
        domain = _ML_DOMAIN if operator in _ML_OPERATORS else ""
        node = self._current_graph.node.add(
            op_type=operator, domain=domain, input=names, output=outputs
        )
        for name, value in attributes.items():
            node.attribute.append(self._make_attribute(name, value))
        return outputs

    def add_cast(self, value: Tensor, dtype: DTypeLike) -> Tensor:
        return self.add_node("Cast", value, to=self._get_tensor_type(dtype))

    def broadcast_row(self, row: HostArray, like: Tensor) -> Tensor:
        """Return a matrix with a copy of `row` for each row of `like`."""
        shape = self.add_node("Concat", self.add_node("Shape", like, end=1), [len(row)], axis=0)
        return self.add_node("Expand", row[None, :], shape)

    def drop_last_row(self, value: Tensor) -> Tensor:
        return self.add_node("Slice", value, [0], [-1], [0])

    def begin_subgraph(self) -> None:
        """Inputs, nodes and outputs go to the body of a loop until `end_subgraph` returns it."""
        self._current_graph = self._onnx.GraphProto(name="body")

    def end_subgraph(self) -> Any:
        subgraph, self._current_graph = self._current_graph, self.model.graph
        return subgraph

    def _make_value_info(self, name: str, dtype: DTypeLike, shape: Shape, doc: str) -> Any:
        tensor_type = self._get_tensor_type(dtype)
        return self._onnx.helper.make_tensor_value_info(name, tensor_type, shape, doc)

    def _get_tensor_type(self, dtype: DTypeLike) -> int:
        return int(self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def _make_attribute(self, name: str, value: Any) -> Any:
        """An array becomes a tensor. A list must hold non-negative integers."""
        if isinstance(value, list):
            # `make_attribute` checks the type of each element, and there can be millions.
            self._count_bytes(len(value) * (2 + max(value).bit_length() // 7))
            proto = self._onnx.AttributeProto
            return proto(name=name, type=proto.INTS, ints=value)
        if isinstance(value, np.ndarray):
            value = self._make_tensor(value)
        return self._onnx.helper.make_attribute(name, value)

    def _make_tensor(self, array: HostArray) -> Any:
        if array.dtype == object:
            self._count_bytes(sum(len(_encode_utf8(text)) + 4 for text in array))
        else:
            self._count_bytes(array.nbytes)
        return self._onnx.numpy_helper.from_array(array)

    def _count_bytes(self, n_bytes: int) -> None:
        self._n_bytes += n_bytes
        if self._n_bytes > MAX_BYTES:
            raise ValueError(
                "An ONNX model holds at most 2 GiB, and this one exceeds that. Lower n_estimators, "
                "max_depth or max_leaf_nodes."
            )


def _encode_utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise ValueError(f"ONNX stores strings as UTF-8, which cannot encode {text!r}.") from None


def _import_onnx() -> Any:
    try:
        import onnx
    except ImportError as error:
        raise ImportError(
            "to_onnx needs the onnx package: pip install 'arrayboost[onnx]'."
        ) from error
    return onnx
