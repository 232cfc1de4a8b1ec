"""Whose records a call may touch, and in whose name."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from backprop.errors import NotFound
from backpropd.store.database.pagination import PageRequest, Query, read_page
from backpropd.store.database.schema import projects

Row = sa.Row[*tuple[Any, ...]]

_PROJECT = sa.select(projects).where(projects.c.name == sa.bindparam("project"))
_LOCKED_PROJECT = _PROJECT.with_for_update()


class Scope(NamedTuple):
    project: str
    actor: str = ""  # as the audit log names the caller
    caller: str = ""  # identifies the token, for turns in the queue

    def owns(self, table: sa.Table) -> sa.ColumnElement[bool]:
        return table.c.project == self.project

    def read_page(
        self,
        connection: sa.Connection,
        query: Query,
        order: sa.Column[Any],
        request: PageRequest,
        **equal: object,
    ) -> tuple[Sequence[Row], str]:
        """A page of the project's rows, and the next page's token. Raises NotFound if there is no project."""
        rows, token = read_page(connection, query, order, request, project=self.project, **equal)
        if not rows:
            find_project(connection, self.project)
        return rows, token

    def missing(self, connection: sa.Connection, message: str, field: str) -> NotFound:
        """The error for a name that the project lacks. If the project is missing too, that is the cause."""
        if connection.execute(_PROJECT, {"project": self.project}).first() is None:
            return missing_project(self.project)
        return NotFound(message, field)


def find_project(connection: sa.Connection, name: str, *, lock: bool = False) -> Row:
    """Raises NotFound.

    The lock serialises the uses of the project's quotas, and keeps it from being deleted. To prevent
    deadlocks, take it after those of jobs, datasets and models.
    """
    row = connection.execute(_LOCKED_PROJECT if lock else _PROJECT, {"project": name}).first()
    if row is None:
        raise missing_project(name)
    return row


def missing_project(name: str) -> NotFound:
    return NotFound(f"no project named {name!r}", "project")
