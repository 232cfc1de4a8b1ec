"""Jobs: the list, one job's curves, and several laid over each other."""

from collections.abc import Sequence

from starlette.responses import Response

from backprop import v1 as pb
from backprop.enums import enum_names
from backprop.errors import InvalidArgument
from backprop.options import build
from backprop.specs import settings
from backprop.views import View
from backpropd.dashboard import charts, options
from backpropd.dashboard.page import Visit, go_to, if_present

MAX_COMPARED = 8  # colours that can be told apart


async def list_jobs(visit: Visit) -> Response:
    query = visit.request.query_params
    jobs = visit.service.jobs
    filters = {name: query[name] for name in ("state", "model") if query.get(name)}
    page = await jobs.list(visit.call, build(pb.ListJobsRequest, **filters, page_token=query.get("page")))
    job_counts = await jobs.count_by_state(visit.call)
    if not job_counts:
        return await visit.show("welcome.html")
    counts = {name: job_counts.get(state, 0) for state, name in enum_names(pb.JobState.DESCRIPTOR).items()}
    return await visit.show("jobs.html", page=View(page), filters=filters, counts=counts, most=MAX_COMPARED)


async def show_job(visit: Visit) -> Response:
    job = await visit.service.jobs.get(visit.call, visit.request.path_params["job"])
    history = await visit.service.jobs.history(visit.call, job.name)
    dataset = await if_present(visit.service.datasets.get(visit.call, job.dataset))
    version = (
        await if_present(visit.service.models.get_version(visit.call, job.version)) if job.version else None
    )
    trials = await visit.service.jobs.trials(visit.call, job.name) if charts.is_search(job) else []
    return await visit.show(
        "job.html",
        job=View(job),
        dataset=dataset and View(dataset),
        version=version and View(version),
        trials=[View(trial) for trial in trials],
        can_resume=await _can_resume(visit, job),
        charts=await visit.work(charts.job_charts, job, history),
        standing=await visit.work(charts.best_scores, job, history),
    )


async def compare(visit: Visit) -> Response:
    names = list(dict.fromkeys(visit.request.query_params.getlist("job")))
    if not 2 <= len(names) <= MAX_COMPARED:
        raise InvalidArgument(f"choose 2 to {MAX_COMPARED} jobs to compare, not {len(names):,}", "job")
    jobs = [await visit.service.jobs.get(visit.call, name) for name in names]
    histories = [await visit.service.jobs.history(visit.call, name) for name in names]
    views = [View(job) for job in jobs]
    return await visit.show(
        "compare.html",
        jobs=views,
        charts=await visit.work(charts.overlay, jobs, histories),
        searches=[job.version or job.name for job in jobs if charts.is_search(job)],
        standings=await visit.work(lambda: list(map(charts.best_scores, jobs, histories))),
        differing=await visit.work(_differing, views),
    )


async def cancel(visit: Visit) -> Response:
    job = await visit.service.jobs.cancel(visit.call, visit.request.path_params["job"])
    return go_to(f"/jobs/{job.name}")


async def resume(visit: Visit) -> Response:
    job = await visit.service.jobs.resume(visit.call, visit.request.path_params["job"])
    return go_to(f"/jobs/{job.name}")


def _differing(jobs: Sequence[View]) -> dict[str, list[str]]:
    sources = ("dataset", "validation_dataset", "start_from")
    each = [{name: getattr(job, name) for name in sources} | settings(job.spec) for job in jobs]
    return options.differing(each)


async def _can_resume(visit: Visit, job: pb.Job) -> bool:
    """False if it would fail in the same way again, or if its data or starting version has been deleted."""
    if job.state not in (pb.JOB_STATE_CANCELLED, pb.JOB_STATE_FAILED) or not job.resumable:
        return False
    for name in filter(None, (job.dataset, job.validation_dataset)):
        if not await if_present(visit.service.datasets.get(visit.call, name)):
            return False
    return "@" not in job.start_from or bool(
        await if_present(visit.service.models.get_version(visit.call, job.start_from))
    )
