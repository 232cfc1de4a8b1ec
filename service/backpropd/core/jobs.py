"""Submitting, following and stopping jobs."""

import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Protocol

import structlog

from backprop import v1 as pb
from backprop.errors import Unavailable
from backprop.wire import Array
from backpropd import training
from backpropd.config.limits import Limits
from backpropd.config.names import checked, is_checkpoint, new_name
from backpropd.core.changes import Changes
from backpropd.core.threads import Threads
from backpropd.model import Model
from backpropd.store import Store
from backpropd.store.jobs import Census, Ticket
from backpropd.store.usage import UNFINISHED

_HEARTBEAT_SECONDS = 10
_CANCEL_SECONDS = 3


class Runner(Protocol):
    """Sees to it that `run_job` is called for every unfinished job, until the job has ended."""

    def notify(self, ticket: Ticket) -> None:
        """A job was queued. This is only a hint: the runner finds jobs that it was not told of."""

    async def run(self) -> None:
        """Run jobs. After `drain`, return once each has saved a checkpoint."""

    def drain(self) -> None: ...


class Jobs:
    def __init__(
        self,
        store: Store,
        notify: Callable[[Ticket], object],
        changes: Changes,
        threads: Threads,
        limits: Limits,
    ) -> None:
        self._store = store
        self._notify_runner = notify
        self._changes = changes
        self._threads = threads
        self._limits = limits
        self._draining = False

    async def create(self, wanted: pb.Job, request_id: str = "", caller: str = "") -> pb.Job:
        """`caller` is the same for all calls with one token. Callers take turns in the queue."""
        job, ticket = await self._threads.store(self._create, wanted, request_id, caller)
        if ticket:
            self._notify_runner(ticket)
            structlog.get_logger().info("job queued", job=job.name, model=job.model)
        return job

    async def get(self, name: str) -> pb.Job:
        return await self._threads.store(self._store.jobs.get, name)

    async def list(self, request: pb.ListJobsRequest) -> pb.ListJobsResponse:
        return await self._threads.store(self._store.jobs.list, request)

    async def history(self, name: str) -> Array:
        """Rows of (epoch, training loss, validation loss, metric), with NaN for unset."""
        return await self._threads.store(self._store.jobs.history, name)

    async def checkpoints(self, name: str) -> Sequence[pb.Checkpoint]:
        return await self._threads.store(self._store.jobs.checkpoints, name)

    async def trials(self, name: str) -> Sequence[pb.Trial]:
        return await self._threads.store(self._store.jobs.trials, name)

    async def census(self) -> Census:
        return await self._threads.store(self._store.jobs.census)

    async def watch(self, name: str, after_epoch: int | None) -> AsyncIterator[pb.WatchJobResponse]:
        """The job's changes until it ends. With None, no epochs are sent."""
        with self._changes.subscribe(name) as subscription:
            while not self._draining:
                change = await self._threads.store(self._store.jobs.change, name, after_epoch)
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

    async def cancel(self, name: str) -> pb.Job:
        """Also waits a little for the worker's last checkpoint, so that the caller can start from it."""
        with self._changes.subscribe(name) as subscription:
            await self._threads.store(self._store.jobs.cancel, name)
            deadline = time.monotonic() + _CANCEL_SECONDS
            while True:
                change = await self._threads.store(self._store.jobs.change, name, None)
                if not change.held or time.monotonic() >= deadline:
                    return change.job
                await subscription.wait(change.revision, deadline - time.monotonic())

    async def resume(self, name: str) -> pb.Job:
        self._notify_runner(await self._threads.store(self._store.jobs.resume, name, self._limits))
        return await self.get(name)

    async def delete(self, name: str) -> None:
        await self._threads.store(self._store.jobs.delete, name)

    def drain(self) -> None:
        """End all watches, which would otherwise use up the whole grace period."""
        self._draining = True
        self._changes.announce_all()

    def _create(self, wanted: pb.Job, request_id: str, caller: str) -> tuple[pb.Job, Ticket | None]:
        store = self._store
        if earlier := store.jobs.requests.result(request_id):
            return store.jobs.get(earlier), None
        job = pb.Job(
            name=new_name("job"),
            model=checked(wanted.model, "model"),
            dataset=wanted.dataset,
            validation_dataset=wanted.validation_dataset,
            start_from=wanted.start_from,
            requested_spec=wanted.spec,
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
            job.start_from, source = version.name, Model.from_tensors(store.models.load(version))

        resolved = training.resolve_spec(
            wanted.spec, dataset, self._limits, validation=validation, source=source
        )
        self._limits.check(
            "job_memory_bytes", resolved.memory_bytes, "bytes of memory for the job, by estimate"
        )
        job.spec.CopyFrom(resolved.spec)
        job.findings.extend([*_reading_findings(dataset), *resolved.findings])
        job = store.jobs.add(
            job,
            self._limits,
            memory_bytes=resolved.memory_bytes,
            useful_threads=resolved.useful_threads,
            start=source.tensors() if source and is_checkpoint(job.start_from) else None,
            request_id=request_id,
            caller=caller,
        )
        return job, Ticket(job.name, resolved.memory_bytes, 0)


def _reading_findings(dataset: pb.Dataset) -> Iterator[pb.Finding]:
    """Whoever trains straight from a file never sees its dataset. The job names its unused columns."""
    for found in dataset.findings:
        if found.code not in ("id_column", "text_column"):
            told = pb.Finding()
            told.CopyFrom(found)
            told.message = f"In the table: {found.message}"
            yield told
