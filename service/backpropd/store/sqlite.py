"""The database of a single server: one file, shared with its workers."""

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
from backpropd.store.disk import Disk, Reserve, pad

_OLDEST = (3, 24)  # for upserts. RETURNING needs 3.35, which RHEL 9 lacks, so the store does without it.
_PATIENCE_SECONDS = 30
_POLL_SECONDS = 0.001
_INCREMENTAL = 2  # as PRAGMA auto_vacuum reports it
_PAGES_AT_ONCE = 128  # given back in one transaction, which has to fit into a piece of the reserve
_LOG_BYTES = 8 * MIB  # twice what it holds between two checkpoints
_PASSING = ("BUSY", "LOCKED", "PROTOCOL", "IOERR", "CANTOPEN")


class Sqlite:
    """Writers take turns."""

    def __init__(self, path: Path) -> None:
        if sqlite3.sqlite_version_info < _OLDEST:
            raise FailedPrecondition(
                f"this Python has SQLite {sqlite3.sqlite_version}, and the server needs 3.24 or later"
            )
        self._connect = partial(_connect, path)
        self._engine = sa.create_engine(
            "sqlite://", creator=self._connect, poolclass=sa.QueuePool, pool_size=16, max_overflow=-1
        )
        self._log = path.with_name(f"{path.name}-wal")
        self._disk, self._reserve = Disk(path.parent), Reserve(path.parent)
        self._folder = os.open(path.parent, os.O_RDONLY)
        self._turn = threading.Lock()
        # The first connection makes the log and its index, which then stay while it is open.
        with self._alone(), self._reserve.lent():
            self._observer = self._connect()
            self._observer.execute("PRAGMA journal_mode=WAL")
            _pragma(self._observer, "data_version")

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self._translated(), self._engine.connect() as connection:
            _run_on_driver(connection, "BEGIN")
            yield connection

    @contextmanager
    def write(self, *, synced: bool = True, essential: bool = False) -> Iterator[sa.Connection]:
        room = self._reserve.lent(sure_to_be_needed=False) if essential else self._reserve.kept()
        with self._alone(), room, self._engine.begin() as connection:
            _run_on_driver(connection, f"PRAGMA synchronous={'FULL' if synced else 'NORMAL'}")
            _run_on_driver(connection, "BEGIN IMMEDIATE")
            self._pad_log()
            yield connection

    def allow_long_transaction(self, connection: sa.Connection) -> None:
        pass

    def lock_for_migration(self, connection: sa.Connection) -> None:
        pass

    def change_marker(self) -> int | None:
        try:
            return _pragma(self._observer, "data_version")
        except sqlite3.Error:
            return None

    def peek(self, query: sa.Select[Any], values: Mapping[str, Any]) -> Any:
        text, constants = _compiled(query)
        with suppress(sqlite3.Error):
            return next(iter(self._observer.execute(text, {**constants, **values}).fetchall()), None)
        return None

    def shrink(self) -> None:
        with self._translated(), closing(self._connect()) as connection:
            while _pragma(connection, "freelist_count") >= _PAGES_AT_ONCE:
                if _pragma(connection, "auto_vacuum") != _INCREMENTAL:
                    return
                with self._alone(), self._reserve.lent():
                    connection.executescript(f"PRAGMA incremental_vacuum({_PAGES_AT_ONCE})")
                    _, logged, copied = connection.execute("PRAGMA wal_checkpoint").fetchone()
                if copied < logged:
                    return  # a reader holds the log back, and going on would only lengthen it
                time.sleep(2 * _POLL_SECONDS)  # for the other writers

    def make_shrinkable(self) -> None:
        """This rewrites the file once. Without the room for that, it is left for the next start."""
        with suppress(BackpropError), self._alone(), closing(self._connect()) as connection:
            if _pragma(connection, "auto_vacuum") != _INCREMENTAL:
                connection.executescript(f"PRAGMA auto_vacuum={_INCREMENTAL}; VACUUM; PRAGMA wal_checkpoint")

    def close(self) -> None:
        self._engine.dispose()
        self._observer.close()
        os.close(self._folder)

    def _pad_log(self) -> None:
        """SQLite ignores what follows the last frame, and writes over it. No one else can take that room."""
        with suppress(OSError):
            if self._log.stat().st_size < _LOG_BYTES and self._disk.has_room(_LOG_BYTES):
                pad(self._log, _LOG_BYTES)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Keeps out the writers of every process, also during the checkpoint that may follow a commit.

        SQLite's own lock does not cover that, and up to 3.51.2 a commit beside a checkpoint can corrupt the
        file (the "WAL-reset bug"). Among our own threads, a plain lock hands over without polling.
        """
        deadline = time.monotonic() + _PATIENCE_SECONDS
        with self._turn, self._translated():
            while not _try_lock(self._folder):
                if time.monotonic() > deadline:
                    raise Unavailable("another process keeps the database locked; try again")
                time.sleep(_POLL_SECONDS)
            try:
                yield
            finally:
                fcntl.flock(self._folder, fcntl.LOCK_UN)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, sqlite3.Error) as error:
            name = getattr(getattr(error, "orig", error), "sqlite_errorname", "SQLITE_ERROR")
            kind = name.split("_")[1]
            if kind in ("FULL", "IOERR"):
                self._reserve.note_failed_write()
            if name in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE"):
                raise disk_full() from error
            if kind in _PASSING:
                raise Unavailable("the database cannot be reached or written; try again") from error
            if kind in ("READONLY", "PERM"):
                raise FailedPrecondition("the server may not write to its data folder") from error
            if kind in ("CORRUPT", "NOTADB"):
                raise DataLoss("the database is damaged; restore it from a backup") from error
            raise


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(
        path, timeout=_PATIENCE_SECONDS, isolation_level=None, check_same_thread=False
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
