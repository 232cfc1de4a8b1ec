"""From channels to what the networks take, as `nn.features.encode` does it."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from backprop.wire import Array
from backpropd.model.encoders.cycles import Cycles
from backpropd.model.inputs.encoding import Encoding
from backpropd.nn.features import HARD_LIMIT, SOFT_LIMIT, Features

if TYPE_CHECKING:  # ONNX is slow to import
    from backpropd.model.onnx.columns import Columns
    from backpropd.model.onnx.graph import Graph, Value

_ROUNDING = 1e-13


class Encoded(NamedTuple):
    dense: list[Value]  # the scaled columns and the flags, if there are any
    categories: Value | None  # [rows, columns]: a row of the categories' table, or -1
    curves: tuple[Value, Value] | None  # a row of the curves' table, and the share of the way to the next


def encode(columns: Columns, encoding: Encoding, dtype: DTypeLike) -> Encoded:
    graph = columns.graph
    own = encoding.features
    encoders = encoding.channels.encoders
    dense = []
    categories = None
    curves = None
    if numbers := [encoder.onnx_numbers(columns) for encoder in encoders if encoder.number_channels]:
        x = graph.side_by_side(numbers)
        if len(own.scaled):
            dense.append(_scaled(graph, x.columns(own.scaled), own).cast(dtype))
        if len(own.flagged):
            dense.append(graph.IsNaN(x.columns(own.flagged), dtype=bool).cast(dtype))
        if len(own.curved):
            curves = _places(graph, x.columns(own.curved), own.knots, own.knot_starts, dtype)
    if codes := [encoder.onnx_codes(columns) for encoder in encoders if encoder.code_channels]:
        places = graph.side_by_side(codes) + (own.lookup_starts[:-1] + 2)
        categories = graph.Gather(own.lookup.astype(np.int64), places)
    return Encoded(dense, categories, curves)


def has_steep_cycles(encoding: Encoding) -> bool:
    """Whether the rounding of a date's sine or cosine, which differs among runtimes, moves an input far."""
    is_cycle = np.array(
        [isinstance(own, Cycles) for own in encoding.channels.encoders for _ in own.number_channels], np.bool_
    )
    features = encoding.features
    for channel, (first, end) in zip(features.curved, pairwise(features.knot_starts), strict=True):
        if is_cycle[channel] and np.diff(features.knots[first:end]).min() < _ROUNDING:
            return True
    return bool((features.scale[is_cycle[features.scaled]] > 1 / _ROUNDING).any())


def _scaled(graph: Graph, x: Value, own: Features) -> Value:
    x = graph.Where(graph.IsNaN(x, dtype=bool), own.fill, x, dtype=x.dtype)
    z = ((x - own.center) * own.scale).apply("Clip", -HARD_LIMIT, HARD_LIMIT)
    return z / graph.Sqrt(z * z * SOFT_LIMIT**-2 + 1) if own.soft[0] else z


def _places(graph: Graph, x: Value, knots: Array, starts: Array, dtype: DTypeLike) -> tuple[Value, Value]:
    """Bisects all columns at once, in a table that has a power of two slots for each."""
    steps = int(np.diff(starts).max() - 2).bit_length()
    shape = len(starts) - 1, 2**steps
    lows = np.full(shape, np.inf)
    spans = np.ones(shape)
    rows = np.zeros(shape, np.int64)
    for column, (first, end) in enumerate(pairwise(starts)):
        pieces = end - first - 1
        lows[column, :pieces] = knots[first : end - 1]
        spans[column, :pieces] = np.diff(knots[first:end])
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
