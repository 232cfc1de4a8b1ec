"""Using versions on a dropped file: scores, predictions, drift and comparison."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from typing import Any

from starlette.responses import Response, StreamingResponse

from backprop import v1 as pb
from backprop.errors import BackpropError, FailedPrecondition, InvalidArgument
from backprop.prediction import Prediction
from backprop.specs import settings
from backprop.spreadsheet import PredictionCsv
from backprop.views import View
from backpropd.api.answers import encode_answer
from backpropd.core.access import Role
from backpropd.core.answers import Answer, checked_options
from backpropd.core.uploads import SentTable
from backpropd.dashboard import options
from backpropd.dashboard.models import MAX_COMPARED, version_of, version_page
from backpropd.dashboard.page import HEADERS, Visit
from backpropd.dashboard.uploads import dropped_file, whole_number


async def score(visit: Visit) -> Response:
    version = await version_of(visit)
    page = await _file_page(visit, version)
    with dropped_file(visit) as (chunks, reading):
        threshold = checked_options(**options.parse(visit.form, ["threshold"])).threshold
        table = SentTable(chunks, reading)
        scored = await visit.service.evaluations.evaluate(visit.call, version.name, table, threshold)
    return await visit.show("version.html", **page, scored=View(scored))


async def download(visit: Visit) -> Response:
    """The CSV, a zero byte, and then the page that reports the result, which is known only at the end."""
    version = await version_of(visit)
    page = await _file_page(visit, version)
    form = visit.request.query_params
    sheet = PredictionCsv(probabilities=True, reasons=whole_number(form.get("reasons", "")))

    def lines(answer: Answer) -> bytes:
        return sheet.lines(Prediction([encode_answer(answer)])).encode()

    async def body(first: bytes, rest: AsyncGenerator[bytes, None]) -> AsyncIterator[bytes]:
        try:
            async with aclosing(rest):
                yield first
                async for part in rest:
                    yield part
            outcome: dict[str, Any] = {"sheet": sheet, "interval": wanted.interval}
        except BackpropError as error:
            outcome = {"problem": error}
        yield b"\0" + (await visit.show("version.html", **page, **outcome)).body

    with dropped_file(visit) as (chunks, reading):
        wanted = checked_options(**options.parse(form, options.ANSWERING) | {"explain": bool(sheet.reasons)})
        keep = options.lines(form, "keep")
        parts = visit.service.predictions.stream(
            visit.call, version.name, chunks, reading, keep, lines, wanted
        )
        return StreamingResponse(
            body(await anext(parts, b""), parts), 200, HEADERS, "application/octet-stream"
        )


async def show_drift(visit: Visit) -> Response:
    version = await version_of(visit)
    try:
        drift = await visit.service.evaluations.recent_drift(visit.call, version.name)
    except FailedPrecondition as error:
        return await visit.show("drift.html", version=View(version), drift=None, lack=error)
    return await visit.show("drift.html", version=View(version), drift=View(drift))


async def measure_drift(visit: Visit) -> Response:
    version = await version_of(visit)
    visit.show_errors_in("drift.html", version=View(version), drift=None)
    with dropped_file(visit) as (chunks, reading):
        drift = await visit.service.evaluations.drift(visit.call, version.name, SentTable(chunks, reading))
    return await visit.show("drift.html", version=View(version), drift=View(drift))


async def show_versions(visit: Visit) -> Response:
    return await visit.show("versions.html", **await _versions_page(visit))


async def compare_versions(visit: Visit) -> Response:
    page = await _versions_page(visit)
    visit.show_errors_in("versions.html", **page)
    with dropped_file(visit) as (chunks, reading):
        names = [version.name for version in page["versions"]]
        comparison = await visit.service.evaluations.compare(visit.call, names, SentTable(chunks, reading))
    return await visit.show("versions.html", **page, comparison=View(comparison))


async def compare_on_log(visit: Visit) -> Response:
    page = await _versions_page(visit)
    visit.show_errors_in("versions.html", **page)
    versions = page["versions"]
    request = pb.CreateLogDatasetRequest(model=versions[0].model)
    dataset = await visit.service.log.create_dataset(visit.call, request)
    names = [version.name for version in versions]
    comparison = await visit.service.evaluations.compare(visit.call, names, dataset.name)
    return await visit.show("versions.html", **page, comparison=View(comparison), source="the logged rows")


async def _file_page(visit: Visit, version: pb.Version) -> dict[str, Any]:
    page = await version_page(visit, version) | {"acted": "upload"}
    visit.show_errors_in("version.html", **page)
    return page


async def _versions_page(visit: Visit) -> dict[str, Any]:
    names = list(dict.fromkeys(visit.request.query_params.getlist("version")))
    if not 2 <= len(names) <= MAX_COMPARED:
        raise InvalidArgument(
            f"choose 2 to {MAX_COMPARED} versions to compare, not {len(names):,}", "version"
        )
    found = [await visit.service.models.get_version(visit.call, name) for name in names]
    versions = [
        View(version) for version in sorted(found, key=lambda version: (version.model, version.number))
    ]
    each = await visit.work(lambda: [settings(version.spec) for version in versions])
    has_outcomes = False
    if visit.role >= Role.TRAIN:
        with suppress(FailedPrecondition):  # the model has no log
            log, _ = await visit.service.log.saved_scores(visit.call, versions[0].model)
            has_outcomes = log.outcome_count > 0
    return {"versions": versions, "differing": options.differing(each), "has_outcomes": has_outcomes}
