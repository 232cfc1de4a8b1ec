"""One row followed through a version's network, a stage at a time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson
from starlette.responses import Response

from backprop import v1 as pb
from backprop.picture import draw_trace, layer_name, stages
from backprop.prediction import Prediction, TargetPrediction
from backprop.views import View
from backprop.wire import Cells
from backpropd.api.answers import encode_answer
from backpropd.core.answers import PLAIN, answer
from backpropd.core.cache import Loaded
from backpropd.dashboard import row
from backpropd.dashboard.models import origin_of, version_of
from backpropd.dashboard.page import Visit
from backpropd.dashboard.uploads import whole
from backpropd.tables.frame import Frame

_ROWS_LOOKED_AT, _MOST_CHANGES = 200, 10


class Numbers(NamedTuple):
    """A stage's values as a table, which a small screen can show."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]  # a name, and then numbers


async def show_trace(visit: Visit) -> Response:
    version = await version_of(visit)
    _, dataset = await origin_of(visit, version)
    if dataset:
        source = await visit.service.predictions.load(version.name)
        frame = await visit.service.datasets.sample(dataset.name, _ROWS_LOOKED_AT)
        if entries := await visit.work(_worst_row, source, version.signature, frame):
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
    return await _trace_page(visit, version, entries, whole(form.get("stage", "")), form.get("origin", ""))


async def _trace_page(
    visit: Visit, version: pb.Version, entries: list[row.Entry], stage: int, origin: str
) -> Response:
    page = {"version": View(version), "entries": entries, "origin": origin}
    visit.show_errors_in("trace.html", **page)
    rows = pb.Rows(records_json=orjson.dumps([row.record(entries)]))
    step = await visit.service.learning.trace(pb.TraceStepRequest(model=version.name, row=rows))
    captions = stages(step)
    stage = min(stage, len(captions) - 1)
    picture, numbers = (
        await visit.work(draw_trace, step, stage),
        await visit.work(_numbers, View(step), stage),
    )
    return await visit.show(
        "trace.html", **page, picture=picture, numbers=numbers, captions=captions, stage=stage
    )


def _worst_row(source: Loaded, signature: pb.Signature, frame: Frame) -> list[row.Entry]:
    """The row whose first target is missed by most, since it has the most to teach."""
    inputs = len(signature.inputs)
    rows = row.of_frame([*signature.inputs, *signature.targets], frame)
    if not (rows := [entries for entries in rows if all(entry.text for entry in entries[inputs:])]):
        return []
    batch = source.conformer.cells(Cells(records=[row.record(entries[:inputs]) for entries in rows]))
    target = Prediction([encode_answer(answer(source, batch.inputs, PLAIN))]).targets[0]
    return rows[int(np.argmax([_miss(target, place, entries[inputs]) for place, entries in enumerate(rows)]))]


def _miss(target: TargetPrediction, place: int, truth: row.Entry) -> float:
    if target.probabilities is None:
        return abs(float(target.codes[place]) - truth.value) if isinstance(truth.value, int | float) else -1
    for labels in (target.class_names, target.classes):
        if truth.value in labels:
            return 1 - float(target.probabilities[place, labels.index(truth.value)])
    return -1


def _numbers(step: View, stage: int) -> Numbers:
    layers = step.layers
    depth = len(layers)
    given = {0: step.input_names, depth: step.output_names}
    names = [
        given.get(n) or [f"{layer_name(n, depth)} #{neuron + 1}" for neuron in range(size)]
        for n, size in enumerate([step.inputs.size, *(layer.output.size for layer in layers)])
    ]

    def table(n: int, **columns: Any) -> Numbers:
        rows = zip(names[n], *(values.ravel().tolist() for values in columns.values()), strict=False)
        return Numbers(["", *(title.replace("_", " ") for title in columns)], list(rows))

    if stage == 0:
        return table(0, as_it_enters=step.inputs)
    if stage <= depth:
        return table(stage, net_input=layers[stage - 1].net_input, output=layers[stage - 1].output)
    if stage == depth + 1:
        return table(depth, output=layers[-1].output, target=step.targets)
    if (n := 2 * depth + 2 - stage) > 0:
        return table(n, error=layers[n - 1].error, δ=layers[n - 1].delta)
    moves = [
        (f"{names[n][i]} → {names[n + 1][j]}", weight, gradient[i, j], new[i, j] - weight)
        for n, layer in enumerate(layers)
        for gradient, new in [(layer.weight_gradient, layer.new_weights)]
        for (i, j), weight in np.ndenumerate(layer.weights)
    ]
    moves.sort(key=lambda move: -abs(move[-1]))
    return Numbers(["Largest changes", "weight", "gradient", "change"], moves[:_MOST_CHANGES])
