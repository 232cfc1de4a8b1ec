"""A job's row as a message, and back. Every change goes through `save`, which watchers notice."""

from typing import Any

import sqlalchemy as sa

from backprop import v1 as pb
from backprop.errors import NotFound
from backpropd.config.names import checked
from backpropd.store.schema import jobs, starting_layers
from backpropd.store.usage import UNFINISHED

Row = sa.Row[*tuple[Any, ...]]

_SELECT = sa.select(jobs).where(jobs.c.name == sa.bindparam("job"))
_LOCK = _SELECT.with_for_update()
_UPDATE = sa.update(jobs).where(jobs.c.name == sa.bindparam("job")).values(revision=jobs.c.revision + 1)


def find(connection: sa.Connection, name: str, *, lock: bool = False, field: str = "name") -> Row:
    row = connection.execute(_LOCK if lock else _SELECT, {"job": checked(name, field)}).first()
    if row is None:
        raise NotFound(f"no job named {name!r}", field)
    return row


def find_unfinished(connection: sa.Connection, name: str, resumes: int, *, lock: bool = False) -> Row | None:
    """None if the job has ended, or has been resumed again."""
    row = connection.execute(_LOCK if lock else _SELECT, {"job": name}).first()
    return row if row and row.state in UNFINISHED and row.resumes == resumes else None


def to_job(row: Row) -> pb.Job:
    job = pb.Job.FromString(row.record)
    job.progress.ParseFromString(row.progress)
    return job


def add_starting_layers(connection: sa.Connection, job: pb.Job) -> None:
    if spec := connection.scalar(sa.select(starting_layers.c.spec).where(starting_layers.c.job == job.name)):
        job.spec.MergeFromString(spec)


def columns_of(job: pb.Job) -> dict[str, Any]:
    return {
        "state": job.state,
        "attempt": job.attempt,
        "progress": job.progress.SerializeToString(),
        "record": job.SerializeToString(),
    }


def save(connection: sa.Connection, job: pb.Job, **columns: Any) -> None:
    update(connection, job.name, **columns_of(job), **columns)


def update(connection: sa.Connection, name: str, **columns: Any) -> None:
    connection.execute(_UPDATE, {"job": name, **columns})


def end(job: pb.Job, state: pb.JobState, error: str = "") -> None:
    job.state, job.error = state, error
    job.resumable = state != pb.JOB_STATE_SUCCEEDED
    job.progress.seconds_left = 0
    job.end_time.GetCurrentTime()


def reopen(job: pb.Job) -> None:
    job.state = pb.JOB_STATE_QUEUED
    for ending in ("error", "remedies", "resumable", "end_time"):
        job.ClearField(ending)
