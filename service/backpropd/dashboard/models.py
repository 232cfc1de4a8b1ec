"""Models: judging a version, trying it, releasing it, and following a sample through it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import orjson
from starlette.responses import Response

from backprop import v1 as pb
from backprop.errors import DataLoss, NotFound, ResourceExhausted
from backprop.picture import MOST_TRACED_LAYERS, MOST_TRACED_NEURONS, draw_network, draw_trace, stages
from backprop.views import View
from backprop.wire import Cells
from backpropd.core.access import Role
from backpropd.core.predictions import Answer
from backpropd.dashboard import row
from backpropd.dashboard.jobs import dataset_of
from backpropd.dashboard.page import Visit, go_to

_MOST_LABELS = 6


class Outcome(NamedTuple):
    """The answer for one target: a number, or the likeliest labels with their probabilities."""

    target: str
    value: float | None
    labels: Sequence[tuple[str, float]]


async def list_models(visit: Visit) -> Response:
    models = visit.service.models
    page = await models.list(pb.ListModelsRequest(page_token=visit.request.query_params.get("page", "")))
    newest = {}
    for model in page.models:
        with suppress(NotFound):  # deleted since it was listed
            listed = await models.list_versions(pb.ListVersionsRequest(model=model.name, page_size=1))
            newest[model.name] = View(listed.versions[0])
    return await visit.show("models.html", page=View(page), newest=newest)


async def show_model(visit: Visit) -> Response:
    model = await visit.service.models.get(visit.request.path_params["model"])
    request = pb.ListVersionsRequest(model=model.name, page_token=visit.request.query_params.get("page", ""))
    page = await visit.service.models.list_versions(request)
    return await visit.show("model.html", model=View(model), page=View(page))


async def show_version(visit: Visit) -> Response:
    return await visit.show("version.html", **await _version_page(visit, await _version(visit)))


async def predict(visit: Visit) -> Response:
    form, version, predictions = await visit.read_form(), await _version(visit), visit.service.predictions
    entries = await visit.work(row.typed, version.signature.inputs, form)
    page = await _version_page(visit, version) | {"entries": entries}
    visit.show_errors_in("version.html", **page)
    cells = Cells(records=[await visit.work(row.record, entries)])
    answer = await predictions.predict(await predictions.load(version.name), cells, lambda answer: answer)
    return await visit.show("version.html", **page, outcomes=_outcomes(answer), notes=answer.findings)


async def promote(visit: Visit) -> Response:
    form, version = await visit.read_form(), await _version(visit)
    back = f"/models/{version.model}"
    if "alias" in form:  # the version's own page asks for one, and the list of versions does not
        back += f"/{version.number}"
        visit.show_errors_in("version.html", **await _version_page(visit, version))
    await visit.service.models.promote(version.name, form.get("alias", "").strip())
    return go_to(back)


async def show_trace(visit: Visit) -> Response:
    version = await _version(visit)
    fields = [*version.signature.inputs, *version.signature.targets]
    entries = [
        # Without a training table there are no means, and a step needs its targets.
        entry._replace(text=entry.text or "0") if entry.field.kind == pb.COLUMN_KIND_NUMBER else entry
        for entry in await _typical_row(visit, version, fields)
    ]
    return await _trace_page(visit, version, entries, 0)


async def trace(visit: Visit) -> Response:
    form, version = await visit.read_form(), await _version(visit)
    entries = await visit.work(row.typed, [*version.signature.inputs, *version.signature.targets], form)
    stage = form.get("stage", "")
    return await _trace_page(visit, version, entries, int(stage[:3]) if stage.isdecimal() else 0)


async def _version(visit: Visit) -> pb.Version:
    path = visit.request.path_params
    return await visit.service.models.get_version(f"{path['model']}@{path['version']}")


async def _version_page(visit: Visit, version: pb.Version) -> dict[str, Any]:
    page = {
        "version": View(version),
        "model": View(await visit.service.models.get(version.model)),
        "entries": await _typical_row(visit, version, version.signature.inputs),
    }
    if visit.role >= Role.TRAIN:
        try:
            network = await visit.service.models.describe(version.name)
        except DataLoss as error:  # its scores are still worth seeing
            return page | {"damage": error}
        widths = [network.layers[0].inputs, *(layer.neurons for layer in network.layers)]
        is_small = max(widths) <= MOST_TRACED_NEURONS and len(network.layers) <= MOST_TRACED_LAYERS
        if is_small:
            with suppress(ResourceExhausted):
                network = await visit.service.models.describe(version.name, neurons=True)
        page |= {"picture": await visit.work(draw_network, network), "is_small": is_small}
    return page


async def _typical_row(visit: Visit, version: pb.Version, fields: Sequence[pb.Field]) -> list[row.Entry]:
    dataset = None
    if version.job and visit.role >= Role.TRAIN:  # only those who may see the table learn its means
        with suppress(NotFound):
            dataset = await dataset_of(visit, await visit.service.jobs.get(version.job))
    return await visit.work(row.typical, fields, dataset)


async def _trace_page(visit: Visit, version: pb.Version, entries: list[row.Entry], stage: int) -> Response:
    page = {"version": View(version), "entries": entries}
    visit.show_errors_in("trace.html", **page)
    rows = pb.Rows(records_json=orjson.dumps([row.record(entries)]))
    step = await visit.service.learning.trace(pb.TraceStepRequest(model=version.name, row=rows))
    captions = stages(step)
    stage = min(stage, len(captions) - 1)
    picture = await visit.work(draw_trace, step, stage)
    return await visit.show("trace.html", **page, picture=picture, captions=captions, stage=stage)


def _outcomes(answer: Answer) -> list[Outcome]:
    outcomes = []
    for field, [output] in zip(answer.source.model.signature.targets, answer.outputs, strict=True):
        if output.ndim:
            likeliest = np.argsort(-output, kind="stable")[:_MOST_LABELS]
            outcomes.append(
                Outcome(field.name, None, [(field.levels[i], float(output[i])) for i in likeliest])
            )
        else:
            outcomes.append(Outcome(field.name, float(output), []))
    return outcomes
