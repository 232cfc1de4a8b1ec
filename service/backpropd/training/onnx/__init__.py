"""A model as an ONNX graph with its encoding inside: columns go in, and labels come out.

The graph is built from `Model.tensors()`, and follows `nn.features`, `nn.backprop` and
`tables.encoding.targets` step by step. tests/e2e/test_export.py fails if they drift apart.
"""

from backpropd.training.model import Model
from backpropd.training.onnx.graph import Graph
from backpropd.training.onnx.inputs import encode
from backpropd.training.onnx.network import decode, forward

__all__ = ["to_onnx"]


def to_onnx(model: Model, version: str) -> bytes:
    arrays, graph = model.tensors(), Graph([field.name for field in model.signature.inputs])
    inputs = encode(graph, model.signature, arrays)
    members = [
        forward(graph, inputs, arrays, member, model.network.embedded) for member in range(len(model.members))
    ]
    decode(graph, graph.Sum(*members) / len(members), model)
    return graph.serialize(version)
