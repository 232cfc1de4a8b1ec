"""Finding and publishing model versions, inside a caller's transaction."""

import difflib
import time
from typing import Any, NamedTuple

import sqlalchemy as sa

from backprop import v1 as pb
from backprop.errors import NotFound
from backpropd.config.names import LATEST, PROD, Reference
from backpropd.store.blobs.tensor_files import NewBlob
from backpropd.store.database.schema import models, promotions, versions


class ResolvedVersion(NamedTuple):
    """The version that a reference such as "churn@prod" points at, and the key of its blob."""

    model: str
    number: int
    blob: str

    @property
    def name(self) -> str:
        return f"{self.model}@{self.number}"


_of_model = versions.c.model == sa.bindparam("model")
_newest = sa.select(sa.func.max(versions.c.number)).where(_of_model).correlate(None).scalar_subquery()
_promoted = (
    sa.select(promotions.c.number)
    .where(promotions.c.model == sa.bindparam("model"), promotions.c.alias == sa.bindparam("alias"))
    .order_by(promotions.c.seq.desc())
    .limit(1)
    .scalar_subquery()
)
# These queries are built once, because every prediction may run one.
_BY_NUMBER, _BY_LATEST, _BY_ALIAS, _BY_DEFAULT = (
    sa.select(versions.c.number, versions.c.blob).where(_of_model, versions.c.number == number)
    for number in (
        sa.bindparam("number", type_=sa.Integer),
        _newest,
        _promoted,
        sa.func.coalesce(_promoted, _newest),
    )
)


def lookup_of(reference: Reference) -> tuple[sa.Select[Any], dict[str, Any]]:
    """The query for a version's number and blob, and its values."""
    model, number, alias = reference
    values = {"model": model, "number": number, "alias": alias or PROD}
    if number is not None:
        return _BY_NUMBER, values
    return {"": _BY_DEFAULT, LATEST: _BY_LATEST}.get(alias, _BY_ALIAS), values


def resolve(connection: sa.Connection, reference: Reference, field: str) -> ResolvedVersion:
    """Raises NotFound."""
    model, number, alias = reference
    query, values = lookup_of(reference)
    if row := connection.execute(query, values).first():
        return ResolvedVersion(model, row.number, row.blob)
    newest = connection.execute(_BY_LATEST, values).scalar()
    if newest is None:
        raise missing_model(connection, model, field)
    wanted = f"alias {alias!r}" if alias else f"version {number}"
    raise NotFound(f"model {model!r} has no {wanted}; its newest version is {model}@{newest}", field)


def missing_model(connection: sa.Connection, name: str, field: str) -> NotFound:
    recent = (
        sa.select(models.c.name).where(models.c.version_count > 0).order_by(models.c.seq.desc()).limit(200)
    )
    close = difflib.get_close_matches(name, connection.scalars(recent).all(), n=1, cutoff=0.75)
    message = f"no model named {name!r}"
    if close:
        message += f"; did you mean {close[0]!r}?"
    return NotFound(message, field)


def lock_model(connection: sa.Connection, name: str) -> None:
    """Lock the model's row, which serialises changes to its versions and aliases."""
    connection.execute(sa.select(models.c.seq).where(models.c.name == name).with_for_update())


def publish(connection: sa.Connection, version: pb.Version, blob: NewBlob) -> str:
    """Give the version its number and store it. Returns its name."""
    blob.keep(connection)
    connection.execute(_TAKE_NUMBER, {"name": version.model, "now": time.time()})
    version.number = connection.execute(_LAST_NUMBER, {"name": version.model}).scalar_one()
    version.name = f"{version.model}@{version.number}"
    version.size_bytes = blob.size
    version.create_time.GetCurrentTime()
    row = {"record": version.SerializeToString(), "summary": summary_of(version).SerializeToString()}
    connection.execute(
        sa.insert(versions), row | {"model": version.model, "number": version.number, "blob": blob.key}
    )
    return version.name


def summary_of(version: pb.Version) -> pb.Version:
    """The version as lists show it."""
    summary = pb.Version()
    summary.CopyFrom(version)
    summary.signature.CopyFrom(pb.Signature(task=version.signature.task))
    del summary.findings[:]
    summary.findings.extend(found for found in version.findings if found.serious)
    if summary.HasField("evaluation"):
        for detail in ("targets", "importances", "folds", "others"):
            summary.evaluation.ClearField(detail)
    return summary


# SQLite and PostgreSQL spell an upsert alike, but SQLAlchemy builds it for one dialect at a time.
_TAKE_NUMBER = sa.text("""
    INSERT INTO models (name, last_number, version_count, create_time) VALUES (:name, 1, 1, :now)
    ON CONFLICT (name) DO UPDATE SET
        last_number = models.last_number + 1,
        version_count = models.version_count + 1,
        create_time = CASE WHEN models.version_count = 0 THEN excluded.create_time ELSE models.create_time END
""")
_LAST_NUMBER = sa.select(models.c.last_number).where(models.c.name == sa.bindparam("name"))
