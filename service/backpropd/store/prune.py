"""Finds the old jobs, versions and datasets that nothing needs, and deletes them."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, NamedTuple

import sqlalchemy as sa

from backprop import v1 as pb
from backprop.errors import FailedPrecondition, NotFound
from backpropd.config.names import is_checkpoint, parse_reference
from backpropd.store.database.interface import Database
from backpropd.store.database.schema import (
    blob_sizes,
    checkpoints,
    datasets,
    jobs,
    promotions,
    traffic,
    trials,
    versions,
)
from backpropd.store.datasets import Datasets
from backpropd.store.in_use import UNFINISHED, uses_dataset
from backpropd.store.jobs import job_rows
from backpropd.store.jobs.jobs import Jobs
from backpropd.store.models.models import Models
from backpropd.store.models.versions import IS_PROMOTED, lock_model
from backpropd.store.scope import Row, Scope, find_project

Kind = Literal["jobs", "versions", "datasets"]

_DETAIL = "pruned"


class Candidate(NamedTuple):
    kind: Kind
    name: str
    size_bytes: int


class _Holder(NamedTuple):
    """A job or a version, with what it needs."""

    candidate: Candidate
    is_wanted: bool  # for its own sake
    datasets: tuple[str, str]
    source: str  # the version that it starts from, or the job of that checkpoint


class Pruning:
    """`cutoff` is a time. Nothing that was made or used after it goes."""

    def __init__(
        self, database: Database, scope: Scope, datasets: Datasets, jobs: Jobs, models: Models
    ) -> None:
        self._database = database
        self._scope = scope
        self._datasets = datasets
        self._jobs = jobs
        self._models = models

    def plan(self, cutoff: float) -> list[Candidate]:
        """What can go, in the order in which it must."""
        with self._database.read() as connection:
            self._database.allow_long_transaction(connection)
            find_project(connection, self._scope.project)
            holders = [*self._job_holders(connection, cutoff), *self._version_holders(connection, cutoff)]
            old = sa.select(datasets.c.name, datasets.c.summary).order_by(datasets.c.seq)
            old = old.where(self._scope.owns(datasets), datasets.c.upload_time < cutoff)
            old_datasets = connection.execute(old).all()
        # Only what is wanted keeps its source. Otherwise a chain of warm starts would keep all of itself.
        sources = {holder.source for holder in holders if holder.is_wanted}
        found = []
        needed_datasets: set[str] = set()
        for holder in holders:
            if holder.is_wanted or holder.candidate.name in sources:
                needed_datasets.update(holder.datasets)
            else:
                found.append(holder.candidate)
        for name, summary in old_datasets:
            if name not in needed_datasets:
                found.append(Candidate("datasets", name, pb.Dataset.FromString(summary).size_bytes))
        return found

    def remove(self, candidate: Candidate, cutoff: float) -> bool:
        """Returns False if it has gone since the plan was made, or has come into use."""
        removers: dict[Kind, Callable[[sa.Connection, str, float], bool]] = {
            "jobs": self._remove_job,
            "versions": self._remove_version,
            "datasets": self._remove_dataset,
        }
        with suppress(NotFound, FailedPrecondition), self._database.write(essential=True) as connection:
            return removers[candidate.kind](connection, candidate.name, cutoff)
        return False

    def _job_holders(self, connection: sa.Connection, cutoff: float) -> list[_Holder]:
        sizes: Counter[str] = Counter()
        for owner in (jobs.c.name, checkpoints.c.job, trials.c.job):
            files = sa.select(owner, blob_sizes.c.size).where(owner.table.c.blob == blob_sizes.c.key)
            for name, size in connection.execute(files.where(self._scope.owns(blob_sizes))):
                sizes[job_rows.visible_name(name)] += size
        query = sa.select(jobs).where(self._scope.owns(jobs), job_rows.VISIBLE).order_by(jobs.c.seq)
        return [
            _Holder(
                Candidate("jobs", row.name, sizes[row.name]),
                _is_live(row, cutoff),
                (row.dataset, row.validation_dataset),
                _source_of(row.start_from),
            )
            for row in connection.execute(query.execution_options(yield_per=500))
        ]

    def _version_holders(self, connection: sa.Connection, cutoff: float) -> list[_Holder]:
        query = sa.select(versions.c.summary, _is_serving(cutoff)).where(self._scope.owns(versions))
        found = []
        for summary, is_serving in connection.execute(query.order_by(versions.c.model, versions.c.number)):
            version = pb.Version.FromString(summary)
            lineage = version.lineage
            holder = _Holder(
                Candidate("versions", version.name, version.size_bytes),
                is_serving or version.create_time.ToMicroseconds() / 1e6 >= cutoff,
                (lineage.dataset, lineage.validation_dataset),
                "" if lineage.importer else _source_of(lineage.start_from),
            )
            found.append(holder)
        return found

    def _remove_job(self, connection: sa.Connection, name: str, cutoff: float) -> bool:
        if _is_live(job_rows.find(connection, self._scope, name, lock=True), cutoff):
            return False
        self._jobs.delete_in(connection, name, _DETAIL)
        return True

    def _remove_version(self, connection: sa.Connection, name: str, cutoff: float) -> bool:
        model, number, _ = parse_reference(name, "name")
        lock_model(connection, self._scope, model)
        this_version = (
            self._scope.owns(versions) & (versions.c.model == model) & (versions.c.number == number)
        )
        if connection.scalar(sa.select(versions.c.number).where(this_version, ~_is_serving(cutoff))) is None:
            return False
        self._models.delete_version_in(connection, name, _DETAIL)
        return True

    def _remove_dataset(self, connection: sa.Connection, name: str, cutoff: float) -> bool:
        old = sa.select(datasets.c.seq).where(datasets.c.name == name, datasets.c.upload_time < cutoff)
        if connection.scalar(old.with_for_update()) is None:
            return False
        # Jobs come first: one that publishes and is deleted between the two queries leaves its version.
        for table in (jobs, versions):
            if connection.scalar(
                sa.select(sa.exists().where(self._scope.owns(table), uses_dataset(table, name)))
            ):
                return False
        self._datasets.delete_in(connection, name, _DETAIL)
        return True


def _is_live(job: Row, cutoff: float) -> bool:
    return job.state in UNFINISHED or job_rows.to_job(job).end_time.ToMicroseconds() / 1e6 >= cutoff


def _is_serving(cutoff: float) -> sa.ColumnElement[bool]:
    """Whether a version is its model's newest, a canary or in an alias's history, or was called of late."""

    def of_model(table: sa.FromClause) -> sa.ColumnElement[bool]:
        return (table.c.project == versions.c.project) & (table.c.model == versions.c.model)

    others = versions.alias()
    is_newest = ~sa.exists().where(of_model(others), others.c.number > versions.c.number)
    was_promoted = sa.exists().where(of_model(promotions), IS_PROMOTED)
    was_called = sa.exists().where(
        of_model(traffic), traffic.c.number == versions.c.number, traffic.c.update_time >= cutoff
    )
    return is_newest | was_promoted | was_called


def _source_of(start_from: str) -> str:
    return start_from.partition("/")[0] if is_checkpoint(start_from) else start_from
