"""One row followed through a version's network, a stage at a time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson
from starlette.responses import Response

from backprop import v1 as pb
from backprop.diagrams import draw_trace, layer_name, stages
from backprop.prediction import Prediction, TargetPrediction
from backprop.views import View
from backprop.wire import Cells
from backpropd.api.answers import encode_answer
from backpropd.dashboard import row
from backpropd.dashboard.models import origin_of, version_of
from backpropd.dashboard.page import Visit
from backpropd.dashboard.uploads import whole_number
from backpropd.tables.frame import Frame

_SAMPLED_ROWS = 200
_MAX_CHANGES = 10


class StageTable(NamedTuple):
    """A stage's values as a table, which a small screen can show."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]  # a name, and then numbers


async def show_trace(visit: Visit) -> Response:
    version = await version_of(visit)
    _, dataset = await origin_of(visit, version)
    if dataset:
        frame = await visit.service.datasets.sample(visit.call, dataset.name, _SAMPLED_ROWS)
        if entries := await _worst_row(visit, version, frame):
            return await _trace_page(visit, version, entries, 0, "table")
    entries = [
        # A step needs its targets.
        entry._replace(text=entry.text or "0") if entry.field.kind == pb.COLUMN_KIND_NUMBER else entry
        for entry in row.typical([*version.signature.inputs, *version.signature.targets], None)
    ]
    return await _trace_page(visit, version, entries, 0, "invented")


async def trace(visit: Visit) -> Response:
    version = await version_of(visit)
    fields = [*version.signature.inputs, *version.signature.targets]
    form = await visit.read_form([*row.keys(fields), "stage", "origin"])
    entries = await visit.work(row.typed, fields, form)
    return await _trace_page(
        visit, version, entries, whole_number(form.get("stage", "")), form.get("origin", "")
    )


async def _trace_page(
    visit: Visit, version: pb.Version, entries: list[row.ColumnInput], stage: int, origin: str
) -> Response:
    page = {"version": View(version), "entries": entries, "origin": origin}
    visit.show_errors_in("trace.html", **page)
    rows = pb.Rows(records_json=orjson.dumps([row.record(entries)]))
    step = await visit.service.learning.trace(visit.call, pb.TraceStepRequest(model=version.name, row=rows))
    captions = stages(step)
    stage = min(stage, len(captions) - 1)
    picture = await visit.work(draw_trace, step, stage)
    numbers = await visit.work(_stage_table, View(step), stage)
    return await visit.show(
        "trace.html", **page, picture=picture, numbers=numbers, captions=captions, stage=stage
    )


async def _worst_row(visit: Visit, version: pb.Version, frame: Frame) -> list[row.ColumnInput]:
    """The labelled row with the largest error on the first target, since its step changes the most."""
    inputs = len(version.signature.inputs)
    rows = await visit.work(row.of_frame, [*version.signature.inputs, *version.signature.targets], frame)
    rows = [entries for entries in rows if all(entry.text for entry in entries[inputs:])]
    if not rows:
        return []
    cells = await visit.work(lambda: Cells(records=[row.record(entries[:inputs]) for entries in rows]))
    predictions = visit.service.predictions
    loaded = await predictions.load(visit.call, version.name)
    target = Prediction([await predictions.predict(visit.call, loaded, cells, encode_answer)]).targets[0]
    errors = [_error(target, place, entries[inputs]) for place, entries in enumerate(rows)]
    return rows[int(np.argmax(errors))]


def _error(target: TargetPrediction, place: int, actual: row.ColumnInput) -> float:
    if target.probabilities is None:
        return abs(float(target.codes[place]) - actual.value) if isinstance(actual.value, int | float) else -1
    for labels in (target.class_names, target.classes):
        if actual.value in labels:
            return 1 - float(target.probabilities[place, labels.index(actual.value)])
    return -1


def _stage_table(step: View, stage: int) -> StageTable:
    layers = step.layers
    depth = len(layers)
    given = {0: step.input_names, depth: step.output_names}
    names = [
        given.get(n) or [f"{layer_name(n, depth)} #{neuron + 1}" for neuron in range(size)]
        for n, size in enumerate([step.inputs.size, *(layer.output.size for layer in layers)])
    ]

    def table(n: int, **columns: Any) -> StageTable:
        rows = zip(names[n], *(values.ravel().tolist() for values in columns.values()), strict=False)
        return StageTable(["", *(title.replace("_", " ") for title in columns)], list(rows))

    if stage == 0:
        return table(0, as_it_enters=step.inputs)
    if stage <= depth:
        return table(stage, net_input=layers[stage - 1].net_input, output=layers[stage - 1].output)
    if stage == depth + 1:
        return table(depth, output=layers[-1].output, target=step.targets)
    if (n := 2 * depth + 2 - stage) > 0:
        return table(n, error=layers[n - 1].error, δ=layers[n - 1].delta)
    moves = []
    for n, layer in enumerate(layers):
        gradient = layer.weight_gradient
        change = layer.new_weights - layer.weights
        for (i, j), weight in np.ndenumerate(layer.weights):
            moves.append((f"{names[n][i]} → {names[n + 1][j]}", weight, gradient[i, j], change[i, j]))
    moves.sort(key=lambda move: -abs(move[-1]))
    return StageTable(["Largest changes", "weight", "gradient", "change"], moves[:_MAX_CHANGES])
