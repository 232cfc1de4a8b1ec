"""The interface that SQLite and PostgreSQL both implement."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

import sqlalchemy as sa

from backpropd.store.database.sqlite import Sqlite


class Database(Protocol):
    """Methods raise Unavailable for transient faults, and only for those."""

    def read(self) -> AbstractContextManager[sa.Connection]:
        """A connection whose queries all see one snapshot."""

    def write(self, *, synced: bool = True, essential: bool = False) -> AbstractContextManager[sa.Connection]:
        """A transaction. If it is not `synced`, a power cut before the next synced one may undo it.

        On a full disk, only `essential` ones run: small writes that stop, delete or promote something.
        """

    def allow_long_transaction(self, connection: sa.Connection) -> None:
        """Lift the idle timeout for this transaction."""

    def lock_for_migration(self, connection: sa.Connection) -> None:
        """Keep other replicas from migrating until this transaction ends."""

    def change_marker(self) -> int | None:
        """A number that changes with every commit and takes microseconds to read. None on PostgreSQL."""

    def peek(self, query: sa.Select[Any], values: Mapping[str, Any]) -> Any:
        """The query's first row, within microseconds. None if there is none, or it would take longer."""

    def shrink(self) -> None:
        """Return the space of deleted rows to the file system."""

    def make_shrinkable(self) -> None:
        """Convert a database, if needed, so that `shrink` works on it."""

    def close(self) -> None: ...


def open_database(where: str | Path) -> Database:
    """Open the SQLite file at a path, or the PostgreSQL database at a URL."""
    if isinstance(where, Path):
        return Sqlite(where)
    from backpropd.store.database.postgresql import PostgreSQL  # needs the cluster extra

    return PostgreSQL(where)
