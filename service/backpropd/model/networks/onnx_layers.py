"""The forward pass."""

from __future__ import annotations

from functools import reduce
from operator import add
from typing import TYPE_CHECKING

import numpy as np

from backprop import v1 as pb
from backpropd.model.inputs.onnx_features import Encoded
from backpropd.model.stored import Tensors
from backpropd.nn.activation import LEAK, MAX_EXPONENT

if TYPE_CHECKING:  # ONNX is slow to import
    from backpropd.model.onnx.graph import Graph, Value


def forward(graph: Graph, inputs: Encoded, arrays: Tensors, member: int, embedded: bool) -> Value:
    """One member's outputs."""
    parts = list(inputs.dense)
    one_hot = []
    if inputs.categories:
        table = np.pad(arrays["categories"][member], ((0, 1), (0, 0)))  # row -1 is zeros
        found = graph.Gather(table, inputs.categories)
        if embedded:
            parts.append(graph.Flatten(found))
        else:
            one_hot.append(graph.ReduceSum(found, [1], keepdims=0))
    if inputs.curves:
        row, share = inputs.curves
        values = arrays["curves"][member]
        rises = np.diff(values, axis=0, append=values[-1:])
        parts.append(graph.Flatten(graph.Gather(values, row) + share * graph.Gather(rises, row)))

    for index, activation in enumerate(arrays["activations"]):
        weights, biases = (arrays[f"layer{index}.{part}"][member] for part in ("weights", "biases"))
        terms = [graph.MatMul(graph.side_by_side(parts), weights)] if parts else []
        z = reduce(add, [*terms, *one_hot, *biases])
        parts = [_activated(graph, activation, z)]
        one_hot = []
    return parts[0]


def _activated(graph: Graph, activation: int, z: Value) -> Value:
    match activation:
        case pb.ACTIVATION_LINEAR:
            return z
        case pb.ACTIVATION_SIGMOID:  # onnxruntime's own is coarse near 0, which shows after normalizing
            return graph.Reciprocal(graph.Exp(graph.Neg(z)) + 1)
        case pb.ACTIVATION_EXPONENTIAL:
            return graph.Exp(z.apply("Clip", -MAX_EXPONENT, MAX_EXPONENT))
        case pb.ACTIVATION_LEAKY_RELU:  # its own lacks float64
            return graph.Max(z, z * LEAK)
    operators = {pb.ACTIVATION_TANH: "Tanh", pb.ACTIVATION_RELU: "Relu", pb.ACTIVATION_SOFTMAX: "Softmax"}
    return graph.node(operators[activation], z)  # type: ignore[index]
