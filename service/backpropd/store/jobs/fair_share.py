"""How projects share the workers. `queue.py` orders the jobs within a project.

A free worker goes to the project that is using the fewest, and among those to the one whose last job started
longest ago. A project at its quota is passed over.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import sqlalchemy as sa

from backprop import v1 as pb
from backpropd.store.database.schema import jobs, projects
from backpropd.store.jobs import queue
from backpropd.store.jobs.ticket import Ticket
from backpropd.store.scope import Row, find_project

TICKETS = sa.select(jobs.c.name, jobs.c.memory_bytes, jobs.c.resumes).order_by(*queue.ORDER)

_RUNNING = sa.select(jobs.c.project, jobs.c.name, jobs.c.parent, jobs.c.origin).where(
    jobs.c.state == pb.JOB_STATE_RUNNING
)
_WAITING_PROJECTS = (
    sa.select(projects.c.name, projects.c.max_running_jobs)
    .where(sa.exists().where(queue.QUEUED, jobs.c.project == projects.c.name))
    .order_by(projects.c.last_start, projects.c.seq)
)
_HEAD = TICKETS.where(queue.QUEUED_IN_PROJECT).limit(sa.bindparam("count"))
_NEXT_CHILD = TICKETS.where(queue.QUEUED_IN_PROJECT, jobs.c.caller == sa.bindparam("search")).limit(1)
_NOTE_START = (
    sa.update(projects)
    .where(projects.c.name == sa.bindparam("project"))
    .values(last_start=sa.select(sa.func.max(projects.alias().c.last_start) + 1).scalar_subquery())
)


class OverQuota(Exception):
    """The job's project is running as many jobs as it may. The job stays queued."""


@dataclass
class Running:
    """What one project is running."""

    workers: int = 0
    idle_searches: set[str] = field(default_factory=set)  # those with no child on a worker

    @property
    def charged(self) -> int:
        """What counts against the quota. A search keeps its place between two of its children."""
        return self.workers + len(self.idle_searches)


class Waiting(NamedTuple):
    ticket: Ticket
    share: int  # how many workers its project has once its earlier jobs have started


def running_by_project(connection: sa.Connection) -> defaultdict[str, Running]:
    found: defaultdict[str, Running] = defaultdict(Running)
    rows = connection.execute(_RUNNING).all()
    busy_searches = {row.parent for row in rows}
    for row in rows:
        if row.origin is None:
            found[row.project].workers += 1
        elif row.name not in busy_searches:
            found[row.project].idle_searches.add(row.name)
    return found


def head(connection: sa.Connection, count: int) -> list[Waiting]:
    """The next jobs to start, over all projects."""
    running = running_by_project(connection)
    waiting_projects = connection.execute(_WAITING_PROJECTS).all()
    found: list[Waiting] = []
    served = 0
    for project in sorted(waiting_projects, key=lambda project: running[project.name].workers):
        own = running[project.name]
        tickets = _within_quota(connection, project, own, count)
        found += [Waiting(ticket, share) for share, ticket in enumerate(tickets, own.workers)]
        served += bool(tickets)
        if served >= count:
            break
    return sorted(found, key=lambda waiting: waiting.share)[:count]


def take_worker(connection: sa.Connection, job: Row) -> None:
    """Call this in the transaction that starts a queued job. Locks the project. Raises OverQuota."""
    if quota := find_project(connection, job.project, lock=True).max_running_jobs:
        own = running_by_project(connection)[job.project]
        if own.charged >= quota and job.parent not in own.idle_searches:
            raise OverQuota
    connection.execute(_NOTE_START, {"project": job.project})


def _within_quota(connection: sa.Connection, project: Row, own: Running, count: int) -> Sequence[Ticket]:
    """The project's next jobs, as far as they can all start."""
    head = [Ticket(*row) for row in connection.execute(_HEAD, {"project": project.name, "count": count})]
    if not project.max_running_jobs:
        return head
    reserved = [
        Ticket(*row)
        for search in sorted(own.idle_searches)[:count]
        for row in connection.execute(_NEXT_CHILD, {"project": project.name, "search": search})
    ]
    free = max(project.max_running_jobs - own.charged, 0)
    return reserved + [ticket for ticket in head if ticket not in reserved][:free]
