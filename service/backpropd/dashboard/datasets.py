"""From a dropped file to a job."""

import re
import secrets
from typing import Any

from starlette.responses import Response

from backprop import compatibility
from backprop import v1 as pb
from backprop.specs import reading_texts
from backprop.views import View
from backpropd.dashboard import options, training_form
from backpropd.dashboard.page import Visit, go_to, if_present
from backpropd.dashboard.uploads import dropped_file, whole_number

_COLUMNS_A_PAGE = 120
_PAGE_STATE = ("nonce", "from", "turn", "replace")
# In an address, `drop` is the training form's.
_READING = tuple(name for name in options.READING if name != "drop")
CHOICES = (*training_form.FIELDS, *_READING)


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
    return go_to(f"/datasets/{dataset.name}")


async def show_dataset(visit: Visit) -> Response:
    """The address has the visitor's choices so far, on top of those of a job that it is `like`."""
    query = visit.request.query_params
    dataset = await visit.service.datasets.get(visit.call, visit.request.path_params["dataset"])
    choices = training_form.choices_in(query, training_form.FIELDS)
    if like := query.get("like"):
        job = await visit.service.jobs.get(visit.call, like)
        choices = training_form.overlaid(await visit.work(training_form.choices_of, job), choices)
    visit.form = training_form.as_form(await visit.work(training_form.with_places, choices, dataset))
    return await visit.show("dataset.html", **await _dataset_page(visit, dataset))


async def train(visit: Visit) -> Response:
    form = await visit.read_form([*training_form.FIELDS, *_PAGE_STATE])
    dataset = await visit.service.datasets.get(visit.call, visit.request.path_params["dataset"])
    page = await _dataset_page(visit, dataset)
    if "turn" in form:  # Paging through the columns posts the form, so that the choices are kept.
        return await visit.show("dataset.html", **page)
    visit.show_errors_in("dataset.html", **page)
    job = await visit.work(training_form.job_of, form, dataset)
    if form.get("replace") != job.model and (change := await _breaking_change(visit, job, dataset)):
        return await visit.show("dataset.html", **page, change=change)
    # A double click makes one job, but the same page with other settings makes another.
    request_id = f"{form['nonce']} {job}" if form.get("nonce") else ""
    job = await visit.service.jobs.create(visit.call, pb.CreateJobRequest(job=job, request_id=request_id))
    return go_to(f"/jobs/{job.name}")


async def _dataset_page(visit: Visit, dataset: pb.Dataset) -> dict[str, Any]:
    applied = reading_texts(View(dataset).read_options)
    unapplied = training_form.choices_in(visit.request.query_params, _READING)
    stored = await visit.service.datasets.list(visit.call, pb.ListDatasetsRequest())
    stem = re.sub(r"[^a-z0-9]+", "-", options.stem(dataset.display_name).lower())
    return {
        "dataset": View(dataset),
        "first": min(
            whole_number(visit.form.get("turn", visit.form.get("from", ""))), len(dataset.columns) - 1
        ),
        "applied": training_form.as_form(applied),
        "reading": training_form.as_form(training_form.overlaid(applied, unapplied)),
        "others": [View(other) for other in stored.datasets if other.name != dataset.name],
        "training_fields": training_form.FIELDS,
        "reading_fields": _READING,
        "columns_a_page": _COLUMNS_A_PAGE,
        "suggested_name": stem[:63].strip("-"),
        "nonce": secrets.token_hex(8),
    }


async def _breaking_change(visit: Visit, job: pb.Job, dataset: pb.Dataset) -> str:
    """How the job differs from the existing model of that name, if that would break the model's callers."""
    if not job.spec.targets or not (
        served := await if_present(visit.service.models.get_version(visit.call, job.model))
    ):
        return ""
    old = View(served)
    new = compatibility.of_job(View(dataset), job.spec, old)
    return compatibility.differences(old, new) if compatibility.breaks_callers(old, new) else ""
