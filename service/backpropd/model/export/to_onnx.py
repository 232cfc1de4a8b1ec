"""Joins the parts of a model's graph."""

from collections.abc import Sequence

import numpy as np

from backprop import v1 as pb
from backprop.errors import FailedPrecondition
from backprop.text import quoted
from backpropd.model.decisions.thresholds import rules_of
from backpropd.model.export.inputs import encode, has_steep_cycles
from backpropd.model.export.network import forward
from backpropd.model.export.parts import with_parts
from backpropd.model.heads.rule import Rule
from backpropd.model.model import Model
from backpropd.model.onnx.columns import Columns
from backpropd.model.onnx.graph import Graph, Value
from backpropd.model.signature import targets_of
from backpropd.tables.frame import has_texts


def to_onnx(model: Model, version: str, findings: Sequence[pb.Finding] = ()) -> bytes:
    if texts := [field.name for field in model.signature.inputs if has_texts(field)]:
        problem = f"{version} reads the words of {quoted(*texts)}, which ONNX cannot cut and hash as it does"
        remedy = pb.Remedy(
            condition="for a model that leaves text out", option="text_embedding", values=["0"]
        )
        raise FailedPrecondition(problem, "format", [remedy])
    if has_steep_cycles(model.encoding):
        problem = (
            f"{version} tells some weekdays or hours apart by rounding alone, as models of earlier releases "
            "can, and an ONNX runtime would answer them differently. Train it anew, without start_from"
        )
        raise FailedPrecondition(problem, "format")
    graph = Graph([field.name for field in model.signature.inputs])
    columns = Columns(graph, model.signature)
    answers = _answers(columns, model)
    if model.parts:
        answers = model.head.onnx_bounded(with_parts(columns, model.parts, answers, _answers))
    for target, rule, answer in zip(targets_of(model.signature), rules_of(model), answers, strict=True):
        if len(target.labels):
            graph.output(target.prediction, graph.Gather(target.labels, _chosen(answer, rule)))
            graph.output(target.probabilities, answer, len(target.labels), classes=target.classes_json)
        else:
            graph.output(target.prediction, answer)
    return graph.serialize(version, "\n".join(found.message for found in findings))


def _chosen(probabilities: Value, rule: Rule) -> Value:
    """`Rule.choose`, in a graph."""
    graph = probabilities.graph
    if rule.positive is None or rule.threshold is None:
        return graph.ArgMax(probabilities, axis=1, keepdims=0, dtype=np.int64)
    chances = probabilities.columns(rule.positive).cast(np.float64)
    flagged = graph.GreaterOrEqual(chances, np.float64(rule.threshold), dtype=np.bool_)
    return graph.Where(flagged, np.int64(rule.positive), np.int64(1 - rule.positive), dtype=np.int64)


def _answers(columns: Columns, model: Model) -> list[Value]:
    graph, arrays = columns.graph, model.tensors()
    inputs = encode(columns, model.encoding, model.members.dtype)
    members = [forward(graph, inputs, arrays, m, model.network.embedded) for m in range(len(model.members))]
    return model.head.onnx(graph.Sum(*members) / len(members))
