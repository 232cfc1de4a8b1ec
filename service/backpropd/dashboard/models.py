"""Models: judging a version, trying it on a row, and releasing it."""

import secrets
from contextlib import suppress
from typing import Any

from starlette.responses import Response

from backprop import compatibility
from backprop import v1 as pb
from backprop.diagrams import MAX_TRACED_LAYERS, MAX_TRACED_NEURONS, draw_network
from backprop.errors import DataLoss, FailedPrecondition, InvalidArgument, NotFound, ResourceExhausted
from backprop.views import View
from backpropd.core.access import Role
from backpropd.dashboard import charts, options, outcomes, row
from backpropd.dashboard.page import Visit, go_to, if_present
from backpropd.dashboard.uploads import whole_number
from backpropd.model.decisions.intervals import FEWEST_ROWS
from backpropd.model.inspection.series_charts import LEVEL

MAX_COMPARED = 8
_SHOWN_EVENTS = 20


async def list_models(visit: Visit) -> Response:
    models = visit.service.models
    page = await models.list(
        visit.call, pb.ListModelsRequest(page_token=visit.request.query_params.get("page", ""))
    )
    newest = {}
    for model in page.models:
        with suppress(NotFound):  # deleted since it was listed
            listed = await models.list_versions(
                visit.call, pb.ListVersionsRequest(model=model.name, page_size=1)
            )
            newest[model.name] = View(listed.versions[0])
    return await visit.show("models.html", page=View(page), newest=newest)


async def show_model(visit: Visit) -> Response:
    return await visit.show("model.html", **await model_page(visit))


async def roll_back(visit: Visit) -> Response:
    name = await acting_on_model(visit, "rollback")
    form = await visit.read_form(["alias", "nonce"])
    await visit.service.models.roll_back(visit.call, name, form.get("alias", ""), form.get("nonce", ""))
    return go_to(f"/models/{name}")


async def acting_on_model(visit: Visit, action: str) -> str:
    """Returns the model's name. From here on, an error is shown beside that action on the model's page."""
    page = await model_page(visit)
    visit.show_errors_in("model.html", **page | {"acted": action})
    return str(page["model"].name)


async def model_page(visit: Visit) -> dict[str, Any]:
    service = visit.service
    model = await service.models.get(visit.call, visit.request.path_params["model"])
    request = pb.ListVersionsRequest(model=model.name, page_token=visit.request.query_params.get("page", ""))
    page: dict[str, Any] = {
        "model": View(model),
        "page": View(await service.models.list_versions(visit.call, request)),
        "most": MAX_COMPARED,
        "nonce": secrets.token_hex(8),
        "acted": "",
        "log": None,
        "live_scores": View(pb.LiveScores()),
        "live_chart": None,
    }
    if visit.role < Role.TRAIN:
        return page
    with suppress(FailedPrecondition):  # it has no log
        log, scores = await service.log.saved_scores(visit.call, model.name)
        page |= {"log": View(log), "live_scores": View(scores), "live_chart": charts.live_scores(scores)}
    latest = pb.ListEventsRequest(model=model.name, page_size=_SHOWN_EVENTS)
    return page | {"events": View(await service.projects.events(visit.call, latest)).events}


async def show_version(visit: Visit) -> Response:
    visit.form = visit.request.query_params
    return await visit.show("version.html", **await version_page(visit, await version_of(visit)))


async def predict(visit: Visit) -> Response:
    version = await version_of(visit)
    form = await visit.read_form([*row.keys(version.signature.inputs), *options.ANSWERING])
    entries = await visit.work(row.typed, version.signature.inputs, form)
    page = await version_page(visit, version) | {"entries": entries, "acted": "try"}
    visit.show_errors_in("version.html", **page)
    return await visit.show("version.html", **page, tried=await outcomes.of_row(visit, version, entries))


