"""The rows of a search's trials. Callers that write must have locked the search in their transaction."""

import math
from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from backprop import v1 as pb
from backpropd.store.blobs.tensor_files import NewBlob, discard
from backpropd.store.database.schema import trials

DEFAULT = 1  # the number of the trial with the job's own settings
_TIERS = (pb.TRIAL_STATE_SUCCEEDED, pb.TRIAL_STATE_DROPPED, pb.TRIAL_STATE_RUNNING, pb.TRIAL_STATE_FAILED)
_RUNNING = _TIERS.index(pb.TRIAL_STATE_RUNNING)
_LEADERS = 5
_RANK = (trials.c.tier, trials.c.score, trials.c.number)


def best(connection: sa.Connection, job: str, count: int) -> list[pb.Trial]:
    return _read(connection, _of(job).order_by(*_RANK).limit(count))


def leaders(connection: sa.Connection, job: str) -> list[pb.Trial]:
    return _read(connection, _of(job).where(trials.c.tier < _RUNNING).order_by(*_RANK).limit(_LEADERS))


def of_bracket(connection: sa.Connection, job: str, bracket: int) -> list[pb.Trial]:
    return _read(connection, _of(job).where(trials.c.bracket == bracket))


def record(connection: sa.Connection, job: str, bracket: int, current: Sequence[pb.Trial]) -> int:
    """Insert or update the trials. Returns how many of them have ended since they were last recorded."""
    earlier = {trial.number: trial for trial in of_bracket(connection, job, bracket)}
    ended = 0
    for trial in current:
        before = earlier.get(trial.number)
        if trial == before:
            continue
        if trial.state != pb.TRIAL_STATE_RUNNING and (not before or before.state != trial.state):
            ended += 1
        row = {"tier": _TIERS.index(trial.state), "score": _score(trial), "record": trial.SerializeToString()}
        if before:
            connection.execute(sa.update(trials).where(_numbered(job, trial.number)).values(row))
        else:
            connection.execute(
                sa.insert(trials), row | {"job": job, "number": trial.number, "bracket": bracket}
            )
    return ended


def keep_result(connection: sa.Connection, job: str, number: int, blob: NewBlob, limit: int) -> None:
    """Store a trial's result. Only the default's and the `limit` best are kept, in any order of arrival."""
    blob.keep(connection)
    connection.execute(sa.update(trials).where(_numbered(job, number)).values(blob=blob.key))
    others = [kept for kept in results(connection, job) if kept != DEFAULT]
    forget_results(connection, job, others[limit:])


def results(connection: sa.Connection, job: str) -> dict[int, str]:
    """The blob of each trial that has one, best first."""
    query = sa.select(trials.c.number, trials.c.blob).where(trials.c.job == job, trials.c.blob.is_not(None))
    return {row.number: row.blob for row in connection.execute(query.order_by(*_RANK))}


def forget_results(connection: sa.Connection, job: str, numbers: Sequence[int]) -> None:
    if numbers:
        chosen = (trials.c.job == job) & trials.c.number.in_(numbers)
        discard(connection, connection.scalars(sa.select(trials.c.blob).where(chosen)).all())
        connection.execute(sa.update(trials).where(chosen).values(blob=None))


def set_weights(connection: sa.Connection, job: str, weights: Mapping[int, float]) -> None:
    for trial in _read(connection, _of(job).where(trials.c.number.in_(weights))):
        trial.weight = weights[trial.number]
        changed = sa.update(trials).where(_numbered(job, trial.number))
        connection.execute(changed.values(record=trial.SerializeToString()))


def _score(trial: pb.Trial) -> float:
    known = [getattr(trial, name) for name in ("score", "first_score") if trial.HasField(name)]
    return known[0] if known and not math.isnan(known[0]) else math.inf


def _of(job: str) -> sa.Select[bytes]:
    return sa.select(trials.c.record).where(trials.c.job == job)


def _numbered(job: str, number: int) -> sa.ColumnElement[bool]:
    return (trials.c.job == job) & (trials.c.number == number)


def _read(connection: sa.Connection, query: sa.Select[bytes]) -> list[pb.Trial]:
    return [pb.Trial.FromString(record) for record in connection.scalars(query)]
