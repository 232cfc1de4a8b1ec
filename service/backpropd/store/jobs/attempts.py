"""The changes that a worker makes to a job.

Each run of a job takes a new attempt number, which is a fencing token: a write succeeds only while the job
still has that number. So a stalled worker that wakes up after its job was given to another cannot damage it.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import sqlalchemy as sa

from backprop import v1 as pb
from backprop.errors import BackpropError, DataLoss, InvalidArgument, JobFailed
from backpropd.store.blobs.tensor_files import NewBlob, TensorFiles, delete_with_blobs
from backpropd.store.blobs.tensors import Tensors
from backpropd.store.database.interface import Database
from backpropd.store.database.schema import checkpoints
from backpropd.store.jobs import brackets, fair_share, history, job_rows
from backpropd.store.jobs.ticket import Ticket
from backpropd.store.models.versions import publish, summary_of
from backpropd.store.scope import Row, Scope

# A job fails when it reaches either count without saving a checkpoint. Interruptions get the higher limit,
# because a restart of the whole server is seldom the job's fault.
MAX_CRASHES = 5
MAX_INTERRUPTIONS = 25
_PERMANENT_ERRORS = (InvalidArgument, JobFailed, DataLoss)
# Each checkpoint includes the best weights so far. The older one is a fallback in case the newer is damaged.
_KEPT_CHECKPOINTS = 2


class Superseded(Exception):
    """A newer attempt holds the job, or the job was deleted."""


class Cancelled(Exception):
    """The job was stopped. The attempt may still save a checkpoint, and should then release the job."""


class Attempt:
    """One run of a job by one worker. Every write raises Superseded once it no longer holds the job."""

    def __init__(self, database: Database, files: TensorFiles, job: pb.Job, row: Row) -> None:
        self._database = database
        self._files = files
        self.job = job
        self.useful_threads: int = row.useful_threads
        self.row = row  # The job's row from before this attempt began.
        self.scope = job_rows.scope_of(row)

    def adding(self, kind: str, tensors: Tensors) -> AbstractContextManager[NewBlob]:
        return self._files.adding(self.scope.project, kind, tensors)

    def starting_model(self) -> Tensors | None:
        """The job's copy of the checkpoint's model to warm start from. None if it has no such start."""
        return self._files.read(self.row.blob, "model") if self.row.blob else None

    def last_checkpoint(self) -> tuple[Tensors | None, list[str]]:
        """The newest intact checkpoint, and the names of any newer ones that are damaged."""
        query = sa.select(checkpoints.c.number, checkpoints.c.blob).where(checkpoints.c.job == self.job.name)
        with self._database.read() as connection:
            saved = connection.execute(query.order_by(checkpoints.c.number.desc())).all()
        damaged: list[str] = []
        for number, key in saved:
            try:
                return self._files.read(key, "checkpoint"), damaged
            except DataLoss:
                damaged.append(f"{self.job.name}/{number}")
        return None, damaged

    def add_findings(self, findings: Sequence[pb.Finding], resumed_epoch: int | None) -> None:
        """Add findings to the job, and record the epoch that it resumed from, if any."""
        with self.writing() as (connection, job):
            job.findings.extend(findings)
            if resumed_epoch is not None:
                job.resumed_epochs.append(resumed_epoch)
            job_rows.save(connection, job)

    def start_again(self, finding: pb.Finding) -> None:
        """Clear the job's epoch history. Its checkpoints are kept until newer ones replace them."""
        with self.writing() as (connection, job):
            if finding not in job.findings:
                job.findings.append(finding)
            history.clear(connection, job.name)
            job_rows.save(connection, job)

    def report(self, progress: pb.Progress, epochs: Sequence[pb.Epoch]) -> None:
        """Record progress and new epochs. Then raises Cancelled if the job was stopped."""
        with self.writing(synced=False) as (connection, job):
            history.append(connection, job.name, epochs)
            running = job.state == pb.JOB_STATE_RUNNING
            if not running:
                progress.seconds_left = 0
            job_rows.update(connection, job.name, progress=progress.SerializeToString())
        if not running:
            raise Cancelled

    def save_checkpoint(self, tensors: Tensors, progress: pb.Progress) -> None:
        with self.adding("checkpoint", tensors) as blob, self.writing() as (connection, job):
            newest = sa.select(sa.func.max(checkpoints.c.number)).where(checkpoints.c.job == job.name)
            number = (connection.scalar(newest) or 0) + 1
            record = pb.Checkpoint(name=f"{job.name}/{number}", progress=progress, size_bytes=blob.size)
            record.create_time.GetCurrentTime()
            old = (checkpoints.c.job == job.name) & (checkpoints.c.number <= number - _KEPT_CHECKPOINTS)
            delete_with_blobs(connection, checkpoints, old)  # first, to make room in the quota
            blob.keep(connection)
            row = {"job": job.name, "number": number, "blob": blob.key, "record": record.SerializeToString()}
            connection.execute(sa.insert(checkpoints), row)
            job_rows.update(connection, job.name, crashes=0, interruptions=0)

    def succeed(
        self,
        version: pb.Version,
        tensors: Tensors,
        findings: Sequence[pb.Finding],
        progress: pb.Progress,
        epochs: Sequence[pb.Epoch],
    ) -> str:
        """In one transaction, publish the version with all of the job's findings and end the job.

        Raises Cancelled.
        """
        with self.adding("model", tensors) as blob, self.writing() as (connection, job):
            if job.state != pb.JOB_STATE_RUNNING:
                raise Cancelled
            history.append(connection, job.name, epochs)
            job.progress.CopyFrom(progress)
            publish_and_end(connection, self.scope, job, version, blob, findings)
        return job.version

    def fail(self, error: BackpropError) -> None:
        with self.writing(essential=True) as (connection, job):
            if job.state == pb.JOB_STATE_RUNNING:
                job_rows.end(job, pb.JOB_STATE_FAILED, error.message)
                job.resumable = not isinstance(error, _PERMANENT_ERRORS)
                job.remedies.extend(error.remedies)
                if self.row.parent:
                    brackets.fail_search(connection, self.row, job)
            job_rows.save(connection, job, held=False)

    def release(self) -> None:
        """Give the job up. Unless it was cancelled, it is queued again."""
        with self.writing(essential=True) as (connection, job):
            if job.state == pb.JOB_STATE_RUNNING:
                job.state = pb.JOB_STATE_QUEUED
            job_rows.save(connection, job, held=False)

    @contextmanager
    def writing(self, **options: bool) -> Iterator[tuple[sa.Connection, pb.Job]]:
        """A transaction with the job's row locked. `options` are those of `Database.write`."""
        with self._database.write(**options) as connection:
            row = job_rows.find_any(connection, self.job.name, lock=True)
            if row is None or row.attempt != self.job.attempt or not row.held:
                raise Superseded
            yield connection, job_rows.to_job(row)


