"""Evaluations say by an enum what kind of rows they are on."""

import sqlalchemy as sa
from alembic import op

from backprop import v1 as pb
from backpropd.store.database.migrations.scored_on import add_scored_on

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _rewrite("jobs", ["name"], "record", pb.Job)
    for column in ("record", "summary"):
        _rewrite("versions", ["model", "number"], column, pb.Version)


def _rewrite(name: str, keys: list[str], column: str, kind: type[pb.Job] | type[pb.Version]) -> None:
    """One row at a time, since records can be large."""
    connection = op.get_bind()
    table = sa.table(name, *map(sa.column, keys), sa.column(column, sa.LargeBinary))
    for values in connection.execute(sa.select(*(table.c[key] for key in keys))).all():
        this_row = sa.and_(*(table.c[key] == value for key, value in zip(keys, values, strict=True)))
        message = kind.FromString(connection.execute(sa.select(table.c[column]).where(this_row)).scalar_one())
        if message.HasField("evaluation"):
            add_scored_on(message.evaluation)
            connection.execute(sa.update(table).where(this_row).values({column: message.SerializeToString()}))
