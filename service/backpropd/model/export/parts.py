"""Peers and forecasters, as `model.parts` joins them."""

from collections.abc import Callable

import numpy as np

from backpropd.model.model import Model
from backpropd.model.onnx.columns import Columns
from backpropd.model.onnx.graph import Value
from backpropd.model.parts import Part, Parts


def with_parts(
    columns: Columns,
    parts: Parts[Model],
    own: list[Value],
    answers_of: Callable[[Columns, Model], list[Value]],
) -> list[Value]:
    graph = columns.graph

    def weighted(part: Part[Model], ahead: Value | None = None) -> list[Value]:
        answers = answers_of(columns.only(part.model.signature.inputs), part.model)
        if part.trend and ahead:
            for index, (rate, slope) in enumerate(zip(*part.trend, strict=True)):
                factor = graph.Exp(ahead * rate) if rate < 0 else ahead * rate + 1
                answers[index] = answers[index] * factor + ahead * slope
        return [answer * part.weight for answer in answers]

    inside = [
        graph.Sum(answer * parts.own_weight, *others)
        for answer, *others in zip(own, *map(weighted, parts.peers), strict=True)
    ]
    if parts.horizon is None:
        return inside
    column, end, reach = parts.horizon
    times = columns.numbers.columns(column)
    later = graph.Greater(times, np.array(end), dtype=bool)
    ahead = (graph.Exp((times - end).apply("Max", 0) / -reach) - 1) * -reach
    if parts.forecasters[0].model.head.fields[0].levels:
        later = graph.Unsqueeze(later, [1])
    beyond = zip(*(weighted(part, ahead) for part in parts.forecasters), strict=True)
    return [
        graph.Where(later, graph.Sum(*each), a, dtype=a.dtype) for a, each in zip(inside, beyond, strict=True)
    ]
