"""Models: their versions and aliases."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from backprop import v1 as pb
from backprop.errors import DataLoss, FailedPrecondition, InvalidArgument, NotFound
from backpropd.config.names import LATEST, Reference, checked, checked_alias, parse_reference
from backpropd.store.blobs.tensor_files import TensorFiles, delete_with_blobs
from backpropd.store.blobs.tensors import Tensors
from backpropd.store.database.idempotency import IdempotencyKeys
from backpropd.store.database.interface import Database
from backpropd.store.database.pagination import read_page
from backpropd.store.database.schema import jobs, models, promotions, traffic, versions
from backpropd.store.in_use import refuse_if_used
from backpropd.store.models.versions import (
    ResolvedVersion,
    lock_model,
    lookup_of,
    missing_model,
    publish,
    resolve,
)

_newest = sa.select(sa.func.max(versions.c.number)).where(versions.c.model == models.c.name).scalar_subquery()
_MODELS = sa.select(models, _newest.label("latest")).where(models.c.version_count > 0)


class Models:
    """Methods that take a name or a reference raise NotFound."""

    def __init__(self, database: Database, files: TensorFiles) -> None:
        self._database = database
        self._files = files
        self._publications = IdempotencyKeys(database, "version")
        self._rollbacks = IdempotencyKeys(database, "rollback")

    def publish(self, version: pb.Version, tensors: Tensors, request_id: str = "") -> pb.Version:
        with self._files.adding("model", tensors) as blob:
            name = self._publications.once(request_id, lambda connection: publish(connection, version, blob))
        return version if name == version.name else self.get_version(name)

    def resolve(self, reference: str, field: str = "name") -> ResolvedVersion:
        with self._database.read() as connection:
            return resolve(connection, parse_reference(reference, field), field)

    def resolve_nonblocking(self, reference: str) -> ResolvedVersion | None:
        """A non-blocking `resolve`, for the event loop. None if `resolve` would fail or would block."""
        parsed = parse_reference(reference, "model")
        row = self._database.peek(*lookup_of(parsed))
        return ResolvedVersion(parsed.model, *row) if row else None

    def load(self, version: ResolvedVersion) -> Tensors:
        """Raises DataLoss."""
        try:
            return self._files.read(version.blob, "model")
        except DataLoss as error:
            raise DataLoss(f"{version.name}: {error}; restore it from a backup") from error

    def get(self, name: str) -> pb.Model:
        with self._database.read() as connection:
            return _get(connection, checked(name, "name"))

    def get_version(self, reference: str) -> pb.Version:
        with self._database.read() as connection:
            model, number, _ = resolve(connection, parse_reference(reference, "name"), "name")
            query = sa.select(versions.c.record).where(versions.c.model == model, versions.c.number == number)
            return pb.Version.FromString(connection.execute(query).scalar_one())

    def list(self, request: pb.ListModelsRequest) -> pb.ListModelsResponse:
        with self._database.read() as connection:
            rows, token = read_page(connection, _MODELS, models.c.seq, request)
            return pb.ListModelsResponse(models=_with_aliases(connection, rows), next_page_token=token)

    def list_versions(self, request: pb.ListVersionsRequest) -> pb.ListVersionsResponse:
        query = sa.select(versions.c.summary).where(versions.c.model == checked(request.model, "model"))
        with self._database.read() as connection:
            rows, token = read_page(connection, query, versions.c.number, request)
            if not rows and not request.page_token:
                raise missing_model(connection, request.model, "model")
        page = [pb.Version.FromString(row.summary) for row in rows]
        return pb.ListVersionsResponse(versions=page, next_page_token=token)

    def promote(self, reference: str, alias: str) -> pb.Model:
        wanted = parse_reference(reference, "name")
        alias = checked_alias(alias)
        if wanted == Reference(wanted.model):
            wanted = Reference(wanted.model, alias=LATEST)
        with self._database.write(essential=True) as connection:
            lock_model(connection, wanted.model)
            model, number, _ = resolve(connection, wanted, "name")
            if _get(connection, model).aliases.get(alias) != number:
                connection.execute(sa.insert(promotions), {"model": model, "alias": alias, "number": number})
            return _get(connection, model)

    def roll_back(self, model: str, alias: str, request_id: str = "") -> pb.Model:
        """Raises FailedPrecondition if the alias has no earlier version."""
        model = checked(model, "model")
        alias = checked_alias(alias)

        def undo(connection: sa.Connection) -> str:
            lock_model(connection, model)
            now = resolve(connection, Reference(model, alias=alias), "alias")
            history = (promotions.c.model == model) & (promotions.c.alias == alias)
            query = sa.select(sa.func.max(promotions.c.seq)).where(history, promotions.c.number != now.number)
            earlier = connection.scalar(query)
            if earlier is None:
                raise FailedPrecondition(f"{model}@{alias} has no version before {now.name}", "alias")
            connection.execute(sa.delete(promotions).where(history, promotions.c.seq > earlier))
            return model

        return self.get(self._rollbacks.once(request_id, undo, essential=True))

    def delete_alias(self, model: str, alias: str) -> pb.Model:
        named = (promotions.c.model == checked(model, "model")) & (
            promotions.c.alias == checked(alias, "alias")
        )
        with self._database.write(essential=True) as connection:
            lock_model(connection, model)
            if not connection.execute(sa.delete(promotions).where(named)).rowcount:
                _get(connection, model)  # Raises the better error if the model itself is missing.
                raise NotFound(f"model {model!r} has no alias {alias!r}", "alias")
            return _get(connection, model)

    def delete(self, name: str) -> None:
        """Raises FailedPrecondition while an alias or a job uses one of its versions."""
        with self._database.write(essential=True) as connection:
            lock_model(connection, checked(name, "name"))
            _delete_versions(connection, _get(connection, name), None)

    def delete_version(self, name: str) -> None:
        """Raises FailedPrecondition while an alias or a job uses it."""
        reference = parse_reference(name, "name")
        if reference.number is None:
            raise InvalidArgument(
                f"name the version to delete by number, such as {reference.model}@1", "name"
            )
        with self._database.write(essential=True) as connection:
            lock_model(connection, reference.model)
            resolve(connection, reference, "name")
            _delete_versions(connection, _get(connection, reference.model), reference.number)


def _get(connection: sa.Connection, name: str) -> pb.Model:
    rows = connection.execute(_MODELS.where(models.c.name == name)).all()
    if not rows:
        raise missing_model(connection, name, "name")
    return _with_aliases(connection, rows)[0]


def _with_aliases(connection: sa.Connection, rows: Sequence[sa.Row[*tuple[Any, ...]]]) -> list[pb.Model]:
    found = {}
    for row in rows:
        found[row.name] = pb.Model(name=row.name, latest=row.latest, version_count=row.version_count)
        found[row.name].create_time.FromMicroseconds(int(row.create_time * 1e6))
    newest = sa.select(sa.func.max(promotions.c.seq)).where(promotions.c.model.in_(found))
    newest = newest.group_by(promotions.c.model, promotions.c.alias)
    for promotion in connection.execute(sa.select(promotions).where(promotions.c.seq.in_(newest))):
        found[promotion.model].aliases[promotion.alias] = promotion.number
    return list(found.values())


def _delete_versions(connection: sa.Connection, model: pb.Model, number: int | None) -> None:
    """Delete one version, or with None all of them."""
    for alias, promoted in sorted(model.aliases.items()):
        if number in (None, promoted):
            problem = f"{model.name}@{promoted} is in use by the alias {alias!r}"
            raise FailedPrecondition(f"{problem}; promote another version, or remove the alias", "name")
    if number is None:
        starts_here = sa.func.substr(jobs.c.start_from, 1, len(model.name) + 1) == f"{model.name}@"
        refuse_if_used(connection, f"model {model.name!r}", starts_here)
    else:
        refuse_if_used(connection, f"{model.name}@{number}", jobs.c.start_from == f"{model.name}@{number}")

    def chosen(table: sa.Table) -> sa.ColumnElement[bool]:
        return (table.c.model == model.name) & (sa.true() if number is None else table.c.number == number)

    for table in (promotions, traffic):
        connection.execute(sa.delete(table).where(chosen(table)))
    left = model.version_count - delete_with_blobs(connection, versions, chosen(versions))
    connection.execute(sa.update(models).where(models.c.name == model.name).values(version_count=left))
