"""The order of a project's jobs: start-time fair queueing between callers, first in, first out for each.

A job's turn is one more than that of its caller's last queued job or, if there is none, than that of the
queue's head. So a new caller waits for at most two jobs of each other caller, and no job starves. Without
tokens to identify callers, each model counts as a caller.
"""

from collections.abc import Sequence

import sqlalchemy as sa

from backprop import v1 as pb
from backpropd.store.database.schema import jobs
from backpropd.store.scope import Row, Scope

QUEUED = jobs.c.state == pb.JOB_STATE_QUEUED
ORDER = (jobs.c.turn, jobs.c.seq)

_IN_PROJECT = jobs.c.project == sa.bindparam("project")
QUEUED_IN_PROJECT = QUEUED & _IN_PROJECT
_RUNNING_IN_PROJECT = (jobs.c.state == pb.JOB_STATE_RUNNING) & _IN_PROJECT
_OF_CALLER = QUEUED_IN_PROJECT & (jobs.c.caller == sa.bindparam("caller"))
_WAITING = sa.select(sa.func.count()).where(_OF_CALLER)
_HEAD = sa.func.coalesce(
    sa.select(sa.func.min(jobs.c.turn)).where(QUEUED_IN_PROJECT).scalar_subquery(),
    sa.select(sa.func.max(jobs.c.turn)).where(_RUNNING_IN_PROJECT).scalar_subquery(),
    0,
)
_LAST_OF_CALLER, _LAST_OF_MODEL = (
    sa.select(sa.func.coalesce(sa.select(sa.func.max(jobs.c.turn)).where(same).scalar_subquery(), _HEAD))
    for same in (_OF_CALLER, _OF_CALLER & (jobs.c.model == sa.bindparam("model")))
)
_AHEAD = sa.select(sa.func.count()).where(
    QUEUED_IN_PROJECT,
    sa.tuple_(*ORDER) < sa.tuple_(*(sa.bindparam(name, type_=sa.BigInteger) for name in ("turn", "seq"))),
)


def waiting(connection: sa.Connection, scope: Scope) -> int:
    """How many jobs the caller has queued."""
    return connection.execute(_WAITING, {"project": scope.project, "caller": scope.caller}).scalar_one()


def next_turn(connection: sa.Connection, scope: Scope, model: str) -> int:
    last = _LAST_OF_CALLER if scope.caller else _LAST_OF_MODEL
    values = {"project": scope.project, "caller": scope.caller, "model": model}
    return int(connection.execute(last, values).scalar_one()) + 1


def position(connection: sa.Connection, scope: Scope, turn: int, seq: int) -> int:
    """A job's position among the project's queued jobs, from 1."""
    return connection.execute(_AHEAD, {"project": scope.project, "turn": turn, "seq": seq}).scalar_one() + 1


def positions(connection: sa.Connection, scope: Scope, rows: Sequence[Row]) -> dict[int, int]:
    """The position of each queued row, by `seq`."""
    keys = [(row.turn, row.seq) for row in rows if row.state == pb.JOB_STATE_QUEUED]
    if not keys:
        return {}
    first, last = min(keys), max(keys)
    in_order: Sequence[int] = [first[1]]
    if first < last:
        between = sa.select(jobs.c.seq).where(sa.tuple_(*ORDER) >= first, sa.tuple_(*ORDER) <= last)
        in_order = connection.scalars(between.where(QUEUED, scope.owns(jobs)).order_by(*ORDER)).all()
    return {seq: number for number, seq in enumerate(in_order, position(connection, scope, *first))}
