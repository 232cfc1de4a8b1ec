"""Models: their versions and aliases."""

from collections.abc import Sequence

import sqlalchemy as sa

from backprop import v1 as pb
from backprop.errors import DataLoss, FailedPrecondition, InvalidArgument
from backprop.text import counted
from backpropd.config.names import LATEST, Reference, checked, checked_alias, parse_reference
from backpropd.store.blobs.tensor_files import TensorFiles, delete_with_blobs
from backpropd.store.blobs.tensors import Tensors
from backpropd.store.database.idempotency import IdempotencyKeys
from backpropd.store.database.interface import Database
from backpropd.store.database.schema import jobs, models, promotions, traffic, versions
from backpropd.store.events import record_event
from backpropd.store.in_use import refuse_if_used
from backpropd.store.models.aliases import Alias
from backpropd.store.models.logs import delete_log
from backpropd.store.models.versions import (
    ResolvedVersion,
    Route,
    find_route,
    lock_model,
    lookup_of,
    missing_model,
    publish,
    resolve,
)
from backpropd.store.scope import Row, Scope
from backpropd.store.tags import has_tags, tagged

_of_model = (versions.c.project == models.c.project) & (versions.c.model == models.c.name)
_newest = sa.select(sa.func.max(versions.c.number)).where(_of_model).scalar_subquery()
_MODELS = sa.select(models, _newest.label("latest")).where(models.c.version_count > 0)
_MODEL = _MODELS.where(models.c.project == sa.bindparam("project"), models.c.name == sa.bindparam("name"))
_SUMMARIES = sa.select(versions.c.summary)
_ALIASES = sa.select(promotions).where(
    promotions.c.seq.in_(
        sa.select(sa.func.max(promotions.c.seq))
        .where(promotions.c.project == sa.bindparam("project"))
        .where(promotions.c.model.in_(sa.bindparam("models", expanding=True)))
        .group_by(promotions.c.model, promotions.c.alias)
    )
)


