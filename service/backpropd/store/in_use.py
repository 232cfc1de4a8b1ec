"""Refuses to delete a dataset or version that an unfinished job needs."""

import sqlalchemy as sa

from backprop import v1 as pb
from backprop.errors import FailedPrecondition
from backpropd.store.database.schema import jobs
from backpropd.store.scope import Scope

UNFINISHED = (pb.JOB_STATE_QUEUED, pb.JOB_STATE_RUNNING)


def refuse_if_used(connection: sa.Connection, scope: Scope, what: str, uses: sa.ColumnElement[bool]) -> None:
    query = sa.select(jobs.c.name).where(jobs.c.state.in_(UNFINISHED), scope.owns(jobs), uses).limit(1)
    if job := connection.scalar(query):
        raise FailedPrecondition(f"{what} is in use by {job}; wait for that job, or cancel it", "name")


def uses_dataset(table: sa.Table, name: str) -> sa.ColumnElement[bool]:
    """For the rows of jobs or versions."""
    return (table.c.dataset == name) | (table.c.validation_dataset == name)
