"""A consistent copy of a store that is in use: a backup, or a move to PostgreSQL and S3."""

import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from backprop.errors import DataLoss, FailedPrecondition, Unavailable
from backpropd.store import schema
from backpropd.store.store import Store

_HOLD_SECONDS = 600
_BLOBS_AT_ONCE = 4  # most are small, and cost a round trip rather than bandwidth
_OWN_TABLES = (schema.identity, schema.holds, schema.loose_blobs)
_COPIED_TABLES = [table for table in schema.metadata.sorted_tables if table not in _OWN_TABLES]


def copy_store(source: Store, destination: Store) -> int:
    """Returns the number of blobs. The rows arrive last and all at once, so a failed copy shows as empty."""
    with destination.database.read() as connection:
        if any(connection.scalar(sa.select(sa.exists(table))) for table in _COPIED_TABLES):
            raise FailedPrecondition("the destination already holds records; give an empty one")
    with _holding(source), source.database.read() as snapshot:
        source.database.allow_long_transaction(snapshot)
        keys = [
            key
            for table in _COPIED_TABLES
            if "blob" in table.c
            for key in snapshot.scalars(sa.select(table.c.blob).where(table.c.blob.is_not(None)))
        ]
        with ThreadPoolExecutor(_BLOBS_AT_ONCE) as pool:
            list(pool.map(partial(_copy_blob, source, destination), keys))
        with destination.database.write() as connection:
            destination.database.allow_long_transaction(connection)
            for table in _COPIED_TABLES:
                _copy_rows(snapshot, connection, table)
    return len(keys)


def _copy_blob(source: Store, destination: Store, key: str) -> None:
    try:
        with source.blobs.fetch(key) as file, tempfile.TemporaryDirectory(dir=destination.scratch) as folder:
            destination.blobs.add(key, Path(shutil.copyfile(file, Path(folder, key))))
    except FileNotFoundError as error:
        raise DataLoss(
            f"the blob {key} is missing from the source, so the copy would not be whole"
        ) from error


def _copy_rows(snapshot: sa.Connection, connection: sa.Connection, table: sa.Table) -> None:
    # The destination numbers rows itself, in the same order, so that its own counters are right afterwards.
    columns = [column for column in table.c if column.name != "seq"]
    query = sa.select(*columns).order_by(*table.primary_key).execution_options(yield_per=500)
    for rows in snapshot.execute(query).mappings().partitions():
        connection.execute(sa.insert(table), [dict(row) for row in rows])


@contextmanager
def _holding(store: Store) -> Iterator[None]:
    """Stop collection. The hold lapses by itself if this process is killed."""
    name, done = secrets.token_hex(8), threading.Event()
    ours = schema.holds.c.name == name

    def renew() -> None:
        while not done.wait(_HOLD_SECONDS / 10):
            with suppress(Unavailable), store.database.write() as connection:
                connection.execute(
                    sa.update(schema.holds).where(ours).values(until=time.time() + _HOLD_SECONDS)
                )

    with store.database.write() as connection:
        connection.execute(sa.insert(schema.holds), {"name": name, "until": time.time() + _HOLD_SECONDS})
    threading.Thread(target=renew, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        with store.database.write() as connection:
            connection.execute(sa.delete(schema.holds).where(ours))
