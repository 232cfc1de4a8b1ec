"""Reads and writes rows of the `jobs` table. Every change goes through `update`, which watchers notice."""

from typing import Any

import sqlalchemy as sa

from backprop import v1 as pb
from backpropd.config.names import checked
from backpropd.store.blobs.tensor_files import delete_with_blobs
from backpropd.store.database.schema import checkpoints, epochs, jobs, starting_layers, trials
from backpropd.store.in_use import UNFINISHED
from backpropd.store.scope import Row, Scope
from backpropd.store.tags import tags_column

VISIBLE = jobs.c.parent == ""  # a search's children are hidden from users
COUNT_BY_STATE = sa.select(jobs.c.state, sa.func.count()).where(VISIBLE).group_by(jobs.c.state)

_SELECT = sa.select(jobs).where(jobs.c.name == sa.bindparam("job"))
_LOCK = _SELECT.with_for_update()
_SELECT_OWN = _SELECT.where(VISIBLE, jobs.c.project == sa.bindparam("project"))
_LOCK_OWN = _SELECT_OWN.with_for_update()
_UPDATE = sa.update(jobs).where(jobs.c.name == sa.bindparam("job")).values(revision=jobs.c.revision + 1)


def child_name(parent: str, bracket: int) -> str:
    return f"{parent}.{bracket}"


def visible_name(name: str) -> str:
    """A job's own name or, for a child, its search's."""
    return name.partition(".")[0]


def find(
    connection: sa.Connection, scope: Scope, name: str, *, lock: bool = False, field: str = "name"
) -> Row:
    """Find a job by the name that a user gave. Raises NotFound."""
    values = {"job": checked(name, field), "project": scope.project}
    row = connection.execute(_LOCK_OWN if lock else _SELECT_OWN, values).first()
    if row is None:
        raise scope.missing(connection, f"no job named {name!r}", field)
    return row


def search_of(connection: sa.Connection, child: Row) -> Row:
    return find(connection, scope_of(child), child.parent)


def scope_of(row: Row) -> Scope:
    """A job acts in its project, in the name of whoever submitted it."""
    return Scope(row.project, row.actor, row.caller)


def find_any(connection: sa.Connection, name: str, *, lock: bool = False) -> Row | None:
    """Find a job or a search's child. Locking a child locks its search first, which prevents deadlocks."""
    parent, is_child, _ = name.partition(".")
    if lock and is_child:
        connection.execute(_LOCK, {"job": parent}).all()
    return connection.execute(_LOCK if lock else _SELECT, {"job": name}).first()


def find_unfinished(connection: sa.Connection, name: str, resumes: int, *, lock: bool = False) -> Row | None:
    """None if the job has ended, has been resumed again, or is a search that its children are running."""
    row = find_any(connection, name, lock=lock)
    if row and row.state in UNFINISHED and row.resumes == resumes and row.origin is None:
        return row
    return None


def insert(connection: sa.Connection, scope: Scope, job: pb.Job, **columns: Any) -> int:
    """Queue the job. Returns its `seq`."""
    job.state = pb.JOB_STATE_QUEUED
    job.create_time.GetCurrentTime()
    row = columns_of(job) | dict.fromkeys(("revision", "resumes", "crashes", "interruptions"), 0) | columns
    for column in ("name", "model", "dataset", "validation_dataset", "start_from"):
        row[column] = getattr(job, column)
    keys: Any = connection.execute(
        sa.insert(jobs), row | scope._asdict() | {"held": False, "tags": tags_column(job.tags)}
    ).inserted_primary_key
    return int(keys.seq)


def delete(connection: sa.Connection, name: str) -> None:
    """Delete a job with its checkpoints, trials, epochs and blobs. A search's children are not deleted."""
    for table in (checkpoints, trials):
        delete_with_blobs(connection, table, table.c.job == name)
    delete_with_blobs(connection, jobs, jobs.c.name == name)
    for table in (epochs, starting_layers):
        connection.execute(sa.delete(table).where(table.c.job == name))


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
    job.state = state
    job.error = error
    job.resumable = state != pb.JOB_STATE_SUCCEEDED
    job.progress.seconds_left = 0
    job.end_time.GetCurrentTime()


def reopen(job: pb.Job) -> None:
    job.state = pb.JOB_STATE_QUEUED
    for field in ("error", "remedies", "resumable", "end_time"):
        job.ClearField(field)
