"""Work that must happen only if a transaction commits, such as a line in the log."""

from collections.abc import Callable

import sqlalchemy as sa

Callbacks = list[Callable[[], object]]


def collect_in(connection: sa.Connection, callbacks: Callbacks) -> sa.Connection:
    """For `Database.write`, which calls them once it has committed."""
    return connection.execution_options(after_commit=callbacks)


def after_commit(connection: sa.Connection, callback: Callable[[], object]) -> None:
    connection.get_execution_options()["after_commit"].append(callback)
