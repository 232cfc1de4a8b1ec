"""The life cycle of a tensor file in the blob store: pending, referenced by a row, deleted, collected."""

import secrets
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from backprop.errors import BackpropError, DataLoss, Unavailable
from backprop.wire import Array
from backpropd.store.blobs import quota
from backpropd.store.blobs.interface import Blobs
from backpropd.store.blobs.tensors import Tensors, read_tensors, write_tensors
from backpropd.store.database.interface import Database
from backpropd.store.database.schema import holds, loose_blobs
from backpropd.store.disk import Disk

_REMOVAL_BATCH = 100
_HOLD_SECONDS = 60
# A blob that is still pending after this many grace periods counts as abandoned.
_ABANDONED_AFTER_PERIODS = 60


@dataclass
class NewBlob:
    """A blob that has been written, but is pending until `keep` is committed."""

    project: str
    key: str
    size: int
    kept: bool = False

    def keep(self, connection: sa.Connection, *, replaces: bool = False) -> None:
        """Call this in the transaction that commits the row that names the blob.

        It locks the project, and raises ResourceExhausted if the blob would pass that project's quota,
        unless it `replaces` blobs that held as much.
        """
        quota.charge(connection, self.project, self.key, self.size, enforced=not replaces)
        pending = sa.delete(loose_blobs).where(loose_blobs.c.key == self.key, ~loose_blobs.c.deleted)
        if not connection.execute(pending).rowcount:
            raise Unavailable("the write took so long that its file was collected as abandoned; try again")
        self.kept = True


def kind_of(key: str) -> str:
    return key.rpartition("-")[0]


def delete_with_blobs(connection: sa.Connection, table: sa.Table, chosen: sa.ColumnElement[bool]) -> int:
    """Delete rows, and mark their blobs for collection. Returns the number of rows."""
    keys = connection.scalars(sa.select(table.c.blob).where(chosen).with_for_update()).all()
    connection.execute(sa.delete(table).where(chosen))
    discard(connection, keys)
    return len(keys)


def discard(connection: sa.Connection, keys: Sequence[str | None]) -> None:
    """Mark blobs for collection. Call it in the transaction that removes the last reference to them."""
    if present := [key for key in keys if key]:
        rows = [{"key": key, "deleted": True, "since": time.time()} for key in present]
        connection.execute(sa.insert(loose_blobs), rows)
        quota.refund(connection, present)


class TensorFiles:
    def __init__(self, database: Database, blobs: Blobs, scratch: Path) -> None:
        self._database = database
        self._blobs = blobs
        self._scratch = scratch
        self.disk = Disk(scratch)

    @contextmanager
    def adding(self, project: str, kind: str, tensors: Mapping[str, Array]) -> Iterator[NewBlob]:
        """Write a blob. It is removed again unless the block calls its `keep`."""
        self.disk.require_room(sum(tensor.nbytes for tensor in tensors.values()))
        blob = NewBlob(project, f"{kind}-{secrets.token_hex(12)}.safetensors", 0)
        with self._database.write() as connection:
            connection.execute(
                sa.insert(loose_blobs), {"key": blob.key, "deleted": False, "since": time.time()}
            )
        try:
            with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
                file = Path(folder, blob.key)
                write_tensors(file, tensors, kind)
                blob.size = file.stat().st_size
                self._blobs.add(blob.key, file)
            yield blob
        finally:
            # After `keep`, a commit that seemed to fail may have succeeded, so leave the blob to `collect`.
            if not blob.kept:
                with suppress(BackpropError, OSError):
                    self._remove([blob.key])

    def read(self, key: str, kind: str, *, mapped: bool = False) -> Tensors:
        """Raises DataLoss."""
        try:
            with self._blobs.fetch(key) as file:
                return read_tensors(file, kind, mapped=mapped)
        except FileNotFoundError as error:
            raise DataLoss(f"the {kind}'s file is missing") from error

    def collect(self, grace_seconds: float) -> int:
        """Remove blobs that this database recorded as deleted or left unfinished. Returns how many.

        On a full disk, deleted blobs are removed without waiting for the grace period.
        """
        now = time.time()
        abandoned_before = now - _ABANDONED_AFTER_PERIODS * grace_seconds
        abandoned = ~loose_blobs.c.deleted & (loose_blobs.c.since < abandoned_before)
        expiry = now - grace_seconds if self.disk.has_room() else now
        due = loose_blobs.c.deleted & (loose_blobs.c.since < expiry)
        unheld = ~sa.exists().where(holds.c.until > now)
        with self._database.read() as connection:
            if not connection.scalar(sa.select(sa.exists().where(abandoned | due, unheld))):
                return 0
        with self._database.write(essential=True) as connection:
            connection.execute(sa.update(loose_blobs).where(abandoned).values(deleted=True))
            # A copy that begins after this query cannot name these blobs: their rows are already gone.
            keys = connection.scalars(sa.select(loose_blobs.c.key).where(due, unheld)).all()
        for start in range(0, len(keys), _REMOVAL_BATCH):
            self._remove(keys[start : start + _REMOVAL_BATCH])
        return len(keys)

    @contextmanager
    def collection_paused(self) -> Iterator[None]:
        """Pause the collection of blobs with a lease, which expires if this process is killed."""
        name = secrets.token_hex(8)
        done = threading.Event()
        ours = holds.c.name == name

        def renew() -> None:
            while not done.wait(_HOLD_SECONDS / 10):
                with suppress(BackpropError), self._database.write(essential=True) as connection:
                    connection.execute(sa.update(holds).where(ours).values(until=time.time() + _HOLD_SECONDS))

        with self._database.write(essential=True) as connection:
            connection.execute(sa.insert(holds), {"name": name, "until": time.time() + _HOLD_SECONDS})
        threading.Thread(target=renew, daemon=True).start()
        try:
            yield
        finally:
            done.set()
            with self._database.write(essential=True) as connection:
                connection.execute(sa.delete(holds).where(ours))

    def _remove(self, keys: Sequence[str]) -> None:
        for key in keys:
            self._blobs.delete(key)
        with self._database.write(synced=False, essential=True) as connection:
            connection.execute(sa.delete(loose_blobs).where(loose_blobs.c.key.in_(keys)))
