"""Writes an ONNX graph as formulas."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

# Old enough for every runtime in use.
_IR_VERSION = 8
_OPSETS = {"": 17, "ai.onnx.ml": 2}
_ROWS = "rows"


@dataclass(frozen=True)
class Value:
    """A tensor of the graph. A plain number or an array on the other side of an operator takes its type."""

    graph: "Graph"
    name: str
    dtype: np.dtype[Any]

    def apply(self, operator: str, *others: Any) -> "Value":
        operands = [o if isinstance(o, Value) else np.asarray(o, self.dtype) for o in others]
        return self.graph.node(operator, self, *operands)

    def __add__(self, other: Any) -> "Value":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.apply("Div", other)

    def cast(self, dtype: DTypeLike) -> "Value":
        if self.dtype == dtype:
            return self
        return self.graph.node("Cast", self, to=_onnx_type(dtype), dtype=dtype)

    def columns(self, indexes: Any) -> "Value":
        return self.graph.node("Gather", self, np.asarray(indexes, np.int64), axis=1)


class Graph:
    """`graph.Relu(x)` adds that operator's node. Its result has the first operand's type, or `dtype`."""

    def __init__(self, columns: Sequence[str]) -> None:
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        self._model = onnx.ModelProto(ir_version=_IR_VERSION, opset_import=opsets, producer_name="backpropd")
        self._graph = self._model.graph
        self._names = set(columns)

    def __getattr__(self, operator: str) -> Callable[..., Value]:
        return partial(self.node, operator)

    def node(self, operator: str, *operands: Any, dtype: DTypeLike | None = None, **attributes: Any) -> Value:
        values = [value if isinstance(value, Value) else self._constant(value) for value in operands]
        name = self._unused(f"{operator}_{len(self._names)}")
        self._graph.node.append(helper.make_node(operator, [v.name for v in values], [name], **attributes))
        return Value(self, name, np.dtype(dtype or values[0].dtype))

    def side_by_side(self, matrices: Sequence[Value]) -> Value:
        return matrices[0] if len(matrices) == 1 else self.Concat(*matrices, axis=1)

    def input(self, name: str, dtype: DTypeLike, *width: int) -> Value:
        self._names.add(name)
        self._graph.input.append(helper.make_tensor_value_info(name, _onnx_type(dtype), [_ROWS, *width]))
        return Value(self, name, np.dtype(dtype))

    def output(self, name: str, value: Value, *width: int, classes: str = "") -> None:
        name = self._unused(name)
        self._graph.node.append(helper.make_node("Identity", [value.name], [name]))
        self._graph.output.append(
            helper.make_tensor_value_info(name, _onnx_type(value.dtype), [_ROWS, *width])
        )
        if classes:
            self._model.metadata_props.add(key=name.replace("probabilities", "classes", 1), value=classes)

    def serialize(self, version: str, findings: str) -> bytes:
        self._graph.name = version
        self._model.doc_string = findings
        self._model.metadata_props.add(key="version", value=version)
        return bytes(self._model.SerializeToString())

    def _constant(self, value: Any) -> Value:
        array = np.asarray(value)
        name = self._unused(f"constant_{len(self._names)}")
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return Value(self, name, array.dtype)

    def _unused(self, name: str) -> str:
        """A column may have any name, and keeps it."""
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name


def _onnx_type(dtype: DTypeLike) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
