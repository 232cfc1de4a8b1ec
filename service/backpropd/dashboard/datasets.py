"""From a dropped file to a job."""

import re
import secrets
from typing import Any
from urllib.parse import urlencode

from starlette.datastructures import QueryParams
from starlette.responses import Response

from backprop import compatibility
from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.options import training_spec
from backprop.specs import settings
from backprop.views import View
from backpropd.dashboard import options
from backpropd.dashboard.page import Visit, go_to, if_present
from backpropd.dashboard.uploads import dropped_file, whole_number

_COLUMNS_A_PAGE = 120
_SOURCES = ("start_from", "validation_dataset")
_PAGE_STATE = ("nonce", "from", "turn", "replace")
_TRAINING_FORM = ("model", "targets", "drop", *options.TRAINING, *options.COLUMNS, *_SOURCES, *_PAGE_STATE)


async def list_datasets(visit: Visit) -> Response:
    request = pb.ListDatasetsRequest(page_token=visit.request.query_params.get("page", ""))
    return await visit.show(
        "datasets.html", page=View(await visit.service.datasets.list(visit.call, request))
    )


async def upload(visit: Visit) -> Response:
    visit.show_errors_in("upload.html")
    with dropped_file(visit) as (chunks, reading):
        request = pb.UploadDatasetRequest(display_name=visit.form.get("name", ""), options=reading)
        dataset = await visit.service.datasets.upload(visit.call, request, chunks)
    # The next page offers to read the file again, starting from these.
    used = urlencode([(name, line) for name in options.READING for line in options.lines(visit.form, name)])
    return go_to(f"/datasets/{dataset.name}?{used}".removesuffix("?"))


async def show_dataset(visit: Visit) -> Response:
    dataset = await visit.service.datasets.get(visit.call, visit.request.path_params["dataset"])
    if like := visit.request.query_params.get("like"):
        visit.form = await visit.work(_form_of, await visit.service.jobs.get(visit.call, like), dataset)
    return await visit.show("dataset.html", **_dataset_page(visit, dataset))


async def train(visit: Visit) -> Response:
    form = await visit.read_form(_TRAINING_FORM)
    dataset = await visit.service.datasets.get(visit.call, visit.request.path_params["dataset"])
    page = _dataset_page(visit, dataset)
    if "turn" in form:  # Paging through the columns posts the form, so that the choices are kept.
        return await visit.show("dataset.html", **page)
    visit.show_errors_in("dataset.html", **page)
    job = await visit.work(_job_of, form, dataset)
    if form.get("replace") != job.model and (change := await _breaking_change(visit, job, dataset)):
        return await visit.show("dataset.html", **page, change=change)
    # A double click makes one job, but the same page with other settings makes another.
    request_id = f"{form['nonce']} {job}" if form.get("nonce") else ""
    job = await visit.service.jobs.create(visit.call, pb.CreateJobRequest(job=job, request_id=request_id))
    return go_to(f"/jobs/{job.name}")


def _dataset_page(visit: Visit, dataset: pb.Dataset) -> dict[str, Any]:
    stem = re.sub(r"[^a-z0-9]+", "-", dataset.display_name.partition(".")[0].lower())
    return {
        "dataset": View(dataset),
        "first": min(
            whole_number(visit.form.get("turn", visit.form.get("from", ""))), len(dataset.columns) - 1
        ),
        "columns_a_page": _COLUMNS_A_PAGE,
        "suggested_name": stem[:63].strip("-"),
        "nonce": secrets.token_hex(8),
    }


def _job_of(form: QueryParams, dataset: pb.Dataset) -> pb.Job:
    chosen = options.parse(form, options.TRAINING)
    for field in ("targets", "drop"):
        chosen[field] = [_column_at(dataset, place, field) for place in form.getlist(field) if place]
    for field in options.COLUMNS:
        chosen[field] = _column_at(dataset, form[field], field) if form.get(field) else None
    names: dict[str, Any] = {field: form.get(field, "").strip() for field in ("model", *_SOURCES)}
    return pb.Job(dataset=dataset.name, spec=training_spec(chosen), **names)


def _form_of(job: pb.Job, dataset: pb.Dataset) -> QueryParams:
    """The form as it would have been filled in to ask for this job."""
    spec = job.requested_spec  # Jobs of release 0.1.0 have none, and keep only their columns.
    places = {column.name: str(place) for place, column in enumerate(dataset.columns)}
    columns = {"targets": job.spec.targets, "drop": job.spec.drop}
    columns |= {field: [getattr(spec, field)] for field in options.COLUMNS}  # type: ignore[misc]
    fields = [(field, places.get(name, name)) for field, names in columns.items() for name in names]
    fields += [(name, text) for name, text in settings(View(spec)).items() if name not in columns]
    return QueryParams([*fields, *((field, getattr(job, field)) for field in ("model", *_SOURCES))])


async def _breaking_change(visit: Visit, job: pb.Job, dataset: pb.Dataset) -> str:
    """How the job differs from the existing model of that name, if that would break the model's callers."""
    if not job.spec.targets or not (
        served := await if_present(visit.service.models.get_version(visit.call, job.model))
    ):
        return ""
    old = View(served)
    new = compatibility.of_job(View(dataset), job.spec, old)
    return compatibility.differences(old, new) if compatibility.breaks_callers(old, new) else ""


def _column_at(dataset: pb.Dataset, place: str, field: str) -> str:
    """Forms name columns by their place, since a browser may alter the line breaks in a name."""
    if str(whole_number(place)) != place or int(place) >= len(dataset.columns):
        raise InvalidArgument(f"the table has no column at place {place[:80]!r}", field)
    return dataset.columns[int(place)].name
