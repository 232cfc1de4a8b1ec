"""Datasets. Each is a row with its columns' kinds and statistics, and a blob with the table itself."""

import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial

import sqlalchemy as sa
import xxhash

from backprop import v1 as pb
from backprop.errors import DataLoss, FailedPrecondition, NotFound
from backpropd.config.names import checked
from backpropd.store.blobs import quota
from backpropd.store.blobs.frames import frame_of, tensors_of
from backpropd.store.blobs.tensor_files import NewBlob, TensorFiles, delete_with_blobs
from backpropd.store.blobs.tensors import checksum
from backpropd.store.database.idempotency import IdempotencyKeys
from backpropd.store.database.interface import Database
from backpropd.store.database.schema import datasets, jobs, promotions, versions
from backpropd.store.events import record_event
from backpropd.store.in_use import refuse_if_used, uses_dataset
from backpropd.store.models.versions import IS_PROMOTED
from backpropd.store.scope import Row, Scope, find_project
from backpropd.tables.frame import Frame

_LISTED_VERSIONS = 1000
_REUSED = ":reused"  # ends a remembered result, so that a retry is told what the first call was
_SUMMARIES = sa.select(datasets.c.summary)


class Datasets:
    """One project's datasets. Methods that take a name raise NotFound."""

    def __init__(self, database: Database, files: TensorFiles, scope: Scope) -> None:
        self._database = database
        self._files = files
        self._scope = scope
        self.requests = IdempotencyKeys(database, scope.project, "dataset")

    def require_room(self) -> None:
        """Refuse an upload before it is sent, if the project is missing or has used all of its quota."""
        with self._database.read() as connection:
            quota.require_room(connection, find_project(connection, self._scope.project))

    def add(
        self, dataset: pb.Dataset, frame: Frame, request_id: str = "", *, separate: bool = False
    ) -> pb.Dataset:
        """If the project has the same table, read the same way, that is returned instead.

        A `separate` dataset is always stored, and is never returned for another upload.
        """
        tensors = tensors_of(frame)
        dataset.data_hash = checksum(tensors)
        reading = "" if separate else _reading_key(dataset)
        with self._database.read() as connection:
            stored = self._same_reading(connection, dataset.data_hash, reading)
        result = None
        damaged = []
        if stored:
            try:
                self._files.read(stored.blob, "dataset", mapped=True)
                with suppress(NotFound):  # it has been deleted meanwhile
                    result = self.requests.once(request_id, partial(self._reuse, stored.name, dataset))
            except DataLoss:
                damaged.append(stored.name)
        if result is None:
            with self._files.adding(self._scope.project, "dataset", tensors) as blob:
                result = self.requests.once(
                    request_id, partial(self._insert, dataset, blob, reading, damaged)
                )
        if result == dataset.name:
            return dataset
        earlier = self.get(result.removesuffix(_REUSED))
        earlier.reused = result.endswith(_REUSED)
        return earlier

    def get(self, name: str, field: str = "name") -> pb.Dataset:
        with self._database.read() as connection:
            record = connection.scalar(sa.select(datasets.c.record).where(_named(self._scope, name, field)))
            if record is None:
                raise _missing(connection, self._scope, name, field)
        return pb.Dataset.FromString(record)

    def get_with_versions(self, name: str) -> pb.Dataset:
        dataset = self.get(name)
        query = sa.select(versions.c.model, versions.c.number).limit(_LISTED_VERSIONS)
        query = query.where(self._scope.owns(versions), uses_dataset(versions, name))
        with self._database.read() as connection:
            rows = connection.execute(query.order_by(versions.c.model, versions.c.number.desc()))
            dataset.versions.extend(f"{model}@{number}" for model, number in rows)
        return dataset

    def find(self, name: str, data_hash: str) -> str | None:
        """The dataset of that name if there still is one, or else the newest that holds the same table."""
        is_named = datasets.c.name == name
        wanted = datasets.c.data_hash == data_hash if data_hash else is_named
        query = sa.select(datasets.c.name).where(self._scope.owns(datasets), wanted)
        with self._database.read() as connection:
            found: str | None = connection.scalar(
                query.order_by(is_named.desc(), datasets.c.seq.desc()).limit(1)
            )
        return found

    def load(self, name: str) -> Frame:
        """Raises DataLoss."""
        with self._database.read() as connection:
            key = pin_dataset(connection, self._scope, name, "dataset", lock=False)
        try:
            return frame_of(self._files.read(key, "dataset", mapped=True))
        except DataLoss as error:
            raise DataLoss(f"{name}: {error}; upload it again") from error

    def list(self, request: pb.ListDatasetsRequest) -> pb.ListDatasetsResponse:
        with self._database.read() as connection:
            rows, token = self._scope.read_page(connection, _SUMMARIES, datasets.c.seq, request)
        page = [pb.Dataset.FromString(row.summary) for row in rows]
        return pb.ListDatasetsResponse(datasets=page, next_page_token=token)

    def made_from_log(self, model: str) -> Sequence[str]:
        with self._database.read() as connection:
            summaries = map(
                pb.Dataset.FromString, connection.scalars(_SUMMARIES.where(self._scope.owns(datasets)))
            )
            return [summary.name for summary in summaries if summary.log_of == model]

    def record_download(self, name: str, form: str) -> None:
        """Call this before the file leaves the server."""
        with self._database.write(essential=True) as connection:
            record_event(connection, self._scope, pb.ACTION_DOWNLOAD, name, detail=f"as {form}")

    def delete(self, name: str) -> None:
        """Raises FailedPrecondition while a job needs it, or an alias points at one of its versions."""
        with self._database.write(essential=True) as connection:
            self.delete_in(connection, name)

    def delete_in(self, connection: sa.Connection, name: str, detail: str = "") -> None:
        if not delete_with_blobs(connection, datasets, _named(self._scope, name, "name")):
            raise _missing(connection, self._scope, name, "name")
        refuse_if_used(connection, self._scope, name, uses_dataset(jobs, name))
        self._refuse_if_promoted(connection, name)
        record_event(connection, self._scope, pb.ACTION_DELETE, name, detail=detail)

    def _same_reading(
        self, connection: sa.Connection, data_hash: str, reading: str, damaged: Collection[str] = ()
    ) -> Row | None:
        if not reading:
            return None
        same = (
            self._scope.owns(datasets) & (datasets.c.data_hash == data_hash) & (datasets.c.reading == reading)
        )
        query = sa.select(datasets.c.name, datasets.c.blob).where(same, datasets.c.name.not_in(damaged))
        return connection.execute(query.order_by(datasets.c.seq.desc()).limit(1)).first()

    def _reuse(self, name: str, uploaded: pb.Dataset, connection: sa.Connection) -> str:
        """It then counts as new, so that it is not pruned before it is trained on."""
        renewal = sa.update(datasets).where(datasets.c.name == name).values(upload_time=time.time())
        if not connection.execute(renewal).rowcount:
            raise _missing(connection, self._scope, name, "name")
        self._record_reuse(connection, name, uploaded)
        return name + _REUSED

    def _record_reuse(self, connection: sa.Connection, name: str, uploaded: pb.Dataset) -> None:
        detail = f"{uploaded.display_name} (already stored)".lstrip()
        record_event(connection, self._scope, pb.ACTION_UPLOAD, name, detail=detail)

    def _insert(
        self,
        dataset: pb.Dataset,
        blob: NewBlob,
        reading: str,
        damaged: Collection[str],
        connection: sa.Connection,
    ) -> str:
        find_project(connection, self._scope.project, lock=True)  # so that of two equal uploads one is stored
        if stored := self._same_reading(connection, dataset.data_hash, reading, damaged):
            self._record_reuse(connection, stored.name, dataset)
            return str(stored.name) + _REUSED
        blob.keep(connection)
        dataset.size_bytes = blob.size
        dataset.create_time.GetCurrentTime()
        record = dataset.SerializeToString()
        summary = pb.Dataset.FromString(record)
        for detail in ("columns", "findings", "read_options"):
            summary.ClearField(detail)
        row = {
            "project": self._scope.project,
            "name": dataset.name,
            "blob": blob.key,
            "data_hash": dataset.data_hash,
            "reading": reading,
            "upload_time": time.time(),
            "summary": summary.SerializeToString(),
            "record": record,
        }
        connection.execute(sa.insert(datasets), row)
        record_event(connection, self._scope, pb.ACTION_UPLOAD, dataset.name, detail=dataset.display_name)
        return dataset.name

    def _refuse_if_promoted(self, connection: sa.Connection, name: str) -> None:
        current = sa.select(sa.func.max(promotions.c.seq)).where(self._scope.owns(promotions))
        query = sa.select(promotions.c.alias, versions.c.model, versions.c.number).where(
            promotions.c.seq.in_(current.group_by(promotions.c.model, promotions.c.alias)),
            self._scope.owns(versions),
            versions.c.model == promotions.c.model,
            IS_PROMOTED,
            uses_dataset(versions, name),
        )
        if found := connection.execute(query.limit(1)).first():
            problem = f"{name} is the table behind {found.model}@{found.number}, which is {found.alias!r}"
            raise FailedPrecondition(f"{problem}; promote another version, or remove the alias", "name")


def pin_dataset(connection: sa.Connection, scope: Scope, name: str, field: str, *, lock: bool = True) -> str:
    """The key of the dataset's blob. With `lock`, the dataset cannot be deleted during this transaction."""
    query = sa.select(datasets.c.blob).where(_named(scope, name, field))
    key: str | None = connection.scalar(query.with_for_update(read=True) if lock else query)
    if key is None:
        raise _missing(connection, scope, name, field)
    return key


def _reading_key(dataset: pb.Dataset) -> str:
    """Equal for equal options. Targets are left out: if they changed the table, its hash shows that."""
    how = pb.Dataset(
        read_options=dataset.read_options, read_like=dataset.read_like and "another", log_of=dataset.log_of
    )
    how.read_options.ClearField("targets")
    return xxhash.xxh3_128_hexdigest(how.SerializeToString(deterministic=True))


def _named(scope: Scope, name: str, field: str) -> sa.ColumnElement[bool]:
    return scope.owns(datasets) & (datasets.c.name == checked(name, field))


def _missing(connection: sa.Connection, scope: Scope, name: str, field: str) -> NotFound:
    return scope.missing(connection, f"no dataset named {name!r}", field)
