"""SQLite, for a single server: one file, shared with the server's other processes."""

import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from backprop.errors import BackpropError, DataLoss, FailedPrecondition, Unavailable
from backpropd.config.faults import disk_full
from backpropd.config.limits import MIB
from backpropd.store.database.after_commit import Callbacks, collect_in
from backpropd.store.disk import Disk, Reserve, pad

# Upserts need 3.24. RETURNING needs 3.35, which RHEL 9 lacks, so the store does not use it.
_MIN_VERSION = (3, 24)
_LOCK_TIMEOUT_SECONDS = 30
_POLL_SECONDS = 0.001
_INCREMENTAL = 2  # The value of PRAGMA auto_vacuum.
_VACUUM_PAGES = 128  # Pages freed by one transaction, which must fit in one piece of the reserve.
_LOG_BYTES = 8 * MIB  # Twice what the write-ahead log holds between two checkpoints.
_TRANSIENT_ERRORS = ("BUSY", "LOCKED", "PROTOCOL", "IOERR", "CANTOPEN")


class Sqlite:
    """One writer runs at a time, across all processes."""

    def __init__(self, path: Path) -> None:
        if sqlite3.sqlite_version_info < _MIN_VERSION:
            raise FailedPrecondition(
                f"this Python has SQLite {sqlite3.sqlite_version}, and the server needs 3.24 or later"
            )
        self._connect = partial(_connect, path)
        self._engine = sa.create_engine(
            "sqlite://", creator=self._connect, poolclass=sa.QueuePool, pool_size=16, max_overflow=-1
        )
        self._log = path.with_name(f"{path.name}-wal")
        self._disk = Disk(path.parent)
        self._reserve = Reserve(path.parent)
        self._folder = os.open(path.parent, os.O_RDONLY)
        self._thread_lock = threading.Lock()
        # The first connection creates the write-ahead log and its index, which last while it stays open.
        with self._write_lock(), self._reserve.released():
            self._peek_connection = self._connect()
            self._peek_connection.execute("PRAGMA journal_mode=WAL")
            _pragma(self._peek_connection, "data_version")

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self._translated_errors(), self._engine.connect() as connection:
            _run_on_driver(connection, "BEGIN")
            yield connection

    @contextmanager
    def write(self, *, synced: bool = True, essential: bool = False) -> Iterator[sa.Connection]:
        room = self._reserve.released(sure_to_be_needed=False) if essential else self._reserve.untouched()
        callbacks: Callbacks = []
        with self._write_lock(), room, self._engine.begin() as connection:
            _run_on_driver(connection, f"PRAGMA synchronous={'FULL' if synced else 'NORMAL'}")
            _run_on_driver(connection, "BEGIN IMMEDIATE")
            self._pad_log()
            yield collect_in(connection, callbacks)
        for callback in callbacks:
            callback()

    def allow_long_transaction(self, connection: sa.Connection) -> None:
        pass

    def lock_for_migration(self, connection: sa.Connection) -> None:
        pass

    def change_marker(self) -> int | None:
        try:
            return _pragma(self._peek_connection, "data_version")
        except sqlite3.Error:
            return None

    def peek(self, query: sa.Select[Any], values: Mapping[str, Any]) -> Any:
        text, constants = _compiled(query)
        with suppress(sqlite3.Error):
            return next(iter(self._peek_connection.execute(text, {**constants, **values}).fetchall()), None)
        return None

    def shrink(self) -> None:
        with self._translated_errors(), closing(self._connect()) as connection:
            while _pragma(connection, "freelist_count") >= _VACUUM_PAGES:
                if _pragma(connection, "auto_vacuum") != _INCREMENTAL:
                    return
                with self._write_lock(), self._reserve.released():
                    connection.executescript(f"PRAGMA incremental_vacuum({_VACUUM_PAGES})")
                    _, logged, copied = connection.execute("PRAGMA wal_checkpoint").fetchone()
                if copied < logged:
                    return  # A reader is blocking the checkpoint, so continuing would only grow the log.
                time.sleep(2 * _POLL_SECONDS)  # Lets other writers take the lock.

    def make_shrinkable(self) -> None:
        """Rewrite the file once, with VACUUM. If the disk has no room for that, the next start retries."""
        with suppress(BackpropError), self._write_lock(), closing(self._connect()) as connection:
            if _pragma(connection, "auto_vacuum") != _INCREMENTAL:
                connection.executescript(f"PRAGMA auto_vacuum={_INCREMENTAL}; VACUUM; PRAGMA wal_checkpoint")

    def close(self) -> None:
        self._engine.dispose()
        self._peek_connection.close()
        os.close(self._folder)

    def _pad_log(self) -> None:
        """Preallocate the log, so that it has room on a full disk. SQLite overwrites the padding."""
        with suppress(OSError):
            if self._log.stat().st_size < _LOG_BYTES and self._disk.has_room(_LOG_BYTES):
                pad(self._log, _LOG_BYTES)

    @contextmanager
    def _write_lock(self) -> Iterator[None]:
        """Exclude the writers of every process, including during the checkpoint that may follow a commit.

        SQLite's own lock does not cover that, and up to 3.51.2 a commit during a checkpoint can corrupt the
        file (the "WAL-reset bug"). Threads of this process wait on a plain lock, which needs no polling.
        """
        deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
        with self._thread_lock, self._translated_errors():
            while not _try_lock(self._folder):
                if time.monotonic() > deadline:
                    raise Unavailable("another process keeps the database locked; try again")
                time.sleep(_POLL_SECONDS)
            try:
                yield
            finally:
                fcntl.flock(self._folder, fcntl.LOCK_UN)

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, sqlite3.Error) as error:
            name = getattr(getattr(error, "orig", error), "sqlite_errorname", "SQLITE_ERROR")
            kind = name.split("_")[1]
            if kind in ("FULL", "IOERR"):
                self._reserve.note_failed_write()
            if name in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE"):
                raise disk_full() from error
            if kind in _TRANSIENT_ERRORS:
                raise Unavailable("the database cannot be reached or written; try again") from error
            if kind in ("READONLY", "PERM"):
                raise FailedPrecondition("the server may not write to its data folder") from error
            if kind in ("CORRUPT", "NOTADB"):
                raise DataLoss("the database is damaged; restore it from a backup") from error
            raise


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(
        path, timeout=_LOCK_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
    )
    connection.execute("PRAGMA fullfsync=ON")  # on macOS, fsync alone stops at the drive's cache
    connection.execute("PRAGMA secure_delete=FAST")  # Debian's default writes a page for each one freed
    connection.execute(f"PRAGMA journal_size_limit={_LOG_BYTES}")
    return connection


@cache
def _compiled(query: sa.Select[Any]) -> tuple[str, dict[str, Any]]:
    compiled = query.compile(dialect=sqlite.dialect(paramstyle="named"))
    return str(compiled), dict(compiled.params)


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _run_on_driver(connection: sa.Connection, statement: str) -> None:
    driver: Any = connection.connection.driver_connection
    driver.execute(statement)
