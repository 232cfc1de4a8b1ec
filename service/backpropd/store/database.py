"""Transactions on SQLite or PostgreSQL, and bringing either to the present format."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from backprop.errors import FailedPrecondition, InvalidArgument, Unavailable
from backpropd.config.faults import disk_full

FORMAT = "0002"  # the newest migration
_MIGRATION_LOCK = 0x6261636B
_DISK_FULL, _READ_ONLY, _NO_PRIVILEGE = "53100", "25006", "42501"  # PostgreSQL's error codes


class Database:
    """On SQLite, writers take turns. On PostgreSQL, each locks the rows that it decides by."""

    def __init__(self, url: str | Path) -> None:
        self.embedded = isinstance(url, Path)
        self._engine = _sqlite(url) if isinstance(url, Path) else _postgresql(url)
        self._observer = sqlite3.connect(url, check_same_thread=False) if self.embedded else None
        # SQLite makes a waiting writer sleep and poll; among our own threads a lock hands over at once.
        self._turn = threading.Lock() if self.embedded else threading.Semaphore(10)

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A connection on which every query sees the same moment."""
        with _translated(), self._engine.connect() as connection:
            if self.embedded:
                _run_on_driver(connection, "BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def write(self, *, synced: bool = True) -> Iterator[sa.Connection]:
        """A transaction. One that is not synced may be undone by a power cut, until the next that is."""
        with self._turn, _translated(), self._engine.begin() as connection:
            if self.embedded:
                _run_on_driver(connection, f"PRAGMA synchronous={'FULL' if synced else 'NORMAL'}")
                _run_on_driver(connection, "BEGIN IMMEDIATE")
            elif not synced:
                connection.exec_driver_sql("SET LOCAL synchronous_commit = off")
            yield connection

    def allow_long_transaction(self, connection: sa.Connection) -> None:
        if not self.embedded:
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")

    def change_marker(self) -> int | None:
        """A number that changes with every commit and costs microseconds to read. PostgreSQL has none."""
        if self._observer is None:
            return None
        try:
            return int(self._observer.execute("PRAGMA data_version").fetchone()[0])
        except sqlite3.Error:
            return None  # the query that is then made says what is wrong

    def migrate(self) -> None:
        """Raises FailedPrecondition if a newer release wrote the data."""
        with self.write() as connection:
            if not self.embedded:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            if _format(connection) < FORMAT:
                self.allow_long_transaction(connection)
                _upgrade(connection)

    def require_format(self) -> None:
        """For a visitor, who must not migrate the data under a running server."""
        with self.read() as connection:
            if _format(connection) < FORMAT:
                raise FailedPrecondition(
                    "the data is in an older format; start this release's server on it first"
                )

    def close(self) -> None:
        if self._observer is not None:
            self._observer.close()
        self._engine.dispose()


def _format(connection: sa.Connection) -> str:
    if not sa.inspect(connection).has_table("alembic_version"):
        return ""
    found = str(connection.scalar(sa.text("SELECT version_num FROM alembic_version")))
    if found > FORMAT:
        raise FailedPrecondition(
            f"the data is in format {found}, and this release reads up to {FORMAT}: upgrade backpropd"
        )
    return found


def _upgrade(connection: sa.Connection) -> None:
    from alembic import command, config  # slow to import, and seldom needed

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", "backpropd.store:migrations")
    command.upgrade(settings, FORMAT)


def _run_on_driver(connection: sa.Connection, statement: str) -> None:
    driver: Any = connection.connection.driver_connection
    driver.execute(statement)


def _sqlite(path: Path) -> sa.Engine:
    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute("PRAGMA fullfsync=ON")  # on macOS, fsync alone stops at the drive's cache
        return connection

    return sa.create_engine(
        "sqlite://", creator=connect, poolclass=sa.QueuePool, pool_size=16, max_overflow=-1
    )


def _postgresql(url: str) -> sa.Engine:
    import psycopg  # needs the cluster extra

    try:
        given = psycopg.conninfo.conninfo_to_dict(url)  # as psql reads it, with several hosts or none
    except psycopg.ProgrammingError:  # its message may quote the password
        raise InvalidArgument(
            "--database-url is not a PostgreSQL URL; check its parameters, and percent-encode its password"
        ) from None
    # A frozen process must not keep its row locks, and a vanished server must not hang a call.
    options = f"-c idle_in_transaction_session_timeout=5000 {given.get('options', '')}"
    defaults = {
        "fallback_application_name": "backpropd",
        "connect_timeout": 5,
        "tcp_user_timeout": 10_000,
        "keepalives_idle": 5,
        "keepalives_interval": 2,
    }
    engine = sa.create_engine(
        "postgresql+psycopg://",
        connect_args={**defaults, **given, "options": options},
        isolation_level="READ COMMITTED",  # whatever the server's default: a writer sees what it waited for
        pool_pre_ping=True,
        pool_size=10,
        max_overflow=5,
        hide_parameters=True,
    )
    sa.event.listen(engine, "handle_error", _leave_a_standby)
    return engine


def _leave_a_standby(context: sa.engine.ExceptionContext) -> None:
    """After a switchover, open connections lead to a server that no longer takes writes."""
    if getattr(context.original_exception, "sqlstate", None) == _READ_ONLY:
        context.is_disconnect = True


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (sa.exc.DBAPIError, sa.exc.TimeoutError, sqlite3.Error) as error:
        cause = getattr(error, "orig", error)
        code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None)
        if code in ("SQLITE_FULL", _DISK_FULL):
            raise disk_full() from error
        if code == _NO_PRIVILEGE:
            raise Unavailable("the server's role lacks a privilege in its database") from error
        passing = (sa.exc.OperationalError, sa.exc.TimeoutError, sqlite3.OperationalError)
        if isinstance(error, passing) or getattr(error, "connection_invalidated", False):
            raise Unavailable("the database cannot be reached or written; try again") from error
        raise
