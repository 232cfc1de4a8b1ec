"""The operations on jobs that users call. The rows in the queued state are the job queue."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import sqlalchemy as sa

from backprop import v1 as pb
from backprop.errors import FailedPrecondition, NotFound
from backprop.wire import Array
from backpropd.config.limits import Limits
from backpropd.config.names import checked, is_checkpoint, parse_checkpoint, parse_reference
from backpropd.store.blobs import quota
from backpropd.store.blobs.tensor_files import TensorFiles
from backpropd.store.blobs.tensors import Tensors
from backpropd.store.database.idempotency import IdempotencyKeys
from backpropd.store.database.interface import Database
from backpropd.store.database.schema import checkpoints, jobs, starting_layers
from backpropd.store.datasets import pin_dataset
from backpropd.store.events import record_event
from backpropd.store.in_use import UNFINISHED
from backpropd.store.jobs import brackets, history, job_rows, queue, trials
from backpropd.store.jobs.ticket import Ticket
from backpropd.store.models.versions import lock_model, resolve
from backpropd.store.scope import Row, Scope, find_project
from backpropd.store.tags import tagged

_LISTED_TRIALS = 10_000
_LISTED = sa.select(*queue.ORDER, jobs.c.state, jobs.c.record, jobs.c.progress).where(job_rows.VISIBLE)


class JobChange(NamedTuple):
    """What a watcher is sent. `more_epochs` says whether later epochs are already stored."""

    job: pb.Job
    revision: int
    held: bool
    epochs: list[pb.Epoch]
    more_epochs: bool


class Jobs:
    """One project's jobs. Methods that take a name raise NotFound."""

    def __init__(self, database: Database, files: TensorFiles, scope: Scope) -> None:
        self._database = database
        self._files = files
        self._scope = scope
        self.requests = IdempotencyKeys(database, scope.project, "job")

    def add(
        self,
        job: pb.Job,
        limits: Limits,
        *,
        memory_bytes: int,
        useful_threads: int,
        start: Tensors | None = None,
        request_id: str = "",
    ) -> pb.Job:
        """Queue the job.

        `start` is the model of the checkpoint to warm start from. The job stores its own copy, because the
        checkpoint may be pruned before the job runs.
        """
        layers = pb.TrainingSpec(layers=job.spec.layers).SerializeToString()
        del job.spec.layers[:]
        scope = self._scope

        with nullcontext() if start is None else self._files.adding(scope.project, "model", start) as blob:

            def insert(connection: sa.Connection) -> str:
                turn = _admit(connection, scope, job, limits)
                if blob:
                    blob.keep(connection)
                seq = job_rows.insert(
                    connection,
                    scope,
                    job,
                    blob=blob and blob.key,
                    turn=turn,
                    memory_bytes=memory_bytes,
                    useful_threads=useful_threads,
                )
                if layers:
                    connection.execute(sa.insert(starting_layers), {"job": job.name, "spec": layers})
                job.queue_position = queue.position(connection, scope, turn, seq)
                self._record(connection, pb.ACTION_TRAIN, job, f"on {job.dataset}")
                return job.name

            name = self.requests.once(request_id, insert)
        job.spec.MergeFromString(layers)
        return job if name == job.name else self.get(name)

    def get(self, name: str) -> pb.Job:
        with self._database.read() as connection:
            [job] = _with_positions(connection, self._scope, [job_rows.find(connection, self._scope, name)])
            job_rows.add_starting_layers(connection, job)
        return job

    def list(self, request: pb.ListJobsRequest) -> pb.ListJobsResponse:
        query = tagged(_LISTED, jobs, request.tags)
        filters: dict[str, object] = {}
        if request.state:
            filters["state"] = request.state
        if request.model:
            filters["model"] = checked(request.model, "model")
        with self._database.read() as connection:
            rows, token = self._scope.read_page(connection, query, jobs.c.seq, request, **filters)
            page = _with_positions(connection, self._scope, rows)
        for job in page:
            serious = [finding for finding in job.findings if finding.serious]
            for detail in ("findings", "requested_spec", "lineage"):
                job.ClearField(detail)
            job.findings.extend(serious)
        return pb.ListJobsResponse(jobs=page, next_page_token=token)

    def change(self, name: str, after_epoch: int | None) -> JobChange:
        """The job and its epochs after `after_epoch`, from one snapshot. None asks for no epochs."""
        with self._database.read() as connection:
            row = job_rows.find(connection, self._scope, name)
            [job] = _with_positions(connection, self._scope, [row])
            if after_epoch is None:
                return JobChange(job, row.revision, row.held, [], False)
            table, more = history.read(connection, name, after_epoch, whole=False)
        return JobChange(job, row.revision, row.held, history.to_epochs(table), more)

    def history(self, name: str) -> Array:
        """Rows of (epoch, training loss, validation loss, metric), with NaN for unset."""
        with self._database.read() as connection:
            job_rows.find(connection, self._scope, name)
            return history.read(connection, name, 0, whole=True)[0]

    def cancel(self, name: str) -> None:
        with self._database.write(essential=True) as connection:
            job = job_rows.to_job(job_rows.find(connection, self._scope, name, lock=True))
            if job.state in UNFINISHED:
                job_rows.end(job, pb.JOB_STATE_CANCELLED)
                job_rows.save(connection, job)
                brackets.stop(connection, name)
                self._record(connection, pb.ACTION_CANCEL, job)

    def resume(self, name: str, limits: Limits) -> Ticket:
        """Raises FailedPrecondition if the job succeeded, or its dataset or starting version was deleted."""
        with self._database.write() as connection:
            row = job_rows.find(connection, self._scope, name, lock=True)
            job = job_rows.to_job(row)
            if job.state in UNFINISHED:
                return Ticket(name, row.memory_bytes, row.resumes)
            if job.state == pb.JOB_STATE_SUCCEEDED:
                raise FailedPrecondition(f"{name} has succeeded; start a new job from {job.version}", "name")
            try:
                turn = _admit(connection, job_rows.scope_of(row), job, limits)
            except NotFound as error:
                raise FailedPrecondition(f"{name} cannot be resumed: there is {error}", "name") from error
            job_rows.reopen(job)
            job_rows.save(
                connection, job, turn=turn, resumes=row.resumes + 1, crashes=0, interruptions=0, origin=None
            )
            self._record(connection, pb.ACTION_RESUME, job)
            return Ticket(name, row.memory_bytes, row.resumes + 1)

    def delete(self, name: str) -> None:
        """Raises FailedPrecondition until it has ended."""
        with self._database.write(essential=True) as connection:
            self.delete_in(connection, name)

    def delete_in(self, connection: sa.Connection, name: str, detail: str = "") -> None:
        row = job_rows.find(connection, self._scope, name, lock=True)
        if row.state in UNFINISHED:
            raise FailedPrecondition(f"{name} has not ended; cancel it first", "name")
        for each in (*brackets.children(connection, name), row):
            job_rows.delete(connection, each.name)
        self._record(connection, pb.ACTION_DELETE, job_rows.to_job(row), detail)

    def checkpoints(self, name: str) -> Sequence[pb.Checkpoint]:
        query = sa.select(checkpoints.c.record).where(checkpoints.c.job == name)
        with self._database.read() as connection:
            job_rows.find(connection, self._scope, name, field="job")
            records = connection.scalars(query.order_by(checkpoints.c.number.desc()))
            return [pb.Checkpoint.FromString(record) for record in records]

    def trials(self, name: str) -> Sequence[pb.Trial]:
        """Best first. Trials that were still running when the job ended are shown as dropped."""
        with self._database.read() as connection:
            has_ended = job_rows.find(connection, self._scope, name, field="job").state not in UNFINISHED
            found = trials.best(connection, name, _LISTED_TRIALS)
        for trial in found:
            if has_ended and trial.state == pb.TRIAL_STATE_RUNNING:
                trial.state = pb.TRIAL_STATE_DROPPED
        return found

    def load_checkpoint(self, name: str, field: str = "name") -> Tensors:
        """Raises DataLoss."""
        job, number = parse_checkpoint(name, field)
        query = sa.select(checkpoints.c.blob).where(checkpoints.c.job == job, checkpoints.c.number == number)
        with self._database.read() as connection:
            key = connection.scalar(query.where(jobs.c.name == checkpoints.c.job, self._scope.owns(jobs)))
        if key is None:
            raise NotFound(f"no checkpoint named {name!r}; a job keeps only its newest ones", field)
        return self._files.read(key, "checkpoint")

    def count_by_state(self) -> dict[int, int]:
        with self._database.read() as connection:
            return dict(connection.execute(job_rows.COUNT_BY_STATE.where(self._scope.owns(jobs))).all())

    def _record(self, connection: sa.Connection, action: pb.Action, job: pb.Job, detail: str = "") -> None:
        record_event(connection, self._scope, action, job.name, model=job.model, detail=detail)


def _admit(connection: sa.Connection, scope: Scope, job: pb.Job, limits: Limits) -> int:
    """Check that what the job needs exists, and that the caller may queue more. Returns the job's turn."""
    pin_dataset(connection, scope, job.dataset, "dataset")
    if job.validation_dataset:
        pin_dataset(connection, scope, job.validation_dataset, "validation_dataset")
    if job.start_from and not is_checkpoint(job.start_from):
        source = parse_reference(job.start_from, "start_from")
        lock_model(connection, scope, source.model)
        resolve(connection, scope, source, "start_from")
    quota.require_room(connection, find_project(connection, scope.project, lock=True))
    limits.check("queued_jobs", queue.waiting(connection, scope) + 1, "queued jobs")
    return queue.next_turn(connection, scope, job.model)


def _with_positions(connection: sa.Connection, scope: Scope, rows: Sequence[Row]) -> list[pb.Job]:
    found = [job_rows.to_job(row) for row in rows]
    positions = queue.positions(connection, scope, rows)
    for row, job in zip(rows, found, strict=True):
        job.queue_position = positions.get(row.seq, 0)
    return found
