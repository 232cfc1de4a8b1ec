"""From a dropped file to a job."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator
from typing import Any

from starlette.responses import Response

from backprop import v1 as pb
from backprop.errors import DeadlineExceeded, InvalidArgument
from backprop.options import read_options, training_spec
from backprop.views import View
from backpropd.config.limits import flag_of
from backpropd.dashboard import options
from backpropd.dashboard.page import Visit, go_to

_COLUMNS_A_PAGE = 120


async def list_datasets(visit: Visit) -> Response:
    request = pb.ListDatasetsRequest(page_token=visit.request.query_params.get("page", ""))
    return await visit.show("datasets.html", page=View(await visit.service.datasets.list(request)))


async def upload(visit: Visit) -> Response:
    """The body is the file, and the form is in the query, so that the file streams to disk."""
    site, limits = visit.site, visit.service.limits
    form = visit.form = visit.request.query_params
    visit.show_errors_in("upload.html")
    # A browser reads no reply until it has sent everything, so of too large a file it sends only the size.
    size = max(_whole(form.get("size", "")), _whole(visit.request.headers.get("content-length", "")))
    limits.check("upload_bytes", size, "bytes in the upload")
    reading = read_options(await visit.work(options.parse, form, options.READING))
    limits.check("streams", site.open_uploads + 1, "open streams")
    site.open_uploads += 1
    try:
        dataset = await visit.service.datasets.upload(_chunks(visit), form.get("name", ""), reading)
    finally:
        site.open_uploads -= 1
    return go_to(f"/datasets/{dataset.name}")


async def show_dataset(visit: Visit) -> Response:
    dataset = await visit.service.datasets.get(visit.request.path_params["dataset"])
    return await visit.show("dataset.html", **_dataset_page(visit, dataset))


async def train(visit: Visit) -> Response:
    form = await visit.read_form()
    dataset = await visit.service.datasets.get(visit.request.path_params["dataset"])
    visit.show_errors_in("dataset.html", **_dataset_page(visit, dataset))
    chosen = await visit.work(options.parse, form, options.TRAINING)
    for field in ("targets", "drop"):
        chosen[field] = [_column_at(dataset, place, field) for place in form.getlist(field) if place]
    job = pb.Job(dataset=dataset.name, model=form.get("model", "").strip(), spec=training_spec(chosen))
    # A double click makes one job, but the same page with other settings makes another.
    request_id = f"{form['nonce']} {job}" if form.get("nonce") else ""
    return go_to(f"/jobs/{(await visit.service.jobs.create(job, request_id)).name}")


async def _chunks(visit: Visit) -> AsyncIterator[bytes]:
    seconds, stream = visit.service.limits.stream_idle_seconds, visit.request.stream()
    try:
        while chunk := await asyncio.wait_for(anext(stream, b""), seconds):
            yield chunk
    except TimeoutError:
        limit = flag_of("stream_idle_seconds")
        raise DeadlineExceeded(f"the upload was idle for {seconds} s, which is the limit ({limit})") from None


def _dataset_page(visit: Visit, dataset: pb.Dataset) -> dict[str, Any]:
    first = min(_whole(visit.request.query_params.get("from", "")), len(dataset.columns) - 1)
    stem = re.sub(r"[^a-z0-9]+", "-", dataset.display_name.partition(".")[0].lower())
    return {
        "dataset": View(dataset),
        "first": first,
        "columns_a_page": _COLUMNS_A_PAGE,
        "suggested_name": stem[:63].strip("-"),
        "nonce": secrets.token_hex(8),
    }


def _column_at(dataset: pb.Dataset, place: str, field: str) -> str:
    """Forms name columns by their place, since a browser may alter the line breaks in a name."""
    if str(_whole(place)) != place or int(place) >= len(dataset.columns):
        raise InvalidArgument(f"the table has no column at place {place[:80]!r}", field)
    return dataset.columns[int(place)].name


def _whole(text: str) -> int:
    return int(text) if re.fullmatch(r"[0-9]{1,18}", text) else 0
