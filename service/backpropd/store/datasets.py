"""Datasets. Each is a row with its columns' kinds and statistics, and a blob with the table itself."""

import numpy as np
import sqlalchemy as sa

from backprop import v1 as pb
from backprop.errors import DataLoss, NotFound
from backprop.wire import Texts
from backpropd.config.names import checked
from backpropd.store.blobs import quota
from backpropd.store.blobs.tensor_files import TensorFiles, delete_with_blobs
from backpropd.store.database.idempotency import IdempotencyKeys
from backpropd.store.database.interface import Database
from backpropd.store.database.schema import datasets, jobs
from backpropd.store.events import record_event
from backpropd.store.in_use import refuse_if_used
from backpropd.store.scope import Scope, find_project
from backpropd.tables.frame import Frame
from backpropd.tables.packed_texts import PackedTexts, packed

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

    def add(self, dataset: pb.Dataset, frame: Frame, request_id: str = "") -> pb.Dataset:
        fields = np.frombuffer(pb.Signature(inputs=frame.fields).SerializeToString(), np.uint8)
        tensors = {"fields": fields, "numbers": frame.numbers, "codes": frame.codes}
        for index, field in enumerate(frame.fields):
            if field.name in frame.texts:
                codes, levels = frame.texts[field.name]
                texts = packed(levels)
                tensors |= dict(zip(_text_tensors(index), (codes, texts.utf8, texts.offsets), strict=True))
        with self._files.adding(self._scope.project, "dataset", tensors) as blob:
            dataset.size_bytes = blob.size
            dataset.create_time.GetCurrentTime()
            record = dataset.SerializeToString()
            summary = pb.Dataset.FromString(record)
            summary.ClearField("columns")
            summary.ClearField("findings")

            def insert(connection: sa.Connection) -> str:
                blob.keep(connection)
                row = {"name": dataset.name, "summary": summary.SerializeToString(), "record": record}
                connection.execute(sa.insert(datasets), row | {"project": blob.project, "blob": blob.key})
                record_event(
                    connection, self._scope, pb.ACTION_UPLOAD, dataset.name, detail=dataset.display_name
                )
                return dataset.name

            name = self.requests.once(request_id, insert)
        return dataset if name == dataset.name else self.get(name)

    def get(self, name: str, field: str = "name") -> pb.Dataset:
        with self._database.read() as connection:
            record = connection.scalar(sa.select(datasets.c.record).where(_named(self._scope, name, field)))
            if record is None:
                raise _missing(connection, self._scope, name, field)
        return pb.Dataset.FromString(record)

    def load(self, name: str) -> Frame:
        """Raises DataLoss."""
        with self._database.read() as connection:
            key = pin_dataset(connection, self._scope, name, "dataset", lock=False)
        try:
            tensors = self._files.read(key, "dataset", mapped=True)
        except DataLoss as error:
            raise DataLoss(f"{name}: {error}; upload it again") from error
        fields = pb.Signature.FromString(tensors["fields"].tobytes()).inputs
        texts = {}
        for index, field in enumerate(fields):
            codes, utf8, offsets = _text_tensors(index)
            if codes in tensors:
                texts[field.name] = Texts(tensors[codes], PackedTexts(tensors[utf8], tensors[offsets]))
        return Frame(list(fields), tensors["numbers"], tensors["codes"], texts)

    def list(self, request: pb.ListDatasetsRequest) -> pb.ListDatasetsResponse:
        with self._database.read() as connection:
            rows, token = self._scope.read_page(connection, _SUMMARIES, datasets.c.seq, request)
        page = [pb.Dataset.FromString(row.summary) for row in rows]
        return pb.ListDatasetsResponse(datasets=page, next_page_token=token)

    def delete(self, name: str) -> None:
        """Raises FailedPrecondition while a job needs it."""
        with self._database.write(essential=True) as connection:
            if not delete_with_blobs(connection, datasets, _named(self._scope, name, "name")):
                raise _missing(connection, self._scope, name, "name")
            uses = (jobs.c.dataset == name) | (jobs.c.validation_dataset == name)
            refuse_if_used(connection, self._scope, name, uses)
            record_event(connection, self._scope, pb.ACTION_DELETE, name)


def pin_dataset(connection: sa.Connection, scope: Scope, name: str, field: str, *, lock: bool = True) -> str:
    """The key of the dataset's blob. With `lock`, the dataset cannot be deleted during this transaction."""
    query = sa.select(datasets.c.blob).where(_named(scope, name, field))
    key: str | None = connection.scalar(query.with_for_update(read=True) if lock else query)
    if key is None:
        raise _missing(connection, scope, name, field)
    return key


def _text_tensors(index: int) -> list[str]:
    return [f"texts.{index}.{part}" for part in ("codes", "utf8", "offsets")]


def _named(scope: Scope, name: str, field: str) -> sa.ColumnElement[bool]:
    return scope.owns(datasets) & (datasets.c.name == checked(name, field))


def _missing(connection: sa.Connection, scope: Scope, name: str, field: str) -> NotFound:
    return scope.missing(connection, f"no dataset named {name!r}", field)
