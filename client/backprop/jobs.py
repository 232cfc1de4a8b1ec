"""Training jobs, and following them to their end."""

import builtins
import inspect
import math
import time
import traceback
import warnings
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing
from datetime import datetime

from google.protobuf.empty_pb2 import Empty

from backprop import v1 as pb
from backprop.calls.modes import Mode, Remote, iteration, operation
from backprop.errors import (
    DeadlineExceeded,
    JobCancelled,
    JobFailed,
    ModelWarning,
    Unavailable,
    with_keywords,
)
from backprop.models import Version, get_version
from backprop.options import as_tags, build
from backprop.resource import Name, Resource
from backprop.views import Checkpoint, Evaluation, Finding, Lineage, Progress, Remedy, Trial, View

# The deadline of one WatchJob call. A longer watch makes another call.
_WATCH_SECONDS = 300.0
# How long a watcher waits for an unreachable server to come back.
_OUTAGE_SECONDS = 600.0


class Job(Resource[Mode]):
    """One training run. `refresh`, `wait` and the other methods that fetch the job update its fields."""

    dataset: str
    model: str
    validation_dataset: str
    start_from: str
    spec: View
    requested_spec: View | None
    state: str
    progress: Progress | None
    version: str
    evaluation: Evaluation | None
    error: str
    remedies: list[Remedy]
    resumable: bool
    findings: list[Finding]
    queue_position: int
    attempt: int
    resumed_epochs: list[int]
    create_time: datetime
    start_time: datetime | None
    end_time: datetime | None
    tags: dict[str, str]
    lineage: Lineage | None

    _is_connected = True

    @property
    def connected(self) -> bool:
        """False while a watcher waits for the server to come back."""
        return self._is_connected

    @property
    def done(self) -> bool:
        return self.state in ("succeeded", "failed", "cancelled")

    @operation
    async def wait(self, timeout: float | None = None) -> Version[Mode]:  # noqa: ASYNC109
        """Wait for the job and return the version that it publishes. Survives restarts and proxies' timeouts.

        Raises JobFailed or JobCancelled. After `timeout` seconds it raises DeadlineExceeded, and the job
        keeps running.
        Each serious finding is a ModelWarning.
        """
        if self.state != "succeeded":
            async for _ in self._follow(pb.WatchJobRequest(name=self.name, skip_epochs=True), timeout):
                pass
        if self.state == "cancelled":
            raise JobCancelled(f"{self.name} was cancelled")
        if self.state == "failed":
            raise with_keywords(JobFailed(f"{self.name} failed: {self.error}", "", self._message.remedies))
        version: Version[Mode] = Version(self._link, await get_version(self._link, self.version))
        for finding in version.findings:
            if finding.serious:
                warnings.warn(f"{version.name}: {finding}", ModelWarning, stacklevel=_caller_stacklevel())
        return version

    @iteration
    async def watch(self, after_epoch: int = 0) -> AsyncGenerator[Progress, None]:
        """Yield each epoch once and in order, until the job ends. Call `wait` to learn how it ended."""
        request = pb.WatchJobRequest(name=self.name, after_epoch=after_epoch)
        async with aclosing(self._follow(request)) as updates:
            async for epochs in updates:
                for progress in _progress_at_each(epochs, self._message.progress):
                    yield Progress(progress)

    @iteration
    async def updates(self) -> AsyncGenerator[list[View], None]:
        """Yield whenever the job's fields change, with any new epochs. Meant for progress displays."""
        async with aclosing(self._follow(pb.WatchJobRequest(name=self.name))) as updates:
            async for epochs in updates:
                yield [View(epoch) for epoch in epochs]

    @operation
    async def refresh(self) -> "Job[Mode]":
        self._message = await self._link.call(pb.GetJobRequest(name=self.name), pb.Job)
        return self

    @operation
    async def cancel(self) -> "Job[Mode]":
        """Stop the job and keep its checkpoints. A job that has ended stays as it is."""
        self._message = await self._link.call(pb.CancelJobRequest(name=self.name), pb.Job)
        return self

    @operation
    async def resume(self) -> "Job[Mode]":
        """Queue a cancelled or failed job again, from its last checkpoint."""
        self._message = await self._link.call(pb.ResumeJobRequest(name=self.name), pb.Job)
        return self

    @operation
    async def trials(self) -> list[Trial]:
        """What a search has tried so far, best first."""
        reply = await self._link.call(pb.ListTrialsRequest(job=self.name), pb.ListTrialsResponse)
        return [Trial(trial) for trial in reply.trials]

    async def _follow(
        self, request: pb.WatchJobRequest, max_seconds: float | None = None
    ) -> AsyncGenerator[list[pb.Epoch], None]:
        """Yield the new epochs of each reply until the job ends, reconnecting as needed."""
        last_reply_time = time.monotonic()
        deadline = last_reply_time + (math.inf if max_seconds is None else max_seconds)
        while True:
            # Allow at least 0.1 s, so that even `wait(timeout=0)` sees a job that has already ended.
            seconds = min(_WATCH_SECONDS, max(deadline - time.monotonic(), 0.1))
            replies = self._link.stream(
                type(request), lambda: iter([request]), pb.WatchJobResponse, repeatable=False, seconds=seconds
            )
            has_replied = False
            try:
                async with aclosing(replies):
                    async for reply in replies:
                        self._message = reply.job
                        self._is_connected = has_replied = True
                        if reply.epochs:
                            request.after_epoch = reply.epochs[-1].epoch
                        yield reply.epochs[:]
                        last_reply_time = time.monotonic()
                        if reply.job.state not in (pb.JOB_STATE_QUEUED, pb.JOB_STATE_RUNNING):
                            return
            except (Unavailable, DeadlineExceeded) as error:
                if time.monotonic() - last_reply_time > _OUTAGE_SECONDS:
                    raise
                # Proxies cut long calls, so it is an outage only if the next call fails too.
                if isinstance(error, Unavailable) and self._is_connected and not has_replied:
                    self._is_connected = False
                    yield []
            if time.monotonic() >= deadline:
                raise DeadlineExceeded(
                    f"{self.name} has not ended after {max_seconds:g} s; it was not cancelled", "timeout"
                )
            await self._link.transport.sleep(0.1)


