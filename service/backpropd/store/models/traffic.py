"""Histograms of the rows that a version recently predicted, for drift. The rows are never stored."""

import time
import zlib
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from backprop.wire import Array
from backpropd.store.database.interface import Database
from backpropd.store.database.schema import traffic, versions
from backpropd.store.models.versions import lock_model
from backpropd.store.scope import Scope

# Counts are stored in slices of about this many rows, so that the oldest slice can be dropped.
_SLICE_ROWS = 250
# The recent window is the newest slices that together reach this many rows, and are young enough.
_RECENT_ROWS = 1000
_RECENT_SECONDS = 7 * 24 * 3600


class Counts(NamedTuple):
    rows: int
    bins: Array  # int64, laid out by the version's profile


class Traffic:
    def __init__(self, database: Database, scope: Scope) -> None:
        self._database = database
        self._scope = scope

    def add(self, version: str, counts: Counts) -> Counts | None:
        """Returns the recent counts, or None if the version has been deleted."""
        model, _, number = version.partition("@")
        scope = self._scope
        with self._database.write(synced=False) as connection:
            lock_model(connection, scope, model)
            if connection.scalar(sa.select(versions.c.number).where(_of(versions, scope, version))) is None:
                return None
            slices = _recent_slices(connection, scope, version)
            if slices and slices[0].rows < _SLICE_ROWS:
                counts = _summed([slices.pop(0)], counts)
            older = _newest_covering(slices, _RECENT_ROWS - counts.rows)
            is_outdated = traffic.c.seq.not_in([row.seq for row in older])
            connection.execute(sa.delete(traffic).where(_of(traffic, scope, version), is_outdated))
            packed = zlib.compress(counts.bins.astype("<i8").tobytes(), 1)
            row = {"model": model, "number": int(number), "rows": counts.rows, "counts": packed}
            connection.execute(
                sa.insert(traffic), row | {"project": scope.project, "update_time": time.time()}
            )
        return _summed(older, counts)

    def recent(self, version: str, bins: int) -> Counts:
        with self._database.read() as connection:
            slices = _recent_slices(connection, self._scope, version)
        return _summed(slices, Counts(0, np.zeros(bins, np.int64)))


def _of(table: sa.Table, scope: Scope, version: str) -> sa.ColumnElement[bool]:
    model, _, number = version.partition("@")
    return scope.owns(table) & (table.c.model == model) & (table.c.number == int(number))


def _recent_slices(connection: sa.Connection, scope: Scope, version: str) -> list[Any]:
    """Newest first."""
    is_recent = traffic.c.update_time > time.time() - _RECENT_SECONDS
    query = sa.select(traffic).where(_of(traffic, scope, version), is_recent).order_by(traffic.c.seq.desc())
    return list(connection.execute(query))


def _newest_covering(slices: list[Any], rows: int) -> list[Any]:
    """The fewest leading slices that hold at least `rows` rows, or else all of them."""
    for count, row in enumerate(slices):
        if rows <= 0:
            return slices[:count]
        rows -= row.rows
    return slices


def _summed(slices: list[Any], counts: Counts) -> Counts:
    for row in slices:
        # Release 0.2.0 stored joint counts of pairs of columns after the bins. They are not read.
        bins = np.frombuffer(zlib.decompress(row.counts), "<i8", count=len(counts.bins))
        counts = Counts(counts.rows + row.rows, counts.bins + bins)
    return counts
