"""Checks the format of a database, and runs the migrations that bring it to the current one."""

import sqlalchemy as sa

from backprop.errors import FailedPrecondition
from backprop.text import quoted
from backpropd.store.database import schema
from backpropd.store.database.interface import Database

FORMAT = "0003"  # the newest migration
_FORMAT_TABLE = "alembic_version"


def migrate(database: Database) -> None:
    """Raises FailedPrecondition if a newer release wrote the data, or another application did."""
    with database.write(essential=True) as connection:
        database.lock_for_migration(connection)
        if (found := _format(connection)) < FORMAT:
            database.allow_long_transaction(connection)
            _upgrade(connection, is_new=not found)
    database.make_shrinkable()


def require_format(database: Database) -> None:
    """Check the format without migrating, for a process that shares the store with a running server."""
    with database.read() as connection:
        if _format(connection) < FORMAT:
            raise FailedPrecondition(
                "the data is in an older format; start this release's server on it first"
            )


def _format(connection: sa.Connection) -> str:
    # Every application that uses Alembic has `alembic_version`, so look for a table that only we have.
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

    schema_name = None
    if is_new:
        # Name the schema, because later ones on PostgreSQL's search path may belong to other applications.
        inspector = sa.inspect(connection)
        schema_name = inspector.default_schema_name
        if taken := set(inspector.get_table_names(schema_name)) & {_FORMAT_TABLE, *schema.metadata.tables}:
            raise FailedPrecondition(
                f"the schema {schema_name!r} holds another application's {quoted(*sorted(taken))}: "
                "give the server a database or a schema of its own"
            )
    settings = config.Config(attributes={"connection": connection, "version_table_schema": schema_name})
    settings.set_main_option("script_location", "backpropd.store.database:migrations")
    command.upgrade(settings, FORMAT)
