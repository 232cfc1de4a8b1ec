"""Jobs: the list, one job's curves, and several laid over each other."""

from collections.abc import Sequence
from contextlib import suppress

from starlette.responses import Response

from backprop import v1 as pb
from backprop.enums import enum_names
from backprop.errors import InvalidArgument, NotFound
from backprop.options import build
from backprop.views import View
from backpropd.dashboard import charts
from backpropd.dashboard.options import settings
from backpropd.dashboard.page import Visit, go_to

MOST_COMPARED = 8  # colours that can be told apart


async def list_jobs(visit: Visit) -> Response:
    query, jobs = visit.request.query_params, visit.service.jobs
    filters = {name: query[name] for name in ("state", "model") if query.get(name)}
    page = await jobs.list(build(pb.ListJobsRequest, **filters, page_token=query.get("page")))
    census = (await jobs.census()).by_state
    if not census:
        return await visit.show("welcome.html")
    counts = {name: census.get(state, 0) for state, name in enum_names(pb.JobState.DESCRIPTOR).items()}
    return await visit.show("jobs.html", page=View(page), filters=filters, counts=counts, most=MOST_COMPARED)


async def show_job(visit: Visit) -> Response:
    job = await visit.service.jobs.get(visit.request.path_params["job"])
    history, dataset = await visit.service.jobs.history(job.name), await dataset_of(visit, job)
    return await visit.show(
        "job.html",
        job=View(job),
        dataset=dataset and View(dataset),
        charts=await visit.work(charts.job_charts, job, history),
        standing=await visit.work(charts.standing, job, history),
    )


async def compare(visit: Visit) -> Response:
    names = list(dict.fromkeys(visit.request.query_params.getlist("job")))
    if not 2 <= len(names) <= MOST_COMPARED:
        raise InvalidArgument(f"choose 2 to {MOST_COMPARED} jobs to compare, not {len(names):,}", "job")
    jobs = [await visit.service.jobs.get(name) for name in names]
    histories = [await visit.service.jobs.history(name) for name in names]
    views = [View(job) for job in jobs]
    return await visit.show(
        "compare.html",
        jobs=views,
        charts=await visit.work(charts.overlay, jobs, histories),
        standings=await visit.work(lambda: list(map(charts.standing, jobs, histories))),
        differing=await visit.work(_differing, views),
    )


async def cancel(visit: Visit) -> Response:
    return go_to(f"/jobs/{(await visit.service.jobs.cancel(visit.request.path_params['job'])).name}")


async def resume(visit: Visit) -> Response:
    return go_to(f"/jobs/{(await visit.service.jobs.resume(visit.request.path_params['job'])).name}")


async def dataset_of(visit: Visit, job: pb.Job) -> pb.Dataset | None:
    """None if it has been deleted."""
    with suppress(NotFound):
        return await visit.service.datasets.get(job.dataset)
    return None


def _differing(jobs: Sequence[View]) -> dict[str, list[str]]:
    sources = ("dataset", "validation_dataset", "start_from")
    each = [{name: getattr(job, name) for name in sources} | settings(job.spec) for job in jobs]
    rows = {name: [one.get(name, "") for one in each] for one in each for name in one}
    return {name: values for name, values in rows.items() if len(set(values)) > 1}
