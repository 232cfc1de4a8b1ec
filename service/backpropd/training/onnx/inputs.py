"""From columns to what the networks take, as `nn.features.encode` does it."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.signature import MATRIX, matrix_columns
from backpropd.nn.features import HARD_LIMIT, SOFT_LIMIT
from backpropd.tables.frame import CODE_KINDS, NUMBER_KINDS
from backpropd.training.model import Tensors
from backpropd.training.onnx.graph import Graph, Value


class Encoded(NamedTuple):
    dense: list[Value]  # the scaled columns and the flags, if there are any
    categories: Value | None  # [rows, columns]: a row of the categories' table, or -1
    curves: tuple[Value, Value] | None  # a row of the curves' table, and the share of the way to the next


def encode(graph: Graph, signature: pb.Signature, arrays: Tensors) -> Encoded:
    own = {name.removeprefix("inputs."): array for name, array in arrays.items()}
    dtype = arrays["layer0.weights"].dtype
    numbers, categories = _columns(graph, signature, own)
    dense, curves = [], None
    if numbers:
        x = _with_cycles(graph, graph.side_by_side(numbers), own["cycles"])
        if len(own["scaled"]):
            dense.append(_scaled(graph, x.columns(own["scaled"]), own).cast(dtype))
        if len(own["flagged"]):
            dense.append(graph.IsNaN(x.columns(own["flagged"]), dtype=bool).cast(dtype))
        if len(own["curved"]):
            curves = _places(graph, x.columns(own["curved"]), own["knots"], own["knot_starts"], dtype)
    return Encoded(dense, graph.side_by_side(categories) if categories else None, curves)


def _columns(graph: Graph, signature: pb.Signature, own: Tensors) -> tuple[list[Value], list[Value]]:
    """Declares the inputs. Returns the number columns, and each category column's rows of the table."""
    if names := matrix_columns(signature):
        places = {name: place for place, name in enumerate(names)}
        matrix = graph.input(MATRIX, np.float64, len(names))
        return [matrix.columns([places[field.name] for field in signature.inputs])], []
    numbers, categories = [], []
    lookups = iter(np.split(own["lookup"], own["lookup_starts"][1:-1]))
    for field in signature.inputs:
        if field.kind in NUMBER_KINDS:
            numbers.append(graph.Unsqueeze(graph.input(field.name, np.float64), [1]))
        elif field.kind in CODE_KINDS:
            unseen, *rows = next(lookups).tolist()
            table = dict(zip(["", *field.levels], rows, strict=True))
            row = graph.LabelEncoder(
                graph.input(field.name, object),
                domain="ai.onnx.ml",
                keys_strings=list(table),
                values_int64s=list(table.values()),
                default_int64=unseen,
                dtype=np.int64,
            )
            categories.append(graph.Unsqueeze(row, [1]))
    return numbers, categories


def _with_cycles(graph: Graph, x: Value, cycles: Array) -> Value:
    if not len(cycles):
        return x
    periods = cycles[:, 1]
    angles = graph.Mod(x.columns(cycles[:, 0]), periods.astype(np.float64), fmod=1) * (2 * np.pi / periods)
    # Runtimes have long had Sin in float64, but not Cos.
    return graph.side_by_side([x, graph.Sin(angles), graph.Sin(angles + np.pi / 2)])


def _scaled(graph: Graph, x: Value, own: Tensors) -> Value:
    x = graph.Where(graph.IsNaN(x, dtype=bool), own["fill"], x, dtype=x.dtype)
    z = ((x - own["center"]) * own["scale"]).apply("Clip", -HARD_LIMIT, HARD_LIMIT)
    return z / graph.Sqrt(z * z * SOFT_LIMIT**-2 + 1) if own["soft"][0] else z


def _places(graph: Graph, x: Value, knots: Array, starts: Array, dtype: DTypeLike) -> tuple[Value, Value]:
    """Bisects all columns at once, in a table that has a power of two slots for each."""
    steps = int(np.diff(starts).max() - 2).bit_length()
    shape = len(starts) - 1, 2**steps
    lows, spans, rows = np.full(shape, np.inf), np.ones(shape), np.zeros(shape, np.int64)
    for column, (first, end) in enumerate(pairwise(starts)):
        pieces = end - first - 1
        lows[column, :pieces], spans[column, :pieces] = knots[first : end - 1], np.diff(knots[first:end])
        rows[column, :pieces] = first + column + 1 + np.arange(pieces)  # after the row for a missing number

    missing = graph.IsNaN(x, dtype=bool)
    x = graph.Where(missing, lows[:, 0], x, dtype=x.dtype).apply("Min", knots[starts[1:] - 1])
    first_slots = np.arange(shape[0]) * shape[1]
    slot = graph.Expand(first_slots, graph.Shape(x, dtype=np.int64))
    for step in reversed(range(steps)):
        reached = graph.GreaterOrEqual(x, graph.Gather(lows.ravel(), slot + 2**step), dtype=bool)
        slot += reached.cast(np.int64) * 2**step
    share = (x - graph.Gather(lows.ravel(), slot)) / graph.Gather(spans.ravel(), slot)
    knot = slot - first_slots
    position = (knot.cast(np.float64) + share.apply("Clip", 0, 1)).cast(dtype)  # rounded as the engine's is
    row = graph.Gather(rows.ravel(), slot) - missing.cast(np.int64)
    return row, graph.Unsqueeze(position - knot.cast(dtype), [2])
