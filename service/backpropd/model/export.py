"""A model as an ONNX graph with its encoding inside: columns go in, and labels come out.

Predictors, encoders and heads write their own parts. tests/e2e/test_export.py compares them with the engine.
"""

from collections.abc import Sequence

import numpy as np

from backprop import v1 as pb
from backprop.errors import FailedPrecondition
from backprop.text import quoted
from backpropd.model.decisions.thresholds import rules_of
from backpropd.model.heads.rule import Rule
from backpropd.model.inputs.onnx_features import has_steep_cycles
from backpropd.model.model import Model
from backpropd.model.onnx.columns import Columns
from backpropd.model.onnx.graph import Graph, Value
from backpropd.model.signature import targets_of


def to_onnx(model: Model, version: str, findings: Sequence[pb.Finding] = ()) -> bytes:
    """Raises FailedPrecondition if no runtime would give the model's answers."""
    _check_exportable(model, version)
    graph = Graph([field.name for field in model.signature.inputs])
    answers = model.predictor.onnx(Columns(graph, model.signature))
    for target, rule, answer in zip(targets_of(model.signature), rules_of(model), answers, strict=True):
        if len(target.labels):
            graph.output(target.prediction, graph.Gather(target.labels, _chosen(answer, rule)))
            graph.output(target.probabilities, answer, len(target.labels), classes=target.classes_json)
        else:
            graph.output(target.prediction, answer)
    return graph.serialize(version, "\n".join(found.message for found in findings))


def _check_exportable(model: Model, version: str) -> None:
    if texts := model.fields.worded:
        problem = f"{version} reads the words of {quoted(*texts)}, which ONNX cannot cut and hash as it does"
        remedy = pb.Remedy(
            condition="for a model that leaves text out", option="text_embedding", values=["0"]
        )
        raise FailedPrecondition(problem, "format", [remedy])
    if any(has_steep_cycles(network.encoding) for network in model.predictor.networks):
        problem = (
            f"{version} tells some weekdays or hours apart by rounding alone, as models of earlier releases "
            "can, and an ONNX runtime would answer them differently. Train it anew, without start_from"
        )
        raise FailedPrecondition(problem, "format")


def _chosen(probabilities: Value, rule: Rule) -> Value:
    """`Rule.choose`, in a graph."""
    graph = probabilities.graph
    if rule.positive is None or rule.threshold is None:
        return graph.ArgMax(probabilities, axis=1, keepdims=0, dtype=np.int64)
    positive = probabilities.columns(rule.positive).cast(np.float64)
    flagged = graph.GreaterOrEqual(positive, np.float64(rule.threshold), dtype=np.bool_)
    return graph.Where(flagged, np.int64(rule.positive), np.int64(1 - rule.positive), dtype=np.int64)
