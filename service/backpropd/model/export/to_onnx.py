"""Joins the parts of a model's graph."""

from collections.abc import Sequence

import numpy as np

from backprop import v1 as pb
from backpropd.model.export.inputs import encode
from backpropd.model.export.network import forward
from backpropd.model.model import Model
from backpropd.model.onnx.columns import Columns
from backpropd.model.onnx.graph import Graph, Value
from backpropd.model.signature import targets_of


def to_onnx(model: Model, version: str, findings: Sequence[pb.Finding] = ()) -> bytes:
    graph = Graph([field.name for field in model.signature.inputs])
    answers = _answers(Columns(graph, model.signature), model)
    for target, answer in zip(targets_of(model.signature), answers, strict=True):
        if len(target.labels):
            chosen = graph.ArgMax(answer, axis=1, keepdims=0, dtype=np.int64)
            graph.output(target.prediction, graph.Gather(target.labels, chosen))
            graph.output(target.probabilities, answer, len(target.labels), classes=target.classes_json)
        else:
            graph.output(target.prediction, answer)
    return graph.serialize(version, "\n".join(found.message for found in findings))


def _answers(columns: Columns, model: Model) -> list[Value]:
    graph, arrays = columns.graph, model.tensors()
    inputs = encode(columns, model.encoding, model.members.dtype)
    members = [forward(graph, inputs, arrays, m, model.network.embedded) for m in range(len(model.members))]
    return model.head.onnx(graph.Sum(*members) / len(members))
