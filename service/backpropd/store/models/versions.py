"""Finding and publishing model versions, inside a caller's transaction."""

import difflib
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from backprop import v1 as pb
from backprop.errors import NotFound
from backpropd.config.names import LATEST, PROD, Reference
from backpropd.store.blobs.tensor_files import NewBlob
from backpropd.store.database.schema import logs, models, promotions, versions
from backpropd.store.events import record_event
from backpropd.store.scope import Scope
from backpropd.store.tags import tags_column


class ResolvedVersion(NamedTuple):
    """The version that a reference such as "churn@prod" points at, and the key of its blob."""

    project: str
    model: str
    number: int
    blob: str
    log_key: str | None = None  # as stored, while the model's predictions are logged

    @property
    def name(self) -> str:
        return f"{self.model}@{self.number}"


class Route(NamedTuple):
    """Where a reference sends prediction calls: to its version, and for a share of them to a canary."""

    version: ResolvedVersion
    canary: ResolvedVersion | None = None
    share: float = 0.0

    @classmethod
    def of(cls, project: str, model: str, row: Sequence[Any]) -> "Route":
        """`row` is what the query of `lookup_of` found."""
        number, blob, log_key, canary, canary_blob, share = row
        version = ResolvedVersion(project, model, number, blob, log_key)
        if canary_blob is None:
            return cls(version)
        return cls(version, ResolvedVersion(project, model, canary, canary_blob, log_key), share)


# For a query of one model's versions and promotions.
IS_PROMOTED = (promotions.c.number == versions.c.number) | (promotions.c.canary == versions.c.number)


def _of_model(table: sa.FromClause) -> sa.ColumnElement[bool]:
    return (table.c.project == sa.bindparam("project")) & (table.c.model == sa.bindparam("model"))


_log_key = sa.select(logs.c.key).where(_of_model(logs), logs.c.disable_time.is_(None)).scalar_subquery()
_VERSION = versions.c.number, versions.c.blob, _log_key.label("log_key")


def _by_number(number: sa.ColumnElement[Any]) -> sa.Select[Any]:
    no_canary = [sa.null() for _ in range(3)]
    query = sa.select(*_VERSION, *no_canary)
    return query.where(_of_model(versions), versions.c.number == number)


def _by_promotion(number: sa.ColumnElement[Any]) -> sa.Select[Any]:
    """One statement reads the version and its canary, so that they are of the same moment."""
    canaries = versions.alias("canaries")
    current = sa.select(sa.func.max(promotions.c.seq))
    current = current.where(_of_model(promotions), promotions.c.alias == sa.bindparam("alias"))
    return (
        sa.select(*_VERSION, promotions.c.canary, canaries.c.blob, promotions.c.share)
        .select_from(versions)
        .outerjoin(promotions, promotions.c.seq == current.correlate(None).scalar_subquery())
        .outerjoin(canaries, _of_model(canaries) & (canaries.c.number == promotions.c.canary))
        .where(_of_model(versions), versions.c.number == number)
    )


_newest = (
    sa.select(sa.func.max(versions.c.number)).where(_of_model(versions)).correlate(None).scalar_subquery()
)
_promoted = (
    sa.select(promotions.c.number)
    .where(_of_model(promotions), promotions.c.alias == sa.bindparam("alias"))
    .order_by(promotions.c.seq.desc())
    .limit(1)
    .correlate(None)
    .scalar_subquery()
)
# These queries are built once, because every prediction may run one.
_BY_NUMBER = _by_number(sa.bindparam("number", type_=sa.Integer))
_BY_LATEST = _by_number(_newest)
_BY_ALIAS = _by_promotion(_promoted)
_BY_DEFAULT = _by_promotion(sa.func.coalesce(_promoted, _newest))


def lookup_of(scope: Scope, reference: Reference) -> tuple[sa.Select[Any], dict[str, Any]]:
    """The query for a reference's route, and its values."""
    model, number, alias = reference
    values = {"project": scope.project, "model": model, "number": number, "alias": alias or PROD}
    if number is not None:
        return _BY_NUMBER, values
    return {"": _BY_DEFAULT, LATEST: _BY_LATEST}.get(alias, _BY_ALIAS), values


