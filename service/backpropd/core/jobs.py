"""Submitting, following and stopping jobs."""

import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Protocol

from backprop import v1 as pb
from backprop.errors import InvalidArgument, Unavailable
from backprop.wire import Array
from backpropd import training
from backpropd.config.names import checked, is_checkpoint, new_name
from backpropd.core.context import RequestContext
from backpropd.core.job_changes import JobChanges
from backpropd.core.lineage import add_tables, check_tags, retraining
from backpropd.model import Model
from backpropd.processes.threads import Threads
from backpropd.store import ProjectStore, Store
from backpropd.store.in_use import UNFINISHED
from backpropd.store.jobs.jobs import Jobs
from backpropd.store.jobs.ticket import Ticket

_HEARTBEAT_SECONDS = 10
_CANCEL_SECONDS = 3


class Runner(Protocol):
    """Ensures that `run_job` is called for every unfinished job, until the job has ended."""

    def notify(self, ticket: Ticket) -> None:
        """A job was queued. This is only a hint: the runner finds jobs that it was not told of."""

    async def run(self) -> None:
        """Run jobs. After `drain`, return once each has saved a checkpoint."""

    def drain(self) -> None: ...


class JobService:
    def __init__(
        self,
        store: Store,
        notify: Callable[[Ticket], object],
        changes: JobChanges,
        threads: Threads,
    ) -> None:
        self._store = store
        self._notify_runner = notify
        self._changes = changes
        self._threads = threads
        self._draining = False

    async def create(self, call: RequestContext, request: pb.CreateJobRequest) -> pb.Job:
        job, ticket = await self._threads.store(self._create, call, request)
        if ticket:
            self._notify_runner(ticket)
        return job

    async def get(self, call: RequestContext, name: str) -> pb.Job:
        return await self._threads.store(self._records(call).get, name)

    async def list(self, call: RequestContext, request: pb.ListJobsRequest) -> pb.ListJobsResponse:
        return await self._threads.store(self._records(call).list, request)

    async def history(self, call: RequestContext, name: str) -> Array:
        """Rows of (epoch, training loss, validation loss, metric), with NaN for unset."""
        return await self._threads.store(self._records(call).history, name)

    async def checkpoints(self, call: RequestContext, name: str) -> Sequence[pb.Checkpoint]:
        return await self._threads.store(self._records(call).checkpoints, name)

    async def trials(self, call: RequestContext, name: str) -> Sequence[pb.Trial]:
        return await self._threads.store(self._records(call).trials, name)

    async def count_by_state(self, call: RequestContext) -> dict[int, int]:
        return await self._threads.store(self._records(call).count_by_state)

    async def watch(
        self, call: RequestContext, name: str, after_epoch: int | None
    ) -> AsyncIterator[pb.WatchJobResponse]:
        """The job's changes until it ends. With None, no epochs are sent."""
        with self._changes.subscribe(name) as subscription:
            while not self._draining:
                change = await self._threads.store(self._records(call).change, name, after_epoch)
                job = change.job
                if change.epochs:
                    after_epoch = change.epochs[-1].epoch
                if change.more_epochs and job.state not in UNFINISHED:
                    job.state = pb.JOB_STATE_RUNNING  # so that no watcher leaves before the last epochs
                yield pb.WatchJobResponse(job=job, epochs=change.epochs)
                if job.state not in UNFINISHED:
                    return
                if not change.more_epochs:
                    await subscription.wait(change.revision, _HEARTBEAT_SECONDS)
        raise Unavailable("the server is shutting down; the job is safe, so watch it again")

    async def cancel(self, call: RequestContext, name: str) -> pb.Job:
        """Also waits a little for the worker's last checkpoint, so that the caller can start from it."""
        with self._changes.subscribe(name) as subscription:
            await self._threads.store(self._records(call).cancel, name)
            deadline = time.monotonic() + _CANCEL_SECONDS
            while True:
                change = await self._threads.store(self._records(call).change, name, None)
                if not change.held or time.monotonic() >= deadline:
                    return change.job
                await subscription.wait(change.revision, deadline - time.monotonic())

    async def resume(self, call: RequestContext, name: str) -> pb.Job:
        self._notify_runner(await self._threads.store(self._records(call).resume, name, call.limits))
        return await self.get(call, name)

    async def delete(self, call: RequestContext, name: str) -> None:
        await self._threads.store(self._records(call).delete, name)

    def drain(self) -> None:
        """End all watches, which would otherwise use up the whole grace period."""
        self._draining = True
        self._changes.announce_all()

    def _records(self, call: RequestContext) -> Jobs:
        return self._store.within(call.scope).jobs

    def _create(self, call: RequestContext, request: pb.CreateJobRequest) -> tuple[pb.Job, Ticket | None]:
        store = self._store.within(call.scope)
        if earlier := store.jobs.requests.result(request.request_id):
            return store.jobs.get(earlier), None
        wanted = _wanted_job(store, request)
        check_tags(wanted.tags)
        job = pb.Job(
            name=new_name("job"),
            model=checked(wanted.model, "model"),
            dataset=wanted.dataset,
            validation_dataset=wanted.validation_dataset,
            start_from=wanted.start_from,
            requested_spec=wanted.spec,
            tags=wanted.tags,
            lineage=wanted.lineage,
        )
        del job.requested_spec.layers[:]
        dataset = store.datasets.get(job.dataset, "dataset")
        validation = source = None
        if job.validation_dataset:
            validation = store.datasets.get(job.validation_dataset, "validation_dataset")
        if is_checkpoint(job.start_from):
            source = Model.from_tensors(store.jobs.load_checkpoint(job.start_from, "start_from"))
        elif job.start_from:
            version = store.models.resolve(job.start_from, "start_from")
            job.start_from = version.name
            source = Model.from_tensors(store.models.load(version))
        add_tables(job.lineage, dataset, validation)
        job.lineage.author = call.caller.name
        job.lineage.start_from = job.start_from
        job.lineage.parent = job.lineage.parent or job.start_from

        resolved = training.resolve_spec(
            wanted.spec, dataset, call.limits, validation=validation, source=source
        )
        call.limits.check(
            "job_memory_bytes", resolved.memory_bytes, "bytes of memory for the job, by estimate"
        )
        job.spec.CopyFrom(resolved.spec)
        job.findings.extend([*_reading_findings(dataset), *resolved.findings])
        job = store.jobs.add(
            job,
            call.limits,
            memory_bytes=resolved.memory_bytes,
            useful_threads=resolved.useful_threads,
            start=source.tensors() if source and is_checkpoint(job.start_from) else None,
            request_id=request.request_id,
        )
        return job, Ticket(job.name, resolved.memory_bytes, 0)


def _wanted_job(store: ProjectStore, request: pb.CreateJobRequest) -> pb.Job:
    job = request.job
    if request.retrain:
        return retraining(store, request.retrain, job, request.reset)
    if request.reset:
        raise InvalidArgument("reset is for a retrain", "reset")
    job.lineage.CopyFrom(pb.Lineage(requested_start_from=job.start_from))  # a caller cannot claim any
    return job


def _reading_findings(dataset: pb.Dataset) -> Iterator[pb.Finding]:
    """A user who trains straight from a file never sees its dataset, so the job repeats those findings.

    Unused columns are left out, since the job reports them itself.
    """
    for original in dataset.findings:
        if original.code not in ("id_column", "text_column"):
            finding = pb.Finding()
            finding.CopyFrom(original)
            finding.message = f"In the table: {original.message}"
            yield finding