class Models:
    """One project's models. Methods that take a name or a reference raise NotFound."""

    def __init__(self, database: Database, files: TensorFiles, scope: Scope) -> None:
        self._database = database
        self._files = files
        self._scope = scope
        self._publications = IdempotencyKeys(database, scope.project, "version")
        self._rollbacks = IdempotencyKeys(database, scope.project, "rollback")

    def publish(
        self,
        version: pb.Version,
        tensors: Tensors,
        request_id: str = "",
        action: pb.Action = pb.ACTION_PUBLISH,
    ) -> pb.Version:
        with self._files.adding(self._scope.project, "model", tensors) as blob:
            name = self._publications.once(
                request_id, lambda connection: publish(connection, self._scope, version, blob, action)
            )
        return version if name == version.name else self.get_version(name)

    def resolve(self, reference: str, field: str = "name") -> ResolvedVersion:
        with self._database.read() as connection:
            return resolve(connection, self._scope, parse_reference(reference, field), field)

    def route(self, reference: str) -> Route:
        with self._database.read() as connection:
            return find_route(connection, self._scope, parse_reference(reference, "model"), "model")

    def route_nonblocking(self, reference: str) -> Route | None:
        """A non-blocking `route`, for the event loop. None if `route` would fail or would block."""
        parsed = parse_reference(reference, "model")
        row = self._database.peek(*lookup_of(self._scope, parsed))
        return Route.of(self._scope.project, parsed.model, row) if row else None

    def load(self, version: ResolvedVersion) -> Tensors:
        """Raises DataLoss."""
        try:
            return self._files.read(version.blob, "model")
        except DataLoss as error:
            raise DataLoss(f"{version.name}: {error}; restore it from a backup") from error

    def get(self, name: str) -> pb.Model:
        with self._database.read() as connection:
            return self._get(connection, checked(name, "name"))

    def get_version(self, reference: str, field: str = "name") -> pb.Version:
        """Its lineage includes any starting layers, which can be large."""
        with self._database.read() as connection:
            found = resolve(connection, self._scope, parse_reference(reference, field), field)
            query = sa.select(versions.c.record).where(self._rows_of(versions, found.model, found.number))
            return pb.Version.FromString(connection.execute(query).scalar_one())

    def list(self, request: pb.ListModelsRequest) -> pb.ListModelsResponse:
        query = _MODELS
        if request.tags:
            query = query.where(sa.exists().where(_of_model, has_tags(versions, request.tags)))
        with self._database.read() as connection:
            rows, token = self._scope.read_page(connection, query, models.c.seq, request)
            return pb.ListModelsResponse(models=self._with_aliases(connection, rows), next_page_token=token)

    def list_versions(self, request: pb.ListVersionsRequest) -> pb.ListVersionsResponse:
        model = checked(request.model, "model")
        query = tagged(_SUMMARIES, versions, request.tags)
        with self._database.read() as connection:
            rows, token = self._scope.read_page(connection, query, versions.c.number, request, model=model)
            if not rows and not request.page_token:
                resolve(
                    connection, self._scope, Reference(model), "model"
                )  # raises if there is no such model
        page = [pb.Version.FromString(row.summary) for row in rows]
        return pb.ListVersionsResponse(versions=page, next_page_token=token)

    def record_export(self, version: pb.Version, form: str) -> None:
        """Call this before the file leaves the server."""
        with self._database.write(essential=True) as connection:
            self._record(connection, pb.ACTION_EXPORT, version.model, version.number, f"as {form}")

    def promote(
        self, reference: str, alias: str, *, share: float = 1.0, force: bool = False, replaces: int = 0
    ) -> pb.Model:
        """Raises FailedPrecondition if a gate refuses the version."""
        wanted = parse_reference(reference, "name")
        alias = checked_alias(alias)
        model = wanted.model
        if wanted == Reference(model):
            wanted = Reference(model, alias=LATEST)
        with self._database.write(essential=True) as connection:
            moved = Alias(connection, self._scope, model, alias)
            number = resolve(connection, self._scope, wanted, "name").number
            moved.promote(number, share, force=force, replaces=replaces)
            return self._get(connection, model)

    def roll_back(self, model: str, alias: str, request_id: str = "") -> pb.Model:
        """Raises FailedPrecondition if the alias has neither a canary nor an earlier version."""
        model = checked(model, "model")
        alias = checked_alias(alias)

        def undo(connection: sa.Connection) -> str:
            Alias(connection, self._scope, model, alias).roll_back()
            return model

        return self.get(self._rollbacks.once(request_id, undo, essential=True))

    def delete_alias(self, model: str, alias: str) -> pb.Model:
        model = checked(model, "model")
        alias = checked(alias, "alias")
        with self._database.write(essential=True) as connection:
            removed = Alias(connection, self._scope, model, alias)
            self._get(connection, model)  # raises if there is no such model
            removed.delete()
            return self._get(connection, model)

    def delete(self, name: str) -> None:
        """Raises FailedPrecondition while an alias or a job uses one of its versions."""
        with self._database.write(essential=True) as connection:
            lock_model(connection, self._scope, checked(name, "name"))
            model = self._get(connection, name)
            self._delete_versions(connection, model, None)
            detail = f"with {counted(model.version_count, 'version')}"
            record_event(connection, self._scope, pb.ACTION_DELETE, name, model=name, detail=detail)

    def delete_version(self, name: str) -> None:
        """Raises FailedPrecondition while an alias or a job uses it."""
        with self._database.write(essential=True) as connection:
            self.delete_version_in(connection, name)

    def delete_version_in(self, connection: sa.Connection, name: str, detail: str = "") -> None:
        model, number, _ = reference = parse_reference(name, "name")
        if number is None:
            raise InvalidArgument(f"name the version to delete by number, such as {model}@1", "name")
        lock_model(connection, self._scope, model)
        resolve(connection, self._scope, reference, "name")
        self._delete_versions(connection, self._get(connection, model), number)
        self._record(connection, pb.ACTION_DELETE, model, number, detail)

    def _rows_of(self, table: sa.Table, model: str, number: int | None = None) -> sa.ColumnElement[bool]:
        """The rows of one version, or with None those of all the model's."""
        of_model = self._scope.owns(table) & (table.c.model == model)
        return of_model if number is None else of_model & (table.c.number == number)

    def _record(
        self, connection: sa.Connection, action: pb.Action, model: str, number: int, detail: str = ""
    ) -> None:
        record_event(connection, self._scope, action, f"{model}@{number}", model=model, detail=detail)

    def _get(self, connection: sa.Connection, name: str) -> pb.Model:
        rows = connection.execute(_MODEL, {"project": self._scope.project, "name": name}).all()
        if not rows:
            raise missing_model(connection, self._scope, name, "name")
        return self._with_aliases(connection, rows)[0]

    def _with_aliases(self, connection: sa.Connection, rows: Sequence[Row]) -> Sequence[pb.Model]:
        found = {}
        for row in rows:
            found[row.name] = pb.Model(name=row.name, latest=row.latest, version_count=row.version_count)
            found[row.name].create_time.FromMicroseconds(int(row.create_time * 1e6))
        for promotion in connection.execute(_ALIASES, {"project": self._scope.project, "models": [*found]}):
            found[promotion.model].aliases[promotion.alias] = promotion.number
            if promotion.canary is not None:
                canary = pb.Canary(number=promotion.canary, share=promotion.share)
                found[promotion.model].canaries[promotion.alias].CopyFrom(canary)
        return [*found.values()]

    def _delete_versions(self, connection: sa.Connection, model: pb.Model, number: int | None) -> None:
        """Delete one version, or with None all of them."""
        for alias, promoted in sorted(model.aliases.items()):
            if number in (None, promoted):
                problem = f"{model.name}@{promoted} is in use by the alias {alias!r}"
                raise FailedPrecondition(f"{problem}; promote another version, or remove the alias", "name")
        for alias, canary in sorted(model.canaries.items()):
            if number == canary.number:
                problem = f"{model.name}@{number} is in use as the canary of the alias {alias!r}"
                raise FailedPrecondition(f"{problem}; roll the alias back", "name")
        if number is None:
            starts_here = sa.func.substr(jobs.c.start_from, 1, len(model.name) + 1) == f"{model.name}@"
            refuse_if_used(connection, self._scope, f"model {model.name!r}", starts_here)
        else:
            name = f"{model.name}@{number}"
            refuse_if_used(connection, self._scope, name, jobs.c.start_from == name)

        for table in (promotions, traffic):
            connection.execute(sa.delete(table).where(self._rows_of(table, model.name, number)))
        deleted = delete_with_blobs(connection, versions, self._rows_of(versions, model.name, number))
        if deleted == model.version_count:
            delete_log(connection, self._scope, model.name)
        this_model = sa.update(models).where(self._scope.owns(models), models.c.name == model.name)
        connection.execute(this_model.values(version_count=model.version_count - deleted))
