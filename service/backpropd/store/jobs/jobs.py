"""The operations on jobs that users and runners call. The rows in the queued state are the job queue."""

from collections.abc import Collection, Sequence
from contextlib import nullcontext
from typing import NamedTuple

import sqlalchemy as sa

from backprop import v1 as pb
from backprop.errors import FailedPrecondition, NotFound
from backprop.wire import Array
from backpropd.config.limits import Limits
from backpropd.config.names import checked, is_checkpoint, parse_checkpoint, parse_reference
from backpropd.store.blobs.tensor_files import TensorFiles
from backpropd.store.blobs.tensors import Tensors
from backpropd.store.database.idempotency import IdempotencyKeys
from backpropd.store.database.interface import Database
from backpropd.store.database.pagination import read_page
from backpropd.store.database.schema import checkpoints, jobs, starting_layers
from backpropd.store.datasets import pin_dataset
from backpropd.store.in_use import UNFINISHED
from backpropd.store.jobs import brackets, history, job_rows, queue, trials
from backpropd.store.jobs.ticket import Ticket
from backpropd.store.models.versions import lock_model, resolve

_LISTED_TRIALS = 10_000
_VISIBLE = jobs.c.parent == ""
# A search whose children are running has an `origin`, and needs no worker of its own.
_ON_A_WORKER = (jobs.c.state == pb.JOB_STATE_RUNNING) & jobs.c.origin.is_(None)
_TICKETS = sa.select(jobs.c.name, jobs.c.memory_bytes, jobs.c.resumes).order_by(*queue.ORDER)


class JobChange(NamedTuple):
    """What a watcher is sent. `more_epochs` says whether later epochs are already stored."""

    job: pb.Job
    revision: int
    held: bool
    epochs: list[pb.Epoch]
    more_epochs: bool


class JobCounts(NamedTuple):
    """The job counts and progress that metrics and the dashboard show."""

    by_state: dict[int, int]
    running: list[pb.Progress]
    oldest_queued: pb.Job | None


