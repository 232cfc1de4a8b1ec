"""A job as its worker changes it.

Each run takes a new attempt number, and each of its writes is made only while the job still has that number.
So a frozen worker that wakes after its job has moved on can harm nothing.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import sqlalchemy as sa

from backprop import v1 as pb
from backprop.errors import BackpropError, DataLoss, InvalidArgument, JobFailed
from backpropd.store import brackets, history, job_rows
from backpropd.store.database import Database
from backpropd.store.files import Files, NewBlob, delete_with_blobs
from backpropd.store.jobs import Ticket
from backpropd.store.schema import checkpoints
from backpropd.store.tensors import Tensors
from backpropd.store.versions import publish, summary_of

# Both count since the last checkpoint. A restart of the whole server is seldom the job's fault.
MOST_CRASHES, MOST_INTERRUPTIONS = 5, 25
_WOULD_RECUR = (InvalidArgument, JobFailed, DataLoss)
_KEPT_CHECKPOINTS = 2  # each holds the best weights too; the older is there in case the newer is damaged


class Superseded(Exception):
    """Another attempt has the job, or it was deleted."""


class Cancelled(Exception):
    """The job no longer runs. The attempt may still save a checkpoint, and should then release it."""


class Attempt:
    """Every write raises Superseded once the job has moved on."""

    def __init__(self, database: Database, files: Files, job: pb.Job, row: job_rows.Row) -> None:
        self._database = database
        self._files = files
        self.job = job
        self.useful_threads: int = row.useful_threads
        self.row = row  # as it was before this attempt

    def starting_model(self) -> Tensors | None:
        """The model of the checkpoint that the job was started from, if it was."""
        return self._files.read(self.row.blob, "model") if self.row.blob else None

    def last_checkpoint(self) -> tuple[Tensors | None, list[str]]:
        """The newest that is whole, and the names of newer ones that are damaged."""
        own = sa.select(checkpoints.c.number, checkpoints.c.blob).where(checkpoints.c.job == self.job.name)
        with self._database.read() as connection:
            saved = connection.execute(own.order_by(checkpoints.c.number.desc())).all()
        damaged: list[str] = []
        for number, key in saved:
            try:
                return self._files.read(key, "checkpoint"), damaged
            except DataLoss:
                damaged.append(f"{self.job.name}/{number}")
        return None, damaged

    def note(self, findings: Sequence[pb.Finding], resumed_epoch: int | None) -> None:
        with self.writing() as (connection, job):
            job.findings.extend(findings)
            if resumed_epoch is not None:
                job.resumed_epochs.append(resumed_epoch)
            job_rows.save(connection, job)

    def start_again(self, finding: pb.Finding) -> None:
        """Forgets the epochs so far. The checkpoints stay until newer ones replace them."""
        with self.writing() as (connection, job):
            if finding not in job.findings:
                job.findings.append(finding)
            history.clear(connection, job.name)
            job_rows.save(connection, job)

    def report(self, progress: pb.Progress, epochs: Sequence[pb.Epoch]) -> None:
        """Raises Cancelled, after recording the progress."""
        with self.writing(synced=False) as (connection, job):
            history.append(connection, job.name, epochs)
            running = job.state == pb.JOB_STATE_RUNNING
            progress.seconds_left *= running
            job_rows.update(connection, job.name, progress=progress.SerializeToString())
        if not running:
            raise Cancelled

    def save_checkpoint(self, tensors: Tensors, progress: pb.Progress) -> None:
        with self._files.adding("checkpoint", tensors) as blob, self.writing() as (connection, job):
            newest = sa.select(sa.func.max(checkpoints.c.number)).where(checkpoints.c.job == job.name)
            number = (connection.scalar(newest) or 0) + 1
            record = pb.Checkpoint(name=f"{job.name}/{number}", progress=progress, size_bytes=blob.size)
            record.create_time.GetCurrentTime()
            blob.keep(connection)
            row = {"job": job.name, "number": number, "blob": blob.key, "record": record.SerializeToString()}
            connection.execute(sa.insert(checkpoints), row)
            old = (checkpoints.c.job == job.name) & (checkpoints.c.number <= number - _KEPT_CHECKPOINTS)
            delete_with_blobs(connection, checkpoints, old)
            job_rows.update(connection, job.name, crashes=0, interruptions=0)

    def succeed(
        self,
        version: pb.Version,
        tensors: Tensors,
        findings: Sequence[pb.Finding],
        progress: pb.Progress,
        epochs: Sequence[pb.Epoch],
    ) -> str:
        """Publish the version, with all the job's findings, and end the job: both or neither.

        Raises Cancelled.
        """
        with self._files.adding("model", tensors) as blob, self.writing() as (connection, job):
            if job.state != pb.JOB_STATE_RUNNING:
                raise Cancelled
            history.append(connection, job.name, epochs)
            job.progress.CopyFrom(progress)
            conclude(connection, job, version, blob, findings)
        return job.version

    def fail(self, error: BackpropError) -> None:
        with self.writing(essential=True) as (connection, job):
            if job.state == pb.JOB_STATE_RUNNING:
                job_rows.end(job, pb.JOB_STATE_FAILED, error.message)
                job.resumable = not isinstance(error, _WOULD_RECUR)
                job.remedies.extend(error.remedies)
                if self.row.parent:
                    brackets.pass_failure_on(connection, self.row, job)
            job_rows.save(connection, job, held=False)

    def release(self) -> None:
        """Let go of the job. Unless it was cancelled, it is queued again."""
        with self.writing(essential=True) as (connection, job):
            if job.state == pb.JOB_STATE_RUNNING:
                job.state = pb.JOB_STATE_QUEUED
            job_rows.save(connection, job, held=False)

    @contextmanager
    def writing(self, **kind: bool) -> Iterator[tuple[sa.Connection, pb.Job]]:
        with self._database.write(**kind) as connection:
            row = job_rows.find_any(connection, self.job.name, lock=True)
            if row is None or row.attempt != self.job.attempt or not row.held:
                raise Superseded
            yield connection, job_rows.to_job(row)


class Attempts:
    def __init__(self, database: Database, files: Files) -> None:
        self._database = database
        self._files = files

    def begin(self, ticket: Ticket) -> Attempt | None:
        """Take the job from whoever had it. None if there is nothing left to do for this ticket.

        Raises ResourceExhausted on a full disk, where the job could only fail.
        """
        self._files.disk.require_room()
        with self._database.write() as connection:
            row = job_rows.find_unfinished(connection, ticket.name, ticket.resumes, lock=True)
            if row is None:
                return None
            interruptions = row.interruptions + row.held
            if error := _cut_off(interruptions, "it may need more memory than the server has"):
                _queue_or_fail(connection, row, error)
                return None
            job = job_rows.to_job(row)
            if not job.attempt:
                job.start_time.GetCurrentTime()
            job.attempt += 1
            job.state = pb.JOB_STATE_RUNNING
            job_rows.save(connection, job, held=True, interruptions=interruptions)
            job_rows.add_starting_layers(connection, job)
        return Attempt(self._database, self._files, job, row)

    def record_crash(self, ticket: Ticket, attempt: int, cause: str, memory_bytes: int = 0) -> None:
        """The attempt's worker died. The job is queued again, unless that keeps happening.

        `memory_bytes` is what the job was seen to need, if that was the trouble.
        """
        with self._database.write(essential=True) as connection:
            row = job_rows.find_unfinished(connection, ticket.name, ticket.resumes, lock=True)
            if row and row.attempt == attempt and row.held:
                crashes, needed = row.crashes + 1, max(row.memory_bytes, memory_bytes)
                error = (
                    f"its worker died {crashes} times in a row: {cause}" if crashes >= MOST_CRASHES else ""
                )
                if error and row.parent and row.bracket:  # neither the default nor the blend
                    brackets.give_up(connection, row, error)
                    error, crashes = "", 0
                _queue_or_fail(connection, row, error, crashes=crashes, memory_bytes=needed)

    def record_interruption(self, ticket: Ticket, attempt: int, cause: str) -> None:
        """The attempt met a fault that should pass. The job is queued again, unless it never does."""
        with self._database.write(essential=True) as connection:
            row = job_rows.find_unfinished(connection, ticket.name, ticket.resumes, lock=True)
            if row and row.attempt == attempt:
                count = row.interruptions + 1
                _queue_or_fail(connection, row, _cut_off(count, cause), interruptions=count)


def conclude(
    connection: sa.Connection, job: pb.Job, version: pb.Version, blob: NewBlob, findings: Sequence[pb.Finding]
) -> None:
    job.findings.extend(findings)
    version.findings.extend(job.findings)
    job.version = publish(connection, version, blob)
    if version.HasField("evaluation"):
        job.evaluation.CopyFrom(summary_of(version).evaluation)
    job_rows.end(job, pb.JOB_STATE_SUCCEEDED)
    job_rows.save(connection, job, held=False)


def _cut_off(interruptions: int, cause: str) -> str:
    """The job's error, if that was one too many."""
    if interruptions < MOST_INTERRUPTIONS:
        return ""
    return f"it was cut off {interruptions} times without reaching a checkpoint; {cause}"


def _queue_or_fail(connection: sa.Connection, row: job_rows.Row, error: str, **columns: int) -> None:
    job = job_rows.to_job(row)
    job.state = pb.JOB_STATE_QUEUED
    if error:
        job_rows.end(job, pb.JOB_STATE_FAILED, error)
        if row.parent:
            brackets.pass_failure_on(connection, row, job)
    job_rows.save(connection, job, held=False, **columns)
