"""Projects, with their quotas and what they use."""

import time
from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from backprop import v1 as pb
from backprop.errors import AlreadyExists, FailedPrecondition, InvalidArgument
from backprop.text import counted
from backpropd.config.names import DEFAULT_PROJECT, checked
from backpropd.store.blobs.quota import stored_bytes
from backpropd.store.database.interface import Database
from backpropd.store.database.pagination import read_page
from backpropd.store.database.schema import datasets, jobs, projects, versions
from backpropd.store.events import record_event
from backpropd.store.jobs import fair_share, queue
from backpropd.store.jobs.job_rows import VISIBLE
from backpropd.store.scope import Row, Scope, find_project, missing_project

_PROJECTS = sa.select(projects)
_QUOTAS = ("max_running_jobs", "max_stored_bytes")


class Projects:
    """Methods that take a name raise NotFound. With `only`, no other project exists for the caller."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, project: pb.Project, actor: str) -> pb.Project:
        name = checked(project.name, "name")
        quotas = _checked_quotas({quota: getattr(project, quota) for quota in _QUOTAS})
        try:
            with self._database.write() as connection:
                connection.execute(sa.insert(projects), {"name": name, "create_time": time.time(), **quotas})
                _record(connection, pb.ACTION_CREATE_PROJECT, name, actor, quotas)
                return _get(connection, name)
        except sa.exc.IntegrityError:
            raise AlreadyExists(f"there is already a project named {name!r}", "name") from None

    def get(self, name: str, only: str) -> pb.Project:
        checked(name, "name")
        if only and name != only:
            raise missing_project(name)
        with self._database.read() as connection:
            return _get(connection, name)

    def list(self, request: pb.ListProjectsRequest, only: str) -> pb.ListProjectsResponse:
        filters = {"name": only} if only else {}
        with self._database.read() as connection:
            rows, token = read_page(connection, _PROJECTS, projects.c.seq, request, **filters)
            return pb.ListProjectsResponse(projects=_with_use(connection, rows), next_page_token=token)

    def update(self, request: pb.UpdateProjectRequest, actor: str) -> pb.Project:
        name = checked(request.name, "name")
        given = {field.name: value for field, value in request.ListFields() if field.name in _QUOTAS}
        _checked_quotas(given)
        with self._database.write(essential=True) as connection:
            row = find_project(connection, name, lock=True)
            if changed := {quota: value for quota, value in given.items() if value != getattr(row, quota)}:
                connection.execute(sa.update(projects).where(projects.c.name == name).values(changed))
                _record(connection, pb.ACTION_UPDATE_PROJECT, name, actor, changed)
            return _get(connection, name)

    def delete(self, name: str, actor: str) -> None:
        """Raises FailedPrecondition unless it is empty."""
        if checked(name, "name") == DEFAULT_PROJECT:
            raise FailedPrecondition(f"the project {name!r} cannot be deleted", "name")
        with self._database.write(essential=True) as connection:
            find_project(connection, name, lock=True)
            if held := _contents(connection, Scope(name)):
                raise FailedPrecondition(f"project {name!r} still holds {held}; delete those first", "name")
            connection.execute(sa.delete(projects).where(projects.c.name == name))
            _record(connection, pb.ACTION_DELETE_PROJECT, name, actor, {})


def _checked_quotas(quotas: dict[str, int]) -> dict[str, int]:
    for quota, value in quotas.items():
        if value < 0:
            raise InvalidArgument(f"{quota} cannot be negative; 0 means no quota", quota)
    return quotas


def _record(
    connection: sa.Connection, action: pb.Action, name: str, actor: str, quotas: Mapping[str, int]
) -> None:
    detail = ", ".join(f"{quota}={value or 'none'}" for quota, value in quotas.items())
    record_event(connection, Scope(name, actor), action, name, detail=detail)


def _contents(connection: sa.Connection, scope: Scope) -> str:
    """Such as "2 datasets, 1 job". Empty if the project is."""
    kinds = {
        "dataset": scope.owns(datasets),
        "job": scope.owns(jobs) & VISIBLE,
        "version": scope.owns(versions),
    }
    counts = {noun: connection.scalar(sa.select(sa.func.count()).where(rows)) for noun, rows in kinds.items()}
    return ", ".join(counted(count, noun) for noun, count in counts.items() if count)


def _get(connection: sa.Connection, name: str) -> pb.Project:
    return _with_use(connection, [find_project(connection, name)])[0]


def _with_use(connection: sa.Connection, rows: Sequence[Row]) -> list[pb.Project]:
    names = [row.name for row in rows]
    stored = stored_bytes(connection, names)
    running = fair_share.running_by_project(connection)
    waiting = sa.select(jobs.c.project, sa.func.count()).where(
        queue.QUEUED, VISIBLE, jobs.c.project.in_(names)
    )
    queued = dict(connection.execute(waiting.group_by(jobs.c.project)).all())
    found = []
    for row in rows:
        project = pb.Project(
            name=row.name,
            max_running_jobs=row.max_running_jobs,
            max_stored_bytes=row.max_stored_bytes,
            running_jobs=running[row.name].charged,
            queued_jobs=queued.get(row.name, 0),
            stored_bytes=stored[row.name],
        )
        project.create_time.FromMicroseconds(int(row.create_time * 1e6))
        found.append(project)
    return found