class Jobs:
    """Methods that take a name raise NotFound."""

    def __init__(self, database: Database, files: TensorFiles) -> None:
        self._database = database
        self._files = files
        self.requests = IdempotencyKeys(database, "job")

    def add(
        self,
        job: pb.Job,
        limits: Limits,
        *,
        memory_bytes: int,
        useful_threads: int,
        start: Tensors | None = None,
        request_id: str = "",
        caller: str = "",
    ) -> pb.Job:
        """Queue the job.

        `start` is the model of the checkpoint to warm start from. The job stores its own copy, because the
        checkpoint may be pruned before the job runs.
        """
        layers = pb.TrainingSpec(layers=job.spec.layers).SerializeToString()
        del job.spec.layers[:]

        with nullcontext() if start is None else self._files.adding("model", start) as blob:

            def insert(connection: sa.Connection) -> str:
                turn = _admit(connection, job, caller, limits)
                if blob:
                    blob.keep(connection)
                seq = job_rows.insert(
                    connection,
                    job,
                    blob=blob and blob.key,
                    caller=caller,
                    turn=turn,
                    memory_bytes=memory_bytes,
                    useful_threads=useful_threads,
                )
                if layers:
                    connection.execute(sa.insert(starting_layers), {"job": job.name, "spec": layers})
                job.queue_position = queue.position(connection, turn, seq)
                return job.name

            name = self.requests.once(request_id, insert)
        job.spec.MergeFromString(layers)
        return job if name == job.name else self.get(name)

    def get(self, name: str) -> pb.Job:
        with self._database.read() as connection:
            [job] = _with_positions(connection, [job_rows.find(connection, name)])
            job_rows.add_starting_layers(connection, job)
        return job

    def list(self, request: pb.ListJobsRequest) -> pb.ListJobsResponse:
        query = sa.select(*queue.ORDER, jobs.c.state, jobs.c.record, jobs.c.progress).where(_VISIBLE)
        if request.state:
            query = query.where(jobs.c.state == request.state)
        if request.model:
            query = query.where(jobs.c.model == checked(request.model, "model"))
        with self._database.read() as connection:
            rows, token = read_page(connection, query, jobs.c.seq, request)
            page = _with_positions(connection, rows)
        for job in page:
            job.ClearField("findings")
            job.ClearField("requested_spec")
        return pb.ListJobsResponse(jobs=page, next_page_token=token)

    def change(self, name: str, after_epoch: int | None) -> JobChange:
        """The job and its epochs after `after_epoch`, from one snapshot. None asks for no epochs."""
        with self._database.read() as connection:
            row = job_rows.find(connection, name)
            [job] = _with_positions(connection, [row])
            if after_epoch is None:
                return JobChange(job, row.revision, row.held, [], False)
            table, more = history.read(connection, name, after_epoch, whole=False)
        return JobChange(job, row.revision, row.held, history.to_epochs(table), more)

    def history(self, name: str) -> Array:
        """Rows of (epoch, training loss, validation loss, metric), with NaN for unset."""
        with self._database.read() as connection:
            return history.read(connection, checked(name, "name"), 0, whole=True)[0]

    def revisions(self, names: Collection[str]) -> dict[str, int]:
        with self._database.read() as connection:
            rows = connection.execute(sa.select(jobs.c.name, jobs.c.revision).where(jobs.c.name.in_(names)))
            return {row.name: row.revision for row in rows}

    def cancel(self, name: str) -> None:
        with self._database.write(essential=True) as connection:
            job = job_rows.to_job(job_rows.find(connection, name, lock=True))
            if job.state in UNFINISHED:
                job_rows.end(job, pb.JOB_STATE_CANCELLED)
                job_rows.save(connection, job)
                brackets.stop(connection, name)

    def resume(self, name: str, limits: Limits) -> Ticket:
        """Raises FailedPrecondition if the job succeeded, or its dataset or starting version was deleted."""
        with self._database.write() as connection:
            row = job_rows.find(connection, name, lock=True)
            job = job_rows.to_job(row)
            if job.state in UNFINISHED:
                return Ticket(name, row.memory_bytes, row.resumes)
            if job.state == pb.JOB_STATE_SUCCEEDED:
                raise FailedPrecondition(f"{name} has succeeded; start a new job from {job.version}", "name")
            try:
                turn = _admit(connection, job, row.caller, limits)
            except NotFound as error:
                raise FailedPrecondition(f"{name} cannot be resumed: there is {error}", "name") from error
            job_rows.reopen(job)
            job_rows.save(
                connection, job, turn=turn, resumes=row.resumes + 1, crashes=0, interruptions=0, origin=None
            )
            return Ticket(name, row.memory_bytes, row.resumes + 1)

    def delete(self, name: str) -> None:
        """Raises FailedPrecondition until it has ended."""
        with self._database.write(essential=True) as connection:
            row = job_rows.find(connection, name, lock=True)
            if row.state in UNFINISHED:
                raise FailedPrecondition(f"{name} has not ended; cancel it first", "name")
            for each in (*brackets.children(connection, name), row):
                job_rows.delete(connection, each.name)

    def checkpoints(self, name: str) -> Sequence[pb.Checkpoint]:
        query = sa.select(checkpoints.c.record).where(checkpoints.c.job == name)
        with self._database.read() as connection:
            job_rows.find(connection, name, field="job")
            records = connection.scalars(query.order_by(checkpoints.c.number.desc()))
            return [pb.Checkpoint.FromString(record) for record in records]

    def trials(self, name: str) -> Sequence[pb.Trial]:
        """Best first. Trials that were still running when the job ended are shown as dropped."""
        with self._database.read() as connection:
            has_ended = job_rows.find(connection, name, field="job").state not in UNFINISHED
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
            key = connection.scalar(query)
        if key is None:
            raise NotFound(f"no checkpoint named {name!r}; a job keeps only its newest ones", field)
        return self._files.read(key, "checkpoint")

    def running(self) -> Sequence[Ticket]:
        """The jobs in the running state, including those whose worker has vanished."""
        return self._tickets(_TICKETS.where(_ON_A_WORKER))

    def queued(self, count: int) -> Sequence[Ticket]:
        """The head of the queue."""
        return self._tickets(_TICKETS.where(queue.QUEUED).limit(count))

    def current(self, ticket: Ticket) -> Ticket | None:
        """The ticket with the job's latest memory estimate. None if the ticket is out of date."""
        with self._database.read() as connection:
            row = job_rows.find_unfinished(connection, ticket.name, ticket.resumes)
        return ticket._replace(memory_bytes=row.memory_bytes) if row else None

    def count_by_state(self) -> JobCounts:
        with self._database.read() as connection:
            by_state = sa.select(jobs.c.state, sa.func.count()).where(_VISIBLE).group_by(jobs.c.state)
            counts = connection.execute(by_state).all()
            running = connection.scalars(sa.select(jobs.c.progress).where(_ON_A_WORKER))
            progress = [pb.Progress.FromString(record) for record in running]
            queued = sa.select(jobs).where(queue.QUEUED).order_by(jobs.c.seq)
            oldest = connection.execute(queued.limit(1)).first()
        return JobCounts(dict(counts), progress, job_rows.to_job(oldest) if oldest else None)

    def _tickets(self, query: sa.Select[str, int, int]) -> Sequence[Ticket]:
        with self._database.read() as connection:
            return [Ticket(*row) for row in connection.execute(query)]


def _admit(connection: sa.Connection, job: pb.Job, caller: str, limits: Limits) -> int:
    """Check that the caller may queue more, and that what the job needs exists. Returns the job's turn."""
    limits.check("queued_jobs", queue.waiting(connection, caller) + 1, "queued jobs")
    pin_dataset(connection, job.dataset, "dataset")
    if job.validation_dataset:
        pin_dataset(connection, job.validation_dataset, "validation_dataset")
    if job.start_from and not is_checkpoint(job.start_from):
        source = parse_reference(job.start_from, "start_from")
        lock_model(connection, source.model)
        resolve(connection, source, "start_from")
    return queue.next_turn(connection, caller, job.model)


def _with_positions(connection: sa.Connection, rows: Sequence[job_rows.Row]) -> list[pb.Job]:
    found = [job_rows.to_job(row) for row in rows]
    positions = queue.positions(connection, rows)
    for row, job in zip(rows, found, strict=True):
        job.queue_position = positions.get(row.seq, 0)
    return found
