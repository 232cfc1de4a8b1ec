"""The rows of prediction logs, in immutable segments. To change one is to replace it."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from backprop import v1 as pb
from backprop.errors import DataLoss, FailedPrecondition, Unavailable
from backprop.text import counted
from backprop.wire import Array
from backpropd.store.blobs.tensor_files import NewBlob, TensorFiles, discard
from backpropd.store.database.idempotency import IdempotencyKeys
from backpropd.store.database.interface import Database
from backpropd.store.database.schema import log_segments, logs, tombstones
from backpropd.store.events import record_event
from backpropd.store.models.logs import LogSettings, find_log, of_log, settings_of
from backpropd.store.scope import Scope

# Rows that took longer than this to save are dropped, since the tombstones that concern them may be gone.
TOMBSTONE_SECONDS = 600

_KIND = "log"


class Extent(NamedTuple):
    number: int  # of the version, or OUTCOMES
    rows: int
    size: int
    first_time: float
    last_time: float


class Segment(NamedTuple):
    blob: str
    extent: Extent


class NewSegment(NamedTuple):
    content: Array  # uint8
    extent: Extent


class Tombstone(NamedTuple):
    time: float
    hashes: Array  # uint64


class Admission(NamedTuple):
    """What decides which unsaved predictions may enter a log."""

    settings: LogSettings
    tombstones: list[Tombstone]


class Superseded(Unavailable):
    """The log changed while it was worked on."""

    def __init__(self) -> None:
        super().__init__("the prediction log changed while it was being read; try again")


class Segments:
    """One project's. Methods raise as `find_log` does."""

    def __init__(self, database: Database, files: TensorFiles, scope: Scope) -> None:
        self._database = database
        self._files = files
        self._scope = scope
        self._outcome_requests = IdempotencyKeys(database, scope.project, "outcomes")

    def of(self, model: str) -> list[Segment]:
        """Oldest first."""
        query = sa.select(log_segments.c.blob, *(log_segments.c[name] for name in Extent._fields))
        query = query.where(of_log(log_segments, self._scope, model))
        with self._database.read() as connection:
            rows = connection.execute(query.order_by(log_segments.c.first_time, log_segments.c.blob))
            return [Segment(blob, Extent(*extent)) for blob, *extent in rows]

    def read(self, segment: Segment) -> Array:
        """Raises Superseded, or DataLoss."""
        try:
            return self._files.read(segment.blob, _KIND)["table"]
        except DataLoss as error:
            with self._database.read() as connection:
                model = connection.scalar(
                    sa.select(log_segments.c.model).where(log_segments.c.blob == segment.blob)
                )
            if model is None:
                raise Superseded from None
            raise DataLoss(f"{model}: {error}; restore it from a backup, or delete the log") from error

    def kept_readable(self) -> AbstractContextManager[None]:
        """Segments that are listed in this block can be read until it ends, even once they are replaced."""
        return self._files.collection_paused()

    def admission(self, model: str, since: float) -> Admission:
        """For predictions that were made from that time on."""
        with self._database.read() as connection:
            settings = settings_of(find_log(connection, self._scope, model))
            return Admission(settings, self._tombstones(connection, model, since))

    def add_predictions(self, new: NewSegment, admission: Admission, since: float) -> None:
        """Raises Superseded unless the admission still holds."""
        model = admission.settings.model
        with self._adding(new) as blob, self._database.write() as connection:
            settings = settings_of(find_log(connection, self._scope, model, lock=True))
            times = [each.time for each in self._tombstones(connection, model, since)]
            if settings != admission.settings or times != [each.time for each in admission.tombstones]:
                raise Superseded
            if time.time() - since > TOMBSTONE_SECONDS / 2:
                raise Unavailable("the store took too long")
            blob.keep(connection)
            self._insert(connection, model, blob, new)

    def add_outcomes(self, log: LogSettings, new: NewSegment, request_id: str) -> None:
        def add(connection: sa.Connection) -> str:
            if settings_of(find_log(connection, self._scope, log.model, lock=True)).key != log.key:
                raise FailedPrecondition("the log's key was changed while the outcomes were read", "model")
            blob.keep(connection)
            self._insert(connection, log.model, blob, new)
            self._outdate_scores(connection, log.model)
            self._record(connection, pb.ACTION_ADD_OUTCOMES, log.model, new.extent.rows)
            return blob.key

        with self._adding(new) as blob:
            self._outcome_requests.once(request_id, add)

    def replace(self, model: str, old: Sequence[Segment], new: NewSegment | None) -> None:
        """`new` has some or all of their rows, so no quota refuses it. Raises Superseded."""
        keys = [segment.blob for segment in old]
        with (
            self._adding(new) if new else nullcontext() as blob,
            self._database.write(essential=True) as connection,
        ):
            find_log(connection, self._scope, model, lock=True)
            removal = sa.delete(log_segments).where(log_segments.c.blob.in_(keys))
            if connection.execute(removal).rowcount != len(keys):
                raise Superseded
            discard(connection, keys)
            if new and blob:
                blob.keep(connection, replaces=True)
                self._insert(connection, model, blob, new)
            if sum(segment.extent.rows for segment in old) != (new.extent.rows if new else 0):
                self._outdate_scores(connection, model)

    def add_tombstone(self, model: str, hashes: Array) -> None:
        """From now on, no earlier prediction of these keys enters the log."""
        with self._database.write(essential=True) as connection:
            find_log(connection, self._scope, model, lock=True)
            row = {"project": self._scope.project, "model": model, "time": time.time()}
            connection.execute(sa.insert(tombstones), row | {"hashes": hashes.astype("<u8").tobytes()})
            self._record(connection, pb.ACTION_FORGET, model, len(hashes))

    def remove_old_tombstones(self, model: str) -> None:
        old = of_log(tombstones, self._scope, model) & (tombstones.c.time < time.time() - TOMBSTONE_SECONDS)
        with self._database.write(synced=False, essential=True) as connection:
            connection.execute(sa.delete(tombstones).where(old))

    def _tombstones(self, connection: sa.Connection, model: str, since: float) -> list[Tombstone]:
        query = sa.select(tombstones).where(
            of_log(tombstones, self._scope, model), tombstones.c.time >= since
        )
        rows = connection.execute(query.order_by(tombstones.c.seq))
        return [Tombstone(row.time, np.frombuffer(row.hashes, "<u8")) for row in rows]

    def _adding(self, new: NewSegment) -> AbstractContextManager[NewBlob]:
        return self._files.adding(self._scope.project, _KIND, {"table": new.content})

    def _insert(self, connection: sa.Connection, model: str, blob: NewBlob, new: NewSegment) -> None:
        row = {"project": self._scope.project, "model": model, "blob": blob.key}
        connection.execute(sa.insert(log_segments), row | new.extent._asdict())

    def _outdate_scores(self, connection: sa.Connection, model: str) -> None:
        connection.execute(sa.update(logs).where(of_log(logs, self._scope, model)).values(scores_due=0))

    def _record(self, connection: sa.Connection, action: pb.Action, model: str, keys: int) -> None:
        record_event(connection, self._scope, action, model, model=model, detail=counted(keys, "key"))
