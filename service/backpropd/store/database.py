"""Transactions on SQLite or PostgreSQL, and bringing either to the present format."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

import sqlalchemy as sa

from backprop.errors import FailedPrecondition
from backprop.text import quoted
from backpropd.store import schema
from backpropd.store.sqlite import Sqlite

FORMAT = "0003"  # the newest migration
_FORMAT_TABLE = "alembic_version"


class Database(Protocol):
    """A fault that may pass is raised as Unavailable, and no other is."""

    def read(self) -> AbstractContextManager[sa.Connection]:
        """A connection on which every query sees the same moment."""

    def write(self, *, synced: bool = True, essential: bool = False) -> AbstractContextManager[sa.Connection]:
        """A transaction. One that is not synced may be undone by a power cut, until the next that is.

        On a full disk only the essential ones are made: small ones that stop, delete or promote something.
        """

    def allow_long_transaction(self, connection: sa.Connection) -> None: ...

    def lock_for_migration(self, connection: sa.Connection) -> None: ...

    def change_marker(self) -> int | None:
        """A number that changes with every commit, read in microseconds. PostgreSQL has none."""

    def peek(self, query: sa.Select[Any], values: Mapping[str, Any]) -> Any:
        """The first row, in microseconds. None if there is none, or it cannot be had so quickly."""

    def shrink(self) -> None:
        """Give the space of deleted rows back to the disk."""

    def make_shrinkable(self) -> None: ...

    def close(self) -> None: ...


def open_database(where: str | Path) -> Database:
    """A file, or a PostgreSQL URL."""
    if isinstance(where, Path):
        return Sqlite(where)
    from backpropd.store.postgresql import PostgreSQL  # needs the cluster extra

    return PostgreSQL(where)


def migrate(database: Database) -> None:
    """Raises FailedPrecondition if a newer release wrote the data, or another application did."""
    with database.write(essential=True) as connection:
        database.lock_for_migration(connection)
        if (found := _format(connection)) < FORMAT:
            database.allow_long_transaction(connection)
            _upgrade(connection, is_new=not found)
    database.make_shrinkable()


def require_format(database: Database) -> None:
    """For a visitor, who must not migrate the data under a running server."""
    with database.read() as connection:
        if _format(connection) < FORMAT:
            raise FailedPrecondition(
                "the data is in an older format; start this release's server on it first"
            )


def _format(connection: sa.Connection) -> str:
    # Any application that uses Alembic has the format's table, so ours is told by a table of its own.
    if not sa.inspect(connection).has_table(schema.loose_blobs.name):
        return ""
    found = str(connection.scalar(sa.text(f"SELECT version_num FROM {_FORMAT_TABLE}")))
    if found > FORMAT:
        raise FailedPrecondition(
            f"the data is in format {found}, and this release reads up to {FORMAT}: upgrade backpropd"
        )
    return found


def _upgrade(connection: sa.Connection, *, is_new: bool) -> None:
    from alembic import command, config  # slow to import, and seldom needed

    home = None
    if is_new:  # named, since schemas further along PostgreSQL's search path may belong to others
        inspector = sa.inspect(connection)
        home = inspector.default_schema_name
        if taken := set(inspector.get_table_names(home)) & {_FORMAT_TABLE, *schema.metadata.tables}:
            raise FailedPrecondition(
                f"the schema {home!r} holds another application's {quoted(*sorted(taken))}: "
                "give the server a database or a schema of its own"
            )
    settings = config.Config(attributes={"connection": connection, "version_table_schema": home})
    settings.set_main_option("script_location", "backpropd.store:migrations")
    command.upgrade(settings, FORMAT)
