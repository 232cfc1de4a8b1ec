"""The audit log. An event is committed with its change, and then repeated in the server's log."""

import sqlalchemy as sa
import structlog

from backprop import v1 as pb
from backprop.enums import enum_names
from backpropd.config.names import checked
from backpropd.store.database.after_commit import after_commit
from backpropd.store.database.interface import Database
from backpropd.store.database.pagination import read_page
from backpropd.store.database.schema import events
from backpropd.store.scope import Scope, find_project

_ACTIONS = enum_names(pb.Action.DESCRIPTOR)
_RECORDS = sa.select(events.c.record)


def record_event(
    connection: sa.Connection,
    scope: Scope,
    action: pb.Action,
    resource: str,
    *,
    model: str = "",
    detail: str = "",
) -> None:
    about = {"actor": scope.actor, "resource": resource, "model": model, "detail": detail}
    event = pb.Event(action=action, actor=scope.actor, resource=resource, model=model, detail=detail)
    event.time.GetCurrentTime()
    row = {"project": scope.project, "model": model, "record": event.SerializeToString()}
    connection.execute(sa.insert(events), row)
    log = structlog.get_logger()
    after_commit(
        connection, lambda: log.info("audit", project=scope.project, action=_ACTIONS[action], **about)
    )


class Events:
    def __init__(self, database: Database, scope: Scope) -> None:
        self._database = database
        self._scope = scope

    def list(self, request: pb.ListEventsRequest) -> pb.ListEventsResponse:
        """Also those of a project that was deleted."""
        project = self._scope.project
        filters = {"model": checked(request.model, "model")} if request.model else {}
        with self._database.read() as connection:
            rows, token = read_page(connection, _RECORDS, events.c.seq, request, project=project, **filters)
            if not rows and not connection.scalar(sa.select(sa.exists().where(self._scope.owns(events)))):
                find_project(connection, project)
        page = [pb.Event.FromString(row.record) for row in rows]
        return pb.ListEventsResponse(events=page, next_page_token=token)
