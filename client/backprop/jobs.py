"""Training jobs, and following them to their end."""

import builtins
import inspect
import math
import time
import traceback
import warnings
from collections.abc import AsyncGenerator, Iterator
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
from backprop.options import build
from backprop.resource import Name, Resource
from backprop.views import Checkpoint, Evaluation, Finding, Progress, Remedy, Trial, View

# A watch is renewed this often, so that it too has a deadline.
_WATCH_SECONDS = 300.0
# How long a watcher waits for a server that has gone to come back.
_OUTAGE_SECONDS = 600.0


class Job(Resource[Mode]):
    """One training run. Its fields are brought up to date by each of its methods."""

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
        """The version that the job publishes. Rides out a restart of the server.

        Raises JobFailed, JobCancelled, or DeadlineExceeded after `timeout` seconds, while the job goes on.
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
                warnings.warn(f"{version.name}: {finding}", ModelWarning, stacklevel=_callers_level())
        return version

    @iteration
    async def watch(self, after_epoch: int = 0) -> AsyncGenerator[Progress, None]:
        """Each epoch once and in order, until the job ends. `wait` then says how it ended."""
        async with aclosing(
            self._follow(pb.WatchJobRequest(name=self.name, after_epoch=after_epoch))
        ) as news:
            async for epochs in news:
                for progress in _progress_at_each(epochs, self._message.progress):
                    yield Progress(progress)

    @iteration
    async def updates(self) -> AsyncGenerator[list[View], None]:
        """For a display: yields whenever the job's fields change, with the epochs that are new, if any."""
        async with aclosing(self._follow(pb.WatchJobRequest(name=self.name))) as news:
            async for epochs in news:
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
        self, request: pb.WatchJobRequest, patience: float | None = None
    ) -> AsyncGenerator[list[pb.Epoch], None]:
        heard = time.monotonic()
        deadline = heard + (math.inf if patience is None else patience)
        while True:
            # Even with no time left, a job that has ended gets the moment that it takes to say so.
            seconds = min(_WATCH_SECONDS, max(deadline - time.monotonic(), 0.1))
            replies = self._link.stream(
                type(request), lambda: iter([request]), pb.WatchJobResponse, repeatable=False, seconds=seconds
            )
            try:
                async with aclosing(replies):
                    async for reply in replies:
                        self._message, self._is_connected = reply.job, True
                        if reply.epochs:
                            request.after_epoch = reply.epochs[-1].epoch
                        yield reply.epochs[:]
                        heard = time.monotonic()
                        if reply.job.state not in (pb.JOB_STATE_QUEUED, pb.JOB_STATE_RUNNING):
                            return
            except (Unavailable, DeadlineExceeded) as error:
                if time.monotonic() - heard > _OUTAGE_SECONDS:
                    raise
                if isinstance(error, Unavailable) and self._is_connected:
                    self._is_connected = False
                    yield []
            if time.monotonic() >= deadline:
                raise DeadlineExceeded(
                    f"{self.name} has not ended after {patience:g} s, and goes on", "timeout"
                )
            await self._link.transport.sleep(0.1)


def _callers_level() -> int:
    """The `stacklevel` of the first frame outside this package, so that a warning names the user's line."""
    modules = (
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(inspect.currentframe())
    )
    return next((level for level, name in enumerate(modules) if not name.startswith("backprop.")), 1)


def _progress_at_each(epochs: list[pb.Epoch], latest: pb.Progress) -> Iterator[pb.Progress]:
    common = pb.Progress()
    common.CopyFrom(latest)
    common.ClearField("validation_loss")
    common.ClearField("metric")
    stencil, reached, planned = common.SerializeToString(), latest.epoch, latest.epochs
    for epoch in epochs:
        progress, number = pb.Progress.FromString(stencil), epoch.epoch
        progress.epoch, progress.train_loss = number, epoch.train_loss
        if planned and number < reached:
            progress.fraction = number / planned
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
        self, *, state: str | None = None, model: Name | None = None, limit: int | None = None
    ) -> builtins.list[Job[Mode]]:
        """Newest first, without their findings."""
        found = await self._link.pages(build(pb.ListJobsRequest, state=state, model=model), "jobs", limit)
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