def resolve(connection: sa.Connection, scope: Scope, reference: Reference, field: str) -> ResolvedVersion:
    """Raises NotFound."""
    return find_route(connection, scope, reference, field).version


def find_route(connection: sa.Connection, scope: Scope, reference: Reference, field: str) -> Route:
    """Raises NotFound."""
    model, number, alias = reference
    query, values = lookup_of(scope, reference)
    if row := connection.execute(query, values).first():
        return Route.of(scope.project, model, row)
    newest = connection.execute(_BY_LATEST, values).scalar()
    if newest is None:
        raise missing_model(connection, scope, model, field)
    wanted = f"alias {alias!r}" if alias else f"version {number}"
    raise NotFound(f"model {model!r} has no {wanted}; its newest version is {model}@{newest}", field)


def missing_model(connection: sa.Connection, scope: Scope, name: str, field: str) -> NotFound:
    own = sa.select(models.c.name).where(scope.owns(models), models.c.version_count > 0)
    recent = own.order_by(models.c.seq.desc()).limit(200)
    close = difflib.get_close_matches(name, connection.scalars(recent).all(), n=1, cutoff=0.75)
    message = f"no model named {name!r}"
    if close:
        message += f"; did you mean {close[0]!r}?"
    return scope.missing(connection, message, field)


def lock_model(connection: sa.Connection, scope: Scope, name: str) -> None:
    """Lock the model's row, which serialises changes to its versions and aliases."""
    connection.execute(
        sa.select(models.c.seq).where(scope.owns(models), models.c.name == name).with_for_update()
    )


def publish(
    connection: sa.Connection,
    scope: Scope,
    version: pb.Version,
    blob: NewBlob,
    action: pb.Action = pb.ACTION_PUBLISH,
) -> str:
    """Give the version its number and store it. Returns its name."""
    model = {"project": scope.project, "name": version.model}
    connection.execute(_TAKE_NUMBER, model | {"now": time.time()})
    blob.keep(connection)
    version.number = connection.execute(_LAST_NUMBER, model).scalar_one()
    version.name = f"{version.model}@{version.number}"
    version.size_bytes = blob.size
    version.create_time.GetCurrentTime()
    row = {"record": version.SerializeToString(), "summary": summary_of(version).SerializeToString()}
    keys = {"project": scope.project, "model": version.model, "number": version.number}
    lineage = version.lineage
    filters = {
        "dataset": lineage.dataset,
        "validation_dataset": lineage.validation_dataset,
        "tags": tags_column(version.tags),
    }
    connection.execute(sa.insert(versions), row | keys | filters | {"blob": blob.key})
    detail = f"by {version.job}" if version.job else ""
    record_event(connection, scope, action, version.name, model=version.model, detail=detail)
    return version.name


def summary_of(version: pb.Version) -> pb.Version:
    """The version as lists show it."""
    summary = pb.Version()
    summary.CopyFrom(version)
    summary.signature.CopyFrom(pb.Signature(task=version.signature.task))
    summary.lineage.ClearField("requested_spec")
    summary.lineage.ClearField("read_options")
    del summary.findings[:]
    summary.findings.extend(found for found in version.findings if found.serious)
    if summary.HasField("evaluation"):
        for detail in ("targets", "importances", "folds", "others"):
            summary.evaluation.ClearField(detail)
    return summary


# SQLite and PostgreSQL spell an upsert alike, but SQLAlchemy builds it for one dialect at a time.
_TAKE_NUMBER = sa.text("""
    INSERT INTO models (project, name, last_number, version_count, create_time)
    VALUES (:project, :name, 1, 1, :now)
    ON CONFLICT (project, name) DO UPDATE SET
        last_number = models.last_number + 1,
        version_count = models.version_count + 1,
        create_time = CASE WHEN models.version_count = 0 THEN excluded.create_time ELSE models.create_time END
""")
_LAST_NUMBER = sa.select(models.c.last_number).where(
    models.c.project == sa.bindparam("project"), models.c.name == sa.bindparam("name")
)