def _caller_stacklevel() -> int:
    """The `stacklevel` of the first frame outside this package, so that a warning names the user's line."""
    modules = (
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(inspect.currentframe())
    )
    return next((level for level, name in enumerate(modules) if not name.startswith("backprop.")), 1)


def _progress_at_each(epochs: list[pb.Epoch], latest: pb.Progress) -> Iterator[pb.Progress]:
    """A Progress for each epoch: the job's latest one, with that epoch's own losses and metric."""
    common = pb.Progress()
    common.CopyFrom(latest)
    common.ClearField("validation_loss")
    common.ClearField("metric")
    template = common.SerializeToString()
    for epoch in epochs:
        progress = pb.Progress.FromString(template)
        progress.epoch = epoch.epoch
        progress.train_loss = epoch.train_loss
        if latest.epochs and epoch.epoch < latest.epoch:
            progress.fraction = epoch.epoch / latest.epochs
        if epoch.HasField("validation_loss"):
            progress.validation_loss = epoch.validation_loss
        if epoch.HasField("metric"):
            progress.metric = epoch.metric
        yield progress


class Jobs(Remote[Mode]):
    @operation
    async def get(self, name: Name) -> Job[Mode]:
        return Job(self._link, await self._link.call(build(pb.GetJobRequest, name=name), pb.Job))

    @operation
    async def list(
        self,
        *,
        state: str | None = None,
        model: Name | None = None,
        tags: Mapping[str, object] | None = None,
        limit: int | None = None,
    ) -> builtins.list[Job[Mode]]:
        """Newest first, without their findings."""
        request = build(pb.ListJobsRequest, state=state, model=model, tags=as_tags(tags))
        found = await self._link.pages(request, "jobs", limit)
        return [Job(self._link, job) for job in found]

    @operation
    async def cancel(self, name: Name) -> Job[Mode]:
        return Job(self._link, await self._link.call(build(pb.CancelJobRequest, name=name), pb.Job))

    @operation
    async def resume(self, name: Name) -> Job[Mode]:
        return Job(self._link, await self._link.call(build(pb.ResumeJobRequest, name=name), pb.Job))

    @operation
    async def delete(self, name: Name) -> None:
        """Delete a job that has ended, with its checkpoints. The version that it published stays."""
        await self._link.call(build(pb.DeleteJobRequest, name=name), Empty)

    @operation
    async def checkpoints(self, name: Name) -> builtins.list[Checkpoint]:
        """Newest first. Each can be the `start_from` of a new job."""
        reply = await self._link.call(build(pb.ListCheckpointsRequest, job=name), pb.ListCheckpointsResponse)
        return [Checkpoint(checkpoint) for checkpoint in reply.checkpoints]
