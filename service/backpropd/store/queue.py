"""The order of the queued jobs: each caller's in the order given, and the callers by turns.

A job gets the turn after that of its caller's last one, or after that of the queue's head. So a newcomer
waits for at most two jobs of each other caller, and only so many can ever pass a job. This is start-time fair
queueing. Where there are no tokens to tell callers by, models take turns instead.
"""

from collections.abc import Sequence

import sqlalchemy as sa

from backprop import v1 as pb
from backpropd.store.job_rows import Row
from backpropd.store.schema import jobs

QUEUED = jobs.c.state == pb.JOB_STATE_QUEUED
ORDER = (jobs.c.turn, jobs.c.seq)

_OF_CALLER = QUEUED & (jobs.c.caller == sa.bindparam("caller"))
_WAITING = sa.select(sa.func.count()).where(_OF_CALLER)
_HEAD = sa.func.coalesce(
    sa.select(sa.func.min(jobs.c.turn)).where(QUEUED).scalar_subquery(),
    sa.select(sa.func.max(jobs.c.turn)).where(jobs.c.state == pb.JOB_STATE_RUNNING).scalar_subquery(),
    0,
)
_LAST_OF_CALLER, _LAST_OF_MODEL = (
    sa.select(sa.func.coalesce(sa.select(sa.func.max(jobs.c.turn)).where(own).scalar_subquery(), _HEAD))
    for own in (_OF_CALLER, _OF_CALLER & (jobs.c.model == sa.bindparam("model")))
)
_AHEAD = sa.select(sa.func.count()).where(
    QUEUED,
    sa.tuple_(*ORDER) < sa.tuple_(*(sa.bindparam(name, type_=sa.BigInteger) for name in ("turn", "seq"))),
)


def waiting(connection: sa.Connection, caller: str) -> int:
    return connection.execute(_WAITING, {"caller": caller}).scalar_one()


def next_turn(connection: sa.Connection, caller: str, model: str) -> int:
    last = _LAST_OF_CALLER if caller else _LAST_OF_MODEL
    return int(connection.execute(last, {"caller": caller, "model": model}).scalar_one()) + 1


def position(connection: sa.Connection, turn: int, seq: int) -> int:
    """From 1."""
    return connection.execute(_AHEAD, {"turn": turn, "seq": seq}).scalar_one() + 1


def positions(connection: sa.Connection, rows: Sequence[Row]) -> dict[int, int]:
    """Those of the rows that are queued, by `seq`."""
    places = [(row.turn, row.seq) for row in rows if row.state == pb.JOB_STATE_QUEUED]
    if not places:
        return {}
    first, last = min(places), max(places)
    line: Sequence[int] = [first[1]]
    if first < last:
        between = sa.select(jobs.c.seq).where(QUEUED, sa.tuple_(*ORDER) >= first, sa.tuple_(*ORDER) <= last)
        line = connection.scalars(between.order_by(*ORDER)).all()
    return {seq: place for place, seq in enumerate(line, position(connection, *first))}