class Attempts:
    def __init__(self, database: Database, files: TensorFiles) -> None:
        self._database = database
        self._files = files

    def begin(self, ticket: Ticket) -> Attempt | None:
        """Start an attempt, superseding any earlier one. None if the ticket is out of date.

        Raises OverQuota, and ResourceExhausted on a full disk, where the job could only fail.
        """
        self._files.disk.require_room()
        with self._database.write() as connection:
            row = job_rows.find_unfinished(connection, ticket.name, ticket.resumes, lock=True)
            if row is None:
                return None
            interruptions = row.interruptions
            if row.held:  # The previous attempt vanished without releasing the job.
                interruptions += 1
            if error := _interruption_error(interruptions, "it may need more memory than the server has"):
                _queue_or_fail(connection, row, error)
                return None
            if row.state == pb.JOB_STATE_QUEUED:
                fair_share.take_worker(connection, row)
            job = job_rows.to_job(row)
            if not job.attempt:
                job.start_time.GetCurrentTime()
            job.attempt += 1
            job.state = pb.JOB_STATE_RUNNING
            job_rows.save(connection, job, held=True, interruptions=interruptions)
            job_rows.add_starting_layers(connection, job)
        return Attempt(self._database, self._files, job, row)

    def record_crash(self, ticket: Ticket, attempt: int, cause: str, memory_bytes: int = 0) -> None:
        """Record that the attempt's worker died. The job is queued again, or fails after too many crashes.

        If the worker ran out of memory, `memory_bytes` is how much the job was seen to need.
        """
        with self._database.write(essential=True) as connection:
            row = job_rows.find_unfinished(connection, ticket.name, ticket.resumes, lock=True)
            if row is None or row.attempt != attempt or not row.held:
                return
            crashes = row.crashes + 1
            error = ""
            if crashes >= MAX_CRASHES:
                error = f"its worker died {crashes} times in a row: {cause}"
            # A search can do without a bracket, unless that trains the default (0) or the blend (None).
            if error and row.parent and row.bracket:
                brackets.fail_trials(connection, row, error)
                error = ""
                crashes = 0
            memory_bytes = max(row.memory_bytes, memory_bytes)
            _queue_or_fail(connection, row, error, crashes=crashes, memory_bytes=memory_bytes)

    def record_interruption(self, ticket: Ticket, attempt: int, cause: str) -> None:
        """Record a transient fault. The job is queued again, or fails after too many interruptions."""
        with self._database.write(essential=True) as connection:
            row = job_rows.find_unfinished(connection, ticket.name, ticket.resumes, lock=True)
            if row and row.attempt == attempt:
                count = row.interruptions + 1
                _queue_or_fail(connection, row, _interruption_error(count, cause), interruptions=count)


def publish_and_end(
    connection: sa.Connection,
    scope: Scope,
    job: pb.Job,
    version: pb.Version,
    blob: NewBlob,
    findings: Sequence[pb.Finding],
) -> None:
    job.findings.extend(findings)
    version.findings.extend(job.findings)
    version.tags.update(job.tags)
    version.lineage.MergeFrom(job.lineage)
    if job.HasField("requested_spec"):
        asked = pb.Job(name=job.name, spec=job.requested_spec)
        job_rows.add_starting_layers(connection, asked)
        version.lineage.requested_spec.CopyFrom(asked.spec)
    job.version = publish(connection, scope, version, blob)
    if version.HasField("evaluation"):
        job.evaluation.CopyFrom(summary_of(version).evaluation)
    job_rows.end(job, pb.JOB_STATE_SUCCEEDED)
    job_rows.save(connection, job, held=False)


def _interruption_error(interruptions: int, cause: str) -> str:
    """The error to fail the job with. Empty while it is below the limit."""
    if interruptions < MAX_INTERRUPTIONS:
        return ""
    return f"it was cut off {interruptions} times without reaching a checkpoint; {cause}"


def _queue_or_fail(connection: sa.Connection, row: Row, error: str, **columns: int) -> None:
    job = job_rows.to_job(row)
    job.state = pb.JOB_STATE_QUEUED
    if error:
        job_rows.end(job, pb.JOB_STATE_FAILED, error)
        if row.parent:
            brackets.fail_search(connection, row, job)
    job_rows.save(connection, job, held=False, **columns)