async def promote(visit: Visit) -> Response:
    form = await visit.read_form(["alias", "share", "despite", "listed"])
    version = await version_of(visit)
    page = await version_page(visit, version) | {"acted": "release"}
    visit.show_errors_in("version.html", **page)
    if not (alias := form.get("alias", "").strip()):
        raise InvalidArgument("name the alias, such as prod", "alias")
    share = _share(form.get("share", ""))
    is_confirmed = form.get("despite") == alias
    if not is_confirmed and (doubts := await _promotion_warnings(visit, version, alias)):
        return await visit.show("version.html", **page, doubts=doubts)
    promotion = pb.PromoteVersionRequest(name=version.name, alias=alias, share=share, force=is_confirmed)
    await visit.service.models.promote(visit.call, promotion)
    return go_to(f"/models/{version.model}" + ("" if "listed" in form else f"/{version.number}"))


async def version_of(visit: Visit) -> pb.Version:
    path = visit.request.path_params
    return await visit.service.models.get_version(visit.call, f"{path['model']}@{path['version']}")


async def origin_of(visit: Visit, version: pb.Version) -> tuple[pb.Job | None, pb.Dataset | None]:
    """The job and the table that it came from, unless they are deleted or not for this visitor to see."""
    if visit.role < Role.TRAIN:
        return None, None
    job = await if_present(visit.service.jobs.get(visit.call, version.job))
    return job, await if_present(visit.service.datasets.get(visit.call, version.lineage.dataset))


async def version_page(visit: Visit, version: pb.Version) -> dict[str, Any]:
    job, dataset = await origin_of(visit, version)
    page: dict[str, Any] = {
        "version": View(version),
        "model": View(await visit.service.models.get(visit.call, version.model)),
        "has_job": job is not None,
        "train_another": f"/datasets/{dataset.name}?like={job.name}" if job and dataset else "",
        "has_intervals": _has_intervals(version.evaluation),
        "entries": await visit.work(row.typical, version.signature.inputs, dataset),
        "is_dated": not any(
            field.name == version.spec.time and field.kind == pb.COLUMN_KIND_NUMBER
            for field in version.signature.inputs
        ),
        "acted": "",
    }
    if visit.role >= Role.TRAIN:
        try:
            network = await visit.service.models.describe(visit.call, version.name)
        except DataLoss as error:  # its scores are still worth seeing
            return page | {"damage": error}
        widths = [network.layers[0].inputs, *(layer.neurons for layer in network.layers)]
        is_small = max(widths) <= MAX_TRACED_NEURONS and len(network.layers) <= MAX_TRACED_LAYERS
        if is_small:
            with suppress(ResourceExhausted):
                network = await visit.service.models.describe(visit.call, version.name, neurons=True)
        page |= {"picture": await visit.work(draw_network, network), "is_small": is_small}
        if drawn := await visit.service.models.series_charts(visit.call, version.name):
            place = min(whole_number(visit.request.query_params.get("series", "")), len(drawn.names) - 1)
            chart = charts.one_series(drawn, place, page["is_dated"])
            page["series"] = {"names": drawn.names, "place": place, "chart": chart, "level": LEVEL}
    return page


def _share(percentage: str) -> float:
    with suppress(ValueError):
        if 0 < (share := float(percentage.strip(" %") or 100) / 100) <= 1:
            return share
    raise InvalidArgument("give the share of the calls as a percentage, above 0 and at most 100", "share")


def _has_intervals(evaluation: pb.Evaluation) -> bool:
    return evaluation.scored_on != pb.SCORED_ON_TRAINING_ROWS and evaluation.row_count >= FEWEST_ROWS


async def _promotion_warnings(visit: Visit, version: pb.Version, alias: str) -> list[str]:
    """The warnings to show before the alias is pointed at this version."""
    doubts = [finding.message for finding in version.findings if finding.serious]
    name = version.model if alias == "prod" else f"{version.model}@{alias}"
    replaced = await if_present(visit.service.models.get_version(visit.call, name))
    if replaced:
        changes = compatibility.changes(View(replaced), View(version))
        doubts += [change.message for change in changes if change.serious]
    return doubts
