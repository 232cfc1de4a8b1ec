"""The jobs of all projects, as runners, watchers and metrics need them. No caller sees these."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from backprop import v1 as pb
from backpropd.store.database.interface import Database
from backpropd.store.database.schema import jobs
from backpropd.store.jobs import fair_share, job_rows, queue
from backpropd.store.jobs.ticket import Ticket

# A search whose children are running has an `origin`, and needs no worker of its own.
_ON_A_WORKER = (jobs.c.state == pb.JOB_STATE_RUNNING) & jobs.c.origin.is_(None)


class JobCounts(NamedTuple):
    """The job counts and progress that metrics show."""

    by_state: dict[int, int]
    running: list[pb.Progress]
    oldest_queued: pb.Job | None


class Schedule:
    def __init__(self, database: Database) -> None:
        self._database = database

    def running(self) -> Sequence[Ticket]:
        """The jobs in the running state, including those whose worker has vanished."""
        with self._database.read() as connection:
            return [Ticket(*row) for row in connection.execute(fair_share.TICKETS.where(_ON_A_WORKER))]

    def head(self, count: int) -> Sequence[fair_share.Waiting]:
        """The next jobs to start."""
        with self._database.read() as connection:
            return fair_share.head(connection, count)

    def queued(self, count: int) -> Sequence[Ticket]:
        return [waiting.ticket for waiting in self.head(count)]

    def overtaker(self, ticket: Ticket) -> Ticket | None:
        """The job that the next worker is due to, if it is a later one of another project that has none."""
        with self._database.read() as connection:
            own = job_rows.find_unfinished(connection, ticket.name, ticket.resumes)
            head = fair_share.head(connection, 1)
            if own is None or own.state != pb.JOB_STATE_QUEUED or not head or head[0].share:
                return None
            due = job_rows.find_any(connection, head[0].ticket.name)
        return head[0].ticket if due and due.project != own.project and due.seq > own.seq else None

    def current(self, ticket: Ticket) -> Ticket | None:
        """The ticket with the job's latest memory estimate. None if the ticket is out of date."""
        with self._database.read() as connection:
            row = job_rows.find_unfinished(connection, ticket.name, ticket.resumes)
        return ticket._replace(memory_bytes=row.memory_bytes) if row else None

    def revisions(self, names: Collection[str]) -> dict[str, int]:
        with self._database.read() as connection:
            rows = connection.execute(sa.select(jobs.c.name, jobs.c.revision).where(jobs.c.name.in_(names)))
            return {row.name: row.revision for row in rows}

    def counts(self) -> JobCounts:
        with self._database.read() as connection:
            by_state = dict(connection.execute(job_rows.COUNT_BY_STATE).all())
            running = connection.scalars(sa.select(jobs.c.progress).where(_ON_A_WORKER))
            progress = [pb.Progress.FromString(record) for record in running]
            queued = sa.select(jobs).where(queue.QUEUED).order_by(jobs.c.seq)
            oldest = connection.execute(queued.limit(1)).first()
        return JobCounts(by_state, progress, job_rows.to_job(oldest) if oldest else None)
