"""PostgreSQL, which the replicas of a cluster share. It needs the cluster extra."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import psycopg
import sqlalchemy as sa

from backprop.errors import FailedPrecondition, InvalidArgument, ResourceExhausted, Unavailable
from backpropd.store.database.after_commit import Callbacks, collect_in

_MIGRATION_LOCK = 0x6261636B
# SQLSTATE codes
_DISK_FULL = "53100"
_READ_ONLY = "25006"
_NO_PRIVILEGE = "42501"
_DEFAULTS = {
    "fallback_application_name": "backpropd",
    "target_session_attrs": "read-write",  # Otherwise libpq takes the first host, even if it is a standby.
    # A vanished server must not hang a call.
    "connect_timeout": 5,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
}
_OPTIONS = "-c idle_in_transaction_session_timeout=5000"  # a frozen process must not keep its row locks


class PostgreSQL:
    """Writers run concurrently. Each locks the rows that its decision depends on."""

    def __init__(self, url: str) -> None:
        self._engine = sa.create_engine(
            "postgresql+psycopg://",
            connect_args=_parameters(url),
            isolation_level="READ COMMITTED",  # A writer that waited for a lock must see the new row.
            pool_pre_ping=True,
            pool_size=10,
            max_overflow=5,
            hide_parameters=True,
        )
        sa.event.listen(self._engine, "handle_error", _disconnect_from_standby)
        self._writers = threading.Semaphore(10)

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with _translated_errors(), self._engine.connect() as connection:
            yield connection.execution_options(isolation_level="REPEATABLE READ")

    @contextmanager
    def write(self, *, synced: bool = True, essential: bool = False) -> Iterator[sa.Connection]:
        callbacks: Callbacks = []
        with self._writers, _translated_errors(), self._engine.begin() as connection:
            if not synced:
                connection.exec_driver_sql("SET LOCAL synchronous_commit = off")
            yield collect_in(connection, callbacks)
        for callback in callbacks:
            callback()

    def allow_long_transaction(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")

    def lock_for_migration(self, connection: sa.Connection) -> None:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))

    def change_marker(self) -> None:
        return None

    def peek(self, query: sa.Select[Any], values: Mapping[str, Any]) -> None:
        return None

    def shrink(self) -> None:
        pass  # Autovacuum does this.

    def make_shrinkable(self) -> None:
        pass

    def close(self) -> None:
        self._engine.dispose()


def _parameters(url: str) -> dict[str, Any]:
    """Parse the URL as psql does, with several hosts or none. The URL and PG* variables override defaults."""
    try:
        from_url = psycopg.conninfo.conninfo_to_dict(url)
    except psycopg.ProgrammingError:  # its message may quote the password
        raise InvalidArgument(
            "--database-url is not a PostgreSQL URL; check its parameters, and percent-encode its password"
        ) from None
    from_variables = {
        option.keyword.decode(): option.val.decode()
        for option in psycopg.pq.Conninfo.get_defaults()
        if option.val and option.val != option.compiled and option.keyword.decode() in (*_DEFAULTS, "options")
    }
    parameters: dict[str, Any] = {**_DEFAULTS, **from_variables, **from_url}
    return parameters | {"options": f"{_OPTIONS} {parameters.get('options', '')}"}


def _disconnect_from_standby(context: sa.engine.ExceptionContext) -> None:
    """After a switchover, open connections lead to a server that no longer takes writes."""
    if getattr(context.original_exception, "sqlstate", None) == _READ_ONLY:
        context.is_disconnect = True


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
        code = getattr(getattr(error, "orig", None), "sqlstate", None)
        if code == _DISK_FULL:
            raise ResourceExhausted("the database's disk is full, so nothing was saved") from error
        if code == _NO_PRIVILEGE:
            raise FailedPrecondition("the server's role lacks a privilege in its database") from error
        is_transient = isinstance(error, sa.exc.OperationalError | sa.exc.TimeoutError)
        if is_transient or getattr(error, "connection_invalidated", False):
            raise Unavailable("the database cannot be reached or written; try again") from error
        raise
